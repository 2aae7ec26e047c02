"""Scale-free features: amounts as shares of others."""

from torch import Tensor


def share_of(values: Tensor, scale: Tensor) -> Tensor:
    """`values / scale` for features: within -1 to 1, and 0 where both are 0."""
    return (values / scale.clamp(min=1e-30)).clamp_(-1, 1)


def share_of_largest(values: Tensor, among: Tensor | None = None) -> Tensor:
    """`values` `[*B, N]` over their row's largest magnitude, counting only where `among` is True."""
    magnitudes = values.abs() if among is None else values.abs() * among
    return share_of(values, magnitudes.amax(-1, keepdim=True))
