"""Compiled tour search: chains of 3-opt moves in the style of Lin and Kernighan, and double-bridge kicks.

Cities are named as in their paper: a move removes the edges t1-t2, t3-t4 and t5-t6, and adds t2-t3, t4-t5
and t6-t1. Such moves include every 2-opt and Or-opt move.
"""

from typing import NamedTuple

import numpy as np

from rl4co_like.problems.fields import Floats, Integers
from rl4co_like.solvers.candidate_graph import Graph, distance, is_fixed
from rl4co_like.solvers.compiled import entry_point, inlined, inner
from rl4co_like.solvers.tours.array import JOURNAL_SIZE, Tour, following, is_between, reverse_path, undo

MAX_DEPTH = 5
WALK_LENGTH = 8
DRAWS_PER_KICK = 1 + 3 * WALK_LENGTH
# A repair must fit the journal, to be undone: a move takes up to three reversals, and a kick four.
MAX_REPAIR_CHAINS = (JOURNAL_SIZE - 4) // (3 * MAX_DEPTH) - 1


class Search(NamedTuple):
    """What a search keeps between calls. Cities outside the queue have their don't-look bit set."""

    queue: Integers  # [n] a ring of the cities to look at
    queue_span: Integers  # [2] where it starts, and its length
    is_queued: Integers  # [n]
    chain: Integers  # [MAX_DEPTH, 6] t1 to t6 of each move of the chain being tried
    cuts: Integers  # [4] the cities after which a kick cuts the tour
    best_order: Integers  # [n]
    excess: Floats  # [2] how much longer the tour is than the best one, and the rounding error of that sum
    num_stalled: Integers  # [1] kicks since the tour's length last changed


def build_search(order: Integers) -> Search:
    """A search with an empty queue, whose best tour is a copy of `order`."""
    return Search(
        queue=np.zeros_like(order),
        queue_span=np.zeros(2, dtype=np.int64),
        is_queued=np.zeros_like(order),
        chain=np.zeros((MAX_DEPTH, 6), dtype=np.int64),
        cuts=np.zeros(4, dtype=np.int64),
        best_order=order.copy(),
        excess=np.zeros(2),
        num_stalled=np.zeros(1, dtype=np.int64),
    )


def queue_every_city(tour: Tour, search: Search) -> None:
    """Clear all don't-look bits."""
    search.queue[:] = tour.order
    search.queue_span[:] = 0, len(tour.order)
    search.is_queued[:] = 1


@entry_point
def descend(graph: Graph, tour: Tour, search: Search, depth: int, max_chains: int, max_looks: int) -> int:
    """Make improving chains from queued cities, within both bounds. Return their number."""
    num_chains = 0
    while search.queue_span[1] > 0 and num_chains < max_chains and max_looks > 0:
        max_looks -= 1
        t1 = search.queue[search.queue_span[0]]
        search.queue_span[0] = (search.queue_span[0] + 1) % len(search.queue)
        search.queue_span[1] -= 1
        search.is_queued[t1] = 0
        for step in (1, -1):
            if _try_chain(graph, tour, search, t1, following(tour, t1, step), depth):
                num_chains += 1
                break
    return num_chains


@entry_point
def kick_and_repair(graph: Graph, tour: Tour, search: Search, depth: int, draws: Integers) -> None:
    """Try a kick for each row of the random numbers `draws` `[kicks, DRAWS_PER_KICK]`. Some edge is free."""
    for kick in range(len(draws)):
        if not _choose_cuts(graph, tour, search.cuts, draws[kick]):
            continue
        before_kick, excess, error = tour.num_reversals[0], search.excess[0], search.excess[1]
        _double_bridge(graph, tour, search)
        # As bare constants, the bounds would make numba compile `descend` a second time.
        descend(graph, tour, search, depth, np.int64(MAX_REPAIR_CHAINS), np.int64(2**62))
        loss = (search.excess[0] - excess) + (search.excess[1] - error)
        search.num_stalled[0] += 1
        # Once kicks all over the tour have failed, a step uphill is the only way on.
        if loss > graph.tolerance and search.num_stalled[0] < len(tour.order):
            undo(tour, before_kick)
            search.excess[0], search.excess[1] = excess, error
        elif abs(loss) > graph.tolerance:
            search.num_stalled[0] = 0
            if search.excess[0] + search.excess[1] < -graph.tolerance:
                search.excess[0] = search.excess[1] = 0.0
                for index in range(len(tour.order)):
                    search.best_order[index] = tour.order[index]


@inlined
def _enqueue(search: Search, city: int) -> None:
    if not search.is_queued[city]:
        search.is_queued[city] = 1
        search.queue[(search.queue_span[0] + search.queue_span[1]) % len(search.queue)] = city
        search.queue_span[1] += 1


@inlined
def _replace_edge(graph: Graph, search: Search, city: int, old: int, new: int) -> None:
    """Update `excess` by Knuth's error-free sum, so that an outlier that comes and goes leaves no trace."""
    for change in (distance(graph, city, new), -distance(graph, city, old)):
        total = search.excess[0] + change
        added = total - search.excess[0]
        search.excess[1] += (search.excess[0] - (total - added)) + (change - added)
        search.excess[0] = total


@inlined
def _try_chain(graph: Graph, tour: Tour, search: Search, t1: int, t2: int, depth: int) -> bool:
    """Chain up to `depth` moves until the tour is shorter, or else undo them. Return whether it is."""
    before_chain, gain, chain = tour.num_reversals[0], _saving(graph, t1, t2), search.chain
    for level in range(depth):
        gain = _find_move(graph, tour, chain, level, t1, t2, gain)
        if gain == -np.inf:
            break
        t2 = chain[level, 5]
        if gain - distance(graph, t2, t1) > graph.tolerance and _commit(graph, search, level + 1):
            _make_move(tour, chain[level])
            return True
        if level < depth - 1:
            _make_move(tour, chain[level])
    undo(tour, before_chain)
    return False


@inlined
def _commit(graph: Graph, search: Search, num_moves: int) -> bool:
    """If the chain's gain is no float error, book it and queue the chain's cities."""
    chain, excess, error = search.chain, search.excess[0], search.excess[1]
    for move in range(num_moves):
        for index in (1, 3, 5):
            _replace_edge(
                graph, search, chain[move, index], chain[move, index - 1], chain[move, (index + 1) % 6]
            )
    if (excess - search.excess[0]) + (error - search.excess[1]) <= graph.tolerance:
        search.excess[0], search.excess[1] = excess, error
        return False
    for move in range(num_moves):
        for index in range(6):
            _enqueue(search, chain[move, index])
    return True


@inlined
def _find_move(graph: Graph, tour: Tour, chain: Integers, level: int, t1: int, t2: int, gain: float) -> float:
    """Put in `chain[level]` the first move that makes the chain pay, or else the most promising one.

    `gain` is the chain's so far, with t1-t2 removed. Return the same after the move, before t6-t1 is added,
    or minus infinity if there is no move. A 2-opt move has t6 = t4.
    """
    step = 1 if tour.order[tour.position[t2] - 1] == t1 else -1
    best_gain = 0.0
    for rank3 in range(graph.neighbours.shape[1]):
        t3 = graph.neighbours[t2, rank3]
        gain3 = gain - graph.neighbour_distances[t2, rank3]
        if gain3 <= graph.tolerance:
            break
        if t3 == t1 or t3 == following(tour, t2, step):
            continue
        for side4 in (-step, step):
            t4 = following(tour, t3, side4)
            gain4 = gain3 + _saving(graph, t3, t4)
            can_close = side4 != step  # otherwise t2 to t3 is a loop, which t5-t6 has to open
            if can_close and gain4 - distance(graph, t4, t1) > graph.tolerance:
                _record(chain[level], (t1, t2, t3, t4, t4, t4))
                return gain4
            for rank5 in range(graph.neighbours.shape[1]):
                t5 = graph.neighbours[t4, rank5]
                gain5 = gain4 - graph.neighbour_distances[t4, rank5]
                if gain5 <= graph.tolerance:
                    break
                if t5 in (t1, t3):
                    continue
                inside = is_between(tour, t2, t5, t3, step)
                for side6 in (step, -step):
                    if can_close:
                        is_tour = inside == (side6 == step)
                    else:
                        is_tour = inside and (side6 == step or t5 != t2)
                    t6 = following(tour, t5, side6)
                    if not is_tour or t6 == t4:
                        continue
                    open_gain = gain5 + _saving(graph, t5, t6)
                    if open_gain - distance(graph, t6, t1) > graph.tolerance:
                        _record(chain[level], (t1, t2, t3, t4, t5, t6))
                        return open_gain
                    if open_gain > best_gain and not _was_added(chain, level, t5, t6):
                        _record(chain[level], (t1, t2, t3, t4, t5, t6))
                        best_gain = open_gain
    return best_gain if best_gain > 0 else -np.inf


@inlined
def _saving(graph: Graph, first: int, second: int) -> float:
    """What removing an edge gains. No move pays if it removes a fixed one."""
    return -np.inf if is_fixed(graph, first, second) else distance(graph, first, second)


@inner
def _record(move: Integers, cities: tuple[int, ...]) -> None:
    for index in range(6):
        move[index] = cities[index]


@inner
def _was_added(chain: Integers, level: int, first: int, second: int) -> bool:
    for move in range(level):
        for index in (1, 3):
            one, other = chain[move, index], chain[move, index + 1]
            if (one == first and other == second) or (one == second and other == first):
                return True
    return False


@inner
def _make_move(tour: Tour, move: Integers) -> None:
    t1, t2, t3, t4, t5, t6 = move[0], move[1], move[2], move[3], move[4], move[5]
    step = 1 if tour.order[tour.position[t2] - 1] == t1 else -1
    if following(tour, t4, step) == t3:  # one 2-opt move, or two in a row
        reverse_path(tour, t1, t2, t4)
        reverse_path(tour, t1, t4, t6)
    elif following(tour, t5, step) == t6:  # t2..t5 and t6..t3 trade places
        reverse_path(tour, t1, t2, t3)
        reverse_path(tour, t1, t3, t6)
        reverse_path(tour, t3, t5, t2)
    else:  # t2..t6 and t5..t3 each turn round
        reverse_path(tour, t1, t2, t6)
        reverse_path(tour, t2, t5, t3)


@inner
def _choose_cuts(graph: Graph, tour: Tour, cuts: Integers, draws: Integers) -> bool:
    """Fill `cuts` with cities along a random walk, in tour order. Return whether all four differ."""
    city = draws[0] % len(tour.order)
    for count in range(4):
        for hop in range(WALK_LENGTH if count else 0):
            city = graph.neighbours[city, draws[count * WALK_LENGTH - hop] % graph.neighbours.shape[1]]
        while is_fixed(graph, city, following(tour, city, 1)):
            city = following(tour, city, 1)
        slot = count
        while slot > 0 and tour.position[cuts[slot - 1]] > tour.position[city]:
            cuts[slot] = cuts[slot - 1]
            slot -= 1
        cuts[slot] = city
    return cuts[0] != cuts[1] and cuts[1] != cuts[2] and cuts[2] != cuts[3]


@inner
def _double_bridge(graph: Graph, tour: Tour, search: Search) -> None:
    """Reorder the paths A B C D as A D C B, which no one 3-opt move undoes."""
    a_end, b_end, c_end, d_end = search.cuts[0], search.cuts[1], search.cuts[2], search.cuts[3]
    b_start, c_start = following(tour, a_end, 1), following(tour, b_end, 1)
    d_start, a_start = following(tour, c_end, 1), following(tour, d_end, 1)
    reverse_path(tour, a_end, b_start, d_end)
    reverse_path(tour, a_end, d_end, d_start)
    reverse_path(tour, d_end, c_end, c_start)
    reverse_path(tour, c_end, b_end, b_start)
    for end, old_start, new_start in (
        (a_end, b_start, d_start),
        (b_end, c_start, a_start),
        (c_end, d_start, b_start),
        (d_end, a_start, c_start),
    ):
        _replace_edge(graph, search, end, old_start, new_start)
        _enqueue(search, end)
        _enqueue(search, old_start)
