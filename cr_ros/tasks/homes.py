"""Embodied question answering in generated homes, with no ROS in between."""

import functools

from cr_ros.conformal.records import Record
from cr_ros.conformal.steering import Guide
from cr_ros.errors import UserError
from cr_ros.models.scorer import load_scorer
from cr_ros.settings import AgentSettings, ScorerSettings
from cr_ros.sim import simulator
from cr_ros.tasks.eqa import LIVE, Explorer, frozen_guide
from cr_ros.tasks.task import Episode


class Homes:
    def __init__(self, scorer: ScorerSettings, settings: AgentSettings) -> None:
        self._scorer, self._settings = functools.cache(lambda: load_scorer(scorer)), settings
        self._guide = None if settings.guide == LIVE else frozen_guide(settings)
        self.guided = bool(settings.guide)
        self.used = self._guide.used if self._guide else frozenset()

    def name(self, seed: int) -> str:
        return f"home-{seed}"

    def begin(self, seed: int, live: Guide | None = None) -> Episode[Explorer]:
        if self.guided and not (live or self._guide):
            raise UserError(f"--guide {LIVE} needs --adapt; otherwise name a profile")
        sim, scorer = simulator.Simulator(seed), self._scorer()
        explorer = Explorer(sim, scorer, sim.question, self._settings, live or self._guide)
        record = Record(
            id=sim.name,
            group=sim.name,
            kind=sim.home.riddle.kind,
            question=sim.question.text,
            options=list(sim.question.options),
            budget=self._settings.budget,
            setup=scorer.setup | explorer.setup("nav2") | simulator.setup(),
            steps=[],
        )
        return Episode(record, explorer, sim.home.riddle.answer, explorer.snapshot)
