"""Signals, crashes, full disks, rival runs and foreign checkpoints cost `train` no result."""

import csv
import errno
import os
import resource
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
import torch

from rl4co_like import load_policy
from rl4co_like.cli.train.metrics_file import MetricsFile
from rl4co_like.cli.train.overrides import OVERRIDES_KEY
from rl4co_like.errors import InputError
from rl4co_like.models import RL4COLitModule
from rl4co_like.models.training.muon import Muon

TINY = (
    "train seed=1 env.generator_params.num_loc=6 model.batch_size=4 model.train_data_size=12 "
    "model.val_data_size=4 ++model.log_pictures=false trainer.accelerator=cpu trainer.log_every_n_steps=2"
)
RUN = f"{TINY} model.policy_kwargs.num_encoder_layers=1 trainer.max_steps=8"
RESUME = "train ckpt_path=a/last.ckpt"


class Crash(Exception):
    """Like a kill, it gives the run no chance to save."""


def crash():
    raise Crash


@contextmanager
def during(owner, method, call, action):
    """Run `action` within this call of the method, counted from 1."""
    original, calls = getattr(owner, method), []

    def spy(*arguments):
        calls.append(None)
        if len(calls) == call:
            action()
        return original(*arguments)

    with patch.object(owner, method, spy):
        yield


@pytest.fixture
def interruptible():
    """A job in the background inherits an ignored SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def rows(folder):
    with Path(folder, "metrics.csv").open(newline="") as stream:
        return list(csv.DictReader(stream))


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def saved_step():
    return torch.load("a/last.ckpt")["global_step"]


def outcome(folder):
    weights = [load_policy(f"{folder}/{file}").state_dict() for file in ("policy.safetensors", "last.ckpt")]
    return weights, [
        row | {"train/instances_per_second": "", "train/elapsed_seconds": ""} for row in rows(folder)
    ]


UNINTERRUPTED = {}


def assert_resumes_exactly(command, line=RUN):
    if line not in UNINTERRUPTED:
        assert command(f"{line} output_dir=whole")[0] == 0
        UNINTERRUPTED[line] = outcome("whole")
    assert command(RESUME)[0] == 0
    weights, metrics = zip(outcome("a"), UNINTERRUPTED[line], strict=True)
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert metrics[0] == metrics[1]
    assert names("a") == ["config.yaml", "last.ckpt", "metrics.csv", "policy.safetensors"]


@pytest.mark.parametrize(
    ("number", "moment", "step"),
    [
        (signal.SIGINT, (Muon, "_step_others", 5), 5),
        (signal.SIGTERM, (Muon, "_step_others", 6), 6),
        (signal.SIGTERM, (RL4COLitModule, "validation_step", 1), 3),
    ],
    ids=["Ctrl-C in the optimiser", "SIGTERM before validation", "SIGTERM in validation"],
)
def test_a_signal_lets_the_step_finish_and_saves(number, moment, step, command, interruptible):
    with during(*moment, lambda: signal.raise_signal(number)):
        status, out, _ = command(f"{RUN} output_dir=a")
    assert (status, saved_step()) == (128 + number, step) and "Resume with ckpt_path=a/last.ckpt" in out
    assert_resumes_exactly(command)


def test_a_second_ctrl_c_does_not_wait_and_saves_no_half_step(command, interruptible):
    with during(Muon, "_step_others", 5, lambda: [signal.raise_signal(signal.SIGINT) for _ in range(2)]):
        assert (command(f"{RUN} output_dir=a")[0], saved_step()) == (130, 3)


@pytest.mark.parametrize(("seconds", "call", "step"), [(100, 3, 0), (100, 6, 3), (0, 6, 5)])
def test_a_crash_costs_at_most_checkpoint_seconds(seconds, call, step, command):
    with during(Muon, "_step_others", call, crash), pytest.raises(Crash):
        command(f"{RUN} checkpoint_seconds={seconds} output_dir=a")
    assert saved_step() == step
    with Path("a/metrics.csv").open("a") as stream:
        stream.write("0,7,0.")
    Path("a/.last.ckpt.left.partial").mkdir()
    assert_resumes_exactly(command)


def test_an_improvement_run_resumes_within_a_search(command):
    line = f"{TINY} env=tsp_kopt model.T_train=4 model.n_step=2 model.T_test=2 trainer.max_steps=8"
    with during(RL4COLitModule, "on_after_backward", 4, crash), pytest.raises(Crash):
        command(f"{line} checkpoint_seconds=0 output_dir=a")
    assert_resumes_exactly(command, line)


def test_a_full_disk_stops_the_run_in_one_line_and_it_resumes(command):
    sync = os.fsync

    def fill(descriptor):
        if any(Path("a").glob(".last.ckpt*.partial")) and Path("a/last.ckpt").exists() and saved_step() == 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    with patch("os.fsync", fill):
        status, _, error = command(f"{RUN} output_dir=a")
    assert (status, error) == (2, "rl4co-like: error: a/last.ckpt: cannot write: No space left on device\n")
    assert_resumes_exactly(command)


@pytest.mark.parametrize("name", ["known", "new"])
def test_a_full_disk_leaves_no_half_row(name, tmp_path):
    logger = MetricsFile(str(tmp_path))
    logger.log_metrics({"known": 1}, 0)
    before, limits = logger.path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 3, limits[1]))
    try:
        with pytest.raises(InputError, match=r"metrics\.csv: cannot write"):
            logger.log_metrics({name: 123456}, 1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert logger.path.read_bytes() == before


def test_a_run_keeps_rivals_out_of_its_folder(command):
    from omegaconf import OmegaConf

    from rl4co_like.cli.train.folder import holding_folder

    with holding_folder(OmegaConf.create({"output_dir": "a", "ckpt_path": None, "train": False})):
        status, _, error = command(f"{RUN} output_dir=a overwrite=true")
        assert status == 2 and "in use by another run" in error and names("a") == [".lock"]
    # A rival that starts at the same moment finds the folder empty, and is done before this one takes it.
    with during(RL4COLitModule, "warm_up", 1, Path("a/config.yaml").touch):
        status, _, error = command(f"{RUN} output_dir=a")
    assert status == 2 and "holds another run's config.yaml" in error and names("a") == ["config.yaml"]


def test_an_older_checkpoint_does_not_undo_its_run_unasked(command):
    command(f"{TINY} trainer.max_steps=1 output_dir=a")
    shutil.copy("a/last.ckpt", "a/older.ckpt")
    assert command(f"{RESUME} trainer.max_steps=3")[0] == 0
    status, _, error = command("train ckpt_path=a/older.ckpt trainer.max_steps=2")
    assert status == 2 and "overwrite=true" in error and saved_step() == 3


def test_a_checkpoint_sets_only_plain_values(command, monkeypatch):
    monkeypatch.setenv("SIZE", "3")
    line = f"{TINY} trainer.max_steps=1 model.val_batch_size='${{oc.decode:${{oc.env:SIZE}}}}' output_dir=a"
    assert command(f"{line} +trainer.enable_checkpointing=true")[0] == 0
    checkpoint = torch.load("a/last.ckpt")
    stored = checkpoint[OVERRIDES_KEY]
    assert "model.val_batch_size=3" in stored and not any("checkpointing" in word for word in stored)
    for word in (
        "env.data_dir=${oc.env:SIZE}",
        "env.val_file=[a,'${oc.env:SIZE}']",
        "+trainer.default_root_dir=elsewhere",
        "+trainer.profiler=simple",
        "+trainer={default_root_dir:elsewhere}",
        "+callbacks.own._target_=own.Callback",
        "+env.transform={_target_:own.Transform}",
        "experiment=../logger/wandb",
        f"experiment={Path.cwd()}/own",
        "transform=[normalize,../own]",
        "+model@hydra.run=default",
        "imports=[own]",
        "output_dir=elsewhere",
        "hydra.run.dir=elsewhere",
        "--config-dir=own",
        "model.num_starts=range(2,9)",
    ):
        torch.save(checkpoint | {OVERRIDES_KEY: [*stored, word]}, "a/last.ckpt")
        status, _, error = command(f"{RESUME} trainer.max_steps=2")
        assert status == 2 and f"may not set {word!r}" in error
    assert names(".") == ["a"]


def test_init_weights_takes_a_new_transform_and_a_resumed_run_does_not(command):
    command(f"{TINY} transform=normalize trainer.max_steps=1 output_dir=first")
    assert command(f"{TINY} init_weights=first transform=symmetry trainer.max_steps=1 output_dir=a")[0] == 0
    status, _, error = command(f"{RESUME} transform=normalize trainer.max_steps=2")
    assert status == 2 and "give the env the same transform" in error
    assert command(f"{RESUME} trainer.max_steps=2")[0] == 0
    assert load_policy("a").preprocessing.names == ["RandomSymmetry"]
