"""One routing instance in its file's own units."""

import copy
import re
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rl4co_like.errors import InputError
from rl4co_like.limits import MAX_MATRIX_NODES
from rl4co_like.problems.distances import SPHERICAL, Distances, project
from rl4co_like.problems.fields import Floats, Integers, format_number
from rl4co_like.problems.instance import Instance, Solution
from rl4co_like.problems.route_checks import check_fields
from rl4co_like.problems.vehicles import VehicleType

Tour = list[int]
"""A closed tour, without its first node again: of all nodes (tsp, atsp), or of the depot and some (op).
For an shpp, the path from the first node to the last."""
Routes = list[list[int]]
"""Each vehicle's customers, without the depot. With a `fleet`, route k is that of vehicle k: an unused
vehicle has an empty route, which may be left out at the end."""

_NODE_FIELDS = ("coordinates", "demands", "pickups", "time_windows", "service_times", "scores", "penalties")
_FIXED_FLEET_NAME = re.compile(r"[ABEFMP]-n\d+-k(\d{1,4})", re.IGNORECASE)
_ROWS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class RoutingInstance(Instance):
    """A tour, a path or vehicles' routes, with the rules that they must keep.

    Nodes count from 0 in file order. The arrays are read-only copies of those given. A rule that is None does
    not apply.

    Attributes:
        name: What results call the instance.
        problem: `tsp`, `atsp`, `shpp` (a path from the first node to the last), `op`, `cvrp`, `cvrptw`,
            `mtvrp` (any of open routes, backhauls, limits, windows and several depots), `hfvrp` (a mixed
            fleet), `pcvrptw` (optional customers), `pdptw` (pairs), or `vrp` (any rule but pairs).
        coordinates: float64 `[n, 2]` or `[n, 3]`; latitude and longitude under a metric on the globe.
            Under `explicit` they are the file's display data, or None.
        rounding: One of `ROUNDINGS`, applied to each edge.
        demands: int64 `[n]`, 0 at the depot.
        capacity: What one vehicle carries.
        depot: The node at which every route starts and ends; with a `fleet`, that of its first type.
        identifiers: int64 `[n]`, the file's own number for each node: consecutive numbers in any order.
            None means 1 to n.
        metric: One of `METRICS`: how an edge's length follows from `coordinates`, or `explicit`.
        weights: float64 `[n, n]`, from row to column, with a zero diagonal; only under `explicit`.
            Give inf for a missing road.
        labels: A name for each node, if the file has them.
        fixed_edges: int64 `[k, 2]`, edges that the tour must use (tsp; atsp, in that direction).
        vehicles: The most routes allowed; None means any number.
        load_scale: `demands` and `capacity` are the file's values times this, which makes them whole.
        time_windows: float64 `[n, 2]`, the earliest and latest start of service. The depot's bounds every
            departure and return. The latest may be infinite.
        service_times: float64 `[n]`, 0 at the depot; with `time_windows`, zeros if not given.
        speed: Distance for each unit of time.
        scores: float64 `[n]`, earned by a visit; the depot's counts too. Visits are then optional, and
            without `penalties` the objective is the score.
        max_length: The most that one route may measure.
        pickups: int64 `[n]`, loads to take back to the depot (backhauls).
        linehauls_first: Whether a route makes no delivery after a pickup.
        open_routes: Whether routes end at their last customer, whenever the depot closes.
        penalties: float64 `[n]`, the cost, added to the length, of leaving each customer out.
        min_score: With `scores` and `penalties`, the least score to collect (prize collecting).
        max_duration: The most that one route may take, in travel, service and waiting. A vehicle may leave
            late to avoid waiting.
        fleet: The types of vehicle, in place of `capacity`, `depot`, `vehicles`, `max_length` and
            `max_duration`. Vehicles are numbered type by type.
        pairs: int64 `[k, 2]`, each a pickup and its delivery, which one route visits in that order. The load
            is the pickup's entry in `demands`.
        vehicles_first: Whether fewer routes are better, whatever they cost.
        min_max: Whether the objective is the longest duration of a route.
        needs_linehaul: Whether no route may begin with a pickup, as in the classical problem with backhauls.
        missing_weight: What replaces inf in `weights`: more than any solution without such a road measures.
    """

    family = "routes"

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
    pickups: Integers | None = None
    linehauls_first: bool = True
    open_routes: bool = False
    penalties: Floats | None = None
    min_score: float | None = None
    max_duration: float | None = None
    fleet: tuple[VehicleType, ...] | None = None
    pairs: Integers | None = None
    vehicles_first: bool = False
    min_max: bool = False
    needs_linehaul: bool = False
    missing_weight: float | None = None

    def __post_init__(self) -> None:
        check_fields(self)

    @property
    def size(self) -> int:
        """The number of nodes, depot included."""
        nodes = self.coordinates if self.weights is None else self.weights
        assert nodes is not None
        return len(nodes)

    @property
    def maximise(self) -> bool:
        """Whether the objective is the score."""
        return self.scores is not None and self.penalties is None

    @property
    def solution_suffix(self) -> str:
        """`.tour` for TSPLIB's tours, and `.sol` for CVRPLIB's routes and OPLib's tours."""
        return ".sol" if self.has_depot else ".tour"

    @property
    def env_names(self) -> tuple[str, ...]:
        """A tsp is also an atsp, which is more faithful where coordinates only hint at the costs."""
        if self.is_path:
            return self.as_tour().env_names
        if self.coordinates is None:
            return () if self.has_depot else ("atsp",)
        # Such files have few vehicles at each depot, which no policy knows: its start is seldom feasible.
        has_depots = self.fleet is not None and len(self.depots) > 1
        if has_depots and self.time_windows is not None and all(each.count for each in self.vehicle_types):
            return ()
        if self.problem != "tsp":
            return (self.problem,)
        is_flat = self.weights is None and self.coordinates.shape[1] == 2
        return ("tsp", "atsp") if is_flat else ("atsp", "tsp")

    @property
    def has_depot(self) -> bool:
        """False for a tour or a path through all nodes."""
        return self.problem not in ("tsp", "atsp", "shpp")

    @property
    def is_path(self) -> bool:
        """Whether a solution leads from the first node to the last, and not back."""
        return self.problem == "shpp"

    @property
    def has_routes(self) -> bool:
        """Whether a solution is `Routes`, and not a `Tour`."""
        return self.has_depot and self.problem != "op"

    @property
    def visits_all(self) -> bool:
        """Whether no visit is optional."""
        return self.scores is None and self.penalties is None

    @property
    def vehicle_types(self) -> tuple[VehicleType, ...]:
        """The `fleet`, or else the one type that the other fields describe. Each has a `speed`."""
        if self.fleet is not None:
            return tuple(each if each.speed else replace(each, speed=self.speed) for each in self.fleet)
        count = self.vehicles if self.has_routes else 1
        limits = self.max_length, self.max_duration
        return (VehicleType(count, self.capacity, self.depot, 0, 1, *limits, self.speed),)

    @property
    def depots(self) -> Integers:
        """The nodes at which vehicles start, in increasing order."""
        nodes = [self.depot] if self.fleet is None else [each.depot for each in self.fleet]
        return np.unique(np.array(nodes if self.has_depot else [], dtype=np.int64))

    @property
    def vehicle_counts(self) -> list[int]:
        """The number of vehicles of each type. A type without a limit has one for each customer."""
        customers = max(self.size - len(self.depots), 1)
        return [each.count or customers for each in self.vehicle_types]

    @property
    def type_of_vehicle(self) -> Integers:
        """Each vehicle's index in `vehicle_types`, `[vehicles]`."""
        counts = self.vehicle_counts
        return np.repeat(np.arange(len(counts)), counts)

    @property
    def is_plane(self) -> bool:
        """Whether every edge is the rounded straight line between two `coordinates` `[n, 2]`."""
        return self.metric == "euclidean" and self.coordinates is not None and self.coordinates.shape[1] == 2

    @property
    def assumed_routes(self) -> int | None:
        """The k in a name from CVRPLIB's sets A, B, E, F, M and P. Their published values assume k routes."""
        match = _FIXED_FLEET_NAME.fullmatch(self.name)
        return int(match[1]) if match and self.problem == "cvrp" else None

    def conventions(self) -> dict[str, str]:
        """The rounding rule."""
        return {"rounding": self.rounding}

    def rank(self, solution: Solution, cost: float) -> tuple[float, ...]:
        """With `vehicles_first`, the number of routes comes before the cost."""
        rank = super().rank(solution, cost)
        return (sum(len(route) > 0 for route in solution), *rank) if self.vehicles_first else rank

    def solution_fields(self, solution: Solution) -> dict[str, Any]:
        """With a `fleet`, only the routes that are driven, and under `vehicles` the vehicle of each."""
        if self.fleet is None:
            return super().solution_fields(solution)
        used = [vehicle for vehicle, route in enumerate(solution) if len(route)]
        return {"solution": [solution[vehicle] for vehicle in used], "vehicles": used}

    def remark(self, solution: Solution) -> str | None:
        """The number of routes, if it counts before the cost or is not what published values assume."""
        if self.vehicles_first:
            used = sum(map(bool, solution))
            return f"it has {used} route{'s' * (used != 1)}, and fewer count before a lower cost"
        if self.assumed_routes and (used := sum(map(bool, solution))) != self.assumed_routes:
            return f"it has {used} routes, but published values assume {self.assumed_routes}"
        return None

    def describe_size(self) -> str:
        """The size in words."""
        return f"{self.size} nodes"

    def describe_load(self, load: int) -> str:
        """A sum of `demands` in the file's own units."""
        return format_number(load if self.load_scale == 1 else load / self.load_scale)

    def describe_time(self, time: float) -> str:
        """A time of `time_windows` as the file would write it."""
        return format_number(time)

    def file_numbers(self) -> list[int]:
        """The number that the instance file gives each node, `[n]`."""
        return list(range(1, self.size + 1)) if self.identifiers is None else self.identifiers.tolist()

    @cached_property
    def distances(self) -> Distances:
        """Called with two arrays of nodes, it gives the rounded lengths of the edges between them."""
        nodes = self.coordinates if self.weights is None else self.weights
        return Distances.of(np.asarray(nodes), self.metric, self.rounding)

    def travel_times(self, origins: ArrayLike, destinations: ArrayLike) -> Floats:
        """As `distances`, in the units of `time_windows`."""
        return self.distances(origins, destinations) / self.speed

    def matrix(self) -> Floats:
        """All rounded lengths `[n, n]`, from row to column, in a new array."""
        if self.size > MAX_MATRIX_NODES:
            raise InputError(
                f"{self.name}: a distance matrix takes at most {MAX_MATRIX_NODES:,} nodes, not {self.size:,}"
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
            return project(self.distances.values)
        return self.coordinates[:, :2].copy()

    def as_tour(self) -> "RoutingInstance":
        """An shpp as the tsp or atsp whose tours keep the edge from its last node to its first."""
        problem = "tsp" if self.distances.is_symmetric() else "atsp"
        edges = np.array([[self.size - 1, 0]]) if self.size > 2 else None
        return replace(self, problem=problem, fixed_edges=edges, missing_weight=None)

    def to_path(self, tour: Tour) -> Tour:
        """A tour of `as_tour()` as the path from the first node to the last."""
        rest = tour[tour.index(0) + 1 :] + tour[: tour.index(0)]
        path = [0, *(rest[::-1] if rest[:1] == [self.size - 1] else rest)]
        return sorted(path, key=lambda node: node == self.size - 1)  # in case the tour lacks that edge

    def contract(self, firsts: Integers, lasts: Integers) -> "RoutingInstance":
        """The atsp whose node k is a path from `firsts[k]` to `lasts[k]`, without the paths' own lengths."""
        weights = self.distances(lasts[:, None], firsts) * (1 - np.eye(len(firsts)))
        distances = replace(self.distances, values=weights, metric="explicit")
        return self.subset(lasts, problem="atsp", metric="explicit", weights=weights, distances=distances)

    def subset(self, nodes: ArrayLike, **changes: Any) -> "RoutingInstance":
        """The same rules among `nodes`, numbered in that order, of which the first must be any depot.

        Fixed edges, labels and the file's numbers are left out, and so are pairs and vehicle types whose
        nodes are. `changes` replace rules. Nothing is checked.
        """
        nodes, part = np.asarray(nodes), copy.copy(self)
        fields = vars(part)
        fields |= {"depot": 0, "identifiers": None, "labels": None, "fixed_edges": None}
        fields |= {key: fields[key][nodes] for key in _NODE_FIELDS if fields[key] is not None}
        fields["distances"] = self.distances.subset(nodes)
        if self.weights is not None:
            fields["weights"] = part.distances.values
        position = np.full(self.size, -1)
        position[nodes] = np.arange(len(nodes))
        if self.pairs is not None:
            fields["pairs"] = position[self.pairs][(position[self.pairs] >= 0).all(1)]
        if self.fleet is not None:
            kept = [each for each in self.fleet if position[each.depot] >= 0]
            fields["fleet"] = tuple(replace(each, depot=int(position[each.depot])) for each in kept)
        fields |= changes
        return part
