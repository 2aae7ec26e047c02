"""The proof that a route can still deliver what it carries: an order of those deliveries that is in time.

Whether any order is in time is NP-hard. So a pickup is legal if its delivery can be inserted into the plan,
and a delivery if the plan's others can follow it in their order.

The state's `delivery_plan` `[M + 1]` holds the nodes in that order, and the depot in all further places.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from rl4co_like.envs.common.features import State


class Schedule(NamedTuple):
    """The times of a plan `[*B, M + 1]`, as functions of the arrival t at its first stop."""

    nodes: Tensor
    opens: Tensor
    """Each stop is left at `max(t, opens) + busy`."""
    busy: Tensor
    latest: Tensor
    """The last t that is in time up to each stop."""
    deadlines: Tensor
    """The last arrival at each stop that is in time from there on."""


def schedule_of(state: State) -> Schedule:
    """The times of the state's plan."""
    nodes = state["delivery_plan"]
    opens, latest, service = _times_at(state, nodes)
    legs = service[..., :-1] + _travel(state, nodes[..., :-1], nodes[..., 1:])
    offsets = torch.nn.functional.pad(legs.cumsum(-1), (1, 0))
    latest = latest - offsets
    deadlines = offsets + latest.flip(-1).cummin(-1).values.flip(-1)
    return Schedule(
        nodes, (opens - offsets).cummax(-1).values, offsets + service, latest.cummin(-1).values, deadlines
    )


def insertable(state: State, plan: Schedule) -> Tensor:
    """The pickups `[*B, P]` that can come next, if they are in time themselves."""
    pickups = torch.arange(1, state["distances"].shape[-1] // 2 + 1, device=plan.nodes.device)
    return _insertion_slack(state, plan, pickups.expand(*plan.nodes.shape[:-1], -1)).amax(-2) >= 0


def _insertion_slack(state: State, plan: Schedule, pickups: Tensor) -> Tensor:
    """The time to spare `[*B, M, P]` if one of `pickups`, `[*B, P]`, is next, and is delivered at each place.

    It is negative where that is too late.
    """
    deliveries = pickups + state["distances"].shape[-1] // 2
    departure = _departure(state, pickups)
    at_first = (departure + _travel(state, pickups, plan.nodes[..., :1])).unsqueeze(-2)
    opens, latest, service = (each.unsqueeze(-2) for each in _times_at(state, deliveries))
    stops, targets = plan.nodes[..., :-1, None], deliveries.unsqueeze(-2)
    onward = _travel(state, targets, stops)
    inward = _travel(state, stops, targets) if "travel_times" in state else onward
    after_stops = (
        at_first.maximum(plan.opens[..., :-2, None]) + plan.busy[..., :-2, None] + inward[..., :-1, :]
    )
    arrival = torch.cat([(departure + _travel(state, pickups, deliveries)).unsqueeze(-2), after_stops], -2)
    slack = (latest - arrival).minimum(
        plan.deadlines[..., :-1, None] - onward - service - arrival.maximum(opens)
    )
    # Nothing is delivered after the depot.
    before = plan.latest[..., :-2].where(plan.nodes[..., :-2] != 0, -torch.inf)
    slack[..., 1:, :] = slack[..., 1:, :].minimum(before.unsqueeze(-1) - at_first)
    return slack


def deliverable(state: State, plan: Schedule) -> Tensor:
    """Which places `[*B, M]` of the plan can be served first, if they are in time themselves."""
    nodes = plan.nodes
    at_first = _departure(state, nodes[..., 1:-1]) + _travel(state, nodes[..., 1:-1], nodes[..., :1])
    skipping = plan.busy[..., :-2] + _travel(state, nodes[..., :-2], nodes[..., 2:])
    at_next = at_first.maximum(plan.opens[..., :-2]) + skipping
    in_time = (at_first <= plan.latest[..., :-2]) & (at_next <= plan.deadlines[..., 2:])
    return torch.nn.functional.pad(in_time, (1, 0), value=True)


def after_visit(state: State, node: Tensor) -> Tensor:
    """The plan after `node`, `[*B, 1]`. A pickup's delivery goes where it leaves the most time to spare."""
    nodes, requests = state["delivery_plan"], state["distances"].shape[-1] // 2
    places = torch.arange(nodes.shape[-1], device=nodes.device)
    best = _insertion_slack(state, schedule_of(state), node.clamp(1, requests)).argmax(-2)
    inserted = nodes.where(places < best, nodes.roll(1, -1)).where(places != best, node + requests)
    is_behind = (nodes == node).cumsum(-1) > 0
    removed = torch.nn.functional.pad(nodes[..., 1:], (0, 1)).where(is_behind, nodes)
    return inserted.where((node > 0) & (node <= requests), removed)


def _times_at(state: State, nodes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The first start, the last arrival and the service time of `nodes`, `[*B, K]`, as float64."""
    opens, latest, service = (
        table.gather(-1, nodes).double()
        for table in (state["time_windows"][..., 0], state["latest_arrival"], state["durations"])
    )
    return opens, latest, service * (nodes != 0)


def _departure(state: State, nodes: Tensor) -> Tensor:
    opens, _, service = _times_at(state, nodes)
    return (state["current_time"] + state["distances"].gather(-1, nodes)).maximum(opens) + service


def _travel(state: State, origins: Tensor, targets: Tensor) -> Tensor:
    """The travel times between nodes `[*B, ...]`, whose shapes broadcast."""
    dims = state["distances"].dim() - 1

    def look_up(table: Tensor, index: Tensor) -> Tensor:
        return table.gather(-1, index.flatten(dims)).view(index.shape)

    if "travel_times" in state:
        return look_up(
            state["travel_times"].flatten(-2), origins * state["distances"].shape[-1] + targets
        ).double()
    x, y = (look_up(axis, origins) - look_up(axis, targets) for axis in state["locs"].unbind(-1))
    return (x * x + y * y).sqrt_().double()
