"""A checker shares no code with its env's rules, so that a fault in either shows."""

import sys
from pathlib import Path

import pytest
import torch

import rl4co_like
from rl4co_like.envs import ConstructiveEnv, CVRPEnv, CVRPTWEnv, env_names, get_env, get_env_class
from rl4co_like.envs.routing.common import loads, windows
from rl4co_like.errors import InvalidSolutionError

NAMES = [name for name in env_names() if get_env_class(name).__module__.startswith("rl4co_like.")]
PROBLEM_CODE = str(Path(rl4co_like.__file__).parent / "envs")
# Both sides must read the instance. These give its entries a shape, a dtype or their default, and no more.
READERS = {
    *("unexpand", "row_of", "rows_of", "as_coordinates", "as_float", "as_summable", "as_times"),
    *(
        "nodes_of",
        "lists_depots",
        "capacity_of",
        "complete",
        "count_depots",
        "_with_depots",
        "_route_limits",
        "demands_of",
        "_budget",
        "_required",
        "_stages",
    ),
}


def functions_called(run):
    """The named functions of `envs` that `run` calls, without wrappers, which call further ones."""
    called = set()

    def record(frame, event, _):
        code = frame.f_code
        if event == "call" and code.co_filename.startswith(PROBLEM_CODE) and "<" not in code.co_qualname:
            called.add(code)

    sys.setprofile(record)
    try:
        run()
    finally:
        sys.setprofile(None)
    return called


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", [*NAMES, "cvrptw with a matrix"])
def test_a_checker_calls_nothing_that_the_rules_call(name, dtype):
    name, _, with_matrix = name.partition(" ")
    env = get_env(name, **get_env_class(name).size_arguments(6), seed=1)
    # Tolerances take other branches in float64.
    instances = env.generate(2).apply(lambda value: value.to(dtype) if value.is_floating_point() else value)
    if with_matrix:
        instances["travel_times"] = (1 - torch.eye(7, dtype=dtype)).expand(2, 7, 7)
    start, is_constructive = env.reset(instances), isinstance(env, ConstructiveEnv)
    actions = env.greedy_solution(start) if is_constructive else env.get_best_solution(start)
    action = actions[:, 0] if is_constructive else env.greedy_action(start)
    checked = instances.copy().update(env.check_instances(instances))

    def play():
        if is_constructive:
            env.initial_state(checked)
        env.transition(start, action)
        env.get_action_mask(start)

    by_rules = functions_called(play)
    by_checker = functions_called(
        lambda: [env.check_solution_validity(td, actions) for td in (instances, start)]
    )
    assert by_rules and by_checker
    assert {code.co_qualname for code in by_rules & by_checker if code.co_name not in READERS} == set()


def test_a_mask_that_overloads_a_vehicle_is_caught(one, monkeypatch):
    monkeypatch.setattr(loads, "rounding_of_loads", lambda *_: torch.tensor([0.5]))
    env = CVRPEnv()
    start = env.reset(one(depot=[0, 0], locs=[[1, 0], [2, 0]], demand=[0.6, 0.6]))
    with pytest.raises(InvalidSolutionError, match="capacity"):
        env.get_reward(start, env.greedy_solution(start))


def test_a_mask_that_forgives_lateness_is_caught(one, monkeypatch):
    monkeypatch.setattr(windows, "_coordinate_error", lambda locs: torch.tensor([5.0]))
    env, times = CVRPTWEnv(), {"durations": [0] * 3, "time_windows": [[0, 99], [0, 2], [0, 2]]}
    start = env.reset(one(depot=[0, 0], locs=[[1, 0], [-1, 0]], demand=[0.1, 0.1], **times))
    with pytest.raises(InvalidSolutionError, match="time window"):
        env.get_reward(start, env.greedy_solution(start))
