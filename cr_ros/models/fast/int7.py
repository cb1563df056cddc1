"""Products of 8-bit inputs and 7-bit weights: the same integers on every x86 processor.

A processor with AVX2 alone adds products of bytes in 16 bits. Giving up one bit keeps those sums
exact, at over three times the speed of float32. One with VNNI sums the same integers by oneDNN.
As in `int8`, a Hadamard rotation first spreads out the few huge values, and each row has its own
scale, so no result depends on the other rows or on the number of threads.
"""

import math

import numpy as np
import torch
from torch import Tensor

from cr_ros.geometry import Array
from cr_ros.models.fast import int7_kernels as kernels
from cr_ros.models.fast import vnni
from cr_ros.models.fast.simd import BLOCK, TILE_COLUMNS, TILE_ROWS
from cr_ros.models.fast.threads import share_out

_WORTH_A_THREAD = 600_000  # Values. Fewer are scaled sooner than another thread wakes.


def round_inputs(x: Array, tile_rows: int) -> tuple[Array, Array]:
    """As tiles of bytes, with each row's scale."""
    shape = (math.ceil(len(x) / tile_rows), math.ceil(x.shape[1] / BLOCK), tile_rows, BLOCK)
    tiles = np.empty(shape, np.uint8)
    scales = np.empty(len(x), np.float32)

    def round_some(first: int, last: int) -> None:
        rows = slice(first * tile_rows, last * tile_rows)
        kernels.round_inputs(x[rows], tiles[first:last], scales[rows])

    share_out(len(tiles), round_some, is_small=x.size < _WORTH_A_THREAD)
    return tiles, scales


class Avx2Sums:
    def __init__(self, rounded: Array) -> None:
        self._panels = kernels.pack(rounded)

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """The integer sums, perhaps with spare rows and columns, and the scale of each row."""
        tiles, scales = round_inputs(x, TILE_ROWS)
        panels = self._panels
        totals = torch.empty(len(tiles) * TILE_ROWS, len(panels) * TILE_COLUMNS).numpy()

        def multiply(first: int, last: int) -> None:
            kernels.multiply(tiles, panels, first, last, totals)

        share_out(len(panels), multiply)
        return totals, scales


class OnednnSums:
    def __init__(self, rounded: Array) -> None:
        self._weights = vnni.Weights(torch.from_numpy(rounded).flatten(1), torch.ones(len(rounded)))

    def __call__(self, x: Array) -> tuple[Array, Array]:
        rows, scales = round_inputs(x, 1)
        return self._weights(torch.from_numpy(rows).flatten(1)).numpy(), scales


class Int7Linear:
    def __init__(self, weight: Tensor, bias: Tensor | None, gelu: bool = False) -> None:
        """`gelu` fuses its tanh form in."""
        rounded, self._scales = kernels.round_weights(weight.float().numpy())
        self._sums = OnednnSums(rounded) if vnni.works() else Avx2Sums(rounded)
        self._bias = np.zeros_like(self._scales) if bias is None else bias.float().numpy().copy()
        self._gelu = gelu

    def __call__(self, x: Tensor) -> Tensor:
        totals, row_scales = self._sums(x.float().contiguous().numpy())

        def rescale(first: int, last: int) -> None:
            rows = slice(first, last)
            kernels.rescale(totals[rows], row_scales[rows], self._scales, self._bias, self._gelu)

        share_out(len(x), rescale, is_small=totals.size < _WORTH_A_THREAD)
        return torch.from_numpy(totals)[: len(x), : len(self._scales)]


def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Full attention, from (heads, tokens, size) to (tokens, heads * size)."""
    heads, tokens, size = q.shape
    queries, keys, values = (x.contiguous().numpy() for x in (q * size**-0.5, k, v))
    mixed = np.empty((tokens, heads, size), np.float32)

    def attend_some(first: int, last: int) -> None:
        for head in range(first, last):
            kernels.attend(queries[head], keys[head], values[head], mixed[:, head])

    share_out(heads, attend_some)
    return torch.from_numpy(mixed).flatten(1)
