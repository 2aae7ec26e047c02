"""Compiled changes to routes. Each is logged, so that `steps` can keep or undo it in as little time."""

import numpy as np

from rl4co_like.problems.distances import measure, round_lengths
from rl4co_like.solvers.compiled import inlined, inner, larger, never_inline, shared, signed, smaller
from rl4co_like.solvers.routes.layout import (
    ABSENT,
    NODE,
    ROUTE,
    Row,
    State,
    copy_bytes,
    entry_at,
    matrix_at,
    node_at,
    route_at,
    site_at,
)

NODE_BYTES, ROUTE_BYTES = NODE.itemsize, ROUTE.itemsize
_MULTIPLIER, _INCREMENT, _LOW_BITS = map(np.uint64, (6364136223846793005, 1442695040888963407, 11))
shared(measure)
shared(round_lengths)


@inner
def uniform(state: State) -> float:
    """A random number in [0, 1), from the top bits of Knuth's linear congruential generator."""
    state.random = state.random * _MULTIPLIER + _INCREMENT
    return signed(state.random >> _LOW_BITS) * 2.0**-53


@inlined
def leg(state: State, origin: Row, target: Row) -> float:
    """The length from one node's record to another's."""
    if target.is_open_end:
        return 0.0
    if state.is_plane:
        return plane_leg(state, origin, target)
    if state.has_matrix:
        return matrix_at(state, origin.site * state.size + target.site)
    return _other_length(state, site_at(state, origin.site), site_at(state, target.site))


@inlined
def plane_leg(state: State, origin: Row, target: Row) -> float:
    x, y = origin.x - target.x, origin.y - target.y
    length = np.sqrt(x * x + y * y)
    if state.is_rounded:
        return np.floor(length * state.round_factor + state.round_offset) * state.round_unit
    return length


@inner
def _other_length(state: State, origin: Row, target: Row) -> float:
    never_inline()
    length = measure(origin.x - target.x, origin.y - target.y, origin.z - target.z, state.metric)
    return round_lengths(length, state.rounding)


@inlined
def edit_node(state: State, index: int) -> Row:
    """A node that is about to change."""
    node = node_at(state, index)
    entry_at(state, state.num_dirty).dirty = index
    state.num_dirty += node.is_dirty == 0
    node.is_dirty = 1
    return node


@inlined
def edit_route(state: State, index: int) -> Row:
    """A route that is about to change."""
    route = route_at(state, index)
    entry_at(state, state.num_touched).touched = index
    state.num_touched += route.is_touched == 0
    route.is_touched = 1
    return route


@inlined
def _connect(state: State, first: int, second: int) -> float:
    """Let the second node follow the first, and return how much longer the edge from the first is now."""
    origin, target = edit_node(state, first), edit_node(state, second)
    origin.next, target.previous = second, first
    old, origin.edge = origin.edge, leg(state, origin, target) if first != second else 0.0
    return origin.edge - old


@inner
def unlink(state: State, customer: int) -> None:
    """Take a customer out of its route. Call `propagate` at the route's `gap` afterwards."""
    node, site = edit_node(state, customer), site_at(state, customer)
    route = edit_route(state, node.route)
    route.length += _connect(state, signed(node.previous), signed(node.next)) - node.edge
    route.load -= site.demand
    route.pickups -= site.pickup
    route.size -= 1
    route.gap = node.previous
    route_at(state, route.kind).spare += route.size == 0
    state.shortfall += site.score
    node.route, node.edge, node.ready, node.latest = ABSENT, 0.0, np.nan, np.nan


@inner
def link(state: State, customer: int, before: int) -> None:
    """Put an absent customer after a node. Call `propagate` at the customer afterwards."""
    anchor, site = node_at(state, before), site_at(state, customer)
    route = edit_route(state, anchor.route)
    route.length += _connect(state, customer, signed(anchor.next)) + _connect(state, before, customer)
    node_at(state, customer).route = anchor.route
    route.load += site.demand
    route.pickups += site.pickup
    route_at(state, route.kind).spare -= route.size == 0
    route.size += 1
    state.shortfall -= site.score


@inner
def open_route(state: State, kind: int) -> int:
    """Add an empty route of a vehicle type, and return its depot's node."""
    never_inline()
    if state.num_free:
        state.num_free -= 1
        index = signed(entry_at(state, state.num_free).free)
    else:
        index = state.end_route
        state.end_route += 1
    route, depot = edit_route(state, index), edit_node(state, state.size + index)
    copy_bytes(route, route_at(state, kind), ROUTE_BYTES)
    copy_bytes(depot, node_at(state, state.size + kind), NODE_BYTES)
    route.is_touched = depot.is_dirty = 1
    depot.route = index
    depot.next = depot.previous = route.gap = state.size + index
    return state.size + index


@inner
def set_type(state: State, index: int, kind: int) -> None:
    """Give a route with customers another vehicle. Call `remeasure` unless only capacity and costs differ."""
    never_inline()
    route, model = edit_route(state, index), route_at(state, kind)
    route_at(state, route.kind).spare += 1
    model.spare -= 1
    route.kind, route.capacity, route.pace = kind, model.capacity, model.pace
    route.fixed_cost, route.unit_cost = model.fixed_cost, model.unit_cost
    route.max_length, route.max_duration = model.max_length, model.max_duration
    depot, home = edit_node(state, state.size + index), node_at(state, state.size + kind)
    if depot.site != home.site:
        depot.x, depot.y, depot.site = home.x, home.y, home.site
        depot.ready, depot.latest = home.ready, home.latest
        join(state, signed(depot.previous), state.size + index)
        join(state, state.size + index, signed(depot.next))


@inner
def join(state: State, first: int, second: int) -> None:
    """Let the second node follow the first. Call `remeasure` once the routes are rings again."""
    never_inline()
    _connect(state, first, second)


@inner
def reverse(state: State, before: int, last: int) -> None:
    """Turn round the path after one node, up to and including another. Call `remeasure` afterwards."""
    node, end = signed(node_at(state, before).next), signed(node_at(state, last).next)
    behind = end
    while node != end:
        ahead = signed(node_at(state, node).next)
        join(state, node, behind)
        behind, node = node, ahead
    join(state, before, behind)


@inner
def swap_tails(state: State, first: int, second: int) -> bool:
    """Let two routes trade what follows these nodes. Returns whether both keep the rules, loads aside."""
    one, other = signed(node_at(state, first).route), signed(node_at(state, second).route)
    depot, other_depot = state.size + one, state.size + other
    tail, last = signed(node_at(state, first).next), signed(node_at(state, depot).previous)
    if node_at(state, second).next != other_depot:
        join(state, first, signed(node_at(state, second).next))
        first = signed(node_at(state, other_depot).previous)
    join(state, first, depot)
    if tail != depot:
        join(state, second, tail)
        second = last
    join(state, second, other_depot)
    return remeasure(state, one) & remeasure(state, other)


@inner
def remeasure(state: State, index: int) -> bool:
    """Derive all else about a route from its links, and return whether it keeps the rules, loads aside."""
    route, depot = edit_route(state, index), node_at(state, state.size + index)
    customer, length, size, load, pickups, is_in_order = depot.next, depot.edge, 0, 0, 0, True
    while customer < state.size:
        node, site = node_at(state, customer), site_at(state, customer)
        if node.route != index:
            edit_node(state, signed(customer)).route = index
        is_in_order &= (pickups == 0) | (site.demand == 0)
        length, size, load, pickups = length + node.edge, size + 1, load + site.demand, pickups + site.pickup
        customer = node.next
    route_at(state, route.kind).spare += signed(size == 0) - signed(route.size == 0)
    route.length, route.size, route.load, route.pickups = length, size, load, pickups
    if size == 0 or not state.has_rules:
        return True
    return (
        propagate(state, signed(depot.next), signed(depot.previous), np.bool_(True))
        & (length <= route.max_length)
        & (route.duration <= route.max_duration)
        & (is_in_order | (not state.linehauls_first))
        & (not is_barred_first(state, site_at(state, depot.next)))
    )


@inlined
def is_barred_first(state: State, site: Row) -> bool:
    return state.needs_linehaul and site.pickup > 0 and site.demand == 0


@inner
def propagate(state: State, first: int, last: int, to_the_end: bool) -> bool:
    """Update the heads from node `first` on, and the tails from `last` back. False if one is late or full."""
    if not (state.has_times or state.has_peaks):
        return True
    route = route_at(state, node_at(state, first).route)
    to_the_end |= state.has_durations | state.has_peaks
    before, fits = node_at(state, node_at(state, first).previous), True
    while first < state.size:
        node, site = edit_node(state, first), site_at(state, first)
        travel = before.edge * route.pace
        fits &= before.ready + travel <= site.closes
        ready = larger(before.ready + travel, site.opens) + site.service
        if ready == node.ready and not to_the_end:
            break
        node.ready = ready
        if state.has_durations:
            node.head_busy = before.head_busy + travel + site.service
            node.leave_by = smaller(before.leave_by, site.closes - before.head_busy - travel)
        if state.has_peaks:
            node.head_pickups = before.head_pickups + site.pickup
            node.head_peak = max(before.head_peak + site.demand, node.head_pickups)
            fits &= node.head_peak <= route.capacity
        before, first = node, signed(node.next)
    fits &= before.ready + before.edge * route.pace <= node_at(state, before.next).latest or not to_the_end

    after = node_at(state, node_at(state, last).next)
    while last < state.size:
        node, site = edit_node(state, last), site_at(state, last)
        busy = site.service + node.edge * route.pace
        latest = smaller(site.closes, after.latest - busy)
        if latest == node.latest and not to_the_end:
            break
        node.latest = latest
        if state.has_durations:
            node.tail_busy = busy + after.tail_busy
            node.finish = larger(after.finish, site.opens + node.tail_busy)
        if state.has_peaks:
            node.tail_demands = after.tail_demands + site.demand
            node.tail_peak = max(after.tail_peak + site.pickup, node.tail_demands)
        after, last = node, signed(node.previous)
    if state.has_durations:
        travel = node_at(state, last).edge * route.pace
        route.duration = larger(travel + after.tail_busy, after.finish - (after.latest - travel))
    return fits


@inlined
def has_room(route: Row, demand: int, pickup: int) -> bool:
    return (route.load + demand <= route.capacity) & (route.pickups + pickup <= route.capacity)


@inlined
def route_cost(route: Row) -> float:
    return route.fixed_cost + route.unit_cost * route.length if route.size else 0.0


@inner
def route_value(state: State, route: Row) -> float:
    """A route's cost as the search sees it: with its overtime under `min_max`, and infinite if overloaded."""
    value = route_cost(route) if has_room(route, 0, 0) else np.inf
    if state.min_max and route.size:
        value += state.overtime_weight * larger(route.duration - state.target_duration, 0.0)
    return value
