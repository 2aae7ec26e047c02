"""The default policy: attention that is told the edge costs, and so need not learn them."""

from typing import Any, NamedTuple

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rl4co_like.envs import RL4COEnvBase
from rl4co_like.envs.common.features import HintedFeatures
from rl4co_like.errors import require_count
from rl4co_like.kernels.cache import DecoderCache
from rl4co_like.kernels.encoder import use_kernels
from rl4co_like.models.nn.attention import EdgeBias
from rl4co_like.models.nn.embeddings import NodeEmbedding, centre
from rl4co_like.models.nn.encoder import (
    MultiHeadAttentionLayer,
    RelationLayer,
    layer_range,
    normalize_relations,
)
from rl4co_like.models.nn.geometry import describe_costs, node_feature_count
from rl4co_like.models.nn.ops import policy_normalization
from rl4co_like.models.nn.scorer import ScorerCache
from rl4co_like.models.policies.pointer import PointerPolicy

_SCALE_GAIN = 8.0
"""Scales are stored divided by this, so that the optimiser's steps are large enough for them."""
_PADDING_BIAS = -1e4


class Encoding(NamedTuple):
    embeddings: Tensor  # [B, N, D]
    closeness: Tensor | None  # [B, N, N]
    edge_hints: Tensor | None = None  # [B, E, N, N]


class EdgeAttentionPolicy(PointerPolicy):
    """The attention model with additions that make it learn faster and carry over to other instances.

    - `distance_bias`: every attention head, and the pointer, adds a learned multiple of minus the log cost of
      an edge, and nodes are told the costs to their neighbours. It applies where the env declares edges.
    - `skip_query`: a second query reaches the pointer directly, beside the glimpse.
    - `hints`: it reads the env's `Hints`, if there are any. Each end of an edge weighs that edge's hints for
      the pointer, and two layers in three attend along the likely edges, forwards or backwards.
    - Where the env declares relations, each layer first passes messages along them.

    Logits are not clipped, since tanh would flatten the distance term.
    """

    def __init__(
        self,
        env_name: str | RL4COEnvBase = "tsp",
        *,
        embed_dim: int = 64,
        num_encoder_layers: int = 4,
        num_heads: int = 4,
        feedforward_hidden: int = 128,
        normalization: str | None = "none",
        distance_bias: bool = True,
        skip_query: bool = True,
        hints: bool = False,
        tanh_clipping: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(env_name, tanh_clipping=tanh_clipping, **kwargs)
        self.hints = self.env.features.hints if hints and distance_bias else None
        features = self.features
        self.num_heads = num_heads
        self.reads_edges = distance_bias and features.has_edges
        node_size = features.node_size + self.reads_edges * node_feature_count(features.depots > 0)
        node_size += 0 if self.hints is None else self.hints.node_size
        self.embed_nodes = NodeEmbedding(node_size, require_count("embed_dim", embed_dim), features.depots)
        self.layers = nn.ModuleList(
            MultiHeadAttentionLayer(
                embed_dim, num_heads, feedforward_hidden, policy_normalization(normalization)
            )
            for _ in layer_range("num_encoder_layers", num_encoder_layers)
        )
        self.messages = nn.ModuleList(
            RelationLayer(embed_dim, features.relation_count) for _ in self.layers if features.relation_count
        )
        self.decoder = self.make_decoder(embed_dim, num_heads, use_graph_context=False, skip_query=skip_query)
        points = self.scorer is None
        if self.reads_edges:
            # Heads start with ranges from the whole instance down to the nearest neighbours.
            scales = torch.linspace(0.5, 4.0, num_heads) / _SCALE_GAIN
            self.head_scales = nn.ParameterList(scales.clone() for _ in range(num_encoder_layers + points))
        if self.reads_edges and points:
            self.pointer_scale = nn.Parameter(torch.tensor(5.0 / _SCALE_GAIN))
        if self.hints is not None and self.hints.edge_size and points:
            self.weigh_edges = nn.Linear(embed_dim, 2 * (self.hints.edge_size + 1))
            nn.init.zeros_(self.weigh_edges.weight)
            # At first the pointer follows the likely edges, and relies that much less on closeness.
            self.weigh_edges.bias.data = torch.zeros_like(self.weigh_edges.bias)
            self.weigh_edges.bias.data[0], self.weigh_edges.bias.data[-1] = 1.0, -1.0

    @property
    def features(self) -> Any:
        """With the scalars of the `hints`."""
        features, hints = super().features, vars(self).get("hints")
        return HintedFeatures(features, hints) if hints is not None and hints.scalar_size else features

    def encode(self, td: TensorDict) -> tuple[Encoding, Tensor]:
        dtype, depots = self.embed_nodes.nodes.weight.dtype, self.features.count_depots(td)
        nodes, closeness = centre(self.features.nodes(td)), None
        if self.reads_edges and (costs := self.features.edges(td)) is not None:
            closeness, surroundings = describe_costs(costs.to(dtype), depots)
            nodes = torch.cat([nodes, surroundings], -1)
        edge_hints, guides = None, [closeness]
        if self.hints is not None:
            node_hints, edge_hints = self.hints.describe(td)
            nodes = torch.cat([nodes, node_hints.to(nodes.dtype)], -1)
        if edge_hints is not None:
            edge_hints = edge_hints.to(dtype)
            guides += [edge_hints[:, 0].contiguous(), edge_hints[:, 0].mT.contiguous()]
        first = hidden = self.embed_nodes(nodes, depots)
        relations = normalize_relations(self.features.relations(td).to(dtype)) if self.messages else None
        bias = None
        if closeness is None and (padding := self.features.padding(td)) is not None and padding.any():
            edges = (padding.to(dtype) * _PADDING_BIAS)[:, None].repeat(1, padding.shape[-1], 1)
            bias = EdgeBias(edges, edges.new_ones(self.num_heads))
        with use_kernels(self.fused):
            for index, layer in enumerate(self.layers):
                if relations is not None:
                    hidden = self.messages[index](hidden, relations)
                if (guide := guides[index % len(guides)]) is not None:
                    bias = EdgeBias(guide, self.head_scales[index] * _SCALE_GAIN)
                hidden = layer(hidden, edge_bias=bias)
        return Encoding(hidden, closeness, edge_hints), first

    def make_tables(self, hidden: Encoding) -> DecoderCache | ScorerCache:
        if self.scorer is not None:
            return self._make_cache(hidden.embeddings, hidden.closeness)
        cache = self._make_cache(hidden.embeddings)
        if hidden.closeness is None:
            return cache
        logit_bias = hidden.closeness * (self.pointer_scale * _SCALE_GAIN)
        if hidden.edge_hints is not None:
            origins, ends = self.weigh_edges(hidden.embeddings).mT.contiguous().chunk(2, 1)  # [B, E + 1, N]
            edges = torch.cat([hidden.edge_hints, hidden.closeness[:, None]], 1)
            logit_bias = logit_bias + (edges * (origins[..., None] + ends[:, :, None])).sum(1)
        scales = self.head_scales[-1] * _SCALE_GAIN
        return cache.replace({"edges": hidden.closeness, "edge_scales": scales, "logit_bias": logit_bias})
