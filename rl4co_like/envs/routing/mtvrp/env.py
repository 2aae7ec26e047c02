"""The env of all 48 variants."""

from collections.abc import Sequence
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.tensors import BatchSize, as_rows, first_instance, rows_of
from rl4co_like.envs.common.validation import refuse_where
from rl4co_like.envs.routing.common import loads, numbering, windows
from rl4co_like.envs.routing.common.depots import VehicleRoutingEnv, unvisited, with_way_home
from rl4co_like.envs.routing.geometry import distances_from
from rl4co_like.envs.routing.mtvrp import conversions, depots, limits, paths
from rl4co_like.envs.routing.mtvrp.checker import check_routes
from rl4co_like.envs.routing.mtvrp.features import MTVRPFeatures
from rl4co_like.envs.routing.mtvrp.generator import MTVRPGenerator
from rl4co_like.envs.routing.mtvrp.instances import (
    DEMAND_KEYS,
    check_entries,
    complete,
    count_depots,
    mixes_hauls,
)
from rl4co_like.envs.routing.mtvrp.variants import Variant
from rl4co_like.files import PathLike
from rl4co_like.problems import Instance, Solution


class MTVRPEnv(VehicleRoutingEnv):
    """The CVRP with any of open routes, backhauls, a distance limit, time windows and several depots.

    Instance, with its D depots first among N nodes: `locs` and `time_windows` `[N, 2]`; `service_time` `[N]`;
    `demand_linehaul` and `demand_backhaul` `[N]` or `[N - D]`; and `vehicle_capacity`, `capacity_original`,
    `distance_limit`, `duration_limit`, `open_route`, `backhaul_class`, `speed` and `num_depots` `[1]`. Only
    `locs` and `demand_linehaul` are required. The instances of a batch may differ in all but D.

    On a route, linehauls precede backhauls, unless `backhaul_class` is 2. An open route ends at its last
    customer: the way home is free, and counts towards no limit or window.

    With several depots, a route ends at its own. It begins at the depot nearest to its first customer, unless
    one more depot action before that customer names another.
    """

    name = "mtvrp"
    generator_class = MTVRPGenerator
    features = MTVRPFeatures()
    greedy_rule = "time-oriented nearest neighbour, linehauls first"
    has_pure_rewards = True
    rule_keys = VehicleRoutingEnv.rule_keys
    state_only_keys = (
        *VehicleRoutingEnv.state_only_keys,
        *limits.LENGTH_KEYS,
        *limits.LOAD_KEYS,
        *depots.KEYS,
    )

    @classmethod
    def check_instances(cls, td: TensorDict) -> dict[str, Tensor]:
        """The entries that `td` has, if a vehicle of its own can serve each customer."""
        state, dims = _start_routes(given := check_entries(td)), td.batch_dims
        linehaul, backhaul, limit = (state[key] for key in ("linehaul_units", "backhaul_units", "load_limit"))
        has_both = (linehaul > 0) & (backhaul > 0) & ~mixes_hauls(state)
        faults = {
            "'demand_linehaul' is above the capacity": linehaul > limit,
            "'demand_backhaul' is above the capacity": backhaul > limit,
            "'demand_linehaul' and 'demand_backhaul' are both above 0": has_both,
            "'distance_limit' is too short to serve a customer": state["distances"]
            > state["longest_arrival"],
        }
        for cause, faulty in faults.items():
            refuse_where(faulty, dims, cause)
        windows.refuse_unreachable(state, state["distances"] / state["speed"])
        if "duration_limit" in state:
            is_too_long = ~limits.within_duration(state, state["way_home"])
            is_too_long[..., : count_depots(given)] = False
            refuse_where(is_too_long, dims, "'duration_limit' is too short to serve a customer")
        return given

    @classmethod
    def _from_file(cls, td: TensorDict) -> dict[str, Tensor]:
        """Coordinates keep their dtype, on which the tolerance of the limits and windows depends."""
        return {}

    @classmethod
    def load_data(cls, fpath: PathLike, batch_size: BatchSize = (), scale: bool = False) -> TensorDict:
        """As for any env. With `scale`, demands become fractions of a vehicle, if they are not already."""
        td = super().load_data(fpath, batch_size)
        if scale and "vehicle_capacity" in td:
            vehicle = td["vehicle_capacity"]
            dtype = loads.fraction_dtype(float(vehicle.max()))
            for key in set(DEMAND_KEYS) & set(td.keys()):
                td[key] = (td[key].double() / vehicle).to(torch.promote_types(dtype, td[key].dtype))
            original = complete(td)["capacity_original"]
            td["capacity_original"] = vehicle * original.where(vehicle != original, 1)
            td["vehicle_capacity"] = torch.ones_like(vehicle)
        return td

    print_presets = staticmethod(MTVRPGenerator.print_presets)

    @staticmethod
    def check_variants(td: State) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Whether each instance has open routes, time windows, a distance limit and backhauls, all `[*B]`."""
        entries = complete(td)
        return (
            entries["open_route"].squeeze(-1),
            entries["time_windows"][..., 1].isfinite().any(-1),
            entries["distance_limit"].isfinite().squeeze(-1),
            entries["demand_backhaul"].bool().any(-1),
        )

    @classmethod
    def get_variant_names(cls, td: State) -> list[str]:
        """Each instance's variant, from `CVRP` to `MDOVRPMBLTW`."""
        is_open, has_windows, has_limit, has_backhauls = cls.check_variants(td)
        mixes = has_backhauls & mixes_hauls(complete(td)).squeeze(-1)
        flags = torch.stack([is_open, has_backhauls, has_limit, has_windows, mixes], -1).reshape(-1, 5)
        has_depots = count_depots(td) > 1
        return [Variant(*row)._replace(several_depots=has_depots).name.upper() for row in flags.tolist()]

    def _start(self, instances: State) -> dict[str, Tensor]:
        state, count = _start_routes(instances), count_depots(instances)
        return state if count == 1 else state | depots.start(state, count)

    def transition(self, state: State, action: Tensor) -> dict[str, Tensor]:
        return (
            depots.transition(state, action)
            if "current_depot" in state
            else super().transition(state, action)
        )

    def compute_mask(self, state: State) -> Tensor:
        return depots.mask(state) if "current_depot" in state else super().compute_mask(state)

    def _drive(self, state: State, node: Tensor, on_route: Tensor) -> dict[str, Tensor]:
        here = torch.where(state["done"], state["current_node"], node)
        return limits.drive(state, here, node, state["distances"].gather(-1, here), on_route)

    def _mask(self, state: State, may_return: Tensor) -> Tensor:
        return unvisited(limits.fitting(state), state, may_return)

    @classmethod
    def _leg_costs(cls, td: State, path: Tensor) -> Tensor:
        return paths.leg_costs(td, path)

    def step_reward(self, state: State, next_state: State) -> Tensor:
        if "current_depot" in state:
            return -depots.step_length(state, next_state)
        origin, node = state["current_node"], next_state["current_node"]
        leg = state["distances"].gather(-1, node).where(node.bool(), state["way_home"].gather(-1, origin))
        return with_way_home(leg, state, next_state).neg_()

    def greedy_priorities(self, state: State) -> Tensor:
        costs = windows.greedy_costs(state, state["distances"] / state["speed"])
        is_last = (state["backhaul_units"] > 0) & ~mixes_hauls(state)
        priorities = -costs - is_last * costs.amax(-1, keepdim=True)
        priorities[..., : count_depots(state)] = torch.finfo(priorities.dtype).min
        return priorities

    def _first_actions(self, td: State) -> State:
        """Every customer, each of whom begins a route at the nearest depot."""
        mask = td["action_mask"].clone()
        mask[..., : count_depots(td)] &= ~mask[..., count_depots(td) :].any(-1, keepdim=True)
        return {"action_mask": mask}

    @classmethod
    def check_solution_validity(cls, td: State, actions: Tensor) -> None:
        """Each customer is served once, and each route keeps its depot, loads, length and times."""
        check_routes(td, actions)

    def to_instance(self, state: TensorDict) -> Instance:
        return conversions.to_routing(state)

    def from_instance(self, instance: Instance) -> TensorDict:
        """A cvrp, cvrptw or mtvrp whose vehicles differ only in their depots."""
        return conversions.from_routing(instance)

    def to_solution(self, state: TensorDict, actions: Tensor) -> Solution:
        trips, counts = paths.to_trips(state, actions), conversions.fleet_sizes(state)
        routes = numbering.by_vehicle(trips, counts) if len(counts) > 1 else [route for _, route in trips]
        return numbering.to_file_nodes(routes, state)

    def to_actions(self, state: TensorDict, solution: Solution) -> Sequence[int]:
        routes, counts = numbering.to_env_nodes(solution, state), conversions.fleet_sizes(state)
        if len(counts) == 1:
            return super().to_actions(state, routes)
        actions = []
        for depot, route in numbering.by_type(routes, counts):
            actions += [depot] * (depot != state["nearest_depot"][route[0]].item()) + [*route, depot]
        return actions[:-1]

    @classmethod
    def render(cls, td: State, actions: Tensor | None = None, ax: Any = None) -> Any:
        from rl4co_like.plots.route_marks import mark_windows
        from rl4co_like.plots.routes import draw_routes

        if (count := count_depots(td)) == 1:
            return super().render(td, actions, ax)
        row, walk = first_instance(TensorDict(dict(td), td["locs"].shape[:-2]), actions)
        # Empty routes show the depots that no vehicle leaves.
        homes, routes = zip(*paths.to_trips(row, walk), *((depot, []) for depot in range(count)), strict=True)
        points, is_open = as_rows(row["locs"], 2)[0], bool(complete(row)["open_route"])
        ax = draw_routes(points, routes, depot=homes, open_routes=is_open, ax=ax)
        if "time_windows" in row:
            mark_windows(points[count:], as_rows(row["time_windows"], 2)[0, count - 1 :], ax)
        return ax


def _start_routes(instances: State) -> dict[str, Tensor]:
    """All entries of the instances, and those of a vehicle that is about to leave the nearest depot."""
    entries, count = complete(instances), count_depots(instances)
    locs = entries["locs"]
    if count == 1:
        distances = distances_from(locs, torch.zeros_like(entries["open_route"], dtype=torch.int64))
    else:
        entries["nearest_depot"] = nearest = paths.nearest_depots(locs, count).contiguous()
        distances = (locs - rows_of(locs, nearest)).norm(dim=-1)
    return entries | limits.start_route(entries, distances)
