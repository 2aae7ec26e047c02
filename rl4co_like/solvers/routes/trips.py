"""Routes as the search sees them, each with its vehicle type, and as solutions list them."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rl4co_like.errors import InputError
from rl4co_like.problems import Routes, RoutingInstance, Verdict, verify
from rl4co_like.solvers.checks import require_each_once, whole_numbers


class Trip(NamedTuple):
    """A route that is not empty, and the index of its vehicle type."""

    kind: int
    visits: list[int]


def to_trips(instance: RoutingInstance, routes: Iterable[ArrayLike], *, feasible: bool = False) -> list[Trip]:
    """Check a user's routes. Unless `feasible`, they may break rules."""
    arrays = [whole_numbers("each route", route) for route in routes]
    visits = np.concatenate([instance.depots, *arrays])
    require_each_once("routes", visits, instance.size, optional=not instance.visits_all)
    lists = [array.tolist() for array in arrays]
    if feasible and (violation := _verify(instance, lists).violation):
        raise InputError(f"routes: {violation}")
    kinds = [0] * len(lists) if instance.fleet is None else instance.type_of_vehicle.tolist()
    if any(lists[len(kinds) :]):
        raise InputError(
            f"routes: the fleet has only {len(kinds)} vehicles, and route k is that of vehicle k"
        )
    return [Trip(kind, route) for kind, route in zip(kinds, lists, strict=False) if route]


def to_routes(instance: RoutingInstance, trips: Sequence[Trip]) -> Routes:
    """With a `fleet`, each trip goes to the first free vehicle of its type."""
    if instance.fleet is None:
        return [trip.visits for trip in trips]
    free, by_vehicle = [0, *accumulate(instance.vehicle_counts)], {}
    for kind, visits in trips:
        by_vehicle[free[kind]] = visits
        free[kind] += 1
    return [by_vehicle.get(vehicle, []) for vehicle in range(max(by_vehicle, default=-1) + 1)]


def better_routes(instance: RoutingInstance, *candidates: Sequence[Trip] | None) -> Routes | None:
    """The best that is feasible, and the last of equals. The search adds floats, so the verifier decides."""
    best, least = None, np.inf
    for routes in (to_routes(instance, trips) for trips in candidates if trips is not None):
        verdict = _verify(instance, routes)
        cost = (verdict.cost or 0) * (-1 if instance.maximise else 1)
        if verdict.feasible and cost <= least:
            best, least = routes, cost
    return best


def _verify(instance: RoutingInstance, routes: Routes) -> Verdict:
    if instance.has_routes:
        return verify(instance, routes)
    if sum(map(bool, routes)) > 1:
        return Verdict(None, "an orienteer has one route")
    return verify(instance, [instance.depot, *(node for route in routes for node in route)])
