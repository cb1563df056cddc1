"""The latest set as a page shows it, with no guarantee that the conformal node doesn't claim."""

import msgspec

from cr_ros.online.guarantees import Standing
from cr_ros.online.progress import Progress, UsedProfile

_NO_CLAIMS = ("none", "uncalibrated", "withdrawn")
_UNKNOWN = Standing("unknown", "the conformal node is silent, so nothing can be claimed")


class LiveSet(msgspec.Struct, kw_only=True):
    episode: str
    step: int
    question: str
    options: list[str]
    kept: list[int]
    belief: list[float]
    ending: str  # Empty until the set is final.
    guarantee: str
    note: str
    profile_id: str
    coverage: float
    threshold: float
    cutoff: float | None = None  # The belief below which an option leaves the set.


def as_it_stands(heard: LiveSet, progress: Progress | None) -> LiveSet:
    """`progress` is the node's present word; None if it has fallen silent."""
    shown = msgspec.structs.replace(heard)
    used = _profile_of(heard, progress)
    if used:
        shown.cutoff = used.rule.cutoff(heard.threshold, max(heard.belief, default=0))
    if heard.guarantee in _NO_CLAIMS:
        return shown
    if progress is None:
        shown.guarantee, shown.note = _UNKNOWN
    elif used and used.retraction:
        shown.guarantee, shown.note = used.retraction
    return shown


def _profile_of(heard: LiveSet, progress: Progress | None) -> UsedProfile | None:
    terms = (heard.profile_id, heard.coverage)
    used = progress.used if progress else []
    return next((each for each in used if (each.id, each.coverage) == terms), None)
