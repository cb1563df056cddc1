"""Methods side by side, on the same repeated splits."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cr_ros.conformal import updaters
from cr_ros.conformal.calibration import (
    TooFewEpisodesError,
    calibrate,
    full_length,
    split_by_group,
)
from cr_ros.conformal.episodes import Episodes
from cr_ros.conformal.metrics import measure
from cr_ros.conformal.profile import Guarantee, Method, Profile, Score
from cr_ros.conformal.rule import Sets
from cr_ros.geometry import Array

MOST_GROUPS = 2000  # On each side of a split. More would not change a printed digit by much.

type Values = dict[str, Array]


class Recipe(NamedTuple):
    coverage: float
    method: Method = "replay"
    sets: Sets = "refresh"
    score: Score = "auto"
    updater: updaters.Name = "aci"
    guarantee: Guarantee = "marginal"


class Comparison:
    """Each split calibrates on half of the groups, in a new order, and tests on the rest."""

    def __init__(self, episodes: Episodes, splits: int = 20, seed: int = 0) -> None:
        self.notes: list[str] = []
        self.episodes = full_length(episodes, self.notes)
        if (groups := int(self.episodes.group_codes().max()) + 1) < 4:
            raise TooFewEpisodesError(groups, 4, "a comparison", "episodes or groups")
        if unusable := int((~self.episodes.labelled | self.episodes.broken).sum()):
            self.notes.append(f"{unusable} unlabelled or broken episodes count as misses")
        rng = np.random.default_rng(seed)
        self.splits = []
        for _ in range(splits):
            first, rest = split_by_group(self.episodes, 0.5, rng, MOST_GROUPS)
            test, _ = split_by_group(rest, 1, rng, MOST_GROUPS)
            self.splits.append((first[rng.permutation(len(first))], test))
        self._results: dict[Recipe, Values | None] = {}
        self._profiles: dict[Recipe, list[Profile]] = {}

    def __getitem__(self, recipe: Recipe) -> Values | None:
        """Each metric's value in every split; None if there are too few episodes for the recipe."""
        if recipe not in self._results:
            try:
                self._results[recipe] = self._measured(recipe)
            except TooFewEpisodesError:
                self._results[recipe] = None
        return self._results[recipe]

    def over(self, targets: Sequence[float], **options: Any) -> dict[float, Values | None]:
        """One recipe at each of several targets. The highest goes first, to serve the others."""
        return {target: self[Recipe(target, **options)] for target in sorted(targets, reverse=True)}

    def _measured(self, recipe: Recipe) -> Values:
        runs = [
            measure(test, profile.predict(test, recipe.coverage)).estimates()
            for profile, (_, test) in zip(self._calibrated(recipe), self.splits, strict=True)
        ]
        return {name: np.array([run[name].value for run in runs]) for name in runs[0]}

    def _calibrated(self, recipe: Recipe) -> list[Profile]:
        """A profile for each split. Unless it is adaptive, it serves any lower coverage too."""
        key = recipe if recipe.method == "adaptive" else recipe._replace(coverage=0)
        if key not in self._profiles or self._profiles[key][0].coverage < recipe.coverage:
            self._profiles[key] = [calibrate(own, **recipe._asdict()) for own, _ in self.splits]
        return self._profiles[key]


def mean_and_error(values: Array) -> tuple[float | None, float | None]:
    """The mean over splits and its standard error, where there is anything to average."""
    known = values[~np.isnan(values)]
    error = float(known.std(ddof=1) / np.sqrt(len(known))) if len(known) > 1 else None
    return (float(known.mean()) if len(known) else None), error
