"""`eqa_robot` as users start it, with an imitated camera and navigator, and a tiny real model."""

import itertools
import json
import math
import os
import signal
import subprocess
import time
from pathlib import Path

import driver
import numpy as np
import psutil
import pytest
from conftest import TINY
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from nav2_msgs.action import NavigateToPose
from rclpy.action import ActionClient
from ros import COMMAND
from sensor_msgs.msg import CompressedImage
from test_camera import record, walk
from test_prismatic import IMAGES

from cr_ros.action import Ask
from cr_ros.conformal import traces
from cr_ros.eqa.perception.prompts import lettered
from cr_ros.eqa.rover import _TRIES_PER_MOVE
from cr_ros.errors import UserError
from cr_ros.geometry import Pose
from cr_ros.mapping.areas import polygon
from cr_ros.models.load import load_vlm
from cr_ros.nodes import convert
from cr_ros.nodes.runtime import LATCHED
from cr_ros.question import Question
from cr_ros.settings import ExplorerSettings, TopicSettings
from cr_ros.sim.home import generate
from cr_ros.srv import Label, Recalibrate, Score
from cr_ros.topics import remappings

GOAL = Ask.Goal(question="What color?", options=["Yes", "No"])
LAUNCH = ("launch", "eqa_robot", "scorer:=false", "compress:=none", "memory:=none")
with_scorer = pytest.mark.usefixtures("tiny_scorer")


def ask(ros, goal=GOAL):
    return ros.result(ros.send(Ask, "ask", goal).get_result_async()).result


def goals(process):
    return [json.loads(line) for line in process.output.splitlines() if line.startswith("{")]


def camera_says(ros):
    heard = ros.listen(DiagnosticArray, "/diagnostics")
    return lambda words: any(words in m.status[0].message for m in heard[-4:])


@with_scorer
def test_failed_goals_noise_a_jump_and_a_keep_in_area(ros):
    robot = ros.start_driver(noisy=True, jump=True, failures=["reject", "abort", "stall"])
    start = driver.Imitation(driver.Options()).place.start
    area = f"keep_in:={start.x - 4},{start.y - 4},{start.x + 4},{start.y + 4}"
    words = ("motion:=nav2", "budget:=5", "stall_s:=1", area, "camera_timeout_s:=60")
    launch = ros.start(*LAUNCH, *words, "question:=Which?", "options:=A,B")
    assert launch.wait() == 0, launch.output
    assert "budget spent" in launch.output and "uncalibrated" in launch.output
    lines = goals(robot)
    lines.remove({"cancelled": True})
    assert len(lines) >= 6
    assert not any(line["while_stopping"] for line in lines)
    assert lines[0]["goal"] == lines[1]["goal"]  # The first is sent once more, and no other.
    assert len({tuple(line["goal"]) for line in lines}) == len(lines) - 1
    for n, line in enumerate(lines):
        here, goal = Pose(*line["from"]), Pose(*line["goal"])
        turn = abs(math.remainder(goal.yaw - here.yaw, math.tau))
        assert line["reachable"] and max(math.dist(here[:2], goal[:2]), turn) > 0.2
        on_map = goal.seen_from(driver.JUMP) if n > 3 else goal
        assert abs(np.subtract(on_map[:2], start[:2])).max() < 4


@with_scorer
def test_a_navigator_that_errs_breaks_the_episode_and_is_named(ros):
    failures = ["lie"] * (_TRIES_PER_MOVE + 1) + ["abort"] * 100
    ros.start_driver(width=320, failures=failures, tf_namespace="/robot0")
    remaps = ("-r", "__ns:=/robot0", "-r", "score:=/score", "-r", "predict:=/predict")
    for name, topic in remappings(TopicSettings()).items():
        remaps += ("-r", f"{name}:={topic}")
    for part in ("send_goal", "cancel_goal", "get_result", "feedback", "status"):
        remaps += ("-r", f"navigate_to_pose/_action/{part}:=/navigate_to_pose/_action/{part}")
    remaps += ("-r", "navigate_to_pose:=/navigate_to_pose")
    ros.start_node("conformal")
    brief = {"camera_timeout_s": 3, "settle_s": 0.2}
    ros.start_node("explorer", *remaps, motion="nav2", memory="none", **brief)
    says = camera_says(ros)
    ros.until(lambda: says("frames and poses arrive"))  # With tf under its namespace alone.
    for cause in ("reported success, but by /tf", "error code 208 no path"):
        result = ros.result(ros.send(Ask, "robot0/ask", GOAL).get_result_async()).result
        assert (result.reason, result.prediction.step) == ("navigation failure", 1)
        assert cause in result.message


def test_a_part_that_dies_ends_the_episode_and_the_next_one_works(ros):
    brief = {"service_timeout_s": 3, "camera_timeout_s": 3, "stall_s": 2, "settle_s": 0.2}
    starters = {
        "scorer": lambda: ros.start_node("scorer", model=TINY, prompts="paper"),
        "conformal": lambda: ros.start_node("conformal", coverage=0.5, calibration_mode=True),
    }
    robot = ros.start_driver(camera="none", width=320)
    running = {name: start() for name, start in starters.items()}
    ros.start_node("explorer", motion="nav2", memory="none", budget=4, **brief)

    def ask_until_well():
        deadline = time.monotonic() + 180
        while (result := ask(ros)).reason not in ("budget spent", "answered"):
            assert time.monotonic() < deadline, result.message
        return result.prediction

    # In calibration mode every episode runs to the budget, and a whole one has the guarantee.
    ros.call(Label, "label", Label.Request(episode=ask_until_well().episode, answer="Yes"))
    assert ros.call(Recalibrate, "recalibrate", Recalibrate.Request(coverage=0.5)).success
    switches = {"camera": signal.SIGUSR1, "navigator": signal.SIGUSR2}
    for name, reason in (
        ("scorer", "scorer failure"),
        ("conformal", "error"),
        ("camera", "sensor failure"),
        ("navigator", "navigation failure"),
    ):
        assert ask_until_well().guarantee == "marginal"
        feedback = []
        handle = ros.send(Ask, "ask", GOAL, feedback.append)
        ros.until(lambda seen=feedback: seen)
        running.get(name, robot).popen.send_signal(switches.get(name, signal.SIGKILL))
        result = ros.result(handle.get_result_async()).result
        assert (result.reason, bool(result.message)) == (reason, True)
        assert result.prediction.guarantee != "marginal"
        if name in switches:
            robot.popen.send_signal(switches[name])
        else:
            running[name] = starters[name]()
    assert ask_until_well().guarantee == "marginal"


@with_scorer
def test_a_time_limit_stops_the_robot(ros):
    def ran_out_while_driving():
        """On a busy machine the time may run out before the first move."""
        assert ask(ros).reason == "time limit"
        return goals(robot)

    robot = ros.start_driver(width=320, failures=["stall"] * 100)
    ros.start(*LAUNCH, "motion:=nav2", "time_limit_s:=4", "settle_s:=0.1")
    ros.until(ran_out_while_driving)
    ros.until(lambda: goals(robot)[-1] == {"cancelled": True})


@with_scorer
def test_the_robot_stops_at_a_cancel_and_when_its_asker_or_its_explorer_is_ended(ros):
    def drives_and_then_stops(end):
        count = next(lines_before)
        ros.until(lambda: len(goals(robot)) == count + 1)
        end()
        ros.until(lambda: goals(robot)[count + 1 :] == [{"cancelled": True}], 60)

    robot = ros.start_driver(width=320, failures=["stall"] * 4)
    lines_before = itertools.count(0, 2)  # Each goal, and its cancel.
    launch = ros.start(*LAUNCH, "motion:=nav2", "camera_timeout_s:=60")
    handle = ros.send(Ask, "ask", GOAL)
    drives_and_then_stops(handle.cancel_goal_async)
    assert ros.result(handle.get_result_async()).result.reason == "cancelled"

    question = ("ask", "Which?", "--option=A", "--option=B")
    window, terminal = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    asking = subprocess.Popen(["setsid", "--ctty", COMMAND, *question], **streams)
    os.close(terminal)
    drives_and_then_stops(lambda: os.close(window))
    assert asking.wait(30) != -signal.SIGHUP

    asking = ros.start(*question)
    drives_and_then_stops(asking.popen.terminate)
    assert asking.wait(30) == 130

    ros.send(Ask, "ask", GOAL)
    started = launch.children()
    (explorer,) = (process for process in started if "explorer" in process.cmdline())
    drives_and_then_stops(explorer.kill)
    assert launch.wait() == 2 and "the explorer node died of signal 9" in launch.output
    ros.until(lambda: not any(map(is_at_work, started)), 30)


def is_at_work(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_default_waits_outlast_nav2s_recoveries():
    backs_up_after_s = 85  # In its default tree.
    assert backs_up_after_s + 10 < ExplorerSettings().stall_s < ExplorerSettings().motion_timeout_s


@with_scorer
def test_a_hand_held_episode_goes_on_though_no_frontier_is_left(ros):
    def carry(goal):
        person.send_goal_async(NavigateToPose.Goal(pose=goal))

    ros.start_driver(width=320)
    person = ActionClient(ros.node, NavigateToPose, "navigate_to_pose")
    ros.node.create_subscription(PoseStamped, "explorer/goal", carry, LATCHED)
    x, y, _ = generate(driver.Options.seed).start
    area = f"keep_in:={x - 0.06},{y - 0.06},{x + 0.06},{y + 0.06}"  # Room to turn, and no more.
    words = ("budget:=14", "settle_s:=0.1", "camera_timeout_s:=60")
    ros.start(*LAUNCH, *words, area)
    result = ask(ros)
    assert (result.reason, result.prediction.step) == ("budget spent", 14)


@with_scorer
def test_a_bag_answers_through_a_scorer_on_its_own(ros):
    world = driver.Imitation(driver.Options())
    record("bag", world, walk(world, 2))
    doctors = [ros.start("doctor", "bag:=bag", f"camera:={name}") for name in ("realsense", "oak")]
    assert [doctor.wait() for doctor in doctors] == [0, 1]
    assert "PROBLEM  bag: bag has no Image on /oak" in doctors[1].output
    question = ("question:=What color?", "options:=A,B", "trace_out:=t.jsonl")
    launch = ros.start("launch", "eqa_robot", "bag:=bag", "scorer:=false", *question)
    assert launch.wait() == 0, launch.output
    ((_, episode),) = traces.read(Path("t.jsonl"))
    assert (episode.setup["policy"], episode.end) == ("best views 2", "nothing left to explore")
    assert f"As seen at {episode.steps[0].text}" in launch.output
    assert (episode.setup["motion"], episode.setup["images"]) == ("bag", "jpeg 92")

    # The node gives what the library gives, which test_prismatic.py holds to the fork's logits.
    asked = Question("What color?", ("A", "B", "C"))
    (wanted,) = load_vlm(str(TINY), precision="float32").probabilities(
        IMAGES, [lettered(asked.text, asked.options)]
    )
    png = CompressedImage(format="png", data=(TINY / "image0.png").read_bytes())
    for image in ({"image": convert.to_image(IMAGES[0])}, {"compressed": png}):
        request = Score.Request(question=asked.text, options=asked.options, **image)
        assert ros.call(Score, "score", request).evidence.probs == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("text", ["1,2,3", "0,0,0,5", "a,b,c,d", "0,0,nan,1"])
def test_an_area_that_is_none(text):
    with pytest.raises(UserError, match="keep_in must be"):
        polygon(text)
