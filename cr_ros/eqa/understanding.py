"""Understands a question with a language model, which is shown a few examples."""

import re
import tomllib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cr_ros import vocabulary
from cr_ros.digests import digest
from cr_ros.eqa import answers, grammar
from cr_ros.eqa.query import Kind, Query
from cr_ros.models.llm import Llm, ModelError, Prompt
from cr_ros.question import NONE_OF_THESE, Question, normal_form
from cr_ros.question_kinds import kind_of
from cr_ros.share import data_folder

_TASK = (
    "Put each question about a home in plain English. Then name the thing to find, and say what "
    "the question asks about."
)
_FIELDS = ("Question", "Plain", "Find", "About")
_LIKELIEST = "{question} Give the likeliest answer in a word or two."
_MOST_TOKENS = 28
_LONGEST_SUBJECT_WORDS = 6
_MOST_PROPOSED = 20
_POLAR = [Kind.EXISTENCE, Kind.STATE]
# From the calibrator's names for the kinds of question.
_KINDS = {
    "colour": [Kind.COLOUR],
    "count": [Kind.NUMBER],
    "location": [Kind.PLACE],
    "identification": [Kind.OBJECT],
    "existence": _POLAR,
    "state": _POLAR,
}


class _Reading(NamedTuple):
    plain: str
    kind: Kind
    subject: str


class ModelInterpreter:
    """An `Interpreter`."""

    def __init__(self, llm: Llm) -> None:
        text = (data_folder() / "understanding.toml").read_text("utf-8")
        self._examples = "".join(f"{_filled(row)}\n\n" for row in tomllib.loads(text)["examples"])
        self._llm = llm
        self._session = llm.session()
        # The session keeps the examples, so that no question waits for them to be read.
        self._write([""], 1)
        wording = digest(_TASK, _LIKELIEST, self._examples, vocabulary.tables())
        self.setup = f"{llm.name} {llm.revision}, {wording}"
        self.precision = llm.precision

    def __call__(self, question: Question) -> Query:
        text = " ".join(question.text.split())
        given = answers.without_none(question.options)
        gists = answers.gists(given) if given else []
        reading = self._read(text, answers.possible_kinds(given))
        is_open = not given
        if is_open:
            given = gists = list(self._propose(reading))
        options = list(given if is_open else question.options)
        is_polar = sorted(gists) == sorted(answers.YES_AND_NO)
        is_exhaustive = is_polar or (reading.kind is Kind.STATE and len(gists) == 2)
        if not is_exhaustive and len(options) == len(given):
            options.append(NONE_OF_THESE)
        if is_polar and reading.kind is Kind.STATE:
            gists = answers.as_states(gists, reading.plain)
        if reading.kind is Kind.COLOUR:
            gists = answers.as_usual_colours(gists)
        gist_of = dict(zip(given, gists, strict=True))
        near, room = _near_and_room(reading, text)
        return Query(
            text=question.text,
            options=tuple(options),
            kind=reading.kind,
            plain=reading.plain,
            subject=reading.subject,
            near=near,
            room=room,
            answers=tuple(gist_of.get(option, "") for option in options),
            others=answers.others(reading.kind, gists),
            proposed=is_open,
        )

    def _read(self, text: str, possible: list[Kind]) -> _Reading:
        plain = self._plain(text, possible)
        found = self._write([text, plain], _MOST_TOKENS // 3)
        kind = self._kind(text, plain, found, possible)
        subject = _subject(found, plain, text, kind)
        lost_states = [] if grammar.states(plain) else grammar.states(grammar.last_question(text))
        if kind is Kind.EXISTENCE and subject and lost_states and "there" not in plain:
            return _Reading(f"Is the {subject} {lost_states[-1]}?", Kind.STATE, subject)
        if kind is Kind.EXISTENCE and subject in grammar.places(plain):
            kind = Kind.STATE  # To have found the place is no answer, so the VLM is asked there.
        # What something is may hang on details that the plain words leave out.
        if (
            kind is Kind.OBJECT
            and grammar.is_one_question(text)
            and grammar.mentions(text, subject)
        ):
            plain = text
        return _Reading(plain, kind, subject)

    def _plain(self, text: str, possible: list[Kind]) -> str:
        """The question in plain English, or as it stands if the model can't be trusted with it."""
        plain = self._write([text], _MOST_TOKENS)
        is_about_being_there = possible == _POLAR and not grammar.states(
            grammar.last_question(text)
        )
        if is_about_being_there and not grammar.is_faithful(plain, text):
            plain = f"Is there {self._write([text], _MOST_TOKENS, ' Is there')}"
        return plain if grammar.is_faithful(plain, text) else text

    def _kind(self, text: str, plain: str, found: str, possible: list[Kind]) -> Kind:
        """By the options; then by the plain question's form; and then by the model's word."""
        by_form = _KINDS.get(kind_of(grammar.last_question(plain), ()), possible)
        kinds = [kind for kind in possible if kind in by_form] or possible
        if len(kinds) == 1:
            return kinds[0]
        about = normal_form(self._write([text, plain, found], 3))
        if kinds == _POLAR:
            return Kind.STATE if grammar.asks_of_state(plain, found, about) else Kind.EXISTENCE
        return Kind(about) if about in kinds else Kind.OBJECT

    def _write(self, fields: Sequence[str], most_tokens: int, beginning: str = "") -> str:
        """The model's text for the next field."""
        reply = f"{self._examples}{_filled(fields)}\n{_FIELDS[len(fields)]}:{beginning}"
        (line,) = self._session.write([Prompt(_TASK, reply=reply)], most_tokens)
        return line

    def _propose(self, reading: _Reading) -> Sequence[str]:
        if reading.kind in answers.TOPICS:
            return vocabulary.usual(answers.TOPICS[reading.kind])
        if reading.kind is Kind.OBJECT:
            return self._likeliest_replies(reading.plain)
        either = answers.alternatives(reading.plain) if reading.kind is Kind.STATE else ()
        return either or answers.YES_AND_NO

    def _likeliest_replies(self, plain: str) -> list[str]:
        things = vocabulary.listed("things")
        prompt = Prompt(_LIKELIEST.format(question=plain), things, "Answer: the")
        session = self._llm.session()
        try:
            (chances,) = session.probabilities([prompt])
        except ModelError:  # A server lists too few tokens to rank them, so its replies are drawn.
            draws = [prompt._replace(choices=(), seed=n + 1) for n in range(_MOST_PROPOSED)]
            replies = {vocabulary.bare(reply) for reply in session.write(draws, 4)}
            return sorted(replies - {"", NONE_OF_THESE})
        return sorted(things[n] for n in np.argsort(-chances, kind="stable")[:_MOST_PROPOSED])


def _filled(fields: Sequence[str]) -> str:
    return "\n".join(f"{name}: {field}" for name, field in zip(_FIELDS, fields, strict=False))


def _subject(found: str, plain: str, text: str, kind: Kind) -> str:
    """The model's thing to find, if the question bears it out."""
    subject = grammar.without_room(vocabulary.bare(found))
    named = grammar.things(plain)
    if len(subject.split()) > _LONGEST_SUBJECT_WORDS:
        return ""
    if not grammar.mentions(f"{text} {plain}", subject):
        return ""
    if kind is not Kind.COLOUR and not grammar.is_a_thing(subject):
        return named[-1] if named and kind is Kind.OBJECT else subject
    # In "Is there paper on the printer?", to have found the printer is no answer.
    is_the_place = any(grammar.mentions(place, subject) for place in grammar.places(plain))
    is_first = not named or grammar.mentions(named[0], subject)
    opens_with_it = normal_form(plain).startswith(("is there", "are there", "how many"))
    return named[0] if opens_with_it and is_the_place and not is_first else subject


def _near_and_room(reading: _Reading, text: str) -> tuple[str, str]:
    subject = reading.subject
    if not subject:
        return "", ""
    # In another language, only the model's own translation can bear a place out.
    source = text if grammar.mentions(text, subject) else reading.plain
    sentences = [part for part in re.split(r"[.!?:]", source) if grammar.mentions(part, subject)]
    places = [place for place in grammar.places(reading.plain) if grammar.mentions(source, place)]
    # The model may have left some out. If it kept the room, what else names a room adds nothing.
    as_asked = grammar.places(". ".join(sentences))
    places += [place for place in as_asked if not (places and vocabulary.named("rooms", place))]
    furniture = [place for place in places if grammar.is_a_thing(place) and subject not in place]
    near = furniture[0] if furniture and reading.kind is not Kind.STATE else ""
    rooms = vocabulary.named("rooms", " ".join([*sentences, *places]))
    return near, rooms[0] if len(rooms) == 1 else ""
