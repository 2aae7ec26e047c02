"""The rules of routing as the checkers test them: on whole solutions, and with no code of the masks.

In `actions`, `[*B, T]`, 0 is the depot. A `path` also begins and ends there, and each of its legs belongs to
the route of its origin.
"""

from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.envs.common.tensors import unexpand
from rl4co_like.envs.common.validation import reject_where, require_actions, require_one_visit_each

_ROUNDINGS = 8
"""By how many roundings a time or a length may pass its bound. The masks allow half as many."""
_FLOAT32_ERROR, _FLOAT64_LOAD_ERROR, _FLOAT64_TIME_ERROR = 2.0**-23, 2.0**-30, 2.0**-46
_RUNNING_SUM_ROUNDING = 2.0**-46


def require_visits(actions: Tensor, shape: Sequence[int], depots: int = 1) -> Tensor:
    """`actions` as int64, if they hold each of the nodes `[*B, N]` once, and the `depots` at will."""
    actions = require_actions(actions, shape[:-1], shape[-1])
    if shape[-1] > depots:
        require_one_visit_each(actions, shape[-1], first=depots)
    return actions


def require_partial_tour(actions: Tensor, shape: Sequence[int]) -> Tensor:
    """The customers `[*B, N - 1]` on one tour, which must visit none of the nodes `[*B, N]` twice."""
    actions = require_actions(actions, shape[:-1], shape[-1])
    visits = actions.new_zeros(shape).scatter_add_(-1, actions, torch.ones_like(actions))[..., 1:]
    reject_where(visits > 1, lambda at: f"node {at[-1] + 1} is visited {int(visits[at])} times")
    require_one_tour(actions)
    return visits.bool()


def require_one_tour(actions: Tensor) -> None:
    """Raise if a customer follows the depot, which ends the tour."""
    later = actions[..., 1:]
    reject_where(
        (actions[..., :-1] == 0) & (later != 0),
        lambda at: f"node {int(later[at])} is visited after the tour has ended at the depot",
    )


def require_pickups_first(actions: Tensor, count: int, depots: int) -> tuple[Tensor, Tensor]:
    """Raise if a delivery precedes its pickup. Otherwise return the steps `[*B, requests]` of both.

    `actions`, `[*B, T]`, must hold each customer among the `count` nodes once.
    """
    steps = torch.arange(actions.shape[-1], device=actions.device).expand_as(actions)
    step_of = actions.new_zeros(*actions.shape[:-1], count).scatter_(-1, actions, steps)
    pickups, deliveries = step_of[..., depots:].chunk(2, -1)
    first_delivery = (count + depots) // 2
    reject_where(
        deliveries < pickups,
        lambda at: f"delivery {at[-1] + first_delivery} comes before its pickup, node {at[-1] + depots}",
    )
    return pickups, deliveries


def route_numbers(actions: Tensor) -> Tensor:
    """How many routes have begun up to each step, `[*B, T]`. Empty routes do not count."""
    return ((actions != 0) & (pad(actions, (1, 0))[..., :-1] == 0)).cumsum(-1)


def require_fleet(actions: Tensor, fleet: Tensor) -> None:
    """Raise if there are more routes than vehicles in the `fleet`, `[*B, 1]`."""
    routes = route_numbers(actions)
    reject_where(
        routes > fleet,
        lambda at: f"node {int(actions[at])} begins route {routes[at]}, but the fleet is {routes[at] - 1}",
    )


def in_load_units(fractions: Tensor, unit: Tensor, vehicle: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Demands `[*B, N]` and a vehicle's limit `[*B, 1]` times `unit`, as float64, and their relative error.

    Whole numbers are restored and hold exactly. Otherwise the limit is widened by the error.
    """
    dims, restored = fractions.dim() - 1, []
    for given in (fractions, vehicle):
        amounts = unexpand(given, dims).double() * unexpand(unit, dims)
        error = _error(dims, _FLOAT64_LOAD_ERROR, given)
        is_whole = ((amounts - amounts.round()).abs() <= error * amounts.round()).all(-1, keepdim=True)
        restored.append((amounts.round().where(is_whole, amounts), is_whole))
    (units, is_exact), (limit, _) = restored
    error = _error(dims, _FLOAT64_LOAD_ERROR, fractions, unexpand(vehicle, dims).double())
    return units.expand_as(fractions), limit.where(is_exact, limit * (1 + error)).expand_as(vehicle), error


def require_sums_within(path: Tensor, amounts: Tensor, bound: Tensor, limit: Tensor, fault: str) -> None:
    """Raise if the legs' `amounts` on a route pass `bound`. `fault` is filled with the sum and `limit`."""
    _require_routes_within(path, _by_route(path, amounts), bound, limit, fault)


def _by_route(path: Tensor, amounts: Tensor, how: str = "sum") -> Tensor:
    """The `sum` or `amax` of the legs' `amounts` on each route, `[*B, routes + 1]`. Routes count from 1."""
    route = (path[..., :-1] == 0).cumsum(-1)
    totals = amounts.new_zeros(*path.shape[:-1], int(route[..., -1].max()) + 1)
    if how == "sum":
        return totals.scatter_add_(-1, route, amounts)
    return totals.scatter_reduce_(-1, route, amounts, how, include_self=False)


def _require_routes_within(path: Tensor, sums: Tensor, bound: Tensor, limit: Tensor, fault: str) -> None:
    def describe(at: tuple[int, ...]) -> str:
        stops = path[at[:-1]]
        nodes = [node for node in stops[1:][(stops[:-1] == 0).cumsum(-1) == at[-1]].tolist() if node]
        amount = fault.format(*_format_distinct(float(sums[at]), float(limit[at[:-1]])))
        return f"the route from node {nodes[0]} to node {nodes[-1]} {amount}"

    reject_where(sums > bound, describe)


def require_loads_within(path: Tensor, units: Tensor, limit: Tensor, goods: str = "") -> None:
    """Raise if the demands `units`, `[*B, N + 1]`, of a route add up to more than `limit`, `[*B, 1]`."""
    fault = f"carries {{}}{goods}, above the capacity of {{}}"
    require_sums_within(path, units.gather(-1, path[..., 1:]), limit, limit, fault)


def running_sums(path: Tensor, amounts: Tensor) -> Tensor:
    """The sums of the stops' `amounts`, `[*B, T]`, since the last visit of `path` to the depot."""
    totals, steps = amounts.cumsum(-1), torch.arange(path.shape[-1], device=path.device)
    return totals - totals.gather(-1, (steps * (path == 0)).cummax(-1).values)


def require_on_board_within(path: Tensor, on_board: Tensor, limit: Tensor) -> None:
    """Raise if the load `on_board` at a stop of `path` is above `limit`, which broadcasts to it."""

    def describe(at: tuple[int, ...]) -> str:
        load, capacity = _format_distinct(float(on_board[at]), float(limit.expand_as(on_board)[at]))
        return f"the load reaches {load} at node {int(path[at])}, above the capacity of {capacity}"

    reject_where(on_board > limit, describe)


def require_lengths_within(path: Tensor, legs: Tensor, limit: Tensor, locs: Tensor) -> None:
    """Raise if the `legs` of a route add up to more than `limit`, `[*B, 1]`."""
    error = _error(limit.dim() - 1, _FLOAT64_TIME_ERROR, limit, locs)
    bound = limit + _ROUNDINGS * error * limit + _distance_error(locs)
    require_sums_within(path, legs.double(), bound, limit, "is {} long, above the limit of {}")


def allowed_lateness(bounds: Tensor, locs: Tensor, speed: Tensor | float, *spent: Tensor) -> Tensor:
    """What rounding explains of an arrival after each of the windows `bounds`, `[*B, N + 1, 2]`.

    The windows are rounded in proportion to the clock, but the entries from which the time `spent` on a route
    follows only in proportion to the time since the depot opened.
    """
    dims, closes = bounds.dim() - 2, bounds[..., 1].double()
    by_clock = _error(dims, _FLOAT64_TIME_ERROR, bounds) * closes
    by_route = _error(dims, _FLOAT64_TIME_ERROR, *spent) * (closes - bounds[..., :1, 0])
    return _ROUNDINGS * by_clock.maximum(by_route) + _distance_error(locs) / speed


def require_in_time(path: Tensor, travel: Tensor, service: Tensor, bounds: Tensor, tolerance: Tensor) -> None:
    """Raise if a leg ends after its node's window. Vehicles wait for it to open.

    `travel` is the time of each leg, `bounds` `[*B, N + 1, 2]`, `service` and `tolerance` `[*B, N + 1]`.
    """
    opens, closes = (bound.gather(-1, path).double() for bound in bounds.unbind(-1))
    spent = travel.double() + service.gather(-1, path[..., :-1]) * (path[..., :-1] != 0)
    unhindered = pad(spent.cumsum(-1), (1, 0))
    # A vehicle's clock runs from the stop on its route that held it up the most. Raising each route above
    # all earlier ones lets one running maximum find that stop.
    delays = opens - unhindered
    rise = 2 * (opens.amax(-1, keepdim=True) + unhindered[..., -1:]).clamp(min=torch.finfo().tiny)
    held_at = (delays + (path == 0).cumsum(-1) * rise).cummax(-1).indices[..., :-1]
    arrivals = opens.gather(-1, held_at) + (unhindered[..., 1:] - unhindered.gather(-1, held_at))
    # A short route's times are differences of sums that run over all routes before it.
    allowed = tolerance.gather(-1, path) + _RUNNING_SUM_ROUNDING * unhindered

    def describe(at: tuple[int, ...]) -> str:
        origin, node = int(path[at]), int(path[..., 1:][at])
        stop = f"node {node} is reached" if node else f"the depot is reached from node {origin}"
        arrival, end = _format_distinct(float(arrivals[at]), float(closes[..., 1:][at]))
        return f"{stop} at {arrival}, after its time window ends at {end}"

    reject_where(arrivals > (closes + allowed)[..., 1:], describe)


def require_durations_within(
    path: Tensor, travel: Tensor, service: Tensor, bounds: Tensor, limit: Tensor, locs: Tensor, speed: Tensor
) -> None:
    """Raise if a route takes longer than `limit`, `[*B, 1]`, however late it leaves."""
    ends = path[..., 1:]
    stays = service.gather(-1, ends).double() * (ends != 0)
    spent = travel + stays
    arrivals = running_sums(path, pad(spent, (1, 0)))[..., 1:] - stays
    # Each window asks for a departure between two times. What no one departure meets is spent waiting.
    opens, closes = (bound.gather(-1, ends) - arrivals for bound in bounds.unbind(-1))
    earliest, latest = (
        _by_route(path, times.where(ends != 0, -torch.inf), "amax") for times in (opens, -closes)
    )
    durations = _by_route(path, spent) + (earliest + latest).clamp(min=0)
    error = _error(limit.dim() - 1, _FLOAT64_TIME_ERROR, limit, locs)
    bound = limit + _ROUNDINGS * error * limit + _distance_error(locs) / speed
    _require_routes_within(path, durations, bound, limit, "takes {}, above the limit of {}")


def _error(batch_dims: int, of_float64: float, *entries: Tensor) -> Tensor:
    """The largest relative error of `entries`, `[*B, ...]`, as float64 that broadcasts to `[*B, 1]`.

    Float64 numbers were once float32 if that holds them all, although one is no multiple of 1/256.
    """
    errors = entries[0].new_tensor([of_float64, _FLOAT32_ERROR], dtype=torch.float64)
    if any(entry.dtype == torch.float32 for entry in entries):
        return errors[1:]
    rows = [unexpand(entry, batch_dims).flatten(batch_dims).double() for entry in entries]
    were_float32 = [(row == row.float()).all(-1, True) & (row % (1 / 256) > 0).any(-1, True) for row in rows]
    return errors[reduce(torch.logical_or, were_float32).long()]


def _distance_error(locs: Tensor) -> Tensor:
    """How far the rounding of its two ends, among `locs` `[*B, N, 2]`, may move a distance, `[*B, 1]`."""
    return 2 * _error(locs.dim() - 2, _FLOAT64_TIME_ERROR, locs) * locs.abs().amax((-2, -1)).unsqueeze(-1)


def _format_distinct(amount: float, bound: float) -> tuple[str, str]:
    """Both numbers with all their whole digits, and enough others to differ."""
    digits = max(7, len(f"{amount:.0f}"))
    while digits < 17 and f"{amount:.{digits}g}" == f"{bound:.{digits}g}":
        digits += 1
    return f"{amount:.{digits}g}", f"{bound:.{digits}g}"
