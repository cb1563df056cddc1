"""A running system's guarantee through drift, restarts, skipped labels and a bad disk."""

import os
import resource
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from generators import camera, lines, write
from online import SETTINGS, SETUP, SURE, VAGUE, play, play_and_label, record

from cr_ros.conformal import calibrate, load, traces
from cr_ros.conformal.records import Step
from cr_ros.errors import UserError
from cr_ros.online.calibrator import Calibrator
from cr_ros.online.health import health
from cr_ros.online.state import default_trace

AUDITING = replace(SETTINGS, audit_share=1)
TYPED = SETUP | {"questions": "asked by the user"}


def save_profile(episodes, setup=SETUP, **options):
    given = (line | {"setup": setup} for line in lines(episodes, "c"))
    profile = calibrate(load(write(Path("c.jsonl"), given)), **options)
    profile.save("p.json")
    return profile


def guarantee(calibrator, name="probe", **fields):
    return calibrator.predict(record(name, [SURE] * 12, **fields)).prediction.guarantee


def withdraw(calibrator, rng):
    play_and_label(calibrator, camera(15, rng, skill=-2), "drifted")
    assert guarantee(calibrator, "before") == "withdrawn"


def test_evidence_of_drift_outlives_recalibration(rng, monkeypatch, tmp_path):
    """Coverage falls to about 72%, and the user recalibrates after every fifth audit."""
    monkeypatch.setattr(os, "fsync", lambda _: None)  # For speed alone.
    withdrawn = []
    for run in range(12):
        (tmp_path / str(run)).mkdir()
        monkeypatch.chdir(tmp_path / str(run))
        monkeypatch.setenv("XDG_STATE_HOME", str(Path("state").resolve()))
        save_profile(camera(100, rng, steps=1, skill=0), score="paper")
        profile = Calibrator(AUDITING).store.profiles[0]
        world = camera(2000, rng, steps=1, skill=0)
        missed = ~profile.predict(world).sets[np.arange(2000), world.answers]
        chances = np.where(missed, 0.28 / missed.sum(), 0.72 / (~missed).sum())
        audits = world[rng.choice(2000, 50, replace=False, p=chances)]
        calibrator = Calibrator(AUDITING)
        seen = set()
        for start in range(0, 50, 5):
            play_and_label(calibrator, audits[start : start + 5], f"a{start}-", budget=1)
            seen.add(health(calibrator).values["guarantee"])
            if "withdrawn" in seen:
                break
            if start:
                calibrator.recalibrate(score="paper")
        withdrawn.append("withdrawn" in seen)
    assert np.mean(withdrawn) >= 0.5


def test_the_evidence_is_the_same_after_a_recalibration_and_in_another_trace(rng):
    save_profile(camera(100, rng))
    calibrator = Calibrator(AUDITING)
    play_and_label(calibrator, camera(6, rng, skill=9), "calm")
    play_and_label(calibrator, camera(4, rng, skill=-2), "drifted")
    evidence = health(calibrator).values["drift_evidence"]
    assert float(evidence) > 1
    calibrator.recalibrate()
    elsewhere = Calibrator(replace(SETTINGS, trace_out="other/t.jsonl"))
    guarantee(elsewhere)
    assert [health(c).values["drift_evidence"] for c in (calibrator, elsewhere)] == [evidence] * 2


@pytest.mark.parametrize("trace_out", ["other/t.jsonl", ""])
def test_withdrawn_stays_withdrawn_with_another_trace(trace_out, rng):
    save_profile(camera(100, rng))
    withdraw(Calibrator(AUDITING), rng)
    restarted = Calibrator(replace(SETTINGS, trace_out=trace_out))
    assert guarantee(restarted) == "withdrawn"
    assert health(restarted).level == "error"


def test_calibrating_the_same_episodes_again_does_not_undo_a_withdrawal(cli, rng):
    save_profile(camera(100, rng))
    withdraw(Calibrator(AUDITING), rng)
    cli("calibrate", "c.jsonl", "--coverage", 0.8, "--out", "p.json", "--overwrite")
    assert guarantee(Calibrator(replace(SETTINGS, trace_out="new.jsonl"))) == "withdrawn"
    write(Path("test.jsonl"), (line | {"setup": SETUP} for line in lines(camera(3, rng, skill=9))))
    assert "Guarantee (withdrawn)" in cli("evaluate", "test.jsonl", "--profile", "p.json")


def test_a_recalibration_after_a_withdrawal_outlives_a_restart(rng):
    save_profile(camera(100, rng))
    calibrator = Calibrator(AUDITING)
    withdraw(calibrator, rng)
    calibrator.label("before", "option 0")
    play_and_label(calibrator, camera(10, rng), "fresh")
    calibrator.recalibrate()
    assert guarantee(Calibrator(SETTINGS)) == "marginal"


@pytest.mark.parametrize("answer", ["", "none of these"])
def test_skipping_an_audit_cannot_raise_the_figure(answer, rng):
    save_profile(camera(100, rng))
    calibrator = Calibrator(AUDITING)
    for batch in range(4):
        play_and_label(calibrator, camera(7, rng, skill=20), f"a{batch}-")
        play_and_label(calibrator, camera(3, rng), f"gap{batch}-", answer)
    status = health(calibrator)
    assert float(status.values["audit_coverage"]) <= 0.7
    assert status.level != "ok"


def test_audits_that_refute_the_promise_take_its_place(rng):
    """These audits are like the calibration episodes, which were too few, and lucky."""
    save_profile(camera(9, rng, skill=20))
    calibrator = Calibrator(AUDITING)
    for batch in range(12):
        play_and_label(calibrator, camera(3, rng, skill=20), f"hit{batch}-")
        play_and_label(calibrator, camera(1, rng, skill=-20), f"miss{batch}-")
    status = health(calibrator)
    assert (status.level, "refutes the promise: coverage is" in status.message) == ("warn", True)
    assert guarantee(Calibrator(replace(SETTINGS, trace_out="other.jsonl"))) == "none"


def test_one_missed_audit_refutes_nothing(rng):
    save_profile(camera(100, rng))
    calibrator = Calibrator(AUDITING)
    play_and_label(calibrator, camera(1, rng), "miss", "none of these")
    assert (health(calibrator).level, guarantee(calibrator)) == ("ok", "marginal")


def test_a_new_kind_of_typed_question_is_recorded_until_it_has_a_threshold(rng):
    calibrator = Calibrator(replace(SETTINGS, profile=""))

    def ask(wording, numbers):
        for n in numbers:
            fields = {"setup": TYPED, "question": wording.format(n)}
            name = f"{len(calibrator.journal.enrolled)}-{n}-"
            reply = play_and_label(calibrator, camera(1, rng), name, **fields)
        return reply

    note = ask("What is on shelf {}?", [0, 0, 0, 1]).prediction.note
    assert "needs 8 more labelled identification questions" in note
    ask("What is on shelf {}?", range(2, 9))
    calibrator.recalibrate()
    assert guarantee(calibrator, setup=TYPED, question="What is in the box?") == "marginal"
    reply = ask("Where is box {}?", range(3))
    assert (reply.prediction.guarantee, reply.terms.enrolled) == ("none", True)
    assert "needs 7 more labelled location questions" in reply.prediction.note
    ask("Where is box {}?", range(3, 9))
    calibrator.recalibrate()
    assert guarantee(calibrator, "next", setup=TYPED, question="Where is the cat?") == "marginal"


def test_another_precision_stops_early_with_no_guarantee(rng):
    save_profile(camera(100, rng), SETUP | {"precision": "bfloat16"})
    replies = play(Calibrator(SETTINGS), "a", [SURE] * 12, setup=SETUP | {"precision": "float32"})
    assert len(replies) < 12
    assert (replies[-1].prediction.kept, replies[-1].prediction.guarantee) == ([0], "none")


def test_a_trace_that_two_nodes_damaged_can_be_used_again(rng):
    settings = replace(SETTINGS, profile="", audit_share=1)
    play_and_label(Calibrator(settings), camera(12, rng), "a")
    Path("t.jsonl").write_text(Path("t.jsonl").read_text() * 2)
    calibrator = Calibrator(settings)
    assert len(calibrator.recalibrate()[0].scores) == 12
    play_and_label(calibrator, camera(2, rng, skill=9), "audit")
    Path("t.jsonl").write_text(Path("t.jsonl").read_text() * 2)
    assert guarantee(Calibrator(settings)) == "marginal"


def test_a_state_folder_that_cannot_be_written_is_an_error(tmp_path):
    # A file in the folder's place stops even root, whom permissions don't.
    (tmp_path / "state").touch()
    status = health(Calibrator(replace(SETTINGS, profile="", trace_out="")))
    assert (status.level, str(default_trace().parent) in status.message) == ("error", True)


def test_a_full_disk_is_an_error_until_there_is_room(rng):
    save_profile(camera(100, rng))
    calibrator = Calibrator(replace(AUDITING, trace_out="kept/t.jsonl"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        status = health(calibrator)
        with pytest.raises((UserError, OSError)) as refusal:
            guarantee(calibrator)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert (status.level, "can't write to kept" in status.message) == ("error", True)
    assert "kept/t.jsonl" in str(refusal.value)
    assert health(calibrator).level == "ok"


@pytest.mark.parametrize(
    "options",
    [
        {"guarantee": "pac", "delta": 0.1},
        {"guarantee": "selective", "sets": "intersect"},
        {"method": "adaptive", "updater": "mvp", "score": "paper"},
    ],
    ids=str,
)
def test_plain_recalibrate_keeps_what_is_in_use(options, rng):
    before = save_profile(camera(100, rng), coverage=0.7, **options)
    calibrator = Calibrator(AUDITING)
    play_and_label(calibrator, camera(12, rng, skill=9), "a")
    after, _ = calibrator.recalibrate()
    for name in ("coverage", "guarantee", "method", "delta", "rule", "updater"):
        assert getattr(after, name) == getattr(before, name)
    assert calibrator.recalibrate(0.6, guarantee="marginal")[0].guarantee == "marginal"


@pytest.mark.parametrize("person", [{"motion": "manual"}, {"questions": "drawn word, person"}])
@pytest.mark.parametrize("audit_share", [0, 1])
def test_a_person_who_steers_sees_nothing_that_depends_on_the_threshold(person, audit_share, rng):
    setup = SETUP | person
    save_profile(camera(100, rng), setup)
    steps = [Step([0.6, 0.38, 0.01, 0.01], 0.9)] * 3 + [SURE] * 9
    calibrated = Calibrator(replace(SETTINGS, audit_share=audit_share))
    *during, last = play(calibrated, "a", steps, setup=setup)
    plain = play(Calibrator(replace(SETTINGS, profile="", trace_out="")), "a", steps, setup=setup)
    for seen, usual in zip(during, plain, strict=False):
        assert replace(seen.prediction, note="", guarantee="") == replace(
            usual.prediction, note="", guarantee=""
        )
    assert (last.is_new, last.prediction.kept, last.prediction.guarantee) == (True, [0], "marginal")


def test_an_episode_that_resumes_after_being_abandoned_still_ends_on_the_topic(rng):
    calibrator = Calibrator(replace(SETTINGS, profile=""))
    calibrator.predict(record("slow", [VAGUE]))
    (running,) = Path("t.jsonl.running").iterdir()
    os.utime(running, (0, 0))
    calibrator.refresh()
    first, retry = (calibrator.predict(record("slow", [VAGUE] * 12)) for _ in range(2))
    assert (first.is_new, first.prediction.end, retry.is_new) == (True, "budget spent", False)
    assert [r.end for _, r in traces.read(Path("t.jsonl"))] == ["abandoned"]


def test_an_episode_that_was_not_recorded_can_be_marked(rng):
    save_profile(camera(100, rng))
    calibrator = Calibrator(replace(SETTINGS, trace_out=""))
    with pytest.raises(UserError, match="no finished episode"):
        calibrator.mark("", "right")
    play(calibrator, "a", [SURE] * 12)
    assert calibrator.mark("", "wrong").startswith("Marked a wrong")
    values = health(Calibrator(replace(SETTINGS, trace_out=""))).values
    assert (values["marked_right"], values["marked_wrong"]) == ("0", "1")
    assert not default_trace().exists()


@pytest.mark.parametrize(
    ("step", "why"),
    [
        (
            Step([0.5, 0.48, 0.01, 0.01], 0.9),
            "the evidence is split: the best guess has belief 0.61 and the runner-up 0.39",
        ),
        (Step([0.4, 0.2, 0.2, 0.2], 0.001), "no view showed enough"),
    ],
)
def test_a_set_of_several_options_says_why(step, why, rng):
    save_profile(camera(100, rng, skill=1))
    assert why in Calibrator(SETTINGS).predict(record("a", [step] * 12)).prediction.note
