"""The processor time for each right answer, beside that of an earlier commit.

    git worktree add ../earlier 632494f
    OMP_NUM_THREADS=1 python benchmarks/right_answers.py ../earlier WORK

Each agent has its default precision, and stops where its own shipped profile stops it. The
questions are in plain wording, since the earlier agent knows no other. WORK is a new folder.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from tables import row

from cr_ros.collect.homes import Homes
from cr_ros.collect.runner import LocalRunner, PlayMode
from cr_ros.conformal import Profile, evaluate, load, traces
from cr_ros.settings import AgentSettings, ScorerSettings, WorldSettings
from cr_ros.share import config_folder


class TimedHomes(Homes):
    """Keeps the time of the surveys apart, since a home is surveyed once for all its questions."""

    survey_s = 0.0

    def _survey(self, seed, sim):
        started = time.process_time()
        memory = super()._survey(seed, sim)
        self.survey_s += time.process_time() - started
        return memory


def children_s():
    times = os.times()
    return times.children_user + times.children_system


def play_earlier(checkout, profile, seeds, trace):
    command = [sys.executable, "-m", "cr_ros", "collect", "eqa", "--out", trace]
    command += ["--seed", str(seeds[0]), "--episodes", str(len(seeds)), "--until", profile]
    before = children_s()
    subprocess.run(command, cwd=checkout, stdout=subprocess.DEVNULL, check=True)
    return children_s() - before


def play(memory, profile, seeds, trace):
    """The seconds for the questions, with loading and rendering, and those for the surveys."""
    started = time.process_time()
    world = WorldSettings(questions="plain")
    task = TimedHomes(ScorerSettings(), AgentSettings(memory=memory), world)
    mode = PlayMode(stop=Profile.load(profile).decide)
    for record, _ in LocalRunner(task).play(seeds, mode):
        traces.append(trace, record)
    return time.process_time() - started - task.survey_s, task.survey_s


def show(name, trace, profile, seconds, survey_s=0.0):
    episodes = load(trace)
    share = evaluate(episodes, Profile.load(profile), force=True).answered_rightly.value
    right = round(share * len(episodes))
    steps = sum(len(record.steps) for _, record in traces.read(trace))
    row(name, right, steps, f"{seconds:.0f}", f"{seconds / right:.1f}", f"{survey_s:.0f}")


def questions(trace):
    return [(record.question, record.answer) for _, record in traces.read(trace)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--homes", type=int, default=20)
    parser.add_argument("--seed", type=int, default=230_000)
    args = parser.parse_args()
    work = args.work.resolve()
    work.mkdir(parents=True)
    seeds = range(args.seed, args.seed + args.homes)
    row("Agent", "Right answers", "Steps", "Seconds", "For each right answer", "Surveys")

    earlier = work / "earlier.jsonl"
    profile = args.earlier.resolve() / "config/profiles/eqa_sim.json"
    show("Earlier", earlier, profile, play_earlier(args.earlier, profile, seeds, earlier))
    for memory, name in (("none", "eqa_sim"), ("survey", "eqa_sim_surveyed")):
        trace = work / f"{name}.jsonl"
        profile = config_folder() / f"profiles/{name}.json"
        show(f"Today, with memory {memory}", trace, profile, *play(memory, profile, seeds, trace))
        assert questions(trace) == questions(earlier)


if __name__ == "__main__":
    main()
