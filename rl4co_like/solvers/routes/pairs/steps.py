"""Ruin and recreate for requests: string removal (Christiaens and Vanden Berghe 2020), in pairs."""

import math

import numpy as np

from rl4co_like.solvers.compiled import entry_point, inlined, inner
from rl4co_like.solvers.routes.pairs.state import (
    ABSENT,
    BEST_LENGTH,
    BEST_ROUTES,
    FEWEST_ABSENT,
    LENGTH,
    NUM_ABSENT,
    NUM_TOUCHED,
    NUM_WAITING,
    RANDOM,
    Requests,
    State,
)

MEAN_REMOVED, MAX_STRING = 7, 10  # nodes, not counting their partners
NEAR_NODES, FEW_ROUTES = 24, 8
"""Among more than a few routes, a request tries only those of its nearest nodes, and the ruined ones."""
PRICE_RISE = 0.1  # for each absence, as a share of the first price
BLINK_CHANCE = 0.01
RANDOM_ORDERS = 4  # beside each of `Requests.orders`


@inlined
def _uniform(counts: np.ndarray) -> float:
    """From 0 to below 1: the high bits of Knuth's linear congruential generator."""
    counts[RANDOM] = counts[RANDOM] * 6364136223846793005 + 1442695040888963407
    return ((counts[RANDOM] >> 33) & 0x7FFFFFFF) / 2**31


@inner
def _refresh(requests: Requests, state: State, route: int) -> bool:
    """Compute all that follows from a route's links. Returns whether it is on time."""
    depot = len(requests.opens) - 1
    ring = node = depot + route
    time, length, load, size, on_time = requests.opens[depot], 0.0, 0, -1, True
    while size < 0 or node != ring:
        after = state.following[node]
        place = min(after, depot)
        leg = requests.lengths[min(node, depot), place]
        state.preceding[after], state.route_of[node] = node, route
        state.legs[node], state.departures[node], state.loads[node] = leg, time, load
        on_time &= time + leg <= requests.closes[place]
        time = max(time + leg, requests.opens[place]) + requests.service[place]
        node, length, load, size = after, length + leg, load + requests.changes[place], size + 1
    state.deadlines[ring] = time = requests.closes[depot]
    for _ in range(size):
        node = state.preceding[node]
        time = min(time - state.legs[node] - requests.service[node], requests.closes[node])
        state.deadlines[node] = time
    state.sizes[route], state.route_lengths[route] = size, length
    return on_time


@inlined
def _touch(state: State, route: int) -> bool:
    """Note that the step changes the route. Returns whether that is new."""
    for index in range(state.counts[NUM_TOUCHED]):
        if state.touched[index] == route:
            return False
    state.touched[state.counts[NUM_TOUCHED]] = route
    state.counts[NUM_TOUCHED] += 1
    return True


@inner
def _ruin(requests: Requests, state: State) -> bool:
    """Remove a string from each of some nearby routes. Returns whether they are still on time.

    They may not be where a detour is quicker than the direct edge.
    """
    counts, count, on_time = state.counts, len(state.absent), True
    longest = min(MAX_STRING, 2 * count / len(state.sizes))
    strings = int(1 + _uniform(counts) * (4 * MEAN_REMOVED / (1 + longest) - 1))
    seed = int(_uniform(counts) * 2 * count)
    for index in range(requests.neighbours.shape[1]):
        node = requests.neighbours[seed, index]
        route = state.route_of[node]
        if counts[NUM_TOUCHED] == strings:
            break
        if route == ABSENT or not _touch(state, route):
            continue
        size, first = state.sizes[route], counts[NUM_WAITING]
        length = int(1 + _uniform(counts) * min(size, longest))
        spared = int(_uniform(counts) * (size - length + 1)) if _uniform(counts) < 0.5 else 0
        spared_from = 1 + int(_uniform(counts) * (length - 1))
        for _ in range(int(_uniform(counts) * (length + spared))):
            node = state.preceding[node]
        # A string that passes the depot goes on at the route's start.
        for place in range(length + spared):
            node = node if node < 2 * count else state.following[node]
            request = node % count
            if not spared_from <= place < spared_from + spared and state.route_of[request] != ABSENT:
                state.route_of[request] = state.route_of[request + count] = ABSENT
                state.waiting[counts[NUM_WAITING]] = request
                counts[NUM_WAITING] += 1
            node = state.following[node]
        for place in range(first, counts[NUM_WAITING]):
            for node in range(state.waiting[place], 2 * count, count):
                before, after = state.preceding[node], state.following[node]
                state.following[before], state.preceding[after] = after, before
        on_time &= _refresh(requests, state, route)
    return on_time


@inlined
def _sort_waiting(requests: Requests, state: State) -> None:
    """Shuffle, and then perhaps sort by one of the keys, or put the most often absent first."""
    waiting, counts = state.waiting, state.counts
    for index in range(1, counts[NUM_WAITING]):
        other = int(_uniform(counts) * (index + 1))
        waiting[index], waiting[other] = waiting[other], waiting[index]
    order = int(_uniform(counts) * (len(requests.orders) + RANDOM_ORDERS))
    keys, sign = requests.orders[min(order, len(requests.orders) - 1)], 1.0 * (order < len(requests.orders))
    if counts[NUM_ABSENT] and _uniform(counts) < 0.3:
        keys, sign = state.absences, -1.0
    for index in range(1, counts[NUM_WAITING]):
        request, place = waiting[index], index
        while place > 0 and sign * keys[waiting[place - 1]] > sign * keys[request]:
            waiting[place] = waiting[place - 1]
            place -= 1
        waiting[place] = request


@inlined
def _find_near_routes(requests: Requests, state: State, request: int, constructs: bool) -> None:
    is_near, count = state.is_near, len(state.absent)
    sees_all = constructs or len(is_near) <= FEW_ROUTES
    for route in range(len(is_near)):
        is_near[route] = sees_all
    if sees_all:
        return
    for index in range(state.counts[NUM_TOUCHED]):
        is_near[state.touched[index]] = True
    # A request that was hard to place looks further.
    reach = NEAR_NODES if state.absences[request] < 1 else 2 * NEAR_NODES
    for node in range(request, 2 * count, count):
        for index in range(min(reach, requests.neighbours.shape[1])):
            route = state.route_of[requests.neighbours[node, index]]
            if route != ABSENT:
                is_near[route] = True


@inner
def _cheapest(
    requests: Requests, state: State, pickup: int, bound: float, constructs: bool
) -> tuple[float, int, int]:
    """The least added length below `bound`, and the nodes that the pickup and the delivery then follow.

    Those are `ABSENT` if there is no such place. A construction opens a route only as a last resort.
    """
    opens, closes, service, following = requests.opens, requests.closes, requests.service, state.following
    legs, deadlines, loads, departures = state.legs, state.deadlines, state.loads, state.departures
    delivery, depot, counts = pickup + len(state.absent), len(opens) - 1, state.counts
    into_pickup, from_pickup = requests.lengths_into[pickup], requests.lengths[pickup]
    into_delivery, from_delivery = requests.lengths_into[delivery], requests.lengths[delivery]
    room, direct = requests.capacity - requests.changes[pickup], from_pickup[delivery]
    pickup_closes, delivery_closes = closes[pickup], closes[delivery]
    first_leaving = opens[pickup] + service[pickup]
    first, second, may_open = ABSENT, ABSENT, True
    for ring in range(depot, len(following)):
        if following[ring] == ring:
            if not may_open or (constructs and first != ABSENT):
                continue
            may_open = False
        elif not state.is_near[ring - depot]:
            continue
        node = ring
        while departures[node] <= pickup_closes:
            after = following[node]
            if deadlines[after] >= first_leaving and loads[node] <= room:
                added = into_pickup[min(node, depot)]
                time = departures[node] + added
                added -= legs[node]
                if time <= pickup_closes:
                    # Carry the load on from `at`, and try the delivery before each `stop`.
                    time = max(time, opens[pickup]) + service[pickup]
                    at, stop, leg, into = pickup, after, from_pickup[min(after, depot)], direct
                    detour = added + leg
                    while time <= delivery_closes:
                        if added + into < bound and time + into <= delivery_closes:
                            onward = from_delivery[min(stop, depot)]
                            leaving = max(time + into, opens[delivery]) + service[delivery]
                            is_better = added + into + onward < bound and leaving + onward <= deadlines[stop]
                            if is_better and (constructs or _uniform(counts) >= BLINK_CHANCE):
                                bound, first, second = added + into + onward, node, at
                        if (
                            stop == ring
                            or detour >= bound
                            or loads[stop] > room
                            or time + leg > deadlines[stop]
                        ):
                            break
                        time = max(time + leg, opens[stop]) + service[stop]
                        at, stop, leg, into = stop, following[stop], legs[stop], into_delivery[stop]
                        added = detour - leg
            node = after
            if node == ring:
                break
    return bound, first, second


@inlined
def _total(values: np.ndarray) -> float:
    total = 0.0
    for value in values:
        total += value
    return total


@inner
def _recreate(requests: Requests, state: State, allowance: float, price: float, constructs: bool) -> bool:
    """Insert the waiting requests, and keep those that cost more than their price, or find no place.

    Gives up as soon as the length and the prices of the absent have risen by more than `allowance`.
    """
    counts, count, left_out = state.counts, len(state.absent), 0
    budget = allowance + state.totals[LENGTH] - _total(state.route_lengths)
    for index in range(counts[NUM_ABSENT]):
        budget += price * (1 + PRICE_RISE * state.absences[state.absent[index]])
    for index in range(counts[NUM_WAITING]):
        request = state.waiting[index]
        own_price = price * (1 + PRICE_RISE * state.absences[request])
        _find_near_routes(requests, state, request, constructs)
        bound = math.inf if constructs else min(budget, own_price)
        added, first, second = _cheapest(requests, state, request, bound, constructs)
        if first == ABSENT:
            state.waiting[left_out] = request
            left_out, budget = left_out + 1, budget - own_price
            if budget < 0 and not constructs:
                return False
            continue
        state.following[request], state.following[first] = state.following[first], request
        state.following[request + count], state.following[second] = state.following[second], request + count
        route, budget = state.route_of[first], budget - added
        _touch(state, route)
        if not _refresh(requests, state, route):
            return False
    counts[NUM_WAITING] = left_out
    return True


@inlined
def _settle(requests: Requests, state: State, accepts: bool) -> None:
    """Keep the step, or take it back."""
    counts, count = state.counts, len(state.absent)
    source, target = (state.following, state.accepted) if accepts else (state.accepted, state.following)
    for index in range(counts[NUM_TOUCHED]):
        ring = 2 * count + state.touched[index]
        target[ring] = node = source[ring]
        while node != ring:
            target[node] = source[node]
            node = source[node]
        if not accepts:
            _refresh(requests, state, state.touched[index])
    if accepts:
        counts[NUM_ABSENT], state.totals[LENGTH] = counts[NUM_WAITING], _total(state.route_lengths)
    for index in range(counts[NUM_ABSENT]):
        request = state.absent[index] = state.waiting[index] if accepts else state.absent[index]
        state.route_of[request] = state.route_of[request + count] = ABSENT
        state.absences[request] += 1
    counts[FEWEST_ABSENT] = min(counts[FEWEST_ABSENT], counts[NUM_ABSENT])


@inlined
def _record(state: State, vehicles_first: bool) -> None:
    used, length = 0, state.totals[LENGTH]
    for size in state.sizes:
        used += vehicles_first and size > 0
    best_used = state.counts[BEST_ROUTES]
    if used < best_used or (used == best_used and length < state.totals[BEST_LENGTH]):
        state.counts[BEST_ROUTES], state.totals[BEST_LENGTH] = used, length
        for node in range(len(state.best)):
            state.best[node] = state.accepted[node]


@entry_point
def take_steps(
    requests: Requests,
    state: State,
    steps: int,
    temperature: float,
    price: float,
    vehicles_first: bool,
    constructs: bool,
) -> None:
    """`price` is what it costs to leave a request out. A step that `constructs` only inserts the absent."""
    counts = state.counts
    for route in range(len(state.sizes)):
        _refresh(requests, state, route)
    state.totals[LENGTH] = _total(state.route_lengths)
    for _ in range(steps):
        counts[NUM_TOUCHED], counts[NUM_WAITING] = 0, counts[NUM_ABSENT]
        for index in range(counts[NUM_ABSENT]):
            state.waiting[index] = state.absent[index]
        accepts = constructs or _ruin(requests, state)
        if accepts:
            _sort_waiting(requests, state)
            allowance = -temperature * math.log(1 - _uniform(counts))
            accepts = _recreate(requests, state, allowance, price, constructs)
        _settle(requests, state, accepts)
        if accepts and counts[NUM_ABSENT] == 0:
            _record(state, vehicles_first)
