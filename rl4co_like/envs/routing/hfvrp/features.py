"""What a policy reads of a mixed fleet."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.envs.common.coordinates import extent
from rl4co_like.envs.common.features import State, share_of, share_of_largest
from rl4co_like.envs.routing.common.depots import DepotTourFeatures


class HFVRPFeatures(DepotTourFeatures):
    """Each type of vehicle is a node at the depot, and that of the route is the second anchor.

    Capacities and demands are shares of the largest vehicle, and times of an estimate of the longest.
    """

    node_size = 9
    anchor_count = 2
    scalar_size = 7
    has_lengths = True
    length_keys = ("fixed_cost", "vehicle_time", "longest_time", "time_scale")

    def count_depots(self, state: State) -> int:
        return state["capacity"].shape[-1]

    def describe(self, state: State) -> list[Tensor]:
        capacity, demand = state["capacity"], state["demand_units"]
        trip = state["fixed_cost"] + 2 * extent(state["locs"]) * state["unit_cost"]
        fleet_room = capacity * state["num_vehicles"] if "num_vehicles" in state else None
        of_types = [
            *(share_of_largest(each) for each in (capacity, state["unit_cost"], state["speed"])),
            share_of(state["fixed_cost"], trip),
            share_of_largest(trip / capacity),
            torch.ones_like(trip) if fleet_room is None else share_of(fleet_room, state["demand_left"]),
        ]
        customers = state["demand"].shape[-1]
        return [demand / capacity.amax(-1, keepdim=True), *(pad(each, (0, customers)) for each in of_types)]

    def edges(self, state: State) -> Tensor:
        costs, types = super().edges(state), self.count_depots(state)
        assert costs is not None
        # Otherwise the types would be each other's nearest neighbours, and distort the depot's spacing.
        costs[:, :types, :types] = costs[:, :1, types:].mean(-1, keepdim=True)
        return costs

    def anchors(self, state: State) -> Tensor:
        return torch.cat([state["current_node"], state["vehicle_type"]], -1)

    def progress(self, state: State) -> list[Tensor]:
        capacity, kind, speed = state["capacity"], state["vehicle_type"], state["speed"]
        largest, room = capacity.amax(-1, keepdim=True), state["room"].clamp(min=0)
        return [
            room / largest,
            room / capacity.gather(-1, kind),
            share_of(state["demand_left"], 2 * largest),
            state["i"] / state["demand"].shape[-1],
            *(share_of(state[key], 2 * state["time_scale"]) for key in ("vehicle_time", "longest_time")),
            speed.cumsum(-1).gather(-1, kind) / speed.sum(-1, keepdim=True),
        ]
