"""A run's folder, which no other run may write into unasked."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from omegaconf import DictConfig

from rl4co_like.errors import InputError
from rl4co_like.files import writing
from rl4co_like.models.policies.weights import CHECKPOINT_FILE, CONFIG_FILE, METRICS_FILE, POLICY_FILE

_LOCK_FILE = ".lock"


def settle_folder(config: DictConfig) -> None:
    """Fix `output_dir`. A resumed run stays in its folder."""
    resumed = Path(config.ckpt_path).parent if config.ckpt_path else None
    given = config.output_dir or config.paths.get("output_dir")
    config.output_dir = str(Path(str(given or resumed or config.default_output_dir)))
    _require_free(config)


def is_resumed_in_place(config: DictConfig) -> bool:
    """Whether the folder's files are this run's own."""
    folder = Path(config.output_dir).resolve()
    return bool(config.ckpt_path) and Path(config.ckpt_path).parent.resolve() == folder


@contextmanager
def holding_folder(config: DictConfig) -> Iterator[None]:
    """Keep other runs out, with a lock that the system lifts when the process dies."""
    folder = Path(config.output_dir)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK_FILE, timeout=0)
    with suppress(OSError):  # Some file systems have no locks.
        try:
            lock.acquire()
        except Timeout as error:
            raise InputError(f"{folder} is in use by another run: choose a new output_dir") from error
    try:
        # Another run may have come and gone while this one was starting.
        _require_free(config)
        for left_by_a_kill in folder.glob(".*.partial"):
            shutil.rmtree(left_by_a_kill, ignore_errors=True)
        yield
    finally:
        with suppress(OSError):
            (folder / _LOCK_FILE).unlink()
        lock.release()


def _require_free(config: DictConfig) -> None:
    folder = Path(config.output_dir)
    names = (CHECKPOINT_FILE, POLICY_FILE, METRICS_FILE, CONFIG_FILE)
    with writing(folder):
        found = [name for name in names if (folder / name).exists()]
    # An older checkpoint beside the last one would undo the rest of its run.
    continues = is_resumed_in_place(config) and (
        Path(config.ckpt_path).name == CHECKPOINT_FILE or CHECKPOINT_FILE not in found
    )
    if config.train and found and not continues and not config.overwrite:
        resuming = f"resume it with ckpt_path={folder / CHECKPOINT_FILE}, " * (CHECKPOINT_FILE in found)
        raise InputError(
            f"{folder} holds another run's {found[0]}: "
            f"choose a new output_dir, {resuming}or pass overwrite=true"
        )
