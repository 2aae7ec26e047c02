"""Arrays of instances, for every env: in an npz file, and in memory."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from tensordict import TensorDict

from rl4co_like.envs import ConstructiveEnv, get_env
from rl4co_like.errors import InputError
from rl4co_like.models import AttentionModelPolicy, ImprovementPolicy, NDSPolicy
from rl4co_like.models.policies.weights import save_policy

TINY = {"embed_dim": 16, "num_heads": 2, "num_encoder_layers": 1, "feedforward_hidden": 16}
COORDINATES = ("locs", "depot")
# The entry that is loaded into a vehicle or a bin. Elsewhere a large one is split or left out.
LOADS = dict.fromkeys(("cvrp", "cvrpmvc", "cvrptw", "hfvrp", "pcvrptw", "pdptw"), "demand") | {
    "mtvrp": "demand_linehaul"
}
LOADS |= {"bin_packing": "weights"}
PAID_WITHOUT_TRAVEL = ("op", "pctsp", "spctsp", "pcvrptw", "hfvrp")


def arrays_of(env, count=2):
    env.save_data(env.generate(count, seed=0), "good.npz")
    with np.load("good.npz") as file:
        return dict(file)


def largest(arrays):
    return max((key for key in arrays if key != "orig_distances"), key=lambda key: arrays[key].size)


def with_last(arrays, key, value):
    """The last instance's last entry replaced."""
    changed = arrays[key].astype(np.float64)
    changed[(-1,) * min(2, changed.ndim)] = value
    return arrays | {key: changed}


# Each fault gives, for good arrays, the bad ones and the cause: none where it cannot touch the env.


def missing_key(env, arrays):
    key = "locs" if "locs" in arrays else largest(arrays)
    yield (
        {name: value for name, value in arrays.items() if name != key} | {"other": arrays[key]},
        f"missing key '{key}'",
    )


def fewer_instances(env, arrays):
    yield (
        arrays | {"reference_cost": np.ones(3)},
        "disagree on the number of instances.*'reference_cost' has 3",
    )


def fewer_nodes(env, arrays):
    for key, value in arrays.items():
        lengths = [size for name, other in arrays.items() if name != key for size in other.shape[1:]]
        for axis in range(1, value.ndim):
            is_shared = value.shape[axis] in lengths or value.shape[1:] == (6, 6)
            # With a job or a machine less, these are other valid instances.
            is_free = (env.name, key, axis) in {("ffsp", "run_time", 1), ("jssp", "proc_times", 1)}
            if value.shape[axis] >= 6 and is_shared and not is_free:
                yield arrays | {key: np.delete(value, -1, axis)}, "'.*' (has shape|lies beyond)"


def pickled_array(env, arrays):
    yield arrays | {largest(arrays): arrays[largest(arrays)].astype(object)}, "pickle"


def not_finite(env, arrays):
    for key, value in arrays.items():
        if value.dtype != bool and key != "capacity_original":
            yield with_last(arrays, key, np.nan), f"'{key}'"
        if key in COORDINATES:
            for infinity in (np.inf, -np.inf):
                yield with_last(arrays, key, infinity), f"'{key}' is NaN or infinite in instance 1"
            yield with_last(arrays, key, 1e30), rf"'{key}' is beyond 1e\+15 in instance 1"


def count_beyond_int64(env, arrays):
    if env.name == "ffsp":
        yield with_last(arrays, "run_time", 2**62), "'run_time' adds up to more than the clock can count"
    if key := {"mtsp": "num_agents", "mdcpdp": "capacity"}.get(env.name):
        yield with_last(arrays, key, 1e30), rf"'{key}' is above 1e\+15"


def demand_above_capacity(env, arrays):
    if env.name in LOADS:
        yield with_last(arrays, LOADS[env.name], 1000), "capacity.* in instance 1"


def unreachable_window(env, arrays):
    if "time_windows" in arrays and "penalty" not in arrays:  # An optional customer may be out of reach.
        yield with_last(arrays, "time_windows", [0, 1e-4]), "(window|reach).* in instance 1"


def no_nodes(env, arrays):
    def emptied(value):
        return value[(slice(None), *(slice(0 if size >= 6 else None) for size in value.shape[1:]))]

    yield {key: emptied(value) for key, value in arrays.items()}, "no nodes"


IN_MEMORY_TOO = (missing_key, fewer_nodes, not_finite, demand_above_capacity, unreachable_window, no_nodes)
FAULTS = (*IN_MEMORY_TOO, fewer_instances, pickled_array)


def test_bad_arrays(env, refused):
    arrays = arrays_of(env)
    ways = (lambda: env.load_data("bad.npz"), f"eval bad.npz --problem {env.name}")
    for fault in (*FAULTS, count_beyond_int64):
        for index, (bad, cause) in enumerate(fault(env, arrays)):
            np.savez("bad.npz", **bad)
            # The command loads by the same method, so one case of each fault shows that it reports them.
            refused(rf"bad\.npz: .*{cause}", *(ways[:1] if index else ways))
    content = Path("good.npz").read_bytes()
    for length in (0, 100, len(content) // 2, len(content) - 40):
        Path("bad.npz").write_bytes(content[:length])
        refused(r"bad\.npz: .*truncated", *ways)


def test_bad_tensors(env, refused):
    arrays = {key: value.numpy() for key, value in env.generate(2, seed=0).items()}
    for fault in IN_MEMORY_TOO:
        for bad, cause in fault(env, arrays):
            refused(cause, lambda bad=bad: env.reset(TensorDict(bad, [2])))


@pytest.mark.parametrize("fault", [missing_key, unreachable_window, pickled_array])
def test_a_bad_validation_file_stops_training_before_it_starts(fault, refused):
    env = get_env("cvrptw", generator_params={"num_loc": 6})
    bad, cause = next(fault(env, arrays_of(env)))
    np.savez("bad.npz", **bad)
    line = "train env=cvrptw ++env.data_dir=. ++env.val_file=bad.npz output_dir=run"
    refused(rf"bad\.npz: .*{cause}", lambda: env.dataset(phase="val", filename="bad.npz"), line)
    assert not Path("run").exists()


# What simply works.


@pytest.fixture
def costs(env, command):
    """The checked costs of some arrays from the command line, after the same file has worked from Python."""
    is_constructive = isinstance(env, ConstructiveEnv)
    torch.manual_seed(0)
    kind = AttentionModelPolicy if is_constructive else ImprovementPolicy
    policy = NDSPolicy(env) if getattr(env, "has_routes", False) else kind(env=env, **TINY)
    save_policy(policy, "tiny.safetensors", env)

    def run(arrays):
        np.savez("set.npz", **arrays)
        start = env.reset(env.load_data("set.npz"))
        if is_constructive:
            assert env.get_reward(start, env.greedy_solution(start)).isfinite().all()
        line = f"eval set.npz --problem {env.name} --policy tiny.safetensors --json"
        status, out, error = command(line + " --rounds 2" * (not is_constructive))
        assert status == 0, error
        found = json.loads(out)["costs"]
        assert np.isfinite(found).all() and len(found) == len(start)
        return found

    return run


def converted(arrays, dtype):
    return {key: value if value.dtype == bool else value.astype(dtype) for key, value in arrays.items()}


def test_float64_and_integer_arrays_give_the_same_costs(env, costs):
    arrays = arrays_of(env)
    whole = {
        key: value if value.dtype.kind != "f" else value.round() if key in COORDINATES else np.ceil(value)
        for key, value in arrays.items()
    }
    if "time_windows" in whole:
        whole["time_windows"][:] = [0, 10_000]
    if "distance_limit" in whole:
        whole["distance_limit"][:] = 100
    expected = costs(converted(whole, np.float64))
    for dtype in (np.int32, np.uint16):
        assert costs(converted(whole, dtype)) == pytest.approx(expected, rel=1e-4), dtype


def test_one_two_or_three_nodes_in_a_batch_of_one(env, costs):
    for size in (1, 2, 3):
        costs(arrays_of(get_env(env.name, generator_params=env.size_arguments(size)), count=1))


def test_all_points_equal(env, costs):
    arrays = arrays_of(env)
    lengths = [key for key in ("orig_distances", "cost_matrix") if key in arrays]
    changed = {key: np.full_like(arrays[key], 0.5) for key in COORDINATES if key in arrays}
    changed |= {key: np.zeros_like(arrays[key]) for key in lengths}
    if changed:
        found = costs(arrays | changed)
        assert found == [0, 0] or env.name in PAID_WITHOUT_TRAVEL


def test_each_key_is_needed_by_name_or_not_at_all(env):
    arrays = arrays_of(env) | {"other": np.ones(2)}
    for key in arrays:
        np.savez("set.npz", **{name: value for name, value in arrays.items() if name != key})
        try:
            instances = env.load_data("set.npz")
        except InputError as error:
            assert key in str(error)
        else:
            assert len(env.reset(instances)) == 2
