"""Every method from the command line: it trains, `eval` takes its weights, and a new process acts alike."""

import json
import subprocess
import sys

import pytest
import torch

from rl4co_like import load_policy
from rl4co_like.cli.train import saving
from rl4co_like.envs import get_env

RECIPES = (
    "am am_critic a2c ppo pomo symnco polynet self_labeling self_labeling_jssp matnet l2d deepaco gfacs glop"
)
RECIPES += " lehd ptrnet ham mdam mvmoe l2d_ppo matnet_stages"
EXPERIMENTS = [*(f"quick/{name}" for name in RECIPES.split()), "improvement/quick_pdp"]
TINY = "model.batch_size=4 model.val_data_size=4 trainer.max_steps=2 +trainer.limit_val_batches=0 seed=1"
ACT = """
import torch
from rl4co_like import load_policy

def act(policy):
    torch.manual_seed(0)
    policy.env.set_seed(0)
    options = {"max_steps": 5} if policy.env_name == "pdp_ruin_repair" else {}
    td = policy.env.reset(policy.env.generate(3, seed=5))
    return policy.eval()(td, policy.env, "test", **options)["actions"].tolist()
"""


def test_each_methods_weights_give_the_same_actions_in_a_new_process(command, monkeypatch):
    names, trained, expected = {}, [], []
    exec(ACT, names)
    save = saving.save_policy
    monkeypatch.setattr(saving, "save_policy", lambda *given: (trained.append(given[0]), save(*given)))
    for index, experiment in enumerate(EXPERIMENTS):
        status, _, error = command(f"train experiment={experiment} {TINY} output_dir=run{index}")
        assert status == 0, (experiment, error)
        expected.append(names["act"](trained[-1]))
    script = f"{ACT}\nprint([act(load_policy(f'run{{index}}')) for index in range({len(EXPERIMENTS)})])"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert json.loads(result.stdout) == expected


def evaluate(command, problem, options=""):
    status, output, error = command(f"eval {problem}.npz --problem {problem} --json {options}")
    assert status == 0, error
    return torch.tensor(json.loads(output)["costs"])


@pytest.mark.parametrize(
    "options",
    [
        "--decode beam --beam-width 16",
        "--decode beam --time-limit 0.05",
        "--decode sampling --rounds 2 --augment 2",
        "--decode multistart --rounds 2",
        *(f"--decode {name} --rounds 2" for name in ("active_search", "eas_emb", "eas_lay")),
    ],
)
def test_searches_beat_greedy_decoding(command, options):
    command("generate cvrp --size 20 --count 4 --out cvrp.npz")
    assert evaluate(command, "cvrp", options).mean() < evaluate(command, "cvrp", "--time-limit 0").mean()


@pytest.mark.parametrize(
    ("problem", "words", "options"),
    [
        ("cvrptw", "", ""),
        ("op", "", "--decode sampling --samples 4"),
        ("mtsp", "++env.cost_type=sum", ""),
        ("tsp", "model=deepaco", "--rounds 2"),
        ("tsp_kopt", "", "--rounds 5"),
        ("tsp_kopt", "experiment=quick/neuopt", "--rounds 5"),
    ],
)
def test_eval_takes_other_problems_under_the_rules_of_their_training(command, problem, words, options):
    assert (
        command(f"train env={problem} {words} {TINY} env.generator_params.num_loc=8 output_dir=run")[0] == 0
    )
    command(f"generate {problem} --size 8 --count 3 --out {problem}.npz")
    costs, policy = evaluate(command, problem, f"--policy run {options}"), load_policy("run")
    assert costs.shape == (3,) and costs.isfinite().all()
    if not options:
        td = policy.env.reset(get_env(problem).load_data(f"{problem}.npz"))
        torch.testing.assert_close(costs, -policy(td, policy.env, "test")["reward"].float())


def test_a_budget_that_cannot_be_used_is_refused(command):
    command(f"train env=smtwtp {TINY} output_dir=run")
    command("generate smtwtp --size 5 --count 2 --out smtwtp.npz")
    status, _, error = command("eval smtwtp.npz --problem smtwtp --policy run --time-limit 1")
    assert status == 2 and "has no coordinates" in error and "sampling" in error
