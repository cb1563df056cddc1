"""A wheeled robot with one RGB-D camera in a generated home."""

import math
from dataclasses import astuple
from typing import NamedTuple

import numpy as np

from cr_ros.geometry import Array, Frame, Intrinsics, Pose
from cr_ros.question import Question
from cr_ros.sim import catalogue
from cr_ros.sim.home import VERSION, generate
from cr_ros.sim.navigator import FloorMap
from cr_ros.sim.renderer import Renderer
from cr_ros.sim.scene import build_scene

RADIUS_M = 0.18
HEIGHT_M = 1.3
INTRINSICS = Intrinsics(640, 480, 320.0, 320.0, 319.5, 239.5)
_SIN, _COS = math.sin(math.radians(20)), math.cos(math.radians(20))
# 1.2 m up, tilted 20 degrees down.
BASE_FROM_CAMERA = np.array(
    [[0, -_SIN, _COS, 0], [-1, 0, 0, 0], [0, -_COS, -_SIN, 1.2], [0, 0, 0, 1]]
)


def setup() -> dict[str, str]:
    """The simulator's share of what a threshold depends on."""
    return {
        "domain": f"generated homes {VERSION}, furniture {catalogue.version()}",
        "questions": f"generated {VERSION}",
    }


class Origin(NamedTuple):
    setup: dict[str, str]
    group: str
    kind: str


class Simulator:
    """An agent gets `look` and `go` alone; the rest is for whoever sets and marks the question."""

    def __init__(self, seed: int) -> None:
        self.home = generate(seed)
        self.pose = self.home.start
        self.name = f"home-{seed}"
        self.question = Question(self.home.riddle.text, tuple(self.home.riddle.options))
        scene = build_scene(self.home)
        self.floor = FloorMap(scene, RADIUS_M, HEIGHT_M)
        self._renderer = Renderer(scene, self.floor, INTRINSICS)
        self._view: tuple[Pose, Frame, Array] | None = None

    def look(self) -> Frame:
        return self._render()[0]

    def go(self, goal: Pose) -> bool:
        """Drive to `goal`, or stay put and return False if it can't be reached."""
        reachable = self.floor.route(self.pose, goal) is not None
        if reachable:
            self.pose = goal
        return reachable

    def vouch(self, checksum: int, question: str, options: tuple[str, ...]) -> Origin | None:
        """Where an episode that starts with this frame comes from; None if it isn't the view here.

        It is of the calibrated kind only with the generated question, from the generated start.
        """
        if checksum != self.look().checksum():
            return None
        if self.pose == self.home.start and (question, options) == astuple(self.question):
            return Origin(setup(), self.name, self.home.riddle.kind)
        return Origin(setup() | {"questions": "asked by the user"}, self.name, "")

    def subject_mask(self) -> Array:
        """The pixels of the current view that show what the question is about."""
        return np.isin(self._render()[1], self.home.subjects())

    def _render(self) -> tuple[Frame, Array]:
        pose, view = self.pose, self._view
        if view is None or view[0] != pose:
            map_from_camera = pose.matrix() @ BASE_FROM_CAMERA
            color, depth, pieces = self._renderer.render(map_from_camera.round(9))
            frame = Frame(color, depth, INTRINSICS, map_from_camera, pose.matrix())
            view = self._view = (pose, frame, pieces)
        return view[1:]
