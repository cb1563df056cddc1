"""The paper's Tables 2 to 4, with this package's methods beside its own."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cr_ros.conformal.comparison import Comparison, mean_and_error
from cr_ros.conformal.rule import default_rule
from cr_ros.geometry import Array

_HEADS = {
    "answered_rightly": "answered rightly",
    "accuracy_when_answered": "right when answered",
    "best_guess_accuracy": "best guess right",
}


class Row(NamedTuple):
    labels: dict[str, Any]
    values: dict[str, Array] | None


def build(comparison: Comparison, targets: Sequence[float]) -> dict[str, list[Row]]:
    def rows(recipes: list[dict[str, Any]]) -> list[Row]:
        found = [comparison.over(targets, **recipe) for recipe in recipes]
        return [
            Row({"target": target, **recipe}, values[target])
            for target in targets
            for recipe, values in zip(recipes, found, strict=True)
        ]

    def averaged(method: str) -> Row:
        recipe = {"method": method, "score": "paper"}
        runs = [(r.labels["target"], r.values) for r in rows([recipe]) if r.values]
        deviation = [np.abs(values["coverage"] - target) for target, values in runs]
        efficiency = [values["efficiency"] for _, values in runs]
        labels = recipe | {"targets": ", ".join(str(target) for target, _ in runs)}
        if not runs:
            return Row(labels, None)
        return Row(
            labels, {"deviation": np.mean(deviation, 0), "efficiency": np.mean(efficiency, 0)}
        )

    both = ("intersect", "refresh")
    scores = ["paper", "learned"] if comparison.episodes.budget > 1 else ["paper"]
    scores.append(default_rule(comparison.episodes).score_name)
    methods = [("adaptive", "paper"), *(("replay", score) for score in scores)]
    return {
        "Table 2: with and without Refresh Prediction": rows(
            [{"method": m, "score": score, "sets": sets} for m, score in methods for sets in both]
        ),
        "Table 3: distance of coverage from its target, and efficiency, averaged over targets": [
            averaged(method) for method in ("split", "adaptive", "replay")
        ],
        "Table 4: updaters of Offline Adaptation": rows(
            [
                {"method": "adaptive", "score": "paper", "updater": updater, "sets": sets}
                for updater in ("aci", "mvp", "magl-d")
                for sets in both
            ]
        ),
        "The guarantees of replay": rows(
            [{"guarantee": guarantee} for guarantee in ("marginal", "pac", "selective")]
        ),
    }


def as_json(tables: dict[str, list[Row]]) -> dict[str, list[dict[str, Any]]]:
    def flat(row: Row) -> dict[str, Any]:
        fields = dict(row.labels)
        for name, values in (row.values or {}).items():
            fields[name], fields[f"{name}_se"] = mean_and_error(values)
        return fields

    return {title: [flat(row) for row in rows] for title, rows in tables.items()}


def as_text(comparison: Comparison, tables: dict[str, list[Row]]) -> str:
    first, test = comparison.splits[0]
    lines = [
        f"{len(comparison.splits)} splits of {len(comparison.episodes)} episodes: about "
        f"{len(first)} calibrate and {len(test)} test. Percent, ± the standard error over splits.",
        "The splits share episodes, so that error leaves out the luck of the episodes themselves.",
        *(f"Note: {note}." for note in comparison.notes),
    ]
    for title, rows in tables.items():
        names = next((list(row.values) for row in rows if row.values), [])
        grid = [[*rows[0].labels, *(_HEADS.get(name, name) for name in names)]]
        for row in rows:
            cells = map(_cell, row.values.values()) if row.values else ["too few"] * len(names)
            grid.append([*map(str, row.labels.values()), *cells])
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        lines += ["", title]
        lines += ["  ".join(map(str.rjust, cells, widths)) for cells in grid]
        lines += [] if names else ["Too few episodes for these targets."]
    return "\n".join(lines)


def _cell(values: Array) -> str:
    mean, error = mean_and_error(values)
    if mean is None:
        return "-"
    return f"{100 * mean:.1f}" + ("" if error is None else f" ±{100 * error:.1f}")
