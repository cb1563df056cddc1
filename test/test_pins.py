"""A profile's guarantee holds for one setup, so behaviour must not change under the same setup.

pins.json holds what each part does, under the words that name it in a setup. When a test here
fails, raise that part's version, run `CR_ROS_PIN=new pytest test/test_pins.py` to add its pin, and
remake the shipped profiles. No pin is ever overwritten.

Examples can't reach every branch, so the numbers in each part's source are pinned too. If you only
moved those about, delete the `numbers` of that pin and run the same command.
"""

import ast
import json
import os
import zlib
from pathlib import Path

import driver
import numpy as np
import pytest
import torch
from msgspec import to_builtins
from robots import BASE_FROM_CAMERA, new_explorer, query, scores

import cr_ros
from cr_ros.dialogue.twenty.games import Games
from cr_ros.digests import digest
from cr_ros.episode import run_episode
from cr_ros.eqa.explorer import empty_map
from cr_ros.eqa.memory.survey import Surveyor
from cr_ros.eqa.perception.scorer import DirectScorer, PaperScorer
from cr_ros.eqa.query import Kind
from cr_ros.eqa.understanding import ModelInterpreter
from cr_ros.geometry import Frame, Intrinsics, Pose
from cr_ros.models.fast import int7
from cr_ros.question import Question
from cr_ros.sensing import rig
from cr_ros.sensing.poses import Poses
from cr_ros.settings import (
    BodySettings,
    CameraSettings,
    ScorerSettings,
    TwentySettings,
    WorldSettings,
)
from cr_ros.sim import everyday, home
from cr_ros.sim.simulator import Simulator
from cr_ros.topics import CAMERA, CameraStreams
from cr_ros.transforms import TransformBuffer

PINS = Path(__file__).with_name("pins.json")


def check(name, modules, tolerance=1e-4, **behaviour):
    behaviour["numbers"] = numbers_in(modules.split())
    pins = json.loads(PINS.read_text())
    if os.environ.get("CR_ROS_PIN") == "new":
        pins[name] = behaviour | pins.get(name, {})
        lines = (f"{json.dumps(key)}: {json.dumps(pin)}" for key, pin in sorted(pins.items()))
        PINS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    assert name in pins, "this setup has no pin yet; see the head of this file"
    for key, found in behaviour.items():
        wanted = pytest.approx(pins[name][key], abs=tolerance)
        assert found == wanted, f"{key} changed, but the setup still says {name!r}"


def numbers_in(modules):
    """But for the small whole numbers, which are mostly indices."""
    found = []
    for module in modules:
        source = Path(cr_ros.__file__).parent.joinpath(f"{module}.py").read_text()
        constants = (n.value for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Constant))
        found += [n for n in constants if type(n) is float or (type(n) is int and n > 2)]
    return digest(sorted(found))


def flat(values, digits=5):
    return np.round(np.hstack(values), digits).tolist()


def test_homes():
    homes = [home.generate(seed) for seed in range(12)]
    sim = Simulator(0, WorldSettings(questions="plain"))
    colours = []
    for door in sim.place.home.plan.doors:
        sim.pose = door
        frame = sim.look()
        colours += [*frame.color.mean((0, 1)) / 255, frame.depth.mean() / 10]
    facts = [home.draw_facts(seed)[1:] for seed in range(500)]
    check(
        f"{sim.setup['domain']}; {sim.setup['questions']}",
        "sim/home sim/arrangements sim/floorplan sim/contents sim/questions sim/inventory "
        "sim/scene sim/textures sim/meshes sim/renderer sim/navigator",
        tolerance=5e-4,
        facts=digest([(vars(has), q.text, q.options, q.answer, q.kind) for has, q in facts]),
        furniture=digest([(p.name, p.model, p.colour) for h in homes for p in h.pieces]),
        layout=flat([(*h.start, *np.sum([p.pose for p in h.pieces], axis=0)) for h in homes]),
        look=flat(colours),
    )


@pytest.mark.parametrize("half", ["everyday", "everyday-test"])
def test_everyday_wordings(half):
    source = Simulator(0, WorldSettings(questions=half)).setup["questions"]
    reworded = [everyday.reword(home.generate(seed), half) for seed in range(40)]
    check(source, "sim/everyday", questions=digest(reworded))


class Arbitrary:
    """A model whose answers depend on every character of a prompt, and on the pixels."""

    name = revision = precision = ""

    def probabilities(self, images, prompts):
        def answer(prompt):
            seed = zlib.crc32(repr((tuple(prompt), int(images[prompt.image].mean()))).encode())
            weights = 1 + (seed >> np.arange(len(prompt.choices)) * 4) % 97
            return weights / weights.sum()

        return list(map(answer, prompts))


class ArbitraryAttention(Arbitrary):
    def attend(self, images, prompts, words):
        heatmaps = [(np.arange(64).reshape(8, 8) * sum(word) % 11) * 1.0 for word in words]
        return self.probabilities(images, prompts), heatmaps


class ArbitraryCaptions:
    identity = " "
    precision = ""

    def embed(self, image):
        return image.mean()

    def odds(self, embedding, captions):
        return np.array([-(zlib.crc32(caption.encode()) % 17) for caption in captions], float)


class Reciting:
    """A language model that writes, for each of QUESTIONS, what stands beside it."""

    name = revision = precision = ""

    def session(self):
        return self

    def write(self, prompts, most_tokens):
        question, *fields = prompts[0].reply.rpartition("Question: ")[2].split("\n")
        return [QUESTIONS.get(question, "||").split("|")[len(fields) - 1]]

    def probabilities(self, prompts):
        return [np.arange(len(prompts[0].choices)) * 7 % 31]


# The plain question, the thing to find, what it asks about, and then the options.
QUESTIONS = {
    "Did I leave the lamp on?": "Is the lamp on?|lamp|on|No|Yes",
    "Is the tap dripping?": "Is the tap dripping?|tap|dripping",
    "Any dog in the den?": "Is there a dog in the den?|dog|existence|There is|There isn't",
    "Are my keys by the door?": "Are there keys by the door?|keys|existence|Yes|No",
    "Count the cups on my desk.": "How many cups are on the desk?|cups|number|one|2|three",
    "The cushion's colour?": "What color is the cushion on the sofa?|cushion|color|red|blue",
    "Is the mug full or empty?": "Is the mug full or empty?|mug|full",
    "What is on the bed?": "What is on the bed?|bed|object|an iron|a hat",
    "What's on the desk?": "What is on the desk?|desk|object",
    "Where is our cat?": "Where is the cat?|cat|place|in the hall|garage",
    "Where's my hat?": "Where is the hat?|hat|place|On the bed|Under the desk",
    "Who rang?": "Who?|nobody|object|Ann|Bo|Cy|Di|Ed",
}


@pytest.mark.parametrize(
    "way",
    [{}, {"prompts": "paper", "directions": "letters", "rotations": 1}, {"locator": "strips"}],
)
def test_prompts(way):
    settings = ScorerSettings(**way)
    image = np.full((48, 64, 3), 90, np.uint8)
    pixels = np.array([[10, 30], [32, 30], [54, 30]])
    said = []
    queries = []
    for model, guide in ((Arbitrary(), ()), (ArbitraryAttention(), ("a", "b"))):
        scorer = PaperScorer(model, settings)
        if settings.prompts == "direct":
            interpreter = ModelInterpreter(Reciting())
            scorer = DirectScorer(model, ArbitraryCaptions(), interpreter, settings)
        for text, fields in QUESTIONS.items():
            options = tuple(fields.split("|")[3:])
            if options or settings.prompts == "direct":
                perception = scorer.for_question(Question(text, options))
                s = perception.score(image, pixels, guide)
                said.append([*s.probs, s.relevance, *s.local_values, s.global_value])
                said.append([s.clues.promise, *s.clues.places] if s.clues else [])
                queries.append(to_builtins(perception.query))
    modules = "eqa/perception/prompts eqa/perception/steering eqa/perception/strips"
    if settings.prompts == "direct":
        modules += " eqa/understanding eqa/grammar eqa/answers eqa/query eqa/perception/direct"
        modules += " eqa/perception/reading eqa/perception/yardstick eqa/perception/attention"
    keys = ("prompts", "directions", "rotations", "interpreter")
    name = "; ".join(str(scorer.setup[key]).strip() for key in keys if key in scorer.setup)
    check(name, modules, scores=flat(said), queries=digest(queries))


class Flat:
    """Three rooms of boxes, cast in float64 so that every processor sees the same."""

    LENS = Intrinsics(320, 240, 160.0, 160.0, 159.5, 119.5)
    BOXES = np.array([
        (8.23, 3.31, 0, 8.93, 4.41, 0.93),  # The subject,
        (0.13, 4.22, 0, 1.33, 4.87, 0.82),  # and a look-alike.
        (2.12, 0.63, 0.68, 3.32, 1.43, 0.74), (5.62, 6.13, 0, 7.23, 8.02, 0.54),
        (-1, -1, -1, 11, 10, 0), (-1, -1, 0, 0.03, 10, 2.5), (9.02, -1, 0, 11, 10, 2.5),
        (-1, -1, 0, 11, 0.04, 2.5), (-1, 8.43, 0, 11, 10, 2.5),
        (4.42, 0, 0, 4.54, 1.93, 2.5), (4.42, 2.96, 0, 4.54, 5.03, 2.5),
        (0, 4.93, 0, 2.22, 5.04, 2.5), (3.26, 4.93, 0, 9.1, 5.04, 2.5),
    ])  # fmt: skip

    def __init__(self, probs, best_firmness, understood):
        self.pose = Pose(1.62, 2.57, 2.1)
        self.probs = np.array(probs)
        self.best_firmness = best_firmness
        self.query = query(**understood)
        self.shown = []

    def go(self, goal):
        self.pose = goal
        return True

    def look(self):
        k = self.LENS
        m = (self.pose.matrix() @ BASE_FROM_CAMERA).round(9)
        v, u = np.indices((k.height, k.width))
        rays = [row[0] * (u - k.cx) / k.fx + row[1] * (v - k.cy) / k.fy + row[2] for row in m[:3]]
        distances = []
        for box in self.BOXES:
            planes = [[(box[a + side] - m[a, 3]) / rays[a] for side in (0, 3)] for a in range(3)]
            enters = np.max([np.minimum(*pair) for pair in planes], axis=0)
            leaves = np.min([np.maximum(*pair) for pair in planes], axis=0)
            distances.append(np.where((enters > 0) & (enters < leaves), enters, np.inf))
        self.boxes = np.argmin(distances, axis=0)
        depth = np.nan_to_num(np.min(distances, axis=0), posinf=0).astype(np.float32)
        color = np.dstack([self.boxes * 57 % 256] * 3).astype(np.uint8)
        return Frame(color, depth, k, m, self.pose.matrix())

    def score(self, image, pixels, guide=(), effort=None):
        self.shown += [*image.shape[:2], image.mean() / 255]
        seen = (self.boxes == 0) + 0.3 * (self.boxes == 1)
        firmness = min(seen.sum() ** 0.5 / 28 - 0.7, self.best_firmness)
        places = [self.pose.x * (n == 0) for n in range(len(self.query.places + self.query.rooms))]
        return scores(self.probs, pixels, [seen], [firmness], places)


@pytest.mark.parametrize(
    ("search", "cases"),
    [
        ("frontiers", [((0.9, 0.1), 1.2, {})]),
        (
            "closer",
            [
                ((0.9, 0.1), 1.2, {}),
                ((0.6, 0.4), 1.2, {}),
                ((0.9, 0.1), 0.7, {"kind": Kind.PLACE, "answers": ("kitchen", "garage")}),
                (
                    (0.5, 0.5),
                    -1,
                    {"kind": Kind.EXISTENCE, "answers": ("no", "yes"), "room": "office"},
                ),
            ],
        ),
    ],
)
def test_moves_and_the_weights_of_views(search, cases):
    poses, weights, shown = [], [], []
    for case in cases:
        world = Flat(*case)
        explorer = new_explorer(world, world, search=search)
        steps, _ = run_episode(explorer, lambda *_: True, 18)
        poses += [step.pose for step in steps]
        weights += [(step.relevance, step.probs[0]) for step in steps]
        shown += world.shown
    modules = (
        "eqa/explorer eqa/search/planner eqa/search/values mapping/frontiers mapping/floor "
        "mapping/tsdf mapping/grid mapping/areas paths eqa/search/reach mapping/blocked "
        "sensing/floor_check sensing/mounts eqa/rover"
    )
    if search == "closer":
        modules += " eqa/search/sightings eqa/search/effort eqa/search/belief mapping/closeups"
    name = explorer.setup("nav2")["policy"]
    check(name, modules, 2e-3, poses=flat(poses), weights=flat(weights), shown=flat(shown))


def test_surveys_and_what_is_recalled():
    class Shares:
        identity = "shares"

        def embed(self, image):
            return np.array([np.mean(world.boxes == 0), np.mean(world.boxes == 1)])

        def keys(self, captions):
            return np.tile([50.0, 80.0], (len(captions), 1))

    world = Flat((0.9, 0.1), 1.2, {})
    surveyor = Surveyor(world, empty_map(BodySettings()), Shares())
    surveyor.survey(200)
    surveyor.come_back()
    memory = surveyor.memory()
    explorer = new_explorer(world, world)
    explorer.consult(memory, Shares())
    steps, _ = run_episode(explorer, lambda *_: True, 8)
    modules = "fit outline recollection routes site survey views"
    check(
        f"memory {explorer.setup('nav2')['memory']}",
        " ".join(f"eqa/memory/{module}" for module in modules.split()),
        2e-3,
        surveyed=flat([view.glimpse.pose for view in memory.views]),
        poses=flat([step.pose for step in steps]),
    )


@pytest.mark.parametrize("camera", ["realsense", "oak"])
def test_sensing(camera):
    world = driver.Imitation(driver.Options(camera, noisy=True))
    settings = CameraSettings()
    poses = Poses(settings, TransformBuffer())
    poses.take_tf(world.static(), static=True)
    for seconds in (99.9, 100):
        poses.take_tf(world.localisation(seconds)[1], static=False)
    color_info, color, depth_info, depth = (message for _, message in world.images(100))
    messages = CameraStreams(color, depth, color_info, depth_info)
    frame = rig.Rig(CAMERA, poses, noisy=True).frame(messages)
    layers = (frame.color.mean(2) / 255, frame.depth / 10, frame.depth > 0)
    check(
        f"sensing {rig.setup(settings)['sensing']}; {camera}",
        "sensing/rig sensing/cleaning sensing/lenses sensing/poses sensing/images sensing/bags "
        "sensing/photographs",
        tolerance=1e-3,
        pixels=flat([layer.reshape(4, 90, 4, 160).mean((1, 3)).ravel() for layer in layers]),
        pose=flat(frame.map_from_camera),
    )


def test_int7():
    waves = torch.sin(torch.arange(40 * 960, dtype=torch.float64) ** 1.5).float().view(40, 960)
    check(
        "precision int7",
        "models/fast/int7_kernels",
        layer=flat(int7.Int7Linear(waves[:8], None, gelu=True)(waves[-2:]).numpy()),
        attention=flat(int7.attend(*waves.view(3, 1, -1, 64))[:2, :4].numpy()),
    )


def test_dialogue():
    games = Games(TwentySettings(answerer="person"))
    episode = games.begin(0, person=lambda question: "Yes" if len(question) % 2 else "No")
    steps, _ = run_episode(episode.agent, lambda *_: True, 6)
    setup = episode.record.setup
    check(
        "; ".join(setup[key] for key in ("policy", "prompts", "predictor")),
        "dialogue/policies dialogue/twenty/guessers dialogue/twenty/link",
        said=digest(to_builtins(episode.record.options), [step.text for step in steps]),
        beliefs=flat([max(step.probs) for step in steps]),
    )
