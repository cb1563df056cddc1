"""One request's prediction: the set, and why it is what it is."""

import math
from dataclasses import dataclass

import numpy as np

from cr_ros.conformal import accumulated
from cr_ros.conformal.loading import from_records
from cr_ros.conformal.profile import Profile
from cr_ros.conformal.records import End, Record, parse_end
from cr_ros.conformal.rule import Rule
from cr_ros.conformal.stopping import decide
from cr_ros.errors import UserError
from cr_ros.question import TextQuestion

_ONE_GOOD_VIEW = 0.5  # Of relevance, summed over an episode.


@dataclass(frozen=True)
class Prediction:
    step: int
    kept: list[int]
    probabilities: list[float]
    best_guess: int
    threshold: float
    end: End | None  # Set once the prediction is final.
    guarantee: str = "none"
    note: str = ""


def check_request(record: Record) -> End | None:
    """Refuse what isn't an episode, and say why it ends here if it does."""
    TextQuestion(record.question or "", tuple(map(str, record.options)))
    if not str(record.id).strip():
        raise UserError("the episode has no id")
    if not record.budget:
        raise UserError("the episode has no budget")
    if len(record.steps) > record.budget:
        raise UserError(f"steps: {len(record.steps)} exceed the budget of {record.budget}")
    end = parse_end(record.end) if record.end else None
    if record.end and (end is None or end.stopped_early):
        raise UserError(f"end: {record.end!r} is no reason to run out of steps")
    if len(record.steps) == record.budget:
        return End.BUDGET
    if end is End.BUDGET:
        raise UserError(f"end: '{end}' after {len(record.steps)} steps of {record.budget}")
    if end is End.EXHAUSTED and not record.steps:
        raise UserError("steps: there are none")
    return end


def predict(record: Record, profile: Profile | None, coverage: float) -> Prediction:
    """Where the episode stops, or now stands. With no profile every option is kept."""
    if profile:
        threshold = profile.threshold(coverage, profile.kind_of(record))
        decision = profile.decide(record, coverage)
    else:
        threshold = math.inf
        decision = decide(record, uncalibrated_rule(record), threshold)
    step, kept, belief, best_guess, end = decision
    return Prediction(step, kept, belief, best_guess, threshold, end)


def sets_so_far(record: Record, profile: Profile | None, prediction: Prediction) -> list[list[int]]:
    """The options kept at each step up to the prediction's."""
    if not record.steps:
        return []
    rule = profile.rule if profile else uncalibrated_rule(record)
    kept, _ = rule.history(from_records([record]), prediction.threshold)
    return [np.flatnonzero(row).tolist() for row in kept[0, : prediction.step]]


def why_several(record: Record, profile: Profile, prediction: Prediction) -> str:
    """Why a calibrated episode that ran its course has no single answer."""
    kept = f"{len(prediction.kept)} options are kept because"
    if prediction.threshold == math.inf:
        return f"{kept} the calibration found no threshold that may drop any"
    if sum(step.seen for step in record.steps) < _ONE_GOOD_VIEW:
        return f"{kept} no view showed enough of what was asked about"
    if profile.rule.score_name == "paper":
        return f"{kept} no step was sure enough to rule out all but one"
    runner_up = sorted(prediction.probabilities[index] for index in prediction.kept)[-2]
    top = max(prediction.probabilities)
    return (
        f"{kept} the evidence is split: the best guess has belief {top:.2g} and the runner-up "
        f"{runner_up:.2g}, and the calibration asks for a clearer lead"
    )


def uncalibrated_rule(record: Record) -> Rule:
    relevance = np.array([step.relevance for step in record.steps])
    return Rule.of_belief(accumulated.form_for(relevance))
