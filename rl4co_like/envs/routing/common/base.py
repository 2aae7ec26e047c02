"""The base of the constructive routing envs, and how they read instances.

Instances list the customers alone, while a state puts the depots before them. Both forms are read here.
"""

from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.envs.common.constructive import ConstructiveEnv
from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.solving import require_problem
from rl4co_like.envs.common.tensors import as_coordinates, as_summable, unexpand
from rl4co_like.envs.common.validation import (
    refuse_where,
    require_amounts,
    require_coordinates,
    require_entry,
)
from rl4co_like.envs.routing.common.loads import as_load
from rl4co_like.envs.routing.geometry import narrow_locations
from rl4co_like.limits import MAX_NUMBER
from rl4co_like.problems import Instance, UnsupportedInstanceError

_PER_NODE_KEYS = ("action_mask", "visited", "visited_time")
"""Every state has one of these, with an entry for each depot and customer."""


class RoutingEnv(ConstructiveEnv):
    """Refuses the keys of other routing problems' rules, and reads files' coordinates as float32."""

    rule_keys = frozenset(
        {
            *("depot", "num_depots", "cost_matrix", "distance_matrix", "duration_matrix", "travel_times"),
            *("demand", "demand_linehaul", "demand_backhaul", "backhaul_class", "num_vehicles", "num_agents"),
            *("time_windows", "durations", "service_time", "distance_limit", "max_length", "open_route"),
            *("prize", "penalty", "prize_required", "skills", "speed", "service_times"),
            *("duration_limit", "fixed_cost", "unit_cost", "vehicle_cost", "max_duration", "open_routes"),
        }
    )

    @classmethod
    def _from_file(cls, td: TensorDict) -> dict[str, Tensor]:
        return narrow_locations(cls.check_instances(td))


def require_points(instance: Instance, problem: str) -> tuple[Any, np.ndarray]:
    """For `from_instance`: a routing instance of this problem with any depot first, and its points."""
    routing = require_problem(instance, problem)
    if (points := routing.points()) is None:
        raise UnsupportedInstanceError(f"the {problem} env needs coordinates, and the instance has none")
    if routing.has_depot and routing.depot != 0:
        raise UnsupportedInstanceError(f"the {problem} env needs the depot at node 0, not {routing.depot}")
    return routing, points


def lists_depots(td: State) -> bool:
    """Whether `locs` begins with the depots, as it does in a state."""
    return any(key in td and td[key].shape[-1] == td["locs"].shape[-2] for key in _PER_NODE_KEYS)


def nodes_of(td: State) -> Tensor:
    """The coordinates `[*B, N, 2]` of the depots and the customers."""
    locs = td["locs"]
    if "depot" not in td or lists_depots(td):
        return as_coordinates(locs)
    batch = locs.shape[:-2]
    parts = [unexpand(part, len(batch)) for part in (td["depot"].reshape(*batch, -1, 2), locs)]
    distinct = list(map(max, *(part.shape[:-2] for part in parts)))
    nodes = torch.cat([part.expand(*distinct, -1, -1) for part in parts], -2)
    return as_coordinates(nodes).expand(*batch, -1, -1)


def amounts_of(td: State, key: str, count: int) -> Tensor:
    """The entry `key` for all `count` nodes, `[*B, count]`, with 0 for the depot."""
    amounts = as_summable(td[key])
    return amounts if amounts.shape[-1] == count else pad(amounts, (1, 0))


def require_locations(td: TensorDict, depot_shape: tuple[int, ...] = (2,)) -> dict[str, Tensor]:
    """`depot`, of shape `[2]` or `[depots, 2]`, and the customers' `locs`, in one dtype."""
    batch = td.batch_size
    locs = require_coordinates(td, "locs", batch, ("N", 2))
    if lists_depots(td):
        depots = depot_shape[0] if len(depot_shape) > 1 else 1
        return {"depot": locs[..., :depots, :].reshape(*batch, *depot_shape), "locs": locs[..., depots:, :]}
    depot = require_coordinates(td, "depot", batch, depot_shape)
    dtype = torch.promote_types(depot.dtype, locs.dtype)
    return {"depot": depot.to(dtype), "locs": locs.to(dtype)}


def require_customer_amounts(td: TensorDict, key: str) -> Tensor:
    """The customers' amounts `[*B, N]`, from an entry that has one for each row of `locs`."""
    return require_amounts(td, key, (td["locs"].shape[-2],), summed=True)[..., int(lists_depots(td)) :]


def require_counts(amounts: Tensor, key: str, batch_dims: int) -> Tensor:
    """The amounts as int64, if they are whole and at least 1."""
    refuse_where((amounts < 1) | (amounts != amounts.round()), batch_dims, f"{key!r} is below 1 or not whole")
    refuse_where(amounts > MAX_NUMBER, batch_dims, f"{key!r} is above {MAX_NUMBER:.0e}")
    return amounts.long()


def require_positive(td: TensorDict, key: str) -> Tensor:
    """The entry `key`, one number above 0 per instance, as `[*B, 1]`."""
    value = require_entry(td, key, td.batch_size, () if td[key].dim() == td.batch_dims else (1,))
    refuse_where(value <= 0, td.batch_dims, f"{key!r} is not above 0")
    return as_load(value).reshape(*td.batch_size, 1)
