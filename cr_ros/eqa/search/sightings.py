"""Follows up sightings of what the question is about: go closer, look again, look round."""

import math
from dataclasses import dataclass, field

import numpy as np

from cr_ros.conformal.records import Step
from cr_ros.eqa.perception.protocols import Clues, Effort, Scores
from cr_ros.eqa.query import Kind, Query
from cr_ros.eqa.search import effort
from cr_ros.eqa.search.belief import Belief, Look
from cr_ros.eqa.search.frontiers import FrontierSearch
from cr_ros.eqa.search.planner import Plan, Planner
from cr_ros.eqa.search.protocols import Support, View
from cr_ros.geometry import Array, Frame, Pose
from cr_ros.mapping import closeups

# In firmness, which runs from about -1 to 1 with any model.
_WORTH_A_NOTE = -0.35
_WORTH_A_LATE_DETOUR = 0.0
_WORTH_A_DETOUR = 0.27
_LIKELY = 0.45
_SURE = 0.8
_MUCH_BETTER = 0.55

_LATE = 2 / 3  # Of the budget.
_TELLING = 0.3  # How far above chance an option must be for a look to have told something.
_SETTLED = 0.85  # The belief at which nothing more is sought.
_CERTAIN = 0.95  # The belief at which no further close look is taken.
_IN_THE_ROOM = 0.5  # The chance from which a thing is taken to be in the room that was named.
_SAME_THING_M = 1.2
_SAME_SPOT_M = 0.5
_CENTRED_RAD = 0.45
_COUNTING_M = 1.7  # Far enough back to hold a group of things in one view.
_COUNTING_IN_A_ROOM_M = 2.5
# Closeness runs from 0 to 1.
_FAR = 0.15  # From twice the close range or more.
_NEAR = 0.5
_NEAR_AND_CENTRED = 0.99
_MOST_LOOKS = 3
_MOST_MOVES = 7
_MOST_ROOM_VIEWS = 5
_TURNS_RAD = (0.0, 1.35, -1.35)  # From the direction in which the thing faces.


@dataclass
class _Sighting:
    """A place on the map where one of the query's targets may be."""

    point: Array
    target: int = 0
    best: float = -math.inf  # In firmness.
    close: list[float] = field(default_factory=list)  # The firmness of each close look.
    close_poses: list[Pose] = field(default_factory=list)
    looks: list[Look] = field(default_factory=list)
    moves: int = 0
    turns: int = 0
    telling: bool = False  # Whether a close look favoured one option.
    finished: bool = False

    def add_close_look(self, pose: Pose, firmness: float) -> None:
        self.close_poses.append(pose)
        self.close.append(firmness)
        for look in self.looks:
            look.dismissed = max(self.close) < _WORTH_A_LATE_DETOUR


class SightingSearch:
    """With no sighting to follow up, it goes to frontiers.

    Each of its steps holds all the evidence so far.
    """

    version = 3

    def __init__(self, planner: Planner, query: Query, budget: int) -> None:
        self._planner = planner
        self._grid = planner.grid
        self._query = query
        self._budget = budget
        self._belief = Belief(planner, query)
        self._without_clues = FrontierSearch(planner, query, budget)
        self._sightings: list[_Sighting] = []
        self._followed: _Sighting | None = None
        self._has_been_led = False
        self._room_views = 0
        self._top_belief = 0.0

    def view(self, frame: Frame) -> View:
        followed = self._followed
        if followed and self._is_looking_round(followed, frame.pose):
            image = closeups.without_other_rooms(self._grid, frame, followed.point)
            return View(image, effort=Effort(to_look=math.inf))
        if followed and self._needs_crop(followed, frame.pose):
            image = closeups.crop(self._grid, frame, followed.point)
            return View(image, cropped=image is not frame.color)
        is_following = followed is not None or self._planner.is_at_a_lead
        bars = effort.for_next_view(self._query, self._earlier(), is_following)
        return View(frame.color, effort=bars)

    def weigh(self, frame: Frame, scores: Scores) -> Step:
        if scores.clues is None:
            return self._without_clues.weigh(frame, scores)
        look = Look(scores.clues, closeups.sample(self._grid, frame))
        followed = self._followed
        if followed and self._is_looking_round(followed, frame.pose):
            followed.turns += 1
            room = closeups.room(self._grid, followed.point, margin_m=0.15)
            look.surfaces = look.surfaces[room[tuple(self._grid.cells(look.surfaces).T)]]
        elif scores.clues.sights:
            self._take_note(frame, scores, look)
        self._belief.add(look)
        probs = self._belief.probabilities()
        self._top_belief = float(probs.max())
        return Step(probs.tolist(), presence=scores.presence)

    def plan(self) -> Plan | None:
        self._followed = None
        if plan := self._first_lead() or self._follow(self._least_firmness()):
            return plan
        if found := next(filter(self._settles, self._sightings), None):
            is_room_unclear = self._query.asks_for_room and self._top_belief < _SETTLED
            return self._see_the_room(found.point) if is_room_unclear else None
        if plan := self._planner.leads.lead():
            return plan
        if self._has_been_led and any(map(self._is_the_subject, self._sightings)):
            return None  # Memory knows of no better view, so a search would add nothing.
        if plan := self._see_the_room(self._belief.middle_of_room()) or self._visit_a_named_place():
            return plan
        if self._room_views and self._top_belief > _SETTLED and self._query.is_a_hunt:
            return None  # The room was well seen, and the thing is not in it.
        return self._planner.plan() or self._follow(_WORTH_A_NOTE)

    def supporting(self, option: int) -> list[Support]:
        return (self._belief if self._belief.looks else self._without_clues).supporting(option)

    def _earlier(self) -> list[Clues]:
        return [look.clues for look in self._belief.looks]

    def _take_note(self, frame: Frame, scores: Scores, look: Look) -> None:
        pose = frame.pose
        followed = self._followed
        look.firmness = effort.joint_firmness(self._query, look.clues, self._earlier(), _LIKELY)
        seen = None
        if followed and self._needs_crop(followed, pose):
            seen = followed
            look.firmness = max(followed.close)  # A part of the thing says little of what it is.
            look.point = followed.looks[-1].point
        elif look.firmness > _WORTH_A_NOTE:
            seen, look.point = self._place(frame, look.clues, 0, look.firmness)
        if self._query.kind is Kind.PLACE:
            for target, sight in enumerate(look.clues.sights[1:], 1):
                if sight.firmness > _LIKELY:
                    self._place(frame, look.clues, target, sight.firmness)
        if followed:
            followed.moves += 1
            if seen is not followed and self._is_beside(followed, pose, _NEAR):
                followed.add_close_look(pose, _WORTH_A_NOTE)
        if seen is None:
            return

        look.closeness = _closeness(pose, seen.point)
        seen.looks.append(look)
        least_closeness = _NEAR if seen.close or seen.moves else _NEAR_AND_CENTRED
        if not seen.finished and self._is_beside(seen, pose, least_closeness):
            seen.add_close_look(pose, look.firmness)
            seen.telling |= self._is_telling(scores.probs, look.clues)

    def _is_telling(self, probs: Array, clues: Clues) -> bool:
        """That nothing is there tells little, since a small thing is easily missed."""
        if self._query.kind is Kind.NUMBER and clues.sights[-1].firmness < 0:
            return False
        named = [answer not in ("", "zero") for answer in self._query.answers]
        if self._query.kind is Kind.EXISTENCE:
            named = [answer == "yes" for answer in self._query.answers]
        return bool(probs[named].max() > 1 / len(probs) + _TELLING)

    def _place(
        self, frame: Frame, clues: Clues, target: int, firmness: float
    ) -> tuple[_Sighting | None, Array | None]:
        """The sighting that this view adds to or starts, and where the view puts it."""
        followed = self._followed if self._followed and self._followed.target == target else None
        expected = followed.point if followed else None
        point = closeups.locate(self._grid, frame, np.array(clues.sights[target].heatmap), expected)
        if point is None:
            return None, None
        # A far better view beside a thing that was dismissed is of something else.
        known = [s for s in self._sightings if s.target == target]
        known = [s for s in known if not s.finished or firmness < s.best + _MUCH_BETTER]
        sighting = min(known, key=lambda s: math.dist(s.point, point[:2]), default=None)
        if sighting is None or math.dist(sighting.point, point[:2]) > _SAME_THING_M:
            if followed and not followed.close:
                sighting = followed  # From afar it was put in the wrong place.
            else:
                sighting = _Sighting(point[:2], target)
                self._sightings.append(sighting)
        if not sighting.finished:
            sighting.point = point[:2]
        sighting.best = max(sighting.best, firmness)
        return sighting, point

    def _first_lead(self) -> Plan | None:
        """Where memory says that the subject is comes before all but a sure sighting."""
        self._has_been_led |= self._planner.is_at_a_lead
        sure = [s for s in self._sightings if s.target == 0 and s.best > _SURE]
        in_the_right_room = any(self._belief.in_room(s.point) > _IN_THE_ROOM for s in sure)
        return None if self._has_been_led or in_the_right_room else self._planner.leads.lead()

    def _least_firmness(self) -> float:
        if self._query.is_a_hunt:
            return _WORTH_A_NOTE  # What could be anywhere is small, and has few look-alikes.
        is_late = len(self._belief.looks) >= _LATE * self._budget
        return _WORTH_A_LATE_DETOUR if is_late else _WORTH_A_DETOUR

    def _follow(self, least_firmness: float) -> Plan | None:
        of_subject = [sighting for sighting in self._sightings if sighting.target == 0]
        for sighting in sorted(of_subject, key=lambda s: -s.best):
            if sighting.best > least_firmness and (plan := self._go_on_with(sighting)):
                return plan
            if self._settles(sighting):
                break
        return None

    def _go_on_with(self, sighting: _Sighting) -> Plan | None:
        if sighting.finished:
            return None
        plan = self._look_at(sighting) if self._wants_more(sighting) else None
        if plan:
            self._followed = sighting
        else:  # One that can't be reached yet may be later.
            sighting.finished = bool(sighting.close) or sighting.moves >= _MOST_MOVES
        return plan

    def _visit_a_named_place(self) -> Plan | None:
        """An option such as "on the dresser" is somewhere to look. Each gets one visit."""
        visited = {s.target for s in self._sightings if s.close or s.moves >= _MOST_LOOKS}
        waiting = [s for s in self._sightings if s.target and s.target not in visited]
        best = max(waiting, key=lambda sighting: sighting.best, default=None)
        return self._go_on_with(best) if best else None

    def _see_the_room(self, middle: Array | None) -> Plan | None:
        """A look at what is left to see of the room round a point."""
        if middle is None or self._room_views >= _MOST_ROOM_VIEWS:
            return None
        plan = self._planner.survey(closeups.room(self._grid, middle))
        self._room_views += plan is not None
        return plan

    def _settles(self, sighting: _Sighting) -> bool:
        has_answered = self._query.is_a_hunt or sighting.telling or self._top_belief > _SETTLED
        return has_answered and self._is_the_subject(sighting)

    def _is_the_subject(self, sighting: _Sighting) -> bool:
        """Surely, and with all the looks taken that it deserves."""
        if sighting.target or not sighting.finished:
            return False
        if self._query.is_a_hunt:
            return sighting.best > _LIKELY and self._belief.in_room(sighting.point) > _IN_THE_ROOM
        needs_companion = self._query.near and self._query.kind in (Kind.COLOUR, Kind.OBJECT)
        if needs_companion and not any(v.clues.sights[1].firmness > 0 for v in sighting.looks):
            return False
        firmness = max(sighting.close, default=-1)
        return firmness > _SURE and self._belief.in_room(sighting.point) > 0.2

    def _wants_more(self, sighting: _Sighting) -> bool:
        if self._should_look_round(sighting):
            return sighting.turns < len(_TURNS_RAD)
        if sighting.telling and self._top_belief > _CERTAIN:
            return False
        looks = _looks_deserved(max(sighting.close, default=math.inf))
        return len(sighting.close) < looks and sighting.moves < _MOST_MOVES

    def _look_at(self, sighting: _Sighting) -> Plan | None:
        if not self._should_look_round(sighting):
            range_m = closeups.STAND_OFF_M
            if self._query.kind is Kind.NUMBER:
                range_m = _COUNTING_M if self._query.near else _COUNTING_IN_A_ROOM_M
            return self._planner.approach(sighting.point, sighting.close_poses, range_m)
        room = closeups.room(self._grid, sighting.point)
        x, y = closeups.front(self._grid, sighting.point, room)
        return self._planner.turn(math.atan2(y, x) + _TURNS_RAD[sighting.turns])

    def _is_beside(self, sighting: _Sighting, pose: Pose, least_closeness: float) -> bool:
        if _closeness(pose, sighting.point) <= least_closeness:
            return False
        room = closeups.room(self._grid, sighting.point, margin_m=0.1)
        return bool(room[tuple(self._grid.cells(pose[:2]))])

    def _should_look_round(self, sighting: _Sighting) -> bool:
        query = self._query
        room_matters = self._query.is_a_hunt and (query.kind is Kind.PLACE or bool(query.room))
        is_found = bool(sighting.close) and sighting.best > _WORTH_A_DETOUR
        return room_matters and is_found and not sighting.target

    def _is_looking_round(self, sighting: _Sighting, pose: Pose) -> bool:
        if not self._should_look_round(sighting):
            return False
        return math.dist(pose[:2], sighting.close_poses[-1][:2]) < _SAME_SPOT_M

    def _needs_crop(self, sighting: _Sighting, pose: Pose) -> bool:
        """The right thing, seen from close by, has told nothing: the answer must be small."""
        if self._query.is_a_hunt or sighting.telling:
            return False
        is_the_thing = max(sighting.close, default=0) > _SURE
        return is_the_thing and _closeness(pose, sighting.point) > _NEAR


def _looks_deserved(firmness: float) -> int:
    if firmness < _WORTH_A_DETOUR:
        return 1
    return 2 if firmness < _SURE else _MOST_LOOKS


def _closeness(pose: Pose, point: Array) -> float:
    """1 for a thing that is near and in the middle of the view, and less for any other."""
    dx, dy = point - pose[:2]
    aside_rad = abs(math.remainder(math.atan2(dy, dx) - pose.yaw, math.tau))
    near = np.interp(math.hypot(dx, dy), (closeups.CLOSE_M, 2 * closeups.CLOSE_M), (1, _FAR))
    centred = np.interp(aside_rad, (_CENTRED_RAD, 1.5 * _CENTRED_RAD), (1, 0.3))
    return float(near * centred)
