"""Which policy starts an instance or guides its search. torch is imported only once there is one to load."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rl4co_like.errors import InputError
from rl4co_like.pretrained import BRIEFLY_TRAINED, shipped_weights
from rl4co_like.problems import Instance, UnsupportedInstanceError


class NamedPolicy(NamedTuple):
    name: str
    policy: Any


class Policies:
    """The user's policy, or else the shipped one for each problem. Each is loaded once, when first needed.

    Args:
        given: A loaded policy, what `load_policy` takes, or None.
    """

    def __init__(self, given: Any = None) -> None:
        self._given = given
        self._loaded: dict[str, Any] = {}
        if not (given is None or isinstance(given, str | os.PathLike) or hasattr(given, "parameters")):
            raise InputError(f"policy must be a policy, a path or a shipped name, not {given!r:.60}")

    def given(self) -> NamedPolicy | None:
        """The user's policy, loaded."""
        if isinstance(self._given, str | os.PathLike):
            return NamedPolicy(str(self._given), self._load(self._given))
        return None if self._given is None else NamedPolicy(type(self._given).__name__, self._given)

    def guide(self, instance: Instance) -> Any:
        """The user's policy, if it is one that guides a search, as `NDSPolicy` does, and builds no start."""
        if (given := self.given()) is None or not _is_guide(given.policy):
            return None
        try:
            given.policy.require_instance(instance)
        except UnsupportedInstanceError as error:
            raise unsuitable(given.name, instance, error) from error
        return given.policy

    def starter(self) -> NamedPolicy | None:
        """The user's policy, if it builds a start."""
        return None if (given := self.given()) is None or _is_guide(given.policy) else given

    def has_candidate(self, instance: Instance) -> bool:
        """Whether there is a policy to try, without loading it."""
        return self._given is not None or bool(_default_weights(instance))

    def candidates(self, instance: Instance) -> Iterator[NamedPolicy]:
        """The policies to try for a start, in order."""
        if given := self.starter():
            yield given
            return
        for name, path in _default_weights(instance).items():
            yield NamedPolicy(name, self._load(path))

    def _load(self, source: str | os.PathLike[str]) -> Any:
        from rl4co_like.models.policies.weights import load_policy

        if str(source) not in self._loaded:
            self._loaded[str(source)] = load_policy(source)
        return self._loaded[str(source)]


def unsuitable(name: str, instance: Instance, cause: Exception) -> InputError:
    return InputError(f"policy {name} does not suit this {instance.problem}: {cause}")


def _default_weights(instance: Instance) -> dict[str, Path]:
    shipped, size = shipped_weights(), instance.num_decisions
    names = (name for name in instance.env_names if size <= BRIEFLY_TRAINED.get(name, size))
    return {name: shipped[name] for name in names if name in shipped}


def _is_guide(policy: Any) -> bool:
    return hasattr(policy, "operator")
