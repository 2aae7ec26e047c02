"""The rules, objectives and checker of a mixed fleet."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.envs.common.base import class_or_env_method
from rl4co_like.envs.common.coordinates import extent
from rl4co_like.envs.common.features import State, share_of_largest
from rl4co_like.envs.common.tensors import as_rows
from rl4co_like.envs.common.validation import refuse_where, reject_where
from rl4co_like.envs.routing.common import checks, numbering
from rl4co_like.envs.routing.common.base import RoutingEnv
from rl4co_like.envs.routing.geometry import distances_from, leg_lengths, length_through
from rl4co_like.envs.routing.hfvrp import packing
from rl4co_like.envs.routing.hfvrp.features import HFVRPFeatures
from rl4co_like.envs.routing.hfvrp.generator import HFVRPGenerator
from rl4co_like.envs.routing.hfvrp.instances import (
    check_entries,
    complete,
    fleet_sizes,
    from_routing,
    to_routing,
)
from rl4co_like.errors import require_flag, require_known
from rl4co_like.problems import Instance, Solution, UnsupportedInstanceError


class HFVRPEnv(RoutingEnv):
    """With K types of vehicle, action k < K begins a route of type k, and action K + i serves customer i.

    Instance: `depot` `[2]`, `locs` `[N, 2]`, whole `demand` `[N]` and `capacity` `[K]`; and the optional
    `fixed_cost` (0), `unit_cost` (1), `speed` (1) and `num_vehicles` (any number), all `[K]`.

    Under `cost_type="sum"`, a route costs its type's fixed cost plus its unit cost times the length. Under
    `"minmax"` the cost is the longest time that a vehicle drives. Each type is then one vehicle, which
    returns to `reload` as often as it likes. Without `reload`, each of `num_vehicles` (1) drives one route.

    In a state, `locs` begins with the depot K times. An episode ends at its last customer, and 0 pads.
    """

    name = "hfvrp"
    generator_class = HFVRPGenerator
    features = HFVRPFeatures()
    greedy_rule = "nearest feasible customer, on the type that is cheapest for its load"
    rule_keys = RoutingEnv.rule_keys | {"vehicle_capacity"}
    state_only_keys = (
        *("current_node", "i", "visited", "action_mask", "demand_units", "demand_left", "room"),
        *("vehicle_type", "vehicles_used", "planned_vehicle", "vehicle_time", "longest_time", "time_scale"),
    )
    cost_type = "sum"
    reloads = False

    def __init__(
        self,
        generator: Any = None,
        generator_params: Mapping[str, Any] | None = None,
        cost_type: str = "sum",
        reload: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(generator, generator_params, **kwargs)
        require_known("cost_type", cost_type, ("minmax", "sum"))
        self.cost_type, self.reloads = cost_type, require_flag("reload", reload) and cost_type == "minmax"

    @class_or_env_method
    def check_instances(self, td: TensorDict) -> dict[str, Tensor]:  # type: ignore[override]
        entries, dims = check_entries(td), td.batch_dims
        if self.reloads and "num_vehicles" in td:
            cause = "'num_vehicles' is not 1, but with reload each type is one vehicle"
            refuse_where(entries["num_vehicles"] != 1, dims, cause)
        if (fleet := _route_limits(self, entries)) is not None:
            plan = packing.plan_vehicles(entries["demand"].double(), entries["capacity"].double(), fleet)
            cause = (
                "'demand' does not pack into the fleet by first-fit decreasing (give a larger 'num_vehicles')"
            )
            refuse_where((plan == packing.UNPLACED).any(-1), dims, cause)
        return entries

    def initial_state(self, instances: State) -> dict[str, Tensor]:
        state, capacity = complete(instances), instances["capacity"]
        locs, zero = state["locs"], torch.zeros_like(capacity[..., :1])
        units = pad(instances["demand"].double(), (capacity.shape[-1], 0))
        # The length of all routes is about that of the trips out and back, and of a tour.
        trips = 2 * (units * distances_from(locs, zero)).sum(-1, True) / capacity.double().mean(-1, True)
        length = trips + 0.5 * extent(locs) * instances["demand"].shape[-1] ** 0.5
        state |= {key: zero.clone() for key in ("current_node", "vehicle_type", "i")}
        state |= {key: locs.new_zeros(zero.shape) for key in ("vehicle_time", "longest_time")}
        state |= {
            "demand_units": units,
            "demand_left": units.sum(-1, keepdim=True),
            "room": torch.full_like(trips, -1),
            "time_scale": (length / state["speed"].sum(-1, keepdim=True)).to(locs.dtype),
            "visited": pad(torch.zeros_like(instances["demand"]).bool(), (capacity.shape[-1], 0), value=True),
            "done": zero.bool(),
        }
        if (fleet := _route_limits(self, instances)) is not None:
            plan = packing.plan_vehicles(instances["demand"].double(), capacity.double(), fleet)
            state["planned_vehicle"] = pad(plan, (capacity.shape[-1], 0))
            state |= {"num_vehicles": fleet, "vehicles_used": torch.zeros_like(capacity)}
        return state | {"action_mask": self.compute_mask({**instances, **state})}

    def transition(self, state: State, action: Tensor) -> dict[str, Tensor]:
        node, capacity = (
            torch.where(state["done"], state["current_node"], action.unsqueeze(-1)),
            state["capacity"],
        )
        begins = node < capacity.shape[-1]
        kind, serves = node.where(begins, state["vehicle_type"]), ~(begins | state["done"])
        demand = state["demand_units"].gather(-1, node) * serves
        is_same_vehicle = kind == state["vehicle_type"] if self.reloads else ~begins
        added = _detour(state, node) / state["speed"].gather(-1, kind)
        time = (state["vehicle_time"] * is_same_vehicle + added).to(state["vehicle_time"].dtype)
        changes = {
            "current_node": node,
            "vehicle_type": kind,
            "i": state["i"] + serves,
            "visited": state["visited"].scatter(-1, node, True),
            "room": torch.where(begins, capacity.gather(-1, kind), state["room"] - demand),
            "demand_left": state["demand_left"] - demand,
            "vehicle_time": time,
            "longest_time": state["longest_time"].maximum(time),
        }
        changes["done"] = changes["i"] == state["demand"].shape[-1]
        if "vehicles_used" in state:
            changes["vehicles_used"] = state["vehicles_used"].scatter_add(-1, kind, begins.long())
        return changes | {"action_mask": self.compute_mask({**state, **changes})}

    def compute_mask(self, state: State) -> Tensor:
        capacity, units, waiting = state["capacity"], state["demand_units"], ~state["visited"]
        kinds = torch.arange(capacity.shape[-1], device=capacity.device)
        legal = (units <= state["room"]) & waiting
        # No route is empty. Before the first there is no room at all.
        may_begin = (state["current_node"] >= len(kinds)) | (state["room"] < 0)
        may_begin = may_begin & (capacity >= units.where(waiting, torch.inf).amin(-1, keepdim=True))
        if self.reloads:
            # Vehicles do all their trips in turn, which loses nothing, so a policy need know only one's time.
            largest_from_here = capacity.flip(-1).cummax(-1).values.flip(-1)
            may_begin &= kinds >= state["vehicle_type"]
            may_begin &= largest_from_here >= (units * waiting).amax(-1, keepdim=True)
        elif "vehicles_used" in state:
            is_safe, may_end = packing.safe_actions(state, waiting, (units * waiting).amax(-1, keepdim=True))
            legal &= is_safe
            may_begin &= may_end & (state["vehicles_used"] < state["num_vehicles"])
        legal[..., : len(kinds)] = may_begin | (state["done"] & (kinds == 0))
        return legal

    def step_reward(self, state: State, next_state: State) -> Tensor:
        """A customer is charged what it adds to the route, the way home included."""
        if self.cost_type == "minmax":
            return state["longest_time"] - next_state["longest_time"]
        node, kind, types = (
            next_state["current_node"],
            next_state["vehicle_type"],
            state["capacity"].shape[-1],
        )
        fixed = state["fixed_cost"].gather(-1, kind) * (node < types)
        return -(fixed + state["unit_cost"].gather(-1, kind) * _detour(state, node))

    def _get_reward(self, td: State, actions: Tensor) -> Tensor:
        entries, (path, kinds) = complete(td), _read_routes(td, actions)
        legs = leg_lengths(entries["locs"], path)
        if self.cost_type == "sum":
            fixed = entries["fixed_cost"].gather(-1, kinds) * ((path[..., :-1] == 0) & (path[..., 1:] != 0))
            return -(fixed + entries["unit_cost"].gather(-1, kinds) * legs).sum(-1)
        times = pad(legs / entries["speed"].gather(-1, kinds), (0, td["capacity"].shape[-1]))
        vehicles = kinds if self.reloads else (path[..., :-1] == 0).cumsum(-1)
        return -torch.zeros_like(times).scatter_add_(-1, vehicles, times).amax(-1)

    @class_or_env_method
    def check_solution_validity(self, td: State, actions: Tensor) -> None:
        """Each customer is served once, each route fits its vehicle, and no type has too many routes."""
        capacity = td["capacity"]
        demand = pad(td["demand"].double(), (capacity.shape[-1], 0))
        path, kinds = _read_routes(td, checks.require_visits(actions, demand.shape, capacity.shape[-1]))
        loads = checks.running_sums(path, demand.gather(-1, path))[..., :-1]
        checks.require_on_board_within(path, loads, capacity.gather(-1, kinds))
        if (fleet := _route_limits(self, td)) is not None:
            departs = (path[..., :-1] == 0) & (path[..., 1:] != 0)
            used = kinds.new_zeros(capacity.shape).scatter_add_(-1, kinds, departs.long())
            reject_where(
                used > fleet,
                lambda at: f"type {at[-1]} has {int(used[at])} routes, but its fleet is {int(fleet[at])}",
            )

    def greedy_priorities(self, state: State) -> Tensor:
        """For the longest time, vehicles that reload take shares of the customers by their speeds."""
        locs, capacity, speed = state["locs"], state["capacity"], state["speed"]
        priorities, types = -share_of_largest(distances_from(locs, state["current_node"])), capacity.shape[-1]
        if self.reloads:
            served = state["i"] / state["demand"].shape[-1]
            due = (speed.cumsum(-1) / speed.sum(-1, keepdim=True) <= served).sum(-1, keepdim=True)
            is_due = (kinds := torch.arange(types, device=locs.device)) == due
            of_types = torch.where(is_due & (due > state["vehicle_type"]), 1, -2 - (kinds - due).abs())
        else:
            trip = state["fixed_cost"] + 2 * extent(locs) * state["unit_cost"]
            cost = trip / capacity.minimum(state["demand_left"] + 1) if self.cost_type == "sum" else 1 / speed
            of_types = -2 - share_of_largest(cost)
        priorities[..., :types] = of_types
        return priorities

    def to_instance(self, state: TensorDict) -> Instance:
        if self.reloads:
            raise UnsupportedInstanceError("a routing instance has no vehicles that reload")
        return to_routing(state, self.cost_type == "minmax")

    def from_instance(self, instance: Instance) -> TensorDict:
        """An hfvrp or a cvrp with this env's objective. A fleet that the mask cannot fill is refused."""
        numbering.refuse_rules(self.name, {"one route for each vehicle, under reload": self.reloads})
        td = from_routing(instance, self.cost_type == "minmax")
        if (fleet := _route_limits(self, td)) is not None:
            plan = packing.plan_vehicles(
                td["demand"][None].double(), td["capacity"][None].double(), fleet[None]
            )
            numbering.refuse_rules(self.name, {"so tight a fleet": (plan == packing.UNPLACED).any()})
        return td

    def to_solution(self, state: TensorDict, actions: Tensor) -> Solution:
        routes = numbering.by_vehicle(_to_trips(actions.tolist(), len(state["capacity"])), fleet_sizes(state))
        return numbering.to_file_nodes(routes, state)

    def to_actions(self, state: TensorDict, solution: Solution) -> Sequence[int]:
        trips = numbering.by_type(numbering.to_env_nodes(solution, state), fleet_sizes(state))
        shift = len(state["capacity"]) - 1
        return [action for kind, route in trips for action in (kind, *(node + shift for node in route))]

    @classmethod
    def render(cls, td: State, actions: Tensor | None = None, ax: Any = None) -> Any:
        from rl4co_like.plots.routes import draw_routes
        from rl4co_like.plots.style import group_colour

        capacity = as_rows(td["capacity"], 1)[0]
        points = as_rows(complete(td)["locs"], 2)[0, len(capacity) - 1 :]
        trips = [] if actions is None else _to_trips(as_rows(actions, 1)[0].tolist(), len(capacity))
        # All trips of a type are one walk through the depot, and so have one colour.
        walks = [
            [node for each, route in trips if each == kind for node in (*route, 0)][:-1]
            for kind in range(len(capacity))
        ]
        weights = pad(td["demand"], (1, 0))
        ax = draw_routes(points, walks, depot=0, weights=as_rows(weights, 1)[0], ax=ax)
        for kind, size in enumerate(capacity):
            ax.plot([], [], color=group_colour(kind), label=f"type {kind}, capacity {size:g}")
        ax.legend(fontsize=7, handlelength=1, framealpha=0.7)
        return ax


def _route_limits(env: HFVRPEnv, td: State) -> Tensor | None:
    """The most routes `[*B, K]` of each type, if there is a limit."""
    if env.reloads:
        return None
    return td.get("num_vehicles", torch.ones_like(td["capacity"]) if env.cost_type == "minmax" else None)


def _detour(state: State, node: Tensor) -> Tensor:
    """What a route gains in length, `[*B, 1]`, if it goes home by way of `node`."""
    locs, here, depot = state["locs"], state["current_node"], torch.zeros_like(node)
    return length_through(locs, here, node, depot) - length_through(locs, here, depot)


def _read_routes(td: State, actions: Tensor) -> tuple[Tensor, Tensor]:
    """The path `[*B, T + 2]`, in which 0 is the depot, and each leg's type `[*B, T + 1]`: 0 until named."""
    stops = pad(actions.long(), (1, 1))
    begins, steps = stops < td["capacity"].shape[-1], torch.arange(stops.shape[-1], device=stops.device)
    return stops * ~begins, stops.gather(-1, (steps * begins).cummax(-1).values[..., :-1])


def _to_trips(actions: list[int], types: int) -> numbering.Trips:
    """Each route's type and its customers, counted from 1."""
    trips: numbering.Trips = [(0, [])]
    for action in actions:
        if action < types:
            trips.append((action, []))
        else:
            trips[-1][1].append(action - types + 1)
    return [trip for trip in trips if trip[1]]
