"""The part of `RL4COLitModule` that gives a Trainer its instances."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from lightning import LightningModule
from torch.utils.data import DataLoader

from rl4co_like.data import TensorDictDataset
from rl4co_like.envs import RL4COEnvBase
from rl4co_like.errors import InputError, require_count
from rl4co_like.models.algorithms.batches import Cursor, DatasetBatches, GeneratedBatches, derive_seed
from rl4co_like.models.algorithms.ranks import exact_sampler


class DataHooks(LightningModule):
    """A base of `RL4COLitModule`, whose constructor sets the attributes without a value here."""

    steps_per_batch = 1
    """How many steps of the Trainer get the same instances."""

    env: RL4COEnvBase
    batch_sizes: dict[str, Any]
    data_sizes: dict[str, int]
    shuffle_train_dataloader: bool
    dataloader_num_workers: int
    cursor: Cursor
    _datasets: dict[str, Any]

    def setup(self, stage: str = "fit") -> None:
        """Read the files now, so that a bad one stops the run before it has cost anything."""
        self._dataset("test" if stage == "test" else "val")
        if stage == "fit" and self.env.train_file is not None and "train" not in self._datasets:
            try:
                self._check_train_file(self._dataset("train"))
            except InputError:
                self._datasets.pop("train", None)
                raise

    def reseed(self, seed: int) -> None:
        """Give the env another seed, and forget the instances that were drawn from the old one."""
        self.env.set_seed(seed)
        self._datasets.clear()

    @property
    def val_dataset(self) -> Any:
        return self._dataset("val")

    @property
    def test_dataset(self) -> Any:
        return self._dataset("test")

    def train_dataloader(self) -> Any:
        return self._training_batches(
            env=self.env,
            batch_size=self.batch_sizes["train"],
            rank=self.global_rank,
            ranks=1 if self._trainer is None else self.trainer.world_size,
            repeats=self.steps_per_batch,
            cursor=self.cursor,
        )

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        return self._loaders("val")

    def test_dataloader(self) -> DataLoader | list[DataLoader]:
        return self._loaders("test")

    def set_suffix(self, phase: str, dataloader_idx: int) -> str:
        """What ends the names of a set's metrics: `/<name>` where there are several sets."""
        sets, loaders = self._datasets.get(phase), getattr(self._trainer, f"{phase}_dataloaders", None)
        if isinstance(sets, dict):
            return f"/{list(sets)[dataloader_idx]}"
        return f"/{dataloader_idx}" if isinstance(loaders, list | tuple) and len(loaders) > 1 else ""

    def _check_train_file(self, dataset: Any) -> None:
        """Raise `InputError` if the algorithm cannot learn from these instances."""

    def _training_batches(self, **common: Any) -> GeneratedBatches:
        if self.env.train_file is None:
            return GeneratedBatches(size=self.data_sizes["train"], **common)
        dataset = self._dataset("train")
        load = partial(self._load_batches, dataset)
        return DatasetBatches(size=len(dataset), load=load, shuffle=self.shuffle_train_dataloader, **common)

    def _dataset(self, phase: str) -> Any:
        if phase not in self._datasets:
            size = self.data_sizes[phase]
            if getattr(self.env, f"{phase}_file") is None:
                instances = self.env.generate(size, seed=derive_seed(self.env, phase))
                self._datasets[phase] = self.env.dataset_cls(instances.cpu())
            else:
                self._datasets[phase] = self.env.dataset(size, phase)
        return self._datasets[phase]

    def _loaders(self, phase: str) -> DataLoader | list[DataLoader]:
        named, sizes = self._dataset(phase), self.batch_sizes[phase]
        sets = list(named.values()) if isinstance(named, dict) else [named]
        sizes = sizes if isinstance(sizes, Sequence) else [sizes] * len(sets)
        if len(sizes) != len(sets):
            raise InputError(f"{phase}_batch_size has {len(sizes)} entries for {len(sets)} sets")
        loaders = [
            self._loader(each, batch_size=require_count("batch size", size), sampler=exact_sampler(each))
            for each, size in zip(sets, sizes, strict=True)
        ]
        return loaders if isinstance(named, dict) else loaders[0]

    def _load_batches(self, dataset: Any, indices: list[list[int]]) -> DataLoader:
        return self._loader(dataset, batch_sampler=indices)

    def _loader(self, dataset: Any, **batching: Any) -> DataLoader:
        return DataLoader(
            dataset,
            num_workers=self.dataloader_num_workers,
            collate_fn=getattr(dataset, "collate_fn", TensorDictDataset.collate_fn),
            # Without a generator of its own, it draws from the global one on every pass.
            generator=torch.Generator(),
            **batching,
        )
