"""The rules with several depots, under the meaning that `paths` gives to actions.

The state adds the route's `current_depot` and `is_between_routes` `[1]`, which holds until a customer or a
depot has been chosen for the next route; `nearest_depot` `[N]`; `depot_serves` `[N, D]`, the depots from
which a vehicle of its own can serve each customer; and their count of unserved `depot_customers` `[D]`.
"""

import torch
from torch import Tensor

from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.tensors import rows_of
from rl4co_like.envs.routing.geometry import distances_from, length_through
from rl4co_like.envs.routing.mtvrp import limits

KEYS = ("current_depot", "is_between_routes", "nearest_depot", "depot_serves", "depot_customers")


def start(state: State, count: int) -> dict[str, Tensor]:
    """What `count` depots add to a first state."""
    entries, home = limits.return_bounds(state), torch.zeros_like(state["nearest_depot"][..., :1])
    columns = []
    for depot in range(count):
        distances = distances_from(state["locs"], home + depot)
        there = {**state, **entries, "distances": distances}
        columns.append(limits.fitting(there, distances * ~state["open_route"]))
    serves = torch.stack(columns, -1)
    serves[..., :count, :] = False
    return entries | {
        "current_depot": home,
        "is_between_routes": torch.ones_like(home, dtype=torch.bool),
        "depot_serves": serves,
        "depot_customers": serves.sum(-2),
    }


def transition(state: State, action: Tensor) -> dict[str, Tensor]:
    """As `ConstructiveEnv.transition`. An episode ends at its last customer."""
    node, finished, was_between = action.unsqueeze(-1), state["done"], state["is_between_routes"]
    count = state["depot_customers"].shape[-1]
    at_customer, here = node >= count, torch.where(finished, state["current_node"], node)
    on_route, stop = at_customer | finished, node * at_customer
    home = state["nearest_depot"].gather(-1, node).where(was_between, state["current_depot"])
    leg = length_through(state["locs"], home.where(was_between, state["current_node"]), here)
    changes = limits.drive(state, here, stop, leg, on_route) | {
        "current_node": here,
        "current_depot": home,
        "is_between_routes": ~(on_route | was_between),
        "visited": state["visited"].scatter(-1, here, 1),
        "served": state["served"] + at_customer,
        "depot_customers": state["depot_customers"] - rows_of(state["depot_serves"], node).squeeze(-2).long(),
    }
    changes["done"] = changes["served"] == state["visited"].shape[-1] - count
    return changes | {"action_mask": mask({**state, **changes})}


def mask(state: State) -> Tensor:
    """On a route: what fits, and its depot. Between routes: every customer, and each depot that has one."""
    home, is_between, waiting = state["current_depot"], state["is_between_routes"], state["depot_customers"]
    count = waiting.shape[-1]
    legal = limits.fitting(state, distances_from(state["locs"], home).mul_(~state["open_route"]))
    legal.view(torch.uint8).bitwise_or_(is_between.view(torch.uint8))
    legal.gt_(state["visited"].view(torch.bool))
    ends_route = (torch.arange(count, device=home.device) == home * ~state["done"]) & (
        state["current_node"] >= count
    )
    legal[..., :count] = torch.where(is_between, waiting > 0, ends_route)
    return legal


def step_length(state: State, next_state: State) -> Tensor:
    """The length `[*B, 1]` of a step. The last one includes the way home."""
    locs, home, node = state["locs"], next_state["current_depot"], next_state["current_node"]
    origin = home.where(state["is_between_routes"], state["current_node"])
    is_closed, finishes = ~state["open_route"], state["done"] != next_state["done"]
    leg = length_through(locs, origin, node) * (is_closed | (node != home))
    return leg + length_through(locs, node, home) * (is_closed & finishes)
