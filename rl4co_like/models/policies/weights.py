"""Stored policies: safetensors files and checkpoints. Reading one runs and imports nothing that it names."""

import inspect
import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn

from rl4co_like.config import to_primitives
from rl4co_like.data.archives import require_file, require_version, wrap_read_errors
from rl4co_like.data.checkpoints import read_plain_checkpoint
from rl4co_like.envs import RL4COEnvBase, get_env
from rl4co_like.envs.common.base import ENV_REGISTRY, rebuild_env
from rl4co_like.errors import InputError, MissingFileError, require_number
from rl4co_like.files import PathLike, write_atomically
from rl4co_like.limits import MAX_HEADER_BYTES, MAX_WEIGHT_BYTES, require_bytes
from rl4co_like.models.decoding.scaling import TrainingScale
from rl4co_like.models.policies.base import POLICIES, Policy
from rl4co_like.models.rl4co_checkpoints import is_from_rl4co, translate_checkpoint
from rl4co_like.pretrained import shipped_weights

__all__ = ["save_policy"]

FORMAT_VERSION = 1
"""Of the header that both kinds of file carry under `HEADER_KEY`."""
HEADER_KEY = "rl4co_like"
POLICY_FILE = "policy.safetensors"
CHECKPOINT_FILE = "last.ckpt"
CONFIG_FILE = "config.yaml"
METRICS_FILE = "metrics.csv"
_STORED_NUMBERS = "stored_numbers"
"""Reading a file adds this to its policy's config: the size of the weights that came with it."""
_SPARE_NUMBERS = 2**24
"""For what a network holds and does not store."""


def describe_policy(policy: Policy, env: RL4COEnvBase | None = None) -> dict[str, Any]:
    """Primitives from which `build_policy` makes the same architecture for `env`."""
    apart = ("env", "env_name", "transform")
    given = {name: value for name, value in policy.arguments.items() if name not in apart}
    arguments, objects = to_primitives(given)
    config: dict[str, Any] = {
        "class": type(policy).__name__,
        "arguments": arguments,
        "objects": objects,
        "env_name": policy.env_name,
        "env": policy.trained_on if env is None else env.recipe(),
    }
    if POLICIES[config["class"]] is not type(policy):
        config["module"] = type(policy).__module__
    if (scale := policy.training_scale if env is None else policy.scale_in(env)) is not None:
        config["training_scale"] = list(scale)
    if (preprocessing := policy.preprocessing if env is None else policy.preprocessing_in(env)) is not None:
        config["transform"] = {"names": preprocessing.names, "steps": preprocessing.describe()}
        config["objects"] += ["transform"] * (None in config["transform"]["steps"])
    return config


def build_policy(config: Mapping[str, Any], env: RL4COEnvBase | None = None, **objects: Any) -> Policy:
    """An untrained policy from `describe_policy`'s result, and the arguments that it could not hold."""
    policy_class = _find_class(config["class"], config.get("module"))
    if missing := [name for name in config["objects"] if name not in (*objects, "transform")]:
        raise InputError(f"the policy was built with objects of its own: pass {', '.join(missing)} again")
    name, trained_on = config["env_name"], config["env"]
    if env is not None and env.name not in (name, (trained_on or {}).get("name")):
        raise InputError(f"the weights are for {name}, not for {env.name}")
    if env is None and name not in ENV_REGISTRY and not objects:
        raise InputError(
            f"the weights are for the env {name!r}: import the module that defines it, or pass env"
        )
    if env is None and trained_on is not None and trained_on["name"] == name and name in ENV_REGISTRY:
        env = rebuild_env(trained_on)
    own_env = env if env is not None and env.name == name else None
    problem = _problem_arguments(policy_class, name, own_env)
    build = partial(policy_class, **problem, **config["arguments"] | objects)
    if _STORED_NUMBERS in config:
        require_fits(build, config[_STORED_NUMBERS])
    if "transform" in config and objects.get("transform") is None:
        build = partial(build, transform=_stored_transform(config["transform"], name, env))
    # Drawing weights that are about to be replaced must not disturb the caller's random numbers.
    with torch.random.fork_rng(devices=[]):
        policy = build()
    if own_env is not None and vars(policy)["_env"] is None:
        vars(policy)["_env"] = own_env
    policy.trained_on = trained_on
    restore_scale(policy, config)
    return policy


def _find_class(name: str, module: str | None) -> type[Policy]:
    """`module` is stored for a user's class that shares its name with another. It is never imported."""
    found = POLICIES[name]
    if module is None:
        return found
    if not (
        users := [each for each in POLICIES.entries[name] if not each.__module__.startswith("rl4co_like.")]
    ):
        raise InputError(f"the weights are for the {name} of {module}: import that module first")
    # A script's classes have another module once it is imported.
    return ([each for each in users if each.__module__ == module] or users)[-1]


def _problem_arguments(policy_class: type, name: str, env: RL4COEnvBase | None) -> dict[str, Any]:
    """What the constructor takes of `env_name` and `env`. One written for RL4CO reads only the name."""
    named = inspect.signature(policy_class.__init__).parameters  # type: ignore[misc]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in named.values())
    problem: dict[str, Any] = {"env": env} if env is not None and ("env" in named or takes_any) else {}
    return problem | ({"env_name": name} if "env_name" in named or (takes_any and not problem) else {})


def require_fits(build: Callable[[], nn.Module], stored_numbers: int) -> None:
    """Raise, without allocating it, if `build()` is far larger than the weights that are to fill it."""
    # A constructor that computes with real data cannot run on the meta device, and goes unchecked.
    with torch.random.fork_rng(devices=[]), torch.device("meta"), suppress(RuntimeError):
        module = build()
        numbers = sum(each.numel() for each in (*module.parameters(), *module.buffers()) if each.is_meta)
        if numbers > 2 * stored_numbers + _SPARE_NUMBERS:
            raise InputError("the weights do not fit their header, which describes a far larger network")


def count_numbers(tensors: Mapping[str, Any]) -> int:
    """The size of a stored state dict."""
    return sum(each.numel() for each in tensors.values() if isinstance(each, Tensor))


def restore_scale(policy: Policy, config: Mapping[str, Any]) -> None:
    """Give the policy the scale of stored weights. Older files state only the env that they trained on."""
    trained_on = config["env"]
    if "training_scale" in config:
        numbers = (require_number("training_scale", number) for number in config["training_scale"])
        policy.training_scale = TrainingScale(*numbers)
    elif (
        trained_on is not None and trained_on["name"] in ENV_REGISTRY and "missing_objects" not in trained_on
    ):
        is_same = policy.env.recipe() == trained_on
        policy.measure_scale_on(policy.env if is_same else get_env(**trained_on))


def _stored_transform(stored: Mapping[str, Any], name: str, env: RL4COEnvBase | None) -> Any:
    """A policy's `transform` argument: None where the env brings the same steps, or else their configs."""
    if env is None and name in ENV_REGISTRY:
        env = get_env(name, seed=0)
    own = None if env is None else env.preprocessing
    if own is not None and (own.names, own.describe()) == (stored["names"], stored["steps"]):
        return None if env is not None and env.name == name else own
    if None in stored["steps"]:
        raise InputError(
            f"the policy was trained with the transform {', '.join(stored['names'])}, which a file cannot "
            "hold: pass transform again"
        )
    return stored["steps"]


def save_policy(policy: Policy, path: PathLike, env: RL4COEnvBase | None = None) -> None:
    """Write weights that `load_policy` opens by themselves. `env` is what they were trained on."""
    header = {"version": FORMAT_VERSION, "policy": describe_policy(policy, env)}
    tensors = {
        name: tensor.detach().cpu().contiguous().clone() for name, tensor in policy.state_dict().items()
    }
    with write_atomically(path) as stream:
        stream.write(save(tensors, {HEADER_KEY: json.dumps(header)}))


def load_policy(source: PathLike, env: RL4COEnvBase | None = None, **objects: Any) -> Policy:
    """The policy in a `.safetensors` file, a checkpoint (ours or RL4CO's), a run folder, or a shipped one.

    It is on the CPU, in evaluation mode. With `env`, weights for another problem are refused. `objects` are
    what the policy was built with and no file can hold, such as your own `init_embedding` or `transform`.
    """
    header, tensors = read_weights(path := locate_weights(source))
    with wrap_read_errors(path, "the weights do not fit their header"):
        if header["policy"] is None:
            raise InputError("its policy is no Policy, so it cannot be rebuilt")
        policy = build_policy(header["policy"], env, **objects)
        policy.load_state_dict(tensors, assign=True)
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise InputError("some weights are not finite")
    return policy.eval()


def read_weights(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The header and the policy's state dict, from either kind of file."""
    if path.suffix == ".safetensors":
        return _read_safetensors(path)
    checkpoint = read_checkpoint(path, accept_rl4co=True)
    return checkpoint[HEADER_KEY], policy_tensors(checkpoint)


def read_checkpoint(path: PathLike, accept_rl4co: bool = False) -> dict[str, Any]:
    """A checkpoint of one of our Lightning modules, on the CPU.

    One of RL4CO's gives only a header, which says `from_rl4co`, and the policy's part of the `state_dict`.
    """
    if not Path(path).is_file():
        raise MissingFileError(f"{path}: no such checkpoint")
    checkpoint = read_plain_checkpoint(path, stand_in_for="rl4co")
    if is_from_rl4co(checkpoint):
        with wrap_read_errors(path, "not a checkpoint as RL4CO 0.7 writes them"):
            if not accept_rl4co:
                raise InputError(
                    "RL4CO wrote it, so a run cannot resume from it: take its weights with init_weights=, "
                    "load_policy or load_from_checkpoint"
                )
            configs, tensors = translate_checkpoint(checkpoint)
        header = {"version": FORMAT_VERSION, "from_rl4co": True, **configs}
        checkpoint = {HEADER_KEY: header, "state_dict": tensors}
    with wrap_read_errors(path, "not a readable checkpoint: its header is damaged"):
        if not isinstance(checkpoint, dict) or "state_dict" not in checkpoint:
            raise InputError("not written by rl4co_like")
        _accept_header(checkpoint.get(HEADER_KEY), checkpoint["state_dict"])
    return checkpoint


def policy_tensors(checkpoint: Mapping[str, Any]) -> dict[str, Tensor]:
    """The state dict of a checkpoint's policy."""
    tensors = checkpoint["state_dict"].items()
    return {name.removeprefix("policy."): tensor for name, tensor in tensors if name.startswith("policy.")}


def run_folders(folder: PathLike) -> list[Path]:
    """`folder` if it holds a run, and else the runs below it, with their numbers in order."""
    found = []
    for parent, children, files in os.walk(folder):
        if is_run := POLICY_FILE in files or CHECKPOINT_FILE in files:
            found.append(Path(parent))
        children[:] = [] if is_run else [name for name in children if not name.startswith(".")]
        # The walk follows no link, since links may form a circle.
        links = (path for name in children if (path := Path(parent, name)).is_symlink())
        found += [
            path for path in links if (path / POLICY_FILE).is_file() or (path / CHECKPOINT_FILE).is_file()
        ]
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))


def locate_weights(source: PathLike) -> Path:
    """The file that `load_policy` reads."""
    path, shipped = Path(source), shipped_weights()
    if path.is_file():
        return path
    for name in (POLICY_FILE, CHECKPOINT_FILE):
        if (path / name).is_file():
            return path / name
    if str(source) in shipped:
        return shipped[str(source)]
    if runs := run_folders(path):
        raise InputError(
            f"{path} holds {len(runs)} run{'s' * (len(runs) > 1)}: name one, such as {runs[0]}, or get their "
            f"mean and deviation from `rl4co-like compare DATA --problem NAME --policy {path}`"
        )
    if path.is_dir():
        raise MissingFileError(f"{path}: the folder has neither {POLICY_FILE} nor {CHECKPOINT_FILE}")
    raise MissingFileError(f"{path}: no such file, run folder or shipped policy ({', '.join(shipped)})")


def _read_safetensors(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    with wrap_read_errors(path, "not a readable safetensors file: it is truncated or damaged"):
        size = require_file(path, MAX_WEIGHT_BYTES)
        with path.open("rb") as file:
            if (length := int.from_bytes(file.read(8), "little")) < size:
                require_bytes("the header", length, MAX_HEADER_BYTES)
        with safe_open(path, "pt") as stream:
            header = json.loads((stream.metadata() or {}).get(HEADER_KEY, "null"))
            tensors = {name: stream.get_tensor(name).clone() for name in list(stream.keys())}
        _accept_header(header, tensors)
    return header, tensors


def _accept_header(header: Any, tensors: dict[str, Any]) -> None:
    """Raise unless the header is ours and within the limits, before anything is built from it."""
    if not isinstance(header, dict) or "version" not in header:
        raise InputError("not written by rl4co_like")
    require_version(header["version"], FORMAT_VERSION)
    if not all(isinstance(name, str) for name in tensors):
        raise TypeError("a weight has no name")
    config = header["policy"] or {}
    if config:
        config[_STORED_NUMBERS] = count_numbers(tensors)
