"""Streams of questions in surveyed homes that have changed since. Run it again to resume.

    python benchmarks/streams.py OUT.jsonl

The robot carries its memory and its place from one question to the next. Each question runs to its
full length, and each home's stream is judged by a profile from the streams of all the other homes.
"""

import argparse
from pathlib import Path

import numpy as np
from changed_homes import before_and_after, questions
from tables import cell, row

from cr_ros.collect.runner import LocalRunner, PlayMode
from cr_ros.collect.surveys import surveyed
from cr_ros.conformal import Record, calibrate, traces
from cr_ros.conformal.intervals import estimate
from cr_ros.conformal.loading import from_records
from cr_ros.conformal.metrics import EpisodeResults
from cr_ros.eqa.explorer import Explorer, empty_map
from cr_ros.eqa.perception.scorer import load_scorer
from cr_ros.settings import AgentSettings, ScorerSettings, WorldSettings
from cr_ros.sim import places
from cr_ros.sim.simulator import Simulator
from cr_ros.task import Episode

SETTINGS = AgentSettings()


class Stream:
    """A `Task` in which seed n is the n-th question, and they are played in order."""

    def __init__(self, scorer, seed, count):
        before, after, changed = before_and_after(seed)
        world = WorldSettings(questions="plain")  # The home's own question is not asked.
        self._scorer = scorer
        self._sim = Simulator(seed, world, places.in_home(world, after))
        self._questions = list(questions(after, changed, count))
        earlier = Simulator(seed, world, places.in_home(world, before))
        self._memory = surveyed(earlier, SETTINGS, scorer.embedder)
        self._latest = None

    def begin(self, number, _live=None):
        sim = self._sim
        (question, answer, _), is_changed = self._questions[number]
        perception = self._scorer.for_question(question)
        explorer = Explorer(sim, perception, empty_map(SETTINGS), SETTINGS)
        self._memory = self._latest.updated() if self._latest else self._memory
        self._latest = explorer.consult(self._memory, self._scorer.embedder)
        record = Record(
            id=f"{sim.place.name}-{number}",
            group=sim.place.group,
            kind="changed" if is_changed else "unchanged",
            question=question.text,
            options=list(perception.query.options),
            budget=SETTINGS.budget,
            setup=self._scorer.setup
            | explorer.setup("nav2")
            | sim.setup
            | {"questions": "streams"},
            steps=[],
        )
        return Episode(record, explorer, answer, explorer.snapshot)


def play(path, seeds, count):
    done = {record.group for _, record in traces.read(path)} if path.exists() else set()
    waiting = [seed for seed in seeds if f"home-{seed}" not in done]
    scorer = load_scorer(ScorerSettings()) if waiting else None
    for seed in waiting:
        for played in list(LocalRunner(Stream(scorer, seed, count)).play(range(count), PlayMode())):
            traces.append(path, played.record)


def judged(records, coverage):
    """For each record: whether its set holds the truth, whether it holds no more, and steps."""
    marks = {}
    for home in {record.group for record in records}:
        own = [record for record in records if record.group == home]
        others = [record for record in records if record.group != home]
        episodes = from_records(own)
        predicted = calibrate(from_records(others), coverage).predict(episodes)
        results = EpisodeResults.of(episodes, predicted)
        columns = (results.covered, results.covered & results.answered, predicted.steps)
        marks |= zip((record.id for record in own), np.column_stack(columns), strict=True)
    return np.array([marks[record.id] for record in records])


def table(path, count, coverage):
    records = [record for _, record in traces.read(path)]
    covered, right, steps = judged(records, coverage).T
    _, homes = np.unique([record.group for record in records], return_inverse=True)
    is_early = np.array([int(record.id.rpartition("-")[2]) < count / 2 for record in records])
    parts = {
        "All": np.ones(len(records), bool),
        "Early": is_early,
        "Late": ~is_early,
        "About a changed thing": np.array([record.kind == "changed" for record in records]),
    }
    row("Questions", "Episodes", "Coverage", "Right, of all", "Median steps")
    for name, own in parts.items():
        _, groups = np.unique(homes[own], return_inverse=True)
        figures = (cell(estimate(hits[own] > 0, groups)) for hits in (covered, right))
        row(name, own.sum(), *figures, np.median(steps[own]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--homes", type=int, default=20)
    parser.add_argument("--seed", type=int, default=140_000)
    parser.add_argument("--questions", type=int, default=20)
    parser.add_argument("--coverage", type=float, default=0.9)
    args = parser.parse_args()
    play(args.out, range(args.seed, args.seed + args.homes), args.questions)
    table(args.out, args.questions, args.coverage)


if __name__ == "__main__":
    main()
