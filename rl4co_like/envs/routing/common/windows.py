"""Time windows, and other bounds on how far a route may go: their rules, and what a policy reads of them.

A route begins when the depot's window opens. A vehicle must arrive by the end of a window, and waits if it is
early. Clocks are float64, so that rounding does not grow with the length of a route.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.envs.common.coordinates import extent
from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.solving import to_numpy
from rl4co_like.envs.common.tensors import rounding_per_instance
from rl4co_like.envs.common.validation import refuse_where, require_non_negative
from rl4co_like.kernels.masks import within
from rl4co_like.problems.windows import reach_faults, window_faults

TIME_KEYS = ("current_time", "latest_arrival", "horizon", "extent", "distances")
_WAIT_WEIGHT = 0.3
_FLOAT64_ROUNDING = 2.0**-46
"""Far above one rounding, because clocks are float64 themselves and gather an error at every stop."""
_MAX_FLOAT32_TIME = 2**16
"""Up to here, float32's tolerance is a small part of a whole unit."""


def require_limits(instances: State, key: str, batch: Sequence[int], shape: Sequence[int]) -> Tensor:
    """The entry `key`, which is 0 or more, and may be infinite, as floating-point numbers."""
    value = instances.get(key, None)
    finite = {key: value.nan_to_num(torch.nan, 0, -1)} if isinstance(value, Tensor) else instances
    require_non_negative(finite, key, batch, shape)
    return as_times(instances[key])


def require_windows(instances: State, batch: Sequence[int], count: int) -> Tensor:
    """`time_windows`, `[*B, count, 2]`, of which none is empty."""
    bounds = require_limits(instances, "time_windows", batch, (count, 2))
    for cause, faulty in window_faults(*bounds.unbind(-1)).items():
        refuse_where(faulty, len(batch), f"a window of 'time_windows' {cause}")
    return bounds


def refuse_unreachable(state: State, travel: Tensor) -> None:
    """Raise unless a vehicle of its own can serve each customer, `travel` `[*B, N + 1]` from the depot."""
    (opens, closes), latest = state["time_windows"].unbind(-1), state["latest_arrival"]
    arrival = travel + state["current_time"].to(latest.dtype)
    for cause, faulty in reach_faults(opens, closes.maximum(latest), arrival, latest).items():
        faulty[..., 0] = False
        refuse_where(faulty, travel.dim() - 1, f"a window of 'time_windows' {cause}")


def start_clock(
    locs: Tensor, windows: Tensor, service: Tensor, home: Tensor, speed: Tensor | float, *travel: Tensor
) -> dict[str, Tensor]:
    """The first time, the latest arrival at each node that still leads `home` in time, and the scales.

    `travel` are the entries from which travel times follow. `extent` is the longer side of the box around
    `locs`, and `horizon` the latest time that a window names.
    """
    # Services enter in float64, so only their values count towards the tolerance, and not their dtype.
    closes = windows[..., 1] + (
        _time_tolerance(windows, service.double(), *travel) + _coordinate_error(locs) / speed
    )
    latest, side = closes.minimum(closes[..., :1] - service - home), extent(locs).contiguous()
    last = windows.flatten(-2).nan_to_num(posinf=0).amax(-1, keepdim=True)
    return {
        "current_time": windows[..., 0, :1].to(torch.float64, copy=True),
        "latest_arrival": latest.to(torch.promote_types(home.dtype, windows.dtype)),
        "horizon": last.maximum(side / speed).to(locs.dtype),
        "extent": side,
    }


def advance_clock(state: State, node: Tensor, travel: Tensor, service: Tensor) -> Tensor:
    """The time `[*B, 1]` at which the vehicle leaves `node`, which is `travel`, `[*B, 1]`, away."""
    time, opens = state["current_time"], state["time_windows"][..., 0].gather(-1, node).double()
    departure = (time + travel).maximum(opens) + service.gather(-1, node)
    return torch.where(state["done"], time, departure.where(node.bool(), opens))


def in_time(state: State, travel: Tensor) -> Tensor:
    """The nodes, `travel` away, whose windows the vehicle meets, and from which it gets home in time."""
    return within(travel, state["current_time"], state["latest_arrival"])


def solver_times(state: State, service_key: str, depots: int = 1) -> dict[str, Any]:
    """The `time_windows` and `service_times` of a `RoutingInstance`, from one row of a state."""
    service = pad(state[service_key][depots:], (depots, 0))
    return {"time_windows": to_numpy(state["time_windows"]), "service_times": to_numpy(service)}


def greedy_costs(state: State, travel: Tensor) -> Tensor:
    """What the time-oriented nearest-neighbour rule minimises: travel, the time until service, and slack."""
    arrival = travel + state["current_time"].to(state["latest_arrival"].dtype)
    wait = (state["time_windows"][..., 0] - arrival).clamp(min=0)
    slack = (state["latest_arrival"] - arrival).clamp(min=0).minimum(state["horizon"])
    return 0.4 * travel + 0.4 * (travel + wait) + 0.2 * slack


def describe_windows(state: State, service: Tensor, travel: Tensor) -> list[Tensor]:
    """Each node's first and last arrival, service, and `travel` from the depot, against the horizon."""
    times = [state["time_windows"][..., 0], state["latest_arrival"], 8 * service, 2 * travel]
    return [(time / state["horizon"]).clamp(max=1) for time in times]


def timed_costs(state: State, travel: Tensor, service: Tensor, depots: int = 1) -> Tensor:
    """The `travel` times `[B, N, N]`, plus the wait and the lateness that a leg cannot avoid.

    A policy that is drawn to cheap edges then prefers nodes whose windows follow on from the current one.
    """
    opens, latest = state["time_windows"][..., 0], state["latest_arrival"]
    wait = (opens.unsqueeze(-2) - travel - (latest + service).unsqueeze(-1)).clamp(min=0)
    # Vehicles leave the depot when it opens, so there the early windows come first.
    wait[..., :depots, :] = (opens - opens[..., :1]).clamp(min=0).unsqueeze(-2)
    lateness = ((opens + service).unsqueeze(-1) + travel - latest.unsqueeze(-2)).clamp(min=0)
    return (travel + _WAIT_WEIGHT * wait + lateness).to(state["locs"].dtype)


def as_times(values: Tensor) -> Tensor:
    """Times or lengths as float32, unless they are float64, or integers too large for float32's tolerance."""
    if values.is_floating_point():
        return values if values.dtype == torch.float64 else values.float()
    return values.double() if (values.double() > _MAX_FLOAT32_TIME).any() else values.float()


def length_tolerance(limit: Tensor, locs: Tensor) -> Tensor:
    """What a route through `locs` may add to its `limit`, `[*B, 1]`, as float64."""
    return 4 * _rounding(limit.dim() - 1, limit, locs) * limit + _coordinate_error(locs)


def _time_tolerance(windows: Tensor, *spent: Tensor) -> Tensor:
    """How long after the end of each of `windows`, `[*B, N + 1, 2]`, a vehicle may arrive, as float64.

    The rounding of a window is a share of the time on the clock. That of the entries from which the time
    `spent` on a route follows is a share only of the time since the depot opened.
    """
    dims, closes = windows.dim() - 2, windows[..., 1].double()
    of_windows = _rounding(dims, windows) * closes
    if windows.dtype == torch.float32:
        return 4 * of_windows
    return 4 * of_windows.maximum(_rounding(dims, *spent) * (closes - windows[..., 0, :1]))


def _rounding(batch_dims: int, *entries: Tensor) -> Tensor:
    return reduce(
        torch.maximum, (rounding_per_instance(each, batch_dims, _FLOAT64_ROUNDING) for each in entries)
    )


def _coordinate_error(locs: Tensor) -> Tensor:
    """How far the rounding of `locs`, `[*B, N + 1, 2]`, may have moved a distance, `[*B, 1]`."""
    return _rounding(locs.dim() - 2, locs) * locs.flatten(-2).abs().amax(-1, keepdim=True)
