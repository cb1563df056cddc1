"""Products in 8-bit integers, at twice the speed of bfloat16 and a half of its memory.

A few huge activations ruin plain rounding. So inputs and weights are first turned by the same
Hadamard rotation, which spreads those out and leaves every product as it was. Each row has its own
scale and integer sums are exact, so a row's result doesn't depend on the rows beside it.
"""

import functools
import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cr_ros.geometry import Array
from cr_ros.jit import kernel
from cr_ros.models.fast import probing

_LANES = 16  # Mixing only values this far apart keeps every loop in vector registers.
_ZERO = 128


@kernel
def _rotate_and_round(rows: Array, rounded: Array, scales: Array, zero: int) -> None:
    width = rows.shape[1]
    x = np.empty(width, np.float32)
    magnitudes = x.view(np.int32)
    for r in range(len(rows)):
        row = rows[r]
        out = rounded[r]
        for i in range(width):
            x[i] = row[i]
        half = _LANES
        while width % (2 * half) == 0:
            for start in range(0, width, 2 * half):
                low = x[start : start + half]
                high = x[start + half : start + 2 * half]
                for i in range(half):
                    low[i], high[i] = low[i] + high[i], low[i] - high[i]
            half *= 2
        # The bits of a float, less its sign, are in the order of its size.
        bits = np.int32(1 << 27)
        for i in range(width):
            bits = max(bits, np.int32(magnitudes[i] & 0x7FFFFFFF))
        largest = np.int32(bits).view(np.float32)
        scales[r] = largest / 127 / np.sqrt(half / _LANES)
        factor = np.float32(127 / largest)
        for i in range(width):
            out[i] = np.int32(np.rint(x[i] * factor)) + zero


def _quantise(x: Tensor, zero: int) -> tuple[Tensor, Tensor]:
    rounded = torch.empty(x.shape, dtype=torch.uint8)
    scales = torch.empty(len(x))
    _rotate_and_round(x.float().contiguous().numpy(), rounded.numpy(), scales.numpy(), zero)
    return rounded, scales


def pack(rounded: Tensor, scales: Tensor) -> tuple[Tensor, ...]:
    packed = torch.ops.onednn.qlinear_prepack(rounded.view(torch.int8), None)
    return packed, scales, torch.zeros(len(scales), dtype=torch.long)


def product(x: Tensor, zero: int, weight: tuple[Tensor, ...]) -> Tensor:
    y: Tensor = torch.ops.onednn.qlinear_pointwise(
        x, 1.0, zero, *weight, None, 1.0, 0, torch.float32, "none", [], ""
    )
    return y


@functools.cache
def saturates() -> bool:
    """Without VNNI, the processor adds pairs of products in 16 bits."""
    x = torch.full((64, 64), 255, dtype=torch.uint8)
    weight = torch.full((64, 64), 127, dtype=torch.uint8)
    return bool((product(x, 0, pack(weight, torch.ones(64))) != 64 * 255 * 127).any())


class _OnednnProduct:
    """Of rounded rows and rounded weights, by torch's private operators."""

    def __init__(self, rounded: Tensor, scales: Tensor) -> None:
        self._weight = pack(rounded, scales)

    def __call__(self, rounded: Tensor) -> Tensor:
        if not saturates():
            return product(rounded, _ZERO, self._weight)
        # Seven bits fit, so the last goes by itself.
        y = product(rounded & 1, 0, self._weight)
        return y.add_(product(rounded >> 1, _ZERO // 2, self._weight), alpha=2)


class _PublicProduct:
    """The same sums in float32, with its speed and memory. They are exact up to 2**24."""

    def __init__(self, rounded: Tensor, scales: Tensor) -> None:
        self._weight = rounded.view(torch.int8).float()
        self._scales = scales

    def __call__(self, rounded: Tensor) -> Tensor:
        return functional.linear(rounded.float() - _ZERO, self._weight).mul_(self._scales)


@functools.cache
def onednn_works() -> bool:
    """Whether torch's private int8 operators give what the public ones give."""
    weight = _quantise(probing.sample(16, 64), 0)
    rounded, _ = _quantise(probing.sample(8, 64), _ZERO)
    wanted = _PublicProduct(*weight)(rounded)
    return probing.agrees(lambda: _OnednnProduct(*weight)(rounded), wanted, tolerance=1e-3)


class Int8Linear:
    def __init__(self, layer: torch.nn.Linear) -> None:
        # In parts, so that their float32 copies stay in the cache.
        parts = layer.weight.data.chunk(math.ceil(layer.out_features / 64))
        quantised = [_quantise(part, 0) for part in parts]
        rounded, scales = zip(*quantised, strict=True)
        product = _OnednnProduct if onednn_works() else _PublicProduct
        self._product = product(torch.cat(rounded), torch.cat(scales))
        self._bias = None if layer.bias is None else layer.bias.data.float()

    def __call__(self, x: Tensor) -> Tensor:
        rounded, scales = _quantise(x, _ZERO)
        y = self._product(rounded)
        y *= scales[:, None]
        return y if self._bias is None else y.add_(self._bias)
