"""Candidate lists for points: the nearest in each quadrant, then the nearest of all, from a k-d tree.

With the nearest alone, a node in a cluster or in a row of drill holes would see nothing outside it.
"""

import numpy as np
from scipy.spatial import KDTree

from rl4co_like.problems.fields import Floats, Integers
from rl4co_like.solvers.compiled import entry_point, inner
from rl4co_like.solvers.scales import typical

PER_QUADRANT = 2
SPREAD = 4 * PER_QUADRANT
LEAF_SIZE = 12
SAMPLE_SIZE = 1000


def surrounding(points: Floats, count: int) -> Integers:
    """For each of the points `[n, 3]`, `count` others, `[n, count]`, in no order. `count` is less than n."""
    size = len(points)
    sample = points[:: size // SAMPLE_SIZE + 1]
    spacing = typical(KDTree(sample).query(sample[:: len(sample) // 32 + 1], k=[4])[0], np.ptp(points) or 1)
    points = (points - np.quantile(sample, 0.5, axis=0, method="lower")) / spacing
    # The quadrants are those of the two widest axes.
    points = points[:, np.argsort(-np.ptp(np.arcsinh(points), axis=0), kind="stable")]
    # A little noise parts duplicates, and shares out the points that lie exactly on a quadrant's border.
    points += 1e-6 * np.random.default_rng(0).random(points.shape)

    # SciPy splits at medians, so each box of its tree holds half of its parent's stretch of this order.
    order = KDTree(points, leafsize=LEAF_SIZE // 2).indices.astype(np.int64)
    points, bounds = np.ascontiguousarray(points[order]), np.array([0, size])
    while np.diff(bounds).max() > LEAF_SIZE:
        bounds = np.insert(bounds, range(1, len(bounds)), (bounds[:-1] + bounds[1:]) // 2)
    chosen, found = np.empty((size, count), np.int64), np.empty(SPREAD + count, np.int64)
    boxes = (_nest(extreme, points, bounds) for extreme in (np.minimum, np.maximum))
    _choose(points, bounds, *boxes, chosen, found, np.empty(SPREAD + count), np.empty(128, np.int64))
    return order[chosen][np.argsort(order)]


def load_kernel() -> None:
    """Compile, or read from disk, ahead of a time limit."""
    surrounding(np.eye(3), 1)


def _nest(extreme: np.ufunc, points: Floats, bounds: Integers) -> Floats:
    """One corner `[2 * leaves, 3]` of every box. Box 1 is the root, and box b holds 2b and 2b + 1."""
    levels = [extreme.reduceat(points, bounds[:-1])]
    while len(levels[0]) > 1:
        levels.insert(0, extreme(levels[0][::2], levels[0][1::2]))
    return np.concatenate([levels[0], *levels])


@entry_point
def _choose(
    points: Floats,
    bounds: Integers,
    lows: Floats,
    highs: Floats,
    chosen: Integers,
    found: Integers,
    squares: Floats,
    stack: Integers,
) -> None:
    """Fill `chosen`. `found` and `squares` hold a sorted list for each quadrant, and then one of all."""
    leaves, leaf, last = len(bounds) - 1, 0, len(found) - 1
    for node in range(len(points)):
        leaf += node == bounds[leaf + 1]
        for slot in range(len(found)):
            squares[slot] = np.inf
        x, y, z = points[node, 0], points[node, 1], points[node, 2]
        # Outward from the node's own leaf, so that the lists tighten early.
        ancestor, stack[0], height = leaves + leaf, leaves + leaf, 1
        while height or ancestor > 1:
            if height:
                height -= 1
                box = stack[height]
            else:
                box, ancestor = ancestor ^ 1, ancestor >> 1
            reach = squares[last]
            for quadrant in range(4):
                across = highs[box, 0] > x if quadrant & 1 else lows[box, 0] <= x
                if across and (highs[box, 1] > y if quadrant & 2 else lows[box, 1] <= y):
                    reach = max(reach, squares[(quadrant + 1) * PER_QUADRANT - 1])
            if _square_to_box(points, node, lows, highs, box) >= reach:
                continue
            if box < leaves:
                nearer = 2 * box + (
                    _square_to_box(points, node, lows, highs, 2 * box + 1)
                    < _square_to_box(points, node, lows, highs, 2 * box)
                )
                stack[height], stack[height + 1] = nearer ^ 1, nearer
                height += 2
                continue
            for other in range(bounds[box - leaves], bounds[box - leaves + 1]):
                if other != node:
                    east, north, up = points[other, 0] - x, points[other, 1] - y, points[other, 2] - z
                    square = min(east * east + north * north + up * up, 1e300)
                    first = PER_QUADRANT * ((east > 0) + 2 * (north > 0))
                    _offer(found, squares, first, first + PER_QUADRANT - 1, other, square)
                    _offer(found, squares, np.int64(SPREAD), last, other, square)
        count = 0
        for slot in range(len(found)):
            is_new = squares[slot] < np.inf and count < chosen.shape[1]
            for earlier in range(count):
                is_new &= chosen[node, earlier] != found[slot]
            if is_new:
                chosen[node, count] = found[slot]
                count += 1


@inner
def _square_to_box(points: Floats, node: int, lows: Floats, highs: Floats, box: int) -> float:
    square = 0.0
    for axis in range(3):
        gap = max(max(lows[box, axis] - points[node, axis], points[node, axis] - highs[box, axis]), 0.0)
        square += gap * gap
    return min(square, 1e300)


@inner
def _offer(found: Integers, squares: Floats, first: int, slot: int, other: int, square: float) -> None:
    """Insert into the sorted list from `first` to `slot`, whose last entry drops out."""
    if square < squares[slot]:
        while slot > first and square < squares[slot - 1]:
            found[slot], squares[slot] = found[slot - 1], squares[slot - 1]
            slot -= 1
        found[slot], squares[slot] = other, square
