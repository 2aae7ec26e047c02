"""The shipped weights as starts: each problem has some, and the briefly trained never do harm."""

from dataclasses import replace

import numpy as np
import pytest

from rl4co_like import problems
from rl4co_like.envs import get_env
from rl4co_like.formats import read_instances
from rl4co_like.pretrained import BRIEFLY_TRAINED, shipped_weights
from rl4co_like.solving import Solver, construction
from rl4co_like.solving.inputs import list_instance_files


@pytest.fixture(autouse=True)
def little_work(monkeypatch):
    monkeypatch.setattr(construction, "MAX_EPISODES", 8)


def generated(problem, count, size=24):
    env = get_env(problem, generator_params={get_env(problem).size_key: size})
    return [env.to_instance(row) for row in env.reset(env.generate(count, seed=0))]


def rank(result):
    return result.instance.rank(result.order or result.solution, result.cost)


def test_every_problem_among_the_examples_has_weights(examples):
    instances = [each for file in list_instance_files(examples) for each in read_instances(file)]
    names = {name for each in instances for name in each.env_names}
    assert BRIEFLY_TRAINED.keys() < names <= shipped_weights().keys()


@pytest.mark.parametrize("problem", BRIEFLY_TRAINED)
def test_the_default_start_is_the_better_of_policy_and_rule(problem):
    solvers = [Solver(time_limit=0, **each) for each in ({}, {"policy": problem}, {"use_policy": False})]
    for instance in generated(problem, 2):
        default, policy, rule = (solver.solve(instance) for solver in solvers)
        assert policy.feasible and policy.start == f"policy {problem}"
        assert rank(default) == (min(rank(policy), rank(rule)) if BRIEFLY_TRAINED[problem] else rank(rule))


def test_the_rule_starts_above_the_size_that_weights_serve(monkeypatch):
    [instance] = generated("smtwtp", 1)
    for most, start in ((24, "policy"), (23, "rule")):
        monkeypatch.setitem(BRIEFLY_TRAINED, "smtwtp", most)
        assert Solver(time_limit=0).solve(instance).start.startswith(start)


def odd_instances(size, unit, random):
    """Amounts are 0 to 2 times `unit`."""

    def amounts(*shape):
        return random.integers(0, 3, shape) * unit

    edges = np.argwhere(np.triu(random.random((size, size)) < (0.6 if unit else 0), 1))
    yield problems.ColoringInstance("odd", size, np.vstack([edges, edges[:, ::-1]]))
    yield problems.IndependentSetInstance("odd", size, edges, amounts(size))
    yield problems.MaxCutInstance("odd", size, edges, amounts(len(edges)) - unit)
    yield problems.BinPackingInstance("odd", amounts(size), 2 * unit or 1)
    yield problems.FlowShopInstance("odd", amounts(size, 1 + size // 3))
    yield problems.TardinessInstance("odd", amounts(size), amounts(size), amounts(size))
    if unit == int(unit):
        yield problems.ProjectInstance("odd", amounts(size), amounts(size, 2), [2 * unit] * 2, edges)
    for problem in ("op", "pdptw"):
        [usual] = generated(problem, 1, size)
        yield replace(usual, coordinates=usual.coordinates * min(unit, 1))


@pytest.mark.parametrize("size", [1, 2, 7])
@pytest.mark.parametrize("unit", [0, 1e-9, 0.1, 1, 10**12 + 1])
def test_what_the_rule_starts_is_started_as_well_by_default(size, unit):
    default, rule = Solver(time_limit=0), Solver(time_limit=0, use_policy=False)
    for instance in odd_instances(size, unit, np.random.default_rng(size)):
        result = default.solve(instance)
        assert result.feasible and rank(result) <= rank(rule.solve(instance)), instance.problem
