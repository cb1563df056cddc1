"""The conformal node as a process, over DDS."""

from pathlib import Path

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from generators import GENERATORS, camera, lines, write
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter

from cr_ros.conformal import calibrate, load, traces
from cr_ros.conformal.records import Step
from cr_ros.msg import PredictionSet
from cr_ros.nodes.convert import to_step
from cr_ros.nodes.runtime import PREDICTIONS
from cr_ros.srv import Label, Predict, Recalibrate


def play(ros, line, budget=12, before_step=lambda step: None):
    """Feed a stored episode to `predict` for as long as it asks for more."""
    request = Predict.Request(
        episode=line["id"], question="Which?", options=line["options"], budget=budget
    )
    while True:
        response = ros.call(Predict, "predict", request)
        assert not response.error
        if not response.go_on:
            return response.prediction
        before_step(len(request.steps) + 1)
        request.terms = response.terms
        request.steps.append(to_step(Step(**line["steps"][len(request.steps)])))
        request.end = line.get("end", "") if len(request.steps) == len(line["steps"]) else ""


def label(ros, line):
    request = Label.Request(episode=line["id"], answer=line["options"][line["answer"]])
    assert ros.call(Label, "label", request).success


def set_parameter(ros, name, value):
    request = SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])
    return ros.call(SetParameters, "conformal/set_parameters", request).results[0]


def save_profile(episodes, **options):
    profile = calibrate(load(write(Path("c.jsonl"), lines(episodes, "c"))), **options)
    profile.save("p.json")
    return profile


@pytest.mark.parametrize(
    ("name", "options"),
    [("camera", {}), ("dialogue", {"sets": "intersect"}), ("coarse", {"score": "paper"})],
)
def test_the_node_gives_what_the_library_gives(name, options, ros, rng):
    profile, episodes = (
        save_profile(GENERATORS[name](200, rng), **options),
        GENERATORS[name](60, rng),
    )
    ros.start_node("conformal", profile="p.json", audit_share=0.3)
    for coverage in (0.9, 0.6):
        assert set_parameter(ros, "coverage", coverage).successful
        expected = profile.predict(episodes, coverage)
        for row, line in enumerate(lines(episodes, f"at{coverage}-")):
            found = play(ros, line, episodes.budget)
            assert found.kept == [line["options"][k] for k in np.flatnonzero(expected.sets[row])]
            assert found.best_guess == line["options"][expected.best_guess[row]]
            assert (found.step, found.target_coverage) == (expected.steps[row], coverage)
            assert (found.final, found.guarantee) == (True, "marginal")
    refused = set_parameter(ros, "coverage", 90)
    assert (refused.successful, "coverage must be" in refused.reason) == (False, True)


def test_label_and_recalibrate_through_kills_with_no_restart_needed(ros, rng):
    nodes = [ros.start_node("conformal", trace_out="t.jsonl")]

    def kill(step=5):
        if step == 5:
            nodes[-1].popen.kill()
            nodes[-1].wait()
            nodes.append(ros.start_node("conformal", trace_out="t.jsonl"))

    *episodes, later = lines(camera(11, rng))
    assert play(ros, episodes[0], before_step=kill).guarantee == "uncalibrated"
    assert (
        "no episode has one" in ros.call(Recalibrate, "recalibrate", Recalibrate.Request()).message
    )
    for line in episodes:
        play(ros, line)
        label(ros, line)
    kill()
    stored = [(r.id, r.answer_index(), len(r.steps)) for _, r in traces.read(Path("t.jsonl"))]
    assert stored == [(line["id"], line["answer"], 12) for line in episodes]

    command = ros.start("recalibrate")
    assert command.wait() == 0
    expected, prediction = calibrate(load("t.jsonl")), play(ros, later)
    assert f"Profile {expected.id}" in command.output
    assert (prediction.guarantee, prediction.threshold) == ("marginal", expected.threshold())


def test_drift_withdraws_the_guarantee_in_diagnostics_and_messages(ros, rng):
    save_profile(camera(100, rng))
    ros.start_node("conformal", profile="p.json", calibration_mode="true")
    diagnostics = ros.listen(DiagnosticArray, "/diagnostics")
    *episodes, later = lines(camera(25, rng, skill=-2))
    for line in episodes:
        play(ros, line)
        label(ros, line)
    assert play(ros, later).guarantee == "withdrawn"
    diagnostics.clear()
    ros.until(lambda: diagnostics and diagnostics[-1].status[0].level == DiagnosticStatus.ERROR)
    status = diagnostics[-1].status[0]
    assert "withdrawn" in status.message
    assert float({v.key: v.value for v in status.values}["audit_coverage"]) < 0.7


def test_a_late_subscriber_gets_each_step_once_and_bad_requests_get_errors(ros, rng):
    ros.start_node("conformal")
    (line,) = lines(camera(1, rng))
    play(ros, line)
    play(ros, line)
    for fields, cause in (({"setup": "{"}, "JSON"), ({"options": ["a"]}, "2 to 5000 options")):
        good = {"episode": "bad", "question": "?", "options": ["a", "b"], "budget": 3}
        assert cause in ros.call(Predict, "predict", Predict.Request(**good | fields)).error
    play(ros, line | {"id": "second"})
    sets = ros.listen(PredictionSet, "prediction_set", PREDICTIONS)
    ros.until(lambda: sets and (sets[-1].episode, sets[-1].final) == ("second", True))
    assert [message.step for message in sets] == [*range(1, 13)] * 2
