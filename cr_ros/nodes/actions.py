"""An action client for worker threads."""

import threading
from typing import Any

from rclpy.action import ActionClient
from rclpy.node import Node


class SharedActionClient(ActionClient):
    """rclpy sends a request before it notes it down, and drops a reply that comes in between."""

    def __init__(self, node: Node, action: Any, name: str) -> None:
        self._requesting = threading.Lock()
        super().__init__(node, action, name)

    def take_data(self) -> Any:
        with self._requesting:
            return super().take_data()

    def send_goal_async(self, *arguments: Any, **options: Any) -> Any:
        with self._requesting:
            return super().send_goal_async(*arguments, **options)

    def _get_result_async(self, goal_handle: Any) -> Any:
        with self._requesting:
            return super()._get_result_async(goal_handle)
