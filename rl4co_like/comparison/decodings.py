"""One policy on one dataset, which is all of `eval` and each cell of `compare`."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.comparison.progress import Advance
from rl4co_like.data.npz import keys_if_ours
from rl4co_like.envs import RL4COEnvBase
from rl4co_like.errors import InputError, require_count, require_known, require_number
from rl4co_like.files import PathLike
from rl4co_like.models.decoding.augmentation import augmentation_for
from rl4co_like.models.policies.base import Policy
from rl4co_like.models.policies.evaluation import best_solutions, gaps_to, least_memory, own_search
from rl4co_like.models.policies.search import LEARNING_RATES, METHODS, search

_OPTIONS = {"samples": int, "augment": int, "rounds": int, "time_limit": float}
_WARM_UP_NODES = 2048
"""Enough for the kernels that only large batches use."""


@dataclass(frozen=True)
class Decoding:
    """What `eval` takes as `--decode`, `--samples`, `--augment`, `--rounds` and `--time-limit`.

    Without a `method`, it is the policy's own search if it has one, and else `greedy`.
    """

    method: str | None = None
    samples: int | None = None
    augment: int = 1
    rounds: int | None = None
    time_limit: float | None = None

    def __post_init__(self) -> None:
        if self.method is not None:
            require_known("decoding", self.method, METHODS)
        if self.samples is not None and self.method in (None, "greedy"):
            raise InputError(
                "--samples needs --decode sampling or multistart, a beam, or a search that learns"
            )
        for name in ("samples", "augment", "rounds"):
            if getattr(self, name) is not None:
                require_count(f"--{name}", getattr(self, name))
        if self.time_limit:  # As for solve, 0 means no search.
            require_number("--time-limit", self.time_limit, positive=True)

    @classmethod
    def parse(cls, text: str, **defaults: Any) -> Self:
        """From a method and its options, such as `greedy` or `sampling:samples=64,augment=8`."""
        method, _, options = text.partition(":")
        for option in filter(None, options.split(",")):
            name, _, value = option.partition("=")
            require_known("option of a decoding", name := name.replace("-", "_"), _OPTIONS)
            try:
                defaults[name] = _OPTIONS[name](value)
            except ValueError as error:
                raise InputError(f"{text}: {name} needs a number, as in {name}=8") from error
        return cls(method, **defaults)

    def __str__(self) -> str:
        given = {name: value for name, value in asdict(self).items() if value != getattr(Decoding, name)}
        options = ",".join(f"{name}={value}" for name, value in given.items() if name in _OPTIONS)
        return f"{self.method or 'default'}:{options}".removesuffix(":")

    def instances_at_once(self, env: RL4COEnvBase, instances: TensorDict, memory: int, path: PathLike) -> int:
        """How many instances of the file `path` fit into `memory` MB. Raises if none does."""
        needed = least_memory(env, instances, self.method, self.samples, self.augment) / 2**20
        if needed > require_count("--memory", memory):
            raise InputError(
                f"{path}: one instance needs about {math.ceil(needed):,} MB, and --memory is "
                f"{memory:,}: raise it, or use solve, which splits large instances"
            )
        return int(memory // needed)

    def run(
        self,
        policy: Any,
        env: RL4COEnvBase,
        instances: TensorDict,
        *,
        seed: int,
        memory: int,
        at_once: int,
        progress: Advance,
        finished: Callable[[Tensor], None],
    ) -> None:
        """Seed torch and the env, and solve. `finished` gets the rewards of each batch, in order."""
        env.set_seed(seed)
        torch.manual_seed(seed % 2**64)
        method, rounds, limit = self.method or "greedy", self.rounds, self.time_limit or None
        options: dict[str, Any] = {"count": self.samples, "num_augment": self.augment, "progress": progress}
        options["memory_budget"] = memory * 2**20
        if self._is_own_search(policy):
            for batch in instances.split(min(32, at_once)):
                finished(own_search(policy, env, batch, rounds=rounds)[1])
                progress(len(batch))
        elif method in LEARNING_RATES or rounds is not None or limit is not None:
            for batch in instances.split(1 if method == "active_search" else min(8, at_once)):
                finished(search(policy, env, batch, method, rounds=rounds, time_limit=limit, **options)[1])
        else:
            options["augment_fn"] = augmentation_for(self.augment)
            best_solutions(policy, env, instances, method, finished=finished, **options)

    def warm_up(self, policy: Policy, env: RL4COEnvBase, instances: TensorDict, **limits: int) -> None:
        """A brief run, so that the first one that is timed does not pay for loading the kernels."""
        if self._is_own_search(policy) or self.method in LEARNING_RATES or self.rounds or self.time_limit:
            brief, count = replace(self, rounds=1, time_limit=None), 1
        else:
            brief = replace(self, augment=1, samples=None if self.method in (None, "greedy") else 8)
            count = 1 + _WARM_UP_NODES // env.reset(instances[:1]).get("action_mask", torch.ones(1)).shape[-1]
        brief.run(policy, env, instances[:count], seed=0, progress=_ignore, finished=_ignore, **limits)

    def _is_own_search(self, policy: Policy) -> bool:
        is_own = self.method is None and bool(policy.own_search_length)
        if is_own and (self.augment > 1 or self.time_limit):
            raise InputError(
                f"{type(policy).__name__}'s own search takes --rounds, not --augment or --time-limit"
            )
        return is_own


def _ignore(value: object) -> None:
    pass


def load_instances(env: RL4COEnvBase, path: PathLike) -> TensorDict:
    """A dataset whose references, if any, can give gaps."""
    instances = env.load_data(path)
    if (reference := instances.get("reference_cost", None)) is not None:
        # Our search may find a cost of 0, such as no tardiness. In other files, 0 stands for "unknown".
        is_known = reference.isfinite() & ((reference != 0) | (keys_if_ours(path) is not None))
        if reference.numel() != len(instances) or not is_known.all():
            raise InputError(f"{path}: reference_cost must be one finite number per instance, and not 0")
    return instances


def mean_gap(env: RL4COEnvBase, reward: Tensor, instances: TensorDict) -> float | None:
    """In percent, of rewards `[B]` for the first B instances, over the references that are not 0."""
    if "reference_cost" not in instances:
        return None
    gap = gaps_to(env, reward, instances["reference_cost"][: len(reward)]).nanmean().item()
    return None if math.isnan(gap) else gap
