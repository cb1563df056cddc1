"""Crooked cameras, people in the way and hard starts. The robot copes, or names the cause."""

import functools
import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from imperfect import Faults, ImperfectRobot, explore
from robots import Knowing, new_explorer, new_planner
from worlds import BoxWorld

from cr_ros.conformal.records import End
from cr_ros.episode import run_episode
from cr_ros.geometry import Pose
from cr_ros.mapping.floor import FREE, OBSTACLE
from cr_ros.sensing import mounts
from cr_ros.sensing.floor_check import FloorCheck
from cr_ros.settings import WorldSettings
from cr_ros.sim import places
from cr_ros.sim.meshes import box, plain
from cr_ros.sim.navigator import DrivableFloor
from cr_ros.sim.scene import assemble
from cr_ros.sim.simulator import Simulator

# Two rooms, and a corridor 1.5 m wide between them.
FLAT = (
    ((0, 0, -0.1), (13, 5, 0)),
    ((0, 0, 0), (0.5, 5, 2.5)),
    ((12.5, 0, 0), (13, 5, 2.5)),
    ((0, 0, 0), (13, 0.5, 2.5)),
    ((0, 4.5, 0), (13, 5, 2.5)),
    ((4.5, 0, 0), (8.5, 1.75, 2.5)),
    ((4.5, 3.25, 0), (8.5, 5, 2.5)),
)
PERSON = ((5.5, 2.2, 0), (5.8, 2.8, 1.75))
START = Pose(2, 2.5, 0)


@functools.cache
def built(*more):
    scene = assemble([(-1, box(*corners, plain((0.8, 0.7, 0.6)))) for corners in FLAT + more])
    return places.Built(scene, DrivableFloor(scene, 0.18, 1.3))


def robot_with(start=START, more=(), **faults):
    return ImperfectRobot(built(*more), start, Faults(**faults))


def assert_sees_the_floor(robot):
    explorer, ending = explore(robot)
    assert ending.end is End.EXHAUSTED, ending
    assert robot.seen_share(explorer.planner.grid) > 0.9
    assert robot.collisions == 0


@pytest.mark.parametrize(
    "faults",
    [
        {"pitch_deg": 2},
        {"pitch_deg": -1},
        {"roll_deg": 3, "noisy": True},
        {"height_m": 0.10},  # As at HM-EQA's published starts, which lie on the navmesh.
        {"height_m": 0.13},
        {"height_m": -0.15, "pitch_deg": 7},
        {"quarter_turns": 1, "pan": math.pi / 2},
        {"aborts": 0.25, "tolerance": 0.25},
    ],
    ids=str,
)
def test_small_faults_cost_no_floor(faults):
    assert_sees_the_floor(robot_with(**faults))


@settings(max_examples=15)
@given(st.floats(-6, 6), st.floats(-6, 6), st.floats(-0.17, 0.25))
def test_the_floor_gives_the_cameras_true_pose(pitch_deg, roll_deg, height_m):
    frame = robot_with(pitch_deg=pitch_deg, roll_deg=roll_deg, height_m=height_m).look()
    found = FloorCheck().correct(frame.depth, frame.intrinsics, frame.map_from_camera)
    assert found[2, 3] == pytest.approx(1.2 + height_m, abs=0.035)
    assert -math.degrees(math.asin(found[2, 2])) == pytest.approx(20 + pitch_deg, abs=1)


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ({"pitch_deg": 20}, "slopes by 20 deg (pitch +20, roll "),
        ({"roll_deg": 25}, "slopes by 23 deg"),
        ({"height_m": 0.5}, "1.70 m below the camera, and should be 1.20 m"),
        ({"height_m": -0.5}, "0.70 m below the camera, and should be 1.20 m"),
        ({"depth_scale": 10}, "depth may be 10 times"),
        ({"depth_scale": 0.1}, "depth may be 0.1 times"),
    ],
    ids=str,
)
def test_large_faults_break_the_episode_and_are_measured(faults, cause):
    _, ending = explore(robot_with(**faults))
    assert ending.end is End.SENSOR
    assert cause in str(ending)


def test_a_true_pose_is_left_alone_beside_a_bed_and_above_a_step():
    bed = BoxWorld(
        [((-9, -9, -1), (9, 9, 0)), ((0.3, -1, 0), (2.3, 1, 0.5)), ((2.3, -9, 0), (3, 9, 3))]
    )
    step = BoxWorld([((-9, -9, -1), (0.5, 9, 0)), ((0.5, -9, -1), (9, 9, -0.18))])
    check = FloorCheck()
    for frame in (bed.look(Pose(0, 0, 0)), step.look(Pose(0, 0, 3)), step.look(Pose(0, 0, 0))):
        stated = frame.map_from_camera
        assert (check.correct(frame.depth, frame.intrinsics, stated) == stated).all()


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_a_camera_on_its_side_gives_an_upright_image(quarter_turns):
    frame = robot_with(quarter_turns=quarter_turns).look()
    turned = mounts.upright(frame)
    assert turned.map_from_camera == pytest.approx(robot_with().look().map_from_camera)
    on_floor = np.array([[4.2, 2.3, 0]])
    (pixel,), (ahead_m,) = turned.project(on_floor)
    u, v = pixel.round().astype(int)
    assert turned.depth[v, u] == pytest.approx(ahead_m, abs=0.02)
    assert (np.rot90(frame.color, -quarter_turns) == turned.color).all()


def test_with_a_panned_head_the_camera_faces_the_subject():
    sim = Simulator(20_600)
    sim.mount = Pose(0, 0, math.pi / 2).matrix() @ sim.mount
    sim.pose = sim.pose.moved(0, turn=-math.pi / 2)
    dresser = [piece.name for piece in sim.place.home.pieces].index("dresser")
    shares = []  # Of the middle third of each view.

    def judge(*_):
        shares.append(np.mean(sim.pieces_in_view()[:, 213:427] == dresser))
        return True

    steps, _ = run_episode(new_explorer(sim, Knowing(sim, "dresser")), judge, 30)
    assert max(shares) > 0.2 and steps[-1].probs[0] > 0.85


def test_what_is_gone_clears_and_thin_things_stay():
    table_top = ((3, 0.9, 0.72), (4, 1.7, 0.73))
    chair_leg = ((3.52, 3.52, 0), (3.54, 3.54, 0.45))
    planner = new_planner(0)

    def state(x, y):
        return planner.grid["state"][tuple(planner.grid.cells((x, y)))]

    planner.integrate(BoxWorld([*FLAT, table_top, chair_leg, PERSON]).look(START))
    assert state(5.55, 2.5) >= OBSTACLE
    world = BoxWorld([*FLAT, table_top, chair_leg])
    for pose in (START, Pose(1, 1, 0.5), Pose(1, 4, -0.4), Pose(2.7, 2.5, 0)):
        planner.integrate(world.look(pose))
        assert state(3.05, 1.3) == state(3.55, 3.55) == OBSTACLE
    assert state(5.55, 2.5) == FREE


@pytest.mark.parametrize("views", [1, 3, 6])
def test_a_person_in_a_corridor_is_no_wall(views):
    robot = robot_with()
    blocked = robot_with(more=(PERSON,))
    looks = iter(range(1000))

    def look(clear=robot.look):
        blocked.pose = robot.pose
        return blocked.look() if next(looks) < views else clear()

    robot.look = look
    assert_sees_the_floor(robot)


@pytest.mark.parametrize("start", [Pose(0.9, 0.9, -3 * math.pi / 4), Pose(2, 0.72, -math.pi / 2)])
def test_a_robot_that_starts_facing_walls_turns_round(start):
    assert_sees_the_floor(robot_with(start))


@pytest.mark.parametrize(
    ("seed", "camera"), [(660_920, (1.2, 20, 90)), (2, (1.5, 30, 120)), (10, (1.5, 30, 120))]
)
def test_tight_homes_are_seen_to_the_end(seed, camera):
    place = places.find(WorldSettings(), seed)
    assert_sees_the_floor(ImperfectRobot(place.built, place.start, Faults(), camera=camera))


def test_a_goal_that_is_aborted_once_costs_no_view():
    def poses(robot):
        explorer, _ = explore(robot, budget=6)
        return [step.pose for step in explorer.steps]

    fickle = robot_with()
    go = fickle.go
    is_willing = itertools.cycle([False, True])
    fickle.go = lambda goal: next(is_willing) and go(goal)
    assert poses(fickle) == poses(robot_with())


def test_a_robot_that_is_fenced_in_does_not_claim_to_be_done():
    fence = (((1.6, 0, 0), (1.7, 5, 0.15)),)
    _, ending = explore(robot_with(Pose(1, 2.5, 0), fence))
    assert ending.end is End.NAVIGATION
    assert "can't get near" in str(ending)


def test_a_camera_that_sees_no_floor_does_not_claim_to_be_done():
    _, ending = explore(robot_with(depth_scale=0))
    assert ending.end.broken
    assert "no free floor" in str(ending)
