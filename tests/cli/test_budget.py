"""What the default model's `auto` becomes."""

import pytest
import torch
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from rl4co_like.cli.train.budget import resolve_precision
from rl4co_like.cli.train.building import build_model
from rl4co_like.files import config_folder
from rl4co_like.models import POMO, AttentionModel
from rl4co_like.models.training.checkpoints import describe_model


class Shaped(POMO):
    name = "shaped_for_budget"

    def shape_advantage(self, advantage):
        return advantage.sign()


def composed(line):
    with initialize_config_dir(str(config_folder()), version_base="1.3"):
        return compose("main", ["trainer.accelerator=cpu", *line.split()])


@pytest.fixture
def built(monkeypatch):
    def build(line, threads=2):
        monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
        model = build_model(config := composed(line))
        assert "auto" not in OmegaConf.to_yaml(config.model)
        return model

    return build


def size(model):
    return model.train_batch_size, sum(weight.numel() for weight in model.parameters())


def test_batch_and_network_grow_with_time_and_cores(built):
    times = ("00:00:00:10", "00:00:01:40", "00:00:10:00", "01:00:00:00")
    batches, weights = zip(*(size(built(f"trainer.max_time={time}")) for time in times), strict=True)
    assert [*batches] == sorted(set(batches)) and weights[0] <= weights[1] < weights[2] < weights[3]
    assert size(built("trainer.max_time=00:00:01:40", 12)) == size(built("trainer.max_time=00:00:10:00"))
    assert size(built("trainer.max_time=00:00:01:40 trainer.accelerator=gpu")) > (batches[1], weights[1])
    several = "trainer.max_time=00:00:01:40 trainer.devices=2"
    assert size(built(several, 1)) == size(built(several, 64))


@pytest.mark.parametrize("costly", ["env.generator_params.num_loc=[100,500]", "env=jssp"])
def test_costly_instances_get_a_smaller_batch(built, costly):
    limit = "trainer.max_time=00:00:10:00"
    assert built(f"{limit} {costly}").train_batch_size < built(limit).train_batch_size


def test_a_given_value_stays(built):
    model = built("trainer.max_time=00:01:00:00 model.batch_size=3 model.policy_kwargs.num_encoder_layers=1")
    assert (model.train_batch_size, len(model.policy.layers)) == (3, 1)


@pytest.mark.parametrize(
    "own",
    [
        "model.policy=PointerNetworkPolicy ~model.policy_kwargs",
        "model.algorithm=shaped_for_budget",
        "+model.reward_scale=norm",
        "model.preference_scale=null",
    ],
)
def test_a_users_own_loss_is_not_replaced(built, own):
    assert built("").preference_scale and built("").entropy_weight
    assert (built(own).preference_scale, built(own).entropy_weight) == (None, 0)


@pytest.mark.parametrize(
    ("line", "is_native", "precision"),
    [
        ("model=am", True, "bf16-mixed"),
        ("model=am", False, "auto"),
        ("model=am trainer.precision=32-true", True, "32-true"),
        ("model=am model.batch_size=16", True, "auto"),
        ("model=pomo", True, "auto"),
    ],
)
def test_bfloat16_is_chosen_on_a_cpu_only_where_it_wins(monkeypatch, line, is_native, precision):
    monkeypatch.setattr("rl4co_like.kernels.cpu.vectors.HAS_BFLOAT16", is_native)
    config = composed(line)
    resolve_precision(config, build_model(config))
    assert config.trainer.precision == precision


@pytest.mark.parametrize("was_native", [False, True])
def test_a_resumed_run_keeps_its_precision(command, monkeypatch, was_native):
    # No step is taken, since this processor may lack bfloat16.
    monkeypatch.setattr("rl4co_like.kernels.cpu.vectors.HAS_BFLOAT16", was_native)
    precisions = []

    def save(config, model, trainer, files):
        precisions.append(trainer.precision)
        stored = {"rl4co_like": describe_model(model), "rl4co_like_overrides": files.overrides}
        torch.save(stored | {"state_dict": model.state_dict(), "optimizer_states": [], "epoch": 0}, "a.ckpt")
        return {}

    monkeypatch.setattr("rl4co_like.cli.train.job._fit", save)
    monkeypatch.setattr(AttentionModel, "warm_up", lambda *_: None)
    assert command("train model=am model.baseline=mean trainer.accelerator=cpu output_dir=a")[0] == 0
    monkeypatch.setattr("rl4co_like.kernels.cpu.vectors.HAS_BFLOAT16", not was_native)
    assert command("train ckpt_path=a.ckpt output_dir=b")[0] == 0
    assert precisions == ["bf16-mixed" if was_native else "32-true"] * 2


def test_a_resumed_run_keeps_its_recipe_under_a_new_limit(command):
    small = "env=cvrp env.generator_params.num_loc=8 model.val_data_size=4 ++model.log_pictures=false"
    assert command(f"train {small} trainer.max_steps=1 output_dir=run")[0] == 0
    first = OmegaConf.load("run/config.yaml").model
    assert command("train ckpt_path=run/last.ckpt trainer.max_steps=2 trainer.max_time=01:00:00:00")[0] == 0
    assert OmegaConf.load("run/config.yaml").model == first and first.policy_kwargs.hints


def test_a_checkpoint_from_before_a_setting_resumes_without_it(command):
    small = "env=cvrp env.generator_params.num_loc=8 model.val_data_size=4 ++model.log_pictures=false"
    older = ["~model.preference_scale", "~model.entropy_weight", "~model.policy_kwargs.hints"]
    assert command(f"train {small} {' '.join(older)} trainer.max_steps=1 output_dir=run")[0] == 0
    checkpoint = torch.load("run/last.ckpt", weights_only=True)
    checkpoint["rl4co_like_overrides"] = [*(set(checkpoint["rl4co_like_overrides"]) - set(older))]
    checkpoint["rl4co_like_overrides"].sort(key=len)
    torch.save(checkpoint, "run/last.ckpt")
    assert command("train ckpt_path=run/last.ckpt trainer.max_steps=2")[0] == 0
    model = POMO.load_from_checkpoint("run/last.ckpt")
    assert (model.preference_scale, model.entropy_weight, model.policy.hints) == (None, 0, None)
