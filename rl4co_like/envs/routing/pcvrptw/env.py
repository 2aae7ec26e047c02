"""The instances, rules, features and checker of routing with optional customers."""

from typing import ClassVar

import torch
from tensordict import TensorDict
from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.envs.common.base import class_or_env_method
from rl4co_like.envs.common.features import State, share_of
from rl4co_like.envs.common.solving import from_numpy, to_numpy
from rl4co_like.envs.common.validation import reject_where, require_actions, require_amounts
from rl4co_like.envs.routing.common import checks, numbering
from rl4co_like.envs.routing.common.base import require_counts, require_positive
from rl4co_like.envs.routing.common.depots import depot_last
from rl4co_like.envs.routing.cvrp.env import demands_of
from rl4co_like.envs.routing.cvrptw import CVRPTWEnv, CVRPTWFeatures
from rl4co_like.envs.routing.pcvrptw.generator import PCVRPTWGenerator
from rl4co_like.problems import Instance


class PCVRPTWFeatures(CVRPTWFeatures):
    """The CVRPTW's; each penalty against the customers' spacing and its round trip; the fleet left."""

    node_size = 9
    scalar_size = 4
    length_keys = (*CVRPTWFeatures.length_keys, "penalty")

    def describe(self, state: State) -> list[Tensor]:
        penalty = pad(state["penalty"], (1, 0))
        spacing = state["extent"] / state["penalty"].shape[-1] ** 0.5
        against = (2 * spacing, 2 * state["distances"])
        return [*super().describe(state), *(share_of(penalty, penalty + each) for each in against)]

    def progress(self, state: State) -> list[Tensor]:
        served = state["served"] / state["penalty"].shape[-1]
        return [*super().progress(state), served, 1 / (1 + state["vehicles_left"])]


class PCVRPTWEnv(CVRPTWEnv):
    """As the CVRPTW, but a customer may be left out, at its `penalty` `[N]`, which adds to the length.

    Action 0 at the depot ends the episode, as does the return of the last of `num_vehicles` `[1]`, if that is
    given. A customer whom no vehicle can reach in time is never legal. The state adds `vehicles_left` `[1]`.
    """

    name = "pcvrptw"
    generator_class = PCVRPTWGenerator
    features = PCVRPTWFeatures()
    greedy_rule = "time-oriented nearest neighbour, keeping the routes that pay"
    state_only_keys = (*CVRPTWEnv.state_only_keys, "vehicles_left")
    drawn_amounts: ClassVar[str | None] = "penalty"
    has_pure_rewards = True

    @class_or_env_method
    def check_instances(self, td: TensorDict) -> dict[str, Tensor]:  # type: ignore[override]
        entries = self._check_entries(td)
        entries["penalty"] = require_amounts(td, "penalty", entries["demand"].shape[-1:])
        if "num_vehicles" in td:
            fleet = require_positive(td, "num_vehicles")
            entries["num_vehicles"] = require_counts(fleet, "num_vehicles", td.batch_dims)
        return entries

    def _start(self, instances: State) -> dict[str, Tensor]:
        unlimited = torch.full_like(instances["penalty"][..., :1].long(), instances["penalty"].shape[-1])
        return super()._start(instances) | {"vehicles_left": instances.get("num_vehicles", unlimited).clone()}

    def transition(self, state: State, action: Tensor) -> dict[str, Tensor]:
        node, was_at_depot = action.unsqueeze(-1), state["current_node"] == 0
        at_customer = node.bool()
        changes = self._drive(state, node, at_customer) | {
            "current_node": node,
            "visited": state["visited"].scatter(-1, node, 1),
            "served": state["served"] + at_customer,
            "vehicles_left": state["vehicles_left"] - (at_customer & was_at_depot).long(),
            "done": ~at_customer & (was_at_depot | (state["vehicles_left"] == 0)),
        }
        return changes | {"action_mask": self.compute_mask({**state, **changes})}

    def compute_mask(self, state: State) -> Tensor:
        mask = self._mask(state, torch.ones_like(state["done"]))
        mask[..., 1:] &= ~state["done"]
        return mask

    def step_reward(self, state: State, next_state: State) -> Tensor:
        """The last step pays the penalties."""
        missed = (state["penalty"] * (state["visited"][..., 1:] == 0)).sum(-1, keepdim=True)
        leg = state["distances"].gather(-1, next_state["current_node"])
        return -(leg + missed * (state["done"] != next_state["done"]))

    def _get_reward(self, td: State, actions: Tensor) -> Tensor:
        missed = pad(td["penalty"], (1, 0)).scatter(-1, actions.long(), 0)
        return super()._get_reward(td, actions) - missed.sum(-1)

    def greedy_priorities(self, state: State) -> Tensor:
        """A route begins with any customer, and goes on with those whose penalty pays for the way there."""
        home, here = state["way_home"], state["current_node"]
        cost = state["distances"] + (home - home.gather(-1, here)) / 2
        is_worth = (pad(state["penalty"], (1, 0)) > cost) | (here == 0)
        priorities = super().greedy_priorities(state)
        stops = ~(is_worth & state["action_mask"])[..., 1:].any(-1, keepdim=True)
        return depot_last(priorities.where(is_worth, priorities[..., :1] / 2), unless=stops)

    def greedy_solution(self, td: TensorDict) -> Tensor:
        """Without the routes that are longer than their customers' penalties."""
        actions = super().greedy_solution(td)
        gains = pad(td["penalty"], (1, 0)).gather(-1, actions) - self._leg_costs(td, pad(actions, (1, 0)))
        routes = (pad(actions, (1, 0))[..., :-1] == 0).cumsum(-1) - 1
        is_dropped = torch.zeros_like(gains).scatter_add_(-1, routes, gains).gather(-1, routes) <= 0
        return actions.masked_fill(is_dropped, 0).gather(-1, is_dropped.argsort(dim=-1, stable=True))

    @classmethod
    def _require_visits(cls, td: State, actions: Tensor) -> Tensor:
        shape = demands_of(td)[0].shape
        actions = require_actions(actions, shape[:-1], shape[-1])
        visits = actions.new_zeros(shape).scatter_add_(-1, actions, (actions != 0).long())
        reject_where(visits > 1, lambda at: f"node {at[-1]} is visited {int(visits[at])} times")
        if "num_vehicles" in td:
            checks.require_fleet(actions, td["num_vehicles"].reshape(*shape[:-1], 1))
        return actions

    def to_instance(self, state: TensorDict) -> Instance:
        fleet = int(state["num_vehicles"]) if "num_vehicles" in state else None
        return self._timed_instance(
            state, self.name, penalties=to_numpy(pad(state["penalty"], (1, 0))), vehicles=fleet
        )

    def from_instance(self, instance: Instance) -> TensorDict:
        routing = numbering.require_plane(instance, self.name, self.name)
        numbering.refuse_rules(
            self.name,
            {
                "a mixed fleet": routing.fleet is not None,
                "backhauls": routing.pickups is not None,
                "open routes": routing.open_routes,
                "limits on routes": (routing.max_length, routing.max_duration) != (None, None),
            },
        )
        routing, entries = numbering.lead_with(routing, routing.depots)
        if routing.vehicles is not None:
            entries["num_vehicles"] = [routing.vehicles]
        return self._from_timed(routing).update(from_numpy(penalty=routing.penalties[1:], **entries))
