"""Maximum cut: split the nodes in two, so that the edges between the sides weigh the most."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.envs.common.constructive import SELECTION_KEYS
from rl4co_like.envs.common.features import State, share_of, share_of_largest
from rl4co_like.envs.common.tensors import as_float, row_of, unexpand
from rl4co_like.envs.common.validation import require_order
from rl4co_like.envs.graph.common import GraphEnv, GraphFeatures, GraphGenerator, sum_over_neighbours
from rl4co_like.problems import Instance, MaxCutInstance, Solution


class MaxCutGenerator(GraphGenerator):
    """Draws `adjacency` `[N, N]`, which holds the weights of the edges. They may be negative."""

    torch_rng_only = True

    def __init__(
        self,
        num_nodes: int | Sequence[int] = 50,
        graph_type: str = "erdos_renyi",
        edge_probability: float | Sequence[float] | None = None,
        edges_per_node: int | None = None,
        min_weight: float = 0.0,
        max_weight: float = 1.0,
        weight_distribution: Any = "uniform",
        **kwargs: Any,
    ) -> None:
        super().__init__(num_nodes, graph_type, edge_probability, edges_per_node, **kwargs)
        self.weights = self.amounts("weight", weight_distribution, min_weight, max_weight, signed=True)
        self.refuse_unused()

    def _weigh(self, edges: Tensor) -> Tensor:
        return edges * self.weights.draw(*edges.shape)


class MaxCutFeatures(GraphFeatures):
    """The graph; how much each node's side matters now, and whether its open neighbours would agree."""

    dynamic_size = 5
    relation_count = 2

    def relations(self, state: State) -> Tensor:
        """The positive weights, and the negative ones."""
        weights = share_of_largest(state["adjacency"].flatten(-2)).view_as(state["adjacency"]).float()
        return torch.stack([weights, -weights], -3).relu_()

    def dynamic(self, state: State) -> Tensor:
        adjacency, margin, legal = state["adjacency"], state["margin"], state["action_mask"]
        squares = unexpand(adjacency, margin.dim() - 1).square()
        # The open neighbours can still move a margin by about this much.
        doubt = sum_over_neighbours(squares, legal).sqrt()
        certainty = share_of(margin, margin.abs() + doubt) * legal
        pull = sum_over_neighbours(adjacency, certainty)
        agreement = -pull * margin.sign()
        columns = (
            share_of_largest(margin.abs(), legal),
            certainty.abs(),
            share_of_largest(margin.abs() + agreement, legal),
            (share_of(agreement, doubt) + 1) / 2,
            share_of_largest(doubt, legal),
        )
        return torch.stack(columns, -1).float()


class MaxCutEnv(GraphEnv):
    """Each action places a node, on the side that cuts more weight to the nodes placed before; 0 on a tie.

    The reward is the weight of the cut. Some order reaches an optimum from any first node, since mirroring
    all open nodes of an optimal cut cannot improve it, so one of them prefers its optimal side, or all tie.

    Instance: `adjacency` `[N, N]` of weights. The state adds `sides` `[N]`, -1 for an open node, and
    `margin` `[N]`: the weight of a node's edges to side 0, less that to side 1.
    """

    name = _problem = "max_cut"
    maximise = True
    generator_class = MaxCutGenerator
    features = MaxCutFeatures()
    greedy_rule = "largest margin"
    weighted = True
    state_only_keys = (*SELECTION_KEYS, "sides", "margin")

    def initial_state(self, instances: State) -> dict[str, Tensor]:
        sides, margin = _all_open(instances["adjacency"])
        return self._begin(instances, sides, sides=sides, margin=margin)

    def transition(self, state: State, action: Tensor) -> dict[str, Tensor]:
        sides, margin = _place(state["adjacency"], state["sides"], state["margin"], action)
        return self._choose(state, action, sides=sides, margin=state["margin"].where(state["done"], margin))

    def step_reward(self, state: State, next_state: State) -> Tensor:
        node = next_state["last_action"]
        across = state["sides"] == 1 - next_state["sides"].gather(-1, node.unsqueeze(-1))
        return (row_of(state["adjacency"], node) * across).sum(-1, keepdim=True) * ~state["done"]

    def greedy_priorities(self, state: State) -> Tensor:
        # All margins begin at 0, so the rule begins with the heaviest edge.
        heaviest = unexpand(state["adjacency"], state["i"].dim()).abs().amax(-1)
        return state["margin"].abs().where(state["i"].unsqueeze(-1) > 0, heaviest)

    @staticmethod
    def sides_of(td: State, actions: Tensor) -> Tensor:
        """The side, 0 or 1, that `actions` `[*B, T]` give each node, `[*B, N]`, or -1 if they omit it."""
        adjacency = as_float(td["adjacency"])
        sides, margin = _all_open(adjacency)
        for node in actions.long().unbind(-1):
            sides, margin = _place(adjacency, sides, margin, node)
        return sides

    def _get_reward(self, td: State, actions: Tensor) -> Tensor:
        sides, adjacency = self.sides_of(td, actions), as_float(unexpand(td["adjacency"], actions.dim() - 1))
        # In float64, because torch's `matmul_precision` may round the factors of a float32 product.
        cut = sum_over_neighbours(adjacency.double(), sides == 0) * (sides == 1)
        return cut.sum(-1).to(adjacency.dtype)

    @staticmethod
    def check_solution_validity(td: State, actions: Tensor) -> None:
        """Each node is placed once. Any sides that this gives them are a cut."""
        require_order(actions, td["adjacency"].shape[:-1], "node")

    _groups = sides_of

    def to_instance(self, state: TensorDict) -> Instance:
        return MaxCutInstance(self.name, *self._edges(state))

    def to_actions(self, state: TensorDict, solution: Solution) -> Sequence[int]:
        """An order that gives this cut, or a heavier one."""
        adjacency, wanted = as_float(state["adjacency"]), np.array(solution, dtype=bool)
        is_open, margin, order = np.ones_like(wanted), torch.zeros_like(adjacency[0]), []
        for _ in wanted:
            prefers = (margin > 0).cpu().numpy()
            # If no open node prefers its side, mirroring them all loses nothing, and then all do.
            wanted = wanted if (is_open & (prefers == wanted)).any() else ~wanted
            order.append(node := int((is_open & (prefers == wanted)).argmax()))
            is_open[node] = False
            margin.add_(adjacency[node], alpha=-1 if wanted[node] else 1)
        return order


def _all_open(adjacency: Tensor) -> tuple[Tensor, Tensor]:
    shape = adjacency.shape[:-1]
    return adjacency.new_full(shape, -1, dtype=torch.int64), adjacency.new_zeros(shape)


def _place(adjacency: Tensor, sides: Tensor, margin: Tensor, node: Tensor) -> tuple[Tensor, Tensor]:
    """The sides and margins once `node` `[*B]` has taken its better side."""
    index = node.unsqueeze(-1)
    side = (margin.gather(-1, index) > 0).long()
    return sides.scatter(-1, index, side), row_of(adjacency, node).mul_(1 - 2 * side).add_(margin)
