"""Instances list the customers alone, while a state puts the depots before them. Both forms are read here."""

import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.envs.common.amounts import as_summable, require_amounts
from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.tensors import as_coordinates
from rl4co_like.envs.common.validation import refuse_where, require_coordinates
from rl4co_like.limits import LARGEST_NUMBER


def lists_depots(td: State) -> bool:
    """Whether `locs` begins with the depots, as it does in a state."""
    mask = td.get("action_mask", None)
    return mask is not None and mask.shape[-1] == td["locs"].shape[-2]


def nodes_of(td: State) -> Tensor:
    """The coordinates `[*B, N, 2]` of the depots and the customers."""
    locs = td["locs"]
    if lists_depots(td):
        return locs
    return as_coordinates(torch.cat([td["depot"].reshape(*locs.shape[:-2], -1, 2), locs], -2))


def amounts_of(td: State, key: str, count: int) -> Tensor:
    """The entry `key` for all `count` nodes, `[*B, count]`, with 0 for the depot."""
    amounts = as_summable(td[key])
    return amounts if amounts.shape[-1] == count else torch.nn.functional.pad(amounts, (1, 0))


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
    refuse_where(amounts > LARGEST_NUMBER, batch_dims, f"{key!r} is above {LARGEST_NUMBER:.0e}")
    return amounts.long()
