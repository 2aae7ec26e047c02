"""An env's own random numbers, apart from the global generators."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from rl4co_like.errors import require_count

# Torch's CPU generator reads only 32 bits of a seed. An odd stride visits all of them before repeating one.
_STRIDE = 0x9E3779B1


class RandomStream:
    """A sequence of seeds, one for each use. `seed` and `draws` are its whole state."""

    def __init__(self, seed: int | None = None) -> None:
        if seed is None:
            seed = int(torch.randint(2**31, (), device="cpu"))
        self.seed = require_count("seed", seed, minimum=0)
        self.draws = 0
        self._origin = int(np.random.SeedSequence(self.seed).generate_state(1)[0])

    def next_seed(self) -> int:
        """Advance the stream by one use."""
        self.draws += 1
        return (self._origin + self.draws * _STRIDE) % 2**32

    def generator(self, device: torch.device) -> torch.Generator:
        """A torch generator for one use."""
        return torch.Generator(device).manual_seed(self.next_seed())

    @contextmanager
    def as_global(self, device: torch.device) -> Iterator[None]:
        """Stand in for the global generators of torch, numpy and Python, which users' code draws from."""
        seed = self.next_seed()
        numpy_state, python_state = np.random.get_state(), random.getstate()
        cpu_state = torch.get_rng_state()
        backend = None if device.type == "cpu" else torch.get_device_module(device)
        device_state = backend.get_rng_state(device) if backend else None
        try:
            # `torch.manual_seed` would reseed every accelerator too.
            torch.default_generator.manual_seed(seed)
            if backend:
                backend.set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
            # As a list, because the same integer would give numpy the same Mersenne Twister state as torch.
            np.random.seed([seed, 1])
            random.seed(seed)
            yield
        finally:
            torch.set_rng_state(cpu_state)
            if backend:
                backend.set_rng_state(device_state, device)
            np.random.set_state(numpy_state)
            random.setstate(python_state)
