"""The hints of the routing envs, and a policy that reads them."""

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment

from rl4co_like.envs import get_env
from rl4co_like.envs.routing.common.hints import soft_assignment
from rl4co_like.models import EdgeAttentionPolicy

ENVS = [
    *((name, {}) for name in ("cvrp", "sdvrp", "cvrpmvc", "cvrptw", "pcvrptw", "pdptw")),
    *(("mtvrp", {"variant_preset": name}) for name in ("all24", "mdvrpbltw", "mdovrpmb")),
]


def reset(name, options, size=12, count=8):
    env = get_env(name, generator_params={"num_loc": size, **options}, seed=0)
    return env, env.reset(env.generate(count, seed=1))


@pytest.mark.parametrize("seed", range(5))
def test_the_soft_assignment_is_near_the_best_one(seed):
    random, size = np.random.default_rng(seed), 20
    savings = random.normal(0, 3, (size + 1, size + 1))
    allowed = np.triu(random.random(savings.shape) < 0.6, 1)
    plan = (
        soft_assignment(torch.tensor(savings)[None], torch.tensor(allowed)[None].float(), 1)[0].exp().numpy()
    )
    assert plan[:, 1:].sum(0) == pytest.approx(1) and plan[1:].sum(1) == pytest.approx(1, abs=0.25)
    assert not plan[1:, 1:][~allowed[1:, 1:]].any()
    gains = (savings.clip(min=0) * allowed)[1:, 1:]
    best = gains[linear_sum_assignment(gains, maximize=True)].sum()
    assert (plan * savings)[1:, 1:].sum() == pytest.approx(best, rel=0.05)


def test_a_leg_that_no_route_can_take_has_no_chance():
    env, state = reset("mtvrp", {"variant_preset": "vrpbltw"})
    chance = env.features.hints.describe(state)[1][:, 3]
    for first in range(1, 13):
        following = env.step(state.clone().set("action", torch.full([8], first)))["next"]
        assert torch.equal(chance[:, first, 1:] > -1, following["action_mask"][:, 1:])


@pytest.mark.parametrize("variant", ["vrpbltw", "mdovrpl"])
def test_hints_do_not_depend_on_the_units(variant):
    env = get_env("mtvrp", generator_params={"variant_preset": variant}, seed=0)
    instances = env.generate(4, seed=1)
    scaled = instances.clone()
    for key in ("locs", "time_windows", "service_time", "distance_limit"):
        scaled[key] = 64 * scaled[key]
    describe = env.features.hints.describe
    torch.testing.assert_close(describe(env.reset(scaled)), describe(env.reset(instances)), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("name", "options"), ENVS)
@pytest.mark.parametrize("size", [2, 12])
def test_the_kernels_give_the_values_and_gradients_of_plain_torch(name, options, size):
    env, state = reset(name, options, size)
    torch.manual_seed(0)
    policy = EdgeAttentionPolicy(env, num_encoder_layers=3, hints=True)
    actions = policy(state, env, num_samples=3)["actions"]
    results = []
    for policy.fused in (True, False):
        likelihood = policy(state, env, actions=actions, num_samples=3)["log_likelihood"]
        gradients = torch.autograd.grad(likelihood.sum(), [*policy.parameters()], materialize_grads=True)
        results.append([likelihood, *gradients])
    torch.testing.assert_close(*results, atol=2e-3, rtol=2e-3)


def test_the_untrained_pointer_already_gains_from_the_relaxation():
    env, state = reset("mtvrp", {"variant_preset": "ovrptw"}, 50, 16)
    costs = []
    for hints in (False, True):
        torch.manual_seed(0)
        policy = EdgeAttentionPolicy(env, num_encoder_layers=1, hints=hints)
        costs.append(-policy(state, env, phase="test")["reward"].mean())
    assert costs[1] < 0.95 * costs[0]
