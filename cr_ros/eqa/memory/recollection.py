"""One episode's use of a memory: check that it fits, go where it says, and bring it up to date."""

import dataclasses

import numpy as np

from cr_ros.conformal.records import End, Setup
from cr_ros.episode import Interrupted
from cr_ros.eqa.memory.fit import Matcher, Verdict
from cr_ros.eqa.memory.outline import Outline
from cr_ros.eqa.memory.routes import Routes, is_whole_way
from cr_ros.eqa.memory.site import SiteMemory
from cr_ros.eqa.memory.views import Glimpse, RememberedView
from cr_ros.eqa.query import Query
from cr_ros.eqa.search.planner import Plan, Planner
from cr_ros.geometry import Array, Frame, Pose
from cr_ros.models.vlm import Embedder

# Profiles hold for one version. Raise it with any change to what is recalled, or to a survey.
VERSION = 2

MISFIT = (
    "the memory does not fit what the camera sees; if the map or the building is a new one, "
    "run `cr-ros survey` or `cr-ros forget`"
)
_MOST_LEADS = 4
_MOST_CONSIDERED = 12


class Recollection:
    """The episode's own map stays empty but for what its camera sees, so nothing that is only
    remembered can count towards an answer.
    """

    def __init__(
        self, memory: SiteMemory, embedder: Embedder, query: Query, planner: Planner, first: Frame
    ) -> None:
        self._memory = memory.embedded_by(embedder)
        self._embedder = embedder
        self._planner = planner
        self._matcher = Matcher(memory.outline) if memory.views else None
        self._glimpses: list[Glimpse] = []
        self._fresh: list[RememberedView] = []
        self._leads_left = _MOST_LEADS
        self._check(first)

        # What the setup says must hold for the whole episode, so this is settled now.
        is_trusted = self._verdict is Verdict.FITS or not (memory.doubted or self.is_misfit)
        self._steers = bool(memory.views) and is_trusted
        ranked = self._memory.recall(query, embedder) if self._steers else []
        self._waiting = [view.glimpse for view in ranked[:_MOST_CONSIDERED]]

    @property
    def setup(self) -> Setup:
        """An episode that no memory steers is one from an empty map."""
        source = "surveyed" if self._memory.surveyed else "from earlier questions"
        return {"memory": f"{VERSION}, {source}"} if self._steers else {}

    @property
    def is_misfit(self) -> bool:
        return self._verdict is Verdict.DOES_NOT_FIT

    def note(self, frame: Frame) -> None:
        """Call it with each frame, once that is on the map."""
        if self._glimpses:
            self._check(frame)
        self._glimpses.append(Glimpse.of(frame))
        if self._steers and self.is_misfit:
            raise Interrupted(End.SENSOR, MISFIT)

    def keep(self, image: Array, jpeg: bytes) -> None:
        """Remember the frame that was noted last."""
        self._fresh.append(RememberedView(self._glimpses[-1], self._embedder.embed(image), jpeg))

    def lead(self) -> Plan | None:
        """A move to the likeliest remembered view that has not been seen afresh."""
        if self._verdict is not Verdict.FITS or not (self._leads_left and self._waiting):
            return None
        here = self._glimpses[-1].pose
        routes = Routes(self._planner, here, self._memory.outline, self._memory_from_episode)
        while self._waiting:
            old = self._waiting[0].seen_from(np.linalg.inv(self._memory_from_episode))
            is_seen = any(fresh.replaces(old) for fresh in self._glimpses)
            plan = None if is_seen else routes.to(old.pose)
            if plan is None or is_whole_way(plan):
                del self._waiting[0]
                self._leads_left -= plan is not None
            if plan:
                return plan
        return None

    def give_up(self, plan: Plan) -> None:
        """The navigator could not make this move. It may have been part of a longer way."""
        if self._waiting and not is_whole_way(plan):
            del self._waiting[0]
            self._leads_left -= 1

    def updated(self) -> SiteMemory:
        """The memory, with this episode in it if that is known to be of the same site."""
        if self.is_misfit:
            return dataclasses.replace(self._memory, doubted=True)
        if not self._fresh or (self._matcher and self._verdict is not Verdict.FITS):
            return self._memory
        outline = Outline.of(self._planner.grid)
        return self._memory.updated(outline, self._fresh, self._memory_from_episode)

    def _check(self, frame: Frame) -> None:
        stated = Pose.of(frame.correction).matrix()
        self._verdict = Verdict.TOO_LITTLE_SEEN
        self._memory_from_episode = stated
        if self._matcher:
            fit = self._matcher.fit(Outline.of(self._planner.grid), stated, frame.pose)
            self._verdict, self._memory_from_episode = fit
