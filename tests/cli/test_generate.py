"""`generate` with arguments, named sets and references."""

import json
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
import torch

from rl4co_like.comparison import baselines
from rl4co_like.envs import TSPEnv, get_env
from rl4co_like.envs.standard_sets import generate_dataset, mtvrp_set


@pytest.fixture
def generate(command):
    def generate(line, out="d.npz"):
        status, _, error = command(f"generate {line} --out {out}")
        assert status == 0, error
        return dict(np.load(out))

    return generate


def test_any_argument_of_the_generator_may_stand_on_either_side_of_a_flag(generate):
    arrays = generate("cvrp capacity=17 --size 6 min_loc=1e1 --count 3 env.generator_params.max_loc=20")
    assert arrays["locs"].shape == (3, 6, 2) and arrays["capacity"].tolist() == [17] * 3
    assert 10 <= arrays["locs"].min() < arrays["locs"].max() <= 20
    assert generate("jssp num_jobs=3 num_machines=2 --count 2")["proc_times"].shape == (2, 2, 6)


@pytest.mark.parametrize(
    ("name", "problem", "kind"), [("tsp10", "tsp", None), ("vrp20", "vrp", None), ("op_unif20", "op", "unif")]
)
def test_kools_sets_by_name(generate, name, problem, kind):
    generate(f"{name} --count 3")
    generate_dataset(
        "e.npz", problem=problem, data_distribution=kind, graph_sizes=int(name[-2:]), dataset_size=3
    )
    assert Path("d.npz").read_bytes() == Path("e.npz").read_bytes()


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("mdovrptw50", "mdovrptw50"),
        ("mtvrp:cvrp50", "cvrp50"),
        ("mtvrp --size 50 variant_preset=vrpb", "vrpb50"),
    ],
)
def test_routefinders_sets_by_name(generate, words, name):
    generate(words)
    torch.testing.assert_close(get_env("mtvrp").load_data("d.npz").to_dict(), mtvrp_set(name).to_dict())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("cvrp capacty=3", "'capacity'"),
        ("cvrp capacity", "KEY=VALUE"),
        ("cvrp capacity=3,4", "one value"),
        ("cvrp capacity=much", "capacity"),
        ("tsp --size 5 num_loc=6", "num_loc"),
        ("tsp20 --size 30", "fixed set"),
        ("knapsack50", "standard set"),
        ("mtvrp:ovrpt50", "'ovrptw'"),
        ("tsp --reference 0", "--reference"),
    ],
)
def test_bad_arguments_get_one_line(command, line, cause):
    status, _, error = command(f"generate {line} --count 2 --out d.npz")
    assert status == 2 and cause in error and error.count("\n") == 1 and not Path("d.npz").exists()


def test_references_are_short_tours_of_their_own_instances(generate):
    arrays = generate("tsp6 --count 5 --reference 0.01 --workers 2")
    tours = arrays["locs"][:, list(permutations(range(6)))]
    lengths = np.linalg.norm(tours - np.roll(tours, 1, 2), axis=-1).sum(-1)
    assert np.abs(lengths - arrays["reference_cost"][:, None]).min(1).max() < 1e-5
    # On a busy machine, the search may not get past its first tour.
    assert arrays["reference_cost"] == pytest.approx(lengths.min(1), rel=0.1)
    assert (generate("knapsack --size 9 --count 2 --reference 0.01", "e.npz")["reference_cost"] > 0).all()


def test_the_generic_search_gets_its_whole_time_whatever_the_workers():
    workers = [baselines.Baseline("search", get_env(name), 0, 1, 4).workers for name in ("tsp", "mcp")]
    assert workers == [4, 1]


def test_a_reference_of_zero_in_our_own_file_is_left_out_of_the_gap(command):
    instances = TSPEnv().generate(2, seed=0)
    TSPEnv.save_data(instances.set("reference_cost", torch.tensor([0.0, 2.0])), "d.npz")
    result = json.loads(command("eval d.npz --problem tsp --json")[1])
    assert result["gap"] == pytest.approx(100 * (result["costs"][1] / 2 - 1))


@pytest.mark.parametrize(("again", "searched"), [("", 3), ("--seed 1", 5), ("--reference 0.02", 5)])
def test_an_interrupted_search_goes_on_only_for_the_same_command(
    command, generate, monkeypatch, again, searched
):
    calls = []

    def solve(env, instances, *_, **__):
        calls.append(len(instances))
        if len(calls) == 4:
            raise KeyboardInterrupt
        return None, instances["locs"].sum((1, 2))

    monkeypatch.setattr(TSPEnv, "solve", solve)
    monkeypatch.setattr(baselines, "_BATCH_SECONDS", 0.01)
    line = "tsp6 --count 5 --reference 0.01 --workers 1"
    assert command(f"generate {line} --out d.npz")[0] == 130 and not Path("d.npz").exists()
    arrays = generate(f"{line} {again}")
    assert sum(calls[5:]) == searched  # The first call of each command only compiles.
    assert arrays["reference_cost"] == pytest.approx(arrays["locs"].sum((1, 2)))
    assert again or [path.name for path in Path().iterdir()] == ["d.npz"]
