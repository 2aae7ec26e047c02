"""The base classes: of all policies, and of those that build a solution action by action."""

from functools import partial
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, ClassVar

import torch
from tensordict import TensorDict
from torch import Tensor, nn
from torchrl.envs import EnvBase, TransformedEnv

from rl4co_like.config import Configurable, keyword_names, refuse_keywords
from rl4co_like.envs import ImprovementEnvBase, RL4COEnvBase, env_names, get_env, get_env_class
from rl4co_like.envs.common.features import Features
from rl4co_like.envs.common.preprocessing import Preprocessing, plain_env, restore
from rl4co_like.errors import InputError, require_known
from rl4co_like.kernels.cache import Choice
from rl4co_like.kernels.encoder import use_kernels
from rl4co_like.models.decoding.choosers import stack_steps
from rl4co_like.models.decoding.episodes import Start, from_flat, to_flat
from rl4co_like.models.decoding.loop import (
    MAX_STEPS,
    beam_search,
    decode,
    follow_plan,
    refuse_nan,
    require_reset_state,
    run_strategy,
)
from rl4co_like.models.decoding.options import DecodingOptions
from rl4co_like.models.decoding.replay import Recording
from rl4co_like.models.decoding.scaling import TrainingScale, coordinate_keys, measure_scale
from rl4co_like.models.nn.encoder import NoEncoder
from rl4co_like.models.nn.env_embeddings.context import LinearContext
from rl4co_like.models.nn.migration import upgrade_on_load
from rl4co_like.models.policies.choosers import Chooser, DecoderCalls, TorchChooser
from rl4co_like.registry import Registry

__all__ = ["ConstructivePolicy", "Policy"]

PHASES = ("train", "val", "test")
_MODULES = [module.name for module in iter_modules([str(Path(__file__).parent)], f"{__package__}.")]
POLICIES: Registry[type["Policy"]] = Registry("policy class", builtin=_MODULES)
"""Every subclass of `Policy` by its name. Stored weights name one of these, never an import path."""


class Policy(Configurable, nn.Module):
    """`policy(td, env, phase)` solves a reset state, and returns at least its `reward` and `actions`.

    It sees instances at its `training_scale`, and then through `transform`, or else through its env's.
    """

    own_search_length: ClassVar[str | None] = None
    """If `policy(td, env, "test")` runs a search, which evaluation then prefers: its length's keyword."""
    trained_on: dict[str, Any] | None = None
    """For loaded weights, the config of the env that they were trained on."""
    training_scale: TrainingScale | None = None
    """The range of coordinates that the weights expect. It is measured on first use, and stored with them."""
    _is_measured = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        POLICIES.register(cls.__name__, cls)

    def __init__(
        self,
        env_name: str | RL4COEnvBase = "tsp",
        env: RL4COEnvBase | None = None,
        *,
        transform: Any = None,
        **unknown: Any,
    ) -> None:
        super().__init__()
        refuse_keywords("policy", unknown, keyword_names(type(self), Policy))
        env = plain_env(env_name if env is None and not isinstance(env_name, str) else env)
        if isinstance(env, TransformedEnv):
            raise InputError("env is a TransformedEnv: pass the env itself, built with transform=")
        self.env_name: str = str(env_name) if env is None else env.name
        # Past nn.Module's bookkeeping: an env is a module too, but no part of the weights.
        vars(self)["_env"] = vars(self)["_training_env"] = env
        vars(self)["_preprocessing"] = None if transform is None else Preprocessing(transform, self.env)
        self.register_load_state_dict_pre_hook(upgrade_on_load)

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

    def scale_in(self, env: RL4COEnvBase) -> TrainingScale | None:
        """The `training_scale`: at first that of the env given at construction, or else of `env`."""
        if self.training_scale is None and not self._is_measured:
            own = vars(self)["_training_env"]
            self.training_scale = measure_scale(env if own is None else own, self.preprocessing_in(env))
            self._is_measured = True
        return self.training_scale

    def measure_scale_on(self, env: RL4COEnvBase) -> None:
        """Take the training data of `env` for that of these weights."""
        vars(self).update(_training_env=env, training_scale=None, _is_measured=False)

    def start(self, td: TensorDict, env: RL4COEnvBase) -> Start:
        """The reset state `td [B]` for the rules, and its view for `encode`. Training mode draws anew."""
        preprocessing = self.preprocessing_in(env)
        if self.training and preprocessing is not self.preprocessing:
            # Weights that learn through a transform must be saved with it.
            vars(self)["_preprocessing"] = preprocessing
        if self.scale_in(env) is None and self.training and (keys := coordinate_keys(env, td)):
            # Without a generator or a file, only the batches show the scale.
            self.training_scale = TrainingScale.of(restore(td), keys)
        return Start.of(td, env, self.training_scale, preprocessing, draw=self.training)

    def _env_for(self, env: RL4COEnvBase | str | None) -> RL4COEnvBase:
        """The env that a call to `forward` names, or else the policy's own."""
        if env is None:
            return self.env
        return get_env(env, seed=0) if isinstance(env, str) else plain_env(env)


class ConstructivePolicy(Policy):
    """Encodes each instance once, then decodes.

    `encoder(td [B])` gives `hidden` and the first embeddings. `decoder(td [S * B], hidden, num_starts)` gives
    logits and a mask at each step, after its `pre_decoder_hook` if it has one. In their place a subclass may
    write `encode` and `make_chooser`, and pass `env_name` and `env` first. `tanh_clipping` is by default 0
    with a `decoder`, and else 10.
    """

    encoder: Any
    decoder: Any
    fused = True
    """Whether layers may use the kernels."""
    decoding_path: str | None = None
    """How the last call decoded, and why if that way is slow."""

    def __init__(
        self,
        encoder: nn.Module | str | None = None,
        decoder: nn.Module | None = None,
        env_name: str | RL4COEnvBase = "tsp",
        temperature: float = 1.0,
        tanh_clipping: float | None = None,
        mask_logits: bool = True,
        train_decode_type: str = "sampling",
        val_decode_type: str = "greedy",
        test_decode_type: str = "greedy",
        *,
        env: Any = None,
        check_nan: bool = True,
        **unknown: Any,
    ) -> None:
        if isinstance(encoder, str | EnvBase):
            if self.arguments.get("encoder") is encoder:
                names = {"encoder": "env_name", "decoder": "env"}
                self.arguments = {names.get(name, name): each for name, each in self.arguments.items()}
            env_name, env, encoder, decoder = encoder, env if decoder is None else decoder, None, None
        super().__init__(env_name, env, **unknown)
        if encoder is not None or decoder is not None:
            self.encoder, self.decoder = NoEncoder() if encoder is None else encoder, decoder
        if tanh_clipping is None:
            tanh_clipping = 10.0 if decoder is None else 0.0
        if self.env_name in env_names() and issubclass(get_env_class(self.env_name), ImprovementEnvBase):
            raise InputError(
                f"{type(self).__name__} builds solutions, but {self.env_name} edits them: use model=improve"
            )
        self.temperature, self.tanh_clipping = temperature, tanh_clipping
        self.mask_logits, self.check_nan = mask_logits, check_nan
        self.train_decode_type, self.val_decode_type = train_decode_type, val_decode_type
        self.test_decode_type = test_decode_type
        for phase in PHASES:
            self.decoding_options(phase, {})  # Refuses bad defaults before any training.

    @property
    def strategy_count(self) -> int:
        """After how many episodes of an instance the decoder's strategies repeat."""
        return 1

    def encode(self, td: TensorDict) -> tuple[Any, Tensor]:
        """What the decoder needs of the reset state `td [B]`, and the first embeddings `[B, N, D]`."""
        with use_kernels(self.fused):
            return self.encoder(td)

    def make_chooser(
        self, td: TensorDict, env: RL4COEnvBase, hidden: Any, starts: int, options: DecodingOptions
    ) -> Chooser:
        """The decoder for `starts` episodes on each instance, given the first result of `encode`."""
        return self._call_decoder(
            env, hidden, starts, options, f"the decoder is a {type(self.decoder).__name__}"
        )

    def _call_decoder(
        self, env: RL4COEnvBase, hidden: Any, starts: int, options: DecodingOptions, cause: str
    ) -> Chooser:
        prepare = partial(self._prepare_decoder, self.decoder, env, hidden, starts if starts > 1 else 0)
        return TorchChooser(DecoderCalls(self.decoder, prepare, self.fused), options, cause)

    def _prepare_decoder(
        self, decoder: Any, env: RL4COEnvBase, hidden: Any, num_starts: int, td: TensorDict
    ) -> tuple[TensorDict, Any, int]:
        """The arguments of the decoder's first call."""
        if hasattr(decoder, "pre_decoder_hook"):
            td, _, hidden = decoder.pre_decoder_hook(td, env, hidden, num_starts)
        return td, hidden, num_starts

    @property
    def own_queries(self) -> Any:
        """What gives the `anchors` and `scalars` of the decoder's cache, if not the env's features."""
        context = getattr(getattr(self, "decoder", None), "context_embedding", None)
        return context if isinstance(context, LinearContext) else None

    def forward(
        self,
        td: TensorDict,
        env: RL4COEnvBase | str | None = None,
        phase: str = "train",
        calc_reward: bool = True,
        return_actions: bool = True,
        return_entropy: bool = False,
        return_hidden: bool = False,
        return_init_embeds: bool = False,
        return_sum_log_likelihood: bool = True,
        actions: Tensor | None = None,
        max_steps: int = MAX_STEPS,
        **decoding_kwargs: Any,
    ) -> dict[str, Any]:
        """Solve the reset state `td [B]`, or score `actions [R, T]` on it.

        Returns `reward [R]`, `log_likelihood [R]` (or `[R, T]`), `actions [R, T]`, and on request `entropy
        [R]`, `hidden` and `init_embeds`. With S starts or samples R is `S * B`, start-major; else it is B.
        """
        env = self._env_for(env)
        options = self.decoding_options(phase, decoding_kwargs)
        require_reset_state(td, "action_mask", "done")
        start = self.start(td, env)
        if options.strategy is not None:
            hidden, init_embeds = self.encode(start.observation)
            make_chooser = partial(self.make_chooser, start.observation, env, hidden)
            wanted = calc_reward, return_actions, return_entropy, return_sum_log_likelihood
            found: dict[str, Any] = run_strategy(start, make_chooser, options, actions, max_steps, *wanted)
            found |= {"hidden": hidden} if return_hidden else {}
            return found | ({"init_embeds": init_embeds} if return_init_embeds else {})
        starts, first_action, given = _plan_rows(start.state, env, options, actions)
        try:
            hidden, init_embeds = self.encode(start.observation)
            peeks = env.is_stochastic and options.keeps_best and starts > 1
            if given is None and (options.searches or peeks):
                given = self._search(start.state, env, hidden, options, starts, first_action, max_steps)
                starts, first_action = given.shape[1], None if first_action is None else given[..., 0]
            episodes = start.episodes(starts)
            chooser = self.make_chooser(start.observation, env, hidden, starts, options)
            with use_kernels(self.fused):
                choices = decode(
                    chooser,
                    episodes,
                    sample=options.samples,
                    max_steps=max_steps,
                    first_action=first_action,
                    actions=given,
                )
        except KeyError as error:
            # An env of another name is welcome as long as its state has what the features read.
            if env.name != self.env_name:
                raise InputError(f"the policy is for {self.env_name}, and the env is {env.name}") from error
            if (own := vars(self)["_env"]) is not None and not isinstance(env, type(own)):
                error.add_note(f"The policy is for another env named {env.name}: build it with env=env.")
            raise
        self.decoding_path = chooser.path
        if self.check_nan:
            refuse_nan(choices.log_probability)

        taken = choices.action.movedim(0, -1).contiguous()
        log_probability = choices.log_probability.movedim(0, -1)
        if given is not None:
            # What follows the end of all episodes is the checker's to judge, and counts as padding.
            surplus = given[..., taken.shape[-1] :]
            taken = torch.cat([taken, surplus], -1)
            log_probability = nn.functional.pad(log_probability, (0, surplus.shape[-1]))
        rows = {"log_likelihood": log_probability.sum(-1) if return_sum_log_likelihood else log_probability}
        if calc_reward or options.keeps_best:
            rows["reward"] = episodes.reward(taken)
        if return_actions:
            rows["actions"] = taken
        if return_entropy:
            rows["entropy"] = choices.entropy.sum(0)
        if options.keeps_best:
            best = (torch.arange(len(td), device=taken.device), rows["reward"].argmax(1))
            out = {key: value[best] for key, value in rows.items()}
        else:
            out = {key: to_flat(value) for key, value in rows.items()}
        if return_hidden:
            out["hidden"] = hidden
        if return_init_embeds:
            out["init_embeds"] = init_embeds
        return out

    @torch.no_grad()
    def carry_out(
        self, td: TensorDict, env: RL4COEnvBase, plan: Tensor, max_steps: int = MAX_STEPS
    ) -> Tensor:
        """Actions `[B, S, T]` by `plan [B, S, T]` until a revealed value bars it, then the policy."""
        start, starts, options = self.start(td, env), plan.shape[1], self.decoding_options("test", {})
        chooser = self.make_chooser(
            start.observation, env, self.encode(start.observation)[0], starts, options
        )
        return follow_plan(chooser, start.episodes(starts), plan, max_steps)

    @torch.no_grad()
    def _search(
        self,
        td: TensorDict,
        env: RL4COEnvBase,
        hidden: Any,
        options: DecodingOptions,
        starts: int,
        first_action: Tensor | None,
        max_steps: int,
    ) -> Tensor:
        """The actions `[B, S, T]` to score. Episodes are compared on what is known before the first step."""
        known = self.start(env.reset(env.expected_instances(td)) if env.is_stochastic else td, env)
        chooser = self.make_chooser(known.observation, env, hidden, starts, options)
        episodes = known.episodes(starts)
        limits: dict[str, Any] = {"max_steps": max_steps, "first_action": first_action}
        if options.searches:
            one_start = env.declares_features and env.features.is_cycle
            plan = beam_search(chooser, episodes, one_start=one_start, **limits)
        else:
            plan = decode(chooser, episodes, sample=options.samples, **limits).action.movedim(0, -1)
        if options.keeps_best:
            plan = plan.take_along_dim(episodes.reward(plan).argmax(1)[:, None, None], 1)
        return self.carry_out(td, env, plan, max_steps) if env.is_stochastic else plan

    def decoding_options(self, phase: str, keywords: dict[str, Any]) -> DecodingOptions:
        """The policy's defaults for a phase, with `keywords` in their place."""
        require_known("phase", phase, PHASES)
        defaults = {name: getattr(self, name) for name in ("temperature", "tanh_clipping", "mask_logits")}
        defaults["decode_type"] = getattr(self, f"{phase}_decode_type")
        return DecodingOptions.from_keywords(keywords, defaults)


def _plan_rows(
    td: TensorDict, env: RL4COEnvBase, options: DecodingOptions, actions: Tensor | None
) -> tuple[int, Tensor | None, Tensor | None]:
    """Episodes per instance S, their forced first actions `[B, S]`, and given actions `[B, S, T]`."""
    instances = len(td)
    if actions is not None:
        if (
            actions.dim() != 2
            or not actions.numel()
            or len(actions) % instances
            or actions.is_floating_point()
        ):
            raise InputError(f"actions must be integers [S * {instances}, T], not {list(actions.shape)}")
        given = from_flat(actions.long(), instances)
        return given.shape[1], given[..., 0] if options.forces_starts else None, given
    if options.decode_type == "evaluate":
        raise InputError("decode_type='evaluate' needs the actions to score")
    if options.searches and not options.forces_starts:
        return options.beam_width or env.get_num_starts(td), None, None
    if not options.forces_starts:
        asked = options.num_samples or (
            options.multisample and (options.num_starts or env.get_num_starts(td))
        )
        return asked or 1, None, None
    starts = options.beam_width or options.num_starts or env.get_num_starts(td)
    select = options.select_start_nodes_fn
    first = _start_nodes(td, env, starts) if select is None else select(td, env, starts)
    if first.shape != (starts * instances,):
        raise InputError(f"start nodes must have shape [{starts * instances}], not {list(first.shape)}")
    return starts, from_flat(first, instances), None


def _start_nodes(td: TensorDict, env: RL4COEnvBase, starts: int) -> Tensor:
    """`[S * B]`. Where an env's own method counts on past its last start, the starts repeat instead."""
    first = env.select_start_nodes(td, starts)
    if first.max() < td["action_mask"].shape[-1] or starts <= (distinct := env.get_num_starts(td)):
        return first
    return env.select_start_nodes(td, distinct).repeat(-(-starts // distinct))[: len(first)]


def rescore(policy: ConstructivePolicy, env: RL4COEnvBase, recording: Recording, **decoding: Any) -> Choice:
    """The log-probability and entropy, `[T, B, S]`, of each recorded step under the policy's present weights.

    The env is stepped again for a decoder of your own, which reads the whole state, and for a policy that
    sees the steps otherwise than they were recorded.
    """
    start, actions = policy.start(recording.td, env), recording.actions
    starts, options = actions.shape[-1], policy.decoding_options("train", decoding)
    chooser = policy.make_chooser(
        start.observation, env, policy.encode(start.observation)[0], starts, options
    )
    has_drawn = set(start.state.keys()) != set(recording.td.keys())
    sees_alike = start.preprocessing is env.preprocessing and start.rescaling is None and not has_drawn
    if (
        sees_alike
        and policy.own_queries is None
        and (scored := chooser.score(recording.steps, actions)) is not None
    ):
        return scored
    episodes, steps = start.episodes(starts), []
    for action in actions:
        steps.append(chooser.choose(episodes, None, action))
        episodes.step(action)
    return chooser.finish(Choice(*stack_steps(steps)))
