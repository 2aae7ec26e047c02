"""The bases of improvement policies: of all, and of those whose call makes one move, as RL4CO's do."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rl4co_like.config import refuse_keywords
from rl4co_like.envs import ImprovementEnvBase, RL4COEnvBase
from rl4co_like.envs.common.features import State
from rl4co_like.errors import InputError, require_count, require_known
from rl4co_like.kernels.cache import Choice
from rl4co_like.kernels.encoder import use_kernels
from rl4co_like.kernels.reference import choose_from, normalize_logits
from rl4co_like.models.decoding.logits import refuse_nan
from rl4co_like.models.decoding.loop import require_reset_state
from rl4co_like.models.decoding.options import DecodingOptions
from rl4co_like.models.decoding.scaling import Rescaling
from rl4co_like.models.nn.critic import CriticNetwork
from rl4co_like.models.nn.encoder import MultiHeadAttentionLayer
from rl4co_like.models.nn.improvement.base import ImprovementDecoder, ImprovementEncoder
from rl4co_like.models.nn.improvement.n2s import CriticDecoder
from rl4co_like.models.policies.base import PHASES, Policy

__all__ = ["ImprovementDecoder", "ImprovementEncoder", "ImprovementPolicy", "MovePolicy", "SingleMovePolicy"]


class MovePolicy(Policy):
    """Proposes moves, and scores them again for n-step PPO.

    A subclass records moves in a `move_type`, which has `choices`, `log_probability` and `critic_inputs`, and
    the methods `join`, `to_primitives` and `from_primitives`.
    """

    own_search_length = "max_steps"
    move_type: Any

    def __init__(
        self, env_name: str | RL4COEnvBase = "tsp_kopt", env: RL4COEnvBase | None = None, **unknown: Any
    ) -> None:
        super().__init__(env_name, env, **unknown)
        if self.preprocessing is not None:
            raise InputError(f"{type(self).__name__} reads the env's own state, and takes no transform")

    def propose(self, state: State, env: ImprovementEnvBase, phase: str = "train", **decoding: Any) -> Any:
        """A legal move for each row of the state `[B]`."""
        raise NotImplementedError

    def score(self, move: Any, env: ImprovementEnvBase) -> tuple[Tensor, Tensor]:
        """The log-probability of a recorded move under today's weights, and its choices' entropy: `[B]`."""
        raise NotImplementedError

    def make_critic(self, **critic_kwargs: Any) -> nn.Module:
        """A network that values a move's `critic_inputs`."""
        raise NotImplementedError

    def require_fit(self, env: RL4COEnvBase) -> ImprovementEnvBase:
        """The env, if its moves are those that the policy makes."""
        name = type(self).__name__
        if not isinstance(env, ImprovementEnvBase):
            raise InputError(
                f"{name} edits whole solutions, but {env.name} builds them: use an ImprovementEnvBase"
            )
        if not env.choice_count:
            raise InputError(f"{name} needs moves made of masked choices, and {env.name} has no choice_count")
        if env.has_routes:
            raise InputError(f"{name} edits one tour, but {env.name} has routes: use model=nds")
        return env

    @torch.no_grad()
    def improve(
        self,
        td: TensorDict,
        env: RL4COEnvBase | str | None = None,
        phase: str = "test",
        max_steps: int | None = None,
        **decoding: Any,
    ) -> dict[str, Tensor]:
        """Make `max_steps` moves from the state `td [B]`, by default those that are left of its episode.

        Returns the best tours met as `actions [B, N]`, and minus their cost as `reward [B]`.
        """
        require_known("phase", phase, PHASES)
        env = self.require_fit(self._env_for(env))
        require_reset_state(td, "rec_best")
        state = dict(td.items())
        if max_steps is not None:
            state |= env.extend(state, require_count("max_steps", max_steps))
        for _ in range(int((state["step_limit"] - state["i"]).max())):
            state |= env.transition(state, self.propose(state, env, phase, **decoding).choices)
        tours = env.get_best_solution(state)
        return {"reward": env.get_reward(td, tours), "actions": tours}


class StateMove(NamedTuple):
    """A move for each of B rows, with the state in which it was made."""

    state: dict[str, Tensor]
    embeds: Tensor  # [B, N, D]
    choices: Tensor  # [B, C]
    log_probability: Tensor  # [B]

    @property
    def critic_inputs(self) -> tuple[Tensor, Tensor]:
        return self.embeds, self.state["cost_bsf"].unsqueeze(-1)

    @classmethod
    def join(cls, moves: Sequence["StateMove"]) -> "StateMove":
        """T moves of B rows as one of `T * B` rows, step-major."""
        states, *fields = zip(*moves, strict=True)
        state = {key: torch.cat([each[key] for each in states]) for key in states[0]}
        return cls(state, *map(torch.cat, fields))

    def to_primitives(self) -> dict[str, Any]:
        return {"move": list(self)}

    @classmethod
    def from_primitives(cls, stored: Mapping[str, Any]) -> "StateMove":
        return cls(*stored["move"])


class SingleMovePolicy(MovePolicy):
    """A call makes one move, and `improve` a whole search. A subclass writes `encode` and `decode`."""

    move_type = StateMove
    encoder: Any

    def __init__(
        self,
        env_name: str | RL4COEnvBase = "tsp_kopt",
        temperature: float = 1.0,
        tanh_clipping: float = 6.0,
        train_decode_type: str = "sampling",
        val_decode_type: str = "sampling",
        test_decode_type: str = "sampling",
        *,
        env: RL4COEnvBase | None = None,
        **unknown: Any,
    ) -> None:
        super().__init__(env_name, env, **unknown)
        if (given := vars(self)["_env"]) is not None:
            # Stored weights then open with the env's `k_max`.
            self.trained_on = self.require_fit(given).recipe()
        self.temperature, self.tanh_clipping = temperature, tanh_clipping
        self.train_decode_type, self.val_decode_type = train_decode_type, val_decode_type
        self.test_decode_type = test_decode_type
        for phase in PHASES:
            self.decoding_options(phase, {})  # Refuses bad defaults before any training.

    def encode(self, td: TensorDict) -> tuple[Any, Tensor]:
        """What `decode` needs of the state `td [B]`, and the embeddings `[B, N, D]` that the critic reads."""
        hidden = self.encoder(td)
        return hidden, hidden[0]

    def decode(
        self, td: TensorDict, env: Any, hidden: Any, options: DecodingOptions, given: Tensor | None
    ) -> list[Choice]:
        """The decisions that make up a move, with actions `[B, c]`. `given [B, C]` is a move to score."""
        raise NotImplementedError(f"{type(self).__name__} must define decode or forward")

    @use_kernels(False)
    def forward(
        self,
        td: TensorDict,
        env: RL4COEnvBase | str | None = None,
        phase: str = "train",
        return_actions: bool = True,
        return_embeds: bool = False,
        only_return_embed: bool = False,
        actions: Tensor | None = None,
        **decoding_kwargs: Any,
    ) -> dict[str, Tensor]:
        """Choose a move in the state `td [B]`, or score `actions`, and write it to `td["action"]`.

        Returns `log_likelihood [B, 1]`, `entropy [B]`, the state's `cost_bsf [B]`, the move as `actions`, and
        on request `embeds [B, N, D]`, without gradients.
        """
        env = self.require_fit(self._env_for(env))
        decoding_kwargs.pop("return_entropy", None)  # It is always returned.
        options = self.decoding_options(phase, decoding_kwargs)
        require_reset_state(td, "rec_best")
        rescaling = Rescaling.of(env, td, self.scale_in(env))
        seen = td.copy() if rescaling is None else rescaling.observe(td)
        hidden, embeds = self.encode(seen.set("locs", seen["locs"].to(next(self.parameters()).dtype)))
        if only_return_embed:
            return {"embeds": embeds.detach()}
        if actions is not None:
            actions = env.require_move(td, actions)
        elif options.decode_type == "evaluate":
            raise InputError("decode_type='evaluate' needs the actions to score")
        choices, log_probabilities, entropies = zip(
            *self.decode(seen, env, hidden, options, actions), strict=True
        )
        log_likelihood = torch.stack(log_probabilities, -1).sum(-1, keepdim=True)
        refuse_nan(log_likelihood)
        td["action"] = env.to_action(td, torch.cat(choices, -1))
        out = {
            "log_likelihood": log_likelihood,
            "entropy": torch.stack(entropies).sum(0),
            "cost_bsf": td["cost_bsf"],
        }
        if return_embeds:
            out["embeds"] = embeds.detach()
        if return_actions:
            out["actions"] = td["action"]
        return out

    def decoding_options(self, phase: str, keywords: dict[str, Any]) -> DecodingOptions:
        """The policy's defaults for a phase, with `keywords` in their place."""
        require_known("phase", phase, PHASES)
        defaults = {name: getattr(self, name) for name in ("temperature", "tanh_clipping")}
        defaults["decode_type"] = getattr(self, f"{phase}_decode_type")
        options = DecodingOptions.from_keywords(keywords, defaults)
        require_known("decode_type", options.decode_type, ("greedy", "sampling", "evaluate"))
        if options.strategy is not None:
            raise InputError("decode_type must be a name: a DecodingStrategy builds solutions")
        for name in ("num_starts", "num_samples", "multistart", "multisample"):
            if getattr(options, name):
                raise InputError(f"{name} cannot be used, because each row makes one move: repeat the rows")
        if not options.mask_logits:
            raise InputError("mask_logits must be True, because the env refuses illegal moves")
        return options

    @staticmethod
    def choose(logits: Tensor, mask: Tensor, options: DecodingOptions, given: Tensor | None) -> Choice:
        """One of `logits [B, A]` as `[B, 1]`, or a pair of nodes `[B, 2]` from `logits [B, N, N]`."""
        is_pair, count = logits.dim() == 3, logits.shape[-1]
        if given is not None:
            given = given[:, 0] * count + given[:, 1] if is_pair else given[:, 0]
        distribution = normalize_logits(
            logits.flatten(1), mask.flatten(1), options.tanh_clipping, options.temperature
        )
        draws = given is None and options.samples
        uniform = torch.rand(len(mask), dtype=torch.float32, device=mask.device) if draws else None
        index, *scores = choose_from(options.truncate(distribution), uniform, given)
        return Choice(torch.stack([index // count, index % count] if is_pair else [index], -1), *scores)

    def propose(
        self, state: State, env: ImprovementEnvBase, phase: str = "train", **decoding: Any
    ) -> StateMove:
        entries = {key: value for key, value in state.items() if key not in ("action", "reward")}
        out = self(_as_tensordict(entries), env, phase, return_embeds=True, **decoding)
        choices = out["actions"][:, : env.choice_count]
        return StateMove(entries, out["embeds"], choices, out["log_likelihood"].flatten())

    def score(self, move: StateMove, env: ImprovementEnvBase) -> tuple[Tensor, Tensor]:
        out = self(_as_tensordict(move.state), env, "train", actions=env.to_action(move.state, move.choices))
        log_probability = out["log_likelihood"].flatten()
        # A `forward` of RL4CO's kind gives no entropy, so it is estimated, for the log only.
        return log_probability, out.get("entropy", -log_probability.detach())

    def make_critic(self, **critic_kwargs: Any) -> nn.Module:
        return attention_critic(CriticDecoder, **{"embed_dim": self.encoder.embed_dim} | critic_kwargs)


ImprovementPolicy = SingleMovePolicy
"""RL4CO's name at `models.common.improvement.base`. In `models`, the name is a whole policy's."""


def attention_critic(
    value_head: type[nn.Module],
    embed_dim: int,
    num_heads: int = 4,
    feedforward_hidden: int = 128,
    normalization: str = "layer",
    **unknown: Any,
) -> CriticNetwork:
    """One attention layer over the policy's embeddings, and a value head."""
    refuse_keywords("critic", unknown, ("embed_dim", "num_heads", "feedforward_hidden", "normalization"))
    layer = MultiHeadAttentionLayer(embed_dim, num_heads, feedforward_hidden, normalization, bias=False)
    return CriticNetwork(layer, value_head(embed_dim), customized=True)


def _as_tensordict(state: dict[str, Tensor]) -> TensorDict:
    return TensorDict(state, state["i"].shape[:1])
