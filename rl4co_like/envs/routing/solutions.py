"""Between batches of actions and the plain arrays and lists that solvers and pictures take."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import torch
from torch import Tensor


def as_rows(tensor: Tensor, trailing_dims: int) -> np.ndarray:
    """`[*B, ...]` as an array `[B, ...]`, with floating-point numbers as float64."""
    flat = tensor.reshape(-1, *tensor.shape[tensor.dim() - trailing_dims :]).cpu()
    return np.ascontiguousarray((flat.double() if flat.is_floating_point() else flat).numpy(force=True))


def split_routes(actions: Sequence[int]) -> list[list[int]]:
    """The routes between the visits to the depot, node 0."""
    return [list(route) for is_customer, route in groupby(actions, key=bool) if is_customer]


def join_routes(routes: Sequence[Sequence[int]]) -> list[int]:
    """Actions that serve the routes in turn, each followed by the depot."""
    return [int(node) for route in routes if len(route) for node in (*route, 0)]


def stack_actions(
    rows: Sequence[Sequence[int] | np.ndarray], batch: Sequence[int], device: torch.device
) -> Tensor:
    """One solution per instance as `[*batch, T]`, padded with 0."""
    actions = np.zeros((len(rows), max(map(len, rows))), dtype=np.int64)
    for target, row in zip(actions, rows, strict=True):
        target[: len(row)] = row
    return torch.from_numpy(actions).reshape(*batch, -1).to(device)
