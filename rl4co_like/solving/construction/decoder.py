"""Running a policy for a given number of episodes, repeatably."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rl4co_like.envs import RL4COEnvBase, get_env
from rl4co_like.envs.common.coordinates import extent, fit_points, join_points
from rl4co_like.errors import InputError
from rl4co_like.models.policies.evaluation import join_solutions
from rl4co_like.problems import Instance, UnsupportedInstanceError
from rl4co_like.problems.fields import Floats

MAX_SIZE = 3000
"""Nodes, jobs or operations that a policy takes in one piece. Its memory grows with their square."""


def require_size(size: int) -> None:
    """Refuse a piece that is too large for a policy."""
    if size > MAX_SIZE:
        raise UnsupportedInstanceError(
            f"it takes at most {MAX_SIZE:,} nodes, jobs or operations, not {size:,}"
        )


def to_batch(env: RL4COEnvBase, instances: Sequence[Instance]) -> TensorDict:
    """Instances of one size under the env's keys, `[B]`."""
    try:
        return torch.stack([env.from_instance(instance) for instance in instances])
    except NotImplementedError as error:
        raise UnsupportedInstanceError(f"{env.name} has no from_instance") from error


class Decoder:
    """A policy on its own env, for use under `evaluating`. Its choices follow from `seed`."""

    def __init__(self, policy: nn.Module, problem: str, seed: int) -> None:
        self.policy = policy
        env: Any = getattr(policy, "env", None)
        self.env: RL4COEnvBase = get_env(getattr(policy, "env_name", problem), seed=0) if env is None else env
        self.random = np.random.default_rng(seed)
        self.device = next(policy.parameters()).device

    def reset(self, instances: Sequence[Instance], maps: Floats) -> TensorDict:
        """The first state `[B]` of instances of one size, with their points under `maps`, `[B, 2, 2]`."""
        batch, features = to_batch(self.env, instances), self.env.features
        if keys := [key for key in features.coordinate_keys if key in batch]:
            centre = join_points(batch, keys, batch.batch_size).double().mean(1, keepdim=True)
            for key in keys:
                points = (batch[key].reshape(len(batch), -1, 2) - centre) @ torch.from_numpy(maps)
                batch[key] = (points + centre).reshape(batch[key].shape)
            # A part fills the square of the training data, unless its lengths cannot follow.
            if features.length_keys or not features.has_lengths:
                low, high, _ = getattr(self.policy, "training_scale", None) or (0.0, 1.0, 0.0)
                unit = extent(join_points(batch, keys, batch.batch_size)).squeeze(-1) / (high - low)
                for key in set(features.length_keys) & set(batch.keys()):
                    batch[key] = (batch[key].movedim(0, -1) / unit).movedim(-1, 0)
                for key, points in fit_points(batch, keys, batch.batch_size).items():
                    batch[key] = points * (high - low) + low
        try:
            return self.env.reset(batch.to(self.device))
        except InputError as error:  # Such as a limit that only the file's rounded lengths keep.
            raise UnsupportedInstanceError(f"by the lengths of the {self.env.name} env, {error}") from error

    def episodes(self, state: TensorDict, count: int, forced: int = 0, greedy: bool = True) -> Tensor:
        """Actions `[count, B, T]`: the greedy episodes first, from as many starts as help, then samples.

        Each begins with the actions 0 to `forced - 1`.
        Without `greedy`, all are of one kind, and take one pass.
        """
        prefix = torch.arange(forced, device=self.device).expand(count, len(state), -1)
        for step in range(forced):
            state = self.env.step(state.copy().set("action", prefix[0, :, step].clone()))["next"]
        anywhere = self.env.features.starts_anywhere and not forced
        starts = min(count, self.env.get_num_starts(state)) if anywhere else 1
        starts = starts if greedy or starts == count else 0
        multistart = {"decode_type": "multistart_greedy", "num_starts": starts}
        runs: list[dict[str, Any]] = [multistart if anywhere else {"decode_type": "greedy"}] * (starts > 0)
        if count > starts:
            runs.append({"decode_type": "sampling", "num_samples": count - starts})
        with self._seeded():
            outputs = [self.policy(state, self.env, phase="test", calc_reward=False, **run) for run in runs]
        actions = join_solutions(self.env, [output["actions"] for output in outputs])
        return torch.cat([prefix, actions.unflatten(0, (count, len(state)))], -1)

    def best_episode(self, state: TensorDict, count: int) -> Tensor:
        """The actions `[T]` with the env's highest reward, among `count` episodes on one instance."""
        actions = self.episodes(state, count)[:, 0]
        return actions[self.env.get_reward(state.expand(count), actions).argmax()]

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        """Sampling draws from torch's own generator, which the caller gets back as it was."""
        seed, on_gpu = int(self.random.integers(2**62)), self.device.type == "cuda"
        with torch.random.fork_rng(devices=[self.device] if on_gpu else []):
            generator = (
                torch.cuda.default_generators[self.device.index] if on_gpu else torch.default_generator
            )
            generator.manual_seed(seed)
            yield
