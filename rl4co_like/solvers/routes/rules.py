"""The cost and feasibility of routes, in the quick form that a search needs."""

import copy
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rl4co_like.errors import InputError
from rl4co_like.problems import Routes, RoutingInstance, verify
from rl4co_like.problems.fields import SLACK, Floats, Integers
from rl4co_like.solvers.checks import require_each_once, whole_numbers

MAX_SUM = 2**60  # PyVRP and numba add loads and costs in int64, unchecked

Normalised = Any
"""A `RoutingInstance` from `normalise`. The modules of this package take no other."""


def normalise(instance: RoutingInstance) -> Normalised:
    """The same instance with node 0 as the depot, a speed of 1, and neutral loads and limits for None."""
    if not instance.has_depot:
        raise InputError(f"a {instance.problem} has no routes: use search_tour")
    if instance.min_score and instance.time_windows is not None:
        raise InputError("the search cannot combine min_score with time_windows")
    result: Normalised = instance.subset(_numbering(instance)) if instance.depot else copy.copy(instance)
    fields: dict[str, Any] = result.__dict__
    for key in ("demands", "pickups"):
        if fields[key] is None:
            fields[key] = np.zeros(instance.size, dtype=np.int64)
    fields |= {
        "capacity": min(instance.capacity or 1, MAX_SUM),
        "linehauls_first": instance.linehauls_first and result.demands.any() and result.pickups.any(),
        "vehicles": instance.vehicles if instance.has_routes else 1,
        "max_length": math.inf if instance.max_length is None else instance.max_length,
        "min_score": max(instance.min_score - result.scores[0], 0) if instance.min_score else 0,
    }
    for key in ("scores", "penalties"):
        if fields[key] is not None:
            fields[key] = np.append(0, fields[key][1:])
    if instance.time_windows is not None:
        fields |= {key: fields[key] * instance.speed for key in ("time_windows", "service_times")}
        fields["speed"] = 1.0
        if instance.open_routes:
            result.time_windows[0, 1] = math.inf
    return result


def check_routes(instance: RoutingInstance, routes: Iterable[ArrayLike], *, feasible: bool = False) -> Routes:
    """The routes that are not empty, in the normalised numbering. Unless `feasible`, they may break rules."""
    arrays = [array for route in routes if (array := whole_numbers("each route", route)).size]
    visits = np.concatenate([[instance.depot], *arrays])
    require_each_once("routes", visits, instance.size, optional=not instance.visits_all)
    if feasible and (violation := verify(instance, arrays if instance.has_routes else visits).violation):
        raise InputError(f"routes: {violation}")
    return restore(instance, arrays)


def restore(instance: RoutingInstance, routes: Iterable[Any]) -> Routes:
    """From the normalised numbering to that of `instance`, or back: the depot and node 0 trade numbers."""
    numbering = _numbering(instance)
    return [numbering[route].tolist() for route in routes]


def _numbering(instance: RoutingInstance) -> Integers:
    numbering = np.arange(instance.size)
    numbering[[0, instance.depot]] = instance.depot, 0
    return numbering


def customers(routes: Routes) -> list[int]:
    return [node for route in routes for node in route]


def giant_tour(routes: Routes) -> Integers:
    """All routes as one walk from the depot to the depot."""
    return np.array([0, *(node for route in routes for node in (*route, 0))])


def legs(instance: Normalised, origins: Integers, targets: Integers) -> Floats:
    """Distances as a vehicle pays for them: the way home is free on open routes."""
    lengths: Floats = instance.distances(origins, targets)
    return np.where(targets == 0, 0.0, lengths) if instance.open_routes else lengths


def cost(instance: Normalised, routes: Routes) -> tuple[float, float]:
    """Smaller is better: the score that an orienteer misses, then the length with the penalties."""
    walk = giant_tour(routes)
    length = float(legs(instance, walk[:-1], walk[1:]).sum())
    if instance.maximise:
        return float(np.delete(instance.scores, walk).sum()), length
    return 0.0, length + (0.0 if instance.visits_all else float(np.delete(instance.penalties, walk).sum()))


def is_feasible(instance: Normalised, routes: Routes) -> bool:
    """For routes that visit each customer once, or at most once where visits are optional."""
    if instance.vehicles is not None and len(routes) > instance.vehicles:
        return False
    if instance.min_score and instance.scores[customers(routes)].sum() * (1 + SLACK) < instance.min_score:
        return False
    return all(is_feasible_route(instance, route) for route in routes)


def is_feasible_route(instance: Normalised, route: list[int]) -> bool:
    """Whether one route keeps to its loads, length and time windows."""
    demands, pickups = instance.demands[route].tolist(), instance.pickups[route].tolist()
    load = peak = sum(demands)  # Python's integers cannot overflow
    if any(pickups):
        has_picked_up = False
        for demand, pickup in zip(demands, pickups, strict=True):
            if demand and has_picked_up and instance.linehauls_first:
                return False
            load += pickup - demand
            peak, has_picked_up = max(peak, load), has_picked_up or pickup > 0
    if peak > instance.capacity:
        return False
    if instance.time_windows is None and instance.max_length == math.inf:
        return True

    walk = np.array([0, *route, 0])
    lengths = legs(instance, walk[:-1], walk[1:])
    if lengths.sum() > instance.max_length * (1 + SLACK):
        return False
    if instance.time_windows is None:
        return True
    earliest, latest = instance.time_windows[walk].T
    unhindered = np.append(0, np.cumsum(lengths + instance.service_times[walk[:-1]]))
    return bool((unhindered + np.maximum.accumulate(earliest - unhindered) <= latest * (1 + SLACK)).all())
