"""Compiled local search over capacitated routes: relocate, swap, 2-opt and 2-opt*."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rl4co_like.problems import Routes, RoutingInstance
from rl4co_like.problems.fields import Integers
from rl4co_like.solvers.candidate_graph import Graph, build_graph, distance
from rl4co_like.solvers.checks import UNLIMITED, check_max_iterations
from rl4co_like.solvers.compiled import entry_point, inlined, inner
from rl4co_like.solvers.routes.trips import to_trips

NUM_NEIGHBOURS = 24


class Fleet(NamedTuple):
    """R routes as linked lists. Route r starts at node n + r, a copy of the depot, and ends at node 0."""

    capacity: int
    demands: Integers  # [n]
    successor: Integers  # [n + R]
    predecessor: Integers  # [n + R]
    route: Integers  # [n + R] the route that each node is on
    rank: Integers  # [n + R] its place there
    load_so_far: Integers  # [n + R] the demand up to and including it
    last: Integers  # [R] the node before the end
    load: Integers  # [R]
    changed_at: Integers  # [R] the number of moves made when the route last changed
    tried_at: Integers  # [n] the number of moves made when the customer was last looked at


def descend_capacitated(
    instance: RoutingInstance, routes: Iterable[ArrayLike], max_iterations: int | None
) -> Routes:
    """See `improve_routes`. The instance is a cvrp with coordinates."""
    trips, max_moves = to_trips(instance, routes, feasible=True), check_max_iterations(max_iterations)
    size = instance.size
    if size <= 2:
        return [trip.visits for trip in trips]
    numbering = np.arange(size)  # The depot and node 0 trade numbers.
    numbering[[0, instance.depot]] = instance.depot, 0
    renumbered: Any = instance.subset(numbering)
    start = [numbering[trip.visits].tolist() for trip in trips]
    # `_descend` derives all other fields from the successors.
    by_node, by_route = np.zeros((5, size + len(start)), np.int64), np.zeros((3, len(start)), np.int64)
    fleet = Fleet._make(
        [min(renumbered.capacity, UNLIMITED), renumbered.demands, *by_node, *by_route, np.full(size, -1)]
    )
    for index, route in enumerate(start):
        fleet.successor[[size + index, *route]] = [*route, 0]
    graph = build_graph(renumbered.distances, NUM_NEIGHBOURS)
    depot_copies = np.repeat(graph.values[:1], len(start), axis=0)
    _descend(graph._replace(values=np.concatenate([graph.values, depot_copies])), fleet, max_moves)

    successor = fleet.successor.tolist()
    found = [[first] for first in successor[size:] if first != 0]
    for route in found:
        while node := successor[route[-1]]:
            route.append(node)
    return [numbering[route].tolist() for route in found]


@entry_point
def _descend(graph: Graph, fleet: Fleet, max_moves: int) -> None:
    """Make improving moves until none is left or `max_moves` are made. `graph` has the depot's copies."""
    for route in range(len(fleet.load)):
        _refresh(fleet, route)
    num_moves, num_moves_before = 0, -1
    while num_moves > num_moves_before:
        num_moves_before = num_moves
        for customer in range(1, len(fleet.demands)):
            tried_at, fleet.tried_at[customer] = fleet.tried_at[customer], num_moves
            for index in range(graph.neighbours.shape[1]):
                other = graph.neighbours[customer, index]
                if other == 0:  # the depot is reached as what precedes or follows a customer
                    continue
                if num_moves >= max_moves:
                    return
                route, other_route = fleet.route[customer], fleet.route[other]
                if fleet.changed_at[route] <= tried_at and fleet.changed_at[other_route] <= tried_at:
                    continue
                if _try_pair(graph, fleet, customer, other):
                    num_moves += 1
                    for changed in (route, other_route):
                        _refresh(fleet, changed)
                        fleet.changed_at[changed] = num_moves


@inner
def _refresh(fleet: Fleet, route: int) -> None:
    """Derive all else about a route from its successors, which are all that a move has to get right."""
    node = len(fleet.demands) + route
    fleet.route[node] = route
    while fleet.successor[node] != 0:
        previous, node = node, fleet.successor[node]
        fleet.predecessor[node] = previous
        fleet.route[node] = route
        fleet.rank[node] = fleet.rank[previous] + 1
        fleet.load_so_far[node] = fleet.load_so_far[previous] + fleet.demands[node]
    fleet.last[route] = node
    fleet.load[route] = fleet.load_so_far[node]


@inlined
def _try_pair(graph: Graph, fleet: Fleet, customer: int, other: int) -> bool:
    """Make the first improving move around two customers, and return whether there was one."""
    for anchor in (other, fleet.predecessor[other]):
        if _try_relocate(graph, fleet, customer, anchor):
            return True
        for cut in (customer, fleet.predecessor[customer]):
            if fleet.route[cut] == fleet.route[anchor]:
                if _try_two_opt(graph, fleet, cut, anchor):
                    return True
            elif _try_two_opt_star(graph, fleet, cut, anchor):
                return True
    return _try_swap(graph, fleet, customer, other)


@inlined
def _via(graph: Graph, before: int, node: int, after: int) -> float:
    return distance(graph, before, node) + distance(graph, node, after)


@inlined
def _pays(removed: float, added: float) -> bool:
    """Whether the gain exceeds the float error of the move's own edges, so that no moves can cycle."""
    return added < removed * (1 - 1e-15)


@inlined
def _try_relocate(graph: Graph, fleet: Fleet, customer: int, anchor: int) -> bool:
    """Move `customer` to just after `anchor`."""
    before, after = fleet.predecessor[customer], fleet.successor[customer]
    target = fleet.route[anchor]
    if anchor in (customer, before):
        return False
    if target != fleet.route[customer] and fleet.load[target] + fleet.demands[customer] > fleet.capacity:
        return False
    beyond = fleet.successor[anchor]
    removed = _via(graph, before, customer, after) + distance(graph, anchor, beyond)
    if not _pays(removed, distance(graph, before, after) + _via(graph, anchor, customer, beyond)):
        return False
    fleet.successor[before] = after
    fleet.successor[anchor], fleet.successor[customer] = customer, beyond
    return True


@inlined
def _try_swap(graph: Graph, fleet: Fleet, first: int, second: int) -> bool:
    """Let two customers trade places."""
    before_first, after_first = fleet.predecessor[first], fleet.successor[first]
    before_second, after_second = fleet.predecessor[second], fleet.successor[second]
    if second in (before_first, after_first):  # that is a relocation
        return False
    shift = fleet.demands[second] - fleet.demands[first]
    first_route, second_route = fleet.route[first], fleet.route[second]
    if first_route != second_route and (
        fleet.load[first_route] + shift > fleet.capacity or fleet.load[second_route] - shift > fleet.capacity
    ):
        return False
    removed = _via(graph, before_first, first, after_first) + _via(graph, before_second, second, after_second)
    added = _via(graph, before_first, second, after_first) + _via(graph, before_second, first, after_second)
    if not _pays(removed, added):
        return False
    fleet.successor[before_first], fleet.successor[second] = second, after_first
    fleet.successor[before_second], fleet.successor[first] = first, after_second
    return True


@inlined
def _try_two_opt(graph: Graph, fleet: Fleet, first: int, second: int) -> bool:
    """Cut one route after both nodes, and reverse the part between the cuts."""
    if fleet.rank[first] > fleet.rank[second]:
        first, second = second, first
    after_first, after_second = fleet.successor[first], fleet.successor[second]
    removed = distance(graph, first, after_first) + distance(graph, second, after_second)
    added = distance(graph, first, second) + distance(graph, after_first, after_second)
    if first == second or not _pays(removed, added):
        return False
    _reverse(fleet, first, second)
    return True


@inlined
def _try_two_opt_star(graph: Graph, fleet: Fleet, first: int, second: int) -> bool:
    """Cut two routes after these nodes, and join each head to the other's tail, or head to head."""
    after_first, after_second = fleet.successor[first], fleet.successor[second]
    route = fleet.route[second]
    first_head, second_head = fleet.load_so_far[first], fleet.load_so_far[second]
    first_tail, second_tail = fleet.load[fleet.route[first]] - first_head, fleet.load[route] - second_head
    removed = distance(graph, first, after_first) + distance(graph, second, after_second)

    if first_head + second_tail <= fleet.capacity and second_head + first_tail <= fleet.capacity:
        added = distance(graph, first, after_second) + distance(graph, second, after_first)
        if _pays(removed, added):
            fleet.successor[first], fleet.successor[second] = after_second, after_first
            return True
    if first_head + second_head <= fleet.capacity and first_tail + second_tail <= fleet.capacity:
        added = distance(graph, first, second) + distance(graph, after_first, after_second)
        if _pays(removed, added):
            # With the second route turned round, this too is an exchange of tails.
            start = len(fleet.demands) + route
            _reverse(fleet, start, fleet.last[route])
            cut = start if after_second == 0 else after_second
            fleet.successor[first], fleet.successor[cut] = fleet.successor[cut], after_first
            return True
    return False


@inner
def _reverse(fleet: Fleet, before: int, last: int) -> None:
    """Reverse the path that follows `before`, up to and including `last`."""
    node, end = fleet.successor[before], fleet.successor[last]
    behind = end
    while node != end:
        ahead = fleet.successor[node]
        fleet.successor[node] = behind
        behind, node = node, ahead
    fleet.successor[before] = behind
