"""What a transform holds beyond its arguments: buffers, which a recipe can keep, and anything else."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_MOST_NUMBERS = 2**16
"""In a buffer that is written out as a list."""
_DEEPEST = 16
"""Ends the comparison of objects that refer to each other."""


def describe_buffers(module: nn.Module, new: nn.Module) -> dict[str, Any]:
    """As primitives, the buffers in which `module` differs from a `new` one."""
    initial = dict(new.named_buffers())
    return {
        name: {"dtype": str(buffer.dtype).removeprefix("torch."), "values": buffer.tolist()}
        for name, buffer in module.named_buffers()
        if buffer.numel() <= _MOST_NUMBERS and not are_alike(buffer, initial.get(name))
    }


def set_buffers(module: nn.Module, described: Mapping[str, Any]) -> None:
    """The inverse of `describe_buffers`."""
    for name, entry in described.items():
        owner, _, own_name = name.rpartition(".")
        buffer = torch.tensor(entry["values"], dtype=vars(torch)[entry["dtype"]])
        module.get_submodule(owner).register_buffer(own_name, buffer)


def are_alike(first: Any, second: Any, depth: int = 0) -> bool:
    """Whether two values hold the same. A recipe turns tuples into lists and paths into strings."""
    if first is second or depth > _DEEPEST:
        return first is second
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        return first.dtype == second.dtype and first.cpu().equal(second.cpu())
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    if isinstance(first, str | os.PathLike) or isinstance(second, str | os.PathLike):
        return str(first) == str(second)
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return set(first) == set(second) and all(are_alike(first[k], second[k], depth + 1) for k in first)
    if isinstance(first, Sequence) and isinstance(second, Sequence):
        return are_alike(dict(enumerate(first)), dict(enumerate(second)), depth)
    if isinstance(first, Tensor | np.ndarray) or isinstance(second, Tensor | np.ndarray):
        return False
    if type(first) is type(second) and hasattr(first, "__dict__"):
        return are_alike(vars(first), vars(second), depth)
    return bool(first == second)
