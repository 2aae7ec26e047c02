"""Graph colouring: the fewest colours with which no two adjacent nodes look alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor
from torch.nn.functional import pad

from rl4co_like.envs.common.constructive import SELECTION_KEYS
from rl4co_like.envs.common.features import State, share_of, share_of_largest
from rl4co_like.envs.common.tensors import first_true, row_of, unexpand
from rl4co_like.envs.common.validation import reject_where, require_labels, require_order
from rl4co_like.envs.graph.common import GraphEnv, GraphFeatures, GraphGenerator, sum_over_neighbours
from rl4co_like.problems import ColoringInstance, Instance, Solution


class GraphColoringGenerator(GraphGenerator):
    """Draws `adjacency` `[N, N]`, by default with half of all edges, as is usual for colouring."""

    torch_rng_only = True
    default_edge_probability = 0.5

    def __init__(
        self,
        num_nodes: int | Sequence[int] = 50,
        graph_type: str = "erdos_renyi",
        edge_probability: float | Sequence[float] | None = None,
        edges_per_node: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_nodes, graph_type, edge_probability, edges_per_node, **kwargs)
        self.refuse_unused()


class GraphColoringFeatures(GraphFeatures):
    """The graph; each node's saturation, the colour it would take, and how many neighbours that spares."""

    dynamic_size = 6

    def dynamic(self, state: State) -> Tensor:
        legal, used = state["action_mask"], state["num_colors"]
        adjacency = state["adjacency"]
        # Only the colours in use and one more: all N of them would make a step cubic.
        palette = torch.arange(int(used.max()) + 1, device=legal.device).unsqueeze(-1)
        holders = state["colors"].unsqueeze(-2) == palette
        barred = sum_over_neighbours(adjacency.unsqueeze(-3), holders).clamp_(max=1)
        color = barred.cumprod(-2).sum(-2, keepdim=True).long()
        # Open neighbours that cannot have this colour anyway lose nothing. Leighton's RLF rule counts them.
        spared = sum_over_neighbours(adjacency.unsqueeze(-3), barred * legal.unsqueeze(-2))
        spared = spared.gather(-2, color).squeeze(-2)
        degree = sum_over_neighbours(adjacency, legal)
        columns = (
            share_of_largest(state["saturation"].float(), legal),
            share_of_largest(degree, legal),
            share_of_largest(spared, legal),
            share_of_largest(spared, legal).pow(4),
            share_of(color.squeeze(-2).float(), used.float()),
            (state["saturation"] == used).float(),
        )
        return torch.stack(columns, -1)


class GraphColoringEnv(GraphEnv):
    """Each action colours a node, with the lowest colour that no neighbour has.

    The reward is minus the number of colours. Listing an optimal colouring colour by colour reaches it.

    Instance: `adjacency` `[N, N]`. The state adds `colors` `[N]`, -1 for none yet; `saturation` `[N]`, the
    number of different colours among a node's neighbours; and `num_colors` `[1]`.
    """

    name = _problem = "graph_coloring"
    generator_class = GraphColoringGenerator
    features = GraphColoringFeatures()
    greedy_rule = "DSATUR"
    state_only_keys = (*SELECTION_KEYS, "colors", "saturation", "num_colors")

    def initial_state(self, instances: State) -> dict[str, Tensor]:
        colors = torch.full_like(instances["adjacency"][..., 0], -1, dtype=torch.int64)
        zeros = colors + 1
        return self._begin(instances, colors, colors=colors, saturation=zeros, num_colors=colors[..., :1] + 1)

    def transition(self, state: State, action: Tensor) -> dict[str, Tensor]:
        adjacency, colors = state["adjacency"], state["colors"]
        neighbours = row_of(adjacency, action).bool()
        # Slot 0 collects the nodes that are no neighbours, or have no colour yet.
        taken = colors.new_zeros(*colors.shape[:-1], colors.shape[-1] + 1, dtype=torch.uint8)
        color = taken.scatter_(-1, (colors + 1).mul_(neighbours), 1)[..., 1:].argmin(-1, keepdim=True)
        is_new_to = sum_over_neighbours(adjacency, colors == color) == 0
        return self._choose(
            state,
            action,
            colors=colors.scatter(-1, action.unsqueeze(-1), color),
            saturation=state["saturation"] + (neighbours & is_new_to),
            num_colors=state["num_colors"].maximum(color + 1),
        )

    def candidates(self, state: State) -> Tensor:
        return state["colors"] < 0

    def step_reward(self, state: State, next_state: State) -> Tensor:
        return (state["num_colors"] - next_state["num_colors"]).float()

    def greedy_priorities(self, state: State) -> Tensor:
        """The saturation, and on a tie the number of uncoloured neighbours."""
        degree = sum_over_neighbours(state["adjacency"], state["action_mask"]).long()
        return state["saturation"] * degree.shape[-1] + degree

    @staticmethod
    def colors_of(td: State, actions: Tensor) -> Tensor:
        """The colour, from 0, that `actions` `[*B, T]` give each node, `[*B, N]`, or -1 if they omit it."""
        adjacency = td["adjacency"]
        # Here colours count from 1, and 0 is none.
        colors = adjacency.new_zeros(adjacency.shape[:-1], dtype=torch.int64)
        unused = pad(torch.ones_like(colors, dtype=torch.uint8), (1, 0))
        for node in actions.long().unbind(-1):
            free = unused.scatter(-1, colors * row_of(adjacency, node).bool(), 0)
            colors.scatter_(-1, node.unsqueeze(-1), free.argmax(-1, keepdim=True))
        return colors - 1

    def _get_reward(self, td: State, actions: Tensor) -> Tensor:
        return -(self.colors_of(td, actions).amax(-1) + 1).float()

    @classmethod
    def check_solution_validity(cls, td: State, actions: Tensor) -> None:
        """Each node is coloured once, and the colours that result differ along every edge."""
        require_order(actions, td["adjacency"].shape[:-1], "node")
        cls.check_colors(td, cls.colors_of(td, actions))

    @staticmethod
    def check_colors(td: State, colors: Tensor) -> None:
        """Raise `InvalidSolutionError` unless `colors` `[*B, N]`, from any source, are a proper colouring."""
        colors = require_labels(colors, "colors", td["adjacency"].shape[:-1])
        reject_where(colors < 0, lambda at: f"node {at[-1]} has no colour")
        edges = unexpand(td["adjacency"], colors.dim() - 1).bool()
        clashes = (colors.unsqueeze(-1) == colors.unsqueeze(-2)) & edges

        def describe(at: tuple[int, ...]) -> str:
            (other,) = first_true(clashes[at])
            return f"nodes {at[-1]} and {other} are adjacent, but both have colour {colors[at]}"

        reject_where(clashes.any(-1), describe)

    _groups = colors_of

    def to_instance(self, state: TensorDict) -> Instance:
        return ColoringInstance(self.name, *self._edges(state)[:2])

    def to_actions(self, state: TensorDict, solution: Solution) -> Sequence[int]:
        """Colour by colour, which takes no more of them."""
        return np.argsort(solution, kind="stable").tolist()
