"""What all policies share: their env, and the record from which stored weights rebuild them."""

from typing import Any, ClassVar, Self

from tensordict import TensorDict
from torch import nn
from torchrl.envs import TransformedEnv

from rl4co_like.envs import RL4COEnvBase, get_env
from rl4co_like.envs.common import recipes
from rl4co_like.envs.common.features import Features
from rl4co_like.envs.common.generator import keyword_names
from rl4co_like.envs.common.preprocessing import Preprocessing
from rl4co_like.envs.common.transformed import plain_env
from rl4co_like.errors import InputError, require_known
from rl4co_like.models.policies.preprocessed import Start

__all__ = ["Policy"]


class Policy(nn.Module):
    """`policy(td, env, phase)` solves a reset state, and returns at least its `reward` and `actions`.

    It sees states through `transform`, or else through its env's.
    """

    classes: ClassVar[dict[str, type["Policy"]]] = {}
    """Every subclass by its name. Stored weights name one of these, never an import path."""
    own_search_length: ClassVar[str | None] = None
    """If `policy(td, env, "test")` runs a search, which evaluation then prefers: its length's keyword."""
    arguments: dict[str, Any]
    """What the constructor was given."""
    trained_on: dict[str, Any] | None = None
    """For loaded weights, the recipe of the env that they were trained on."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        known = cls.classes.get(cls.__name__)
        if known is None or not known.__module__.startswith(f"{__package__}."):
            cls.classes[cls.__name__] = cls

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        policy = super().__new__(cls)
        policy.arguments = recipes.name_arguments(cls, args, kwargs) if args or kwargs else {}
        return policy

    def __init__(
        self,
        env_name: str | RL4COEnvBase = "tsp",
        env: RL4COEnvBase | None = None,
        *,
        transform: Any = None,
        **unknown: Any,
    ) -> None:
        super().__init__()
        for keyword in unknown:
            require_known("policy argument", keyword, keyword_names(type(self), Policy))
        env = plain_env(env_name if env is None and not isinstance(env_name, str) else env)
        if isinstance(env, TransformedEnv):
            raise InputError("env is a TransformedEnv: pass the env itself, built with transform=")
        self.env_name: str = str(env_name) if env is None else env.name
        # Past nn.Module's bookkeeping: an env is a module too, but no part of the weights.
        vars(self)["_env"] = env
        vars(self)["_preprocessing"] = None if transform is None else Preprocessing(transform, self.env)

    @property
    def env(self) -> RL4COEnvBase:
        """The env given at construction, or else the default one of `env_name`."""
        if vars(self)["_env"] is None:
            vars(self)["_env"] = get_env(self.env_name, seed=0)
        return vars(self)["_env"]

    @property
    def features(self) -> Features:
        """The env's, with the entries that the transform adds."""
        features, preprocessing = self.env.features, self.preprocessing
        return features if preprocessing is None else preprocessing.extend(features)

    @property
    def preprocessing(self) -> Preprocessing | None:
        """The transform that belongs to the weights."""
        own, env = vars(self)["_preprocessing"], vars(self)["_env"]
        return own if own is not None or env is None else env.preprocessing

    def preprocessing_in(self, env: RL4COEnvBase) -> Preprocessing | None:
        """The one transform that applies on `env`: the policy's, or else the env's."""
        own, theirs = self.preprocessing, env.preprocessing
        if own is None and theirs is not None and theirs.added and vars(self)["_env"] is not None:
            raise InputError(
                f"the env's transform adds {theirs.added[0]!r}, and the policy has no weights for that: "
                "build it with env=env"
            )
        return theirs if own is None else own

    def start(self, td: TensorDict, env: RL4COEnvBase) -> Start:
        """The reset state `td [B]` for the rules, and its view for `encode`. Training mode draws anew."""
        preprocessing = self.preprocessing_in(env)
        if self.training and preprocessing is not self.preprocessing:
            # Weights that learn through a transform must be saved with it.
            vars(self)["_preprocessing"] = preprocessing
        return Start.of(td, env, preprocessing, draw=self.training)

    def _env_for(self, env: RL4COEnvBase | str | None) -> RL4COEnvBase:
        """The env that a call to `forward` names, or else the policy's own."""
        if env is None:
            return self.env
        return get_env(env, seed=0) if isinstance(env, str) else plain_env(env)
