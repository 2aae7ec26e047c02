"""Items under a capacity: their generator, exact limits, and what still fits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.generator import Count, CountRange, Generator
from rl4co_like.envs.common.solving import from_numpy, to_numpy
from rl4co_like.envs.common.tensors import FLOAT32_ROUNDING, exact_dtype, unexpand
from rl4co_like.envs.common.validation import refuse_where, require_amounts, require_one_amount
from rl4co_like.errors import InputError, require_number
from rl4co_like.problems import PackingInstance

_WHOLE_IN_FLOAT64 = 2**53


class ItemGenerator(Generator):
    """The base of generators of `weights` `[N]` and `capacity` `[1]`. A subclass sets `weights`.

    With `num_items=[lowest, highest]`, each call draws one N. By default the capacity is N / 2 times the
    midpoint of the weights' bounds, and at least `max_weight`.
    """

    weights: Any

    num_items = Count("sizes")

    def __init__(
        self, num_items: int | Sequence[int], max_weight: float, capacity: float | None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.sizes = CountRange("num_items", num_items)
        self.capacity = capacity
        self.max_weight = require_number("max_weight", max_weight, positive=True)
        if capacity is not None and require_number("capacity", capacity, positive=True) >= _WHOLE_IN_FLOAT64:
            raise InputError(f"capacity must be below 2^53, not {capacity!r}")
        if capacity is not None and max_weight > capacity:
            raise InputError(f"max_weight is {max_weight}, which is above the capacity of {capacity}")

    def _generate(self, batch_size: list[int]) -> TensorDict:
        count = self.sizes.draw()
        capacity = self.capacity or max(self.max_weight, count * (self.weights.lowest + self.max_weight) / 4)
        limits = torch.full((*batch_size, 1), capacity, dtype=exact_dtype(capacity))
        return TensorDict({"weights": self.weights.draw(*batch_size, count), "capacity": limits}, batch_size)


def require_items(td: TensorDict) -> dict[str, Tensor]:
    """The valid `weights` `[*B, N]` and `capacity` `[*B, 1]` of instances."""
    weights, capacity = require_amounts(td, "weights", ("N",)), require_one_amount(td, "capacity")
    refuse_where(capacity == 0, td.batch_dims, "'capacity' is not above 0")
    refuse_where(capacity >= _WHOLE_IN_FLOAT64, td.batch_dims, "'capacity' is not below 2^53")
    return {"weights": weights, "capacity": capacity}


def load_limit(td: State) -> Tensor:
    """The limit `[*B, 1]` of a float64 load: exact for whole weights, else wider by float32's rounding."""
    batch = td["weights"].shape[:-1]
    weights = unexpand(td["weights"], len(batch)).double()
    capacity = td["capacity"].reshape(*batch, 1).double()
    whole = (weights == weights.round()).all(-1, keepdim=True)
    return capacity.where(whole, capacity * (1 + FLOAT32_ROUNDING))


def allowed_load(td: State) -> Tensor:
    """What `load_limit` gives the masks, worked out anew for the checkers."""
    weights = unexpand(td["weights"], td["weights"].dim() - 1).double()
    capacity = td["capacity"].reshape(*td["weights"].shape[:-1], 1).double()
    return capacity * (1 + 2.0**-23 * (weights % 1).any(-1, keepdim=True).double())


def to_items(state: TensorDict) -> tuple[np.ndarray, float]:
    """One instance's weights `[N]`, and the load that its mask allows."""
    return to_numpy(state["weights"]), load_limit(state).item()


def from_items(instance: PackingInstance) -> TensorDict:
    """`weights` and `capacity` as whole numbers, for which the mask has no tolerance."""
    weights, capacity = instance.whole_units()
    return from_numpy(weights=weights, capacity=[capacity])


def fill_up(weights: np.ndarray, limit: float, packed: list[int], is_free: np.ndarray) -> list[int]:
    """The `packed` items, and then free ones until none fits. All of them stop being free."""
    is_free[packed], load = False, sum(weights[packed].tolist())
    while (fits := is_free & (weights <= limit - load)).any():
        packed = [*packed, item := int(fits.argmax())]
        is_free[item], load = False, load + weights[item]
    return packed


def best_follow_up(weights: Tensor, values: Tensor, room: Tensor) -> Tensor:
    """For each item, the highest of `values` among the other items that weigh at most its `room`, or 0.

    All are `[*B, N]`. Items that are out of play have the value 0.
    """
    ascending, order = (part.expand(weights.shape) for part in unexpand(weights, weights.dim() - 1).sort())
    by_weight = values.gather(-1, order)
    best = pad(by_weight.cummax(-1).values, (1, 0))
    runner_up = pad(by_weight.minimum(best[..., :-1]).cummax(-1).values, (1, 0))
    fitting = torch.searchsorted(ascending.to(room.dtype).contiguous(), room.contiguous(), right=True)
    best, runner_up = best.gather(-1, fitting), runner_up.gather(-1, fitting)
    return runner_up.where((weights <= room) & (values == best), best)
