"""The graph that the compiled searches see: distances on demand, candidate lists and fixed edges."""

from typing import NamedTuple

import numpy as np

from rl4co_like.problems import METRICS, ROUNDINGS, Distances
from rl4co_like.problems.distances import EUCLIDEAN, EXACT, EXPLICIT, measure, round_lengths
from rl4co_like.problems.fields import Floats, Integers
from rl4co_like.solvers.compiled import inlined, inner, shared
from rl4co_like.solvers.neighbours import alpha_nearest, smallest_in_rows
from rl4co_like.solvers.scales import usual_mean
from rl4co_like.solvers.tours.quadrants import surrounding

DOUBLED = len(METRICS)
FREE = -1
shared(measure)
shared(round_lengths)


class Graph(NamedTuple):
    """For coordinates, its size is linear in n."""

    values: Floats  # those of `Distances`
    metric: int  # an index into METRICS, or DOUBLED
    rounding: int  # an index into ROUNDINGS
    neighbours: Integers  # [n, k], nearest first
    neighbour_distances: Floats  # [n, k]
    partners: Integers  # [n, 2] the other ends of a node's fixed edges, or FREE
    tolerance: float  # a smaller gain may be float error, and taking it could cycle for ever


def candidates(distances: Distances, count: int) -> Integers:
    """`[n, min(count, n - 1)]` other nodes for each of n >= 2, nearest first. Distances are symmetric."""
    choose = alpha_nearest if distances.metric == "explicit" else surrounding
    chosen = choose(distances.values, min(count, len(distances) - 1))
    lengths = distances(np.arange(len(distances))[:, None], chosen)
    return np.take_along_axis(chosen, np.argsort(lengths, axis=1, kind="stable"), axis=1)


def build_graph(distances: Distances, num_neighbours: int, fixed_edges: Integers | None = None) -> Graph:
    """The graph of symmetric distances among at least two nodes, with checked fixed edges `[m, 2]`."""
    nodes = np.arange(len(distances))
    neighbours = np.ascontiguousarray(candidates(distances, num_neighbours))
    partners = np.full((len(nodes), 2), FREE, dtype=np.int64)
    for edge in [] if fixed_edges is None else fixed_edges.tolist():
        for node, partner in (edge, edge[::-1]):
            partners[node, int(partners[node, 0] != FREE)] = partner
    metric, rounding = METRICS.index(distances.metric), ROUNDINGS.index(distances.rounding)
    lengths = distances(nodes[:, None], neighbours)
    tolerance = _tolerance(distances.values, lengths)
    return Graph(_read_only(distances.values), metric, rounding, neighbours, lengths, partners, tolerance)


def build_doubled_graph(matrix: Floats, num_neighbours: int, fixed_edges: Integers) -> Graph:
    """A symmetric graph for asymmetric costs: city i is entered at node 2i and left from node 2i + 1.

    A fixed edge joins the two, and no edge joins two entrances or two exits, so no move turns a path round.
    """
    sources, targets = (
        smallest_in_rows(each.__getitem__, len(matrix), num_neighbours) for each in (matrix.T, matrix)
    )
    cities, count = np.arange(len(matrix))[:, None], targets.shape[1]
    neighbours = np.hstack([2 * sources + 1, 2 * targets]).reshape(-1, count)
    lengths = np.hstack([matrix[sources, cities], matrix[cities, targets]]).reshape(-1, count)
    nodes = np.arange(2 * len(matrix))
    partners = np.column_stack([nodes ^ 1, np.full_like(nodes, FREE)])
    exits, entrances = 2 * fixed_edges[:, 0] + 1, 2 * fixed_edges[:, 1]
    partners[exits, 1], partners[entrances, 1] = entrances, exits
    return Graph(
        _read_only(matrix), DOUBLED, EXACT, neighbours, lengths, partners, _tolerance(matrix, lengths)
    )


def _read_only(values: Floats) -> Floats:
    """An instance's matrix is, and numba would compile every search again for a writable array."""
    return np.broadcast_to(values, values.shape)


def _tolerance(values: Floats, lengths: Floats) -> float:
    """Above the error of a sum of usual edges, and of a compensated sum of the longest."""
    return 1e-12 * usual_mean(np.abs(lengths[:, :3])) + 1e-28 * float(max(values.max(), -values.min()))


@inlined
def is_fixed(graph: Graph, first: int, second: int) -> bool:
    return (graph.partners[first, 0] == second) | (graph.partners[first, 1] == second)


@inlined
def distance(graph: Graph, first: int, second: int) -> float:
    """One entry of `Distances`."""
    values = graph.values
    if graph.metric == EXPLICIT:
        return values[first, second]
    if graph.metric == DOUBLED:
        if first & 1 == second & 1:
            return np.inf
        return values[first >> 1, second >> 1] if first & 1 else values[second >> 1, first >> 1]
    x = values[first, 0] - values[second, 0]
    y = values[first, 1] - values[second, 1]
    z = values[first, 2] - values[second, 2]
    is_plain = graph.metric == EUCLIDEAN
    length = measure(x, y, z, EUCLIDEAN) if is_plain else _other_length(x, y, z, graph.metric)
    return round_lengths(length, graph.rounding)


@inner
def _other_length(x: float, y: float, z: float, metric: int) -> float:
    """A call of its own keeps the rare metrics out of every inlined copy of `distance`."""
    return measure(x, y, z, metric)
