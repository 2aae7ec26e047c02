"""Candidate lists: the few edges at each node that a search tries to add."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from rl4co_like.problems import Distances
from rl4co_like.problems.fields import Floats, Integers
from rl4co_like.solvers.checks import row_blocks


def nearest(distances: Distances, nodes: Integers, count: int) -> Integers:
    """For each of m >= 2 `nodes`, the indices `[m, min(count, m - 1)]` of the nearest others, in order."""
    if distances.metric == "explicit":
        return smallest_in_rows(lambda rows: distances(nodes[rows, None], nodes), len(nodes), count)
    return _nearest_points(distances.values[nodes], min(count, len(nodes) - 1))


def smallest_in_rows(rows_of: Callable[[Integers], Floats], size: int, count: int) -> Integers:
    """The columns of each row's smallest entries, smallest first, in a square matrix without its diagonal."""
    chosen = []
    for rows in row_blocks(np.arange(size), size):
        # Ties go to the columns just after the row's own, or a few low-numbered nodes would fill every list.
        columns = (rows[:, None] + np.arange(1, size)) % size
        ranking = np.argsort(np.take_along_axis(rows_of(rows), columns, axis=1), axis=1, kind="stable")
        chosen.append(np.take_along_axis(columns, ranking[:, :count], axis=1))
    return np.concatenate(chosen)


def _nearest_points(points: Floats, count: int) -> Integers:
    _, pool = KDTree(points).query(points, k=count + 1)
    # Among duplicate points a node need not come first in its own list, or be in it at all.
    is_self = pool == np.arange(len(points))[:, None]
    others = np.argsort(is_self, axis=1, kind="stable")[:, :-1]
    return np.take_along_axis(pool, others, axis=1).astype(np.int64)


def alpha_nearest(matrix: Floats, count: int) -> Integers:
    """Each node's edges that would add least to the shortest spanning tree, if it had to hold them.

    This is Helsgaun's alpha-nearness without node penalties. It links clusters with no need of coordinates.
    """
    size = len(matrix)
    steps, rank, joined_by = np.arange(size), np.full(size, size), np.zeros(size + 1)
    reach = np.where(steps == 0, 0, np.inf)
    for step in steps:  # Prim's algorithm
        node = np.where(rank < size, np.inf, reach).argmin()
        rank[node], joined_by[step] = step, reach[node]
        reach = np.minimum(reach, matrix[node])

    def alphas(rows: Integers) -> Floats:
        # The longest edge on the tree's path between two nodes is the longest that Prim added between them.
        is_later = steps > rank[rows, None]
        after = np.maximum.accumulate(np.where(is_later, joined_by[:-1], -np.inf), axis=1)
        before = np.where(steps < rank[rows, None], joined_by[1:], -np.inf)[:, ::-1]
        longest = np.maximum(after, np.maximum.accumulate(before, axis=1)[:, ::-1])[:, rank]
        return matrix[rows] - longest + 1e-6 * matrix[rows]  # the shorter edge wins a tie

    return smallest_in_rows(alphas, size, count)
