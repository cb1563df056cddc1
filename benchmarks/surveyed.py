"""Surveyed homes beside the same homes from an empty map, from the committed traces.

    python benchmarks/surveyed.py WORK

WORK holds the question files of benchmarks/outside_sets.py, for the way that the robot drove.
"""

import argparse
import functools
import math
from itertools import pairwise
from pathlib import Path

import numpy as np
from tables import cell, row

from cr_ros.collect import question_file
from cr_ros.conformal import Profile, traces
from cr_ros.conformal.intervals import estimate
from cr_ros.conformal.loading import from_records
from cr_ros.conformal.metrics import EpisodeResults
from cr_ros.geometry import Pose
from cr_ros.settings import WorldSettings
from cr_ros.share import config_folder
from cr_ros.sim import places

HERE = Path(__file__).parent


@functools.lru_cache(1)
def floor_of(seed=0, mesh=""):
    return places.find(WorldSettings(mesh=mesh), seed).built.floor


def metres(floor, steps):
    """By the shortest way from each view to the next."""
    poses = [Pose(*step.pose) for step in steps]
    routes = (floor.route(start, goal) or [start, goal] for start, goal in pairwise(poses))
    return sum(math.dist(a[:2], b[:2]) for route in routes for a, b in pairwise(route))


def marked(record, profile):
    """Whether the best guess is right, the set is the truth alone, and the set holds it."""
    episodes = from_records([record])
    results = EpisodeResults.of(episodes, profile.predict(episodes))
    return np.hstack([results.guessed_rightly, results.covered & results.answered, results.covered])


def compare(name, paths, profile, floor_for):
    """In the questions that both traces hold."""
    both = [{record.id: record for _, record in traces.read(path)} for path in paths]
    shared = [episode for episode in both[0] if episode in both[1]]
    for memory, records in zip(("Surveyed", "Empty map"), both, strict=True):
        own = [records[episode] for episode in shared]
        stops = [profile.decide(record).step for record in own]
        marks = np.array([marked(record, profile) for record in own])
        _, groups = np.unique([record.group for record in own], return_inverse=True)
        driven = [metres(floor_for(r), r.steps[:stop]) for r, stop in zip(own, stops, strict=True)]
        figures = (cell(estimate(hits, groups)) for hits in marks.T)
        lengths = (np.median(stops), np.mean(stops), np.median(driven), np.mean(driven))
        row(name, memory, len(own), *figures, *(f"{length:.1f}" for length in lengths))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    asked = question_file.read(parser.parse_args().work / "homes_development.jsonl")
    meshes = {question.id: question.where.value for question in asked}
    profile = Profile.load(config_folder() / "profiles/eqa_sim.json")
    lengths = ("Median steps", "Mean", "Median metres", "Mean")
    row("Homes", "Memory", "Questions", "Best guess", "Right, of all", "Coverage", *lengths)

    names = ("surveyed", "calibration")
    paths = [HERE / f"traces/eqa_sim_{name}.jsonl.gz" for name in names]
    compare("Generated", paths, profile, lambda r: floor_of(int(r.id.removeprefix("home-"))))
    paths = [HERE / f"outside/traces/{name}.jsonl.gz" for name in ("surveyed", "homes")]
    compare("Outside", paths, profile, lambda record: floor_of(mesh=meshes[record.id]))


if __name__ == "__main__":
    main()
