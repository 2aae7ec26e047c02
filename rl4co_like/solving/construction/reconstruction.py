"""Reconstruction: the policy solves small pieces of its own solution anew, and each better piece stays.

A policy is far closer to the optimum on 40 nodes than on 400. The pieces of one round have one size, so that
they share a batch. No piece is changed by local search.
"""

from collections.abc import Sequence

import numpy as np

from rl4co_like.problems import Routes, RoutingInstance
from rl4co_like.problems.fields import Floats, Integers
from rl4co_like.solving.construction.decoder import Decoder
from rl4co_like.solving.construction.parts import Effort, best_routes, best_walks, points_of, score_routes

# Chosen on generated instances.
MAX_ROUNDS = 32
NODES_PER_ROUND = 1200
"""The most in all the pieces of a round, which then takes about 50 ms."""
EPISODES = 16
GROUP_SIZES, STRETCH_SIZES = (45, 20, 30, 15), (60, 30, 45, 20)
"""The rounds take these in turn."""
MAX_SEGMENT_ROUNDS, SEGMENTS, SEGMENT_PIECES = 7, 32, 4
_MAX_SOLVED = 20
"""On so few nodes, the first pass leaves nothing to gain."""
_NODES_FOR_A_ROUND = 7
_COVERAGE = 4
"""A round's pieces hold each node at most so often."""
_MAX_PIECE = 400
_CANDIDATES = 5


def _count_rounds(nodes: int, most: float) -> int:
    return min(round(most), nodes // _NODES_FOR_A_ROUND) if nodes > _MAX_SOLVED else 0


def _piece_sizes(nodes: int, sizes: Sequence[int], share: float = 1.0) -> list[int]:
    """The size that each round aims at."""
    rounds = range(_count_rounds(nodes, share * MAX_ROUNDS))
    return [min(sizes[index % len(sizes)], 3 * nodes // 4) for index in rounds]


def _count_pieces(nodes: int, size: int) -> int:
    return max(1, min(NODES_PER_ROUND, _COVERAGE * nodes) // size)


def rebuild_routes(instance: RoutingInstance, decoder: Decoder, routes: Routes, share: float) -> Routes:
    """A piece is a few routes that pass near one customer. `share` is that of a whole instance's work."""
    vehicles = instance.vehicles or instance.size**2

    def rank(group: Routes, count: int) -> tuple[float, ...]:
        walk = np.array([[node for route in group for node in (*route, instance.depot)]])
        return tuple(float(costs[0]) for costs in score_routes(instance, walk, count))

    for size in _piece_sizes(instance.size - 1, GROUP_SIZES, share):
        groups = _draw_groups(points_of(instance, decoder.env.name), routes, size, decoder.random)
        if not groups:
            continue
        pieces = [[routes[index] for index in group] for group in groups]
        spare = max(vehicles - len(routes), -1)
        counts = [len(piece) + spare for piece in pieces]
        effort = Effort(1, EPISODES, greedy=False)
        rebuilt = best_routes(instance, decoder, list(map(np.concatenate, pieces)), counts, effort)
        changes = [
            np.subtract(rank(new, count), rank(old, count))
            for old, new, count in zip(pieces, rebuilt, counts, strict=True)
        ]
        replaced: set[int] = set()
        added: Routes = []
        for index in np.lexsort(np.transpose(changes)[::-1]):
            more = len(rebuilt[index]) - len(pieces[index])
            if (
                tuple(changes[index]) < (0, 0)
                and replaced.isdisjoint(groups[index])
                and more <= max(spare, 0)
            ):
                replaced.update(groups[index])
                added, spare = added + rebuilt[index], spare - more
        routes = [route for index, route in enumerate(routes) if index not in replaced] + added
    return routes


def _draw_groups(points: Floats, routes: Routes, size: int, random: np.random.Generator) -> list[list[int]]:
    """Groups of neighbouring routes, which may overlap. All have one number of customers, near `size`."""
    customers, lengths = np.concatenate(routes), np.array([len(route) for route in routes])
    count = _count_pieces(len(customers), size)
    places = points[customers, 0] + 1j * points[customers, 1]
    gaps = np.abs(random.choice(places, (4 * count, 1)) - places)
    gaps = np.minimum.reduceat(gaps, lengths.cumsum() - lengths, axis=1)
    orders = np.argsort(gaps * random.lognormal(0, 0.3, gaps.shape), axis=1, kind="stable")[:, :size]
    totals = lengths[orders].cumsum(1)
    sizes, frequency = np.unique(totals[totals <= _MAX_PIECE], return_counts=True)
    if not len(sizes):
        return []
    chosen = sizes[
        (np.log(frequency) - (np.log(sizes / size) / 0.25) ** 2 + random.gumbel(size=len(sizes))).argmax()
    ]
    groups = [orders[row, : last + 1].tolist() for row, last in np.argwhere(totals == chosen)]
    return [groups[index % len(groups)] for index in range(_count_pieces(len(customers), max(chosen, size)))]


def rebuild_stretches(
    instance: RoutingInstance, decoder: Decoder, tour: Integers, keeps_ends: bool
) -> Integers:
    """A piece is a stretch of the tour. With its two ends joined, it is a tour in which that edge is forced.

    If it `keeps_ends`, so does the whole tour's edge from its last node to its first.
    """
    length = instance.distances.tour_length
    for size in _piece_sizes(len(tour), STRETCH_SIZES):
        tour = tour.copy() if keeps_ends else np.roll(tour, decoder.random.integers(len(tour)))
        count = min(len(tour), NODES_PER_ROUND) // size
        first = decoder.random.integers(len(tour) - count * size + 1)
        stretches = tour[first : first + count * size].reshape(count, size)  # A view.
        effort = Effort(_count_pieces(len(tour), stretches.size), EPISODES, greedy=False)
        pieces = list(np.roll(stretches, 1, axis=1))
        walks = best_walks(instance, decoder, pieces, lambda _, walks: [length(walks)], effort, edge=True)
        paths = np.roll(walks, -1, axis=1)
        paths = np.where(paths[:, :1] == stretches[:, :1], paths, paths[:, ::-1])
        is_shorter = length(paths) < length(stretches)
        stretches[is_shorter] = paths[is_shorter]
    return tour


def reorder_segments(
    instance: RoutingInstance, decoder: Decoder, tour: Integers, keeps_ends: bool
) -> Integers:
    """For a policy on a matrix. The tour is cut into segments, which are the nodes of a small matrix.

    The cuts follow cheap edges that the tour lacks. `keeps_ends` is as for `rebuild_stretches`.
    """
    count = min(SEGMENTS, 3 * len(tour) // 4)
    reduced = instance.matrix()
    np.fill_diagonal(reduced, np.inf)
    reduced -= reduced.min(1, keepdims=True)
    candidates = np.argsort(reduced - reduced.min(0), axis=1, kind="stable")[:, :_CANDIDATES]
    for _ in range(_count_rounds(len(tour), MAX_SEGMENT_ROUNDS)):
        cuts = [
            _draw_cuts(tour, candidates, count, keeps_ends, decoder.random) for _ in range(SEGMENT_PIECES)
        ]
        # Segment k runs from after cut k - 1 to cut k.
        pieces = [instance.contract(tour[(np.roll(each, 1) + 1) % len(tour)], tour[each]) for each in cuts]
        orders = (
            decoder.episodes(decoder.reset(pieces, np.eye(2)[None]), count).transpose(0, 1).numpy(force=True)
        )
        lengths = [piece.distances.tour_length for piece in pieces]
        gains = np.array(
            [length(np.arange(count)) - length(each) for length, each in zip(lengths, orders, strict=True)]
        )
        piece, episode = np.unravel_index(gains.argmax(), gains.shape)
        if gains[piece, episode] >= 0:
            segments = np.split(
                np.roll(tour, -1 - cuts[piece][-1]), cuts[piece][:-1] + len(tour) - cuts[piece][-1]
            )
            reordered = np.concatenate([segments[index] for index in orders[piece, episode]])
            tour = np.roll(reordered, -int((reordered == tour[0]).argmax()))
    return tour


def _draw_cuts(
    tour: Integers, candidates: Integers, count: int, keeps_ends: bool, random: np.random.Generator
) -> Integers:
    """`count` places after which to cut, in order. A cut leads on to one before a cheap successor."""
    before = (np.argsort(tour) - 1) % len(tour)
    steps, cuts = 4 * count, []
    place = random.integers(len(tour))
    for rank, jumps in zip(
        (_CANDIDATES * random.random(steps) ** 1.5).astype(int), random.random(steps) < 0.1, strict=True
    ):
        cuts.append(place)
        place = random.integers(len(tour)) if jumps else before[candidates[tour[place], rank]]
    places = np.array(list(dict.fromkeys([*cuts, *random.permutation(len(tour))[: count + 1]])))
    return np.sort((places[places != len(tour) - 1] if keeps_ends else places)[:count])
