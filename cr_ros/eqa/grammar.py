"""Checks on what a language model made of a question, by the grammar of plain English.

A small model changes meanings, makes up places and misnames kinds.
"""

import itertools
import re

from cr_ros import vocabulary
from cr_ros.question import normal_form

_LONGEST_NAME_WORDS = 3


def mentions(text: str, phrase: str) -> bool:
    """Whether the phrase's last word is in the text, in the singular or the plural."""
    stems = [word.removesuffix("s") for word in vocabulary.words(phrase)[-1:]]
    return any(word.startswith(tuple(stems)) for word in vocabulary.words(text))


def is_one_question(text: str) -> bool:
    return text.endswith("?") and not re.search(r"[.!?:] ", text)


def last_question(text: str) -> str:
    """The last sentence that asks something; else the whole text."""
    questions: list[str] = re.findall(r"[^.!?]+\?", text)
    return questions[-1].strip() if questions else text


def is_faithful(plain: str, text: str) -> bool:
    """Whether a rewriting of the text is one question that counts the same, and adds nothing."""
    words = vocabulary.words(plain)
    if not words or not is_one_question(plain):
        return False
    counted = _counted(last_question(text))
    if counted and not any(mentions(plain, word) for word in counted):
        return False
    usual = _function_words() | set(states(plain))
    content = [word for word in words if word not in usual]
    new = [word for word in content if not mentions(text, word)]
    is_translated = len(usual & set(vocabulary.words(text))) < 2 and 2 * len(new) >= len(content)
    return not new or is_translated or words[-1] in vocabulary.opposites()


def states(text: str) -> list[str]:
    """The words such as "open" in it. "On" is left out, as it mostly tells a place."""
    known = vocabulary.opposites().keys() - {"on", "up", "down", "made"}
    return [word for word in vocabulary.words(text) if word in known]


def asks_of_state(plain: str, subject: str, about: str) -> bool:
    """Of a question for yes or no. `about` is the model's word for what it asks about."""
    words = vocabulary.words(plain)
    if not words or "there" in words[:2]:
        return False
    # The last word may be no part of the place, as in "Is the box in the hall open?".
    rest = {*re.sub(_place_pattern(), "", " ".join(words)).split(), words[-1]}
    rest -= set(vocabulary.words(subject))
    if rest & vocabulary.opposites().keys() or vocabulary.words(about)[:1] == words[-1:]:
        return True
    return not places(plain) and not mentions(f"{subject} there", plain)


def places(plain: str) -> list[str]:
    """Of "Is there a pen on the desk in the study?": the desk and the study."""
    return [place.strip() for place in re.findall(_place_pattern(), normal_form(plain))]


def things(plain: str) -> list[str]:
    """The runs of words that could name something to look for, in their order."""
    function_words = _function_words()
    marked = ("|" if word in function_words else word for word in vocabulary.words(plain))
    runs = (" ".join(run.split()[-_LONGEST_NAME_WORDS:]) for run in " ".join(marked).split("|"))
    return [run for run in runs if is_a_thing(run)]


def is_a_thing(name: str) -> bool:
    """A kitchen counter is. A blue bedroom is not, and nor is a corner or a colour."""
    if not name or name.split()[-1] in vocabulary.listed("vague"):
        return False
    return not vocabulary.ends_in("rooms", name) and not vocabulary.meaning("colours", name)


def without_room(subject: str) -> str:
    """A "living room lamp" looks like any other."""
    words = subject.split()
    for length in (2, 1):
        if words[length:] and vocabulary.meaning("rooms", " ".join(words[:length])):
            return " ".join(words[length:])
    return subject


def _counted(question: str) -> list[str]:
    """Of "How many wine bottles are there?": wine and bottles."""
    rest = vocabulary.words(normal_form(question).partition("how many ")[2])
    function_words = _function_words()
    return list(itertools.takewhile(lambda word: word not in function_words, rest))


def _function_words() -> set[str]:
    lists = ("small", "links", "asking", "prepositions")
    return {word for name in lists for entry in vocabulary.listed(name) for word in entry.split()}


def _place_pattern() -> str:
    """Such as "on the kitchen counter"."""
    prepositions = "|".join(vocabulary.listed("prepositions"))
    ends = "|".join((prepositions, *vocabulary.listed("links")))
    name = rf"(?: (?!(?:{ends})\b)[\w'-]+){{1,{_LONGEST_NAME_WORDS}}}"
    return rf"\b(?:{prepositions}) (?:the|an?|my|our)({name})"
