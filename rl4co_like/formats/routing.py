"""One routing instance in its file's own units."""

import re
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from rl4co_like.errors import InputError
from rl4co_like.formats.fields import Floats, Integers, format_number
from rl4co_like.formats.metrics import LENGTHS, SPHERICAL, project
from rl4co_like.formats.rounding import round_lengths
from rl4co_like.formats.routing_checks import check_routing
from rl4co_like.limits import MOST_MATRIX_NODES

_FIXED_FLEET_NAME = re.compile(r"[ABEFMP]-n\d+-k(\d{1,4})", re.IGNORECASE)
_ROWS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class RoutingInstance:
    """A tsp, atsp, cvrp, cvrptw or op. Nodes count from 0 in file order.

    The arrays are read-only copies of those given. A field that the problem does not have is None.

    Attributes:
        name: What results call the instance.
        problem: The name of its env.
        coordinates: float64 `[n, 2]` or `[n, 3]`; latitude and longitude under `geo` and `great_circle`.
            Under `explicit` they are the file's display data, or None.
        rounding: One of `ROUNDINGS`, applied to each edge.
        demands: int64 `[n]`, 0 at the depot (cvrp, cvrptw).
        capacity: What one vehicle carries (cvrp, cvrptw).
        depot: The node at which every route starts and ends.
        identifiers: int64 `[n]`, the file's own number for each node: consecutive numbers in any order.
            None means 1 to n.
        metric: One of `METRICS`: how an edge's length follows from `coordinates`, or `explicit`.
        weights: float64 `[n, n]`, from row to column, with a zero diagonal; only under `explicit`.
        labels: A name for each node, if the file has them.
        fixed_edges: int64 `[k, 2]`, edges that the tour must use (tsp; atsp, in that direction).
        vehicles: The most routes allowed; None means any number (cvrp, cvrptw).
        load_scale: `demands` and `capacity` are the file's values times this, which makes them whole.
        time_windows: float64 `[n, 2]`, the earliest and latest start of service. The depot's bounds every
            departure and return (cvrptw).
        service_times: float64 `[n]`, 0 at the depot; zeros if not given (cvrptw).
        speed: Distance for each unit of time (cvrptw).
        scores: float64 `[n]`, earned by a visit; the depot's counts too (op).
        max_length: The most that the closed tour may measure (op).
    """

    name: str
    problem: str
    coordinates: Floats | None = None
    rounding: str = "exact"
    demands: Integers | None = None
    capacity: int | None = None
    depot: int = 0
    identifiers: Integers | None = None
    _: KW_ONLY
    metric: str = "euclidean"
    weights: Floats | None = None
    labels: tuple[str, ...] | None = None
    fixed_edges: Integers | None = None
    vehicles: int | None = None
    load_scale: int = 1
    time_windows: Floats | None = None
    service_times: Floats | None = None
    speed: float = 1.0
    scores: Floats | None = None
    max_length: float | None = None

    def __post_init__(self) -> None:
        check_routing(self)

    @property
    def size(self) -> int:
        """The number of nodes, depot included."""
        nodes = self.coordinates if self.weights is None else self.weights
        assert nodes is not None
        return len(nodes)

    @property
    def maximise(self) -> bool:
        """Whether a larger objective is better."""
        return self.problem == "op"

    @property
    def is_plane(self) -> bool:
        """Whether every edge is the rounded straight line between two `coordinates` `[n, 2]`."""
        return self.metric == "euclidean" and self.coordinates is not None and self.coordinates.shape[1] == 2

    @property
    def assumed_routes(self) -> int | None:
        """The k in a name from CVRPLIB's sets A, B, E, F, M and P. Their published values assume k routes."""
        match = _FIXED_FLEET_NAME.fullmatch(self.name)
        return int(match[1]) if match and self.problem == "cvrp" else None

    def describe_size(self) -> str:
        """The size in words."""
        return f"{self.size} nodes"

    def describe_load(self, load: int) -> str:
        """A sum of `demands` in the file's own units."""
        return format_number(load if self.load_scale == 1 else load / self.load_scale)

    def file_numbers(self) -> list[int]:
        """The number that the instance file gives each node, `[n]`."""
        return list(range(1, self.size + 1)) if self.identifiers is None else self.identifiers.tolist()

    def distances(self, origins: ArrayLike, destinations: ArrayLike) -> Floats:
        """Rounded lengths of the edges between two arrays of nodes, in their broadcast shape."""
        origins, destinations = np.asarray(origins), np.asarray(destinations)
        if self.weights is not None:
            return round_lengths(self.weights[origins, destinations], self.rounding)
        assert self.coordinates is not None
        lengths = LENGTHS[self.metric](self.coordinates[origins], self.coordinates[destinations])
        if self.metric == "geo":
            # TSPLIB rounds these up by adding 1, so two nodes in one place are 1 apart.
            up = self.rounding == "ceiling"
            lengths = np.where(origins == destinations, 0.0, np.floor(lengths + 1) if up else lengths)
        return round_lengths(lengths, self.rounding)

    def travel_times(self, origins: ArrayLike, destinations: ArrayLike) -> Floats:
        """As `distances`, in the units of `time_windows`."""
        return self.distances(origins, destinations) / self.speed

    def matrix(self) -> Floats:
        """All rounded lengths `[n, n]`, from row to column, in a new array."""
        if self.size > MOST_MATRIX_NODES:
            raise InputError(
                f"{self.name}: a distance matrix takes at most {MOST_MATRIX_NODES:,} nodes, not {self.size:,}"
            )
        nodes = np.arange(self.size)
        matrix = np.empty((self.size, self.size))
        for start in range(0, self.size, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            matrix[rows] = self.distances(nodes[rows, None], nodes)
        return matrix

    def points(self) -> Floats | None:
        """Places in a plane `[n, 2]` for pictures and policies, in a new array; None if the file has none.

        Points on the globe are projected to kilometres, and a third coordinate is dropped. Only where
        `is_plane` holds are their straight lines the instance's distances.
        """
        if self.coordinates is None:
            return None
        if self.metric in SPHERICAL:
            return project(self.coordinates, self.metric)
        return self.coordinates[:, :2].copy()
