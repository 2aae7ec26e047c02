"""A row of a dataset as an instance, which any env checks, scores and draws by itself."""

from dataclasses import dataclass
from functools import cached_property
from reprlib import repr as brief
from typing import Any

import torch
from tensordict import TensorDict

from rl4co_like import plots, solvers
from rl4co_like.envs import ImprovementEnvBase, RL4COEnvBase, get_env
from rl4co_like.envs.common.solving import search_from
from rl4co_like.errors import InputError
from rl4co_like.formats import ReadOptions
from rl4co_like.models.policies.evaluation import refuse_ignored_keys
from rl4co_like.problems import Instance, Verdict, verify
from rl4co_like.problems.fields import is_integer, is_list


@dataclass(frozen=True, eq=False)
class DatasetInstance(Instance):
    """Row `index` of `dataset`. A solution is the list of the env's actions."""

    name: str
    problem: str
    env: RL4COEnvBase
    dataset: TensorDict
    index: int

    @property
    def row(self) -> TensorDict:
        """The instance as a batch of one."""
        return self.dataset[self.index : self.index + 1]

    @cached_property
    def state(self) -> TensorDict:
        """The reset state `[1]`."""
        return self.env.reset(self.row)

    @property
    def size(self) -> int:
        """The number of actions."""
        return self.state["action_mask"].shape[-1]

    @property
    def maximise(self) -> bool:
        return self.env.maximise

    @property
    def reference_cost(self) -> float | None:
        """What the dataset gives to compare with, if that is one number other than 0."""
        cost = self.row.get("reference_cost", None)
        return (cost.item() or None) if cost is not None and cost.numel() == 1 and cost.isfinite() else None


def read_dataset(options: ReadOptions) -> list[Instance]:
    """Every row of the file."""
    if options.problem is None:
        raise options.error("a dataset does not say which problem it holds; give --problem")
    for option in ("rounding", "capacity", "vehicles", "speed", "jobs", "depot", "coordinates"):
        if getattr(options, option) is not None:
            raise options.error(f"{option} does not apply to a dataset")
    env = get_env(options.problem, seed=0)
    if isinstance(env, ImprovementEnvBase):
        raise options.error(f"{env.name} improves solutions and builds none; use eval")
    dataset = env.load_data(options.path)
    try:
        env.reset(dataset[:1])
    except InputError as error:
        raise options.error(str(error)) from error
    refuse_ignored_keys(env, dataset, options.path)
    names = options.names(len(dataset))
    return [DatasetInstance(name, env.name, env, dataset, index) for index, name in enumerate(names)]


@verify.register
def _verify(instance: DatasetInstance, solution: Any) -> Verdict:
    actions: Any = solution if is_list(solution) and len(solution) else [None]
    if not all(is_integer(action) and 0 <= action < instance.size for action in actions):
        return Verdict(
            None, f"expected a list of actions from 0 to {instance.size - 1}, not {brief(solution)}"
        )
    env, state, taken = instance.env, instance.state, torch.as_tensor(actions).unsqueeze(0)
    try:
        for action in () if env.has_pure_rewards else taken.unbind(-1):  # The reward may need the last state.
            state = env.step(state.copy().set("action", action))["next"]
        reward = env.get_reward(state, taken).item()
    except AssertionError as error:
        return Verdict(None, str(error) or "the env's checker refuses it")
    return Verdict(reward if instance.maximise else -reward)


@solvers.search.register
def _search(
    instance: DatasetInstance, start: Any = None, *, seconds: float, seed: int = 0, workers: int = 1
) -> Any:
    if not seconds:
        return start
    actions = torch.tensor([start]) if verify(instance, start).feasible else None
    return search_from(instance.env, instance.row, actions, seconds, seed)[0].tolist()


@plots.draw.register
def _draw(instance: DatasetInstance, solution: Any, ax: Any) -> None:
    instance.env.render(instance.state, torch.tensor([solution]), ax)
