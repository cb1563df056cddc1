"""The facts about a home that questions can be about."""

from dataclasses import dataclass
from random import Random

from cr_ros.sim import inventory


@dataclass
class Contents:
    rooms: list[str]
    colours: dict[str, str]
    tops: dict[str, list[str]]  # surface -> what stands on it
    loose: dict[str, str]  # thing -> the room that it was left in
    counts: dict[str, int]
    tv_on: bool


def draw_contents(rng: Random) -> Contents:
    rooms = [*inventory.ROOMS, *rng.sample(inventory.EXTRA_ROOMS, rng.randint(0, 3))]
    things = rng.sample(inventory.TABLETOP, len(inventory.SURFACES))
    return Contents(
        rooms=rooms,
        colours={name: rng.choice(list(inventory.COLOURS)) for name in inventory.PAINTED},
        tops={
            surface: [thing] if rng.random() < 0.6 else []
            for surface, thing in zip(inventory.SURFACES, things, strict=True)
        },
        loose={thing: rng.choice(rooms) for thing in rng.sample(inventory.LOOSE, 2)},
        counts={"chair": rng.randint(2, 4), "picture": rng.randint(0, 3)},
        tv_on=rng.random() < 0.5,
    )
