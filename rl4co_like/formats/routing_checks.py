"""The checks by which a `RoutingInstance` refuses malformed fields, and instances with no solution."""

from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from rl4co_like.errors import InputError, require_count, require_known
from rl4co_like.formats.fields import NodeError, format_number, freeze_array, set_field
from rl4co_like.formats.metrics import LENGTHS, METRICS
from rl4co_like.formats.rounding import ROUNDINGS
from rl4co_like.limits import LARGEST_NUMBER, MOST_NODES

if TYPE_CHECKING:
    from rl4co_like.formats.routing import RoutingInstance

# The fields that each problem needs, and those that it may have.
_FIELDS = {
    "tsp": ((), ("fixed_edges",)),
    "atsp": ((), ("fixed_edges",)),
    "cvrp": (("demands", "capacity"), ("vehicles",)),
    "cvrptw": (("demands", "capacity", "time_windows"), ("vehicles", "service_times")),
    "op": (("scores", "max_length"), ()),
}
ROUTING_PROBLEMS = tuple(_FIELDS)
SLACK = 1e-12
"""The share by which a sum of unrounded lengths may pass its bound: float64 cannot tell less apart."""


def check_routing(instance: "RoutingInstance") -> None:
    """Check every field, and replace each array with a read-only copy."""
    require_known("routing problem", instance.problem, ROUTING_PROBLEMS)
    require_known("rounding", instance.rounding, ROUNDINGS)
    require_known("metric", instance.metric, METRICS)
    needed, optional = _FIELDS[instance.problem]
    for field in dict.fromkeys(field for groups in _FIELDS.values() for group in groups for field in group):
        given = getattr(instance, field) is not None
        if field in needed and not given:
            raise InputError(f"a {instance.problem} instance needs {field}")
        if given and field not in needed + optional:
            raise InputError(f"a {instance.problem} instance has no {field}")
    _check_geometry(instance)
    _check_nodes(instance)
    if instance.fixed_edges is not None:
        _check_fixed_edges(instance)
    if instance.demands is not None:
        _check_loads(instance)
    if instance.time_windows is not None:
        _check_times(instance)
    if instance.scores is not None:
        freeze_array(instance, "scores", instance.size, minimum=0)
        set_field(instance, "max_length", float(freeze_array(instance, "max_length", minimum=0)))


def require_positive(name: str, value: object) -> float:
    """Return `value` if it is a number above 0, and not so small that a division by it could overflow."""
    if isinstance(value, bool) or not isinstance(value, Real) or value < 1e-9 or not value <= LARGEST_NUMBER:
        raise InputError(f"{name} must be a finite number above 0, not {value!r}")
    return float(value)


def _check_geometry(instance: "RoutingInstance") -> None:
    if (instance.metric in LENGTHS) == (instance.weights is not None):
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
    if not 1 <= instance.size <= MOST_NODES:
        raise InputError(f"an instance must have 1 to {MOST_NODES:,} nodes, not {instance.size:,}")


def _check_nodes(instance: "RoutingInstance") -> None:
    set_field(instance, "depot", require_count("depot", instance.depot, minimum=0))
    if instance.depot >= instance.size:
        raise InputError(f"depot {instance.depot} is not one of the nodes 0 to {instance.size - 1}")
    if instance.identifiers is not None:
        identifiers = freeze_array(instance, "identifiers", instance.size, whole=True)
        if (np.diff(np.sort(identifiers)) != 1).any():
            raise InputError("identifiers must be consecutive numbers, each used once")
    if instance.labels is not None:
        if len(instance.labels) != instance.size:
            raise InputError(f"there are {len(instance.labels)} labels for {instance.size} nodes")
        set_field(instance, "labels", tuple(map(str, instance.labels)))


def _check_fixed_edges(instance: "RoutingInstance") -> None:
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


def _check_loads(instance: "RoutingInstance") -> None:
    capacity = require_count("capacity", instance.capacity)
    set_field(instance, "capacity", capacity)
    set_field(instance, "load_scale", require_count("load_scale", instance.load_scale))
    demands = freeze_array(instance, "demands", instance.size, whole=True)
    load = instance.describe_load
    if demand := demands[instance.depot]:
        raise NodeError(
            "demands", instance.depot, f"is the depot, so its demand must be 0, not {load(demand)}"
        )
    for node in np.flatnonzero((demands < 0) | (demands > capacity))[:1]:
        bound = "below 0" if demands[node] < 0 else f"above the capacity {load(capacity)}"
        raise NodeError("demands", node, f"has demand {load(demands[node])}, {bound}")
    if instance.vehicles is not None:
        vehicles = require_count("vehicles", instance.vehicles)
        set_field(instance, "vehicles", vehicles)
        if (total := sum(demands.tolist())) > vehicles * capacity:
            raise InputError(
                f"the demands add up to {load(total)}, more than a fleet of {vehicles} "
                f"with capacity {load(capacity)} can carry"
            )


def _check_times(instance: "RoutingInstance") -> None:
    size, depot, number = instance.size, instance.depot, format_number
    set_field(instance, "speed", require_positive("speed", instance.speed))
    if instance.service_times is None:
        set_field(instance, "service_times", np.zeros(size))
    service = freeze_array(instance, "service_times", size)
    opens, closes = freeze_array(instance, "time_windows", size, 2).T
    for node in np.flatnonzero(service < 0)[:1]:
        raise NodeError("service_times", node, f"has service time {number(service[node])}, below 0")
    if service[depot]:
        cause = f"is the depot, so its service time must be 0, not {number(service[depot])}"
        raise NodeError("service_times", depot, cause)
    for node in np.flatnonzero((opens < 0) | (opens > closes))[:1]:
        cause = "opens before time 0" if opens[node] < 0 else "closes before it opens"
        window = f"{number(opens[node])} to {number(closes[node])}"
        raise NodeError("time_windows", node, f"has the time window {window}, which {cause}")

    nodes = np.arange(size)
    arrivals = opens[depot] + instance.travel_times(depot, nodes)
    for node in np.flatnonzero(arrivals > closes * (1 + SLACK))[:1]:
        cause = f"closes at {number(closes[node])}, but cannot be reached before {number(arrivals[node])}"
        raise NodeError("time_windows", node, cause)
    returns = np.maximum(arrivals, opens) + service + instance.travel_times(nodes, depot)
    for node in np.flatnonzero(returns > closes[depot] * (1 + SLACK))[:1]:
        cause = f"keeps a vehicle out until {number(returns[node])}, but the depot closes at"
        raise NodeError("time_windows", node, f"{cause} {number(closes[depot])}")
