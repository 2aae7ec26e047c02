"""Random requests, each of which a vehicle of its own can serve."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from rl4co_like.envs.common.coordinates import extent
from rl4co_like.envs.common.validation import require_amount, require_amount_range
from rl4co_like.envs.routing.common.base import nodes_of
from rl4co_like.envs.routing.cvrptw import CVRPTWGenerator, NumberOrRange
from rl4co_like.envs.routing.pdp import round_up_to_pairs


class PDPTWGenerator(CVRPTWGenerator):
    """Draws N/2 pickups, then their deliveries, by the CVRPTW generator's arguments. An odd N is rounded up.

    A delivery lies `pair_spread` of the way from its pickup to an independent point: a number, or
    `[lowest, highest]` to draw one for each instance. Li and Lim's pairs are neighbours, at about 0.3.
    `vehicle_cost` is in sides of the square. Without it, the fewest vehicles come first.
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
        max_time: NumberOrRange = 1000,
        scale: bool = False,
        service_share: NumberOrRange = 0.0,
        window_share: NumberOrRange | None = None,
        unconstrained_share: NumberOrRange = 0.0,
        *,
        pair_spread: NumberOrRange = (0.2, 1.0),
        vehicle_cost: float | None = None,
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
        self._spreads = require_amount_range("pair_spread", pair_spread, most=1)
        self.vehicle_cost = None if vehicle_cost is None else require_amount("vehicle_cost", vehicle_cost)

    def _draw(self, batch_size: list[int], size: int) -> dict[str, Tensor]:
        entries = super()._draw(batch_size, size := round_up_to_pairs(size))
        entries["demand"][..., size // 2 :] = 0
        if self.vehicle_cost is not None:
            entries["vehicle_cost"] = self.vehicle_cost * extent(nodes_of(entries))
        return entries

    def _draw_customers(self, batch_size: list[int], size: int) -> dict[str, Tensor]:
        entries = super()._draw_customers(batch_size, size)
        pickups, others = entries["locs"].chunk(2, -2)
        spread = torch.empty_like(pickups[..., :1, :1]).uniform_(*self._spreads)
        return entries | {"locs": torch.cat([pickups, pickups.lerp(others, spread)], -2)}

    def _draw_day(self, locs: Tensor, horizon: Tensor, service: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        outward, homeward = (locs[..., 1:, :] - locs[..., :1, :]).norm(dim=-1).chunk(2, -1)
        between = service + torch.sub(*locs[..., 1:, :].chunk(2, -2)).norm(dim=-1)
        horizon = horizon.maximum((outward + between + service + homeward).amax(-1, keepdim=True).ceil())
        last = horizon - service - homeward
        opens, closes = self._draw_windows(outward, last - between, horizon)
        later = self._draw_windows(opens.maximum(outward) + between, last, horizon)
        return horizon, torch.cat([opens, later[0]], -1), torch.cat([closes, later[1]], -1)
