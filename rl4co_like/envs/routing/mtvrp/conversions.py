"""Between the env's entries and a `RoutingInstance`."""

from dataclasses import replace
from typing import Any

import numpy as np
from tensordict import TensorDict

from rl4co_like.envs.common.solving import from_numpy, to_numpy
from rl4co_like.envs.routing.common import loads, numbering, windows
from rl4co_like.envs.routing.mtvrp.instances import MIXED, count_depots, mixes_hauls
from rl4co_like.problems import Instance, RoutingInstance, VehicleType


def fleet_sizes(state: TensorDict) -> list[int]:
    """The vehicles at each depot: the file's, or else one for each customer."""
    depots = count_depots(state)
    return state["fleet_sizes"].tolist() if "fleet_sizes" in state else [len(state["locs"]) - depots] * depots


def to_routing(state: TensorDict) -> RoutingInstance:
    """One row of a reset state. With several depots it has a `fleet`, with a type for each."""
    rules = loads.whole_loads(
        state["load_limit"], demands=state["linehaul_units"], pickups=state["backhaul_units"]
    )
    rules |= {"open_routes": bool(state["open_route"]), "linehauls_first": not mixes_hauls(state)}
    vehicle, depots = {"capacity": rules.pop("capacity")}, count_depots(state)
    for key, rule in (("distance_limit", "max_length"), ("duration_limit", "max_duration")):
        if key in state and state[key].isfinite():
            vehicle[rule] = state[key].item()
    if "max_duration" in vehicle or state["time_windows"][:, 1].isfinite().any():
        rules |= windows.solver_times(state, "service_time", depots) | {"speed": state["speed"].item()}
    if depots == 1:
        rules |= vehicle
    else:
        counts = fleet_sizes(state) if "fleet_sizes" in state else [None] * depots
        rules["fleet"] = tuple(
            VehicleType(count, depot=depot, **vehicle) for depot, count in enumerate(counts)
        )
    return numbering.in_file_order(RoutingInstance("mtvrp", "mtvrp", to_numpy(state["locs"]), **rules), state)


def from_routing(instance: Instance) -> TensorDict:
    """Times become distances, and the day begins at 0. The number of vehicles is no rule of the env."""
    routing = numbering.require_plane(instance, "mtvrp", "cvrp", "cvrptw", "mtvrp", "vrp")
    types, times = routing.vehicle_types, routing.time_windows
    vehicle, depots = types[0], [each.depot for each in types]
    numbering.refuse_rules(
        "mtvrp",
        {
            "optional customers": not routing.visits_all,
            "the longest route as the objective": routing.min_max,
            "vehicles that differ": len({replace(each, count=None, depot=0) for each in types}) > 1,
            "two types of vehicle at one depot": len(set(depots)) < len(depots),
            "fixed costs": vehicle.fixed_cost,
            "depots with different windows": times is not None and (times[depots] != times[depots[0]]).any(),
        },
    )
    routing, entries = numbering.lead_with(routing, depots)
    entries |= _loads(routing, vehicle) | _limits(routing, vehicle)
    if len(depots) > 1:
        entries |= {"num_depots": np.array([len(depots)]), "fleet_sizes": np.array(routing.vehicle_counts)}
    return from_numpy(locs=routing.points(), **entries)


def _loads(routing: RoutingInstance, vehicle: VehicleType) -> dict[str, Any]:
    capacity = float(vehicle.capacity or 1)
    demands = np.zeros(routing.size) if routing.demands is None else routing.demands
    entries = {"demand_linehaul": demands / capacity, "capacity_original": [capacity]}
    if routing.pickups is not None:
        entries["demand_backhaul"] = routing.pickups / capacity
        if not routing.linehauls_first:
            entries["backhaul_class"] = [float(MIXED)]
        both = routing.linehauls_first and ((demands > 0) & (routing.pickups > 0)).any()
        numbering.refuse_rules("mtvrp", {"a customer with both hauls, where linehauls come first": both})
    return entries


def _limits(routing: RoutingInstance, vehicle: VehicleType) -> dict[str, Any]:
    entries: dict[str, Any] = {"open_route": [True]} if routing.open_routes else {}
    speed, service, times = vehicle.speed or 1.0, routing.service_times, routing.time_windows
    lengths = [] if vehicle.max_length is None else [vehicle.max_length]
    if times is not None:
        entries["time_windows"] = (times - times[0, 0]).clip(min=0) * speed
    if vehicle.max_duration is not None:
        # A duration bounds the length too, which is the limit that policies read.
        lengths.append(vehicle.max_duration * speed)
        if times is not None or (service is not None and service.any()):
            entries["duration_limit"] = [lengths[-1]]
    if service is not None and (times is not None or "duration_limit" in entries):
        entries["service_time"] = service * speed
    return entries | ({"distance_limit": [float(min(lengths))]} if lengths else {})
