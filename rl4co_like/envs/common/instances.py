"""The half of an env that makes, checks, loads and saves instances."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.data.npz import read_npz, write_npz
from rl4co_like.envs.common.dataset_files import PHASES, FileArgument, is_available, name_files
from rl4co_like.envs.common.specs import SIGNALS, TRANSIENT
from rl4co_like.envs.common.stream import RandomStream
from rl4co_like.envs.common.tensors import BatchSize, as_batch_size
from rl4co_like.envs.common.views import restore
from rl4co_like.errors import InputError, require_known
from rl4co_like.files import PathLike

__all__ = ["InstanceSource"]


class InstanceSource:
    """A base of `RL4COEnvBase`, whose constructor sets the attributes without a value here."""

    generator_class: ClassVar[Callable[..., Any] | None] = None
    """What `generator_params` are passed to."""
    state_only_keys: ClassVar[tuple[str, ...]] = ()
    """Entries of a state that are no part of its instance, and so are not saved."""
    is_stochastic: ClassVar[bool] = False
    """Whether instances hold values that only an action reveals. Then `expected_instances` is needed."""

    generator: Any
    stream: RandomStream
    device: Any
    dataset_cls: Callable[[TensorDict], Any]
    on_missing_file: str

    @classmethod
    def check_instances(cls, td: TensorDict) -> dict[str, Tensor]:
        """Raise `InputError` for bad instances, or return their entries in standard shapes and dtypes."""
        return {}

    def generate(self, batch_size: BatchSize, seed: int | None = None) -> TensorDict:
        """New instances on the env's device: from its stream, or from `seed` alone."""
        if self.generator is None:
            raise InputError(f"{type(self).__name__} has no generator")
        stream = self.stream if seed is None else RandomStream(seed)
        return self._generate_from(stream, as_batch_size(batch_size))

    def _set_generator(self, given: Any, parameters: Mapping[str, Any] | None) -> None:
        """Act on the constructor's `generator` and `generator_params`."""
        own_class = type(self).generator_class
        if parameters is not None and not isinstance(parameters, Mapping):
            raise InputError(f"generator_params must be a mapping, not {parameters!r}")
        if parameters and (given is not None or own_class is None):
            cause = "a generator is given" if given is not None else "the env has no generator_class"
            raise InputError(f"generator_params cannot be used, because {cause}")
        if given is not None:
            self.generator = given
        elif own_class is not None:
            self.generator = own_class(**(parameters or {}))

    def _require_instances(self, td: TensorDict | None) -> TensorDict:
        if td is None:
            raise InputError(f"{type(self).__name__} has no generator, so reset needs instances")
        return td

    def _generate_from(self, stream: RandomStream, batch: torch.Size) -> TensorDict:
        with stream.as_global(self.device), self.device:
            # Users' generators often handle only one batch dimension.
            instances = self.generator([batch.numel()])
        return (instances if len(batch) == 1 else instances.reshape(batch)).to(self.device)

    def dataset(self, batch_size: BatchSize = (), phase: str = "train", filename: FileArgument = None) -> Any:
        """All instances of the phase's file, or else `batch_size` new ones. Several files give a dict.

        `filename` takes the place of the phase's files, and is not joined to `data_dir`.
        """
        require_known("phase", phase, PHASES)
        if filename is None:
            names = getattr(self, f"{phase}_dataloader_names", None)
            files = name_files(phase, getattr(self, f"{phase}_file"), names, "")
        else:
            files = name_files(phase, filename, None, "")
        if phase == "train" and files is not None:
            warnings.warn(f"{files}: training data is fixed, so every epoch sees the same", stacklevel=2)
        if isinstance(files, dict):
            return {name: self._one_dataset(batch_size, path) for name, path in files.items()}
        return self._one_dataset(batch_size, files)

    def _one_dataset(self, batch_size: BatchSize, path: Path | None) -> Any:
        if path is not None and is_available(path, self.on_missing_file):
            return self.dataset_cls(self.load_data(path))
        if not as_batch_size(batch_size):
            raise InputError("dataset needs batch_size, the number of instances to generate")
        return self.dataset_cls(self.generate(batch_size))

    @classmethod
    def load_data(cls, fpath: PathLike, batch_size: BatchSize = ()) -> TensorDict:
        """The checked instances of an npz file: all of them, or the first `batch_size`."""
        td, batch = read_npz(fpath), as_batch_size(batch_size)
        try:
            if batch.numel() > len(td):
                raise InputError(f"{batch.numel()} instances are asked for, but it holds {len(td)}")
            td.update(cls._from_file(td))
            td.update(cls.check_instances(td))
        except InputError as error:
            raise InputError(f"{fpath}: {error}") from error
        return td[: batch.numel()].reshape(batch) if batch else td

    @classmethod
    def save_data(cls, td: TensorDict, fpath: PathLike, compress: bool = False) -> None:
        """Write instances, or those of a state, so that `load_data` gives them back."""
        instances = restore(td).reshape(-1)
        checked = cls.check_instances(instances)
        instances = instances.exclude(*TRANSIENT, *SIGNALS, *cls.state_only_keys).update(checked)
        write_npz({**instances, **cls._to_file(instances)}, fpath, compress)

    @classmethod
    def _from_file(cls, td: TensorDict) -> dict[str, Tensor]:
        """The entries that differ between the on-disk format and memory, in their form for memory."""
        return {}

    @classmethod
    def _to_file(cls, td: TensorDict) -> dict[str, Tensor]:
        """The inverse of `_from_file`."""
        return {}

    @classmethod
    def size_arguments(cls, size: int) -> dict[str, Any]:
        """The `generator_params` for instances of this many nodes, jobs or items."""
        return {"num_loc": size}

    def expected_instances(self, td: TensorDict) -> TensorDict:
        """The instances of `td` as they are known beforehand: with expectations for unrevealed values."""
        if self.is_stochastic:
            raise NotImplementedError(f"{type(self).__name__} must define expected_instances(td)")
        return td

    @classmethod
    def standard_instances(cls, size: int, count: int, random: np.random.RandomState) -> TensorDict:
        """The first `count` instances of the literature's test set, in the form that `load_data` gives."""
        raise NotImplementedError(f"{cls.__name__} has no standard test set")
