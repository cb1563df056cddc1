"""The robot, as the explorer reaches it through ROS."""

import math
import time
from typing import Any

from action_msgs.msg import GoalStatus
from geometry_msgs.msg import PoseStamped
from nav2_msgs.action import NavigateToPose
from rclpy.action import ActionClient
from rclpy.node import Node
from std_msgs.msg import Header

from cr_ros.conformal.records import End
from cr_ros.episode import Interrupted
from cr_ros.geometry import Frame, Pose
from cr_ros.nodes import convert
from cr_ros.nodes.camera import Camera
from cr_ros.nodes.runtime import LATCHED
from cr_ros.nodes.waiting import Waiter
from cr_ros.settings import ExplorerSettings

_ANSWERS_IN_S = 5.0
_SETTLES_IN_S = 2.0


class RosRobot:
    def __init__(self, node: Node, settings: ExplorerSettings, waiter: Waiter) -> None:
        self._node, self._settings, self._waiter = node, settings, waiter
        self._camera = Camera(node, settings, waiter)
        self._goals = node.create_publisher(PoseStamped, "~/goal", LATCHED)
        self._navigator = None
        if settings.motion == "nav2":
            self._navigator = ActionClient(node, NavigateToPose, "navigate_to_pose")

    def look(self) -> Frame:
        return self._camera.look()

    def go(self, goal: Pose) -> bool:
        now = self._node.get_clock().now().to_msg()
        message = convert.to_pose(goal, Header(stamp=now, frame_id=self._settings.map_frame))
        self._goals.publish(message)
        return self._drive(self._navigator, message) if self._navigator else self._be_carried(goal)

    def _drive(self, navigator: Any, goal: PoseStamped) -> bool:
        alive = navigator.server_is_ready
        if not self._waiter.until(alive, _ANSWERS_IN_S):
            raise Interrupted(End.NAVIGATION, "nothing serves navigate_to_pose")
        sent, result = navigator.send_goal_async(NavigateToPose.Goal(pose=goal)), None
        try:
            handle = self._waiter.result(sent, _ANSWERS_IN_S, alive)
            if handle and handle.accepted:
                timeout_s = self._settings.motion_timeout_s
                result = self._waiter.result(handle.get_result_async(), timeout_s, alive)
        finally:
            if result is None:  # Even a goal that is accepted late must not move the robot.
                sent.add_done_callback(_cancel)
        return result is not None and bool(result.status == GoalStatus.STATUS_SUCCEEDED)

    def _be_carried(self, goal: Pose) -> bool:
        """Wait for somebody to bring the camera to the goal, or to hold it still anywhere."""
        deadline = time.monotonic() + self._settings.motion_timeout_s
        resting, since = self.look().pose, time.monotonic()
        while time.monotonic() < min(deadline, since + _SETTLES_IN_S):
            pose = self.look().pose
            if not _near(pose, resting, 0.05):
                resting, since = pose, time.monotonic()
            elif _near(pose, goal, 0.3):
                break
        return True


def _cancel(sent: Any) -> None:
    if (handle := sent.result()).accepted:
        handle.cancel_goal_async()


def _near(a: Pose, b: Pose, tolerance: float) -> bool:
    return max(math.dist(a[:2], b[:2]), abs(math.remainder(a.yaw - b.yaw, math.tau))) < tolerance
