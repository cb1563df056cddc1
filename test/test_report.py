"""The report, in a real browser."""

import io
import os
import shutil
from pathlib import Path

import pytest
from generators import camera, lines, write
from PIL import Image
from playwright.sync_api import sync_playwright

from cr_ros.conformal import Profile, evaluate, load
from cr_ros.conformal.views import Snapshot, Views

HOSTILE = '</script><img src=x onerror="document.title=1"><b>{script}</b><!--'


@pytest.fixture(scope="module")
def browser():
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    found = next(filter(None, map(shutil.which, names)), None)
    assert found, "these tests need Chromium: sudo apt-get install chromium, or set CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


@pytest.fixture
def show(browser, cli):
    page, problems = browser.new_page(), []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or problems.append(r.url))

    def run(*words):
        cli("report", "t.jsonl", "--out", "r.html", *words)
        page.goto(Path("r.html").resolve().as_uri())
        return page

    yield run
    assert not problems
    page.close()


def test_the_page_shows_the_results_and_steps_through_episodes(show, cli, rng):
    cli("calibrate", write(Path("c.jsonl"), lines(camera(100, rng), "c")), "--out", "p.json")
    episodes = [line | {"kind": "ab"[i % 2]} for i, line in enumerate(lines(camera(60, rng)))]
    trace, profile = write(Path("t.jsonl"), episodes), Profile.load("p.json")
    stops = profile.predict(load(trace)).steps
    row = int((stops > 2).argmax())
    for step in (1, 2):
        Image.new("RGB", (10 * step, 8)).save(picture := io.BytesIO(), "jpeg")
        Views(trace, f"e{row}").save(step, Snapshot(picture.getvalue()))
    page = show("--profile", "p.json")

    coverage = evaluate(load(trace), profile).coverage.value
    assert page.locator("#headline b").first.inner_text() == f"{coverage:.0%}"
    assert page.locator("figure svg").count() == 6
    assert "NaN" not in page.locator("body").inner_html().partition("<script")[0]
    assert page.locator("#kinds td:first-child").all_inner_texts() == ["a", "b", "all"]
    page.select_option("#episode", index=row)
    page.click("#next")
    assert page.inner_text("#position").startswith(f"step 2 of {stops[row]}")
    page.wait_for_selector("#view img")
    assert (
        page.locator("#view img").evaluate("image => image.decode().then(() => image.naturalWidth)")
        == 20
    )
    page.fill("#step", str(stops[row]))
    assert page.locator(".option.kept").count() == profile.predict(load(trace)).sets[row].sum()
    assert "nswer" in page.inner_text("#verdict")


def test_html_in_a_trace_stays_text(show, rng):
    episodes = list(lines(camera(40, rng), HOSTILE))
    for line in episodes:
        line.update(question=HOSTILE, kind=HOSTILE, setup={HOSTILE: HOSTILE})
        line["options"][0] = line["steps"][0]["text"] = HOSTILE
    write(Path("t.jsonl"), episodes)
    page = show()
    for selector in ("#question", "#view li", "#kinds td"):
        assert page.locator(selector).first.inner_text() == HOSTILE
    assert (page.title(), page.locator("img").count()) == ("cr_ros report", 0)
    assert "tested on the other 20" in page.inner_text("#origin")


def test_one_episode_under_a_profile(show, cli, rng):
    cli("calibrate", write(Path("c.jsonl"), lines(camera(20, rng), "c")), "--out", "p.json")
    write(Path("t.jsonl"), lines(camera(1, rng)))
    assert "Not available: too few" in show("--profile", "p.json").inner_text("#splits")
