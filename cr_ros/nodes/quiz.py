"""Sets the simulator's questions and marks the answers. The explorer gets the question alone."""

import math
from typing import Any

from rclpy.action import ActionClient

from cr_ros.action import Ask
from cr_ros.conformal.records import End
from cr_ros.errors import UserError
from cr_ros.nodes import text
from cr_ros.nodes.waiting import Waiter
from cr_ros.question import Question, typed_question
from cr_ros.srv import Label, Reset, Score

_START_UP_S = 3600  # The scorer may have a model to download.


class Quiz:
    def __init__(self, node: Any) -> None:
        self._node, self._waiter = node, Waiter()
        self._typed = typed_question(node.settings.question, node.settings.options)
        self._ask = ActionClient(node, Ask, "ask")
        self._reset = node.create_client(Reset, "reset")
        self._label = node.create_client(Label, "label")
        self._score = node.create_client(Score, "score")

    def run(self) -> None:
        settings = self._node.settings
        for name, ready in (
            ("scorer", self._score.service_is_ready),
            ("explorer", self._ask.server_is_ready),
            ("conformal", self._label.service_is_ready),
        ):
            if not self._waiter.until(ready, _START_UP_S):
                raise UserError(f"the {name} node never came up")
        for seed in range(settings.seed, settings.seed + max(settings.episodes, 1)):
            if seed != settings.seed and not self._waiter.call(
                self._reset, Reset.Request(seed=seed), 60
            ):
                raise UserError("the simulator did not reset")
            self._episode(seed)
        self._node.finished |= settings.episodes > 0

    def _episode(self, seed: int) -> None:
        sim, settings = self._node.sim, self._node.settings
        question = self._typed or sim.question
        print(f"Home {seed}. {question.text} ({' / '.join(question.options)})", flush=True)
        result = self._put(question)
        print(text.verdict(result), flush=True)
        if self._typed is None and result.prediction.episode:
            truth = sim.home.riddle.answer
            where = "in" if truth in result.prediction.kept else "NOT in"
            print(f"True answer: {truth} ({where} the set)", flush=True)
            # This is refused, harmlessly, where the episode was not recorded.
            label = Label.Request(episode=result.prediction.episode, answer=truth)
            if self._waiter.call(self._label, label, 10, patience_s=2) is None:
                raise UserError("the conformal node did not take the true answer")
        failed = result.reason == "error" or End(result.reason).broken
        if failed and settings.episodes and result.reason != End.CANCELLED:
            raise UserError(f"the episode in home {seed} broke: {result.message}")

    def _put(self, question: Question) -> Any:
        goal, alive = (
            Ask.Goal(question=question.text, options=question.options),
            self._ask.server_is_ready,
        )
        sent = self._ask.send_goal_async(goal, lambda m: print(text.step(m.feedback), flush=True))
        handle = self._waiter.result(sent, 30, alive)
        if not (handle and handle.accepted):
            raise UserError("the explorer did not take the question")
        outcome = self._waiter.result(handle.get_result_async(), math.inf, alive)
        if outcome is None:
            raise UserError("the explorer went away during the episode")
        return outcome.result
