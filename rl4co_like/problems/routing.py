"""One routing instance in its file's own units, and the checks by which it refuses bad fields."""

import copy
import re
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rl4co_like.errors import InputError, require_count, require_flag, require_known
from rl4co_like.limits import MAX_MATRIX_NODES, MAX_NODES
from rl4co_like.problems.distances import METRICS, ROUNDINGS, SPHERICAL, Distances, project
from rl4co_like.problems.fields import (
    Floats,
    Integers,
    NodeError,
    format_number,
    freeze_array,
    require_positive,
    set_field,
)
from rl4co_like.problems.instance import Instance, Solution
from rl4co_like.problems.windows import reach_faults, window_faults

Tour = list[int]
"""A closed tour, without its first node again: of all nodes (tsp, atsp), or of the depot and some (op)."""
Routes = list[list[int]]
"""Each vehicle's customers, without the depot (cvrp, cvrptw, vrp)."""

SLACK = 1e-12
"""The share by which a sum of unrounded lengths may pass its bound: float64 cannot tell less apart."""
_NODE_RULES = ("demands", "pickups", "time_windows", "service_times", "scores", "penalties")
_VEHICLE_RULES = ("capacity", "vehicles", "max_length", "min_score", "open_routes")
# The rules that each problem needs, and those that it may have.
_RULES = {
    "tsp": ((), ("fixed_edges",)),
    "atsp": ((), ("fixed_edges",)),
    "cvrp": (("demands", "capacity"), ("vehicles",)),
    "cvrptw": (("demands", "capacity", "time_windows"), ("vehicles", "service_times")),
    "op": (("scores", "max_length"), ()),
    "vrp": ((), _NODE_RULES + _VEHICLE_RULES),
}
_FIXED_FLEET_NAME = re.compile(r"[ABEFMP]-n\d+-k(\d{1,4})", re.IGNORECASE)
_ROWS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class RoutingInstance(Instance):
    """A tsp, atsp, cvrp, cvrptw or op, or a vrp: one depot and any of the vehicles' and customers' rules.

    Nodes count from 0 in file order. The arrays are read-only copies of those given. A rule that is None does
    not apply.

    Attributes:
        name: What results call the instance.
        problem: One of those six names.
        coordinates: float64 `[n, 2]` or `[n, 3]`; latitude and longitude under `geo` and `great_circle`.
            Under `explicit` they are the file's display data, or None.
        rounding: One of `ROUNDINGS`, applied to each edge.
        demands: int64 `[n]`, 0 at the depot.
        capacity: What one vehicle carries.
        depot: The node at which every route starts and ends.
        identifiers: int64 `[n]`, the file's own number for each node: consecutive numbers in any order.
            None means 1 to n.
        metric: One of `METRICS`: how an edge's length follows from `coordinates`, or `explicit`.
        weights: float64 `[n, n]`, from row to column, with a zero diagonal; only under `explicit`.
        labels: A name for each node, if the file has them.
        fixed_edges: int64 `[k, 2]`, edges that the tour must use (tsp; atsp, in that direction).
        vehicles: The most routes allowed; None means any number.
        load_scale: `demands` and `capacity` are the file's values times this, which makes them whole.
        time_windows: float64 `[n, 2]`, the earliest and latest start of service. The depot's bounds every
            departure and return. The latest may be infinite.
        service_times: float64 `[n]`, 0 at the depot; zeros if not given.
        speed: Distance for each unit of time.
        scores: float64 `[n]`, earned by a visit; the depot's counts too. Visits are then optional, and
            without `penalties` the objective is the score.
        max_length: The most that one route may measure.
        pickups: int64 `[n]`, loads to take back to the depot (backhauls).
        linehauls_first: Whether a route makes no delivery after a pickup.
        open_routes: Whether routes end at their last customer, whenever the depot closes.
        penalties: float64 `[n]`, the cost, added to the length, of leaving each customer out.
        min_score: With `scores` and `penalties`, the least score to collect (prize collecting).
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

    def __post_init__(self) -> None:
        _check_rules(self)
        _check_geometry(self)
        _check_nodes(self)
        if self.fixed_edges is not None:
            _check_fixed_edges(self)
        if self.capacity is not None:
            _check_loads(self)
        if self.time_windows is not None:
            _check_times(self)
        _check_amounts(self)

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
        if self.coordinates is None:
            return () if self.has_depot else ("atsp",)
        if self.problem != "tsp":
            return (self.problem,)
        is_flat = self.weights is None and self.coordinates.shape[1] == 2
        return ("tsp", "atsp") if is_flat else ("atsp", "tsp")

    @property
    def has_depot(self) -> bool:
        """False for a tour through all nodes."""
        return self.problem not in ("tsp", "atsp")

    @property
    def has_routes(self) -> bool:
        """Whether a solution is `Routes`, and not a `Tour`."""
        return self.has_depot and self.problem != "op"

    @property
    def visits_all(self) -> bool:
        """Whether no visit is optional."""
        return self.scores is None and self.penalties is None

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

    def remark(self, solution: Solution) -> str | None:
        """The number of routes, if it is not the one that published values assume."""
        if self.assumed_routes and (used := sum(map(bool, solution))) != self.assumed_routes:
            return f"it has {used} routes, but published values assume {self.assumed_routes}"
        return None

    def describe_size(self) -> str:
        """The size in words."""
        return f"{self.size} nodes"

    def describe_load(self, load: int) -> str:
        """A sum of `demands` in the file's own units."""
        return format_number(load if self.load_scale == 1 else load / self.load_scale)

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

    def subset(self, nodes: ArrayLike, **changes: Any) -> "RoutingInstance":
        """The same rules among `nodes`, numbered in that order, of which the first must be any depot.

        Fixed edges, labels and the file's numbers are left out. `changes` replace rules. Nothing is checked.
        """
        nodes, part = np.asarray(nodes), copy.copy(self)
        fields = vars(part)
        fields |= {"depot": 0, "identifiers": None, "labels": None, "fixed_edges": None}
        fields |= {
            key: fields[key][nodes] for key in ("coordinates", *_NODE_RULES) if fields[key] is not None
        }
        fields["distances"] = self.distances.subset(nodes)
        if self.weights is not None:
            fields["weights"] = part.distances.values
        fields |= changes
        return part


def _check_rules(instance: RoutingInstance) -> None:
    require_known("routing problem", instance.problem, _RULES)
    require_known("rounding", instance.rounding, ROUNDINGS)
    require_known("metric", instance.metric, METRICS)
    require_flag("open_routes", instance.open_routes)
    needed, optional = _RULES[instance.problem]
    values = {rule: getattr(instance, rule) for rule in (*_NODE_RULES, *_VEHICLE_RULES, "fixed_edges")}
    given = [rule for rule, value in values.items() if value is not None and value is not False]
    for rule in values:
        if rule in needed and rule not in given:
            raise InputError(f"a {instance.problem} instance needs {rule}")
        if rule in given and rule not in needed + optional:
            raise InputError(f"a {instance.problem} instance has no {rule}")
    pairs = (
        ("demands", "capacity"),
        ("pickups", "capacity"),
        ("min_score", "scores"),
        ("min_score", "penalties"),
    )
    for rule, other in pairs:
        if rule in given and other not in given:
            raise InputError(f"an instance with {rule} needs {other}")


def _check_geometry(instance: RoutingInstance) -> None:
    if (instance.metric == "explicit") != (instance.weights is not None):
        raise InputError("weights and the metric 'explicit' go together")
    if instance.weights is not None:
        weights = freeze_array(instance, "weights", "n", "n", minimum=0)
        if weights.shape[0] != weights.shape[1] or weights.diagonal().any():
            raise InputError("weights must be a square matrix with a zero diagonal")
        if instance.problem == "tsp" and (weights != weights.T).any():
            raise InputError("the weights of a tsp must be symmetric; those of an atsp need not be")
    if instance.weights is None or instance.coordinates is not None:
        nodes = "n" if instance.weights is None else instance.size
        points = freeze_array(instance, "coordinates", nodes, "2 or 3")
        if points.shape[1] not in ((2,) if instance.metric in ("att", "geo", "great_circle") else (2, 3)):
            raise InputError(f"coordinates of shape {list(points.shape)} do not suit {instance.metric}")
        if instance.metric == "great_circle":
            for node, axis in np.argwhere(np.abs(points) > [90, 360])[:1]:
                angle = f"{('latitude', 'longitude')[axis]} {format_number(points[node, axis])}"
                raise NodeError("coordinates", node, f"has {angle}, which is not on the globe")
    if not 1 <= instance.size <= MAX_NODES:
        raise InputError(f"an instance must have 1 to {MAX_NODES:,} nodes, not {instance.size:,}")


def _check_nodes(instance: RoutingInstance) -> None:
    set_field(instance, "depot", require_count("depot", instance.depot, minimum=0))
    if instance.depot >= instance.size:
        raise InputError(f"depot {instance.depot} is not one of the nodes 0 to {instance.size - 1}")
    if instance.vehicles is not None:
        set_field(instance, "vehicles", require_count("vehicles", instance.vehicles))
    if instance.identifiers is not None:
        identifiers = freeze_array(instance, "identifiers", instance.size, whole=True)
        if (np.diff(np.sort(identifiers)) != 1).any():
            raise InputError("identifiers must be consecutive numbers, each used once")
    if instance.labels is not None:
        if len(instance.labels) != instance.size:
            raise InputError(f"there are {len(instance.labels)} labels for {instance.size} nodes")
        set_field(instance, "labels", tuple(map(str, instance.labels)))


def _check_fixed_edges(instance: RoutingInstance) -> None:
    edges = freeze_array(instance, "fixed_edges", "k", 2, whole=True, minimum=0)
    if (edges >= instance.size).any():
        raise InputError(f"fixed_edges must join the nodes 0 to {instance.size - 1}")
    sides = [(edges[:, 0], 1), (edges[:, 1], 1)] if instance.problem == "atsp" else [(edges.ravel(), 2)]
    for nodes, most in sides:
        for node in np.flatnonzero(np.bincount(nodes) > most)[:1]:
            raise NodeError("fixed_edges", node, "has more fixed edges than a tour can use")
    other_end = list(range(instance.size))  # of the path that ends at each node
    for count, (first, second) in enumerate(edges.tolist(), start=1):
        start, end = other_end[first], other_end[second]
        if start == second and count < instance.size:
            raise NodeError("fixed_edges", first, "is on a cycle of fixed edges that leaves out other nodes")
        other_end[start], other_end[end] = end, start


def _check_loads(instance: RoutingInstance) -> None:
    capacity, load = require_count("capacity", instance.capacity), instance.describe_load
    set_field(instance, "capacity", capacity)
    set_field(instance, "load_scale", require_count("load_scale", instance.load_scale))
    for field, noun in (("demands", "demand"), ("pickups", "pickup")):
        if getattr(instance, field) is None:
            continue
        loads = freeze_array(instance, field, instance.size, whole=True)
        if amount := loads[instance.depot]:
            raise NodeError(
                field, instance.depot, f"is the depot, so its {noun} must be 0, not {load(amount)}"
            )
        for node in np.flatnonzero((loads < 0) | (loads > capacity))[:1]:
            bound = "below 0" if loads[node] < 0 else f"above the capacity {load(capacity)}"
            raise NodeError(field, node, f"has {noun} {load(loads[node])}, {bound}")
        total, vehicles = sum(loads.tolist()), instance.vehicles
        if vehicles is not None and instance.visits_all and total > vehicles * capacity:
            raise InputError(
                f"the {field} add up to {load(total)}, more than a fleet of {vehicles} "
                f"with capacity {load(capacity)} can carry"
            )


def _check_times(instance: RoutingInstance) -> None:
    size, depot, number = instance.size, instance.depot, format_number
    set_field(instance, "speed", require_positive("speed", instance.speed))
    if instance.service_times is None:
        set_field(instance, "service_times", np.zeros(size))
    service = freeze_array(instance, "service_times", size)
    opens, closes = freeze_array(instance, "time_windows", size, 2, finite=False).T
    for node in np.flatnonzero(service < 0)[:1]:
        raise NodeError("service_times", node, f"has service time {number(service[node])}, below 0")
    if service[depot]:
        cause = f"is the depot, so its service time must be 0, not {number(service[depot])}"
        raise NodeError("service_times", depot, cause)

    nodes, faults = np.arange(size), window_faults(opens, closes)
    arrivals = opens[depot] + instance.travel_times(depot, nodes)
    if instance.problem != "vrp":  # There a visit may be optional, and the search says if none is feasible.
        deadlines = closes * (1 + SLACK)
        latest_starts = deadlines[depot] - service - instance.travel_times(nodes, depot)
        faults |= reach_faults(opens, deadlines, arrivals, latest_starts)
    for cause, where in faults.items():
        for node in np.flatnonzero(where)[:1]:
            window = f"{number(opens[node])} to {number(closes[node])}"
            times = f"first arrival {number(arrivals[node])}, depot closes {number(closes[depot])}"
            raise NodeError("time_windows", node, f"has the time window {window}, which {cause} ({times})")


def _check_amounts(instance: RoutingInstance) -> None:
    for field in ("scores", "penalties", "service_times"):
        if getattr(instance, field) is not None:
            freeze_array(instance, field, instance.size, minimum=0)
    for field in ("max_length", "min_score"):
        if getattr(instance, field) is not None:
            set_field(instance, field, float(freeze_array(instance, field, minimum=0, finite=False)))
    total = 0 if instance.scores is None else instance.scores.sum()
    if instance.min_score and instance.min_score > total * (1 + SLACK):
        raise InputError(f"min_score is {instance.min_score:g}, but all scores add up to {total:g}")
