"""The entries of an instance: their checks, their defaults, and their form as a `RoutingInstance`."""

from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.solving import from_numpy, to_numpy
from rl4co_like.envs.common.tensors import as_coordinates, as_float
from rl4co_like.envs.common.validation import refuse_where, require_amounts, require_coordinates
from rl4co_like.envs.routing.common import numbering
from rl4co_like.envs.routing.common.base import lists_depots, require_counts
from rl4co_like.limits import MAX_NUMBER
from rl4co_like.problems import Instance, RoutingInstance, VehicleType

_DEFAULTS = {"fixed_cost": 0.0, "unit_cost": 1.0, "speed": 1.0}


def check_entries(td: TensorDict) -> dict[str, Tensor]:
    """The well-formed instances in `td`, which may be a state, with `locs` holding the customers only."""
    batch, dims = td.batch_size, td.batch_dims
    capacity = require_counts(require_amounts(td, "capacity", ("K",), summed=True), "capacity", dims)
    depot, locs = (
        require_coordinates(td, "depot", batch, (2,)),
        require_coordinates(td, "locs", batch, ("N", 2)),
    )
    types, dtype = capacity.shape[-1], torch.promote_types(depot.dtype, locs.dtype)
    locs = locs[..., types:, :] if lists_depots(td) else locs
    demand = require_amounts(td, "demand", (locs.shape[-2],), summed=True)
    refuse_where(demand != demand.round(), dims, "'demand' is not whole (scale it and 'capacity' up)")
    refuse_where(demand > capacity.amax(-1, keepdim=True), dims, "'demand' is above every 'capacity'")
    refuse_where(demand.sum(-1) > MAX_NUMBER, dims, f"'demand' adds up to more than {MAX_NUMBER:.0e}")
    entries = {
        "depot": depot.to(dtype),
        "locs": locs.to(dtype),
        "demand": demand.long(),
        "capacity": capacity,
    }
    entries |= {key: require_amounts(td, key, (types,)) for key in _DEFAULTS if key in td}
    if "speed" in td:
        refuse_where(entries["speed"] == 0, dims, "'speed' is not above 0")
    if "num_vehicles" in td:
        counts = require_amounts(td, "num_vehicles", (types,), summed=True)
        entries["num_vehicles"] = require_counts(counts, "num_vehicles", dims)
    return entries


def complete(td: State) -> dict[str, Tensor]:
    """`locs` `[*B, K + N, 2]`, with the depot once for each type, and their costs and speeds `[*B, K]`."""
    locs, shape = as_coordinates(td["locs"]), td["capacity"].shape
    if not lists_depots(td):
        locs = torch.cat([as_coordinates(td["depot"]).unsqueeze(-2).expand(*shape, 2), locs], -2)
    rates = {
        key: as_float(td[key]) if key in td else locs.new_full(shape, each) for key, each in _DEFAULTS.items()
    }
    return {"locs": locs} | rates


def fleet_sizes(state: TensorDict) -> list[int]:
    """The vehicles of each type. Without a limit, there is one for each customer."""
    if "num_vehicles" in state:
        return state["num_vehicles"].tolist()
    return [len(state["demand"])] * len(state["capacity"])


def to_routing(state: TensorDict, min_max: bool) -> RoutingInstance:
    """One row of a reset state, with the depot as one node."""
    types = len(state["capacity"])
    counts = fleet_sizes(state) if "num_vehicles" in state else [None] * types
    columns = (state[key].tolist() for key in ("capacity", "fixed_cost", "unit_cost", "speed"))
    fleet = tuple(
        VehicleType(count, capacity, 0, fixed, unit, speed=speed)
        for count, capacity, fixed, unit, speed in zip(counts, *columns, strict=True)
    )
    points, demands = (to_numpy(state[key][types - 1 :]) for key in ("locs", "demand_units"))
    instance = RoutingInstance("hfvrp", "hfvrp", points, demands=demands, fleet=fleet, min_max=min_max)
    return numbering.in_file_order(instance, state)


def from_routing(instance: Instance, min_max: bool) -> TensorDict:
    """An hfvrp or a cvrp with one depot, and no rule but capacities."""
    routing = numbering.require_plane(instance, "hfvrp", "hfvrp", "cvrp")
    types = routing.vehicle_types
    numbering.refuse_rules(
        "hfvrp",
        {
            "this objective under its cost_type": routing.min_max != min_max,
            "several depots": len(routing.depots) > 1,
            "time windows": routing.time_windows is not None,
            "service times": min_max and routing.service_times is not None and routing.service_times.any(),
            "backhauls": routing.pickups is not None,
            "open routes": routing.open_routes,
            "limits on routes": any((each.max_length, each.max_duration) != (None, None) for each in types),
        },
    )
    routing, numbers = numbering.lead_with(routing, routing.depots)
    points, counts = routing.points(), np.array(routing.vehicle_counts)
    entries: dict[str, Any] = {key: [float(getattr(each, key)) for each in types] for key in _DEFAULTS}
    if min_max or (counts != routing.size - 1).any():
        entries["num_vehicles"] = counts
    demands = np.zeros(routing.size, np.int64) if routing.demands is None else routing.demands
    entries |= {"demand": demands[1:], "capacity": [each.capacity or 1 for each in types]}
    return from_numpy(depot=points[0], locs=points[1:], **entries, **numbers)
