"""What the two networks read of their candidates, as rows of a decision. `INPUTS` lists those rows.

Each function first copies the candidates' records into `raw`, a table like a decision, with places relative
to a customer nearby. The rest is computed for all lanes at once.
"""

import numpy as np

from rl4co_like.kernels.cpu.vectors import (
    LANES,
    Pointer,
    Vector,
    at,
    fill,
    load,
    square_root,
    store,
    where_greater,
)
from rl4co_like.solvers.compiled import inner, shared, signed
from rl4co_like.solvers.routes.layout import (
    ABSENT,
    Row,
    State,
    entry_at,
    kept_node_at,
    node_at,
    route_at,
    site_at,
)
from rl4co_like.solvers.routes.learned.network import KEYS, PARTS, WIDTH, higher, lower

GROW, ORDER = range(2)
STRING_LOGIT = 2.2
"""Added for the two customers beside the last gap, so that an untrained policy removes strings."""
INPUTS = {
    # "Last" is the customer that was removed last, and "first" the one at which the step began.
    GROW: {
        "is beside the last gap": (1, "count"),
        "distance from the last": (1, "length"),
        "detour": (1, "length"),
        "cost of the last in its place": (1, "length"),
        "cost of it in the last gap": (1, "length"),
        "cost of the last beside it": (1, "length"),
        "longer edge": (2, "length"),
        "distance from the first": (2, "length"),
        "demand": (1, "load"),
        "room in its route": (1, "load"),
        "room left with the last in its place": (0.3, "load"),
        "room left with it in the last's route": (0.3, "load"),
        "its route is ruined": (1, "count"),
        "shares the last's route": (1, "count"),
        "is beside any gap": (1, "count"),
        "customers in its route": (10, "count"),
        "time to spare with the last in its place": (1, "time"),
        "time to spare with it in the last gap": (1, "time"),
        "customers removed": (3, "count"),
        "customers still to remove": (3, "count"),
        "routes ruined": (2, "count"),
        "room in the last's route": (2, "load"),
        "temperature": (0.2, "length"),
    },
    # "Above the mean" is over the removed customers.
    ORDER: {
        "demand": (1, "load"),
        "demand above the mean": (0.5, "load"),
        "room left if it returns": (1, "load"),
        "cost of a route of its own, above the mean": (2, "length"),
        "cost in its own route's gap": (1, "length"),
        "cost in the best gap of another route that it fits": (1, "length"),
        "difference of those two": (1, "length"),
        "the same, whether it fits or not": (1, "length"),
        "its former edges": (2, "length"),
        "share of the customers removed before it": (0.5, "count"),
        "former neighbours that are removed": (1, "count"),
        "customers left in its route": (5, "count"),
        "distance from the first": (2, "length"),
        "distance from the centre": (1, "length"),
        "width of its window": (20, "time"),
        "start of its window, above the mean": (10, "time"),
        "end of its window, above the mean": (10, "time"),
        "customers removed": (10, "count"),
        "routes ruined": (2, "count"),
        "a random number for the step": (1, "count"),
        "temperature": (0.2, "length"),
    },
}
"""For each head, its inputs in order, with the value of each that the network sees as one half."""
GROW_INPUTS, ORDER_INPUTS = len(INPUTS[GROW]), len(INPUTS[ORDER])
_X, _Y, _DEMAND, _ROOM, _ROUTE, _OPENS, _CLOSES, _SERVICE = range(8)
_BEFORE_X, _BEFORE_Y, _AFTER_X, _AFTER_Y, _READY, _LATEST = range(8, 14)
_FAR = 1e18  # Differences and squares of it stay finite in float32.


@shared
def _row(table: Pointer, row: int) -> Vector:
    return load(table, row * PARTS)


@shared
def _put(table: Pointer, row: int, value: Vector) -> None:
    store(table, row * PARTS, value)


@shared
def _norm(x: Vector, y: Vector) -> Vector:
    return square_root(x * x + y * y)


@shared
def _spare_time(arrival: Vector, opens: Vector, closes: Vector, onward: Vector, latest: Vector) -> Vector:
    """Negative if a visit would be late, or make the rest of the route late."""
    return lower(closes - arrival, latest - higher(arrival, opens) - onward)


@shared
def _copy_customer(state: State, raw: Pointer, customer: int, index: int, origin: Row) -> None:
    node, site, route = node_at(state, customer), site_at(state, customer), route_at(state, index)
    raw[_X * WIDTH], raw[_Y * WIDTH] = node.x - origin.x, node.y - origin.y
    raw[_DEMAND * WIDTH], raw[_ROOM * WIDTH] = site.demand, route.capacity - route.load
    raw[_ROUTE * WIDTH] = index
    if state.has_times:
        raw[_OPENS * WIDTH], raw[_CLOSES * WIDTH] = site.opens, min(site.closes, _FAR)
        raw[_SERVICE * WIDTH] = site.service


@inner
def _gap_detour(state: State, raw: Pointer, route: Row, origin: Row) -> tuple[Vector, Vector]:
    """What each candidate would add in a ruined route's gap, and the time to spare there."""
    before = node_at(state, route.gap)
    after, x, y = node_at(state, before.next), _row(raw, _X), _row(raw, _Y)
    inward = _norm(x - (before.x - origin.x), y - (before.y - origin.y))
    outward = _norm(x - (after.x - origin.x), y - (after.y - origin.y))
    spare = fill(_FAR)
    if state.has_times:
        arrival, onward = inward * route.pace + before.ready, outward * route.pace + _row(raw, _SERVICE)
        spare = _spare_time(
            arrival, _row(raw, _OPENS), _row(raw, _CLOSES), onward, fill(min(after.latest, _FAR))
        )
    return inward + outward - before.edge, spare


@inner
def describe_neighbours(
    state: State,
    decision: Pointer,
    raw: Pointer,
    ids: Pointer,
    count: int,
    to_remove: int,
    temperature: float,
) -> None:
    """For `GROW`: the customers `ids[:count]`, which are still in their routes."""
    last = signed(entry_at(state, state.num_removed - 1).removed)
    origin, first = node_at(state, last), node_at(state, entry_at(state, 0).removed)
    index, site = signed(kept_node_at(state, last).route), site_at(state, last)
    route = route_at(state, index)
    for lane in range(count):
        node, column, inputs = node_at(state, ids[lane]), at(raw, lane), at(decision, lane)
        before, after, own = (
            node_at(state, node.previous),
            node_at(state, node.next),
            route_at(state, node.route),
        )
        _copy_customer(state, column, ids[lane], signed(node.route), origin)
        column[_BEFORE_X * WIDTH], column[_BEFORE_Y * WIDTH] = before.x - origin.x, before.y - origin.y
        column[_AFTER_X * WIDTH], column[_AFTER_Y * WIDTH] = after.x - origin.x, after.y - origin.y
        if state.has_times:
            column[_READY * WIDTH], column[_LATEST * WIDTH] = before.ready, min(after.latest, _FAR)
        inputs[0] = (ids[lane] == route.gap) | (node.previous == route.gap)
        inputs[12 * WIDTH], inputs[13 * WIDTH] = own.is_touched, node.route == index
        inputs[14 * WIDTH], inputs[15 * WIDTH] = node.is_dirty, own.size

    gap = node_at(state, route.gap)
    beyond, room = node_at(state, gap.next), route.capacity - route.load
    saving = np.sqrt((gap.x - origin.x) ** 2 + (gap.y - origin.y) ** 2) - gap.edge
    saving += np.sqrt((beyond.x - origin.x) ** 2 + (beyond.y - origin.y) ** 2)
    for lane in range(0, count, LANES):
        column, inputs = at(raw, lane), at(decision, lane)
        x, y, demand = _row(column, _X), _row(column, _Y), _row(column, _DEMAND)
        before_x, before_y = _row(column, _BEFORE_X), _row(column, _BEFORE_Y)
        after_x, after_y = _row(column, _AFTER_X), _row(column, _AFTER_Y)
        apart, from_before, to_after = _norm(x, y), _norm(before_x, before_y), _norm(after_x, after_y)
        inward, outward = _norm(before_x - x, before_y - y), _norm(after_x - x, after_y - y)
        bridge = _norm(before_x - after_x, before_y - after_y)
        detour, spare = inward + outward - bridge, fill(_FAR)
        in_gap, spare_in_gap = _gap_detour(state, column, route, origin)
        if state.has_times:
            arrival, onward = (
                _row(column, _READY) + from_before * route.pace,
                to_after * route.pace + site.service,
            )
            spare = _spare_time(
                arrival, fill(site.opens), fill(min(site.closes, _FAR)), onward, _row(column, _LATEST)
            )
        _put(inputs, KEYS, _row(inputs, 0) * STRING_LOGIT)
        _put(inputs, 1, apart)
        _put(inputs, 2, detour)
        _put(inputs, 3, from_before + to_after - bridge - saving)
        _put(inputs, 4, in_gap - detour)
        _put(inputs, 5, apart + lower(from_before - inward, to_after - outward) - saving)
        _put(inputs, 6, higher(inward, outward))
        _put(inputs, 7, _norm(x - (first.x - origin.x), y - (first.y - origin.y)))
        _put(inputs, 8, demand)
        _put(inputs, 9, _row(column, _ROOM))
        # Half a unit parts an exact fit from the smallest overload.
        _put(inputs, 10, _row(column, _ROOM) + demand + (0.5 - site.demand))
        _put(inputs, 11, (room + 0.5) - demand)
        _put(inputs, 16, spare)
        _put(inputs, 17, spare_in_gap)
        _put(inputs, 18, fill(state.num_removed))
        _put(inputs, 19, fill(to_remove))
        _put(inputs, 20, fill(state.num_touched))
        _put(inputs, 21, fill(room))
        _put(inputs, 22, fill(temperature))


@inner
def describe_removed(
    state: State, decision: Pointer, raw: Pointer, chance: float, temperature: float
) -> None:
    """For `ORDER`: the removed customers, of which there are at most `WIDTH`."""
    count, origin = state.num_removed, node_at(state, entry_at(state, 0).removed)
    mean_x = mean_y = mean_demand = mean_alone = mean_opens = mean_closes = 0.0
    for lane in range(count):
        customer, column, inputs = signed(entry_at(state, lane).removed), at(raw, lane), at(decision, lane)
        old, site = kept_node_at(state, customer), site_at(state, customer)
        _copy_customer(state, column, customer, signed(old.route), origin)
        inputs[3 * WIDTH], inputs[8 * WIDTH] = (
            site.alone_cost,
            old.edge + kept_node_at(state, old.previous).edge,
        )
        inputs[9 * WIDTH], inputs[11 * WIDTH] = lane / count, route_at(state, old.route).size
        ahead, behind = node_at(state, old.next), node_at(state, old.previous)
        inputs[10 * WIDTH] = signed(ahead.route == ABSENT) + signed(behind.route == ABSENT)
        mean_x, mean_y = mean_x + old.x, mean_y + old.y
        mean_demand, mean_alone = mean_demand + site.demand, mean_alone + site.alone_cost
        mean_opens, mean_closes = mean_opens + site.opens, mean_closes + min(site.closes, _FAR)

    for lane in range(0, count, LANES):
        column, inputs = at(raw, lane), at(decision, lane)
        x, y, demand = _row(column, _X), _row(column, _Y), _row(column, _DEMAND)
        own = fitting = other = fill(100 * state.scale)
        for position in range(state.num_touched):
            index = entry_at(state, position).touched
            route, offset = route_at(state, index), _row(column, _ROUTE) - index
            cost, spare = _gap_detour(state, column, route, origin)
            own = where_greater(0.5, offset * offset, cost, own)
            cost = where_greater(0.5, offset * offset, _FAR, cost)
            other = lower(cost, other)
            spare = lower(spare, (route.capacity - route.load) - demand)
            fitting = where_greater(0.0, spare, fitting, lower(cost, fitting))
        width, opens, closes = fill(_FAR), fill(0.0), fill(0.0)
        if state.has_times:
            opens, closes = _row(column, _OPENS), _row(column, _CLOSES)
            width, opens, closes = closes - opens, opens - mean_opens / count, closes - mean_closes / count
        _put(inputs, KEYS, fill(0.0))
        _put(inputs, 0, demand)
        _put(inputs, 1, demand - mean_demand / count)
        _put(inputs, 2, _row(column, _ROOM) - demand)
        _put(inputs, 3, _row(inputs, 3) - mean_alone / count)
        _put(inputs, 4, own)
        _put(inputs, 5, fitting)
        _put(inputs, 6, fitting - own)
        _put(inputs, 7, other - own)
        _put(inputs, 12, _norm(x, y))
        _put(inputs, 13, _norm(x - (mean_x / count - origin.x), y - (mean_y / count - origin.y)))
        _put(inputs, 14, width)
        _put(inputs, 15, opens)
        _put(inputs, 16, closes)
        _put(inputs, 17, fill(count))
        _put(inputs, 18, fill(state.num_touched))
        _put(inputs, 19, fill(2 * chance - 1))
        _put(inputs, 20, fill(temperature))
