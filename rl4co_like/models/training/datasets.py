"""A module's whole datasets: made when first asked for, from the env's files or seed."""

import re
from pathlib import Path
from typing import Any

from rl4co_like.envs import RL4COEnvBase
from rl4co_like.envs.common.seeding import RandomStream
from rl4co_like.envs.standard_sets import DISTRIBUTIONS_PER_PROBLEM, generate_dataset
from rl4co_like.files import PathLike
from rl4co_like.models.training.batches import derive_seed
from rl4co_like.models.training.requirements import overrides

_DEFAULT_SEEDS = {"val": 4321, "test": 1234}
_DEFAULT_NAME = re.compile(r"([a-z]+)(?:_([a-z]+))?(\d+)_(?:val|test)_seed(\d+)\.npz")
"""The problem, distribution, size and seed."""


class PhaseDataset:
    """The attribute `<phase>_dataset`. One that is assigned stays. Ours follows the env and `data_cfg`.

    That for training is the current epoch's, through `wrap_dataset`.
    """

    def __init__(self, phase: str) -> None:
        self.phase, self._given, self._made = phase, f"_given_{phase}_dataset", f"_made_{phase}_dataset"

    def __set__(self, module: Any, dataset: Any) -> None:
        vars(module)[self._given] = dataset

    def __get__(self, module: Any, owner: type) -> Any:
        if module is None:
            return self
        if (held := self.held(module)) is not None:
            return held
        key, (before, source, _) = self._key(module), vars(module).get(self._made, ((None,), None, None))
        is_file = getattr(module.env, f"{self.phase}_file") is not None
        if not (is_file and before[:-1] == key[:-1]):  # A file is read once for all epochs.
            source = self._make(module, is_file, key[-1])
        dataset = module.wrap_dataset(source) if self.phase == "train" else source
        vars(module)[self._made] = key, source, dataset
        return dataset

    def held(self, module: Any) -> Any:
        """The dataset if it exists already, and else None."""
        if (given := vars(module).get(self._given)) is not None:
            return given
        key, _, dataset = vars(module).get(self._made, (None, None, None))
        return dataset if key == self._key(module) else None

    def _key(self, module: Any) -> tuple[Any, ...]:
        """What the dataset depends on. The last entry tells a run's epochs apart."""
        env, phase, progress = module.env, self.phase, module.progress
        seed = env.seed if phase == "train" else env.stream.evaluation_seed
        source = env, seed, getattr(env, f"{phase}_file"), module.data_cfg[f"{phase}_data_size"]
        if phase != "train":
            return *source, 0
        return *source, env.generator, progress.steps - progress.steps_in_epoch

    def _make(self, module: Any, is_file: bool, steps_before: int) -> Any:
        env, size = module.env, module.data_cfg[f"{self.phase}_data_size"]
        if is_file:
            return env.dataset(size, phase=self.phase)
        seed = (
            derive_seed(env, "epoch", steps_before) if self.phase == "train" else derive_seed(env, self.phase)
        )
        if not overrides(env, RL4COEnvBase, "dataset"):
            return env.dataset_cls(env.generate(size, seed=seed).cpu())
        stream, env.stream = env.stream, RandomStream(seed)
        try:
            return env.dataset(size, phase=self.phase)
        finally:
            env.stream = stream


def write_default_data(env: RL4COEnvBase, folder: PathLike) -> None:
    """Write the literature's validation and test sets, where they are missing.

    They go to the env's files that have RL4CO's names, such as `tsp50_val_seed4321.npz`. For a phase without
    files, the set of the env's own size goes under `folder`.
    """
    problem = env.name.replace("cvrp", "vrp")
    for phase, seed in _DEFAULT_SEEDS.items():
        files, size = getattr(env, f"{phase}_file"), getattr(env.generator, env.size_key, None)
        if files is None and problem in DISTRIBUTIONS_PER_PROBLEM and isinstance(size, int):
            generate_dataset(data_dir=folder, name=phase, problem=problem, graph_sizes=size, seed=seed)
        for path in files if isinstance(files, list) else [files] if files else []:
            if (named := _DEFAULT_NAME.fullmatch(Path(path).name)) and named[1] in DISTRIBUTIONS_PER_PROBLEM:
                kind: dict[str, Any] = {"problem": named[1], "data_distribution": named[2]}
                generate_dataset(path, graph_sizes=int(named[3]), seed=int(named[4]), **kind)
