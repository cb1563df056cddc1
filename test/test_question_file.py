"""`collect eqa --questions FILE`, with a tiny real model."""

import csv
import io
import json
import signal
from pathlib import Path

import driver
import numpy as np
import pytest
from conftest import TINY
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rcl_interfaces.srv import GetParameters
from test_camera import record, walk

from cr_ros.collect import question_file, sites
from cr_ros.conformal import traces
from cr_ros.question import normal_form, split_options
from cr_ros.sensing import photographs
from cr_ros.share import config_folder
from cr_ros.sim import home

WITH_UNDERSTANDING = (
    "collect",
    "eqa",
    "--model",
    TINY,
    "--budget",
    2,
    "--out",
    "t.jsonl",
    "--questions",
)
COLLECT = (*WITH_UNDERSTANDING[:-1], "--prompts", "paper", "--questions")
ASKED = {"question": "What color?", "options": ["A", "B"]}
IMAGE = str(TINY / "image0.png")


def write(path, *rows):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("".join(json.dumps(ASKED | row) + "\n" for row in rows))
    return path


def episodes(path="t.jsonl"):
    return [episode for _, episode in traces.read(Path(path))]


@pytest.fixture
def loaded(monkeypatch):
    """The kind of each place that is loaded."""

    def counted(first, *more):
        kinds.append(first.where.kind)
        return load(first, *more)

    kinds = []
    load = sites.load
    monkeypatch.setattr(sites, "load", counted)
    return kinds


def test_every_kind_of_place_is_loaded_once_and_the_trace_can_be_evaluated(cli, loaded):
    world = driver.Imitation(driver.Options())
    Path("site").mkdir()
    record("site/walk", world, walk(world, 2))
    cli("export", "--seed", 3, "--out", "site/home.glb")
    generated = home.generate(3)
    places = [{"seed": 3}, {"mesh": "home.glb"}, {"bag": "walk"}, {"image": IMAGE}]
    first = [place | {"answer": "a", "kind": "colour"} for place in places]
    second = [place | {"options": ["A", "B", "C"], "answer": "none of these"} for place in places]
    first[1]["start"] = list(generated.start)
    second[1]["start"] = ",".join(map(str, generated.plan.doors[0]))
    cli(*COLLECT, write("site/q.jsonl", *first, *second), "--search", "frontiers")

    assert loaded == ["seed", "mesh", "bag", "image"]
    found = episodes()
    assert [len(episode.steps) for episode in found] == [2] * 6 + [1] * 2
    assert [episode.answer for episode in found] == ["A", "none of these"] * 4
    assert {episode.setup["questions"] for episode in found} == {"asked by the user"}
    in_seed, in_mesh = ([episode.steps[0].pose for episode in found[n : n + 2]] for n in (0, 2))
    assert all(step.pose for step in found[4].steps)  # The paper's way plays a bag in order.
    assert in_seed[0] == in_seed[1] == pytest.approx(generated.start, abs=1e-3)
    apart = np.subtract(generated.plan.doors[0], generated.start)
    assert np.subtract(in_mesh[1], in_mesh[0]) == pytest.approx(apart, abs=2e-3)

    profile = config_folder() / "profiles/eqa_sim.json"
    result = json.loads(cli("evaluate", "t.jsonl", "--profile", profile, "--force", "--json"))
    assert (result["episodes"], result["guarantee"]) == (8, "none")
    assert result["coverage"] <= 0.5


def test_it_resumes_and_takes_in_new_lines_and_corrected_answers(cli, loaded):
    one, two = ({"image": str(TINY / f"image{n}.png")} for n in (0, 1))
    cli(*COLLECT, write("q.jsonl", one, one | {"question": "Which?", "answer": "A"}))
    before = episodes()
    cli(*COLLECT, write("q.jsonl", two, one | {"question": "Which?", "answer": "B"}, one, one))
    after = episodes()
    assert [e.steps for e in after[:2]] == [e.steps for e in before]
    assert [e.answer for e in after] == [None, "B", None, None]
    assert len({e.id for e in after}) == 4 and len({e.group for e in after}) == 2
    cli(*COLLECT, write("q.jsonl", {"seed": 1}), "--rotations", 1, error="another setup: rotations")


def test_a_question_needs_no_options_and_its_truth_is_matched_to_the_robots(cli):
    row = {"question": "What colour is the sofa?", "options": None, "image": IMAGE}
    cli(*WITH_UNDERSTANDING, write("q.jsonl", row | {"answer": "Grey"}, row | {"answer": "Plaid"}))
    assert [episode.answer for episode in episodes()] == ["gray", "none of these"]
    assert episodes()[0].setup["options"] == "proposed by the robot"
    cli(*COLLECT, "q.jsonl", "--out", "p.jsonl", error=["line 1", "the paper's prompts need 2"])


def test_the_agent_never_sees_the_answer(cli):
    for answer in "AB":
        rows = {"seed": 4, "answer": answer, "kind": answer}
        cli(*COLLECT, write("q.jsonl", rows), "--out", f"{answer}.jsonl")
    assert episodes("A.jsonl")[0].steps == episodes("B.jsonl")[0].steps


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"seed": 1, "question": " "}, "the question is empty"),
        ({"seed": 1, "options": ["a"]}, "2 to 26 options"),
        ({"seed": 1, "options": ["a", ["b"]]}, "an option must be text"),
        ({"seed": -1}, "seed must be a whole number"),
        ({"seed": 1, "image": IMAGE}, "two places"),
        ({"seed": 1, "start": "1,2,3"}, "start is for a mesh"),
        ({"image": "absent.jpg"}, "no such file"),
        ({"image": "q.jsonl"}, "does not read as a JPEG"),
        ({"imgae": IMAGE}, "is it meant to be 'image'"),
        ({"image_path": IMAGE}, "is it meant to be 'image'"),
        ({"bag": "."}, "does not read as a rosbag2"),
        ({"recording": "q.jsonl"}, "does not read as a video"),
        ({"video": IMAGE}, "is it meant to be 'recording'"),
        ({"mesh": IMAGE}, "does not end in .glb"),
        ({"mesh": IMAGE, "start": "1,2"}, "start must be x,y,yaw"),
    ],
)
def test_a_mistake_is_named_by_its_line_before_anything_is_asked(row, cause, cli):
    cli(*COLLECT, write("q.jsonl", {"image": IMAGE}, row), error=["q.jsonl, line 2", cause])
    assert not Path("t.jsonl").exists()


@pytest.mark.parametrize(
    "text",
    [
        'question,options,answer,seed\nIs it on?,"Yes, it is | No",no,7\n',
        "My flat\n\nSeed;Question;Options;Answer;Notes\r\n"
        '7.0;Is it on?;"Yes, it is; No";NO;x\r\n;;\r\n',
        "\ufeffquestion\toption 1\toption 2\toption 3\tanswer\tseed\n"
        "Is it on?\tYes, it is\tNo\t\tNo\t7",
        "question,options,answer,seed\n"
        'Is it on?,"\u2018Yes, it is\u2019, \u2018No\u2019",No.,7E+00',
        'question,A,B,answer,seed\nIs it on?,"Yes, it is",No,No,7\n',
        """question,options,answer,seed\nIs it on?,"['Yes, it is', 'No']",No,7\n""",
        '\n{"Question": "Is it on?", "Options": ["Yes, it is", "No"], '
        '"answer": "no", "seed": "7"}\r\n',
    ],
)
def test_a_file_as_people_save_it(text):
    Path("q.txt").write_bytes(text.encode())
    (found,) = question_file.read(Path("q.txt"))
    row = {"question": "Is it on?", "options": ["Yes, it is", "No"], "answer": "No", "seed": 7}
    (clean,) = question_file.read(Path(write("q.jsonl", row)))
    assert found._replace(origin="") == clean._replace(origin="")


@given(st.lists(st.text("ab ,;|'", min_size=1).map(normal_form).filter(bool), min_size=2))
def test_options_survive_being_written_as_a_list(options):
    assert split_options(json.dumps(options), "|;,") == split_options(repr(options)) == (*options,)


def test_a_truth_that_is_no_option_is_none_of_these(caplog):
    out = io.StringIO()
    csv.writer(out).writerows([("question", "options", "answer"), ("Which?", "1, 2", "3")])
    Path("q.csv").write_text(out.getvalue())
    assert question_file.read(Path("q.csv"))[0].answer == "none of these"
    assert "line 2: the answer '3' is no option" in caplog.text


def test_a_photograph_is_turned_as_its_camera_says():
    upright = Image.open(IMAGE).convert("RGB")
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save("sideways.png", exif=exif)
    assert np.array_equal(photographs.read(Path("sideways.png")), upright)


def test_the_running_robot_is_asked_and_a_breakdown_stops_the_run(ros):
    words = ("motion:=nav2", "budget:=2", "settle_s:=0.2", "trace_out:=own.jsonl", "coverage:=0.5")
    words += ("camera_timeout_s:=8",)
    robot = ros.start_driver(width=320)
    launch = ros.start("launch", "eqa_robot", f"model:={TINY}", "prompts:=paper", *words)
    ros.until(lambda: ("/score", ["cr_ros/srv/Score"]) in ros.node.get_service_names_and_types())
    rows = [{"question": f"What color {n}?", "answer": "A", "kind": "colour"} for n in "ABCD"]
    collect = ("collect", "eqa", "--out", "t.jsonl", "--questions")

    first = ros.start(*collect, write("q.jsonl", *rows[:2]))
    assert first.wait() == 0, first.output + launch.output
    own = episodes("own.jsonl")
    assert [(e.steps, e.setup, e.answer) for e in episodes()] == [
        (e.steps, e.setup, "A") for e in own
    ]
    assert [e.setup.get("memory") for e in own] == [None, "2, from earlier questions"]
    assert ros.start("recalibrate").wait() == 0

    robot.popen.send_signal(signal.SIGUSR1)  # Turns the camera off, and then on again.
    blind = ros.start(*collect, write("q.jsonl", *rows))
    assert (blind.wait(), "line 3: the episode broke" in blind.output) == (2, True), blind.output
    robot.popen.send_signal(signal.SIGUSR1)
    assert ros.start(*collect, "q.jsonl").wait() == 0
    assert [(len(e.steps), e.enrolled) for e in episodes()] == [(2, True)] * 4
    request = GetParameters.Request(names=["calibration_mode"])
    assert not ros.call(GetParameters, "conformal/get_parameters", request).values[0].bool_value
