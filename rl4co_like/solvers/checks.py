"""Checks of the solvers' arguments. Compiled code trusts every index, so all of them pass here first."""

import math
from collections.abc import Iterable
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from rl4co_like.errors import InputError, require_count
from rl4co_like.solvers.geometry import Floats, Integers

LARGEST_COORDINATE = 1e150  # its square still fits a float64
LARGEST_CAPACITY = 2**60  # the loads of a few routes together still fit an int64
UNLIMITED = 2**62


def check_coordinates(coordinates: ArrayLike) -> Floats:
    """A contiguous float64 `[n, 2]` copy, so that one compiled signature serves every caller."""
    points = np.asarray(coordinates)
    if points.ndim != 2 or points.shape[1] != 2 or len(points) == 0:
        raise InputError(f"coordinates must have shape [n, 2] with n >= 1, not {list(points.shape)}")
    if points.dtype.kind not in "iuf":
        raise InputError(f"coordinates must be numbers, not {points.dtype}")
    points = points.astype(np.float64, order="C")
    if not (np.abs(points) <= LARGEST_COORDINATE).all():
        raise InputError(f"coordinates must be finite, and at most {LARGEST_COORDINATE:g} in size")
    return points


def check_tour(tour: ArrayLike, num_nodes: int) -> Integers:
    """An int64 `[n]` copy of a tour that visits every node once."""
    order = _whole_numbers("tour", tour)
    _require_each_once("tour", order, range(num_nodes))
    return order


def check_demands(demands: ArrayLike, capacity: int, num_nodes: int) -> Integers:
    """An int64 `[n]` copy of demands that each fit a vehicle. Node 0 is the depot."""
    if require_count("capacity", capacity) > LARGEST_CAPACITY:
        raise InputError(f"capacity must be at most {LARGEST_CAPACITY}, not {capacity}")
    loads = _whole_numbers("demands", demands)
    if len(loads) != num_nodes:
        raise InputError(f"there are {len(loads)} demands for {num_nodes} coordinates")
    if loads[0] != 0:
        raise InputError(f"the demand of the depot (node 0) must be 0, not {loads[0]}")
    if loads.min() < 0:
        raise InputError(f"node {loads.argmin()} has a negative demand, {loads.min()}")
    if loads.max() > capacity:
        raise InputError(f"node {loads.argmax()} has demand {loads.max()}, above the capacity {capacity}")
    return loads


def check_routes(name: str, routes: Iterable[ArrayLike], demands: Integers, capacity: int) -> list[list[int]]:
    """Feasible routes as lists, with empty ones dropped."""
    lists = [_whole_numbers(f"each of the {name}", route).tolist() for route in routes]
    visits = np.array([node for route in lists for node in route], dtype=np.int64)
    _require_each_once(name, visits, range(1, len(demands)))
    for index, route in enumerate(lists):
        load = sum(demands[route].tolist())  # Python's integers cannot overflow
        if load > capacity:
            raise InputError(f"{name}: route {index} carries {load}, above the capacity {capacity}")
    return [route for route in lists if route]


def check_seconds(seconds: float) -> float:
    """A time limit that will run out."""
    if not isinstance(seconds, Real) or not 0 <= float(seconds) < math.inf:
        raise InputError(f"seconds must be a finite number of at least 0, not {seconds!r}")
    return float(seconds)


def check_max_iterations(max_iterations: int | None) -> int:
    """The bound on improving moves, as a number that fits an int64."""
    if max_iterations is None:
        return UNLIMITED
    return min(require_count("max_iterations", max_iterations, minimum=0), UNLIMITED)


def _whole_numbers(name: str, values: ArrayLike) -> Integers:
    array = np.asarray(values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputError(f"{name} must be a list of whole numbers, not {array.dtype} {list(array.shape)}")
    return array.astype(np.int64)


def _require_each_once(name: str, visits: Integers, nodes: range) -> None:
    outside = visits[(visits < nodes.start) | (visits >= nodes.stop)]
    if outside.size:
        raise InputError(f"{name}: node {outside[0]} is not among {nodes.start} to {nodes.stop - 1}")
    counts = np.bincount(visits, minlength=nodes.stop)
    wrong = np.flatnonzero(counts[nodes.start :] != 1) + nodes.start
    if wrong.size:
        raise InputError(f"{name}: node {wrong[0]} is visited {counts[wrong[0]]} times, not once")
