import math
from itertools import combinations

import pytest
import torch

from rl4co_like.envs.graph import FLPEnv, FLPGenerator, flp
from rl4co_like.errors import InputError, InvalidSolutionError

LINE = [[0, 0], [1, 0], [3, 0], [7, 0]]


def cost(points, facilities):
    return sum(min(math.dist(point, points[each]) for each in facilities) for point in points)


def test_it_replays_rl4co(replay):
    replay(FLPEnv())


@pytest.mark.parametrize("seed", range(3))
def test_the_mask_gives_every_subset_at_its_cost(seed, all_solutions):
    env = FLPEnv(generator_params={"num_loc": 6, "to_choose": 3}, seed=seed)
    start = env.reset(batch_size=[1])
    states, actions = all_solutions(env, start)
    assert {frozenset(row) for row in actions.tolist()} == set(map(frozenset, combinations(range(6), 3)))
    expected = [-cost(start["locs"][0].tolist(), row) for row in actions.tolist()]
    assert env.get_reward(states, actions).tolist() == pytest.approx(expected, rel=1e-5)


def test_the_reward_follows_the_actions_and_not_the_state(one, advance):
    env = FLPEnv()
    raw = one(locs=LINE, to_choose=2)
    for td in (raw, advance(env, env.reset(raw), [0, 1])):
        assert env.get_reward(td, torch.tensor([[1, 3]])).item() == -3


def test_given_distances_count_from_facility_to_point(one):
    env = FLPEnv()
    start = env.reset(one(locs=LINE[:2], orig_distances=[[0, 5], [2, 0]], to_choose=1))
    assert env.greedy_solution(start).tolist() == [[1]]
    assert env.get_reward(start, torch.tensor([[1]])).item() == -2


def test_rows_open_different_numbers_of_facilities(play):
    env = FLPEnv(generator_params={"num_loc": 6, "to_choose": [1, 6]}, seed=0)
    end, actions = play(env, env.reset(batch_size=[32]))
    assert [len(set(row)) for row in actions.tolist()] == end["to_choose"].tolist()
    assert set(end["to_choose"].tolist()) == set(range(1, 7))
    torch.testing.assert_close(env.get_reward(end, actions), -end["distances"].sum(-1))


def test_the_greedy_rule_opens_the_facility_that_leaves_the_least_cost():
    env = FLPEnv(generator_params={"num_loc": 15, "to_choose": 4}, seed=0)
    start = env.reset(batch_size=[4])
    for points, row in zip(start["locs"].tolist(), env.greedy_solution(start).tolist(), strict=True):
        for step in range(4):
            best = min(cost(points, [*row[:step], other]) for other in range(15))
            assert cost(points, row[: step + 1]) == pytest.approx(best)


@pytest.mark.parametrize(
    ("actions", "fault"),
    [
        ([0, 1], "2 chosen, but 'to_choose' is 3"),
        ([0, 1, 1], "2 chosen"),
        ([0, 1, 2, 3], "4 chosen"),
        ([1, 0, 1], "facility 1 is chosen more than once"),
        ([0, 0, 1, 2], "facility 0 is chosen more than once"),
    ],
)
def test_invalid_solutions(actions, fault, one):
    with pytest.raises(InvalidSolutionError, match=f"instance 0: {fault}"):
        FLPEnv.check_solution_validity(one(locs=LINE, to_choose=3), torch.tensor([actions]))


@pytest.mark.parametrize("to_choose", [0, 5, 1.5])
def test_an_impossible_count_is_refused(to_choose, one):
    with pytest.raises(InputError, match="'to_choose' is not a whole number from 1 to 4"):
        FLPEnv().reset(one(locs=LINE, to_choose=to_choose))


def test_the_generator_refuses_more_facilities_than_points():
    with pytest.raises(InputError, match="to_choose=10 must not exceed num_loc"):
        FLPGenerator(num_loc=[5, 50])


def test_features_take_the_facilities_in_blocks(monkeypatch):
    env = FLPEnv(generator_params={"num_loc": 40, "to_choose": 3}, seed=0)
    state = env.step(env.rand_action(env.reset(batch_size=[1])))["next"].unsqueeze(1).expand(1, 40)
    expected = env.features.dynamic(state)
    monkeypatch.setattr(flp, "_NUMBERS_PER_BLOCK", 3 * 40 * 40)
    with torch.profiler.profile(profile_memory=True) as profile:
        assert torch.equal(env.features.dynamic(state), expected)
    assert 0 < max(event.self_cpu_memory_usage for event in profile.events()) < 40**3
