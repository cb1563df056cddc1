"""What the conformal node tells a console, and what the console then claims."""

import math

import msgspec
import numpy as np
import pytest
from generators import camera
from online import SETTINGS, SETUP, SURE, VAGUE, play, play_and_label

from cr_ros.conformal import calibrate
from cr_ros.conformal.views import Snapshot
from cr_ros.console.claims import LiveSet, as_it_stands
from cr_ros.console.floor_plan import Grid, floor_plan
from cr_ros.errors import UserError
from cr_ros.geometry import Pose
from cr_ros.online.calibrator import Calibrator
from cr_ros.online.history import History, Selection
from cr_ros.online.progress import progress
from cr_ros.settings import ConformalSettings


@pytest.fixture
def profile(rng):
    episodes = camera(100, rng)
    episodes.setup = SETUP
    (made := calibrate(episodes)).save("p.json")
    return made


def running(**changes):
    return Calibrator(ConformalSettings(**vars(SETTINGS) | changes))


def heard(reply):
    prediction = reply.prediction
    return LiveSet(
        episode="e",
        step=prediction.step,
        question="Which?",
        options=[*"abcd"],
        kept=prediction.kept,
        belief=prediction.probabilities,
        ending=prediction.end or "",
        guarantee=prediction.guarantee,
        note=prediction.note,
        profile_id=reply.terms.profile_id,
        coverage=reply.terms.coverage,
        threshold=prediction.threshold,
    )


def test_the_history_is_filtered_paged_and_the_same_after_a_restart(profile):
    calibrator = running()
    for name, steps, answer in (
        ("right", [SURE] * 12, "option 0"),
        ("miss", [SURE] * 12, "none of these"),
        ("undecided", [VAGUE] * 12, "option 2"),
        ("unlabelled", [SURE] * 12, None),
    ):
        play(calibrator, name, steps)
        calibrator.label(name, answer)
    play(calibrator, "broken", [VAGUE], end="cancelled")

    for history in (History(calibrator), History(running())):
        listing = history.listing(Selection(offset=1, limit=2))
        assert ([row.id for row in listing.rows], listing.total) == (["unlabelled", "undecided"], 5)
        for outcome in ("right", "miss", "undecided", "unlabelled", "broken"):
            assert [row.id for row in history.listing(Selection(outcome)).rows] == [outcome]
        replay = history.replay("right", blind=True)
        assert (replay.ending, replay.guarantee, replay.steps[-1].kept) == (
            "answered",
            "marginal",
            [0],
        )
        last = replay.steps[-1]
        assert last.cutoff == profile.rule.cutoff(profile.threshold(), max(last.belief))
        assert history.replay("broken", blind=False).guarantee == "none"
    with pytest.raises(UserError, match="no finished episode"):
        history.replay("absent", blind=False)


def test_nothing_of_the_guess_is_sent_before_the_label(profile):
    calibrator = running(calibration_mode=True)
    play(calibrator, "e", [SURE] * 12)
    history = History(calibrator)
    sent = [history.listing(Selection(blind=True)), history.replay("e", blind=True)]
    for word in ("belief", "kept", "ending", "guarantee"):
        assert word not in msgspec.json.encode(sent).decode()
    assert len(sent[1].steps) == 12

    calibrator.label("e", "option 1")
    assert history.replay("e", blind=True).steps[-1].kept == [0]
    assert not history.to_label()
    calibrator.label("e", None)
    assert [each.id for each in History(running()).to_label()] == ["e"]


def test_an_episode_that_no_trace_records_is_replayed_from_memory(profile):
    calibrator = running(trace_out="")
    (*_, reply) = play(calibrator, "e", [SURE] * 12)
    calibrator.recent.keep_view("e", 1, Snapshot(b"view", b"map"))
    history = History(calibrator)
    assert len(history.replay("e", blind=True).steps) == reply.prediction.step
    assert history.view("e", 1) == (b"view", b"map")
    assert not history.to_label() and not calibrator.journal.path.exists()


def test_a_label_that_is_taken_back_leaves_the_drift_test(profile, rng):
    calibrator = running(calibration_mode=True)
    play_and_label(calibrator, camera(1, rng), "audit", answer="none of these")
    assert progress(calibrator).profile.drift_evidence > 1
    calibrator.label("audit0", None)
    in_use = progress(calibrator).profile
    assert (in_use.drift_evidence, in_use.audits) == (1, None)


def test_a_claim_goes_from_every_view_once_the_node_takes_it_back_or_is_silent(profile, rng):
    calibrator = running()
    final = heard(play(calibrator, "e", [SURE] * 12)[-1])

    def claims():
        now = progress(calibrator)
        replay = History(calibrator).replay("e", blind=False)
        return as_it_stands(final, now).guarantee, replay.guarantee, now.standing.guarantee

    assert claims() == ("marginal",) * 3
    shown = as_it_stands(final, progress(calibrator))
    assert [k for k, p in enumerate(shown.belief) if p >= shown.cutoff] in ([], final.kept)
    assert as_it_stands(final, None).guarantee == "unknown"
    calibrator.configure(ConformalSettings(**vars(SETTINGS) | {"calibration_mode": True}))
    play_and_label(calibrator, camera(30, rng, skill=-3), "audit")
    assert claims() == ("withdrawn",) * 3
    assert not any(kind.in_use for kind in progress(calibrator).kinds)


def test_progress_counts_different_questions_of_each_kind():
    calibrator = running(profile="", coverage=0.6)
    typed = {"setup": SETUP | {"questions": "asked by the user"}, "budget": 1}
    questions = ["How many cups?", "How many cups?", "How many beds?", "Where is the cat?"]
    for number, question in enumerate(questions):
        play(calibrator, f"e{number}", [SURE], question=question, **typed)
        calibrator.label(f"e{number}", "option 0")
    before = progress(calibrator)
    counts = {each.kind: each.labelled for each in before.kinds if each.labelled}
    assert (counts, before.needed) == ({"count": 2, "location": 1}, 2)
    assert before.standing.guarantee == "uncalibrated"

    calibrator.recalibrate()
    after = progress(calibrator)
    assert [each.kind for each in after.kinds if each.in_use] == ["count"]
    assert after.standing.note.endswith("holds only for count questions with 4 options")


def test_places_are_drawn_where_they_are_on_the_known_part_of_a_turned_map():
    cells = np.full((40, 40), -1, np.int8)
    cells[6:12, 4:20] = 0  # With its margin, this begins 1 m ahead of the origin and 2 m left.
    grid = Grid(cells, 0.5, Pose(3, 1, math.pi / 2))
    plan = floor_plan(grid, [Pose(1, 2, math.pi / 2), Pose(0, 5, math.pi)], [])
    assert (plan.width, plan.height, plan.path) == (20, 10, [(0, 10, 0), (6, 8, -90)])
