"""Compiled insertion of one customer at its cheapest place."""

import numpy as np

from rl4co_like.solvers.compiled import inner
from rl4co_like.solvers.routes.edits import (
    excess,
    is_barred_first,
    leg,
    link,
    open_route,
    propagate,
    route_value,
    set_type,
    uniform,
)
from rl4co_like.solvers.routes.layout import (
    FIRST_TYPE,
    UNBOUNDED,
    Row,
    State,
    entry_at,
    neighbour_at,
    node_at,
    route_at,
    site_at,
)
from rl4co_like.solvers.routes.ruin import cheapest_type

NOWHERE = -1


@inner
def insert(state: State, customer: int, budget: float) -> float:
    """Insert an absent customer for less than `budget`, and return the cost, or infinity if no place will do.

    It tries the routes that this step has changed, those of its neighbours, a few others and a new one.
    """
    site = site_at(state, customer)
    state.offer, state.place = budget, NOWHERE
    state.stamp += 1
    for position in range(state.num_touched):
        _try_route(state, customer, np.int64(entry_at(state, position).touched))
    if site.alone_cost < state.offer:
        for kind in range(FIRST_TYPE, state.first_route):
            if route_at(state, kind).spare > 0:
                _try_places(state, customer, state.size + kind, np.int64(1))

    # A route with less room than this costs more in penalties alone than the best place so far.
    room = -np.inf if state.is_mixed else site.demand - max(state.offer, 0.0) / state.load_weight
    room = room if site.demand > 0 and room > 0 else -np.inf
    first = customer * state.num_neighbours
    for rank in range(first, first + min(state.insertion_neighbours, state.num_neighbours)):
        neighbour = node_at(state, neighbour_at(state, rank))
        route = route_at(state, neighbour.route)
        if (route.seen < state.stamp) & (route.capacity - route.load >= room):
            if route.size > state.max_scan:
                _try_places(state, customer, np.int64(neighbour.previous), np.int64(2))
            else:
                _try_route(state, customer, np.int64(neighbour.route))

    num_routes = state.end_route - state.first_route
    is_stuck = state.place == NOWHERE and state.num_missing > 0
    for _ in range(num_routes if is_stuck else min(state.num_strangers, num_routes)):
        state.stranger = state.stranger + 1 if state.stranger + 1 < num_routes else 0
        route = route_at(state, state.first_route + state.stranger)
        if (route.seen < state.stamp) & (route.capacity - route.load >= room):
            _try_route(state, customer, state.first_route + state.stranger)
    return _take_place(state, customer)


@inner
def insert_alone(state: State, customer: int, kind: int) -> float:
    """As `insert`, but only in a new route of this type."""
    state.offer, state.place = UNBOUNDED, NOWHERE
    if route_at(state, kind).spare > 0:
        _try_places(state, customer, state.size + kind, np.int64(1))
    return _take_place(state, customer)


@inner
def _take_place(state: State, customer: int) -> float:
    before, kind = state.place, np.int64(state.place_kind)
    if before == NOWHERE:
        return np.inf
    index = np.int64(node_at(state, before).route)
    if index < state.first_route:
        before = open_route(state, index)
    elif kind != route_at(state, index).kind:
        set_type(state, index, kind)
    link(state, customer, before)
    if state.has_rules:
        propagate(state, customer, customer, np.bool_(False))
    return state.offer


@inner
def _try_route(state: State, customer: int, index: int) -> None:
    """Try all places of a short route. In a long one, try those around its depot and its gap."""
    route, depot = route_at(state, index), state.size + index
    if route.size > state.max_scan:
        _try_places(state, customer, np.int64(node_at(state, depot).previous), np.int64(1))
        _try_places(state, customer, depot, np.int64(1))
        if route.is_touched and node_at(state, route.gap).route == index:
            _try_places(state, customer, np.int64(route.gap), np.int64(1))
    elif route.size:
        route.seen = state.stamp
        _try_places(state, customer, depot, route.size + 1)


@inner
def _try_places(state: State, customer: int, place: int, count: int) -> None:
    """Try the places after `count` nodes in a row, and note any that is cheaper than `state.offer`."""
    node, site, before = node_at(state, customer), site_at(state, customer), node_at(state, place)
    route = route_at(state, before.route)
    kind, unit_cost = np.int64(route.kind), route.unit_cost
    load, pickups = route.load + site.demand, route.pickups + site.pickup
    added = excess(load, pickups, route.capacity) - excess(route.load, route.pickups, route.capacity)
    surcharge = state.load_weight * added + (0.0 if route.size else route.fixed_cost)
    if added:
        if state.is_mixed and route.size:
            kind, cost = cheapest_type(state, np.int64(before.route), load, pickups)
            surcharge, unit_cost = cost - route_value(state, route), route_at(state, kind).unit_cost
        if surcharge >= state.offer:
            return
    if state.has_times:
        while node_at(state, before.next).latest < site.opens + site.service:
            place, count = np.int64(before.next), count - 1
            before = node_at(state, place)
            if count == 0:
                return
    blink, state.next_blink = state.next_blink, state.next_blink - count
    if blink < count:
        state.next_blink = int(uniform(state) * 2 / max(state.blink_rate, 1e-18))
        blink = blink if state.blink_rate else count
    inward, offer, chosen = leg(state, before, node), state.offer, NOWHERE
    for step in range(count):
        after = node_at(state, before.next)
        outward = leg(state, node, after)
        cost = surcharge + unit_cost * (inward + outward - before.edge)
        is_better = (cost < offer) & (step != blink)
        if state.has_rules:
            if before.ready > site.closes:
                break
            arrival = before.ready + inward * route.pace
            ready = max(arrival, site.opens) + site.service
            if is_better & (not (arrival > site.closes) | (ready + outward * route.pace > after.latest)):
                cost += _rule_cost(state, site, before, inward, outward)
                if cost < offer:
                    offer, chosen = cost, place
        else:  # Without a branch, which the processor could not predict.
            offer, chosen = cost if is_better else offer, place if is_better else chosen
        place, before = np.int64(before.next), after
        inward = outward if state.is_symmetric else leg(state, before, node)
    if chosen != NOWHERE:
        state.offer, state.place, state.place_kind = offer, chosen, kind


@inner
def _rule_cost(state: State, site: Row, before: Row, inward: float, outward: float) -> float:
    """Infinity if a place that is on time breaks another rule, and otherwise what it adds in overtime."""
    route, after = route_at(state, before.route), node_at(state, before.next)
    if route.length + inward + outward - before.edge > route.max_length:
        return np.inf
    if state.has_pickups:
        if after.previous >= state.size and is_barred_first(state, site):
            return np.inf
        if state.linehauls_first and (
            (site.demand and before.head_pickups) or (site.pickup and after.tail_demands)
        ):
            return np.inf
        early = before.head_peak + site.demand + after.tail_demands
        if (
            state.has_peaks
            and max(early, after.tail_peak + site.pickup + before.head_pickups) > route.capacity
        ):
            return np.inf
    if not state.has_durations:
        return 0.0
    inward, outward = inward * route.pace, outward * route.pace
    ready = max(before.ready + inward, site.opens) + site.service
    head, tail = before.head_busy + inward, outward + after.tail_busy
    leave_by = min(before.leave_by, min(site.closes, after.latest - outward - site.service) - head)
    duration = max(head + site.service + tail, max(ready + tail, after.finish) - leave_by)
    if duration > route.max_duration:
        return np.inf
    return state.overtime_weight * max(duration - max(route.duration, state.target_duration), 0.0)
