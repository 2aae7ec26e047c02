"""The decoder's two kernels: one chooses the actions of a step, and one differentiates all recorded steps.

Both gather rows into tiles and leave out those with a single legal action, which have no choice to make and
no gradient. Shapes are those of `kernels.cache`, with whole vectors in a head and a multiple of four heads.
"""

import math

import numpy as np
import torch

from rl4co_like.kernels.cpu import tiles
from rl4co_like.kernels.cpu.groups import CHUNK, HEADS, ROW_LANES, ROWS, load_offsets, mark_legal
from rl4co_like.kernels.cpu.launch import FAULT, Job, JobLayout, routine, work_items
from rl4co_like.kernels.cpu.logits import choose_in_group, differentiate_group, first_legal
from rl4co_like.kernels.cpu.tiles import (
    GROUPS,
    MASKED,
    TILE_ROWS,
    Tile,
    add_scaled,
    clear,
    listed,
    pack_row,
    scale_into,
    unpack_row,
)
from rl4co_like.kernels.cpu.vectors import LANES, Pointer, as_words, at, prefetch, present, store, where_bit

EMPTY_MASK, BAD_ANCHOR = 1, 2
"""Places in `decoder.FAULTS`, counting from 1."""

_CACHE = ("keys", "values", "logit_keys", "anchor_queries", "scalar_queries", "edge_scales", "logit_bias")
_PER_ROW = ("log_probability", "entropy", "scalars")
DECODER = JobLayout(
    # The cache's gradients have a copy for each work item.
    **{name + suffix: torch.float32 for name in (*_CACHE, *_PER_ROW) for suffix in ("", "_gradient")},
    tables=torch.float32,  # [B, 3, N * width]: keys, values and logit keys, as tiles read them
    **dict.fromkeys(("edges", "uniform", "distribution"), torch.float32),
    anchors=torch.int64,
    mask=torch.bool,
    actions=torch.int64,
    # An instance's starts are split into `parts` work items of `part_size`.
    **dict.fromkeys(("steps", "instances", "starts", "parts", "part_size"), int),
    **dict.fromkeys(("query_width", "anchor_count", "scalar_count", "takes_queries"), int),
    **tiles.SIZES,
    actions_given=int,
    tanh_clipping=float,
    temperature=float,
)


@DECODER.kernel
def pack_tables(job: Job) -> None:
    """Write `tables`. A work item is an instance."""
    size = job.nodes * job.width
    for instance in work_items(job):
        for index, rows in enumerate((job.keys, job.values, job.logit_keys)):
            table = at(job.tables, (3 * instance + index) * size)
            tiles.pack_table(job, table, at(rows, instance * size), job.width)


@routine
def has_choice(job: Job, row: int) -> bool:
    """Whether a row is sound and has several legal actions."""
    for slot in range(job.anchor_count):
        if not -1 <= job.anchors[row * job.anchor_count + slot] < job.nodes:
            job.counters[FAULT] = BAD_ANCHOR
            return False
    mask = at(job.mask, row * job.nodes)
    legal = 0
    for node in range(job.nodes):
        legal += mask[node]
        if legal > 1:
            return True
    if legal == 0:
        job.counters[FAULT] = EMPTY_MASK
    return False


@routine
def anchor_offset(job: Job, instance: int, row: int, slot: int) -> int:
    """Where the query of a row's anchor starts. No node, -1, is the table's last row."""
    anchor = job.anchors[row * job.anchor_count + slot]
    table = (instance * job.anchor_count + slot) * (job.nodes + 1)
    return (table + (anchor if anchor >= 0 else job.nodes)) * job.query_width


@routine
def list_nodes(job: Job, tile: Tile, group: int) -> None:
    """Fill in the nodes that some row of the group may choose, their count and their mask."""
    size, bits, first = job.nodes, as_words(tile.spare), group * job.group_places
    offsets = load_offsets(at(tile.rows, group * ROWS), size)
    if size >= LANES:
        for node in range(0, size, LANES):
            node = min(node, size - LANES)  # The last vector overlaps, so as not to read past the mask.
            mark_legal(at(bits, node), at(job.mask, node), offsets)
    else:
        for node in range(size):
            bits[node] = 0
            for row, offset in enumerate(offsets):
                bits[node] |= (job.mask[offset + node] != 0) * ROW_LANES << (row * HEADS)
    end = first
    for node in range(size):
        tile.nodes[end], tile.places[first + node] = node, end
        end += bits[node] != 0
    tile.counts[group] = end - first
    for place in range(first, end):
        store(tile.mask, place, where_bit(bits[tile.nodes[place]], 0.0, MASKED))


@routine
def fetch(numbers: Pointer, count: int) -> None:
    for first in range(0, count, 16):
        prefetch(at(numbers, first))


@routine
def fetch_row(job: Job, tile: Tile, instance: int, index: int) -> None:
    """Start fetching what the tile's row `index` reads from places that the processor cannot foresee."""
    for slot in range(job.anchor_count):
        fetch(at(job.anchor_queries, anchor_offset(job, instance, tile.rows[index], slot)), job.query_width)
    for table in (job.edges, job.logit_bias):
        if present(table):
            fetch(at(table, (instance * job.nodes + max(0, tile.origins[index])) * job.nodes), job.nodes)


@routine
def gather_query(job: Job, tile: Tile, instance: int, index: int) -> None:
    """The query of the tile's row `index`."""
    row, query, width = tile.rows[index], tile.spare, job.query_width
    scale_into(query, at(job.anchor_queries, anchor_offset(job, instance, row, 0)), 1.0, width)
    for slot in range(1, job.anchor_count):
        add_scaled(query, at(job.anchor_queries, anchor_offset(job, instance, row, slot)), 1.0, width)
    for slot in range(job.scalar_count):
        scalar = job.scalars[row * job.scalar_count + slot]
        add_scaled(query, at(job.scalar_queries, slot * width), np.float64(scalar), width)
    if job.takes_queries:
        add_scaled(query, at(job.scalars, row * width), 1.0, width)
    pack_row(job, at(tile.queries, index * job.width), CHUNK, query)
    if width > job.width:
        pack_row(job, at(tile.skips, index * job.width), CHUNK, at(query, job.width))


@routine
def score_tile(job: Job, tile: Tile, instance: int, filled: int) -> int:
    """From rows to `tile.scores`, whose sums over the heads are logits. Returns how many groups have rows."""
    groups, size = -(-filled // ROWS), job.nodes * job.width
    tables, edges = at(job.tables, 3 * instance * size), instance * job.nodes * job.nodes
    for index in range(TILE_ROWS):
        tile.rows[index] = tile.rows[min(index, filled - 1)]
        tile.origins[index] = job.anchors[tile.rows[index] * job.anchor_count]
    tile.counts[GROUPS] = groups
    for group in range(groups):
        for index in range(group * ROWS, min(filled, (group + 1) * ROWS)):
            fetch_row(job, tile, instance, index)
        list_nodes(job, tile, group)
    for index in range(filled):
        gather_query(job, tile, instance, index)
    for rows in (tile.queries, tile.skips):
        clear(at(rows, filled * job.width), -filled % ROWS * job.width)
    for target, table, scale in ((tile.edges, job.edges, 1.0), (tile.scores, job.logit_bias, 1 / HEADS)):
        if present(table):
            tiles.gather_edges(job, tile, target, at(table, edges), scale)
    tiles.attend(job, tile, tables)
    add_scaled(tile.glimpses, tile.skips, 1.0, (job.query_width - job.width) * groups * ROWS)
    channels, bias = range(0, job.width, CHUNK), tile.scores if present(job.logit_bias) else tile.zeros
    tiles.score_nodes(job, tile, tile.scores, at(tables, 2 * size), tile.glimpses, channels, bias)
    return groups


@routine
def choose_forced(job: Job, row: int) -> None:
    only = first_legal(job, row)
    if not job.actions_given:
        job.actions[row] = only
    job.log_probability[row] = 0.0 if job.actions[row] == only else -math.inf
    job.entropy[row] = 0.0
    if present(job.distribution):
        job.distribution[row * job.nodes + only] = 0.0


@DECODER.kernel
def choose_actions(job: Job) -> None:
    """Write each row's action, log-probability and entropy, and the legal entries of `distribution`."""
    tile, _ = tiles.claim_tile(job)
    for item in work_items(job):
        instance, first = item // job.parts, item % job.parts * job.part_size
        last = min(job.starts, first + job.part_size) - 1
        filled = np.int64(0)
        for start in range(first, last + 1):
            row = instance * job.starts + start
            if has_choice(job, row):
                tile.rows[filled] = row
                filled += 1
            else:
                choose_forced(job, row)
            if filled == TILE_ROWS or (start == last and filled):
                for group in range(score_tile(job, tile, instance, filled)):
                    choose_in_group(job, tile, group, min(ROWS, filled - group * ROWS))
                filled = np.int64(0)


@routine
def scatter_row(job: Job, tile: Tile, item: int, index: int) -> None:
    """Hand on the gradients of the query and logit bias of the tile's row `index`."""
    row, gradient, width = tile.rows[index], tile.spare, job.query_width
    unpack_row(job, at(tile.glimpses, index * job.width), CHUNK, gradient)
    if width > job.width:
        unpack_row(job, at(tile.skips, index * job.width), CHUNK, at(gradient, job.width))
    for slot in range(job.anchor_count):
        add_scaled(at(job.anchor_queries_gradient, anchor_offset(job, item, row, slot)), gradient, 1.0, width)
    for slot in range(job.scalar_count):
        target = at(job.scalar_queries_gradient, (item * job.scalar_count + slot) * width)
        add_scaled(target, gradient, np.float64(job.scalars[row * job.scalar_count + slot]), width)
    if job.takes_queries:
        scale_into(at(job.scalars_gradient, row * width), gradient, 1.0, width)
    if present(job.logit_bias) and tile.origins[index] >= 0:
        target = at(job.logit_bias_gradient, (item * job.nodes + tile.origins[index]) * job.nodes)
        for place in listed(job, tile, index // ROWS):
            target[tile.nodes[place]] += tile.chances[place * ROWS + index % ROWS]


@routine
def differentiate_tile(job: Job, tile: Tile, gradients: Pointer, item: int, filled: int) -> None:
    instance, size, channels = item // job.parts, job.nodes * job.width, range(0, job.width, CHUNK)
    for group in range(score_tile(job, tile, instance, filled)):
        differentiate_group(job, tile, group, min(ROWS, filled - group * ROWS))
    tables = at(job.tables, 3 * instance * size)
    tiles.mix_nodes(job, tile, tile.gradient, at(tables, 2 * size), tile.scores, channels)
    # A skip query has the gradient of the glimpse that it is added to.
    scale_into(tile.skips, tile.gradient, 1.0, (job.query_width - job.width) * filled)
    tiles.add_to_table(job, tile, at(gradients, 2 * size), tile.glimpses, tile.scores, channels)
    tiles.attend_backward(job, tile, tables, gradients, at(job.edge_scales_gradient, item * job.heads * ROWS))
    for index in range(filled):
        scatter_row(job, tile, item, index)


@DECODER.kernel
def differentiate_steps(job: Job) -> None:
    """Recompute every recorded step, and sum the gradients in the work item's copy of the cache.

    A group takes consecutive steps of one episode, whose masks are alike, so that few nodes are listed.
    """
    (tile, gradients), size = tiles.claim_tile(job), job.nodes * job.width
    for item in work_items(job):
        instance, first = item // job.parts, item % job.parts * job.part_size
        filled = np.int64(0)
        clear(gradients, 3 * size)
        for start in range(first, min(job.starts, first + job.part_size)):
            for place in range(job.steps):
                # Every other episode goes backwards, so that a group that spans two joins alike ends.
                step = job.steps - 1 - place if start % 2 else place
                row = (step * job.instances + instance) * job.starts + start
                weighted = job.log_probability_gradient[row] != 0 or (
                    present(job.entropy_gradient) and job.entropy_gradient[row] != 0
                )
                if weighted and has_choice(job, row):
                    tile.rows[filled] = row
                    filled += 1
                    if filled == TILE_ROWS:
                        differentiate_tile(job, tile, gradients, item, filled)
                        filled = np.int64(0)
        if filled:
            differentiate_tile(job, tile, gradients, item, filled)
        for index, rows in enumerate((job.keys_gradient, job.values_gradient, job.logit_keys_gradient)):
            tiles.unpack_table(job, at(gradients, index * size), at(rows, item * size), job.width)
