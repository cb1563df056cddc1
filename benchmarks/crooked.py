"""Imperfect robots answer questions in generated homes, with the models. Run it again to resume.

    python benchmarks/crooked.py OUT.jsonl

The trace is for comparing with a perfect robot's on the same seeds, which `eqa_tables` does.
"""

import argparse
from pathlib import Path

from robot_fixtures import Faults, ImperfectRobot

from cr_ros.conformal import Record, traces
from cr_ros.episode import run_episode
from cr_ros.eqa.explorer import Explorer, empty_map
from cr_ros.eqa.perception.scorer import load_scorer
from cr_ros.settings import AgentSettings, ScorerSettings, WorldSettings
from cr_ros.sim import places


def play(scorer, seed):
    settings = AgentSettings()
    place = places.find(WorldSettings(), seed)
    question, answer, kind = place.task
    robot = ImperfectRobot(place.built, place.start, Faults.drawn(seed), seed, width=640)
    perception = scorer.for_question(question)
    explorer = Explorer(robot, perception, empty_map(settings), settings)
    steps, ending = run_episode(explorer, lambda *_: True, settings.budget)
    return Record(
        id=place.name,
        group=place.group,
        kind=kind,
        question=question.text,
        options=list(perception.query.options),
        answer=answer,
        end=ending.end.value,
        budget=settings.budget,
        setup=scorer.setup | explorer.setup("nav2") | place.setup | {"camera": "imperfect"},
        steps=steps,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--homes", type=int, default=30)
    parser.add_argument("--seed", type=int, default=130_020)
    args = parser.parse_args()
    done = len(list(traces.read(args.out))) if args.out.exists() else 0
    scorer = load_scorer(ScorerSettings())
    for seed in range(args.seed + done, args.seed + args.homes):
        traces.append(args.out, play(scorer, seed))


if __name__ == "__main__":
    main()
