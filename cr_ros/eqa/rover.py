"""Getting about: look, put the view on the map, and move. It knows of no question."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from cr_ros.conformal.records import End
from cr_ros.episode import Interrupted
from cr_ros.eqa.search.planner import Plan, Planner
from cr_ros.errors import UserError
from cr_ros.geometry import Array, Frame, Pose
from cr_ros.mapping import areas
from cr_ros.mapping.floor import FloorMap
from cr_ros.sensing import mounts
from cr_ros.sensing.floor_check import FloorCheck

_TRIES_PER_MOVE = 5


class Robot(Protocol):
    def look(self) -> Frame:
        """A view from after the last move."""

    def go(self, goal: Pose, /) -> bool:
        """Move, and say whether the goal was reached."""


class Playhead:
    """Stands in for a robot. Its view changes as the recording goes on, and not by a goal."""

    def __init__(self, frames: Iterator[Frame]) -> None:
        self._frames = frames
        self._frame = next(frames)

    def look(self) -> Frame:
        return self._frame

    def go(self, _: Pose, /) -> bool:
        return False

    def advance(self) -> bool:
        frame = next(self._frames, None)
        self._frame = frame or self._frame
        return frame is not None


class Rover:
    def __init__(self, robot: Robot, floor_map: FloorMap, seed: str) -> None:
        self._robot = robot
        self.planner = Planner(floor_map, seed)
        self._floor_check = FloorCheck()
        self.frame: Frame  # Upright, facing the way that the camera does, and then levelled.
        self._is_mapped = False
        self._look()
        self.next: Plan | None = None
        self.trail = [np.array([self.frame.pose[:2]])]

    def map_the_view(self) -> Frame:
        self.next = None
        if not self._is_mapped:
            try:
                self.frame = self._levelled(self.frame)
                self.planner.integrate(self.frame)
            except UserError as error:
                raise Interrupted(End.SENSOR, str(error)) from None
            self._is_mapped = True
        return self.frame

    def plan(self) -> bool:
        self.next = self._choose()
        if self.next is None:
            self._check_is_done()
        return self.next is not None

    def act(self) -> None:
        failures = 0
        while failures < _TRIES_PER_MOVE:
            if self.next is None:
                raise Interrupted(End.EXHAUSTED)
            if self._drive(self.next):
                return
            # Most failures pass, and to give a good goal up would cost views.
            if not (failures or self.next.squeezes) and self._drive(self.next):
                return
            if self.next.recalled:  # The way may have changed since, which is no fault.
                self.planner.leads.give_up(self.next)
            else:
                failures += not self.next.squeezes
                self.planner.refuse(self.next.goal, self.next.path)
            self.plan()
        raise Interrupted(End.NAVIGATION, "the navigator reached none of the goals that were left")

    def keep_within(self, area: Array | None) -> None:
        """`area` is a polygon in the robot's map."""
        here = self.frame.pose.seen_from(self.frame.correction)
        if area is not None and not areas.holds(area, here):
            raise UserError(f"the robot is at ({here.x:.1f}, {here.y:.1f}), outside keep_in")
        self.planner.area = area

    def _choose(self) -> Plan | None:
        return self.planner.plan()

    def _drive(self, plan: Plan) -> bool:
        x, y, yaw = plan.goal
        if not self._robot.go(Pose(x, y, math.remainder(yaw - self._pan, math.tau))):
            return False
        self.trail.append(plan.path)
        self.planner.arrive(plan)
        self._look()
        return True

    def _look(self) -> None:
        self._as_stated = mounts.upright(self._robot.look())
        self._is_mapped = False
        self._pan = mounts.pan(self._as_stated)
        self.frame = mounts.facing_the_view(self._as_stated)

    def _levelled(self, frame: Frame) -> Frame:
        stated = self._as_stated.map_from_camera
        true = self._floor_check.correct(frame.depth, frame.intrinsics, stated)
        return replace(frame, map_from_camera=true)

    def _check_is_done(self) -> None:
        """A robot that couldn't get about has not run out of things to see."""
        if not self.planner.gave_up:
            return  # The search has what it needs.
        if not self._floor_check.found and self._floor_check.doubt:
            raise Interrupted(End.SENSOR, self._floor_check.doubt)
        if hindrance := self.planner.hindrance():
            raise Interrupted(End.NAVIGATION, hindrance)
