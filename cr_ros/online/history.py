"""The finished episodes of a running system, to list and to replay."""

from collections import Counter
from typing import NamedTuple

import msgspec
import numpy as np

from cr_ros.conformal import marks
from cr_ros.conformal.loading import from_records
from cr_ros.conformal.profile import Profile
from cr_ros.conformal.records import End, Record, parse_end
from cr_ros.conformal.views import Snapshot, Views
from cr_ros.errors import UserError
from cr_ros.online import predictions
from cr_ros.online.calibrator import Calibrator
from cr_ros.online.guarantees import Standing
from cr_ros.online.replays import Outcome, Replay, blind_replay, mark_cutoffs, replay_of
from cr_ros.online.summaries import Summary, summary_of

MOST_ROWS = 200


class Row(msgspec.Struct, omit_defaults=True):
    id: str
    question: str | None
    started: float | None
    outcome: Outcome
    truth: str | None
    kept: list[str] | None = None  # Left out of a blind row.
    kept_count: int | None = None


class Listing(msgspec.Struct):
    rows: list[Row]
    total: int  # Of the rows that were asked for, on all pages.
    counts: dict[str, int]  # Of all episodes, by outcome.


class Selection(NamedTuple):
    outcome: str = ""
    to_label: bool = False
    blind: bool = False
    offset: int = 0
    limit: int = 50


class History:
    def __init__(self, calibrator: Calibrator) -> None:
        self._calibrator = calibrator
        self._journal = calibrator.journal
        self._recent = calibrator.recent

    def listing(self, wanted: Selection) -> Listing:
        if wanted.outcome and wanted.outcome not in Outcome:
            raise UserError(f"an outcome is one of {', '.join(Outcome)}, not {wanted.outcome!r}")
        self._journal.refresh()
        every = self._latest_first()
        if wanted.to_label:
            chosen = self.to_label()
        else:
            chosen = [each for each in every if wanted.outcome in ("", each.outcome)]
        page = chosen[wanted.offset :][: min(wanted.limit, MOST_ROWS)]
        return Listing(
            rows=[self._row(each, wanted.blind) for each in page],
            total=len(chosen),
            counts=Counter(each.outcome.value for each in every),
        )

    def to_label(self) -> list[Summary]:
        """The oldest first, but those that calibrate or audit before all others."""
        waiting = filter(self._awaits_label, self._journal.summaries.values())
        return sorted(waiting, key=lambda each: not each.enrolled)

    def replay(self, episode: str, blind: bool) -> Replay:
        self._journal.refresh()
        record = self._journal.record(episode) or self._recent.finished.get(episode)
        if record is None:
            raise UserError(f"there is no finished episode {episode!r}")
        summary = summary_of(record)
        if blind and self._awaits_label(summary):
            return blind_replay(record, summary.outcome)
        profile = self._calibrator.store.get(record.profile or "")
        replay = self._judged(record, summary.outcome, profile)
        replay.guarantee, replay.note = self._standing(record, profile)
        replay.mark = marks.read(self._journal.path).get(episode)
        return replay

    def view(self, episode: str, step: int) -> Snapshot:
        if episode in self._journal:
            return Views(self._journal.path, episode).load(step)
        return self._recent.view(episode, step)

    def _latest_first(self) -> list[Summary]:
        recorded = self._journal.summaries.values()
        every = [*recorded, *map(summary_of, self._recent.finished.values())]
        return sorted(every, key=lambda each: each.started or 0)[::-1]

    def _awaits_label(self, summary: Summary) -> bool:
        return summary.truth is None and summary.steps > 0 and summary.id in self._journal

    def _row(self, summary: Summary, blind: bool) -> Row:
        row = Row(summary.id, summary.question, summary.started, summary.outcome, summary.truth)
        if not (blind and self._awaits_label(summary)):
            row.kept = summary.kept
            row.kept_count = summary.kept_count
        return row

    def _judged(self, record: Record, outcome: Outcome, profile: Profile | None) -> Replay:
        """With the sets as they were reported. A trace that has none keeps every option."""
        if not record.steps:
            return replay_of(record, outcome, np.empty((0, 0)), [], record.end or "")
        sets = record.sets or [list(range(len(record.options)))] * len(record.steps)
        rule = profile.rule if profile else predictions.uncalibrated_rule(record)
        threshold = self._threshold_now(record, profile)
        kept, beliefs = rule.history(from_records([record]), threshold)
        replay = replay_of(record, outcome, beliefs[0], sets, _ending(record, sets))
        # A trace doesn't hold the target, which may have changed since.
        if [np.flatnonzero(row).tolist() for row in kept[0, : len(sets)]] == sets:
            mark_cutoffs(replay, rule, threshold)
        return replay

    def _threshold_now(self, record: Record, profile: Profile | None) -> float:
        if profile is None:
            return np.inf
        return profile.threshold(self._target(profile), profile.kind_of(record))

    def _target(self, profile: Profile) -> float:
        serves_one = profile.method == "adaptive"
        return profile.coverage if serves_one else self._calibrator.target(profile)

    def _standing(self, record: Record, profile: Profile | None) -> Standing:
        """What was claimed when the episode ended, unless that has been taken back since."""
        end = parse_end(record.end or "")
        if record.guarantee == "uncalibrated":
            return Standing("uncalibrated", "no profile was for this setup")
        if end and end.broken:
            return Standing("none", "the episode did not run its course")
        if profile is None:
            return Standing("none", "this node has no profile that the episode ran under")
        coverage = self._target(profile)
        if retraction := self._calibrator.guarantees.retraction(profile, coverage):
            return retraction
        if record.guarantee != profile.guarantee:
            reason = profile.why_no_guarantee(record, coverage)
            return Standing("none", reason or "none was claimed when the episode ended")
        return Standing(profile.guarantee, f"claimed when it ended, under profile {profile.id}")


def _ending(record: Record, sets: list[list[int]]) -> str:
    """The record of a full-length episode says why its steps ended, and not why its set did."""
    end = parse_end(record.end or "")
    if end and end.ran_its_course and len(sets[-1]) <= 1:
        return End.ANSWERED if sets[-1] else End.EMPTY
    return record.end or ""
