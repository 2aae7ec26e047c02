"""The graph and packing envs' conversions, and `solve` and `local_search` through them."""

import pytest
import torch

from rl4co_like.envs import get_env, get_env_class
from rl4co_like.models import AttentionModelPolicy
from rl4co_like.problems import KnapsackInstance, verify
from rl4co_like.solving import Solver

PARAMETERS = {
    "graph_coloring": {},
    "mis": {"min_weight": 0, "edge_probability": 0.3},
    "max_cut": {"min_weight": -1, "edge_probability": 0.6},
    "knapsack": {},
    "bin_packing": {},
}
every_env = pytest.mark.parametrize("name", PARAMETERS)


def make_env(name, size):
    return get_env(name, **get_env_class(name).size_arguments(size), **PARAMETERS[name], seed=1)


def assert_legal(env, state, actions):
    for action in actions.unbind(-1):
        assert state["action_mask"].gather(-1, action[..., None]).all()
        state = env.step(state.copy().set("action", action))["next"]
    assert state["done"].all()


@every_env
def test_the_verifier_agrees_with_the_reward_on_either_side_of_a_conversion(name, play):
    env = make_env(name, 12)
    start = env.reset(batch_size=[4])
    actions = play(env, start)[1]
    for state, row, reward in zip(start, actions, env.get_reward(start, actions).tolist(), strict=True):
        instance = env.to_instance(state)
        verdict = verify(instance, env.to_solution(state, row))
        assert verdict.feasible and instance.maximise == env.maximise
        assert verdict.cost == pytest.approx(reward if env.maximise else -reward, abs=1e-5)
        again = env.reset(env.from_instance(instance)[None])
        assert env.get_reward(again, row[None]).item() == pytest.approx(reward, abs=1e-5)


@every_env
def test_any_feasible_solution_becomes_legal_actions_that_are_no_worse(name):
    env = make_env(name, 12)
    for state in env.reset(batch_size=[8]):
        sides = torch.randint(2, [12], generator=torch.Generator().manual_seed(0)).tolist()
        solution = sides if name == "max_cut" else [] if env.maximise else list(range(12))
        actions = torch.tensor([env.to_actions(state, solution)])
        assert_legal(env, state[None], actions)
        cost = verify(env.to_instance(state), solution).cost
        assert env.get_reward(state[None], actions) >= (cost if env.maximise else -cost) - 1e-5


@every_env
def test_solve_and_local_search_beat_random_episodes_in_legal_actions(name, play):
    env = make_env(name, 30)
    start = env.reset(batch_size=[2, 3])
    end, actions = play(env, start)
    before, descended = env.get_reward(start, actions), env.local_search(end, actions)
    assert (env.get_reward(start, descended) >= before).all()
    for improved in (descended, env.solve(start, 0.005)[0]):
        assert_legal(env, start, improved)
        assert env.get_reward(start, improved).sum() > before.sum()


@every_env
def test_a_policy_solves_an_instance(name):
    env = make_env(name, 8)
    solver = Solver(policy=AttentionModelPolicy(env_name=name, num_encoder_layers=1), time_limit=0)
    solver.is_one_off = True
    result = solver.solve(env.to_instance(env.reset(batch_size=[1])[0]))
    assert result.feasible and result.start.startswith("policy")
    assert result.figure().axes[0].has_data()


def test_the_mask_of_a_converted_instance_has_no_tolerance(all_solutions):
    env, instance = get_env("knapsack"), KnapsackInstance("", [0.1, 0.2, 0.20000001], 0.3, [1, 1, 1])
    start, actions = all_solutions(env, env.reset(env.from_instance(instance)[None]))
    assert {tuple(env.to_solution(start[0], row)) for row in actions} == {(0, 1), (2,)}
