"""One routing instance in its file's own units."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rl4co_like.errors import InputError, require_count, require_known
from rl4co_like.formats.rounding import ROUNDINGS, round_lengths

PROBLEMS = ("tsp", "cvrp")
# Beyond this, float64 no longer tells whole numbers apart, and rounded lengths lose their meaning.
LARGEST_NUMBER = 10**15

Tour = list[int]
Routes = list[list[int]]
Solution = Tour | Routes


@dataclass(frozen=True, eq=False)
class RoutingInstance:
    """Points in the plane, with demands and a vehicle capacity for CVRP. Nodes count from 0 in file order.

    The arrays are read-only copies of those given.

    Attributes:
        name: What results call the instance.
        problem: One of `PROBLEMS`.
        coordinates: float64 `[n, 2]`.
        rounding: One of `ROUNDINGS`, applied to each edge.
        demands: int64 `[n]`, 0 at the depot; None for TSP.
        capacity: What one vehicle carries; None for TSP.
        depot: The node at which every route starts and ends.
        identifiers: int64 `[n]`, the file's own number for each node: consecutive numbers in any order.
            None means 1 to n.
    """

    name: str
    problem: str
    coordinates: NDArray[np.float64]
    rounding: str = "exact"
    demands: NDArray[np.int64] | None = None
    capacity: int | None = None
    depot: int = 0
    identifiers: NDArray[np.int64] | None = None

    def __post_init__(self) -> None:
        require_known("problem", self.problem, PROBLEMS)
        require_known("rounding", self.rounding, ROUNDINGS)
        self._set("coordinates", _checked_coordinates(self.coordinates))
        self._set("depot", require_count("depot", self.depot, minimum=0))
        if self.depot >= self.size:
            raise InputError(f"depot {self.depot} is not one of the nodes 0 to {self.size - 1}")
        if self.identifiers is not None:
            self._set("identifiers", _whole_numbers("identifiers", self.identifiers, self.size))
            if (np.diff(np.sort(self.identifiers)) != 1).any():
                raise InputError("identifiers must be consecutive numbers, each used once")
        if self.problem == "cvrp":
            self._check_loads()
        elif self.demands is not None or self.capacity is not None:
            raise InputError("a tsp instance has no demands and no capacity")

    @property
    def size(self) -> int:
        """The number of nodes, depot included."""
        return len(self.coordinates)

    def file_numbers(self) -> list[int]:
        """The number that the instance file gives each node, `[n]`."""
        return list(range(1, self.size + 1)) if self.identifiers is None else self.identifiers.tolist()

    def distances(self, origins: ArrayLike, destinations: ArrayLike) -> NDArray[np.float64]:
        """Rounded lengths of the edges between two arrays of nodes, in their broadcast shape."""
        offsets = self.coordinates[np.asarray(origins)] - self.coordinates[np.asarray(destinations)]
        # TSPLIB's own formula. np.hypot can differ in the last bit, which decides how a half is rounded.
        lengths = np.sqrt(offsets[..., 0] * offsets[..., 0] + offsets[..., 1] * offsets[..., 1])
        return round_lengths(lengths, self.rounding)

    def _check_loads(self) -> None:
        if self.demands is None or self.capacity is None:
            raise InputError("a cvrp instance needs demands and a capacity")
        self._set("capacity", require_count("capacity", self.capacity))
        self._set("demands", _whole_numbers("demands", self.demands, self.size))
        if self.demands[self.depot] != 0:
            raise InputError(f"the depot's demand must be 0, not {self.demands[self.depot]}")
        outside = np.flatnonzero((self.demands < 0) | (self.demands > self.capacity))
        if outside.size:
            node = outside[0]
            raise InputError(
                f"node {node} has demand {self.demands[node]}, outside 0 to the capacity {self.capacity}"
            )

    def _set(self, field: str, value: object) -> None:
        if isinstance(value, np.ndarray):
            value.setflags(write=False)
        object.__setattr__(self, field, value)


def _bounded_numbers(name: str, values: ArrayLike) -> NDArray[Any]:
    try:
        numbers = np.array(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be an array of numbers") from error
    if not (np.abs(numbers) <= LARGEST_NUMBER).all():
        raise InputError(f"{name} must be finite and at most {LARGEST_NUMBER:.0e} in size")
    return numbers


def _checked_coordinates(values: ArrayLike) -> NDArray[np.float64]:
    coordinates = _bounded_numbers("coordinates", values)
    if coordinates.ndim != 2 or coordinates.shape[1] != 2 or not len(coordinates):
        raise InputError(f"coordinates must have shape [n, 2] with n >= 1, not {list(coordinates.shape)}")
    return coordinates


def _whole_numbers(name: str, values: ArrayLike, size: int) -> NDArray[np.int64]:
    numbers = _bounded_numbers(name, values)
    if numbers.shape != (size,):
        raise InputError(f"{name} must have shape [{size}], one for each node, not {list(numbers.shape)}")
    if (numbers != np.floor(numbers)).any():
        raise InputError(f"{name} must be whole numbers")
    return numbers.astype(np.int64)
