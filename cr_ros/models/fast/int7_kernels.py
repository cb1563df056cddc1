"""Rounding and multiplying for `int7`, a few rows at a time so that they stay in the cache."""

from typing import Any

import numpy as np

from cr_ros.geometry import Array
from cr_ros.jit import kernel, summing_kernel
from cr_ros.models.fast import simd
from cr_ros.models.fast.simd import BLOCK, TILE_COLUMNS, TILE_ROWS
from cr_ros.models.fast.vnni import ZERO

LARGEST_INPUT = 127
LARGEST_WEIGHT = 63
# Of the 32 values whose products are summed in 16 bits. Rounding adds up to 2.83 to a norm, and
# by Cauchy-Schwarz no sum is then over 256 * 127.9, so none overflows.
_INPUT_NORM = 253.0
_WEIGHT_NORM = 125.0
_ROWS_IN_CACHE = 96
_ATTENDING_ROWS = 18


@kernel
def _rotate(row: Array, x: Array, spare: Array) -> float:
    """Fill `x`, and return the factor by which that has stretched the row."""
    for i in range(len(row)):
        x[i] = row[i]
    x[len(row) :] = 0
    simd.mix(x, spare)
    if len(x) < 8 * BLOCK:  # A second pass would undo some of the first.
        for i in range(len(x)):
            x[i] = spare[i]
        return 8**0.5
    simd.mix(spare, x)
    return 8.0


@summing_kernel
def _step(x: Array, largest: float, norm: float) -> Any:
    """The least step to round to that keeps values within `largest`, and norms within `norm`."""
    # The bits of a float, less its sign, are in the order of its size.
    magnitudes = x.view(np.int32)
    bits = np.int32(1 << 27)
    for i in range(len(x)):
        bits = max(bits, np.int32(magnitudes[i] & 0x7FFFFFFF))
    return max(np.int32(bits).view(np.float32) / largest, np.sqrt(simd.most_energy(x)) / norm)


@kernel
def round_inputs(rows: Array, tiles: Array, scales: Array) -> None:
    """`tiles` is (tiles, blocks, rows of a tile, `BLOCK`)."""
    _, blocks, tile_rows, _ = tiles.shape
    x = np.empty(blocks * BLOCK, np.float32)
    spare = np.empty_like(x)
    for r in range(len(rows)):
        stretch = _rotate(rows[r], x, spare)
        step = _step(x, LARGEST_INPUT, _INPUT_NORM)
        scales[r] = step / stretch
        simd.round_to_bytes(x, np.float32(1 / step), ZERO, tiles[r // tile_rows, :, r % tile_rows])


@kernel
def round_weights(rows: Array) -> tuple[Array, Array]:
    """As (rows, blocks, `BLOCK`), with each row's scale."""
    rounded = np.empty((len(rows), -(-rows.shape[1] // BLOCK), BLOCK), np.int8)
    scales = np.empty(len(rows), np.float32)
    x = np.empty(rounded.shape[1] * BLOCK, np.float32)
    spare = np.empty_like(x)
    for r in range(len(rows)):
        stretch = _rotate(rows[r], x, spare)
        step = _step(x, LARGEST_WEIGHT, _WEIGHT_NORM)
        scales[r] = step / stretch
        simd.round_to_bytes(x, np.float32(1 / step), 0, rounded[r])
    return rounded, scales


@kernel
def pack(rounded: Array) -> Array:
    """Lay weights out for `multiply_tile`. The sums start from what takes `ZERO` out again."""
    shape = (-(-len(rounded) // TILE_COLUMNS), rounded.shape[1], 1 + simd.STEPS, simd.LINE)
    panels = np.zeros(shape, np.int8)
    fours = rounded.view(np.int32)
    lines = panels.view(np.int32)
    starts = panels.view(np.int16)
    for r in range(len(rounded)):
        panel, column = divmod(r, TILE_COLUMNS)
        for block in range(rounded.shape[1]):
            first = 0
            second = 0
            for step in range(simd.STEPS):
                lines[panel, block, 1 + step, column] = fours[r, block, step]
                first += rounded[r, block, 4 * step] + rounded[r, block, 4 * step + 1]
                second += rounded[r, block, 4 * step + 2] + rounded[r, block, 4 * step + 3]
            starts[panel, block, 0, 2 * column] = -ZERO * first
            starts[panel, block, 0, 2 * column + 1] = -ZERO * second
    return panels


@kernel
def multiply(tiles: Array, panels: Array, first: int, last: int, totals: Array) -> None:
    """The exact sums, for the panels from `first` up to `last`."""
    steps = panels.shape[2] - 1
    at_once = _ROWS_IN_CACHE // TILE_ROWS
    for start in range(0, len(tiles), at_once):
        for panel in range(first, last):
            for tile in range(start, min(start + at_once, len(tiles))):
                corner = totals[tile * TILE_ROWS :, panel * TILE_COLUMNS :]
                simd.multiply_tile(tiles[tile], panels[panel], steps, corner)


@summing_kernel
def _exp(x: Any) -> np.float32:
    """To one part in 100,000, and in vector registers."""
    twos = min(max(np.float32(x * np.float32(1.442695)), np.float32(-100)), np.float32(100))
    whole = np.rint(twos)
    part = twos - whole
    power = np.float32(0.00966637)
    for coefficient in (0.05592198, 0.24022349, 0.69312105, 1.0):
        power = power * part + np.float32(coefficient)
    return power * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@kernel
def rescale(totals: Array, row_scales: Array, scales: Array, bias: Array, gelu: bool) -> None:
    for r in range(len(row_scales)):
        y = totals[r]
        row_scale = row_scales[r]
        for i in range(len(scales)):
            y[i] = y[i] * scales[i] * row_scale + bias[i]
        if gelu:  # Its tanh form.
            for i in range(len(scales)):
                cubic = y[i] * (np.float32(1.5957691) + np.float32(0.0713548) * y[i] * y[i])
                y[i] /= np.float32(1) + _exp(-cubic)


@summing_kernel
def _softmax(y: Array, scales: Array, row_scale: float) -> np.float32:
    """Of scaled sums, in place. It returns what is still to be divided by."""
    ordered = y.view(np.int32)
    for i in range(len(y)):
        y[i] *= scales[i] * row_scale
    bits = np.int32(0)  # The keys are centred, so the highest score is not negative.
    for i in range(len(y)):
        bits = max(bits, ordered[i])
    highest = np.int32(bits).view(np.float32)
    total = np.float32(0)
    for i in range(len(y)):
        y[i] = _exp(y[i] - highest)
        total += y[i]
    return total


@kernel
def attend(queries: Array, keys: Array, values: Array, mixed: Array) -> None:
    """One head's full attention. All are (tokens, size), and the queries are already scaled."""
    count, size = keys.shape
    key_panels, key_scales = _as_weights(_centred(keys))
    mean_value = values.sum(axis=0) / np.float32(count)
    value_panels, value_scales = _as_weights(np.ascontiguousarray(_centred(values).T))

    query_tiles = _empty_tiles(key_panels)
    share_tiles = _empty_tiles(value_panels)
    scores = np.empty((_ATTENDING_ROWS, len(key_panels) * TILE_COLUMNS), np.float32)
    totals = np.empty((_ATTENDING_ROWS, len(value_panels) * TILE_COLUMNS), np.float32)
    scales = np.empty(_ATTENDING_ROWS, np.float32)
    sums = np.empty(_ATTENDING_ROWS, np.float32)
    for start in range(0, len(queries), _ATTENDING_ROWS):
        rows = min(_ATTENDING_ROWS, len(queries) - start)
        round_inputs(queries[start : start + rows], query_tiles, scales)
        multiply(query_tiles, key_panels, 0, len(key_panels), scores)
        for r in range(rows):
            sums[r] = _softmax(scores[r, :count], key_scales, scales[r])
            scores[r, count:] = 0
        round_inputs(scores[:rows], share_tiles, scales)
        multiply(share_tiles, value_panels, 0, len(value_panels), totals)
        rescale(totals, scales[:rows] / sums[:rows], value_scales, mean_value, False)
        for r in range(rows):
            for i in range(size):
                mixed[start + r, i] = totals[r, i]


@kernel
def _centred(rows: Array) -> Array:
    """What all rows share would only take up the few bits that there are."""
    return np.asarray(rows - rows.sum(axis=0) / np.float32(len(rows)))


@kernel
def _empty_tiles(panels: Array) -> Array:
    return np.zeros((_ATTENDING_ROWS // TILE_ROWS, panels.shape[1], TILE_ROWS, BLOCK), np.uint8)


@kernel
def _as_weights(rows: Array) -> tuple[Array, Array]:
    rounded, scales = round_weights(rows)
    return pack(rounded), scales
