"""The multiple travelling salesmen problem: several agents share the cities, on tours from one depot."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.envs.common.coordinates import extent
from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.solving import to_numpy
from rl4co_like.envs.common.validation import require_coordinates, require_count_bounds, require_one_amount
from rl4co_like.envs.routing.common.base import nodes_of, require_counts
from rl4co_like.envs.routing.common.checks import require_fleet, require_visits
from rl4co_like.envs.routing.common.depots import (
    DepotTourEnv,
    DepotTourFeatures,
    depot_last,
    legs_by_route,
    share,
    with_depot,
)
from rl4co_like.envs.routing.common.generator import LocationGenerator
from rl4co_like.envs.routing.geometry import distances_from, leg_lengths
from rl4co_like.errors import require_known
from rl4co_like.problems import Instance, RoutingInstance


class MTSPGenerator(LocationGenerator):
    """Draws `locs` `[N, 2]`, whose first row is the depot, and `num_agents` `[]`, both bounds included."""

    torch_rng_only = True

    def __init__(
        self,
        num_loc: int | Sequence[int] = 20,
        min_loc: float = 0.0,
        max_loc: float = 1.0,
        loc_distribution: Any = "uniform",
        min_num_agents: int = 5,
        max_num_agents: int = 5,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_loc, min_loc, max_loc, loc_distribution, **kwargs)
        bounds = require_count_bounds("num_agents", min_num_agents, max_num_agents)
        self.min_num_agents, self.max_num_agents = bounds
        self.refuse_unused()

    def _draw(self, batch_size: list[int], size: int) -> dict[str, Tensor]:
        entries = super()._draw(batch_size, size)
        return entries | {
            "num_agents": torch.randint(self.min_num_agents, self.max_num_agents + 1, batch_size)
        }


class MTSPFeatures(DepotTourFeatures):
    """Distances from the depot; this tour's length and the longest; the cities and agents left."""

    node_size = 4
    scalar_size = 5
    coordinate_keys: tuple[str, ...] = ("locs",)
    length_keys = ("current_length", "max_subtour_length")

    def describe(self, state: State) -> list[Tensor]:
        home = distances_from(state["locs"], torch.zeros_like(state["current_node"]))
        return [share(home, home.amax(-1, keepdim=True)), 1 / state["num_agents"].unsqueeze(-1)]

    def progress(self, state: State) -> list[Tensor]:
        count, agents = state["action_mask"].shape[-1], state["num_agents"].unsqueeze(-1)
        # About the length of a good tour: out and back, and an agent's part of a tour of all cities.
        unit = extent(state["locs"]) * (1.5 + 0.7 * count**0.5 / agents)
        lengths = [state[key].unsqueeze(-1) / unit for key in ("current_length", "max_subtour_length")]
        cities_left, later_agents = 1 - state["i"] / count, agents - 1 - state["agent_idx"].unsqueeze(-1)
        burden = cities_left * agents / later_agents.clamp(min=0.5)
        return [*lengths, cities_left, later_agents / agents, burden.clamp(max=3) / 2]


class MTSPEnv(DepotTourEnv):
    """Action i visits city i, and 0 starts the next agent's tour. No tour is empty, but agents may be unused.

    The reward is minus the longest tour (`cost_type="minmax"`) or minus the length of all (`"sum"`).

    Instance: `locs` `[N, 2]`, depot first, and `num_agents` `[]`. The state adds `action_mask` `[N]`;
    `agent_idx`, `current_length` and `max_subtour_length` `[]`; `current_node` and the number `i` of visits
    `[1]`. The longest tour counts the present one as if it went home now.
    """

    name = "mtsp"
    generator_class: ClassVar[Any] = MTSPGenerator
    features = MTSPFeatures()
    greedy_rule = "nearest neighbour, with equal shares for minmax"
    state_only_keys = (*DepotTourEnv.state_only_keys, "agent_idx", "current_length", "max_subtour_length")

    def __init__(
        self,
        generator: Any = None,
        generator_params: Mapping[str, Any] | None = None,
        cost_type: str = "minmax",
        **kwargs: Any,
    ) -> None:
        super().__init__(generator, generator_params, **kwargs)
        require_known("cost_type", cost_type, ("minmax", "sum"))
        self.cost_type = cost_type

    @classmethod
    def check_instances(cls, td: TensorDict) -> dict[str, Tensor]:
        locs = require_coordinates(td, "locs", td.batch_size, ("N", 2))
        agents = require_one_amount(td, "num_agents", summed=True).squeeze(-1)
        return {"locs": locs, "num_agents": require_counts(agents, "num_agents", td.batch_dims)}

    def initial_state(self, instances: State) -> dict[str, Tensor]:
        state = super().initial_state(instances)
        locs = state["locs"]
        state["action_mask"][..., 0] = locs.shape[-2] == 1
        return state | {
            "agent_idx": torch.zeros_like(instances["num_agents"]),
            "current_length": locs.new_zeros(locs.shape[:-2]),
            "max_subtour_length": locs.new_zeros(locs.shape[:-2]),
        }

    def transition(self, state: State, action: Tensor) -> dict[str, Tensor]:
        at_city, finished = action.bool(), state["done"]
        # A finished row stays where it is, on the same agent's tour.
        same_agent = at_city | finished.squeeze(-1)
        node = torch.where(finished, state["current_node"], action.unsqueeze(-1))
        stops = torch.cat([state["current_node"], node, torch.zeros_like(node)], -1)
        leg, home = leg_lengths(state["locs"], stops).unbind(-1)
        length = (state["current_length"] + leg).mul_(same_agent)
        agent, visits = state["agent_idx"] + ~same_agent, state["i"] + at_city.unsqueeze(-1)
        mask = state["action_mask"].scatter(-1, node, False)
        done = visits == mask.shape[-1] - 1
        may_return = (at_city & (agent + 1 < state["num_agents"])).unsqueeze(-1) | done
        return {
            "current_node": node,
            "i": visits,
            "agent_idx": agent,
            "current_length": length,
            "max_subtour_length": torch.maximum(state["max_subtour_length"], length + home),
            "action_mask": with_depot(mask, may_return),
            "done": done,
        }

    def step_reward(self, state: State, next_state: State) -> Tensor:
        if self.cost_type == "sum":
            return super().step_reward(state, next_state)
        return (state["max_subtour_length"] - next_state["max_subtour_length"]).unsqueeze(-1)

    def greedy_priorities(self, state: State) -> Tensor:
        """For the sum one agent does best, since no detour through the depot shortens a tour."""
        nearest = super().greedy_priorities(state)
        if self.cost_type == "sum":
            return nearest
        due = (state["agent_idx"] + 1) * (nearest.shape[-1] - 1) / state["num_agents"]
        return depot_last(nearest, unless=state["i"] >= due.round().unsqueeze(-1))

    def _get_reward(self, td: State, actions: Tensor) -> Tensor:
        if self.cost_type == "sum":
            return super()._get_reward(td, actions)
        legs, routes = legs_by_route(nodes_of(td), actions)
        return -torch.zeros_like(legs).scatter_add_(-1, routes, legs).amax(-1)

    def to_instance(self, state: TensorDict) -> Instance:
        agents, min_max = int(state["num_agents"]), self.cost_type == "minmax"
        return RoutingInstance(self.name, "vrp", to_numpy(state["locs"]), vehicles=agents, min_max=min_max)

    @classmethod
    def check_solution_validity(cls, td: State, actions: Tensor) -> None:
        """Each city is visited once, on no more tours than there are agents. Empty tours do not count."""
        shape = nodes_of(td).shape[:-1]
        require_fleet(require_visits(actions, shape), td["num_agents"].reshape(*shape[:-1], 1))
