"""The base of policies that build a solution action by action."""

from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rl4co_like.envs import ImprovementEnvBase, RL4COEnvBase, env_names, get_env_class
from rl4co_like.errors import InputError, require_known
from rl4co_like.models.policies.base import Policy
from rl4co_like.models.policies.beam import beam_search
from rl4co_like.models.policies.checks import refuse_nan, require_reset_state
from rl4co_like.models.policies.choosers import Chooser
from rl4co_like.models.policies.decoding import MOST_STEPS, decode, follow_plan
from rl4co_like.models.policies.episodes import from_flat, to_flat
from rl4co_like.models.policies.options import DecodingOptions

PHASES = ("train", "val", "test")


class ConstructivePolicy(Policy):
    """Encodes each instance once, then decodes. A subclass writes `encode` and `make_chooser`."""

    def __init__(
        self,
        env_name: str | RL4COEnvBase = "tsp",
        env: RL4COEnvBase | None = None,
        *,
        temperature: float = 1.0,
        tanh_clipping: float = 10.0,
        mask_logits: bool = True,
        check_nan: bool = True,
        train_decode_type: str = "sampling",
        val_decode_type: str = "greedy",
        test_decode_type: str = "greedy",
        **unknown: Any,
    ) -> None:
        super().__init__(env_name, env, **unknown)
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
        raise NotImplementedError

    def make_chooser(
        self, td: TensorDict, env: RL4COEnvBase, hidden: Any, starts: int, options: DecodingOptions
    ) -> Chooser:
        """The decoder for `starts` episodes on each instance, given the first result of `encode`."""
        raise NotImplementedError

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
        max_steps: int = MOST_STEPS,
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
        starts, first_action, given = _plan_rows(start.state, env, options, actions)
        try:
            hidden, init_embeds = self.encode(start.view)
            peeks = env.is_stochastic and options.keeps_best and starts > 1
            if given is None and (options.searches or peeks):
                given = self._search(start.state, env, hidden, options, starts, first_action, max_steps)
                starts, first_action = given.shape[1], None if first_action is None else given[..., 0]
            episodes = start.episodes(starts)
            choices = decode(
                self.make_chooser(start.view, env, hidden, starts, options),
                episodes,
                sample=options.samples,
                max_steps=max_steps,
                first_action=first_action,
                actions=given,
            )
        except KeyError as error:
            # An env of another name is welcome as long as its state has what the features read.
            if env.name == self.env_name:
                raise
            raise InputError(f"the policy is for {self.env_name}, and the env is {env.name}") from error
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
        self, td: TensorDict, env: RL4COEnvBase, plan: Tensor, max_steps: int = MOST_STEPS
    ) -> Tensor:
        """Actions `[B, S, T]` by `plan [B, S, T]` until a revealed value bars it, then the policy."""
        start, starts, options = self.start(td, env), plan.shape[1], self.decoding_options("test", {})
        chooser = self.make_chooser(start.view, env, self.encode(start.view)[0], starts, options)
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
        chooser = self.make_chooser(known.view, env, hidden, starts, options)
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
    first = env.select_start_nodes(td, starts) if select is None else select(td, env, starts)
    if first.shape != (starts * instances,):
        raise InputError(f"start nodes must have shape [{starts * instances}], not {list(first.shape)}")
    return starts, from_flat(first, instances), None
