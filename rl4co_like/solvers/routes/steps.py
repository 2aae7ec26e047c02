"""The compiled step of ruin and recreate: reinsert the removed customers, then keep the result or undo it."""

import numpy as np

from rl4co_like.solvers.compiled import entry_point, inlined, inner, signed
from rl4co_like.solvers.routes.edits import (
    NODE_BYTES,
    ROUTE_BYTES,
    leg,
    propagate,
    remeasure,
    route_cost,
    route_value,
    uniform,
    unlink,
)
from rl4co_like.solvers.routes.insertion import insert, insert_alone
from rl4co_like.solvers.routes.layout import (
    ABSENT,
    CACHE_LINE,
    FIRST_TYPE,
    UNBOUNDED,
    Row,
    State,
    best_at,
    copy_bytes,
    entry_at,
    kept_node_at,
    kept_route_at,
    node_at,
    route_at,
    site_at,
)
from rl4co_like.solvers.routes.ruin import next_seed, refit, remove_strings, rewire, sort_removed

ABSENCE_GROWTH = 1.02
MAX_REMEASURED = 300  # customers in a route whose length no rule limits


@entry_point
def anneal(state: State, steps: int, temperature: float) -> int:
    """Take steps of string removal, and return how many of them changed the routes."""
    changes = 0
    for _ in range(steps):
        remove_strings(state, next_seed(state))
        if rewire(state):
            sort_removed(state)
            changes += recreate(state, draw_threshold(state, temperature)) != 0
        else:
            undo(state)
    return changes


@inner
def draw_threshold(state: State, temperature: float) -> float:
    """How much worse the next solution may be, by the rule of Metropolis."""
    return min(-temperature * np.log(1 - uniform(state)), UNBOUNDED)


@inner
def recreate(state: State, threshold: float) -> float:
    """Insert the removed customers in their order, and keep the result if it costs under `threshold` more.

    Returns the change in cost, with any penalties, or 0 if the step is undone.
    """
    if state.is_mixed and uniform(state) < 0.5:
        refit(state)
    if _reinsert(state, threshold):
        if state.is_mixed:
            refit(state)
        if _change(state) < threshold and _differs(state) and _is_valid(state):
            change = _change(state)
            if change < threshold:
                keep(state)
                return change
    undo(state)
    return 0.0


@inner
def _reinsert(state: State, threshold: float) -> bool:
    """False as soon as the threshold is out of reach."""
    slack, greed = threshold, state.greed
    for position in range(state.num_touched):
        index = entry_at(state, position).touched
        slack -= route_value(state, route_at(state, index)) - route_value(state, kept_route_at(state, index))
    if state.num_missing or not state.visits_all:
        for position in range(state.num_removed):
            customer = entry_at(state, position).removed
            if kept_node_at(state, customer).route == ABSENT:
                slack += state.prize_weight * site_at(state, customer).penalty
        # Customers who do not pay one by one may pay together.
        greed *= 1.0 if uniform(state) < 0.3 else 1 / (1 - uniform(state)) ** 2
    if slack == -np.inf:
        return False
    if state.has_shortcuts or state.kept_shortfall > state.score_tolerance:
        slack = UNBOUNDED

    for position in range(state.num_removed):
        customer = signed(entry_at(state, position).removed)
        site = site_at(state, customer)
        penalty, budget, cost = state.prize_weight * site.penalty, min(slack, UNBOUNDED), np.inf
        if not state.visits_all:
            is_needed = state.shortfall > state.score_tolerance and site.score > 0
            budget = UNBOUNDED if is_needed else min(penalty * greed, UNBOUNDED)
        elif not state.num_missing:
            penalty = np.inf
        if position == 0 and uniform(state) < state.open_rate:
            cost = insert_alone(
                state, customer, FIRST_TYPE + int(uniform(state) * (state.first_route - FIRST_TYPE))
            )
        if cost == np.inf:
            cost = insert(state, customer, budget)
        slack -= min(cost, penalty)
        if slack <= 0:
            return False
    if not (state.visits_all or state.maximise):
        _drop_unprofitable(state)
    return True


@inner
def _drop_unprofitable(state: State) -> None:
    for position in range(state.num_removed):
        customer = signed(entry_at(state, position).removed)
        node, site = node_at(state, customer), site_at(state, customer)
        if node.route != ABSENT and state.shortfall + site.score <= state.score_tolerance:
            route, before = route_at(state, node.route), node_at(state, node.previous)
            detour = before.edge + node.edge - leg(state, before, node_at(state, node.next))
            if route.unit_cost * detour + route.fixed_cost * (route.size == 1) > site.penalty:
                unlink(state, customer)
                propagate(state, signed(before.next), signed(route.gap), np.bool_(False))


@inlined
def _left(state: State, customer: int) -> int:
    """1 if this step leaves a customer out, -1 if it takes one in, and else 0."""
    was_absent = kept_node_at(state, customer).route == ABSENT
    return signed(node_at(state, customer).route == ABSENT) - signed(was_absent)


@inner
def _change(state: State) -> float:
    """What this step has added to the cost. It also sums the shortfall anew, so that no error builds up."""
    change = 0.0
    for position in range(state.num_touched):
        index = entry_at(state, position).touched
        change += route_value(state, route_at(state, index)) - route_value(state, kept_route_at(state, index))
    if state.num_missing or not state.visits_all:
        state.shortfall = state.kept_shortfall
        for position in range(state.num_removed):
            customer = signed(entry_at(state, position).removed)
            left, site = _left(state, customer), site_at(state, customer)
            change += left * state.prize_weight * site.penalty
            state.shortfall += left * site.score
        is_short = max(state.shortfall, state.kept_shortfall) > state.score_tolerance
        if is_short and state.shortfall != state.kept_shortfall:
            return UNBOUNDED if state.shortfall > state.kept_shortfall else -UNBOUNDED
    return change


@inner
def _differs(state: State) -> bool:
    differs = False
    for position in range(state.num_dirty):
        index = entry_at(state, position).dirty
        differs |= node_at(state, index).next != kept_node_at(state, index).next
    for position in range(state.num_touched):
        index = entry_at(state, position).touched
        differs |= route_at(state, index).kind != kept_route_at(state, index).kind
    return differs


@inner
def _is_valid(state: State) -> bool:
    """Measure the changed routes anew: sums drift, and a removal can make a route longer."""
    is_valid = True
    for position in range(state.num_touched):
        index = signed(entry_at(state, position).touched)
        if state.has_rules or route_at(state, index).size <= MAX_REMEASURED:
            is_valid &= remeasure(state, index)
    return is_valid


@inlined
def _copy_node(state: State, target: Row, source: Row) -> None:
    if state.has_durations | state.has_peaks:
        copy_bytes(target, source, NODE_BYTES)
    else:
        copy_bytes(target, source, CACHE_LINE)


@inner
def undo(state: State) -> None:
    """Go back to the routes that were last kept."""
    for position in range(state.num_dirty):
        index = entry_at(state, position).dirty
        _copy_node(state, node_at(state, index), kept_node_at(state, index))
    for position in range(state.num_touched):
        index = entry_at(state, position).touched
        route = route_at(state, index)
        route_at(state, route.kind).spare += route.size > 0
        copy_bytes(route, kept_route_at(state, index), ROUTE_BYTES)
        route_at(state, route.kind).spare -= route.size > 0
    if state.num_missing and state.num_removed:
        _count_absences(state)
    state.num_free, state.end_route, state.shortfall = state.kept_free, state.kept_end, state.kept_shortfall
    state.num_dirty = state.num_touched = state.num_removed = 0


@inner
def _count_absences(state: State) -> None:
    """A required customer who stays out weighs ever more, until it displaces some that fit more easily."""
    for position in range(state.num_removed):
        customer = entry_at(state, position).removed
        if node_at(state, customer).route == ABSENT:
            site = site_at(state, customer)
            site.penalty = min(site.penalty * ABSENCE_GROWTH, UNBOUNDED / 1e10)


@inner
def keep(state: State) -> None:
    """Accept this step's changes, and note the routes if they are the best so far."""
    if state.num_missing or not state.visits_all:
        _keep_absences(state)
    for position in range(state.num_dirty):
        index = entry_at(state, position).dirty
        node, best = node_at(state, index), best_at(state, index)
        node.is_dirty = 0
        _copy_node(state, kept_node_at(state, index), node)
        entry_at(state, state.num_outdated).outdated = index
        state.num_outdated += best.is_outdated == 0
        best.is_outdated = 1
    for position in range(state.num_touched):
        index = entry_at(state, position).touched
        route, old = route_at(state, index), kept_route_at(state, index)
        state.cost_above_best += route_cost(route) - route_cost(old)
        state.num_served += signed(route.size) - signed(old.size)
        state.num_driven += signed(route.size > 0) - signed(old.size > 0)
        entry_at(state, state.num_free).free = index
        state.num_free += route.size == 0
        route.is_touched = 0
        copy_bytes(old, route, ROUTE_BYTES)
    state.kept_free, state.kept_end, state.kept_shortfall = state.num_free, state.end_route, state.shortfall
    state.num_dirty = state.num_touched = state.num_removed = 0
    if not (state.num_missing or state.shortfall > state.score_tolerance):
        _note_if_best(state)


@inner
def _keep_absences(state: State) -> None:
    count = 0
    for position in range(state.num_missing):
        customer = entry_at(state, position).missing
        entry_at(state, count).missing = customer
        count += node_at(state, customer).route == ABSENT
    for position in range(state.num_removed):
        customer = signed(entry_at(state, position).removed)
        left = _left(state, customer)
        if state.visits_all:
            entry_at(state, count).missing = customer
            count += left > 0
        elif state.maximise:
            state.score_below_best += left * site_at(state, customer).score
        else:
            state.cost_above_best += left * site_at(state, customer).penalty
    state.num_missing = count
    if count:
        _count_absences(state)


@inner
def _note_if_best(state: State) -> None:
    lead, duration = -state.score_below_best, 0.0
    if state.min_max:
        for index in range(state.first_route, state.end_route):
            route = route_at(state, index)
            duration = max(duration, route.duration if route.size else 0.0)
        lead = state.best_duration - duration
    is_tied = abs(lead) <= state.score_tolerance
    if state.has_best and not (state.cost_above_best < -1e-9 * state.scale if is_tied else lead > 0):
        return
    for position in range(state.num_outdated):
        index = entry_at(state, position).outdated
        node, best = node_at(state, index), best_at(state, index)
        best.next, best.kind, best.is_outdated = node.next, route_at(state, node.route).kind, 0
    state.num_outdated, state.has_best, state.best_duration = 0, True, duration
    state.cost_above_best = state.score_below_best = 0.0
