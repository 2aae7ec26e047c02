from itertools import permutations

import pytest
import torch

from rl4co_like.envs import TSPEnv
from rl4co_like.errors import InputError, InvalidSolutionError

RECTANGLE = [[0, 0], [3, 0], [3, 4], [0, 4]]


def test_a_rectangle(one):
    env = TSPEnv()
    start = env.reset(one(locs=RECTANGLE))
    assert env.get_reward(start, torch.tensor([[0, 1, 2, 3]])).item() == -14
    assert env.get_reward(start, torch.tensor([[0, 2, 1, 3]])).item() == -18


@pytest.mark.parametrize(
    ("tour", "message"),
    [([0, 1, 2], "node 3 is never visited"), ([0, 1, 2, 2], "node 2"), ([0, 1, 2, 3, 0], "node 0")],
)
def test_invalid_tours(one, tour, message):
    with pytest.raises(InvalidSolutionError, match=message):
        TSPEnv.check_solution_validity(one(locs=RECTANGLE), torch.tensor([tour]))


def test_checking_can_be_turned_off(one):
    assert TSPEnv(check_solution=False).get_reward(one(locs=RECTANGLE), torch.tensor([[0, 1, 2]])) == -12


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_the_mask_allows_exactly_the_permutations(every_episode, size):
    env = TSPEnv(generator_params={"num_loc": size})
    assert every_episode(env, env.reset(batch_size=1)) == list(permutations(range(size)))


def test_anchors_and_padding(one, advance):
    env = TSPEnv()
    start = env.reset(one(locs=RECTANGLE))
    assert env.features.anchors(start).tolist() == [[-1, -1]]
    assert env.features.anchors(advance(env, start, [2, 0])).tolist() == [[0, 2]]
    assert env.features.edges(start)[0, 0].tolist() == [0, 3, 5, 4]
    assert advance(env, start, [2, 0, 3, 1])["action_mask"].tolist() == [[False, True, False, False]]
    assert env.pad_actions(torch.tensor([[2, 0, 3, 1]]), 5).tolist() == [[2, 0, 3, 1, 1]]


def test_a_range_of_sizes_gives_one_size_per_call():
    env = TSPEnv(generator_params={"num_loc": [3, 5]}, seed=0)
    assert {env.generate(2)["locs"].shape[1] for _ in range(40)} == {3, 4, 5}


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"points": RECTANGLE}, "missing key 'locs'; found points"),
        ({"locs": [[0.0, 0, 0]]}, r"'locs' has shape \[1, 1, 3\], not \[1, N, 2\]"),
        ({"locs": torch.zeros(0, 2)}, "no nodes"),
        ({"locs": [[0, 0], [0, float("nan")]]}, "NaN or infinite in instance 0, entry 1"),
        ({"locs": [[float("inf"), 0]]}, "NaN or infinite"),
    ],
)
def test_bad_instances(one, entries, message):
    with pytest.raises(InputError, match=message):
        TSPEnv().reset(one(**entries))


@pytest.mark.parametrize("num_loc", [0, 2.5, "20", True, [5], [9, 3]])
def test_bad_sizes(num_loc):
    with pytest.raises(InputError, match="num_loc must be"):
        TSPEnv(generator_params={"num_loc": num_loc})
