"""The robot's three models on CUDA: their speed, and how far they are from the CPU's float32."""

import argparse
import gc
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import transformers

from cr_ros.eqa.perception.scorer import DirectScorer, PaperScorer
from cr_ros.eqa.query import Kind, Query
from cr_ros.eqa.understanding import ModelInterpreter
from cr_ros.models.llm import Prompt
from cr_ros.models.load import load_image_text, load_llm, load_vlm
from cr_ros.question import Question
from cr_ros.settings import ROBOT_MODELS, ModelSettings, ScorerSettings

# The first is what the others are compared with.
PLACEMENTS = [("cpu", "float32"), ("cpu", "auto"), ("cuda", "float32"), ("cuda", "auto")]
KINDS = (
    transformers.AutoModelForImageTextToText,
    transformers.AutoModel,
    transformers.AutoModelForCausalLM,
)
COLOURS = ("red", "blue", "green", "white")
PIXELS = np.array([[100, 330], [320, 300], [540, 330]])
# Of several lengths, since a GPU may prepare a kernel for each shape that it meets.
THINGS = (
    "sofa",
    "big armchair",
    "lamp on the desk",
    "towel next to the shower",
    "rug under the long dining table",
    "cushion that lies on the small wooden bench",
    "kettle between the sink and the old gas stove",
    "bag that hangs on the hook behind the door of the study",
)


class GivenSubject:
    """An interpreter that every device shares, so that all are asked the same."""

    setup = "given"
    precision = "given"

    def __call__(self, question):
        return Query(
            text=question.text,
            options=question.options,
            kind=Kind.COLOUR,
            plain=question.text,
            subject=question.text.removeprefix("What colour is the ").removesuffix("?"),
            answers=question.options,
        )


def with_random_weights(source, kind, folder):
    """A model of the shapes in `source`, a folder that needs no weights."""
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    torch.manual_seed(0)
    model = kind.from_config(transformers.AutoConfig.from_pretrained(source))
    model.save_pretrained(folder)
    return str(folder)


def cases():
    """Questions, each with a picture of coloured blocks."""
    rng = np.random.default_rng(0)
    for thing in THINGS:
        blocks = rng.integers(256, size=(6, 8, 3), dtype=np.uint8)
        image = blocks.repeat(80, axis=0).repeat(80, axis=1)
        yield Question(f"What colour is the {thing}?", COLOURS), image


def measure(work):
    """The results for all cases, and the median time of one. Results wait for the GPU."""
    results = []
    seconds = []
    for question, image in cases():
        started = time.perf_counter()
        results.append(work(question, image))
        seconds.append(time.perf_counter() - started)
    return np.array(results), np.median(seconds)


def paper_step(vlm):
    scorer = PaperScorer(vlm, ScorerSettings(directions="letters", rotations=1))

    def step(question, image):
        scores = scorer.for_question(question).score(image, PIXELS)
        return [*scores.probs, scores.relevance, *scores.local_values, scores.global_value]

    return measure(step)


def default_step(vlm, image_text):
    scorer = DirectScorer(vlm, image_text, GivenSubject(), ScorerSettings())
    perceptions = {question.text: scorer.for_question(question) for question, _ in cases()}
    vlm.forget_images()

    def step(question, image):
        scores = perceptions[question.text].score(image, PIXELS)
        return [*scores.probs, scores.relevance, *scores.local_values]

    return measure(step)


def interpretation(llm):
    """Its time is that of understanding a question, and its results are a reply's chances."""
    interpreter = ModelInterpreter(llm)
    _, seconds = measure(lambda question, _: interpreter(question).plain)
    session = llm.session()
    prompts = [Prompt(question.text, COLOURS, "Answer:") for question, _ in cases()]
    return np.array([session.probabilities([prompt])[0] for prompt in prompts]), seconds


def run(names, device, precision):
    """Yields each job's name, the precision that it ran in, its results and its time."""
    vlm_name, image_text_name, llm_name = names
    vlm = load_vlm(vlm_name, device, precision)
    image_text = load_image_text(image_text_name, device, precision)
    llm = load_llm(ModelSettings(model=llm_name, device=device, precision=precision))
    yield "paper's step", vlm.precision, *paper_step(vlm)
    yield "default step", vlm.precision, *default_step(vlm, image_text)
    yield "image embedding", vlm.precision, *measure(lambda _, image: image_text.embed(image))
    yield "interpreter", llm.precision, *interpretation(llm)
    if device == "cuda":
        print(f"most GPU memory: {torch.cuda.max_memory_allocated() / 1e9:.1f} GB")
    plain = load_vlm(vlm_name, device, precision, tuned=False)
    yield "paper's step, plain path", plain.precision, *paper_step(plain)


def compare(names):
    references = {}
    for device, precision in PLACEMENTS:
        for job, used, results, seconds in run(names, device, precision):
            reference = references.setdefault(job, results)
            change = abs(results - reference).max()
            spread = np.ptp(reference, axis=0).max()
            print(
                f"{job:26}{device:5}{used:9}{1000 * seconds:8.1f} ms  "
                f"largest change {change:.1e}; cases differ by {spread:.1e}"
            )
        gc.collect()  # The models have reference cycles, and would count towards the next peak.
        torch.cuda.reset_peak_memory_stats()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--models", nargs=3, default=ROBOT_MODELS, metavar=("VLM", "IMAGE_TEXT", "INTERPRETER")
    )
    parser.add_argument(
        "--random-weights",
        action="store_true",
        help="the models are folders with a configuration and a tokenizer",
    )
    args = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("torch finds no GPU")
    print(
        f"{torch.cuda.get_device_name()}, {torch.get_num_threads()} CPU threads, "
        f"torch {torch.__version__}, transformers {transformers.__version__}"
    )
    with tempfile.TemporaryDirectory() as scratch:
        names = args.models
        if args.random_weights:
            names = [
                with_random_weights(name, kind, Path(scratch, kind.__name__))
                for name, kind in zip(names, KINDS, strict=True)
            ]
        compare(names)


if __name__ == "__main__":
    main()
