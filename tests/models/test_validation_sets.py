"""Runs of one problem validate on the same instances, unless the env was given a seed."""

import pytest
import torch
from lightning import Trainer

from rl4co_like.envs import TSPEnv
from rl4co_like.models import POMO


def model(torch_seed, **arguments):
    torch.manual_seed(torch_seed)
    sizes = {"batch_size": 2, "train_data_size": 2, "val_data_size": 2, "test_data_size": 2}
    env = TSPEnv(num_loc=5, **arguments)
    return POMO(env, policy_kwargs={"num_encoder_layers": 1}, log_pictures=False, **sizes)


def locs(module, phase="val"):
    return module.phase_dataset(phase)[:]["locs"]


def fit(module, epochs, path=None):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    (trainer := Trainer(max_epochs=epochs, accelerator="cpu", **quiet)).fit(module, ckpt_path=path)
    return trainer


def test_only_a_given_seed_changes_the_validation_and_test_sets():
    first, second = model(1), model(2)
    same = [locs(first, phase).equal(locs(second, phase)) for phase in ("train", "val", "test")]
    assert same == [False, True, True] and not locs(first).equal(locs(first, "test"))
    assert not locs(model(1, seed=3)).equal(locs(first))
    second.env.set_seed(3)
    assert locs(second).equal(locs(model(1, seed=3)))


@pytest.mark.parametrize("is_from_first_release", [False, True])
def test_a_checkpoint_keeps_its_validation_set(tmp_path, is_from_first_release):
    fit(first := model(1), 1).save_checkpoint(path := tmp_path / "a.ckpt")
    expected = locs(model(3))
    if is_from_first_release:
        checkpoint = torch.load(path, weights_only=True)
        del checkpoint["rl4co_like"]["evaluation_seed"]
        torch.save(checkpoint, path)
        expected = locs(model(3, seed=first.env.seed))
    fit(resumed := model(2), 2, path)
    assert locs(resumed).equal(expected) and locs(POMO.load_from_checkpoint(path)).equal(expected)
