"""Attention for a tile: `LANES` queries of one instance, one in each lane.

Each number of a table is loaded once per tile and multiplies a whole vector, so the loops are bound by
arithmetic and need no sums across lanes. A buffer is either "by lane" (a vector for each channel or node)
or "by row" (a row for each query). Only the `count` nodes that some lane may choose are visited: `offsets`
holds where their rows start in a table, padded with valid offsets to a multiple of `BLOCK`.
"""

from typing import NamedTuple

from rl4co_like.kernels.cpu.launch import routine
from rl4co_like.kernels.cpu.vectors import (
    BLOCK,
    LANES,
    Pointer,
    add_block,
    add_products,
    at,
    exponential,
    fill,
    fill_block,
    load,
    load_offsets,
    multiply_add,
    store,
    store_block,
    sum_lanes,
    transpose_square,
    where_greater,
)

MASKED = -1e30
"""Added to the score of an illegal node. It is finite, so that zero times it stays zero."""

_ADJACENT = tuple(range(BLOCK))
_A_VECTOR_APART = tuple(range(0, BLOCK * LANES, LANES))


class Heads(NamedTuple):
    """What multi-head attention reads and writes for one tile."""

    keys: Pointer
    values: Pointer
    offsets: Pointer  # [count]
    head_count: int
    head_width: int
    head_stride: int  # from one head's part of a table to the next
    mask: Pointer  # [count] by lane: 0 or MASKED
    edges: Pointer  # [count] by lane
    edge_scales: Pointer  # [head_count]
    weights: Pointer  # [head_count, span] by lane: the attention weights, for the backward pass
    span: int


@routine
def to_lanes(target: Pointer, rows: Pointer, stride: int, width: int) -> None:
    for channel in range(0, width, LANES):
        transpose_square(at(target, channel * LANES), LANES, at(rows, channel), stride)


@routine
def to_rows(target: Pointer, stride: int, lanes: Pointer, width: int) -> None:
    for channel in range(0, width, LANES):
        transpose_square(at(target, channel), stride, at(lanes, channel * LANES), LANES)


@routine
def clear(target: Pointer, size: int) -> None:
    for index in range(size // LANES):
        store(target, index, 0.0)


@routine
def copy(target: Pointer, source: Pointer, size: int) -> None:
    for index in range(size // LANES):
        store(target, index, load(source, index))


@routine
def scale_into(target: Pointer, source: Pointer, scale: float, size: int) -> None:
    for index in range(size // LANES):
        store(target, index, load(source, index) * scale)


@routine
def add_scaled(target: Pointer, source: Pointer, scale: float, size: int) -> None:
    for index in range(size // LANES):
        store(target, index, multiply_add(load(source, index), scale, load(target, index)))


@routine
def score_nodes(
    scores: Pointer, table: Pointer, heads: Heads, head_count: int, count: int, lanes: Pointer
) -> None:
    """`scores[node] = sum over the channels of head_count heads of table[node, channel] * lanes[channel]`."""
    width = heads.head_width
    for node in range(0, count, BLOCK):
        rows = load_offsets(at(heads.offsets, node))
        sums = fill_block(0.0)
        for head in range(head_count):
            part, factors = at(table, head * heads.head_stride), at(lanes, head * width * LANES)
            for channel in range(width):
                sums = add_products(sums, at(part, channel), rows, load(factors, channel))
        store_block(at(scores, node * LANES), sums)


@routine
def mix_nodes(
    mixed: Pointer, table: Pointer, offsets: Pointer, count: int, weights: Pointer, width: int
) -> None:
    """`mixed[channel] = sum over nodes of table[node, channel] * weights[node]`."""
    for channel in range(0, width, BLOCK):
        sums = fill_block(0.0)
        for node in range(count):
            sums = add_products(sums, at(table, offsets[node] + channel), _ADJACENT, load(weights, node))
        store_block(at(mixed, channel * LANES), sums)


@routine
def add_to_table(
    table: Pointer, offsets: Pointer, count: int, weights: Pointer, rows: Pointer, stride: int, width: int
) -> None:
    """`table[node, channel] += sum over lanes of weights[node, lane] * rows[lane, channel]`."""
    for padding in range(count, count + -count % BLOCK):
        store(weights, padding, 0.0)
    for node in range(0, count, BLOCK):
        targets = load_offsets(at(offsets, node))
        for channel in range(0, width, LANES):
            sums = fill_block(0.0)
            for lane in range(LANES):
                row = load(at(rows, lane * stride + channel), 0)
                sums = add_products(sums, at(weights, node * LANES + lane), _A_VECTOR_APART, row)
            add_block(at(table, channel), targets, sums)


@routine
def weigh_nodes(heads: Heads, head: int, count: int, queries: Pointer) -> Pointer:
    """One head's attention weights for `queries`, both by lane."""
    weights, lanes = at(heads.weights, head * heads.span), at(queries, head * heads.head_width * LANES)
    score_nodes(weights, at(heads.keys, head * heads.head_stride), heads, 1, count, lanes)
    edge_scale = fill(heads.edge_scales[head])
    highest = fill(MASKED)
    for node in range(count):
        score = multiply_add(load(heads.edges, node), edge_scale, load(weights, node))
        score += load(heads.mask, node)
        store(weights, node, score)
        highest = where_greater(score, highest, score, highest)
    total = fill(0.0)
    for node in range(count):
        weight = exponential(load(weights, node) - highest)
        store(weights, node, weight)
        total += weight
    inverse = 1.0 / total
    for node in range(count):
        store(weights, node, load(weights, node) * inverse)
    return weights


@routine
def attend(heads: Heads, count: int, queries: Pointer, glimpses: Pointer) -> None:
    """Masked multi-head attention, from `queries` to `glimpses`, both by lane."""
    for head in range(heads.head_count):
        weights, values = weigh_nodes(heads, head, count, queries), at(heads.values, head * heads.head_stride)
        glimpse = at(glimpses, head * heads.head_width * LANES)
        mix_nodes(glimpse, values, heads.offsets, count, weights, heads.head_width)


class HeadGradients(NamedTuple):
    """Where `attend_backward` adds its results."""

    keys: Pointer
    values: Pointer
    edge_scales: Pointer  # [head_count]
    scores: Pointer  # [count] by lane: working space


@routine
def attend_backward(
    heads: Heads,
    count: int,
    gradients: HeadGradients,
    query_rows: Pointer,
    glimpse_gradient_rows: Pointer,
    stride: int,
    gradient: Pointer,
) -> None:
    """Follows `attend`. By lane, `gradient` holds that of the glimpses before, and of the queries after."""
    width, offsets, scores = heads.head_width, heads.offsets, gradients.scores
    for head in range(heads.head_count):
        first, part = head * width, head * heads.head_stride
        weights = at(heads.weights, head * heads.span)
        lanes = at(gradient, first * LANES)
        score_nodes(scores, at(heads.values, part), heads, 1, count, lanes)
        mean = fill(0.0)
        for node in range(count):
            mean = multiply_add(load(weights, node), load(scores, node), mean)
        edge_total = fill(0.0)
        for node in range(count):
            score = load(weights, node) * (load(scores, node) - mean)
            store(scores, node, score)
            edge_total = multiply_add(score, load(heads.edges, node), edge_total)
        gradients.edge_scales[head] += sum_lanes(edge_total)
        mix_nodes(lanes, at(heads.keys, part), offsets, count, scores, width)
        add_to_table(at(gradients.keys, part), offsets, count, scores, at(query_rows, first), stride, width)
        add_to_table(
            at(gradients.values, part),
            offsets,
            count,
            weights,
            at(glimpse_gradient_rows, first),
            stride,
            width,
        )
