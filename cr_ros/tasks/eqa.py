"""Embodied question answering: look, score, map, move."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from cr_ros.conformal.profile import Profile
from cr_ros.conformal.records import End, Setup, Step
from cr_ros.conformal.steering import Guide
from cr_ros.conformal.views import Snapshot
from cr_ros.episode import Interrupted
from cr_ros.errors import UserError
from cr_ros.geometry import Array, Frame, Pose
from cr_ros.mapping import areas, drawing, planner
from cr_ros.mapping.values import directions
from cr_ros.models.scorer import Scores
from cr_ros.question import Question
from cr_ros.settings import AgentSettings

LIVE = "live"  # The `guide` that follows Offline Adaptation.
_TRIES_PER_MOVE = 4


class Robot(Protocol):
    def look(self) -> Frame:
        """A view from after the last move."""

    def go(self, goal: Pose, /) -> bool:
        """Move, and say whether the goal was reached."""


class ViewScorer(Protocol):
    def score(
        self, image: Array, question: Question, pixels: Array, guide: Sequence[str] = ()
    ) -> Scores: ...


def frozen_guide(settings: AgentSettings) -> Guide | None:
    return Guide.of(Profile.load(Path(settings.guide).expanduser())) if settings.guide else None


class Explorer:
    """One episode's agent. It starts from an empty map, and knows only what the camera shows."""

    def __init__(
        self,
        robot: Robot,
        scorer: ViewScorer,
        question: Question,
        settings: AgentSettings,
        guide: Guide | None = None,
    ) -> None:
        self._robot, self._scorer, self._question = robot, scorer, question
        self._settings, self._guide = settings, guide
        self._steps: list[Step] = []
        self.planner = planner.Planner(settings.radius_m, settings.height_m, seed=question.text)
        self.frame = robot.look()
        self.next: planner.Plan | None = None
        self.trail = [np.array([self.frame.pose[:2]])]
        self.best_view, self._best_support = self.frame, -1.0

    def keep_within(self, area: Array | None) -> None:
        """`area` is a polygon in the robot's map."""
        here = self.frame.pose.seen_from(self.frame.correction)
        if area is not None and not areas.holds(area, here):
            raise UserError(f"the robot is at ({here.x:.1f}, {here.y:.1f}), outside keep_in")
        self.planner.area = area

    def setup(self, motion: str) -> Setup:
        """The agent's share of what a threshold depends on."""
        frame, body = self.frame, self._settings
        k = frame.intrinsics
        camera = f"{k.width}x{k.height}, {math.degrees(k.hfov):.0f} deg"
        if motion == "nav2":  # A camera held by hand has no fixed mount.
            mount = np.linalg.inv(frame.map_from_base) @ frame.map_from_camera
            tilt = round(math.degrees(math.asin(mount[2, 2])))
            camera += f", {mount[2, 3]:.1f} m up, tilt {tilt} deg"
        policy = f"frontiers {planner.VERSION}, robot {body.radius_m} x {body.height_m} m"
        if self.planner.area is not None:
            policy += f", within {self.planner.area.tolist()}"
        return {
            "policy": policy,
            "budget": body.budget,
            "camera": camera,
            "motion": motion,
        } | (self._guide.setup if self._guide else {})

    def observe(self) -> Step:
        frame = self.frame
        try:
            self.planner.integrate(frame)
        except UserError as error:
            raise Interrupted(End.SENSOR, str(error)) from None
        self.next = None
        points, pixels = directions(self.planner.grid, frame)
        kept = self._guide.kept(self._question.options, self._steps) if self._guide else []
        scores = self._scorer.score(frame.color, self._question, pixels, kept)
        self.planner.values.paint(points, scores.local_values, scores.global_value)
        # The runner-up's paper score: it peaks at the view that leaves one option.
        support = scores.relevance * (1 - np.sort(scores.probs)[-2])
        if support > self._best_support:
            self.best_view, self._best_support = frame, support
        x, y, yaw = (round(value, 3) for value in frame.pose)
        step = Step(scores.probs.tolist(), scores.relevance, scores.presence, (x, y, yaw))
        self._steps.append(step)
        return step

    def snapshot(self) -> Snapshot:
        """The latest view and the map, small enough to keep for every step."""
        picture = drawing.draw_map(self.planner, self.trail, self.frame, self.next)
        return Snapshot(drawing.jpeg(self.frame.color), drawing.png(picture))

    def plan(self) -> bool:
        self.next = self.planner.plan()
        return self.next is not None

    def act(self) -> None:
        for _ in range(_TRIES_PER_MOVE):
            if self.next is None:
                break
            if self._robot.go(self.next.goal):
                self.trail.append(self.next.path)
                self.frame = self._robot.look()
                return
            self.planner.refuse(self.next.goal)
            self.plan()
        raise Interrupted(End.NAVIGATION, "the navigator reached none of the goals that were left")
