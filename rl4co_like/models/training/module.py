"""The base of all algorithms: their arguments, data, steps, optimiser and checkpoints on a Trainer."""

import inspect
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import FrameType
from typing import Any, ClassVar, Self

import torch
import yaml  # type: ignore[import-untyped]
from lightning import Callback, LightningModule
from tensordict import TensorDict
from torch import Tensor, nn
from torch.utils.data import DataLoader, RandomSampler

from rl4co_like.config import Configurable, keyword_names, refuse_keywords, to_primitives
from rl4co_like.data import TensorDictDataset
from rl4co_like.data.archives import wrap_read_errors
from rl4co_like.envs import ImprovementEnvBase, RL4COEnvBase
from rl4co_like.envs.common.preprocessing import plain_env
from rl4co_like.errors import InputError, require_count, require_known
from rl4co_like.files import PathLike
from rl4co_like.metrics import current_scope, standardize
from rl4co_like.models.nn.migration import upgrade_checkpoint
from rl4co_like.models.policies.attention_model import AttentionModelPolicy
from rl4co_like.models.policies.base import PHASES, POLICIES, ConstructivePolicy, Policy
from rl4co_like.models.policies.pointer import PointerPolicy
from rl4co_like.models.policies.weights import HEADER_KEY, read_checkpoint, restore_scale
from rl4co_like.models.training import checkpoints, progress
from rl4co_like.models.training.batches import Batches, Cursor
from rl4co_like.models.training.datasets import PhaseDataset, write_default_data
from rl4co_like.models.training.internals import has_stock_checkpoint_io
from rl4co_like.models.training.nan_guard import NaNGuard
from rl4co_like.models.training.optimization import BUDGET_SCHEDULE, make_optimizer, make_scheduler
from rl4co_like.models.training.ranks import ExactSampler, RankAgreement
from rl4co_like.models.training.reporter import Reporter
from rl4co_like.models.training.requirements import (
    overrides,
    refuse_unused,
    require_policy,
    require_same_problem,
)
from rl4co_like.registry import Registry

ALGORITHMS: Registry[type["RL4COLitModule"]] = Registry("model.algorithm", builtin=["rl4co_like.models"])
_WARM_UP_NODES = 2048
"""Enough for the kernels that only large batches use."""
_LOADERS = ("_dataloader", "_dataloader_single")
_MILESTONES = {"milestones": [80, 95], "gamma": 0.1}


class RL4COLitModule(Configurable, LightningModule):
    """A subclass writes `training_outputs`, or `shared_step`. `docs/training.md` has the arguments."""

    name: ClassVar[str]
    """What `model.algorithm` calls the subclass on the command line."""
    default_policy: ClassVar[type[Policy]] = AttentionModelPolicy
    default_policy_kwargs: ClassVar[Mapping[str, Any]] = {}
    """How the subclass's paper sets up `default_policy`."""
    policy_type: ClassVar[type[nn.Module]] = nn.Module
    """What any policy must be."""
    default_metrics: ClassVar[dict[str, list[str]]] = {
        "train": ["loss", "reward", "entropy"],
        "val": ["reward"],
        "test": ["reward"],
    }
    builds_solutions: ClassVar[bool] = False
    """Whether the loss is one of whole episodes, so that an env that edits solutions is refused."""
    steps_per_batch = 1
    """How many steps of the Trainer get the same instances."""
    env: RL4COEnvBase
    train_dataset, val_dataset, test_dataset = (
        PhaseDataset("train"),
        PhaseDataset("val"),
        PhaseDataset("test"),
    )
    dataloader_names: list[str] | None = None
    """Of the sets that are being validated or tested, if there are several."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if isinstance(vars(cls).get("name"), str):
            ALGORITHMS.register(cls.name, cls)

    def __init__(
        self,
        env: RL4COEnvBase,
        policy: nn.Module | str | None = None,
        batch_size: int = 512,
        val_batch_size: int | Sequence[int] | None = None,
        test_batch_size: int | Sequence[int] | None = None,
        train_data_size: int = 100_000,
        val_data_size: int = 10_000,
        test_data_size: int = 10_000,
        optimizer: Any = "Adam",
        optimizer_kwargs: Mapping[str, Any] | None = None,
        lr_scheduler: Any = None,
        lr_scheduler_kwargs: Mapping[str, Any] | None = None,
        lr_scheduler_interval: str = "epoch",
        lr_scheduler_monitor: str = "val/reward",
        generate_default_data: bool = False,
        shuffle_train_dataloader: bool = False,
        dataloader_num_workers: int = 0,
        data_dir: PathLike = "data/",
        log_on_step: bool = True,
        metrics: Mapping[str, Sequence[str]] | None = None,
        *,
        policy_kwargs: Mapping[str, Any] | None = None,
        log_pictures: bool = True,
        **unknown: Any,
    ) -> None:
        super().__init__()
        refuse_keywords("model", unknown, keyword_names(type(self), RL4COLitModule))
        env = plain_env(env)
        if not isinstance(env, RL4COEnvBase):
            raise InputError(f"env must be an RL4COEnvBase, not {type(env).__name__}")
        if self.builds_solutions and isinstance(env, ImprovementEnvBase):
            raise InputError(f"this algorithm builds solutions, but {env.name} edits them: use model=improve")
        is_read = generate_default_data or Path(data_dir) in (Path("data"), Path(env.data_dir))
        refuse_unused("data_dir", not is_read, "files are in the env's data_dir")
        if isinstance(optimizer, torch.optim.Optimizer):
            refuse_unused("optimizer_kwargs", optimizer_kwargs, "the optimizer is built already")
        if not (
            isinstance(lr_scheduler, str) or callable(lr_scheduler) or lr_scheduler_kwargs == _MILESTONES
        ):
            refuse_unused("lr_scheduler_kwargs", lr_scheduler_kwargs, "lr_scheduler is no name or class")
        require_known("lr_scheduler_interval", lr_scheduler_interval, ("epoch", "step"))
        self.save_hyperparameters(logger=False)

        # Past nn.Module's bookkeeping: an env is a module too, but no part of the weights.
        vars(self)["env"] = env
        self.policy = self._make_policy(policy, policy_kwargs or {})
        require_policy(self, self.policy, self.policy_type)
        sizes = {"train": train_data_size, "val": val_data_size, "test": test_data_size}
        self.data_cfg: dict[str, Any] = {
            "batch_size": require_count("batch_size", batch_size),
            "val_batch_size": val_batch_size,
            "test_batch_size": test_batch_size,
            "generate_default_data": generate_default_data,
            "data_dir": data_dir,
            **{f"{key}_data_size": require_count(f"{key}_data_size", size) for key, size in sizes.items()},
        }
        self._set_batch_sizes()
        self.optimizer = optimizer
        self.optimizer_kwargs = {"lr": 1e-4} if optimizer_kwargs is None else optimizer_kwargs
        if lr_scheduler_kwargs is None and lr_scheduler == "MultiStepLR":
            lr_scheduler_kwargs = dict(_MILESTONES)
        self.lr_scheduler, self.lr_scheduler_kwargs = lr_scheduler, lr_scheduler_kwargs or {}
        self.lr_scheduler_interval = "step" if lr_scheduler == BUDGET_SCHEDULE else lr_scheduler_interval
        self.lr_scheduler_monitor = lr_scheduler_monitor
        self.shuffle_train_dataloader = shuffle_train_dataloader
        self.dataloader_num_workers, self.log_on_step = dataloader_num_workers, log_on_step
        self.log_pictures = log_pictures
        self.instantiate_metrics(metrics or {})

        self.nan_guard, self.progress, self.cursor = NaNGuard(), progress.Progress(), Cursor()
        self.resumed_state: Any = None
        self.evaluated: dict[str, Any] = {}
        """What the current validation or test step gave to `log_metrics`."""
        self.validated_reward: float | None = None
        """Of the latest validation: the best reward that each instance got, as a mean over the sets."""

    def save_hyperparameters(
        self, *args: Any, ignore: Any = None, frame: FrameType | None = None, logger: bool = True
    ) -> None:
        """As Lightning's, without the env, the policy and data, which it would copy."""
        ignored = [
            "env",
            "policy",
            "dataset",
            "episodes",
            *([ignore] if isinstance(ignore, str) else ignore or ()),
        ]
        with warnings.catch_warnings():
            # A checkpoint takes only the plain values, so no module is stored twice.
            warnings.filterwarnings("ignore", ".*is an instance of `nn.Module`")
            caller = frame or getattr(inspect.currentframe(), "f_back", None)
            super().save_hyperparameters(*args, ignore=ignored, frame=caller, logger=logger)

    def _make_policy(self, policy: nn.Module | str | None, arguments: Mapping[str, Any]) -> nn.Module:
        if policy is None:
            return self.default_policy(**{"env": self.env, **self.default_policy_kwargs, **arguments})
        if isinstance(policy, str):
            return POLICIES[policy](env=self.env, **arguments)
        if not isinstance(policy, nn.Module):
            raise InputError(f"policy must be a torch module or a class's name, not {policy!r}")
        refuse_unused("policy_kwargs", arguments, "a policy is given")
        if not isinstance(self.env, ImprovementEnvBase):
            require_same_problem(self.env, policy)
        # A loaded policy comes in evaluation mode, and Lightning keeps each module's mode.
        return policy.train()

    def forward(self, td: TensorDict, env: RL4COEnvBase | None = None, **kwargs: Any) -> dict[str, Any]:
        """The policy's output for a reset state, or for instances, which it resets."""
        env = self.env if env is None else env
        return self.policy(td if "done" in td else env.reset(td), env, **kwargs)

    def warm_up(self, device: torch.device) -> None:
        """Compile or load the kernels, changing no weight, before the clock of `max_time` starts."""
        if not isinstance(self.policy, PointerPolicy) or not self.env.declares_features:
            return
        nodes = self.env.reset(self.env.generate(1, seed=0))["action_mask"].shape[-1]
        td = self.env.reset(self.env.generate(2 + _WARM_UP_NODES // nodes, seed=0).to(device))
        likelihood = self.policy.to(device).eval()(td, self.env, decode_type="greedy")["log_likelihood"]
        if likelihood.requires_grad:
            likelihood.sum().backward()
        self.policy.train().zero_grad()

    # What an algorithm writes.

    def training_outputs(self, batch: TensorDict, batch_idx: int) -> dict[str, Any]:
        """The `loss` of a batch of instances, and whatever else may be logged."""
        raise NotImplementedError(f"{type(self).__name__} must define training_outputs or shared_step")

    def evaluation_outputs(self, batch: TensorDict, phase: str) -> dict[str, Any]:
        """The `reward` and `actions` of a batch in validation or a test."""
        td = self.env.reset(batch)
        return self.policy(td, self.env, phase=phase, select_best=True, **self.entropy_option(phase))

    def shared_step(
        self, batch: TensorDict, batch_idx: int, phase: str, dataloader_idx: int | None = None
    ) -> dict[str, Any]:
        """Run a batch of instances, call `log_metrics`, and return its result with the `loss`."""
        if phase == "train":
            out = self.training_outputs(batch, batch_idx)
        else:
            out = self.evaluation_outputs(batch, phase)
        return {"loss": out.get("loss"), **self.log_metrics(out, phase, dataloader_idx)}

    def draw_instances(self, count: int, seed: int) -> TensorDict:
        """A training batch, where there is no `train_file`."""
        return self.env.generate(count, seed=seed)

    def batch_state(self) -> dict[str, Any]:
        """Primitives and tensors that this rank needs to go on in the middle of `steps_per_batch`."""
        return {}

    def load_batch_state(self, state: dict[str, Any]) -> None:
        """The inverse of `batch_state`."""

    # Steps.

    def training_step(self, batch: TensorDict, batch_idx: int) -> dict[str, Any]:
        with self.nan_guard.check_finite_on_error(self):
            out = self.shared_step(batch, batch_idx, "train")
        if out.get("loss") is None or not self.automatic_optimization:
            return out
        loss, is_alone = out["loss"], self._trainer is None or self.trainer.world_size == 1
        self.nan_guard.note(loss, self.global_step)
        if is_alone and loss.requires_grad:
            return out
        if is_alone:
            self.nan_guard.require_sound()
        # DDP waits for every weight's gradient, also where this step did not use it or had no choice.
        sums = [weight.sum() for weight in self.parameters() if weight.requires_grad]
        return out | {"loss": loss + 0 * torch.stack(sums).sum()}

    def validation_step(
        self, batch: TensorDict, batch_idx: int, dataloader_idx: int | None = None
    ) -> dict[str, Any]:
        with self.nan_guard.check_finite_on_error(self):
            return self.shared_step(batch, batch_idx, "val", **_set_keyword(dataloader_idx))

    def test_step(
        self, batch: TensorDict, batch_idx: int, dataloader_idx: int | None = None
    ) -> dict[str, Any]:
        return self.shared_step(batch, batch_idx, "test", **_set_keyword(dataloader_idx))

    def configure_callbacks(self) -> list[Callback]:
        """A subclass that adds callbacks must keep these, which keep ranks in step, resume and log."""
        present = {type(each) for each in getattr(self._trainer, "callbacks", ())}
        if self._trainer is not None and has_stock_checkpoint_io(self.trainer):
            self.trainer.strategy.checkpoint_io = checkpoints.CheckpointFiles()
        return [kind() for kind in (RankAgreement, progress.ProgressKeeper, Reporter) if kind not in present]

    def on_fit_start(self) -> None:
        self.env.to(self.device)
        self.nan_guard = NaNGuard()

    def on_fit_end(self) -> None:
        self.env.to("cpu")
        self.resumed_state = None  # A run at its limit has not used it.

    # Metrics.

    def instantiate_metrics(self, metrics: Mapping[str, Sequence[str]]) -> None:
        """Set `train_metrics`, `val_metrics` and `test_metrics`. A phase that is left out has its default."""
        for phase, names in {**self.default_metrics, **metrics}.items():
            require_known("phase in metrics", phase, PHASES)
            if isinstance(names, str):
                raise InputError(f"metrics[{phase!r}] must be a list of names, not {names!r}")
            setattr(self, f"{phase}_metrics", list(names))

    def metric_names(self, phase: str) -> list[str]:
        return getattr(self, f"{phase}_metrics")

    def log_metrics(
        self, metric_dict: Mapping[str, Any], phase: str, dataloader_idx: int | None = None
    ) -> dict[str, Tensor]:
        """Log the entries that the phase's metrics name as `report` would, and return the numbers' means."""
        scope, suffix, means = current_scope(), self.set_suffix(phase, dataloader_idx), {}
        for key in self.metric_names(phase):
            if metric_dict.get(key) is None:
                continue
            name = f"{phase}/{key}{suffix}"
            value = standardize(name, metric_dict[key])
            if isinstance(value, Tensor):
                means[name] = value.float().mean()
            if scope is not None:
                is_standard = key in self.default_metrics.get(phase, ())
                scope.aggregator.add(name, value, scope.instances, histogram=not is_standard)
        if scope is not None and phase != "train":
            self.evaluated.update(metric_dict)
        elif scope is not None and self._trainer is not None and self.log_on_step:
            self.trainer.callback_metrics.update(means)
        return means

    def entropy_option(self, phase: str) -> dict[str, bool]:
        """The keyword that makes the policy return its `entropy`, if it has one and the phase logs it."""
        is_wanted = "entropy" in self.metric_names(phase) and isinstance(self.policy, ConstructivePolicy)
        return {"return_entropy": True} if is_wanted else {}

    def set_suffix(self, phase: str, dataloader_idx: int | None) -> str:
        """What ends the names of a set's metrics: `/<name>` where there are several sets."""
        if phase == "train":
            return ""
        sets = getattr(RL4COLitModule, f"{phase}_dataset").held(self)
        loaders, index = getattr(self._trainer, f"{phase}_dataloaders", None), dataloader_idx or 0
        if isinstance(sets, dict):
            return f"/{list(sets)[index]}"
        return f"/{index}" if isinstance(loaders, list | tuple) and len(loaders) > 1 else ""

    # Optimisation.

    def build_optimizer(self) -> torch.optim.Optimizer:
        return make_optimizer(self.optimizer, self.parameters(), self.optimizer_kwargs)

    def configure_optimizers(self, parameters: Iterable[Tensor] | None = None) -> Any:
        """For `parameters`, or else for all that are trainable."""
        if parameters is None:
            optimizer = self.build_optimizer()
        else:
            optimizer = make_optimizer(self.optimizer, parameters, self.optimizer_kwargs)
        if self.lr_scheduler is None:
            return optimizer
        schedule = {
            "scheduler": make_scheduler(self.lr_scheduler, optimizer, self.lr_scheduler_kwargs, self.trainer),
            "interval": self.lr_scheduler_interval,
            "monitor": self.lr_scheduler_monitor,
        }
        return {"optimizer": optimizer, "lr_scheduler": schedule}

    # Data.

    def setup(self, stage: str = "fit") -> None:
        """Read the files now, so that a bad one stops the run before it has cost anything."""
        self._set_batch_sizes()
        if self.data_cfg["generate_default_data"]:
            write_default_data(self.env, self.data_cfg["data_dir"])
        self.phase_dataset("test" if stage == "test" else "val")
        for phase in ("train", "test"):
            if stage == "fit" and getattr(self.env, f"{phase}_file") is not None:
                self.phase_dataset(phase)
        if self._trainer is not None and overrides(self, RL4COLitModule, "train_dataloader", *_LOADERS):
            # Otherwise a loader of `train_dataset` would give the first epoch's instances for ever.
            settings = vars(self.trainer)
            settings["reload_dataloaders_every_n_epochs"] = settings["reload_dataloaders_every_n_epochs"] or 1
        self.setup_loggers()
        self.post_setup_hook()

    def setup_loggers(self) -> None:
        """A hook that `setup` calls."""

    def post_setup_hook(self) -> None:
        """A hook that `setup` calls last."""

    def _set_batch_sizes(self) -> None:
        self.train_batch_size = self.data_cfg["batch_size"]
        self.val_batch_size = self.data_cfg["val_batch_size"] or self.train_batch_size
        self.test_batch_size = self.data_cfg["test_batch_size"] or self.val_batch_size

    def reseed(self, seed: int, evaluation_seed: int | None = None) -> None:
        """Give the env this seed. Validation and test sets follow from `evaluation_seed`, or else from it."""
        if seed != self.env.seed:
            self.env.set_seed(seed)
        self.env.stream.evaluation_seed = (
            seed if evaluation_seed is None else require_count("evaluation_seed", evaluation_seed, minimum=0)
        )

    def phase_dataset(self, phase: str) -> Any:
        """The phase's file, its files by name, or instances that follow from the env's seed."""
        return getattr(self, f"{phase}_dataset")

    def wrap_dataset(self, dataset: Any) -> Any:
        """Each epoch's training data, with whatever a subclass adds to it."""
        return dataset

    def wraps_datasets(self) -> bool:
        """Whether training needs `wrap_dataset`. If not, its instances are drawn batch by batch."""
        return overrides(self, RL4COLitModule, "wrap_dataset")

    def train_dataloader(self) -> Any:
        if overrides(self, RL4COLitModule, *_LOADERS):
            return self._dataloader(self.train_dataset, self.train_batch_size, self.shuffle_train_dataloader)
        return Batches(self)

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        return self._dataloader(self.val_dataset, self.val_batch_size)

    def test_dataloader(self) -> DataLoader | list[DataLoader]:
        return self._dataloader(self.test_dataset, self.test_batch_size)

    def _dataloader(
        self, dataset: Any, batch_size: int | Sequence[int], shuffle: bool = False
    ) -> DataLoader | list[DataLoader]:
        """A loader, or one for each of a dict of datasets."""
        sets = list(dataset.values()) if isinstance(dataset, dict) else [dataset]
        sizes = batch_size if isinstance(batch_size, Sequence) else [batch_size] * len(sets)
        if len(sizes) != len(sets):
            raise InputError(f"the batch_size {batch_size} has {len(sizes)} entries for {len(sets)} sets")
        loaders = [self._dataloader_single(*each, shuffle) for each in zip(sets, sizes, strict=True)]
        if not isinstance(dataset, dict):
            return loaders[0]
        self.dataloader_names = list(dataset)
        return loaders

    def _dataloader_single(self, dataset: Any, batch_size: int, shuffle: bool = False) -> DataLoader:
        # Ranks must train on equally many batches, which the sampler that Lightning puts in sees to.
        is_exact = not shuffle and dataset is not RL4COLitModule.train_dataset.held(self)
        sampler = ExactSampler(dataset) if is_exact else RandomSampler(dataset) if shuffle else None
        return self.make_loader(dataset, batch_size=require_count("batch size", batch_size), sampler=sampler)

    def make_loader(self, dataset: Any, **batching: Any) -> DataLoader:
        return DataLoader(
            dataset,
            num_workers=self.dataloader_num_workers,
            collate_fn=getattr(dataset, "collate_fn", TensorDictDataset.collate_fn),
            # Without a generator of its own, it draws from the global one on every pass.
            generator=torch.Generator(),
            **batching,
        )

    # Checkpoints.

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.nan_guard.require_finite(self)
        checkpoint[HEADER_KEY] = checkpoints.describe_model(self)
        checkpoint[HEADER_KEY]["evaluation_seed"] = self.env.stream.evaluation_seed
        checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY] = to_primitives(self.hparams)[0]
        checkpoint.pop(self.CHECKPOINT_HYPER_PARAMS_TYPE, None)
        if self.progress.seed is not None and "optimizer_states" in checkpoint:
            checkpoint[HEADER_KEY] |= progress.training_state(self.trainer, self)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if HEADER_KEY not in checkpoint or self._trainer is None:
            return
        is_resumed = self.trainer.state.fn == "fit"
        checkpoints.require_same_env(self, checkpoint[HEADER_KEY], is_resumed)
        if isinstance(self.policy, Policy) and checkpoint[HEADER_KEY]["policy"] is not None:
            restore_scale(self.policy, checkpoint[HEADER_KEY]["policy"])
        if is_resumed:
            with wrap_read_errors("the checkpoint", "its place in the run is missing or damaged"):
                upgrade_checkpoint(checkpoint, self)
                progress.resume(self, checkpoint[HEADER_KEY], checkpoint["loops"]["fit_loop"])

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: PathLike,
        map_location: str | torch.device | None = None,
        hparams_file: PathLike | None = None,
        strict: bool = True,
        load_baseline: bool = True,
        weights_only: bool | None = True,
        **kwargs: Any,
    ) -> Self:
        """Rebuild the env, the policy and the module. `kwargs` replace stored arguments, or give objects.

        So does the YAML file `hparams_file`. No value of `weights_only` makes it unpickle objects. Of
        RL4CO's checkpoints it takes the policy's weights, and the baseline starts anew.
        """
        if hparams_file is not None:
            kwargs = yaml.safe_load(Path(hparams_file).read_text()) | kwargs
        checkpoint = read_checkpoint(checkpoint_path, accept_rl4co=True)
        with wrap_read_errors(checkpoint_path, "the model cannot be rebuilt from it"):
            module = checkpoints.rebuild_model(cls, checkpoint, kwargs)
            module.on_load_checkpoint(checkpoint)
        tensors = checkpoint["state_dict"]
        load_baseline = load_baseline and "from_rl4co" not in checkpoint[HEADER_KEY]
        if load_baseline and any(
            name.startswith("baseline.") for name in tensors.keys() - module.state_dict()
        ):
            module.post_setup_hook()  # Where a baseline written for RL4CO makes its modules.
        if not load_baseline:
            tensors = {name: value for name, value in tensors.items() if not name.startswith("baseline.")}
        module.load_state_dict(tensors, strict=strict and load_baseline)
        return module if map_location is None else module.to(map_location)


def _set_keyword(dataloader_idx: int | None) -> dict[str, int]:
    """For `shared_step`, whose overrides need not know of several sets."""
    return {} if dataloader_idx is None else {"dataloader_idx": dataloader_idx}
