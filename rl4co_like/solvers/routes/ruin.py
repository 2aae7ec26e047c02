"""Compiled removal of strings of customers (Christiaens and Vanden Berghe 2020), and what may follow it."""

import numpy as np

from rl4co_like.solvers.compiled import inner, never_inline, signed
from rl4co_like.solvers.routes.edits import (
    has_room,
    is_barred_first,
    leg,
    open_route,
    propagate,
    remeasure,
    reverse,
    set_type,
    swap_tails,
    uniform,
    unlink,
)
from rl4co_like.solvers.routes.layout import (
    ABSENT,
    FIRST_TYPE,
    FOREIGN,
    NUM_ORDERS,
    State,
    entry_at,
    fan_at,
    kept_node_at,
    neighbour_at,
    node_at,
    order_key_at,
    route_at,
    site_at,
    sweep_at,
)

LONG_ROUTE = 50  # Customers. A longer one may lose several strings, and is seldom walked whole.
RECUT_RATE = 0.1


@inner
def next_seed(state: State) -> int:
    """The customer at which a step begins. Going through them area by area keeps the caches warm."""
    if state.num_missing and uniform(state) < 0.5:
        return signed(entry_at(state, int(uniform(state) * state.num_missing)).missing)
    state.sweep_position += 1
    if state.sweep_position >= state.num_customers:
        state.sweep_position = 0
    return signed(sweep_at(state, state.sweep_position))


@inner
def draw_stranger(state: State, customer: int) -> int:
    """A node in about the same direction from the depot, whose route may pass this customer on its way."""
    place = site_at(state, customer).bearing + int((2 * uniform(state) - 1) * state.fan_width)
    return signed(fan_at(state, min(max(place, 0), state.size - 1)))


@inner
def remove(state: State, customer: int) -> None:
    """Add a customer to those that this step inserts, unless it is there already, a depot or foreign."""
    node = node_at(state, customer)
    if node.route > FOREIGN:
        _cut(state, customer, signed(1))
    elif node.route == ABSENT and kept_node_at(state, customer).route == ABSENT and not node.is_dirty:
        node.is_dirty = 1
        entry_at(state, state.num_dirty).dirty = entry_at(state, state.num_removed).removed = customer
        state.num_dirty += 1
        state.num_removed += 1


@inner
def _cut(state: State, first: int, count: int) -> int:
    """Remove so many customers in a row, and return the node after them."""
    before = signed(node_at(state, first).previous)
    for _ in range(count):
        entry_at(state, state.num_removed).removed = first
        state.num_removed += 1
        unlink(state, first)
        first = signed(node_at(state, before).next)
    if state.has_rules:
        propagate(state, first, before, np.bool_(False))
    return first


@inner
def remove_strings(state: State, seed: int) -> None:
    """Walk outward from a customer, and remove a string from each route met. Absent customers join them."""
    longest = min(state.max_string, max(state.num_served / max(state.num_driven, 1), 1.0))
    most = max(4 * state.mean_removed / (1 + longest), 3.0)
    strings = int(state.min_strings + uniform(state) * (most - state.min_strings))
    absentees = int(uniform(state) * 2 * state.mean_removed) + 1
    for rank in range(-1, state.num_neighbours):
        customer = seed if rank < 0 else signed(neighbour_at(state, seed * state.num_neighbours + rank))
        index = node_at(state, customer).route
        route = route_at(state, index)
        if index > FOREIGN:
            if strings and (
                not route.is_touched or (route.size > LONG_ROUTE and uniform(state) < RECUT_RATE)
            ):
                _remove_string(state, customer, int(1 + uniform(state) * min(route.size, longest)))
                strings -= 1
                if strings == 0 and (state.visits_all or uniform(state) < 0.5):
                    break
        elif absentees and not node_at(state, customer).is_dirty:
            remove(state, customer)
            absentees -= 1
    if state.maximise or state.shortfall > -np.inf:  # A limit on all of the solution links distant places.
        for _ in range(2):
            customer = signed(sweep_at(state, int(uniform(state) * state.num_customers)))
            remove(state, customer)


@inner
def _remove_string(state: State, customer: int, count: int) -> None:
    """Remove `count` customers of a string through this one, which may spare a run in its middle."""
    size, spared = signed(route_at(state, node_at(state, customer).route).size), 0
    if 1 < count < size and uniform(state) < state.split_rate:
        spared = min(1 + int(-np.log(1 - uniform(state)) * state.split_growth), size - count)
    first = last = customer
    behind = int(uniform(state) * (count + spared))
    for step in range(count + spared - 1):
        previous, following = node_at(state, first).previous, node_at(state, last).next
        if following >= state.size or (step < behind and previous < state.size):
            first = signed(previous)
        else:
            last = signed(following)
    if spared:
        part = 1 + int(uniform(state) * (count - 1))
        first, count = _cut(state, first, part), count - part
        for _ in range(spared):
            first = signed(node_at(state, first).next)
    first = _cut(state, first, count)
    if state.needs_linehaul and uniform(state) < 0.7:  # or else hope that a linehaul comes back
        while first < state.size <= node_at(state, first).previous and is_barred_first(
            state, site_at(state, first)
        ):
            first = _cut(state, first, signed(1))


@inner
def sort_removed(state: State) -> None:
    """Put the removed customers in one of the orders of `order_keys`, with ties at random."""
    order = int(uniform(state) * NUM_ORDERS)
    for count in range(state.num_removed):
        customer, place = entry_at(state, count).removed, count
        key = order_key_at(state, customer * NUM_ORDERS + order) + uniform(state)
        while place and entry_at(state, place - 1).key > key:
            entry, earlier = entry_at(state, place), entry_at(state, place - 1)
            entry.key, entry.removed, place = earlier.key, earlier.removed, place - 1
        entry_at(state, place).key, entry_at(state, place).removed = key, customer


@inner
def rewire(state: State) -> bool:
    """Sometimes change the ruined routes as no insertions could. False if that has broken a rule."""
    if state.num_touched == 0:
        return True
    draw = uniform(state)
    index = signed(entry_at(state, 0).touched)
    route = route_at(state, index)
    other = signed(entry_at(state, 1).touched) if state.num_touched > 1 else index
    if route.size == 0:
        return True
    if draw < state.retype_rate:
        return _change_type(state, index, other)
    size = max(route.size, route_at(state, other).size, LONG_ROUTE)
    if (1 - draw) * size > state.cross_rate * LONG_ROUTE:
        return True
    gap = signed(route.gap)
    if other == index or uniform(state) < 0.1:
        if state.is_reversible and not (state.is_mixed and uniform(state) < 0.5):
            return _turn_round(state, gap)
        if route_at(state, route.kind).spare > 0:
            return swap_tails(state, gap, open_route(state, signed(route.kind)))
        return True
    return route_at(state, other).size == 0 or _cross(state, gap, signed(route_at(state, other).gap))


@inner
def _cross(state: State, first: int, second: int) -> bool:
    """Join the head of each route to the other's tail, or head to head, if that may fit (2-opt*)."""
    one, other = node_at(state, first), node_at(state, second)
    route, other_route = route_at(state, one.route), route_at(state, other.route)
    tail, other_tail = node_at(state, one.next), node_at(state, other.next)
    onward, other_onward = leg(state, one, other_tail), leg(state, other, tail)
    if (
        one.ready + onward * route.pace > other_tail.latest
        or other.ready + other_onward * route.pace > tail.latest
    ):
        return True
    turns = (
        state.is_reversible and leg(state, one, other) + leg(state, tail, other_tail) < onward + other_onward
    )
    head, other_head = _head_load(state, first), _head_load(state, second)
    load = head + (other_head if turns else other_route.load - other_head)
    over = max(load - route.capacity, route.load + other_route.load - load - other_route.capacity)
    if over > 0 and not state.is_mixed:
        return True
    if turns:
        depot = state.size + other.route
        second = signed(other.next)
        reverse(state, depot, signed(node_at(state, depot).previous))
    is_valid = swap_tails(state, first, second)
    if over > 0:
        refit(state)
    return is_valid


@inner
def _head_load(state: State, node: int) -> int:
    load = 0
    while node < state.size:
        load += site_at(state, node).demand
        node = signed(node_at(state, node).previous)
    return load


@inner
def _turn_round(state: State, gap: int) -> bool:
    """Reverse the route between its gap and the depot, or a customer near the gap (2-opt)."""
    index = signed(node_at(state, gap).route)
    other = state.size + index
    if gap < state.size and state.num_neighbours:
        rank = int(uniform(state) * min(state.insertion_neighbours, state.num_neighbours))
        near = signed(neighbour_at(state, gap * state.num_neighbours + rank))
        other = near if node_at(state, near).route == index else other
    node = gap
    while node != other and (node == gap or node < state.size):
        node = signed(node_at(state, node).next)
    if node == other and other < state.size:
        reverse(state, gap, other)
    elif gap < state.size:
        reverse(state, other, gap)
    return remeasure(state, index)


@inner
def _change_type(state: State, index: int, other: int) -> bool:
    """Give a route a spare vehicle of a random type, or trade with another route."""
    route = route_at(state, index)
    old = signed(route.kind)
    kind = FIRST_TYPE + int(uniform(state) * (state.first_route - FIRST_TYPE))
    if route_at(state, kind).spare <= 0:
        if other == index or uniform(state) < 0.5:
            other = state.first_route + int(uniform(state) * (state.end_route - state.first_route))
        partner = route_at(state, other)
        if (
            partner.size == 0
            or partner.kind == old
            or max(route.load, partner.load) > min(route.capacity, partner.capacity)
        ):
            return True
        kind = signed(partner.kind)
        set_type(state, other, old)
        if not remeasure(state, other):
            return False
    elif route.load > route_at(state, kind).capacity:
        return True
    set_type(state, index, kind)
    return remeasure(state, index)


@inner
def cheapest_type(state: State, index: int, demand: int, pickup: int) -> tuple[int, float]:
    """The cheapest type, the route's own or a spare one, with room for this much more, and its cost."""
    never_inline()
    route, least = route_at(state, index), np.inf
    best = signed(route.kind)
    for kind in range(FIRST_TYPE, state.first_route):
        model = route_at(state, kind)
        cost = model.fixed_cost + model.unit_cost * route.length
        is_free = model.spare > 0 or kind == route.kind
        if cost < least and is_free and has_room(model, route.load + demand, route.pickups + pickup):
            best, least = kind, cost
    return best, least


@inner
def refit(state: State) -> None:
    """Give each changed route of a mixed fleet the vehicle that suits it best."""
    for position in range(state.num_touched):
        index = signed(entry_at(state, position).touched)
        route = route_at(state, index)
        kind = cheapest_type(state, index, signed(0), signed(0))[0]
        if route.size and kind != route.kind:
            set_type(state, index, kind)
