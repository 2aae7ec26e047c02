"""Every later release opens the files in `files/`, whole, and gets what was recorded beside them."""

import json
import runpy
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from tensordict import TensorDict

from rl4co_like import load_policy
from rl4co_like.cli import main
from rl4co_like.envs import CVRPEnv, get_env
from rl4co_like.episodes import EpisodeStore
from rl4co_like.errors import InputError
from rl4co_like.formats import read_instance, read_solution
from rl4co_like.models import POMO
from rl4co_like.solving import verify

FILES = Path(__file__).parent / "files"
EXAMPLES = Path(__file__).parents[2] / "data/examples"


def every(*kinds):
    paths = [path for kind in kinds for path in sorted(FILES.glob(f"{kind}-*")) if path.suffix != ".record"]
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


@pytest.fixture
def record(path):
    return json.loads(path.with_suffix(".record").read_text())


def assert_greedy_solutions(policy, record):
    instances = TensorDict({key: torch.tensor(value) for key, value in record["instances"].items()}, [2])
    out = policy.eval()(policy.env.reset(instances), decode_type="greedy")
    assert policy.env_name == record["env"] and out["actions"].tolist() == record["actions"]
    for key in ("reward", "log_likelihood"):
        assert out[key].tolist() == pytest.approx(record[key], abs=1e-4)


def test_each_format_has_a_file_of_its_current_version():
    for name in runpy.run_path(str(FILES.parent / "write_files.py"))["WRITERS"]:
        assert (FILES / name).is_file(), "run tests/stored/write_files.py"


@every("dataset")
def test_datasets(path, record):
    instances = get_env(record["env"]).load_data(path)
    assert {key: value.tolist() for key, value in instances.items()} == record["instances"]


@every("weights", "checkpoint")
def test_policies(path, record):
    assert_greedy_solutions(load_policy(path), record)


@every("checkpoint")
def test_checkpoints_rebuild_their_model_and_resume(path, record, tmp_path, monkeypatch):
    assert_greedy_solutions(POMO.load_from_checkpoint(path).policy, record)
    monkeypatch.setattr(sys, "argv", ["rl4co-like"])
    shutil.copy(path, resumed := tmp_path / "last.ckpt")
    steps = record["steps"] + 2
    assert main(["train", f"ckpt_path='{resumed}'", f"trainer.max_steps={steps}"]) == 0
    after = torch.load(resumed, weights_only=True)
    # An optimiser that had started anew would have counted two steps.
    counted = {int(state["step"]) for state in after["optimizer_states"][0]["state"].values()}
    assert after["global_step"] == steps and counted == {steps}


@every("episodes")
def test_episodes(path, record):
    env = get_env(record["env"])
    store = EpisodeStore.load(path, env)
    starts, actions = store.solutions()
    assert len(store) == record["transitions"] and actions.tolist() == record["actions"]
    assert env.get_reward(starts, actions).tolist() == pytest.approx(record["reward"])
    assert store.episodes()[:]["next", "reward"].sum((1, 2)).tolist() == pytest.approx(record["reward"])


@every("solution")
def test_solutions(path, record):
    instance = read_instance(EXAMPLES / record["example"])
    solution = read_solution(path, instance).solution
    verdict = verify(instance, solution)
    assert solution == record["solution"] and verdict.feasible and verdict.cost == record["cost"]


def newer_dataset(path):
    with zipfile.ZipFile(path, "a") as archive:
        assert archive.comment == b"rl4co-like dataset format 1"
        archive.comment = b"rl4co-like dataset format 9"


def newer_weights(path):
    path.write_bytes(path.read_bytes().replace(rb"\"version\": 1", rb"\"version\": 9"))


def newer_checkpoint(path):
    torch.save(torch.load(path, weights_only=True) | {"rl4co_like": {"version": 9}}, path)


def newer_episodes(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("header.json", '{"format": "rl4co-like episodes", "version": 9}')


@pytest.mark.parametrize(
    ("name", "make_newer", "load"),
    [
        ("dataset-1.npz", newer_dataset, CVRPEnv.load_data),
        ("weights-1.safetensors", newer_weights, load_policy),
        ("checkpoint-1.ckpt", newer_checkpoint, POMO.load_from_checkpoint),
        ("episodes-1.episodes", newer_episodes, lambda path: EpisodeStore.load(path, CVRPEnv())),
    ],
)
def test_a_newer_version_is_refused(name, make_newer, load, tmp_path):
    make_newer(path := Path(shutil.copy(FILES / name, tmp_path)))
    with pytest.raises(InputError, match=rf"{name}: format version 9 is newer than version \d; upgrade"):
        load(path)
