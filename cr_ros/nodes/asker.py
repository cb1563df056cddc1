"""Puts a launch's `question` to the explorer, and ends the launch with the answer."""

from cr_ros.nodes.quiz import OneQuestion
from cr_ros.nodes.runtime import BaseNode
from cr_ros.settings import AskerSettings


class AskerNode(BaseNode[AskerSettings]):
    def __init__(self) -> None:
        super().__init__("asker", AskerSettings)
        self.in_background(OneQuestion(self).run)
