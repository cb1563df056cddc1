"""docs/robot.md, walked on an imitated robot with a tiny real model; and calibrating a site."""

import contextlib
import re
import shlex
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from action_msgs.srv import CancelGoal
from conftest import TINY
from online import SURE, VAGUE, record
from test_robot import ask, camera_says, goals

from cr_ros import conformal
from cr_ros.action import Ask
from cr_ros.conformal import forecast, traces
from cr_ros.eqa.rover import _TRIES_PER_MOVE
from cr_ros.errors import UserError
from cr_ros.nodes import site_sheet
from cr_ros.nodes.site_calibration import SiteCalibration, SiteOptions
from cr_ros.online import enrolments
from cr_ros.online.calibrator import Calibrator
from cr_ros.question import TYPED
from cr_ros.settings import ConformalSettings

GUIDE = (Path(__file__).parents[1] / "docs/robot.md").read_text()
THINGS = ("TV", "fan", "lamp", "oven", "radio", "tap", "iron", "kettle", "heater")
TYPED_SETUP = {"model": "m", "questions": TYPED}


def from_the_guide(beginning):
    """The words of its first such command. Ours stands in for `ros2 launch`."""
    text = GUIDE.replace("\\\n", " ").replace("ros2 launch cr_ros", "cr-ros launch")
    return shlex.split(re.search(rf"^ *cr-ros ({beginning}.*)", text, re.MULTILINE)[1])


def write_sheet(answers, options="Yes | No", more=""):
    rows = [f"Is the {x} on?,{options},{a}\n" for x, a in zip(THINGS, answers, strict=False)]
    Path("questions.csv").write_text("question,options,answer\n" + "".join(rows) + more)


def finished(process, status=0):
    assert process.wait() == status, process.output
    return process.output


def row(report, kind):
    return " ".join(re.search(rf"^{kind} .*", report, re.MULTILINE)[0].split())


def start_nodes(ros):
    patient = {"settle_s": 0.1, "camera_timeout_s": 60}
    return [
        ros.start_node("conformal", trace_out="t.jsonl", coverage=0.3),
        ros.start_node("explorer", motion="nav2", memory="none", budget=2, **patient),
    ]


def test_the_guide_from_nothing_to_a_guaranteed_answer(ros, cli):
    model = (f"model:={TINY}", "precision:=float32", "prompts:=paper", "rotations:=1")
    small = ("budget:=2", "survey_views:=3", "coverage:=0.6", "audit_share:=0")
    ros.start(*from_the_guide("launch"), *model, *small, "settle_s:=0.1", "camera_timeout_s:=60")
    says = camera_says(ros)
    ros.until(lambda: says("/camera/camera/color/image_raw: nobody publishes it"))
    assert "PROBLEM  explorer: camera: nothing arrives" in finished(ros.start("doctor"), 1)
    ros.start_driver(width=320)
    ros.until(lambda: says("frames and poses arrive"))
    wrong = ros.start("doctor", "camera:=oak")
    finished(ros.start(*from_the_guide("doctor")))
    advice = "/oak/rgb/image_raw: nobody publishes it; is it one of /camera/camera/"
    assert advice in finished(wrong, 1)
    finished(ros.start(*from_the_guide("survey")))

    # A question that is tried by hand counts too, once it has its label.
    tried = ask(ros, Ask.Goal(question="Is the door open?", options=["Yes", "No"])).prediction
    assert (tried.guarantee, "needs 2 more" in tried.note) == ("uncalibrated", True)
    cli("label", "--episode", tried.episode, "--answer", "yes")

    write_sheet(["Yes"] * 2, more="What colour is the sofa?,red | blue,red\n")
    report = finished(ros.start(*from_the_guide(r"calibrate-site \S+$")))
    assert row(report, "state") == "state 3 100% 100% 2.0 marginal, with 2 options"
    assert row(report, "colour").endswith("none: needs 1 more")
    assert row(report, "count") == "count 0 - - - none: needs 2 more"
    (trace,) = Path("state/cr_ros").glob("*.jsonl")
    assert conformal.load(trace).setup["memory"].endswith("surveyed")

    answer = finished(ros.start(*from_the_guide("ask")))
    assert "Answer: yes" in answer and "Guarantee: marginal" in answer


@pytest.mark.usefixtures("tiny_scorer")
def test_no_mishap_asks_a_question_twice_or_hides_a_broken_episode(ros):
    def stalled(goal_count):
        command = ros.start("calibrate-site", "questions.csv")
        ros.until(lambda: len(goals(robot)) == goal_count or command.popen.poll() is not None)
        assert command.popen.poll() is None, command.output
        return command

    stuck = ["abort"] * (_TRIES_PER_MOVE + 1)  # The first goal is sent twice.
    failures = ["stall", "stall", *stuck, "", *stuck, *stuck]
    robot = ros.start_driver(camera="none", width=320, failures=failures)
    nodes = start_nodes(ros)
    write_sheet(["Yes"] * 9)

    # The power fails during the first question, and the user interrupts the second.
    for process in (stalled(1), *nodes):
        process.popen.kill()
    ros.until(lambda: {"cancelled": True} in goals(robot))
    start_nodes(ros)
    command = stalled(3)
    command.popen.send_signal(signal.SIGTERM)
    assert "Is the TV on? Asked before; it broke" in finished(command, 130)
    ros.until(lambda: goals(robot).count({"cancelled": True}) == 2)

    # It goes on after one broken episode, but not after two.
    assert "2 episodes in a row broke" in finished(ros.start("calibrate-site", "questions.csv"), 2)
    write_sheet(["Yes"] * 3 + ["No"] + ["Yes"] * 5)
    report = finished(ros.start("calibrate-site", "questions.csv"))
    assert "line 5: it was asked before, and has the label 'Yes'" in report
    assert re.match(r"state 9 .* marginal, with 2 options", row(report, "state"))
    assert "5 broken episodes count as misses" in report
    whole, lame = "budget spent", "navigation failure"
    ends = ["abandoned", "cancelled", lame, whole, lame, lame, whole, whole, whole]
    wanted = [(f"Is the {x} on?", end, "Yes") for x, end in zip(THINGS, ends, strict=True)]
    assert [(r.question, r.end, r.answer) for _, r in traces.read(Path("t.jsonl"))] == wanted

    # Taking their rows out doesn't hide the broken ones.
    Path("questions.csv").write_text("question,options,answer\nIs the oven on?,Yes | No,No\n")
    report = finished(ros.start("calibrate-site", "questions.csv", "--relabel"))
    assert "5 broken episodes count as misses" in report
    assert conformal.load("t.jsonl").answers.tolist() == [0, 0, 0, 1, 0, 0, 0, 0, 0]


@pytest.mark.usefixtures("tiny_scorer")
def test_a_pause_a_busy_robot_and_a_stop_from_elsewhere(ros):
    def start(show=lambda _: None, **options):
        sheet = site_sheet.read(Path("questions.csv"))
        return thread.submit(calibration.run, sheet, SiteOptions(**options), show)

    robot = ros.start_driver(camera="none", width=320, failures=["", "stall"])
    start_nodes(ros)
    write_sheet(["Yes"] * 3)
    calibration = SiteCalibration(ros.node)
    ros.until(lambda: ros.node.count_publishers("/ask/_action/status"))
    with ThreadPoolExecutor(1) as thread, contextlib.ExitStack() as undo:
        undo.callback(calibration.cancel)  # Or a failure would wait for the thread.
        assert "coverage:=0.3, which would override" in ros.result(start(coverage=0.5)).message
        paused = ros.result(start(lambda _: calibration.pause()))
        assert (paused.end, paused.profile_ids) == ("paused", [])

        running = start()
        ros.until(lambda: len(goals(robot)) == 2)
        second = ros.start("calibrate-site", "questions.csv", "--wait-s", 0)
        ros.until(lambda: second.popen.poll() is not None)
        ros.call(CancelGoal, "ask/_action/cancel_goal", CancelGoal.Request())
        assert "cancelled from elsewhere" in ros.result(running).message
    assert "line 2: it could not be asked: the explorer is busy" in finished(second, 2)
    assert [r.end for _, r in traces.read(Path("t.jsonl"))] == ["budget spent", "cancelled"]


def test_the_guides_sheet_is_read_and_a_repeat_is_left_out(cli):
    sheet = re.search(r"```csv\n(.*?) *```", GUIDE, re.DOTALL)[1]
    Path("questions.csv").write_text(sheet + "what color is my sofa,red | blue,red\n")
    out = cli(*from_the_guide("calibrate-site .*--check"))
    assert "left out, as a repeat" in out and "colour: 1, so add 8 more" in out
    assert re.search(r"count +How many chairs .* \[2 \| 3 \| 4 \| 5\] 4\n", out)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("question,options,answer\nIs it on?,Yes | No,\n", "line 2: the column `answer` needs"),
        ("question,answer,seed\nIs it on?,Yes,3\n", "line 2: it names a seed"),
    ],
)
def test_a_bad_sheet_is_refused_before_the_robot_is_asked(text, cause, cli):
    Path("questions.csv").write_text(text)
    cli("calibrate-site", "questions.csv", error=cause)


@pytest.fixture
def calibrator():
    return Calibrator(ConformalSettings(trace_out="t.jsonl", coverage=0.5, audit_share=0))


def play(calibrator, name, question, truth=None, steps=(SURE, SURE), setup=TYPED_SETUP):
    if truth is not None:
        calibrator.enrolments.open(question, lambda options: options[truth])
    fields = {"question": question, "budget": 2, "setup": setup}
    terms = calibrator.predict(record(name, [], **fields)).terms
    return calibrator.predict(record(name, steps, **fields), terms)


def test_an_enrolment_serves_one_episode_and_lapses(calibrator, monkeypatch):
    play(calibrator, "first", "Which cup?", 0)
    calibrator.recalibrate()
    assert play(calibrator, "enrolled", "Which mug?", 1).terms.enrolled
    assert not play(calibrator, "a person's", "Which mug?").terms.enrolled
    monkeypatch.setattr(enrolments, "_BEGINS_IN_S", -1)
    assert not play(calibrator, "another day's", "Which jug?", 1).terms.enrolled
    labels = [r.answer for _, r in traces.read(Path("t.jsonl"))]
    assert labels == ["option 0", "option 1", None, None]


def test_a_question_is_asked_once_in_each_setup(calibrator):
    other = TYPED_SETUP | {"model": "another"}
    play(calibrator, "first", "Which cup?", 0)
    play(calibrator, "running elsewhere", "Which mug?", steps=[VAGUE], setup=other | {"robot": 2})
    play(calibrator, "second", "Which cup?", 0, setup=other)
    for truth in (0, None):  # The second is a retry, after a lost reply.
        with pytest.raises(UserError, match="asked before, in first"):
            play(calibrator, "third", "which cup", truth)
    assert calibrator.enrolments.close("which cup").id == "first"
    assert calibrator.recalibrate()[0].ids == ["first"]
    assert calibrator.journal.is_running("running elsewhere")


@pytest.mark.parametrize("guarantee", ["marginal", "pac"])
@pytest.mark.parametrize(("whole", "broken"), [(1, 0), (4, 1), (9, 1), (12, 3)])
def test_the_questions_that_a_kind_needs_are_just_enough(guarantee, whole, broken):
    def standing(more):
        questions = [f"Where is box {n}?" for n in range(30)]
        questions += [f"How many pens are in box {n}?" for n in range(broken + whole + more)]
        rows = np.arange(len(questions))
        episodes = conformal.Episodes(
            np.tile([0.8, 0.2], (len(rows), 1)),
            np.zeros(len(rows), int),
            questions=questions,
            broken=(rows >= 30) & (rows < 30 + broken),
        )
        profile = conformal.calibrate(episodes, 0.9, guarantee=guarantee, by_kind=True)
        return row(forecast.expected_answers(profile, episodes), "count")

    first = standing(0)
    more = int(re.search(r"none: needs (\d+) more", first)[1])
    assert (f"({broken} broken)" in first) == bool(broken)
    assert "none: needs 1 more" in standing(more - 1)
    right = f"{(whole + more) / (whole + more + broken):.0%}"
    assert f"{right} {right} 1.0 {guarantee}, with 2 options" in standing(more)


@pytest.mark.parametrize(
    ("count", "wanted"),
    [
        (18, "0% 0% 1.0 marginal, with 2 options; 1 more may raise the share"),
        (19, "100% 95% 1.0 marginal, with 2 options"),
    ],
)
def test_a_kind_that_one_hard_question_silences_is_told_how_many_more_help(count, wanted):
    questions = [f"Where is box {n}?" for n in range(count)]
    probs = [[0.1, 0.9]] + [[0.8, 0.2]] * (count - 1)
    episodes = conformal.Episodes(probs, [0] * count, questions=questions)
    profile = conformal.calibrate(episodes, 0.9, by_kind=True)
    report = forecast.expected_answers(profile, episodes)
    assert row(report, "location") == f"location {count} {wanted}"
