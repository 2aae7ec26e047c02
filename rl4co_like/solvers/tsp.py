"""Shorten a travelling salesman's tour. Memory is linear in the number of cities."""

from time import perf_counter

import numpy as np
from numpy.typing import ArrayLike

from rl4co_like.errors import require_count, require_known
from rl4co_like.solvers.array_tour import build_tour
from rl4co_like.solvers.checks import check_coordinates, check_max_iterations, check_seconds, check_tour
from rl4co_like.solvers.compiled import build_graph
from rl4co_like.solvers.geometry import ROUNDINGS, Floats, Integers
from rl4co_like.solvers.interrupts import until_interrupted
from rl4co_like.solvers.tour_search import (
    DRAWS_PER_KICK,
    MAX_DEPTH,
    build_search,
    descend,
    kick_and_repair,
    queue_every_city,
)

# A lone descent can afford a wider look than one that repairs a kick.
DESCENT_NEIGHBOURS = 16
SEARCH_NEIGHBOURS = 8
# Python sees the clock and Ctrl-C only between compiled calls. A slice takes about a millisecond.
CHAINS_PER_SLICE = 64
KICKS_PER_SLICE = 16


def improve_tour(
    coordinates: ArrayLike, tour: ArrayLike, *, rounding: str = "exact", max_iterations: int | None = None
) -> Integers:
    """Descend to a local optimum of 2-opt, Or-opt and 3-opt moves between nearby cities.

    Args:
        coordinates: `[n, 2]` positions.
        tour: `[n]`, each city once.
        rounding: Applied to each distance: "exact", "nearest", "ceiling" or "truncate1".
        max_iterations: The most improving moves to make; no limit by default.

    Returns:
        An `[n]` tour that is no longer, with the same first city.
    """
    points = check_coordinates(coordinates)
    order = check_tour(tour, len(points))
    require_known("rounding", rounding, ROUNDINGS)
    moves_left = check_max_iterations(max_iterations)
    if len(order) <= 3:
        return order

    graph = build_graph(points, rounding, DESCENT_NEIGHBOURS)
    current, search = build_tour(order), build_search(order)
    # Don't-look bits can hide a move, so only a full round without one proves a local optimum.
    while moves_left:
        queue_every_city(current, search)
        num_moves, _ = descend(graph, current, search, 1, moves_left)
        if not num_moves:
            break
        moves_left -= num_moves
    return _starting_at(order[0], current.order)


def search_tour(
    coordinates: ArrayLike,
    tour: ArrayLike | None,
    *,
    seconds: float,
    rounding: str = "exact",
    seed: int = 0,
) -> Integers:
    """Iterated Lin-Kernighan-style search. Ctrl-C ends it early, with the best tour so far.

    Args:
        coordinates: `[n, 2]` positions.
        tour: `[n]`, each city once; `None` starts from city 0 along a space-filling curve.
        seconds: Wall time for the search, after compiling it and listing neighbours.
        rounding: Applied to each distance: "exact", "nearest", "ceiling" or "truncate1".
        seed: Fixes the kicks, but not how many of them fit in the time.

    Returns:
        An `[n]` tour that is no longer, with the same first city.
    """
    points = check_coordinates(coordinates)
    order = _starting_at(0, _hilbert_order(points)) if tour is None else check_tour(tour, len(points))
    require_known("rounding", rounding, ROUNDINGS)
    seconds = check_seconds(seconds)
    random = np.random.default_rng(require_count("seed", seed, minimum=0))
    if len(order) <= 3 or seconds == 0:
        return order

    graph = build_graph(points, rounding, SEARCH_NEIGHBOURS)
    current, search = build_tour(order), build_search(order)
    with until_interrupted():
        # Calls with nothing to do, so that compiling is over before the clock starts.
        descend(graph, current, search, MAX_DEPTH, 0)
        kick_and_repair(graph, current, search, MAX_DEPTH, np.zeros((0, DRAWS_PER_KICK), dtype=np.int64))
        deadline = perf_counter() + seconds

        queue_every_city(current, search)
        while search.queue_span[1] and perf_counter() < deadline:
            descend(graph, current, search, MAX_DEPTH, CHAINS_PER_SLICE)
            search.best_order[:] = current.order
        while perf_counter() < deadline:
            draws = random.integers(2**62, size=(KICKS_PER_SLICE, DRAWS_PER_KICK))
            kick_and_repair(graph, current, search, MAX_DEPTH, draws)
    return _starting_at(order[0], search.best_order)


def _starting_at(city: int, order: Integers) -> Integers:
    return np.roll(order, -int(np.argmax(order == city)))


def _hilbert_order(points: Floats) -> Integers:
    """The cities `[n]` in the order that a Hilbert curve over their bounding square meets them."""
    last_cell = 2**16 - 1
    extent = np.ptp(points, axis=0).max() or 1.0
    x, y = ((points - points.min(axis=0)) / extent * last_cell).astype(np.int64).T
    along = np.zeros(len(points), dtype=np.int64)
    for bit in reversed(range(16)):
        right, upper = (x >> bit) & 1, (y >> bit) & 1
        along = 4 * along + ((3 * right) ^ upper)
        # The curve crosses each lower quadrant mirrored in one of the diagonals.
        mirror = right * last_cell
        x, y = np.where(upper, x, y ^ mirror), np.where(upper, y, x ^ mirror)
    return np.argsort(along, kind="stable").astype(np.int64)
