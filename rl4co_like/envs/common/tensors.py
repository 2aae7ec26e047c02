"""Batch shapes and broadcast tensors."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from rl4co_like.errors import require_count

BatchSize = int | Sequence[int]


def as_batch_size(batch_size: BatchSize) -> torch.Size:
    """A count or a list of counts, as a shape."""
    sizes = batch_size if isinstance(batch_size, Sequence) else [batch_size]
    return torch.Size([require_count("batch_size", size) for size in sizes])


def as_coordinates(points: Tensor) -> Tensor:
    """The points as float32, unless they are float64."""
    return points if points.dtype == torch.float64 else points.float()


def batch_to_scalar(param: Any) -> Any:
    """The first element of a tensor as a Python number. A number is returned as it is."""
    return param[(0,) * param.dim()].item() if isinstance(param, Tensor) else param


def unexpand(tensor: Tensor, batch_dims: int) -> Tensor:
    """A view with size 1 in each expanded batch dimension, so that work on it is not repeated per start."""
    for dim in range(batch_dims):
        if tensor.stride(dim) == 0 and tensor.shape[dim] > 1:
            tensor = tensor.narrow(dim, 0, 1)
    return tensor


def first_true(flags: Tensor) -> tuple[int, ...]:
    """The index of the first True entry, of which there must be one."""
    return tuple(flags.nonzero()[0].tolist())


def name_instance(index: Sequence[int]) -> str:
    """How a message refers to the instance at a batch index."""
    return f"instance {index[0] if len(index) == 1 else tuple(index)}" if index else "the instance"
