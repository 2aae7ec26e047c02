"""The base of every env: RL4CO's calling style and TorchRL's, on one object."""

import inspect
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, wraps
from pathlib import Path
from types import MethodType
from typing import TYPE_CHECKING, Any, ClassVar, Concatenate, Generic, ParamSpec, Self, TypeVar, cast

import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor
from torchrl.envs import Compose, EnvBase

from rl4co_like.config import Configurable, keyword_names, refuse_keywords, to_primitives
from rl4co_like.data import TensorDictDataset, ops
from rl4co_like.data.kool import read_dataset
from rl4co_like.data.npz import write_npz
from rl4co_like.envs.common import solving
from rl4co_like.envs.common.features import Features, InferredFeatures, State
from rl4co_like.envs.common.generator import (
    Generator,
    describe_parameters,
    draws_from_torch_only,
    generator_keywords,
    samplers_of,
)
from rl4co_like.envs.common.objects import deep_copy
from rl4co_like.envs.common.preprocessing import PreprocessedEnv, Preprocessing, restore, steps_of
from rl4co_like.envs.common.seeding import RandomStream
from rl4co_like.envs.common.specs import SIGNALS, TRANSIENT, declare_specs, has_objects, reward_dtype
from rl4co_like.envs.common.tensors import BatchSize, as_batch_size, assemble
from rl4co_like.envs.common.validation import require_tensor
from rl4co_like.errors import InputError, MissingFileError, require_known
from rl4co_like.files import PathLike
from rl4co_like.problems import Instance, Solution
from rl4co_like.registry import Registry

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FileArgument = PathLike | Sequence[PathLike] | None
ENV_REGISTRY: Registry[type["RL4COEnvBase"]] = Registry("env", builtin=["rl4co_like.envs"])
PHASES = ("train", "val", "test")
_MAX_SAMPLE_STEPS = 1000
# For each method of a subclass that TorchRL would call: the name under which we call it, and its adapter.
_ADAPTED = {
    "_reset": ("_reset_rule", "_reset_for_torchrl"),
    "_step": ("_step_rule", "_step_for_torchrl"),
    "transform": ("_transform_rule", "_transform_for_torchrl"),
}

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Method = TypeVar("_Method", bound=Callable[..., Any])


class class_or_env_method(Generic[_Arguments, _Result]):
    """As `classmethod`, for what RL4CO has as static methods, but a call on an env passes that env."""

    def __init__(self, method: Callable[Concatenate[Any, _Arguments], _Result]) -> None:
        self._method = method

    def __get__(self, env: Any, owner: type) -> Callable[_Arguments, _Result]:
        return MethodType(self._method, owner if env is None else env)


class _Adapted:
    """A method that a subclass writes RL4CO's way, and that TorchRL's wrappers call in their own way.

    A call on the env reaches the `adapter`. One through `super()` or on the class reaches the method.
    """

    def __init__(self, name: str, method: Any, adapter: str) -> None:
        self._name, self._method, self._adapter = name, method, adapter

    def __get__(self, env: Any, owner: type) -> Any:
        if env is not None and getattr(owner, self._name) == self._method.__get__(None, owner):
            return getattr(env, self._adapter)
        return self._method.__get__(env, owner)


def pure(rule: _Method) -> _Method:
    """Mark a `_reset` or `_step` that takes any batch shape, draws nothing and leaves its input alone."""
    rule.is_pure = True  # type: ignore[attr-defined]
    return rule


def without_autocast(method: _Method) -> _Method:
    """Decorate a method of the rules, since half precision would round costs and loads."""
    if isinstance(method, staticmethod | classmethod):
        return type(method)(without_autocast(method.__func__))

    @wraps(method)
    def exact(*args: Any, **kwargs: Any) -> Any:
        for device in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device):
                with torch.autocast(device, enabled=False):
                    return exact(*args, **kwargs)
        return method(*args, **kwargs)

    return exact if inspect.isfunction(method) else method  # type: ignore[return-value]


class RL4COEnvBase(Configurable, EnvBase):
    """A problem: its instances, rules, objective and checker. `docs/envs.md` describes the arguments.

    A subclass sets `name` and `generator`, and writes `_reset(td, batch_size)`, `_step(td)`, `_get_reward`
    and `check_solution_validity`. These see one batch dimension, and `_reset` and `_step` get a copy that
    they may change. `ConstructiveEnv` is the faster way to write the rules.
    """

    name: str = "base"
    maximise: bool = False
    """Whether the objective is a score, which is the reward itself. Else it is a cost: minus the reward."""
    generator_class: ClassVar[Callable[..., Any] | None] = None
    """What `generator_params` are passed to."""
    size_key: ClassVar[str] = "num_loc"
    """The generator's argument for the number of nodes, jobs or items."""
    state_only_keys: ClassVar[tuple[str, ...]] = ()
    """Entries of a state that are no part of its instance, and so are not saved."""
    rule_keys: ClassVar[frozenset[str]] = frozenset()
    """Entries that change the rules of related problems. `reset` refuses those that this env would ignore."""
    is_stochastic: ClassVar[bool] = False
    """Whether instances hold values that only an action reveals. Then `expected_instances` is needed."""
    has_pure_rules: bool = False
    """Whether `transition` is this env's rule, so that a decoder may call it in place of `step`."""
    has_pure_rewards: bool = False
    """Whether the reward and the checker take any leading shape, and agree with `step_reward`."""
    holds_objects: bool = False
    """Whether the specs have entries that are no tensors."""
    generator: Any

    _supports_set_state = True
    _is_built = False
    _missing_objects: Sequence[str] = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if isinstance(vars(cls).get("name"), str):
            ENV_REGISTRY.register(cls.name, cls)
        for name in ("transition", "get_action_mask", "check_solution_validity"):
            if name in vars(cls):
                setattr(cls, name, without_autocast(vars(cls)[name]))
        for name, (rule, adapter) in _ADAPTED.items():
            if not isinstance(method := inspect.getattr_static(cls, name), _Adapted):
                setattr(cls, rule, method)
                setattr(cls, name, _Adapted(name, method, adapter))

    def __init__(
        self,
        *,
        generator: Any = None,
        generator_params: Mapping[str, Any] | None = None,
        data_dir: PathLike = "data/",
        train_file: PathLike | None = None,
        val_file: FileArgument = None,
        test_file: FileArgument = None,
        val_dataloader_names: Sequence[str] | None = None,
        test_dataloader_names: Sequence[str] | None = None,
        check_solution: bool = True,
        dataset_cls: Callable[[TensorDict], Any] = TensorDictDataset,
        seed: int | None = None,
        device: str | torch.device | None = "cpu",
        batch_size: BatchSize | None = None,
        run_type_checks: bool = False,
        allow_done_after_reset: bool = False,
        _torchrl_mode: bool = False,
        on_missing_file: str = "raise",
        transform: Any = None,
        name: str | None = None,
        **keywords: Any,
    ) -> None:
        super().__init__(
            device=device or "cpu",
            batch_size=as_batch_size([] if batch_size is None else batch_size),
            run_type_checks=run_type_checks,
            allow_done_after_reset=allow_done_after_reset,
        )
        if name is not None and name != self.name:
            warnings.warn(f"name={name!r} is ignored: this env's name is {self.name!r}", stacklevel=2)
        require_known("on_missing_file", on_missing_file, ("generate", "raise"))
        self.data_dir, self.on_missing_file = data_dir, on_missing_file
        self.train_file, _ = _join_files("train", train_file, None, data_dir)
        self.val_file, self.val_dataloader_names = _join_files(
            "val", val_file, val_dataloader_names, data_dir
        )
        self.test_file, self.test_dataloader_names = _join_files(
            "test", test_file, test_dataloader_names, data_dir
        )
        self.check_solution, self.dataset_cls, self._torchrl_mode = check_solution, dataset_cls, _torchrl_mode
        self.stream = RandomStream(seed)
        self.__dict__["_given_transform"] = transform  # A module would otherwise become a child.
        self._generator_keywords = keywords
        self._set_generator(generator, generator_params or {})

    # What a subclass writes.

    def _reset(self, td: TensorDict, batch_size: Sequence[int]) -> TensorDict:
        """The first state of the instances `td`."""
        raise NotImplementedError(f"{type(self).__name__} must define _reset(td, batch_size)")

    def _step(self, td: TensorDict) -> TensorDict:
        """The state after `td["action"]`, with `done`."""
        raise NotImplementedError(f"{type(self).__name__} must define _step(td)")

    def _get_reward(self, td: TensorDict, actions: Tensor) -> Tensor:
        """The reward, `[B]`, of whole solutions, `[B, T]`."""
        raise NotImplementedError(f"{type(self).__name__} must define _get_reward(td, actions)")

    def check_solution_validity(self, td: TensorDict, actions: Tensor) -> None:
        """Raise `InvalidSolutionError` unless all of `actions`, `[*B, T]`, solve their instances."""
        raise NotImplementedError(
            f"{type(self).__name__} needs check_solution_validity, or else check_solution=False"
        )

    def get_action_mask(self, td: TensorDict) -> Tensor:
        """True where an action is feasible, `[*B, N]`."""
        return td["action_mask"]

    def _make_spec(self, generator: Any = None) -> None:
        """Declare TorchRL's specs. By default they are read off a sample state."""
        declare_specs(self, self._sample_state())

    @classmethod
    def check_instances(cls, td: TensorDict) -> dict[str, Tensor]:
        """Raise `InputError` for bad instances, or return their entries in standard shapes and dtypes."""
        return {}

    def expected_instances(self, td: TensorDict) -> TensorDict:
        """The instances of `td` as they are known beforehand: with expectations for unrevealed values."""
        if self.is_stochastic:
            raise NotImplementedError(f"{type(self).__name__} must define expected_instances(td)")
        return td

    def transform(self) -> EnvBase:
        """This env as a policy sees it. A subclass may return `TransformedEnv(self, ...)`."""
        return self

    def render(self, td: TensorDict, actions: Tensor | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the first instance of `td`, with its solution if one is given."""
        raise NotImplementedError(f"{type(self).__name__} has no picture")

    # Classical solvers.

    solve = class_or_env_method(solving.solve)
    local_search = class_or_env_method(solving.local_search)

    def to_instance(self, state: TensorDict) -> Instance:
        """One row of a reset state as an instance of `rl4co_like.problems`, for the classical solvers."""
        raise NotImplementedError(f"{type(self).__name__} has no classical solver: it defines no to_instance")

    def from_instance(self, instance: Instance) -> TensorDict:
        """An instance in the generator's layout, without a batch dimension. Its units may change."""
        raise NotImplementedError(f"{type(self).__name__} must define from_instance(instance)")

    def to_solution(self, state: TensorDict, actions: Tensor) -> Solution:
        """The actions `[T]` on one row of a reset state, in the form that `problems.verify` takes."""
        raise NotImplementedError(f"{type(self).__name__} must define to_solution(state, actions)")

    def to_actions(self, state: TensorDict, solution: Solution) -> Sequence[int]:
        """The inverse of `to_solution`."""
        raise NotImplementedError(f"{type(self).__name__} must define to_actions(state, solution)")

    def under_mask(self, start: TensorDict, actions: Tensor) -> Tensor:
        """A solver's `actions`, `[*B, T]`, rewritten at no cost so that the mask allows them, if it can."""
        return actions

    # Episodes.

    def reset(
        self,
        td: State | None = None,
        batch_size: BatchSize | None = None,
        *,
        tensordict: TensorDictBase | None = None,
        **torchrl_options: Any,
    ) -> TensorDict:
        """The first state of the instances in `td`, or of `batch_size` new ones. `td` is left as it is."""
        given = tensordict if td is None else td
        if given is not None and not isinstance(given, TensorDictBase):
            if not isinstance(given, Mapping) or batch_size is None:
                raise InputError("reset takes a TensorDict, or a dict of tensors together with batch_size")
            given = TensorDict(dict(given), batch_size=as_batch_size(batch_size))
        if torchrl_options or (given is not None and "_reset" in given):
            return super().reset(None if given is None else given.copy(), **torchrl_options)
        if given is not None and not given.exclude(*TRANSIENT, *SIGNALS).is_empty():
            if batch_size is not None and as_batch_size(batch_size) != given.batch_size:
                raise InputError(
                    f"batch_size is {batch_size}, but the instances have {list(given.batch_size)}"
                )
            return self._first_state(given, given.batch_size, self.stream)
        if batch_size is None:
            if given is None or given.batch_size == self.batch_size:
                return super().reset(None if given is None else given.copy())
            batch_size = given.batch_size
        return self._first_state(None, as_batch_size(batch_size), self.stream)

    @without_autocast
    def step(self, td: TensorDict) -> TensorDict:
        """A shallow copy of `td`, with the state after `td["action"]` under `"next"`."""
        entries = dict(td.items())
        if self._torchrl_mode or "_step" in entries:
            return super().step(td.copy())
        entries["next"] = self._next_state(td)
        return assemble(entries, td)

    @without_autocast
    def get_reward(self, td: TensorDict, actions: Tensor, check_solution: bool | None = None) -> Tensor:
        """The reward, `[*B]`, of whole solutions, `[*B, T]`, checked first unless `check_solution` is off."""
        if actions is not None or self.has_pure_rewards:  # Some of RL4CO's envs read it off the state.
            require_tensor(actions, "actions")
        td, batch = restore(td), None if self.has_pure_rewards else td.batch_size
        if batch is not None and len(batch) != 1:
            td, actions = td.reshape(-1), actions.reshape(batch.numel(), *actions.shape[len(batch) :])
        if self.check_solution if check_solution is None else check_solution:
            self.check_solution_validity(td, actions)
        reward = self._get_reward(td, actions)
        return reward if batch is None else reward.reshape(batch)

    def rand_action(self, tensordict: TensorDict | None = None) -> TensorDict:
        """Write a uniformly drawn legal `action` into the state, in place as TorchRL expects."""
        mask = None if tensordict is None else tensordict.get("action_mask", None)
        if tensordict is None or mask is None:
            with self.stream.in_use(self.device, torch_only=True):
                return super().rand_action(tensordict)
        return tensordict.set("action", self.stream.choose(mask))

    def get_num_starts(self, td: State) -> int:
        """The largest number of legal first actions that an instance of the reset state has."""
        return ops.get_num_starts(td, self.name)

    def select_start_nodes(self, td: State, num_starts: int) -> Tensor:
        """First actions `[S * B]`, start-major: each row's legal ones in order, wrapping around."""
        return ops.select_start_nodes(td, self, num_starts)

    def replace_selected_actions(
        self, cur_actions: Tensor, new_actions: Tensor, selection_mask: Tensor
    ) -> Tensor:
        """`cur_actions`, `[*B, T]`, with new solutions in the rows where `selection_mask`, `[*B]`, is True.

        `new_actions` has a row for every instance, or one for each selected instance. The shorter
        solutions are padded.
        """
        length = max(cur_actions.shape[-1], new_actions.shape[-1])
        current, new = self.pad_actions(cur_actions, length), self.pad_actions(new_actions, length)
        selected = selection_mask.bool().reshape(current.shape[:-1])
        if new.shape == current.shape:
            return torch.where(selected.unsqueeze(-1), new, current)
        if new.shape[:-1] != (int(selected.sum()),):
            raise InputError(
                f"new_actions {list(new_actions.shape)} fit neither all rows nor the selected ones"
            )
        return current.masked_scatter(selected.unsqueeze(-1), new)

    def pad_actions(self, actions: Tensor, length: int) -> Tensor:
        """Whole solutions, `[*B, T]`, extended to `length` by the action of a finished row, by default 0."""
        return torch.nn.functional.pad(actions, (0, length - actions.shape[-1]))

    @without_autocast
    def _first_state(self, given: TensorDict | None, batch: torch.Size, stream: RandomStream) -> TensorDict:
        if given is None:
            instances = None if self.generator is None else self._generate_from(stream, batch)
        else:
            instances = restore(given).exclude(*TRANSIENT, *SIGNALS)
            instances.update(checked := self.check_instances(instances))
            ignored = self.rule_keys.intersection(instances.keys()).difference(checked, self.state_only_keys)
            if ignored and self.generator is not None:  # A subclass reads what its own generator makes.
                ignored = ignored.difference(self._sample_state().keys())
            if ignored:
                raise InputError(
                    f"{type(self).__name__} has no rule for the key {min(ignored)!r}: "
                    "drop the key, or leave it out of `rule_keys` in a subclass that reads it"
                )
        return _with_done_flags(self._apply_reset(instances, batch, stream))

    def _apply_reset(
        self, instances: TensorDict | None, batch: torch.Size, stream: RandomStream
    ) -> TensorDict:
        if hasattr(self._reset_rule, "is_pure") and not self.holds_objects:
            return self._reset_rule(instances, batch)
        flat = None if instances is None else _flat_copy(instances, self._reset_rule)
        torch_only = vars(type(self)).get("torch_rng_only", False)
        with stream.in_use(self.device if flat is None else _device_of(flat), torch_only):
            state = self._reset_rule(flat, batch_size=[batch.numel()])
        return (state if flat is None else flat.update(state)).reshape(batch)

    def _next_state(self, td: TensorDict) -> TensorDict:
        if hasattr(self._step_rule, "is_pure") and not self.holds_objects:
            return self._step_rule(td)
        flat = _flat_copy(td.exclude("next", "_step", "collector"), self._step_rule)
        state = flat.update(self._step_rule(flat)).exclude(*TRANSIENT, "terminated").reshape(td.batch_size)
        if "done" not in state:
            raise InputError(f"{type(self).__name__}._step must set 'done'")
        reward = state.get("reward", torch.zeros_like(state["done"]))
        reward = reward if reward.is_floating_point() else reward.to(reward_dtype(state))
        return _with_done_flags(state.set("reward", reward.reshape(*td.batch_size, 1)))

    def _require_instances(self, td: TensorDict | None) -> TensorDict:
        if td is None:
            raise InputError(f"{type(self).__name__} has no generator, so reset needs instances")
        return td

    def _sample_state(self) -> TensorDict:
        """A reset state `[2]` that costs the env's stream nothing."""
        return self._first_state(None, torch.Size([2]), RandomStream(0))

    def _sample_episode(self) -> Iterator[TensorDict]:
        """The states of random play from `_sample_state`, which show what the steps change."""
        yield (state := self._sample_state())
        stream = RandomStream(0)
        for _ in range(_MAX_SAMPLE_STEPS):
            if "action_mask" not in state or state["done"].all():
                return
            with stream.in_use(self.device):
                state = self.step(state.copy().set("action", stream.choose(state["action_mask"])))["next"]
            yield state

    # Instances.

    def generate(self, batch_size: BatchSize, seed: int | None = None) -> TensorDict:
        """New instances on the env's device: from its stream, or from `seed` alone."""
        if self.generator is None:
            raise InputError(f"{type(self).__name__} has no generator")
        _refuse_objects(self._missing_objects)
        stream = self.stream if seed is None else RandomStream(seed)
        return self._generate_from(stream, as_batch_size(batch_size))

    @without_autocast
    def _generate_from(self, stream: RandomStream, batch: torch.Size) -> TensorDict:
        if stream is self.stream:  # A sample's shapes do not depend on the missing objects.
            _refuse_objects(self._missing_objects)
        with stream.in_use(self.device, draws_from_torch_only(self.generator)), self.device:
            # Users' generators often handle only one batch dimension.
            instances = self.generator([batch.numel()])
        return (instances if len(batch) == 1 else instances.reshape(batch)).to(self.device)

    def dataset(self, batch_size: BatchSize = (), phase: str = "train", filename: FileArgument = None) -> Any:
        """All instances of the phase's file, or else `batch_size` new ones. Several files give a dict.

        `filename` takes the place of the phase's files, and is not joined to `data_dir`.
        """
        require_known("phase", phase, PHASES)
        own = getattr(self, f"{phase}_file"), getattr(self, f"{phase}_dataloader_names", None)
        files, names = own if filename is None else (filename, None)
        files, names = _join_files(phase, files, names, "")
        if phase == "train" and files is not None:
            warnings.warn(f"{files}: training data is fixed, so every epoch sees the same", stacklevel=2)
        if names is None:
            return self._one_dataset(batch_size, files)
        return {name: self._one_dataset(batch_size, path) for name, path in zip(names, files, strict=True)}

    def _one_dataset(self, batch_size: BatchSize, path: Path | None) -> Any:
        if path is not None and path.exists():
            return self.dataset_cls(self.load_data(path))
        if path is not None:
            if self.on_missing_file == "raise":
                raise MissingFileError(f"{path}: no such file")
            warnings.warn(f"{path}: no such file. USING GENERATED INSTANCES INSTEAD", stacklevel=3)
        if not as_batch_size(batch_size):
            raise InputError("dataset needs batch_size, the number of instances to generate")
        return self.dataset_cls(self.generate(batch_size))

    @class_or_env_method
    def load_data(self, fpath: PathLike, batch_size: BatchSize = ()) -> TensorDict:
        """The checked instances of an npz file, or of one of Kool's: all, or the first `batch_size`."""
        td, batch = read_dataset(fpath, self.name), as_batch_size(batch_size)
        try:
            if batch.numel() > len(td):
                raise InputError(f"{batch.numel()} instances are asked for, but it holds {len(td)}")
            td.update(self._from_file(td))
            td.update(self.check_instances(td))
        except InputError as error:
            raise InputError(f"{fpath}: {error}") from error
        return td[: batch.numel()].reshape(batch) if batch else td

    @class_or_env_method
    def save_data(self, td: TensorDict, fpath: PathLike, compress: bool = False) -> None:
        """Write instances, or those of a state, so that `load_data` gives them back."""
        instances = restore(td).reshape(-1)
        checked = self.check_instances(instances)
        instances = instances.exclude(*TRANSIENT, *SIGNALS, *self.state_only_keys).update(checked)
        write_npz({**instances, **self._to_file(instances)}, fpath, compress)

    @classmethod
    def _from_file(cls, td: TensorDict) -> dict[str, Tensor]:
        """The entries that differ between the on-disk format and memory, in their form for memory."""
        return {}

    @classmethod
    def _to_file(cls, td: TensorDict) -> dict[str, Tensor]:
        """The inverse of `_from_file`."""
        return {}

    @classmethod
    def size_arguments(cls, size: int) -> dict[str, Any]:
        """The `generator_params` for instances of this many nodes, jobs or items."""
        return {cls.size_key: size}

    @classmethod
    def standard_instances(cls, size: int, count: int, random: np.random.RandomState) -> TensorDict:
        """The first `count` instances of the literature's test set, in the form that `load_data` gives."""
        raise NotImplementedError(f"{cls.__name__} has no standard test set")

    # Settings.

    @cached_property
    def features(self) -> Features:
        """What a policy reads. A subclass sets this to its `Features`, or else they are inferred."""
        return cast(Features, InferredFeatures(self._sample_episode()))

    @property
    def declares_features(self) -> bool:
        """Whether `features` is the env's own declaration. Inferring them needs a generator, and may fail."""
        features = vars(self).get("features", type(self).features)
        return not isinstance(features, InferredFeatures) and features is not RL4COEnvBase.features

    @property
    def preprocessing(self) -> Preprocessing | None:
        """The transform behind `transform()`, for any state, such as those that a replay buffer samples."""
        return next((step for step in self._transforms if isinstance(step, Preprocessing)), None)

    @cached_property
    def _transforms(self) -> list[Any]:
        return steps_of(self, self._transform_rule(), self._given_transform)

    @property
    def seed(self) -> int:
        """The seed of the env's own random stream."""
        return self.stream.seed

    @seed.setter
    def seed(self, seed: int | None) -> None:
        self.set_seed(seed)

    @cached_property
    def rng(self) -> torch.Generator:
        """A generator for a subclass's own draws, seeded by `seed`."""
        return torch.Generator().manual_seed(self.seed)

    def to(self, device: str | torch.device | None) -> Self:
        """Make new instances on `device` from now on. None changes nothing."""
        return self if device is None else super().to(device)

    def recipe(self) -> dict[str, Any]:
        """Primitives from which `get_env(**env.recipe())` rebuilds this env, on the CPU.

        Objects, such as a sampler, are named under `missing_objects`, and `get_env` then refuses.
        """
        # A transform belongs to the weights, which record it, and the other three change no instance.
        apart = ("transform", "name", "device", "dataset_cls")
        given, generator = {k: v for k, v in self.arguments.items() if k not in apart}, self.generator
        accepted = inspect.signature(type(self).__init__).parameters
        if generator is not self._built_generator:
            given["generator"] = generator
        parameters = dict(given.pop("generator_params", None) or {})
        if "generator_params" in accepted:
            parameters |= {key: given.pop(key) for key in self._generator_keywords if key in given}
            if isinstance(given.get("generator"), Generator) and type(generator) is self.generator_class:
                parameters = given.pop("generator").arguments
            if "generator" not in given and type(generator) is self.generator_class:
                parameters = parameters | getattr(generator, "assigned", {})
        config, objects = to_primitives(given)
        if parameters:
            config["generator_params"], unstored = describe_parameters(parameters, generator)
            objects += [f"generator_params.{key}" for key in unstored]
        if generator is self._built_generator:
            now, built = samplers_of(generator), self._built_samplers
            objects += [f"generator.{key}" for key in now if now[key] is not built.get(key)]
        if "seed" in accepted or any(each.kind is each.VAR_KEYWORD for each in accepted.values()):
            config["seed"] = self.seed
        if objects := [*objects, *self._missing_objects]:
            config["missing_objects"] = objects
        return {"name": self.name, **config}

    # Construction.

    def _set_generator(self, given: Any, parameters: Mapping[str, Any]) -> None:
        if not isinstance(parameters, Mapping):
            raise InputError(f"generator_params must be a mapping, not {parameters!r}")
        if given is None and (own_class := type(self).generator_class) is not None:
            given = own_class(**{**parameters, **self._keywords_for(own_class)})
        elif parameters:
            cause = "a generator is given" if given is not None else "the env has no generator_class"
            raise InputError(f"generator_params cannot be used, because {cause}")
        if given is not None or not hasattr(self, "generator"):
            super().__setattr__("generator", given)

    def _keywords_for(self, generator_class: Any) -> dict[str, Any]:
        names = generator_keywords(generator_class)
        return {
            key: value for key, value in vars(self).get("_generator_keywords", {}).items() if key in names
        }

    def __setattr__(self, name: str, value: Any) -> None:
        # A subclass written RL4CO's way makes its generator after our constructor has taken the keywords.
        is_own = name == "generator" and not self._is_built and value is not self.arguments.get("generator")
        if is_own and (keywords := self._keywords_for(type(value))):
            value = type(value)(**value.arguments | keywords)
        super().__setattr__(name, value)

    def _finish_construction(self) -> None:
        """What must wait for the outermost constructor, since subclasses set `generator` after ours."""
        generator, self._is_built = self.generator, True
        self.__dict__.update(_built_generator=generator, _built_samplers=samplers_of(generator))
        taken = self._keywords_for(type(generator))
        for key, value in taken.items():
            if generator is self.arguments.get("generator") and getattr(generator, key, None) != value:
                raise InputError(f"{key} cannot be used, because a generator is given")
        known = keyword_names(type(self), RL4COEnvBase) | generator_keywords(type(generator))
        refuse_keywords(type(self).__name__, sorted(self._generator_keywords.keys() - taken), known)
        if self.full_observation_spec.is_empty() and generator is not None:
            self._make_spec(generator)
        if has_objects(self.full_observation_spec):
            self.holds_objects, self.has_pure_rules = True, False
        if self._given_transform is not None:
            self.transform()  # A bad one is refused now, and not at its first use.

    # TorchRL's hooks.

    def _create_done_specs(self) -> None:
        super()._create_done_specs()
        # TorchRL calls this after the outermost constructor, as soon as it has set `_is_spec_locked`.
        if "_is_spec_locked" in vars(self) and not self._is_built:
            self._finish_construction()

    def _reset_for_torchrl(
        self, td: TensorDict | None = None, batch_size: BatchSize | None = None, set_state: bool | None = None
    ) -> TensorDict:
        # `set_state` says what the keys say already: TorchRL passes instances only to have them used.
        known = set(self.full_observation_spec.keys())
        if td is not None and "_reset" not in td and not known.isdisjoint(td.keys()):
            return self._first_state(td, td.batch_size, self.stream).exclude("reward")
        batch = self.batch_size if batch_size is None else as_batch_size(batch_size)
        return self._first_state(None, batch, self.stream).exclude("reward")

    @without_autocast
    def _step_for_torchrl(self, td: TensorDict) -> TensorDict:
        state = self._next_state(td)
        if (moving := td.get("_step", None)) is not None:
            resting = td.select(*state.keys(), strict=False).set("reward", torch.zeros_like(state["reward"]))
            state.update(state.select(*resting.keys()).where(moving.reshape(td.batch_size), resting))
        return state

    def _transform_for_torchrl(self) -> EnvBase:
        steps = [step.clone() for step in self._transforms]
        return PreprocessedEnv(self, Compose(*steps)) if steps else self

    # TorchRL's batched envs take an env's `transform` for a `Transform`, and call this on it.
    _transform_for_torchrl._check_batched_worker_compat = lambda: None  # type: ignore[attr-defined]

    def _assert_tensordict_shape(self, tensordict: TensorDictBase) -> None:
        if self.batch_size:
            super()._assert_tensordict_shape(tensordict)

    def _set_seed(self, seed: int | None) -> None:
        self.stream = RandomStream(seed)
        self.__dict__.pop("rng", None)


def env_names() -> list[str]:
    """The names that `get_env` knows, sorted."""
    return list(ENV_REGISTRY)


def get_env_class(name: str) -> type[RL4COEnvBase]:
    """The class registered as `name`."""
    return ENV_REGISTRY[name]


def get_env(name: str, *args: Any, **kwargs: Any) -> RL4COEnvBase:
    """Build the env registered as `name`."""
    _refuse_objects(kwargs.pop("missing_objects", ()))
    return ENV_REGISTRY[name](*args, **kwargs)


def rebuild_env(config: Mapping[str, Any]) -> RL4COEnvBase:
    """As `get_env(**config)`, but an env whose generator held objects plays given instances at least."""
    objects = config.get("missing_objects", [])
    of_rules = [name for name in objects if name.partition(".")[0] not in ("generator", "generator_params")]
    env = get_env(**{**config, "missing_objects": of_rules})
    env._missing_objects = objects
    return env


def _refuse_objects(names: Sequence[str]) -> None:
    if names:
        raise InputError(
            f"the env was built with {', '.join(names)}, which a file cannot hold: pass env again"
        )


def _join_files(phase: str, files: Any, names: Any, folder: PathLike) -> tuple[Any, list[str] | None]:
    """A phase's path or list of paths under `folder`, and a name for each of a list."""
    argument = f"{phase}_dataloader_names"
    if files is None or isinstance(files, str | os.PathLike):
        if names is not None:
            warnings.warn(f"{argument} is ignored, because {phase}_file is not a list", stacklevel=3)
        return None if files is None else Path(folder, files), None
    is_list = isinstance(files, Sequence) and all(isinstance(file, str | os.PathLike) for file in files)
    if phase == "train" or not is_list or not files:
        expected = "one path" if phase == "train" else "a path or a list of paths"
        raise InputError(f"{phase}_file must be {expected}, not {files!r}")
    given = range(len(files)) if names is None else [names] if isinstance(names, str) else names
    labels = [str(name) for name in given]
    if len(labels) != len(files):
        raise InputError(f"{argument} has {len(labels)} names for {len(files)} files")
    if len(set(labels)) != len(labels):
        raise InputError(f"{argument} repeats a name: {labels}")
    return [Path(folder, file) for file in files], labels


def _flat_copy(td: TensorDict, rule: Callable[..., TensorDict]) -> TensorDict:
    """`td` with one batch dimension, for a rule that may write into its tensors and objects unless pure."""
    return td.reshape(-1).copy() if hasattr(rule, "is_pure") else deep_copy(td.reshape(-1))


def _with_done_flags(state: TensorDict) -> TensorDict:
    """Give the state `done` and `terminated` of shape `[*B, 1]`."""
    done = state.get("done", None)
    if done is None:
        done = torch.zeros(state.batch_size, dtype=torch.bool, device=_device_of(state))
    done = done.reshape(*state.batch_size, 1).bool()
    return state.set("done", done).set("terminated", done.clone())


def _device_of(td: TensorDict) -> torch.device:
    devices = (value.device for value in td.values(True, True) if isinstance(value, Tensor))
    return td.device or next(devices, torch.device("cpu"))
