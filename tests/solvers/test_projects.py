"""The rcpsp verifier, search and env, against every schedule of tiny projects."""

from itertools import product

import numpy as np
import pytest
import torch

from rl4co_like import solvers
from rl4co_like.envs import get_env
from rl4co_like.errors import InputError, InvalidSolutionError
from rl4co_like.formats import read_instance
from rl4co_like.problems import ProjectInstance, verify

PAIR = {"durations": [2, 3], "demands": [[2], [2]], "capacities": [3], "precedences": []}


def random_project(seed, size=5, resources=2):
    """With activities of no duration, and numbers that do not follow the precedences."""
    random = np.random.default_rng(seed)
    links = random.permutation(size)[np.argwhere(np.triu(random.random((size, size)) < 1.2 / size, 1))]
    demands = random.integers(0, 4, (size, resources))
    return ProjectInstance("p", random.integers(0, 3, size), demands, random.integers(3, 6, resources), links)


def every_schedule(project):
    """All starts `[K, n]` that could matter, and which are feasible, by looking at each unit of time."""
    horizon = project.durations.sum()
    starts = np.array([*product(*(range(horizon - each + 1) for each in project.durations))])
    ends, (earlier, later) = starts + project.durations, project.precedences.T
    feasible = (ends[:, earlier] <= starts[:, later]).all(1)
    for time in range(horizon):
        feasible &= (((starts <= time) & (time < ends)) @ project.demands <= project.capacities).all(1)
    return starts, feasible


@pytest.mark.parametrize("seed", range(12))
def test_the_verifier_the_search_and_the_env_agree_with_brute_force(seed):
    project = random_project(seed, resources=(2, 0, 1, 20)[seed % 4])
    starts, feasible = every_schedule(project)
    optimum = (starts + project.durations)[feasible].max(1).min()
    for row in np.random.default_rng(seed).integers(len(starts), size=60):
        assert verify(project, starts[row]).feasible == feasible[row]
    verdict = verify(project, solvers.search(project, seconds=0.02))
    assert verdict.feasible and verdict.cost == optimum

    env = get_env("rcpsp")
    state = start = env.reset(env.from_instance(project)[None])
    actions = torch.zeros(1, 0, dtype=torch.int64)
    while not state["done"].all():
        row, action = state["action_mask"].nonzero(as_tuple=True)
        actions = torch.cat([actions[row], action[:, None]], -1)
        state = env.step(state[row].set("action", action))["next"]
    rewards = env.get_reward(state, actions)
    assert -rewards.max() == optimum and rewards.equal(-state["finish"].amax(-1).float())
    for row, reward in zip(actions[::7], rewards[::7], strict=True):
        verdict = verify(project, env.to_solution(start[0], row))
        assert verdict.feasible and verdict.cost == -reward


@pytest.mark.parametrize("scale", [1, 10**12])
def test_larger_projects_get_feasible_schedules_in_any_unit(scale):
    small = random_project(1, size=60, resources=3)
    arrays = (each * scale for each in (small.durations, small.demands, small.capacities))
    project = ProjectInstance("p", *arrays, small.precedences)
    first = solvers.initial_solution(project)[1]
    improved = solvers.improve(project, first)
    found = solvers.search(project, improved, seconds=0.05, workers=2)
    verdicts = [verify(project, each) for each in (first, improved, found)]
    assert all(each.feasible for each in verdicts)
    assert verdicts[0].cost > verdicts[1].cost >= verdicts[2].cost
    assert (
        solvers.search(project, first, seconds=0)
        == first
        == solvers.improve(project, first, max_iterations=0)
    )


@pytest.mark.parametrize("starts", [[0], [0, 2.5], [0, [2]], "02", [-1, 2], [0, 1]])
def test_broken_schedules_are_not_feasible(starts):
    project = ProjectInstance("p", **PAIR)
    assert verify(project, [0, 2]).feasible and not verify(project, starts).feasible


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"precedences": [[0, 1], [1, 0]]}, "cycle"),
        ({"precedences": [[0, 2]]}, "precedences"),
        ({"capacities": [1]}, "capacity"),
        ({"durations": [1.5, 1]}, "whole"),
    ],
)
def test_bad_projects_are_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        ProjectInstance("p", **PAIR | change)


def test_the_env_refuses_cycles_and_broken_precedences():
    env = get_env("rcpsp")
    instances = env.from_instance(ProjectInstance("p", **PAIR | {"precedences": [[1, 0]]}))[None]
    assert env.schedule(instances, torch.tensor([[1, 0]])).tolist() == [[3, 0]]
    with pytest.raises(InvalidSolutionError, match="predecessor 1"):
        env.get_reward(instances, torch.tensor([[0, 1]]))
    instances["precedence"][0, 0, 1] = True
    with pytest.raises(InputError, match="cycle"):
        env.reset(instances)


def test_a_published_optimum_is_found_in_both_formats(shared):
    for name in ("j301_1.sm", "j30_1_1.rcp"):
        project = read_instance(shared / "instances/rcpsp" / name)
        assert verify(project, solvers.search(project, seconds=0.2)).cost == 43
