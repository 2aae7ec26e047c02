"""How large an input may be. Each limit is checked before anything of that size is allocated.

`docs/stored-formats.md` states them all.
"""

from rl4co_like.errors import InputError

_MEBIBYTE, _GIBIBYTE = 2**20, 2**30

MAX_NODES = 1_000_000
"""Also of jobs or items, and along any axis of an instance in a dataset."""
MAX_VEHICLES = 1_000_000
"""Of a fleet whose vehicles differ, since a solution has a route for each."""
MAX_VEHICLE_TYPES = 10_000
"""Of a file, where each depot has types of its own."""
MAX_MATRIX_NODES = 10_000
"""For anything that takes n by n numbers: 800 MB of them."""

# Text files.

MAX_TEXT_BYTES = 64 * _MEBIBYTE
"""Of a text file, and of a gzipped one once unpacked."""
MAX_LINES = 5_000_000
MAX_TABLE_LINES = 2**20
"""Of a CSV file: as many as a spreadsheet has."""
MAX_TABLE_CELLS = 10_000_000
"""Of a workbook, up to each sheet's last cell, and of a matrix or points outside TSPLIB's format."""
MAX_WORKBOOK_BYTES = 256 * _MEBIBYTE
"""Once unpacked. The file itself counts as a text file."""
MAX_INSTANCES = 100_000
"""Of a text file, where each may be as short as three numbers."""
MAX_MACHINES = 10_000
"""A flexible shop may declare machines that it never uses, and each takes a column."""
MAX_SHOP_ENTRIES = 20_000_000
"""Operations times machines, over all the shops of a file."""
MAX_NUMBER = 10**15
"""Not far beyond this, float64 no longer tells whole numbers apart."""

# Stored formats. Each size holds for the file, and for its content once unpacked.

MAX_DATASET_BYTES = 8 * _GIBIBYTE
MAX_LIST_BYTES = 512 * _MEBIBYTE
"""Of a dataset of pickled lists or text lines, which takes several times that while it is read."""
MAX_WEIGHT_BYTES = 4 * _GIBIBYTE
"""Of a safetensors file or a checkpoint."""
MAX_EPISODE_BYTES = 256 * _GIBIBYTE
"""Of a file of episodes, which is read in pieces, and of the store that its capacity calls for."""
MAX_HEADER_BYTES = 16 * _MEBIBYTE
"""Of all that is no tensor in weights, a checkpoint or a file of episodes."""

# Generated instances.

MAX_INSTANCE_BYTES = 512 * _MEBIBYTE
"""Of one instance from `generate`: room for a float32 matrix of `MAX_MATRIX_NODES`."""


def describe_bytes(count: float) -> str:
    """A size in MiB or GiB."""
    return f"{count / _MEBIBYTE:.4g} MiB" if count < _GIBIBYTE else f"{count / _GIBIBYTE:.4g} GiB"


def require_bytes(subject: str, count: float, limit: int) -> None:
    """Raise if `subject`, which takes `count` bytes, is past the `limit`."""
    if count > limit:
        size = describe_bytes(count)
        raise InputError(f"{subject} takes {size}, above the limit of {describe_bytes(limit)}")
