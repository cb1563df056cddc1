"""Products in 8-bit integers: the same sums on every x86 processor, in half of bfloat16's memory.

A few huge activations ruin plain rounding. So inputs and weights are first turned by the same
Hadamard rotation, which spreads those out and leaves every product as it was. Each row has its own
scale and integer sums are exact, so a row's result doesn't depend on the rows beside it.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cr_ros.geometry import Array
from cr_ros.jit import kernel
from cr_ros.models.fast import simd, vnni
from cr_ros.models.fast.simd import TILE_COLUMNS, TILE_ROWS
from cr_ros.models.fast.threads import share_out

_LANES = 16  # Mixing only values this far apart keeps every loop in vector registers.
_TILES_IN_CACHE = 8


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


@kernel
def _multiply(tiles: Array, panels: Array, first: int, last: int, totals: Array) -> None:
    """The exact sums, for the panels from `first` up to `last`."""
    for start in range(0, len(tiles), _TILES_IN_CACHE):
        for panel in range(first, last):
            for tile in range(start, min(start + _TILES_IN_CACHE, len(tiles))):
                corner = totals[tile * TILE_ROWS :, panel * TILE_COLUMNS :]
                simd.multiply_pairs(tiles[tile], panels[panel], corner)


def _in_pairs(rows: Tensor, together: int, pair: torch.dtype) -> Array:
    """As (groups of rows, pairs of values, rows of a group). Each pair is one wider number."""
    padding = (0, rows.shape[1] % 2, 0, -len(rows) % together)
    if any(padding):
        rows = functional.pad(rows, padding)
    pairs = rows.view(pair).numpy().reshape(len(rows) // together, together, -1)
    return np.ascontiguousarray(pairs.swapaxes(1, 2))


class Avx2Weights:
    """They give what `vnni.Weights` give."""

    def __init__(self, rounded: Tensor, scales: Tensor) -> None:
        self._panels = _in_pairs(rounded, TILE_COLUMNS, torch.int16)
        self._scales = scales

    def __call__(self, rows: Tensor) -> Tensor:
        tiles = _in_pairs(rows.short() - vnni.ZERO, TILE_ROWS, torch.int32)
        panels = self._panels
        totals = torch.empty(len(tiles) * TILE_ROWS, len(panels) * TILE_COLUMNS)

        def multiply(first: int, last: int) -> None:
            _multiply(tiles, panels, first, last, totals.numpy())

        share_out(len(panels), multiply)
        return totals[: len(rows), : len(self._scales)].mul_(self._scales)


class Int8Linear:
    def __init__(self, layer: torch.nn.Linear) -> None:
        # In parts, so that their float32 copies stay in the cache.
        parts = layer.weight.data.chunk(math.ceil(layer.out_features / 64))
        quantised = [_quantise(part, 0) for part in parts]
        rounded, scales = zip(*quantised, strict=True)
        weights = vnni.Weights if vnni.works() else Avx2Weights
        self._product = weights(torch.cat(rounded), torch.cat(scales))
        self._bias = None if layer.bias is None else layer.bias.data.float()

    def __call__(self, x: Tensor) -> Tensor:
        rounded, scales = _quantise(x, vnni.ZERO)
        y = self._product(rounded)
        y *= scales[:, None]
        return y if self._bias is None else y.add_(self._bias)
