"""The checks by which a `RoutingInstance` refuses bad fields and freezes the others."""

from typing import Any

import numpy as np

from rl4co_like.errors import InputError, require_count, require_flag, require_known
from rl4co_like.limits import MAX_NODES, MAX_VEHICLES
from rl4co_like.problems.distances import METRICS, ROUNDINGS, SPHERICAL
from rl4co_like.problems.fields import (
    SLACK,
    NodeError,
    format_number,
    freeze_amount,
    freeze_array,
    is_list,
    require_positive,
    set_field,
)
from rl4co_like.problems.vehicles import VehicleType
from rl4co_like.problems.windows import reach_faults, window_faults

Unchecked = Any
"""A `RoutingInstance` whose fields may still hold anything."""

_FLAGS = ("open_routes", "needs_linehaul", "vehicles_first", "min_max")
_OF_ONE_TYPE = ("capacity", "vehicles", "max_length", "max_duration")
_DELIVERIES = (
    "demands",
    "pickups",
    "time_windows",
    "service_times",
    "open_routes",
    "needs_linehaul",
    "fleet",
    *_OF_ONE_TYPE,
)
_ALL_RULES = (
    *_DELIVERIES,
    "scores",
    "penalties",
    "min_score",
    "min_max",
    "vehicles_first",
    "pairs",
    "fixed_edges",
)
# The rules that each problem needs, and those that it may have.
_RULES = {
    "tsp": ((), ("fixed_edges",)),
    "atsp": ((), ("fixed_edges",)),
    "shpp": ((), ()),
    "cvrp": (("demands", "capacity"), ("vehicles",)),
    "cvrptw": (("demands", "capacity", "time_windows"), ("vehicles", "service_times")),
    "op": (("scores", "max_length"), ()),
    "mtvrp": ((), _DELIVERIES),
    "hfvrp": (("fleet",), (*_DELIVERIES, "min_max")),
    "pcvrptw": (("penalties",), _DELIVERIES),
    "pdptw": (
        ("pairs",),
        ("demands", "capacity", "vehicles", "time_windows", "service_times", "vehicles_first"),
    ),
    "vrp": ((), (*_DELIVERIES, "scores", "penalties", "min_score", "min_max")),
}


def check_fields(instance: Unchecked) -> None:
    """Raise an `InputError` for the first fault, or a `NodeError` if it lies in one node's entry."""
    _check_rules(instance)
    _check_geometry(instance)
    _check_nodes(instance)
    _check_vehicles(instance)
    if instance.fixed_edges is not None:
        _check_fixed_edges(instance)
    _check_loads(instance)
    if instance.pairs is not None:
        _check_pairs(instance)
    _check_service_times(instance)
    if instance.time_windows is not None:
        _check_windows(instance)
    _check_amounts(instance)


def _check_rules(instance: Unchecked) -> None:
    require_known("routing problem", instance.problem, _RULES)
    require_known("rounding", instance.rounding, ROUNDINGS)
    require_known("metric", instance.metric, METRICS)
    for flag in _FLAGS:
        require_flag(flag, getattr(instance, flag))
    needed, optional = _RULES[instance.problem]
    values = {rule: getattr(instance, rule) for rule in _ALL_RULES}
    given = [rule for rule, value in values.items() if value is not None and value is not False]
    for rule in values:
        if rule in needed and rule not in given:
            raise InputError(f"a {instance.problem} instance needs {rule}")
        if rule in given and rule not in needed + optional:
            raise InputError(f"a {instance.problem} instance has no {rule}")
    for rule in ("scores", "penalties"):
        if "min_score" in given and rule not in given:
            raise InputError(f"an instance with min_score needs {rule}")
        if "min_max" in given and rule in given:
            raise InputError(f"an instance with min_max has no {rule}")
    for rule in _OF_ONE_TYPE:
        if rule in given and "fleet" in given:
            raise InputError(f"an instance with a fleet has no {rule}: each VehicleType has its own")


def _check_geometry(instance: Unchecked) -> None:
    if (instance.metric == "explicit") != (instance.weights is not None):
        raise InputError("weights and the metric 'explicit' go together")
    if instance.weights is not None:
        weights = freeze_array(instance, "weights", "n", "n", minimum=0, finite=False)
        if weights.shape[0] != weights.shape[1] or weights.diagonal().any():
            raise InputError("weights must be a square matrix with a zero diagonal")
        if instance.problem == "tsp" and (weights != weights.T).any():
            raise InputError("the weights of a tsp must be symmetric; those of an atsp need not be")
        if (is_missing := np.isinf(weights)).any():
            # A solution has fewer than 2n legs, so any without a missing road costs less than one such road.
            heavy = float(np.ceil(2 * len(weights) * (weights.max(where=~is_missing, initial=0) + 1)))
            set_field(instance, "weights", np.where(is_missing, heavy, weights))
            set_field(instance, "missing_weight", heavy)
    if instance.weights is None or instance.coordinates is not None:
        nodes = "n" if instance.weights is None else instance.size
        points = freeze_array(instance, "coordinates", nodes, "2 or 3")
        if points.shape[1] not in ((2,) if instance.metric in ("att", *SPHERICAL) else (2, 3)):
            raise InputError(f"coordinates of shape {list(points.shape)} do not suit {instance.metric}")
        if instance.metric == "great_circle":
            for node, axis in np.argwhere(np.abs(points) > [90, 360])[:1]:
                angle = f"{('latitude', 'longitude')[axis]} {format_number(points[node, axis])}"
                raise NodeError("coordinates", node, f"has {angle}, which is not on the globe")
    if not 1 <= instance.size <= MAX_NODES:
        raise InputError(f"an instance must have 1 to {MAX_NODES:,} nodes, not {instance.size:,}")


def _check_nodes(instance: Unchecked) -> None:
    if instance.identifiers is not None:
        identifiers = freeze_array(instance, "identifiers", instance.size, whole=True)
        if (np.diff(np.sort(identifiers)) != 1).any():
            raise InputError("identifiers must be consecutive numbers, each used once")
    if instance.labels is not None:
        if len(instance.labels) != instance.size:
            raise InputError(f"there are {len(instance.labels)} labels for {instance.size} nodes")
        set_field(instance, "labels", tuple(map(str, instance.labels)))


def _check_vehicles(instance: Unchecked) -> None:
    set_field(instance, "speed", require_positive("speed", instance.speed))
    set_field(instance, "depot", require_count("depot", instance.depot, minimum=0))
    for field in ("vehicles", "capacity"):
        if getattr(instance, field) is not None:
            set_field(instance, field, require_count(field, getattr(instance, field)))
    for field in ("max_length", "max_duration"):
        if getattr(instance, field) is not None:
            freeze_amount(instance, field, finite=False)
    if (fleet := instance.fleet) is not None:
        if not is_list(fleet) or not len(fleet) or not all(isinstance(each, VehicleType) for each in fleet):
            raise InputError(f"fleet must be a list of at least one VehicleType, not {fleet!r:.60}")
        if instance.depot not in (0, fleet[0].depot):
            raise InputError("an instance with a fleet has no depot: each VehicleType has its own")
        set_field(instance, "fleet", tuple(fleet))
        set_field(instance, "depot", fleet[0].depot)
    for vehicle in instance.vehicle_types:
        if vehicle.depot >= instance.size:
            raise InputError(f"depot {vehicle.depot} is not one of the nodes 0 to {instance.size - 1}")
    if fleet is not None and (total := sum(instance.vehicle_counts)) > MAX_VEHICLES:
        raise InputError(f"a fleet may have at most {MAX_VEHICLES:,} vehicles, not {total:,}")


def _check_fixed_edges(instance: Unchecked) -> None:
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


def _check_loads(instance: Unchecked) -> None:
    set_field(instance, "load_scale", require_count("load_scale", instance.load_scale))
    types, load = instance.vehicle_types, instance.describe_load
    for field, noun in (("demands", "demand"), ("pickups", "pickup")):
        if getattr(instance, field) is None:
            continue
        if any(vehicle.capacity is None for vehicle in types):
            raise InputError(f"an instance with {field} needs capacity")
        capacity = max(vehicle.capacity for vehicle in types)
        loads = freeze_array(instance, field, instance.size, whole=True)
        for depot in instance.depots[loads[instance.depots] != 0][:1]:
            raise NodeError(field, depot, f"is the depot, so its {noun} must be 0, not {load(loads[depot])}")
        for node in np.flatnonzero((loads < 0) | (loads > capacity))[:1]:
            bound = "below 0" if loads[node] < 0 else f"above the capacity {load(capacity)}"
            raise NodeError(field, node, f"has {noun} {load(loads[node])}, {bound}")
        if instance.visits_all and instance.pairs is None and all(vehicle.count for vehicle in types):
            total, room = sum(loads.tolist()), sum(vehicle.count * vehicle.capacity for vehicle in types)
            if total > room:
                size = f"capacity {load(capacity)}" if len(types) == 1 else f"room for {load(room)} in all"
                raise InputError(
                    f"the {field} add up to {load(total)}, more than a fleet of "
                    f"{sum(instance.vehicle_counts)} with {size} can carry"
                )


def _check_pairs(instance: Unchecked) -> None:
    pairs = freeze_array(instance, "pairs", "k", 2, whole=True, minimum=0)
    if (pairs >= instance.size).any():
        raise InputError(f"pairs must join the nodes 0 to {instance.size - 1}")
    counts = np.bincount(pairs.ravel(), minlength=instance.size)
    if counts[instance.depot]:
        raise NodeError("pairs", instance.depot, "is the depot, so it cannot be in a pair")
    counts[instance.depot] = 1
    for node in np.flatnonzero(counts != 1)[:1]:
        raise NodeError("pairs", node, f"must be in one pair, not in {counts[node]}")
    if instance.demands is not None:
        for node in pairs[instance.demands[pairs[:, 1]] != 0, 1][:1]:
            raise NodeError(
                "demands", node, "is a delivery, so its demand must be 0: the pickup has the load"
            )


def _check_service_times(instance: Unchecked) -> None:
    if instance.service_times is None:
        if instance.time_windows is None:
            return
        set_field(instance, "service_times", np.zeros(instance.size))
    service = freeze_array(instance, "service_times", instance.size)
    for node in np.flatnonzero(service < 0)[:1]:
        raise NodeError("service_times", node, f"has service time {format_number(service[node])}, below 0")
    for depot in instance.depots[service[instance.depots] != 0][:1]:
        cause = f"is the depot, so its service time must be 0, not {format_number(service[depot])}"
        raise NodeError("service_times", depot, cause)


def _check_windows(instance: Unchecked) -> None:
    size, depot, service, number = (
        instance.size,
        instance.depot,
        instance.service_times,
        instance.describe_time,
    )
    opens, closes = freeze_array(instance, "time_windows", size, 2, finite=False).T
    nodes, faults = np.arange(size), window_faults(opens, closes)
    arrivals = opens[depot] + instance.travel_times(depot, nodes)
    if instance.problem == "cvrptw":  # Elsewhere a visit may be optional, or suit another vehicle.
        deadlines = closes * (1 + SLACK)
        latest_starts = deadlines[depot] - service - instance.travel_times(nodes, depot)
        faults |= reach_faults(opens, deadlines, arrivals, latest_starts)
    for cause, where in faults.items():
        for node in np.flatnonzero(where)[:1]:
            window = f"{number(opens[node])} to {number(closes[node])}"
            times = f"first arrival {number(arrivals[node])}, depot closes {number(closes[depot])}"
            raise NodeError("time_windows", node, f"has the time window {window}, which {cause} ({times})")


def _check_amounts(instance: Unchecked) -> None:
    for field in ("scores", "penalties"):
        if getattr(instance, field) is not None:
            freeze_array(instance, field, instance.size, minimum=0)
    if instance.min_score is not None:
        freeze_amount(instance, "min_score", finite=False)
    total = 0 if instance.scores is None else instance.scores.sum()
    if instance.min_score and instance.min_score > total * (1 + SLACK):
        raise InputError(f"min_score is {instance.min_score:g}, but all scores add up to {total:g}")
