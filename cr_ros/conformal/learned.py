"""The learned score: a logistic model of the posterior, given the steps so far.

Its weights are shared across options. Every feature of step t is a running sum or maximum up to t,
so it can't look ahead.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from cr_ros.conformal.episodes import Block, Episodes
from cr_ros.geometry import Array

FEATURES = 10
_FLOOR = 0.01  # Keeps one sure, wrong step from outweighing all the others.
_RIDGE = 1.0


def running(operation: np.ufunc, values: Array) -> Array:
    """Accumulate over steps, in place."""
    if values[0].size < 256:
        return np.asarray(operation.accumulate(values, out=values))
    for t in range(1, len(values)):  # On wide rows, five times as fast as `accumulate`.
        operation(values[t - 1], values[t], out=values[t])
    return values


def _over_options(values: Array) -> Array:
    """A sum in a fixed order, so that an episode scores the same alone, in a batch and padded."""
    total = values[:, :1].copy()
    for k in range(1, values.shape[1]):
        total += values[:, k : k + 1]
    return np.asarray(total)


def _terms(block: Block) -> Iterator[tuple[Array, list[Array]]]:
    """The features, as arrays over options, each with the factors per step that it appears with."""
    z = np.log(block.probs + _FLOOR)
    if block.real is None:
        z -= _over_options(z) / z.shape[1]
    else:
        z = (z - _over_options(z * block.real) / block.real.sum(axis=0)) * block.real
    relevance, sure = block.relevance, block.presence**2
    one = np.ones_like(relevance)
    seen, found = running(np.add, relevance.copy()), running(np.add, sure.copy())
    # What the model says when there is nothing to see is its bias.
    idle = 1 - block.presence
    bias = 1 / (0.1 + running(np.add, idle.copy()))
    yield running(np.add, idle * z), [bias, bias * found / (0.3 + found), bias * np.sqrt(found)]
    yield running(np.add, relevance * z), [1 / (1 + seen), one / 10]
    yield running(np.add, sure * z), [1 / (0.3 + found), 1 / np.sqrt(1 + found)]
    yield running(np.maximum, sure * z), [one]
    yield running(np.maximum, relevance * z), [one]
    yield z, [relevance]


def posterior(block: Block, weights: Sequence[float]) -> Array:
    remaining, logits = iter(weights), np.zeros(block.probs.shape)
    for values, factors in _terms(block):
        values *= sum(next(remaining) * factor for factor in factors)
        logits += values
    return _softmax(logits, block.real)


def _softmax(logits: Array, real: Array | None) -> Array:
    if real is not None:
        logits = np.where(real, logits, -np.inf)
    logits -= logits.max(axis=1, keepdims=True)
    np.exp(logits, out=logits)
    logits /= _over_options(logits)
    return logits


def fit(episodes: Episodes) -> list[float]:
    """Ridge-penalised maximum likelihood by Newton's method. Each episode weighs the same."""
    parts = []
    for block in episodes.blocks():
        x = np.stack([values * f for values, factors in _terms(block) for f in factors])
        lengths = episodes.lengths[block.rows]
        share = (np.arange(x.shape[1])[:, None, None] < lengths) / lengths
        truth = np.arange(x.shape[2])[:, None] == episodes.answers[block.rows]
        parts.append((x, share, truth, block.real))

    def examine(weights: Array) -> tuple[float, Array, Array]:
        loss, gradient = _RIDGE * weights @ weights / 2, _RIDGE * weights
        hessian = _RIDGE * np.eye(FEATURES)
        for x, share, truth, real in parts:
            flat = x.reshape(FEATURES, -1)
            p = _softmax((weights @ flat).reshape(x.shape[1:]), real)
            loss -= (share * np.log(_over_options(p * truth) + 1e-300)).sum()
            gradient += flat @ (share * (p - truth)).ravel()
            mean = np.einsum("ftkn,tkn->ftn", x, p).reshape(FEATURES, -1)
            hessian += (flat * (share * p).ravel()) @ flat.T - (mean * share.ravel()) @ mean.T
        return float(loss), gradient, hessian

    weights, scale = np.zeros(FEATURES), 1.0
    loss, gradient, hessian = examine(weights)
    for _ in range(50):
        step = scale * np.linalg.solve(hessian, gradient)
        if step @ gradient < 1e-4:
            break
        trial = examine(weights - step)
        if trial[0] < loss:
            weights, scale, (loss, gradient, hessian) = weights - step, 1.0, trial
        else:
            scale /= 2
    return [float(weight) for weight in weights]
