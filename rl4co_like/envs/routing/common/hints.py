"""Hints for routing: places around the depot, how far a solution has got, and likely successors."""

from abc import abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from rl4co_like.envs.common.coordinates import extent
from rl4co_like.envs.common.features import Hints, State
from rl4co_like.envs.common.tensors import rows_of

_LOAD_KNOTS = 5
_TEMPERATURES = (0.8, 0.4, 0.2)
"""In mean costs of a customer's cheapest legs. Each starts from the prices that the one before has found."""
_ROUNDS = 12
_MAX_EXPONENT = 200.0


class RouteHints(Hints):
    """Each node's place as seen from its depot; the load, piecewise linear; the share of customers served."""

    node_size = 6
    scalar_size = _LOAD_KNOTS + 2

    def describe(self, state: State) -> tuple[Tensor, Tensor | None]:
        locs = state["locs"]
        homes = rows_of(locs, state["nearest_depot"]) if "nearest_depot" in state else locs[:, :1]
        offsets = (locs - homes) / extent(locs).unsqueeze(-1)
        # The direction of the customers' centre, against which a place is the same under any rotation.
        east, north = normalize(offsets.mean(1, keepdim=True), dim=-1).unbind(-1)
        x, y = offsets.unbind(-1)
        rotated = torch.stack([x * east + y * north, x * north - y * east], -1)
        return torch.cat([3 * offsets, 2 * normalize(offsets, dim=-1), 3 * rotated], -1), None

    def scalars(self, state: State) -> Tensor:
        load = self.load(state).float() * (_LOAD_KNOTS - 1)
        hats = (2 - 2 * (load - torch.arange(_LOAD_KNOTS, device=load.device)).abs()).relu_()
        served = state["served"] * (2 / state["action_mask"].shape[-1]) - 1
        return torch.cat([hats, served, (4 * served - 2).relu_()], -1)

    def load(self, state: State) -> Tensor:
        """The share `[*B, 1]` of the vehicle that is full."""
        return state["used_capacity"] / state["vehicle_capacity"]


class Legs(NamedTuple):
    """What decides whether one customer can follow another. All are in units of time."""

    travel: Tensor  # [B, N, N]
    way_out: Tensor  # [B, N] from the nearest depot
    way_home: Tensor  # [B, N], as far as it is charged
    service: Tensor  # [B, N]
    allowed: Tensor | None = None  # [B, N, N], by other rules than the windows
    depots: int = 1


class SuccessorHints(RouteHints):
    """Adds the assignment relaxation, in which each customer has one successor and one predecessor.

    Narrow windows rule out cycles, and the relaxation is then close to the best routes. Without windows it is
    mostly pairs that follow each other, which a node's last hint tells.
    """

    node_size = RouteHints.node_size + 7
    edge_size = 5

    @abstractmethod
    def legs(self, state: State) -> Legs:
        """Of a reset state `[B]` with `time_windows` and `latest_arrival`."""

    def describe(self, state: State) -> tuple[Tensor, Tensor | None]:
        legs = self.legs(state)
        travel, depots = legs.travel, legs.depots
        is_other = ~torch.eye(travel.shape[-1], dtype=torch.bool, device=travel.device)
        chance, wait = _timing(state, legs)
        chance = chance * (is_other if legs.allowed is None else is_other & legs.allowed)
        longest = travel.amax((1, 2), keepdim=True).clamp(min=1e-30)
        spacing = _mean_of_least(travel.where(is_other, longest), 6) + 1e-3 * longest
        unit = _mean_of_least(travel.where(chance > 0, longest)[:, depots:], 3) + 1e-3 * longest
        savings = legs.way_home[:, :, None] + legs.way_out[:, None] - travel

        log_plan = soft_assignment(savings / unit, chance, depots).clamp(-30, 0).to(travel.dtype)
        affinity, plan = 1.5 - 1.5 * (1 - log_plan).log(), log_plan.exp() * is_other
        plan[:, :depots, depots:] /= depots
        plan[:, depots:, :depots] /= depots
        lengths = travel / spacing
        edges = [affinity, -(lengths + 0.2).log(), (wait / spacing).log1p(), 2 * chance - 1]
        edges.append((savings / spacing).asinh() / 2)
        nodes = [affinity[:, :, 0], affinity[:, 0]]
        for side in (2, 1):
            nodes += [4 * plan.amax(side) - 2, (plan * lengths).sum(side) - 1]
        nodes.append(4 * (plan * plan.mT).sum(2) - 1)
        own = torch.stack(nodes, -1).clamp(-4, 4)
        return torch.cat([super().describe(state)[0], own], -1), torch.stack(edges, 1)


def soft_assignment(savings: Tensor, weights: Tensor, depots: int) -> Tensor:
    """The log-probability `[B, N, N]` that j follows i, by Sinkhorn's scaling of rows and columns.

    A leg between customers has `weights` times the exponential of its `savings` over a temperature. Any
    number of routes may begin and end: each depot's row and column hold the chance of that.
    """
    savings, log_weights = savings[:, depots:, depots:].double(), weights[:, depots:, depots:].double().log()
    best = savings.where(log_weights.isfinite(), 0).clamp(min=0)
    # A customer's prices are what the ends of its legs are worth. These keep every exponent at 0 or less.
    leaving, arriving = best.amax(2, keepdim=True) / 2, best.amax(1, keepdim=True) / 2
    for temperature in _TEMPERATURES:
        exponents = ((savings - leaving - arriving) / temperature + log_weights, -leaving / temperature)
        plan, ends, starts = (
            each.clamp(-_MAX_EXPONENT, _MAX_EXPONENT).exp() for each in (*exponents, -arriving / temperature)
        )
        columns = torch.ones_like(starts)
        for _ in range(_ROUNDS):
            rows = torch.baddbmm(ends, plan, columns.mT).reciprocal_()
            columns = torch.baddbmm(starts, rows.mT, plan).reciprocal_()
        leaving, arriving = leaving - temperature * rows.log(), arriving - temperature * columns.log()
    log_plan = weights.new_zeros(weights.shape, dtype=torch.float64)
    log_plan[:, depots:, depots:] = (savings - leaving - arriving) / temperature + log_weights
    log_plan[:, depots:, :depots] = -leaving / temperature
    log_plan[:, :depots, depots:] = -arriving / temperature
    return log_plan


def _timing(state: State, legs: Legs) -> tuple[Tensor, Tensor]:
    """Each leg's chance `[B, N, N]`, 0 if it is never in time and 1 if always, and its unavoidable wait."""
    dtype = legs.travel.dtype
    opens = state["time_windows"][..., 0]
    latest = state["latest_arrival"].minimum(100 * state["horizon"])
    earliest = opens.maximum(opens[:, :1] + legs.way_out)
    slack = (latest[:, None] - (earliest + legs.service)[:, :, None]).to(dtype) - legs.travel
    width = (latest - earliest).to(dtype).clamp(min=1e-30)[:, :, None]
    wait = (opens[:, None] - (latest + legs.service)[:, :, None]).to(dtype) - legs.travel
    return ((slack / width).clamp(0, 1) + 1) / 2 * (slack >= 0), wait.clamp(min=0)


def _mean_of_least(costs: Tensor, count: int) -> Tensor:
    """The mean `[B, 1, 1]` over each row's `count` least `costs [B, R, N]`."""
    return costs.topk(min(count, costs.shape[-1]), largest=False).values.mean((1, 2), keepdim=True)
