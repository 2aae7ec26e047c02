"""The kernel that differentiates all recorded steps at once."""

import numpy as np

from rl4co_like.kernels.cpu.launch import (
    Job,
    next_item,
    routine,
)
from rl4co_like.kernels.cpu.pointer_tiles import (
    DECODER,
    Tile,
    anchor_offset,
    claim_tile,
    compute_tile,
    find_action,
    has_choice,
    mean_logit,
    tile_heads,
)
from rl4co_like.kernels.cpu.tiles import (
    HeadGradients,
    add_scaled,
    add_to_table,
    attend_backward,
    clear,
    mix_nodes,
    to_rows,
)
from rl4co_like.kernels.cpu.vectors import (
    LANES,
    Vector,
    at,
    load,
    multiply_add,
    present,
    store,
)


@routine
def differentiate_logits(job: Job, tile: Tile, filled: int, count: int, total: Vector) -> None:
    """Turn `tile.chances` into the gradient of the unclipped scores."""
    clear(tile.spare, 2 * LANES)
    for lane in range(filled):
        tile.spare[lane] = job.log_probability_gradient[tile.rows[lane]]
        if present(job.entropy_gradient):
            tile.spare[LANES + lane] = job.entropy_gradient[tile.rows[lane]]
    mean = mean_logit(tile, count, total)
    by_likelihood, by_entropy = load(tile.spare, 0) / total, load(tile.spare, 1) / total
    for node in range(count):
        pull = multiply_add(by_entropy, mean - load(tile.logits, node), 0.0 - by_likelihood)
        store(tile.chances, node, load(tile.chances, node) * pull * load(tile.slopes, node))
    for lane in range(filled):
        place = find_action(job, tile, count, tile.rows[lane])
        if place >= 0:
            tile.chances[place * LANES + lane] += tile.spare[lane] * tile.slopes[place * LANES + lane]


@routine
def scatter_logit_bias(job: Job, tile: Tile, item: int, filled: int, count: int) -> None:
    size = job.padded_nodes
    clear(tile.spare, size * LANES)
    for index in range(count):
        store(tile.spare, tile.nodes[index], load(tile.chances, index))
    to_rows(tile.spare_rows, size, tile.spare, size)
    for lane in range(filled):
        anchor = job.anchors[tile.rows[lane] * job.anchor_count]
        if anchor >= 0:
            target = at(job.logit_bias_gradient, (item * job.nodes + anchor) * size)
            add_scaled(target, at(tile.spare_rows, lane * size), 1.0, size)


@routine
def scatter_queries(job: Job, tile: Tile, item: int, filled: int) -> None:
    width = job.query_width
    for lane in range(filled):
        row, gradient = tile.rows[lane], at(tile.spare_rows, lane * width)
        for slot in range(job.anchor_count):
            add_scaled(
                at(job.anchor_queries_gradient, anchor_offset(job, item, row, slot)), gradient, 1.0, width
            )
        for slot in range(job.scalar_count):
            target = at(job.scalar_queries_gradient, (item * job.scalar_count + slot) * width)
            add_scaled(target, gradient, np.float64(job.scalars[row * job.scalar_count + slot]), width)


@routine
def differentiate_tile(job: Job, tile: Tile, item: int, filled: int) -> None:
    instance, width, stride = item // job.parts, job.width, job.query_width
    count, total = compute_tile(job, tile, instance, filled)
    differentiate_logits(job, tile, filled, count, total)
    if present(job.logit_bias):
        scatter_logit_bias(job, tile, item, filled, count)

    table = item * job.nodes * width
    to_rows(tile.spare_rows, width, tile.glimpses, width)
    for first in range(0, width, job.head_width):
        target, glimpses = at(job.logit_keys_gradient, table + first * job.nodes), at(tile.spare_rows, first)
        add_to_table(target, tile.offsets, count, tile.chances, glimpses, width, job.head_width)
        logit_keys = at(job.logit_keys, (instance * width + first) * job.nodes)
        mix_nodes(
            at(tile.gradient, first * LANES), logit_keys, tile.offsets, count, tile.chances, job.head_width
        )

    # A skip query has the gradient of the glimpse that it is added to, so both share these rows.
    glimpse_rows = at(tile.spare_rows, stride - width)
    to_rows(glimpse_rows, stride, tile.gradient, width)
    gradients = HeadGradients(
        at(job.keys_gradient, table),
        at(job.values_gradient, table),
        at(job.edge_scales_gradient, item * job.heads),
        tile.spare,
    )
    heads = tile_heads(job, tile, instance)
    attend_backward(heads, count, gradients, tile.query_rows, glimpse_rows, stride, tile.gradient)
    to_rows(tile.spare_rows, stride, tile.gradient, width)
    scatter_queries(job, tile, item, filled)


@DECODER.kernel
def differentiate_steps(job: Job) -> None:
    """Recompute every recorded step, and add its gradient to the work item's copy of each table.

    A tile takes consecutive steps of one episode, whose masks are alike, so that few nodes are listed.
    """
    tile = claim_tile(job)
    while True:
        item = next_item(job)
        if item >= job.items:
            return
        instance, first = item // job.parts, item % job.parts * job.part_size
        filled = np.int64(0)
        for start in range(first, min(job.starts, first + job.part_size)):
            for place in range(job.steps):
                # Every other episode goes backwards, so that a tile that spans two joins alike ends.
                step = job.steps - 1 - place if start % 2 else place
                row = (step * job.instances + instance) * job.starts + start
                weighted = job.log_probability_gradient[row] != 0 or (
                    present(job.entropy_gradient) and job.entropy_gradient[row] != 0
                )
                if weighted and has_choice(job, row):
                    tile.rows[filled] = row
                    filled += 1
                    if filled == LANES:
                        differentiate_tile(job, tile, item, filled)
                        filled = np.int64(0)
        if filled:
            differentiate_tile(job, tile, item, filled)
