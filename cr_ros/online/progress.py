"""How far the calibration of the latest setup has come, and what its audits show."""

import msgspec

from cr_ros.conformal import drift, setups
from cr_ros.conformal.intervals import Estimate
from cr_ros.conformal.profile import Profile
from cr_ros.conformal.quantiles import episodes_needed
from cr_ros.conformal.records import Record
from cr_ros.conformal.rule import Rule
from cr_ros.online.calibrator import Calibrator
from cr_ros.online.guarantees import Standing
from cr_ros.online.history import History
from cr_ros.question_kinds import KINDS


class KindProgress(msgspec.Struct):
    kind: str  # Empty where one threshold serves all questions.
    labelled: int  # Different, labelled questions that `recalibrate` would use.
    in_use: bool  # Whether the profile in use gives this kind a guarantee.


class Audits(msgspec.Struct):
    count: int
    unlabelled: int
    coverage: Estimate


class ProfileInUse(msgspec.Struct):
    id: str
    is_retracted: bool
    drift_evidence: float
    drift_limit: float  # At which the guarantee is withdrawn.
    audits: Audits | None


class UsedProfile(msgspec.Struct):
    """A profile and a target that some episode has run under, since the node started."""

    id: str
    coverage: float
    rule: Rule
    retraction: Standing | None  # What has since taken the place of its guarantee.


class Progress(msgspec.Struct, kw_only=True):
    revision: str  # Changes whenever the history does.
    to_label: int
    calibration_mode: bool
    used: list[UsedProfile]
    # The rest is of the setup that `recalibrate` would use, or else of the latest episode.
    target: float = 0.0
    needed: int = 0  # Of each kind.
    grouped: bool = False  # Its episodes come in groups, which count once each.
    standing: Standing | None = None
    kinds: list[KindProgress] = []
    profile: ProfileInUse | None = None


def progress(calibrator: Calibrator) -> Progress:
    journal = calibrator.journal
    found = Progress(
        revision=f"{journal.state} {calibrator.recent.revision}",
        to_label=len(History(calibrator).to_label()),
        calibration_mode=calibrator.settings.calibration_mode,
        used=_used(calibrator),
    )
    like = calibrator.to_recalibrate or calibrator.latest
    if like is None:
        return found
    profile = calibrator.profile_for(like)
    found.target = calibrator.target(profile)
    found.needed = episodes_needed(found.target)
    found.grouped = like.group is not None
    found.kinds = _kinds(calibrator, like, profile, found.target)
    found.standing = _standing(calibrator, like, profile, found)
    if profile:
        found.needed = episodes_needed(found.target, profile.guarantee, profile.delta)
    if profile and not profile.mismatches(like.setup):
        found.profile = _in_use(calibrator, profile, found.target)
    return found


def _used(calibrator: Calibrator) -> list[UsedProfile]:
    return [
        UsedProfile(
            id=profile.id,
            coverage=coverage,
            rule=profile.rule,
            retraction=calibrator.guarantees.retraction(profile, coverage),
        )
        for name, coverage in sorted(calibrator.used_terms)
        if (profile := calibrator.store.get(name))
    ]


def _kinds(
    calibrator: Calibrator, like: Record, profile: Profile | None, target: float
) -> list[KindProgress]:
    has_kinds = bool(profile and profile.kinds)
    by_kind = has_kinds or calibrator.settings.by_kind or setups.is_typed(like.setup)
    labelled = calibrator.guarantees.labelled(like, by_kind)

    def in_use(kind: str) -> bool:
        if profile is None or calibrator.guarantees.retraction(profile, target):
            return False
        own = kind if has_kinds else ""
        fewest, _ = profile.sample(own, target).options
        return not profile.why_no_guarantee_for(like.setup, like.budget, own, fewest, target)

    kinds = KINDS if by_kind else ("",)
    return [KindProgress(kind, labelled[kind], in_use(kind)) for kind in kinds]


def _standing(
    calibrator: Calibrator, like: Record, profile: Profile | None, found: Progress
) -> Standing:
    """For new episodes of the setup, whatever their kind."""
    if profile is None:
        return Standing("uncalibrated", calibrator.store.why_none(like.setup))
    if profile.mismatches(like.setup):
        return Standing("none", profile.why_no_guarantee(like, found.target))
    if retraction := calibrator.guarantees.retraction(profile, found.target):
        return retraction
    covered = [each.kind for each in found.kinds if each.in_use]
    if not covered:
        return Standing("none", "the profile in use has too few labelled episodes of any kind")
    cases = [_case(profile, kind, found.target) for kind in (covered if profile.kinds else [""])]
    reach = f"this holds only for {', and '.join(cases)}"
    return Standing(profile.guarantee, f"{profile.promise(found.target)}; {reach}")


def _case(profile: Profile, kind: str, target: float) -> str:
    fewest, most = profile.sample(kind, target).options
    counts = str(most) if fewest == most else f"{fewest} to {most}"
    return f"{kind} questions with {counts} options".strip()


def _in_use(calibrator: Calibrator, profile: Profile, target: float) -> ProfileInUse:
    measured = calibrator.guarantees.measurement(profile, target)
    return ProfileInUse(
        id=profile.id,
        is_retracted=calibrator.guarantees.retraction(profile, target) is not None,
        drift_evidence=calibrator.guarantees.drift_evidence(profile),
        drift_limit=1 / drift.LEVEL,
        audits=measured and Audits(measured.audits, measured.unlabelled, measured.coverage),
    )
