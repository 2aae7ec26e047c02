"""Random instances with a mixed fleet."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from rl4co_like.envs.common.generator import CountRange
from rl4co_like.envs.common.validation import require_amount_range
from rl4co_like.envs.routing.common.generator import DepotGenerator
from rl4co_like.envs.routing.cvrp.generator import demand_bounds
from rl4co_like.envs.routing.hfvrp.packing import UNPLACED, plan_vehicles

NumberOrRange = float | Sequence[float]
_FIXED_COST_EXPONENT = 1.2
"""As in the benchmark of Pessoa et al. (2018), so that the largest vehicle is not always the best."""


class HFVRPGenerator(DepotGenerator):
    """Draws `depot`, `locs`, whole `demand` `[N]`, and `capacity`, `speed` and both costs `[K]`.

    The defaults for demands, capacities and speeds are those of the min-max papers. A range is drawn from
    uniformly: for each call (`num_loc`, `num_types`), each type (`capacity`, `speed`) or each instance.

    - `fixed_cost`: that of a vehicle of the mean capacity, in sides of the square;
    - `cost_exponent`: a unit of distance costs this power of a type's capacity over the mean;
    - `spare_capacity`: limits the fleet, as `num_vehicles` `[K]`, to about this share more than the demand.
    """

    torch_rng_only = True

    def __init__(
        self,
        num_loc: int | Sequence[int] = 20,
        min_loc: float = 0.0,
        max_loc: float = 1.0,
        loc_distribution: Any = "uniform",
        depot_distribution: Any = None,
        min_demand: int = 1,
        max_demand: int = 10,
        num_types: int | Sequence[int] = 3,
        capacity: int | Sequence[int] = (20, 40),
        speed: NumberOrRange = (0.5, 1.0),
        fixed_cost: NumberOrRange = (0.0, 1.0),
        cost_exponent: NumberOrRange = (0.0, 1.0),
        spare_capacity: NumberOrRange | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_loc, min_loc, max_loc, loc_distribution, depot_distribution, **kwargs)
        self.refuse_unused()
        self.types, self.capacities = (
            CountRange("num_types", num_types),
            CountRange("capacity", capacity, 2**40),
        )
        self._demands = demand_bounds("demand", min_demand, max_demand, self.capacities.highest)
        self._speeds = require_amount_range("speed", speed, positive=True)
        self._fixed_costs = require_amount_range("fixed_cost", fixed_cost)
        self._exponents = require_amount_range("cost_exponent", cost_exponent, most=4)
        self._spare = (
            None if spare_capacity is None else require_amount_range("spare_capacity", spare_capacity)
        )

    def _draw(self, batch_size: list[int], size: int) -> dict[str, Tensor]:
        entries, shape = super()._draw(batch_size, size), (*batch_size, self.types.draw())
        demand = torch.randint(self._demands[0], self._demands[1] + 1, (*batch_size, size))
        capacity = torch.randint(self.capacities.lowest, self.capacities.highest + 1, shape).sort().values
        capacity[..., -1] = capacity[..., -1].maximum(demand.amax(-1))
        size_ratio = capacity.float() / capacity.float().mean(-1, keepdim=True)
        fixed_cost = _uniform(self._fixed_costs, *batch_size, 1) * (self.max_loc - self.min_loc)
        entries |= {
            "demand": demand,
            "capacity": capacity,
            "speed": _uniform(self._speeds, *shape),
            "fixed_cost": fixed_cost * size_ratio**_FIXED_COST_EXPONENT,
            "unit_cost": size_ratio ** _uniform(self._exponents, *batch_size, 1),
        }
        if self._spare is not None:
            wanted = demand.sum(-1, keepdim=True) * (1 + _uniform(self._spare, *batch_size, 1))
            counts = (wanted / (capacity * shape[-1])).round().long().clamp(min=1)
            while (is_short := (plan_vehicles(demand, capacity, counts) == UNPLACED).any(-1)).any():
                counts[..., -1] += is_short
            entries["num_vehicles"] = counts
        return entries


def _uniform(bounds: tuple[float, float], *shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.float32).uniform_(*bounds)
