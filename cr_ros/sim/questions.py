"""Questions of HM-EQA's five kinds.

The wording and the options are drawn first, then the answer, uniformly among the options, and then
the home is made to fit. So no rule that doesn't look can beat chance.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import TypeVar

from cr_ros.sim import inventory
from cr_ros.sim.contents import Contents

T = TypeVar("T")
_NUMBERS = {"one": 1, "two": 2, "three": 3, "four": 4}


@dataclass(frozen=True)
class Riddle:
    """A question, its true answer, and the piece to look at: `subject`, which stands on `host`."""

    kind: str
    text: str
    options: list[str]
    answer: str
    subject: str
    host: str = ""


def draw_riddle(rng: Random, contents: Contents) -> Riddle:
    """Draw a question and change `contents` so that its answer is true."""
    kinds = (_colour, _state, _location, _identification, _existence, _count)
    return rng.choices(kinds, weights=(3, 2, 5, 5, 5, 5))[0](rng, contents)


def _options(rng: Random, pool: Sequence[T]) -> tuple[list[T], T]:
    options = rng.sample(pool, min(len(pool), rng.choice((3, 4, 4, 4))))
    return options, rng.choice(options)


def _colour(rng: Random, contents: Contents) -> Riddle:
    thing, room = rng.choice(list(inventory.PAINTED.items()))
    options, answer = _options(rng, list(inventory.COLOURS))
    contents.colours[thing] = answer
    return Riddle("colour", f"What colour is the {thing} in the {room}?", options, answer, thing)


def _state(rng: Random, contents: Contents) -> Riddle:
    if rng.random() < 0.5:
        options, answer = _options(rng, ("on", "off"))
        contents.tv_on = answer == "on"
        return Riddle("state", "Is the TV in the living room on or off?", options, answer, "TV")
    room = rng.choice(contents.rooms)
    options, answer = _options(rng, ("open", "closed"))
    contents.loose[f"{answer} box"] = room
    text = f"Is the cardboard box in the {room} open or closed?"
    return Riddle("state", text, options, answer, f"{answer} box")


def _location(rng: Random, contents: Contents) -> Riddle:
    thing = rng.choice(inventory.LOOSE)
    text = rng.choice(("Where is the {}?", "Which room is the {} in?")).format(thing)
    rooms, room = _options(rng, contents.rooms)
    contents.loose[thing] = room
    return Riddle("location", text, [f"the {r}" for r in rooms], f"the {room}", thing)


def _identification(rng: Random, contents: Contents) -> Riddle:
    surface = rng.choice(inventory.SURFACES)
    things, thing = _options(rng, inventory.TABLETOP)
    contents.tops[surface] = [thing]
    text = f"What is on the {surface}?"
    return Riddle("identification", text, [f"a {t}" for t in things], f"a {thing}", thing, surface)


def _existence(rng: Random, contents: Contents) -> Riddle:
    options, answer = _options(rng, ("yes", "no"))
    if rng.random() < 0.6:
        surface, (thing, other) = rng.choice(inventory.SURFACES), rng.sample(inventory.TABLETOP, 2)
        contents.tops[surface] = [thing] if answer == "yes" else rng.choice(([], [other]))
        subject = (thing, surface) if answer == "yes" else (surface, "")
        text = f"Is there a {thing} on the {surface}?"
        return Riddle("existence", text, options, answer, *subject)
    thing, room = rng.choice(inventory.LOOSE), rng.choice(contents.rooms)
    if answer == "yes":
        contents.loose[thing] = room
    elif contents.loose.get(thing) == room:
        del contents.loose[thing]
    seen = thing if answer == "yes" else inventory.LANDMARKS[room]
    return Riddle("existence", f"Is there a {thing} in the {room}?", options, answer, seen)


def _count(rng: Random, contents: Contents) -> Riddle:
    options, answer = _options(rng, list(_NUMBERS))
    thing = rng.choice(("chair", "picture", "wine bottle", "potted plant"))
    if thing in contents.counts:
        contents.counts[thing] = _NUMBERS[answer]
        place, host = ("at", "dining table") if thing == "chair" else ("above", "sofa")
    else:
        place, host = "on", rng.choice(("dining table", "dresser"))
        contents.tops[host] = [thing] * _NUMBERS[answer]
    text = f"How many {thing}s are {place} the {host}?"
    return Riddle("count", text, options, answer, thing, host)
