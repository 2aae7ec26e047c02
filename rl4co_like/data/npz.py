"""Reading and writing npz files whose arrays each have one row per instance."""

import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.errors import InputError, MissingFileError
from rl4co_like.files import PathLike, write_atomically

FORMAT_VERSION = 1
# The version is the archive's comment, so that numpy and RL4CO see the instances and nothing else.
_COMMENT = b"rl4co-like dataset format %d"
_COMMENT_PATTERN = re.compile(rb"rl4co-like dataset format (\d{1,9})")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, MemoryError, TokenError)


def read_npz(path: PathLike) -> TensorDict:
    """The file's arrays, `[B, ...]` each, with their dtypes. Nothing is ever unpickled."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_version(archive.comment)
            arrays = {name.removesuffix(".npy"): _read_array(archive, name) for name in archive.namelist()}
        return TensorDict(arrays, batch_size=[_count_instances(arrays)])
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except FileNotFoundError as error:
        raise MissingFileError(f"{path}: no such file") from error
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror or error}") from error
    except _DAMAGE as error:
        raise InputError(f"{path}: not an npz file, or a truncated one ({error})") from error


def write_npz(entries: Mapping[str, Tensor], path: PathLike, compress: bool = False) -> None:
    """Write tensors, `[B, ...]` each, to exactly `path`. Equal data gives equal bytes."""
    for key, value in entries.items():
        if not isinstance(value, Tensor):
            raise InputError(f"{Path(path)}: cannot store {key!r}, which is not a tensor")
    _count_instances(entries)
    with write_atomically(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.comment = _COMMENT % FORMAT_VERSION
        for key, value in entries.items():
            member = zipfile.ZipInfo(f"{key}.npy")
            member.compress_type = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
            with archive.open(member, "w", force_zip64=True) as target:
                np.lib.format.write_array(target, value.numpy(force=True), allow_pickle=False)


def _check_version(comment: bytes) -> None:
    match = _COMMENT_PATTERN.fullmatch(comment)
    if match and int(match[1]) > FORMAT_VERSION:
        raise InputError(
            f"format version {int(match[1])} is newer than version {FORMAT_VERSION}; upgrade rl4co-like"
        )


def _read_array(archive: zipfile.ZipFile, name: str) -> Tensor:
    key = name.removesuffix(".npy")
    try:
        with archive.open(name) as stream:
            array = np.lib.format.read_array(stream, allow_pickle=False)
    except _DAMAGE as error:
        cause = "it holds pickled objects" if "allow_pickle" in str(error) else str(error).partition("\n")[0]
        raise InputError(f"cannot read {key!r}: {cause}") from error
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise InputError(f"{key!r} has dtype {array.dtype}, but only plain numbers can be loaded")
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), order="C", copy=False))


def _count_instances(arrays: Mapping[str, Tensor]) -> int:
    for key, array in arrays.items():
        if array.dim() == 0:
            raise InputError(f"{key!r} is a single number, but every array needs a row per instance")
    lengths = {key: len(array) for key, array in arrays.items()}
    if len(set(lengths.values())) > 1:
        listing = ", ".join(f"{key!r} has {length}" for key, length in lengths.items())
        raise InputError(f"the arrays disagree on the number of instances: {listing}")
    count = next(iter(lengths.values()), 0)
    if count == 0:
        raise InputError("there are no instances")
    return count
