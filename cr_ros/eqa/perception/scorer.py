"""The models that score views, loaded as the settings say."""

import functools
import pkgutil

from cr_ros import registry
from cr_ros.digests import digest
from cr_ros.eqa.perception import direct, prompts
from cr_ros.eqa.perception.paper import PaperPerception
from cr_ros.eqa.perception.protocols import Perception
from cr_ros.eqa.perception.yardstick import Yardstick
from cr_ros.eqa.query import Interpreter, Query
from cr_ros.eqa.understanding import ModelInterpreter
from cr_ros.errors import UserError
from cr_ros.models.load import load_image_text, load_llm, load_vlm
from cr_ros.models.vlm import Embedder, ImageText, Vlm
from cr_ros.question import MOST_OPTIONS, Question
from cr_ros.settings import LOCAL_INTERPRETER, ModelSettings, ScorerSettings


class PaperScorer:
    """It takes a question as it stands."""

    def __init__(self, vlm: Vlm, settings: ScorerSettings) -> None:
        self._vlm = vlm
        self._settings = settings
        self.setup = _setup(vlm, settings)

    @functools.cached_property
    def embedder(self) -> Embedder:
        """Only a memory needs it."""
        return load_embedder(self._settings)

    def for_question(self, question: Question) -> Perception:
        if not 2 <= len(question.options) <= MOST_OPTIONS:
            raise UserError(f"the paper's prompts need 2 to {MOST_OPTIONS} options")
        query = Query(text=question.text, options=question.options)
        by_letter = self._settings.directions == "letters"
        return PaperPerception(self._vlm, query, self._settings.rotations, by_letter)


class DirectScorer:
    def __init__(
        self, vlm: Vlm, image_text: ImageText, interpreter: Interpreter, settings: ScorerSettings
    ) -> None:
        locator = pkgutil.resolve_name(registry.LOCATORS[settings.locator])()
        by_letter = settings.directions == "letters"
        yardstick = Yardstick.of(vlm)
        self._eyes = direct.Eyes(vlm, image_text, yardstick, locator, settings.rotations, by_letter)
        self._interpreter = interpreter
        self.embedder: Embedder = image_text
        self.setup = _setup(vlm, settings)
        located = f"located by {settings.locator} {locator.version}"
        self.setup["prompts"] = f"direct {direct.VERSION}, {self.setup['prompts']}, {located}"
        self.setup["interpreter"] = interpreter.setup
        self.setup["image_text"] = image_text.identity
        precisions = {vlm.precision, image_text.precision, interpreter.precision}
        self.setup["precision"] = " and ".join(sorted(precisions))

    def for_question(self, question: Question) -> Perception:
        """Understand a question, once for all of its views."""
        return direct.DirectPerception(self._eyes, self._interpreter(question))


def _setup(vlm: Vlm, settings: ScorerSettings) -> dict[str, str | int]:
    paper = (prompts.RELEVANCE, prompts.EXPLORE, prompts.GLOBAL, prompts.LETTERS, prompts.GUIDE)
    return {
        "model": vlm.name,
        "revision": vlm.revision,
        "precision": vlm.precision,
        "prompts": digest(prompts.ANSWER, *paper),
        "directions": settings.directions,
        "rotations": settings.rotations,
    }


def load_scorer(settings: ScorerSettings) -> PaperScorer | DirectScorer:
    vlm: Vlm
    if settings.server:
        from cr_ros.models.server import ServerVlm

        vlm = ServerVlm(settings)
    else:
        vlm = load_vlm(settings.model, settings.device, settings.precision)
    if settings.prompts == "paper":
        return PaperScorer(vlm, settings)
    interpreter = load_interpreter(settings)
    return DirectScorer(vlm, load_embedder(settings), interpreter, settings)


def load_embedder(settings: ScorerSettings) -> ImageText:
    return load_image_text(settings.image_text, settings.device, settings.precision)


def load_interpreter(settings: ScorerSettings) -> Interpreter:
    if settings.server and not settings.interpreter:
        return ModelInterpreter(load_llm(settings))
    name = settings.interpreter or LOCAL_INTERPRETER
    own = ModelSettings(model=name, device=settings.device, precision=settings.precision)
    return ModelInterpreter(load_llm(own, integer="int7"))
