"""Euclidean distances under a rounding rule, and lists of nearby nodes."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from rl4co_like.errors import require_known

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

ROUNDINGS = ("exact", "nearest", "ceiling", "truncate1")
NEIGHBOUR_POOL = 40
NEIGHBOURS_PER_QUADRANT = 2


def distances_between(first: Floats, second: Floats, rounding: str) -> Floats:
    """Rounded distances `[...]` between two broadcastable `[..., 2]` arrays of points."""
    require_known("rounding", rounding, ROUNDINGS)
    lengths = np.sqrt((first[..., 0] - second[..., 0]) ** 2 + (first[..., 1] - second[..., 1]) ** 2)
    if rounding == "nearest":
        return np.floor(lengths + 0.5)
    if rounding == "ceiling":
        return np.ceil(lengths)
    if rounding == "truncate1":
        return np.floor(lengths * 10) / 10
    return lengths


def routes_length(points: Floats, routes: list[list[int]], rounding: str) -> float:
    """The total length of routes that each leave from node 0 and return to it."""
    path = points[[0, *(node for route in routes for node in (*route, 0))]]
    return float(distances_between(path[:-1], path[1:], rounding).sum())


def nearby_nodes(points: Floats, count: int) -> Integers:
    """For `[n, 2]` points with n >= 2, `[n, min(count, n - 1)]` other nodes near each, nearest first.

    A few places are kept for each quadrant, or a node at the rim of a cluster would see only its own cluster.
    """
    num_nodes = len(points)
    pool_size = min(max(count, NEIGHBOUR_POOL), num_nodes - 1)
    _, pool = KDTree(points).query(points, k=pool_size + 1)
    # Among duplicate points a node need not come first in its own list, or be in it at all.
    is_self = pool == np.arange(num_nodes)[:, None]
    pool = np.take_along_axis(pool, np.argsort(is_self, axis=1, kind="stable")[:, :-1], axis=1)

    quadrants = (points[pool] > points[:, None]) @ np.array([1, 2])
    reserved = np.zeros(pool.shape, dtype=bool)
    for quadrant in range(4):
        inside = quadrants == quadrant
        reserved |= inside & (inside.cumsum(axis=1) <= NEIGHBOURS_PER_QUADRANT)
    chosen = np.sort(np.argsort(~reserved, axis=1, kind="stable")[:, :count], axis=1)
    return np.ascontiguousarray(np.take_along_axis(pool, chosen, axis=1), dtype=np.int64)
