"""The default policy: attention that is told the edge costs, and so need not learn them."""

from typing import Any, NamedTuple

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rl4co_like.envs import RL4COEnvBase
from rl4co_like.errors import require_count
from rl4co_like.kernels.tables import Tables
from rl4co_like.models.nn.embeddings import NodeEmbedding
from rl4co_like.models.nn.encoder import EncoderLayer
from rl4co_like.models.nn.geometry import Geometry, describe_costs, edge_feature_count, node_feature_count
from rl4co_like.models.nn.pointer import PointerTables
from rl4co_like.models.policies.pointer import PointerPolicy

_SCALE_GAIN = 8.0
"""Scales are stored divided by this, so that the optimiser's steps are large enough for them."""


class Encoding(NamedTuple):
    embeddings: Tensor  # [B, N, D]
    geometry: Geometry | None


class EdgeAttentionPolicy(PointerPolicy):
    """The attention model with additions that make it learn faster and carry over to other instances.

    - `distance_bias`: every attention head, and the pointer, adds a learned multiple of minus the log cost.
    - `edge_hidden`: the width of a small network that scores each edge for the pointer; 0 leaves it out.
    - `skip_query`: the query joins the glimpse in a rectifier before the pointer.

    The first two need an env whose features have edges.
    """

    def __init__(
        self,
        env_name: str | RL4COEnvBase = "tsp",
        *,
        embed_dim: int = 64,
        num_encoder_layers: int = 3,
        num_heads: int = 4,
        feedforward_hidden: int = 128,
        normalization: str | None = "instance",
        distance_bias: bool = True,
        edge_hidden: int = 16,
        skip_query: bool = True,
        tanh_clipping: float = 0.0,
        leak: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(env_name, tanh_clipping=tanh_clipping, **kwargs)
        features, self.leak = self.features, leak
        self.reads_edges, has_depot = distance_bias and features.has_edges, features.depots > 0
        node_size = features.node_size + self.reads_edges * node_feature_count(has_depot)
        self.embed_nodes = NodeEmbedding(node_size, require_count("embed_dim", embed_dim), features.depots)
        self.layers = nn.ModuleList(
            EncoderLayer(embed_dim, num_heads, feedforward_hidden, normalization or "none")
            for _ in range(require_count("num_encoder_layers", num_encoder_layers, minimum=0))
        )
        self.pointer = PointerTables(
            embed_dim,
            num_heads,
            features.anchor_count,
            features.scalar_size,
            graph_context=False,
            skip_query=skip_query,
        )
        self.edge_scorer = None
        if self.reads_edges:
            # Heads start with ranges from the whole instance down to the nearest neighbours.
            scales = torch.linspace(0.5, 4.0, num_heads) / _SCALE_GAIN
            self.head_scales = nn.ParameterList(scales.clone() for _ in range(num_encoder_layers + 1))
            self.pointer_scale = nn.Parameter(torch.tensor(5.0 / _SCALE_GAIN))
            if require_count("edge_hidden", edge_hidden, minimum=0):
                self.edge_scorer = EdgeScorer(embed_dim, edge_feature_count(has_depot), edge_hidden)

    def encode(self, td: TensorDict) -> tuple[Encoding, Tensor]:
        nodes, geometry = self.features.nodes(td), None
        nodes = (nodes - 0.5) * 4
        if self.reads_edges and (costs := self.features.edges(td)) is not None:
            geometry = describe_costs(costs.to(self.pointer_scale.dtype), self.features.depots > 0)
            nodes = torch.cat([nodes, geometry.nodes], -1)
        first = hidden = self.embed_nodes(nodes)
        for index, layer in enumerate(self.layers):
            bias = () if geometry is None else (geometry.closeness, self.head_scales[index] * _SCALE_GAIN)
            hidden = layer(hidden, *bias, fused=self.fused)
        return Encoding(hidden, geometry), first

    def make_tables(self, hidden: Encoding) -> Tables:
        tables, geometry = self.pointer(hidden.embeddings).replace({"leak": self.leak}), hidden.geometry
        if geometry is None:
            return tables
        logit_bias = geometry.closeness * (self.pointer_scale * _SCALE_GAIN)
        if self.edge_scorer is not None:
            logit_bias = logit_bias + self.edge_scorer(hidden.embeddings, geometry.edges)
        edge_scales = self.head_scales[-1] * _SCALE_GAIN
        return tables.replace(
            {"edges": geometry.closeness, "edge_scales": edge_scales, "logit_bias": logit_bias}
        )


class EdgeScorer(nn.Module):
    """One hidden layer over an edge's features and the embeddings of its two ends."""

    def __init__(self, width: int, edge_size: int, hidden_width: int) -> None:
        super().__init__()
        self.edges = nn.Linear(edge_size, hidden_width, bias=False)
        self.ends = nn.Linear(width, 2 * hidden_width)
        self.output = nn.Parameter(torch.zeros(hidden_width))

    def forward(self, embeddings: Tensor, edges: Tensor) -> Tensor:
        """Scores `[B, N, N]` from `embeddings [B, N, D]` and `edges [B, N, N, F]`."""
        origin, destination = self.ends(embeddings).chunk(2, -1)
        hidden = self.edges(edges).add_(origin[:, :, None]).add_(destination[:, None]).relu_()
        return hidden @ (self.output * _SCALE_GAIN)
