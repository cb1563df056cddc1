"""From settings to a strategy, and to the part of the setup that names it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cr_ros import conformal
from cr_ros.conformal import steering
from cr_ros.conformal.calibration import full_length
from cr_ros.conformal.records import Setup
from cr_ros.conformal.steering import Guide
from cr_ros.dialogue.policies import Strategy
from cr_ros.digests import digest
from cr_ros.errors import UserError
from cr_ros.settings import DialogueSettings
from cr_ros.share import data_folder

VERSION = 1


class StrategyBuilder:
    """`pilot` names the shipped episodes that steer where the user gives none.

    With `weigh_whole_bank`, pursuit takes every question of the bank as a candidate.
    """

    def __init__(
        self,
        settings: DialogueSettings,
        bank: Sequence[str],
        budget: int,
        pilot: str,
        weigh_whole_bank: bool = False,
    ) -> None:
        _check_combination(settings)
        closed = settings.questions == "closed"
        pursuit = settings.policy in ("entropy", "cip")
        candidates = len(bank) if closed and weigh_whole_bank and pursuit else settings.candidates
        self._strategy = Strategy(settings, bank if closed else (), candidates)
        self.guided = settings.policy == "guided"
        self.used = frozenset[str]()
        if settings.guide:
            guide = Guide.of(conformal.Profile.load(Path(settings.guide).expanduser()))
            self._strategy = replace(self._strategy, guide=guide)
            self.used = guide.used
        elif settings.policy in ("guided", "cip"):
            shipped = data_folder() / f"pilot_{pilot}_{settings.histories}.jsonl"
            self._steer_by_pilot(
                Path(settings.pilot).expanduser() if settings.pilot else shipped, budget
            )

    def _steer_by_pilot(self, path: Path, budget: int) -> None:
        pilot = full_length(conformal.load(path), [])
        coverage = self._strategy.settings.steering
        self.used = frozenset().union(*pilot.names())
        if self.guided:
            guide = Guide.of(conformal.calibrate(pilot, coverage, score="paper"))
            self._strategy = replace(self._strategy, guide=guide)
        elif pilot.budget < budget:
            raise UserError(f"{path} has {pilot.budget} steps, and C-IP needs a pilot of {budget}")
        else:
            self._strategy = replace(self._strategy, floors=steering.floors(pilot, coverage))

    def strategy(self, live: Guide | None) -> tuple[Strategy, Setup]:
        strategy = replace(self._strategy, guide=live) if live else self._strategy
        settings = strategy.settings
        source = f"bank {digest(*strategy.bank)}" if strategy.bank else "written"
        parts = [f"{settings.policy} {VERSION}", source]
        if settings.policy in ("entropy", "cip") or (strategy.bank and model_chooses(settings)):
            parts.append(f"{strategy.candidates} candidates")
        if settings.policy == "cip":
            parts.append("ties by entropy")
        if settings.reasoning:
            parts.append("reasoning")
        if settings.pursuit_stop == "size":
            parts.append("stop at one")
        elif settings.pursuit_stop == "spread":
            parts.append(f"{settings.spread}")
        setup: Setup = {"policy": ", ".join(parts)}
        if strategy.floors is not None:
            setup[steering.GUIDANCE] = digest(strategy.floors.tolist())
        if strategy.guide:
            setup |= strategy.guide.setup
        return strategy, setup


def model_chooses(settings: DialogueSettings) -> bool:
    """Whether the model writes or picks the questions."""
    return settings.policy in ("prompting", "guided") or settings.questions == "open"


def _check_combination(settings: DialogueSettings) -> None:
    policy = settings.policy
    for given, name, policies in (
        (settings.reasoning, "reasoning", ["guided"]),
        (settings.guide, "guide", ["guided"]),
        (settings.pilot, "pilot", ["guided", "cip"]),
        (settings.pursuit_stop == "size", "pursuit_stop size", ["cip"]),
        (settings.pursuit_stop == "spread", "pursuit_stop spread", ["cip", "entropy"]),
    ):
        if given and policy not in policies:
            raise UserError(f"{name} is for the policy {' or '.join(policies)}, not {policy}")
    if policy == "listed" and settings.questions == "open":
        raise UserError("the policy listed takes a bank; for open questions try prompting")
