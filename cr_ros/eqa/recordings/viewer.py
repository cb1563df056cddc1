"""The agent for an indexed recording: it reads the few views that fit the question best."""

import numpy as np

from cr_ros.conformal.records import Step
from cr_ros.conformal.views import Snapshot
from cr_ros.eqa import drawing
from cr_ros.eqa.perception.protocols import Perception
from cr_ros.eqa.recordings.belief import RecordingBelief
from cr_ros.eqa.recordings.index import Index
from cr_ros.eqa.recordings.selection import View
from cr_ros.models.vlm import Embedder

# Profiles hold for one version. Raise it with any change to the views that are read, or to the
# weights that they get.
VERSION = 2

_MOST_READ = 3
_NO_DIRECTIONS = np.zeros((0, 2), int)


class IndexViewer:
    """One episode's agent. Each of its steps holds all the evidence so far."""

    def __init__(self, index: Index, embedder: Embedder, perception: Perception) -> None:
        self.query = perception.query
        self._perception = perception
        promises = index.embeddings @ embedder.keys(self.query.captions).mean(axis=0)
        best = np.argsort(-promises, kind="stable")[:_MOST_READ]
        self.views = [index.views[n] for n in best]  # One for each step.
        self._leads = promises[best] - np.median(promises)
        self._belief = RecordingBelief(self.query)
        self._step = 1

    def observe(self) -> Step:
        view = self.views[self._step - 1]
        scores = self._perception.score(view.image(), _NO_DIRECTIONS)
        step = self._belief.weigh(scores, float(self._leads[self._step - 1]))
        step.text = str(view.moment)
        return step

    def plan(self) -> bool:
        return self._step < len(self.views) and not self._belief.is_settled

    def act(self) -> None:
        self._step += 1

    def supporting(self, option: str, last_step: int) -> list[tuple[int, View]]:
        """The steps up to `last_step` that speak most for an option, best first, with views."""
        if option not in self.query.options or not last_step:
            return []
        steps = self._belief.supporting(self.query.options.index(option), last_step)
        return [(step, self.views[step - 1]) for step in steps]

    def snapshot(self) -> Snapshot:
        return Snapshot(view=drawing.jpeg(self.views[self._step - 1].image()))
