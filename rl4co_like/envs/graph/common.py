"""What the problems share whose instance is an undirected graph, as a dense `adjacency` `[*B, N, N]`."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.envs.common.constructive import SelectionEnv
from rl4co_like.envs.common.features import Features, State, share_of, share_of_largest
from rl4co_like.envs.common.generator import Count, CountRange, Generator, require_instance_size
from rl4co_like.envs.common.solving import from_numpy, require_problem, to_numpy
from rl4co_like.envs.common.tensors import as_float, first_instance, unexpand
from rl4co_like.envs.common.validation import refuse_where, require_amount_range, require_entry
from rl4co_like.errors import InputError, require_count, require_known
from rl4co_like.limits import MAX_MATRIX_NODES
from rl4co_like.problems import Instance, Solution, UnsupportedInstanceError

_EDGES_PER_NODE = 4


class GraphGenerator(Generator):
    """Draws `adjacency` `[N, N]` of 0 and 1. With `num_nodes=[lowest, highest]`, each call draws one N.

    `erdos_renyi` has each edge with `edge_probability`, which `[lowest, highest]` draws for each graph.
    `barabasi_albert` starts from a clique, and joins each further node to `edges_per_node` earlier ones,
    which are drawn in proportion to their degrees.
    """

    default_edge_probability = 0.15

    num_nodes = Count("sizes")

    def __init__(
        self,
        num_nodes: int | Sequence[int] = 50,
        graph_type: str = "erdos_renyi",
        edge_probability: float | Sequence[float] | None = None,
        edges_per_node: int | None = None,
        **sampler_arguments: Any,
    ) -> None:
        super().__init__(**sampler_arguments)
        require_known("graph_type", graph_type, ("erdos_renyi", "barabasi_albert"))
        self.sizes = CountRange("num_nodes", num_nodes)
        require_instance_size(self.sizes.highest, self.sizes.highest)
        self.graph_type = graph_type
        if edges_per_node is not None and graph_type != "barabasi_albert":
            raise InputError(f"edges_per_node needs graph_type='barabasi_albert', not {graph_type!r}")
        if edge_probability is not None and graph_type != "erdos_renyi":
            raise InputError(f"edge_probability needs graph_type='erdos_renyi', not {graph_type!r}")
        links = _EDGES_PER_NODE if edges_per_node is None else edges_per_node
        chance = self.default_edge_probability if edge_probability is None else edge_probability
        self.edges_per_node = require_count("edges_per_node", links)
        require_amount_range("edge_probability", chance, most=1)
        self.edge_probability = chance

    def _generate(self, batch_size: list[int]) -> TensorDict:
        count = self.sizes.draw()
        if self.graph_type == "erdos_renyi":
            draws = torch.rand(*batch_size, count, count, dtype=torch.float32)
            lowest, highest = require_amount_range("edge_probability", self.edge_probability, most=1)
            chance = (
                lowest if lowest == highest else draws.new_empty(*batch_size, 1, 1).uniform_(lowest, highest)
            )
            lower = draws.lt_(chance).tril_(-1)
        else:
            lower = _attach_by_degree(batch_size, count, self.edges_per_node)
        lower = self._weigh(lower)
        return TensorDict({"adjacency": lower + lower.mT}, batch_size=batch_size)

    def _weigh(self, edges: Tensor) -> Tensor:
        """The weights of `edges`, a triangle of 0 and 1."""
        return edges


def _attach_by_degree(batch_size: list[int], count: int, links: int) -> Tensor:
    """The lower triangle of Barabasi-Albert graphs."""
    lower = torch.zeros(*batch_size, count, count, dtype=torch.float32)
    lower[..., : links + 1, : links + 1] = 1
    lower.tril_(-1)
    degree = lower.new_full((*batch_size, count), links)
    for node in range(links + 1, count):
        # The first to arrive, of clocks that run at these rates, are a weighted sample without replacement.
        arrival = lower.new_empty(*batch_size, node).exponential_() / degree[..., :node]
        degree += lower[..., node, :].scatter_(-1, arrival.topk(links, largest=False).indices, 1)
    return lower


class GraphEnv(SelectionEnv):
    """Each action is a node. `adjacency` is symmetric with no loops, and 0 or 1 unless it is `weighted`."""

    size_key = "num_nodes"
    rule_keys = frozenset({"node_weights"})
    weighted: ClassVar[bool] = False
    _problem: ClassVar[str]  # A subclass may have another name.

    @classmethod
    def check_instances(cls, td: TensorDict) -> dict[str, Tensor]:
        batch = td.batch_size
        count = require_entry(td, "adjacency", batch, ("N", "N")).shape[-2]
        adjacency = as_float(require_entry(td, "adjacency", batch, (count, count)))
        refuse_where(adjacency.diagonal(dim1=-2, dim2=-1) != 0, len(batch), "'adjacency' has a loop")
        if not adjacency.equal(adjacency.mT):
            refuse_where(adjacency != adjacency.mT, len(batch), "'adjacency' is not symmetric")
        if not cls.weighted and not adjacency.equal(adjacency.square()):
            refuse_where((adjacency != 0) & (adjacency != 1), len(batch), "'adjacency' is neither 0 nor 1")
        return {"adjacency": adjacency if cls.weighted else adjacency.float()}

    def from_instance(self, instance: Instance) -> TensorDict:
        graph = require_problem(instance, self._problem)
        if graph.size > MAX_MATRIX_NODES:
            raise UnsupportedInstanceError(f"the env takes at most {MAX_MATRIX_NODES:,} nodes")
        half = np.zeros((graph.size, graph.size), dtype=np.float64 if self.weighted else bool)
        np.add.at(half, tuple(graph.edges.T), graph.weights if self.weighted else True)
        return from_numpy(adjacency=(half + half.T).astype(np.float32))

    def to_solution(self, state: TensorDict, actions: Tensor) -> Solution:
        return self._groups(state, actions).tolist()

    @staticmethod
    def _edges(state: TensorDict) -> tuple[int, np.ndarray, np.ndarray]:
        """One instance's number of nodes, its edges `[edges, 2]` and their weights `[edges]`."""
        upper = np.triu(to_numpy(state["adjacency"]))
        return len(upper), np.argwhere(upper), upper[upper != 0]

    @staticmethod
    def _groups(td: State, actions: Tensor) -> Tensor:
        """What a picture colours the nodes by, `[*B, N]`: a number from 0, or -1 for none."""
        raise NotImplementedError

    @classmethod
    def render(cls, td: TensorDict, actions: Tensor | None = None, ax: Any = None) -> Any:
        from rl4co_like.plots.graphs import draw_graph

        instance, nodes = first_instance(td, actions)
        _, edges, weights = cls._edges(instance)
        groups, masses = cls._groups(instance, nodes).numpy(), node_weights(instance).numpy()
        return draw_graph(edges, weights, groups, masses, cut=cls.weighted, ax=ax)


def node_weights(td: State) -> Tensor:
    """The given `node_weights` `[*B, N]`, or else ones."""
    if (weights := td.get("node_weights", None)) is not None:
        return as_float(weights)
    return td["adjacency"].new_ones((), dtype=torch.float32).expand(td["adjacency"].shape[:-1])


def sum_over_neighbours(adjacency: Tensor, values: Tensor) -> Tensor:
    """For each node, its neighbours' `values` `[*B, N]` times the weights of their edges, summed."""
    if torch.is_autocast_enabled(values.device.type):
        with torch.autocast(values.device.type, enabled=False):
            return sum_over_neighbours(adjacency, values)
    matrix = unexpand(adjacency, values.dim() - 1)
    # Unlike `matmul`, `einsum` makes the starts rows of one product, and so copies no matrix.
    return torch.einsum("...j,...ji->...i", values.to(matrix.dtype), matrix)


class GraphFeatures(Features):
    """Each node's degree, its neighbours' mean degree and its clustering; the share of legal actions."""

    node_size = 3
    scalar_size = 1
    relation_count = 1

    def nodes(self, state: State) -> Tensor:
        adjacency = state["adjacency"]
        weights = share_of_largest(adjacency.abs().flatten(-2)).view_as(adjacency).float()
        degree = weights.sum(-1)
        share = share_of_largest(degree)
        around = share_of(sum_over_neighbours(weights, share), degree)
        triangles = (sum_over_neighbours(weights.unsqueeze(-3), weights) * weights).sum(-1)
        pairs = degree.square() - weights.square().sum(-1)
        return torch.stack([share, around, share_of(triangles, pairs)], -1)

    def relations(self, state: State) -> Tensor:
        return state["adjacency"].unsqueeze(-3)

    def scalars(self, state: State) -> Tensor:
        return state["action_mask"].float().mean(-1, keepdim=True)
