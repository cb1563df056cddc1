"""Chooses where to look next."""

import math
from dataclasses import dataclass
from random import Random

import numpy as np

from cr_ros.geometry import Array, Frame, Pose
from cr_ros.mapping import areas, frontiers
from cr_ros.mapping.floor import FREE, OBSTACLE, FloorMap, blind_range_m
from cr_ros.mapping.grid import CELL_M, LARGEST_SIDE_M, Window
from cr_ros.mapping.values import ValueMap
from cr_ros.paths import flood, route

# Profiles hold for one version. Raise it with any change that moves the robot differently.
VERSION = 1

_STEP_M = 3.0
_LEAST_GAIN_M2 = 0.3
# The search widens only while it finds nothing good, so a step costs the same in any size of map.
_HORIZONS = ((9.0, 1.0), (27.0, 0.3), (LARGEST_SIDE_M * 4.0, 0.0))
_MOST_FRONTIERS = 80
_SHARPNESS = 6


@dataclass(frozen=True)
class Plan:
    goal: Pose
    path: Array
    frontiers: Array


class Planner:
    def __init__(self, radius_m: float, height_m: float, seed: str) -> None:
        self.floor = FloorMap(radius_m, height_m)
        self.grid = self.floor.grid
        self.values = ValueMap(self.grid)
        self.grid.add("looks", np.uint8)
        self.grid.add("refused", np.bool_)
        self._rng = Random(seed)
        self.area: Array | None = None  # A polygon to stay in, in the robot's own map.
        self.correction = np.eye(4)
        self._pose = Pose(0, 0, 0)
        self._view = (0.0, 0)  # The field of view, and the cells too near to see.

    def integrate(self, frame: Frame) -> None:
        self.floor.integrate(frame)
        self._pose, self.correction = frame.pose, frame.correction
        self._view = (frame.intrinsics.hfov, int(min(blind_range_m(frame), 2) / CELL_M) + 1)
        self._count_look(frame.pose)

    def refuse(self, goal: Pose) -> None:
        """Keep away from a goal that the robot could not reach."""
        self.grid["refused"][self.grid.around(goal[:2], 0.4)] = True
        self._count_look(goal)

    def plan(self) -> Plan | None:
        """The next pose, at most 3 m of known free space away; None if nothing is left to see."""
        for horizon_m, good_enough in _HORIZONS:
            window = self.grid.around(self._pose[:2], horizon_m)
            if plan := self._plan_within(window, horizon_m, good_enough):
                return plan
        return None

    def _count_look(self, pose: Pose) -> None:
        i, j = self.grid.cells(pose[:2]).tolist()
        frontiers.mark_looked(self.grid["state"], self.grid["looks"], i, j, pose.yaw, *self._view)

    def _plan_within(self, window: Window, horizon_m: float, good_enough: float) -> Plan | None:
        grid, corner = self.grid, np.array([axis.start for axis in window])
        state = grid["state"][window]
        here = tuple((grid.cells(self._pose[:2]) - corner).tolist())
        passable = self._passable(window, here)
        if self.area is not None:
            passable &= areas.cells(self.area, self.correction, grid, window)
        distance, previous = flood(passable, here, horizon_m / CELL_M)
        may_stand = (state == FREE) & grid["passable"][window] & ~grid["refused"][window]
        may_stand[here] = not grid["refused"][window][here]
        steps = np.where(may_stand, distance * np.float32(CELL_M / _STEP_M), np.float32(np.inf))
        cost = np.maximum(steps, 1) + 0.4 * steps

        outlook = frontiers.outlook(state, grid["looks"][window], passable, here)
        found = frontiers.find(outlook, tuple((corner + grid.origin).tolist()))
        found = _nearest(found, distance)
        views = frontiers.viewpoints(found, outlook, cost, here, *self._view)
        stands, merit = views[:, :2].astype(int), views[:, 3]
        useful = merit * np.where(merit > 0, cost[tuple(stands.T)], 0) >= _LEAST_GAIN_M2
        if not (useful & (merit >= good_enough)).any():
            return None

        value = self.values.relative(window)[tuple(found.T)]
        weights = np.where(useful, merit * value, 0) ** _SHARPNESS
        (chosen,) = self._rng.choices(range(len(found)), weights.tolist())
        path, yaw = route(previous, tuple(stands[chosen])), float(views[chosen, 2])
        if distance[tuple(path[-1])] > _STEP_M / CELL_M:
            within = may_stand[tuple(path.T)] & (distance[tuple(path.T)] <= _STEP_M / CELL_M)
            # Where nothing nearer will do, the one move is longer.
            if within[1:].any():
                last = np.flatnonzero(within)[-1]
                path, yaw = path[: last + 1], self._best_heading(outlook, path[last:])
        points = grid.centres(path + corner)
        points[0] = self._pose[:2]
        x, y = points[-1].tolist()
        return Plan(Pose(x, y, yaw), points, grid.centres(found[useful] + corner))

    def _passable(self, window: Window, here: tuple[int, ...]) -> Array:
        """The passable cells, and a way out where a new obstacle has come within the margin."""
        passable = self.grid["passable"][window].copy()
        if not passable[here]:
            near = tuple(slice(max(c - 1, 0), c + 2) for c in here)
            passable[near] = self.grid["state"][window][near] < OBSTACLE
        return passable

    def _best_heading(self, outlook: frontiers.Outlook, rest: Array) -> float:
        """Part of the way along, face what there is most to see; failing that, the way ahead."""
        i, j = rest[0].tolist()
        dx, dy = rest[min(15, len(rest) - 1)] - rest[0]
        headings = math.atan2(dy, dx) + np.arange(12) * math.pi / 6
        gains = [round(frontiers.gain(outlook, i, j, yaw, *self._view), 1) for yaw in headings]
        return math.remainder(headings[np.argmax(gains)], math.tau)


def _nearest(cells: Array, distance: Array) -> Array:
    """The frontiers nearest by path, judged by the reached cells up to a metre away."""
    offsets = np.mgrid[-10:11:5, -10:11:5].reshape(2, -1).T
    near = np.clip(cells[:, None] + offsets, 0, np.array(distance.shape) - 1)
    by_path = distance[near[..., 0], near[..., 1]].min(axis=1)
    order = np.argsort(by_path, kind="stable")[:_MOST_FRONTIERS]
    return np.asarray(cells[order[by_path[order] < np.inf]])
