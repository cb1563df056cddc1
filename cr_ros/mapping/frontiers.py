"""Frontiers, and how much a view of one would uncover."""

import math

import numpy as np

from cr_ros.geometry import Array
from cr_ros.jit import kernel
from cr_ros.mapping.floor import ASSUMED, FREE, UNKNOWN, WALL
from cr_ros.mapping.grid import CELL_M

_SPACING = 7  # Cells between frontiers.
_SIGHT = 35  # Cells within which a view counts as a good look.
_STAND_BACK = (10, 16)
_RAYS = 21
# A cell that is still unknown after a look was hidden, and probably will be again.
_WORTH_BY_LOOKS = np.array([1.0, 0.12, 0.02, 0.0], np.float32)
# Floor seen only from afar still deserves a closer look at what stands round it.
_WORTH_OF_GLIMPSED = 0.35


def worth(state: Array, looks: Array) -> Array:
    """What looking at each cell would add; negative at walls."""
    unseen = _WORTH_BY_LOOKS[np.minimum(looks, len(_WORTH_BY_LOOKS) - 1)]
    glimpsed = np.where(looks == 0, np.float32(_WORTH_OF_GLIMPSED), np.float32(0))
    return np.where(state == WALL, np.float32(-1), np.where(state == UNKNOWN, unseen, glimpsed))


@kernel
def find(state: Array, worth: Array, phase: tuple[int, int]) -> Array:
    """Free cells at the edge of what is worth a look, one to each square of a lattice."""
    nx, ny = state.shape
    best = np.zeros((nx // _SPACING + 2, ny // _SPACING + 2), np.float32)
    cells = np.zeros((best.size, 2), np.int64)
    for i in range(1, nx - 1):
        for j in range(1, ny - 1):
            if state[i, j] == FREE or state[i, j] == ASSUMED:
                beside = 0.0
                for a in range(i - 1, i + 2):
                    for b in range(j - 1, j + 2):
                        beside += max(worth[a, b], 0)
                a, b = (i + phase[0] % _SPACING) // _SPACING, (j + phase[1] % _SPACING) // _SPACING
                if beside > best[a, b] + 1e-3:
                    best[a, b] = beside
                    cells[a * best.shape[1] + b] = i, j
    return cells[best.ravel() > 0.3]


@kernel
def _ray(i: int, j: int, angle: float, step: int) -> tuple[int, int]:
    return math.floor(i + 0.5 + step * math.cos(angle)), math.floor(j + 0.5 + step * math.sin(angle))


@kernel
def _blocked(worth: Array, i: int, j: int) -> bool:
    return not (0 <= i < worth.shape[0] and 0 <= j < worth.shape[1]) or bool(worth[i, j] < 0)


@kernel
def gain(worth: Array, i: int, j: int, yaw: float, hfov: float, blind: int) -> float:
    """The area worth seeing, in square metres, in view from a cell."""
    total = 0.0
    for ray in range(_RAYS):
        angle = yaw + hfov * ((ray + 0.5) / _RAYS - 0.5)
        dx, dy = math.cos(angle), math.sin(angle)
        for step in range(1, _SIGHT):
            a, b = math.floor(i + 0.5 + step * dx), math.floor(j + 0.5 + step * dy)
            if _blocked(worth, a, b):
                break
            if step >= blind:
                total += worth[a, b] * step
    return total * hfov / _RAYS * CELL_M**2


@kernel
def mark_looked(
    state: Array, looks: Array, i: int, j: int, yaw: float, hfov: float, blind: int
) -> None:
    """Count a look at each cell that `gain` would have counted from here."""
    seen = np.zeros((2 * _SIGHT + 1, 2 * _SIGHT + 1), np.bool_)
    for angle in np.linspace(yaw - hfov / 2, yaw + hfov / 2, 8 * _RAYS):
        for step in range(1, _SIGHT):
            a, b = _ray(i, j, angle, step)
            if state[a, b] == WALL:
                break
            if step >= blind and not seen[a - i + _SIGHT, b - j + _SIGHT]:
                seen[a - i + _SIGHT, b - j + _SIGHT] = True
                looks[a, b] = min(looks[a, b] + 1, 255)


@kernel
def viewpoints(
    frontiers: Array, worth: Array, cost: Array, here: tuple[int, int], hfov: float, blind: int
) -> Array:
    """For each frontier, the best cell to stand back and face it from: rows of i, j, yaw, merit.

    Merit is gain over `cost`, which is infinite where the robot can't go.
    """
    best = np.zeros((len(frontiers), 4))
    for n in range(len(frontiers)):
        fi, fj = frontiers[n]
        stands = [here]
        for angle in np.arange(12) * math.pi / 6:
            for step in range(1, _STAND_BACK[-1] + 1):
                i, j = _ray(fi, fj, angle, step)
                if _blocked(worth, i, j):
                    break
                if step in _STAND_BACK and cost[i, j] < math.inf:
                    stands.append((i, j))
        for i, j in stands:
            yaw = math.atan2(fj - j, fi - i)
            if math.hypot(fi - i, fj - j) < _SIGHT:
                merit = gain(worth, i, j, yaw, hfov, blind) / cost[i, j]
                if merit > best[n, 3] + 1e-9:
                    best[n] = float(i), float(j), yaw, merit
    return best
