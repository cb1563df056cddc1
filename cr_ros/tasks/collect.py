"""Runs a task's episodes into a trace."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from cr_ros.conformal import OfflineAdaptation, setups, traces, updaters
from cr_ros.conformal.calibration import TooFewEpisodesError, warm_start
from cr_ros.conformal.loading import from_records
from cr_ros.conformal.profile import Profile, check_share
from cr_ros.conformal.quantiles import episodes_needed
from cr_ros.conformal.records import End, Record, Step
from cr_ros.conformal.rule import Rule, Sets
from cr_ros.conformal.steering import Guide
from cr_ros.conformal.views import Views
from cr_ros.episode import run_episode
from cr_ros.errors import UserError
from cr_ros.models.batching import side_by_side
from cr_ros.tasks.task import Task

_log = logging.getLogger(__name__)


class Collector:
    """Appends episodes to a trace, and passes over those that it already holds.

    `width` episodes run side by side. Without `text`, the trace gets ids and scores alone.
    """

    def __init__(
        self, out: Path, task: Task, width: int = 1, views: bool = False, text: bool = True
    ) -> None:
        self._out, self._task, self._width, self._views, self._text = out, task, width, views, text
        self._done = {str(r.id): r for _, r in traces.read(out)} if out.exists() else {}
        self._adaptation: OfflineAdaptation | None = None

    def episodes(self, seeds: Sequence[int]) -> Iterator[Record]:
        """Full-length episodes."""
        self._check(seeds, None)
        return self._run(seeds, None)

    def adapt(
        self, seeds: Sequence[int], coverage: float, sets: Sets, updater: updaters.Name
    ) -> Iterator[Record]:
        """The paper's Algorithm 1, live: later episodes stop under the threshold of the moment."""
        check_share("coverage", coverage)
        if len(seeds) <= (needed := episodes_needed(coverage)):
            raise TooFewEpisodesError(len(seeds), needed + 1, f"adapting to coverage {coverage}")
        rule, warm, records = Rule(sets), warm_start(len(seeds), coverage), []
        self._check(seeds, self._live(rule, math.inf))
        for record in self._run(seeds[:warm], self._live(rule, math.inf)):
            records.append(record)
            yield record
        self._adaptation = OfflineAdaptation(from_records(records), coverage, rule, updater)
        for seed in seeds[warm:]:
            (record,) = self._run([seed], self._live(rule, self._adaptation.threshold))
            self._adaptation.update(from_records([record]))
            yield record

    def adapted(self) -> Profile:
        """The result of `adapt`. A guided agent's holds where it is also that agent's guide."""
        assert self._adaptation
        profile = self._adaptation.profile()
        if not self._task.guided:
            return profile
        return replace(profile, setup=(profile.setup or {}) | Guide.of(profile).setup)

    def _live(self, rule: Rule, threshold: float) -> Guide | None:
        return Guide(rule, threshold, live=True) if self._task.guided else None

    def _check(self, seeds: Sequence[int], live: Guide | None) -> None:
        for seed in seeds:
            if (name := self._task.name(seed)) in self._task.used:
                raise UserError(f"{name} was used to steer this agent; choose another --seed")
        setup = self._task.begin(seeds[0], live).record.setup if self._done else None
        for other in self._done.values():
            if other.setup != setup:
                difference = setups.explain(setup, other.setup)
                raise UserError(f"{self._out} was made with another setup: {difference}")

    def _run(self, seeds: Iterable[int], live: Guide | None) -> Iterator[Record]:
        def fetch(seed: int) -> Record:
            return self._done.get(self._task.name(seed)) or self._play(seed, live)

        several = self._width > 1
        for record in side_by_side(fetch, seeds, self._width) if several else map(fetch, seeds):
            if str(record.id) not in self._done:
                traces.append(self._out, record)
            elif not (record.enrolled or self._adaptation):
                raise UserError(f"{self._out} holds {record.id}, but not at full length")
            yield record

    def _play(self, seed: int, live: Guide | None) -> Record:
        episode, adaptation = self._task.begin(seed, live), self._adaptation
        record = replace(episode.record, enrolled=adaptation is None)

        def judge(steps: Sequence[Step], end: End | None) -> bool:
            record.steps, record.end = list(steps), end
            if self._views:
                Views(self._out, str(record.id)).save(len(steps), episode.snapshot())
            if adaptation and end is None:
                so_far = from_records([record])
                size = adaptation.rule.predict(so_far, adaptation.threshold).sets.sum()
                record.end = {0: End.EMPTY, 1: End.ANSWERED}.get(size)
            return record.end is None

        _, ending = run_episode(episode.agent, judge, record.budget or 0)
        if ending and ending.end.broken:
            _log.warning("%s broke, and counts as a miss: %s", record.id, ending)
        record.answer = episode.answer
        return record if self._text else _without_text(record)


def _without_text(record: Record) -> Record:
    return replace(
        record,
        question=None,
        options=[f"#{n}" for n in range(len(record.options))],
        answer=record.answer_index(),
        steps=[replace(step, text=None) for step in record.steps],
    )
