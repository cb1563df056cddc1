"""The same episodes on ROS and in one process. Run it under scripts/isolated."""

import argparse
import os
import sys
import time
from pathlib import Path

from cr_ros import graphs
from cr_ros.action import Ask
from cr_ros.conformal import Profile
from cr_ros.settings import AgentSettings, ScorerSettings, WorldSettings
from cr_ros.share import config_folder
from cr_ros.srv import Reset
from cr_ros.tasks.homes import Homes
from cr_ros.tasks.player import Player, Terms

sys.path.append(str(Path(__file__).parents[1] / "test"))
from ros import Ros


def on_ros(seeds):
    ros = Ros()
    ros.start("launch", "eqa_sim", "ask:=false")
    client = ros.node.create_client(Reset, "sim/reset")
    try:
        ros.until(lambda: "/score" in dict(ros.node.get_service_names_and_types()))
        ros.until(client.service_is_ready)
        for seed in seeds:
            home = ros.result(client.call_async(Reset.Request(seed=seed)))
            handle = ros.send(Ask, "ask", Ask.Goal(question=home.question, options=home.options))
            outcome = handle.get_result_async()
            ros.executor.spin_until_future_complete(outcome, 300)
            yield time.perf_counter(), outcome.result().result.prediction.step
    finally:
        ros.close()


def alone(seeds):
    profile = Profile.load(config_folder() / "profiles/eqa_sim.json")
    player = Player(Homes(ScorerSettings(), AgentSettings(), WorldSettings()))
    for played in player.play(seeds, Terms(stop=(profile.rule, profile.threshold()))):
        yield time.perf_counter(), len(played.record.steps)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--homes", type=int, default=5)
    parser.add_argument("--seed", type=int, default=600_001)
    args = parser.parse_args()
    os.environ.update(graphs.environment())
    seeds = range(args.seed, args.seed + args.homes + 1)  # The first warms up.
    (ends, steps), (other_ends, others) = (zip(*way(seeds), strict=True) for way in (on_ros, alone))
    assert steps == others
    ros_s, alone_s = ends[-1] - ends[0], other_ends[-1] - other_ends[0]
    print(f"{sum(steps[1:])} steps: {ros_s:.1f} s on ROS, and {alone_s:.1f} s without")
    print(f"ROS adds {ros_s / alone_s - 1:.1%}")


if __name__ == "__main__":
    main()
