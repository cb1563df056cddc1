"""A finished episode step by step, as the report and the console replay it."""

import enum
from collections.abc import Sequence

import msgspec
import numpy as np

from cr_ros.conformal.records import Record
from cr_ros.conformal.rule import Rule
from cr_ros.geometry import Array

_DECIMALS = 4


class Outcome(enum.StrEnum):
    RIGHT = "right"  # The set is the true option alone.
    UNDECIDED = "undecided"  # The set holds the true option among others.
    MISS = "miss"
    UNLABELLED = "unlabelled"
    BROKEN = "broken"


class ReplayStep(msgspec.Struct, omit_defaults=True):
    relevance: float
    pose: tuple[float, float, float] | None = None
    text: str | None = None
    belief: list[float] | None = None  # This and `kept` are left out of a blind replay.
    kept: list[int] | None = None
    cutoff: float | None = None  # The belief below which an option is out of the set.


class Replay(msgspec.Struct, kw_only=True, omit_defaults=True):
    id: str
    question: str | None
    options: list[str]
    truth: str | None
    outcome: Outcome
    steps: list[ReplayStep]
    blind: bool = False  # It holds nothing of what the agent made of its steps.
    ending: str = ""
    guarantee: str = "none"
    note: str = ""
    mark: str | None = None


def outcome_of(record: Record, final_set: Sequence[int], broken: bool) -> Outcome:
    if broken:
        return Outcome.BROKEN
    if record.answer is None:
        return Outcome.UNLABELLED
    if record.answer_index() not in final_set:
        return Outcome.MISS
    return Outcome.RIGHT if len(final_set) == 1 else Outcome.UNDECIDED


def mark_cutoffs(replay: Replay, rule: Rule, threshold: float) -> None:
    for step in replay.steps:
        step.cutoff = rule.cutoff(threshold, max(step.belief or [0]))


def blind_replay(record: Record, outcome: Outcome) -> Replay:
    """All that was seen or said. Even the step at which it stopped would hint at the guess."""
    return Replay(
        id=str(record.id),
        question=record.question,
        options=[str(option) for option in record.options],
        truth=None if record.answer is None else record.text_of(record.answer),
        outcome=outcome,
        steps=[ReplayStep(round(s.seen, _DECIMALS), s.pose, s.text) for s in record.steps],
        blind=True,
    )


def replay_of(
    record: Record, outcome: Outcome, beliefs: Array, sets: Sequence[list[int]], ending: str
) -> Replay:
    """`beliefs` is (steps, options). The replay ends with the last of `sets`."""
    replay = blind_replay(record, outcome)
    replay.blind = False
    replay.ending = ending
    replay.steps = replay.steps[: len(sets)]
    rounded = np.round(beliefs[:, : len(record.options)], _DECIMALS).tolist()
    for step, belief, kept in zip(replay.steps, rounded, sets, strict=False):
        step.belief = belief
        step.kept = kept
    return replay
