"""A tour's instance as a symmetric graph, and the loops that drive the compiled search on it."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from rl4co_like.problems import Distances
from rl4co_like.problems.fields import Floats, Integers
from rl4co_like.solvers.candidate_graph import Graph, build_doubled_graph, build_graph
from rl4co_like.solvers.checks import UNLIMITED, check_max_iterations, check_order
from rl4co_like.solvers.deadline import Deadline
from rl4co_like.solvers.interrupts import until_interrupted
from rl4co_like.solvers.parallel import run_workers, worker_generators
from rl4co_like.solvers.tours import construction, lin_kernighan as lk, quadrants
from rl4co_like.solvers.tours.array import build_tour

# A lone descent can afford a wider look than one that repairs a kick.
DESCENT_NEIGHBOURS = 16
SEARCH_NEIGHBOURS = 8
# Python sees the clock and Ctrl-C only between compiled calls. A slice takes a few milliseconds.
LOOKS_PER_SLICE = 256
KICKS_PER_SLICE = 16


class Cities:
    """Fixed edges have a direction if the distances are asymmetric, or if they are said to be `directed`."""

    def __init__(self, distances: Distances, fixed_edges: ArrayLike, directed: bool = False) -> None:
        self.distances, self.size = distances, len(distances)
        self.directed = (
            directed and np.size(fixed_edges) > 0 and self.size > 2
        ) or not distances.is_symmetric()
        self.fixed_edges = construction.check_fixed_edges(fixed_edges, self.size, self.directed)
        num_paths = self.size - len(self.fixed_edges)
        self.have_choice = num_paths >= 3 if self.directed else num_paths >= 2 and self.size >= 4

    def start(self, tour: ArrayLike | None) -> Integers:
        """The tour, or else a construction heuristic's, with the fixed edges."""
        if tour is not None:
            order = check_order("tour", tour, self.size)
        elif self.directed:
            order = construction.patched_tour(*self._assignment)
        else:
            order = _starting_at(0, construction.greedy_tour(self.distances))
        return _starting_at(order[0], construction.with_fixed_edges(order, self.fixed_edges, self.directed))

    def improve(self, tour: ArrayLike, max_iterations: int | None) -> Integers:
        """See `improve_tour`."""
        start, moves_left = self.start(tour), check_max_iterations(max_iterations)
        if not self.have_choice:
            return start
        graph, order = self._graph(DESCENT_NEIGHBOURS), self._to_graph(start)
        current, search = build_tour(order), lk.build_search(order)
        # Don't-look bits can hide a move, so only a full round without one proves a local optimum.
        while moves_left:
            lk.queue_every_city(current, search)
            if not (num_moves := lk.descend(graph, current, search, 1, moves_left, UNLIMITED)):
                break
            moves_left -= num_moves
        return _starting_at(start[0], self._from_graph(current.order))

    def search(self, tour: ArrayLike | None, *, seconds: float, seed: int = 0, workers: int = 1) -> Integers:
        """See `search_tour`."""
        deadline, randoms, start = Deadline(seconds), worker_generators(seed, workers), self.start(tour)
        if not self.have_choice or deadline.passed():
            return start
        if self.directed or self.distances.metric == "explicit":
            return self._search(start, deadline, randoms)
        with deadline.paused():
            quadrants.load_kernel()
        # Numbered along the tour, cities that are near each other are also near in memory.
        renumbered = Cities(self.distances.subset(start), np.argsort(start)[self.fixed_edges])
        return start[renumbered._search(np.arange(self.size), deadline, randoms)]

    def _search(self, start: Integers, deadline: Deadline, randoms: list[np.random.Generator]) -> Integers:
        order = self._to_graph(start)
        states = [(build_tour(order), lk.build_search(order)) for _ in randoms]

        def work(worker: int) -> None:
            current, search = states[worker]
            try:
                # Single moves come first: they gain most, and a chain that fails has to be undone.
                for depth in (1, lk.MAX_DEPTH):
                    lk.queue_every_city(current, search)
                    while search.queue_span[1] and not deadline.passed():
                        lk.descend(graph, current, search, depth, UNLIMITED, LOOKS_PER_SLICE)
            finally:
                search.best_order[:], search.excess[:] = current.order, 0
            while not deadline.passed():
                draws = randoms[worker].integers(2**62, size=(KICKS_PER_SLICE, lk.DRAWS_PER_KICK))
                lk.kick_and_repair(graph, current, search, lk.MAX_DEPTH, draws)

        with until_interrupted():
            graph = self._graph(SEARCH_NEIGHBOURS)
            with deadline.paused():  # calls with nothing to do
                lk.descend(graph, *states[0], lk.MAX_DEPTH, 0, 0)
                lk.kick_and_repair(
                    graph, *states[0], lk.MAX_DEPTH, np.zeros((0, lk.DRAWS_PER_KICK), np.int64)
                )
            run_workers(work, len(states), deadline)
        found = [self._from_graph(search.best_order) for _, search in states]
        return _starting_at(start[0], min([start, *found], key=self.distances.tour_length))

    @cached_property
    def _assignment(self) -> tuple[Integers, Floats]:
        return construction.solve_assignment(self.distances)

    def _graph(self, num_neighbours: int) -> Graph:
        if self.directed:
            return build_doubled_graph(self._assignment[1], num_neighbours, self.fixed_edges)
        return build_graph(self.distances, num_neighbours, self.fixed_edges)

    def _to_graph(self, tour: Integers) -> Integers:
        return np.column_stack([2 * tour, 2 * tour + 1]).ravel() if self.directed else tour

    def _from_graph(self, order: Integers) -> Integers:
        if not self.directed:
            return order
        order = _starting_at(0, order)
        return (order if order[1] == 1 else order[::-1])[::2] // 2


def _starting_at(city: int, order: Integers) -> Integers:
    return np.roll(order, -int(np.argmax(order == city)))
