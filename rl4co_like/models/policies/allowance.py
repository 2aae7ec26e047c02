"""Stops a header from building a far larger network than the weights beside it could fill."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from rl4co_like.errors import InputError

_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn)
_SPARE_NUMBERS = 2**24
"""For what a constructor makes and does not store, such as an env's sample state."""
_NUMBERS_PER_TENSOR = 2**13
"""What a tensor counts for at least, so that endless narrow layers are stopped too."""
_NUMBERS_PER_INDEX = 64
"""A range numbers the rows of a table, which broadcasting then makes unseen."""


def count_numbers(tensors: Iterable[torch.Tensor]) -> int:
    """What these weights count for in an `Allowance`."""
    return sum(max(tensor.numel(), _NUMBERS_PER_TENSOR) for tensor in tensors)


class Allowance(TorchFunctionMode):
    """A block in which new tensors may hold little more than twice `stored_numbers`, in this thread."""

    def __init__(self, stored_numbers: int) -> None:
        super().__init__()
        self._left = 2 * stored_numbers + _SPARE_NUMBERS

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if args and function in (*_FACTORIES, torch.full):
            self._spend(torch.empty(*(args if function in _FACTORIES else args[:1]), device="meta").numel())
        elif args and function is torch.arange:
            self._spend(_NUMBERS_PER_INDEX * max(map(abs, args)))
        return function(*args, **(kwargs or {}))

    def _spend(self, numbers: float) -> None:
        self._left -= max(int(numbers), _NUMBERS_PER_TENSOR)
        if self._left < 0:
            raise InputError("the weights do not fit their header, which describes a far larger network")
