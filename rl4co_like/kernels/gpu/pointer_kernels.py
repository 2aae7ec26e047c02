"""From glimpses to actions and log-probabilities, one tile of rows per program, and back to the logits.

Each kernel walks the nodes once for the softmax's sums, and recomputes the logits where it needs them again.
"""

import triton
import triton.language as tl

from rl4co_like.kernels.gpu.tiles import (
    LOWEST,
    NODE_TILE,
    ROW_TILE,
    kernel,
    load_anchor,
    load_block,
    load_edges,
    locate_rows,
    multiply,
    store_block,
)

# The mode is a run-time value, so that one compiled kernel serves training and evaluation.
GREEDY = tl.constexpr(0)
SAMPLE = tl.constexpr(1)
GIVEN = tl.constexpr(2)
DISTRIBUTION = tl.constexpr(3)

CHANNEL_TILE = tl.constexpr(32)


@triton.jit
def compute_logits(
    inputs: tl.tuple, logit_bias: tl.tensor, targets: tl.tensor, width: tl.constexpr
) -> tl.tuple:
    """Final logits `[ROW_TILE, NODE_TILE]`, their slopes by the raw ones, and where they are legal."""
    glimpses, logit_keys, mask, instance, rows, has_row, origin, nodes, tanh_clipping, temperature = inputs
    has_node = targets < nodes
    logits = tl.zeros((ROW_TILE, NODE_TILE), tl.float32)
    for first in range(0, width, CHANNEL_TILE):
        channels = first + tl.arange(0, CHANNEL_TILE)
        glimpse = load_block(glimpses, rows, has_row, channels, channels < width, width)
        key = load_block(logit_keys, instance * nodes + targets, has_node, channels, channels < width, width)
        logits += multiply(glimpse, tl.trans(key))
    if logit_bias is not None:
        logits += load_edges(logit_bias, instance, origin, targets, nodes)
    # tanh from an exponential that cannot overflow; libdevice's would not run in the interpreter.
    small = tl.exp(-2 * tl.abs(logits))
    inverse = 1 / (1 + small)
    tanh = tl.where(logits < 0, small - 1, 1 - small) * inverse
    slopes = tl.where(tanh_clipping > 0, 4 * tanh_clipping * small * inverse * inverse, 1.0) / temperature
    logits = tl.where(tanh_clipping > 0, tanh_clipping * tanh, logits) / temperature
    legal = load_block(mask, rows, has_row, targets, has_node, nodes) != 0
    return tl.where(legal, logits, -float("inf")), slopes, legal


@triton.jit
def summarize(
    inputs: tl.tuple, logit_bias: tl.tensor, action: tl.tensor, nodes: tl.tensor, width: tl.constexpr
) -> tl.tuple:
    """Per row: the best node, its logit, the sum of `exp(logit - best)`, the entropy, `action`'s logit."""
    best = tl.full((ROW_TILE,), -1, tl.int32)
    highest = tl.full((ROW_TILE,), LOWEST, tl.float32)
    total = tl.zeros((ROW_TILE,), tl.float32)
    moment = tl.zeros((ROW_TILE,), tl.float32)
    taken = tl.full((ROW_TILE,), -float("inf"), tl.float32)
    for first in range(0, nodes, NODE_TILE):
        targets = first + tl.arange(0, NODE_TILE)
        logits, _slopes, legal = compute_logits(inputs, logit_bias, targets, width)
        peak = tl.max(logits, 1)
        # "Not below" rather than "equal", so that NaN logits still give a legal node.
        leader = tl.min(tl.where(legal & ~(logits < peak[:, None]), targets[None, :], nodes), 1)
        best = tl.where((leader < nodes) & ((peak > highest) | (best < 0)), leader, best)
        raised = tl.maximum(highest, peak)
        shifted, decay = logits - raised[:, None], tl.exp(highest - raised)
        chances = tl.exp(shifted)
        moment = decay * (moment + total * (highest - raised))
        moment += tl.sum(chances * tl.where(chances > 0, shifted, 0.0), 1)
        total = decay * total + tl.sum(chances, 1)
        highest = raised
        taken = tl.maximum(
            taken, tl.max(tl.where(targets[None, :] == action[:, None], logits, -float("inf")), 1)
        )
    total = tl.where(total == 0, 1.0, total)
    return tl.maximum(best, 0), highest, total, tl.log(total) - moment / total, taken


@kernel
def choose_actions(
    glimpses: tl.tensor,
    logit_keys: tl.tensor,
    logit_bias: tl.tensor,
    anchors: tl.tensor,
    mask: tl.tensor,
    uniform: tl.tensor,
    actions: tl.tensor,
    log_probability: tl.tensor,
    entropy: tl.tensor,
    distribution: tl.tensor,
    nodes: tl.tensor,
    row_count: tl.tensor,
    mode: tl.tensor,
    tanh_clipping: tl.tensor,
    temperature: tl.tensor,
    width: tl.constexpr,
    anchor_count: tl.constexpr,
) -> None:
    """Write each row's action, log-probability and entropy. `mode` says which other tensors are used."""
    tiles = tl.cdiv(row_count, ROW_TILE)
    instance = (tl.program_id(0) // tiles).to(tl.int64)
    rows, has_row = locate_rows(instance, tl.program_id(0) % tiles, row_count)
    origin = load_anchor(anchors, rows, has_row, nodes, 0, anchor_count)
    inputs = (glimpses, logit_keys, mask, instance, rows, has_row, origin, nodes, tanh_clipping, temperature)
    given = tl.full((ROW_TILE,), -1, tl.int64)
    if mode == GIVEN:
        given = tl.load(actions + rows, has_row, -1)
    action, highest, total, spread, taken = summarize(inputs, logit_bias, given, nodes, width)
    if mode != GIVEN:
        taken = highest

    if (mode == SAMPLE) | (mode == DISTRIBUTION):
        before = tl.zeros((ROW_TILE,), tl.float32)
        for first in range(0, nodes, NODE_TILE):
            targets = first + tl.arange(0, NODE_TILE)
            logits, _slopes, _legal = compute_logits(inputs, logit_bias, targets, width)
            shifted = logits - highest[:, None]
            if mode == DISTRIBUTION:
                normalized = shifted - tl.log(total)[:, None]
                store_block(distribution, rows, has_row, targets, targets < nodes, nodes, normalized)
            else:
                # The last possible node whose interval starts at or below the draw: legal despite rounding.
                threshold = tl.load(uniform + rows, has_row, 0) * total
                chances = tl.exp(shifted)
                starts = before[:, None] + (tl.cumsum(chances, 1) - chances)
                last = tl.max(
                    tl.where((starts <= threshold[:, None]) & (chances > 0), targets[None, :], -1), 1
                )
                logit = tl.sum(tl.where(targets[None, :] == last[:, None], logits, 0.0), 1)
                action = tl.where(last >= 0, last, action)
                taken = tl.where(last >= 0, logit, taken)
                before += tl.sum(chances, 1)

    if mode != GIVEN:
        tl.store(actions + rows, action.to(tl.int64), has_row)
    tl.store(log_probability + rows, taken - highest - tl.log(total), has_row)
    tl.store(entropy + rows, spread, has_row)


@kernel
def differentiate_logits(
    glimpses: tl.tensor,
    logit_keys: tl.tensor,
    logit_bias: tl.tensor,
    anchors: tl.tensor,
    mask: tl.tensor,
    actions: tl.tensor,
    by_log_probability: tl.tensor,
    by_entropy: tl.tensor,
    by_logits: tl.tensor,
    nodes: tl.tensor,
    row_count: tl.tensor,
    tanh_clipping: tl.tensor,
    temperature: tl.tensor,
    width: tl.constexpr,
    anchor_count: tl.constexpr,
) -> None:
    """Write `by_logits [B, R, N]`, the gradient of the logits before clipping."""
    tiles = tl.cdiv(row_count, ROW_TILE)
    instance = (tl.program_id(0) // tiles).to(tl.int64)
    rows, has_row = locate_rows(instance, tl.program_id(0) % tiles, row_count)
    origin = load_anchor(anchors, rows, has_row, nodes, 0, anchor_count)
    inputs = (glimpses, logit_keys, mask, instance, rows, has_row, origin, nodes, tanh_clipping, temperature)
    action = tl.load(actions + rows, has_row, -1)
    _best, highest, total, entropy, _taken = summarize(inputs, logit_bias, action, nodes, width)
    likelihood_weight = tl.load(by_log_probability + rows, has_row, 0)[:, None]
    entropy_weight = tl.load(by_entropy + rows, has_row, 0)[:, None]
    for first in range(0, nodes, NODE_TILE):
        targets = first + tl.arange(0, NODE_TILE)
        logits, slopes, legal = compute_logits(inputs, logit_bias, targets, width)
        normalized = logits - highest[:, None] - tl.log(total)[:, None]
        chances = tl.exp(normalized)
        gradient = likelihood_weight * ((targets[None, :] == action[:, None]).to(tl.float32) - chances)
        gradient -= entropy_weight * chances * (tl.where(chances > 0, normalized, 0.0) + entropy[:, None])
        gradient = tl.where(legal, gradient * slopes, 0.0)
        store_block(by_logits, rows, has_row, targets, targets < nodes, nodes, gradient)
