"""Whether a remembered map is of the place that the camera sees, and how the two lie."""

import enum
import math
from typing import NamedTuple

import cv2
import numpy as np

from cr_ros.eqa.memory.outline import Outline, moved
from cr_ros.geometry import Array, Pose
from cr_ros.mapping.floor import FREE, OBSTACLE, UNKNOWN, WALL
from cr_ros.mapping.grid import CELL_M, distance_m

# A loop closure moves the map by this much at the most. Any more is another map.
_SHIFTS_M = np.arange(-6, 7) * CELL_M
_TURNS_RAD = np.radians(np.arange(-6, 7, 2))
_SAMPLES = 300
_SLACK_M = 0.15

# What the remembered map says of a point.
_UNSEEN, _OPEN, _BESIDE_THING, _BESIDE_WALL = range(4)

# In cells of wall that were seen afresh. A map that must be shifted matches more easily by chance.
_ENOUGH_WALL = 45
_ENOUGH_WALL_IF_SHIFTED = 130
_AGREES = 0.9
_DISAGREES = 0.7
_WALL_ON_FURNITURE = 0.3
_ENOUGH_FLOOR_M2 = 10.0
_LEAST_KNOWN = 0.25


class Verdict(enum.Enum):
    FITS = enum.auto()
    TOO_LITTLE_SEEN = enum.auto()
    DOES_NOT_FIT = enum.auto()


class Fit(NamedTuple):
    verdict: Verdict
    memory_from_fresh: Array


class _Agreement(NamedTuple):
    share: Array  # Of the fresh points that the remembered map knows, those that it bears out.
    known: Array  # The share that it knows.
    walls: Array  # Of the fresh walls that it knows, the share that are walls there too.


class Matcher:
    def __init__(self, remembered: Outline) -> None:
        state = remembered.state
        self._remembered = remembered
        self._says = np.select(
            [
                distance_m(state == WALL) < _SLACK_M,
                distance_m(state >= OBSTACLE) < _SLACK_M,
                state != UNKNOWN,
            ],
            [_BESIDE_WALL, _BESIDE_THING, _OPEN],
        ).astype(np.uint8)

    def fit(self, fresh: Outline, stated: Array, robot: Pose) -> Fit:
        """`stated` leads from the fresh map to the remembered one, if localisation is right."""
        seen = _Seen.of(fresh, stated)
        if _verdict(fresh, self._agreement(seen, np.eye(4)), _ENOUGH_WALL) is Verdict.FITS:
            return Fit(Verdict.FITS, stated)
        shift = self._best_shift(seen, robot.seen_from(stated))
        shifted = self._agreement(seen, shift)
        return Fit(_verdict(fresh, shifted, _ENOUGH_WALL_IF_SHIFTED), shift @ stated)

    def _best_shift(self, seen: "_Seen", robot: Pose) -> Array:
        offsets = np.stack(np.meshgrid(_SHIFTS_M, _SHIFTS_M), axis=-1).reshape(-1, 1, 2)
        to_robot = Pose(-robot.x, -robot.y, 0).matrix()
        tried: list[tuple[float, Array]] = []
        for turn_rad in _TURNS_RAD:
            turn = Pose(robot.x, robot.y, turn_rad).matrix() @ to_robot
            share, known, _ = self._agreement(seen, turn, offsets)
            # Of shifts that match alike, as along a corridor, the smallest is the likeliest.
            size = np.hypot(*offsets[:, 0].T) + 3 * abs(turn_rad)
            merits = share * np.sqrt(known) - 0.01 * size
            x, y = offsets[merits.argmax(), 0]
            tried.append((merits.max(), Pose(x, y, 0).matrix() @ turn))
        return max(tried, key=lambda merit_and_shift: merit_and_shift[0])[1]

    def _agreement(self, seen: "_Seen", shift: Array, offsets: Array | float = 0) -> _Agreement:
        walls, things, floor = (
            self._remembered.look_up(self._says, moved(points, shift) + offsets) for points in seen
        )
        # Furniture gets moved, so it counts for less than walls do.
        weights = (1.0, 0.3, 1.0)
        against = (walls == _OPEN, things == _OPEN, floor == _BESIDE_WALL)
        wrong = sum(w * cells.sum(-1) for w, cells in zip(weights, against, strict=True))
        known = (walls != _UNSEEN).sum(-1) + weights[1] * (things != _UNSEEN).sum(-1)
        everything = np.concatenate([walls, things, floor], axis=-1)
        return _Agreement(
            share=1 - wrong / np.maximum(known, 1),
            known=(everything != _UNSEEN).sum(-1) / max(everything.shape[-1], 1),
            walls=(walls == _BESIDE_WALL).sum(-1) / np.maximum((walls != _UNSEEN).sum(-1), 1),
        )


class _Seen(NamedTuple):
    """Samples of a fresh map's points."""

    walls: Array
    things: Array
    open_floor: Array

    @classmethod
    def of(cls, fresh: Outline, other_from_fresh: Array) -> "_Seen":
        state = fresh.state
        open_floor = cv2.erode((state == FREE).view(np.uint8), np.ones((5, 5), np.uint8)) > 0
        kinds = [np.argwhere(cells) for cells in (state == WALL, state == OBSTACLE, open_floor)]
        stride = math.ceil(max(len(kinds[0]), 1) / _SAMPLES)
        return cls(*(moved(fresh.centres(cells[::stride]), other_from_fresh) for cells in kinds))


def _verdict(fresh: Outline, agreement: _Agreement, enough_wall: int) -> Verdict:
    wall_cells = np.count_nonzero(fresh.state == WALL)
    if agreement.known < _LEAST_KNOWN:
        is_elsewhere = fresh.floor_m2 > _ENOUGH_FLOOR_M2
        return Verdict.DOES_NOT_FIT if is_elsewhere else Verdict.TOO_LITTLE_SEEN
    if agreement.share < _DISAGREES and wall_cells > _ENOUGH_WALL:
        return Verdict.DOES_NOT_FIT
    # One room is much like another, so a match that is not perfect must be a large one.
    closeness = (agreement.share - _AGREES) / (1 - _AGREES)
    matched_cells = wall_cells * closeness * agreement.known**2
    # A wall that lies on remembered furniture may match by chance. It still counts a little, since
    # a survey with a low camera takes walls for furniture.
    matched_cells *= np.interp(agreement.walls, (_DISAGREES, _AGREES), (_WALL_ON_FURNITURE, 1))
    return Verdict.FITS if matched_cells > enough_wall else Verdict.TOO_LITTLE_SEEN
