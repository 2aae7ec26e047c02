"""What `eval` reports, and what it refuses."""

import json
import signal

import numpy as np
import pytest
import torch

from rl4co_like.comparison import progress
from rl4co_like.envs import OPEnv, RL4COEnvBase, TSPEnv
from rl4co_like.models import EdgeAttentionPolicy
from rl4co_like.models.policies.evaluation import refuse_ignored_keys
from rl4co_like.models.policies.weights import save_policy

LOCS = np.random.default_rng(0).random((9, 12, 2), dtype=np.float32)


@pytest.fixture
def run(command):
    """The JSON result for these arrays, with an untrained policy for `env`."""

    def run(env, options="", **arrays):
        torch.manual_seed(0)
        save_policy(EdgeAttentionPolicy(env=env, embed_dim=16, num_encoder_layers=1), "p.safetensors", env)
        np.savez("d.npz", **arrays)
        status, out, error = command(
            f"eval d.npz --problem {env.name} --policy p.safetensors --json {options}"
        )
        assert status == 0 and "penalty" not in error, error
        return json.loads(out)

    return run


def orienteering(count):
    return {key: value.numpy() for key, value in OPEnv().generate(count, seed=0).items()}


@pytest.mark.parametrize("cost", [0, np.inf, np.nan])
def test_a_reference_cost_that_gives_no_gap_is_refused(command, cost):
    np.savez("d.npz", locs=np.random.default_rng(0).random((2, 5, 2)), reference_cost=[1.0, cost])
    status, out, error = command("eval d.npz --problem tsp --json")
    assert (status, out) == (2, "") and "reference_cost" in error


@pytest.mark.parametrize("path", ["./mine.py", "mine.py", "problems/mine"])
def test_imports_takes_names_and_no_paths(command, path):
    status, _, error = command(f"eval d.npz --problem tsp --imports {path}")
    assert status == 2 and "no module's name" in error


@pytest.mark.parametrize("sign", [1, -1])
def test_costs_have_their_natural_sign_and_a_worse_result_a_positive_gap(run, sign):
    for env, arrays, ratio in ((TSPEnv(), {"locs": LOCS}, 1 / 1.2), (OPEnv(), orienteering(3), 1 / 0.8)):
        costs = np.array(run(env, "--decode multistart", **arrays)["costs"])
        assert (costs > 0).all()
        again = run(env, "--decode multistart", **arrays, reference_cost=sign * ratio * costs)
        assert again["gap"] == pytest.approx(20)


def test_references_of_other_instances_give_costs_and_no_gap(run):
    result = run(TSPEnv(), locs=LOCS, reference_cost=np.full(9, 5000.0))
    assert len(result["costs"]) == 9 and "gap" not in result and "reference_cost" in result["mismatch"]


def test_an_instance_costs_the_same_beside_one_in_other_units(run):
    beside = run(TSPEnv(), locs=np.concatenate([LOCS, 1500 * LOCS[:1]]))["costs"]
    assert beside[:-1] == pytest.approx(run(TSPEnv(), locs=LOCS)["costs"])


def test_a_beam_is_as_wide_behind_an_instance_with_few_starts(run):
    arrays = orienteering(4)
    arrays["max_length"][0] = 0.01
    behind = run(OPEnv(), "--decode beam", **arrays)["costs"][1:]
    rest = {key: value[1:] for key, value in arrays.items()}
    assert behind == pytest.approx(run(OPEnv(), "--decode beam", **rest)["costs"])


@pytest.mark.parametrize("key", ["time_windows", "demand", "service_time", "max_length", "deadline"])
def test_rules_that_the_env_would_ignore_are_refused(command, key):
    np.savez("d.npz", locs=LOCS, reference_cost=np.ones(9), **{key: np.ones((9, 12))})
    status, out, error = command("eval d.npz --problem tsp")
    assert (status, out) == (2, "") and key in error


def test_keys_that_an_env_reads_undeclared_or_that_change_no_rule_pass(run):
    class Tolled(TSPEnv):
        name = "tolled_for_eval"

        def _get_reward(self, td, actions):
            return super()._get_reward(td, actions) - td.get("toll_penalty", torch.zeros(len(td), 1)).sum(-1)

    plain = run(Tolled(), locs=LOCS, ids=np.arange(9), reference_times=np.ones(9))["mean_cost"]
    assert run(Tolled(), locs=LOCS, toll_penalty=np.ones((9, 2)))["mean_cost"] == pytest.approx(plain + 2)


def test_an_env_without_a_generator_may_read_any_key():
    class Bare(RL4COEnvBase):
        name = "bare_for_eval"

    instances = TSPEnv().generate(2).set("deadline", torch.ones(2, 20))
    assert refuse_ignored_keys(Bare(), instances, "d.npz") == []


@pytest.mark.parametrize("options", ["--memory 16", "--decode eas_lay", "--decode active_search --augment 8"])
def test_an_instance_beyond_the_memory_budget_is_refused_at_once(command, options):
    np.savez("d.npz", locs=np.random.default_rng(0).random((1, 1000, 2)))
    status, out, error = command(f"eval d.npz --problem tsp {options}")
    assert (status, out) == (2, "") and "--memory" in error


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("options", ["--memory 1", "--decode sampling --samples 2 --rounds 1"])
def test_an_interrupted_run_reports_what_it_finished(command, monkeypatch, request, number, options):
    # A shell starts background jobs with SIGINT ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    np.savez("d.npz", locs=LOCS)
    line = f"eval d.npz --problem tsp --json {options}"
    whole, encode, calls = json.loads(command(line)[1]), EdgeAttentionPolicy.encode, []

    def interrupt(policy, td):
        calls.append(len(td))
        if len(calls) == 2:
            signal.raise_signal(number)
        return encode(policy, td)

    monkeypatch.setattr(EdgeAttentionPolicy, "encode", interrupt)
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    status, out, error = command(line)
    assert status == 130 and json.loads(out)["interrupted"]
    assert json.loads(out)["costs"] == whole["costs"][: calls[0]]
    assert f"{100 * calls[0] / 9:.0f}%" in error
