"""What one view says about a question, and where to look next."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase

import cv2
import numpy as np

from cr_ros.digests import digest
from cr_ros.errors import UserError
from cr_ros.geometry import Array
from cr_ros.models.load import load_vlm
from cr_ros.models.vlm import Prompt, Vlm
from cr_ros.question import Question
from cr_ros.settings import ScorerSettings

_ANSWER = "{question}\n{options}\nAnswer with the letter."
# The paper's Figures 6, 5 and 4, punctuated as Explore-EQA runs them.
_RELEVANCE = (
    "Consider the question: '{question}'. Are you confident about answering the question with the "
    "current view? Answer with Yes or No."
)
_EXPLORE = "Consider the question: '{question}', and you will explore the scene for answering it. "
_GLOBAL = "Is there any direction shown in the image worth exploring? Answer with Yes or No."
_LETTERS = (
    "Which direction (black letters on the image) would you explore then? Answer with a single "
    "letter."
)
_GUIDE = "The answer is one of: {options}. "
_PRESENCE = "Is there a {subject} in the image?"
_BEFORE_LETTER = " Answer:"
_YES_NO = ("Yes", "No")
# Added to each strip's P(Yes), so that three faint answers don't make a strong preference.
_INDIFFERENCE = 0.1

_STOP = (
    "in|on|at|by|of|to|or|and|is|are|was|were|near|next|above|under|behind|beside|with|from|that|"
    "open|closed|off|turned|switched|still|have|has|made|located|placed|left|hanging"
)
_PHRASE = rf"((?:(?!(?:{_STOP})\b)[\w'-]+ ?){{1,4}})"
_SUBJECTS = (
    rf"\b(?:the|my|our) (?!(?:colou?r|number|state|shape|size|kind|type) of\b){_PHRASE}",
    rf"\b(?:an?|any|many) {_PHRASE}",
)


@dataclass(frozen=True)
class Scores:
    probs: Array
    relevance: float
    presence: float | None  # None where the question names no object.
    local_values: Array
    global_value: float


def subject_of(question: str) -> str | None:
    """The thing to look for: the question's first definite noun phrase, else an indefinite one."""
    matches = (re.search(pattern, question, re.IGNORECASE) for pattern in _SUBJECTS)
    return next((match[1].strip() for match in matches if match), None)


class Scorer:
    """`directions` is `letters` for the paper's marked image, or `strips` for small models.

    The options are put in up to `rotations` orders and the answers averaged, since a small model
    favours some letters.
    """

    def __init__(self, vlm: Vlm, directions: str = "strips", rotations: int = 4) -> None:
        self._vlm, self._lettered, self._rotations = vlm, directions == "letters", rotations
        wording = (_ANSWER, _RELEVANCE, _EXPLORE, _GLOBAL, _LETTERS, _GUIDE, _PRESENCE, _SUBJECTS)
        self.setup: dict[str, str | int] = {
            "model": vlm.name,
            "revision": vlm.revision,
            "precision": vlm.precision,
            "prompts": digest(*wording),
            "directions": directions,
            "rotations": rotations,
        }

    def score(
        self, image: Array, question: Question, pixels: Array, guide: Sequence[str] = ()
    ) -> Scores:
        """`pixels` are the candidate directions; `guide` is the options that are still open."""
        if len(pixels) > len(ascii_uppercase):
            raise UserError(f"there are {len(pixels)} directions, and letters for 26")
        text, subject = question.text.strip(), subject_of(question.text)
        count = len(question.options)
        shifts = sorted({turn * count // self._rotations for turn in range(self._rotations)})
        explore = _EXPLORE.format(question=text)
        explore += _GUIDE.format(options=", ".join(guide)) if guide else ""
        prompts = [
            Prompt(0, _RELEVANCE.format(question=text), _YES_NO),
            Prompt(0, explore + _GLOBAL, _YES_NO),
        ]
        if subject:
            prompts.append(Prompt(0, _PRESENCE.format(subject=subject), _YES_NO))
        images, first = [image], len(prompts)
        if len(pixels) > 1 and self._lettered:
            images.append(lettered(image, pixels))
            marks = tuple(ascii_uppercase[: len(pixels)])
            prompts.append(Prompt(1, explore + _LETTERS, marks, _BEFORE_LETTER))
        elif len(pixels) > 1:
            thirds = np.clip(3 * pixels[:, 0] // image.shape[1], 0, 2).tolist()
            prompts += [prompts[-1]._replace(strip=(n / 3, (n + 1) / 3)) for n in thirds]

        rotated = [answer_prompt(question, shift) for shift in shifts]
        answers = self._vlm.probabilities(images, rotated + prompts)
        probs = np.mean([np.roll(answers.pop(0), shift) for shift in shifts], axis=0)
        yes = [float(answer[0]) for answer in answers]
        if len(pixels) < 2:
            local = np.ones(len(pixels))
        else:
            local = answers[-1] if self._lettered else np.add(yes[first:], _INDIFFERENCE)
        return Scores(probs, yes[0], yes[2] if subject else None, local / local.sum(), yes[1])


def answer_prompt(question: Question, shift: int = 0) -> Prompt:
    options = question.options[shift:] + question.options[:shift]
    letters = tuple(ascii_uppercase[: len(options)])
    listed = "\n".join(f"{a}. {b.strip()}" for a, b in zip(letters, options, strict=True))
    text = _ANSWER.format(question=question.text.strip(), options=listed)
    return Prompt(0, text, letters, _BEFORE_LETTER)


def load_scorer(settings: ScorerSettings) -> Scorer:
    vlm: Vlm
    if settings.server:
        from cr_ros.models.server import ServerVlm

        vlm = ServerVlm(settings)
    else:
        vlm = load_vlm(settings.model, settings.device, settings.precision)
    return Scorer(vlm, settings.directions, settings.rotations)


def lettered(image: Array, pixels: Array) -> Array:
    """A copy of the image with a letter on each pixel."""
    marked, font = image.copy(), cv2.FONT_HERSHEY_SIMPLEX
    radius = round(image.shape[1] * 18 / 640)
    for letter, (u, v) in zip(ascii_uppercase, pixels.tolist(), strict=False):
        cv2.circle(marked, (u, v), radius, (200, 200, 200), -1, cv2.LINE_AA)
        cv2.circle(marked, (u, v), radius, (0, 0, 0), 2, cv2.LINE_AA)
        (width, height), _ = cv2.getTextSize(letter, font, radius / 20, 2)
        corner = (u - width // 2, v + height // 2)
        cv2.putText(marked, letter, corner, font, radius / 20, (0, 0, 0), 2, cv2.LINE_AA)
    return marked
