"""`compare` on real sweeps, held to separate `eval` runs."""

import csv
import json
import shutil
import sys
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
import pytest
import torch

from rl4co_like import compare
from rl4co_like.cli import main
from rl4co_like.comparison import Decoding
from rl4co_like.envs import get_env
from rl4co_like.envs.common.base import ENV_REGISTRY
from rl4co_like.errors import InputError
from rl4co_like.models import EdgeAttentionPolicy
from rl4co_like.models.policies.weights import save_policy

TINY = (
    "env.generator_params.num_loc=8 model.batch_size=4 model.train_data_size=8 model.val_data_size=4 "
    "model.policy_kwargs.num_encoder_layers=1 +model.log_pictures=false"
)
MINE = """
from torch import nn
from rl4co_like.envs import TSPEnv

class DoubledEnv(TSPEnv):
    name = "doubled_for_compare"

    def _get_reward(self, td, actions):
        return 2 * super()._get_reward(td, actions)

class Embedding(nn.Linear):
    def forward(self, td):
        return super().forward(td["locs"])
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(sys, "argv", ["rl4co-like"])
        sweep = "-m model.optimizer_kwargs.lr=1e-4,1e-2 seed=1,2 trainer.max_steps=4 output_dir=sweep"
        assert main(f"train {TINY} {sweep}".split()) == 0
        assert main("generate tsp8 --count 12 --reference 0.002 --out a.npz".split()) == 0  # noqa: SIM905
        assert main("generate tsp --size 11 --count 5 --out b.npz".split()) == 0  # noqa: SIM905
    return folder


@pytest.fixture(autouse=True)
def files(trained, tmp_path, monkeypatch):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RL4CO_LIKE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def rows(command):
    def rows(line):
        status, out, error = command(f"compare {line} --json")
        assert status == 0, error
        return [json.loads(each) for each in out.splitlines()]

    return rows


def test_the_figures_equal_those_of_separate_evals(command, rows):
    flags = {"greedy": "greedy", "sampling:samples=3,augment=2": "sampling --samples 3 --augment 2"}
    found = rows(f"a.npz b.npz --problem tsp --policy sweep tsp --seed 5 --decode {' '.join(flags)}")
    runs = {"lr=0.0001": ["sweep/0", "sweep/1"], "lr=0.01": ["sweep/2", "sweep/3"], "tsp": ["tsp"]}
    assert len(found) == 12
    for row in found:
        line = f"eval {row['dataset']} --problem tsp --json --seed 5 --decode {flags[row['decode']]} --policy"
        evals = [json.loads(command(f"{line} {run}")[1]) for run in runs[row["method"].split()[0]]]
        means = [each["mean_cost"] for each in evals]
        assert row["seeds"] == len(means) and row["seconds"] > 0
        assert row["mean_cost"] == pytest.approx(fmean(means), rel=1e-12)
        assert row["std"] == pytest.approx(stdev(means) if len(means) > 1 else 0, abs=1e-12)
        assert ("gap" in row) == (row["dataset"] == "a.npz")
        assert row.get("gap", 0) == pytest.approx(fmean(each.get("gap", 0) for each in evals), abs=1e-9)


@pytest.mark.parametrize("problem", ["tsp", "knapsack"])
def test_baselines_rank_in_the_direction_of_the_objective(problem):
    env = get_env(problem, seed=0)
    env.save_data(instances := env.generate(12), "d.npz")
    state = torch.get_rng_state()
    random, rule, search = compare(
        "d.npz", problem, baselines=["random", "rule", "search"], search_seconds=0.01
    ).rows
    start = env.reset(instances)
    assert rule.costs[0] == pytest.approx(env.get_reward(start, env.greedy_solution(start)).abs().numpy())
    assert (random.mean_cost < rule.mean_cost <= search.mean_cost) == env.maximise
    assert search.best and not random.best and random.p_value < 1e-3
    assert torch.get_rng_state().equal(state)


def test_outputs_and_curves(command):
    line = (
        "compare a.npz --problem tsp --policy Ours=sweep --baseline rule --out t.md t.tex t.csv --plot c.png"
    )
    for _ in range(2):
        status, out, error = command(line)
        assert status == 0 and "Ours lr=0.01" in out and "[3/3]" in error
    result = compare("a.npz", "tsp", "sweep")
    with Path("t.csv").open() as stream:
        costs = [float(row["mean_cost"]) for row in csv.DictReader(stream)]
    assert costs[1:] == [row.mean_cost for row in result.rows]
    assert all(f"{cost:.4f}" in Path(name).read_text() for cost in costs for name in ("t.md", "t.tex"))

    logged = []
    for run in (2, 3):
        with Path(f"sweep/{run}/metrics.csv").open() as stream:
            logged.append(
                [-float(row["val/max_reward"]) for row in csv.DictReader(stream) if row["val/reward"]]
            )
    by_time, by_steps = result.plot().axes
    assert by_steps.lines[1].get_xdata().tolist() == [2, 4]
    assert by_steps.lines[1].get_ydata() == pytest.approx(np.mean(logged, 0)[:2])
    assert by_time.lines[1].get_ydata() == pytest.approx(by_steps.lines[1].get_ydata())
    assert all(0 < a.seconds < b.seconds for a, b in result.curves["lr=0.01"])


def test_the_clock_goes_on_in_a_resumed_run(command):
    assert command("train ckpt_path=sweep/0/last.ckpt trainer.max_steps=6")[0] == 0
    result = compare("b.npz", "tsp", ["sweep/0", "sweep/1"])
    assert [row.method for row in result.rows] == ["max_steps=6", "max_steps=4"]
    steps, seconds, _ = zip(*result.curves["max_steps=6"][0], strict=True)
    assert steps == (2, 4, 6) and list(seconds) == sorted(seconds)


def test_a_run_without_a_clock_is_drawn_against_steps():
    path = Path("sweep/0/metrics.csv")
    path.write_text(path.read_text().replace("train/elapsed_seconds", "train/other") + "3,4")
    (ax,) = compare("b.npz", "tsp", "sweep/0").plot().axes
    assert ax.lines[0].get_xdata().tolist() == [2, 4]


def test_a_seed_that_was_stopped_is_pointed_out_and_linked_runs_are_found():
    path = Path("sweep/1/metrics.csv")
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[:3]))
    Path("chosen").mkdir()
    for run in "01":
        Path("chosen", run).symlink_to(f"../sweep/{run}")
    with pytest.warns(UserWarning, match="chosen/1 ends at step 2"):
        assert compare("b.npz", "tsp", "chosen").rows[0].seeds == 2
    path.write_text(lines[0])
    with pytest.warns(UserWarning, match="sweep/1 has logged no validation"):
        compare("b.npz", "tsp", "sweep/1")


def test_lone_files_join_only_under_one_name_and_copies_count_once(rows):
    for run in (0, 1):
        shutil.copy(f"sweep/{run}/policy.safetensors", f"x={run}.safetensors")
    shutil.copytree("sweep/0", "sweep/copy")
    lone = "x=0.safetensors x=1.safetensors a=b=x=0.safetensors a=b=x=1.safetensors"
    found = rows(f"b.npz --problem tsp --policy {lone} all=sweep all=sweep/1")
    assert [(row["method"], row["seeds"]) for row in found] == [
        ("x=0.safetensors", 1),
        ("x=1.safetensors", 1),
        ("a=b", 2),
        ("all lr=0.0001", 2),
        ("all lr=0.01", 2),
    ]


@pytest.mark.parametrize(("change", "measured"), [(None, 2), ("weights", 3), ("data", 4), ("seed", 4)])
def test_an_interrupted_comparison_goes_on_and_reuses_nothing_stale(
    command, rows, monkeypatch, change, measured
):
    run, calls = Decoding.run, []

    def interrupt(self, *arguments, **options):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        run(self, *arguments, **options)

    monkeypatch.setattr(Decoding, "run", interrupt)
    monkeypatch.setattr(Decoding, "warm_up", lambda *_, **__: None)
    line = "b.npz --problem tsp --policy sweep --decode sampling --samples 2"
    assert command(f"compare {line}")[:2] == (130, "")
    if change == "weights":
        shutil.copy("sweep/3/policy.safetensors", "sweep/0")
    elif change == "data":
        command("generate tsp --size 11 --count 5 --seed 1 --out b.npz")
    line += " --seed 1" * (change == "seed")
    resumed = rows(line)
    assert len(calls) == 3 + measured
    assert [row["mean_cost"] for row in resumed] == [row["mean_cost"] for row in rows(line)]
    assert len(calls) == 3 + measured + 4


def test_an_unwritable_cache_loses_no_result(monkeypatch):
    monkeypatch.setenv("RL4CO_LIKE_CACHE", "a.npz")
    with pytest.warns(UserWarning, match="cannot write"):
        assert compare("b.npz", "tsp", "tsp").rows[0].mean_cost > 0


def test_an_own_env_and_embedding_need_only_imports(command, rows, request):
    Path("mine_for_compare.py").write_text(MINE)
    request.addfinalizer(lambda: ENV_REGISTRY.entries.pop("doubled_for_compare"))
    part = "{_target_:mine_for_compare.Embedding,in_features:2,out_features:128}"
    line = "imports=[mine_for_compare] env=doubled_for_compare model=pomo"
    line += f" +model.policy_kwargs.init_embedding={part} ++model.policy_kwargs.num_encoder_layers=1"
    tiny = "model.batch_size=2 model.val_data_size=2 trainer.max_steps=1 +model.log_pictures=false"
    status, _, error = command(f"train {line} {tiny} output_dir=own")
    assert status == 0, error
    line = "b.npz --problem doubled_for_compare --policy own"
    status, _, error = command(f"compare {line}")
    assert status == 2 and "--imports mine_for_compare" in error
    rule, own = rows(f"{line} --imports mine_for_compare --baseline rule")
    assert rule["mean_cost"] == pytest.approx(2 * rows("b.npz --problem tsp --baseline rule")[0]["mean_cost"])
    alone = json.loads(command(f"eval {line} --imports mine_for_compare --json")[1])
    assert own["mean_cost"] == pytest.approx(alone["mean_cost"], rel=1e-12)

    config = Path("own/config.yaml")
    config.write_text(config.read_text().replace("mine_for_compare.Embedding", "mine_for_compare.nn"))
    assert command(f"compare {line} --imports mine_for_compare")[0] == 2


def test_runs_with_different_objectives_are_refused():
    for kind in ("minmax", "sum"):
        env = get_env("mtsp", cost_type=kind)
        save_policy(EdgeAttentionPolicy(env=env, num_encoder_layers=1), f"{kind}.safetensors", env)
    env.save_data(env.generate(4, seed=0), "d.npz")
    with pytest.raises(InputError, match="objectives"):
        compare("d.npz", "mtsp", ["minmax.safetensors", "sum.safetensors"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "--policy"),
        ("--policy nowhere", "nowhere"),
        ("--policy cvrp", "for cvrp"),
        ("--policy name=", "name="),
        ("--baseline rules", "'rule'"),
        ("--baseline search --search-seconds 0", "seconds"),
        ("--policy tsp --decode sample", "'sampling'"),
        ("--policy tsp --decode sampling:sample=2", "'samples'"),
        ("--policy tsp --decode sampling:samples=many", "number"),
        ("--policy tsp --samples 2", "--samples"),
        ("--policy tsp --plot c.png", "metrics.csv"),
        ("--policy tsp --out t.txt", ".tex"),
        ("--policy sweep --out sweep/0/metrics.csv", "--force"),
    ],
)
def test_bad_input_is_refused_before_any_work(command, line, cause):
    status, out, error = command(f"compare a.npz --problem tsp {line}")
    assert (status, out) == (2, "") and cause in error and error.count("\n") == 1


def test_eval_points_from_a_sweep_to_compare(command):
    status, _, error = command("eval a.npz --problem tsp --policy sweep")
    assert status == 2 and "sweep/0" in error and "compare" in error


def test_a_foreign_config_beside_weights_is_passed_over():
    Path("sweep/0/config.yaml").write_text("a: &a [1]\nb: *a")
    assert [row.seeds for row in compare("b.npz", "tsp", ["sweep/0", "sweep/1"]).rows] == [1, 1]
