"""The compiled steps of the learned operator, which can record their decisions for training."""

from typing import Any, NamedTuple

import numpy as np

from rl4co_like.kernels.cpu.vectors import LANES, Pointer, at
from rl4co_like.solvers.compiled import entry_point, inner, signed
from rl4co_like.solvers.routes.edits import uniform
from rl4co_like.solvers.routes.layout import FOREIGN, State, entry_at, neighbour_at, node_at
from rl4co_like.solvers.routes.learned.features import (
    GROW,
    GROW_INPUTS,
    ORDER,
    ORDER_INPUTS,
    describe_neighbours,
    describe_removed,
)
from rl4co_like.solvers.routes.learned.network import (
    COUNT,
    GAIN,
    HEAD,
    KEYS,
    NOTES,
    ROWS,
    WIDTH,
    add_logits,
    address,
)
from rl4co_like.solvers.routes.ruin import next_seed, remove, remove_strings, rewire, sort_removed
from rl4co_like.solvers.routes.steps import draw_threshold, recreate, undo

CANDIDATES = 16
NEAREST = 10  # Of the candidates. The others are a sample of those further out.
MIN_GROWN, MAX_GROWN = 5, 15
MAX_DECISIONS = MAX_GROWN  # of a step
NOISE_SIZE = 4096
DECISION = ROWS * WIDTH
_MIXERS = tuple(map(np.uint64, (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93)))


class Memory(NamedTuple):
    """One worker's copy of the policy, and its scratch. The arrays are contiguous."""

    grow_layers: Any  # float32, as `add_logits` reads them
    order_layers: Any
    hidden: int
    grow_share: float  # of the steps; the others remove strings
    orders_strings: bool  # or else they are sorted by the rules of string removal
    noise: Any  # float32 [NOISE_SIZE + LANES], from Gumbel's distribution
    raw: Any  # float32 [ROWS, WIDTH]
    ids: Any  # int64 [2 * WIDTH]


@entry_point
def advance(state: State, steps: int, temperature: float, memory: Memory, decisions: Any, seen: Any) -> int:
    """Take steps of annealing, and return how many `decisions`, `[>= MAX_DECISIONS, ROWS, WIDTH]`, it kept.

    It keeps those of the steps that made a change of edges for the first time, as far as they fit. `seen`,
    bool `[slots]`, is a hash table of the changes so far. Without slots, nothing is kept. `GAIN` is
    the step's improvement in temperatures.
    """
    kept, fingerprint = 0, _fingerprint(state) if len(seen) else np.uint64(0)
    for _ in range(steps):
        seed, end = next_seed(state), kept
        grows = uniform(state) < memory.grow_share and node_at(state, seed).route > FOREIGN
        if grows:
            end += _grow(state, seed, temperature, memory, at(address(decisions), end * DECISION))
        else:
            remove_strings(state, seed)
        if (grows or memory.orders_strings) and 1 < state.num_removed <= WIDTH:
            _order(state, temperature, memory, at(address(decisions), end * DECISION))
            end += 1
        else:
            sort_removed(state)
        if not rewire(state):
            undo(state)
            continue
        change = recreate(state, draw_threshold(state, temperature))
        if change and len(seen):
            before, fingerprint = fingerprint, _fingerprint(state)
            # A change and its reversal share a slot, so that going back and forth earns nothing.
            slot = signed(min(fingerprint - before, before - fingerprint) >> np.uint64(20)) % len(seen)
            if not seen[slot] and end + MAX_DECISIONS <= len(decisions):
                for index in range(kept, end):
                    decisions[index, NOTES, GAIN] = -change / temperature
                kept = end
            seen[slot] = True
    return kept


@inner
def _rank(
    state: State, layers: Pointer, head: int, hidden: int, noise: Pointer, decision: Pointer, count: int
) -> None:
    decision[NOTES * WIDTH + HEAD], decision[NOTES * WIDTH + COUNT] = head, count
    inputs = GROW_INPUTS if head == GROW else ORDER_INPUTS
    for lane in range(0, count, LANES):
        add_logits(layers, inputs, hidden, at(decision, lane), at(noise, int(uniform(state) * NOISE_SIZE)))


@inner
def _grow(state: State, customer: int, temperature: float, memory: Memory, decisions: Pointer) -> int:
    """Remove a customer, and then one near the last, again and again. Return the number of decisions."""
    size, ids = MIN_GROWN + int(uniform(state) * (MAX_GROWN - MIN_GROWN + 1)), address(memory.ids)
    for step in range(size - 1):
        node, count = node_at(state, customer), 0
        before, after = signed(node.previous), signed(node.next)
        remove(state, customer)
        for beside in (before, after):
            ids[count] = beside
            count += beside < state.size
        rank, strides = 0, signed(uniform(state) * 2**48)
        while count < CANDIDATES and rank < state.num_neighbours:
            ids[count] = other = signed(neighbour_at(state, customer * state.num_neighbours + rank))
            count += (node_at(state, other).route > FOREIGN) & (other != before) & (other != after)
            rank += 1 if count < NEAREST else 1 + (strides >> rank & 3)
        if count == 0:
            return step
        decision = at(decisions, step * DECISION)
        describe_neighbours(state, decision, address(memory.raw), ids, count, size - 1 - step, temperature)
        _rank(
            state,
            address(memory.grow_layers),
            signed(GROW),
            memory.hidden,
            address(memory.noise),
            decision,
            count,
        )
        keys, best = at(decision, KEYS * WIDTH), 0
        for lane in range(1, count):
            best = lane if keys[lane] > keys[best] else best
        customer = ids[best]
    remove(state, customer)
    return size - 1


@inner
def _order(state: State, temperature: float, memory: Memory, decision: Pointer) -> None:
    """Sort the removed customers by falling key."""
    count, ids, keys = state.num_removed, address(memory.ids), at(decision, KEYS * WIDTH)
    describe_removed(state, decision, address(memory.raw), uniform(state), temperature)
    _rank(
        state,
        address(memory.order_layers),
        signed(ORDER),
        memory.hidden,
        address(memory.noise),
        decision,
        count,
    )
    # As whole numbers with the lane in their low bits, keys are distinct whatever the weights.
    ranks = at(ids, WIDTH)
    for lane in range(count):
        ids[lane] = entry_at(state, lane).removed
        ranks[lane] = signed((keys[lane] if abs(keys[lane]) < 1e6 else 0) * 2**20) * WIDTH + lane
    for lane in range(count):
        place = 0
        for other in range(count):
            place += ranks[other] > ranks[lane]
        entry_at(state, place).removed = ids[lane]


@inner
def _fingerprint(state: State) -> Any:
    """A sum of the hashes of all edges, whichever way they are driven."""
    total = np.uint64(0)
    for index in range(state.size + state.end_route):
        node = node_at(state, index)
        one, other = np.uint64(node.site), np.uint64(node_at(state, node.next).site)
        if node.route > FOREIGN and one != other:
            mixed = min(one, other) * _MIXERS[0] + max(one, other) * _MIXERS[1]
            total += (mixed ^ mixed >> np.uint64(31)) * _MIXERS[2]
    return total
