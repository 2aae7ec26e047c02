"""Shorten a travelling salesman's tour. For coordinates, memory is linear in the number of cities."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from rl4co_like.errors import require_count
from rl4co_like.solvers.array_tour import Tour, build_tour
from rl4co_like.solvers.arrays import Floats, Integers
from rl4co_like.solvers.checks import UNLIMITED, check_max_iterations, check_order
from rl4co_like.solvers.deadline import Deadline
from rl4co_like.solvers.distances import check_distances
from rl4co_like.solvers.graph import Graph, build_doubled_graph, build_graph
from rl4co_like.solvers.interrupts import until_interrupted
from rl4co_like.solvers.parallel import run_workers
from rl4co_like.solvers.tour_search import (
    DRAWS_PER_KICK,
    MAX_DEPTH,
    Search,
    build_search,
    descend,
    kick_and_repair,
    queue_every_city,
)
from rl4co_like.solvers.tour_starts import (
    check_fixed_edges,
    greedy_tour,
    patched_tour,
    solve_assignment,
    with_fixed_edges,
)

__all__ = ["improve_tour", "search_tour"]

# A lone descent can afford a wider look than one that repairs a kick.
DESCENT_NEIGHBOURS = 16
SEARCH_NEIGHBOURS = 8
# Python sees the clock and Ctrl-C only between compiled calls. A slice takes a few milliseconds.
LOOKS_PER_SLICE = 256
KICKS_PER_SLICE = 16


def improve_tour(
    coordinates: ArrayLike,
    tour: ArrayLike,
    *,
    metric: str = "euclidean",
    rounding: str = "exact",
    fixed_edges: ArrayLike = (),
    max_iterations: int | None = None,
) -> Integers:
    """Descend to a local optimum of 2-opt, Or-opt and 3-opt moves between nearby cities.

    `max_iterations` is the most improving moves to make. The rest is as in `search_tour`.
    """
    cities = _Cities(coordinates, metric, rounding, fixed_edges)
    start = cities.start(tour)
    moves_left = check_max_iterations(max_iterations)
    if not cities.have_choice:
        return start

    graph, order = cities.graph(DESCENT_NEIGHBOURS), cities.to_graph(start)
    current, search = build_tour(order), build_search(order)
    # Don't-look bits can hide a move, so only a full round without one proves a local optimum.
    while moves_left:
        queue_every_city(current, search)
        num_moves, _ = descend(graph, current, search, 1, moves_left, UNLIMITED)
        if not num_moves:
            break
        moves_left -= num_moves
    return _starting_at(start[0], cities.from_graph(current.order))


def search_tour(
    coordinates: ArrayLike,
    tour: ArrayLike | None = None,
    *,
    seconds: float,
    metric: str = "euclidean",
    rounding: str = "exact",
    fixed_edges: ArrayLike = (),
    seed: int = 0,
    workers: int = 1,
) -> Integers:
    """Iterated Lin-Kernighan-style search. Ctrl-C ends it early, with the best tour so far.

    Args:
        coordinates: `[n, 2]` or `[n, 3]`, or with `metric="explicit"` the costs `[n, n]` from row to
            column, which may be asymmetric. The diagonal is ignored.
        tour: `[n]`, each city once. `None` starts from greedy edges, or from a patched assignment if the
            costs are asymmetric, with city 0 first.
        seconds: Wall time, without loading or compiling the search. 0 returns the start.
        metric: One of `distances.METRICS`. TSPLIB's ATT and GEO are "att" and "geo" with "ceiling".
        rounding: Applied to each distance: "exact", "nearest", "ceiling" or "truncate1".
        fixed_edges: Pairs of cities that must be adjacent, in this order if the costs are asymmetric.
            A start that lacks some is mended first.
        seed: Fixes the kicks, but not how many of them fit in the time.
        workers: Independent searches in threads; the best is kept.

    Returns:
        An `[n]` tour with the same first city, and no longer than a start that holds the fixed edges.
    """
    deadline = Deadline(seconds)
    seed, workers = require_count("seed", seed, minimum=0), require_count("workers", workers)
    cities = _Cities(coordinates, metric, rounding, fixed_edges)
    start = cities.start(tour)
    if not cities.have_choice or deadline.passed():
        return start

    order = cities.to_graph(start)
    tours, searches = (
        [build_tour(order) for _ in range(workers)],
        [build_search(order) for _ in range(workers)],
    )
    with until_interrupted():
        graph = cities.graph(SEARCH_NEIGHBOURS)
        with deadline.paused():  # calls with nothing to do
            descend(graph, tours[0], searches[0], MAX_DEPTH, 0, 0)
            kick_and_repair(graph, tours[0], searches[0], MAX_DEPTH, np.zeros((0, DRAWS_PER_KICK), np.int64))

        def work(worker: int) -> None:
            _iterate(graph, tours[worker], searches[worker], np.random.default_rng([seed, worker]), deadline)

        run_workers(work, workers, deadline)
    found = [cities.from_graph(search.best_order) for search in searches]
    return _starting_at(start[0], min([start, *found], key=cities.distances.tour_length))


def _iterate(
    graph: Graph, tour: Tour, search: Search, random: np.random.Generator, deadline: Deadline
) -> None:
    queue_every_city(tour, search)
    while search.queue_span[1] and not deadline.passed():
        descend(graph, tour, search, MAX_DEPTH, UNLIMITED, LOOKS_PER_SLICE)
        search.best_order[:] = tour.order
    while not deadline.passed():
        draws = random.integers(2**62, size=(KICKS_PER_SLICE, DRAWS_PER_KICK))
        kick_and_repair(graph, tour, search, MAX_DEPTH, draws)


class _Cities:
    """A checked instance, and its translation to a symmetric graph."""

    def __init__(self, nodes: ArrayLike, metric: str, rounding: str, fixed_edges: ArrayLike) -> None:
        self.distances = check_distances(nodes, metric, rounding)
        self.size, self.directed = len(self.distances), not self.distances.is_symmetric()
        self.fixed_edges = check_fixed_edges(fixed_edges, self.size, self.directed)
        num_paths = self.size - len(self.fixed_edges)
        self.have_choice = num_paths >= 3 if self.directed else num_paths >= 2 and self.size >= 4

    @cached_property
    def _assignment(self) -> tuple[Integers, Floats]:
        return solve_assignment(self.distances.values)

    def start(self, tour: ArrayLike | None) -> Integers:
        if tour is not None:
            order = check_order("tour", tour, self.size)
        elif self.directed:
            order = patched_tour(self.distances.values, self._assignment[0])
        else:
            order = _starting_at(0, greedy_tour(self.distances))
        return _starting_at(order[0], with_fixed_edges(order, self.fixed_edges, self.directed))

    def graph(self, num_neighbours: int) -> Graph:
        if self.directed:
            return build_doubled_graph(self._assignment[1], num_neighbours, self.fixed_edges)
        return build_graph(self.distances, num_neighbours, self.fixed_edges)

    def to_graph(self, tour: Integers) -> Integers:
        return np.column_stack([2 * tour, 2 * tour + 1]).ravel() if self.directed else tour

    def from_graph(self, order: Integers) -> Integers:
        if not self.directed:
            return order
        order = _starting_at(0, order)
        return (order if order[1] == 1 else order[::-1])[::2] // 2


def _starting_at(city: int, order: Integers) -> Integers:
    return np.roll(order, -int(np.argmax(order == city)))
