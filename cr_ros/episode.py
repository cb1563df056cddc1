"""The episode loop: gather evidence until the prediction set is settled."""

from collections.abc import Callable, Sequence
from typing import Protocol

from cr_ros.conformal.records import End, Step


class Interrupted(Exception):  # noqa: N818
    """The episode can't go on."""

    def __init__(self, end: End, detail: str = "") -> None:
        super().__init__(detail or end.value)
        self.end = end


class Agent(Protocol):
    def observe(self) -> Step:
        """Look or ask, and turn that into evidence."""

    def plan(self) -> bool:
        """Choose the next thing to look at or ask; False if there is nothing left."""

    def act(self) -> None:
        """Carry out the plan."""


# Takes the evidence so far, and why there will be no more if so. Says whether to go on.
Judge = Callable[[Sequence[Step], End | None], bool]


def run_episode(agent: Agent, judge: Judge, budget: int) -> tuple[list[Step], Interrupted | None]:
    """The steps taken, and what ended the episode if the judge didn't."""
    steps: list[Step] = []
    try:
        while True:
            steps.append(agent.observe())
            if len(steps) == budget:
                raise Interrupted(End.BUDGET)
            if not agent.plan():
                raise Interrupted(End.EXHAUSTED)
            if not judge(steps, None):
                return steps, None
            agent.act()
    except Interrupted as ending:
        judge(steps, ending.end)
        return steps, ending
