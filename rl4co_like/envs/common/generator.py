"""The base of instance generators, and the handling of the arguments that they share."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from tensordict import TensorDict

from rl4co_like.envs.common.samplers import Sampler, distribution_name, get_sampler, parameter_names
from rl4co_like.envs.common.tensors import BatchSize, as_batch_size
from rl4co_like.errors import InputError, require_count, require_known


class Generator:
    """Draws instances from torch's global RNG, on torch's default device. Subclasses write `_generate`."""

    callable_arguments: tuple[str, ...] = ()
    """Keywords that only a callable distribution reads, and which mean nothing without it."""

    call: tuple[tuple[Any, ...], dict[str, Any]]
    """What the constructor was given, for an env's recipe."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        generator = super().__new__(cls)
        generator.call = (args, kwargs)
        return generator

    def __init__(self, **kwargs: Any) -> None:
        self.kwargs = kwargs

    def __call__(self, batch_size: BatchSize) -> TensorDict:
        return self._generate(list(as_batch_size(batch_size)))

    def _generate(self, batch_size: list[int]) -> TensorDict:
        """Instances with this batch shape."""
        raise NotImplementedError(f"{type(self).__name__} must define _generate(batch_size)")


class SamplerArguments:
    """The loose keywords of a generator, such as `loc_mean` or `loc_sampler`. All must be used."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self._arguments = arguments
        self._known: set[str] = set()
        self._has_callable = False

    def sampler(self, name: str, distribution: Any, low: float, high: float) -> Sampler | None:
        """The object given as `<name>_sampler`, else a sampler of `distribution`, else None."""
        key = f"{name}_sampler"
        self._known.add(key)
        if (given := self._arguments.get(key)) is not None:
            if not hasattr(given, "sample"):
                raise InputError(f"{key} must have a sample(shape) method, but is {given!r}")
            return given
        if distribution is None:
            return None
        if (known_name := distribution_name(distribution)) is not None:
            self._known.update(parameter_names(name, known_name))
        elif callable(distribution):
            self._has_callable = True
        parameters = {key: value for key, value in self._arguments.items() if not key.endswith("_sampler")}
        return get_sampler(name, distribution, low, high, **parameters)

    def required_sampler(self, name: str, distribution: Any, low: float, high: float) -> Sampler:
        """As `sampler`, for a value that cannot do without one."""
        sampler = self.sampler(name, distribution, low, high)
        if sampler is None:
            raise InputError(f"{name}_distribution must not be None")
        return sampler

    def finish(self, generator: Generator) -> None:
        """Refuse the keywords that no sampler has read, unless a callable received them."""
        unread = tuple(key for key in self._arguments if key not in self._known)
        if self._has_callable:
            generator.callable_arguments = unread
            return
        for key in unread:
            known = self._known | keyword_names(type(generator), Generator)
            require_known(f"{type(generator).__name__} argument", key, known)


class CountRange:
    """A count given as a whole number, or as `[lowest, highest]` to draw from."""

    def __init__(self, name: str, value: int | Sequence[int]) -> None:
        bounds = list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value] * 2
        if len(bounds) != 2:
            raise InputError(f"{name} must be a whole number or [lowest, highest], not {value!r}")
        self.lowest, self.highest = (require_count(name, bound) for bound in bounds)
        if self.lowest > self.highest:
            raise InputError(f"{name} must be [lowest, highest], not {value!r}")

    @property
    def value(self) -> int | list[int]:
        """The count or the range, as primitives."""
        return self.lowest if self.lowest == self.highest else [self.lowest, self.highest]

    def draw(self) -> int:
        """One count, uniformly, with both ends included."""
        if self.lowest == self.highest:
            return self.lowest
        return int(torch.randint(self.lowest, self.highest + 1, (), device="cpu"))


def keyword_names(subclass: type, base: type) -> set[str]:
    """The named constructor arguments of `subclass` and of its ancestors down from `base`."""
    constructors = [
        vars(c)["__init__"] for c in subclass.__mro__ if issubclass(c, base) and "__init__" in vars(c)
    ]
    return {
        parameter.name
        for constructor in constructors
        for parameter in list(inspect.signature(constructor).parameters.values())[1:]
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    }
