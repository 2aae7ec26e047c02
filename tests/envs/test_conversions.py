"""Between envs and the instance types, whose verifier is written apart from every env."""

import numpy as np
import pytest
import torch

from rl4co_like.envs import get_env, get_env_class
from rl4co_like.problems import JobShopInstance, RoutingInstance, UnsupportedInstanceError, verify

READ_FROM_FILES = [
    "tsp",
    "atsp",
    "shpp",
    "hfvrp",
    "pcvrptw",
    "cvrp",
    "cvrptw",
    "op",
    "jssp",
    "fjsp",
    "pfsp",
    "smtwtp",
]
POINTS = [[0, 0], [30, 40], [-30, 40], [0, 81]]
LOADS = {"demands": [0, 4, 4, 3], "capacity": 8}
WINDOWS = {"time_windows": [[500, 601], [500, 530], [540, 600], [0, 545]], "service_times": [0, 5, 5, 5]}


def small_env(name):
    options = {"objective": "minsum"} if name == "mpdp" else {}
    return get_env(name, **get_env_class(name).size_arguments(6), **options, seed=1)


@pytest.mark.parametrize("name", [*READ_FROM_FILES, "cvrpmvc", "mtvrp", "pctsp", "mtsp", "pdp", "mpdp"])
def test_the_verifier_agrees_with_the_reward_and_the_way_back_loses_nothing(name, play):
    env = small_env(name)
    start = env.reset(batch_size=[6])
    actions = env.pad_actions(played := play(env, start)[1], played.shape[-1] + 2)
    for state, row, reward in zip(start, actions, env.get_reward(start, actions).tolist(), strict=True):
        instance, solution = env.to_instance(state), env.to_solution(state, row)
        verdict = verify(instance, solution)
        assert verdict.feasible and instance.maximise == env.maximise
        assert verdict.cost == pytest.approx(abs(reward), abs=1e-5, rel=1e-5)
        again = torch.tensor([env.to_actions(state, solution)])
        assert env.get_reward(state[None], again).item() == pytest.approx(reward, abs=1e-5, rel=1e-5)


@pytest.mark.parametrize("name", ["tsp", "atsp", "shpp", "cvrp", "op", "jssp", "fjsp", "pfsp", "smtwtp"])
def test_solutions_carry_over_from_a_converted_instance(name):
    env = small_env(name)
    original = env.reset(batch_size=[1])
    instance = env.to_instance(original[0])
    start = env.reset(env.from_instance(instance)[None])
    actions = env.greedy_solution(start)
    assert actions.equal(env.greedy_solution(original))
    cost = verify(instance, env.to_solution(start[0], actions[0])).cost
    assert cost == pytest.approx(env.get_reward(original, actions).abs().item(), rel=1e-5)


def test_the_mask_of_a_converted_instance_follows_its_clock_speed_and_rounding(all_solutions):
    instance = RoutingInstance("day", "cvrptw", POINTS, "nearest", **LOADS, **WINDOWS, speed=2)
    env = get_env("cvrptw", vehicle_capacity=2)
    start, actions = all_solutions(env, env.reset(env.from_instance(instance)[None]))
    verdicts = [verify(instance, env.to_solution(start[0], row)) for row in actions]
    assert all(verdict.feasible for verdict in verdicts)
    assert [verdict.cost for verdict in verdicts] == (-env.get_reward(start, actions)).tolist()
    # Customer 2 can follow customer 1, or customer 3, which brings the vehicle home just in time.
    assert {verdict.cost for verdict in verdicts} == {362, 322, 282}


def test_empty_jobs_and_idle_machines_are_left_out(one):
    env = get_env("jssp")
    shop = one(proc_times=[[3, 0, 0], [0, 2, 0]], start_op_per_job=[0, 1, 1], end_op_per_job=[0, 0, 1])
    state = env.reset(shop)[0]
    assert env.to_instance(state).durations.tolist() == [[3, -1], [-1, 2]]
    assert env.to_solution(state, torch.tensor([3, 1, 0])) == [[[0, 0]], [[1, 0]]]
    assert env.to_actions(state, [[[0, 1]], [[1, 0]]]) == [3, 1]
    idle = JobShopInstance("idle", "jssp", np.array([[-1, 4, -1]]), np.array([1]))
    assert env.from_instance(idle)["proc_times"].tolist() == [[0], [4]]


@pytest.mark.parametrize(
    ("name", "instance", "cause"),
    [
        ("cvrp", RoutingInstance("a", "cvrptw", POINTS, **LOADS, **WINDOWS, speed=2), "cvrptw"),
        ("cvrp", RoutingInstance("b", "cvrp", POINTS, demands=[4, 0, 4, 3], capacity=8, depot=1), "depot"),
        ("tsp", RoutingInstance("c", "tsp", metric="explicit", weights=1 - np.eye(3)), "coordinates"),
        ("jssp", JobShopInstance("d", "fjsp", np.array([[1, 2]]), np.array([1])), "fjsp"),
        ("pfsp", RoutingInstance("e", "tsp", POINTS), "tsp"),
    ],
)
def test_an_instance_that_the_env_cannot_express_is_refused(name, instance, cause):
    with pytest.raises(UnsupportedInstanceError, match=cause):
        get_env(name).from_instance(instance)


@pytest.mark.parametrize("name", ["sdvrp", "cvrpmvc"])
def test_envs_with_other_rules_do_not_inherit_the_cvrps_conversion(name):
    with pytest.raises(NotImplementedError):
        get_env(name).from_instance(RoutingInstance("a", "cvrp", POINTS, **LOADS))
