"""The inner loops of `int7` and `int8`, as vector instructions that numba would not find.

Each is called inside a kernel like any function. None checks its bounds.
"""

import functools
import itertools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from cr_ros.jit import intrinsic

LANES = 8  # Floats in a vector.
TILE_ROWS = 6  # With two vectors of columns, the sums fill AVX2's registers.
TILE_COLUMNS = 2 * LANES
BLOCK = 64  # Inputs whose products are summed in 16 bits, as two sums of 32.
STEPS = BLOCK // 4
LINE = 4 * TILE_COLUMNS  # Bytes of packed weights: four inputs' for each column.

_BYTES = ir.VectorType(ir.IntType(8), 32)
_SIXTEEN_BYTES = ir.VectorType(ir.IntType(8), 16)
_SHORTS = ir.VectorType(ir.IntType(16), 16)
_INTS = ir.VectorType(ir.IntType(32), LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_ONES = _SHORTS([1] * 16)

# Each multiplies lane by lane, and adds neighbours into lanes of twice the width.
_MULTIPLY_BYTES = "llvm.x86.avx2.pmadd.ub.sw"
_MULTIPLY_SHORTS = "llvm.x86.avx2.pmadd.wd"
_MAXIMUM = "llvm.x86.avx.max.ps.256"
_ROUND = "llvm.x86.avx.cvt.ps2dq.256"


class _Writer:
    """Writes one intrinsic's instructions."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.builder = builder
        self.arguments = [
            context.make_array(kind)(context, builder, value)
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, values, strict=True)
        ]

    def address(self, start: Any, count: Any, size: int = 1) -> Any:
        """`count` times `size` bytes after `start`."""
        count = cgutils.intp_t(count) if isinstance(count, int) else count
        offset = self.builder.mul(count, cgutils.intp_t(size))
        return self.builder.gep(self.builder.bitcast(start, cgutils.voidptr_t), [offset])

    def load(self, kind: Any, start: Any, count: Any = 0, size: int = 1) -> Any:
        pointer = self.builder.bitcast(self.address(start, count, size), kind.as_pointer())
        return self.builder.load(pointer, align=1)

    def store(self, value: Any, start: Any, count: Any = 0, size: int = 1) -> None:
        pointer = self.builder.bitcast(self.address(start, count, size), value.type.as_pointer())
        self.builder.store(value, pointer, align=1)

    def block(self, row: Any, number: Any) -> list[Any]:
        first = self.address(row.data, number, 4 * BLOCK)
        return [self.load(_FLOATS, first, n, 4 * LANES) for n in range(BLOCK // LANES)]

    def add_to(self, variable: Any, value: Any) -> None:
        self.builder.store(self.builder.add(self.builder.load(variable), value), variable)

    def store_tile(self, sums: dict[tuple[int, int], Any], totals: Any) -> None:
        """As floats. Each row of the tile has two halves."""
        row_bytes, _ = cgutils.unpack_tuple(self.builder, totals.strides)
        for (row, half), variable in sums.items():
            floats = self.builder.sitofp(self.builder.load(variable), _FLOATS)
            self.store(floats, self.address(totals.data, row_bytes, row), half, 32)

    def in_every_lane(self, value: Any) -> Any:
        kind = ir.VectorType(value.type, LANES)
        first = self.builder.insert_element(kind(None), value, cgutils.int32_t(0))
        return self.shuffled(first, [0] * LANES)

    def shuffled(self, vector: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(vector, vector, _INTS(lanes))

    def call(self, instruction: str, result: Any, *operands: Any) -> Any:
        kind = ir.FunctionType(result, [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(self.builder.module, kind, instruction)
        return self.builder.call(function, operands)


@intrinsic
def mix(_: Any, source: Any, target: Any) -> Any:
    """An 8 by 8 Hadamard transform of vectors that lie an eighth of the row apart.

    Its results are stored side by side, so that doing it again mixes each with seven others.
    """

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        code = _Writer(context, builder, signature, values)
        source, target = code.arguments
        width = source.nitems
        with cgutils.for_range(builder, builder.sdiv(width, width.type(8 * LANES))) as loop:
            first = code.address(source.data, loop.index, 4 * LANES)
            eighth_bytes = builder.sdiv(width, width.type(2))
            vectors = [code.load(_FLOATS, first, eighth_bytes, n) for n in range(8)]
            for _ in range(3):
                pairs = zip(vectors[:4], vectors[4:], strict=True)
                vectors = [do(a, b) for a, b in pairs for do in (builder.fadd, builder.fsub)]
            first = code.address(target.data, loop.index, 8 * 4 * LANES)
            for n, vector in enumerate(vectors):
                code.store(vector, first, n, 4 * LANES)

    return types.void(source, target), write


@intrinsic
def most_energy(_: Any, row: Any) -> Any:
    """The largest sum of squares of 32 values whose products `multiply_tile` adds in 16 bits."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code = _Writer(context, builder, signature, values)
        (row,) = code.arguments
        most = cgutils.alloca_once_value(builder, _FLOATS(None))
        with cgutils.for_range(builder, builder.sdiv(row.nitems, cgutils.intp_t(BLOCK))) as block:
            vectors = code.block(row, block.index)
            sums = functools.reduce(builder.fadd, [builder.fmul(x, x) for x in vectors])
            for distance in (1, 4):
                sums = builder.fadd(sums, code.shuffled(sums, [n ^ distance for n in range(LANES)]))
            builder.store(code.call(_MAXIMUM, _FLOATS, builder.load(most), sums), most)
        both = builder.load(most)
        larger = code.call(_MAXIMUM, _FLOATS, both, code.shuffled(both, [2] * LANES))
        return builder.extract_element(larger, cgutils.int32_t(0))

    return types.float32(row), write


@intrinsic
def round_to_bytes(_: Any, row: Any, factor: Any, zero: Any, blocks: Any) -> Any:
    """Write `rint(row * factor) + zero` to the rows of `blocks`."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        code = _Writer(context, builder, signature, values)
        row, factor, zero, blocks = code.arguments
        count, _ = cgutils.unpack_tuple(builder, blocks.shape)
        block_bytes, _ = cgutils.unpack_tuple(builder, blocks.strides)
        factors = code.in_every_lane(factor)
        zeros = code.in_every_lane(builder.trunc(zero, cgutils.int32_t))
        with cgutils.for_range(builder, count) as block:
            target = code.address(blocks.data, builder.mul(block.index, block_bytes))
            for n, x in enumerate(code.block(row, block.index)):
                whole = builder.add(code.call(_ROUND, _INTS, builder.fmul(x, factors)), zeros)
                code.store(builder.trunc(whole, ir.VectorType(ir.IntType(8), LANES)), target, n, 8)

    return types.void(row, factor, types.int64, blocks), write


@intrinsic
def multiply_tile(_: Any, rows: Any, panel: Any, steps: Any, totals: Any) -> Any:
    """Write the products of six rows of bytes and a panel of 16 columns to `totals`, as floats.

    For each block, a panel has one line of sums to start from, and then `steps` lines of weights.
    That count is passed in, since the compiler would unroll a fixed one and run out of registers.
    """

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        code = _Writer(context, builder, signature, values)
        rows, panel, steps, totals = code.arguments
        blocks, *_ = cgutils.unpack_tuple(builder, rows.shape)
        places = list(itertools.product(range(TILE_ROWS), range(2)))
        narrow = {place: cgutils.alloca_once(builder, _SHORTS) for place in places}
        wide = {place: cgutils.alloca_once_value(builder, _INTS(None)) for place in places}

        def add_four_inputs(inputs: Any, line: Any) -> None:
            weights = [code.load(_BYTES, line, half, 32) for half in range(2)]
            for row, half in places:
                four = code.in_every_lane(code.load(cgutils.int32_t, inputs, row, BLOCK))
                four = builder.bitcast(four, _BYTES)
                pairs = code.call(_MULTIPLY_BYTES, _SHORTS, four, weights[half])
                code.add_to(narrow[row, half], pairs)

        with cgutils.for_range(builder, blocks) as block:
            inputs = code.address(rows.data, block.index, TILE_ROWS * BLOCK)
            starts = code.address(panel.data, block.index, (1 + STEPS) * LINE)
            for row, half in places:
                builder.store(code.load(_SHORTS, starts, half, 32), narrow[row, half])
            lines = code.address(starts, LINE)
            with cgutils.for_range(builder, steps) as step:
                line = code.address(lines, step.index, LINE)
                add_four_inputs(code.address(inputs, step.index, 4), line)
            for place in places:
                sums = builder.load(narrow[place])
                code.add_to(wide[place], code.call(_MULTIPLY_SHORTS, _INTS, sums, _ONES))
        code.store_tile(wide, totals)

    return types.void(rows, panel, steps, totals), write


@intrinsic
def multiply_pairs(_: Any, rows: Any, panel: Any, totals: Any) -> Any:
    """As `multiply_tile`, for weights that use all 8 bits, and at a little over half its speed.

    For each pair of inputs, `rows` holds six pairs of 16-bit values, and `panel` 16 pairs of bytes.
    """

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        code = _Writer(context, builder, signature, values)
        rows, panel, totals = code.arguments
        pairs, *_ = cgutils.unpack_tuple(builder, rows.shape)
        places = list(itertools.product(range(TILE_ROWS), range(2)))
        sums = {place: cgutils.alloca_once_value(builder, _INTS(None)) for place in places}
        with cgutils.for_range(builder, pairs) as pair:
            inputs = code.address(rows.data, pair.index, 4 * TILE_ROWS)
            line = code.address(panel.data, pair.index, 2 * TILE_COLUMNS)
            halves = [code.load(_SIXTEEN_BYTES, line, half, 16) for half in range(2)]
            weights = [builder.sext(half, _SHORTS) for half in halves]
            for row, half in places:
                two = code.in_every_lane(code.load(cgutils.int32_t, inputs, row, 4))
                two = builder.bitcast(two, _SHORTS)
                code.add_to(sums[row, half], code.call(_MULTIPLY_SHORTS, _INTS, two, weights[half]))
        code.store_tile(sums, totals)

    return types.void(rows, panel, totals), write
