"""The decoder in plain torch: what the kernels are tested against, for any device and dtype."""

import math

import torch
from torch import Tensor

from rl4co_like.kernels.cache import Choice, DecoderCache, Queries


def split_heads(tensor: Tensor, heads: int) -> Tensor:
    """`[..., N, D]` to `[..., heads, N, D / heads]`."""
    return tensor.unflatten(-1, (heads, -1)).transpose(-2, -3)


def gather_queries(cache: DecoderCache, queries: Queries) -> Tensor:
    """The query of each row, `[B, S, Q]`."""
    batch, anchors = cache.anchor_queries.shape[:2]
    instance = torch.arange(batch, device=cache.keys.device)[:, None, None]
    slot = torch.arange(anchors, device=cache.keys.device)
    gathered = cache.anchor_queries[instance, slot, queries.anchors].sum(-2)
    scalars = queries.scalars.to(gathered.dtype)
    return gathered + (scalars if cache.takes_queries else scalars @ cache.scalar_queries)


def _edges_from(table: Tensor, anchor: Tensor) -> Tensor:
    """Rows `[B, S, N]` of `table [B, N, N]`; zero for the anchor -1."""
    instance = torch.arange(len(table), device=table.device)[:, None]
    return table[instance, anchor] * (anchor >= 0)[..., None]


def compute_logits(cache: DecoderCache, queries: Queries, query: Tensor, mask_glimpse: bool = True) -> Tensor:
    """Logits `[B, S, N]` before clipping and masking, from `query [B, S, Q]`."""
    return point(cache, queries, compute_glimpse(cache, queries, query, mask_glimpse))


def compute_glimpse(
    cache: DecoderCache, queries: Queries, query: Tensor, mask_glimpse: bool = True
) -> Tensor:
    """What `query [B, S, Q]` reads of the nodes, `[B, S, D]`, plus its skip query."""
    width = cache.keys.shape[-1]
    scores = split_heads(query[..., :width], cache.heads) @ split_heads(cache.keys, cache.heads).mT
    if cache.edges is not None and cache.edge_scales is not None:
        edges = _edges_from(cache.edges.detach(), queries.anchors[..., 0])
        scores = scores + cache.edge_scales[:, None, None] * edges[:, None]
    if mask_glimpse:
        scores = scores.masked_fill(~queries.mask[:, None], -math.inf)
    glimpse = (scores.softmax(-1) @ split_heads(cache.values, cache.heads)).transpose(1, 2).flatten(-2)
    return glimpse + query[..., width:] if query.shape[-1] > width else glimpse


def point(cache: DecoderCache, queries: Queries, glimpse: Tensor) -> Tensor:
    """The logits `[B, S, N]` of a `glimpse [B, S, D]`."""
    logits = glimpse @ cache.logit_keys.mT
    if cache.logit_bias is not None:
        logits = logits + _edges_from(cache.logit_bias, queries.anchors[..., 0])
    return logits


def normalize_logits(logits: Tensor, mask: Tensor | None, tanh_clipping: float, temperature: float) -> Tensor:
    """Clip, mask and temper `logits [..., N]` into log-probabilities of at least single precision."""
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    if tanh_clipping > 0:
        logits = tanh_clipping * logits.tanh()
    if mask is not None:
        logits = logits.masked_fill(~mask, -math.inf)
    return (logits / temperature).log_softmax(-1)


def compute_distribution(
    cache: DecoderCache, queries: Queries, tanh_clipping: float, temperature: float
) -> Tensor:
    """`FusedDecoder.distribution`."""
    logits = compute_logits(cache, queries, gather_queries(cache, queries))
    return normalize_logits(logits, queries.mask, tanh_clipping, temperature)


def choose_from(distribution: Tensor, uniform: Tensor | None = None, action: Tensor | None = None) -> Choice:
    """`FusedDecoder.choose`, given log-probabilities `[..., N]`."""
    probabilities = distribution.exp()
    if action is None and uniform is not None:
        # Inverting the distribution, as the kernels do, makes one seed give the same samples on both paths.
        chances = probabilities.detach()
        cumulative = chances.cumsum(-1)
        reached = (cumulative - chances <= uniform[..., None] * cumulative[..., -1:]) & (chances > 0)
        action = (reached * torch.arange(1, chances.shape[-1] + 1, device=chances.device)).argmax(-1)
    elif action is None:
        action = distribution.argmax(-1)
    entropy = -(probabilities * distribution.clamp(min=-1e4)).sum(-1)  # Zero times -inf would be NaN.
    return Choice(action, distribution.gather(-1, action[..., None]).squeeze(-1), entropy)
