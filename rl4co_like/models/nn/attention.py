"""Attention among nodes, and the attention that points to one."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from rl4co_like.errors import InputError, require_count, require_known
from rl4co_like.kernels.encoder import cross_attention, self_attention
from rl4co_like.kernels.reference import split_heads
from rl4co_like.models.nn.moe import MoE
from rl4co_like.models.nn.ops import apply_linear, is_fusable

AttentionFunction = Callable[..., Tensor] | str | None
"""A function like torch's `scaled_dot_product_attention`, for which None and `default` stand, or `simple`."""


class EdgeBias(NamedTuple):
    """Head h adds `scales[h] * edges` to its attention scores."""

    edges: Tensor  # [B, N, N], a constant: it gets no gradient
    scales: Tensor  # [heads]


def require_heads(width: int, heads: int) -> int:
    """`heads`, if they can share `width` evenly."""
    if require_count("embed_dim", width) % require_count("num_heads", heads):
        raise InputError(f"embed_dim={width} must be a multiple of num_heads={heads}")
    return heads


def scaled_dot_product_attention_simple(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
) -> Tensor:
    """Torch's `scaled_dot_product_attention`, written out. A mask is True where to attend, or is added."""
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    if is_causal:
        scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -math.inf)
    if attn_mask is not None:
        scores = scores + attn_mask if attn_mask.is_floating_point() else scores.where(attn_mask, -math.inf)
    # A query that may attend to nothing gives zeros.
    is_blind = scores.isneginf().all(-1, keepdim=True)
    weights = scores.masked_fill(is_blind, 0.0).softmax(-1).masked_fill(is_blind, 0.0)
    return nn.functional.dropout(weights, dropout_p) @ v


def sdpa_fn_wrapper(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attn_mask: Tensor | None = None,
    dmat: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
) -> Tensor:
    """Torch's attention, called as `MultiHeadCrossAttention` calls its `sdpa_fn`."""
    if dmat is not None:
        raise InputError("dmat needs an sdpa_fn that reads it, such as MatNet's mixed scores")
    return scaled_dot_product_attention(q, k, v, attn_mask, dropout_p, is_causal)


def _attention_function(sdpa_fn: AttentionFunction) -> Callable[..., Tensor]:
    if callable(sdpa_fn):
        return sdpa_fn
    require_known("sdpa_fn", sdpa_fn or "default", ("default", "simple"))
    return scaled_dot_product_attention_simple if sdpa_fn == "simple" else scaled_dot_product_attention


def _for_heads(mask: Tensor) -> Tensor:
    """A mask of nodes `[B, N]`, or of each query's nodes `[B, L, N]`, as `[B, 1, 1 or L, N]`."""
    return mask.reshape(len(mask), 1, -1, mask.shape[-1])


class MultiHeadAttention(nn.Module):
    """Self-attention among nodes. With `causal`, a node attends to itself and to those before it."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        bias: bool = True,
        attention_dropout: float = 0.0,
        causal: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        sdpa_fn: AttentionFunction = None,
    ) -> None:
        super().__init__()
        self.embed_dim, self.num_heads = embed_dim, require_heads(embed_dim, num_heads)
        self.head_dim, self.attention_dropout, self.causal = embed_dim // num_heads, attention_dropout, causal
        self.sdpa_fn = _attention_function(sdpa_fn)
        self.Wqkv = nn.Linear(embed_dim, 3 * embed_dim, bias, device, dtype)
        self.out_proj = nn.Linear(embed_dim, embed_dim, bias, device, dtype)

    def forward(
        self, x: Tensor, attn_mask: Tensor | None = None, edge_bias: EdgeBias | None = None
    ) -> Tensor:
        """`[B, N, D]` to the same. `attn_mask [B, N]` or `[B, N, N]` is True for the nodes to attend to."""
        projections, dropout = apply_linear(self.Wqkv, x), self.attention_dropout * self.training
        if (
            attn_mask is None
            and self.sdpa_fn is scaled_dot_product_attention
            and not (dropout or self.causal)
        ):
            attended = self_attention(projections, self.num_heads, *edge_bias or ())
        else:
            parts = (split_heads(part, self.num_heads) for part in projections.chunk(3, -1))
            mask = self._combine_masks(x, attn_mask, edge_bias)
            attended = self.sdpa_fn(*parts, attn_mask=mask, dropout_p=dropout).transpose(1, 2).flatten(2)
        return apply_linear(self.out_proj, attended)

    def _combine_masks(
        self, x: Tensor, attn_mask: Tensor | None, edge_bias: EdgeBias | None
    ) -> Tensor | None:
        mask = None if attn_mask is None else _for_heads(attn_mask)
        if self.causal:
            earlier = x.new_ones(x.shape[1], x.shape[1], dtype=torch.bool).tril()
            mask = earlier if mask is None else mask & earlier
        if edge_bias is None:
            return mask
        bias = edge_bias.scales[:, None, None] * edge_bias.edges.detach()[:, None]
        return bias if mask is None else bias.masked_fill(~mask, -math.inf)


class MultiHeadCrossAttention(nn.Module):
    """Attention from one set of nodes to another. `sdpa_fn` also gets the matrix `dmat` between them."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        bias: bool = False,
        attention_dropout: float = 0.0,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        sdpa_fn: Callable[..., Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.embed_dim, self.num_heads = embed_dim, require_heads(embed_dim, num_heads)
        self.head_dim, self.attention_dropout = embed_dim // num_heads, attention_dropout
        self.sdpa_fn = sdpa_fn_wrapper if sdpa_fn is None else sdpa_fn
        self.Wq = nn.Linear(embed_dim, embed_dim, bias, device, dtype)
        self.Wkv = nn.Linear(embed_dim, 2 * embed_dim, bias, device, dtype)
        self.out_proj = nn.Linear(embed_dim, embed_dim, bias, device, dtype)

    def forward(
        self,
        q_input: Tensor,
        kv_input: Tensor,
        cross_attn_mask: Tensor | None = None,
        dmat: Tensor | None = None,
    ) -> Tensor:
        """`[B, M, D]`, as `q_input`, from `kv_input [B, N, D]`. The mask is `[B, M, N]` or `[B, N]`."""
        parts = apply_linear(self.Wq, q_input), *apply_linear(self.Wkv, kv_input).chunk(2, -1)
        query, key, value = (split_heads(part, self.num_heads) for part in parts)
        attended = self.sdpa_fn(
            query,
            key,
            value,
            attn_mask=None if cross_attn_mask is None else _for_heads(cross_attn_mask),
            dmat=dmat,
            dropout_p=self.attention_dropout * self.training,
        )
        return apply_linear(self.out_proj, attended.transpose(1, 2).flatten(2))


class PointerAttention(nn.Module):
    """A glimpse over the nodes, then a logit for each (Kool et al., 2019).

    `mask_inner` keeps the glimpse to the allowed nodes. With `skip_query`, queries are twice as wide: their
    second half is added to the glimpse, which is not projected.
    """

    fusable = True

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        mask_inner: bool = True,
        out_bias: bool = False,
        check_nan: bool = True,
        sdpa_fn: AttentionFunction = "default",
        *,
        skip_query: bool = False,
    ) -> None:
        super().__init__()
        self.num_heads, self.mask_inner = require_heads(embed_dim, num_heads), mask_inner
        self.check_nan, self.sdpa_fn = check_nan, _attention_function(sdpa_fn)
        self.project_out = nn.Identity() if skip_query else nn.Linear(embed_dim, embed_dim, out_bias)

    def forward(
        self, query: Tensor, key: Tensor, value: Tensor, logit_key: Tensor, attn_mask: Tensor | None = None
    ) -> Tensor:
        """Unmasked logits `[B, L, N]` for `query [B, L, D]`, or `[B, N]` if L is 1.

        `key`, `value` and `logit_key` are `[B, N, D]`, and `attn_mask` is `[B, N]` or `[B, L, N]`.
        """
        width = key.shape[-1]
        glimpse = self._project_out(self._inner_mha(query[..., :width], key, value, attn_mask), attn_mask)
        if query.shape[-1] > width:
            glimpse = glimpse + query[..., width:]
        logits = (glimpse @ logit_key.mT).squeeze(-2) / math.sqrt(glimpse.shape[-1])
        if self.check_nan and logits.isnan().any():
            raise FloatingPointError("the pointer's logits are NaN: check its weights and the instances")
        return logits

    def _inner_mha(self, query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None) -> Tensor:
        """The heads' results side by side, `[B, L, D]`."""
        mask = _for_heads(attn_mask) if self.mask_inner and attn_mask is not None else None
        is_plain = self.sdpa_fn is scaled_dot_product_attention and is_fusable(self)
        if is_plain and mask is not None:
            fused = cross_attention(query, key, value, self.num_heads, mask[:, 0])
            if fused is not None:
                return fused
        heads = self.sdpa_fn(*map(self._make_heads, (query, key, value)), attn_mask=mask)
        return heads.transpose(-2, -3).flatten(-2)

    def _make_heads(self, v: Tensor) -> Tensor:
        return split_heads(v, self.num_heads)

    def _project_out(self, out: Tensor, *unused: Any) -> Tensor:
        return self.project_out(out)


class PointerAttnMoE(PointerAttention):
    """A pointer whose glimpse is projected by experts (Zhou et al., 2024). `moe_kwargs` go to `MoE`.

    With `light_version` among them, a first gate sends each call's whole batch either to the experts or to a
    dense layer. It samples in training mode, and else takes the likelier.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        mask_inner: bool = True,
        out_bias: bool = False,
        check_nan: bool = True,
        sdpa_fn: AttentionFunction = None,
        moe_kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        self.moe_kwargs = dict(moe_kwargs or {})
        settings = {"out_bias": out_bias, **self.moe_kwargs}
        super().__init__(embed_dim, num_heads, mask_inner, settings["out_bias"], check_nan, sdpa_fn)
        self.project_out_moe = MoE(embed_dim, embed_dim, **settings)
        if settings.get("light_version"):
            self.dense_or_moe = nn.Linear(embed_dim, 2, bias=False)
        else:
            self.project_out = None  # type: ignore[assignment]

    def _project_out(self, out: Tensor, attn_mask: Tensor | None = None, *unused: Any) -> Tensor:
        if self.project_out is None:
            return self.project_out_moe(out)
        chances = self.dense_or_moe(out.flatten(0, -2).mean(0)).softmax(-1)
        is_sparse = bool((torch.rand(()) if self.training else 0.5) < chances[1].detach().cpu())
        return chances[int(is_sparse)] * (self.project_out_moe if is_sparse else self.project_out)(out)


class PolyNetAttention(PointerAttention):
    """Hottung et al. (2025): a residual block gives query l's glimpse the bits of strategy `l % k`."""

    def __init__(self, k: int, embed_dim: int, poly_layer_dim: int, num_heads: int, **kwargs: Any) -> None:
        super().__init__(embed_dim, num_heads, **kwargs)
        self.k, self.binary_vector_dim = require_count("k", k), (k - 1).bit_length()
        places = torch.arange(self.binary_vector_dim).flip(0)
        self.binary_vectors = nn.Buffer((torch.arange(k)[:, None] >> places & 1).float())
        self.poly_layer_1 = nn.Linear(embed_dim + self.binary_vector_dim, poly_layer_dim)
        self.poly_layer_2 = nn.Linear(poly_layer_dim, embed_dim)

    def _project_out(self, out: Tensor, *unused: Any) -> Tensor:
        glimpse = self.project_out(out)
        bits = self.binary_vectors[torch.arange(out.shape[1], device=out.device) % self.k]
        hidden = self.poly_layer_1(torch.cat([glimpse, bits.expand(len(out), -1, -1)], -1))
        return glimpse + self.poly_layer_2(hidden.relu())


LogitAttention = PointerAttention


class MultiHeadCompat(nn.Module):
    """Each head's products of queries and keys: attention scores, without scaling or a softmax."""

    def __init__(
        self,
        n_heads: int,
        input_dim: int,
        embed_dim: int | None = None,
        val_dim: int | None = None,
        key_dim: int | None = None,
    ) -> None:
        super().__init__()
        width = key_dim or val_dim or (embed_dim or input_dim) // n_heads
        self.W_query = uniform_weight(n_heads, input_dim, width)
        self.W_key = uniform_weight(n_heads, input_dim, width)

    def forward(self, q: Tensor, h: Tensor | None = None) -> Tensor:
        """`[heads, B, L, N]` for `q [B, L, D]` and `h [B, N, D]`, which by default is `q`."""
        return per_head(q, self.W_query) @ per_head(q if h is None else h, self.W_key).mT


def per_head(x: Tensor, weight: Tensor) -> Tensor:
    """`x [B, N, D]` times each head's `weight [heads, D, K]`: `[heads, B, N, K]`."""
    return (x.flatten(0, 1) @ weight).unflatten(1, x.shape[:2])


def uniform_weight(*shape: int) -> nn.Parameter:
    """Drawn within one over the square root of its last size."""
    return nn.Parameter((2 * torch.rand(shape) - 1) / shape[-1] ** 0.5)
