"""Compiled setup of a state: given routes, and Clarke and Wright's joins of them."""

import numpy as np

from rl4co_like.problems.fields import Integers
from rl4co_like.solvers.compiled import entry_point, inner, signed
from rl4co_like.solvers.routes.edits import has_room, link, open_route, remeasure, reverse, swap_tails
from rl4co_like.solvers.routes.layout import (
    ABSENT,
    FIRST_TYPE,
    State,
    entry_at,
    node_at,
    route_at,
    site_at,
    sweep_at,
)
from rl4co_like.solvers.routes.steps import keep, undo


@entry_point
def load(state: State, visits: Integers, sizes: Integers, kinds: Integers, joins: Integers) -> None:
    """Fill an empty state. A route that breaks a rule, or finds no vehicle, leaves its customers absent.

    Args:
        state: Its `shortfall` is that of no visits.
        visits: The customers of all routes, one route after another.
        sizes: `[routes]`.
        kinds: `[routes]`, the index of the vehicle type to try first.
        joins: `[m, 2]`, customers to make adjacent, where they end two routes and the rules allow.
    """
    shortfall, end, num_types = state.shortfall, 0, state.first_route - FIRST_TYPE
    state.shortfall = state.kept_shortfall = np.inf  # Nothing is the best until all is loaded.
    for route in range(len(sizes)):
        end += sizes[route]
        for shift in range(num_types):
            kind = FIRST_TYPE + (kinds[route] + shift) % num_types
            if route_at(state, kind).spare > 0:
                before = open_route(state, kind)
                index = before - state.size
                for position in range(end - sizes[route], end):
                    link(state, visits[position], before)
                    before = visits[position]
                if _settle(state, index, remeasure(state, index)):
                    break
    for pair in range(len(joins)):
        _join(state, joins[pair, 0], joins[pair, 1])

    for position in range(state.num_customers):
        customer = sweep_at(state, position)
        if node_at(state, customer).route != ABSENT:
            shortfall -= site_at(state, customer).score
        elif state.visits_all:
            entry_at(state, state.num_missing).missing = customer
            state.num_missing += 1
    state.shortfall = shortfall
    keep(state)


@inner
def _settle(state: State, index: int, is_valid: bool) -> bool:
    if is_valid and has_room(route_at(state, index), 0, 0):
        keep(state)
        return True
    undo(state)
    return False


@inner
def _join(state: State, first: int, second: int) -> None:
    one, other, size = node_at(state, first), node_at(state, second), state.size
    index, other_index = signed(one.route), signed(other.route)
    route, other_route = route_at(state, index), route_at(state, other_index)
    if index == other_index or min(index, other_index) == ABSENT:
        return
    if not has_room(route, other_route.load, other_route.pickups):
        return
    may_end = one.next >= size or (state.is_reversible and one.previous >= size)
    may_begin = other.previous >= size or (state.is_reversible and other.next >= size)
    if may_end and may_begin:
        if one.next < size:
            reverse(state, size + index, signed(node_at(state, size + index).previous))
        if other.previous < size:
            reverse(state, size + other_index, second)
        _settle(state, index, swap_tails(state, first, size + other_index))
