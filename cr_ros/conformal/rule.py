"""Scores, sets and stopping."""

import functools
import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from cr_ros.conformal import accumulated, learned
from cr_ros.conformal.episodes import EpisodeBlock, Episodes, running
from cr_ros.geometry import Array

Sets = Literal["refresh", "intersect"]


class Outcomes(NamedTuple):
    """Where each episode stops, and with what."""

    sets: Array  # (episodes, options), True for the options kept
    steps: Array  # Counted from 1.
    probs: Array  # The belief behind the best guess; see `Rule.predict`.
    stopping_belief: float = 0.0

    @property
    def settled(self) -> Array:
        """Whether the rule stopped the episode, or else its steps ran out first."""
        confident = self.probs.max(axis=1) >= self.stopping_belief
        return np.asarray((self.sets.sum(axis=1) <= 1) & confident)

    @property
    def best_guess(self) -> Array:
        """The likeliest option in the set, or of all where the set is empty."""
        return np.asarray(np.where(self.sets, self.probs + 2, self.probs).argmax(axis=1))


class Replay(NamedTuple):
    """All that full-length episodes tell about every threshold q, as (steps, episodes).

    An episode stops at the first step whose `limit` exceeds q, and is right if the true option's
    `score` there is at most q. `least` and `second` are each step's two lowest scores, but
    `second` is -inf where the belief is too low to stop.
    """

    limit: Array
    score: Array
    least: Array
    second: Array

    def critical(self) -> Array:
        """The least threshold from which on the stopped set always holds the true option."""
        reach = np.minimum(self.limit, self.score)
        reach[1:][~(reach[1:] > self.limit[:-1])] = -np.inf
        return np.asarray(reach.max(axis=0))


class Rule(msgspec.Struct, frozen=True):
    """How evidence becomes sets.

    `belief` makes it the accumulated score and `weights` the learned one. With neither, it is the
    paper's.
    """

    sets: Sets = "refresh"
    weights: tuple[float, ...] | None = None
    # Where unset it is left out of files, whose checksums would otherwise change.
    belief: accumulated.Belief | UnsetType = UNSET
    # Whether sets go by `accumulated.support`, and not by the belief alone.
    favours_answers: bool | UnsetType = UNSET

    @classmethod
    def of_belief(cls, form: accumulated.Belief, sets: Sets = "refresh") -> "Rule":
        return cls(sets, belief=form, favours_answers=True)

    def __repr__(self) -> str:
        # A guide's digest is made from this, and is part of stored setups.
        belief = f", belief={self.belief!r}" if self.belief else ""
        answers = ", favours_answers=True" if self.favours_answers else ""
        return f"Rule(sets={self.sets!r}, weights={self.weights!r}{belief}{answers})"

    @property
    def score_name(self) -> str:
        return self.belief or ("learned" if self.weights else "paper")

    @property
    def stopping_belief(self) -> float:
        """The least top belief at which a set of one option ends an episode early."""
        return accumulated.STOPPING_BELIEF if self.belief else 0.0

    def scores(self, block: EpisodeBlock) -> tuple[Array, Array]:
        """Scores (NaN at padded options) and beliefs, as (steps, options, episodes)."""
        if self.belief:
            belief = accumulated.belief(block, self.belief)
            top = belief.max(axis=1, keepdims=True)
            is_likeliest = belief == top
            scores = 1 - self._support(belief, top)
            if self.sets == "intersect":  # To have led once must not count against an option.
                np.copyto(scores, 1 - top, where=is_likeliest)
        elif self.weights:
            belief = learned.posterior(block, self.weights)
            scores = (1 - belief).round(12)  # Ties must stay ties on another machine's exp.
        else:
            belief = block.probs
            scores = _paper_score(block.relevance, belief)
        if self.sets == "intersect":
            running(np.maximum, scores)
        if self.belief:  # The likeliest option is in every set.
            np.putmask(scores, is_likeliest, -np.inf)
        return scores if block.real is None else np.where(block.real, scores, np.nan), belief

    def history(self, episodes: Episodes, threshold: float | Array) -> tuple[Array, Array]:
        """The sets and beliefs of every step, as (episodes, steps, options), with no stopping."""
        scores, beliefs = zip(*map(self.scores, episodes.blocks()), strict=True)
        kept = np.concatenate(scores, axis=2) <= threshold
        return kept.transpose(2, 0, 1), np.concatenate(beliefs, axis=2).transpose(2, 0, 1)

    def predict(self, episodes: Episodes, threshold: float | Array) -> Outcomes:
        """Stop each episode at its first settled set, else at its last step.

        `threshold` is one for all, or one for each episode. The belief is the stopping step's. But
        the paper score forgets, so where it leaves several options the belief is that of the most
        relevant step.
        """
        n, steps, options = episodes.probs.shape
        outcomes = Outcomes(
            sets=np.empty((n, options), bool),
            steps=np.ones(n, int),
            probs=np.empty((n, options)),
            stopping_belief=self.stopping_belief,
        )
        for block in episodes.blocks():
            scores, belief = self.scores(block)
            own = threshold[block.rows] if isinstance(threshold, np.ndarray) else threshold
            kept = scores <= own
            if steps == 1:
                outcomes.sets[block.rows] = kept[0].T
                outcomes.probs[block.rows] = belief[0].T
                continue
            settled = kept.sum(axis=1) <= 1
            if self.belief:
                settled &= self._confident(belief)
            stop = (settled | _from_last_step(episodes, block)).argmax(axis=0)
            source = stop
            columns = np.arange(len(stop))
            final = kept[stop, :, columns]
            if self.score_name == "paper":
                latest_best = steps - 1 - block.relevance[::-1, 0].argmax(axis=0)
                source = np.where(final.sum(axis=1) > 1, np.minimum(latest_best, stop), stop)
            outcomes.sets[block.rows] = final
            outcomes.steps[block.rows] = stop + 1
            outcomes.probs[block.rows] = belief[source, :, columns]
        return outcomes

    def critical(self, episodes: Episodes) -> Array:
        """Each episode's critical threshold; infinite where no threshold is known to cover it."""
        if episodes.probs.shape[1] == 1:
            return self.worst(episodes)
        return self._storable(episodes, [replay.critical() for replay in self.replays(episodes)])

    def worst(self, episodes: Episodes) -> Array:
        """The true option's highest score in each episode; infinite as for `critical`."""
        _, steps, options = episodes.probs.shape
        unpadded = episodes.option_counts.min() == options
        if steps == 1 and self.score_name == "paper":
            worst = [_paper_score(episodes.relevance[:, 0], _first_true_probability(episodes))]
        elif steps == 1 and self.belief == "posterior" and unpadded:
            true = _first_true_probability(episodes)
            top = functools.reduce(np.maximum, episodes.probs[:, 0].T)
            worst = [np.where(true < top, 1 - self._support(true, top), 0)]
        else:
            worst = [_true(episodes, b, self.scores(b)[0]).max(axis=0) for b in episodes.blocks()]
        return self._storable(episodes, worst)

    def replays(self, episodes: Episodes) -> Iterator[Replay]:
        for block in episodes.blocks():
            scores, belief = self.scores(block)
            least = scores[:, 0].copy()
            second = np.full(scores[:, 0].shape, np.inf)
            for k in range(1, scores.shape[1]):
                # `maximum` passes a padded option's NaN on, and `fmin` drops it.
                np.fmin(second, np.maximum(least, scores[:, k]), out=second)
                np.fmin(least, scores[:, k], out=least)
            last = _from_last_step(episodes, block)
            if self.belief:
                second = np.where(self._confident(belief) | last, second, -np.inf)
            limit = running(np.maximum, np.where(last, np.inf, second))
            yield Replay(limit, _true(episodes, block, scores), least, second)

    def cutoff(self, threshold: float, top_belief: float) -> float | None:
        """The belief below which an option is out of a step's set; None if there is none such."""
        if self.score_name == "paper" or self.sets == "intersect" or not math.isfinite(threshold):
            return None
        if self.favours_answers:
            return accumulated.least_belief(1 - threshold, top_belief)
        return 1 - threshold

    def _support(self, belief: Array, top: Array) -> Array:
        return accumulated.support(belief, top) if self.favours_answers else belief

    def _confident(self, belief: Array) -> Array:
        return np.asarray(belief.max(axis=1) >= self.stopping_belief)

    def _storable(self, episodes: Episodes, blocks: list[Array]) -> Array:
        scores = np.concatenate(blocks)
        if self.belief:  # JSON has no -inf, and a threshold of 0 gives the same sets.
            scores = np.maximum(scores, 0)
        return np.where(episodes.usable, scores, np.inf)


def default_rule(episodes: Episodes, sets: Sets = "refresh") -> Rule:
    """The accumulated score, in the form that suits these episodes."""
    relevance = episodes.relevance
    if episodes.lengths.min() < relevance.shape[1]:
        relevance = relevance[np.arange(relevance.shape[1]) < episodes.lengths[:, None]]
    return Rule.of_belief(accumulated.form_for(relevance), sets)


def _from_last_step(episodes: Episodes, block: EpisodeBlock) -> Array:
    """As (steps, episodes): True at each episode's last step, and in the padding after it."""
    return np.asarray(np.arange(len(block.probs))[:, None] >= episodes.lengths[block.rows] - 1)


def _first_true_probability(episodes: Episodes) -> Array:
    return np.asarray(episodes.probs[np.arange(len(episodes)), 0, episodes.answers])


def _paper_score(relevance: Array, probs: Array) -> Array:
    scores = 1 - probs
    scores *= relevance
    return scores


def _true(episodes: Episodes, block: EpisodeBlock, scores: Array) -> Array:
    """The true option's scores: -inf past the last step, and +inf where it is unknown."""
    answers = episodes.answers[block.rows]
    true = scores[:, answers, np.arange(len(answers))]
    true[np.arange(len(true))[:, None] >= episodes.lengths[block.rows]] = -np.inf
    true[:, (answers < 0) | episodes.broken[block.rows]] = np.inf
    return np.asarray(true)
