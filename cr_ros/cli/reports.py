"""`cr-ros compare`, `report` and `demo`."""

import json
import time
from pathlib import Path
from typing import Any

from cr_ros.cli import options
from cr_ros.cli.launch import parse_arguments, supervise


def register(commands: Any) -> None:
    parser = options.command(commands, "compare", compare)
    options.add_traces(parser)
    parser.add_argument("--coverage", type=float, nargs="+", default=[0.9, 0.8, 0.5])
    parser.add_argument("--splits", type=options.whole(2, 10_000), default=20, help="default: 20")
    parser.add_argument("--seed", type=options.whole(0), default=0)
    parser.add_argument("--json", action="store_true")

    parser = options.command(commands, "report", report)
    options.add_traces(parser)
    options.add_profile(parser)
    options.add_output(parser, "FILE.html")
    parser.add_argument(
        "--replays", type=options.whole(0, 1000), default=20, help="episodes to step through (20)"
    )

    parser = options.command(commands, "demo", demo)
    parser.add_argument("arguments", nargs="*", metavar="key:=value", help="as for eqa_sim")
    parser.add_argument("--out", type=Path, default=Path("demo"), metavar="FOLDER")


def compare(args: Any) -> None:
    """All methods side by side over repeated splits, as in the paper's Tables 2 to 4."""
    from cr_ros.conformal.comparison import Comparison
    from cr_ros.report import tables

    comparison = Comparison(options.load_traces(args), args.splits, args.seed)
    found = tables.build(comparison, args.coverage)
    print(json.dumps(tables.as_json(found)) if args.json else tables.as_text(comparison, found))


def report(args: Any) -> None:
    """Write one self-contained page of plots and episode replays."""
    from cr_ros.files import replacing
    from cr_ros.report import page

    options.check_output(args)
    episodes = options.load_traces(args)
    profile = options.find_profile(args, episodes)
    request = page.Request(args.traces, args.coverage, args.force, args.replays, bool(args.profile))
    html = page.render(episodes, profile, request)
    with replacing(args.out) as file:
        file.write(html.encode())
    print(f"Wrote {args.out}.")


def demo(args: Any) -> int:
    """Run one simulated episode on ROS 2, and draw a picture of it."""
    given = parse_arguments(args.arguments)
    name = f"home-{given.get('seed', 0)}-{time.strftime('%Y%m%d-%H%M%S')}"
    arguments = {"episodes": "1", "trace_out": str(args.out / f"{name}.jsonl")} | given
    print("Starting the simulator, explorer, scorer and conformal nodes ...", flush=True)
    status = supervise("eqa_sim", arguments)
    if status != 0:
        return 130 if status is None else status

    from cr_ros.conformal import traces
    from cr_ros.files import replacing
    from cr_ros.report import picture

    trace = Path(arguments["trace_out"]).expanduser()
    *_, (_, record) = traces.read(trace)
    with replacing(args.out / f"{name}.png") as file:
        picture.run(trace, record).save(file, "png")
    print(f"Picture: {args.out / name}.png")
    return 0
