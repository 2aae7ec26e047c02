"""A package that is written as research on RL4CO is, in tests/research_project."""

from importlib import import_module
from pathlib import Path

import pytest
import torch


@pytest.fixture
def project(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    return import_module("research_project.train")


def test_it_learns_from_its_own_configs(project):
    model, before, after = project.train()
    assert after > before + 0.1 and model.trainer.callback_metrics["test/max_reward"] > after
    assert model.hparams["gain"] == 2 and model.policy.decoder.nearness > 0.25


@pytest.mark.parametrize(
    "options",
    [
        {"decode_type": "greedy"},
        {"decode_type": "multistart_greedy", "num_starts": 4},
    ],
)
def test_its_own_loop_and_ours_give_the_same_episodes(project, options):
    model, _ = project.build()
    policy, td = model.policy, model.env.reset(batch_size=[3])
    own = import_module("research_project.policy").OwnLoopPolicy(
        policy.encoder, policy.decoder, tanh_clipping=10
    )
    torch.testing.assert_close(policy(td, model.env, **options), own(td, model.env, **options))


def test_more_starts_than_the_env_has_repeat(project):
    model, _ = project.build()
    td = model.env.reset(batch_size=[3])
    count = model.env.get_num_starts(td)
    out = model.policy(td, model.env, decode_type="multistart_greedy", num_starts=count + 2)
    assert out["actions"][::3, 0].tolist() == [*range(1, count + 1), 1, 2]
