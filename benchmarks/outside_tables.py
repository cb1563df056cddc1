"""The tables of the outside sets, from the committed traces. No model runs."""

from pathlib import Path

import numpy as np
from msgspec.structs import replace
from tables import cell, row, share

from cr_ros.conformal import Profile, calibrate, evaluate, traces
from cr_ros.conformal.calibration import split_by_group
from cr_ros.conformal.loading import from_records
from cr_ros.question_kinds import kind_of
from cr_ros.share import config_folder

TRACES = Path(__file__).with_name("outside") / "traces"
FIGURES = ("best_guess_accuracy", "answered_rightly", "answered", "coverage")
HALVINGS = 200
CALIBRATED = ("surveyed", "lounge")


def read(name):
    return [record for _, record in traces.read(TRACES / f"{name}.jsonl.gz")]


def as_one_site(records, **changes):
    """Each mesh is a setup of its own, and has too few questions to calibrate by itself."""
    return from_records(replace(record, setup=records[0].setup, **changes) for record in records)


def show(name, threshold, test, profile):
    metrics = evaluate(test, profile, force=True)
    row(name, threshold, len(test), *(cell(getattr(metrics, figure)) for figure in FIGURES))


def halved(name, episodes):
    """Means over random halvings, in which one half calibrates and the other tests."""
    rng = np.random.default_rng(0)
    runs = []
    for _ in range(HALVINGS):
        calibration, test = split_by_group(episodes, 0.5, rng)
        metrics = evaluate(test, calibrate(calibration))
        runs.append([getattr(metrics, figure).value for figure in FIGURES])
    row(name, "Over halvings", len(episodes), *(f"{100 * x:.1f}" for x in np.mean(runs, axis=0)))


def answer_rates():
    shipped = Profile.load(config_folder() / "profiles/eqa_sim.json")
    row("Set", "Threshold", "Questions", "Best guess", "Right, of all", "Answered", "Coverage")
    for name in CALIBRATED:
        test = as_one_site(read(f"{name}_test"))
        records = read(f"{name}_calibration")
        show(name, "For each kind", test, calibrate(as_one_site(records, group=None)))
        # Questions that are not known to be typed share one threshold.
        untyped = [replace(record, setup={}) for record in records]
        show(name, "One for all", test, calibrate(as_one_site(untyped, group=None)))
        show(name, "Shipped", test, shipped)
    # Its trace holds no text, from which kinds could be told.
    photographs = from_records(replace(record, setup={}) for record in read("daquar_test"))
    halved("daquar", photographs)
    show("daquar", "Shipped", photographs, shipped)
    show("surveyed, development", "Shipped", as_one_site(read("surveyed")), shipped)


def is_right(record):
    return np.argmax(record.steps[-1].probs) == record.answer_index()


def best_guesses(path):
    """Whether each episode's last step favours the truth, under its home and question."""
    return {(record.group, record.question): is_right(record) for _, record in traces.read(path)}


def by_kind(records):
    kinds = {}
    for record in records:
        kind = kind_of(record.question, tuple(record.options))
        kinds.setdefault(kind, []).append(is_right(record))
    row("Kind", "Questions", "Best guess is right")
    for kind, marks in sorted(kinds.items()):
        row(kind, len(marks), sum(marks))


def main():
    answer_rates()
    print()
    by_kind(read("surveyed_test"))
    print()
    row("Homes", "Questions", "Best guess with options", "With none")
    generated = TRACES.parents[1] / "eqa/float32.jsonl.gz"
    without = best_guesses(TRACES / "open.jsonl.gz")
    for name, path in (("Generated", generated), ("Outside", TRACES / "homes_bfloat16.jsonl.gz")):
        given = best_guesses(path)
        pairs = np.array([(given[key], without[key]) for key in without if key in given])
        row(name, len(pairs), share(pairs[:, 0]), share(pairs[:, 1]))

    in_int7, in_bfloat16 = (
        {record.id: is_right(record) for record in read(name)} for name in ("daquar_int7", "daquar")
    )
    pairs = np.array([(in_int7[key], in_bfloat16[key]) for key in in_int7])
    print(f"\nDAQUAR, {len(pairs)} questions: int7 {share(pairs[:, 0])},", end=" ")
    print(f"bfloat16 {share(pairs[:, 1])}")


if __name__ == "__main__":
    main()
