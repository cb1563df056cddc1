"""The `ask` action: one episode of embodied question answering."""

import uuid
from pathlib import Path
from typing import Any

from rclpy.action import ActionServer, CancelResponse, GoalResponse

from cr_ros.action import Ask
from cr_ros.conformal.records import End
from cr_ros.episode import Interrupted, run_episode
from cr_ros.errors import UserError
from cr_ros.geometry import Frame
from cr_ros.mapping import drawing
from cr_ros.mapping.mesh import save_mesh
from cr_ros.nodes import convert
from cr_ros.nodes.displays import Displays
from cr_ros.nodes.remote import RemoteJudge, RemoteScorer
from cr_ros.nodes.robot import RosRobot
from cr_ros.nodes.runtime import BaseNode
from cr_ros.nodes.waiting import Waiter
from cr_ros.question import Question
from cr_ros.settings import ExplorerSettings
from cr_ros.srv import Predict, Score, Vouch
from cr_ros.tasks.eqa import Explorer


class ExplorerNode(BaseNode[ExplorerSettings]):
    def __init__(self) -> None:
        super().__init__("explorer", ExplorerSettings)
        self._waiter, self._busy, self._winding = Waiter(), False, 0
        self._robot = RosRobot(self, self.settings, self._waiter)
        self._displays = Displays(self, self.settings.map_frame)
        self._score = self.create_client(Score, "score")
        self._predict = self.create_client(Predict, "predict")
        self._vouch = self.create_client(Vouch, "vouch") if self.settings.simulated else None
        ActionServer(
            self, Ask, "ask", self._execute, goal_callback=self._admit, cancel_callback=self._cancel
        )

    def wind_down(self) -> bool:
        self._waiter.cancel()
        # A few more turns let the result and the navigator's cancel go out.
        self._winding += not self._busy
        return self._winding > 5

    def _admit(self, _: Any) -> GoalResponse:
        if self._busy or self.finished:
            return GoalResponse.REJECT
        self._busy, self._waiter.cancelled = True, False
        return GoalResponse.ACCEPT

    def _cancel(self, _: Any) -> CancelResponse:
        self._waiter.cancel()
        return CancelResponse.ACCEPT

    async def _execute(self, handle: Any) -> Any:
        try:
            result = await self.off_thread(lambda: self._answer(handle))
        except Interrupted as ending:
            result = Ask.Result(reason=ending.end.value, message=str(ending))
        except (UserError, OSError) as error:
            result = Ask.Result(reason="error", message=str(error))
        finally:
            self._busy = False
        if handle.is_cancel_requested:
            handle.canceled()
        elif result.reason == "error" or End(result.reason).broken:
            handle.abort()
        else:
            handle.succeed()
        return result

    def _answer(self, handle: Any) -> Any:
        settings, timeout_s = self.settings, self.settings.service_timeout_s
        question = Question(handle.request.question, tuple(handle.request.options))
        scorer = RemoteScorer(self._score, self._waiter, timeout_s)
        explorer = Explorer(self._robot, scorer, question, settings)
        origin = self._origin(explorer.frame, question)
        setup = scorer.setup | explorer.setup(settings.motion) | convert.setup_of(origin.setup)
        request = Predict.Request(
            episode=f"{origin.group or 'episode'}-{uuid.uuid4().hex[:8]}",
            question=question.text,
            options=question.options,
            budget=settings.budget,
            setup=convert.to_json(setup),
            group=origin.group,
            kind=origin.kind,
        )

        def report(step: int, prediction: Any) -> None:
            self._displays.publish(explorer.planner, explorer.next)
            handle.publish_feedback(Ask.Feedback(step=step, prediction=prediction))

        judge = RemoteJudge(
            self._predict, self._waiter, timeout_s, request, explorer.snapshot, report
        )
        judge([], None)
        _, ending = run_episode(explorer, judge, settings.budget)

        result = Ask.Result(prediction=judge.prediction, reason=judge.prediction.reason)
        result.message = str(ending) if ending and ending.end.broken else ""
        result.image.format, result.image.data = "jpeg", drawing.jpeg(explorer.best_view.color)
        if settings.mesh_out:
            try:
                path = Path(settings.mesh_out, f"{request.episode}.ply").expanduser()
                save_mesh(explorer.planner.grid, path)
            except (UserError, OSError) as error:
                result.message = f"the mesh was not saved: {error}"
        return result

    def _origin(self, frame: Frame, question: Question) -> Any:
        """Only the simulator can say that a frame is simulated."""
        if self._vouch:
            request = Vouch.Request(
                checksum=frame.checksum(), question=question.text, options=question.options
            )
            response = self._waiter.call(self._vouch, request, 10, patience_s=2)
            if response and response.setup:
                return response
        own = {"domain": f"robot: {self.settings.robot}", "questions": "asked by the user"}
        return Vouch.Response(setup=convert.to_json(own))
