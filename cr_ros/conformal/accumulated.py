"""The accumulated score's belief: the evidence of all steps so far, with nothing fitted."""

import math
from typing import Literal

import numpy as np

from cr_ros import logistic
from cr_ros.conformal.episodes import EpisodeBlock, running
from cr_ros.geometry import Array

# `accumulated` adds up separate views. `posterior` is for steps that already hold all the evidence
# so far, as a dialogue's do.
Belief = Literal["accumulated", "posterior"]
STOPPING_BELIEF = 0.95
_FLOOR = 0.01  # Keeps one sure, wrong view from outweighing all the others.
_DECIMALS = 9  # Processors differ in the last bits of exp and log, and profiles must not.


def belief(block: EpisodeBlock, form: Belief) -> Array:
    """As (steps, options, episodes)."""
    if form == "posterior":
        return block.probs
    evidence = block.probs + _FLOOR
    np.log(evidence, out=evidence)
    evidence *= block.relevance
    beliefs = logistic.softmax(running(np.add, evidence), block.real)
    return beliefs.round(_DECIMALS, out=beliefs)


def support(belief: Array, top: Array) -> Array:
    """What keeps an option other than the likeliest in a set: (doubt^7 * belief)^(1/8).

    The doubt is 1 - `top`. A set of several options is no answer, so it may as well hold the truth.
    By going mostly by the doubt, which all options share, such sets seldom miss. That leaves nearly
    all of the misses that the coverage allows to the answers, so that more of those can be given.
    """
    doubt = np.maximum(1 - top, 0)
    # Products and square roots are the same to the last bit on every processor. Powers are not.
    product = belief * math.prod([doubt] * 7)
    for _ in range(3):
        np.sqrt(product, out=product)
    return np.asarray(product)


def least_belief(least_support: float, top: float) -> float:
    """The belief at which an option has a given support, or 1 if none is enough."""
    return min(least_support**8 / max(1 - top, 1e-9) ** 7, 1.0)


def form_for(relevance: Array) -> Belief:
    """Views come with a relevance, and a dialogue's turns with none, which reads as 1."""
    return "posterior" if (relevance == 1).all() else "accumulated"
