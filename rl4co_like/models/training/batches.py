"""Training batches that follow from their number in the run, so that a run can resume at any of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict

from rl4co_like.envs import RL4COEnvBase
from rl4co_like.models.training.ranks import place
from rl4co_like.models.training.requirements import overrides

PURPOSES = ("train", "val", "test", "baseline", "samples", "epoch", "task")


def derive_seed(env: RL4COEnvBase, purpose: str, *position: int) -> int:
    """A seed for one place in a run, so that instances do not depend on what was drawn before them."""
    seed = env.stream.evaluation_seed if purpose in ("val", "test") else env.seed
    return int(np.random.SeedSequence([seed, PURPOSES.index(purpose), *position]).generate_state(1)[0])


@dataclass
class Cursor:
    """How many batches a module has drawn, and how much of the next pass it has had already."""

    drawn: int = 0
    steps_to_skip: int = 0


class Batches:
    """A module's training data. Each pass is an epoch, and gives each batch `steps_per_batch` times.

    Ranks get different instances and equally many batches, for which a dataset's first instances pad it.
    """

    def __init__(self, module: Any) -> None:
        self.module = module
        self.batch_size, self.repeats = module.train_batch_size, module.steps_per_batch
        self.rank, self.ranks = place()
        # Once only: Lightning also asks after the last epoch, when no further dataset is needed.
        self._length = -(-self.own_size // self.batch_size) * self.repeats

    @property
    def dataset(self) -> Any:
        """The epoch's whole data if the module has or needs it, and else None."""
        module, env = self.module, self.module.env
        is_needed = env.train_file or module.wraps_datasets() or overrides(env, RL4COEnvBase, "dataset")
        return module.train_dataset if is_needed else type(module).train_dataset.held(module)

    @property
    def own_size(self) -> int:
        size = self.module.data_cfg["train_data_size"] if self.dataset is None else len(self.dataset)
        return -(-size // self.ranks)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[TensorDict]:
        cursor, draw = self.module.cursor, self._generate if self.dataset is None else self._read
        first, used = divmod(cursor.steps_to_skip, self.repeats)
        cursor.steps_to_skip, earlier = 0, cursor.drawn - first - (used > 0)
        for number, batch in enumerate(draw(earlier, first), earlier + first + 1):
            cursor.drawn = number
            yield from repeat(batch, self.repeats - used)
            used = 0

    def _generate(self, earlier: int, first: int) -> Iterator[TensorDict]:
        """From its batch `first` on, the pass that follows `earlier` batches."""
        size, earlier = self.own_size, 0 if getattr(self.module._trainer, "overfit_batches", 0) else earlier
        for index, start in enumerate(range(first * self.batch_size, size, self.batch_size), first):
            seed = derive_seed(self.module.env, "train", self.rank, earlier + index + 1)
            yield self.module.draw_instances(min(self.batch_size, size - start), seed)

    def _read(self, earlier: int, first: int) -> Iterator[TensorDict]:
        dataset = self.dataset
        rows = torch.arange(self.rank, self.own_size * self.ranks, self.ranks) % len(dataset)
        if self.module.shuffle_train_dataloader:
            random = torch.Generator().manual_seed(derive_seed(self.module.env, "train", 0, max(0, earlier)))
            rows = torch.randperm(len(dataset), generator=random)[rows]
        batches = [part.tolist() for part in rows.split(self.batch_size)[first:]]
        return iter(self.module.make_loader(dataset, batch_sampler=batches))

    def state_dict(self) -> dict[str, Any]:
        """Tells Lightning that a pass can be resumed. The module's `progress` holds the state."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """See `state_dict`."""
