import math

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from tensordict import TensorDict

from rl4co_like.envs import SDVRPEnv
from rl4co_like.envs.routing.common.loads import fraction_dtype
from rl4co_like.errors import InvalidSolutionError

ENV = SDVRPEnv(seed=0)


@pytest.fixture(scope="session")
def instance(one):
    """Customers at x = 1, 2, ... with these demands."""

    def instance(demands, capacity):
        dtype = fraction_dtype(max(capacity, *demands))
        return one(
            depot=[0, 0],
            locs=[[x + 1, 0] for x in range(len(demands))],
            demand=(torch.tensor(demands, dtype=torch.float64) / capacity).to(dtype),
            capacity=torch.tensor(capacity, dtype=dtype),
        )

    return instance


def walks(owed, capacity, room, here=0):
    """Every way to deliver whole demands in which each visit delivers as much as it can."""
    if not any(owed):
        return [()]
    found = [(0, *rest) for rest in walks(owed, capacity, capacity)] if here else []
    for index, demand in enumerate(owed):
        if amount := min(demand, room):
            left = [*owed[:index], demand - amount, *owed[index + 1 :]]
            found += [(index + 1, *rest) for rest in walks(left, capacity, room - amount, index + 1)]
    return found


def test_it_replays_the_recording(replay):
    replay(ENV, faulty_rows=(0, 3, 13, 14, 15))


def test_the_recorded_phantom_visits_are_caught(shared):
    arrays = np.load(shared / "reference" / "rl4co" / "sdvrp.npz")
    recorded = TensorDict({key: torch.from_numpy(value) for key, value in arrays.items()}, [16])
    rewards = SDVRPEnv(check_solution=False).get_reward(recorded, recorded["ref_actions"])
    torch.testing.assert_close(rewards, recorded["ref_reward"])
    for row in (0, 3, 13, 14, 15):
        with pytest.raises(InvalidSolutionError, match="delivers nothing"):
            ENV.check_solution_validity(recorded[row], recorded["ref_actions"][row])


@pytest.mark.parametrize(
    ("demands", "actions", "cost"), [([15], [1, 0, 1], 4), ([0], [0], 0), ([0, 3], [2], 4)]
)
def test_large_and_absent_demands(instance, play, demands, actions, cost):
    state, played = play(ENV, ENV.reset(instance(demands, 10)))
    assert played.tolist() == [actions]
    assert ENV.get_reward(state, played).item() == -cost


@pytest.mark.parametrize("keep_capacity", [True, False])
@pytest.mark.parametrize(
    ("demands", "capacity"), [([5, 7, 8], 10), ([2, 0, 4], 3), ([13, 1], 7), ([3, 4, 2], 6)]
)
def test_the_mask_allows_exactly_the_walks_of_whole_numbers(
    instance, all_solutions, demands, capacity, keep_capacity
):
    instances = instance(demands, capacity)
    start, actions = all_solutions(
        ENV, ENV.reset(instances if keep_capacity else instances.exclude("capacity"))
    )
    expected = walks(demands, capacity, capacity)
    assert sorted(tuple(np.trim_zeros(row)) for row in actions.tolist()) == sorted(expected)
    shortest = min(np.abs(np.diff([0, *walk, 0])).sum() for walk in expected)
    assert ENV.get_reward(start, actions).max() == -shortest


@given(capacity=st.integers(2, 10**12), trips=st.integers(1, 3), extra=st.integers(-1, 1))
def test_splits_are_exact_at_any_capacity(instance, capacity, trips, extra):
    demand = trips * capacity + extra
    start = ENV.reset(instance([demand], capacity))
    actions = ENV.greedy_solution(start)
    assert ENV.get_reward(start, actions).item() == -2 * math.ceil(demand / capacity)
    with pytest.raises(InvalidSolutionError, match="node 1 is still owed"):
        ENV.check_solution_validity(start, actions[:, :-1])


@pytest.mark.parametrize("keep_capacity", [True, False])
def test_random_solutions_are_valid_until_cut_short_or_extended(play, keep_capacity):
    env = SDVRPEnv(generator_params={"num_loc": 12, "capacity": [6, 30], "max_demand": 20}, seed=1)
    instances = env.generate(100)
    start = env.reset(instances if keep_capacity else instances.exclude("capacity"))
    actions = play(env, start)[1]
    env.check_solution_validity(instances, actions)
    env.check_solution_validity(start, actions)
    for row in range(8):
        walk = np.trim_zeros(actions[row].tolist())
        for corrupt, fault in ((walk[:-1], "is still owed"), ([*walk, 0, walk[0]], "delivers nothing")):
            with pytest.raises(InvalidSolutionError, match=fault):
                env.check_solution_validity(instances[row], torch.tensor(corrupt))


def test_the_solvers_of_the_cvrp_are_not_inherited():
    with pytest.raises(NotImplementedError):
        ENV.to_instance(ENV.reset(ENV.generate(1))[0])
