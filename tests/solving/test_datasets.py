"""`solve` and `check` on npz files, which need nothing of an env but its own checker, reward and picture."""

import json
from itertools import product

import pytest
import torch

from rl4co_like.envs import get_env
from rl4co_like.errors import InputError
from rl4co_like.solving import read_instances, solve, verify


def save(path, problem, count=2, **generator_params):
    env = get_env(problem, generator_params=generator_params)
    env.save_data(dataset := env.generate(count, seed=1), path)
    return dataset


def test_a_score_is_solved_checked_and_drawn(command, tmp_path):
    save(tmp_path / "cuts.npz", "max_cut", num_nodes=6)
    status, output, errors = command("solve cuts.npz --problem max_cut --out results --plot --json")
    assert status == 0, errors
    first, second = map(json.loads, output.splitlines())
    assert (first["name"], second["name"]) == ("cuts_001", "cuts_002") and second["cost"] > 0
    status, output, _ = command("check cuts.npz#2 results/cuts_002.json --problem max_cut --json")
    assert (status, json.loads(output)["cost"]) == (0, second["cost"])
    assert (tmp_path / "results/cuts_002.png").exists()


@pytest.mark.parametrize("options", [{"time_limit": 0}, {"use_policy": False, "time_limit": 0.02}])
def test_a_policy_or_the_envs_search_finds_a_tiny_optimum(tmp_path, options):
    [points] = save(tmp_path / "tours.npz", "tsp", count=1, num_loc=5)["locs"]
    tours = [list(each) for each in product(range(5), repeat=5) if len(set(each)) == 5]
    optimum = min((points[tour] - points[tour].roll(1, 0)).norm(dim=-1).sum() for tour in tours)
    assert solve(tmp_path / "tours.npz", problem="tsp", **options).cost == pytest.approx(optimum.item())


@pytest.mark.parametrize(
    "actions", [[0, 1, 1, 2], [0, 1, 2], [0, 1, 2, 4], [[0, 1, 2, 3]], [], [0.5, 1, 2, 3]]
)
def test_broken_actions_are_not_feasible(tmp_path, actions):
    save(tmp_path / "tours.npz", "tsp", count=1, num_loc=4)
    [instance] = read_instances(tmp_path / "tours.npz", problem="tsp")
    assert verify(instance, [0, 1, 2, 3]).feasible and not verify(instance, actions).feasible


def test_a_dataset_needs_its_problem_and_all_its_rules(tmp_path):
    torch.manual_seed(0)
    save(tmp_path / "windows.npz", "cvrptw", num_loc=5)
    with pytest.raises(InputError, match="--problem"):
        read_instances(tmp_path / "windows.npz")
    with pytest.raises(InputError, match="capacity"):
        read_instances(tmp_path / "windows.npz", problem="cvrptw", capacity=3)
    with pytest.raises(InputError, match=r"windows\.npz.*(time_windows|durations)"):
        read_instances(tmp_path / "windows.npz", problem="cvrp")


def test_an_env_without_a_search_of_its_own_gets_the_generic_one(tmp_path):
    [points] = save(tmp_path / "sites.npz", "flp", count=1, num_loc=9, to_choose=3)["locs"]
    distances = torch.cdist(points, points)
    optimum = min(distances[list(sites)].amin(0).sum() for sites in product(range(9), repeat=3))
    result = solve(tmp_path / "sites.npz", problem="flp", time_limit=0.3)
    assert result.cost == pytest.approx(optimum.item(), rel=1e-5) and result.cost < result.policy_cost
