"""Episodes in generated homes, with no ROS in between."""

from collections.abc import Callable, Collection, Sequence
from itertools import islice
from pathlib import Path

from cr_ros.conformal import OfflineAdaptation, setups, traces, updaters
from cr_ros.conformal.calibration import TooFewEpisodesError, warm_start
from cr_ros.conformal.loading import from_records
from cr_ros.conformal.profile import Profile, check_share
from cr_ros.conformal.quantiles import episodes_needed
from cr_ros.conformal.records import End, Record, Step
from cr_ros.conformal.rule import Rule, Sets
from cr_ros.conformal.views import Views
from cr_ros.episode import run_episode
from cr_ros.errors import UserError
from cr_ros.models.scorer import Scorer
from cr_ros.settings import AgentSettings
from cr_ros.sim import simulator
from cr_ros.tasks.eqa import Explorer


class Collector:
    """Appends episodes to a trace, and passes over those that it already holds."""

    def __init__(
        self, out: Path, scorer: Callable[[], Scorer], settings: AgentSettings, views: bool = False
    ) -> None:
        self._out, self._scorer, self._settings, self._views = out, scorer, settings, views
        self._done = {str(r.id): r for _, r in traces.read(out)} if out.exists() else {}
        self._checked = False

    def adapt(
        self, seeds: Collection[int], coverage: float, sets: Sets, updater: updaters.Name
    ) -> Profile:
        """The paper's Algorithm 1, live: later episodes stop under the threshold of the moment."""
        check_share("coverage", coverage)
        if len(seeds) <= (needed := episodes_needed(coverage)):
            raise TooFewEpisodesError(len(seeds), needed + 1, f"adapting to coverage {coverage}")
        remaining = iter(seeds)
        first = islice(remaining, warm_start(len(seeds), coverage))
        warm = from_records(self.episode(seed) for seed in first)
        adaptation = OfflineAdaptation(warm, coverage, Rule(sets), updater)
        for seed in remaining:
            adaptation.update(from_records([self.episode(seed, adaptation)]))
        return adaptation.profile()

    def episode(self, seed: int, adaptation: OfflineAdaptation | None = None) -> Record:
        """A full-length episode, or one that stops under the threshold of `adaptation`."""
        stored = self._done.get(f"home-{seed}")
        if stored and not stored.enrolled and adaptation is None:
            raise UserError(f"{self._out} holds {stored.id}, but not at full length")
        if stored and self._checked:
            return stored
        sim, scorer = simulator.Simulator(seed), self._scorer()
        explorer = Explorer(sim, scorer, sim.question, self._settings)
        record = Record(
            id=sim.name,
            group=sim.name,
            kind=sim.home.riddle.kind,
            question=sim.question.text,
            options=list(sim.question.options),
            budget=self._settings.budget,
            enrolled=adaptation is None,
            setup=scorer.setup | explorer.setup("nav2") | simulator.setup(),
            steps=[],
        )
        for other in () if self._checked else self._done.values():
            if other.setup != record.setup:
                difference = setups.explain(record.setup, other.setup)
                raise UserError(f"{self._out} was made with another setup: {difference}")
        self._checked = True
        if stored:
            return stored

        def judge(steps: Sequence[Step], end: End | None) -> bool:
            record.steps, record.end = list(steps), end
            if self._views:
                Views(self._out, sim.name).save(len(steps), explorer.snapshot())
            if adaptation and end is None:
                so_far = from_records([record])
                size = adaptation.rule.predict(so_far, adaptation.threshold).sets.sum()
                record.end = {0: End.EMPTY, 1: End.ANSWERED}.get(size)
            return record.end is None

        run_episode(explorer, judge, self._settings.budget)
        record.answer = sim.home.riddle.answer
        traces.append(self._out, record)
        return record
