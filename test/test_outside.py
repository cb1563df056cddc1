"""The outside benchmark's question files, and the options that are drawn for DAQUAR."""

import re
from collections import Counter
from pathlib import Path

import daquar
import pytest
from outside_sets import PARTS, QUESTIONS, read_questions

NONE_OF_THESE = "none of these"
KINDS = {"existence", "identification", "colour", "state", "location", "count"}
DAQUAR = Path(__file__).parents[2] / "shared/data/daquar"

each_file = pytest.mark.parametrize(
    "path", sorted(QUESTIONS.glob("*.jsonl")), ids=lambda path: path.stem
)
needs_daquar = pytest.mark.skipif(not DAQUAR.is_dir(), reason="DAQUAR is not beside this checkout")


def first_word(text):
    return re.split(r"\W", text.lower())[0]


def in_half(questions, half):
    return [question for question in questions if question["half"] == half]


@each_file
def test_a_file_has_two_equal_halves_and_other_questions_to_calibrate_on(path):
    questions = read_questions(path)
    counts = [30, 30, 30] if path.stem == "lounge" else [15, 15, 10]
    assert [len(in_half(questions, part)) for part in PARTS] == counts
    assert len({question["question"] for question in questions}) == len(questions) == sum(counts)


@each_file
def test_an_answer_is_an_option_or_none_of_these(path):
    for question in read_questions(path):
        options = question["options"]
        assert set(question) == {"question", "options", "answer", "kind", "half"}
        assert question["kind"] in KINDS
        assert 2 <= len(options) <= 4
        assert len(set(options)) == len(options)
        assert NONE_OF_THESE not in map(str.lower, options)
        assert question["answer"] in [*options, NONE_OF_THESE]


@each_file
def test_one_answer_in_ten_is_none_of_these(path):
    questions = read_questions(path)
    unlisted = [question for question in questions if question["answer"] == NONE_OF_THESE]
    assert len(unlisted) == len(questions) // 10
    assert abs(len(in_half(unlisted, "development")) - len(in_half(unlisted, "test"))) <= 1
    for question in unlisted:
        assert "yes" not in map(first_word, question["options"])


@each_file
@pytest.mark.parametrize("half", PARTS)
def test_yes_and_no_are_balanced(path, half):
    questions = in_half(read_questions(path), half)
    answers = Counter(first_word(question["answer"]) for question in questions)
    assert abs(answers["yes"] - answers["no"]) <= 2


@needs_daquar
def test_daquar_halves_share_no_image():
    questions = daquar.questions(DAQUAR)
    development = {question["image"] for question in in_half(questions, "development")}
    test = {question["image"] for question in in_half(questions, "test")}
    assert min(len(development), len(test)) > 120
    assert development.isdisjoint(test)
    assert all(Path(image).is_file() for image in development | test)
    assert max(Counter(question["image"] for question in questions).values()) == 2


@needs_daquar
def test_daquar_questions_have_four_distinct_options():
    questions = daquar.questions(DAQUAR)
    for question in questions:
        assert len(question["options"]) == len(set(question["options"])) == 4
        assert question["answer"] in [*question["options"], NONE_OF_THESE]
    answers = Counter(question["answer"] for question in questions)
    assert answers[NONE_OF_THESE] / len(questions) == pytest.approx(0.1, abs=0.03)


@needs_daquar
def test_the_daquar_draw_is_repeatable():
    assert daquar.questions(DAQUAR) == daquar.questions(DAQUAR)
