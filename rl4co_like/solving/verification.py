"""Checking and costing a solution from the instance alone. It shares no code with any env or solver."""

from collections import Counter
from dataclasses import dataclass
from numbers import Integral
from typing import cast

import numpy as np

from rl4co_like.formats import Routes, RoutingInstance, Solution, Tour
from rl4co_like.formats.rounding import add_lengths


@dataclass(frozen=True)
class Verdict:
    """What the verifier found.

    Attributes:
        cost: The length under the instance's rounding rule; None if the solution names no real nodes.
        violation: The first broken rule and its node, in one line; None if every rule holds.
    """

    cost: float | None
    violation: str | None = None

    @property
    def feasible(self) -> bool:
        """Whether every rule holds."""
        return self.violation is None


def verify(instance: RoutingInstance, solution: Solution) -> Verdict:
    """Judge a tour (TSP) or routes without the depot (CVRP), with nodes from 0 in file order."""
    if instance.problem == "tsp":
        routes, start = [cast(Tour, solution)], []
    else:
        routes, start = cast(Routes, solution), [instance.depot]
    if violation := _unknown_node(instance, routes):
        return Verdict(None, violation)
    cost = _length(instance, [[*start, *route] for route in routes])
    return Verdict(cost, _wrong_visits(instance, routes) or _overload(instance, routes))


def _length(instance: RoutingInstance, cycles: Routes) -> float:
    origins = np.array([node for cycle in cycles for node in cycle], dtype=np.int64)
    destinations = np.array([node for cycle in cycles for node in cycle[1:] + cycle[:1]], dtype=np.int64)
    return add_lengths(instance.distances(origins, destinations), instance.rounding)


def _unknown_node(instance: RoutingInstance, routes: Routes) -> str | None:
    for route in routes:
        if not isinstance(route, list | tuple | np.ndarray):
            return f"expected a list of nodes, not {route!r}"
        for node in route:
            if not isinstance(node, Integral) or not 0 <= node < instance.size:
                return f"node {node} does not exist: counting from 0, the last is {instance.size - 1}"
    return None


def _wrong_visits(instance: RoutingInstance, routes: Routes) -> str | None:
    visits = Counter(node for route in routes for node in route)
    depot = instance.depot if instance.problem == "cvrp" else None
    if depot is not None and visits[depot]:
        return f"{_describe(instance, depot)} is the depot, which routes must leave out"
    for node, count in visits.items():
        if count > 1:
            return f"{_describe(instance, node)} is visited {count} times"
    for node in range(instance.size):
        if node != depot and not visits[node]:
            return f"{_describe(instance, node)} is never visited"
    return None


def _overload(instance: RoutingInstance, routes: Routes) -> str | None:
    if instance.demands is None or instance.capacity is None:
        return None
    demands = instance.demands.tolist()  # Python's integers cannot overflow.
    for number, route in enumerate(routes, start=1):
        load = 0
        for node in route:
            load += demands[node]
            if load > instance.capacity:
                return (
                    f"route #{number} exceeds the capacity {instance.capacity}: "
                    f"its load reaches {load} at {_describe(instance, node)}"
                )
    return None


def _describe(instance: RoutingInstance, node: int) -> str:
    return f"node {node} (number {instance.file_numbers()[node]} in the instance file)"
