"""The rules, features and checker of the CVRP with time windows."""

import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.envs.common.amounts import FLOAT32_ROUNDING
from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.solving import Bridge, Instance
from rl4co_like.envs.common.tensors import rows_of
from rl4co_like.envs.common.validation import refuse_where, require_entry
from rl4co_like.envs.routing import loads, windows
from rl4co_like.envs.routing.bridges import RoutesBridge, whole_loads
from rl4co_like.envs.routing.cvrp.instances import from_file, nodes_of, to_file, vehicle_in_file
from rl4co_like.envs.routing.cvrp.rules import CapacitatedEnv, CVRPFeatures
from rl4co_like.envs.routing.cvrptw.generator import CVRPTWGenerator
from rl4co_like.envs.routing.geometry import distances_from, in_unit_square
from rl4co_like.envs.routing.methods import class_or_env_method
from rl4co_like.envs.routing.route_checks import require_in_time
from rl4co_like.envs.routing.tolerance import as_times, time_tolerance
from rl4co_like.envs.routing.vehicles import cheapest_customer, from_depot_to_depot, unvisited


class CVRPTWFeatures(CVRPFeatures):
    """The CVRP's features in the unit square, with windows and times as shares of the horizon."""

    node_size = 7
    scalar_size = 2
    starts_anywhere = False
    has_lengths = True

    def nodes(self, state: State) -> Tensor:
        share = state["demand_units"] / state["load_limit"]
        times = windows.describe_windows(state, state["durations"], state["distances"])
        columns = torch.stack([column.to(state["locs"].dtype) for column in (share, *times)], -1)
        return torch.cat([in_unit_square(state["locs"]), columns], -1)

    def edges(self, state: State) -> Tensor:
        costs = state["travel_times"] if "travel_times" in state else super().edges(state)
        assert costs is not None
        return windows.timed_costs(state, costs, state["durations"]) / state["extent"].unsqueeze(-1)

    def scalars(self, state: State) -> Tensor:
        time = (state["current_time"] / state["horizon"]).to(state["locs"].dtype)
        return torch.cat([super().scalars(state), time], -1)


class CVRPTWEnv(CapacitatedEnv):
    """As the CVRP, but a vehicle must reach each customer, and the depot, before its window ends.

    The instance adds `time_windows` `[N + 1, 2]` and the service times `durations` `[N + 1]`, depot first.
    The optional `travel_times` `[N + 1, N + 1]` (row = from) replaces the distances, as times and as costs.

    The state adds `current_time`, `horizon` and `extent` `[1]`; and `latest_arrival` and the `distances` from
    the current node `[N + 1]`.
    """

    name = "cvrptw"
    generator_class = CVRPTWGenerator
    features = CVRPTWFeatures()
    greedy_rule = "time-oriented nearest neighbour"
    state_only_keys = (*CapacitatedEnv.state_only_keys, *windows.TIME_KEYS)

    @class_or_env_method
    def check_instances(self, td: TensorDict) -> dict[str, Tensor]:  # type: ignore[override]
        entries, batch = super().check_instances(td), td.batch_size
        count = entries["demand"].shape[-1] + 1
        entries["durations"] = windows.require_durations(td, "durations", batch, (count,))
        entries["time_windows"] = windows.require_windows(td, batch, count)
        if "travel_times" in td:
            times = windows.require_durations(td, "travel_times", batch, (count, count))
            refuse_where(
                times.diagonal(0, -2, -1) != 0, len(batch), "'travel_times' is not 0 on its diagonal"
            )
            entries["travel_times"] = times.contiguous()
        state = entries | _start_clock(entries)
        windows.refuse_unreachable(state, state["distances"])
        return entries

    @class_or_env_method
    def _from_file(self, td: TensorDict) -> dict[str, Tensor]:  # type: ignore[override]
        """RL4CO's files hold fractions. Demands are raw if they are all whole, or one is above a vehicle."""
        demand = require_entry(td, "demand", td.batch_size, ("N",)).double()
        vehicle = vehicle_in_file(td, self._default_vehicle())
        is_raw = loads.are_whole(demand).all() or (demand > vehicle * (1 + FLOAT32_ROUNDING)).any()
        return from_file(td, vehicle, is_divided=not is_raw)

    @classmethod
    def _to_file(cls, td: TensorDict) -> dict[str, Tensor]:
        return to_file(td) if loads.are_whole(td["demand"]).all() else {}

    def _start(self, instances: State) -> dict[str, Tensor]:
        return super()._start(instances) | _start_clock(instances)

    def _drive(self, state: State, node: Tensor, on_route: Tensor) -> dict[str, Tensor]:
        travel = state["distances"].gather(-1, node)
        return super()._drive(state, node, on_route) | {
            "current_time": windows.advance_clock(state, node, travel, state["durations"]),
            "distances": _travel_from(state, torch.where(state["done"], state["current_node"], node)),
        }

    def _mask(self, state: State, may_return: Tensor) -> Tensor:
        fits = loads.fits(state["demand_units"], state["load"], state["load_limit"])
        return unvisited(fits.logical_and_(windows.in_time(state, state["distances"])), state, may_return)

    @classmethod
    def _leg_costs(cls, td: State, path: Tensor) -> Tensor:
        if "travel_times" not in td:
            return super()._leg_costs(td, path)
        times = as_times(td["travel_times"])
        return times.flatten(-2).gather(-1, path[..., :-1] * times.shape[-1] + path[..., 1:])

    def _leg_cost(self, state: State, origin: Tensor, node: Tensor) -> Tensor:
        return state["distances"].gather(-1, node)

    def greedy_priorities(self, state: State) -> Tensor:
        return cheapest_customer(windows.greedy_costs(state, state["distances"]))

    def solver_bridge(self, instance: Instance) -> Bridge:
        return RoutesBridge(
            instance.get("travel_times", instance["locs"]),
            metric="explicit" if "travel_times" in instance else "euclidean",
            time_windows=instance["time_windows"],
            service_times=instance["durations"],
            **whole_loads(instance["load_limit"], instance["demand_units"]),
        )

    @classmethod
    def _check_routes(cls, td: State, actions: Tensor) -> None:
        """The CVRP's rules hold, and no vehicle is late."""
        super()._check_routes(td, actions)
        path = from_depot_to_depot(actions)
        require_in_time(path, cls._leg_costs(td, path), td["durations"], td["time_windows"], _tolerance(td))


def _travel_from(td: State, node: Tensor) -> Tensor:
    """The travel times `[*B, N + 1]` from `node`, `[*B, 1]`."""
    if "travel_times" not in td:
        return distances_from(nodes_of(td), node)
    return rows_of(td["travel_times"], node).squeeze(-2)


def _tolerance(td: State) -> Tensor:
    travel = as_times(td["travel_times"]) if "travel_times" in td else None
    return time_tolerance(as_times(td["time_windows"]), nodes_of(td), td["durations"], travel=travel)


def _start_clock(td: State) -> dict[str, Tensor]:
    locs = nodes_of(td)
    outward = _travel_from(td, locs.new_zeros(*locs.shape[:-2], 1, dtype=torch.int64))
    home = td["travel_times"][..., 0] if "travel_times" in td else outward
    return windows.start_clock(locs, td["time_windows"], _tolerance(td), td["durations"], home) | {
        "distances": outward,
        "way_home": home.contiguous(),
    }
