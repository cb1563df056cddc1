"""The methods side by side: curves over targets, and the path of alpha."""

from typing import Any, NamedTuple, get_args

from cr_ros.conformal import Episodes, Profile, Rule, updaters
from cr_ros.conformal.calibration import adapt, warm_start
from cr_ros.conformal.comparison import MOST_GROUPS, Comparison, Recipe, mean_and_error
from cr_ros.conformal.rule import default_rule
from cr_ros.errors import UserError

_TARGETS = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95)
_SPLITS = 10
_METHODS: dict[str, dict[str, Any]] = {
    "replay": {},
    "adaptive, paper score": {"method": "adaptive", "score": "paper"},
    "split, paper score": {"method": "split", "score": "paper"},
    "replay, paper score": {"score": "paper"},
    "replay, learned score": {"score": "learned"},
}


class Methods(NamedTuple):
    note: str
    curves: dict[str, list[dict[str, float | None]]]
    alphas: dict[str, Any]
    own: str | None = None  # The curve that is made in the same way as the profile.


def compare(episodes: Episodes, profile: Profile | None, coverage: float) -> Methods:
    """It takes labelled, full-length episodes."""
    try:
        comparison = Comparison(episodes, _SPLITS)
    except UserError as error:
        return Methods(f"The methods can't be compared: {error}.", {}, {})
    methods = dict(_METHODS)
    own = None
    if profile:
        options = _options_of(profile, episodes)
        own = next((name for name in methods if methods[name] == options), _name(options))
        methods[own] = options
    curves = {name: _curve(comparison, options) for name, options in methods.items()}
    note = (
        f"The methods' curves are means over {_SPLITS} random halvings of "
        f"{len(comparison.episodes)} episodes, at those targets from 50% to 95% that they are "
        "enough for."
    )
    if own and curves[own]:
        note += " The bold curve is calibrated in the same way as this page's profile."
    drawn = {name: points for name, points in curves.items() if points}
    return Methods(note, drawn, _alphas(comparison.episodes[:MOST_GROUPS], coverage), own)


def _options_of(profile: Profile, episodes: Episodes) -> dict[str, Any]:
    """Those that are not the default."""
    score = profile.rule.score_name
    options = {
        "method": profile.method,
        "score": "auto" if score == default_rule(episodes).score_name else score,
        "sets": profile.rule.sets,
        "updater": profile.updater or "aci",
        "guarantee": "marginal" if profile.guarantee == "asymptotic" else profile.guarantee,
    }
    return {key: value for key, value in options.items() if value != Recipe._field_defaults[key]}


def _name(options: dict[str, Any]) -> str:
    others = (f"{value} {key}" for key, value in options.items() if key != "method")
    return ", ".join([options.get("method", "replay"), *others])


def _curve(comparison: Comparison, options: dict[str, Any]) -> list[dict[str, float | None]]:
    try:
        found = comparison.over(_TARGETS, **options)
    except UserError:  # A half may hold no labelled episode.
        return []
    return [
        {name: mean_and_error(runs)[0] for name, runs in values.items()} | {"target": target}
        for target in _TARGETS
        if (values := found[target])
    ]


def _alphas(episodes: Episodes, coverage: float) -> dict[str, Any]:
    """Empty where the warm start takes all the episodes."""
    if warm_start(len(episodes), coverage) == len(episodes):
        return {}
    return {
        name: adapt(episodes, coverage, Rule(), name).alphas for name in get_args(updaters.Name)
    }
