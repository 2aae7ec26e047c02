"""Maximum-weight independent sets by simulated annealing, in turn with Pullan and Hoos's penalty search."""

import numpy as np

from rl4co_like.problems import IndependentSetInstance
from rl4co_like.problems.fields import Floats, Integers
from rl4co_like.solvers.compiled import draw, entry_point, inlined, random_state
from rl4co_like.solvers.graphs.common import (
    THRESHOLDS,
    WORK_PER_SLICE,
    Graph,
    adjacency_matrix,
    as_graph,
    build_queue,
    cooling,
    first_in_queue,
    priority_of,
    set_priority,
)
from rl4co_like.solvers.parallel import Steps

HOT, COLD = 0.24, 0.11  # in node weights
MAX_PENALISED_NODES = 2000  # each move of the penalty search looks at all nodes


class IndependentSet:
    """Solutions are `[n]`, with 1 for a chosen node and else 0."""

    rule = "minimum residual degree"

    def __init__(self, instance: IndependentSetInstance) -> None:
        self.matrix = adjacency_matrix(instance.size, instance.edges)
        self.graph, self.weights = as_graph(self.matrix), instance.weights.copy()

    def compile(self) -> None:
        nothing = np.zeros(len(self.weights), dtype=np.int64)
        self._sweep(nothing, np.zeros(0), nothing[:1])
        self._penalise(nothing, nothing, 0.0, 0, nothing[:1])
        self._bound()

    def construct(self) -> Integers:
        return self._complete(np.zeros(len(self.weights), dtype=np.int64))

    def descend(self, chosen: Integers, rounds: int) -> Integers:
        """Add nodes, swap one for lighter neighbours, or swap one for several, round after round."""
        for _ in range(rounds):
            trial = self._sweep(chosen.copy(), np.zeros(1), np.zeros(1, dtype=np.int64))
            self._swap_one_for_several(trial)
            if self.weights @ trial <= self.weights @ chosen:
                break
            chosen = trial
        return chosen

    def steps(self, start: Integers, random: np.random.Generator) -> Steps:
        best, size = start, len(start)
        yield -self._weight(best), best
        bound, state = self._bound(), random_state(random)
        low, high = np.quantile(self.weights[self.weights > 0], [0.1, 0.75]) if bound else (1, 1)
        chosen, penalties = start.copy(), np.zeros_like(start)
        moves = 10 * WORK_PER_SLICE // (size + 100) if size <= MAX_PENALISED_NODES else 0
        for temperatures in cooling(self.matrix, HOT * high, COLD * low):
            if self._weight(best) >= bound * (1 - 1e-15):
                return
            found = [best, self._sweep(chosen, temperatures, state)]
            if moves:
                found.append(self._penalise(np.zeros_like(start), penalties, random.random(), moves, state))
            best = max(found, key=self._weight)
            yield -self._weight(best), best

    def _weight(self, chosen: Integers) -> float:
        return float((self.weights * chosen).sum())

    def _complete(self, chosen: Integers) -> Integers:
        is_open = (chosen == 0) & (self.matrix @ chosen == 0)
        degrees = self.matrix @ is_open.astype(np.int64)
        queue = build_queue(np.where(is_open, self.weights / (degrees + 1), -1))
        _choose_greedily(self.graph, self.weights, degrees, queue, chosen)
        return chosen

    def _bound(self) -> float:
        """A set has at most one node of each clique of a cover."""
        order = np.lexsort((np.diff(self.matrix.indptr), -self.weights))
        return _cover_by_cliques(self.graph, self.weights, order, np.zeros_like(order))

    def _sweep(self, chosen: Integers, temperatures: Floats, state: Integers) -> Integers:
        """Anneal `chosen` in place, and return the best met."""
        gains, best = self.weights - self.matrix @ (self.weights * chosen), chosen.copy()
        _anneal(self.graph, self.weights, chosen, gains, best, temperatures, THRESHOLDS, state)
        return best

    def _penalise(
        self, best: Integers, penalties: Integers, share: float, moves: int, state: Integers
    ) -> Integers:
        scratch, limit = np.zeros((3, len(best)), dtype=np.int32), int(len(best) * (0.4 + 0.55 * share))
        _penalty_search(self.graph, self.weights, best, penalties, scratch, limit, moves, state)
        return best

    def _swap_one_for_several(self, chosen: Integers) -> None:
        """Andrade, Resende and Werneck's move: neighbours that only one chosen node blocks replace it."""
        blockers = self.matrix @ chosen
        promise = self.matrix @ (self.weights * (blockers == 1)) > self.weights
        for node in np.flatnonzero(promise & (chosen == 1)).tolist():
            rivals = (around := self._neighbours(node))[blockers[around] == 1]
            for first in rivals:
                group, left = [], np.append(first, rivals[rivals != first])
                while len(left):
                    group.append(left[0])
                    left = left[1:][~np.isin(left[1:], self._neighbours(left[0]))]
                if self.weights[group].sum() > self.weights[node]:
                    for member in (node, *group):
                        chosen[member] ^= 1
                        blockers[self._neighbours(member)] += 2 * chosen[member] - 1
                    break

    def _neighbours(self, node: int) -> Integers:
        return self.matrix.indices[self.matrix.indptr[node] : self.matrix.indptr[node + 1]]


@entry_point
def _choose_greedily(
    graph: Graph, weights: Floats, degrees: Integers, queue: Floats, chosen: Integers
) -> None:
    """Take the open node of most weight for each node that it rules out, until none is left."""
    starts, neighbours = graph
    while queue[1] >= 0:
        node = first_in_queue(queue)
        chosen[node] = 1
        set_priority(queue, node, -1.0)
        for edge in range(starts[node], starts[node + 1]):
            blocked = np.int64(neighbours[edge])
            if priority_of(queue, blocked) >= 0:
                set_priority(queue, blocked, -1.0)
                for onward in range(starts[blocked], starts[blocked + 1]):
                    other = np.int64(neighbours[onward])
                    if priority_of(queue, other) >= 0:
                        degrees[other] -= 1
                        set_priority(queue, other, weights[other] / (degrees[other] + 1))


@entry_point
def _cover_by_cliques(graph: Graph, weights: Floats, order: Integers, links: Integers) -> float:
    """The sum of each clique's first weight. `links` `[n]` count edges to the clique; -1 means covered."""
    starts, neighbours = graph
    total = 0.0
    for index in range(len(order)):
        seed = order[index]
        if links[seed] < 0:
            continue
        total, links[seed], members = total + weights[seed], -1, 0
        for edge in range(starts[seed], starts[seed + 1]):
            links[neighbours[edge]] = min(links[neighbours[edge]], 0)
        for edge in range(starts[seed], starts[seed + 1]):
            node = neighbours[edge]
            if links[node] == members:
                links[node], members = -1, members + 1
                for onward in range(starts[node], starts[node + 1]):
                    links[neighbours[onward]] += links[neighbours[onward]] >= 0
    return total


@inlined
def _add_to_neighbours(graph: Graph, values: Floats, node: int, change: float) -> None:
    for edge in range(graph.starts[node], graph.starts[node + 1]):
        values[graph.neighbours[edge]] += change


@entry_point
def _anneal(
    graph: Graph,
    weights: Floats,
    chosen: Integers,
    gains: Floats,
    best: Integers,
    temperatures: Floats,
    thresholds: Floats,
    state: Integers,
) -> None:
    """One sweep at each temperature. A node enters in place of its neighbours, for its entry of `gains`."""
    lead = 0.0  # over `best`
    for sweep in range(len(temperatures)):
        for node in range(len(chosen)):
            threshold = temperatures[sweep] * (0.3 - thresholds[draw(state, len(thresholds))])
            if gains[node] <= threshold or chosen[node]:
                continue
            lead += gains[node]
            chosen[node] = 1
            for edge in range(graph.starts[node], graph.starts[node + 1]):
                other = np.int64(graph.neighbours[edge])
                gains[other] -= weights[node]
                if chosen[other]:
                    chosen[other] = 0
                    _add_to_neighbours(graph, gains, other, weights[other])
        if lead > 0:
            lead = 0.0
            for node in range(len(chosen)):
                best[node] = chosen[node]


@entry_point
def _penalty_search(
    graph: Graph,
    weights: Floats,
    best: Integers,
    penalties: Integers,
    scratch: Integers,
    max_penalised: int,
    moves: int,
    state: Integers,
) -> None:
    """Add or swap in the least penalised node. When stuck, penalise the set and keep only its last node.

    The penalties lead to sets of nodes with many neighbours, which annealing overlooks.
    """
    chosen, blockers, used_in = scratch[0], scratch[1], scratch[2]
    size, attempt, swaps, members, weight, best_weight, last = len(best), 1, 0, 0, 0.0, 0.0, 0
    for _ in range(moves):
        pick, lowest, ties = -1, 1 << 62, 0
        for node in range(size):
            if blockers[node] <= 1 and not chosen[node] and used_in[node] != attempt:
                rank = (np.int64(blockers[node]) << 40) + penalties[node]
                if rank <= lowest:
                    ties = ties + 1 if rank == lowest else 1
                    lowest, pick = rank, node if draw(state, ties) == 0 else pick
        if pick < 0 or (blockers[pick] and swaps > members):
            penalised = 0
            for node in range(size):
                penalties[node] += chosen[node]
                penalised += penalties[node] > 0
            for node in range(size):
                penalties[node] = max(penalties[node] - (penalised > max_penalised), 0)
                chosen[node] = blockers[node] = 0
            pick, attempt, swaps, members, weight = last, attempt + 1, 0, 0, 0.0
        swaps = swaps + 1 if blockers[pick] else 0
        for edge in range(graph.starts[pick], graph.starts[pick + 1]):
            other = np.int64(graph.neighbours[edge])
            blockers[other] += 1
            if chosen[other]:
                chosen[other], members, weight = 0, members - 1, weight - weights[other]
                _add_to_neighbours(graph, blockers, other, -1)
        chosen[pick], used_in[pick], members, weight, last = (
            1,
            attempt,
            members + 1,
            weight + weights[pick],
            pick,
        )
        if weight > best_weight:
            best_weight = weight
            for node in range(size):
                best[node] = chosen[node]
