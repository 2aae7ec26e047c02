"""Running a policy for a given number of episodes, repeatably."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from tensordict import TensorDict
from torch import Tensor, nn

from rl4co_like.envs import RL4COEnvBase, get_env
from rl4co_like.envs.common.preprocessing import Preprocessing
from rl4co_like.models.policies.evaluation import evaluating, join_solutions

Entries = Mapping[str, ArrayLike]
"""One instance under its env's keys, with any coordinates in the unit square."""
_POINTS, _LENGTHS = ("depot", "locs"), ("max_length", "time_windows", "durations", "travel_times")
"""The entries that are in the coordinates' units."""


class Decoder:
    """A policy on the env that it was trained on. All its random choices follow from `seed`."""

    def __init__(self, policy: nn.Module, problem: str, seed: int) -> None:
        self.policy = policy
        env: Any = getattr(policy, "env", None)
        self.env: RL4COEnvBase = get_env(getattr(policy, "env_name", problem), seed=0) if env is None else env
        self.random = np.random.default_rng(seed)
        self.device = next(policy.parameters()).device
        self._corner, self._side = _training_square(self.env, getattr(policy, "preprocessing", None))

    def reset(self, instances: Sequence[Entries]) -> TensorDict:
        """The first state `[B]` of instances of one size, in the units that the policy was trained on."""
        entries = {key: torch.from_numpy(np.array([each[key] for each in instances])) for key in instances[0]}
        for key in entries.keys() & {*_POINTS, *_LENGTHS}:
            entries[key] = entries[key] * self._side + (self._corner if key in _POINTS else 0.0)
        return self.env.reset(TensorDict(entries, batch_size=[len(instances)]).to(self.device))

    def episodes(self, state: TensorDict, count: int, forced: int = 0) -> Tensor:
        """Actions `[count, B, T]`: the greedy episodes first, from as many starts as help, then samples.

        Each begins with the actions 0 to `forced - 1`.
        """
        prefix = torch.arange(forced, device=self.device).expand(count, len(state), -1)
        for step in range(forced):
            state = self.env.step(state.copy().set("action", prefix[0, :, step].clone()))["next"]
        anywhere = self.env.features.starts_anywhere and not forced
        starts = min(count, self.env.get_num_starts(state)) if anywhere else 1
        runs: list[dict[str, Any]] = [
            {"decode_type": "multistart_greedy", "num_starts": starts}
            if anywhere
            else {"decode_type": "greedy"}
        ]
        if count > starts:
            runs.append({"decode_type": "sampling", "num_samples": count - starts})
        with evaluating(self.policy), self._seeded():
            outputs = [self.policy(state, self.env, phase="test", calc_reward=False, **run) for run in runs]
        actions = join_solutions(self.env, [output["actions"] for output in outputs])
        return torch.cat([prefix, actions.unflatten(0, (count, len(state)))], -1)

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


def _training_square(env: RL4COEnvBase, preprocessing: Preprocessing | None) -> tuple[float, float]:
    """The lowest coordinate and the side of the square that the policy, with its transform, expects."""
    # Features that mix coordinates with lengths are free of scale, unless a transform comes before them.
    is_scale_free = env.features.has_lengths and preprocessing is None
    if is_scale_free or env.generator is None or "locs" not in env.features.coordinate_keys:
        return 0.0, 1.0
    state = env.reset(env.generate(64, seed=0))
    corner, side = _square_around(state["locs"])
    if preprocessing is not None:
        seen_corner, seen_side = _square_around(preprocessing.view(state, draw=False)["locs"])
        if 0 < seen_side < min(0.1, side / 2):
            # The transform is made for the larger units of training files: take what it maps to 0 to 1.
            side /= seen_side
            corner -= seen_corner * side
    is_unit = side == 0 or max(abs(corner), abs(side - 1)) < 0.1
    return (0.0, 1.0) if is_unit else (corner, side)


def _square_around(points: Tensor) -> tuple[float, float]:
    return float(points.min()), float(points.max() - points.min())
