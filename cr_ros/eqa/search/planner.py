"""Chooses where to look next."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from cr_ros.eqa.search.reach import STEP_M, Reach, way_back, with_a_way_out
from cr_ros.eqa.search.values import ValueMap
from cr_ros.geometry import Array, Frame, Pose
from cr_ros.mapping import areas, blocked, closeups, frontiers
from cr_ros.mapping.floor import ASSUMED, FREE, OBSTACLE, UNKNOWN, FloorMap, blind_range_m
from cr_ros.mapping.grid import CELL_M, LARGEST_SIDE_M
from cr_ros.paths import flood, route

# Profiles hold for one version. Raise it with any change that moves the robot differently.
VERSION = 3

_LEAST_GAIN_M2 = 0.3
_NEARBY_M = 9.0
_WORTH_A_SURVEY = 0.5
_NEAR_ENOUGH_M = 0.5
# How far to look for a frontier, and the merit that is good enough within that.
# The search widens only while it finds nothing good, so a step costs the same in any size of map.
_HORIZONS = ((_NEARBY_M, 1.0), (27.0, 0.3), (LARGEST_SIDE_M * 4.0, 0.0))
_SHARPNESS = 6
_EVERYWHERE_M = _HORIZONS[-1][0]
_MOST_SQUEEZES_REFUSED = 3
_LITTLE_FLOOR = 500  # In cells.


@dataclass(frozen=True)
class Plan:
    goal: Pose
    path: Array
    frontiers: Array
    squeezes: bool = False  # Through a gap that may be too tight, so a refusal is no fault.
    purpose: str = "exploring"
    recalled: bool = False  # Over floor that is only remembered.


class Leads(Protocol):
    """Places worth a look that the episode's own map doesn't know of."""

    def lead(self) -> Plan | None: ...

    def give_up(self, plan: Plan, /) -> None: ...


class _NoLeads:
    def lead(self) -> None:
        return None

    def give_up(self, _: Plan, /) -> None:
        """It gave no plan."""


class _Sight(NamedTuple):
    hfov: float
    blind_cells: int  # Too near to be seen.


class Planner:
    """The moves that search strategies are made of. It adds one episode's layers to the map."""

    def __init__(self, floor_map: FloorMap, seed: str) -> None:
        self.floor = floor_map
        self.grid = self.floor.grid
        self.values = ValueMap(self.grid)
        self.grid.add("looks", np.uint8)
        self.grid.add("second_looks", np.uint8)
        self.grid.add("missed_looks", np.uint8)  # From goals that the navigator refused.
        self.grid.add("refused", np.bool_)
        self.grid.add("too_tight", np.bool_)
        self.gave_up = False  # Whether the latest `plan` found nothing left to see.
        self.leads: Leads = _NoLeads()
        self.is_at_a_lead = False
        self._is_looking_again = False
        self._has_forgiven = False
        self._squeezes_refused = 0
        self._headings: list[float] = []  # Of the views from where the robot stands.
        self._rng = Random(seed)
        self.area: Array | None = None  # A polygon to stay in, in the robot's own map.
        self.correction = np.eye(4)
        self._pose = Pose(0, 0, 0)
        self._sight = _Sight(0.0, 0)

    @property
    def pose(self) -> Pose:
        """Of the latest view."""
        return self._pose

    def integrate(self, frame: Frame) -> None:
        self.floor.integrate(frame)
        if math.dist(self._pose[:2], frame.pose[:2]) > _NEAR_ENOUGH_M:
            self._headings.clear()
        self._headings.append(frame.pose.yaw)
        self._pose = frame.pose
        self.correction = frame.correction
        blind_cells = int(min(blind_range_m(frame), 2) / CELL_M) + 1
        self._sight = _Sight(frame.intrinsics.hfov, blind_cells)
        self._count_look(frame.pose, "looks")
        if self._is_looking_again:
            self._count_look(frame.pose, "second_looks")
        self._is_looking_again = False
        self.gave_up = False

    def arrive(self, plan: Plan) -> None:
        self.is_at_a_lead = plan.recalled
        if plan.recalled:
            self.floor.start_again()

    def refuse(self, goal: Pose, path: Array | None = None) -> None:
        """Keep away from a goal that the robot could not reach, and from tight gaps on its path."""
        self.grid["refused"][self.grid.around(goal[:2], 0.4)] = True
        self._count_look(goal, "missed_looks")
        if self._is_looking_again:
            self._count_look(goal, "second_looks")
        self._is_looking_again = False
        if path is not None:
            tight = path[2:][~self.grid["passable"][tuple(self.grid.cells(path[2:]).T)]]
            self._squeezes_refused += len(tight) > 0
            for point in tight:
                self.grid["too_tight"][self.grid.around(point, 2 * CELL_M)] = True

    def plan(self) -> Plan | None:
        """The next pose; None if nothing is left to see.

        It is a lead, or at most 3 m of known free space away. Once no frontier is within reach,
        it tries each thing that may open a way.
        """
        if plan := self.leads.lead():
            return plan
        for horizon_m, good_enough in _HORIZONS:
            if plan := self._explore(self._reach(horizon_m), good_enough):
                return plan
        plan = self._look_round() or self._forgive() or self._squeeze() or self._look_again()
        self.gave_up = plan is None
        return plan

    def see_again(self) -> None:
        """Make all that was seen worth another look."""
        self.grid["looks"][self.grid["state"] != UNKNOWN] = 0

    def hindrance(self) -> str:
        """What keeps the robot from most of the floor, if anything does."""
        reach = self._reach(_EVERYWHERE_M, tight=self._worth_a_try() | self.grid["was_passable"])
        free = self.grid["state"][reach.window] == FREE
        if self.area is not None:
            free &= areas.cells(self.area, self.correction, self.grid, reach.window)
        if not free.any():
            return "the camera showed no free floor; tilt it down, or start in a clear spot"
        seen_m2 = free.sum() * CELL_M**2
        beyond_m2 = blocked.out_of_reach(free, reach.distance < np.inf).sum() * CELL_M**2
        if beyond_m2 > seen_m2 / 2:
            return (
                f"the robot can't get near {beyond_m2:.0f} of the {seen_m2:.0f} m2 of floor that "
                "it saw; clear its way, or check radius_m"
            )
        if self.grid["refused"].any() and self.seen_share() < 1 / 2:
            return "the navigator reached none of the goals that were left"
        return ""

    def survey(self, cells: Array) -> Plan | None:
        """A look at what is left to see of some cells of the map."""
        reach = self._reach(_NEARBY_M)
        return self._explore(reach, _WORTH_A_SURVEY, cells[reach.window], urgent=False)

    def seen_share(self, cells: Array | None = None) -> float:
        """Roughly how much has been seen of the building, or of some cells of the map."""
        window = self.grid.used()
        within = True if cells is None else cells[window]
        return frontiers.seen_share(self.grid["state"][window], self.grid["looks"][window], within)

    def approach(self, point: Array, earlier: Sequence[Pose], range_m: float) -> Plan | None:
        """A move towards a good look at a point, and one unlike the earlier looks."""
        reach = self._reach(_NEARBY_M)
        path = self._to_closeup(reach, point, earlier, range_m)
        if path is None or not self._brings_close(path[-1] + reach.corner, point, range_m):
            return self._unblock(reach, point, earlier, range_m)
        path = path[: reach.one_move(path)]
        dx, dy = point - self.grid.centres(path[-1] + reach.corner)
        plan = self._along(path + reach.corner, math.atan2(dy, dx), point[None])
        return replace(plan, purpose="taking a closer look")

    def turn(self, yaw: float) -> Plan | None:
        """Turn on the spot, if a goal may lie here."""
        if not self._may_stay():
            return None
        here = self.grid.cells(self._pose[:2])
        plan = self._along(here[None], math.remainder(yaw, math.tau), np.zeros((0, 2)))
        return replace(plan, purpose="looking round")

    def _look_round(self) -> Plan | None:
        """Walls close by hide every frontier, so a robot that has seen little turns right round."""
        if np.count_nonzero(self.grid["passable"] & (self.grid["state"] == FREE)) > _LITTLE_FLOOR:
            return None
        yaws = self._pose.yaw + np.arange(12) * math.pi / 6
        apart = np.abs((yaws[:, None] - self._headings + math.pi) % math.tau - math.pi).min(axis=1)
        return self.turn(yaws[apart.argmax()]) if apart.max() > self._sight.hfov / 2 else None

    def _forgive(self) -> Plan | None:
        """What made the navigator fail may have passed."""
        if self._has_forgiven or not self.grid["refused"].any():
            return None
        self._has_forgiven = True
        self.grid["refused"][:] = False
        self.grid["missed_looks"][:] = 0
        return self._look_round() or self._explore(self._reach(_EVERYWHERE_M), 0)

    def _squeeze(self) -> Plan | None:
        """Let the navigator judge a gap that the map is too coarse for."""
        if self._squeezes_refused >= _MOST_SQUEEZES_REFUSED:
            return None
        plan = self._explore(self._reach(_EVERYWHERE_M, tight=self._worth_a_try()), 0)
        return plan and replace(plan, squeezes=True)

    def _worth_a_try(self) -> Array:
        """Tight gaps, ways that were open before, and the floor that is too near to be seen."""
        state = self.grid["state"]
        cells = self.floor.might_fit((state == FREE) | (state == ASSUMED))
        cells |= self.grid["was_passable"]
        near = self.grid.around(self._pose[:2], _NEAR_ENOUGH_M)
        cells[near] |= state[near] < OBSTACLE
        return np.asarray(cells & ~self.grid["too_tight"])

    def _look_again(self) -> Plan | None:
        """What blocks a way may have been a person."""
        reach = self._reach(_EVERYWHERE_M)
        state = self.grid["state"]
        doubtful = blocked.ways(state, self.grid["was_passable"], reach.distance < np.inf)
        worth = (doubtful & (self.grid["second_looks"] == 0)).astype(np.float32)
        plan = self._face(reach, frontiers.Outlook(state, worth, worth), 0)
        self._is_looking_again = plan is not None
        return plan

    def _may_stay(self) -> bool:
        inside = self.area is None or areas.holds(self.area, self._pose.seen_from(self.correction))
        return inside and not self.grid["refused"][tuple(self.grid.cells(self._pose[:2]))]

    def _to_closeup(
        self, reach: Reach, point: Array, earlier: Sequence[Pose], range_m: float
    ) -> Array | None:
        cells = np.argwhere(reach.steps < np.inf)
        spots = self.grid.centres(cells + reach.corner)
        merit = closeups.merits(self.grid, spots, point, earlier, range_m)
        steps = reach.steps[tuple(cells.T)]
        merit -= 0.2 * steps + np.where(steps > 1, 2, 0)
        found = np.isfinite(merit).any()
        return route(reach.previous, tuple(cells[merit.argmax()])) if found else None

    def _brings_close(self, cell: Array, point: Array, wanted_m: float) -> bool:
        """Whether a cell is close to the point, or at least a metre closer than the robot is."""
        range_m = math.dist(self.grid.centres(cell), point)
        return range_m < max(wanted_m + _NEAR_ENOUGH_M, math.dist(self._pose[:2], point) - 1)

    def _unblock(
        self, reach: Reach, point: Array, earlier: Sequence[Pose], range_m: float
    ) -> Plan | None:
        """A look at the unseen floor on what would be the way to a point."""
        state = self.grid["state"][reach.window]
        hoped = self._reach(_NEARBY_M, self.floor.fits(state < OBSTACLE))
        if (path := self._to_closeup(hoped, point, earlier, range_m)) is None:
            return None
        off_the_way = np.ones(state.shape, bool)
        off_the_way[tuple(path.T)] = False
        return self._explore(reach, 0, ~self.floor.fits(off_the_way) & (state == UNKNOWN))

    def _count_look(self, pose: Pose, layer: str) -> None:
        i, j = self.grid.cells(pose[:2]).tolist()
        frontiers.mark_looked(self.grid["state"], self.grid[layer], i, j, pose.yaw, *self._sight)

    def _reach(
        self, horizon_m: float, hoped: Array | None = None, tight: Array | None = None
    ) -> Reach:
        """`hoped` are further cells to take for passable, and `tight` ones only to cross."""
        grid = self.grid
        window = self.grid.around(self._pose[:2], horizon_m)
        corner = np.array([axis.start for axis in window])
        state = grid["state"][window]
        here: tuple[int, int] = tuple((grid.cells(self._pose[:2]) - corner).tolist())
        passable = with_a_way_out(grid, window, here)
        if hoped is not None:
            passable |= hoped
        if tight is not None:
            passable |= tight
        may_stand = (state == FREE) & (grid["passable"][window] if hoped is None else hoped)
        may_stand &= ~grid["refused"][window]
        if self.area is not None:
            inside = areas.cells(self.area, self.correction, grid, window)
            passable &= inside | way_back(passable, here, inside)
            may_stand &= inside
        may_stand[here] = self._may_stay()
        distance, previous = flood(passable, here, horizon_m / CELL_M)
        steps = np.where(may_stand, distance * np.float32(CELL_M / STEP_M), np.float32(np.inf))
        return Reach(window, corner, here, passable, may_stand, steps, distance, previous)

    def _explore(
        self, reach: Reach, good_enough: float, only: Array | None = None, urgent: bool = True
    ) -> Plan | None:
        """Face a frontier. `only` marks the cells that matter, if not all do."""
        window = reach.window
        looks = cv2.add(self.grid["looks"][window], self.grid["missed_looks"][window])
        outlook = frontiers.outlook(self.grid["state"][window], looks, reach.passable, reach.here)
        if only is not None:
            outlook = outlook.narrowed(only) if urgent else outlook.within(only)
        return self._face(reach, outlook, good_enough)

    def _face(self, reach: Reach, outlook: frontiers.Outlook, good_enough: float) -> Plan | None:
        """A move towards a view of what is worth most for its cost."""
        window, corner, here, _, _, steps, _, previous = reach
        grid = self.grid
        cost = np.maximum(steps, 1) + 0.4 * steps
        found = frontiers.find(outlook, tuple((corner + grid.origin).tolist()))
        found = reach.nearest(found)
        views = frontiers.viewpoints(found, outlook, cost, here, *self._sight)
        stands = views[:, :2].astype(int)
        merit = views[:, 3]
        useful = merit * np.where(merit > 0, cost[tuple(stands.T)], 0) >= _LEAST_GAIN_M2
        if not (useful & (merit >= good_enough)).any():
            return None

        value = self.values.relative(window)[tuple(found.T)]
        weights = np.where(useful, merit * value, 0) ** _SHARPNESS
        (chosen,) = self._rng.choices(range(len(found)), weights.tolist())
        path = route(previous, tuple(stands[chosen]))
        yaw = float(views[chosen, 2])
        length = reach.one_move(path)
        if length < len(path):
            yaw = self._best_heading(outlook, path[length - 1 :])
            path = path[:length]
        return self._along(path + corner, yaw, grid.centres(found[useful] + corner))

    def _along(self, cells: Array, yaw: float, targets: Array) -> Plan:
        points = self.grid.centres(cells)
        points[0] = self._pose[:2]
        x, y = points[-1].tolist()
        return Plan(Pose(x, y, yaw), points, targets)

    def _best_heading(self, outlook: frontiers.Outlook, rest: Array) -> float:
        """Part of the way along, face what there is most to see; failing that, the way ahead."""
        i, j = rest[0].tolist()
        dx, dy = rest[min(15, len(rest) - 1)] - rest[0]
        headings = math.atan2(dy, dx) + np.arange(12) * math.pi / 6
        gains = [round(frontiers.gain(outlook, i, j, yaw, *self._sight), 1) for yaw in headings]
        return math.remainder(headings[np.argmax(gains)], math.tau)
