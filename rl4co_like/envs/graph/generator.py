"""Random undirected graphs."""

from collections.abc import Sequence

import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.envs.common.arguments import require_chance
from rl4co_like.envs.common.generator import CountRange, Generator
from rl4co_like.errors import InputError, require_count, require_known

_EDGES_PER_NODE = 4


class GraphGenerator(Generator):
    """Draws `adjacency` `[N, N]` of 0 and 1. With `num_nodes=[lowest, highest]`, each call draws one N.

    `erdos_renyi` has each edge with `edge_probability`. `barabasi_albert` starts from a clique, and joins
    each further node to `edges_per_node` earlier ones, which are drawn in proportion to their degrees.
    """

    default_edge_probability = 0.15

    def __init__(
        self,
        num_nodes: int | Sequence[int] = 50,
        graph_type: str = "erdos_renyi",
        edge_probability: float | None = None,
        edges_per_node: int | None = None,
    ) -> None:
        super().__init__()
        require_known("graph_type", graph_type, ("erdos_renyi", "barabasi_albert"))
        self.sizes = CountRange("num_nodes", num_nodes)
        self.num_nodes, self.graph_type = self.sizes.value, graph_type
        if edges_per_node is not None and graph_type != "barabasi_albert":
            raise InputError(f"edges_per_node needs graph_type='barabasi_albert', not {graph_type!r}")
        if edge_probability is not None and graph_type != "erdos_renyi":
            raise InputError(f"edge_probability needs graph_type='erdos_renyi', not {graph_type!r}")
        self.edges_per_node = require_count(
            "edges_per_node", _EDGES_PER_NODE if edges_per_node is None else edges_per_node
        )
        self.edge_probability = require_chance(
            "edge_probability",
            self.default_edge_probability if edge_probability is None else edge_probability,
        )

    def _generate(self, batch_size: list[int]) -> TensorDict:
        count = self.sizes.draw()
        if self.graph_type == "erdos_renyi":
            lower = torch.rand(*batch_size, count, count).lt_(self.edge_probability).tril_(-1)
        else:
            lower = _attach_by_degree(batch_size, count, self.edges_per_node)
        lower = self._weigh(lower)
        return TensorDict({"adjacency": lower + lower.mT}, batch_size=batch_size)

    def _weigh(self, edges: Tensor) -> Tensor:
        """The weights of `edges`, a triangle of 0 and 1."""
        return edges


def _attach_by_degree(batch_size: list[int], count: int, links: int) -> Tensor:
    """The lower triangle of Barabasi-Albert graphs."""
    lower = torch.zeros(*batch_size, count, count)
    lower[..., : links + 1, : links + 1] = 1
    lower.tril_(-1)
    degree = torch.full((*batch_size, count), float(links))
    for node in range(links + 1, count):
        # The first to arrive, of clocks that run at these rates, are a weighted sample without replacement.
        arrival = torch.empty(*batch_size, node).exponential_() / degree[..., :node]
        degree += lower[..., node, :].scatter_(-1, arrival.topk(links, largest=False).indices, 1)
    return lower
