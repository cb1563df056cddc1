"""What the rest of the package asks of a vision-language model."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from cr_ros.geometry import Array


class ImagePrompt(NamedTuple):
    """A question about one image. `choices` are the possible next words after `reply`."""

    image: int
    text: str
    choices: tuple[str, ...]
    reply: str = ""
    # The strip of the image to look at, as shares of its width; None for all of it.
    strip: tuple[float, float] | None = None
    # The choices are whole replies in any words, and every token of each counts.
    in_full: bool = False


class Word(NamedTuple):
    prompt: int  # Its index.
    end: int  # The place in that prompt's text at which the word ends.


def crop(images: Sequence[Array], prompt: ImagePrompt) -> Array:
    """The part of an image that a prompt is about."""
    image = images[prompt.image]
    width = image.shape[1]
    left, right = prompt.strip or (0, 1)
    return image[:, round(left * width) : round(right * width)].copy()


class Vlm(Protocol):
    name: str
    revision: str
    precision: str

    def probabilities(self, images: Sequence[Array], prompts: Sequence[ImagePrompt]) -> list[Array]:
        """For each prompt, the softmax over its choices. Images are RGB bytes."""


@runtime_checkable
class Attentive(Protocol):
    def attend(
        self, images: Sequence[Array], prompts: Sequence[ImagePrompt], words: Sequence[Word]
    ) -> tuple[list[Array], list[Array]]:
        """`probabilities`, and for each word a coarse grid of where in its image it looks."""


class Embedder(Protocol):
    """Turns images and captions into vectors, so that many images are compared at little cost."""

    @property
    def identity(self) -> str:
        """Its name and revision. Only the vectors of one model can be compared."""

    def embed(self, image: Array) -> Array:
        """A vector of length 1."""

    def keys(self, captions: Sequence[str]) -> Array:
        """A row for each caption. Times an embedding, it gives the log-odds, but for a constant."""


class ImageText(Embedder, Protocol):
    """A model that compares images with captions."""

    precision: str

    def odds(self, embedding: Array, captions: Sequence[str]) -> Array:
        """The log-odds that each caption is the embedded image's."""
