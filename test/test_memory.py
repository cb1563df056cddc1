"""The site's memory, with stand-ins that know which pixels show each thing."""

import dataclasses
import functools
import math
import os
import signal
import stat
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from robots import Knowing, new_explorer

from cr_ros.conformal.records import End
from cr_ros.episode import run_episode
from cr_ros.eqa.explorer import empty_map
from cr_ros.eqa.memory import site, store
from cr_ros.eqa.memory.fit import Matcher, Verdict
from cr_ros.eqa.memory.outline import Outline
from cr_ros.eqa.memory.site import SiteMemory
from cr_ros.eqa.memory.store import MemoryFile
from cr_ros.eqa.memory.survey import Surveyor, from_frames
from cr_ros.eqa.query import Kind
from cr_ros.errors import UserError
from cr_ros.geometry import Pose
from cr_ros.mapping import areas
from cr_ros.mapping.floor import FREE, OBSTACLE, WALL
from cr_ros.settings import BodySettings, WorldSettings
from cr_ros.sim import places
from cr_ros.sim.home import generate
from cr_ros.sim.simulator import Simulator

SEED = 20_600
THING = "dresser"
IS_IT_THERE = {"kind": Kind.EXISTENCE, "answers": ("yes", "no")}
RELEASED = Path(__file__).parent / "formats/memory-1.npz"


class Recognising:
    """An `Embedder`. An embedding says how much of the view is the thing."""

    identity = "recognising"

    def __init__(self, sim):
        self.sim = sim

    def embed(self, image):
        names = np.array([piece.name for piece in self.sim.place.home.pieces] + [""])
        return np.array([np.mean(names[self.sim.pieces_in_view()[::8, ::8]] == THING), 1.0])

    def keys(self, captions):
        return np.tile([100.0, 0.0], (len(captions), 1))


class Elsewhere:
    """A robot whose map has been moved."""

    def __init__(self, sim, map_from_home):
        self.sim = sim
        self.shift = map_from_home

    def look(self):
        frame = self.sim.look()
        camera, base = self.shift @ frame.map_from_camera, self.shift @ frame.map_from_base
        return dataclasses.replace(frame, map_from_camera=camera, map_from_base=base)

    def go(self, goal):
        return self.sim.go(goal.seen_from(np.linalg.inv(self.shift)))


@functools.cache
def surveyed():
    sim = Simulator(SEED)
    surveyor = Surveyor(sim, empty_map(BodySettings()), Recognising(sim))
    assert surveyor.survey(200) == End.EXHAUSTED
    surveyor.come_back()
    assert math.dist(sim.pose[:2], sim.place.start[:2]) < 0.7
    return surveyor.memory()


def without_the_thing():
    home = generate(SEED)
    pieces = [piece for piece in home.pieces if THING not in (piece.name, piece.host)]
    plain = WorldSettings(questions="plain")
    return Simulator(SEED, plain, places.in_home(plain, dataclasses.replace(home, pieces=pieces)))


def ask(sim, memory, robot=None, budget=30, area=None, **understood):
    """The explorer when it has ended, why it did, and the setup that it began with."""
    explorer = new_explorer(robot or sim, Knowing(sim, THING, **understood))
    explorer.keep_within(area)
    if memory is not None:
        explorer.consult(memory, Recognising(sim))
    setup = explorer.setup("nav2")
    _, ending = run_episode(explorer, lambda *_: True, budget)
    return explorer, ending.end, setup


def first_sighting(explorer):
    return next(n for n, step in enumerate(explorer.steps, 1) if step.presence > 0.9)


def was_led(explorer):
    return explorer.recollection._leads_left < 4


def test_a_question_goes_straight_to_where_the_thing_was_seen():
    searched, _, empty_setup = ask(Simulator(SEED), None)
    sim = Simulator(SEED)
    recalled, end, setup = ask(sim, surveyed())
    assert first_sighting(recalled) <= 3 < first_sighting(searched)
    assert end == End.EXHAUSTED and recalled.steps[-1].probs[0] > 0.85
    assert setup == empty_setup | {"memory": "2, surveyed"}


def test_once_the_thing_is_found_and_the_leads_are_used_an_unclear_answer_starts_no_search():
    searched, _, _ = ask(Simulator(SEED), None, probs=(0.55, 0.45))
    recalled, end, _ = ask(Simulator(SEED), surveyed(), probs=(0.55, 0.45))
    assert end == End.EXHAUSTED and len(recalled.steps) <= 12 < 20 < len(searched.steps)


def test_a_wall_that_lies_on_remembered_furniture_is_no_match():
    corner = np.full((40, 40), FREE, np.uint8)
    corner[0] = corner[:, 0] = WALL
    fresh = Outline(corner)
    furnished = Outline(np.where(corner == WALL, OBSTACLE, corner).astype(np.uint8))
    verdicts = [
        Matcher(old).fit(fresh, np.eye(4), Pose(2, 2, 0)).verdict for old in (fresh, furnished)
    ]
    assert verdicts == [Verdict.FITS, Verdict.TOO_LITTLE_SEEN]


def test_remembered_floor_does_not_count_as_seen():
    explorer, _, _ = ask(Simulator(SEED), surveyed(), budget=3)
    assert was_led(explorer)
    assert site.Outline.of(explorer.planner.grid).floor_m2 < surveyed().outline.floor_m2 / 2


def test_one_question_is_remembered_in_the_next():
    first, _, setup = ask(Simulator(SEED), SiteMemory())
    assert "memory" not in setup
    second, _, setup = ask(Simulator(SEED), first.recollection.updated())
    assert first_sighting(second) <= 3 < first_sighting(first)
    assert setup["memory"] == "2, from earlier questions"


def test_a_recording_can_be_the_survey_of_a_site_that_the_robot_then_drives_in():
    sim = Simulator(SEED)

    def walk():
        for view in surveyed().views[::2]:
            sim.pose = view.glimpse.pose
            yield sim.look()

    memory = from_frames(walk(), empty_map(BodySettings()), Recognising(sim))
    explorer, _, setup = ask(Simulator(SEED), memory, budget=3)
    assert setup["memory"] == "2, surveyed" and was_led(explorer)


def test_no_answer_rests_on_a_stale_view():
    sim = without_the_thing()
    explorer, _, _ = ask(sim, surveyed(), **IS_IT_THERE)
    assert was_led(explorer) and len(explorer.steps) > 10  # It fell back on searching.
    assert max(step.probs[0] for step in explorer.steps) <= 0.5
    assert explorer.steps[-1].probs[1] > 0.75
    assert explorer.supporting("yes", len(explorer.steps)) == []

    # The old place is forgotten.
    best_before = max(view.embedding[0] for view in surveyed().views)
    best_after = max(view.embedding[0] for view in explorer.recollection.updated().views)
    assert best_after < best_before / 2


@pytest.mark.parametrize(
    ("seed", "map_from_home"),
    [
        (SEED, Pose(2.0, -1.0, 0)),
        (SEED, Pose(0, 0, 1.2)),
        (SEED, Pose(80, 0, 0)),
        (3, Pose(0, 0, 0)),
    ],
)
def test_a_memory_of_another_map_or_building_never_steers_and_is_kept(seed, map_from_home):
    sim = Simulator(seed)
    robot = Elsewhere(sim, map_from_home.matrix())
    explorer, end, setup = ask(sim, surveyed(), robot, budget=6)
    assert not was_led(explorer) and explorer.recollection.is_misfit
    assert "memory" not in setup or end == End.SENSOR
    doubted = explorer.recollection.updated()
    assert doubted.doubted and doubted.views == surveyed().views

    # From then on the robot answers as one with no memory does.
    sim.pose = sim.place.start
    explorer, end, setup = ask(sim, doubted, robot, budget=3)
    assert not was_led(explorer) and "memory" not in setup and not end.broken


def test_a_doubted_memory_is_trusted_again_when_it_fits():
    explorer, _, _ = ask(Simulator(SEED), dataclasses.replace(surveyed(), doubted=True), budget=4)
    assert not explorer.recollection.updated().doubted


def test_a_loop_closure_neither_loses_the_way_nor_smears_the_map():
    sim = Simulator(SEED)
    x, y, _ = sim.pose
    jump = Pose(x + 0.3, y - 0.2, 0.035).matrix() @ Pose(-x, -y, 0).matrix()
    explorer, _, _ = ask(sim, surveyed(), Elsewhere(sim, jump))
    assert was_led(explorer) and explorer.steps[-1].probs[0] > 0.85
    before, after = surveyed().outline, explorer.recollection.updated().outline
    assert after is not before
    walls = after.centres(np.argwhere(after.state == WALL))
    beside = walls[:, None] + [(0, 0), (0.1, 0), (-0.1, 0), (0, 0.1), (0, -0.1)]
    assert (before.look_up(before.state, beside) == FREE).all(axis=1).mean() < 0.01


def test_a_lead_that_the_navigator_refuses_is_no_fault():
    sim = Simulator(SEED)
    robot = Elsewhere(sim, np.eye(4))
    robot.go = lambda goal: math.dist(goal[:2], sim.pose[:2]) < 3.5 and sim.go(goal)
    explorer, end, _ = ask(sim, surveyed(), robot)
    assert not end.broken and explorer.steps[-1].probs[0] > 0.85


def test_a_lead_stays_within_keep_in():
    sim = Simulator(SEED)
    x, y, _ = sim.pose
    area = areas.polygon(f"{x - 2},{y - 2},{x + 2},{y + 2}")
    explorer, _, _ = ask(sim, surveyed(), area=area, budget=6)
    assert all(areas.holds(area, Pose(*step.pose)) for step in explorer.steps)


def test_it_stays_within_its_limits_and_keeps_every_room(monkeypatch, rng):
    memory = surveyed()
    monkeypatch.setattr(site, "MOST_VIEWS", len(memory.views) + 5)
    crowded = memory.views[0]
    for _ in range(100):
        shift = Pose(*rng.uniform(-0.7, 0.7, 2), 0).matrix()
        glimpse = dataclasses.replace(crowded.glimpse, depth=np.zeros((24, 32), np.float16))
        glimpse = dataclasses.replace(glimpse, pose=glimpse.pose.moved(0, 0, rng.uniform(0, 7)))
        view = dataclasses.replace(crowded, glimpse=glimpse.seen_from(shift))
        memory = memory.updated(site.Outline(), [view], np.eye(4))
        assert len(memory.views) <= site.MOST_VIEWS
    rooms = Simulator(SEED).place.home.plan.rooms.values()
    spots = [view.glimpse.pose for view in memory.views]
    assert all(any(r.x0 < x < r.x1 and r.y0 < y < r.y1 for x, y, _ in spots) for r in rooms)

    monkeypatch.setattr(site, "MOST_PICTURE_BYTES", 100_000)
    smaller = memory.updated(site.Outline(), [], np.eye(4))
    assert 80_000 < sum(len(view.jpeg) for view in smaller.views) <= 100_000


def test_with_another_model_the_pictures_are_embedded_again():
    class Brightness:
        identity = "brightness"

        def embed(self, image):
            return np.array([image.mean()])

    memory = surveyed().embedded_by(Brightness())
    assert memory.embedder == "brightness" and len(memory.views) == len(surveyed().views)
    assert all(20 < view.embedding[0] < 250 for view in memory.views)


def contents(memory):
    views = [
        (
            v.taken,
            v.jpeg,
            v.glimpse.pose,
            v.glimpse.depth.tobytes(),
            np.float32(v.embedding).tolist(),
        )
        for v in memory.views
    ]
    return views, memory.outline.state.tolist(), memory.surveyed, memory.embedder


def test_it_is_stored_whole_for_its_owner_alone_and_can_be_seen_and_forgotten(cli):
    name = "../ma maison\x1b[31m"
    file = MemoryFile(name)
    assert file.save(surveyed())
    assert contents(MemoryFile(name).load()) == contents(surveyed())
    assert all(stat.S_IMODE(p.stat().st_mode) & 0o77 == 0 for p in (file.path, file.path.parent))

    shown = cli("memory")
    assert f"{len(surveyed().views)} views" in shown and "\x1b" not in shown
    cli("memory", "--robot", name, "--views", "pictures")
    assert {p.read_bytes() for p in Path("pictures").iterdir()} == {
        view.jpeg for view in surveyed().views
    }
    cli("forget", "--robot", "other", error=["has no memory", "ma maison"])
    cli("forget", "--robot", name)
    assert not file.path.parent.exists() and "No robot" in cli("memory")

    # An episode that was running meanwhile doesn't bring it back.
    assert not file.save(surveyed()) and not file.path.exists()


def test_it_survives_being_killed_while_it_is_saved():
    file = MemoryFile("robot")
    file.save(surveyed())
    dies_half_way = """
import os, numpy as np
from cr_ros.eqa.memory.store import MemoryFile
file = MemoryFile("robot")
np.savez = lambda out, **_: (out.write(b"PK half"), out.flush(), os.kill(os.getpid(), 9))
file.save(file.load())
"""
    assert subprocess.call([sys.executable, "-c", dies_half_way]) == -signal.SIGKILL
    assert contents(file.load()) == contents(surveyed())
    assert file.save(file.load())
    assert {path.name for path in file.path.parent.iterdir()} == {"memory.npz", "name.txt"}


def test_a_damaged_or_later_file_is_named(monkeypatch):
    file = MemoryFile("robot")
    with monkeypatch.context() as later:
        later.setattr(store, "FORMAT", store.FORMAT + 1)
        file.save(surveyed())
    with pytest.raises(UserError, match="later release"):
        file.load()
    for size in (file.path.stat().st_size // 2, 3, 0):
        os.truncate(file.path, size)
        with pytest.raises(UserError, match=r"memory\.npz is damaged"):
            file.load()


def test_the_first_format_opens():
    file = MemoryFile("robot")
    file.path.parent.mkdir(parents=True)
    file.path.write_bytes(RELEASED.read_bytes())
    memory = file.load()
    assert (len(memory.views), memory.surveyed, memory.embedder) == (2, 1.8e9, "recognising")
    assert zlib.crc32(b"".join(view.jpeg for view in memory.views)) == 861148404
    assert memory.outline.floor_m2 == pytest.approx(51.58)
