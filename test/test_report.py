"""The report: a page for any trace, and that page in a real browser."""

import io
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from conftest import TRACES
from generators import camera, lines, write
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from cr_ros.conformal import Profile, evaluate, load
from cr_ros.conformal.views import Snapshot, Views

HOSTILE = '</script><img src=x onerror="document.title=1"><b>{script}</b><!--'
DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 375, "height": 667}
PATIENCE_MS = 120_000


@pytest.fixture(scope="module")
def browser():
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    found = next(filter(None, map(shutil.which, names)), None)
    assert found, "these tests need Chromium: sudo apt-get install chromium, or set CHROMIUM"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


@pytest.fixture
def show(browser, cli):
    page = browser.new_page(viewport=DESKTOP)
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or problems.append(r.url))

    def run(*words, trace="t.jsonl"):
        cli("report", trace, "--out", "r.html", "--overwrite", *words)
        page.goto(Path("r.html").resolve().as_uri())
        page.wait_for_selector(".player")
        assert not re.search("NaN|undefined|null", page.inner_text("main"))
        return page

    yield run
    assert not problems
    page.close()


@pytest.fixture
def profile(cli, rng):
    cli("calibrate", write(Path("c.jsonl"), lines(camera(100, rng), "c")), "--out", "p.json")
    return Profile.load("p.json")


def picture(width, height, kind):
    Image.new("RGB", (width, height)).save(file := io.BytesIO(), kind)
    return file.getvalue()


def fits_its_width(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def sections(cli, episodes, *words):
    """The figures of a page, as they go into it."""
    cli("report", write(Path("t.jsonl"), episodes), "--out", "r.html", "--overwrite", *words)
    data = re.search('type="application/json">(.*?)</script>', Path("r.html").read_text())
    return json.loads(data[1])["sections"]


def test_the_page_gives_the_figures_and_marks_the_profiles_curve(show, profile, rng):
    episodes = [line | {"kind": "ab"[i % 2]} for i, line in enumerate(lines(camera(60, rng)))]
    coverage = evaluate(load(write(Path("t.jsonl"), episodes)), profile).coverage.value
    page = show("--profile", "p.json")

    assert page.inner_text("[data-figure=coverage] b") == f"{coverage:.0%}"
    assert f"Coverage is {coverage:.1%}, against a target of 90%" in page.inner_text("#verdict")
    accuracy = page.locator(".plot", has_text="Accuracy against target")
    assert accuracy.locator("g.own").count() == 1
    assert accuracy.locator(".key b").inner_text() == "replay (this profile)"
    assert page.locator("#kinds td:first-child").all_inner_texts() == ["a", "b", "all"]
    for size in (DESKTOP, {"width": 1081, "height": 800}, PHONE):
        page.set_viewport_size(size)
        last_cell = page.locator("#kinds td").last.bounding_box()
        assert fits_its_width(page) and last_cell["x"] + last_cell["width"] <= size["width"]


def test_any_episode_is_found_by_outcome_and_stepped_through(show, profile, rng):
    trace = write(Path("t.jsonl"), lines(camera(120, rng)))
    episodes = load(trace)
    outcomes = profile.predict(episodes)
    missed = ~outcomes.sets[range(120), episodes.answers]
    row = int((missed & (outcomes.steps > 2)).nonzero()[0][-1])
    assert row > 50
    for step in (1, 2):
        snapshot = Snapshot(picture(10 * step, 8, "jpeg"), picture(50, 20 * step**3, "png"))
        Views(trace, f"e{row}").save(step, snapshot)
    page = show("--profile", "p.json")

    page.click("[data-outcome=miss]")
    expect(page.locator(".rows .badge")).to_have_text(["✗ Miss"] * missed.sum())
    first = page.get_attribute(".rows a", "data-episode")
    page.click(f".rows [data-episode=e{row}]")
    expect(page.locator(".player")).to_have_attribute("data-episode", f"e{row}")
    assert page.locator(".option.kept").count() == outcomes.sets[row].sum()
    assert "Ended because" in page.inner_text(".ending")

    page.get_by_label("First step").click()
    expect(page.locator(".view img")).to_have_js_property("naturalWidth", 10)
    place = page.get_by_label("Next step").bounding_box()
    page.get_by_label("Next step").click()
    expect(page.locator(".map img")).to_have_js_property("naturalHeight", 160)
    assert page.get_by_label("Next step").bounding_box() == place
    assert page.inner_text(".position") == f"step 2 of {outcomes.steps[row]}"
    assert "frontier" in page.inner_text(".map .key")
    assert page.locator(".player .guarantee").count() == 0  # It is about the final set.

    page.go_back()
    expect(page.locator(".player")).to_have_attribute("data-episode", first)
    assert page.get_attribute(".rows [aria-current=true]", "data-episode") == first


def test_a_shipped_game_shows_its_words_and_its_set_on_a_phone(show):
    page = show("--replays", 30, trace=TRACES / "twenty_questions_test.jsonl.gz")
    page.set_viewport_size(PHONE)
    page.click("[data-outcome=right]")
    page.click(".rows [data-episode=game-200000]")
    expect(page.locator(".conclusion")).to_have_text("Answer: microscope")
    expect(page.locator(".set")).to_be_in_viewport(ratio=1)
    expect(page.get_by_label("Next step")).to_be_in_viewport()
    assert page.inner_text(".said li") == "Is it edible? No"
    assert "30 of the 200 episodes are listed" in page.inner_text("#left-out")
    assert page.inner_text("[data-outcome=miss]") == "✗ Miss (21)"
    assert page.inner_text("#verdict b") == "Below the target, but within chance"
    assert fits_its_width(page)


def test_html_in_a_trace_stays_text(show, rng):
    episodes = list(lines(camera(40, rng), HOSTILE))
    for line in episodes:
        line.update(question=HOSTILE, kind=HOSTILE, setup={HOSTILE: HOSTILE})
        line["options"][0] = line["steps"][0]["text"] = HOSTILE
    write(Path("t.jsonl"), episodes)
    page = show()
    page.locator(".rows a").nth(1).click()
    expect(page.locator(".player")).to_have_attribute("data-episode", f"{HOSTILE}1")
    for selector in (".player h3", ".said li", ".rows .question", "#kinds td"):
        assert page.locator(selector).first.inner_text() == HOSTILE
    assert (page.title(), page.locator("img").count()) == ("cr_ros report", 0)
    assert "tested on the other 20" in page.inner_text("#origin")


def test_each_setup_of_an_untidy_trace_has_its_section(show, rng):
    unlabelled = [x | {"answer": None, "setup": {"model": "a"}} for x in lines(camera(5, rng), "u")]
    unlabelled[0] |= {"steps": [], "end": "sensor failure"}
    write(Path("t.jsonl"), [*unlabelled, *lines(camera(20, rng))])
    page = show()
    expect(page.locator(".rows a")).to_have_count(20)
    page.select_option("#which", label="Setup 1, 5 episodes: differs in model")
    expect(page.locator(".rows .badge")).to_have_text(["! Broken", *["? Unlabelled"] * 4])
    expect(page.locator(".ending")).to_contain_text("the camera failed")
    assert page.inner_text("#verdict b") == "No verdict"
    assert page.get_attribute("#promise p", "data-guarantee") == "uncalibrated"
    assert page.locator("#headline div, .plot").count() == 0


@pytest.mark.parametrize("count", [1, 2, 4, 5, 9, 12, 18])
def test_a_small_trace_gets_a_page(count, cli, rng):
    (section,) = sections(cli, lines(camera(count, rng, steps=3)))
    assert len(section["replays"]) == count
    assert ("coverage" in section["metrics"]["estimates"]) == (count == 18)
    assert "best_guess_accuracy" in section["metrics"]["estimates"]


def test_without_labels_only_the_figures_that_need_none_are_given(cli, profile, rng):
    episodes = [line | {"answer": None} for line in lines(camera(10, rng))]
    (section,) = sections(cli, episodes, "--profile", "p.json")
    assert {*section["metrics"]["estimates"]} == {"answered", "specificity", "efficiency", "empty"}
    assert (section["guarantee"], section["verdict"]["title"]) == ("none", "No verdict")


def test_episodes_that_were_cut_short_count_as_misses(cli, profile, rng):
    episodes = list(lines(camera(10, rng, skill=9)))
    for line in episodes[:6]:
        line["steps"] = [{"probs": [0.25] * 4, "relevance": 0.1}]
    (section,) = sections(cli, episodes, "--profile", "p.json")
    endings = [(replay["outcome"], replay["ending"]) for replay in section["replays"][:6]]
    assert endings == [("broken", "cut short")] * 6
    assert section["metrics"]["estimates"]["coverage"][0] <= 0.4
    assert section["guarantee"] == "none"


def test_the_episodes_that_made_a_profile_are_replayed_but_not_measured(cli, profile, rng):
    used = [json.loads(line) for line in Path("c.jsonl").read_text().splitlines()[:3]]
    (section,) = sections(cli, used, "--profile", "p.json")
    assert (section["metrics"], section["guarantee"], len(section["replays"])) == (None, "none", 3)

    (section,) = sections(cli, [*used, *lines(camera(2, rng, skill=9))], "--profile", "p.json")
    assert section["metrics"]["episodes"] == 2
    claims = [replay.get("guarantee", "none") for replay in section["replays"]]
    assert claims == ["none"] * 3 + ["marginal"] * 2


def test_a_profile_of_another_setup_measures_only_by_force(cli, profile, rng):
    episodes = [line | {"setup": {"model": "other"}} for line in lines(camera(3, rng))]
    (section,) = sections(cli, episodes, "--profile", "p.json")
    assert section["guarantee"] == "uncalibrated" and "--force" in section["promise"]
    (section,) = sections(cli, episodes, "--profile", "p.json", "--force")
    assert section["guarantee"] == "none" and "coverage" in section["metrics"]["estimates"]
