"""Checks of given instances and solutions, each with a one-line message."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from rl4co_like.envs.common.features import State
from rl4co_like.envs.common.tensors import as_coordinates, first_true, name_instance
from rl4co_like.errors import InputError, InvalidSolutionError
from rl4co_like.limits import LARGEST_NUMBER

__all__ = ["reject_where", "require_actions", "require_coordinates", "require_one_visit_each"]


def require_entry(instances: State, key: str, batch: Sequence[int], shape: Sequence[int | str]) -> Tensor:
    """The finite entry `key` of shape `[*batch, *shape]`. A name in `shape` stands for any size above 0."""
    value = instances.get(key, None)
    if not isinstance(value, Tensor):
        present = ", ".join(sorted(map(str, instances.keys()))) or "nothing"
        raise InputError(f"missing key {key!r}; found {present}")
    expected = [*batch, *shape]
    if value.dim() != len(expected) or any(
        isinstance(size, int) and size != actual for size, actual in zip(expected, value.shape, strict=True)
    ):
        raise InputError(f"{key!r} has shape {list(value.shape)}, not [{', '.join(map(str, expected))}]")
    if value.numel() == 0:
        raise InputError(
            f"{key!r} has shape {list(value.shape)}: no {'instances' if 0 in batch else 'nodes'}"
        )
    if value.dtype in (torch.uint16, torch.uint32, torch.uint64):
        value = value.long()  # torch cannot compare or add these.
    # A finite sum clears all numbers at once, many times faster than looking at each.
    if value.is_floating_point() and not math.isfinite(value.sum().item()):
        refuse_where(~value.isfinite(), len(batch), f"{key!r} is NaN or infinite")
    return value


def require_non_negative(
    instances: State, key: str, batch: Sequence[int], shape: Sequence[int | str]
) -> Tensor:
    """As `require_entry`, for numbers that must not be negative."""
    return refuse_negative(require_entry(instances, key, batch, shape), key, len(batch))


def require_coordinates(
    instances: State, key: str, batch: Sequence[int], shape: Sequence[int | str]
) -> Tensor:
    """As `require_entry`, in the dtype of `as_coordinates`."""
    points = as_coordinates(require_entry(instances, key, batch, shape))
    # The squares of much larger ones overflow float32.
    if points.abs().amax() > LARGEST_NUMBER:
        refuse_where(points.abs() > LARGEST_NUMBER, len(batch), f"{key!r} is beyond {LARGEST_NUMBER:.0e}")
    return points


def refuse_where(faulty: Tensor, batch_dims: int, cause: str) -> None:
    """Raise if any of `faulty`, `[*B, ...]`, is True, naming the first such instance and its entry."""
    if faulty.count_nonzero():
        index = first_true(faulty)
        has_entries = faulty.dim() > batch_dims and faulty.shape[batch_dims] > 1
        entry = f", entry {index[batch_dims]}" if has_entries else ""
        raise InputError(f"{cause} in {name_instance(index[:batch_dims])}{entry}")


def refuse_negative(values: Tensor, key: str, batch_dims: int) -> Tensor:
    """Return the `values` of the entry `key` if none is below 0."""
    if values.amin() < 0:
        refuse_where(values < 0, batch_dims, f"{key!r} is negative")
    return values


def reject_where(broken: Tensor, describe: Callable[[tuple[int, ...]], str]) -> None:
    """Raise if any of `broken`, `[*B, K]`, is True. `describe` words the rule for the first such index."""
    if broken.any():
        index = first_true(broken)
        raise InvalidSolutionError(f"{name_instance(index[:-1])}: {describe(index)}")


def require_actions(actions: Tensor, batch: Sequence[int], count: int) -> Tensor:
    """`actions` as int64, if they are `[*batch, T]` and all lie in `range(count)`."""
    _require_integers(actions, "actions")
    if actions.dim() != len(batch) + 1 or actions.shape[:-1] != tuple(batch):
        raise InvalidSolutionError(
            f"actions of shape {list(actions.shape)} do not match instances of batch shape {list(batch)}"
        )
    if actions.numel():
        lowest, highest = actions.aminmax()
        if lowest < 0 or highest >= count:
            index = first_true((actions < 0) | (actions >= count))
            raise InvalidSolutionError(
                f"{name_instance(index[:-1])}: node {int(actions[index])} is outside 0..{count - 1}"
            )
    return actions.long()


def require_labels(labels: Tensor, name: str, shape: Sequence[int]) -> Tensor:
    """A bin or a colour for each node, as int64, if the `labels` are integers of `shape`, `[*B, N]`."""
    _require_integers(labels, name)
    if labels.shape != tuple(shape):
        raise InvalidSolutionError(f"{name} must have shape {list(shape)}, not {list(labels.shape)}")
    return labels.long()


def require_one_visit_each(actions: Tensor, count: int, first: int = 0) -> None:
    """Raise unless `actions`, `[*B, T]`, hold each node from `first` to `count - 1` exactly once."""
    ones = torch.ones((), dtype=torch.int32, device=actions.device).expand(actions.shape)
    visits = ones.new_zeros(*actions.shape[:-1], count).scatter_add_(-1, actions, ones)[..., first:]
    fewest, most = visits.aminmax()
    if fewest == 1 and most == 1:
        return
    index = first_true(visits > 1 if most > 1 else visits == 0)
    fault = f"is visited {int(visits[index])} times" if most > 1 else "is never visited"
    raise InvalidSolutionError(f"{name_instance(index[:-1])}: node {index[-1] + first} {fault}")


def require_tensor(values: object, name: str) -> None:
    """Raise unless a solution is given as a tensor."""
    if not isinstance(values, Tensor):
        raise InvalidSolutionError(f"{name} must be a tensor of integers, not {type(values).__name__}")


def _require_integers(values: Tensor, name: str) -> None:
    require_tensor(values, name)
    if values.is_floating_point() or values.is_complex() or values.dtype == torch.bool:
        raise InvalidSolutionError(f"{name} must be integers, not {values.dtype}")
