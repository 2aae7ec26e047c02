"""Between an env, whose depots come first, and a file's own numbers for its nodes and vehicles.

`from_instance` records those in two entries that only the conversions read: `file_order` `[N]`, the file's
node for each of the env's, and `fleet_sizes` `[K]`, the file's number of vehicles of each type.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tensordict import TensorDict

from rl4co_like.envs.common.solving import require_problem
from rl4co_like.problems import Instance, Routes, RoutingInstance, UnsupportedInstanceError

Trips = list[tuple[int, list[int]]]
"""Each route's type of vehicle and its customers, in the env's numbers."""


def require_plane(instance: Instance, env_name: str, *problems: str) -> Any:
    """The routing `instance`, if it is of one of these problems and has coordinates."""
    routing = require_problem(instance, *problems)
    if routing.coordinates is None:
        raise UnsupportedInstanceError(f"the {env_name} env needs coordinates, and the instance has none")
    return routing


def refuse_rules(env_name: str, rules: dict[str, Any]) -> None:
    """Raise for the first of `rules`, by their words, that is true."""
    for words, applies in rules.items():
        if applies:
            raise UnsupportedInstanceError(f"the {env_name} env has no rule for {words}")


def lead_with(instance: RoutingInstance, nodes: ArrayLike) -> tuple[Any, dict[str, Any]]:
    """The instance with `nodes` before the others, and its `file_order` if that has changed."""
    everything = np.arange(instance.size)
    order = np.concatenate([np.asarray(nodes), np.delete(everything, np.asarray(nodes))])
    return (instance, {}) if (order == everything).all() else (instance.subset(order), {"file_order": order})


def in_file_order(instance: RoutingInstance, state: TensorDict) -> RoutingInstance:
    """The inverse of `lead_with`."""
    if "file_order" not in state:
        return instance
    return instance.subset(state["file_order"].argsort().numpy(), depot=int(state["file_order"][0]))


def to_file_nodes(routes: Routes, state: TensorDict) -> Routes:
    """The `routes` in the file's numbers."""
    return _renumber(routes, state["file_order"].tolist()) if "file_order" in state else routes


def to_env_nodes(routes: Routes, state: TensorDict) -> Routes:
    """The inverse of `to_file_nodes`."""
    return _renumber(routes, state["file_order"].argsort().tolist()) if "file_order" in state else routes


def by_vehicle(trips: Trips, counts: Sequence[int]) -> Routes:
    """A route for each vehicle, where they are numbered type by type, and type k has `counts[k]`.

    Routes that their type has no vehicle left for take any that is unused, and then follow the fleet's.
    """
    places = [iter(range(end - count, end)) for end, count in zip(np.cumsum(counts), counts, strict=True)]
    routes: Routes = [[] for _ in range(sum(counts))]
    surplus = []
    for kind, route in trips:
        if (vehicle := next(places[kind], None)) is None:
            surplus.append(route)
        else:
            routes[vehicle] = route
    return [route or (surplus.pop() if surplus else []) for route in routes] + surplus


def by_type(routes: Routes, counts: Sequence[int]) -> Trips:
    """The inverse of `by_vehicle`, without the empty routes."""
    kinds = np.searchsorted(np.cumsum(counts), np.arange(len(routes)), "right").clip(max=len(counts) - 1)
    return [(int(kind), list(route)) for kind, route in zip(kinds, routes, strict=True) if len(route)]


def _renumber(routes: Routes, numbers: list[int]) -> Routes:
    return [[numbers[node] for node in route] for route in routes]
