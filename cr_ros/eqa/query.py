"""A question, understood once: what to find, where, and what kind of answer is wanted."""

import enum
import math
from typing import Protocol

import msgspec
import numpy as np

from cr_ros import vocabulary
from cr_ros.geometry import Array
from cr_ros.question import Question

CAPTION = "a photo of a {}."

_NONE_FITS = 0.1  # How likely it is beforehand that no option is true.
_MOST_LANDMARKS = 6


class Kind(enum.StrEnum):
    """Of answer."""

    EXISTENCE = "existence"  # Whether the subject is there.
    STATE = "state"
    COLOUR = "color"
    NUMBER = "number"
    PLACE = "place"
    OBJECT = "object"  # Anything else, such as what stands on the subject.


class Query(msgspec.Struct, frozen=True, kw_only=True):
    text: str  # As it was asked.
    options: tuple[str, ...]  # The asker's or the robot's, with `none of these` where it applies.
    kind: Kind = Kind.OBJECT
    plain: str = ""  # The question in plain English.
    subject: str = ""  # The thing to find. If it is empty, the question itself steers the search.
    near: str = ""  # What the question says that the subject is on or beside.
    room: str = ""
    # Each option in a word or a few, as a reply to `plain`. `none of these` has an empty one.
    answers: tuple[str, ...] = ()
    others: tuple[str, ...] = ()  # Replies that no option gives. They speak for `none of these`.
    proposed: bool = False  # The options are the robot's own.

    @property
    def setup(self) -> dict[str, str]:
        """Its own options are harder to tell apart, so they need a threshold of their own."""
        return {"options": "proposed by the robot"} if self.proposed else {}

    @property
    def is_polar(self) -> bool:
        return sorted(self.replies) == ["no", "yes"]

    @property
    def is_a_hunt(self) -> bool:
        """Whether the subject is sought for its own sake, with no furniture to lead to it."""
        return self.kind in (Kind.PLACE, Kind.EXISTENCE) and not self.near

    @property
    def replies(self) -> tuple[str, ...]:
        """Those that the options give, and then the others."""
        return (*filter(None, self.answers), *self.others)

    @property
    def asks_for_room(self) -> bool:
        names = map(vocabulary.bare, self.replies)
        return self.kind is Kind.PLACE and all(vocabulary.meaning("rooms", name) for name in names)

    @property
    def targets(self) -> tuple[str, ...]:
        """The things to look for. The first is the one to go to."""
        if not self.subject:
            return ()
        things = [self.subject, self.near]
        if self.near and self.kind in (Kind.EXISTENCE, Kind.NUMBER):
            things.reverse()  # The furniture is there even if the subject is not.
        if self.kind is Kind.PLACE and not self.asks_for_room:
            things += self.places[:_MOST_LANDMARKS]
        return tuple(dict.fromkeys(filter(None, things)))

    @property
    def captions(self) -> list[str]:
        """How well a view fits these, on average, is its promise.

        The question as it was asked has a say, however it was understood.
        """
        return [self.text, *map(CAPTION.format, self.targets[:1])]

    @property
    def places(self) -> tuple[str, ...]:
        """Where the answer is a place, that of each reply."""
        names = [vocabulary.bare(reply) or reply for reply in self.replies]
        usual = (vocabulary.meaning("rooms", name) or name for name in names)
        return tuple(usual) if self.kind is Kind.PLACE else ()

    @property
    def rooms(self) -> tuple[str, ...]:
        """The room that the question names, if any, and then those to tell it from."""
        return tuple(dict.fromkeys((self.room, *vocabulary.usual("rooms")))) if self.room else ()

    def pooled(self, votes: Array, none_fits: float = 0.0) -> Array:
        """From a log-likelihood for each of `replies`, the log-probability of each option.

        With no `others`, `none_fits` is the log of how much likelier that makes `none of these`.
        """
        given, others = np.split(votes, [len(votes) - len(self.others)])
        total = np.logaddexp.reduce(given)
        if len(others):
            none_fits = np.logaddexp.reduce(others) - total + math.log(len(given) / len(others))
        logs = np.full(len(self.options), none_fits + math.log(_NONE_FITS / (1 - _NONE_FITS)))
        logs[[bool(answer) for answer in self.answers]] = given - total
        return np.asarray(logs - np.logaddexp.reduce(logs))

    def __str__(self) -> str:
        near = f" near the {self.near}" if self.near else ""
        room = f" in the {self.room}" if self.room else ""
        return f"looking for {self.subject or 'what the question is about'}{near}{room}"


class Interpreter(Protocol):
    setup: str  # All that its queries depend on, but for the precision.
    precision: str

    def __call__(self, question: Question, /) -> Query: ...
