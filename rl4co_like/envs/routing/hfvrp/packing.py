"""Two proofs that the remaining customers fit a limited fleet, which is NP-hard to decide.

By counting: a vehicle that is filled until nothing fits wastes less than the largest demand. Once the fleet
has that much to spare, it always will. Until then, routes keep room for a first-fit decreasing plan.
"""

import torch
from torch import Tensor

from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.tensors import any_in_row

UNPLACED = -1


def sure_room(capacity: Tensor, largest: Tensor) -> Tensor:
    """What vehicles of this `capacity` are sure to take of whole demands up to `largest`."""
    return (capacity - largest + 1).clamp_(min=0)


def plan_vehicles(demand: Tensor, capacity: Tensor, counts: Tensor) -> Tensor:
    """For each `demand` `[*B, N]`, a vehicle or `UNPLACED`. Number i of type k, of K types, is `i * K + k`.

    `capacity` and `counts` are `[*B, K]`. Where counting proves that the fleet suffices, all get 0.
    """
    plan = torch.zeros_like(demand, dtype=torch.int64)
    room = (sure_room(capacity, demand.amax(-1, keepdim=True)) * counts).sum(-1)
    if (is_tight := demand.sum(-1) > room).any():
        plan[is_tight] = _first_fit_decreasing(demand[is_tight], capacity[is_tight], counts[is_tight])
    return plan


def _first_fit_decreasing(demand: Tensor, capacity: Tensor, counts: Tensor) -> Tensor:
    ranks = torch.arange(min(int(counts.max()), demand.shape[-1]), device=demand.device)[:, None]
    rooms = capacity[:, None].where(ranks < counts[:, None], -1).flatten(1)
    rooms, vehicles = rooms.sort(dim=-1, descending=True, stable=True)
    plan = torch.empty_like(demand, dtype=torch.int64)
    for customer in demand.argsort(dim=-1, descending=True, stable=True).split(1, -1):
        size = demand.gather(-1, customer)
        fits, first = (rooms >= size).max(-1, keepdim=True)
        rooms.scatter_add_(-1, first, -size * fits)
        plan.scatter_(-1, customer, vehicles.gather(-1, first).where(fits, UNPLACED))
    return plan


def safe_actions(state: State, waiting: Tensor, largest: Tensor) -> tuple[Tensor, Tensor]:
    """The nodes `[*B, K + N]` that the route may take if they fit, and whether it may end, `[*B, 1]`.

    `waiting` marks the unserved customers, of whose demands `largest`, `[*B, 1]`, is the largest.
    """
    room, kind, used, left = (state[key] for key in ("room", "vehicle_type", "vehicles_used", "demand_left"))
    others = (sure_room(state["capacity"], largest) * (state["num_vehicles"] - used)).sum(-1, keepdim=True)
    is_counted = left <= others + sure_room(room, largest)
    vehicle = (used.gather(-1, kind) - 1) * used.shape[-1] + kind
    is_planned = (state["planned_vehicle"] == vehicle) & waiting
    reserved = (state["demand_units"] * is_planned).sum(-1, keepdim=True) * ~is_counted
    may_end = torch.where(is_counted, (left <= others) & (others > 0), ~any_in_row(is_planned))
    return is_planned | (state["demand_units"] <= room - reserved), may_end
