"""The route search's compiled removal and insertion, over a batch of instances with routes of their own."""

from functools import lru_cache

import numpy as np

from rl4co_like.problems import RoutingInstance
from rl4co_like.problems.fields import Floats, Integers
from rl4co_like.solvers.compiled import entry_point, inner, signed
from rl4co_like.solvers.routes.edits import link, open_route, propagate, remeasure, unlink
from rl4co_like.solvers.routes.insertion import insert
from rl4co_like.solvers.routes.layout import FIRST_TYPE, UNBOUNDED, State, node_at, route_at, site_at
from rl4co_like.solvers.routes.model import Model
from rl4co_like.solvers.routes.state import Search

X, Y, OPENS, CLOSES, SERVICE = range(5)


def reinsert(sites: Floats, loads: Integers, rec: Integers, moves: Integers) -> tuple[Integers, Integers]:
    """Remove each move's customers, and put one after another at its cheapest feasible place.

    Args:
        sites: `[B, N, 2]` coordinates, or `[B, N, 5]` with each window's ends and the service time.
        loads: `[B, N]`, the capacity and then the customers' demands.
        rec: `[B, N]`, each customer's successor, or 0 at the end of a route.
        moves: `[B, A, c]`, distinct customers and then zeros. All A start from the same routes.

    Returns:
        The successors, and each customer's place in its route from 1: `[B, A, N]` each.
    """
    size = rec.shape[-1]
    search = Search(_blank_model(size, sites.shape[-1] > OPENS), np.random.default_rng(0))
    search.load([])
    # No step is ever kept, so every route counts as changed, and `insert` tries all places of those.
    for setting in ("blink_rate", "insertion_neighbours", "num_strangers", "num_missing"):
        search.state[setting] = 0
    search.state["max_scan"] = size
    results = np.zeros((2, *moves.shape[:2], size), np.int64)
    _reinsert_all(search.state, *(np.array(each, order="C") for each in (sites, loads, rec, moves)), *results)
    return results[0], results[1]


@lru_cache(maxsize=8)
def _blank_model(size: int, has_windows: bool) -> Model:
    """Tables of the right size and rules, whose numbers each row overwrites."""
    windows = np.tile([0, 1], (size, 1)) if has_windows else None
    return Model(RoutingInstance("", "vrp", np.zeros((size, 2)), time_windows=windows))


@entry_point
def _reinsert_all(
    state: State,
    sites: Floats,
    loads: Integers,
    rec: Integers,
    moves: Integers,
    successors: Integers,
    places: Integers,
) -> None:
    for row in range(len(rec)):
        _set_instance(state, sites[row], loads[row])
        for option in range(moves.shape[1]):
            _set_routes(state, rec[row], places[row, option])
            _move(state, moves[row, option])
            for index in range(state.first_route, state.end_route):
                customer, place = signed(node_at(state, state.size + index).next), 0
                while customer < state.size:
                    following, place = signed(node_at(state, customer).next), place + 1
                    successors[row, option, customer] = following if following < state.size else 0
                    places[row, option, customer], customer = place, following


@inner
def _set_instance(state: State, sites: Floats, loads: Integers) -> None:
    for index in range(state.size):
        node, site = node_at(state, index if index else state.size + FIRST_TYPE), site_at(state, index)
        node.x, node.y, site.demand = sites[index, X], sites[index, Y], loads[index]
        if state.has_times:
            site.opens, site.closes, site.service = (
                sites[index, OPENS],
                sites[index, CLOSES],
                sites[index, SERVICE],
            )
            node.ready, node.latest = site.opens, site.closes
    route_at(state, FIRST_TYPE).capacity = loads[0]


@inner
def _set_routes(state: State, rec: Integers, follows: Integers) -> None:
    """Replace all routes. `follows` `[N]` is zero, and serves as scratch."""
    for index in range(state.first_route, state.end_route):
        route_at(state, index).is_touched = 0
    state.end_route, state.num_touched, route_at(state, FIRST_TYPE).spare = state.first_route, 0, state.size
    for customer in range(1, state.size):
        follows[rec[customer]] = rec[customer]
    for first in range(1, state.size):
        if not follows[first]:
            before, customer = open_route(state, signed(FIRST_TYPE)), first
            while customer:
                link(state, customer, before)
                before, customer = customer, rec[customer]
            remeasure(state, signed(node_at(state, first).route))


@inner
def _move(state: State, customers: Integers) -> None:
    count = 0
    while count < len(customers) and customers[count]:
        node = node_at(state, customers[count])
        unlink(state, customers[count])
        propagate(state, signed(node.next), signed(node.previous), np.bool_(False))
        count += 1
    for position in range(count):
        customer = customers[position]
        if insert(state, customer, UNBOUNDED) == np.inf:
            # Its window is met only within the env's tolerance for rounding.
            link(state, customer, open_route(state, signed(FIRST_TYPE)))
            remeasure(state, signed(node_at(state, customer).route))
