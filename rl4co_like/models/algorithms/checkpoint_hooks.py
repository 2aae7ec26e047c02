"""The part of `RL4COLitModule` that says what a checkpoint holds, and goes on from one."""

import sys
import warnings
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any, Self

import torch
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor, distributed, nn

from rl4co_like.data.archives import naming_faults
from rl4co_like.envs import RL4COEnvBase, get_env
from rl4co_like.envs.common import recipes
from rl4co_like.errors import InputError
from rl4co_like.files import PathLike
from rl4co_like.models.algorithms.batches import Cursor
from rl4co_like.models.algorithms.data_hooks import DataHooks
from rl4co_like.models.algorithms.loss_watch import LossWatch
from rl4co_like.models.algorithms.progress import Progress
from rl4co_like.models.policies import weights
from rl4co_like.models.policies.allowance import Allowance, count_numbers
from rl4co_like.models.policies.base import Policy


class CheckpointHooks(DataHooks):
    """A base of `RL4COLitModule`, whose constructor sets the attributes without a value here."""

    arguments: dict[str, Any]
    policy: nn.Module
    progress: Progress
    loss_watch: LossWatch
    _resumed_header: dict[str, Any] | None = None

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Add recipes of primitives, so that the file loads under `weights_only` and needs nothing else."""
        self.loss_watch.require_finite(self)
        given = {
            key: value
            for key, value in self.arguments.items()
            if key not in ("env", "policy", "policy_kwargs")
        }
        arguments = recipes.keep_primitives(given)
        checkpoint[weights.HEADER_KEY] = {
            "version": weights.FORMAT_VERSION,
            "env": self.env.recipe(),
            "instance_digest": _digest_instances(self.env),
            "policy": self._describe_policy(),
            "arguments": arguments,
            "objects": sorted(given.keys() - arguments.keys()),
            "batches_drawn": self.cursor.drawn,
        }
        if self.progress.seed is not None and "optimizer_states" in checkpoint:
            checkpoint[weights.HEADER_KEY] |= self._training_state()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        header = checkpoint.get(weights.HEADER_KEY)
        if header is None or self._trainer is None:
            return
        is_resumed = self.trainer.state.fn == "fit"
        self.require_same_problem(header, is_resumed)
        if is_resumed:
            try:
                self._resume(header, checkpoint["loops"]["fit_loop"])
            except (KeyError, TypeError, ValueError) as error:
                raise InputError(f"the checkpoint's place in its run is damaged: {error!r}") from error

    def require_same_problem(self, header: Mapping[str, Any], is_resumed: bool) -> None:
        """Raise unless the weights with this header will see here what they have learned on."""
        if header["env"]["name"] != self.env.name:
            raise InputError(f"the checkpoint is for {header['env']['name']}, not for {self.env.name}")
        ours, theirs = (
            (recipe or {}).get("transform") for recipe in (self._describe_policy(), header["policy"])
        )
        if ours != theirs and header["policy"] is not None and (is_resumed or theirs is not None):
            raise InputError(
                f"the checkpoint was trained with {_name_transform(theirs)}, "
                f"but this model has {_name_transform(ours)}: give the env the same transform"
            )

    def batch_state(self) -> dict[str, Any]:
        """Primitives and tensors that this rank needs to go on in the middle of `steps_per_batch`."""
        return {}

    def load_batch_state(self, state: dict[str, Any]) -> None:
        """The inverse of `batch_state`."""

    def finish_resuming(self) -> bool:
        """Restore what Lightning clears after loading a checkpoint, and return whether there was one."""
        header, self._resumed_header = self._resumed_header, None
        if header is None:
            return False
        monitored, ranks = header.get("monitored", {}), header.get("ranks", [])
        self.trainer.callback_metrics.update({name: torch.tensor(value) for name, value in monitored.items()})
        if len(ranks) == self.trainer.world_size:
            own = move_data_to_device(ranks[self.global_rank], self.device)
            for name, weight in self.named_parameters():
                weight.grad = own["gradients"].get(name)
            self.load_batch_state(own["batch"])
        return True

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: PathLike,
        map_location: str | torch.device | None = None,
        strict: bool = True,
        load_baseline: bool = True,
        weights_only: bool | None = True,
        **kwargs: Any,
    ) -> Self:
        """Rebuild the env, the policy and the module. `kwargs` replace stored arguments, or give objects.

        No value of `weights_only` makes it unpickle objects.
        """
        checkpoint = weights.read_checkpoint(checkpoint_path)
        with naming_faults(checkpoint_path, "the model cannot be rebuilt from it"):
            module = cls._rebuild(checkpoint_path, checkpoint, kwargs)
            module.on_load_checkpoint(checkpoint)
        tensors = checkpoint["state_dict"]
        if not load_baseline:
            tensors = {name: value for name, value in tensors.items() if not name.startswith("baseline.")}
        module.load_state_dict(tensors, strict=strict and load_baseline)
        return module if map_location is None else module.to(map_location)

    @classmethod
    def _rebuild(cls, path: PathLike, checkpoint: dict[str, Any], given: dict[str, Any]) -> Self:
        """The module with new weights, from the checkpoint's recipes and the caller's arguments."""
        header = checkpoint[weights.HEADER_KEY]
        objects = header["objects"] + ["policy"] * (header["policy"] is None)
        if missing := [name for name in objects if name not in given]:
            raise InputError(f"the model was built with objects: pass {', '.join(missing)} again")
        env, policy = given.pop("env", None), given.pop("policy", None)
        if env is None:
            env = get_env(**header["env"])
            if header["instance_digest"] not in (None, _digest_instances(env)):
                message = "the env was built with objects, and without them it draws other instances"
                warnings.warn(f"{path}: {message}: pass env", stacklevel=3)
        if policy is None:
            own = {name: given.pop(name) for name in header["policy"]["objects"] if name in given}
            policy = weights.build_policy(header["policy"], env, **own)
        # The file's own arguments may not ask for more weights than it holds, as those of a critic could.
        with nullcontext() if given else Allowance(count_numbers(checkpoint["state_dict"].values())):
            module = cls(env, policy, **header["arguments"] | given)
        # The policy is the checkpoint's own, or else the caller's choice.
        module.require_same_problem(header | {"policy": None}, is_resumed=False)
        return module

    def _describe_policy(self) -> dict[str, Any] | None:
        return weights.describe_policy(self.policy, self.env) if isinstance(self.policy, Policy) else None

    def _training_state(self) -> dict[str, Any]:
        """What Lightning leaves out. All ranks must call this together, as they must `save_checkpoint`."""
        trainer, gradients = self.trainer, {}
        if self.progress.is_accumulating(trainer):
            gradients = {name: each.grad for name, each in self.named_parameters() if each.grad is not None}
        own = move_data_to_device({"gradients": gradients, "batch": self.batch_state()}, torch.device("cpu"))
        ranks = [own] * trainer.world_size
        if len(ranks) > 1 and distributed.is_initialized():
            distributed.all_gather_object(ranks, own)
        monitors = {config.monitor for config in trainer.lr_scheduler_configs if config.reduce_on_plateau}
        monitored = {name: float(each) for name, each in trainer.callback_metrics.items() if name in monitors}
        return {"progress": asdict(self.progress), "ranks": ranks, "monitored": monitored}

    def _resume(self, header: dict[str, Any], fit_loop: dict[str, Any]) -> None:
        if (seed := header["env"].get("seed", self.env.seed)) != self.env.seed:
            self.reseed(seed)
        # A checkpoint without the exact place goes on at the start of an epoch.
        rough = {
            "batches_used": header["batches_drawn"],
            "steps": fit_loop["epoch_loop.batch_progress"]["total"]["processed"],
            "epoch": fit_loop["epoch_progress"]["current"]["processed"],
        }
        self.progress = progress = Progress.from_primitives(header.get("progress", rough))
        # `limit_train_batches` may end an epoch before the data does.
        self.cursor = Cursor(
            progress.batches_used, sys.maxsize * progress.was_last_step or progress.steps_in_epoch
        )
        # Within an epoch of a dataloader that is not ours, only Lightning's way is open.
        if progress.batches_used or not progress.steps_in_epoch:
            progress.rewind(fit_loop)
        self._resumed_header = header


def _name_transform(stored: Mapping[str, Any] | None) -> str:
    if stored is None:
        return "no transform"
    steps = zip(stored["names"], stored["steps"], strict=True)
    return f"the transform {[step or name for name, step in steps]}"


def _digest_instances(env: RL4COEnvBase) -> str | None:
    """Tells whether two envs draw alike. It is coarse, so that another machine's rounding leaves it alone."""
    if env.generator is None or env.device.type != "cpu":
        return None
    entries = sorted(env.generate(2, seed=0).items())
    return " ".join(f"{list(v.shape)} {v.double().mean():.3g}" for _, v in entries if isinstance(v, Tensor))
