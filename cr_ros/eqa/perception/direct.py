"""The default perception: a glance by the image-text model, then as much of the VLM as it earns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cr_ros import vocabulary
from cr_ros.eqa.perception import prompts
from cr_ros.eqa.perception.protocols import (
    EVERY_VIEW,
    Answers,
    Clues,
    Effort,
    Locator,
    Scores,
    Sight,
    ask,
)
from cr_ros.eqa.perception.reading import OptionReader
from cr_ros.eqa.perception.steering import Steering
from cr_ros.eqa.perception.yardstick import Yardstick
from cr_ros.eqa.query import CAPTION, Query
from cr_ros.geometry import Array
from cr_ros.models.vlm import ImageText, Vlm

# Profiles hold for one version. Raise it with any change to what is asked, or made of the answers.
VERSION = 3

_WORTH_READING = 0.0  # In firmness.
# Each wording favours some rooms over others, and their mean does so less.
_ROOM_CAPTIONS = (
    CAPTION,
    "{}",
    "the inside of a {}.",
    "a {} in a home, with its furniture.",
    "this is a {}.",
)


class Eyes(NamedTuple):
    """The models, and what stays the same from question to question."""

    vlm: Vlm
    image_text: ImageText
    yardstick: Yardstick
    locator: Locator
    rotations: int
    by_letter: bool  # Of directions.


class DirectPerception:
    def __init__(self, eyes: Eyes, query: Query) -> None:
        self.query = query
        self._eyes = eyes
        self._reader = OptionReader(query, eyes.rotations, eyes.yardstick)
        self._blind = self._reader.ask_blind(eyes.vlm)
        self._things = {f"target {n}": thing for n, thing in enumerate(query.targets)}
        self._looks = {name: prompts.presence(thing) for name, thing in self._things.items()}
        if not self._things:
            relevance = prompts.RELEVANCE.format(question=query.text.strip())
            self._looks["target 0"] = prompts.yes_or_no(relevance)

    def score(
        self, image: Array, pixels: Array, guide: Sequence[str] = (), effort: Effort = EVERY_VIEW
    ) -> Scores:
        eyes = self._eyes
        steering = Steering(self.query.text, image, pixels, guide, eyes.by_letter)
        embedding = eyes.image_text.embed(image)
        promise = float(eyes.image_text.odds(embedding, self.query.captions).mean())
        named = (*self.query.places, *self.query.rooms)
        places = [self._fit_of_place(embedding, place) for place in named]
        chance = np.full(len(self.query.options), 1 / len(self.query.options))
        if promise < effort.to_look:
            alike = steering.local_values({}, np.zeros(3))
            return Scores(chance, 0.0, None, alike, 0.0, Clues(promise, places))

        answers, sights = self._look(steering, bool(guide))
        evidence = np.log(chance)
        is_read = promise >= effort.to_read or sights[0].firmness > _WORTH_READING
        if is_read:
            answers |= ask(eyes.vlm, [image], self._reader.prompts) | self._blind
            fits = self._fit(embedding, self._reader.captions)
            evidence = self._reader.evidence(answers, fits, sights)

        seen = float(answers["target 0"][0])
        heat = np.sum(sights[0].heatmap, axis=0).repeat(3).reshape(3, -1).sum(axis=1)
        return Scores(
            probs=np.exp(evidence),
            relevance=seen,
            presence=seen if self._things else None,
            local_values=steering.local_values(answers, seen * heat / (heat.sum() or 1)),
            global_value=float(answers["global"][0]) if guide else seen,
            clues=Clues(promise, places, sights, evidence.tolist() if is_read else []),
        )

    def _fit(self, embedding: Array, phrases: Sequence[str]) -> Array:
        return self._eyes.image_text.odds(embedding, [*map(CAPTION.format, phrases)])

    def _fit_of_place(self, embedding: Array, place: str) -> float:
        wordings = _ROOM_CAPTIONS if place in vocabulary.usual("rooms") else [CAPTION]
        captions = [wording.format(place) for wording in wordings]
        return float(self._eyes.image_text.odds(embedding, captions).mean())

    def _look(self, steering: Steering, is_guided: bool) -> tuple[Answers, list[Sight]]:
        """Whether each target is in view, and where."""
        eyes = self._eyes
        asked = self._looks | steering.letters
        if is_guided:
            asked["global"] = steering.whole
        answers, heatmaps = eyes.locator.locate(eyes.vlm, steering.images, asked, self._things)
        return answers, [
            Sight(eyes.yardstick.firmness(answers[name]), heatmap.tolist())
            for name, heatmap in zip(self._looks, heatmaps or [np.ones((1, 1))], strict=True)
        ]
