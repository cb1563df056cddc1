"""How likely each option is, given all the views so far and the map.

It is worked out anew at each step, so a closer look can take back what a glimpse suggested.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from cr_ros import vocabulary
from cr_ros.eqa.perception.protocols import Clues
from cr_ros.eqa.query import Kind, Query
from cr_ros.eqa.search.planner import Planner
from cr_ros.eqa.search.protocols import Support
from cr_ros.geometry import Array
from cr_ros.mapping import closeups

# How likely it is beforehand that the subject is nowhere.
_ABSENT = {Kind.EXISTENCE: 0.5, Kind.PLACE: 0.08}
_ABSENT_OTHERWISE = 0.02
_DETECTED = 0.92  # The share of things that are noticed in a place that was well seen.

# The log-odds that a sighting is real, by its firmness. Look-alikes get a yes too, but a weak one.
_HALF_BELIEVED = 0.3
_ODDS_PER_FIRMNESS = 6.0
_ODDS_PER_PROMISE = 0.25
_ODDS_OF_WRONG_ROOM = -4.0
_ODDS_OF_ROOM_IN_VIEW = 2.0
_ODDS_WITHOUT_COMPANION = -1.5
_SHARPNESS = 0.6  # How much the best views count over the others.
_ONE_VIEW = 0.8  # The trust in one view's evidence. More views add to it, up to `_MANY_VIEWS`.
_MANY_VIEWS = 1.2
_PLACE_ODDS = 0.8
_ROOM_ODDS = 1.7
_HABIT = 0.5
_HINTS_FROM_ODDS = -12.0
_MOST_HINT = 0.7
_ODDS_PER_THING = 1.0  # In a count.
_SLIP = 0.02
_LEAST_CHANCE = 0.002
_OVERLOOKED = 0.85


@dataclass
class Look:
    """One step, as the belief needs it."""

    clues: Clues
    surfaces: Array  # The x and y of a sample of the points in view.
    point: Array | None = None  # The x, y and z of the first target, if it may be there.
    closeness: float = 0.0  # From 0 to 1.
    firmness: float = -1.0  # Of the first target.
    dismissed: bool = False  # A closer look found nothing there.


@dataclass
class Belief:
    planner: Planner
    query: Query
    looks: list[Look] = field(default_factory=list)
    _rooms: dict[tuple[int, ...], Array] = field(default_factory=dict)

    def add(self, look: Look) -> None:
        self.looks.append(look)
        self._rooms.clear()

    def probabilities(self) -> Array:
        query = self.query
        looks, odds = self._telling_looks()
        chance = np.exp(query.pooled(np.zeros(len(query.replies))))
        said = self._said(looks, odds) if looks else chance
        best_odds = float(np.logaddexp.reduce(2 * odds) / 2) if looks else -math.inf

        # The subject was found; or it is there and was missed; or it is not there.
        absent = _ABSENT.get(query.kind, _ABSENT_OTHERWISE)
        if query.near and query.kind is Kind.EXISTENCE:
            absent = _ABSENT_OTHERWISE  # What is sought is the furniture.
        missed = 1 - _DETECTED * self.seen_share()
        shares = np.array([(1 - absent) * math.exp(best_odds), (1 - absent) * missed, absent])
        # Views that hardly show the subject still hint at the answer.
        hint = np.interp(best_odds, (_HINTS_FROM_ODDS, 0), (0, _MOST_HINT))
        guess = said**hint * chance ** (1 - hint)
        if self._is_found_by_seeing():
            said = guess = self._surely("yes")
        mixed = shares @ [said, guess / guess.sum(), self._if_absent(chance)] / shares.sum()
        return np.asarray((1 - _SLIP) * mixed + _SLIP * chance)

    def supporting(self, option: int) -> list[Support]:
        looks, odds = self._telling_looks()
        if self.query.room and (not looks or odds.max() < 0) and self.query.answers[option] == "no":
            chances = [self._is_the_room(np.array(look.clues.places)) for look in self.looks]
            return [Support(int(np.argmax(chances)) + 1)]  # The room, without the thing.
        if not looks:
            return []
        support = odds + [look.clues.evidence[option] / 2 for look in looks]
        steps = [next(n for n, own in enumerate(self.looks, 1) if own is look) for look in looks]
        best = [n for n in np.argsort(-support, kind="stable") if support[n] > support.max() - 1]
        return [Support(steps[n], looks[n].point if odds[n] > -1 else None) for n in best]

    def seen_share(self) -> float:
        """How much has been seen of where the subject would be."""
        whole = self.planner.seen_share()
        middle = self.middle_of_room()
        if middle is None:
            return whole
        room = closeups.room(self.planner.grid, middle)
        return max(whole, self.in_room(middle) * self.planner.seen_share(room))

    def middle_of_room(self) -> Array | None:
        """A point in the room that the question names, if any view looked like that room."""
        looks = [look for look in self.looks if len(look.surfaces)]
        if not looks or not self.query.room:
            return None
        chances = [self._is_the_room(np.array(look.clues.places)) for look in looks]
        best = int(np.argmax(chances))
        return np.median(looks[best].surfaces, axis=0) if chances[best] > 0.5 else None

    def in_room(self, point: Array) -> float:
        """The chance that a point is in the room that the question names."""
        return self._is_the_room(self._places_round(point)) if self.query.room else 1.0

    def _is_the_room(self, odds: Array) -> float:
        return float(_softmax(_PLACE_ODDS * odds[len(self.query.places) :])[0])

    def _places_round(self, point: Array) -> Array:
        """The log-odds of the query's places, by the views that mostly show a point's room."""
        grid = self.planner.grid
        key = tuple(grid.cells(point[:2]) // 3)
        if key not in self._rooms:
            room = closeups.room(grid, point[:2], margin_m=0.15)
            shares = np.array([_share_within(room, grid.cells(v.surfaces)) for v in self.looks])
            odds = np.array([look.clues.places for look in self.looks])
            # A view of a bare wall fits no place well, and should say little.
            weights = shares**3 * np.exp(0.4 * (odds.max(axis=1) - odds.max()))
            relative = odds - odds.max(axis=1, keepdims=True)
            self._rooms[key] = weights @ relative / (weights.sum() + 1e-3)
        return self._rooms[key]

    def _telling_looks(self) -> tuple[list[Look], Array]:
        """Those with evidence, and the log-odds that each is a good view of the right thing."""
        looks = [look for look in self.looks if look.clues.evidence]
        promise = max(look.clues.promise for look in self.looks)
        return looks, np.array([self._odds(look, promise) for look in looks])

    def _odds(self, look: Look, best_promise: float) -> float:
        odds = _ODDS_PER_FIRMNESS * (min(look.firmness, 1.2) - _HALF_BELIEVED)
        odds += _ODDS_PER_PROMISE * (look.clues.promise - best_promise)
        odds += math.log(max(look.closeness, 0.05)) - 3 * look.dismissed
        if self.query.room:
            odds += _ODDS_OF_ROOM_IN_VIEW * (self._is_the_room(np.array(look.clues.places)) - 0.5)
        if self.query.room and look.point is not None:
            in_room = self.in_room(look.point)
            if self._is_found_by_seeing():  # However surely it was seen, it must be in that room.
                chance = in_room / (1 + math.exp(-odds)) + 1e-9
                return math.log(chance / (1 - chance + 2e-9))
            odds += math.log(in_room + math.exp(_ODDS_OF_WRONG_ROOM))
        if self.query.near and self.query.kind is not Kind.EXISTENCE:
            odds += _ODDS_WITHOUT_COMPANION * np.clip(0.5 - look.clues.sights[1].firmness, 0, 1)
        return odds

    def _said(self, looks: list[Look], odds: Array) -> Array:
        """What the views say, if the subject is in them."""
        weights = np.exp(_SHARPNESS * (odds - odds.max()))
        evidence = np.maximum([look.clues.evidence for look in looks], math.log(_LEAST_CHANCE))
        trust = min(_ONE_VIEW * math.sqrt(weights.sum()), _MANY_VIEWS)
        # One view that shows a small thing outweighs several that overlook it.
        nothing = [answer in ("", "zero") for answer in self.query.answers]
        weights *= 1 - _OVERLOOKED * np.exp(evidence[:, nothing]).sum(axis=1)
        if self.query.kind is Kind.NUMBER:  # The view that holds them all is one that shows most.
            counts = [vocabulary.number(answer) for answer in self.query.answers]
            weights *= np.exp(_ODDS_PER_THING * np.exp(evidence) @ counts)
        logs = trust * weights @ evidence / weights.sum()
        if self.query.kind is Kind.PLACE:
            logs += self._place_evidence(looks, odds)
        return _softmax(logs)

    def _place_evidence(self, looks: list[Look], odds: Array) -> Array:
        point = looks[int(odds.argmax())].point
        if point is None:
            return np.zeros(len(self.query.options))
        weight = _PLACE_ODDS / 2
        odds = self._places_round(point)
        if self.query.asks_for_room:
            # Some names fit every view of a home a little better, which says nothing of this room.
            odds = odds - _HABIT * np.mean([look.clues.places for look in self.looks], axis=0)
            weight = _ROOM_ODDS
        odds = odds[: len(self.query.places)]
        return self.query.pooled(weight * odds) - self.query.pooled(np.zeros(len(odds)))

    def _is_found_by_seeing(self) -> bool:
        """Whether to find the first target is to know the answer."""
        query = self.query
        return query.kind is Kind.EXISTENCE and bool(query.subject) and not query.near

    def _if_absent(self, chance: Array) -> Array:
        for answer in ("no", "zero", ""):
            if answer in self.query.answers:
                return self._surely(answer)
        return chance

    def _surely(self, answer: str) -> Array:
        return np.array([float(own == answer) for own in self.query.answers])


def _share_within(mask: Array, cells: Array) -> float:
    return float(mask[tuple(cells.T)].mean()) if len(cells) else 0.0


def _softmax(logs: Array) -> Array:
    return np.asarray(np.exp(logs - np.logaddexp.reduce(logs)))
