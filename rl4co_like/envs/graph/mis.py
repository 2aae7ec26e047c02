"""Maximum independent set: the most nodes, or the heaviest, of which no two are adjacent."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.envs.common.constructive import SELECTION_KEYS
from rl4co_like.envs.common.features import State, share_of, share_of_largest
from rl4co_like.envs.common.solving import from_numpy, require_problem, to_numpy
from rl4co_like.envs.common.tensors import as_float, chosen_by, first_true, row_of
from rl4co_like.envs.common.validation import reject_where, require_amounts, require_subset
from rl4co_like.envs.graph.common import (
    GraphEnv,
    GraphFeatures,
    GraphGenerator,
    node_weights,
    sum_over_neighbours,
)
from rl4co_like.problems import IndependentSetInstance, Instance, Solution


class MISGenerator(GraphGenerator):
    """Draws `adjacency` `[N, N]`, and `node_weights` `[N]` unless both of their bounds are 1."""

    torch_rng_only = True

    def __init__(
        self,
        num_nodes: int | Sequence[int] = 50,
        graph_type: str = "erdos_renyi",
        edge_probability: float | Sequence[float] | None = None,
        edges_per_node: int | None = None,
        min_weight: float = 1.0,
        max_weight: float = 1.0,
        weight_distribution: Any = "uniform",
        **kwargs: Any,
    ) -> None:
        super().__init__(num_nodes, graph_type, edge_probability, edges_per_node, **kwargs)
        self.weights = self.amounts("weight", weight_distribution, min_weight, max_weight)
        self.refuse_unused()

    def _generate(self, batch_size: list[int]) -> TensorDict:
        graphs = super()._generate(batch_size)
        if not self.weights.lowest == self.weights.highest == 1:
            graphs["node_weights"] = self.weights.draw(*graphs["adjacency"].shape[:-1])
        return graphs


class MISFeatures(GraphFeatures):
    """The graph and the weights; each node's degree among the candidates, and what choosing it rules out."""

    node_size = GraphFeatures.node_size + 1
    dynamic_size = 4
    starts_anywhere = False

    def nodes(self, state: State) -> Tensor:
        weights = share_of_largest(node_weights(state)).float().unsqueeze(-1)
        return torch.cat([super().nodes(state), weights], -1)

    def dynamic(self, state: State) -> Tensor:
        adjacency, legal, weights = state["adjacency"], state["action_mask"], node_weights(state)
        degree = sum_over_neighbours(adjacency, legal)
        # What a node adds on average when the rest are taken in random order: its term of the Caro-Wei bound.
        worth = weights / (degree + 1) * legal
        lost = worth + sum_over_neighbours(adjacency, worth)
        columns = (
            share_of_largest(worth, legal),
            share_of_largest(weights * legal / lost.clamp(min=1e-30)),
            share_of(weights, weights + sum_over_neighbours(adjacency, weights * legal)),
            share_of_largest(sum_over_neighbours(adjacency, degree * legal) / degree.clamp(min=1), legal),
        )
        return torch.stack(columns, -1).float()


class MISEnv(GraphEnv):
    """Each action adds a node, until none can be added. The reward is the weight of the set.

    Instance: `adjacency` `[N, N]`, and optionally `node_weights` `[N]`, 1 if absent. The state adds
    `blocked` `[N]`: whether a node has a chosen neighbour.
    """

    name = _problem = "mis"
    maximise = True
    generator_class = MISGenerator
    features = MISFeatures()
    greedy_rule = "minimum residual degree"
    state_only_keys = (*SELECTION_KEYS, "blocked")

    @classmethod
    def check_instances(cls, td: TensorDict) -> dict[str, Tensor]:
        entries = super().check_instances(td)
        if "node_weights" in td:
            entries["node_weights"] = require_amounts(td, "node_weights", entries["adjacency"].shape[-1:])
        return entries

    def initial_state(self, instances: State) -> dict[str, Tensor]:
        weights = node_weights(instances)
        return self._begin(instances, weights, blocked=weights.new_zeros(weights.shape, dtype=torch.bool))

    def transition(self, state: State, action: Tensor) -> dict[str, Tensor]:
        neighbours = row_of(state["adjacency"], action).bool()
        return self._choose(state, action, blocked=state["blocked"] | neighbours)

    def candidates(self, state: State) -> Tensor:
        return ~(state["chosen"] | state["blocked"])

    def step_reward(self, state: State, next_state: State) -> Tensor:
        return node_weights(state).gather(-1, next_state["last_action"].unsqueeze(-1)) * ~state["done"]

    def greedy_priorities(self, state: State) -> Tensor:
        return node_weights(state) / (sum_over_neighbours(state["adjacency"], state["action_mask"]) + 1)

    def _get_reward(self, td: State, actions: Tensor) -> Tensor:
        weights = node_weights(td)
        return (weights * chosen_by(actions, weights.shape[-1])).sum(-1)

    @staticmethod
    def check_solution_validity(td: State, actions: Tensor) -> None:
        """No node comes twice, and no two are adjacent. The set need not be maximal."""
        adjacency = td["adjacency"]
        chosen = require_subset(actions, adjacency.shape[:-1], "node")

        def describe(at: tuple[int, ...]) -> str:
            (other,) = first_true(adjacency[at].bool() & chosen[at[:-1]])
            return f"nodes {at[-1]} and {other} are adjacent, but both chosen"

        reject_where(chosen & (sum_over_neighbours(as_float(adjacency), chosen) > 0), describe)

    def to_instance(self, state: TensorDict) -> Instance:
        return IndependentSetInstance(self.name, *self._edges(state)[:2], to_numpy(node_weights(state)))

    def from_instance(self, instance: Instance) -> TensorDict:
        graph, weights = super().from_instance(instance), require_problem(instance, "mis").weights
        return graph.update(from_numpy(node_weights=weights.astype(np.float32)))

    def to_solution(self, state: TensorDict, actions: Tensor) -> Solution:
        return actions.unique().tolist()

    def to_actions(self, state: TensorDict, solution: Solution) -> Sequence[int]:
        """The nodes, and then any that can still be added."""
        adjacency, nodes = to_numpy(state["adjacency"]), list(solution)
        is_open = ~adjacency[nodes].any(0) & ~np.isin(np.arange(len(adjacency)), nodes)
        while is_open.any():
            nodes.append(node := int(is_open.argmax()))
            is_open[node] = False
            is_open &= adjacency[node] == 0
        return nodes

    @staticmethod
    def _groups(td: State, actions: Tensor) -> Tensor:
        return chosen_by(actions, td["adjacency"].shape[-1]).long() - 1
