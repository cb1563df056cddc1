"""The whole system as users start it: four processes and the real model."""

import json
import math
import re
from pathlib import Path

import numpy as np
import psutil
import pytest
from action_msgs.msg import GoalStatus
from conftest import TINY, TRACES
from nav2_msgs.action import NavigateToPose
from nav_msgs.msg import OccupancyGrid
from nav_msgs.msg import Path as PathMessage
from PIL import Image
from std_msgs.msg import Header, String
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from cr_ros.action import Ask
from cr_ros.conformal import Profile, load, traces
from cr_ros.geometry import Pose
from cr_ros.msg import PredictionSet
from cr_ros.nodes import convert
from cr_ros.nodes.runtime import LATCHED, PREDICTIONS
from cr_ros.share import config_folder
from cr_ros.sim.simulator import Simulator
from cr_ros.srv import Label, Recalibrate

SHORT = 0  # The home of `make demo`, in which the robot starts near what it is asked about.
GOAL = Ask.Goal(question="What colour is the sofa?", options=["red", "blue", "green"])


def only_episode(path):
    ((_, record),) = traces.read(Path(path))
    return record


@pytest.mark.usefixtures("shared_models")
@pytest.mark.slow
def test_an_episode_on_ros_has_the_steps_that_collect_gives(ros, cli):
    launch = ros.start("launch", "eqa_sim", f"seed:={SHORT}", "episodes:=1", "trace_out:=t.jsonl")
    sets = ros.listen(PredictionSet, "prediction_set", PREDICTIONS)
    ros.until(lambda: sets)
    nodes = launch.children()
    assert sorted(p.cmdline()[5] for p in nodes) == ["conformal", "explorer", "scorer", "simulator"]
    ros.until(lambda: sets[-1].final, 400)
    assert launch.wait() == 0
    assert not any(process.is_running() for process in nodes)

    live, truth = only_episode("t.jsonl"), Simulator(SHORT).place.task.answer
    assert (live.answer, f"True answer: {truth}" in launch.output) == (truth, True)
    x, y = map(float, re.search(r"of the place \((.+), (.+)\) in map", launch.output).groups())
    home = Simulator(SHORT).place.home
    assert min(math.dist((x, y), home.pieces[n].pose[:2]) for n in home.subjects()) < 1
    assert [message.guarantee for message in sets] == ["none"] * (len(live.steps) - 1) + [
        "marginal"
    ]

    cli("collect", "eqa", "--episodes", 1, "--seed", SHORT, "--out", "c.jsonl")
    batch = only_episode("c.jsonl")
    assert (batch.steps[: len(live.steps)], batch.setup) == (live.steps, live.setup)
    assert cli("evaluate", "t.jsonl", "--json") == cli("evaluate", "c.jsonl", "--json")


def test_collect_resumes_and_keeps_to_one_setup(cli):
    collect = ("collect", "eqa", "--seed", 3, "--out", "c.jsonl", "--budget", 1)
    collect += ("--model", TINY, "--prompts", "paper", "--episodes")
    cli(*collect, 1)
    first = Path("c.jsonl").read_text()
    Path("c.jsonl").write_text(first + first[:100])
    cli(*collect, 5, "--adapt", "p.json", "--coverage", 0.6)
    assert Path("c.jsonl").read_text().startswith(first)
    records = [(record.id, record.enrolled) for _, record in traces.read(Path("c.jsonl"))]
    assert records == [(f"home-{seed}", seed < 5) for seed in range(3, 8)]
    assert Profile.load("p.json").ids == [name for name, _ in records]
    cli(*collect, 1, "--directions", "letters", error="another setup: directions")


@pytest.mark.slow
@pytest.mark.usefixtures("shared_models")
def test_collect_until_stops_where_the_profile_does(cli):
    profile = config_folder() / "profiles/eqa_sim.json"
    trace = TRACES / "eqa_sim_test.jsonl.gz"
    episodes = load(trace)
    steps = Profile.load(profile).predict(episodes).steps
    seed = 210_000 + int(np.where(steps < episodes.lengths, steps, np.inf).argmin())
    collect = ("collect", "eqa", "--episodes", 1, "--seed", seed, "--out", "c.jsonl")
    cli(
        *collect,
        "--until",
        profile,
        "--model",
        TINY,
        "--prompts",
        "paper",
        error="for another setup",
    )
    cli(*collect, "--until", profile)
    record = only_episode("c.jsonl")
    assert (record.end, record.enrolled) == ("answered", False)
    assert Profile.load(profile).predict(load("c.jsonl")).steps == len(record.steps)
    cli(*collect, error="not at full length")


def test_a_home_that_made_the_guide_is_not_of_the_calibrated_kind(ros):
    guide = config_folder() / "profiles/eqa_sim.json"
    words = ("budget:=1", f"guide:={guide}", "seed:=130099", "episodes:=2", "trace_out:=t.jsonl")
    assert ros.start("launch", "eqa_sim", f"model:={TINY}", "prompts:=paper", *words).wait() == 0
    used, fresh = (record.setup["questions"] for _, record in traces.read(Path("t.jsonl")))
    assert (used, fresh) == ("used to steer the agent", Simulator(0).setup["questions"])


def test_the_demo_leaves_a_picture_and_a_typed_question_stays_text(ros):
    question = 'Is the "TV": on # or ${off}? é'
    words = (f"model:={TINY}", "prompts:=paper", "memory:=none", "budget:=1", "mesh_out:=mesh")
    demo = ros.start("demo", *words, f"question:={question}", "options:=[on, 2]")
    assert demo.wait() == 0
    record = only_episode(next(Path("demo").glob("*.jsonl")))
    assert (record.question, record.options[:2], record.answer) == (question, ["on", "2"], None)
    assert Image.open(next(Path("demo").glob("*.png"))).width > 1000
    assert next(Path("mesh").glob("*.ply")).stat().st_size > 10_000


@pytest.mark.slow
def test_asking_cancelling_echoing_and_ctrl_c(ros):
    launch = ros.start(
        "launch", "eqa_sim", "ask:=false", "namespace:=robot", "speed_mps:=3", "coverage:=0.999"
    )
    feedback = []
    handle = ros.send(Ask, "robot/ask", GOAL, feedback.append)
    ros.until(lambda: len(feedback) >= 2)
    assert not ros.send(Ask, "robot/ask", GOAL).accepted
    handle.cancel_goal_async()
    outcome = ros.result(handle.get_result_async())
    assert (outcome.status, outcome.result.reason) == (GoalStatus.STATUS_CANCELED, "cancelled")
    prediction = outcome.result.prediction
    assert (prediction.guarantee, "differs in questions" in prediction.note) == ("none", True)
    assert feedback[0].feedback.understood == "looking for sofa"
    queries = ros.listen(String, "robot/explorer/query", LATCHED)
    assert json.loads(ros.until(lambda: queries)[0].data)["kind"] == "color"

    echo = ros.start("echo", "--once", "--namespace", "robot")
    assert echo.wait() == 0
    assert (
        "step  1: {red, blue, green, none of these}" in echo.output
        and "No answer (cancelled)" in echo.output
    )

    kinds = {
        "map": OccupancyGrid,
        "value_map": OccupancyGrid,
        "frontiers": MarkerArray,
        "path": PathMessage,
    }
    shown = {
        name: ros.listen(kind, f"robot/explorer/{name}", LATCHED) for name, kind in kinds.items()
    }
    ros.until(lambda: all(shown.values()))
    grid, at = shown["map"][0], shown["path"][0].poses[-1].pose.position
    origin = grid.info.origin.position
    assert (
        grid.data[int((at.y - origin.y) / 0.1) * grid.info.width + int((at.x - origin.x) / 0.1)]
        == 0
    )
    assert set(grid.data) == {-1, 0, 100} and shown["frontiers"][0].markers[0].points

    # Nothing of the simulation may reach a real robot on the same machine.
    names = [
        name
        for name, _ in ros.node.get_topic_names_and_types() + ros.node.get_service_names_and_types()
    ]
    moving = [name for name in names if any(part in name for part in ("navigate", "/tf", "camera"))]
    assert moving and all(name.startswith("/robot/sim/") for name in moving)

    bad = ros.send(Ask, "robot/ask", Ask.Goal(question="Which?", options=["red", "Red"]))
    assert ros.result(bad.get_result_async()).result.message == "duplicate option 'Red'"

    asking = ros.start("ask", "Did I leave the TV on?", "--namespace", "robot")
    ros.until(lambda: "looking for tv\n  step  1: best guess: " in asking.output)
    nodes = launch.children()
    assert launch.interrupt() == 0
    assert not any(process.is_running() for process in nodes)
    asking.wait(30)


@pytest.mark.parametrize("how", ["interrupt", "kill"])
def test_no_node_outlives_a_launch_that_ends_during_start_up(how, ros):
    launch = ros.start("launch", "eqa_sim")
    nodes = ros.until(lambda: len(found := launch.children()) == 4 and found)
    ros.until(lambda: "conformal" in ros.node.get_node_names())
    launch.interrupt() if how == "interrupt" else launch.popen.kill()
    _, alive = psutil.wait_procs(nodes, 15)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


@pytest.mark.usefixtures("tiny_scorer")
def test_a_remapped_camera_is_uncalibrated_and_a_silent_one_is_named(ros):
    def remaps(*rules):
        return [word for rule in rules for word in ("-r", rule)]

    def prediction(explorer, *rules):
        settings = {"simulated": "true", "motion": "nav2", "memory": "none", "budget": 1}
        ros.start_node("explorer", *remaps(*rules), camera_timeout_s=60, **settings)
        question = Simulator(2).place.task.question
        goal = Ask.Goal(question=question.text, options=question.options)
        return ros.result(ros.send(Ask, explorer, goal).get_result_async()).result.prediction

    real = remaps("__ns:=/real", "/tf:=tf", "/tf_static:=tf_static")
    ros.start_node("simulator", *real, ask="false", seed=1)
    ros.start_node("simulator", ask="false", seed=2)
    ros.start_node("conformal")
    ros.until(lambda: ros.node.count_services("/vouch"))
    simulated = prediction("ask")
    ros.call(Label, "label", Label.Request(episode=simulated.episode, answer=simulated.best_guess))
    assert ros.call(Recalibrate, "recalibrate", Recalibrate.Request(coverage=0.5)).success

    topics = [f"camera/{s}/{t}" for s in ("color", "depth") for t in ("image_raw", "camera_info")]
    camera = [f"{name}:=/real/{name.lstrip('/')}" for name in (*topics, "/tf", "/tf_static")]
    services = [f"{name}:=/{name}" for name in ("score", "predict", "vouch")]
    remapped = prediction("other/ask", "__ns:=/other", *camera, *services)
    assert (remapped.guarantee, "differs in domain" in remapped.note) == ("uncalibrated", True)

    ros.start_node("explorer", "-r", "__ns:=/blind", "-r", "score:=/score", camera_timeout_s=0.5)
    result = ros.result(ros.send(Ask, "blind/ask", GOAL).get_result_async()).result
    assert result.reason == "sensor failure" and "/blind/camera/color/image_raw" in result.message


@pytest.mark.usefixtures("tiny_scorer")
def test_by_default_the_explorer_does_not_move_the_robot(ros):
    for name, parameters in (("simulator", {"ask": "false"}), ("conformal", {})):
        ros.start_node(name, **parameters)
    ros.start_node("explorer", memory="none", budget=2, camera_timeout_s=60)
    poses = ros.listen(TFMessage, "/tf")
    result = ros.result(ros.send(Ask, "ask", GOAL).get_result_async()).result
    assert (result.reason, result.prediction.step) == ("budget spent", 2)
    assert result.image.data[:2].tobytes() == b"\xff\xd8" and result.views[0] == result.image
    assert len({str(message.transforms[0].transform) for message in poses}) == 1

    asking = ros.start("ask", GOAL.question, "--option=red", "--option=blue", "--views", "seen")
    assert (asking.wait(), "Supporting views: step " in asking.output) == (0, True)
    assert Image.open(next(Path("seen").glob("*.jpg"))).width == 480


def test_the_simulator_drives_to_reachable_goals_alone(ros):
    ros.start_node("simulator", ask="false", seed=3)
    sim, poses = Simulator(3), ros.listen(TFMessage, "/tf", 100)
    door = sim.place.home.plan.doors[-1]
    for goal, frame, status in (
        (Pose(-1, 1, 0), "map", GoalStatus.STATUS_ABORTED),
        (door, "odom", GoalStatus.STATUS_ABORTED),
        (door, "map", GoalStatus.STATUS_SUCCEEDED),
    ):
        request = NavigateToPose.Goal(pose=convert.to_pose(goal, Header(frame_id=frame)))
        assert (
            ros.result(
                ros.send(NavigateToPose, "navigate_to_pose", request).get_result_async()
            ).status
            == status
        )

    def places():
        return [(at.x, at.y) for at in (m.transforms[0].transform.translation for m in poses)]

    ros.until(lambda: poses and math.dist(places()[-1], door[:2]) < 1e-6)
    assert len(poses) > 5 and all(sim.floor.fits(*place) for place in places())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["question:=", "options:=a,b"], "the question is empty"),
        (["question:=Which?", "options:=a"], "2 to 26 options, and this has 1"),
        (["question:=Which?", "options:=red, Red"], "duplicate option 'Red'"),
        (["model:=no/such-model"], "unknown model 'no/such-model'"),
        (["profile:=broken.json"], "broken profile broken.json"),
        (["profile:=absent.json"], "can't read the profile absent.json"),
        (["seed:=seven"], "seed must be a whole number"),
        (["sead:=7"], "no argument 'sead'"),
        (["seed=7"], "key:=value"),
    ],
)
def test_bad_arguments_give_one_line(arguments, cause, ros):
    Path("broken.json").write_text('{"version": 1, "meth')
    launch = ros.start("launch", "eqa_sim", *arguments)
    assert launch.wait() == 2
    assert launch.output.count("\n") == 1 and cause in launch.output


@pytest.mark.parametrize(
    ("words", "cause"),
    [([" ", "--option=a", "--option=b"], "empty"), (["Which?", "--option=a"], "this has 1")],
)
def test_a_bad_question_is_refused_before_ros_is_asked(words, cause, cli):
    cli("ask", *words, error=cause)
