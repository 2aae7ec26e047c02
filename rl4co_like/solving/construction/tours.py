"""A policy's tour. A large instance is solved cell by cell, and then pieces of the tour are rebuilt."""

from collections.abc import Sequence

import numpy as np

from rl4co_like.problems import RoutingInstance, Tour
from rl4co_like.problems.fields import Floats, Integers
from rl4co_like.solving.construction.decoder import Decoder, to_batch
from rl4co_like.solving.construction.parts import Effort, best_walks, points_of
from rl4co_like.solving.construction.reconstruction import rebuild_stretches, reorder_segments

WORK = 5 * 10**7
MATRIX_WORK = 5 * 10**5
CELL_NODES = 400


def construct_tour(instance: RoutingInstance, decoder: Decoder) -> Tour:
    """A tour from node 0, by a policy on coordinates or on a matrix. It may lack fixed edges."""
    nodes = np.arange(instance.size)
    if instance.size < 3:
        to_batch(decoder.env, [instance])  # There is no choice, but a policy must still suit.
        return nodes.tolist()
    points = points_of(instance, decoder.env.name) if decoder.env.features.coordinate_keys else None

    def tours(parts: Sequence[Integers], edge: bool = False) -> list[Integers]:
        length = instance.distances.tour_length
        effort = Effort.within(MATRIX_WORK if points is None else WORK, parts, decoder)
        return best_walks(instance, decoder, parts, lambda _, walks: [length(walks)], effort, edge)

    edge = _longest_fixed_edge(instance)
    if points is None or instance.size <= CELL_NODES:
        [tour] = tours([np.concatenate([edge, np.delete(nodes, edge)])], edge=len(edge) > 0)
        tour = np.roll(tour, -1)  # That edge now leads from the last node to the first, where it stays.
    else:
        cells = split_into_cells(points, nodes, -(-instance.size // CELL_NODES))
        tour = join_tours(instance, points, tours(cells))
    rebuild = reorder_segments if points is None else rebuild_stretches
    tour = rebuild(instance, decoder, tour, keeps_ends=len(edge) > 0)
    return np.roll(tour, -int(tour.argmin())).tolist()


def split_into_cells(points: Floats, nodes: Integers, count: int) -> list[Integers]:
    """Halve the longer side again and again, into `count` cells whose sizes differ by at most one."""
    if count == 1:
        return [nodes]
    nodes = nodes[np.argsort(points[nodes, np.ptp(points[nodes], axis=0).argmax()], kind="stable")]
    half = count // 2
    cut = len(nodes) * half // count
    return split_into_cells(points, nodes[:cut], half) + split_into_cells(points, nodes[cut:], count - half)


def join_tours(instance: RoutingInstance, points: Floats, tours: Sequence[Integers]) -> Integers:
    """Undo the splits, each by the cheapest exchange of two edges at nodes that face each other."""
    from scipy.spatial import KDTree

    if len(tours) == 1:
        return tours[0]
    half = len(tours) // 2
    first, second = join_tours(instance, points, tours[:half]), join_tours(instance, points, tours[half:])
    facing = second[KDTree(points[second]).query(points[first])[1]]
    position = np.empty(instance.size, dtype=np.int64)
    options = []
    for other in (second, second[::-1]):
        position[other] = np.arange(len(other))
        for shift in (0, 1):
            # The tour leaves `first` after each place, and passes all of `other` from `entries` on.
            entries = (position[np.roll(facing, -shift)] + shift) % len(other)
            before, after, entry, leave = first, np.roll(first, -1), other[entries], other[entries - 1]
            added = instance.distances(before, entry) + instance.distances(leave, after)
            added -= instance.distances(before, after) + instance.distances(leave, entry)
            place = int(added.argmin())
            options.append((added[place], place + 1, np.roll(other, -entries[place])))
    _, place, detour = min(options, key=lambda option: option[0])
    return np.concatenate([first[:place], detour, first[place:]])


def _longest_fixed_edge(instance: RoutingInstance) -> Integers:
    """The two nodes of the edge that would cost most to add afterwards, or none."""
    edges = instance.fixed_edges
    if edges is None or not len(edges):
        return np.arange(0)
    return edges[instance.distances(*edges.T).argmax()]
