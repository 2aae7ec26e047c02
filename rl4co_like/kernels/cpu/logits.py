"""A group's logits: its softmax, the actions that it picks, and their gradient.

Vectors here are `[4 nodes, ROWS]`, so a list of nodes is padded to a multiple of four.
"""

import math

from rl4co_like.kernels.cpu.groups import (
    ROWS,
    first_head,
    for_each_node,
    highest_node,
    per_row,
    sum_earlier_nodes,
    sum_heads,
    sum_nodes,
)
from rl4co_like.kernels.cpu.launch import Job, routine
from rl4co_like.kernels.cpu.tiles import MASKED, Tile, listed
from rl4co_like.kernels.cpu.vectors import (
    LANES,
    Vector,
    at,
    exponential,
    fill,
    load,
    maximum,
    multiply_add,
    present,
    store,
    where_greater,
)


@routine
def logit_vectors(job: Job, tile: Tile, group: int) -> range:
    first = group * job.group_places // 4
    return range(first, first + (tile.counts[group] + 3) // 4)


@routine
def hyperbolic_tangent(score: Vector) -> Vector:
    # From the magnitude, so that logits near -1 round, and so tie, as torch's do.
    size = where_greater(score, 0.0, score, 0.0 - score)
    size = 1.0 - 2.0 / (exponential(where_greater(size, 15.0, 30.0, size * 2.0)) + 1.0)
    return where_greater(score, 0.0, size, 0.0 - size)


@routine
def normalize_group(job: Job, tile: Tile, group: int) -> tuple[Vector, Vector]:
    """From `tile.scores` to logits and chances. Returns each row's sum of chances, and its mean logit."""
    vectors, clipped = logit_vectors(job, tile, group), job.tanh_clipping > 0
    for place in range(listed(job, tile, group).stop, 4 * vectors.stop):
        store(tile.scores, place, 0.0)
        store(tile.mask, place, MASKED)
    scale, highest = fill((job.tanh_clipping if clipped else 1.0) / job.temperature), fill(MASKED)
    for index in vectors:
        score, slope = sum_heads(at(tile.scores, 4 * LANES * index)), scale
        if clipped:
            score = hyperbolic_tangent(score)
            slope = scale * (1.0 - score * score)
        logit = multiply_add(score, scale, first_head(at(tile.mask, 4 * LANES * index)))
        store(tile.logits, index, logit)
        store(tile.slopes, index, slope)
        highest = maximum(logit, highest)
    highest, total, weighted = highest_node(highest), fill(0.0), fill(0.0)
    for index in vectors:
        logit = load(tile.logits, index) - highest
        chance = exponential(logit)
        store(tile.logits, index, logit)
        store(tile.chances, index, chance)
        total, weighted = total + chance, multiply_add(chance, logit, weighted)
    total = sum_nodes(total)
    return total, sum_nodes(weighted) / total


@routine
def find_action(job: Job, tile: Tile, group: int, row: int) -> int:
    """The place of a row's action, or -1 if it is not legal."""
    action = job.actions[row]
    is_legal = 0 <= action < job.nodes and job.mask[row * job.nodes + action]
    return tile.places[group * job.group_places + action] if is_legal else -1


@routine
def pick_places(job: Job, tile: Tile, group: int, total: Vector) -> Vector:
    """Each row's place of the first best, or of a sampled, action. It is -1 if NaN logits leave none."""
    vectors, picked = logit_vectors(job, tile, group), fill(-1.0)
    node = sum_earlier_nodes(1.0)
    if present(job.uniform):
        for row in range(ROWS):
            tile.spare[row] = job.uniform[tile.rows[group * ROWS + row]]
        remaining = for_each_node(tile.spare) * total
        for index in vectors:
            chance = load(tile.chances, index)
            place = where_greater(chance, 0.0, node + 4 * index, picked)
            picked = where_greater(sum_earlier_nodes(chance), remaining, picked, place)
            remaining -= sum_nodes(chance)
        return highest_node(picked)
    picked = fill(MASKED)
    for index in vectors:
        place = where_greater(load(tile.chances, index), 0.0, -4 * index - node, MASKED)
        picked = maximum(where_greater(0.0, load(tile.logits, index), MASKED, place), picked)
    return where_greater(highest_node(picked), MASKED, 0.0 - highest_node(picked), -1.0)


@routine
def choose_in_group(job: Job, tile: Tile, group: int, filled: int) -> None:
    """Write the results of the group's first `filled` rows."""
    total, mean = normalize_group(job, tile, group)
    store(tile.spare, 0, pick_places(job, tile, group, total))
    store(tile.spare, 1, total)
    store(tile.spare, 2, mean)
    for slot in range(filled):
        row, place = tile.rows[group * ROWS + slot], int(tile.spare[slot])
        if not job.actions_given:
            job.actions[row] = tile.nodes[place] if place >= 0 else -1
            if (
                find_action(job, tile, group, row) < 0
            ):  # The env must get a legal action, whatever the logits.
                job.actions[row] = first_legal(job, row)
        place, log_total = find_action(job, tile, group, row), math.log(tile.spare[LANES + slot])
        job.log_probability[row] = tile.logits[place * ROWS + slot] - log_total if place >= 0 else -math.inf
        job.entropy[row] = log_total - tile.spare[2 * LANES + slot]
        if present(job.distribution):
            for place in listed(job, tile, group):
                entry = row * job.nodes + tile.nodes[place]
                if job.mask[entry]:
                    job.distribution[entry] = tile.logits[place * ROWS + slot] - log_total


@routine
def first_legal(job: Job, row: int) -> int:
    node = 0
    while node < job.nodes - 1 and not job.mask[row * job.nodes + node]:
        node += 1
    return node


@routine
def differentiate_group(job: Job, tile: Tile, group: int, filled: int) -> None:
    """Turn `tile.scores` into their gradient, which `tile.chances` then holds once for all heads."""
    total, mean = normalize_group(job, tile, group)
    rows, weights = at(tile.rows, group * ROWS), tile.spare
    store(weights, 0, 0.0)
    for slot in range(filled):
        weights[slot] = job.log_probability_gradient[rows[slot]]
        if present(job.entropy_gradient):
            weights[ROWS + slot] = job.entropy_gradient[rows[slot]]
    by_likelihood, by_entropy = for_each_node(weights) / total, for_each_node(at(weights, ROWS)) / total
    for index in logit_vectors(job, tile, group):
        pull = multiply_add(by_entropy, mean - load(tile.logits, index), 0.0 - by_likelihood)
        store(tile.chances, index, load(tile.chances, index) * pull * load(tile.slopes, index))
    for slot in range(filled):
        place = find_action(job, tile, group, rows[slot])
        if place >= 0:
            tile.chances[place * ROWS + slot] += weights[slot] * tile.slopes[place * ROWS + slot]
    for place in listed(job, tile, group):
        store(tile.scores, place, per_row(at(tile.chances, place * ROWS)))
