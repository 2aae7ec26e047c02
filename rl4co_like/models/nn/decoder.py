"""Decoders, which give each step's logits from the state and from what the encoder found."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import torch
from tensordict import TensorDict
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from rl4co_like.envs import RL4COEnvBase
from rl4co_like.envs.common.features import Features
from rl4co_like.kernels.cache import DecoderCache
from rl4co_like.kernels.encoder import dense
from rl4co_like.kernels.reference import split_heads
from rl4co_like.models.nn.attention import AttentionFunction, PointerAttention, PointerAttnMoE, require_heads
from rl4co_like.models.nn.embeddings import ContextEmbedding, StaticEmbedding
from rl4co_like.models.nn.env_embeddings import env_context_embedding, env_dynamic_embedding, name_of
from rl4co_like.models.nn.env_embeddings.context import LinearContext
from rl4co_like.models.nn.ops import is_fusable, weight_and_bias
from rl4co_like.models.nn.queries import ContextCalls, sum_anchor_queries


class ConstructiveDecoder(nn.Module):
    """The base of decoders. With S starts on B instances, a state has `R = S * B` rows, start-major."""

    def forward(self, td: TensorDict, hidden: Any = None, num_starts: int = 0) -> tuple[Tensor, Tensor]:
        """Logits and a mask, both `[R, A]`, for the state `td [R]`. `num_starts` is S, or 0 for one."""
        raise NotImplementedError(f"{type(self).__name__} must define forward(td, hidden, num_starts)")

    def pre_decoder_hook(
        self, td: TensorDict, env: RL4COEnvBase, hidden: Any = None, num_starts: int = 0
    ) -> tuple[TensorDict, RL4COEnvBase, Any]:
        """Runs once before the first step. Its third result is the `hidden` that `forward` gets."""
        return td, env, hidden

    def can_fuse(self) -> bool:
        """Whether `make_cache` holds all that it does, so that a policy need not call it at each step."""
        return False


class AutoregressiveDecoder(ConstructiveDecoder):
    """The base of decoders that read the state anew at every step."""


def split_starts(td: TensorDict, num_starts: int) -> TensorDict:
    """A start-major state `[S * B]` as `[B, S]`."""
    return td.reshape(num_starts, -1).transpose(0, 1)


@dataclass
class PrecomputedCache:
    """What `AttentionModelDecoder` computes once per instance."""

    node_embeddings: Tensor  # [B, N, D], as are the last three
    graph_context: Tensor | float  # [B, D], or 0
    glimpse_key: Tensor
    glimpse_val: Tensor
    logit_key: Tensor

    @property
    def fields(self) -> tuple[Any, ...]:
        return tuple(getattr(self, field.name) for field in fields(self))

    def batchify(self, num_starts: int) -> Self:
        """A cache with a row for each start, start-major."""
        tensors: Any = {
            name: each for name, each in vars(self).items() if isinstance(each, Tensor | TensorDict)
        }
        return replace(
            self, **{name: torch.cat([each] * max(1, num_starts)) for name, each in tensors.items()}
        )


class AttentionModelDecoder(AutoregressiveDecoder):
    """The decoder of Kool et al. (2019): a query from the state, a glimpse, and a pointer to a node.

    `context_embedding(embeddings [B, N, D], td)` gives the query. With several starts `td` is `[B, S]`, and
    nothing is copied for each start. `dynamic_embedding(td)` gives what to add to the keys, values and logit
    keys, each `[R, N, D]` or 0, from a state `[R]`. Beside one of your own, the context may be written for
    `[R, N, D]` and `[R]` instead, as `ContextCalls` describes.

    By default they are RL4CO's for `env_name`, or with `features` a `ContextEmbedding` of those.
    `skip_query` is `PointerAttention`'s, and needs `features`.
    """

    fusable = True

    def __init__(
        self,
        embed_dim: int = 128,
        num_heads: int = 8,
        env_name: str | RL4COEnvBase = "tsp",
        context_embedding: nn.Module | None = None,
        dynamic_embedding: nn.Module | None = None,
        mask_inner: bool = True,
        out_bias_pointer_attn: bool = False,
        linear_bias: bool = False,
        use_graph_context: bool = True,
        check_nan: bool = True,
        sdpa_fn: AttentionFunction = None,
        pointer: nn.Module | None = None,
        moe_kwargs: Mapping[str, Any] | None = None,
        *,
        features: Features | None = None,
        skip_query: bool = False,
    ) -> None:
        super().__init__()
        self.env_name = name_of(env_name)
        self.embed_dim, self.num_heads = embed_dim, require_heads(embed_dim, num_heads)
        self.project_node_embeddings = nn.Linear(embed_dim, 3 * embed_dim, linear_bias)
        settings = (mask_inner, out_bias_pointer_attn, check_nan, sdpa_fn)
        if pointer is None and moe_kwargs is not None:
            pointer = PointerAttnMoE(embed_dim, num_heads, *settings, moe_kwargs)
        elif pointer is None:
            pointer = PointerAttention(embed_dim, num_heads, *settings, skip_query=skip_query)
        self.pointer: Any = pointer
        self.use_graph_context = use_graph_context
        if use_graph_context or features is None:
            self.project_fixed_context = nn.Linear(embed_dim, embed_dim * (1 + skip_query), linear_bias)
            # RL4CO keeps it when unused, and DDP stops at a trainable weight that a loss leaves out.
            self.project_fixed_context.requires_grad_(use_graph_context)
        self.register_load_state_dict_pre_hook(_excuse_unused_graph_context)
        config = {"embed_dim": embed_dim}
        if context_embedding is None and features is not None:
            context_embedding = ContextEmbedding(features, embed_dim, linear_bias, skip_query)
        elif context_embedding is None:
            context_embedding = env_context_embedding(env_name, config)
        if dynamic_embedding is None:
            dynamic_embedding = StaticEmbedding() if features else env_dynamic_embedding(env_name, config)
        self.context_embedding: Any = context_embedding
        self.context_may_be_flat = False  # Even without a dynamic embedding.
        self.dynamic_embedding = dynamic_embedding
        self.is_dynamic_embedding = type(self.dynamic_embedding) is not StaticEmbedding

    def pre_decoder_hook(
        self, td: TensorDict, env: RL4COEnvBase, embeddings: Any = None, num_starts: int = 0
    ) -> tuple[TensorDict, RL4COEnvBase, PrecomputedCache]:
        return td, env, self._precompute_cache(embeddings, num_starts=num_starts)

    def forward(self, td: TensorDict, cached: Any = None, num_starts: int = 0) -> tuple[Tensor, Tensor]:
        mask = td["action_mask"]
        if num_starts > 1 and (self.has_dynamics or self.context_may_be_flat) and self.shares_cache(cached):
            query = self._query_by_start(cached, split_starts(td, num_starts), td)
            return self.point(cached, query, self.dynamic_embedding(td), mask), mask
        if num_starts > 1 and self.has_dynamics:
            cached = cached.batchify(num_starts)
        elif num_starts > 1:
            td = split_starts(td, num_starts)
        logits = self.pointer(self._compute_q(cached, td), *self._compute_kvl(cached, td), td["action_mask"])
        return logits.transpose(0, 1).flatten(0, 1) if td.batch_dims > 1 else logits, mask

    @property
    def has_dynamics(self) -> bool:
        """Whether the dynamic embedding may return anything but zeros."""
        return self.is_dynamic_embedding or type(self.dynamic_embedding) is not StaticEmbedding

    def shares_cache(self, cached: Any) -> bool:
        """Whether `point` serves, since no code of the user's expects a copy of `cached` for each start."""
        return (
            type(cached) is PrecomputedCache
            and isinstance(cached.node_embeddings, Tensor)
            and self._has_plain_pointer()
            and all(
                getattr(getattr(self, name), "__func__", None) is getattr(AttentionModelDecoder, name)
                for name in ("_compute_q", "_compute_kvl")
            )
        )

    def point(self, cached: PrecomputedCache, query: Tensor, changes: Any, mask: Tensor) -> Tensor:
        """The pointer's logits `[R, N]` for `query [B, S, Q]`, with the dynamic embedding's `changes`.

        Attention is linear in each table, so the cache and its changes are read apart, and never added.
        """
        pointer, (instances, starts, _), width = self.pointer, query.shape, cached.glimpse_key.shape[-1]
        heads, shape = pointer.num_heads, (*mask.shape, width)
        keys, values, logit_keys = (
            None
            if not (isinstance(each, Tensor) or each)
            else torch.as_tensor(each, dtype=query.dtype, device=query.device).expand(shape)
            for each in changes
        )

        def flat(rows: Tensor) -> Tensor:
            return rows.transpose(0, 1).flatten(0, 1)

        scaled = query[..., :width] / math.sqrt(width // heads)
        scores = flat(
            (split_heads(scaled, heads) @ split_heads(cached.glimpse_key, heads).mT).transpose(1, 2)
        )
        if keys is not None:
            scores = scores + (keys * flat(scaled)[:, None]).unflatten(-1, (heads, -1)).sum(-1).mT
        if pointer.mask_inner:  # Finite, since a finished row may allow nothing.
            scores = scores.masked_fill(~mask.bool()[:, None], torch.finfo(scores.dtype).min)
        weights = scores.softmax(-1)  # [R, heads, N]
        mixed = weights.unflatten(0, (starts, -1)).movedim(0, 2) @ split_heads(cached.glimpse_val, heads)
        glimpse = mixed.transpose(1, 2).flatten(2)
        if values is not None:
            # One product of every head with all channels is faster than a small one for each head.
            own = (weights @ values).unflatten(-1, (heads, -1)).diagonal(0, 1, 2).mT
            glimpse = glimpse + own.reshape(starts, instances, -1).transpose(0, 1)
        glimpse = pointer.project_out(glimpse)
        glimpse = (glimpse + query[..., width:] if query.shape[-1] > width else glimpse) / math.sqrt(width)
        logits = flat(glimpse @ cached.logit_key.mT)
        if logit_keys is not None:
            logits = logits + (logit_keys * flat(glimpse)[:, None]).sum(-1)
        if pointer.check_nan and logits.isnan().any():
            raise FloatingPointError("the pointer's logits are NaN: check its weights and the instances")
        return logits

    def _precompute_cache(self, embeddings: Tensor, num_starts: int = 0) -> PrecomputedCache:
        graph_context = self.project_fixed_context(embeddings.mean(1)) if self.use_graph_context else 0
        keys, values, logit_keys = self.project_node_embeddings(embeddings).chunk(3, -1)
        return PrecomputedCache(embeddings, graph_context, keys, values, logit_keys)

    def _compute_q(self, cached: PrecomputedCache, td: TensorDict) -> Tensor:
        """The query `[B, S, D]`, where S is 1 for a state with one batch dimension."""
        if td.batch_dims == 2 and (tables := self._anchor_queries(cached)) is not None:
            return add_graph_context(cached, sum_anchor_queries(self.context_embedding, tables, td))
        if td.batch_dims == 2 and self.context_may_be_flat and type(cached) is PrecomputedCache:
            return self._query_by_start(cached, td)
        query = self.context_embedding(cached.node_embeddings, td)
        return add_graph_context(
            cached, query.reshape(len(td), -1, query.shape[-1]) if query.dim() < 3 else query
        )

    def _anchor_queries(self, cached: Any) -> list[Tensor] | None:
        """Those of a built-in context in training, which spare every step its linear layer."""
        context = self.context_embedding
        embeddings = cached.node_embeddings if type(cached) is PrecomputedCache else None
        # A cache that is part of a graph lasts for one backward pass, and so sees no change of the weights.
        is_current = isinstance(embeddings, Tensor) and embeddings.grad_fn is not None
        if not (is_current and torch.is_grad_enabled() and self._has_linear_context()):
            return None
        known = vars(cached).get("_anchor_queries")
        if known is None or known[0] is not embeddings or known[1] is not context:
            known = vars(cached)["_anchor_queries"] = embeddings, context, context.anchor_queries(embeddings)
        return known[2]

    def _has_linear_context(self) -> bool:
        context = self.context_embedding
        return isinstance(context, ContextEmbedding | LinearContext) and all(
            map(is_fusable, context.modules())
        )

    def _query_by_start(
        self, cached: PrecomputedCache, td: TensorDict, flat: TensorDict | None = None
    ) -> Tensor:
        # The cache lasts for one rollout, and so does what its trials have shown.
        calls = vars(cached).get("_context_calls")
        if calls is None or calls.embeddings is not cached.node_embeddings:
            calls = vars(cached)["_context_calls"] = self.context_calls(cached.node_embeddings)
        query = calls(
            td.shape[1], lambda: td, lambda: td.transpose(0, 1).reshape(-1) if flat is None else flat
        )
        return add_graph_context(cached, query)

    def context_calls(self, embeddings: Tensor) -> ContextCalls:
        """What calls `context_embedding` during a rollout."""
        context = self.context_embedding
        is_ours = isinstance(context, ContextEmbedding | LinearContext) and is_fusable(context)
        return ContextCalls(
            context, embeddings, (self.context_may_be_flat or self.has_dynamics) and not is_ours
        )

    def _compute_kvl(self, cached: PrecomputedCache, td: TensorDict) -> tuple[Tensor, ...]:
        """The keys, values and logit keys at this step, each `[B, N, D]`."""
        static = (cached.glimpse_key, cached.glimpse_val, cached.logit_key)
        # Adding the number 0 would have autograd keep a copy for every step.
        return tuple(
            part + change if isinstance(change, Tensor) or change else part
            for part, change in zip(static, self.dynamic_embedding(td), strict=True)
        )

    def can_fuse(self) -> bool:
        return (
            self._has_linear_context()
            and isinstance(self.dynamic_embedding, StaticEmbedding)
            and all(map(is_fusable, self.modules()))
            and self.can_fuse_pointer()
        )

    def can_fuse_pointer(self) -> bool:
        """Whether the kernels can do all but the context and the dynamic embedding."""
        rest = [each for name, each in self.named_children() if not name.endswith("_embedding")]
        return (
            is_fusable(self)
            and all(is_fusable(each) for part in rest for each in part.modules())
            and self._has_plain_pointer()
            and getattr(self.pointer.project_out, "bias", None) is None
        )

    def _has_plain_pointer(self) -> bool:
        pointer = self.pointer
        is_plain = isinstance(pointer, PointerAttention) and is_fusable(pointer)
        return is_plain and pointer.sdpa_fn is scaled_dot_product_attention

    def make_cache(
        self, embeddings: Tensor, origins: Tensor | None = None, takes_queries: bool = False
    ) -> DecoderCache:
        """The kernels' cache for `embeddings [B, N, D]`. Anchors read `origins` instead, if given.

        If it `takes_queries` from the context, its one anchor holds only the graph context.
        """
        weight, bias = weight_and_bias(self.project_node_embeddings)
        # Muon orthogonalises each block by itself. Set here, since copying or loading weights drops it.
        vars(weight)["blocks"] = 3
        keys, values, logit_keys = zip(weight.chunk(3), bias.chunk(3), strict=True)
        heads, width = self.pointer.num_heads, self.embed_dim
        # Folding the output projection and the scales into the weights spares every step that work.
        folded = [part.movedim(0, -1) for part in logit_keys]
        if isinstance(self.pointer.project_out, nn.Linear):
            folded = [part @ self.pointer.project_out.weight for part in folded]
        if takes_queries:
            queries = [weight.new_zeros(len(embeddings), embeddings.shape[1] + 1, width)]
        else:
            queries = self.context_embedding.anchor_queries(embeddings if origins is None else origins)
        if self.use_graph_context:
            queries[0] = queries[0] + self.project_fixed_context(embeddings.mean(1, keepdim=True))
        return DecoderCache(
            heads,
            keys=dense(embeddings, *(part / math.sqrt(width // heads) for part in keys)),
            values=dense(embeddings, *values),
            logit_keys=dense(embeddings, *(part.movedim(-1, 0) / math.sqrt(width) for part in folded)),
            anchor_queries=torch.stack(queries, 1),
            scalar_queries=weight.new_zeros(0, width)
            if takes_queries
            else self.context_embedding.scalar_queries,
            takes_queries=takes_queries,
        )


def add_graph_context(cached: PrecomputedCache, query: Tensor) -> Tensor:
    """`query [B, S, Q]` plus the cache's graph context."""
    context = cached.graph_context
    if not isinstance(context, Tensor):
        return query + context if context else query
    return query + (context[:, None] if context.dim() == 2 else context)


def _excuse_unused_graph_context(decoder: Any, tensors: dict[str, Any], prefix: str, *_: Any) -> None:
    """Weights may or may not hold a `project_fixed_context` that the decoder does not read."""
    if not decoder.use_graph_context:
        name = f"{prefix}project_fixed_context."
        own = {key: each for key, each in decoder.state_dict(prefix=prefix).items() if key.startswith(name)}
        for key in [key for key in tensors if key.startswith(name) and key not in own]:
            del tensors[key]
        tensors.update(own | tensors)
