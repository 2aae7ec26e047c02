"""First routes for a vehicle routing problem."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from rl4co_like.problems import Routes, RoutingInstance
from rl4co_like.problems.fields import Integers
from rl4co_like.solvers.checks import check_max_iterations
from rl4co_like.solvers.parallel import worker_generators
from rl4co_like.solvers.routes import steps
from rl4co_like.solvers.routes.model import Model
from rl4co_like.solvers.routes.state import Search
from rl4co_like.solvers.routes.trips import Trip, better_routes, to_routes, to_trips
from rl4co_like.solvers.scales import typical

SAVINGS_NEIGHBOURS = 30
DESCENT_STEPS, MAX_DESCENT_STEPS = 3, 30  # for each customer
MENDING_ROUNDS, MENDING_STEPS = 50, 100


def first_routes(instance: RoutingInstance) -> Routes:
    """Routes through all required customers. They break a rule if no feasible ones are found at once."""
    search = Search(Model(instance), np.random.default_rng(0))
    trips = first_trips(search)
    if instance.fleet is not None:  # A route beyond a mixed fleet would have no cost.
        search.load(trips)
        mend(search)
        trips = search.current()
    visited = [node for trip in trips for node in trip.visits]
    missing = np.setdiff1d(search.model.customers, visited).tolist() if instance.visits_all else []
    if instance.fleet is None:
        trips += [Trip(0, [node]) for node in missing]
    elif missing:
        kind, visits = trips.pop() if trips else (0, [])
        trips.append(Trip(kind, visits + missing))
    return to_routes(instance, trips)


def improve_routes(
    instance: RoutingInstance, routes: Iterable[ArrayLike], seed: int, max_iterations: int | None
) -> Routes:
    """Keep the improving steps of string removal, until some sweeps find none or enough are made."""
    start, moves = to_trips(instance, routes, feasible=True), check_max_iterations(max_iterations)
    search = Search(Model(instance), worker_generators(seed, 1)[0])
    search.load(start)
    count, idle = len(search.model.customers), 0
    left = MAX_DESCENT_STEPS * count
    while moves and left > 0 and idle < DESCENT_STEPS * count:
        made = descend(search, tried := min(moves, count))
        moves, left, idle = moves - made, left - tried, 0 if made else idle + tried
    return better_routes(instance, start, search.best()) or to_routes(instance, start)


def first_trips(search: Search) -> list[Trip]:
    """A quick start. Where all visits are required, it may need more vehicles than there are."""
    instance = search.model.instance
    trips = [] if instance.maximise else savings_trips(search)
    if instance.visits_all:
        return trips
    search.load(trips)
    descend(search, DESCENT_STEPS * len(search.model.customers))
    mend(search)
    return search.best() or search.current()


def descend(search: Search, count: int) -> int:
    """Take so many steps of string removal, keep those that improve the loaded routes, and count them."""
    state, model = search.state, search.model
    if state["maximise"]:
        state["prize_weight"] = 100 * state["scale"] / typical(model.sites["score"])
        state["greed"] = 0.01
    if state["min_max"]:
        state["overtime_weight"], state["target_duration"] = 10, 0.97 * state["best_duration"]
    return steps.anneal(state, count, 0.0) if model.customers.size else 0


def mend(search: Search) -> None:
    """Try for some thousand steps to make the loaded routes feasible."""
    for _ in range(MENDING_ROUNDS):
        if not search.state["has_best"]:
            descend(search, MENDING_STEPS + int(search.state["num_missing"]))


def savings_trips(search: Search) -> list[Trip]:
    """Clarke and Wright: join routes at nearby ends, the largest saving first, wherever the rules allow.

    The fleet may be too small for the routes, of which the fullest come first.
    """
    model = search.model
    customers, kinds = model.customers, _preferred_types(model)
    homes = model.depots["site"][kinds].astype(np.int64)
    firsts, seconds = customers[:, None], model.neighbours[customers, :SAVINGS_NEIGHBOURS].astype(np.int64)
    nodes = np.arange(model.instance.size)
    savings = (
        model.legs(nodes, homes)[firsts] + model.legs(homes, nodes)[seconds] - model.legs(firsts, seconds)
    )
    ranking = np.argsort(-savings, axis=None, kind="stable")[: np.count_nonzero(savings >= 0)]
    joins = np.column_stack(
        [np.broadcast_to(firsts, seconds.shape).ravel()[ranking], seconds.ravel()[ranking]]
    )
    singles = [
        Trip(kind, [node]) for kind, node in zip(kinds[customers].tolist(), customers.tolist(), strict=True)
    ]
    vehicles, search.state["needs_linehaul"] = np.full(len(model.types), len(customers)), False
    search.load(singles, vehicles=vehicles, joins=joins)
    if model.state["needs_linehaul"]:  # Only now, as each backhaul began on a route of its own.
        search.state["needs_linehaul"] = True
        search.load(search.current(), vehicles=vehicles)
        mend(search)
    weights = (model.sites["demand"] + 1 if model.instance.visits_all else model.sites["penalty"]).tolist()
    return sorted(search.current(), key=lambda trip: -sum(weights[node] for node in trip.visits))


def _preferred_types(model: Model) -> Integers:
    """For each node, the type that serves it for the least, if its route is full of customers like it."""
    types, loads = model.types, np.maximum(model.sites["demand"], model.sites["pickup"])
    mean_load = max(loads.mean(), 1)
    stops = np.clip(types["capacity"] / mean_load, 1, len(loads))[:, None]
    lengths = model.round_trips + stops * model.spacing
    costs = types["fixed_cost"][:, None] + types["unit_cost"][:, None] * lengths
    return np.where(loads <= types["capacity"][:, None], costs / stops, np.inf).argmin(axis=0)
