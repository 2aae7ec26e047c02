"""The rules, features, files and checker of the CVRP, on which its variants build."""

from typing import Any, ClassVar

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.envs.common.base import class_or_env_method
from rl4co_like.envs.common.features import Features, Hints, State
from rl4co_like.envs.common.generator import draw_standard
from rl4co_like.envs.common.solving import from_numpy, to_numpy
from rl4co_like.envs.common.tensors import FLOAT32_ROUNDING, unexpand
from rl4co_like.envs.common.validation import refuse_where, require_non_negative
from rl4co_like.envs.routing.common import loads
from rl4co_like.envs.routing.common.base import require_locations, require_points, require_positive
from rl4co_like.envs.routing.common.checks import in_load_units, require_loads_within, require_visits
from rl4co_like.envs.routing.common.depots import VehicleRoutingEnv, unvisited
from rl4co_like.envs.routing.common.generator import standard_locations
from rl4co_like.envs.routing.common.hints import RouteHints
from rl4co_like.envs.routing.cvrp.generator import CVRPGenerator, standard_capacity
from rl4co_like.envs.routing.geometry import narrow_locations
from rl4co_like.kernels.masks import at_most
from rl4co_like.problems import Instance, RoutingInstance

_CAPACITY_KEYS = ("capacity", "vehicle_capacity")


class CVRPFeatures(Features):
    """Coordinates and each demand's share of a vehicle; the current node; the vehicle's free share."""

    node_size = 3
    scalar_size = 1
    depots = 1
    coordinate_keys = ("locs", "depot")
    hints: Hints | None = RouteHints()

    def nodes(self, state: State) -> Tensor:
        locs = state["locs"]
        share = pad(state["demand"] / state["vehicle_capacity"], (1, 0))
        return torch.cat([locs, share.to(locs.dtype).unsqueeze(-1)], -1)

    def anchors(self, state: State) -> Tensor:
        return state["current_node"]

    def scalars(self, state: State) -> Tensor:
        return (1 - state["used_capacity"] / state["vehicle_capacity"]).to(state["locs"].dtype)


class CapacitatedEnv(VehicleRoutingEnv):
    """Vehicle routing in which a route's demands must fit one vehicle.

    Instance: `depot` `[2]`, `locs` `[N, 2]`, `demand` `[N]` as a fraction of `capacity` `[1]` (optional),
    and `vehicle_capacity` `[1]`, which is the generator's if absent, or 1 in a call on the class.

    The state adds `used_capacity` `[1]`; and for exact loads `demand_units` `[N + 1]`,
    `load` and `load_limit` `[1]`, in the units of `capacity`.
    """

    features: Features = CVRPFeatures()
    state_only_keys: ClassVar[tuple[str, ...]] = (
        *VehicleRoutingEnv.state_only_keys,
        *("used_capacity", "demand_units", "load", "load_limit"),
    )
    has_pure_rewards = True
    splits_demands: ClassVar[bool] = False
    """Whether a demand may be more than a vehicle holds."""

    @class_or_env_method
    def _with_defaults(self, td: State) -> State:
        vehicle = getattr(getattr(self, "generator", None), "vehicle_capacity", 1)
        if "vehicle_capacity" in td or vehicle == 1:
            return td
        return {**td, "vehicle_capacity": torch.full_like(loads.as_load(td["demand"][..., :1]), vehicle)}

    @class_or_env_method
    def check_instances(self, td: TensorDict) -> dict[str, Tensor]:  # type: ignore[override]
        entries = dict(self._with_defaults(_check_entries(td)))
        demand, vehicle = entries["demand"], capacity_of(entries, "vehicle_capacity")
        # Only a demand near a whole vehicle needs exact loads to decide.
        if not self.splits_demands and (demand.amax(-1, keepdim=True) > 0.99 * vehicle).any():
            units, limit = loads.exact_loads(*demands_of(entries))
            is_raw = (demand > 1).any() and loads.are_whole(demand).all()
            hint = " (in memory it is a fraction of it)" if is_raw else ""
            refuse_where(units[..., 1:] > limit, td.batch_dims, f"'demand' is above the capacity{hint}")
        return entries

    @class_or_env_method
    def _from_file(self, td: TensorDict) -> dict[str, Tensor]:  # type: ignore[override]
        """Narrow coordinates, and demands as fractions of `capacity`, which they may be already."""
        given = self._with_defaults(_check_entries(td))
        if "capacity" not in td:
            return narrow_locations(given)
        demand, capacity = given["demand"], given["capacity"].double()
        vehicle = capacity_of(given, "vehicle_capacity").double()
        is_divided = not loads.are_whole(demand).all() and self._holds_fractions(
            demand, td["capacity"], vehicle
        )
        dtype = loads.fraction_dtype(max(float((capacity * vehicle.clamp(min=1)).max()), float(demand.max())))
        fractions = demand if is_divided else demand / capacity
        return narrow_locations(given) | {"demand": fractions.to(dtype), "capacity": capacity.to(dtype)}

    @classmethod
    def _holds_fractions(cls, demand: Tensor, capacity: Tensor, vehicle: Tensor) -> bool:
        """Whether a file's `demand`, which is not whole, is a generator's: that has a `capacity` `[B, 1]`."""
        if capacity.dim() != 2:
            return False
        fits = (demand <= vehicle * (1 + FLOAT32_ROUNDING)) | cls.splits_demands
        return bool(demand.max() <= 1 or (loads.to_units(demand, capacity)[1] & fits).all())

    @classmethod
    def _to_file(cls, td: TensorDict) -> dict[str, Tensor]:
        """Demands in the units of `capacity`, which loses its trailing axis."""
        if "capacity" not in td:
            return {}
        units, whole = loads.to_units(td["demand"], td["capacity"])
        # A fractional demand stays in float64, or dividing it again would not give the same bits.
        dtype = loads.fraction_dtype(float(units.max())) if whole.all() else torch.float64
        return {"demand": units.to(dtype), "capacity": td["capacity"].squeeze(-1)}

    def _start(self, instances: State) -> dict[str, Tensor]:
        units, limit = loads.exact_loads(*demands_of(instances))
        return {key: capacity_of(instances, key).contiguous() for key in _CAPACITY_KEYS} | {
            "demand_units": units.contiguous(),
            "load_limit": limit.contiguous(),
            "load": limit.new_zeros(limit.shape),
            "used_capacity": limit.new_zeros(limit.shape, dtype=torch.float32),
        }

    def _drive(self, state: State, node: Tensor, on_route: Tensor) -> dict[str, Tensor]:
        load = loads.carry(state["demand_units"], state["load"], node, on_route)
        return {"load": load, "used_capacity": (load / state["capacity"]).float()}

    def _mask(self, state: State, may_return: Tensor) -> Tensor:
        return unvisited(
            at_most(state["demand_units"], state["load_limit"] - state["load"]), state, may_return
        )

    @class_or_env_method
    def check_solution_validity(self, td: State, actions: Tensor) -> None:
        self._check_routes(self._with_defaults(td), actions)

    @classmethod
    def _check_routes(cls, td: State, actions: Tensor) -> None:
        """Each customer is served once, and no route carries more than the capacity."""
        cls._require_loads(td, pad(cls._require_visits(td, actions), (1, 1)))

    @classmethod
    def _require_visits(cls, td: State, actions: Tensor) -> Tensor:
        return require_visits(actions, (*td["demand"].shape[:-1], td["demand"].shape[-1] + 1))

    @classmethod
    def _require_loads(cls, td: State, path: Tensor) -> None:
        require_loads_within(path, *in_load_units(*demands_of(td))[:2])

    def _routing_instance(self, state: TensorDict, problem: str, **rules: Any) -> RoutingInstance:
        rules |= loads.whole_loads(state["load_limit"], demands=state["demand_units"])
        return RoutingInstance(self.name, problem, to_numpy(state["locs"]), **rules)

    @staticmethod
    def _from_routing(instance: Instance, problem: str) -> TensorDict:
        routing, points = require_points(instance, problem)
        return from_numpy(
            depot=points[0],
            locs=points[1:],
            demand=routing.demands[1:] / routing.capacity,  # Float64 keeps loads exact at any capacity.
            capacity=[float(routing.capacity)],
            vehicle_capacity=[1.0],  # Whatever the generator says.
        )


class CVRPEnv(CapacitatedEnv):
    """Serve every customer once, on routes of the least total length that each fit one vehicle.

    Action i serves customer i, and 0 returns to the depot. `CapacitatedEnv` lists the keys.
    """

    name = "cvrp"
    generator_class = CVRPGenerator

    @classmethod
    def standard_instances(cls, size: int, count: int, random: np.random.RandomState) -> TensorDict:
        td, capacity = standard_locations(size, count, random), standard_capacity(size)
        demand = draw_standard(lambda size: random.randint(1, 10, size), count, size)
        return td.update({"demand": demand / capacity, "capacity": demand.new_full((count, 1), capacity)})

    def to_instance(self, state: TensorDict) -> Instance:
        return self._routing_instance(state, "cvrp")

    def from_instance(self, instance: Instance) -> TensorDict:
        return self._from_routing(instance, "cvrp")


def _check_entries(td: TensorDict) -> dict[str, Tensor]:
    """The well-formed instances in `td`, which may be a state, with `locs` holding the customers only."""
    entries = require_locations(td)
    demand = require_non_negative(td, "demand", td.batch_size, entries["locs"].shape[-2:-1])
    entries["demand"] = loads.as_load(demand)
    return entries | {key: require_positive(td, key) for key in _CAPACITY_KEYS if key in td}


def capacity_of(td: State, key: str) -> Tensor:
    """`capacity` or `vehicle_capacity` as `[*B, 1]`. Each is 1 where the instances have none."""
    demand, value = td["demand"], td.get(key, None)
    shape = (*demand.shape[:-1], 1)
    return demand.new_ones(()).expand(shape) if value is None else value.reshape(shape)


def demands_of(td: State) -> tuple[Tensor, Tensor, Tensor]:
    """The fractions `[*B, N + 1]`, with 0 for the depot, and their unit and a vehicle, `[*B, 1]`."""
    batch = td["demand"].shape[:-1]
    fractions = pad(unexpand(td["demand"], len(batch)), (1, 0)).expand(*batch, -1)
    return fractions, capacity_of(td, "capacity"), capacity_of(td, "vehicle_capacity")
