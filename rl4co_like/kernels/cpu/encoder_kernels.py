"""The encoder's kernels: self-attention with an edge bias, and instance normalisation.

torch's own spend most of their time outside arithmetic at these sizes. A work item is one instance, or for
attention without a gradient one tile of it. Widths and edge rows are whole vectors.
"""

import math
from typing import NamedTuple

import torch

from rl4co_like.kernels.cpu.launch import Job, JobLayout, claim_scratch, next_item, round_up, routine
from rl4co_like.kernels.cpu.tiles import (
    HeadGradients,
    Heads,
    attend,
    attend_backward,
    clear,
    copy,
    scale_into,
    to_lanes,
    to_rows,
    weigh_nodes,
)
from rl4co_like.kernels.cpu.vectors import (
    BLOCK,
    LANES,
    Pointer,
    as_indices,
    at,
    fill,
    load,
    multiply_add,
    present,
    square_root,
    store,
)

ATTENTION = JobLayout(
    projections=torch.float32,  # [B, N, 3D]: queries, keys, values
    edges=torch.float32,  # [B, N, padded_nodes]
    edge_scales=torch.float32,  # [heads]
    output=torch.float32,  # [B, N, D]
    output_gradient=torch.float32,
    projections_gradient=torch.float32,
    edge_scales_gradient=torch.float32,  # [B, heads]
    **dict.fromkeys(("nodes", "padded_nodes", "heads", "width", "span"), int),
)


class Tile(NamedTuple):
    """A thread's working space: each buffer has `job.span` floats."""

    offsets: Pointer
    mask: Pointer
    edges: Pointer
    query_rows: Pointer
    queries: Pointer
    spare_rows: Pointer
    spare: Pointer
    weights: Pointer  # one buffer for each head


def scratch_sizes(nodes: int, width: int, heads: int) -> tuple[int, int]:
    """Floats per buffer and per thread."""
    span = (max(round_up(nodes), width) + 1) * LANES
    return span, span * (len(Tile._fields) - 1 + heads)


@routine
def claim_tile(job: Job) -> Tile:
    base, span = claim_scratch(job), job.span
    offsets = as_indices(base)
    for node in range(job.nodes + -job.nodes % BLOCK):
        offsets[node] = min(node, job.nodes - 1) * 3 * job.width
    clear(at(base, span), 2 * span)
    return Tile(
        offsets,
        at(base, span),
        at(base, 2 * span),
        at(base, 3 * span),
        at(base, 4 * span),
        at(base, 5 * span),
        at(base, 6 * span),
        at(base, 7 * span),
    )


@routine
def read_rows(
    rows: Pointer, lanes: Pointer, source: Pointer, stride: int, filled: int, width: int, scale: float
) -> None:
    """Read `filled` rows by row and by lane. The other lanes are zero."""
    for lane in range(filled):
        scale_into(at(rows, lane * width), at(source, lane * stride), scale, width)
    clear(at(rows, filled * width), (LANES - filled) * width)
    to_lanes(lanes, rows, width, width)


@routine
def read_tile(job: Job, tile: Tile, instance: int, first: int, filled: int) -> Heads:
    width, row = job.width, instance * job.nodes + first
    scale = 1 / math.sqrt(width // job.heads)
    read_rows(
        tile.query_rows, tile.queries, at(job.projections, row * 3 * width), 3 * width, filled, width, scale
    )
    if present(job.edges):
        size = job.padded_nodes
        read_rows(tile.spare_rows, tile.edges, at(job.edges, row * size), size, filled, size, 1.0)
    table = at(job.projections, instance * job.nodes * 3 * width)
    return Heads(
        at(table, width),
        at(table, 2 * width),
        tile.offsets,
        job.heads,
        width // job.heads,
        width // job.heads,
        tile.mask,
        tile.edges,
        job.edge_scales,
        tile.weights,
        job.span,
    )


@ATTENTION.kernel
def attend_nodes(job: Job) -> None:
    tile, width, tiles = claim_tile(job), job.width, job.padded_nodes // LANES
    while True:
        item = next_item(job)
        if item >= job.items:
            return
        instance, first = item // tiles, item % tiles * LANES
        filled = min(LANES, job.nodes - first)
        attend(read_tile(job, tile, instance, first, filled), job.nodes, tile.queries, tile.spare)
        to_rows(tile.spare_rows, width, tile.spare, width)
        copy(at(job.output, (instance * job.nodes + first) * width), tile.spare_rows, filled * width)


@ATTENTION.kernel
def attend_nodes_backward(job: Job) -> None:
    tile, width = claim_tile(job), job.width
    scale = 1 / math.sqrt(width // job.heads)
    while True:
        instance = next_item(job)
        if instance >= job.items:
            return
        table = at(job.projections_gradient, instance * job.nodes * 3 * width)
        clear(table, job.nodes * 3 * width)
        edge_scales = at(job.edge_scales_gradient, instance * job.heads)
        gradients = HeadGradients(at(table, width), at(table, 2 * width), edge_scales, tile.spare)
        for first in range(0, job.nodes, LANES):
            filled = min(LANES, job.nodes - first)
            heads = read_tile(job, tile, instance, first, filled)
            for head in range(job.heads):
                weigh_nodes(heads, head, job.nodes, tile.queries)
            source = at(job.output_gradient, (instance * job.nodes + first) * width)
            read_rows(tile.spare_rows, tile.queries, source, width, filled, width, 1.0)
            attend_backward(
                heads, job.nodes, gradients, tile.query_rows, tile.spare_rows, width, tile.queries
            )
            to_rows(tile.spare_rows, width, tile.queries, width)
            for lane in range(filled):
                scale_into(
                    at(table, (first + lane) * 3 * width), at(tile.spare_rows, lane * width), scale, width
                )


NORMALIZATION = JobLayout(
    **dict.fromkeys(
        ("first", "second", "output", "output_gradient", "input_gradient"), torch.float32
    ),  # [B, N, D]
    **dict.fromkeys(("weight", "bias"), torch.float32),  # [D]
    **dict.fromkeys(
        ("mean", "inverse_deviation", "weight_gradient", "bias_gradient"), torch.float32
    ),  # [B, D]
    nodes=int,
    width=int,
    epsilon=float,
)


@NORMALIZATION.kernel
def normalize_sum(job: Job) -> None:
    """Normalise each channel of `first + second` over the nodes of its instance."""
    stride = job.width // LANES
    while True:
        instance = next_item(job)
        if instance >= job.items:
            return
        for column in range(stride):
            start, statistic = instance * job.nodes * stride + column, instance * stride + column
            places = range(start, start + job.nodes * stride, stride)
            total = fill(0.0)
            for place in places:
                value = load(job.first, place) + load(job.second, place)
                store(job.output, place, value)
                total += value
            mean, squares = total / job.nodes, fill(0.0)
            for place in places:
                deviation = load(job.output, place) - mean
                squares = multiply_add(deviation, deviation, squares)
            inverse = 1.0 / square_root(squares / job.nodes + job.epsilon)
            store(job.mean, statistic, mean)
            store(job.inverse_deviation, statistic, inverse)
            scale, bias = inverse * load(job.weight, column), load(job.bias, column)
            for place in places:
                store(job.output, place, multiply_add(load(job.output, place) - mean, scale, bias))


@NORMALIZATION.kernel
def normalize_sum_backward(job: Job) -> None:
    stride = job.width // LANES
    while True:
        instance = next_item(job)
        if instance >= job.items:
            return
        for column in range(stride):
            start, statistic = instance * job.nodes * stride + column, instance * stride + column
            places = range(start, start + job.nodes * stride, stride)
            mean, inverse = load(job.mean, statistic), load(job.inverse_deviation, statistic)
            total, weighted = fill(0.0), fill(0.0)
            for place in places:
                normal = (load(job.first, place) + load(job.second, place) - mean) * inverse
                store(job.input_gradient, place, normal)
                total += load(job.output_gradient, place)
                weighted = multiply_add(load(job.output_gradient, place), normal, weighted)
            store(job.bias_gradient, statistic, total)
            store(job.weight_gradient, statistic, weighted)
            scale, total, weighted = (
                inverse * load(job.weight, column),
                total / job.nodes,
                weighted / job.nodes,
            )
            for place in places:
                explained = multiply_add(load(job.input_gradient, place), weighted, total)
                store(job.input_gradient, place, (load(job.output_gradient, place) - explained) * scale)
