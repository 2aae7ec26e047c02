"""An env's transform: from its argument and its `transform()` method, to the env that TorchRL steps."""

import warnings
from typing import TYPE_CHECKING, Any

from tensordict import TensorDict, TensorDictBase
from torchrl.envs import Compose, TransformedEnv

from rl4co_like.envs.common.preprocessing import Preprocessing, is_function_of_state
from rl4co_like.envs.common.specs import SIGNALS
from rl4co_like.envs.common.tensors import BatchSize
from rl4co_like.envs.common.transforms import build_transforms, name_of
from rl4co_like.errors import InputError

if TYPE_CHECKING:
    from rl4co_like.envs.common.base import RL4COEnvBase


class EnvTransforms:
    """The steps of a subclass's `transform()`, then those of the argument `given`.

    Functions of the state form the `preprocessing`. Others, such as `StepCounter`, act only in `wrap`.
    """

    def __init__(self, env: "RL4COEnvBase", given: Any) -> None:
        steps, wrapped = [] if given is None else build_transforms(given), type(env).transform(env)
        while isinstance(wrapped, TransformedEnv):
            steps, wrapped = build_transforms(wrapped.transform) + steps, wrapped.base_env
        if wrapped is not env:
            raise InputError(
                f"{type(env).__name__}.transform() must return self, or a TransformedEnv of self"
            )
        functions = [step for step in steps if is_function_of_state(step)]
        self.preprocessing = Preprocessing(functions, env) if functions else None
        live_only = [step for step in steps if not is_function_of_state(step)]
        self.steps = live_only if self.preprocessing is None else [self.preprocessing, *live_only]
        if live_only:
            names = ", ".join(map(name_of, live_only))
            warnings.warn(
                f"{names}: no function of the state alone, so it acts in env.transform(), but not on what "
                "policies or stored episodes see",
                stacklevel=2,
            )

    def wrap(self, env: "RL4COEnvBase") -> Any:
        """A new `PreprocessedEnv`, or the env itself if there are no steps."""
        return PreprocessedEnv(env, Compose(*(step.clone() for step in self.steps))) if self.steps else env


class PreprocessedEnv(TransformedEnv):
    """A `TransformedEnv` that also takes instances and batches of any size, as our envs do."""

    def reset(
        self, tensordict: TensorDict | None = None, batch_size: BatchSize | None = None, **options: Any
    ) -> TensorDict:
        is_bare = tensordict is None or "_reset" in tensordict or tensordict.exclude(*SIGNALS).is_empty()
        if batch_size is None and (is_bare or options):
            return super().reset(tensordict, **options)
        state = self.base_env.reset(tensordict, batch_size, **options)
        return self.transform._reset(state.empty(), state)

    def _assert_tensordict_shape(self, tensordict: TensorDictBase) -> None:
        self.base_env._assert_tensordict_shape(tensordict)


def plain_env(env: Any) -> Any:
    """The env behind the result of `env.transform()`, for a caller that applies `preprocessing` itself."""
    if not isinstance(env, PreprocessedEnv):
        return env
    if len(env.transform) != len(env.base_env._transforms.steps):
        raise InputError("steps that were added to env.transform() would be lost: give them as transform=")
    return env.base_env
