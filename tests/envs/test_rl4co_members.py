"""Members and import paths of the envs that code written for RL4CO uses."""

from importlib import import_module

import numpy as np
import pytest
import torch
from rl4co_like.envs.common.distribution_utils import (
    Cluster,
    Gaussian_Mixture,
    Mix_Distribution,
    Mix_Multi_Distributions,
    Mixed,
)

from rl4co_like import envs
from rl4co_like.envs import CVRPTWEnv, DenseRewardTSPEnv, MTVRPEnv, MTVRPGenerator, TSPEnv
from rl4co_like.envs.common import get_sampler
from rl4co_like.errors import InputError, InvalidSolutionError


@pytest.mark.parametrize(
    "path",
    [
        "routing.tsp.env.TSPEnv",
        "routing.spctsp.env.SPCTSPEnv",
        "routing.cvrp.env.CVRPEnv",
        "routing.op.generator.OPGenerator",
        "routing.pdp.env.PDPRuinRepairEnv",
        "graph.mcp.env.MCPEnv",
    ],
)
def test_deep_paths_give_the_same_classes(path):
    module, _, name = path.rpartition(".")
    assert getattr(import_module(f"rl4co_like.envs.{module}"), name) is getattr(envs, name)


@pytest.mark.parametrize("variant", MTVRPGenerator.available_variants())
def test_variants_are_named(variant):
    env = MTVRPEnv(num_loc=60, variant_preset=variant, seed=0)
    assert env.get_variant_names(env.generate(2)) == [variant.upper()] * 2
    assert env.get_variant_names(env.reset(batch_size=[1])) == [variant.upper()]


@pytest.mark.parametrize(
    ("sampler", "arguments"),
    [
        (Cluster(2), {"n_cluster": 2}),
        (Mixed(), {"n_cluster_mix": 1}),
        (Gaussian_Mixture(3, 10), {"num_modes": 3, "cdist": 10}),
        (Mix_Distribution(), {"n_cluster": 3, "n_cluster_mix": 1}),
        (Mix_Multi_Distributions(), {}),
    ],
)
def test_a_distribution_class_draws_what_its_name_does(sampler, arguments):
    named = get_sampler("loc", type(sampler).__name__.lower(), 0, 10, **arguments)
    torch.manual_seed(0)
    points = sampler.sample((8, 30, 2))
    torch.manual_seed(0)
    torch.testing.assert_close(named.sample((8, 30, 2)), 10 * points)
    assert points.shape == (8, 30, 2) and 0 <= points.min() < points.max() <= 1


def test_dense_rewards_are_the_legs_of_the_tour():
    env = DenseRewardTSPEnv()
    state = start = env.reset({"locs": torch.tensor([[[0.0, 0], [3, 0], [3, 4]]])}, batch_size=[1])
    rewards = []
    for city in range(3):
        state = env.step(state.copy().set("action", torch.tensor([city])))["next"]
        rewards.append(env.get_reward(state, None).item())
    assert rewards == [0, -3, -9] and env.get_reward(start, torch.tensor([[0, 1, 2]])) == -12


def test_a_call_can_skip_the_checker():
    env, repeats = TSPEnv(num_loc=3), torch.zeros(1, 3, dtype=torch.int64)
    state = env.reset(batch_size=[1])
    assert env.get_reward(state, repeats, check_solution=False) == 0
    with pytest.raises(InvalidSolutionError):
        env.get_reward(state, repeats)


def test_solvers_take_rl4cos_arguments():
    env = MTVRPEnv(num_loc=6, seed=0)
    state = env.reset(batch_size=[1])
    with pytest.warns(UserWarning, match="not from PyVRP"):
        actions, costs = env.solve(instances=state, max_runtime=0.02, num_procs=1, solver="pyvrp")
    assert -env.get_reward(state, env.local_search(state, actions, rng=0)) <= costs + 1e-6
    with pytest.raises(InputError, match="lkh"):
        env.solve(state, 0.02, solver="lkh")


def test_a_solomon_instance_keeps_its_capacity():
    instance = {
        "capacity": 10,
        "node_coord": np.array([[0, 0], [3, 4], [6, 8]]),
        "demand": np.array([0, 6, 5]),
    }
    instance |= {"time_window": np.array([[0, 100], [0, 50], [0, 60]]), "service_time": np.array([0, 5, 5])}
    env = CVRPTWEnv()
    state = env.extract_from_solomon(instance, batch_size=2)
    assert env.get_reward(state, torch.tensor([[1, 0, 2]] * 2)).tolist() == [-30, -30]
    with pytest.raises(InvalidSolutionError):
        env.get_reward(state, torch.tensor([[1, 2, 0]] * 2))


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in envs.env_names()
        if issubclass(envs.get_env_class(name), envs.ConstructiveEnv)
        and envs.get_env_class(name).__module__.startswith("rl4co_like.")
    ],
)
def test_a_size_that_is_assigned_later_holds_and_is_stored(name):
    kind = envs.get_env_class(name)
    env, larger = (kind(generator_params=kind.size_arguments(size)) for size in (12, 14))
    for key, value in kind.size_arguments(14).items():
        setattr(env.generator, key, value)
    for each in (env, envs.get_env(**env.recipe())):
        assert (
            each.reset(batch_size=[2])["action_mask"].shape
            == larger.reset(batch_size=[2])["action_mask"].shape
        )


def test_rng_follows_the_seed():
    env = TSPEnv(seed=3)
    first = torch.rand(3, generator=env.rng)
    assert not torch.rand(3, generator=env.rng).equal(first)
    env.set_seed(3)
    assert torch.rand(3, generator=env.rng).equal(first)
