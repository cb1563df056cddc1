"""The episodes that a page can step through, within limits on its size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cr_ros.conformal import marks, traces
from cr_ros.conformal.records import End, Record, parse_end
from cr_ros.conformal.views import Snapshot, Views
from cr_ros.online.replays import Outcome, Replay, mark_cutoffs, outcome_of, replay_of
from cr_ros.report.measuring import Measuring

_MOST_BELIEFS = 3_000_000  # About 25 MB of the page.
_NOT_A_TEST = "the profile was made from this episode, or its group, so this is no test of it"


@dataclass
class Room:
    """What is left of a page's limits. Its setups share them."""

    episodes: int
    view_bytes: float
    beliefs: int = _MOST_BELIEFS


@dataclass
class Replays:
    replays: list[Replay] = field(default_factory=list)
    pictures: dict[str, list[Snapshot]] = field(default_factory=dict)
    views_left_out: list[str] = field(default_factory=list)
    replay_notes: list[str] = field(default_factory=list)


def gather(
    measuring: Measuring, standing: tuple[str, str], paths: Sequence[Path], room: Room
) -> Replays:
    """Where not all fit, the misses go in first. `standing` is a guarantee and its note."""
    rows = _rows_that_fit(measuring, room)
    names = measuring.episodes.names()[0]
    records = dict(_records({names[row] for row in rows}, paths))
    marked = {path: marks.read(path) for path in paths}
    found = Replays()
    by_row = {}
    for row in rows:
        path, record = records[names[row]]
        replay = by_row[row] = _replay(measuring, row, record, standing)
        replay.mark = marked[path].get(replay.id)
        _add_pictures(found, Views(path, replay.id), replay, room)
    found.replays = [by_row[row] for row in sorted(rows)]
    if len(rows) < len(names):
        found.replay_notes.append(
            f"{len(rows)} of the {len(names)} episodes are listed, with the misses chosen first, "
            "to keep this page small; see --replays."
        )
    if any(map(_has_no_text, found.replays)):
        found.replay_notes.append(
            "Options such as #3 were recorded with --no-text, which leaves out their words and "
            "the dialogue."
        )
    return found


def _rows_that_fit(measuring: Measuring, room: Room) -> list[int]:
    episodes = measuring.episodes
    outcomes = measuring.outcomes(episodes)
    holds_truth = outcomes.sets[np.arange(len(episodes)), episodes.answers]
    is_miss = episodes.labelled & ~(holds_truth & episodes.usable)
    order = np.argsort(~is_miss, kind="stable")[: room.episodes]
    sizes = (outcomes.steps * episodes.option_counts)[order]
    fitting = sizes.cumsum() <= room.beliefs
    room.episodes -= int(fitting.sum())
    room.beliefs -= int(sizes[fitting].sum())
    return list(order[fitting].tolist())


def _records(wanted: set[str], paths: Sequence[Path]) -> Iterator[tuple[str, tuple[Path, Record]]]:
    for path in paths:
        for _, record in traces.read(path) if wanted else ():
            if str(record.id) in wanted:
                wanted.remove(str(record.id))
                yield str(record.id), (path, record)


def _replay(measuring: Measuring, row: int, record: Record, standing: tuple[str, str]) -> Replay:
    episode = measuring.episodes[row]
    threshold = float(np.ravel(measuring.thresholds(episode))[0])
    outcomes = measuring.rule.predict(episode, threshold)
    kept, beliefs = measuring.rule.history(episode, threshold)
    stop = min(int(outcomes.steps[0]), len(record.steps))
    sets = [np.flatnonzero(step).tolist() for step in kept[0, :stop]]
    settled = bool(sets and outcomes.settled[0])
    broken = bool(episode.broken[0]) and not settled
    outcome = outcome_of(record, sets[-1] if sets else [], broken)

    ending = _stated_ending(record, episode.budget)
    if sets and not broken:
        ending = {0: End.EMPTY.value, 1: End.ANSWERED.value}.get(len(sets[-1]), ending)
    replay = replay_of(record, outcome, beliefs[0], sets, ending)
    mark_cutoffs(replay, measuring.rule, threshold)
    replay.guarantee, replay.note = standing
    if outcome is Outcome.BROKEN:
        replay.guarantee, replay.note = "none", "the episode did not run its course"
    elif not measuring.tested[row]:
        replay.guarantee, replay.note = "none", _NOT_A_TEST
    return replay


def _stated_ending(record: Record, budget: int) -> str:
    if len(record.steps) >= budget:
        return End.BUDGET.value
    end = parse_end(record.end or "")
    return end.value if end and not end.stopped_early else "cut short"


def _add_pictures(found: Replays, views: Views, replay: Replay, room: Room) -> None:
    if not any(views.load(1)):
        return
    if room.view_bytes > 0:
        pictures = [views.load(step) for step in range(1, len(replay.steps) + 1)]
        room.view_bytes -= sum(len(view) + len(plan) for view, plan in pictures)
        if room.view_bytes >= 0:
            found.pictures[replay.id] = pictures
            return
    found.views_left_out.append(replay.id)


def _has_no_text(replay: Replay) -> bool:
    return replay.question is None and replay.options[:2] == ["#0", "#1"]
