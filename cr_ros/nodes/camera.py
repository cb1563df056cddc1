"""RGB-D frames with their poses, from the camera topics and /tf."""

import functools
from collections import deque
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage

from cr_ros.conformal.records import End
from cr_ros.episode import Interrupted
from cr_ros.errors import UserError
from cr_ros.geometry import Frame
from cr_ros.nodes import convert
from cr_ros.nodes.waiting import Waiter
from cr_ros.settings import ExplorerSettings
from cr_ros.transforms import TransformBuffer

_APART_NS = 50_000_000


class _Stream:
    """A topic's last few messages. Each stays serialised until it is wanted."""

    def __init__(self, node: Node, kind: Any, topic: str, waiter: Waiter) -> None:
        self._kind, self._waiter = kind, waiter
        self.recent: deque[Any] = deque(maxlen=6)
        qos = qos_profile_sensor_data
        self.topic = node.create_subscription(kind, topic, self._take, qos, raw=True).topic_name

    def _take(self, raw: bytes) -> None:
        self.recent.append(functools.cache(lambda: deserialize_message(raw, self._kind)))
        self._waiter.notify()

    def messages(self) -> list[Any]:
        return [message() for message in self.recent.copy()]


class Camera:
    """Depth must be aligned to colour."""

    def __init__(self, node: Node, settings: ExplorerSettings, waiter: Waiter) -> None:
        self._node, self._settings, self._waiter = node, settings, waiter
        self._tf, self._problem = TransformBuffer(), ""
        self._streams = [
            _Stream(node, kind, f"camera/{sensor}/{name}", waiter)
            for kind, name in ((Image, "image_raw"), (CameraInfo, "camera_info"))
            for sensor in ("color", "depth")
        ]
        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_subscription(TFMessage, "/tf", lambda m: self._take_tf(m, False), 100)
        node.create_subscription(TFMessage, "/tf_static", lambda m: self._take_tf(m, True), latched)

    def look(self) -> Frame:
        """The first frame taken from now on."""
        now_ns = self._node.get_clock().now().nanoseconds
        for images in self._streams[:2]:
            images.recent.clear()
        try:
            frame = self._waiter.until(lambda: self._frame(now_ns), self._settings.camera_timeout_s)
        except UserError as error:
            raise Interrupted(End.SENSOR, str(error)) from None
        if frame is None:
            raise Interrupted(End.SENSOR, self._problem)
        return frame

    def _take_tf(self, message: TFMessage, static: bool) -> None:
        for transform in message.transforms:
            child = transform.child_frame_id.lstrip("/")
            self._tf.add(child, convert.transform_of(transform), static)
        self._waiter.notify()

    def _frame(self, after_ns: int) -> Frame | None:
        colors, depths, color_infos, depth_infos = received = [s.messages() for s in self._streams]
        if not all(received):
            silent = [s.topic for s, got in zip(self._streams, received, strict=True) if not got]
            self._problem = f"nothing arrives on {', '.join(silent)}"
            return None
        self._problem = "no colour and depth images have fresh stamps within 50 ms of each other"
        world, base = self._settings.map_frame, self._settings.base_frame
        for color in colors:
            for depth in depths:
                stamps = convert.stamp_ns(color.header), convert.stamp_ns(depth.header)
                if min(stamps) < after_ns or abs(stamps[0] - stamps[1]) > _APART_NS:
                    continue
                optical = depth.header.frame_id.lstrip("/")
                from_camera, from_base = (
                    self._tf.lookup(world, f, stamps[1]) for f in (optical, base)
                )
                if from_camera is None or from_base is None:
                    self._problem = f"tf doesn't join '{world}' to '{base}' and '{optical}'"
                    continue
                k, other = (convert.intrinsics_of(i[-1]) for i in (color_infos, depth_infos))
                sizes = {(image.width, image.height) for image in (color, depth)}
                if sizes != {k[:2]} or not np.allclose(k, other, atol=1):
                    raise UserError("depth, colour and camera_info disagree; use aligned depth")
                pixels = convert.color_of(color), convert.depth_of(depth)
                if not pixels[1].any():
                    self._problem = f"{self._streams[1].topic} holds no readings"
                    continue
                return Frame(*pixels, k, from_camera, from_base)
        return None
