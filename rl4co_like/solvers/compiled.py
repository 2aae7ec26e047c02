"""What the compiled searches share: numba's options, and the graph that they search."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from rl4co_like.solvers.geometry import ROUNDINGS, Floats, Integers, distances_between, nearby_nodes

# The searches allocate nothing, so they can do without reference counts, which would dominate their time.
entry_point = njit(cache=True, nogil=True, _nrt=False, error_model="numpy")
# Only compiled code may call these: leaving out the Python wrappers shortens compilation.
inner = njit(_nrt=False, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)

NEAREST, CEILING, TRUNCATE1 = (ROUNDINGS.index(name) for name in ("nearest", "ceiling", "truncate1"))


class Graph(NamedTuple):
    """Points, and the few edges at each that a search tries to add. Its size is linear in n."""

    points: Floats  # [n, 2]
    rounding: int  # an index into ROUNDINGS
    neighbours: Integers  # [n, k], nearest first
    neighbour_distances: Floats  # [n, k]
    tolerance: float  # a smaller gain may be float error, and taking it could cycle for ever


def build_graph(points: Floats, rounding: str, num_neighbours: int) -> Graph:
    """The graph over at least two checked points `[n, 2]`."""
    neighbours = nearby_nodes(points, num_neighbours)
    distances = distances_between(points[:, None], points[neighbours], rounding)
    tolerance = 1e-12 * float(np.ptp(points, axis=0).max())
    return Graph(points, ROUNDINGS.index(rounding), neighbours, distances, tolerance)


@inner
def distance(graph: Graph, first: int, second: int) -> float:
    """One entry of `distances_between`."""
    across = graph.points[first, 0] - graph.points[second, 0]
    up = graph.points[first, 1] - graph.points[second, 1]
    length = math.sqrt(across * across + up * up)
    if graph.rounding == NEAREST:
        return np.floor(length + 0.5)
    if graph.rounding == CEILING:
        return np.ceil(length)
    if graph.rounding == TRUNCATE1:
        return np.floor(length * 10) / 10
    return length
