"""`cr-ros collect`."""

import argparse
import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cr_ros import settings
from cr_ros.cli.options import (
    add_choices,
    add_settings,
    command,
    read_parameters,
    whole,
)
from cr_ros.errors import UserError
from cr_ros.files import WriterLock

if TYPE_CHECKING:
    from cr_ros.collect.runner import LocalRunner, Runner
    from cr_ros.conformal.records import Record


def register(commands: Any) -> None:
    tasks = command(commands, "collect", collect).add_subparsers(dest="task", required=True)
    eqa = _task(tasks, "eqa", "a robot: in generated homes, or with --questions FILE", text=True)
    eqa.add_argument("--views", action="store_true", help="keep each step's view and map")
    eqa.add_argument("--params-file", type=Path, help="ROS parameters, which the flags override")
    eqa.add_argument("--namespace", default="", help="the running robot's, for a file's questions")
    add_settings(eqa, settings.ScorerSettings, settings.AgentSettings, settings.WorldSettings)
    for_bags = eqa.add_argument_group("for the bags that a question file names")
    add_settings(for_bags, settings.CameraSettings, settings.TopicSettings)
    for name, summary in (("mediq", "an expert and a patient"), ("20q", "20 Questions")):
        parser = _task(tasks, name, summary, text=name != "mediq")
        parser.add_argument(
            "--batch", type=whole(1, 256), default=4, help="episodes side by side (default: 4)"
        )
        add_settings(parser, settings.TEXT_TASKS[name])


def _task(tasks: Any, name: str, summary: str, text: bool) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = tasks.add_parser(name, help=summary)
    parser.add_argument("--episodes", type=whole(1, 10**6), help="how many")
    parser.add_argument("--seed", type=whole(0, 10**15), default=0, help="of the first episode")
    parser.add_argument("--out", type=Path, required=True, metavar="TRACES", help="appended to")
    parser.add_argument("--ray", metavar="ADDRESS", help="a Ray cluster: HOST:PORT, auto or local")
    parser.add_argument(
        "--worker-cpus", type=whole(1), default=1, help="cores for each Ray worker (default: 1)"
    )
    parser.add_argument(
        "--text",
        action=argparse.BooleanOptionalAction,
        default=text,
        help="keep the question, the options and what was said (default: %(default)s)",
    )
    stopping = parser.add_mutually_exclusive_group()
    stopping.add_argument(
        "--until",
        type=Path,
        metavar="PROFILE",
        help="stop episodes where this profile does; they can then test it, but never calibrate",
    )
    stopping.add_argument(
        "--adapt",
        type=Path,
        metavar="PROFILE",
        help="run Offline Adaptation live, stopping episodes early, and write its profile",
    )
    parser.add_argument("--coverage", type=float, default=0.9, help="for --adapt (default: 0.9)")
    add_choices(parser, "updater", "sets")
    return parser


def collect(args: Any) -> None:
    """Run full-length episodes and append them to a trace. Run it again to resume."""
    with WriterLock(args.out):
        _collect(args)


def _collect(args: Any) -> None:
    values = vars(args)
    if values.get("params_file"):
        values = read_parameters(args.params_file) | values
    questions = str(values.get("questions", "plain"))
    if args.task == "eqa" and questions.strip().lower() not in settings.WORDINGS:
        from cr_ros.cli.questions import ask_file

        ask_file(Path(questions).expanduser(), args, values)
    elif args.episodes:
        _collect_seeds(args, values)
    else:
        raise UserError(f"--episodes is needed (see `cr-ros collect {args.task} --help`)")


def _collect_seeds(args: Any, values: dict[str, Any]) -> None:
    from cr_ros.collect.collector import Collector
    from cr_ros.conformal import Profile

    if args.adapt and args.adapt.exists():
        raise UserError(f"{args.adapt} exists; choose another name for the profile")
    until = Profile.load(args.until) if args.until else None
    if args.task == "mediq":
        from cr_ros.dialogue.mediq.consultations import NOTICE

        print(NOTICE)
    collector = Collector(args.out, runner(args, functools.partial(_local_runner, values)))
    seeds = range(args.seed, args.seed + args.episodes)
    if args.adapt:
        records = collector.adapt(seeds, args.coverage, args.sets, args.updater)
    else:
        records = collector.episodes(seeds, until)
    broken = run_with_progress(records, len(seeds), collector.held(seeds))
    if args.adapt:
        profile = collector.adapted()
        profile.save(args.adapt)
        print(*profile.summary(), sep="\n")
    unit = {"eqa": "homes", "mediq": "cases", "20q": "games"}[args.task]
    print(f"{args.out} holds {unit} {seeds[0]} to {seeds[-1]}.")
    report_broken(broken)


def run_with_progress(records: Iterable["Record"], total: int, held: int) -> int:
    """Play the episodes, of which the trace already `held` some. Gives the number that broke."""
    from tqdm import tqdm

    from cr_ros.conformal.records import End

    broken_ends = [end for end in End if end.broken]
    broken = 0
    # Those already held take no time, so they stay out of the estimate of the time left.
    with tqdm(total=total, initial=held, unit="episode", smoothing=0, delay=1) as progress:
        for count, record in enumerate(records, 1):
            if record.end in broken_ends:
                broken += 1
            if count > held:
                progress.update()
    return broken


def report_broken(count: int) -> None:
    if count:
        print(f"{count} of them broke, and count as misses.")


def runner(args: Any, make_local: Callable[[], "LocalRunner"]) -> "Runner":
    if not args.ray:
        return make_local()
    from cr_ros.collect.cluster import RayRunner

    return RayRunner(args.ray, make_local, getattr(args, "batch", 1), args.worker_cpus)


def _local_runner(values: dict[str, Any]) -> "LocalRunner":
    from cr_ros.collect.runner import LocalRunner

    if values["task"] == "eqa":
        from cr_ros.collect.homes import Homes

        homes = Homes(
            settings.parse(settings.ScorerSettings, values),
            settings.parse(settings.AgentSettings, values),
            settings.parse(settings.WorldSettings, values),
        )
        return LocalRunner(homes, views=values["views"], text=values["text"])
    from cr_ros.dialogue.tasks import open_task

    task = open_task(settings.parse(settings.TEXT_TASKS[values["task"]], values))
    return LocalRunner(task, values["batch"], text=values["text"])
