"""The cache of benchmark files. A file enters it only whole, and with the right checksum."""

import hashlib
import io
import os
import re
import warnings
from pathlib import Path

from rl4co_like.errors import InputError
from rl4co_like.files import require_writable, write_atomically

CACHE_VARIABLE, MIRROR_VARIABLE = "RL4CO_LIKE_CACHE", "RL4CO_LIKE_MIRROR"
_HOST = "https://raw.githubusercontent.com"
_TIMEOUT_SECONDS = 20


class DownloadError(InputError):
    """A benchmark file is not in the cache, and could not be fetched.

    Attributes:
        affects_all: Whether any other file would fail too, as it does without a network.
    """

    def __init__(self, message: str, affects_all: bool = False) -> None:
        super().__init__(message)
        self.affects_all = affects_all


def cache_folder() -> Path:
    """`RL4CO_LIKE_CACHE`, or else a folder in the user's cache. It need not exist yet."""
    if folder := os.environ.get(CACHE_VARIABLE):
        return Path(os.path.expanduser(folder))  # noqa: PTH111 (Path's own raises for an unknown user)
    import pooch

    return pooch.os_cache("rl4co-like")


def is_intact(path: Path, sha256: str) -> bool:
    """Whether the file can be read, and has this checksum."""
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest() == sha256
    except OSError:
        return False


def fetch(github_path: str, sha256: str, path: Path) -> None:
    """Download a file to `path`, unless it is there.

    Processes need no lock, since each puts the same bytes in place in one step.
    """
    existed = os.path.lexists(path)  # Asked first, or another process's new file would pass for damaged.
    if is_intact(path, sha256):
        return
    try:
        require_writable(path)
        content = _download(github_path, sha256)
        with write_atomically(path) as stream:
            stream.write(content)
    except DownloadError as error:
        raise DownloadError(f"{path} is damaged, and " * existed + str(error), error.affects_all) from error
    except InputError as error:
        message = f"{error}; set {CACHE_VARIABLE} to another folder"
        raise DownloadError("the cached file is damaged: " * existed + message, not existed) from error
    if existed:
        warnings.warn(f"{path} was damaged, and has been fetched again", stacklevel=3)


def _download(github_path: str, sha256: str) -> bytes:
    import pooch
    import requests

    host = os.environ.get(MIRROR_VARIABLE, "").strip().rstrip("/") or _HOST
    shown = re.sub(r"[^/]*@", "", host)  # Without a password.
    content, name = io.BytesIO(), github_path.rpartition("/")[2]
    try:
        pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)(f"{host}/{github_path}", content, None)
    except requests.HTTPError as error:
        assert error.response is not None
        answer = f"{error.response.status_code} {error.response.reason}"
        raise DownloadError(f"{shown}/{github_path} gave the answer {answer}") from error
    except ValueError as error:
        message = f"{MIRROR_VARIABLE} must be an address that begins with http:// or https://, not {shown!r}"
        raise DownloadError(message, affects_all=True) from error
    except OSError as error:
        if isinstance(error, requests.ConnectionError | requests.Timeout) and not content.tell():
            advice = "check the network" + f" and {MIRROR_VARIABLE}" * (host != _HOST)
            message = f"{shown} cannot be reached ({_root_cause(error)}); {advice}"
            raise DownloadError(message, affects_all=True) from error
        raise DownloadError(f"the download of {name} from {shown} broke off; try again") from error
    if hashlib.sha256(content.getvalue()).hexdigest() != sha256:
        raise DownloadError(f"{name} from {shown} has the wrong checksum, and was not kept")
    return content.getvalue()


def _root_cause(error: BaseException) -> str:
    """The system's own words, which requests wraps in several layers."""
    while cause := error.__cause__ or error.__context__:
        error = cause
        if isinstance(error, OSError) and error.strerror:
            return error.strerror
    return str(error)
