from itertools import permutations

import pytest
import torch

from rl4co_like.envs import get_env
from rl4co_like.errors import InputError
from rl4co_like.models import Imitation


@pytest.mark.parametrize(("name", "ways"), [("tsp", 10), ("atsp", 5)])
def test_a_tour_is_taught_from_every_start_and_reversed_only_where_that_is_free(name, ways, small):
    env = get_env(name, generator_params={"num_loc": 5}, seed=0)
    td, tours = env.reset(batch_size=2), torch.tensor([[0, 1, 2, 3, 4], [3, 0, 4, 1, 2]])
    reward = env.get_reward(td, tours)
    taught = Imitation(env, policy_kwargs=small, num_starts=200).same_tours(td, tours, -reward)
    assert [len(rows.unique(dim=0)) for rows in taught.unbind(1)] == [ways, ways]
    torch.testing.assert_close(env.get_reward(td.repeat(200), taught.flatten(0, 1)), reward.repeat(200))


def test_it_learns_the_optimal_tour_of_a_fixed_instance(small, tmp_path, make_trainer):
    env = get_env("tsp", generator_params={"num_loc": 7}, seed=3)
    env.save_data(instance := env.generate(1), tmp_path / "one.npz")
    td, orders = env.reset(instance), torch.tensor([(0, *rest) for rest in permutations(range(1, 7))])
    optimum = env.get_reward(td.repeat(len(orders)), orders).max().item()
    env = get_env("tsp", data_dir=tmp_path, train_file="one.npz")
    settings = {"optimizer_kwargs": {"lr": 1e-2}, "val_data_size": 2, "solver_seconds": 0.02}
    model = Imitation(env, policy_kwargs=small | {"distance_bias": False}, **settings)

    def mean_reward():
        return model(td, decode_type="multistart_greedy")["reward"].mean().item()

    assert mean_reward() < 1.1 * optimum
    with pytest.warns(UserWarning, match="training data is fixed"):
        make_trainer(max_epochs=80, limit_val_batches=0).fit(model)
    assert mean_reward() == pytest.approx(optimum, rel=0.01)


@pytest.mark.parametrize(("name", "options"), [("cvrp", {}), ("jssp", {"schedules": "giffler-thompson"})])
def test_the_solvers_of_other_problems_teach_too(name, options, small):
    env = get_env(name, seed=0, **options)
    model = Imitation(env, policy_kwargs=small)
    model.shared_step(env.generate(2), 0, "train")["loss"].backward()
    assert sum(weight.grad.abs().sum() for weight in model.parameters() if weight.grad is not None) > 0


def test_a_mask_that_bars_good_solutions_is_named(small):
    env = get_env("jssp", seed=0)
    with pytest.raises(InputError, match="mask of this jssp env bars its solver's solutions"):
        Imitation(env, policy_kwargs=small).shared_step(env.generate(8), 0, "train")


def test_an_env_without_a_solver_is_refused_at_once(small):
    with pytest.raises(InputError, match="flp"):
        Imitation(get_env("flp"), policy_kwargs=small)
