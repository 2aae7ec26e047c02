"""Attention for a tile: `TILE_ROWS` queries of one instance, in groups as `groups` describes them.

Each group lists the nodes that one of its rows may choose, and visits only those. A *place* is an entry of
that list. All groups read one part of a table before any reads the next, so that it is fetched once.
Rows are `job.width` floats of chunks, and tables are `[chunks, N, CHUNK]`.
"""

from typing import NamedTuple

from rl4co_like.kernels.cpu.groups import (
    CHUNK,
    HEADS,
    ROW_LANES,
    ROWS,
    add_to_chunk,
    add_to_group,
    deinterleave,
    fill_group,
    gather_rows,
    interleave,
    load_group,
    load_offsets,
    multiply_group,
    per_head,
    skew_group,
    store_group,
)
from rl4co_like.kernels.cpu.launch import Job, claim_scratch, round_up, routine
from rl4co_like.kernels.cpu.vectors import (
    LANES,
    Pointer,
    as_indices,
    as_words,
    at,
    exponential,
    fill,
    load,
    maximum,
    multiply_add,
    prefetch,
    present,
    split_memory,
    store,
)

TILE_ROWS = 16
GROUPS = TILE_ROWS // ROWS
MASKED = -1e30
"""Added to the score of an illegal node. It is finite, so that zero times it stays zero."""
SIZES = dict.fromkeys(("nodes", "heads", "head_width", "width", "group_places", "span", "tile_size"), int)
"""The fields that a job needs for tiles, beside `edges` and `edge_scales`."""


class Tile(NamedTuple):
    """A thread's working space: each buffer has `job.span` floats. The encoder needs only some."""

    rows: Pointer  # [TILE_ROWS] which queries these are
    origins: Pointer  # [TILE_ROWS] their rows in a table of edges, or -1
    counts: Pointer  # [GROUPS + 1] how many nodes each group lists, and how many groups there are
    nodes: Pointer  # by place
    places: Pointer  # by group and node: the reverse of `nodes`
    highest: Pointer  # [GROUPS, ROWS, HEADS] of the last scores
    totals: Pointer  # [heads / HEADS, GROUPS, ROWS, HEADS] one over the sum of the attention weights
    zeros: Pointer  # [ROWS, HEADS] by place, as are the next three
    mask: Pointer
    edges: Pointer
    scores: Pointer
    logits: Pointer  # [ROWS] by place, as are the next two: less the highest
    slopes: Pointer  # derivative of a logit by its unclipped score
    chances: Pointer  # exp(logits)
    queries: Pointer  # by row, as are the next three
    skips: Pointer
    glimpses: Pointer
    gradient: Pointer
    spare: Pointer
    weights: Pointer  # [ROWS, HEADS] by place, a buffer for each four heads: exp(attention scores)


def tile_sizes(nodes: int, heads: int, head_width: int) -> dict[str, int]:
    """A job's `SIZES`. The odd vector keeps buffers out of each other's cache sets."""
    width, places = heads * head_width, round_up(nodes, 8) + 4
    span = max(GROUPS * places * LANES, TILE_ROWS * width) + LANES
    sizes = (nodes, heads, head_width, width, places, span, span * (len(Tile._fields) - 1 + heads // HEADS))
    return dict(zip(SIZES, sizes, strict=True))


@routine
def claim_tile(job: Job) -> tuple[Tile, Pointer]:
    """This thread's tile, and the working space that follows it."""
    scratch = claim_scratch(job)
    parts = split_memory(scratch, job.span)
    rows, origins, counts = as_indices(parts[0]), as_indices(parts[1]), as_indices(parts[2])
    tile = Tile(rows, origins, counts, as_words(parts[3]), as_words(parts[4]), *parts[5:])
    clear(tile.zeros, job.span)
    return tile, at(scratch, job.tile_size)


@routine
def groups_of(tile: Tile) -> range:
    return range(tile.counts[GROUPS])


@routine
def listed(job: Job, tile: Tile, group: int) -> range:
    """The places of a group."""
    return range(group * job.group_places, group * job.group_places + tile.counts[group])


@routine
def clear(target: Pointer, size: int) -> None:
    for index in range(size // LANES):
        store(target, index, 0.0)


@routine
def scale_into(target: Pointer, source: Pointer, scale: float, size: int) -> None:
    for index in range(size // LANES):
        store(target, index, load(source, index) * scale)


@routine
def add_scaled(target: Pointer, source: Pointer, scale: float, size: int) -> None:
    for index in range(size // LANES):
        store(target, index, multiply_add(load(source, index), scale, load(target, index)))


@routine
def pack_row(job: Job, chunks: Pointer, stride: int, row: Pointer) -> None:
    """Write `chunks`, `stride` apart, from a `row` that has head after head."""
    head_width = job.head_width
    for first in range(0, job.width, HEADS * head_width):
        for channel in range(first, first + head_width, LANES):
            interleave(chunks, at(row, channel), head_width)
            chunks = at(chunks, stride)


@routine
def unpack_row(job: Job, chunks: Pointer, stride: int, row: Pointer) -> None:
    """The reverse of `pack_row`."""
    head_width = job.head_width
    for first in range(0, job.width, HEADS * head_width):
        for channel in range(first, first + head_width, LANES):
            deinterleave(chunks, at(row, channel), head_width)
            chunks = at(chunks, stride)


@routine
def pack_table(job: Job, table: Pointer, rows: Pointer, stride: int) -> None:
    for node in range(job.nodes):
        pack_row(job, at(table, node * CHUNK), job.nodes * CHUNK, at(rows, node * stride))


@routine
def unpack_table(job: Job, table: Pointer, rows: Pointer, stride: int) -> None:
    for node in range(job.nodes):
        unpack_row(job, at(table, node * CHUNK), job.nodes * CHUNK, at(rows, node * stride))


@routine
def gather_edges(job: Job, tile: Tile, target: Pointer, table: Pointer, scale: float) -> None:
    """By place, `scale` times the entries of an `[N, N]` table from each row's origin."""
    for group in groups_of(tile):
        rows, lanes = as_indices(tile.spare), 0
        for row in range(ROWS):
            origin = tile.origins[group * ROWS + row]
            rows[row] = max(origin, 0)
            lanes |= (origin >= 0) * ROW_LANES << (row * HEADS)
        offsets = load_offsets(rows, job.nodes)
        for place in listed(job, tile, group):
            store(target, place, gather_rows(at(table, tile.nodes[place]), offsets, lanes) * scale)


@routine
def fetch_ahead(chunk: Pointer, group: int, is_alone: bool) -> None:
    """Start fetching a group's share of a node's `chunk` in the part of the tables that is read next."""
    prefetch(at(chunk, group % HEADS * LANES))
    if is_alone:
        for index in range(1, HEADS):
            prefetch(at(chunk, index * LANES))


@routine
def score_nodes(
    job: Job, tile: Tile, scores: Pointer, table: Pointer, rows: Pointer, channels: range, bias: Pointer
) -> None:
    """By place, `bias` plus the products of `rows` and `table` over `channels`. It sets `tile.highest`."""
    ahead, is_alone = job.nodes * CHUNK, tile.counts[GROUPS] == 1
    for channel in channels:
        part = at(table, channel * job.nodes)
        for group in groups_of(tile):
            factors = skew_group(load_group(at(rows, group * ROWS * job.width + channel), job.width))
            highest = fill(MASKED)
            for place in listed(job, tile, group):
                chunk = at(part, tile.nodes[place] * CHUNK)
                fetch_ahead(at(chunk, ahead), group, is_alone)
                score = multiply_group(factors, chunk, load(bias, place))
                store(scores, place, score)
                highest = maximum(score, highest)
            store(tile.highest, group, highest)
        bias = scores


@routine
def mix_nodes(job: Job, tile: Tile, rows: Pointer, table: Pointer, weights: Pointer, channels: range) -> None:
    """Write each row's weighted sum of its nodes."""
    ahead, is_alone = job.nodes * CHUNK, tile.counts[GROUPS] == 1
    for channel in channels:
        part = at(table, channel * job.nodes)
        for group in groups_of(tile):
            sums = fill_group(0.0)
            for place in listed(job, tile, group):
                chunk = at(part, tile.nodes[place] * CHUNK)
                fetch_ahead(at(chunk, ahead), group, is_alone)
                sums = add_to_group(sums, chunk, at(weights, place * LANES))
            store_group(at(rows, group * ROWS * job.width + channel), job.width, sums)


@routine
def add_to_table(
    job: Job, tile: Tile, table: Pointer, rows: Pointer, weights: Pointer, channels: range
) -> None:
    """Add to each node the weighted sum of the rows."""
    for channel in channels:
        part = at(table, channel * job.nodes)
        for group in groups_of(tile):
            factors = load_group(at(rows, group * ROWS * job.width + channel), job.width)
            for place in listed(job, tile, group):
                add_to_chunk(at(part, tile.nodes[place] * CHUNK), factors, at(weights, place * LANES))


@routine
def head_channels(job: Job, head: int) -> range:
    """Where the chunks of the four heads from `head` on start in a row."""
    return range(head * job.head_width, (head + HEADS) * job.head_width, CHUNK)


@routine
def head_weights(job: Job, tile: Tile, head: int) -> Pointer:
    return at(tile.weights, head // HEADS * job.span)


@routine
def weigh_nodes(job: Job, tile: Tile, keys: Pointer) -> None:
    """From `tile.queries` to `tile.weights` and `tile.totals`."""
    for head in range(0, job.heads, HEADS):
        weights, bias = head_weights(job, tile, head), tile.mask
        if present(job.edges):
            bias, scales = weights, per_head(at(job.edge_scales, head))
            for group in groups_of(tile):
                for place in listed(job, tile, group):
                    store(bias, place, multiply_add(load(tile.edges, place), scales, load(tile.mask, place)))
        score_nodes(job, tile, weights, keys, tile.queries, head_channels(job, head), bias)
        for group in groups_of(tile):
            highest, total = load(tile.highest, group), fill(0.0)
            for place in listed(job, tile, group):
                weight = exponential(load(weights, place) - highest)
                store(weights, place, weight)
                total += weight
            store(tile.totals, head // HEADS * GROUPS + group, 1.0 / total)


@routine
def normalize_rows(job: Job, tile: Tile, rows: Pointer) -> None:
    """Divide each head of the `rows` by the sum of its weights, which is less work than dividing those."""
    for head in range(0, job.heads, HEADS):
        totals = at(tile.totals, head // HEADS * GROUPS * LANES)
        for channel in head_channels(job, head):
            for row in range(tile.counts[GROUPS] * ROWS):
                chunk, factor = at(rows, row * job.width + channel), per_head(at(totals, row * HEADS))
                for index in range(HEADS):
                    store(chunk, index, load(chunk, index) * factor)


@routine
def attend(job: Job, tile: Tile, tables: Pointer) -> None:
    """Masked multi-head attention, from `tile.queries` to `tile.glimpses`. `tables` is keys, then values."""
    weigh_nodes(job, tile, tables)
    values = at(tables, job.nodes * job.width)
    for head in range(0, job.heads, HEADS):
        mix_nodes(job, tile, tile.glimpses, values, head_weights(job, tile, head), head_channels(job, head))
    normalize_rows(job, tile, tile.glimpses)


@routine
def attend_backward(job: Job, tile: Tile, tables: Pointer, gradients: Pointer, by_scales: Pointer) -> None:
    """From the glimpses' `tile.gradient`, write the queries' into `tile.glimpses`. It follows `weigh_nodes`.

    It overwrites the former, and adds to the tables' `gradients`. With edges it also adds to
    `by_scales [heads / HEADS, ROWS, HEADS]`.
    """
    scores, size = tile.scores, job.nodes * job.width
    normalize_rows(job, tile, tile.gradient)
    for head in range(0, job.heads, HEADS):
        weights, channels = head_weights(job, tile, head), head_channels(job, head)
        add_to_table(job, tile, at(gradients, size), tile.gradient, weights, channels)
        score_nodes(job, tile, scores, at(tables, size), tile.gradient, channels, tile.zeros)
        for group in groups_of(tile):
            places, mean, by_scale = listed(job, tile, group), fill(0.0), fill(0.0)
            for place in places:
                mean += load(weights, place) * load(scores, place)
            mean, has_edges = mean * load(tile.totals, head // HEADS * GROUPS + group), present(job.edges)
            for place in places:
                score = load(weights, place) * (load(scores, place) - mean)
                store(scores, place, score)
                if has_edges:
                    by_scale += score * load(tile.edges, place)
            if has_edges:
                store(by_scales, head // HEADS, load(by_scales, head // HEADS) + by_scale)
        mix_nodes(job, tile, tile.glimpses, tables, scores, channels)
        add_to_table(job, tile, gradients, tile.queries, scores, channels)
