"""A first solution from a policy, or from an env's own rule. Importing this imports torch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.envs import RL4COEnvBase, get_env
from rl4co_like.models.policies.evaluation import evaluating
from rl4co_like.problems import Instance, RoutingInstance, Solution
from rl4co_like.solving.construction.decoder import Decoder, require_size, to_batch
from rl4co_like.solving.construction.orienteering import construct_round_trip
from rl4co_like.solving.construction.routes import construct_routes, splits_into_sectors
from rl4co_like.solving.construction.tours import construct_tour
from rl4co_like.solving.datasets import DatasetInstance

WORK = 3 * 10**6
"""Steps times actions scored, over all episodes: about two seconds on two cores."""
_STEP_WORK = 1000
"""The scored actions that take as long as a step does by itself, however few episodes share it."""
MAX_EPISODES = 512


def construct(instance: Instance, policy: Any, seed: int) -> Solution:
    """The best of a fixed number of a loaded policy's episodes.

    It may break the rules that the policy's env does not know: a fleet limit, and fixed edges.

    Raises:
        UnsupportedInstanceError: If the policy's env cannot express the instance, or it is too large.
    """
    with evaluating(policy):
        return _construct(instance, Decoder(policy, instance.problem, seed))


def _construct(instance: Instance, decoder: Decoder) -> Solution:
    env = decoder.env
    if isinstance(instance, RoutingInstance):
        # These score episodes by the file's own lengths, and split large instances.
        if instance.is_path and env.name != instance.problem:
            return instance.to_path(construct_tour(instance.as_tour(), decoder))
        if not instance.has_routes and not instance.is_path:
            return (construct_round_trip if instance.has_depot else construct_tour)(instance, decoder)
        if splits_into_sectors(instance):
            return construct_routes(instance, decoder)
        require_size(instance.num_decisions)
        state = decoder.reset([instance], np.eye(2)[None])
        to_solution: Callable[[Tensor], Any] = partial(env.to_solution, state[0])
    else:
        require_size(instance.num_decisions)
        state, to_solution = _reset(env, instance, decoder.device)
    # The greedy episode and the samples each go through the steps once.
    affordable = (WORK // instance.num_decisions - 2 * _STEP_WORK) // state["action_mask"].shape[-1]
    # Choosing among episodes would peek at what a stochastic env hides.
    count = 1 if env.is_stochastic else int(np.clip(affordable, 1, MAX_EPISODES))
    return to_solution(decoder.best_episode(state, count))


def play_env_rule(instance: Instance, seed: int) -> tuple[str, Solution]:
    """For a type without `initial_solution`: the name of its env's greedy rule and the rule's solution.

    An env without such a rule plays at random.
    """
    env: Any = get_env(instance.problem, seed=seed)
    state, to_solution = _reset(env, instance, "cpu")
    if rule := getattr(env, "greedy_rule", None):
        return rule, to_solution(env.greedy_solution(state)[0])
    actions = []
    while not state["done"].all():
        state = env.rand_action(state.copy())
        actions.append(state["action"])
        state = env.step(state)["next"]
    return "random actions", to_solution(torch.cat(actions))


def _reset(env: RL4COEnvBase, instance: Instance, device: Any) -> tuple[TensorDict, Callable[[Tensor], Any]]:
    """The first state `[1]`, and the function from actions `[T]` to the instance's kind of solution."""
    if isinstance(instance, DatasetInstance) and env.name == instance.problem:
        return env.reset(instance.row.to(device)), Tensor.tolist
    state = env.reset(to_batch(env, [instance]).to(device))
    return state, partial(env.to_solution, state[0])
