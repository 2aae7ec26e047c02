"""The on-disk format of TSP and CVRP instances, and the command that writes the standard sets."""

from argparse import ArgumentParser

import numpy as np
import pytest
import torch

from rl4co_like.cli import generate
from rl4co_like.envs import CVRPEnv, TSPEnv
from rl4co_like.errors import InputError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "set.npz"


def arrays(path):
    with np.load(path) as file:
        return dict(file)


def assert_identical(actual, expected):
    torch.testing.assert_close(dict(actual), dict(expected), rtol=0, atol=0)


def run_generate(path, *words):
    parser = ArgumentParser()
    generate.add_arguments(parser)
    assert generate.run(parser.parse_args([*map(str, words), "--out", str(path)])) == 0
    return arrays(path)


def test_a_round_trip_keeps_extra_keys(env, path):
    instances = env.generate(4).set("reference_cost", torch.rand(4, dtype=torch.float64))
    type(env).save_data(instances, path)
    assert_identical(type(env).load_data(path), instances)
    assert_identical(env.load_data(path, batch_size=[3]), instances[:3])
    with pytest.raises(InputError, match="5 instances are asked for, but it holds 4"):
        env.load_data(path, 5)


def test_saving_a_state_saves_its_instances(env, play, path):
    start = env.reset(batch_size=3)
    env.save_data(play(env, start)[0], path)
    assert "action_mask" not in arrays(path)
    assert_identical(env.reset(env.load_data(path)), start)


@pytest.mark.parametrize(
    "parameters",
    [{"capacity": [20, 200]}, {"capacity": 10**9 + 7, "max_demand": 10**8}, {"vehicle_capacity": 0.7}],
)
def test_demands_are_whole_on_disk(path, parameters):
    instances = CVRPEnv(generator_params=parameters).generate(6, seed=0)
    CVRPEnv.save_data(instances, path)
    stored = arrays(path)
    assert stored["capacity"].shape == (6,)
    assert (stored["demand"] % 1 == 0).all()
    assert_identical(CVRPEnv.load_data(path), instances)


@pytest.mark.parametrize("dropped", [(), ("capacity",)])
def test_fractional_demands_survive(path, dropped):
    instances = CVRPEnv().generate(6, seed=0).set("demand", torch.rand(6, 20) / 50).exclude(*dropped)
    CVRPEnv.save_data(instances, path)
    assert_identical(CVRPEnv.load_data(path), instances)


@pytest.mark.parametrize(("env_class", "file"), [(TSPEnv, "file_tsp20"), (CVRPEnv, "file_vrp20")])
def test_rl4cos_files_load_and_save_unchanged(shared, path, env_class, file):
    original = shared / f"reference/rl4co/{file}.npz"
    env_class.save_data(env_class.load_data(original), path)
    assert_identical(arrays(path), arrays(original))


def test_rl4cos_generator_output_is_not_divided_again(shared):
    file = shared / "reference/rl4co/cvrp.npz"
    assert CVRPEnv.load_data(file)["demand"].equal(torch.from_numpy(arrays(file)["demand"]))


def test_integer_arrays_load_as_float32(path):
    np.savez(path, depot=[[0, 0]], locs=[[[3.0, 4.0]]], demand=np.uint16([[2]]), capacity=[8])
    loaded = CVRPEnv.load_data(path)
    assert {value.dtype for value in loaded.values()} == {torch.float32}
    assert loaded["demand"].item() == 0.25


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"demand": None}, "missing key 'demand'"),
        ({"demand": [[10**9 + 1]], "capacity": [10**9]}, "above the capacity"),
        ({"locs": [[[1e300, 0]]]}, "'locs' is beyond 1e"),
        ({"capacity": [0]}, "'capacity' is not above 0"),
    ],
)
def test_bad_files_are_named(path, change, message):
    entries = {"depot": [[0, 0]], "locs": [[[3, 4]]], "demand": [[2]], "capacity": [8]} | change
    np.savez(path, **{key: value for key, value in entries.items() if value is not None})
    with pytest.raises(InputError, match=rf"set\.npz: .*{message}"):
        CVRPEnv.load_data(path)


def test_generate_gives_the_standard_set(path):
    stored = run_generate(path, "cvrp", "--size", 20)
    assert stored["depot"][0] == pytest.approx([0.19151945, 0.62210877])
    assert stored["locs"][0, 0] == pytest.approx([0.55426939, 0.18097824])
    assert stored["demand"].sum(dtype=np.int64) == 999780


@pytest.mark.parametrize("size", [50, 100])
def test_a_smaller_count_gives_the_first_instances(name, shared, path, size):
    expected = arrays(shared / f"reference/uniform/{name}{size}.npz")
    count = len(expected.pop("reference_cost"))
    assert_identical(run_generate(path, name, "--size", size, "--count", count, "--seed", 1234), expected)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("tps --size 5", "did you mean 'tsp'"),
        ("tsp --size 0", "--size must be"),
        ("tsp --size 5 --count -1", "--count must be"),
        ("tsp --size 5 --seed -1", "--seed must be"),
    ],
)
def test_generate_refuses_bad_arguments(path, words, message):
    with pytest.raises(InputError, match=message):
        run_generate(path, *words.split())
    assert not path.exists()
