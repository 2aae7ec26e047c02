"""The 0-1 knapsack problem: the most valuable items that fit together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.envs.common.constructive import SELECTION_KEYS, SelectionEnv
from rl4co_like.envs.common.features import Features, State, share_of, share_of_largest
from rl4co_like.envs.common.solving import from_numpy, require_problem, to_numpy
from rl4co_like.envs.common.tensors import as_float, chosen_by, first_instance
from rl4co_like.envs.common.validation import refuse_where, reject_where, require_amounts, require_subset
from rl4co_like.envs.packing import common
from rl4co_like.problems import Instance, KnapsackInstance, Solution, UnsupportedInstanceError


class KnapsackGenerator(common.ItemGenerator):
    """Draws `weights` and `values` `[N]`, and `capacity` `[1]`, by default for about half of the items."""

    torch_rng_only = True

    def __init__(
        self,
        num_items: int | Sequence[int] = 50,
        min_weight: float = 0.0,
        max_weight: float = 1.0,
        weight_distribution: Any = "uniform",
        min_value: float = 0.0,
        max_value: float = 1.0,
        value_distribution: Any = "uniform",
        capacity: float | None = None,
        **sampler_arguments: Any,
    ) -> None:
        super().__init__(num_items, max_weight, capacity, **sampler_arguments)
        self.weights = self.amounts("weight", weight_distribution, min_weight, max_weight)
        self.values = self.amounts("value", value_distribution, min_value, max_value)
        self.refuse_unused()

    def _generate(self, batch_size: list[int]) -> TensorDict:
        items = super()._generate(batch_size)
        return items.set("values", self.values.draw(*items["weights"].shape))


class KnapsackFeatures(Features):
    """Each item's weight, value and profit at the relaxation's price; how well it would use the room left."""

    node_size = 4
    scalar_size = 2
    dynamic_size = 5
    starts_anywhere = False

    def nodes(self, state: State) -> Tensor:
        weights, values, density = state["weights"], state["values"], _density(state)
        ranked, order = density.sort(descending=True)
        # The linear relaxation prices a unit of weight at the density of the first item that does not fit.
        overflows = weights.gather(-1, order).cumsum(-1) > state["capacity"]
        price = (ranked * overflows).amax(-1, keepdim=True)
        profit = share_of(4 * (values - price * weights), values.amax(-1, keepdim=True))
        columns = (
            share_of_largest(weights),
            share_of_largest(values),
            share_of(density, density + price),
            (profit + 1) / 2,
        )
        return torch.stack([column.float() for column in columns], -1)

    def scalars(self, state: State) -> Tensor:
        room, heaviest = state["load_limit"] - state["load"], state["weights"].amax(-1, keepdim=True)
        return torch.cat([share_of(room, state["capacity"]), share_of(room, 3 * heaviest)], -1).float()

    def dynamic(self, state: State) -> Tensor:
        legal, weights = state["action_mask"], state["weights"]
        values, room = state["values"] * legal, (state["load_limit"] - state["load"]).to(weights.dtype)
        follow_up = common.best_follow_up(weights, values, room - weights)
        columns = (
            share_of_largest(_density(state), legal),
            share_of_largest(values),
            share_of(weights, room),
            share_of_largest(values + follow_up, legal),
            share_of_largest(follow_up, legal),
        )
        return torch.stack([column.float() for column in columns], -1)


class KnapsackEnv(SelectionEnv):
    """Each action packs an item, until none fits. The reward is the value of the packed items.

    Instance: `weights` and `values` `[N]`, and `capacity` `[1]` in the units of the weights. The state adds
    `load` and `load_limit` `[1]`, both float64.
    """

    name = "knapsack"
    maximise = True
    generator_class = KnapsackGenerator
    size_key = "num_items"
    features = KnapsackFeatures()
    greedy_rule = "value density"
    state_only_keys = (*SELECTION_KEYS, "load", "load_limit")

    @classmethod
    def check_instances(cls, td: TensorDict) -> dict[str, Tensor]:
        items = common.require_items(td)
        too_heavy = items["weights"].amin(-1, keepdim=True) > common.load_limit(items)
        refuse_where(too_heavy, td.batch_dims, "all 'weights' are above the capacity")
        return items | {"values": require_amounts(td, "values", items["weights"].shape[-1:])}

    def initial_state(self, instances: State) -> dict[str, Tensor]:
        limit = common.load_limit(instances)
        return self._begin(instances, instances["weights"], load=torch.zeros_like(limit), load_limit=limit)

    def transition(self, state: State, action: Tensor) -> dict[str, Tensor]:
        weight = state["weights"].gather(-1, action.unsqueeze(-1))
        return self._choose(state, action, load=state["load"] + weight * ~state["done"])

    def candidates(self, state: State) -> Tensor:
        return (state["weights"] <= state["load_limit"] - state["load"]) > state["chosen"]

    def step_reward(self, state: State, next_state: State) -> Tensor:
        return state["values"].gather(-1, next_state["last_action"].unsqueeze(-1)) * ~state["done"]

    def greedy_priorities(self, state: State) -> Tensor:
        return _density(state)

    def _get_reward(self, td: State, actions: Tensor) -> Tensor:
        values = as_float(td["values"])
        return (values * chosen_by(actions, values.shape[-1])).sum(-1)

    @staticmethod
    def check_solution_validity(td: State, actions: Tensor) -> None:
        """No item comes twice, and together they fit. There may be room for more."""
        chosen = require_subset(actions, td["weights"].shape, "item")
        load = (td["weights"].double() * chosen).sum(-1, keepdim=True)
        capacity = td["capacity"].reshape(load.shape)
        reject_where(
            load > common.allowed_load(td),
            lambda at: f"the items weigh {load[at]:.16g}, above the capacity of {capacity[at]:.16g}",
        )

    def to_instance(self, state: TensorDict) -> Instance:
        return KnapsackInstance(self.name, *common.to_items(state), to_numpy(state["values"]))

    def from_instance(self, instance: Instance) -> TensorDict:
        items = require_problem(instance, "knapsack")
        if items.weights.min() > items.capacity:
            raise UnsupportedInstanceError("no item fits")
        return common.from_items(items).update(from_numpy(values=items.values))

    def to_solution(self, state: TensorDict, actions: Tensor) -> Solution:
        return actions.unique().tolist()

    def to_actions(self, state: TensorDict, solution: Solution) -> Sequence[int]:
        """The items, and then any that still fit."""
        weights, limit = common.to_items(state)
        return common.fill_up(weights, limit, list(solution), np.ones(len(weights), dtype=bool))

    @staticmethod
    def render(td: TensorDict, actions: Tensor | None = None, ax: Any = None) -> Any:
        from rl4co_like.plots.packing import draw_knapsack

        instance, packed = first_instance(td, actions)
        weights, values = instance["weights"].numpy(), instance["values"].numpy()
        return draw_knapsack(weights, values, float(instance["capacity"]), packed.numpy(), ax=ax)


def _density(state: State) -> Tensor:
    """Value per weight `[*B, N]`. An item that weighs nothing counts as very light."""
    return state["values"] / state["weights"].maximum(state["capacity"] * 1e-12)
