"""A conformal test martingale: do audits still look like the calibration episodes?"""

from collections.abc import Iterable
from random import Random

import numpy as np
from sortedcontainers import SortedList

# Each bet is that the top share of the ranks now takes a larger share of the audits.
_BETS = [(0.05, 0.2), (0.1, 0.2), (0.1, 0.3), (0.1, 0.5), (0.2, 0.4), (0.3, 0.55), (0.5, 0.75)]
_TOP, _TAKES = np.array(_BETS).T


class DriftTest:
    """Feed it the critical threshold of each audit. With no drift, the chance that it ever fires
    is at most `level`, however long it runs.
    """

    def __init__(self, calibration: Iterable[float], level: float = 0.05, seed: int = 0) -> None:
        self._seen, self._level, self._rng = SortedList(calibration), level, Random(seed)
        self._stakes = np.zeros(len(_BETS))
        self.audits, self.evidence, self.fired = 0, 1.0, False

    def update(self, critical: float) -> bool:
        if self.fired:
            return True
        self._seen.add(critical)
        below, through = self._seen.bisect_left(critical), self._seen.bisect_right(critical)
        above = len(self._seen) - through + self._rng.random() * (through - below)
        # Some capital is held back for each later audit, so that a late drift is caught too.
        reserve = (self.audits + 2) ** -0.5
        self._stakes += ((self.audits + 1) ** -0.5 - reserve) / len(_BETS)
        high = above / len(self._seen) <= _TOP
        self._stakes *= np.where(high, _TAKES / _TOP, (1 - _TAKES) / (1 - _TOP))
        self.audits += 1
        self.evidence = float(self._stakes.sum()) + reserve
        self.fired = self.evidence >= 1 / self._level
        return self.fired
