"""Tabu search with a fixed number of colours: Hertz and de Werra's, and Blöchliger and Zufferey's."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from rl4co_like.problems.fields import Integers
from rl4co_like.solvers.compiled import draw, entry_point, inlined, random_state
from rl4co_like.solvers.graphs.common import WORK_PER_SLICE, Graph, as_graph

MOVES, FAULTS, FEWEST, TENURE = range(4)
MAX_MOVES = 2**30  # are counted in 32 bits
BARRED = 2**24


class TabuSearch:
    """TabuCol minimises the edges within a colour. PartialCol has none, and minimises the uncoloured nodes.

    In `start` `[n]`, the number `colors` means no colour.
    """

    def __init__(
        self, matrix: csr_array, colors: int, start: Integers, random: np.random.Generator, is_partial: bool
    ) -> None:
        size = len(start)
        self.graph, self.random, self.is_partial = as_graph(matrix), random, is_partial
        self.current = start.copy()
        if not is_partial:
            self.current[start == colors] = random.integers(colors, size=(start == colors).sum())
        self.best = self.current.copy()
        # For each node and colour: the neighbours that have it, and the move until which it is tabu.
        self.beside, self.tabu = np.zeros((2, size, colors + is_partial), dtype=np.int32)
        _count_colors(self.graph, self.current, self.beside)
        conflicts = self.beside[np.arange(size), self.current].sum() // 2
        faults = (start == colors).sum() if is_partial else conflicts
        self.counters = np.array([0, faults, faults, 10])

    @property
    def fewest(self) -> int:
        """The faults of `best`."""
        return int(self.counters[FEWEST])

    def run(self, moves: int) -> Iterator[Integers | None]:
        """Make that many more moves in slices. Each yields None, or a colouring without a fault."""
        if self.counters[MOVES] > MAX_MOVES:
            self.counters[MOVES] = self.tabu[:] = 0
        if self.is_partial:  # No one tenure suits all graphs.
            self.counters[TENURE] = 10 * 4 ** self.random.integers(3)
        last, state = self.counters[MOVES] + moves, random_state(self.random)
        lists = np.zeros((2, len(self.current)), dtype=np.int64)
        arrays = self.current, self.best, self.beside, self.tabu, lists, self.counters, state
        while self.counters[MOVES] < last:
            _search(self.graph, *arrays, self.is_partial, last)
            yield None if self.fewest else self.best


@entry_point
def _count_colors(graph: Graph, current: Integers, beside: Integers) -> None:
    for node in range(len(current)):
        for edge in range(graph.starts[node], graph.starts[node + 1]):
            beside[node, current[graph.neighbours[edge]]] += 1


@inlined
def _enlist(faulty: Integers, is_listed: Integers, length: int, node: int) -> int:
    if is_listed[node]:
        return length
    faulty[length], is_listed[node] = node, 1
    return length + 1


@entry_point
def _search(
    graph: Graph,
    current: Integers,
    best: Integers,
    beside: Integers,
    tabu: Integers,
    lists: Integers,
    counters: Integers,
    state: Integers,
    is_partial: bool,
    last_move: int,
) -> None:
    """Give a faulty node the best colour that is not tabu, move after move, for one slice."""
    starts, neighbours = graph
    faulty, is_listed = lists[0], lists[1]
    colors, length, work = beside.shape[1] - is_partial, 0, 0
    for node in range(len(current)):
        is_listed[node] = 0
        if current[node] == colors or beside[node, current[node]]:
            length = _enlist(faulty, is_listed, length, node)
    while counters[FAULTS] and counters[MOVES] < last_move and work < 20 * WORK_PER_SLICE:
        counters[MOVES] += 1
        now, record = np.int32(counters[MOVES]), counters[FEWEST] - counters[FAULTS]
        mover, target, lowest, ties, index = -1, 0, BARRED // 2, 0, 0
        while index < length:
            node = faulty[index]
            own = current[node]
            mended = 1 if own == colors else beside[node, own]
            if not mended:  # Nodes leave the list only here.
                length -= 1
                faulty[index], is_listed[node] = faulty[length], 0
                continue
            index += 1
            # A move to a new record is never tabu. This first loop is vectorised, and rules out most nodes.
            tabu[node, own] = MAX_MOVES + MAX_MOVES // 2
            least, aspiring = np.int32(BARRED), np.int32(record + mended)
            for color in range(colors):
                is_free = (tabu[node, color] < now) | (beside[node, color] < aspiring)
                least = min(least, beside[node, color] if is_free else np.int32(BARRED))
            if least - mended <= lowest:
                ties = ties + 1 if least - mended == lowest else 1
                lowest = int(least - mended)
                if draw(state, ties) == 0:
                    mover = node
        work += length * (colors + 30) + 100
        if mover < 0:
            continue
        old = current[mover]
        wanted, ties = lowest + (1 if is_partial else beside[mover, old]), 0
        for color in range(colors):
            if beside[mover, color] == wanted and (tabu[mover, color] < now or lowest < record):
                ties += 1
                target = color if draw(state, ties) == 0 else target
        expiry = now + length * 6 // 10 + draw(state, counters[TENURE])
        current[mover], tabu[mover, old] = target, expiry
        for edge in range(starts[mover], starts[mover + 1]):
            other = neighbours[edge]
            beside[other, np.uint64(old)] -= 1
            beside[other, np.uint64(target)] += 1
            if current[other] == target:
                length = _enlist(faulty, is_listed, length, np.int64(other))
                if is_partial:
                    current[other], tabu[other, target] = colors, expiry
                    for onward in range(starts[other], starts[other + 1]):
                        beside[neighbours[onward], np.uint64(target)] -= 1
        work += (starts[mover + 1] - starts[mover]) * (4 + 3 * is_partial)
        counters[FAULTS] += lowest
        if counters[FAULTS] <= counters[FEWEST]:
            counters[FEWEST] = counters[FAULTS]
            for node in range(len(current)):
                best[node] = current[node]
