"""What needs no weights: random play, the env's greedy rule and its classical search."""

import math
import time
from collections.abc import Callable
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.comparison.journal import Journal, Measurement, digest_code, digest_tensors
from rl4co_like.comparison.progress import Advance
from rl4co_like.envs import ImprovementEnvBase, RL4COEnvBase
from rl4co_like.envs.common.solving import offers
from rl4co_like.errors import InputError, require_count, require_known, require_number
from rl4co_like.models.decoding.loop import MAX_STEPS
from rl4co_like.solvers.parallel import count_workers

BASELINES = ("random", "rule", "search")
_BATCH_BYTES = 2**24
_BATCH_SECONDS = 2.0
"""Of a search: the most that an interruption loses, unless one instance takes longer."""


class Baseline:
    """One of `BASELINES` on an env. A search takes `seconds` for each instance, on `workers` at a time."""

    def __init__(self, name: str, env: RL4COEnvBase, seed: int, seconds: float, workers: int | None) -> None:
        require_known("baseline", name, BASELINES)
        if isinstance(env, ImprovementEnvBase):
            raise InputError(
                f"{env.name} edits solutions, and the {name} baseline needs an env that builds them"
            )
        self.name, self.env, self.seed = name, env, seed
        self.seconds = require_number("the search's seconds", seconds, positive=True)
        self.workers = count_workers() if workers is None else require_count("--workers", workers)
        if name == "search" and not offers(env, "solve"):
            self.workers = 1  # The generic search would divide each instance's time among them.

    def warm_up(self, instances: TensorDict) -> None:
        """Raise if the env lacks this baseline, and compile what it needs."""
        if self.name == "rule" and not hasattr(self.env, "greedy_solution"):
            raise InputError(f"{self.env.name} has no greedy rule, since it is no ConstructiveEnv")
        try:
            self._rewards(instances[:1], min(self.seconds, 0.02))
        except NotImplementedError as error:
            raise InputError(f"no {self.name} baseline: {error}") from error

    def measure(
        self, instances: TensorDict, journal: Journal, progress: Advance, code: object = None
    ) -> Measurement:
        """Go on from what the journal holds. `code` stands for further code that the result depends on."""
        rules = {name: value for name, value in self.env.recipe().items() if name != "seed"}
        key = [self.name, self.seed, self.seconds, self.workers, rules, digest_tensors(instances)]
        done = journal.read(key := [*key, digest_code(self.env), code])
        progress(len(done.rewards))
        size = max(1, _BATCH_BYTES // max(1, instances[:1].bytes()))
        if self.name == "search":
            size = self.workers * math.ceil(min(size, _BATCH_SECONDS / self.seconds))
        while (first := len(done.rewards)) < len(instances):
            batch, started = instances[first : first + size], time.perf_counter()
            self.env.set_seed(self.seed + first)
            done.rewards += self._rewards(batch, self.seconds).tolist()
            done.seconds += time.perf_counter() - started
            journal.write(key, done)
            progress(len(batch))
        return done

    def _rewards(self, instances: TensorDict, seconds: float) -> Tensor:
        env: Any = self.env
        if self.name == "search":
            return -env.solve(instances, seconds, num_procs=self.workers, seed=self.seed)[1].flatten()
        start = env.reset(instances)
        if self.name == "rule":
            return env.get_reward(start, env.greedy_solution(start))
        return env.get_reward(*play(env, start, env.rand_action))


def play(env: RL4COEnvBase, state: TensorDict, act: Callable[[TensorDict], Any]) -> tuple[TensorDict, Tensor]:
    """The last state `[B]` and the actions `[B, T]`, which `act` writes into each state."""
    actions: list[Tensor] = []
    while not state["done"].all():
        if len(actions) == MAX_STEPS:
            raise InputError(f"random play on {env.name} has not ended after {MAX_STEPS:,} steps")
        actions.append(act(state := state.copy())["action"])
        state = env.step(state)["next"]
    return state, torch.stack(actions, 1)
