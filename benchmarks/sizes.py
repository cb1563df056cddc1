"""Every command, node and library entry, at its usual size and at ten times that.

    scripts/isolated python benchmarks/sizes.py DATA [GROUP...]

DATA holds the public data (see outside_sets.py). A group that runs a model takes some minutes.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import lounge_bag
import numpy as np
from fixtures import camera, lines, write
from outside_sets import QUESTIONS, read_questions
from recordings import frames
from tables import row

from cr_ros import conformal
from cr_ros.launching import graphs
from cr_ros.share import config_folder, data_folder

EPISODES, SEED = 300, 600_000
PROGRAM = Path(sys.executable).with_name("cr-ros")


def run(*words, typed=""):
    """A command's seconds, and the peak memory of its largest process."""
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        pipes = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log}
        with subprocess.Popen([PROGRAM, *map(str, words)], text=True, **pipes) as process:
            process.stdin.write(typed)
            process.stdin.close()
            _, status, usage = os.wait4(process.pid, 0)
        log.seek(0)
        assert status == 0, log.read()
    return time.perf_counter() - started, usage.ru_maxrss / 1e6


def command(name, size, words, typed=lambda _: ""):
    """`words` makes the command for a size, and `typed` its input."""
    found = [run(*words(n), typed=typed(n)) for n in ([size, 10 * size] if size else [0])]
    row(name, size or "", *(f"{seconds:.2f} s, {gb:.2f} GB" for seconds, gb in found))


def synthetic(n, prefix):
    rng = np.random.default_rng([SEED, n, ord(prefix)])
    return write(Path(f"{prefix}{n}.jsonl"), lines(camera(n, rng, steps=30), prefix))


def library():
    found = {}
    for n in (EPISODES, 10 * EPISODES):
        calibration, test = (conformal.load(synthetic(n, prefix)) for prefix in "ct")
        profile = conformal.calibrate(calibration)
        for name, call in entries(n, calibration, test, profile).items():
            times = []
            for _ in range(5):
                started = time.perf_counter()
                call()
                times.append(time.perf_counter() - started)
            found.setdefault(name, []).append(f"{1000 * min(times):.1f} ms")
    for name, cells in found.items():
        row(f"`{name}`", EPISODES, *cells)


def entries(n, calibration, test, profile):
    def drift():
        tester = conformal.DriftTest(profile.scores)
        return [tester.update(score) for score in profile.rule.critical(test)]

    return {
        "load": lambda: conformal.load(f"c{n}.jsonl"),
        "Episodes": lambda: conformal.Episodes(test.probs, test.answers),
        "calibrate": lambda: conformal.calibrate(calibration),
        "evaluate": lambda: conformal.evaluate(test, profile),
        "Profile.predict": lambda: profile.predict(test),
        "Profile.save, load": lambda: (profile.save("p"), conformal.Profile.load("p")),
        "OfflineAdaptation": lambda: conformal.OfflineAdaptation(test[:50]).update(test[50:]),
        "DriftTest": drift,
    }


def sheet(count, **place):
    """The lounge's questions, numbered so that all differ."""
    own = read_questions(QUESTIONS / "lounge.jsonl")
    own = [asked for asked in own if asked["half"] == "development"]
    path = Path(f"sheet{count}.jsonl")
    with path.open("w") as file:
        for number in range(count):
            asked = own[number % len(own)]
            text = f"{count}.{number}: {asked['question']}"
            print(json.dumps(asked | place | {"question": text}), file=file)
    return path


def files():
    for n in (EPISODES, 10 * EPISODES):
        synthetic(n, "c"), synthetic(n, "t")
    command("`--help`", 0, lambda _: ["--help"])
    command("`calibrate`", EPISODES, lambda n: ["calibrate", f"c{n}.jsonl", "--out", n])
    command("`evaluate`", EPISODES, lambda n: ["evaluate", f"t{n}.jsonl", "--profile", n])
    command("`compare`", EPISODES, lambda n: ["compare", f"c{n}.jsonl"])
    page = ("--out", "r.html", "--overwrite")
    command("`report`", EPISODES, lambda n: ["report", f"t{n}.jsonl", "--profile", n, *page])
    answer = ("--episode", "t7", "--answer", "option 1")
    command("`label`", EPISODES, lambda n: ["label", f"t{n}.jsonl", *answer])
    command("`mark`", EPISODES, lambda n: ["mark", "right", f"t{n}.jsonl"])
    command("`setups`", EPISODES, lambda n: ["setups", f"t{n}.jsonl"])
    command("`calibrate-site --check`", 50, lambda n: ["calibrate-site", sheet(n), "--check"])
    command("`export`", 0, lambda _: ["export", "--seed", SEED, "--out", "home.glb"])
    command("`data`, once cached", 0, lambda _: ["data", "model"])
    command("`doctor`", 0, lambda _: ["doctor"])


@contextlib.contextmanager
def running(*words, program=PROGRAM):
    with subprocess.Popen([program, *map(str, words)], stdout=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


def nodes():
    for n in (EPISODES, 10 * EPISODES):
        trace = synthetic(n, "n")
        with running("node", "conformal", "--ros-args", "-p", f"trace_out:={trace}"):
            row("`node conformal` and `recalibrate`", n, f"{run('recalibrate')[0]:.2f} s")
    with running("launch", "eqa_sim", f"seed:={SEED}", "budget:=3", "trace_out:=asked.jsonl"):
        run("echo", "--once")
        command("`echo`", 0, lambda _: ["echo", "--once"])
        asking = ("ask", "What is in the corner?")
        command(
            "`ask`, 3 steps, by options",
            2,
            lambda n: [*asking, *map("--option={}".format, range(n))],
        )


def robot():
    until = ("--until", config_folder() / "profiles/eqa_sim.json", "--seed", SEED)
    command("`collect eqa`", 1, lambda n: ["collect", "eqa", *until, "--episodes", n, "--out", n])
    command(
        "`launch eqa_sim`", 1, lambda n: ["launch", "eqa_sim", f"seed:={SEED}", f"episodes:={n}"]
    )
    command("`demo`", 0, lambda _: ["demo", f"seed:={SEED}"])


def site():
    """On the tests' imitated robot, with questions of 3 steps."""
    driver = Path(__file__).parents[1] / "test/driver.py"
    for views in (8, 80):
        words = ("motion:=nav2", "budget:=3", f"survey_views:={views}", f"robot:=site{views}")
        with running(driver, "{}", program=sys.executable), running("launch", "eqa_robot", *words):
            run("ask", "Is the TV on?")  # Once it is answered, the models have loaded.
            row("`survey`, by views", views, f"{run('survey')[0]:.2f} s")
            asking = run("calibrate-site", sheet(views // 8), "--coverage", 0.5)
            row("`calibrate-site`, by questions", views // 8, f"{asking[0]:.2f} s")


def recordings():
    for minutes in (1, 10):
        pictures = frames(Path("data/lounge"), minutes * 60 * 30)
        lounge_bag.write_colour_alone(pictures, 30, Path(f"walk{minutes}"), compressed=True)
    bag = ("--compressed", "true")
    command("`index`, by minutes of 720p", 1, lambda n: ["index", f"walk{n}", *bag])
    command("`recordings show`", 1, lambda n: ["recordings", "show", f"walk{n}"])

    def piped(count):
        rows = read_questions(sheet(count))
        return "".join(" | ".join([own["question"], *own["options"]]) + "\n" for own in rows)

    asking = ["ask", "--recording", "walk10", *bag]
    command("`ask --recording`, by questions", 1, lambda _: asking, piped)
    photograph = str(min(Path("data/lounge/color").glob("*.jpg")))
    command(
        "`collect eqa --questions`, of a photograph",
        1,
        lambda n: ["collect", "eqa", "--questions", sheet(n, image=photograph), "--out", n],
    )


def memory():
    lounge_bag.write(Path("data/lounge"), Path("lounge"))
    surveying = ("survey", "--bag", "lounge")
    command("`survey --bag`", 12, lambda n: [*surveying, "--survey-views", n, "--robot", n])
    command("`memory --views`", 12, lambda n: ["memory", "--robot", n, "--views", n])
    command("`forget`", 12, lambda n: ["forget", "--robot", n])


def mediq():
    cases = "data/mediq/all_dev_good.jsonl"
    collecting = ("collect", "mediq", "--data", cases)
    command("`collect mediq`", 1, lambda n: [*collecting, "--episodes", n, "--out", n])
    command("`launch mediq`", 1, lambda n: ["launch", "mediq", f"data:={cases}", f"episodes:={n}"])


def twenty():
    command("`collect 20q`", 1, lambda n: ["collect", "20q", "--episodes", n, "--out", f"games{n}"])
    launching = ("launch", "twenty_questions")
    command("`launch twenty_questions`", 1, lambda n: [*launching, f"episodes:={n}"])
    playing = ("play", "20q", "seed:=1")
    command(
        "`play 20q`, by options", 26, lambda n: [*playing, f"options:={n}"], lambda _: "no\n" * 20
    )
    words = (data_folder() / "words_common.csv").read_text().splitlines(keepends=True)
    for n in (10, 100):
        Path(f"{n}.csv").write_text("".join(words[:1] + words[1 :: len(words) // n][:n]))
    Path("bank.txt").write_text("Is it alive?\nCan you eat it?\nIs it heavy?\nIs it soft?\n")
    fitting = ("fit", "--bank", "bank.txt")
    command("`fit`, by words", 10, lambda n: [*fitting, "--words", f"{n}.csv", "--out", n])


GROUPS = {
    group.__name__: group
    for group in (library, files, nodes, robot, site, recordings, memory, twenty, mediq)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("groups", nargs="*", default=GROUPS, help=", ".join(GROUPS))
    args = parser.parse_args()
    os.environ.update(graphs.environment("localhost"))
    row("", "Usual size", "At that size", "At ten times")
    for name in args.groups:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            os.environ["XDG_STATE_HOME"] = folder
            Path("data").symlink_to(args.data)
            GROUPS[name]()
