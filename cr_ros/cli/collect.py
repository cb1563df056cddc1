"""`cr-ros collect`."""

import functools
from pathlib import Path
from typing import Any

from cr_ros import settings
from cr_ros.cli.options import add_choices, add_settings, command, whole
from cr_ros.errors import UserError


def register(commands: Any) -> None:
    parser = command(commands, "collect", collect)
    parser.add_argument("task", choices=["eqa"])
    parser.add_argument("--episodes", type=whole(1, 10**6), required=True)
    parser.add_argument("--seed", type=whole(0, 10**15), default=0, help="of the first home")
    parser.add_argument("--out", type=Path, required=True, metavar="TRACES", help="appended to")
    parser.add_argument("--views", action="store_true", help="keep each step's view and map")
    add_settings(parser, settings.ScorerSettings, settings.AgentSettings)
    parser.add_argument(
        "--adapt",
        type=Path,
        metavar="PROFILE",
        help="run Offline Adaptation live, stopping episodes early, and write its profile",
    )
    parser.add_argument("--coverage", type=float, default=0.9, help="for --adapt (default: 0.9)")
    add_choices(parser, "updater", "sets")


def collect(args: Any) -> None:
    """Run full-length episodes and append them to a trace. Run it again to resume."""
    from tqdm import tqdm

    from cr_ros.models.scorer import load_scorer
    from cr_ros.tasks.collect import Collector

    scorer = settings.parse(settings.ScorerSettings, vars(args))
    agent = settings.parse(settings.AgentSettings, vars(args))
    if args.adapt and args.adapt.exists():
        raise UserError(f"{args.adapt} exists; choose another name for the profile")
    collector = Collector(args.out, functools.cache(lambda: load_scorer(scorer)), agent, args.views)
    seeds = range(args.seed, args.seed + args.episodes)
    with tqdm(seeds, unit="episode", smoothing=0.1, delay=1) as progress:
        if args.adapt:
            profile = collector.adapt(progress, args.coverage, args.sets, args.updater)
            profile.save(args.adapt)
            print(*profile.summary(), sep="\n")
        else:
            for seed in progress:
                collector.episode(seed)
    print(f"{args.out} holds homes {seeds[0]} to {seeds[-1]}.")
