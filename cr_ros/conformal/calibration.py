"""From labelled episodes to a profile."""

import math
from typing import Any, NamedTuple, get_args

import numpy as np
from msgspec.structs import replace

from cr_ros import question_kinds
from cr_ros.conformal import learned, repeats, selective, setups, updaters
from cr_ros.conformal.adaptive import OfflineAdaptation
from cr_ros.conformal.episodes import Episodes
from cr_ros.conformal.loading import refuse_cut
from cr_ros.conformal.profile import (
    CalibrationSample,
    Guarantee,
    Method,
    Profile,
    Score,
    check_share,
)
from cr_ros.conformal.provenance import option_range, provenance, refuse_overlap
from cr_ros.conformal.quantiles import episodes_needed
from cr_ros.conformal.records import NOT_AN_OPTION
from cr_ros.conformal.rule import Rule, Sets, default_rule
from cr_ros.errors import UserError
from cr_ros.geometry import Array

_FITTING_SHARE = 1 / 3
_MOST_FITTED = 400  # Ten weights gain nothing from more.
_WARM_SHARE = 0.2


class TooFewEpisodesError(UserError):
    def __init__(
        self, have: int, needed: int, what: str, unit: str = "episodes", advice: str = ""
    ) -> None:
        message = f"too few {unit}: {what} needs at least {needed}, and there are {have}"
        super().__init__(f"{message}; {advice}" if advice else message)
        self.needed = needed


class _Procedure(NamedTuple):
    """How episodes become what a threshold is computed from."""

    rule: Rule
    method: Method
    guarantee: Guarantee
    coverage: float
    updater: updaters.Name
    seed: int

    def sample(self, episodes: Episodes, rng: np.random.Generator) -> CalibrationSample:
        options = option_range(episodes)
        if self.guarantee != "marginal" and episodes.groups is not None:
            episodes = episodes[one_per_group(episodes.group_codes(), rng)]
        score = self.rule.worst if self.method == "split" else self.rule.critical
        sample = CalibrationSample(
            labelled=_labelled_groups(episodes),
            options=options,
            scores=score(episodes),
        )
        if self.method == "adaptive":
            adaptation = adapt(episodes, self.coverage, self.rule, self.updater, self.seed)
            sample.adapted = adaptation.profile().adapted
        elif self.guarantee == "selective":
            sample.tally = selective.tally(episodes, self.rule)
        elif _groups(episodes) < len(episodes):
            sample.score_groups = episodes.group_codes()
        return sample


def calibrate(
    episodes: Episodes,
    coverage: float = 0.9,
    *,
    method: Method = "replay",
    guarantee: Guarantee = "marginal",
    sets: Sets = "refresh",
    score: Score = "auto",
    updater: updaters.Name = "aci",
    delta: float = 0.05,
    fitting: Episodes | None = None,
    by_kind: bool = False,
    seed: int = 0,
) -> Profile:
    """Calibrate on full-length episodes. The profile's `notes` say what was done with them.

    The default score is the accumulated one, which fits nothing. The learned score is fitted on
    `fitting`, or else on a third of the groups, which then don't calibrate. `by_kind` gives each
    kind of question its own threshold, as typed questions always have.
    """
    _check_choices(method, guarantee, sets, score, updater)
    check_share("coverage", coverage)
    check_share("delta", delta)
    notes: list[str] = []
    rng = np.random.default_rng(seed)
    given = episodes
    episodes = full_length(episodes, notes)
    needed = max(episodes_needed(coverage, guarantee, delta), 2 if method == "adaptive" else 1)
    goal = (
        f"a {guarantee} guarantee at {coverage}" if method == "replay" else f"coverage {coverage}"
    )

    if fitting is not None:
        fitting = _given_fitting(fitting, episodes, score)
    elif score == "learned":
        _require(episodes, _with_fitting(needed), f"{goal} with the learned score", notes)
        fitting, episodes = split_by_group(episodes, _FITTING_SHARE, rng, _MOST_FITTED)
    rule = _rule(episodes, fitting, score, sets, notes)
    procedure = _Procedure(rule, method, guarantee, coverage, updater, seed)
    pooled = procedure.sample(episodes, rng)
    outlook = [_selective_outlook(pooled.tally, coverage, delta)] if pooled.tally else []
    _require(episodes, needed, goal, notes + outlook)

    kinds = {}
    if by_kind or setups.is_typed(episodes.setup):
        kind_of_each = _question_kinds(episodes)
        for kind in sorted(set(kind_of_each.tolist())):
            kinds[kind] = procedure.sample(episodes[kind_of_each == kind], rng)
    profile = Profile(
        method=method,
        guarantee="asymptotic" if method == "adaptive" else guarantee,
        coverage=coverage,
        delta=delta,
        rule=rule,
        score=None if score == "auto" else score,
        updater=updater if method == "adaptive" else None,
        adapted=pooled.adapted,
        tally=pooled.tally,
        pilot=selective.tally(fitting, rule) if pooled.tally and fitting is not None else None,
        scores=pooled.scores,
        score_groups=pooled.score_groups,
        kinds=kinds,
        kinds_version=question_kinds.VERSION if kinds else 0,
        **_made_from(given, episodes, fitting),
    )
    return replace(profile, notes=notes + _notes(profile, episodes))


def adapt(
    episodes: Episodes, coverage: float, rule: Rule, updater: updaters.Name, seed: int = 0
) -> OfflineAdaptation:
    """Run Offline Adaptation over stored episodes, in their order."""
    warm = warm_start(len(episodes), coverage)
    adaptation = OfflineAdaptation(episodes[:warm], coverage, rule, updater, seed)
    adaptation.update(episodes[warm:])
    return adaptation


def warm_start(episodes: int, coverage: float) -> int:
    """How many of the episodes run to the budget before adaptation begins."""
    return min(max(episodes_needed(coverage), min(round(_WARM_SHARE * episodes), 50)), episodes)


def full_length(episodes: Episodes, notes: list[str]) -> Episodes:
    """The episodes that were enrolled to run their course, less repeats. A cut one is refused."""
    if not episodes.enrolled.any():
        raise UserError(
            f"{episodes.place(0)}: enrolled: every episode was free to stop early, so these traces "
            "are cut short; record some in calibration mode, or with `cr-ros collect`"
        )
    if not episodes.enrolled.all():
        notes.append(f"left out {(~episodes.enrolled).sum()} episodes that were free to stop early")
        episodes = episodes[episodes.enrolled]
    refuse_cut(episodes, episodes.cut)
    is_first = repeats.first_askings(episodes) == np.arange(len(episodes))
    if not is_first.all():
        notes.append(
            f"left out {(~is_first).sum()} episodes that repeat an earlier one, since repeats of "
            "a question count as one"
        )
        episodes = episodes[is_first]
    if not (episodes.labelled & ~episodes.broken).any():
        problem = f"{episodes.place(0)}: answer: no episode has one; run `cr-ros label`"
        raise UserError("; ".join([problem, *notes]))
    return episodes


def split_by_group(
    episodes: Episodes, share: float, rng: np.random.Generator, most: float = math.inf
) -> tuple[Episodes, Episodes]:
    """A random share of the groups (`most` at the most), and the rest."""
    codes = episodes.group_codes()
    count = int(codes.max()) + 1
    first = np.zeros(count, bool)
    first[rng.choice(count, int(min(max(share * count, 1), most)), replace=False)] = True
    return episodes[first[codes]], episodes[~first[codes]]


def one_per_group(codes: Array, rng: np.random.Generator) -> Array:
    order = rng.permutation(len(codes))
    return np.sort(order[np.unique(codes[order], return_index=True)[1]])


def _check_choices(*chosen: str) -> None:
    for value, kind in zip(chosen, (Method, Guarantee, Sets, Score, updaters.Name), strict=True):
        if value not in get_args(kind):
            raise UserError(f"{value!r} is not one of {', '.join(get_args(kind))}")
    if chosen[0] != "replay" and chosen[1] != "marginal":
        raise UserError(f"the {chosen[1]} guarantee needs the method replay")


def _groups(episodes: Episodes) -> int:
    return len(episodes) if episodes.groups is None else int(episodes.group_codes().max()) + 1


def _labelled_groups(episodes: Episodes) -> int:
    if episodes.groups is None:
        return int(np.count_nonzero(episodes.labelled))
    return len(np.unique(episodes.group_codes()[episodes.labelled]))


def _with_fitting(needed: int) -> int:
    return math.ceil(needed / (1 - _FITTING_SHARE))


def _require(episodes: Episodes, needed: int, goal: str, notes: list[str]) -> None:
    if (have := _groups(episodes)) < needed:
        unit = "episodes" if have == len(episodes) else "groups of episodes"
        raise TooFewEpisodesError(have, needed, goal, unit, "; ".join(notes))


def _question_kinds(episodes: Episodes) -> Array:
    kinds = episodes.question_kinds()
    if (kinds == "").any():
        place = episodes.place(int((kinds == "").argmax()))
        raise UserError(f"{place}: question: missing, and a threshold for each kind needs the text")
    return kinds


def _given_fitting(fitting: Episodes, episodes: Episodes, score: Score) -> Episodes:
    if score not in ("auto", "learned"):
        raise UserError(f"the {score} score has nothing to fit; leave out the fitting episodes")
    if setups.differences(fitting.setup, episodes.setup):
        difference = setups.explain(fitting.setup, episodes.setup)
        raise UserError(f"{fitting.place(0)}: setup: mixed setups; {difference}")
    refuse_overlap(episodes, fitting.names(), "fitting")
    return full_length(fitting, [])


def _rule(
    episodes: Episodes, fitting: Episodes | None, score: Score, sets: Sets, notes: list[str]
) -> Rule:
    if score == "accumulated" or score == "posterior":
        return Rule.of_belief(score, sets)
    if fitting is None:
        return Rule(sets) if score == "paper" else default_rule(episodes, sets)
    usable = np.flatnonzero(fitting.usable)
    if not len(usable):
        raise UserError("none of the episodes set aside to fit the learned score has an answer")
    sample = fitting[usable[:: math.ceil(len(usable) / _MOST_FITTED)]]
    notes.append(f"the learned score was fitted on {len(sample)} episodes that don't calibrate")
    return Rule(sets, tuple(learned.fit(sample)))


def _made_from(given: Episodes, episodes: Episodes, fitting: Episodes | None) -> dict[str, Any]:
    fields = provenance(episodes)
    if given.ids is None:  # Arrays are known by their first rows as they were given.
        fields["ids"] = given.names()[0]
    if fitting is not None:
        fields["fitting_ids"], fields["fitting_groups"] = fitting.names()
    return fields


def _selective_outlook(tally: selective.Tally, accuracy: float, delta: float) -> str:
    if tally.episodes < episodes_needed(accuracy, "selective", delta):  # Too few to judge by.
        needed = selective.episodes_for_a_good_model(accuracy, delta)
        return f"in practice even a good model takes about {needed} labelled episodes"
    if estimate := selective.episodes_to_pass(tally, accuracy, delta):
        return f"at the accuracy seen so far it will take about {estimate} labelled episodes in all"
    return (
        f"these {tally.episodes} episodes don't show an accuracy above {accuracy:g} at any "
        "threshold; if more don't either, lower the target"
    )


def _notes(profile: Profile, episodes: Episodes) -> list[str]:
    misses = {
        "unlabelled": ~episodes.labelled & ~episodes.broken,
        "broken": episodes.broken,
        "`none of these`": (episodes.answers == NOT_AN_OPTION) & ~episodes.broken,
    }
    notes = [
        f"{rows.sum()} {what} episodes count as misses at every threshold"
        for what, rows in misses.items()
        if rows.any()
    ]
    if episodes.groups is None:
        notes.append("the episodes have no groups, so the profile holds for their one site")
    elif profile.guarantee in ("pac", "selective"):
        count = len(profile.scores)
        notes.append(f"{profile.guarantee} uses one episode from each of the {count} groups")
    own = [kind for kind in profile.kinds if not profile.lacks(kind, profile.coverage)]
    for kind in own or [""]:
        if profile.threshold(kind=kind) < math.inf:
            continue
        of_kind = f" for {kind} questions" if kind else ""
        if tally := profile.sample(kind, profile.coverage).tally:
            outlook = _selective_outlook(tally, profile.coverage, profile.delta)
            notes.append(f"no threshold passed{of_kind}, so this profile never answers; {outlook}")
        else:
            notes.append(f"the threshold{of_kind} is infinite, so every option is kept")
    return notes
