"""What limits a route: its loads, its length, its windows and its duration."""

import torch
from torch import Tensor

from rl4co_like.envs.common.features import State
from rl4co_like.envs.routing.common import loads, windows
from rl4co_like.envs.routing.geometry import distances_from
from rl4co_like.envs.routing.mtvrp.instances import HAULS, MIXED, demands_of
from rl4co_like.kernels.masks import at_most, within

LENGTH_KEYS = (
    *windows.TIME_KEYS,
    *("current_route_length", "longest_arrival", "longest_route", "latest_return"),
    *("busy_time", "latest_departure", "longest_duration"),
)
LOAD_KEYS = (
    "load_limit",
    *(key.format(haul) for haul in HAULS for key in ("{}_units", "{}_load", "used_capacity_{}")),
)


def start_route(entries: State, distances: Tensor) -> dict[str, Tensor]:
    """An empty vehicle, and the bounds that follow from the `distances` `[*B, N]` to the nearest depot.

    `longest_arrival` and `latest_arrival` leave room for the way there.
    """
    locs, is_open, speed, limit = (entries[key] for key in ("locs", "open_route", "speed", "distance_limit"))
    home, dtype = distances * ~is_open, torch.promote_types(locs.dtype, limit.dtype)
    longest = (limit + windows.length_tolerance(limit, locs) - home).to(dtype)
    # An open route is never late at the depot.
    time_home = (distances / speed).masked_fill(is_open, -torch.inf)
    times, service = entries["time_windows"], entries["service_time"]
    state = windows.start_clock(locs, times, service, time_home, speed, locs, speed.double())
    units, room = loads.exact_loads(*demands_of(entries))
    state |= {"distances": distances, "way_home": home, "longest_arrival": longest}
    state |= {"load_limit": room.contiguous(), "current_route_length": room.new_zeros(room.shape)}
    for haul, demands in zip(HAULS, units.chunk(2, -1), strict=True):
        state[f"{haul}_units"] = demands.contiguous()
        state[f"{haul}_load"] = room.new_zeros(room.shape)
        state[f"used_capacity_{haul}"] = room.new_zeros(room.shape, dtype=torch.float32)
    if "duration_limit" in entries:
        duration = entries["duration_limit"]
        state["longest_duration"] = duration + windows.length_tolerance(duration * speed, locs) / speed
        state["busy_time"] = room.new_zeros(room.shape)
        state["latest_departure"] = room.new_full(room.shape, torch.inf)
    return state


def drive(state: State, here: Tensor, stop: Tensor, leg: Tensor, on_route: Tensor) -> dict[str, Tensor]:
    """What changes on a `leg` to the node `here`. `stop` is its customer, or 0. All are `[*B, 1]`."""
    travel, service = leg / state["speed"], state["service_time"]
    changes = {
        "current_time": windows.advance_clock(state, stop, travel, service),
        "current_route_length": (state["current_route_length"] + leg) * on_route,
        "distances": distances_from(state["locs"], here),
    }
    linehaul, backhaul = (
        loads.carry(state[f"{haul}_units"], state[f"{haul}_load"], stop, on_route) for haul in HAULS
    )
    if "backhaul_class" in state:
        # A further linehaul rides along the whole route so far, so it must fit beside the highest load.
        linehaul = linehaul.maximum(backhaul * (state["backhaul_class"] == MIXED))
    unit = state["vehicle_capacity"] / state["load_limit"]
    for haul, load in zip(HAULS, (linehaul, backhaul), strict=True):
        changes |= {f"{haul}_load": load, f"used_capacity_{haul}": (load * unit).float()}
    if "duration_limit" in state:
        reach, is_served = state["busy_time"] + travel, stop.bool()
        closes = state["time_windows"][..., 1].gather(-1, stop).where(is_served, torch.inf)
        changes["busy_time"] = (reach + service.gather(-1, stop) * is_served) * on_route
        changes["latest_departure"] = (
            state["latest_departure"].minimum(closes - reach).where(on_route, torch.inf)
        )
    return changes


def fitting(state: State, way_home: Tensor | None = None) -> Tensor:
    """The customers `[*B, N]` that the route can serve next. `way_home` is given with several depots."""
    distances, limit, picked_up = state["distances"], state["load_limit"], state["backhaul_load"]
    only_picks_up = picked_up.bool()
    if "backhaul_class" in state:
        only_picks_up &= state["backhaul_class"] != MIXED
    fits = at_most(state["linehaul_units"], limit - limit.where(only_picks_up, state["linehaul_load"]))
    fits &= at_most(state["backhaul_units"], limit - picked_up)
    fits &= windows.in_time(state, distances / state["speed"])
    if way_home is None:
        fits &= within(distances, state["current_route_length"], state["longest_arrival"])
    else:
        there_and_home = distances + way_home
        fits &= within(there_and_home, state["current_route_length"], state["longest_route"])
        fits &= in_time_home(state, there_and_home, way_home)
    if "duration_limit" in state:
        fits &= within_duration(state, state["way_home"] if way_home is None else way_home)
    return fits


def return_bounds(state: State) -> dict[str, Tensor]:
    """With several depots, the bounds `[*B, N]` on a route that goes on to a customer and to its own depot.

    `latest_return` leaves out the customer's service.
    """
    service, latest = state["service_time"], state["latest_arrival"]
    closes = (latest[..., :1] + service[..., :1]).masked_fill(state["open_route"], torch.inf)
    return {
        "longest_route": state["longest_arrival"] + state["way_home"],
        "latest_return": (closes - service).to(latest.dtype),
    }


def in_time_home(state: State, there_and_home: Tensor, way_home: Tensor) -> Tensor:
    """The customers after whom the vehicle is back in time, also if it has to wait for their windows."""
    speed, latest = state["speed"], state["latest_return"]
    after_waiting = torch.addcdiv(state["time_windows"][..., 0], way_home, speed) <= latest
    return within(there_and_home / speed, state["current_time"], latest).logical_and_(after_waiting)


def within_duration(state: State, way_home: Tensor) -> Tensor:
    """The customers `[*B, N]` with whom the route keeps `duration_limit`, if it leaves as late as it can."""
    (opens, closes), speed = state["time_windows"].unbind(-1), state["speed"].double()
    travel, afterwards = state["distances"] / speed, state["service_time"] + way_home / speed
    reach, start = state["busy_time"] + travel, (state["current_time"] + travel).maximum(opens)
    departure = state["latest_departure"].minimum(closes - reach)
    return reach.maximum(start - departure) + afterwards <= state["longest_duration"]
