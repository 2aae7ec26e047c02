"""A key that states a rule is never ignored."""

import numpy as np
import pytest
import torch

from rl4co_like.envs import CVRPEnv, CVRPTWGenerator, MTVRPEnv, get_env
from rl4co_like.errors import InputError


@pytest.mark.parametrize(
    ("name", "source", "key"),
    [
        ("tsp", "cvrp", "demand|depot"),
        ("tsp_kopt", "mtsp", "num_agents"),
        ("cvrp", "cvrptw", "durations|time_windows"),
        ("pdp", "op", "max_length|prize"),
        ("pdp_ruin_repair", "svrp", "skills"),
        ("pfsp", "ffsp", "machine_stage"),
    ],
)
def test_another_problems_dataset_is_refused(name, source, key, tmp_path):
    other, env = get_env(source, seed=0), get_env(name, seed=0)
    other.save_data(other.generate(2), tmp_path / "set.npz")
    with pytest.raises(InputError, match=key):
        env.reset(env.load_data(tmp_path / "set.npz"))


@pytest.mark.parametrize("key", ["backhaul_class", "num_depots"])
def test_routefinders_keys_are_read(key, tmp_path):
    env, arrays = MTVRPEnv(seed=0), {"locs": [[[0, 0], [3, 4]]], "demand_linehaul": [[0, 0.5]]}
    np.savez(tmp_path / "same.npz", **arrays, **{key: [[1]]})
    start = env.reset(env.load_data(tmp_path / "same.npz"))
    assert env.get_reward(start, env.greedy_solution(start)).item() == -10
    np.savez(tmp_path / "other.npz", **arrays, **{key: [[3]]})
    with pytest.raises(InputError, match=key):
        env.load_data(tmp_path / "other.npz")


def test_keys_of_the_envs_own_generator_and_unknown_keys_pass():
    env = CVRPEnv(CVRPTWGenerator(5), seed=0)
    assert {"time_windows", "colour"} <= set(env.reset(env.generate(2).set("colour", torch.ones(2))).keys())
