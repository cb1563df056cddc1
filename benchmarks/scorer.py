"""The paper's four prompts on two images: the tuned path against the stock ways to run it."""

import argparse
import contextlib
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from robot_fixtures import new_planner

from cr_ros.eqa.perception.scorer import DirectScorer, PaperScorer, load_interpreter
from cr_ros.eqa.search.values import directions
from cr_ros.models.fast.vlm_runner import TunedVlm
from cr_ros.models.load import load_image_text, load_vlm, placement
from cr_ros.settings import ScorerSettings
from cr_ros.sim.simulator import Simulator


class Recorder:
    """Stands in front of a model, and keeps what the scorer asks of it."""

    def __init__(self, vlm):
        self.name, self.revision, self.precision = vlm.name, vlm.revision, vlm.precision
        self._vlm, self.asked = vlm, []

    def probabilities(self, images, prompts):
        self.asked.append((images, prompts))
        return self._vlm.probabilities(images, prompts)


def view(seed):
    """The first view with three directions, from the fifth step on."""
    sim, planner = Simulator(seed), new_planner(seed)
    for step in range(30):
        planner.integrate(frame := sim.look())
        _, pixels = directions(planner.grid, frame)
        if step >= 4 and len(pixels) == 3:
            break
        sim.go(planner.plan().goal)
    return frame.color, sim.place.task.question, pixels


def score(scorer, image, question, pixels):
    return scorer.for_question(question).score(image, pixels)


def timed(function, *arguments):
    started = time.perf_counter()
    return function(*arguments), time.perf_counter() - started


def forget_images(model):
    """A robot's views are all new, so no step may be measured on cached vision tokens."""
    if isinstance(model, TunedVlm):
        model.forget_images()


def main(stack):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--views", type=int, default=10)
    parser.add_argument("--seed", type=int, default=400_000)
    parser.add_argument("--model", default=ScorerSettings().model)
    parser.add_argument("--engines", action="store_true", help="also those of engines.py")
    parser.add_argument("--llama-cpp", action="store_true", help="among those engines")
    args = parser.parse_args()
    views = [view(seed) for seed in range(args.seed, args.seed + args.views)]
    tuned = load_vlm(args.model)
    models = {
        "plain float32": load_vlm(args.model, precision="float32", tuned=False),
        "tuned float32": load_vlm(args.model, precision="float32"),
    }
    if placement("auto", "auto")[1] == "bfloat16":
        models["plain bfloat16"] = load_vlm(args.model, precision="bfloat16", tuned=False)
        models["tuned bfloat16"] = load_vlm(args.model, precision="bfloat16")
    if tuned.precision == "int7":
        models["tuned int7"] = tuned
    if args.engines:
        from engines import engines

        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        models |= stack.enter_context(
            engines(args.model, folder, torch.get_num_threads(), args.llama_cpp)
        )

    recorder = Recorder(tuned)
    for case in views:
        score(PaperScorer(recorder, ScorerSettings(directions="letters", rotations=1)), *case)
    steps = recorder.asked
    assert all((len(images), len(prompts)) == (2, 4) for images, prompts in steps)
    runs = {name: [] for name in models}
    for name, model in models.items():
        if not name.startswith("llama.cpp"):  # It warms itself up, and is slow.
            model.probabilities(steps[-1][0], steps[-1][1][:1])
    for step in steps:
        for name, model in models.items():
            if step is steps[0] or not name.startswith("llama.cpp"):
                forget_images(model)
                answers, seconds = timed(model.probabilities, *step)
                runs[name].append((np.concatenate(answers), seconds))
    plain, plain_s = zip(*runs["plain float32"], strict=True)
    for name, found in runs.items():
        probs, seconds = zip(*found, strict=True)
        change = abs(np.concatenate(probs) - np.concatenate(plain[: len(probs)])).max()
        print(
            f"{name:26}{np.mean(seconds):6.2f} s {np.mean(plain_s) / np.mean(seconds):5.1f}x  "
            f"largest change in p {change:.3f}"
        )
    forget_images(tuned)
    settings = ScorerSettings()
    helpers = load_image_text(settings.image_text), load_interpreter(settings)
    scorer = DirectScorer(tuned, *helpers, settings)
    ready = [(scorer.for_question(question), image, pixels) for image, question, pixels in views]
    default = [timed(perception.score, image, pixels)[1] for perception, image, pixels in ready]
    print(f"a default step in full: {np.mean(default):.2f} s, and {max(default):.2f} at the most")


if __name__ == "__main__":
    with contextlib.ExitStack() as stack:
        main(stack)
