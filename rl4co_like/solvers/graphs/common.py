"""What the graph searches share: adjacency lists, a priority queue and a cooling plan."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from rl4co_like.problems.fields import Floats, Integers
from rl4co_like.solvers.compiled import inlined

WORK_PER_SLICE = 200_000  # nodes and edges visited; Python sees the clock and Ctrl-C only between calls
FIRST_SWEEPS = 8
# Quantiles of the exponential distribution, which are much faster to look up than to compute.
THRESHOLDS = -np.log((np.arange(4096) + 0.5) / 4096)


class Graph(NamedTuple):
    """Node i's neighbours are `neighbours[starts[i] : starts[i + 1]]`. Unsigned indices are faster."""

    starts: NDArray[np.uint32]
    neighbours: NDArray[np.uint32]


def adjacency_matrix(size: int, edges: Integers, weights: Floats | None = None) -> csr_array:
    """Sparse and symmetric. A repeated edge has one entry: the sum of its weights, or else 1."""
    entries = np.ones(2 * len(edges), dtype=bool) if weights is None else np.tile(weights, 2)
    matrix = csr_array((entries, (edges.T.ravel(), edges.T[::-1].ravel())), shape=(size, size))
    return matrix.astype(np.int32) if weights is None else matrix


def as_graph(matrix: csr_array) -> Graph:
    return Graph(matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32))


def build_queue(priorities: Floats | Integers) -> Floats:
    """A tournament tree `[2 * leaves]`: entry i is the larger of 2i and 2i + 1. Absent nodes have -1."""
    levels = [np.full(1 << (len(priorities) - 1).bit_length(), -1.0)]
    levels[0][: len(priorities)] = priorities
    while len(levels[-1]) > 1:
        levels.append(levels[-1].reshape(-1, 2).max(axis=1))
    return np.concatenate([[0.0], *levels[::-1]])


@inlined
def first_in_queue(queue: Floats) -> int:
    at = 1
    while 2 * at < len(queue):
        at = 2 * at + (queue[2 * at] < queue[at])
    return at - len(queue) // 2


@inlined
def priority_of(queue: Floats, node: int) -> float:
    return queue[len(queue) // 2 + node]


@inlined
def set_priority(queue: Floats, node: int, priority: float) -> None:
    at = len(queue) // 2 + node
    while at and queue[at] != priority:
        queue[at] = priority
        priority = max(priority, queue[at ^ 1])
        at >>= 1


def cooling(matrix: csr_array, hot: float, cold: float) -> Iterator[Floats]:
    """The temperatures of each slice's sweeps, over runs that are each twice as long as the last."""
    per_slice = 1 + WORK_PER_SLICE // (matrix.shape[0] + matrix.nnz // 16)
    for run in count():
        sweeps = FIRST_SWEEPS << run
        for first in range(0, sweeps, per_slice):
            shares = np.arange(first, min(first + per_slice, sweeps)) / sweeps
            yield hot * (cold / hot) ** shares
        yield np.zeros(2)
