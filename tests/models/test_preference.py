"""POMO's preference loss and entropy bonus."""

import math
from itertools import product

import pytest
import torch

from rl4co_like.envs import get_env
from rl4co_like.errors import InputError
from rl4co_like.models import POMO, EdgeAttentionPolicy
from rl4co_like.models.algorithms.pomo import preference_loss


@pytest.mark.parametrize("leader_weight", [1, 4, math.inf])
def test_the_loss_is_that_of_each_ordered_pair(leader_weight):
    reward, likelihood, total = -torch.randint(1, 5, (3, 6)).float(), -10 * torch.rand(3, 6), 0
    for row, better, worse in product(range(3), range(6), range(6)):
        if reward[row, better] > reward[row, worse]:
            chance = 1 / (1 + math.exp(0.1 * (likelihood[row, worse] - likelihood[row, better])))
            total -= math.log(chance) / (1 if reward[row, better] == reward[row].max() else leader_weight)
    for same_order in (reward, 1000 * reward**3):
        assert preference_loss(same_order, likelihood, 0.1, leader_weight) == pytest.approx(total / 108 / 0.1)


def test_rounding_is_no_preference_and_nan_is_not_hidden():
    likelihood = torch.tensor([[-1.0, -2.0]])
    assert preference_loss(torch.tensor([[-7.0, -7.000001]]), likelihood, 0.1) == 0
    assert preference_loss(torch.tensor([[-7.0, math.nan]]), likelihood, 0.1).isnan()


def test_the_bonus_raises_the_entropy_also_where_it_is_not_logged(small):
    env, entropies = get_env("tsp", num_loc=10, seed=0), []
    for weight in (0, 2):
        torch.manual_seed(0)
        options = {"preference_scale": 0.02, "entropy_weight": weight, "metrics": {"train": ["loss"]}}
        model = POMO(env, EdgeAttentionPolicy(env, **small), **options)
        optimizer = torch.optim.Adam(model.parameters(), 1e-2)
        for step in range(15):
            optimizer.zero_grad()
            model.shared_step(env.generate(8, seed=step), step, "train")["loss"].backward()
            optimizer.step()
        entropies.append(model(env.generate(32, seed=99), return_entropy=True)["entropy"].mean())
    assert entropies[1] > 1.5 * entropies[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"preference_scale": 0}, "preference_scale"),
        ({"entropy_weight": -1}, "entropy_weight"),
        ({"preference_scale": 0.02, "reward_scale": "norm"}, "reward_scale"),
    ],
)
def test_bad_settings_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        POMO(get_env("tsp"), **options)
