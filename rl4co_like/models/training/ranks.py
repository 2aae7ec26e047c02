"""What the processes of a run must agree on, and where they must differ. One process needs none of it."""

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

import torch
from lightning import Callback, Trainer
from torch import Tensor, distributed
from torch.utils.data import DistributedSampler

Item = TypeVar("Item")

# torch's process group outlives a run, so it does not tell whether other ranks are listening.
_place: ContextVar[tuple[int, int]] = ContextVar("rank and ranks", default=(0, 1))
place = _place.get
"""This process's rank in the current run, and the number of ranks."""


def gather(item: Item, ranks: int | None = None) -> list[Item]:
    """Every rank's `item`, in order. All ranks must call this together. Outside a run, give `ranks`."""
    items = [item] * (ranks or place()[1])
    if len(items) > 1 and distributed.is_initialized():
        distributed.all_gather_object(items, item)
    return items


def mean_over_ranks(value: Tensor) -> Tensor:
    """The mean of every rank's `value`, on its device. All ranks must call this together."""
    ranks = place()[1]
    if ranks == 1:
        return value
    total = value.detach().clone()
    distributed.all_reduce(total)
    return total / ranks


def own_share(count: int) -> range:
    """This rank's part of `count` items. It may be empty, but is not on the first rank."""
    rank, ranks = place()
    return range(-(-count * rank // ranks), -(-count * (rank + 1) // ranks))


class ExactSampler(DistributedSampler):
    """Gives each instance to one rank, where the stock sampler repeats some to even the ranks out.

    Lightning would skip the loop on a rank without instances, and leave the others waiting. Such a rank
    `is_idle`: it runs the first instance, and its results are dropped.
    """

    def __init__(self, dataset: Any) -> None:
        rank, ranks = place()
        super().__init__(dataset, ranks, rank, shuffle=False)
        share = own_share(len(dataset))
        self.is_idle, self.indices = not share, share or range(1)

    def __iter__(self) -> Iterator[int]:
        return iter(self.indices)

    def __len__(self) -> int:
        return len(self.indices)


class RankAgreement(Callback):
    """Gives all ranks the first one's env seed and buffers."""

    def setup(self, trainer: Trainer, module: Any, stage: str) -> None:
        _place.set((trainer.global_rank, trainer.world_size))
        module.reseed(*gather((module.env.seed, module.env.stream.evaluation_seed))[0])

    def on_validation_start(self, trainer: Trainer, module: Any) -> None:
        """DDP evens out buffers only before a step, and the step moves batch norm's statistics apart."""
        if trainer.world_size > 1:
            for buffer in module.buffers():
                first = buffer.clone(memory_format=torch.contiguous_format)
                distributed.broadcast(first, 0)
                buffer.copy_(first)

    def teardown(self, trainer: Trainer, module: Any, stage: object) -> None:
        _place.set((0, 1))

    on_train_epoch_end: Any = on_validation_start
    on_exception: Any = teardown
