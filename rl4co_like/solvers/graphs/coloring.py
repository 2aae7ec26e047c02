"""Graph colouring: one colour fewer at a time, by Moalic and Gondran's HEAD in turn with PartialCol."""

from collections.abc import Iterator
from itertools import count

import numpy as np
from scipy.sparse import csr_array

from rl4co_like.problems import ColoringInstance
from rl4co_like.problems.fields import Floats, Integers
from rl4co_like.solvers.checks import MEMORY_BUDGET
from rl4co_like.solvers.compiled import entry_point
from rl4co_like.solvers.graphs.common import (
    Graph,
    adjacency_matrix,
    as_graph,
    build_queue,
    first_in_queue,
    priority_of,
    set_priority,
)
from rl4co_like.solvers.graphs.tabu import TabuSearch
from rl4co_like.solvers.parallel import MAX_WORKERS, Steps

MOVES_PER_NODE = 12  # of TabuCol, in each generation
GENERATIONS_PER_CYCLE = 10
CLIQUES = 100
MAX_TABLE_ENTRIES = MEMORY_BUDGET // (20 * MAX_WORKERS)  # nodes times colours, in two searches' tables

Attempt = Iterator[Integers | None]
"""None after each slice of work, until there is a colouring."""


class Coloring:
    """Solutions are colours `[n]`, from 0 and without gaps."""

    rule = "DSATUR"

    def __init__(self, instance: ColoringInstance) -> None:
        self.matrix = adjacency_matrix(instance.size, instance.edges)
        self.graph, self.degrees = as_graph(self.matrix), np.diff(self.matrix.indptr).astype(np.int64)

    def compile(self) -> None:
        pair, random = adjacency_matrix(2, np.array([[0, 1]])), np.random.default_rng(0)
        for is_partial in (False, True):
            next(TabuSearch(pair, 2, np.arange(2), random, is_partial=is_partial).run(1))
        _color_greedily(self.graph, np.zeros(2) - 1, 0.0, np.zeros(0, dtype=bool), self.degrees)

    def construct(self) -> Integers:
        return self._greedy(self.degrees, saturation_weight=len(self.degrees))

    def descend(self, colors: Integers, rounds: int) -> Integers:
        """Culberson's iterated greedy: recolour class by class, which never takes more colours."""
        failures = 0
        for turn in range(rounds):
            sizes = np.bincount(colors)
            ranks = np.argsort(np.argsort(sizes)) if turn % 2 else np.arange(len(sizes))
            colors = self._greedy(ranks[colors])
            if (failures := 0 if colors.max() + 1 < len(sizes) else failures + 1) == 20:
                break
        return colors

    def steps(self, start: Integers, random: np.random.Generator) -> Steps:
        yield start.max() + 1, start
        greedy = self.construct()
        best = min(start, greedy, key=np.max)
        # DSATUR needs a third colour only if there is an odd cycle.
        bound, cliques = min(greedy.max() + 1, 3), self._cliques(random)
        yield best.max() + 1, best
        while (fewer := int(best.max())) >= bound:
            for found in self._attempt(best, fewer, random):
                if found is not None:
                    best = found
                yield best.max() + 1, best
                if found is not None or fewer < (bound := max(bound, next(cliques, 0))):
                    break

    def _greedy(self, priorities: Integers, saturation_weight: float = 0) -> Integers:
        colors, seen = np.zeros_like(self.degrees), np.zeros(self.matrix.nnz + len(self.degrees), dtype=bool)
        _color_greedily(self.graph, build_queue(priorities), float(saturation_weight), seen, colors)
        return colors

    def _cliques(self, random: np.random.Generator) -> Iterator[int]:
        """The sizes of greedy cliques, each of whose nodes needs its own colour."""
        starts, neighbours = self.graph
        for node in np.argsort(-self.degrees)[:CLIQUES]:
            size, common = 1, neighbours[starts[node] : starts[node + 1]]
            while len(common):
                node = common[(self.degrees[common] * random.uniform(1, 1.5, len(common))).argmax()]
                around = neighbours[starts[node] : starts[node + 1]]
                size, common = size + 1, np.intersect1d(common, around, assume_unique=True)
            yield size

    def _attempt(self, colors: Integers, fewer: int, random: np.random.Generator) -> Attempt:
        """Look for a colouring with `fewer` colours, from one with a colour more."""
        # A node with fewer neighbours than colours can always be coloured last.
        peeled_in = np.zeros_like(colors)
        for turn in range(1, 100):
            is_easy = (peeled_in == 0) & (self.matrix @ (peeled_in == 0) < fewer)
            if not is_easy.any():
                break
            peeled_in[is_easy] = turn
            yield None
        core, ranks = np.flatnonzero(peeled_in == 0), peeled_in.copy()
        while len(core) * fewer > MAX_TABLE_ENTRIES:
            colors = self._greedy(random.permutation(fewer + 1)[colors])
            yield colors if colors.max() < fewer else None
        if len(core):
            matrix = self.matrix[core][:, core]
            # The smallest class gets the number `fewer`, which means no colour.
            by_size = np.argsort(-np.bincount(colors[core], minlength=fewer + 1))
            start = np.argsort(by_size)[colors[core]]
            evolution, partial = _evolve(matrix, fewer, start, random), _extend(matrix, fewer, start, random)
            for turn in count():
                if (found := next(partial if turn % 3 == 0 else evolution)) is not None:
                    ranks[core] = peeled_in.max() + 1 + found
                    break
                yield None
        yield self._greedy(ranks)


def _extend(matrix: csr_array, colors: int, start: Integers, random: np.random.Generator) -> Attempt:
    search = TabuSearch(matrix, colors, start, random, is_partial=True)
    while True:
        yield from search.run(10 * MOVES_PER_NODE * len(start))


def _evolve(matrix: csr_array, colors: int, start: Integers, random: np.random.Generator) -> Attempt:
    """Two colourings with conflicts, whose children replace them. The last cycle's best comes back in."""
    size = len(start)
    pair, elite = [start, start], random.integers(colors, size=size)
    while True:
        cycle: list[TabuSearch] = []
        for _ in range(GENERATIONS_PER_CYCLE):
            searches = []
            for child in pair:
                searches.append(TabuSearch(matrix, colors, child, random, is_partial=False))
                yield from searches[-1].run(MOVES_PER_NODE * size)
            cycle = [min(cycle + searches, key=lambda search: search.fewest)]
            first, second = (search.best for search in searches)
            pair = [_cross(first, second, colors), _cross(second, first, colors)]
        if len(np.unique(first * colors + second)) <= colors + 1:  # The two have become one.
            second = random.integers(colors, size=size)
        pair, elite = [_cross(elite, second, colors), _cross(second, elite, colors)], cycle[0].best


def _cross(first: Integers, second: Integers, colors: int) -> Integers:
    """Galinier and Hao's crossover: the parents in turn pass on their largest class of the nodes left."""
    child, left = np.full(len(first), colors), np.arange(len(first))
    for color in range(colors):
        classes = (first, second)[color % 2][left]
        is_passed = classes == np.bincount(classes, minlength=1).argmax()
        child[left[is_passed]], left = color, left[~is_passed]
    return child


@entry_point
def _color_greedily(
    graph: Graph, queue: Floats, saturation_weight: float, seen: Integers, colors: Integers
) -> None:
    """Give the first node in the queue its lowest free colour, until none is left.

    Each new colour beside a node adds `saturation_weight` to its priority. `seen` has a flag for each
    node's colours up to its degree, since it never takes a higher one.
    """
    starts, neighbours = graph
    while queue[1] >= 0:
        node, color = first_in_queue(queue), 0
        set_priority(queue, node, -1.0)
        while seen[starts[node] + node + color]:
            color += 1
        colors[node] = color
        for edge in range(starts[node], starts[node + 1]):
            other = np.int64(neighbours[edge])
            is_new, flag = True, starts[other] + other + color
            if flag <= starts[other + 1] + other:
                is_new, seen[flag] = not seen[flag], True
            if saturation_weight and priority_of(queue, other) >= 0:
                set_priority(queue, other, priority_of(queue, other) + is_new * saturation_weight - 1)
