"""Writes question files about places that others made: six homes, a lounge and photographs.

    python benchmarks/outside_sets.py DATA OUT

DATA holds the folders `homes`, `lounge` and `daquar`. OUT gets a development and a test file for
each, for `cr-ros collect eqa --questions`. The homes and the lounge also get a calibration file,
of questions that the agent was not tuned on. The files named `open` have questions about those
homes and generated ones, with their options taken away.

The questions in `outside/` are model-labelled, and
DAQUAR's are by people (Malinowski and Fritz 2014).
"""

import argparse
import json
from pathlib import Path

import daquar
import lounge_bag

from cr_ros import vocabulary
from cr_ros.eqa import answers
from cr_ros.sim import everyday, home

QUESTIONS = Path(__file__).parent / "outside"
HALVES = ("development", "test")
PARTS = (*HALVES, "calibration")
GENERATED = range(130_020, 130_050)


def read_questions(path: Path) -> list[dict]:
    lines = path.read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines if line.strip()]


def home_questions(homes: Path) -> list[dict]:
    starts = json.loads((homes / "starts.json").read_text(encoding="utf-8"))
    questions = []
    for name, start in starts.items():
        path = QUESTIONS / f"{name}.jsonl"
        if not path.exists():
            print(f"Skipping {name}: there is no {path}")
            continue
        place = {"mesh": str(homes / f"{name}.glb"), "start": start, "group": name}
        questions += [question | place for question in read_questions(path)]
    return questions


def lounge_questions(bag: Path) -> list[dict]:
    place = {"bag": str(bag)}
    return [question | place for question in read_questions(QUESTIONS / "lounge.jsonl")]


def generated_questions() -> list[dict]:
    rows = []
    for seed in GENERATED:
        question, answer, kind = everyday.reword(home.generate(seed), "everyday")
        asked = {"question": question.text, "options": question.options, "answer": answer}
        rows.append(asked | {"kind": kind, "seed": seed, "half": "development"})
    return rows


def without_options(questions: list[dict]) -> list[dict]:
    """Those of yes or no, a count, a colour or a room, whose truth is known."""
    rows = []
    for question in questions:
        row = dict(question)
        options = row.pop("options")
        if row["answer"] not in options:
            continue
        gists = answers.gists(options)
        if sorted(gists) == ["no", "yes"]:
            rows.append(row | {"answer": gists[options.index(row["answer"])]})
        elif row["kind"] in ("count", "colour") or all(
            vocabulary.meaning("rooms", vocabulary.bare(gist)) for gist in gists
        ):
            rows.append(row)
    return rows


def without_half(question: dict) -> dict:
    return {field: value for field, value in question.items() if field != "half"}


def write_parts(questions: list[dict], out: Path, name: str, parts: tuple[str, ...]) -> None:
    for half in parts:
        chosen = [without_half(question) for question in questions if question["half"] == half]
        path = out / f"{name}_{half}.jsonl"
        partial = path.with_suffix(".partial")
        partial.write_text("".join(json.dumps(row) + "\n" for row in chosen), encoding="utf-8")
        partial.replace(path)
        print(f"{path}: {len(chosen)} questions")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, metavar="DATA", help="the folder of public data")
    parser.add_argument("out", type=Path, metavar="OUT", help="the folder to write into")
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    out = arguments.out.resolve()
    for name in ("homes", "lounge", "daquar"):
        if not (data / name).is_dir():
            parser.error(f"{data} has no folder named {name}")

    out.mkdir(parents=True, exist_ok=True)
    bag = out / "lounge"
    if not bag.exists():
        lounge_bag.write(data / "lounge", bag)
    homes = home_questions(data / "homes")
    write_parts(homes, out, "homes", PARTS)
    write_parts(without_options(homes + generated_questions()), out, "open", HALVES)
    write_parts(lounge_questions(bag), out, "lounge", PARTS)
    write_parts(daquar.questions(data / "daquar"), out, "daquar", HALVES)


if __name__ == "__main__":
    main()
