"""The rules, features and checker of pickups and deliveries with loads and time windows."""

from collections.abc import Mapping
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.envs.common.base import class_or_env_method
from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.solving import from_numpy
from rl4co_like.envs.common.tensors import as_rows
from rl4co_like.envs.common.validation import refuse_where, reject_where, require_one_amount
from rl4co_like.envs.routing.common import checks, numbering
from rl4co_like.envs.routing.common.base import nodes_of
from rl4co_like.envs.routing.cvrp.env import demands_of
from rl4co_like.envs.routing.cvrptw import CVRPTWEnv, CVRPTWFeatures, start_day
from rl4co_like.envs.routing.pdp import PDPFeatures, request_pairs, require_pairs
from rl4co_like.envs.routing.pdptw import plans
from rl4co_like.envs.routing.pdptw.generator import PDPTWGenerator
from rl4co_like.errors import require_count
from rl4co_like.problems import Instance


class PDPTWFeatures(CVRPTWFeatures, PDPFeatures):
    """The CVRPTW's and the PDP's, and the partner's window. The plan's next delivery is the second anchor."""

    node_size = 14
    anchor_count = 2
    scalar_size = 4
    length_keys = (*CVRPTWFeatures.length_keys, "vehicle_cost")

    def describe(self, state: State) -> list[Tensor]:
        load, *times = super().describe(state)
        of_partner = [each[:, self._partners(state)] for each in times[:2]]
        return [load.abs(), *times, *of_partner, *PDPFeatures.describe(self, state)]

    def anchors(self, state: State) -> Tensor:
        return torch.cat([state["current_node"], state["delivery_plan"][..., :1]], -1)

    def progress(self, state: State) -> list[Tensor]:
        on_board = state["delivery_plan"].bool().sum(-1, keepdim=True)
        return [
            *super().progress(state),
            on_board / (2 + on_board),
            state["served"] / state["demand"].shape[-1],
        ]


class PDPTWEnv(CVRPTWEnv):
    """One route takes each load from its pickup i, from 1 to N/2, to its delivery i + N/2, in time.

    The keys are the CVRPTW's, and a delivery's `demand` is 0. Each route adds `vehicle_cost` `[1]` to the
    length. By default that is the length of a round trip to each node, so that fewer vehicles always win.

    No episode gets stuck: the state's `delivery_plan` keeps an order in which the vehicle can deliver all it
    has, which is `max_on_board` loads at most. The checker accepts every valid solution.
    """

    name = "pdptw"
    generator_class = PDPTWGenerator
    features = PDPTWFeatures()
    state_only_keys = (*CVRPTWEnv.state_only_keys, "delivery_plan")
    has_pure_rewards = True
    max_on_board = 8

    def __init__(
        self,
        generator: Any = None,
        generator_params: Mapping[str, Any] | None = None,
        max_on_board: int = 8,
        **kwargs: Any,
    ) -> None:
        super().__init__(generator, generator_params, **kwargs)
        self.max_on_board = require_count("max_on_board", max_on_board)

    @class_or_env_method
    def check_instances(self, td: TensorDict) -> dict[str, Tensor]:  # type: ignore[override]
        entries, dims = require_pairs(super().check_instances(td)), td.batch_dims
        _, of_deliveries = entries["demand"].chunk(2, -1)
        refuse_where(of_deliveries != 0, dims, "the second half of 'demand', the deliveries', is not 0")
        empty_plan = torch.zeros_like(entries["demand"][..., :2], dtype=torch.int64)
        state = entries | start_day(entries) | {"locs": nodes_of(entries), "delivery_plan": empty_plan}
        is_late = ~plans.insertable(state, plans.schedule_of(state))
        refuse_where(pad(is_late, (1, 0)), dims, "'time_windows' leave no time to deliver a load and return")
        if "vehicle_cost" in td:
            entries["vehicle_cost"] = require_one_amount(td, "vehicle_cost")
        return entries

    def _start(self, instances: State) -> dict[str, Tensor]:
        entries, requests = super()._start(instances), instances["demand"].shape[-1] // 2
        units = entries["demand_units"]
        entries["demand_units"] = units - units.roll(requests, -1)
        places = min(self.max_on_board, requests) + 1
        return entries | {"delivery_plan": units.new_zeros(*units.shape[:-1], places, dtype=torch.int64)}

    def _drive(self, state: State, node: Tensor, on_route: Tensor) -> dict[str, Tensor]:
        return super()._drive(state, node, on_route) | {"delivery_plan": plans.after_visit(state, node)}

    def _mask(self, state: State, may_return: Tensor) -> Tensor:
        plan, requests = plans.schedule_of(state), state["demand"].shape[-1] // 2
        stops = plan.nodes[..., :-1]
        can_pick_up = plans.insertable(state, plan) & (stops[..., -1:] == 0)
        is_proven = pad(can_pick_up, (1, requests)).scatter(-1, stops, plans.deliverable(state, plan))
        legal = super()._mask(state, torch.zeros_like(may_return)) & is_proven
        # Rounding must not bar the plan's first stop, which is the depot for an empty vehicle.
        return legal.scatter_(-1, stops[..., :1], may_return | stops[..., :1].bool())

    def step_reward(self, state: State, next_state: State) -> Tensor:
        departs = (state["current_node"] == 0) & (next_state["current_node"] != 0)
        return super().step_reward(state, next_state) - departs * vehicle_cost(state)

    def _get_reward(self, td: State, actions: Tensor) -> Tensor:
        routes = checks.route_numbers(actions)[..., -1:]
        return super()._get_reward(td, actions) - (routes * vehicle_cost(td)).squeeze(-1)

    @classmethod
    def _require_loads(cls, td: State, path: Tensor) -> None:
        units, limit, _ = checks.in_load_units(*demands_of(td))
        pickups, deliveries = checks.require_pickups_first(path, units.shape[-1], 1)
        routes, requests = (path == 0).cumsum(-1), units.shape[-1] // 2
        reject_where(
            routes.gather(-1, pickups) != routes.gather(-1, deliveries),
            lambda at: (
                f"delivery {at[-1] + 1 + requests} is not on the route of its pickup, node {at[-1] + 1}"
            ),
        )
        changes = torch.cat([units[..., : requests + 1], -units[..., 1 : requests + 1]], -1)
        on_board = checks.running_sums(path, changes.gather(-1, path))
        checks.require_on_board_within(path, on_board, limit)

    def to_instance(self, state: TensorDict) -> Instance:
        """The searches put the fewest vehicles first, unless `vehicle_cost` is 0."""
        pairs = request_pairs(state)
        loads = state.copy().set("demand_units", state["demand_units"].clamp(min=0))
        return self._timed_instance(loads, self.name, pairs=pairs, vehicles_first=bool(vehicle_cost(state)))

    def from_instance(self, instance: Instance) -> TensorDict:
        """The number of vehicles is no rule of the env."""
        routing = numbering.require_plane(instance, self.name, self.name)
        routing, entries = numbering.lead_with(routing, [routing.depot, *routing.pairs.T.ravel()])
        if not routing.vehicles_first:
            entries["vehicle_cost"] = [0.0]
        return self._from_timed(routing).update(from_numpy(**entries))

    @classmethod
    def render(cls, td: State, actions: Tensor | None = None, ax: Any = None) -> Any:
        from rl4co_like.plots.route_marks import mark_requests

        ax = super().render(td, actions, ax)
        of_windows = ax.get_xlabel()
        mark_requests(as_rows(nodes_of(td), 2)[0, 1:], ax)
        ax.xaxis.label.set_text(f"{of_windows}\n{ax.get_xlabel()}".strip())
        return ax


def vehicle_cost(td: State) -> Tensor:
    """What each route costs, `[*B, 1]`. By the triangle inequality, no solution exceeds the default."""
    if "vehicle_cost" in td:
        return td["vehicle_cost"].reshape(*td["demand"].shape[:-1], 1)
    if "travel_times" in td:
        return (td["travel_times"][..., 0] + td["travel_times"][..., 0, :]).sum(-1, keepdim=True)
    locs = nodes_of(td)
    return 2 * (locs - locs[..., :1, :]).norm(dim=-1).sum(-1, keepdim=True)
