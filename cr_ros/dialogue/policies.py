"""Ways to choose the next question."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase

import numpy as np

from cr_ros.conformal.records import Step
from cr_ros.conformal.steering import Guide
from cr_ros.dialogue.agent import History, Reasoner
from cr_ros.geometry import Array
from cr_ros.models.llm import Llm, Prompt
from cr_ros.question import normal_form
from cr_ros.settings import DialogueSettings

_QUESTION_TOKENS = 32
_TRIES = 4


@dataclass(frozen=True)
class Strategy:
    """All that decides the questions, apart from the case itself."""

    settings: DialogueSettings
    bank: Sequence[str]  # Empty where the model writes the questions.
    candidates: int
    guide: Guide | None = None
    floors: Array | None = None


class QuestionPolicy:
    """The policy of one episode. Its random draws are seeded by what the agent can see."""

    def __init__(self, strategy: Strategy, reasoner: Reasoner, llm: Llm | None) -> None:
        self._strategy = strategy
        self._reasoner = reasoner
        self._session = llm.session() if llm else None
        seed = zlib.crc32(repr((reasoner.opening, reasoner.options)).encode())
        self._rng = np.random.default_rng(seed)

    def __call__(self, history: History, steps: Sequence[Step]) -> str | None:
        match self._strategy.settings.policy:
            case "listed":
                return _first(self._unasked(history))
            case "random":
                return _first(self._candidates(history, 1))
            case "prompting" | "guided":
                return self._by_prompting(history, steps)
            case _:
                return self._by_pursuit(history, steps)

    def _by_prompting(self, history: History, steps: Sequence[Step]) -> str | None:
        assert self._session
        strategy = self._strategy
        kept = []
        thought = ""
        if strategy.guide:
            kept = strategy.guide.kept(self._reasoner.options, steps)
            if strategy.settings.reasoning and steps:
                thought = self._reasoner.think(self._session, history, kept)
        prompt = self._reasoner.question_prompt(history, kept, thought)
        if not strategy.bank:
            return _first(self._written(history, prompt, 1))
        return self._pick_from_menu(prompt, self._candidates(history, strategy.candidates))

    def _pick_from_menu(self, request: Prompt, offered: list[str]) -> str | None:
        assert self._session
        if len(offered) < 2:
            return _first(offered)
        letters = tuple(ascii_uppercase[: len(offered)])
        menu = "".join(f"\n{letter}. {text}" for letter, text in zip(letters, offered, strict=True))
        prompt = Prompt(f"{request.text} Choose it from these:{menu}", letters, "The letter is:")
        return offered[int(self._session.probabilities([prompt])[0].argmax())]

    def _by_pursuit(self, history: History, steps: Sequence[Step]) -> str | None:
        """Information pursuit: by entropy, or by the size of C-IP's sets."""
        settings = self._strategy.settings
        floors = self._strategy.floors
        count = len(self._reasoner.options)
        belief = np.array(steps[-1].probs) if steps else np.full(count, 1 / count)
        stop = settings.pursuit_stop if steps else "never"
        if floors is not None and stop == "size" and (belief >= floors[len(steps) - 1]).sum() <= 1:
            return None
        offered = self._candidates(history, self._strategy.candidates)
        if not offered:
            return None
        chances, beliefs = self._reasoner.outcomes(history, belief, offered)
        entropies = _expected_entropy(chances, beliefs)
        objectives = entropies
        if floors is not None:
            objectives = _log_expected_set_size(chances, beliefs, floors[len(steps)])
        if stop == "spread" and len(offered) > 1 and objectives.std() < settings.spread:
            return None
        # Sizes are whole numbers, so many questions tie. Entropy then decides.
        return offered[int(np.lexsort((entropies.round(9), objectives.round(9)))[0])]

    def _unasked(self, history: History) -> list[str]:
        asked = {turn.question for turn in history}
        return [question for question in self._strategy.bank if question not in asked]

    def _candidates(self, history: History, count: int) -> list[str]:
        if not self._strategy.bank:
            return self._written(history, self._reasoner.question_prompt(history, (), ""), count)
        unasked = self._unasked(history)
        return [unasked[i] for i in self._rng.permutation(len(unasked))[:count]]

    def _written(self, history: History, prompt: Prompt, count: int) -> list[str]:
        """Up to `count` new questions. A small model often repeats itself, or asks nothing."""
        assert self._session
        asked = {normal_form(turn.question) for turn in history}
        for _ in range(_TRIES):
            seeds = self._rng.integers(1 << 62, size=count).tolist()
            prompts = [prompt._replace(seed=seed) for seed in seeds]
            texts = (text.strip("\"' ") for text in self._session.write(prompts, _QUESTION_TOKENS))
            new = {normal_form(t): t for t in texts if t.endswith("?") and " " in t}
            questions = [text for key, text in new.items() if key not in asked]
            if questions:
                return questions
        return []


def _expected_entropy(chances: Array, beliefs: Array) -> Array:
    entropies = -(beliefs * np.log(beliefs + 1e-300)).sum(-1)
    return np.asarray((chances * entropies).sum(-1))


def _log_expected_set_size(chances: Array, beliefs: Array, floor: float) -> Array:
    # An empty set is a miss, so it is no better than a set of one.
    sizes = np.maximum((beliefs >= floor).sum(-1), 1)
    return np.asarray(np.log((chances * sizes).sum(-1)))


def _first(questions: list[str]) -> str | None:
    return questions[0] if questions else None
