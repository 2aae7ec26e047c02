"""What the stored formats share: a size limit, a version, and one line for any fault. Most are zip files."""

import errno
import os
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rl4co_like.errors import InputError, MissingFileError
from rl4co_like.files import PathLike
from rl4co_like.limits import require_bytes

# What libraries raise on damaged bytes, and our own code on a header of the wrong form.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, struct.error, EOFError),
    *(ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError),
)
# How many times its size a member can be once unpacked. Python unpacks other methods without a bound.
_MOST_GROWTH = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
_LONGEST_CAUSE = 300


@contextmanager
def naming_faults(path: PathLike, damaged: str, *more_kinds: type[Exception]) -> Iterator[None]:
    """Report what goes wrong in the block as one line that begins with `path`. `damaged` words the rest."""
    kinds: tuple[type[Exception], ...] = (OSError, *_DAMAGE, *more_kinds)
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {' '.join(str(error).splitlines())}") from error
    except FileNotFoundError as error:
        raise MissingFileError(f"{path}: no such file") from error
    except kinds as error:
        # A damaged offset makes the system refuse a seek.
        if isinstance(error, OSError) and error.errno != errno.EINVAL:
            raise InputError(f"{path}: cannot read: {error.strerror or error}") from error
        cause = f"no {error}" if isinstance(error, KeyError) else str(error) or type(error).__name__
        raise InputError(f"{path}: {damaged} ({' '.join(cause.split())[:_LONGEST_CAUSE]})") from error


def require_file(path: PathLike, most_bytes: int) -> int:
    """The size of an ordinary file that is within the limit. A pipe or a device might never end."""
    status = Path(path).stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"cannot read: {os.strerror(errno.EISDIR) if Path(path).is_dir() else 'not a file'}")
    require_bytes("the file", status.st_size, most_bytes)
    return status.st_size


@contextmanager
def open_archive(path: PathLike, most_bytes: int) -> Iterator[zipfile.ZipFile]:
    """A zip file whose members' `file_size` can be trusted, and adds up to at most `most_bytes`."""
    size = require_file(path, most_bytes)
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        require_bytes("once unpacked, the file", sum(member.file_size for member in members), most_bytes)
        if sum(member.compress_size for member in members) > size:
            raise zipfile.BadZipFile("it lists more than it holds")
        if len(set(archive.namelist())) < len(members):
            raise zipfile.BadZipFile("it lists a name twice")
        for member in members:
            if member.compress_type not in _MOST_GROWTH:
                raise InputError(f"{member.filename!r} is compressed by another method than deflate")
            if member.file_size > member.compress_size * _MOST_GROWTH[member.compress_type]:
                raise zipfile.BadZipFile(f"{member.filename!r} is shorter than it is listed")
            # A damaged length of a comment hides the members after it, and no checksum covers that.
            if b"PK\x01\x02" in member.comment + member.extra:
                raise zipfile.BadZipFile("its list of members is damaged")
        yield archive


def require_version(found: object, current: int) -> None:
    """Raise unless a file's format version is `current` or an earlier one."""
    if type(found) is not int or found < 1:
        raise InputError(f"the format version must be a whole number from 1, not {found!r}")
    if found > current:
        raise InputError(f"format version {found} is newer than version {current}; upgrade rl4co-like")
