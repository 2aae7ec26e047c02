"""Random instances with optional customers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from rl4co_like.envs.common.coordinates import extent
from rl4co_like.envs.common.generator import CountRange
from rl4co_like.envs.common.validation import require_amount_range
from rl4co_like.envs.routing.common.base import nodes_of
from rl4co_like.envs.routing.cvrptw import CVRPTWGenerator, NumberOrRange


class PCVRPTWGenerator(CVRPTWGenerator):
    """Draws CVRPTW instances, by that generator's arguments, with a `penalty` `[N]` for each customer.

    A penalty is its customer's demand over the mean, times a uniform factor from 0.5 to 1.5, times the side
    of the square over the root of N, times `penalty_scale`, which is 1.7 in PyVRP's benchmark. That and
    `num_vehicles` are numbers, or `[lowest, highest]` to draw one for each instance.
    """

    torch_rng_only = True

    def __init__(
        self,
        num_loc: int | Sequence[int] = 20,
        min_loc: float = 0.0,
        max_loc: float = 150.0,
        loc_distribution: Any = "uniform",
        depot_distribution: Any = "uniform",
        min_demand: int = 1,
        max_demand: int = 10,
        demand_distribution: Any = "uniform",
        vehicle_capacity: float = 1.0,
        capacity: float | None = None,
        max_time: NumberOrRange = 480,
        scale: bool = False,
        service_share: NumberOrRange = 0.0,
        window_share: NumberOrRange | None = None,
        unconstrained_share: NumberOrRange = 0.0,
        *,
        penalty_scale: NumberOrRange = (1.5, 3.0),
        num_vehicles: int | Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            num_loc,
            min_loc,
            max_loc,
            loc_distribution,
            depot_distribution,
            min_demand,
            max_demand,
            demand_distribution,
            vehicle_capacity,
            capacity,
            max_time,
            scale,
            service_share,
            window_share,
            unconstrained_share,
            **kwargs,
        )
        self._scales = require_amount_range("penalty_scale", penalty_scale)
        self._fleets = None if num_vehicles is None else CountRange("num_vehicles", num_vehicles)

    def _draw(self, batch_size: list[int], size: int) -> dict[str, Tensor]:
        entries = super()._draw(batch_size, size)
        demand, spacing = entries["demand"].float(), extent(nodes_of(entries)) / size**0.5
        weights = (demand / demand.mean(-1, keepdim=True)).nan_to_num(1) * (0.5 + torch.rand_like(demand))
        entries["penalty"] = weights * spacing * torch.empty_like(spacing).uniform_(*self._scales)
        if self._fleets is not None:
            entries["num_vehicles"] = torch.randint(
                self._fleets.lowest, self._fleets.highest + 1, spacing.shape
            )
        return entries
