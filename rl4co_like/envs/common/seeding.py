"""An env's own stream of seeds, and how they reach the code that draws."""

import random
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rl4co_like.errors import require_count

# Torch's CPU generator reads only 32 bits of a seed. An odd stride visits all of them before repeating one.
_STRIDE = 0x9E3779B1
_GLOBAL_GENERATORS = threading.RLock()


class RandomStream:
    """A sequence of seeds, one for each use. `seed` and `draws` are its whole state."""

    evaluation_seed: int
    """Of validation and test sets: a seed that was given, and else 0, so that runs can be compared."""

    def __init__(self, seed: int | None = None) -> None:
        self.evaluation_seed = 0 if seed is None else require_count("seed", seed, minimum=0)
        if seed is None:
            seed = int(torch.randint(2**31, (), device="cpu"))
        self.seed = require_count("seed", seed, minimum=0)
        self.draws = 0
        self._origin = int(np.random.SeedSequence(self.seed).generate_state(1)[0])

    def next_seed(self) -> int:
        """Advance the stream by one use."""
        self.draws = draws = self.draws + 1
        return (self._origin + draws * _STRIDE) % 2**32

    def generator(self, device: torch.device) -> torch.Generator:
        """A torch generator for one use."""
        return torch.Generator(device).manual_seed(self.next_seed())

    def choose(self, mask: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """A uniformly drawn index `[*B]` at which `mask`, `[*B, A]`, is True."""
        generator = generator or self.generator(mask.device)
        noise = torch.rand(mask.shape, generator=generator, device=mask.device, dtype=torch.float32)
        return torch.where(mask.bool(), noise, -1.0).max(-1).indices  # Faster than `argmax`.

    def in_use(self, device: torch.device, torch_only: bool = False) -> AbstractContextManager[Any]:
        """Seeds all draws inside. Code that is `torch_only` leaves the global generators alone."""
        return (_PrivateGenerators if torch_only else _seeded_globals)(self.next_seed(), device)


class _PrivateGenerators(TorchFunctionMode):
    """Passes torch's random functions a generator, as `with device` passes a device: in this thread only."""

    def __init__(self, seed: int, device: torch.device) -> None:
        super().__init__()
        self._seed, self._device = seed, device
        self._generators: dict[str, torch.Generator] = {}

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if _is_random(function.__name__) and kwargs.get("generator") is None:
            inputs = (each.device for each in args if isinstance(each, Tensor))
            device = torch.device(kwargs.get("device") or next(inputs, self._device))
            if device.type not in (*self._generators, "meta"):
                self._generators[device.type] = torch.Generator(device).manual_seed(self._seed)
            kwargs = kwargs | {"generator": self._generators.get(device.type)}
        return function(*args, **kwargs)


@cache
def _is_random(name: str) -> bool:
    """Whether torch tags its operator of this name as one that draws."""
    operator: Any = getattr(torch.ops.aten, name, None)
    overloads = operator.overloads() if hasattr(operator, "overloads") else []
    return any(torch.Tag.nondeterministic_seeded in getattr(operator, each).tags for each in overloads)


@contextmanager
def _seeded_globals(seed: int, device: torch.device) -> Iterator[None]:
    """Borrows the global generators of torch, NumPy and Python, for users' code that may draw from any."""
    devices = [] if device.type in ("cpu", "meta") else [device]
    with _GLOBAL_GENERATORS, torch.random.fork_rng(devices, device_type=device.type if devices else "cuda"):
        numpy_state, python_state = np.random.get_state(), random.getstate()
        # `torch.manual_seed` would reseed every accelerator too.
        torch.default_generator.manual_seed(seed)
        for each in devices:
            torch.get_device_module(each).set_rng_state(
                torch.Generator(each).manual_seed(seed).get_state(), each
            )
        # As a list, because the same integer would give NumPy the same Mersenne Twister state as torch.
        np.random.seed([seed, 1])
        random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(numpy_state)
            random.setstate(python_state)
