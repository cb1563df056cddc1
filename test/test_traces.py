"""Traces and profiles through the command line: good files, untidy files and bad ones."""

import io
import json
import math
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import TRACES
from generators import camera, dialogue, houses, lines, write
from PIL import Image

from cr_ros.conformal import Profile, calibrate, evaluate, load, traces
from cr_ros.conformal.comparison import Comparison, Recipe
from cr_ros.conformal.records import Record, Step
from cr_ros.conformal.views import Snapshot, Views
from cr_ros.share import config_folder

TRACE, TEST = Path("t.jsonl"), Path("test.jsonl")


@pytest.fixture
def good(rng):
    write(TEST, lines(camera(50, rng), "test"))
    return list(lines(camera(30, rng)))


@pytest.fixture
def make(cli):
    def run(*words, error=None):
        said = cli("calibrate", TRACE, "--out", "p.json", "--overwrite", *words, error=error)
        return said if error else Profile.load("p.json")

    return run


def test_files_give_what_arrays_give(cli, make, rng):
    first, second = dialogue(200, rng), dialogue(100, rng)
    write(TRACE, lines(first))
    write(TEST, lines(second, "test"))
    expected = calibrate(first)
    assert make().threshold() == expected.threshold()
    printed = json.loads(cli("evaluate", TEST, "--profile", "p.json", "--json"))
    for name, estimate in evaluate(second, expected).estimates().items():
        assert [printed[name], *printed[f"{name}_interval"]] == list(estimate)
    assert printed["episodes"] == 100


@pytest.mark.parametrize(
    "options",
    [
        "--method split --sets intersect",
        "--method adaptive --updater mvp",
        "--method adaptive --updater magl-d --score learned",
        "--guarantee pac",
        "--guarantee selective --score learned --coverage 0.7",
        "--score paper",
        "--score posterior --guarantee selective",
    ],
)
def test_a_profile_survives_its_file(options, make, rng):
    write(TRACE, lines(houses(90, rng)))
    profile = make(*options.split())
    profile.save("again.json")
    assert Path("again.json").read_bytes() == Path("p.json").read_bytes()
    assert not set(profile.groups) & set(profile.fitting_groups)
    assert len(profile.groups) + len(profile.fitting_groups) == 90


def test_replay_serves_another_coverage_and_adaptive_says_that_it_cannot(cli, make, good):
    write(TRACE, good)
    assert make("--coverage", 0.7).threshold() == make().threshold(0.7)
    make("--method", "adaptive")
    cli("evaluate", TEST, "--profile", "p.json", "--coverage", 0.7, error="only its own coverage")


def test_calibrate_names_the_score_and_the_answers_to_expect(cli, rng):
    said = cli("calibrate", write(TRACE, lines(camera(300, rng))), "--out", "p.json")
    expected = re.search(r"one answer in about (\d+)% .* a right one in about (\d+)%", said)
    new = evaluate(camera(3000, rng), Profile.load("p.json"))
    measured = [100 * new.answered.value, 100 * new.answered_rightly.value]
    assert "accumulated score" in said
    assert list(map(int, expected.groups())) == pytest.approx(measured, abs=5)


def test_selective_says_when_it_will_never_answer(cli, rng):
    write(TRACE, lines(camera(60, rng, skill=0)))
    assert "never answers" in cli("calibrate", TRACE, "--out", "p.json", "--guarantee", "selective")
    assert Profile.load("p.json").threshold() == math.inf


def set_step(**fields):
    return lambda line: line["steps"][2].update(fields)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (set_step(probs=[math.nan, 0.5, 0.25, 0.25]), "steps[2].probs: [nan, 0.5, 0.25, 0.25]"),
        (set_step(probs=[-0.1, 0.6, 0.25, 0.25]), "negative"),
        (set_step(probs=[0.2, 0.2, 0.2, 0.2]), "steps[2].probs: 0.8 is their sum"),
        (set_step(probs=[math.inf, 0, 0, 0]), "steps[2].probs"),
        (set_step(probs=[0.5, 0.5]), "steps[2].probs: 2 for 4 options"),
        (set_step(probs=[None, 1, 0, 0]), "steps[2].probs[0]"),
        (set_step(relevance=1.5), "steps[2].relevance"),
        (set_step(relevance=math.nan), "steps[2].relevance"),
        (set_step(presence=math.nan), "steps[2].presence"),
        (set_step(presence=-1), "steps[2].presence"),
        (lambda line: line.update(answer=4), "answer: 4"),
        (lambda line: line.update(answer=-1), "answer: -1"),
        (lambda line: line.update(answer=True), "answer"),
        (lambda line: line.update(answer="mauve"), "answer: 'mauve' is not one of the options"),
        (lambda line: line.update(options=[1, 2, 3, 4], answer=2), "an index or the option"),
        (lambda line: line.update(options=["a", "A ", "b", "c"]), "options: duplicates"),
        (lambda line: line.update(id="e0"), "id: duplicate 'e0', also at t.jsonl, line 1"),
        (lambda line: line.pop("id"), "`id`"),
        (lambda line: line.update(steps=[]), "steps: there are none"),
        (lambda line: line["steps"].pop(), "steps: cut short at 11 of 12"),
        (lambda line: line.update(steps=line["steps"][:3], end="answered"), "cut short"),
        (lambda line: line.update(steps=line["steps"][:3], end="confident"), "cut short"),
        (lambda line: line.update(steps=line["steps"][:3], end="budget spent"), "cut short"),
        (lambda line: line.update(budget=5), "exceed the budget"),
        (lambda line: line.update(version=2), "version: 2 is newer"),
        (lambda line: line.update(version=2, steps="in a new form"), "version: 2 is newer"),
    ],
)
def test_bad_input_names_file_line_and_field(spoil, cause, good, make):
    spoil(good[6])
    write(TRACE, good)
    make(error=["t.jsonl, line 7: ", cause])
    assert not Path("p.json").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "no episodes"),
        (b"id,answer\n", "line 1: not a whole JSON object"),
        (b'{"id": "e1",\n "steps": []}\n', "one episode on each line"),
        (b"[1]\n", "Expected `object`"),
        (b'{"x":' + b"[" * 100_000 + b"\n", "line 1"),
        ('{"id": "é"}\n'.encode("utf-16"), "not UTF-8"),
    ],
    ids=range(6),
)
def test_what_is_not_a_trace(text, cause, make):
    TRACE.write_bytes(text)
    make(error=cause)


def test_untidy_files_change_nothing(good, make):
    write(TRACE, good)
    clean = make().id
    for line in good[::2]:
        line.update(answer=f" OPTION  {line['answer']}", comment={"any": "thing"})
    text = "\ufeff" + "\r\n\r\n  \r\n".join(map(json.dumps, good))
    TRACE.write_bytes(text.encode())
    assert make().id == clean


def test_rounded_probabilities_are_fine(good, make):
    for step in (step for line in good for step in line["steps"]):
        step["probs"] = [round(p, 2) for p in step["probs"]]
    write(TRACE, good)
    assert make().threshold() < 1


def test_a_short_episode_needs_a_reason_or_the_users_word(good, make):
    good[6]["steps"].pop()
    write(TRACE, good)
    vouched = make("--complete")
    make("--complete", "--budget", 5)
    good[6]["end"] = "Nothing_left_to_explore"
    write(TRACE, good)
    assert make().id == vouched.id
    make("--budget", 20, error="cut short at 12 of 20")


def test_unlabelled_and_broken_episodes_count_as_misses(good, make):
    del good[0]["answer"]
    good[1].update(steps=[], end="sensor failure")
    write(TRACE, good)
    profile = make()
    assert profile.scores[:2].tolist() == [math.inf] * 2
    assert {"1 unlabelled", "1 broken"} <= {note.split(" episodes")[0] for note in profile.notes}


def test_episodes_that_were_free_to_stop_never_calibrate(good, make):
    write(TRACE, good[:20])
    alone = make().threshold()
    write(TRACE, good[:20] + [line | {"enrolled": False} for line in good[20:]])
    assert make().threshold() == alone


def test_too_few_says_how_many(good, make):
    write(TRACE, good[:8])
    make(error="needs at least 9, and there are 8")
    write(TRACE, [line | {"group": index % 3} for index, line in enumerate(good)])
    make(error=["groups", "needs at least 9, and there are 3"])
    make("--coverage", 90, error="between 0 and 1")


def test_overlap_and_other_setups_are_refused(cli, make, good):
    write(TRACE, [line | {"group": line["id"], "setup": {"model": "a"}} for line in good])
    make()
    make("--fit", TRACE, error="also used for fitting")
    run = ("evaluate", TEST, "--profile", "p.json")
    write(TEST, [good[3] | {"setup": {"model": "a"}}])
    cli(*run, error=["test.jsonl, line 1: id: 'e3'", "calibration"])
    write(TEST, [good[3] | {"id": "new", "group": "E4 ", "setup": {"model": "a"}}])
    cli(*run, error="line 1: group: 'e4'")
    write(TEST, [good[3] | {"id": "new", "setup": {"model": "b"}}])
    cli(*run, error="model is 'b', not 'a'")
    assert json.loads(cli(*run, "--force", "--json"))["guarantee"] == "none"
    cli("evaluate", TEST, error="no shipped profile")


def test_a_trace_cannot_drive_the_terminal(cli, good):
    red = "\x1b[31m"
    write(TRACE, [line | {"kind": red, "setup": {red: red}} for line in good])
    write(TEST, [good[0] | {"id": red, "kind": red, "setup": {f"{red}other": red}}])
    said = cli("calibrate", TRACE, "--out", "p.json")
    said += cli("evaluate", TEST, "--profile", "p.json", "--force")
    said += cli("setups", TRACE, TEST)
    assert "[31mother" in said
    assert "\x1b" not in said


def test_evaluation_keeps_to_the_calibrated_budget(cli, make, good):
    write(TRACE, good)
    profile = make("--budget", 4)
    assert profile.predict(load(TEST)).steps.max() == 4
    make()
    cli("evaluate", TEST, "--profile", "p.json", "--budget", 4, error="cut short at 4 of 12")


def test_evaluation_takes_episodes_that_all_ran_out_early(cli, make, good):
    write(TRACE, good)
    make()
    write(
        TEST,
        [
            good[0]
            | {"id": "new", "steps": [{"probs": [0.25] * 4, "relevance": 0}], "end": "exhausted"}
        ],
    )
    result = json.loads(cli("evaluate", TEST, "--profile", "p.json", "--json"))
    assert (result["coverage"], result["efficiency"]) == (1, 0)
    assert result["accuracy_when_answered"] is None


def test_evaluation_claims_nothing_for_more_options_than_were_calibrated(cli, make, good, rng):
    write(TRACE, good)
    make()
    write(TEST, lines(camera(20, rng, options=8), "wide"))
    assert "(none): the profile was calibrated on 4 to 4" in cli(
        "evaluate", TEST, "--profile", "p.json"
    )


def test_a_trace_of_several_setups_is_listed_and_one_is_chosen(cli, make, good, rng):
    wide = [x | {"setup": {"site": "b"}, "budget": 1} for x in lines(camera(12, rng, 1, 8), "wide")]
    first = [line | {"setup": {"site": "a"}, "budget": 12} for line in good]
    write(TRACE, first[:10] + wide + first[10:])
    listed = cli("setups", TRACE)
    assert "Setup 1 (latest): 30 episodes" in listed and "Setup 2: 12 episodes" in listed
    assert "  site: b" in listed
    assert "using the latest, number 1" in cli("calibrate", TRACE, "--out", "latest.json")
    assert Profile.load("latest.json").setup == load(TRACE).setup == {"site": "a"}
    assert (make("--setup", 2).setup, make("--setup", 2).budget) == ({"site": "b"}, 1)
    make("--setup", 3, error="there is no setup 3")


def test_forced_evaluation_measures_every_setup_against_its_own_budget(cli, make, good):
    write(TRACE, good)
    make()
    sure, vague = {"probs": [1, 0]}, {"probs": [0.5, 0.5]}
    plain = {"options": ["a", "b"], "answer": "a"}
    episodes = [
        {"setup": {"site": "photograph"}, "budget": 1, "steps": [sure]},
        {"setup": {"site": "mesh"}, "budget": 40, "steps": [vague] + [sure] * 39},
        {"setup": {"site": "mesh"}, "budget": 4, "steps": [sure] * 4, "answer": "None of these"},
        {"budget": 4, "steps": [vague], "end": "exhausted"},
    ]
    write(TEST, [plain | line | {"id": f"new{n}"} for n, line in enumerate(episodes)])
    run = ("evaluate", TEST, "--profile", "p.json", "--force")
    result = json.loads(cli(*run, "--json"))
    assert (result["episodes"], result["setups"], result["guarantee"]) == (4, 4, "none")
    assert (result["answered_rightly"], result["coverage"]) == (2 / 4, 3 / 4)
    assert result["efficiency"] == pytest.approx((0 + 38 / 40 + 3 / 4 + 0) / 4)
    assert cli(*run).splitlines()[1].split()[:3] == ["answered", "rightly", "50.0%"]


def test_marks_are_kept_and_shown_and_change_no_calibration(cli, make, good):
    write(TRACE, good)
    before = make().id
    cli("mark", "right", TRACE, "--episode", "e3")
    cli("mark", "right", TRACE)
    assert "Marked e29 wrong. Users have marked 1 right and 1 wrong" in cli("mark", "Wrong", TRACE)
    cli("mark", "wrong", TRACE, "--episode", "absent", error="no finished episode")
    assert make().id == before
    assert "1 right and 1 wrong" in cli("setups", TRACE)


@pytest.mark.parametrize("kept", [1, 20, 500, -2])
def test_a_torn_last_line_is_reported_and_the_rest_is_kept(kept, good, caplog):
    torn = json.dumps(good[-1]).encode()[:kept]
    TRACE.write_bytes(write(TRACE, good[:-1]).read_bytes() + torn)
    assert len(load(TRACE)) == 29
    assert "line 30: torn" in caplog.text
    traces.append(TRACE, Record(id="next", options=["a", "b"], steps=[Step([1, 0])]))
    assert [record.id for _, record in traces.read(TRACE)][-2:] == ["e28", "next"]
    assert Path("t.jsonl.torn").read_bytes() == torn + b"\n"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text[:200], "broken profile p.json"),
        (lambda text: "[]", "broken profile p.json"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "version 3 is newer"),
        (lambda text: text.replace('"budget": 12', '"budget": 30'), "edited or damaged"),
        (lambda text: text.replace('"threshold": 0.', '"threshold": 0.1'), "edited or damaged"),
        (lambda text: text.replace('"scores": [', '"scores": ["x",'), "broken profile"),
        (lambda text: text.replace('"replay"', '"magic"'), "method"),
    ],
)
def test_a_broken_profile(spoil, cause, cli, make, good):
    write(TRACE, good)
    make()
    Path("p.json").write_text(spoil(Path("p.json").read_text()))
    cli("evaluate", TEST, "--profile", "p.json", error=cause)


def test_a_reformatted_profile_still_opens(make, good):
    write(TRACE, [line | {"setup": {"z": 1, "a": 2}} for line in good])
    profile = make()
    text = json.dumps(json.loads(Path("p.json").read_text()), indent=4, sort_keys=True)
    Path("p.json").write_text(text, "utf-8-sig", newline="\r\n")
    assert Profile.load("p.json").id == profile.id


def test_nothing_is_overwritten_unasked(cli, make, good):
    write(TRACE, good)
    make()
    cli("calibrate", TRACE, "--out", "p.json", error="--overwrite")
    cli("calibrate", TRACE, "--out", TRACE, "--overwrite", error="is one of the traces")
    cli("calibrate", "absent.jsonl", "--out", "q.json", error="absent.jsonl: No such file")


def test_labelling_in_the_terminal_keeps_the_rest_of_the_file(good):
    for line in good[:3]:
        line.update(answer=None, mine={"kept": 1})
    good[2]["options"] = ["4", "3", "2", "1"]
    before = write(TRACE, good).read_text().splitlines()
    command = [sys.executable, "-m", "cr_ros", "label", TRACE]
    said = subprocess.run(command, input="mauve\n2\n\n1\n", text=True, capture_output=True).stdout
    assert "not one of the options" in said and "Labelled 2 of 3" in said
    after = TRACE.read_text().splitlines()
    assert [json.loads(line)["answer"] for line in after[:3]] == ["option 1", None, "1"]
    assert json.loads(after[0])["mine"] == {"kept": 1}
    assert after[3:] == before[3:]


def test_labelling_shows_the_saved_views(good):
    write(TRACE, [good[0] | {"answer": None}])
    Image.new("RGB", (64, 48), "blue").save(view := io.BytesIO(), "jpeg")
    Views(TRACE, "e0").save(1, Snapshot(view.getvalue()))
    command, pipe = [sys.executable, "-m", "cr_ros", "label", TRACE], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        line = next(line for line in process.stdout if "views: " in line)
        sheet = Image.open(line.strip().partition("file://")[2])
        assert sheet.getpixel((100, 100)) == pytest.approx((0, 0, 255), abs=8)
        process.communicate("1\n")


def test_compare_prints_the_papers_tables(cli, rng):
    write(TRACE, lines(camera(160, rng)))
    text = cli("compare", TRACE, "--splits", 4)
    assert all(word in text for word in ("Table 2", "Table 3", "Table 4", "magl-d", "±", "pac"))
    table = next(iter(json.loads(cli("compare", TRACE, "--splits", 8, "--json")).values()))
    for row in table:
        assert row["coverage"] > row["target"] - 0.15
        # The accumulated score keeps the likeliest option, which alone may cover more than asked.
        assert row["coverage"] < row["target"] + 0.15 or row["score"] == "accumulated"
        assert 0 < row["coverage_se"] < 0.08


@pytest.mark.parametrize("options", [{}, {"score": "learned"}, {"guarantee": "pac"}])
def test_a_comparison_over_targets_gives_what_each_gives_alone(rng, options):
    write(TRACE, lines(camera(36, rng)))
    together = Comparison(load(TRACE), 3).over((0.7, 0.95, 0.8), **options)
    assert together[0.95] is None and together[0.7] is not None
    for target, values in together.items():
        np.testing.assert_equal(values, Comparison(load(TRACE), 3)[Recipe(target, **options)])


@pytest.mark.parametrize(
    ("name", "sources"),
    [
        ("eqa_sim", ["eqa_sim_calibration"]),
        ("eqa_sim_surveyed", ["eqa_sim_surveyed"]),
        ("mediq", ["mediq_calibration", "mediq_test"]),
        ("mediq_bfloat16", ["mediq_test_bfloat16"]),
        ("twenty_questions", ["twenty_questions_calibration"]),
    ],
)
def test_a_shipped_profile_is_what_the_shipped_traces_give(cli, name, sources):
    cli("calibrate", *(TRACES / f"{source}.jsonl.gz" for source in sources), "--out", "p.json")
    assert Profile.load("p.json").id == Profile.load(config_folder() / f"profiles/{name}.json").id


@pytest.mark.parametrize(
    ("trace", "guarantee"),
    [
        ("eqa_sim_test", "marginal"),
        ("twenty_questions_test", "marginal"),
        ("twenty_questions_test_bfloat16", "none"),
    ],
)
def test_evaluate_finds_the_shipped_profile(cli, trace, guarantee):
    result = json.loads(cli("evaluate", TRACES / f"{trace}.jsonl.gz", "--json"))
    assert result["guarantee"] == guarantee


def test_the_library_needs_neither_ros_nor_torch():
    code = "import sys, cr_ros.conformal; print({'rclpy', 'torch', 'numba'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
