"""A pickup and delivery instance and its routes, as the arrays of the compiled search.

With k requests, node r is the pickup of request r, node k + r its delivery, and node 2k the depot. Route v is
a ring through the node 2k + v, which stands for the depot.
"""

from typing import NamedTuple

import numpy as np

from rl4co_like.problems import Routes, RoutingInstance
from rl4co_like.problems.fields import SLACK, Floats, Integers
from rl4co_like.solvers.neighbours import nearest

NUM_NEIGHBOURS = 64
ABSENT = -1
# The entries of `State.counts`, and of `State.totals`.
RANDOM, NUM_ABSENT, NUM_WAITING, NUM_TOUCHED, FEWEST_ABSENT, BEST_ROUTES = range(6)
LENGTH, BEST_LENGTH = range(2)


class Requests(NamedTuple):
    """Times are in units of length. Arrays of nodes are `[2k + 1]`."""

    lengths: Floats  # [2k + 1, 2k + 1], from row to column
    lengths_into: Floats  # its transpose, so that a node's edges lie together both ways
    opens: Floats
    closes: Floats
    service: Floats
    changes: Integers  # of the load
    capacity: int
    neighbours: Integers  # [2k, m], each node itself and then its nearest
    orders: Floats  # [orders, k], the keys by which requests may be sorted for insertion


class State(NamedTuple):
    """Feasible routes, which may leave requests out. Arrays of nodes are `[2k + routes]`."""

    following: Integers
    preceding: Integers
    route_of: Integers
    legs: Floats  # the length to the following node
    departures: Floats  # the earliest
    deadlines: Floats  # the latest arrival that keeps the rest of the route on time
    loads: Integers  # on leaving
    accepted: Integers  # `following` before the present step
    best: Integers  # `following` in the best routes that served all
    sizes: Integers  # [routes]
    route_lengths: Floats  # [routes]
    is_near: Integers  # [routes], to the request that is being inserted
    touched: Integers  # [routes], those that the present step has changed
    absent: Integers  # [k], the requests left out before the present step
    waiting: Integers  # [k], those that the present step must insert
    absences: Floats  # [k], for how many steps each has lately been left out
    counts: Integers
    totals: Floats


def file_nodes(instance: RoutingInstance) -> Integers:
    """The instance's number for each of our nodes."""
    assert instance.pairs is not None
    return np.append(instance.pairs.T.ravel(), instance.depot)


def build_requests(instance: RoutingInstance) -> Requests:
    nodes = file_nodes(instance)
    count, part = len(nodes) // 2, instance.subset(nodes)
    lengths = part.matrix()
    windows = np.tile([0, np.inf], (len(nodes), 1)) if part.time_windows is None else part.time_windows
    opens, closes = windows.T * instance.speed
    service = np.zeros(len(nodes)) if part.service_times is None else part.service_times * instance.speed
    loads = np.zeros(count, dtype=np.int64) if part.demands is None else part.demands[:count]
    visits = np.arange(2 * count)
    reach = (lengths[-1, :-1] + lengths[:-1, -1]).reshape(2, count).sum(axis=0)
    widths = (closes - opens)[:-1].reshape(2, count).min(axis=0)
    return Requests(
        lengths,
        lengths if part.distances.is_symmetric() else lengths.T.copy(),
        opens.copy(),
        closes * (1 + SLACK / 2),  # The verifier allows SLACK, and the other half is for our rounding errors.
        service,
        np.r_[loads, -loads, 0],
        instance.capacity or 0,
        np.ascontiguousarray(np.c_[visits, nearest(part.distances, visits, NUM_NEIGHBOURS)]),
        np.array([-loads, -reach, -reach, reach, widths, opens[:count], -closes[count:-1]]),
    )


def build_state(requests: Requests, routes: Routes, slots: int, random: np.random.Generator) -> State:
    """Room for `slots` routes, of which the first are `routes`. `take_steps` fills in the rest."""
    depot = len(requests.opens) - 1
    following, served = np.arange(depot + slots), np.zeros(depot, dtype=bool)
    for ring, route in enumerate(routes, start=depot):
        following[[ring, *route]], served[route] = [*route, ring], True
    absent, counts = np.zeros(depot // 2, dtype=np.int64), np.zeros(6, dtype=np.int64)
    missing = np.flatnonzero(~served[: depot // 2])
    absent[: len(missing)] = missing
    counts[[RANDOM, NUM_ABSENT, FEWEST_ABSENT]] = random.integers(2**62), len(missing), len(missing)
    counts[BEST_ROUTES] = slots + 1
    return State(
        following=following,
        preceding=np.zeros_like(following),
        route_of=np.full_like(following, ABSENT),
        legs=np.zeros(len(following)),
        departures=np.zeros(len(following)),
        deadlines=np.zeros(len(following)),
        loads=np.zeros_like(following),
        accepted=following.copy(),
        best=following.copy(),
        sizes=np.zeros(slots, dtype=np.int64),
        route_lengths=np.zeros(slots),
        is_near=np.zeros(slots, dtype=np.int64),
        touched=np.zeros(slots, dtype=np.int64),
        absent=absent,
        waiting=np.zeros_like(absent),
        absences=np.zeros(len(absent)),
        counts=counts,
        totals=np.array([0, np.inf]),
    )


def to_routes(state: State, following: Integers) -> Routes:
    """The routes of `state.best` or `state.accepted` that are not empty."""
    links, routes = following.tolist(), []
    for ring in range(2 * len(state.absent), len(links)):
        route, node = [], ring
        while (node := links[node]) != ring:
            route.append(node)
        routes.append(route)
    return [route for route in routes if route]
