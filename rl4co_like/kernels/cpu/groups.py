"""Vector instructions for a group: `ROWS` queries that attend to one list of nodes, four heads at a time.

A *chunk* is `LANES` channels of each of four heads, interleaved, so that lane i belongs to head `i % 4`. A
group's chunks fill `LANES` registers, and each vector of a node's chunk is loaded once for all its rows.
A node's scores are then one vector, `[ROWS, 4 heads]`. Logits have no heads, and are `[4 nodes, ROWS]`.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from rl4co_like.kernels.cpu.vectors import (
    INT,
    INTS,
    LANES,
    constant,
    emit_fill,
    emit_load,
    emit_multiply_add,
    emit_offset,
    emit_row,
    emit_shuffle,
    emit_store,
    instruction,
    vector,
)

HEADS = 4
ROWS = LANES // HEADS
CHUNK = HEADS * LANES
ROW_LANES = 2**HEADS - 1
"""A bit for each lane of the first row in `[ROWS, HEADS]`."""

_registers = types.UniTuple(vector, ROWS * HEADS)


def _vectors(builder: Any, pointer: Any, stride: Any = None) -> list[Any]:
    """Where four vectors start. By default they are those of a chunk."""
    return [emit_row(builder, pointer, stride or INT(LANES), index) for index in range(HEADS)]


def _load_vectors(builder: Any, pointer: Any, stride: Any = None) -> list[Any]:
    return [emit_load(builder, each) for each in _vectors(builder, pointer, stride)]


def _load_lanes(builder: Any, pointer: Any, source: Callable[[int], int]) -> Any:
    """In each lane, the number `source(lane)` places after `pointer`."""
    order = [source(lane) for lane in range(LANES)]
    short = ir.VectorType(ir.FloatType(), max(order) + 1)
    numbers = builder.load(builder.bitcast(pointer, short.as_pointer()), align=4)
    return emit_shuffle(builder, numbers, numbers, order)


def _load_weights(builder: Any, pointer: Any, row: int) -> Any:
    return _load_lanes(builder, emit_offset(builder, pointer, INT(row * HEADS)), lambda lane: lane % HEADS)


def _swap(builder: Any, value: Any, distance: int) -> Any:
    return emit_shuffle(builder, value, value, [lane ^ distance for lane in range(LANES)])


def _alternate(builder: Any, first: Any, second: Any) -> list[Any]:
    """The even, and the odd, lanes of two vectors."""
    return [emit_shuffle(builder, first, second, [*range(odd, 2 * LANES, 2)]) for odd in (0, 1)]


def _separate(builder: Any, parts: list[Any]) -> list[Any]:
    """A vector for each head, from four vectors in which the heads alternate."""
    for _ in range(2):
        low, high = _alternate(builder, *parts[:2]), _alternate(builder, *parts[2:])
        parts = [low[0], high[0], low[1], high[1]]
    return parts


@instruction(types.void, None, None, types.int64)
def interleave(builder: Any, chunk: Any, heads: Any, stride: Any) -> None:
    """Write a `chunk` from the vectors of four `heads`, which are `stride` apart."""
    parts = _load_vectors(builder, heads, stride)
    orders = [[first + lane // 2 + LANES * (lane % 2) for lane in range(LANES)] for first in (0, LANES // 2)]
    for _ in range(2):
        parts = [emit_shuffle(builder, parts[i], parts[i + 2], order) for i in (0, 1) for order in orders]
    for target, part in zip(_vectors(builder, chunk), parts, strict=True):
        emit_store(builder, target, part)


@instruction(types.void, None, None, types.int64)
def deinterleave(builder: Any, chunk: Any, heads: Any, stride: Any) -> None:
    """The reverse of `interleave`: write the `heads`."""
    parts = _separate(builder, _load_vectors(builder, chunk))
    for target, part in zip(_vectors(builder, heads, stride), parts, strict=True):
        emit_store(builder, target, part)


@instruction(_registers, vector)
def fill_group(builder: Any, value: Any) -> Any:
    """A group's chunks, with `value` in every vector."""
    return cgutils.pack_array(builder, [value] * (ROWS * HEADS))


@instruction(_registers, None, types.int64)
def load_group(builder: Any, pointer: Any, stride: Any) -> Any:
    """A chunk of each row, held in registers."""
    rows = [_load_vectors(builder, emit_row(builder, pointer, stride, row)) for row in range(ROWS)]
    return cgutils.pack_array(builder, [part for row in rows for part in row])


@instruction(types.void, None, types.int64, None)
def store_group(builder: Any, pointer: Any, stride: Any, group: Any) -> None:
    for row in range(ROWS):
        for index, target in enumerate(_vectors(builder, emit_row(builder, pointer, stride, row))):
            emit_store(builder, target, builder.extract_value(group, row * HEADS + index))


@instruction(_registers, None)
def skew_group(builder: Any, group: Any) -> Any:
    """For `multiply_group`: the i-th four lanes of row r come from row `r ^ i`."""
    parts = cgutils.unpack_tuple(builder, group)
    for level in range(ROWS.bit_length() - 1):
        bit = HEADS << level
        order = [lane + LANES * bool(lane & bit) for lane in range(LANES)]
        parts = [emit_shuffle(builder, part, parts[index ^ bit], order) for index, part in enumerate(parts)]
    return cgutils.pack_array(builder, parts)


@instruction(vector, None, None, vector)
def multiply_group(builder: Any, skewed: Any, chunk: Any, bias: Any) -> Any:
    """`[ROWS, HEADS]`: `bias` plus the product of each row and head with a node's `chunk`.

    Skewed rows take three shuffles to add up, where plain ones take six.
    """
    parts, factors = _load_vectors(builder, chunk), cgutils.unpack_tuple(builder, skewed)

    def add_row(total: Any, row: int) -> Any:
        for index, part in enumerate(parts, row * HEADS):
            total = emit_multiply_add(builder, part, factors[index], total)
        return total

    totals = [add_row(constant(-0.0), row) for row in range(ROWS)]
    pairs = [builder.fadd(totals[row], _swap(builder, totals[row + 1], HEADS)) for row in range(0, ROWS, 2)]
    total = builder.fadd(pairs[0], bias)
    return total if ROWS == 2 else builder.fadd(total, _swap(builder, pairs[1], 2 * HEADS))


@instruction(_registers, None, None, None)
def add_to_group(builder: Any, group: Any, chunk: Any, weights: Any) -> Any:
    """`group` plus a node's `chunk` times its `weights [ROWS, HEADS]`."""
    parts, sums = _load_vectors(builder, chunk), cgutils.unpack_tuple(builder, group)
    for row in range(ROWS):
        weight = _load_weights(builder, weights, row)
        for index, part in enumerate(parts, row * HEADS):
            sums[index] = emit_multiply_add(builder, part, weight, sums[index])
    return cgutils.pack_array(builder, sums)


@instruction(types.void, None, None, None)
def add_to_chunk(builder: Any, chunk: Any, group: Any, weights: Any) -> None:
    """Add each row of `group`, times its `weights [ROWS, HEADS]`, to a node's `chunk`."""
    factors = [_load_weights(builder, weights, row) for row in range(ROWS)]
    for index, target in enumerate(_vectors(builder, chunk)):
        total = emit_load(builder, target)
        for row, factor in enumerate(factors):
            total = emit_multiply_add(
                builder, builder.extract_value(group, row * HEADS + index), factor, total
            )
        emit_store(builder, target, total)


@instruction(types.UniTuple(types.int64, ROWS), None, types.int64)
def load_offsets(builder: Any, rows: Any, stride: Any) -> Any:
    """Where each of a group's `rows` starts in a table."""
    numbers = [builder.load(emit_offset(builder, rows, INT(row))) for row in range(ROWS)]
    return cgutils.pack_array(builder, [builder.mul(number, stride) for number in numbers])


@instruction(vector, None, None, types.int64)
def gather_rows(builder: Any, table: Any, offsets: Any, lanes: Any) -> Any:
    """`[ROWS, HEADS]`, with `table[offsets[row]]` where the lane's bit in `lanes` is set, and else 0."""
    result = constant(0.0)
    for row, offset in enumerate(cgutils.unpack_tuple(builder, offsets)):
        own = builder.trunc(builder.and_(lanes, lanes.type(ROW_LANES << row * HEADS)), ir.IntType(LANES))
        number = emit_fill(builder, builder.load(emit_offset(builder, table, offset)))
        result = builder.select(builder.bitcast(own, ir.VectorType(ir.IntType(1), LANES)), number, result)
    return result


@instruction(types.void, None, None, None)
def mark_legal(builder: Any, words: Any, mask: Any, offsets: Any) -> None:
    """For `LANES` nodes, a word with a bit for each lane of `[ROWS, HEADS]` whose row's `mask` allows it."""
    flags, none = ir.VectorType(ir.IntType(8), LANES), ir.Constant(INTS, None)
    bits = none
    for row, offset in enumerate(cgutils.unpack_tuple(builder, offsets)):
        given = builder.load(builder.bitcast(emit_offset(builder, mask, offset), flags.as_pointer()), align=1)
        own = ir.Constant(INTS, [ROW_LANES << (row * HEADS)] * LANES)
        is_legal = builder.icmp_unsigned("!=", given, ir.Constant(flags, None))
        bits = builder.or_(bits, builder.select(is_legal, own, none))
    builder.store(bits, builder.bitcast(words, INTS.as_pointer()), align=4)


@instruction(vector, None)
def per_head(builder: Any, numbers: Any) -> Any:
    """`[ROWS, HEADS]` from `numbers [HEADS]`."""
    return _load_weights(builder, numbers, 0)


@instruction(vector, None)
def per_row(builder: Any, numbers: Any) -> Any:
    """`[ROWS, HEADS]` from `numbers [ROWS]`."""
    return _load_lanes(builder, numbers, lambda lane: lane // HEADS)


@instruction(vector, None)
def for_each_node(builder: Any, numbers: Any) -> Any:
    """`[4 nodes, ROWS]` from `numbers [ROWS]`."""
    return _load_lanes(builder, numbers, lambda lane: lane % ROWS)


@instruction(vector, None)
def sum_heads(builder: Any, scores: Any) -> Any:
    """`[4 nodes, ROWS]` from `scores [4 nodes, ROWS, HEADS]`."""
    parts = _load_vectors(builder, scores)
    halves = [builder.fadd(*_alternate(builder, *pair)) for pair in (parts[:2], parts[2:])]
    return builder.fadd(*_alternate(builder, *halves))


@instruction(vector, None)
def first_head(builder: Any, scores: Any) -> Any:
    """`[4 nodes, ROWS]` from `scores [4 nodes, ROWS, HEADS]`."""
    return _separate(builder, _load_vectors(builder, scores))[0]


def _reduce_nodes(builder: Any, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
    for distance in (ROWS, 2 * ROWS):
        value = combine(value, _swap(builder, value, distance))
    return value


@instruction(vector, vector)
def sum_nodes(builder: Any, value: Any) -> Any:
    """For each node of `[4 nodes, ROWS]`, the sum over all four."""
    return _reduce_nodes(builder, value, builder.fadd)


@instruction(vector, vector)
def highest_node(builder: Any, value: Any) -> Any:
    """For each node of `[4 nodes, ROWS]`, the highest of all four."""
    return _reduce_nodes(builder, value, lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@instruction(vector, vector)
def sum_earlier_nodes(builder: Any, value: Any) -> Any:
    """For each node of `[4 nodes, ROWS]`, the sum over those before it."""
    one, two, three = (
        emit_shuffle(builder, constant(0.0), value, [LANES + lane - nodes * ROWS for lane in range(LANES)])
        for nodes in (1, 2, 3)
    )
    return builder.fadd(builder.fadd(three, two), one)
