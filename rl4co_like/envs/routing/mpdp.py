"""Multi-agent pickup and delivery (Son et al., 2024): agents from one depot share the requests."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.tensors import any_in_row
from rl4co_like.envs.common.validation import reject_where
from rl4co_like.envs.routing.common.base import nodes_of, require_locations
from rl4co_like.envs.routing.common.checks import require_pickups_first
from rl4co_like.envs.routing.common.depots import with_depot
from rl4co_like.envs.routing.common.generator import DepotGenerator
from rl4co_like.envs.routing.mtsp import MTSPEnv, MTSPFeatures, MTSPGenerator
from rl4co_like.envs.routing.pdp import PDPEnv, PDPFeatures, paired_instance, require_pairs, round_up_to_pairs
from rl4co_like.errors import require_known
from rl4co_like.problems import Instance, UnsupportedInstanceError


class MPDPGenerator(MTSPGenerator, DepotGenerator):
    """Draws `depot` `[2]`, `locs` `[N, 2]` with N/2 pickups and then their deliveries, and `num_agents`."""

    torch_rng_only = True

    def __init__(
        self,
        num_loc: int | Sequence[int] = 20,
        min_loc: float = 0.0,
        max_loc: float = 1.0,
        loc_distribution: Any = "uniform",
        depot_distribution: Any = None,
        min_num_agents: int = 2,
        max_num_agents: int = 10,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            num_loc,
            min_loc,
            max_loc,
            loc_distribution,
            depot_distribution=depot_distribution,
            min_num_agents=min_num_agents,
            max_num_agents=max_num_agents,
            **kwargs,
        )

    def _draw(self, batch_size: list[int], size: int) -> dict[str, Tensor]:
        return super()._draw(batch_size, round_up_to_pairs(size))


class MPDPFeatures(MTSPFeatures, PDPFeatures):
    """Those of the mTSP, with each node's kind and partner as in the PDP."""

    node_size = MTSPFeatures.node_size + PDPFeatures.node_size - 2
    coordinate_keys = PDPFeatures.coordinate_keys

    def describe(self, state: State) -> list[Tensor]:
        return [*MTSPFeatures.describe(self, state), *PDPFeatures.describe(self, state)]


class MPDPEnv(MTSPEnv):
    """As the mTSP, but the agent who visits pickup i, from 1 to N/2, later visits delivery i + N/2.

    The reward is minus the longest tour (`objective="minmax"`) or minus the length of all (`"minsum"`).

    Instance: `depot` `[2]`, `locs` `[N, 2]`, `num_agents` `[]`. The state adds the mTSP's entries, and
    `available` (not yet visited) and `to_deliver` (not waiting for a pickup), both `[N + 1]`.
    """

    name = "mpdp"
    generator_class = MPDPGenerator
    features = MPDPFeatures()
    state_only_keys = (*MTSPEnv.state_only_keys, "available", "to_deliver")

    def __init__(
        self,
        generator: Any = None,
        generator_params: Mapping[str, Any] | None = None,
        objective: str = "minmax",
        **kwargs: Any,
    ) -> None:
        require_known("objective", objective, ("minmax", "minsum"))
        super().__init__(generator, generator_params, cost_type=objective.replace("minsum", "sum"), **kwargs)
        self.objective = objective

    @classmethod
    def check_instances(cls, td: TensorDict) -> dict[str, Tensor]:
        return super().check_instances(td) | require_pairs(require_locations(td))

    def initial_state(self, instances: State) -> dict[str, Tensor]:
        state = super().initial_state(instances)
        available = state["action_mask"]
        to_deliver = torch.ones_like(available)
        to_deliver[..., available.shape[-1] // 2 + 1 :] = False
        return state | {
            "available": available,
            "to_deliver": to_deliver,
            "action_mask": available & to_deliver,
        }

    def transition(self, state: State, action: Tensor) -> dict[str, Tensor]:
        changes = super().transition({**state, "action_mask": state["available"]}, action)
        node, requests = action.unsqueeze(-1), state["available"].shape[-1] // 2
        available = state["available"].scatter(-1, node, False)
        to_deliver = state["to_deliver"].scatter(-1, node.where(node > requests, node + requests), True)
        mask = available & to_deliver
        may_return = changes["action_mask"][..., :1] & ~any_in_row(mask[..., requests + 1 :])
        return changes | {
            "available": available,
            "to_deliver": to_deliver,
            "action_mask": with_depot(mask, may_return),
        }

    def greedy_priorities(self, state: State) -> Tensor:
        """An agent who has done a share of the work only delivers, and then returns."""
        priorities, count = super().greedy_priorities(state), state["action_mask"].shape[-1]
        is_pickup = (nodes := torch.arange(count, device=priorities.device)).bool() & (nodes <= count // 2)
        return priorities.masked_fill(
            is_pickup & (priorities[..., :1] > 0), torch.finfo(priorities.dtype).min
        )

    def to_instance(self, state: TensorDict) -> Instance:
        if self.cost_type == "minmax":
            raise UnsupportedInstanceError("an instance with pairs cannot have the longest tour as its cost")
        return paired_instance(self.name, state, int(state["num_agents"]))

    @classmethod
    def check_solution_validity(cls, td: State, actions: Tensor) -> None:
        """The mTSP's rules hold, and each delivery follows its pickup on the same tour."""
        super().check_solution_validity(td, actions)
        count, tours = nodes_of(td).shape[-2], (actions == 0).cumsum(-1)
        pickups, deliveries = require_pickups_first(actions.long(), count, 1)
        reject_where(
            tours.gather(-1, pickups) != tours.gather(-1, deliveries),
            lambda at: f"the pickup at node {at[-1] + 1} and its delivery are on different tours",
        )

    @classmethod
    def render(cls, td: State, actions: Tensor | None = None, ax: Any = None) -> Any:
        return PDPEnv.render(td, actions, ax)
