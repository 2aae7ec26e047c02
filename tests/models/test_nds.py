"""The learned operator: its compiled networks against torch's, its loss, and its way into `solve`."""

from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
import torch

from rl4co_like import load_policy
from rl4co_like.envs import TSPkoptEnv, get_env
from rl4co_like.errors import InputError
from rl4co_like.models import NDS, NDSPolicy
from rl4co_like.problems import RoutingInstance, verify
from rl4co_like.solvers.routes.learned import operator
from rl4co_like.solvers.routes.learned.features import GROW, INPUTS, ORDER, STRING_LOGIT
from rl4co_like.solvers.routes.learned.network import COUNT, HEAD, KEYS, NOTES, ROWS, WIDTH
from rl4co_like.solving import solve

EXAMPLES = Path(__file__).parents[2] / "data/examples"
both_envs = pytest.mark.parametrize("name", ["cvrp_ruin_recreate", "cvrptw_ruin_recreate"])


def recorded(policy, noise=True):
    env = policy.env
    [search] = policy.start_searches(env.reset(env.generate(1, seed=0)), env)
    search.worker._noise *= noise
    search.worker.start_recording()
    search.cool(0, 0, 1)
    return torch.from_numpy(search.worker.recorded)


@both_envs
@pytest.mark.parametrize("hidden_size", [8, 24])
def test_the_compiled_logits_are_torch_s(name, hidden_size):
    policy = NDSPolicy(get_env(name, num_loc=60), hidden_size, grow_share=0.5)
    decisions = recorded(policy, noise=False)
    assert set(decisions[:, NOTES, HEAD].tolist()) == {GROW, ORDER}
    for decision in decisions:
        head, count = decision[NOTES, [HEAD, COUNT]].long().tolist()
        inputs = decision[: len(INPUTS[head]), :count].T
        expected = policy.heads[head](inputs)[:, 0] + (head == GROW) * STRING_LOGIT * (inputs[:, 0] > 0)
        torch.testing.assert_close(decision[KEYS, :count], expected.detach(), atol=1e-5, rtol=1e-4)


def test_the_inputs_do_not_depend_on_the_scale():
    found = []
    for side in (1, 1024):
        torch.manual_seed(0)
        found.append(recorded(NDSPolicy(get_env("cvrp_ruin_recreate", num_loc=40, max_loc=side)))[:20])
    for small, large in zip(*found, strict=True):
        count = int(small[NOTES, COUNT])
        torch.testing.assert_close(small[KEYS, :count], large[KEYS, :count], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("head", [GROW, ORDER])
def test_the_likelihood_is_that_of_sorting_noisy_logits(head):
    torch.manual_seed(0)
    policy, orders = NDSPolicy(), list(permutations(range(3)))
    policy.heads[head][2].weight.data *= 10
    decisions = torch.rand(ROWS, WIDTH).repeat(len(orders) + 1, 1, 1)
    decisions[:, 0], decisions[:, NOTES, HEAD], decisions[:, NOTES, COUNT] = 0, head, 3
    decisions[:-1, KEYS, :3], decisions[-1, NOTES, COUNT] = (
        torch.tensor(orders),
        7,
    )  # The last pads the others.
    logits = policy.heads[head](decisions[0, : len(INPUTS[head]), :3].T)[:, 0].detach().numpy()
    ranks = (logits + np.random.default_rng(0).gumbel(size=(50_000, 3))).argsort().argsort()
    shares = [
        (ranks.argmax(1) == np.argmax(order) if head == GROW else (ranks == order).all(1)).mean()
        for order in orders
    ]
    assert policy.score(decisions)[0][:-1].exp().tolist() == pytest.approx(shares, abs=0.01)


@both_envs
def test_a_search_improves_and_follows_torch_s_seed(name):
    env = get_env(name, num_loc=30, seed=0)
    policy, td, outputs = load_policy(name), env.reset(batch_size=[2]), []
    for _ in range(2):
        torch.manual_seed(0)
        outputs.append(policy(td, env, rounds=5))
    assert outputs[0]["actions"].equal(outputs[1]["actions"])
    assert (env.get_reward(td, outputs[0]["actions"]) > -0.95 * td["cost_current"]).all()


def test_training_raises_the_reward_on_new_instances():
    env = get_env("cvrp_ruin_recreate", num_loc=100, max_demand=100, capacity=250, seed=0)
    torch.manual_seed(0)
    model = NDS(env, policy_kwargs={"grow_share": 0}, T_train=10)
    optimizer = torch.optim.Adam(model.parameters(), 0.02)

    def reward():
        torch.manual_seed(0)
        return model.training_outputs(env.generate(16, seed=99), 0)["reward"].sum()

    untrained = reward()
    for step in range(40):
        optimizer.zero_grad()
        model.training_outputs(env.generate(2, seed=step // 10), step)["loss"].backward()
        optimizer.step()
    assert reward() > 1.15 * untrained


@pytest.mark.parametrize("workers", [1, 2])
def test_it_fits_a_fleet_that_the_start_exceeds(workers):
    # Pairs of 3 and 7 fill the vehicles exactly, but the threes lie together.
    points = [(0, 0), *((9, row) for row in range(6)), *((-9, row) for row in range(6))]
    instance = RoutingInstance("", "cvrp", points, demands=[0] + [3] * 6 + [7] * 6, capacity=10, vehicles=6)
    policy = NDSPolicy(grow_share=0.5)
    routes = policy.search(instance, [[node] for node in range(1, 13)], seconds=0.2, workers=workers)
    assert verify(instance, routes).feasible


def test_a_run_guides_the_search_of_solve(command, monkeypatch):
    tiny = "model.batch_size=2 model.val_data_size=1 model.T_test=1 trainer.max_steps=2"
    assert command(f"train env=cvrp_ruin_recreate {tiny} output_dir=run")[0] == 0
    steps, advance = [], operator.advance
    monkeypatch.setattr(operator, "advance", lambda *given: steps.append(given[1]) or advance(*given))
    result = solve(EXAMPLES / "deliveries41.vrp", policy="run", time_limit=0.2)
    assert sum(steps) > 0 and result.feasible and result.cost <= result.policy_cost
    for file in ("towns60.tsp", "appointments16.txt"):
        with pytest.raises(InputError, match="guides the search for cvrp"):
            solve(EXAMPLES / file, policy="run")


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: NDSPolicy(hidden_size=12), "multiple of 8"),
        (lambda: NDSPolicy(grow_share=2), "from 0 to 1"),
        (lambda: NDS(TSPkoptEnv()), "not tsp_kopt"),
    ],
)
def test_bad_arguments_are_named(build, cause):
    with pytest.raises(InputError, match=cause):
        build()
