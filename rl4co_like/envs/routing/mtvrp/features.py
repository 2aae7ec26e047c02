"""What a policy reads of the variants. One set of weights serves them all, with any number of depots."""

import torch
from torch import Tensor

from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.tensors import pairwise_distances, rows_of
from rl4co_like.envs.routing.common import windows
from rl4co_like.envs.routing.common.depots import DepotTourFeatures
from rl4co_like.envs.routing.common.hints import Legs, SuccessorHints
from rl4co_like.envs.routing.mtvrp.instances import HAULS, MIXED, count_depots
from rl4co_like.envs.routing.mtvrp.limits import LENGTH_KEYS


class MTVRPHints(SuccessorHints):
    """Adds the way from the vehicle to its own depot, where that is charged."""

    scalar_size = SuccessorHints.scalar_size + 2

    def legs(self, state: State) -> Legs:
        distances, way_out = pairwise_distances(state["locs"], state["locs"]), state["distances"]
        comes_last = _backhaul_order(state, state["backhaul_units"] > 0) == 1
        allowed = way_out[:, :, None] + distances <= state["longest_arrival"][:, None]
        allowed &= ~comes_last[:, :, None] | (state["linehaul_units"] == 0)[:, None]
        speed = state["speed"].to(distances.dtype)
        times = distances / speed[:, :, None], way_out / speed, state["way_home"] / speed
        return Legs(*times, state["service_time"], allowed, count_depots(state))

    def load(self, state: State) -> Tensor:
        return state["linehaul_load"].maximum(state["backhaul_load"]) / state["load_limit"]

    def scalars(self, state: State) -> Tensor:
        locs = state["locs"]
        home = rows_of(locs, state["current_depot"]) if "current_depot" in state else locs[..., :1, :]
        way = (home - rows_of(locs, state["current_node"])).squeeze(-2)
        return torch.cat([super().scalars(state), way * (3 * ~state["open_route"] / state["extent"])], -1)


class MTVRPFeatures(DepotTourFeatures):
    """Coordinates, both demands, windows and the variant; the loads, time and length used so far.

    A node's distance is that to the nearest depot. The route's own depot is the only one that the mask
    allows, which is how the decoder's glimpse finds it.
    """

    node_size = 11
    scalar_size = 7
    has_lengths = True
    length_keys = ("distance_limit", "duration_limit", "service_time", "time_windows", *LENGTH_KEYS)
    coordinate_keys = ("locs",)
    hints = MTVRPHints()

    def count_depots(self, state: State) -> int:
        return count_depots(state)

    def describe(self, state: State) -> list[Tensor]:
        return [
            *(state[f"{haul}_units"] / state["load_limit"] for haul in HAULS),
            *windows.describe_windows(state, state["service_time"], state["distances"] / state["speed"]),
            _backhaul_order(state, state["backhaul_units"] > 0),
            state["open_route"],
            2 * state["distances"] / state["distance_limit"].clamp(min=torch.finfo().tiny),
        ]

    def progress(self, state: State) -> list[Tensor]:
        is_timed = state["time_windows"][..., 0, 1:] < torch.inf
        return [
            *(state[f"{haul}_load"] / state["load_limit"] for haul in HAULS),
            _backhaul_order(state, state["backhaul_load"] > 0),
            (state["current_time"] / state["horizon"] * is_timed).clamp(max=1),
            state["current_route_length"] / state["distance_limit"].clamp(min=torch.finfo().tiny),
            state["open_route"],
            is_timed,
        ]

    def edges(self, state: State) -> Tensor:
        distances, speed = super().edges(state), state["speed"].unsqueeze(-1)
        assert distances is not None
        costs = windows.timed_costs(state, distances / speed, state["service_time"], count_depots(state))
        return costs * (speed / state["extent"].unsqueeze(-1)).to(costs.dtype)


def _backhaul_order(state: State, has_backhaul: Tensor) -> Tensor:
    """1 for a backhaul that no linehaul may follow, -1/2 for one that mixes with them, and else 0."""
    if "backhaul_class" not in state:
        return has_backhaul
    return has_backhaul * torch.where(state["backhaul_class"] == MIXED, -0.5, 1.0)
