"""From the command's words to a config, through Hydra."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rl4co_like.cli.training.overrides import given_values, with_stored_overrides
from rl4co_like.errors import InputError, describe_unknown
from rl4co_like.files import write_atomically


def compose_and_train(arguments: Namespace, config_folder: Path) -> None:
    OmegaConf.register_new_resolver("first_set", lambda value, default: str(value or default), replace=True)
    folders = [config_folder, *([Path(arguments.config_dir)] if arguments.config_dir else [])]
    words, loaded = list(arguments.overrides), {}
    if (path := given_values(words).get("ckpt_path", "null")) != "null":
        from rl4co_like.models.policies.weights import read_checkpoint

        loaded[path] = read_checkpoint(path)
        words = with_stored_overrides(words, loaded[path])
    if arguments.multirun:
        loaded.clear()  # A job changes what it resumes from, and may run on another machine.
    words = _with_custom_env(words, folders)
    words += ["--multirun"] * arguments.multirun
    for flag, value in (("--cfg", arguments.cfg), ("--config-dir", arguments.config_dir)):
        words += [flag, value] if value else []
    failures: list[Exception] = []

    @hydra.main(config_path=str(config_folder), config_name="main", version_base="1.3")
    def entry(config: DictConfig) -> None:
        try:
            _train_job(config, arguments.config_dir, loaded)
        except (InputError, FloatingPointError, HydraException, OmegaConfBaseException) as error:
            # Hydra would put a line of its own first. That helps only in a sweep, where it names the job.
            if arguments.multirun:
                raise
            failures.append(error)

    # Hydra reads only sys.argv, and prints errors its own way unless asked for them in full.
    with (
        patch.object(sys, "argv", [sys.argv[0], *words]),
        patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
        _keeping_sweep_record(given_values(arguments.overrides)),
    ):
        try:
            entry()
            if failures:
                raise failures[0]
        except (HydraException, OmegaConfBaseException) as error:
            raise InputError(_one_line(error)) from error


@contextmanager
def _keeping_sweep_record(given: dict[str, str]) -> Iterator[None]:
    """Hydra replaces an earlier sweep's record before any job can refuse that sweep's folder."""
    record = Path(given.get("output_dir", ""), "multirun.yaml")
    if given.get("overwrite", "").lower() == "true" or not os.access(record, os.R_OK):
        yield
        return
    earlier = record.read_bytes()
    try:
        yield
    except InputError:
        if record.read_bytes() != earlier:
            with write_atomically(record) as stream:
                stream.write(earlier)
        raise


def _with_custom_env(words: list[str], folders: list[Path]) -> list[str]:
    """An env that has no config file, in a run that imports modules, takes the general one."""
    if not any(word.lstrip("+").startswith("imports=") for word in words):
        return words
    result = []
    for word in words:
        key, _, name = word.partition("=")
        has_config = any((folder / "env" / f"{name}.yaml").is_file() for folder in folders)
        is_own = key == "env" and name.isidentifier() and not has_config
        result += ["env=custom", f"env.name={name}"] if is_own else [word]
    return result


def _train_job(config: DictConfig, config_dir: str | None, loaded: dict[str, Any]) -> None:
    """One job. A launcher may run it in a process that has seen nothing else of the command."""
    from rl4co_like.cli.training.processes import own_process_group
    from rl4co_like.cli.training.run import train

    job = HydraConfig.get()
    if job.mode == RunMode.MULTIRUN:
        config.output_dir = job.runtime.output_dir
    elif (launcher := job.runtime.choices["hydra/launcher"]) != "basic":
        raise InputError(f"hydra/launcher={launcher} needs -m, also for a single job")
    # Iterating over them would resolve interpolations within the words.
    overrides: Any = OmegaConf.to_container(job.overrides.task, resolve=False)
    words = ["train", *(["--config-dir", config_dir] if config_dir else []), *overrides]
    # Lightning starts further ranks by running the main module with sys.argv.
    with (
        patch.object(sys, "argv", [sys.argv[0], *words]),
        patch.object(
            sys.modules["__main__"], "__spec__", ModuleSpec("rl4co_like.__main__", None), create=True
        ),
        own_process_group(is_sweep=job.mode == RunMode.MULTIRUN),
    ):
        train(config, overrides, loaded.pop(config.ckpt_path, None))


def _one_line(error: Exception) -> str:
    if isinstance(error, MissingConfigException) and "/submitit_" in (error.missing_cfg_file or ""):
        return "this launcher needs hydra-submitit-launcher: pip install 'rl4co-like[slurm]'"
    if isinstance(error, MissingConfigException) and error.missing_cfg_file and error.options:
        group, _, name = error.missing_cfg_file.rpartition("/")
        return describe_unknown(group, name, error.options)
    lines = [line.strip().rstrip(".") for line in str(error).splitlines() if line.strip()]
    kept = [line for line in lines if not line.startswith(("See http", "object_type", "Config search path"))]
    return ". ".join(kept[:2])
