"""Compiled insertion of one customer at its cheapest place. Most of the search's time is spent here."""

import numpy as np

from rl4co_like.solvers.compiled import inlined, inner, larger, never_inline, signed, smaller
from rl4co_like.solvers.routes.edits import (
    has_room,
    is_barred_first,
    leg,
    link,
    open_route,
    plane_leg,
    propagate,
    route_cost,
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
    neighbour_length_at,
    node_at,
    route_at,
    site_at,
)
from rl4co_like.solvers.routes.ruin import cheapest_type, draw_stranger

NOWHERE = -1


@inner
def insert(state: State, customer: int, budget: float) -> float:
    """Insert an absent customer for less than `budget`, and return the cost, or infinity if no place will do.

    It tries the routes that this step has changed, a new one, the places beside the customer's neighbours,
    and the long legs at the depot of a few routes that pass by. While customers are missing, it may try all.
    """
    site = site_at(state, customer)
    state.offer, state.place = budget, NOWHERE
    state.stamp += 1
    for position in range(state.num_touched):
        index = signed(entry_at(state, position).touched)
        if _may_take(state, route_at(state, index), site):
            _try_route(state, customer, index, state.max_scan)
    if site.alone_cost < state.offer:
        for kind in range(FIRST_TYPE, state.first_route):
            if route_at(state, kind).spare > 0:
                _try_places(state, customer, state.size + kind, signed(1))

    first = customer * state.num_neighbours
    for rank in range(first, first + min(state.insertion_neighbours, state.num_neighbours)):
        index = signed(neighbour_at(state, rank))
        node = node_at(state, index)
        route = route_at(state, node.route)
        if not (route.seen < state.stamp) & _may_take(state, route, site):
            continue
        # A detour from an edge is at least twice the way to its nearer end, less the edge.
        length, previous = np.float64(neighbour_length_at(state, rank)), node_at(state, node.previous)
        bound = route.unit_cost * 2 * length - state.offer
        is_before, is_after = bound < route.unit_cost * previous.edge, bound < route.unit_cost * node.edge
        if state.has_times:
            travel, ready = length * route.pace, site.opens + site.service
            is_before &= (previous.ready <= site.closes) & (ready + travel <= node.latest)
            is_after &= (node.ready + travel <= site.closes) & (ready <= node_at(state, node.next).latest)
        if is_before | is_after:
            place = signed(node.previous) if is_before else index
            _try_places(state, customer, place, signed(is_before) + signed(is_after))

    for _ in range(state.num_strangers):
        index = signed(node_at(state, draw_stranger(state, customer)).route)
        route = route_at(state, index)
        if (route.seen < state.stamp) & _may_take(state, route, site):
            _try_route(state, customer, index, signed(1))
    if state.num_missing and state.place == NOWHERE:
        for index in range(state.first_route, state.end_route):
            if _may_take(state, route_at(state, index), site):
                _try_route(state, customer, index, state.size)
    return _take_place(state, customer)


@inlined
def _may_take(state: State, route: Row, site: Row) -> bool:
    """In a mixed fleet, a full route may get a larger vehicle."""
    return has_room(route, site.demand, site.pickup) | state.is_mixed


@inner
def insert_alone(state: State, customer: int, kind: int) -> float:
    """As `insert`, but only in a new route of this type."""
    state.offer, state.place = UNBOUNDED, NOWHERE
    if route_at(state, kind).spare > 0:
        _try_places(state, customer, state.size + kind, signed(1))
    return _take_place(state, customer)


@inner
def _take_place(state: State, customer: int) -> float:
    before, kind = state.place, signed(state.place_kind)
    if before == NOWHERE:
        return np.inf
    index = signed(node_at(state, before).route)
    if index < state.first_route:
        before = open_route(state, index)
    elif kind != route_at(state, index).kind:
        set_type(state, index, kind)
    link(state, customer, before)
    if state.has_rules:
        propagate(state, customer, customer, np.bool_(False))
    return state.offer


@inner
def _try_route(state: State, customer: int, index: int, max_size: int) -> None:
    """Try all places of a route up to this size. In a longer one, try those at its depot and its gap."""
    route, depot = route_at(state, index), state.size + index
    if route.size > max_size:
        _try_places(state, customer, signed(node_at(state, depot).previous), signed(2))
        if route.is_touched and node_at(state, route.gap).route == index:
            _try_places(state, customer, signed(route.gap), signed(1))
    elif route.size:
        route.seen = state.stamp
        _try_places(state, customer, depot, route.size + 1)


@inner
def _try_places(state: State, customer: int, place: int, count: int) -> None:
    """Try the places after `count` nodes in a row, and note any that is cheaper than `state.offer`."""
    never_inline()
    node, site, before = node_at(state, customer), site_at(state, customer), node_at(state, place)
    route = route_at(state, before.route)
    kind, unit_cost = signed(route.kind), route.unit_cost
    surcharge = route.fixed_cost * (route.size == 0)
    if not has_room(route, site.demand, site.pickup):
        if not (state.is_mixed and route.size):
            return
        kind, cost = cheapest_type(state, signed(before.route), site.demand, site.pickup)
        surcharge, unit_cost = cost - route_cost(route), route_at(state, kind).unit_cost
        if surcharge >= state.offer:
            return
    blink, state.next_blink = state.next_blink, state.next_blink - count
    if blink < count:
        state.next_blink = int(uniform(state) * 2 / larger(state.blink_rate, 1e-18))
        blink = blink if state.blink_rate else count
    if not state.is_plain:
        _try_with_rules(state, customer, place, count, blink, surcharge, kind)
        return
    inward, offer, chosen = plane_leg(state, before, node), state.offer, state.place
    for step in range(count):  # No branch here depends on the data, so none is mispredicted.
        after = node_at(state, before.next)
        outward = plane_leg(state, node, after)
        cost = surcharge + unit_cost * (inward + outward - before.edge)
        is_better = (cost < offer) & (step != blink)
        offer, chosen = cost if is_better else offer, place if is_better else chosen
        place, before, inward = signed(before.next), after, outward
    state.place_kind = kind if offer < state.offer else state.place_kind
    state.offer, state.place = offer, chosen


@inner
def _try_with_rules(
    state: State, customer: int, place: int, count: int, blink: int, surcharge: float, kind: int
) -> None:
    never_inline()
    node, site, before = node_at(state, customer), site_at(state, customer), node_at(state, place)
    model, inward = route_at(state, kind), -1.0
    for step in range(count):
        after = node_at(state, before.next)
        if before.ready > site.closes:
            return
        if after.latest < site.opens + site.service:
            inward = -1.0
        else:
            if inward < 0 or not state.is_symmetric:
                inward = leg(state, before, node)
            outward = leg(state, node, after)
            cost = surcharge + model.unit_cost * (inward + outward - before.edge)
            arrival = before.ready + inward * model.pace
            ready = larger(site.opens, arrival) + site.service
            is_late = (arrival > site.closes) | (ready + outward * model.pace > after.latest)
            if (cost < state.offer) & (step != blink) & (not is_late):
                cost += _rule_cost(state, site, before, inward, outward)
                if cost < state.offer:
                    state.offer, state.place, state.place_kind = cost, place, kind
            inward = -1.0 if after.is_open_end else outward
        place, before = signed(before.next), after


@inner
def _rule_cost(state: State, site: Row, before: Row, inward: float, outward: float) -> float:
    """Infinity if a place that is on time breaks another rule, and otherwise what it adds in overtime."""
    route, after = route_at(state, before.route), node_at(state, before.next)
    if route.length + inward + outward - before.edge > route.max_length:
        return np.inf
    if state.has_pickups:
        if after.previous >= state.size and is_barred_first(state, site):
            return np.inf
        is_out_of_order = (site.demand and before.head_pickups) or (site.pickup and after.tail_demands)
        if state.linehauls_first and is_out_of_order:
            return np.inf
        early = before.head_peak + site.demand + after.tail_demands
        late = after.tail_peak + site.pickup + before.head_pickups
        if state.has_peaks and max(early, late) > route.capacity:
            return np.inf
    if not state.has_durations:
        return 0.0
    inward, outward = inward * route.pace, outward * route.pace
    ready = larger(before.ready + inward, site.opens) + site.service
    head, tail = before.head_busy + inward, outward + after.tail_busy
    leave_by = smaller(before.leave_by, smaller(site.closes, after.latest - outward - site.service) - head)
    duration = larger(head + site.service + tail, larger(ready + tail, after.finish) - leave_by)
    if duration > route.max_duration:
        return np.inf
    return state.overtime_weight * larger(duration - larger(route.duration, state.target_duration), 0.0)
