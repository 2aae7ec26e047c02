"""The rules of the routing problems."""

import math
from collections import Counter
from fractions import Fraction
from itertools import pairwise
from reprlib import repr as brief
from typing import Any, NamedTuple

import numpy as np

from rl4co_like.problems.fields import SLACK, Floats, format_number, is_integer, is_list, is_whole
from rl4co_like.problems.instance import Verdict
from rl4co_like.problems.routing import Routes, RoutingInstance, Tour
from rl4co_like.problems.vehicles import VehicleType


class _Route(NamedTuple):
    """A route that is not empty. `walk` has every node at which the vehicle is, from its departure."""

    number: int
    vehicle: VehicleType
    visits: Tour
    walk: Tour


def verify_routes(instance: RoutingInstance, solution: Any) -> Verdict:
    """Judge a tour (tsp, atsp, op), a path (shpp), or routes without their depots."""
    given = solution if instance.has_routes and is_list(solution) else [solution]
    if violation := _unknown_node(instance, given) or _unknown_vehicle(instance, given):
        return Verdict(None, violation)
    routes = _assign(instance, [[int(node) for node in route] for route in given])
    visited = set(instance.depots.tolist() if instance.has_routes else ())
    visited = visited.union(*(route.visits for route in routes))
    score = 0 if instance.scores is None else _sum(instance.scores[sorted(visited)])
    violation = (
        _wrong_visits(instance, routes)
        or _wrong_ends(instance, routes)
        or _missing_edge(instance, routes)
        or _missing_road(instance, routes)
        or _too_many_routes(instance, routes)
        or _broken_pair(instance, routes)
        or _overload(instance, routes)
        or _too_long(instance, routes)
        or _lateness(instance, routes)
    )
    if not violation and instance.min_score and score * (1 + SLACK) < instance.min_score:
        violation = f"the score {format_number(score)} is below min_score {format_number(instance.min_score)}"
    return Verdict(score if instance.maximise else _cost(instance, routes, sorted(visited)), violation)


def _assign(instance: RoutingInstance, routes: Routes) -> list[_Route]:
    types = instance.vehicle_types
    kinds = [0] * len(routes) if instance.fleet is None else instance.type_of_vehicle.tolist()
    is_open = instance.open_routes or instance.is_path
    assigned = []
    for number, (visits, kind) in enumerate(zip(routes, kinds, strict=False), start=1):
        if visits:
            walk = [types[kind].depot, *visits] if instance.has_routes else visits
            assigned.append(_Route(number, types[kind], visits, walk if is_open else walk + walk[:1]))
    return assigned


def _cost(instance: RoutingInstance, routes: list[_Route], visited: list[int]) -> float:
    if instance.min_max:
        return float(max((_follow_clock(instance, route)[0] for route in routes), default=0))
    by_unit_cost: dict[float, list[_Route]] = {1: []}
    for route in routes:
        by_unit_cost.setdefault(route.vehicle.unit_cost, []).append(route)
    total = sum(_decimal(unit) * _decimal(_length(instance, alike)) for unit, alike in by_unit_cost.items())
    total += _decimal(_sum(np.array([route.vehicle.fixed_cost for route in routes])))
    if instance.penalties is not None:
        total += _decimal(_sum(np.delete(instance.penalties, visited)))
    return int(total) if total.denominator == 1 and isinstance(_length(instance, []), int) else float(total)


def _length(instance: RoutingInstance, routes: list[_Route]) -> float:
    edges = [edge for route in routes for edge in pairwise(route.walk)]
    return instance.distances.total(*np.array(edges, dtype=np.int64).reshape(-1, 2).T)


def _sum(amounts: Floats) -> float:
    return sum(map(int, amounts.tolist())) if is_whole(amounts) else math.fsum(amounts.tolist())


def _unknown_node(instance: RoutingInstance, routes: Any) -> str | None:
    size = instance.size
    for route in routes:
        if not is_list(route):
            return f"expected a list of nodes, not {brief(route)}"
        for node in route:
            if not is_integer(node) or not 0 <= node < size:
                shown = node if is_integer(node) else brief(node)
                return f"node {shown} does not exist: counting from 0, the last is {size - 1}"
    return None


def _unknown_vehicle(instance: RoutingInstance, routes: Any) -> str | None:
    if instance.fleet is None:
        return None
    count = sum(instance.vehicle_counts)
    last = max((number for number, route in enumerate(routes, start=1) if len(route)), default=0)
    return f"route #{last} has no vehicle: the fleet has {count}" if last > count else None


def _wrong_visits(instance: RoutingInstance, routes: list[_Route]) -> str | None:
    visits = Counter(node for route in routes for node in route.visits)
    depots = set(instance.depots.tolist() if instance.has_routes else ())
    for depot in sorted(depots & visits.keys()):
        return f"{_describe(instance, depot)} is the depot, which routes must leave out"
    for node, count in visits.items():
        if count > 1:
            return f"{_describe(instance, node)} is visited {count} times"
    if not instance.visits_all:
        missed = not depots and not visits[instance.depot]
        return f"the tour leaves out the depot, {_describe(instance, instance.depot)}" if missed else None
    for node in range(instance.size):
        if node not in depots and not visits[node]:
            return f"{_describe(instance, node)} is never visited"
    return None


def _wrong_ends(instance: RoutingInstance, routes: list[_Route]) -> str | None:
    if not instance.is_path:
        return None
    path = routes[0].visits
    for verb, node, expected in (("begins", path[0], 0), ("ends", path[-1], instance.size - 1)):
        if node != expected:
            return f"the path {verb} at {_describe(instance, node)}, not at {_describe(instance, expected)}"
    return None


def _missing_edge(instance: RoutingInstance, routes: list[_Route]) -> str | None:
    if instance.fixed_edges is None:
        return None
    following = dict(pairwise(routes[0].walk))
    for first, second in instance.fixed_edges.tolist():
        if following[first] != second and (instance.problem == "atsp" or following[second] != first):
            ends = f"from {_describe(instance, first)} to {_describe(instance, second)}"
            return f"the tour does not use the fixed edge {ends}"
    return None


def _missing_road(instance: RoutingInstance, routes: list[_Route]) -> str | None:
    if instance.weights is None or instance.missing_weight is None:
        return None
    for first, second in (edge for route in routes for edge in pairwise(route.walk)):
        if instance.weights[first, second] >= instance.missing_weight:
            return f"there is no road from {_describe(instance, first)} to {_describe(instance, second)}"
    return None


def _too_many_routes(instance: RoutingInstance, routes: list[_Route]) -> str | None:
    if instance.vehicles is None or len(routes) <= instance.vehicles:
        return None
    return f"{len(routes)} routes exceed the fleet of {instance.vehicles}"


def _broken_pair(instance: RoutingInstance, routes: list[_Route]) -> str | None:
    if instance.pairs is None:
        return None
    places = {node: (route.number, index) for route in routes for index, node in enumerate(route.visits)}
    for pickup, delivery in instance.pairs.tolist():
        (number, _), (other, _) = places[pickup], places[delivery]
        if number != other or places[delivery] < places[pickup]:
            fault = "before its pickup" if number == other else f"but route #{number} has its pickup"
            ends = f"{_describe(instance, delivery)} {fault}, {_describe(instance, pickup)}"
            return f"route #{other} delivers to {ends}"
    return None


def _overload(instance: RoutingInstance, routes: list[_Route]) -> str | None:
    # Python's integers cannot overflow.
    demands, pickups = (
        [0] * instance.size if loads is None else loads.tolist()
        for loads in (instance.demands, instance.pickups)
    )
    if instance.pairs is not None:  # Nothing leaves the depot, and a delivery takes back its pickup's load.
        demands, pickups = pickups, demands
        for pickup, delivery in instance.pairs.tolist():
            pickups[delivery] = -pickups[pickup]
    for number, vehicle, visits, _ in routes:
        if (capacity := vehicle.capacity) is None:
            continue
        if instance.needs_linehaul and pickups[visits[0]] and not demands[visits[0]]:
            return f"route #{number} begins with a pickup, at {_describe(instance, visits[0])}"
        total, delivered, collected = sum(demands[node] for node in visits), 0, 0
        for node in visits:
            if demands[node] and collected and instance.linehauls_first:
                return f"route #{number} delivers to {_describe(instance, node)} after a pickup"
            delivered, collected = delivered + demands[node], collected + pickups[node]
            # Too many deliveries are blamed on the first that does not fit.
            load = total - delivered + collected if total <= capacity else delivered
            if load > capacity:
                return (
                    f"route #{number} exceeds the capacity {instance.describe_load(capacity)}: "
                    f"its load reaches {instance.describe_load(load)} at {_describe(instance, node)}"
                )
    return None


def _too_long(instance: RoutingInstance, routes: list[_Route]) -> str | None:
    for route in routes:
        if (limit := route.vehicle.max_length) is None:
            continue
        if (length := _length(instance, [route])) > limit * (1 + SLACK * (instance.rounding == "exact")):
            subject = f"route #{route.number}" if instance.has_routes else "the tour"
            return f"{subject}'s length {format_number(length)} exceeds the limit {format_number(limit)}"
    return None


def _lateness(instance: RoutingInstance, routes: list[_Route]) -> str | None:
    for route in routes:
        is_timed = instance.time_windows is not None or route.vehicle.max_duration is not None
        if is_timed and (violation := _follow_clock(instance, route)[1]):
            return violation
    return None


def _follow_clock(instance: RoutingInstance, route: _Route) -> tuple[Fraction | float, str | None]:
    """The route's least duration and its first fault of time. In ratios, tenths add up without error."""
    windows, service, walk = instance.time_windows, instance.service_times, route.walk
    speed, violation = _decimal(route.vehicle.speed or instance.speed), None
    slack = 0 if instance.rounding != "exact" and speed == 1 else _decimal(SLACK)
    first_departure = time = 0 if windows is None else _decimal(windows[walk[0], 0])
    busy, last_departure = Fraction(0), math.inf
    for node, leg in zip(walk[1:], instance.distances(walk[:-1], walk[1:]), strict=True):
        opens, closes = (0, math.inf) if windows is None else map(_decimal, windows[node])
        travel, stay = _decimal(leg) / speed, 0 if service is None else _decimal(service[node])
        time, busy = time + travel, busy + travel
        if not violation and time > closes * (1 + slack):
            event = "returns to the depot" if node == walk[0] else f"reaches {_describe(instance, node)}"
            violation = (
                f"route #{route.number} {event} at time {instance.describe_time(time)}, "
                f"after its time window closes at {instance.describe_time(closes)}"
            )
        last_departure = min(last_departure, closes - busy)
        time, busy = max(time, opens) + stay, busy + stay
    # Leaving later saves waiting, until no waiting is left or a window would be missed.
    duration, limit = max(busy, time - max(last_departure, first_departure)), route.vehicle.max_duration
    if not violation and limit is not None and duration > _decimal(limit) + slack * time:
        excess = f"{format_number(duration)} exceeds the limit {format_number(limit)}"
        violation = f"route #{route.number}'s duration {excess}"
    return duration, violation


def _decimal(value: float) -> Any:
    """The decimal number that a float was read from."""
    if isinstance(value, int):
        return Fraction(value)
    return Fraction(repr(float(value))) if math.isfinite(value) else value


def _describe(instance: RoutingInstance, node: int) -> str:
    if instance.labels and instance.labels[node]:
        return f"node {node} ({instance.labels[node]!r})"
    return f"node {node} (number {instance.file_numbers()[node]} in the instance file)"
