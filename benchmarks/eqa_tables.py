"""The tables of question answering, from the committed traces. No model runs."""

import argparse
from pathlib import Path

import numpy as np
from tables import head, row, share, show

from cr_ros.conformal import Profile, calibrate, evaluate, load, traces
from cr_ros.conformal.metrics import EpisodeResults
from cr_ros.question import NONE_OF_THESE
from cr_ros.sim.home import draw_facts

SPLITS = 400


def outcomes(path, profile):
    """By home: its record, whether it is answered rightly, and whether the best guess is right."""
    episodes = load(path)
    results = EpisodeResults.of(episodes, profile.predict(episodes))
    records = {record.id: record for _, record in traces.read(path)}
    marks = zip(
        episodes.ids, results.covered & results.answered, results.guessed_rightly, strict=True
    )
    return {home: (records[home], answered, guessed) for home, answered, guessed in marks}


def variations(here, usual, profile):
    """Each against what it varies, in the same homes. A broken episode counts as no answer."""

    def of(name):
        return outcomes(here / f"{name}.jsonl.gz", profile)

    float32 = of("float32")
    # In plain wording the truth is always an option.
    with_a_true_option = {h: o for h, o in float32.items() if o[0].answer != NONE_OF_THESE}
    print()
    row("Variation", "Homes", "Right, of all", "Without it", "Best guess", "Without it")
    for name, without in (
        ("crooked", usual),
        ("bfloat16", usual),
        ("plain", with_a_true_option),
        ("small_model", of("bfloat16")),
    ):
        varied = of(name)
        pairs = np.array([(varied[h][1:], without[h][1:]) for h in varied if h in without])
        row(name, len(pairs), *(share(pairs[:, side, n]) for n in (0, 1) for side in (0, 1)))


def by_question(homes):
    parts = {}
    for home, (record, *marks) in homes.items():
        parts.setdefault(record.kind, []).append(marks)
        is_no = draw_facts(int(home.removeprefix("home-")))[2].answer == "no"
        if is_no or record.answer == NONE_OF_THESE:
            parts.setdefault("truth no, or none of these", []).append(marks)
    print()
    row("Question", "Homes", "Right, of all", "Best guess")
    for name, marks in sorted(parts.items()):
        row(name, len(marks), *map(share, np.transpose(marks)))


def shares(here, folder):
    same_homes = load(folder / "views_calibration.jsonl.gz")[:100]
    test = load(folder / "views_test.jsonl.gz")
    head("Agent, and calibrator")
    paper = load(here / "paper_test.jsonl.gz"), Profile.load(here / "paper.json")
    show("The paper's, and the paper's", *paper)
    show("Ours, and the paper's", test, calibrate(same_homes, method="adaptive", score="paper"))
    show("Ours, and `replay` with the paper score", test, calibrate(same_homes, score="paper"))
    show("Ours, and the default", test, calibrate(same_homes))


def over_splits(name, homes, labels, **options):
    """Means over random splits, in which `labels` homes calibrate and the others test."""
    rng = np.random.default_rng(0)
    runs = []
    for _ in range(SPLITS):
        order = rng.permutation(len(homes))
        found = evaluate(homes[order[labels:]], calibrate(homes[order[:labels]], **options))
        runs.append([found.answered_rightly.value, found.coverage.value, found.answered.value > 0])
    row(name, labels, *(f"{100 * mean:.1f}" for mean in np.mean(runs, axis=0)))


def beside_the_paper(fresh, papers):
    """In the same homes and questions. Four in five calibrate each system."""
    ours = fresh[np.flatnonzero(np.isin(fresh.ids, papers.ids))]
    labels = len(papers) * 4 // 5
    splits_head(f"{len(papers)} of the test homes")
    over_splits("The default", ours, labels)
    over_splits("The paper's system", papers, labels, method="adaptive", score="paper")
    over_splits("The paper's agent and score, with `replay`", papers, labels, score="paper")
    over_splits("The paper's agent, with our calibrator", papers, labels)


def splits_head(title):
    print()
    row(title, "Labels", "Right, of all", "Coverage", "Answers any")
    row(*["---"] * 5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parents[1])
    root = parser.parse_args().folder
    here = root / "benchmarks/eqa"
    folder = root / "benchmarks/traces"
    paths = [folder / f"eqa_sim_{part}.jsonl.gz" for part in ("calibration", "test")]
    profile = Profile.load(root / "config/profiles/eqa_sim.json")
    paper = load(here / "paper_test.jsonl.gz"), Profile.load(here / "paper.json")
    fresh = load(here / "test_wordings.jsonl.gz")
    homes = load(*paths)

    head("System")
    show("The default, target 0.9", fresh, profile)
    show("Target 0.8", fresh, profile, 0.8)
    show("`selective`, from the other homes", fresh, calibrate(homes, guarantee="selective"))
    show("The paper's, in other homes and plain wording", *paper)
    variations(here, outcomes(paths[0], profile) | outcomes(paths[1], profile), profile)
    by_question(outcomes(here / "test_wordings.jsonl.gz", profile))

    beside_the_paper(fresh, load(here / "paper_test_wordings.jsonl.gz"))

    splits_head("Random splits")
    for labels in (20, 100):
        over_splits("Test wordings", fresh, labels)
    over_splits("Development wordings", homes, 100)
    over_splits("After a survey", load(folder / "eqa_sim_surveyed.jsonl.gz"), 80)
    over_splits("Development wordings, bfloat16", load(here / "bfloat16.jsonl.gz")[:130], 100)

    views = load(
        *(folder / f"views_{part}.jsonl.gz" for part in ("fitting", "calibration", "test"))
    )
    shares(here, folder)
    splits_head("Steps that are separate views")
    for labels in (20, 225):
        over_splits("Accumulated score", views, labels)
        over_splits("Paper score", views, labels, score="paper")
    for labels in (100, 200):
        over_splits("`selective`", views, labels, guarantee="selective")


if __name__ == "__main__":
    main()
