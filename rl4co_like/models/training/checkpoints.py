"""What a checkpoint says of its model, how the model is rebuilt from that, and how the file is written."""

import inspect
import io
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO
from torch import Tensor

from rl4co_like.config import to_primitives
from rl4co_like.envs import RL4COEnvBase, get_env
from rl4co_like.envs.common.base import ENV_REGISTRY
from rl4co_like.errors import InputError, require_count
from rl4co_like.files import write_atomically
from rl4co_like.models.policies import weights
from rl4co_like.models.policies.base import Policy

_POLICY_KEYWORDS = ("policy_kwargs", "policy_params")


class CheckpointFiles(TorchCheckpointIO):
    """Writes atomically, and reads without unpickling. URLs are left to Lightning.

    Lightning writes into the system's temporary folder and moves the file, which across disks is a copy.
    """

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if storage_options is not None or "://" in str(path):
            super().save_checkpoint(checkpoint, path, storage_options)
            return
        # In memory first, because torch reports a full disk as a failed assertion.
        torch.save(checkpoint, content := io.BytesIO())
        with write_atomically(path) as stream:
            stream.write(content.getbuffer())

    def load_checkpoint(self, path: Any, map_location: Any = "cpu", weights_only: bool | None = None) -> Any:
        if weights_only is False or "://" in str(path):
            return super().load_checkpoint(path, map_location, weights_only is not False)
        return weights.read_checkpoint(path)


def describe_model(model: Any) -> dict[str, Any]:
    """A checkpoint's header. It is of primitives, so that the file loads under `weights_only`."""
    policy = weights.describe_policy(model.policy, model.env) if isinstance(model.policy, Policy) else None
    builds_policy = _must_build_policy(model, policy)
    apart = ("env", "policy", "base_model_checkpoint_path", *(() if builds_policy else _POLICY_KEYWORDS))
    arguments, objects = to_primitives({k: v for k, v in model.arguments.items() if k not in apart})
    configs = {"env": model.env.recipe(), "policy": policy, "arguments": arguments, "objects": objects}
    configs |= {"builds_policy": True} if builds_policy else {}
    if ENV_REGISTRY.get(model.env.name) is not type(model.env):
        configs["env_class"] = _full_name(type(model.env))
    return {"version": weights.FORMAT_VERSION, **configs}


def _must_build_policy(model: Any, policy: Mapping[str, Any] | None) -> bool:
    """Whether a subclass has made a policy from plain arguments, which we could not make or hand to it."""
    given = {name: model.arguments.get(name) for name in ("policy", *_POLICY_KEYWORDS)}
    if (
        given["policy"] is not None
        or to_primitives(given)[1]
        or model.arguments.get("base_model_checkpoint_path")
    ):
        return False
    takes_policy = "policy" in inspect.signature(type(model).__init__).parameters
    return not takes_policy or policy is None or bool(set(policy["objects"]) - {"transform"})


def rebuild_model(model_class: type, checkpoint: Mapping[str, Any], given: dict[str, Any]) -> Any:
    """The model with new weights. `given` replaces the header's arguments, and brings its objects."""
    header = checkpoint[weights.HEADER_KEY]
    builds_policy = header.get("builds_policy", False)
    objects = header["objects"] + ["policy"] * (header["policy"] is None and not builds_policy)
    if missing := [name for name in objects if name not in given]:
        raise InputError(f"the model was built with objects: pass {', '.join(missing)} again")
    env, policy = given.pop("env", None), given.pop("policy", None)
    if env is None:
        env = _rebuild_env(header)
        evaluation_seed = header.get("evaluation_seed", env.seed)
        env.stream.evaluation_seed = require_count("evaluation_seed", evaluation_seed, minimum=0)
        # The first release kept no record of an env's objects, but a digest of what it drew.
        if header.get("instance_digest") and header["instance_digest"] != _digest_instances(env):
            raise InputError("the env was built with objects: pass env again")
    if policy is None and not builds_policy:
        own = {name: given.pop(name) for name in header["policy"]["objects"] if name in given}
        policy = weights.build_policy(header["policy"], env, **own)
    if "from_rl4co" in header:  # Loaded here, where it is strict, as the rest of the model has no weights.
        policy.load_state_dict(weights.policy_tensors(checkpoint))
    parts, arguments = {"env": env}, header["arguments"]
    if policy is not None:
        parts["policy"] = policy
        arguments = {name: value for name, value in arguments.items() if name not in _POLICY_KEYWORDS}
    # The file's own arguments may not ask for more weights than it holds, as those of a critic could.
    if not given:
        stored = weights.count_numbers(checkpoint["state_dict"])
        weights.require_fits(lambda: model_class(**deepcopy(parts), **arguments), stored)
    model = model_class(**parts, **arguments | given)
    if policy is None and header["policy"] is not None:
        weights.restore_scale(model.policy, header["policy"])
    # The policy is the checkpoint's own, or else the caller's choice.
    require_same_env(model, {**header, "policy": None}, is_resumed=False)
    return model


def _rebuild_env(header: Mapping[str, Any]) -> RL4COEnvBase:
    """A user's env may have the name of one of ours. It is looked up among the classes that exist already."""
    config, wanted = dict(header["env"]), header.get("env_class")
    if wanted is None or "missing_objects" in config:
        return get_env(**config)
    for base in ENV_REGISTRY.entries.get(config.pop("name"), ())[::-1]:
        for kind in _with_subclasses(base):
            if _full_name(kind) == wanted:
                return kind(**config)
    raise InputError(f"the env was a {wanted}: import the module that defines it, or pass env")


def _with_subclasses(kind: type) -> list[type]:
    children: list[type] = kind.__subclasses__()
    return [kind, *(each for child in children[::-1] for each in _with_subclasses(child))]


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def require_same_env(model: Any, header: Mapping[str, Any], is_resumed: bool) -> None:
    """Raise unless the weights with this header will see in `model` what they have learned on."""
    own = describe_model(model)
    if header["env"]["name"] != model.env.name:
        raise InputError(f"the checkpoint is for {header['env']['name']}, not for {model.env.name}")
    objects = set(header["env"].get("missing_objects", ())) - set(own["env"].get("missing_objects", ()))
    if is_resumed and objects:
        raise InputError(f"the env was built with objects: pass {', '.join(sorted(objects))} again")
    ours, theirs = ((each["policy"] or {}).get("transform") for each in (own, header))
    if ours != theirs and header["policy"] is not None and (is_resumed or theirs is not None):
        raise InputError(
            f"the checkpoint was trained with {_name_transform(theirs)}, "
            f"but this model has {_name_transform(ours)}: give the env the same transform"
        )


def _name_transform(stored: Mapping[str, Any] | None) -> str:
    if stored is None:
        return "no transform"
    steps = zip(stored["names"], stored["steps"], strict=True)
    return f"the transform {[step or name for name, step in steps]}"


def _digest_instances(env: RL4COEnvBase) -> str:
    entries = sorted(env.generate(2, seed=0).items()) if env.generator is not None else []
    return " ".join(f"{list(v.shape)} {v.double().mean():.3g}" for _, v in entries if isinstance(v, Tensor))
