"""Reading what `torch.save` wrote, if that is nothing but tensors and plain values.

`weights_only` alone builds any class that some library has declared safe, allocates whatever size the file
names, and compares no checksum.
"""

import pickletools
import re
import warnings
import zipfile
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from torch import Tensor

from rl4co_like.data.archives import naming_faults, open_archive
from rl4co_like.errors import InputError
from rl4co_like.files import PathLike
from rl4co_like.limits import MOST_HEADER_BYTES, MOST_WEIGHT_BYTES, require_bytes

_PLAIN = re.compile(
    r"collections (OrderedDict|Counter)|(__builtin__|builtins) (set|complex)|_codecs encode"
    r"|torch (Size|device|[A-Za-z0-9]+Storage|bool|b?float\d+|u?int\d+)"
    r"|torch\._utils _rebuild_(tensor_v2|parameter)"
)
_SPARE_VALUES = 100_000


def read_plain_checkpoint(path: PathLike) -> Any:
    """The file's content, on the CPU."""
    with naming_faults(path, "not a readable checkpoint: it is truncated or damaged", UnpicklingError):
        with open_archive(path, MOST_WEIGHT_BYTES) as archive:
            length = _check_description(archive)
            if name := archive.testzip():
                raise zipfile.BadZipFile(f"{name!r} has a wrong checksum")
        with Path(path).open("rb") as stream, warnings.catch_warnings(action="ignore"):
            # torch takes a file that begins otherwise for its older format, which nothing here has checked.
            if stream.read(4) != b"PK\x03\x04":
                raise zipfile.BadZipFile("it does not begin as a zip file")
            stream.seek(0)
            content = torch.load(stream, map_location="cpu", weights_only=True)
        _check_extent(content, length + _SPARE_VALUES)
        return content


def _check_description(archive: zipfile.ZipFile) -> int:
    """Look through the pickle without running it, and return its length."""
    members = [member for member in archive.infolist() if member.filename.lower().endswith("/data.pkl")]
    if len(members) != 1:
        raise InputError("not a readable checkpoint: torch did not write this file")
    require_bytes("what is no tensor", members[0].file_size, MOST_HEADER_BYTES)
    for operation, argument, _ in pickletools.genops(archive.read(members[0])):
        if operation.name == "GLOBAL" and not _PLAIN.fullmatch(str(argument)):
            name = str(argument).replace(" ", ".")[:100]
            raise InputError(f"not a readable checkpoint: it holds pickled objects ({name!r})")
    return members[0].file_size


def _check_extent(content: Any, most_values: int) -> None:
    """A few bytes can describe a huge tensor of one repeated number, or a list that holds itself."""
    waiting, tensor_bytes = [content], 0
    while waiting:
        value = waiting.pop()
        if isinstance(value, Tensor):
            tensor_bytes += value.numel() * value.element_size()
        elif isinstance(value, dict | list | tuple | set):
            most_values -= len(value)
            if most_values < 0:
                raise ValueError("its values repeat without end")
            waiting += value.values() if isinstance(value, dict) else value
    require_bytes("once unpacked, the file", tensor_bytes, MOST_WEIGHT_BYTES)
