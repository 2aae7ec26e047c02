"""The sets of Kool et al. (2019), as files with RL4CO's names, and RouteFinder's (Berto et al., 2024)."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from tensordict import TensorDict

from rl4co_like.data.npz import check_extension
from rl4co_like.envs.common.base import get_env_class
from rl4co_like.envs.common.generator import STANDARD_COUNT
from rl4co_like.envs.routing.mtvrp.generator import STANDARD_DEPOTS, get_vehicle_capacity
from rl4co_like.envs.routing.mtvrp.instances import MIXED, check_entries
from rl4co_like.envs.routing.mtvrp.variants import VARIANTS
from rl4co_like.errors import InputError, require_count, require_known
from rl4co_like.files import PathLike

__all__ = ["DISTRIBUTIONS_PER_PROBLEM", "generate_dataset", "generate_default_datasets", "mtvrp_set"]

DISTRIBUTIONS_PER_PROBLEM: dict[str, list[str | None]] = {
    "tsp": [None],
    "vrp": [None],
    "pctsp": [None],
    "op": ["const", "unif", "dist"],
    "pdp": [None],
    "atsp": [None],
}
_MTVRP_COUNT, _MTVRP_HORIZON, _MTVRP_LIMIT = 1000, 4.6, 2.8
_NAME = re.compile(r"(mtvrp:)?([a-z]+)(?:_(const|unif|dist))?(\d{1,6})")


@dataclass(frozen=True)
class StandardSet:
    """A test set of the literature. `kind` is the variant of `mtvrp`, or the prizes of `op`."""

    problem: str
    size: int
    kind: str | None = None

    @classmethod
    def named(cls, name: str) -> Self:
        """Such as `tsp100`, `op_unif50` or `mtvrp:ovrptw50`. Only RouteFinder's `cvrp` needs the prefix."""
        if parts := _NAME.fullmatch(name.lower()):
            prefix, stem, prizes, size = (
                parts[1],
                parts[2],
                parts[3],
                require_count("the size", int(parts[4])),
            )
            if not prizes and (prefix or (stem in VARIANTS and stem != "cvrp")):
                require_known("variant", stem, VARIANTS)
                return cls("mtvrp", size, stem)
            problem = "cvrp" if stem == "vrp" else stem
            if not prefix and (problem == "op" or not prizes) and _has_standard_set(problem):
                return cls(problem, size, prizes)
        raise InputError(
            f"{name!r} is neither an env nor a standard set, such as tsp100, op_unif50 or mtvrp:ovrptw50"
        )

    @classmethod
    def matching(cls, problem: str, parameters: Mapping[str, Any]) -> Self | None:
        """The set that these arguments of the env's generator describe, if there is one."""
        rest = dict(parameters)
        if type(size := rest.pop(get_env_class(problem).size_key, None)) is not int or size < 1:
            return None
        if problem == "mtvrp" and len(rest) == 1 and str(rest.get("variant_preset")) in VARIANTS:
            return cls(problem, size, rest["variant_preset"])
        return cls(problem, size) if not rest and _has_standard_set(problem) else None

    @property
    def count(self) -> int:
        """Of the instances in the published set."""
        return _MTVRP_COUNT if self.problem == "mtvrp" else STANDARD_COUNT

    def draw(self, count: int, seed: int = 1234) -> TensorDict:
        """Its first `count` instances. Another `seed` gives a set to validate on."""
        if self.problem == "mtvrp":
            return mtvrp_set(f"{self.kind}{self.size}", count, seed)
        # Uniform prizes are drawn after the coordinates of the full set.
        random, drawn = np.random.RandomState(seed), max(count, self.count) if self.kind == "unif" else count
        instances = get_env_class(self.problem).standard_instances(self.size, drawn, random)
        if self.kind == "unif":
            instances["prize"] = torch.from_numpy(
                (1 + random.randint(0, 100, (drawn, self.size))) / 100
            ).float()
        elif self.kind == "const":
            instances["prize"] = torch.ones(count, self.size)
        return instances[:count]


def _has_standard_set(problem: str) -> bool:
    try:
        get_env_class(problem).standard_instances(20, 1, np.random.RandomState(0))
    except (InputError, NotImplementedError):
        return False
    return True


def generate_dataset(
    filename: PathLike | Sequence[PathLike] | None = None,
    data_dir: PathLike = "data",
    name: str | None = None,
    problem: str | Sequence[str] = "all",
    data_distribution: str = "all",
    dataset_size: int = 10_000,
    graph_sizes: int | Sequence[int] = (20, 50, 100),
    overwrite: bool = False,
    seed: int = 1234,
    disable_warning: bool = True,
    distributions_per_problem: Mapping[str, Sequence[str | None]] | None = None,
) -> None:
    """Write `data_dir/PROBLEM/PROBLEM[_DISTRIBUTION]SIZE_NAME_seedSEED.npz`, or one `filename` for each set.

    Fewer than 10,000 instances are the first of the full set. A file that exists is kept without `overwrite`.
    """
    table = distributions_per_problem or DISTRIBUTIONS_PER_PROBLEM
    problems = list(table) if problem == "all" else [problem] if isinstance(problem, str) else problem
    sets = []
    for each in ("vrp" if each == "cvrp" else each for each in problems):
        require_known("problem with a standard set", each, DISTRIBUTIONS_PER_PROBLEM)
        kinds = DISTRIBUTIONS_PER_PROBLEM[each]
        for kind in table.get(each, kinds) if data_distribution == "all" else [data_distribution]:
            if kind not in kinds:
                raise InputError(f"{each} has the distributions {kinds}, not {kind!r}")
            sets += [(each, kind, int(size)) for size in np.atleast_1d(graph_sizes)]
    if filename is None:
        stems = ((each, f"{each}{f'_{kind}' if kind else ''}{size}") for each, kind, size in sets)
        paths = [Path(data_dir, each, f"{stem}_{name}_seed{seed}.npz") for each, stem in stems]
    else:
        names = [filename] if isinstance(filename, str | os.PathLike) else filename
        paths = [Path(check_extension(each)) for each in names]
    if len(paths) != len(sets):
        raise InputError(f"filename names {len(paths)} files, but {len(sets)} datasets are asked for")
    for path, (each, kind, size) in zip(paths, sets, strict=True):
        if overwrite or not path.exists():
            standard = StandardSet("cvrp" if each == "vrp" else each, require_count("graph size", size), kind)
            instances = standard.draw(require_count("dataset_size", dataset_size), seed)
            get_env_class(standard.problem).save_data(instances, path)
        elif not disable_warning:
            warnings.warn(f"{path} exists, and is kept: pass overwrite=True to replace it", stacklevel=2)


def generate_default_datasets(data_dir: PathLike, generate_eda: bool = False) -> None:
    """Write every validation and test set that `data_dir` lacks. Those of `atsp` take about 1 GB."""
    if generate_eda:
        raise InputError("generate_eda needs the chip-placement envs, which this package does not have")
    for name, seed in (("val", 4321), ("test", 1234)):
        generate_dataset(data_dir=data_dir, name=name, seed=seed)


def mtvrp_set(name: str, count: int = _MTVRP_COUNT, seed: int = 1234) -> TensorDict:
    """The first `count` of the 1,000 instances of a test set of RouteFinder, such as `mdovrpbltw50`.

    The name is a variant of `mtvrp` and a number of customers. Another `seed` gives a set to validate on.
    """
    if not (parts := re.fullmatch(r"([a-z]+)(\d{1,6})", name.lower())):
        raise InputError(
            f"a set's name is a variant and a number of customers, such as ovrptw50, not {name!r}"
        )
    require_known("variant", parts[1], VARIANTS)
    variant, size = VARIANTS[parts[1]], require_count("the number of customers", int(parts[2]))
    total, random = max(require_count("count", count), _MTVRP_COUNT), np.random.RandomState(seed)
    depots, capacity = STANDARD_DEPOTS if variant.several_depots else 1, get_vehicle_capacity(size)
    locs = random.uniform(size=(total, depots + size, 2))
    distance = np.linalg.norm(locs[:, depots:] - locs[:, :1], axis=-1)
    linehaul = random.randint(1, 10, distance.shape)
    arrays = {"locs": locs}
    columns = {"vehicle_capacity": 1, "capacity_original": capacity, "speed": 1, "num_depots": depots}
    if variant.has_backhauls:
        is_backhaul, backhaul = random.rand(total, size) < 0.2, np.zeros_like(linehaul)
        backhaul[is_backhaul], linehaul[is_backhaul] = random.randint(1, 10, is_backhaul.sum()), 0
        arrays["demand_backhaul"] = backhaul / capacity
        columns["backhaul_class"] = MIXED if variant.mixes_hauls else 1
    arrays["demand_linehaul"] = linehaul / capacity
    if variant.has_windows:
        arrays |= _draw_mtvrp_windows(distance, depots, random)
    if variant.has_limit:
        # The other depots count among the nodes that the first one must reach.
        shortest = 2 * np.linalg.norm(locs - locs[:, :1], axis=-1).max(-1, keepdims=True) + 1e-6
        arrays["distance_limit"] = random.uniform(shortest, np.maximum(_MTVRP_LIMIT, shortest + 1e-6))
    if variant.is_open:
        columns["open_route"] = True
    arrays |= {key: np.full((total, 1), value) for key, value in columns.items()}
    td = TensorDict({key: torch.from_numpy(value[:count]).float() for key, value in arrays.items()}, [count])
    return td.update(check_entries(td))


def _draw_mtvrp_windows(
    distance: np.ndarray, depots: int, random: np.random.RandomState
) -> dict[str, np.ndarray]:
    service, width = 0.15 + 0.03 * random.rand(*distance.shape), 0.18 + 0.02 * random.rand(*distance.shape)
    opens = distance + random.rand(*distance.shape) * (_MTVRP_HORIZON - service - width - 2 * distance)
    windows = np.pad(np.stack([opens, opens + width], -1), ((0, 0), (depots, 0), (0, 0)))
    windows[:, :depots, 1] = _MTVRP_HORIZON
    return {"service_time": np.pad(service, ((0, 0), (depots, 0))), "time_windows": windows}
