"""The table of the outside sets, from the committed traces. No model runs."""

import argparse
from pathlib import Path

import numpy as np
from tables import cell, row, share

from cr_ros.conformal import Profile, assess, traces
from cr_ros.conformal.loading import TraceContents
from cr_ros.share import config_folder

TRACES = Path(__file__).with_name("outside") / "traces"
FIGURES = ("best_guess_accuracy", "answered_rightly", "answered", "coverage")


def is_right(record):
    return np.argmax(record.steps[-1].probs) == record.answer_index()


def best_guesses(path):
    """Whether each episode's last step favours the truth, under its home and question."""
    return {(record.group, record.question): is_right(record) for _, record in traces.read(path)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", type=Path, default=config_folder() / "profiles/eqa_sim.json")
    profile = Profile.load(parser.parse_args().profile)
    row("Set", "Questions", "Best guess", "Right, of all", "Answered", "Coverage", "Broken")
    for path in (TRACES / f"{name}.jsonl.gz" for name in ("homes", "lounge", "daquar")):
        parts = [part.episodes() for part in TraceContents([path]).parts]
        metrics = assess(parts, profile, force=True).metrics
        figures = (cell(getattr(metrics, name)) for name in FIGURES)
        row(path.name.partition(".")[0], metrics.episodes, *figures, metrics.unusable)

    print()
    row("Homes", "Questions", "Best guess with options", "With none")
    generated = TRACES.parents[1] / "eqa/float32.jsonl.gz"
    without = best_guesses(TRACES / "open.jsonl.gz")
    for name, path in (("Generated", generated), ("Outside", TRACES / "homes_bfloat16.jsonl.gz")):
        given = best_guesses(path)
        pairs = np.array([(given[key], without[key]) for key in without if key in given])
        row(name, len(pairs), share(pairs[:, 0]), share(pairs[:, 1]))

    in_int7, in_bfloat16 = (
        {record.id: is_right(record) for _, record in traces.read(TRACES / f"{name}.jsonl.gz")}
        for name in ("daquar_int7", "daquar")
    )
    pairs = np.array([(in_int7[key], in_bfloat16[key]) for key in in_int7])
    print(f"\nDAQUAR, {len(pairs)} questions: int7 {share(pairs[:, 0])},", end=" ")
    print(f"bfloat16 {share(pairs[:, 1])}")


if __name__ == "__main__":
    main()
