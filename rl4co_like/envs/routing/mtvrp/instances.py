"""The entries of an instance: their checks, and what holds where one is absent."""

import torch
from tensordict import TensorDict
from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.tensors import as_coordinates, batch_to_scalar, unexpand
from rl4co_like.envs.common.validation import (
    refuse_where,
    require_coordinates,
    require_non_negative,
    require_one_amount,
)
from rl4co_like.envs.routing.common import loads, windows
from rl4co_like.envs.routing.common.base import require_counts, require_positive
from rl4co_like.envs.routing.common.windows import as_times
from rl4co_like.errors import InputError

HAULS = ("linehaul", "backhaul")
DEMAND_KEYS = ("demand_linehaul", "demand_backhaul")
MIXED = 2
"""The `backhaul_class` under which linehauls may follow backhauls. Under 1 they may not."""
_COLUMNS = {
    "vehicle_capacity": 1.0,
    "capacity_original": 1.0,
    "speed": 1.0,
    "distance_limit": torch.inf,
    "open_route": False,
}
"""The entries with one number per instance, and what holds without them."""


def count_depots(td: State) -> int:
    """The number of depots, which a batch shares. A state shows it by a shape, so no step reads a value."""
    if "depot_customers" in td:
        return td["depot_customers"].shape[-1]
    return int(batch_to_scalar(td["num_depots"])) if "num_depots" in td and "visited" not in td else 1


def complete(td: State) -> dict[str, Tensor]:
    """Every entry of the instances in `td`, with those that are absent set so that they restrict nothing.

    `backhaul_class` and `duration_limit` stay absent, which spares each step their rules.
    """
    locs = as_coordinates(td["locs"])
    *batch, count, _ = locs.shape
    entries = {"locs": locs}
    for key, default in _COLUMNS.items():
        value = td[key] if key in td else torch.full(batch, default, device=locs.device)
        entries[key] = value.reshape(*batch, 1)
    for key in (*DEMAND_KEYS, "service_time"):
        entries[key] = _with_depots(td[key], count) if key in td else locs.new_zeros(*batch, count)
    if "time_windows" in td:
        entries["time_windows"] = as_times(td["time_windows"])
    else:
        entries["time_windows"] = locs.new_tensor([0, torch.inf]).repeat(*batch, count, 1)
    entries |= {key: td[key].reshape(*batch, 1) for key in ("backhaul_class", "duration_limit") if key in td}
    entries |= {key: as_times(entries[key]) for key in ("distance_limit", "duration_limit") if key in entries}
    return entries | {"open_route": entries["open_route"].bool()}


def mixes_hauls(entries: State) -> Tensor:
    """Where linehauls may follow backhauls, `[*B, 1]`."""
    if "backhaul_class" not in entries:
        return torch.zeros_like(entries["open_route"])
    return entries["backhaul_class"] == MIXED


def demands_of(entries: State) -> tuple[Tensor, Tensor, Tensor]:
    """Linehauls then backhauls `[*B, 2N]`, and their unit and a vehicle `[*B, 1]`."""
    batch, keys = entries["locs"].shape[:-2], (*DEMAND_KEYS, "vehicle_capacity", "capacity_original")
    *demands, vehicle, original = (unexpand(entries[key], len(batch)) for key in keys)
    both = torch.cat(torch.broadcast_tensors(*demands), -1).expand(*batch, -1)
    # Where a vehicle holds the original capacity, demands are in its units already.
    return both, original.where(vehicle != original, 1), entries["vehicle_capacity"]


def check_entries(td: TensorDict) -> dict[str, Tensor]:
    """The entries that `td` has, if each is well formed. Demands get the depots' zeros if they lack them."""
    batch, dims = td.batch_size, td.batch_dims
    given = {"locs": require_coordinates(td, "locs", batch, ("N", 2))}
    count, depots = given["locs"].shape[-2], 1
    if "num_depots" in td:
        counts = require_counts(require_one_amount(td, "num_depots"), "num_depots", dims)
        depots, given["num_depots"] = batch_to_scalar(counts), counts
        refuse_where(counts != depots, dims, f"a batch has one 'num_depots', here {depots}, but it differs")
    if count <= depots:
        raise InputError(f"'locs' holds no customer: it has {count} rows, and 'num_depots' is {depots}")
    lacks_depots = "demand_linehaul" in td and td["demand_linehaul"].shape[dims:] == (count - depots,)
    size = count - depots * lacks_depots
    for key in DEMAND_KEYS[: 1 + ("demand_backhaul" in td)]:
        given[key] = _with_depots(loads.as_load(require_non_negative(td, key, batch, (size,))), count)
        refuse_where(given[key][..., :depots] != 0, dims, f"{key!r} is not 0 at the depot")
    if "service_time" in td:
        given["service_time"] = as_times(require_non_negative(td, "service_time", batch, (count,)))
    if "time_windows" in td:
        given["time_windows"] = times = windows.require_windows(td, batch, count)
        differs = times[..., :depots, :] != times[..., :1, :]
        refuse_where(differs, dims, "the depots must share one window, but 'time_windows' gives another")
    return given | _check_columns(td)


def _check_columns(td: TensorDict) -> dict[str, Tensor]:
    batch, dims, given = td.batch_size, td.batch_dims, {}
    for key in ("distance_limit", "duration_limit"):
        if key in td:
            shape = (1,) if td[key].dim() > dims else ()
            given[key] = windows.require_limits(td, key, batch, shape).reshape(*batch, 1)
    if "open_route" in td:
        is_open = require_one_amount(td, "open_route")
        refuse_where(is_open != is_open.bool(), dims, "'open_route' is not 0 or 1")
        given["open_route"] = is_open.bool()
    if "backhaul_class" in td:
        given["backhaul_class"] = kind = require_one_amount(td, "backhaul_class")
        refuse_where((kind != 1) & (kind != MIXED), dims, f"'backhaul_class' is not 1 or {MIXED}")
    positive = ("vehicle_capacity", "capacity_original", "speed")
    return given | {key: require_positive(td, key) for key in positive if key in td}


def _with_depots(amounts: Tensor, count: int) -> Tensor:
    return amounts if amounts.shape[-1] == count else pad(amounts, (count - amounts.shape[-1], 0))
