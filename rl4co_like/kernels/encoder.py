"""The encoder's operations: fused on the CPU where the shapes allow, and in plain torch elsewhere."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn.functional import linear, pad, scaled_dot_product_attention

from rl4co_like.kernels.cache import require_shape
from rl4co_like.kernels.reference import split_heads

_WIDEST_VECTOR = 16
_MIN_DENSE_NUMBERS = 2**16
"""Below this many inputs, laying out the weights costs more than the kernel saves."""
_MIN_QUERIES = 4
"""With fewer for each instance, the same holds for laying out its keys and values."""


class _Setting(threading.local):
    enabled = True


_setting = _Setting()


@contextmanager
def use_kernels(enabled: bool) -> Iterator[None]:
    """With False, the layers that this thread calls within the block stay in plain torch."""
    before = _setting.enabled
    _setting.enabled = before and enabled
    try:
        yield
    finally:
        _setting.enabled = before


def kernels_enabled() -> bool:
    """Whether this thread is outside every block of `use_kernels(False)`."""
    return _setting.enabled


def _kernels_serve(width: float, *tensors: Tensor | None) -> bool:
    return (
        _setting.enabled
        and width % _WIDEST_VECTOR == 0
        and not torch.compiler.is_compiling()
        and all(
            tensor is None or (tensor.is_cpu and tensor.dtype == torch.float32 and tensor.numel() > 0)
            for tensor in tensors
        )
    )


def _kernel_mixes_precisions() -> bool:
    """Whether the dense kernel is the best way to what autocast asks for. Only torch uses a matrix unit."""
    from rl4co_like.kernels.cpu.vectors import HAS_BFLOAT16, HAS_MATRIX_UNIT

    return torch.get_autocast_dtype("cpu") == torch.bfloat16 and HAS_BFLOAT16 and not HAS_MATRIX_UNIT


def dense(rows: Tensor, *parameters: Tensor) -> Tensor:
    """`rows [..., in]` through one layer's weight and bias, or through two layers with a ReLU between.

    Under autocast the factors are rounded, and the result may be float32.
    """
    weights, width = parameters[::2], rows.shape[-1]
    for weight, bias in zip(weights, parameters[1::2], strict=True):
        require_shape("a layer's weight", weight, (len(weight), width))
        width = len(weight)
        require_shape("a layer's bias", bias, (width,))
    mixed = torch.is_autocast_enabled("cpu")
    # Two vectors of accumulators per row need AVX-512's registers. Elsewhere torch's BLAS does as well.
    if (
        rows.numel() >= _MIN_DENSE_NUMBERS
        and _kernels_serve(math.gcd(rows.shape[-1], *map(len, weights)) / 2, rows, *parameters)
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and (not mixed or _kernel_mixes_precisions())
    ):
        from rl4co_like.kernels.cpu.dense import DenseLayers
        from rl4co_like.kernels.cpu.feedforward import SPAN, WORD, FeedForward

        # On narrower rows, finding the active units costs what skipping the others saves.
        is_wide = math.gcd(rows.shape[-1], width) % SPAN == 0 and len(weights[0]) % WORD == 0
        layers = FeedForward if len(weights) == 2 and is_wide and not mixed else DenseLayers
        output = layers.apply(torch.is_grad_enabled(), rows.reshape(-1, rows.shape[-1]), *parameters)
        return output.view(*rows.shape[:-1], -1)
    rows = linear(rows, *parameters[:2])
    return linear(rows.relu_(), *parameters[2:]) if len(weights) > 1 else rows


def _kernels_attend(width: int, heads: int, *tensors: Tensor | None) -> bool:
    """The kernel takes four heads at a time."""
    return heads % 4 == 0 and _kernels_serve(width / heads, *tensors)


def self_attention(
    projections: Tensor, heads: int, edges: Tensor | None = None, edge_scales: Tensor | None = None
) -> Tensor:
    """Multi-head attention `[B, N, D]` among nodes, from their queries, keys and values `[B, N, 3D]`.

    Each head adds its `edge_scales [heads]` times the constant `edges [B, N, N]` to its scores.
    """
    batch, nodes, width = projections.shape
    if heads < 1 or width % (3 * heads) or (edges is None) != (edge_scales is None):
        raise ValueError(
            f"{width} channels must split into 3 times {heads} heads, and edges need their scales"
        )
    if edges is not None and edge_scales is not None:
        require_shape("edges", edges, (batch, nodes, nodes))
        require_shape("edge_scales", edge_scales, (heads,))
    # In float32 the kernel is still faster than torch's attention is in bfloat16.
    exact = projections.float() if projections.is_cpu and projections.dtype == torch.bfloat16 else projections
    if _kernels_attend(width // 3, heads, exact, edges, edge_scales):
        from rl4co_like.kernels.cpu.attention import Attention

        return Attention.apply(heads, edges, edge_scales, exact.contiguous()).to(projections.dtype)
    queries, keys, values = (split_heads(part, heads) for part in projections.chunk(3, -1))
    bias = None
    if edges is not None and edge_scales is not None:
        bias = (edge_scales[:, None, None] * edges.detach()[:, None]).to(queries.dtype)
    return scaled_dot_product_attention(queries, keys, values, bias).transpose(1, 2).flatten(-2)


def cross_attention(queries: Tensor, keys: Tensor, values: Tensor, heads: int, mask: Tensor) -> Tensor | None:
    """The kernel's attention from `queries [B, L, D]` to the nodes `[B, N, D]` that `mask [B, L, N]` allows.

    It is None for what torch serves better, or alone: few queries, broadcasting, or a row without a node.
    """
    if not (queries.dim() == keys.dim() == 3 and keys.shape == values.shape and mask.dtype == torch.bool):
        return None
    batch, count, width = queries.shape
    fits = keys.shape[::2] == (batch, width) and mask.shape == (batch, count, keys.shape[1])
    if not (fits and count >= _MIN_QUERIES and _kernels_attend(width, heads, queries, keys, values)):
        return None
    from rl4co_like.kernels.cpu.attention import Attention
    from rl4co_like.kernels.cpu.tiles import MASKED

    allowed = mask.view(torch.uint8)  # Torch vectorises neither sums nor choices over booleans.
    if not allowed.amax(-1).all():
        return None
    return Attention.apply(
        heads, (1 - allowed).float(), queries.new_full((heads,), MASKED), queries, keys, values
    )


def mix_scores(scores: Tensor, entries: Tensor, weights: Tensor) -> Tensor:
    """Each head's small network on its `scores [B, H, P]` and on the shared `entries [B, K, P]`, `[B, H, P]`.

    `weights [H, U, K + 3]` are each rectified unit's factors for those, its bias, and its factor in the sum.
    """
    (batch, heads, pairs), channels = scores.shape, entries.shape[1]
    require_shape("entries", entries, (batch, channels, pairs))
    require_shape("the mixer's weights", weights, (heads, weights.shape[1], channels + 3))
    exact = scores.float() if scores.is_cpu and scores.dtype == torch.bfloat16 else scores
    if _kernels_serve(0, exact, entries, weights) and not entries.requires_grad:
        from rl4co_like.kernels.cpu.mixer import Mixer

        spare = -pairs % _WIDEST_VECTOR
        padded = (pad(each, (0, spare)) if spare else each for each in (exact, entries))
        return Mixer.apply(*padded, weights)[..., :pairs].to(scores.dtype)
    # The constant channel is the bias. With the pairs last, torch's products run along rows.
    shared = pad(entries.transpose(0, 1).flatten(1), (0, 0, 0, 1), value=1.0).expand(heads, -1, -1)
    inputs = torch.cat([scores.transpose(0, 1).reshape(heads, 1, -1), shared.to(scores.dtype)], 1)
    mixed = weights[..., -1:].mT @ (weights[..., :-1] @ inputs).relu_()
    return mixed.view(heads, batch, pairs).transpose(0, 1)


def instance_norm(hidden: Tensor, weight: Tensor, bias: Tensor, epsilon: float = 1e-5) -> Tensor:
    """Normalise each channel of `hidden [B, N, D]` over the nodes, then scale and shift it."""
    _, _, width = hidden.shape
    require_shape("weight", weight, (width,))
    require_shape("bias", bias, (width,))
    if _kernels_serve(width, hidden, weight, bias):
        from rl4co_like.kernels.cpu.normalization import InstanceNorm

        return InstanceNorm.apply(hidden, weight, bias, epsilon)
    variance, mean = torch.var_mean(hidden, 1, correction=0, keepdim=True)
    return torch.addcmul(bias, hidden - mean, weight * (variance + epsilon).rsqrt())
