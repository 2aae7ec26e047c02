"""The kernel that chooses and scores the actions of one step."""

import math

import numpy as np

from rl4co_like.kernels.cpu.launch import (
    Job,
    next_item,
    routine,
)
from rl4co_like.kernels.cpu.pointer_tiles import (
    DECODER,
    Tile,
    claim_tile,
    compute_tile,
    find_action,
    has_choice,
    mean_logit,
)
from rl4co_like.kernels.cpu.tiles import (
    MASKED,
)
from rl4co_like.kernels.cpu.vectors import (
    LANES,
    Vector,
    fill,
    load,
    present,
    store,
    where_greater,
)


@routine
def pick_places(job: Job, tile: Tile, count: int, total: Vector) -> Vector:
    """Per lane, the place among the listed nodes of the first best, or of a sampled, action."""
    # The last legal node stands in where logits are NaN, so that the env still gets a legal action.
    picked = fill(0.0)
    for node in range(count):
        picked = where_greater(0.0, load(tile.mask, node), picked, node)
    if present(job.uniform):
        for lane in range(LANES):
            tile.spare[lane] = job.uniform[tile.rows[lane]]
        remaining = load(tile.spare, 0) * total
        for node in range(count):
            chance = load(tile.chances, node)
            picked = where_greater(0.0, remaining, picked, where_greater(chance, 0.0, node, picked))
            remaining -= chance
    else:
        best = fill(MASKED / 2)
        for node in range(count):
            logit = load(tile.logits, node)
            picked = where_greater(logit, best, node, picked)
            best = where_greater(logit, best, logit, best)
    return picked


@routine
def choose_tile(job: Job, tile: Tile, instance: int, filled: int) -> None:
    count, total = compute_tile(job, tile, instance, filled)
    picked = pick_places(job, tile, count, total)
    store(tile.spare, 0, picked)
    store(tile.spare, 1, total)
    store(tile.spare, 2, mean_logit(tile, count, total))
    for lane in range(filled):
        row = tile.rows[lane]
        if job.actions_given:
            place = find_action(job, tile, count, row)
        else:
            place = int(tile.spare[lane])
            job.actions[row] = tile.nodes[place]
        log_total = math.log(tile.spare[LANES + lane])
        job.log_probability[row] = tile.logits[place * LANES + lane] - log_total if place >= 0 else -math.inf
        job.entropy[row] = log_total - tile.spare[2 * LANES + lane]
        if present(job.distribution):
            for node in range(count):
                if tile.mask[node * LANES + lane] == 0:
                    value = tile.logits[node * LANES + lane] - log_total
                    job.distribution[row * job.nodes + tile.nodes[node]] = value


@routine
def choose_forced(job: Job, row: int) -> None:
    only = 0
    while only < job.nodes - 1 and not job.mask[row * job.nodes + only]:
        only += 1
    if not job.actions_given:
        job.actions[row] = only
    job.log_probability[row] = 0.0 if job.actions[row] == only else -math.inf
    job.entropy[row] = 0.0
    if present(job.distribution):
        job.distribution[row * job.nodes + only] = 0.0


@DECODER.kernel
def choose_actions(job: Job) -> None:
    """Write each row's action, log-probability and entropy, and the legal entries of `distribution`."""
    tile = claim_tile(job)
    while True:
        item = next_item(job)
        if item >= job.items:
            return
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
            if filled == LANES or (start == last and filled):
                choose_tile(job, tile, instance, filled)
                filled = np.int64(0)
