"""The text tasks as users start them: real processes, and the default models."""

import subprocess
from pathlib import Path

import pytest
from action_msgs.msg import GoalStatus
from conftest import SMALL
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from ros import COMMAND
from std_msgs.msg import String

from cr_ros.action import Play
from cr_ros.conformal import Profile, traces
from cr_ros.msg import PredictionSet, Utterance
from cr_ros.nodes.runtime import PREDICTIONS
from cr_ros.share import config_folder


def records(path):
    return [record for _, record in traces.read(Path(path))]


def shipped(name):
    return Profile.load(config_folder() / "profiles" / f"{name}.json").id


@pytest.mark.usefixtures("much_memory")
@pytest.mark.slow
def test_three_tasks_at_once_through_one_conformal_node(ros):
    sets = ros.listen(PredictionSet, "prediction_set", PREDICTIONS)
    for name, task in (("doctor", "mediq"), ("guesser", "20q")):
        # A person answers both, so that each episode lasts for as long as this test wants.
        remaps = ("-r", f"__ns:=/{name}", "-r", "predict:=/predict", "-r", "label:=/label")
        ros.start_node("text_bridge", *remaps, task=task, play=False)
        # One after the other, since a model takes twice the memory while it loads.
        ros.until(lambda name=name: ros.node.count_publishers(f"/{name}/play/_action/status"))
    robot = ros.start("launch", "eqa_sim", "seed:=210012", "trace_out:=t.jsonl")
    lines = {name: ros.listen(Utterance, f"{name}/transcript", PREDICTIONS) for name in ("doctor",)}
    replies = ros.node.create_publisher(String, "doctor/reply", 10)
    held = ros.send(Play, "doctor/play", Play.Goal(seed=1, person=True))
    ros.until(lambda: lines["doctor"] and lines["doctor"][-1].awaits_reply)
    game = ros.result(ros.send(Play, "guesser/play", Play.Goal(seed=1)).get_result_async()).result
    ros.until(lambda: "True answer" in robot.output, 400)

    outcome, answered = held.get_result_async(), 0
    while not outcome.done():
        ros.until(lambda n=answered: outcome.done() or asked(lines["doctor"]) > n)
        replies.publish(String(data="No."))
        answered += 1
    ros.until(lambda: sum(message.final for message in sets) == 3)
    final = {m.episode.partition("-")[0]: (m.profile_id, m.guarantee) for m in sets if m.final}
    assert final == {
        "home": (shipped("eqa_sim"), "marginal"),
        "game": (shipped("twenty_questions"), "marginal"),
        "case": (shipped("mediq"), "none"),  # These are not the cases that it was calibrated on.
    }
    assert [line.speaker for line in game.transcript[:3]] == ["opening", "asker", "answerer"]
    assert [r.answer for r in records("t.jsonl") if r.id.startswith("game")] == [game.truth]


def asked(lines):
    return sum(line.awaits_reply for line in lines)


@pytest.mark.usefixtures("much_memory")
@pytest.mark.slow
def test_mediq_runs_offline_and_as_collect_does(ros):
    launch = ros.start("launch", "mediq", "episodes:=1", "trace_out:=t.jsonl")
    assert launch.wait() == 0
    assert "not medical advice" in launch.output and "differs in questions" in launch.output
    assert ros.start("collect", "mediq", "--episodes", 1, "--out", "c.jsonl", "--text").wait() == 0
    (live,), (batch,) = records("t.jsonl"), records("c.jsonl")
    assert (live.profile, live.setup, live.answer) == (shipped("mediq"), batch.setup, batch.answer)
    assert live.steps == batch.steps[: len(live.steps)]


@pytest.mark.usefixtures("much_memory")
@pytest.mark.slow
def test_the_public_cases_get_the_guarantee(ros, shared_data):
    data = f"data:={shared_data}/mediq/all_dev_good.jsonl"
    launch = ros.start("launch", "mediq", "episodes:=1", data)
    assert (launch.wait(), "Guarantee: marginal" in launch.output) == (0, True)


@pytest.mark.parametrize("policy", ["cip", "guided"])
def test_the_path_is_the_same_at_any_coverage(ros, policy):
    game = [f"policy:={policy}", f"model:={SMALL}", "turns:=6", "options:=6", "bank:=bank.txt"]
    Path("bank.txt").write_text("".join(f"Is it {n} kg?\n" for n in range(8)))
    profile = config_folder() / "profiles/twenty_questions.json"
    forced = (f"profile:={profile}", "force_profile:=true", "calibration_mode:=true")
    ros.start("launch", "twenty_questions", *game, *forced, "play:=false", "trace_out:=t.jsonl")
    for coverage in (0.5, 0.99):
        parameter = Parameter("coverage", value=coverage).to_parameter_msg()
        ros.call(
            SetParameters, "conformal/set_parameters", SetParameters.Request(parameters=[parameter])
        )
        played = ros.result(ros.send(Play, "play", Play.Goal()).get_result_async()).result
        assert played.prediction.target_coverage == coverage
    low, high = records("t.jsonl")
    assert (low.steps, low.setup, len(low.steps)) == (high.steps, high.setup, 6)
    assert low.sets != high.sets


def test_a_person_plays_in_the_terminal(ros):
    words = [COMMAND, "play", "20q", "seed:=3", "options:=0", "trace_out:=t.jsonl"]
    replies = "what?\nY\nmaybe\n" + "no\n" * 20
    done = subprocess.run(words, input=replies, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert "Please say yes, no or maybe." in done.stdout and "uncalibrated" in done.stdout
    (record,) = records("t.jsonl")
    answers = [step.text.partition("? ")[2] for step in record.steps]
    assert (answers[:3], len(record.options) > 300) == (["Yes", "I don't know", "No"], True)

    done = subprocess.run(words[:4], input="no\n" * 20, capture_output=True, text=True, timeout=120)
    assert "Guarantee: none (the threshold is borrowed" in done.stdout


def test_silence_ends_an_episode(ros):
    ros.start("launch", "twenty_questions", "answerer:=person", "play:=false", "reply_timeout_s:=1")
    silent = ros.result(ros.send(Play, "play", Play.Goal()).get_result_async())
    assert (silent.status, silent.result.message) == (
        GoalStatus.STATUS_ABORTED,
        "nobody replied in 1 s",
    )


def test_a_cancel_ends_an_episode_with_no_guarantee(ros):
    launch = ros.start("launch", "twenty_questions", "answerer:=person", "play:=false")
    feedback = []
    handle = ros.send(Play, "play", Play.Goal(seed=1), feedback.append)
    ros.until(lambda: feedback)
    assert not ros.send(Play, "play", Play.Goal()).accepted
    handle.cancel_goal_async()
    result = ros.result(handle.get_result_async()).result
    assert (result.reason, result.prediction.guarantee) == ("cancelled", "none")
    assert launch.interrupt() == 0
