"""The test sets that papers ship: Kool's pickled lists, and text lines `x y ... output tour`."""

import math
import pickle
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from tensordict import TensorDict

from rl4co_like.data.archives import require_file, wrap_read_errors
from rl4co_like.data.npz import read_npz
from rl4co_like.errors import InputError
from rl4co_like.files import PathLike
from rl4co_like.limits import MAX_DATASET_BYTES, MAX_LIST_BYTES, MAX_NODES, require_bytes

# The entries of an instance's tuple, each with its number of axes.
_PLACES = {"depot": 1, "locs": 2}
_CVRP = _PLACES | {"demand": 1, "capacity": 0}
_OP = _PLACES | {"prize": 1, "max_length": 0}
_PCTSP = _PLACES | {"penalty": 1, "deterministic_prize": 1, "stochastic_prize": 1}
_PLAIN_OPCODES = (
    "PROTO FRAME STOP MARK EMPTY_LIST LIST APPEND APPENDS EMPTY_TUPLE TUPLE TUPLE1 TUPLE2 TUPLE3 "
    "INT BININT BININT1 BININT2 LONG1 FLOAT BINFLOAT MEMOIZE PUT BINPUT LONG_BINPUT GET BINGET LONG_BINGET"
)


class _Opcodes(dict[int, Any]):
    def __missing__(self, opcode: int) -> Any:
        raise InputError(
            "this pickle holds more than lists and numbers, and is not loaded; "
            "save arrays with tolist(), or as an npz file"
        )


class _ListUnpickler(pickle._Unpickler):
    """It knows no opcode that imports or calls. The one in C also allocates whatever an index asks for."""

    dispatch: ClassVar[Any] = _Opcodes(
        {
            code: pickle._Unpickler.dispatch[code]
            for [code] in (getattr(pickle, name) for name in _PLAIN_OPCODES.split())
        }
    )


def read_dataset(path: PathLike, problem: str) -> TensorDict:
    """The instances of an npz file, a pickle or text lines, as this problem's npz file would hold them."""
    with wrap_read_errors(path, "not a dataset: an npz file, pickled lists, or lines 'x y ... output tour'"):
        if (suffix := Path(path).suffix.lower()) != ".npz" and require_file(path, MAX_DATASET_BYTES):
            with Path(path).open("rb") as stream:
                start = stream.read(2)
            if start != b"PK":
                require_file(path, MAX_LIST_BYTES)
                is_pickle = start.startswith(pickle.PROTO) or suffix in (".pkl", ".pickle")
                arrays = _read_pickle(Path(path), problem) if is_pickle else _read_lines(Path(path))
                entries = {key: torch.from_numpy(array) for key, array in arrays.items()}
                return TensorDict(entries, [len(entries["locs"])])
    return read_npz(path)


def _read_pickle(path: Path, problem: str) -> dict[str, np.ndarray]:
    with path.open("rb") as stream:
        instances = _ListUnpickler(stream).load()
    if len(_shape(instances)) < 3:
        raise InputError(
            "expected a list of instances, each a list of points or a tuple that begins with the depot"
        )
    first = instances[0]
    if len(first) < 2 or len(_shape(first[1])) == 1:
        return {"locs": _stack(instances, "locs", 2)}
    layout = _PCTSP if len(first) == len(_PCTSP) else _OP if problem == "op" else _CVRP
    if any(len(each) != len(layout) for each in instances):
        raise InputError(f"expected each instance to be a tuple ({', '.join(layout)})")
    arrays = {
        key: _stack([each[index] for each in instances], key, axes)
        for index, (key, axes) in enumerate(layout.items())
    }
    if layout is not _PCTSP:
        # Only their numbers tell the two apart: demands are whole, and prizes at most 1.
        amounts, limits = list(arrays.values())[2:]
        is_whole = (amounts == amounts.round()).all()
        if layout is _OP and is_whole and amounts.max() > 1 and limits.min() >= amounts.max():
            raise InputError("these look like the demands and capacities of a cvrp, not like prizes")
        if layout is _CVRP and not is_whole and amounts.max() <= 1 < limits.min():
            raise InputError("these look like the prizes and lengths of an op, not like demands")
    return arrays


def _shape(value: Any) -> list[int]:
    """Of nested lists, going by their first entries, and up to four axes."""
    shape: list[int] = []
    while isinstance(value, list | tuple) and value and len(shape) < 4:
        shape.append(len(value))
        value = value[0]
    return shape


def _stack(values: list[Any], key: str, axes: int) -> np.ndarray:
    """One entry of all instances, `[B, ...]`. A small pickle may repeat a list many times."""
    shape = _shape(values)
    if key == "depot" and shape[1:-1] == [1]:
        return _stack(values, key="the depot", axes=2)[:, 0]
    if len(shape) != 1 + axes or max(shape[1:], default=0) > MAX_NODES:
        raise InputError(f"{key} has the shape {shape[1:]} in the first instance")
    require_bytes(key, 8 * math.prod(shape), MAX_LIST_BYTES)
    try:
        return np.array(values, dtype=np.float64).astype(np.float32)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{key} must have the shape {shape[1:]} in every instance") from error


def _read_lines(path: Path) -> dict[str, np.ndarray]:
    """The tour counts from 1 or from 0, and may return to its start. Its length is the reference."""
    points: list[np.ndarray] = []
    costs = []
    with path.open(encoding="utf-8-sig") as stream:
        for number, line in enumerate(stream, start=1):
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            before, mark, after = line.lower().partition("output")
            try:
                locs = np.array(before.split(), dtype=np.float64).reshape(-1, 2)
                tour = np.array(after.split(), dtype=np.int64)
            except (ValueError, OverflowError):
                mark = ""
            if not mark or not len(locs) or not (np.abs(locs) < np.finfo(np.float32).max).all():
                raise InputError(f"line {number}: expected 'x y ... output tour', or an npz file or a pickle")
            if points and len(locs) != len(points[0]):
                raise InputError(
                    f"line {number}: {len(locs)} points, but the first line has {len(points[0])}"
                )
            tour = (tour[:-1] if len(tour) > len(locs) and tour[0] == tour[-1] else tour) - (0 not in tour)
            if not np.array_equal(np.sort(tour), np.arange(len(locs))):
                raise InputError(f"line {number}: the tour must visit each of the {len(locs)} points once")
            points.append(locs.astype(np.float32))
            costs.append(np.linalg.norm(locs[tour] - locs[np.roll(tour, 1)], axis=1).sum())
    if not points:
        raise InputError("there are no instances")
    return {"locs": np.stack(points), "reference_cost": np.array(costs)}
