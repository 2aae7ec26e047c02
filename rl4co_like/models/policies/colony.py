"""The ant colony of DeepACO (Ye et al., 2023), which a learned heatmap guides."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from inspect import getattr_static
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.envs import RL4COEnvBase
from rl4co_like.envs.common.constructive import ConstructiveEnv
from rl4co_like.envs.common.objects import repeat_rows
from rl4co_like.errors import InputError, require_count, require_known, require_number
from rl4co_like.models.policies.checks import require_reset_state
from rl4co_like.models.policies.decoding import MOST_STEPS, decode
from rl4co_like.models.policies.episodes import from_flat, start_episodes, to_flat
from rl4co_like.models.policies.heatmap import NARGNNPolicy, heatmap_chooser
from rl4co_like.models.policies.options import DecodingOptions

PerPhase = int | Mapping[str, int] | None
_RESULT_OPTIONS = (
    *("calc_reward", "return_actions", "return_entropy", "return_hidden"),
    *("return_init_embeds", "return_sum_log_likelihood"),
)
"""Keywords that say what to return, and not how to decode."""


@dataclass(frozen=True)
class AntColony:
    """An ant takes an edge with a chance in proportion to pheromone ** `alpha` times heat ** `beta`."""

    alpha: float = 1.0
    beta: float = 1.0
    decay: float = 0.9
    use_local_search: bool = False
    local_search_params: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        for name in ("alpha", "beta"):
            require_number(name, getattr(self, name))
        if not 0 < require_number("decay", self.decay) <= 1:
            raise InputError(f"decay must be above 0 and at most 1, not {self.decay}")

    @torch.no_grad()
    def run(
        self, td: TensorDict, env: RL4COEnvBase, heatmap: Tensor, ants: int, iterations: int
    ) -> tuple[Tensor, Tensor]:
        """The best actions `[B, T]` and their reward `[B]`, given the log `heatmap [B, N, N]`."""
        features, options = env.features, DecodingOptions("sampling")
        costs = features.edges(td)
        assert costs is not None
        is_symmetric = torch.isclose(costs, costs.mT).flatten(1).all(1)[:, None, None]
        pheromone, instance = torch.ones_like(heatmap), torch.arange(len(td), device=heatmap.device)
        best = td["action_mask"].new_zeros(len(td), 1, dtype=torch.int64)
        best_reward = torch.full((len(td),), -torch.inf, device=heatmap.device)
        for _ in range(iterations):
            chooser = heatmap_chooser(self.alpha * pheromone.log() + self.beta * heatmap, features, options)
            episodes = start_episodes(env, td, ants)
            actions = decode(chooser, episodes, sample=True, max_steps=MOST_STEPS).action.movedim(0, -1)
            actions = self.improve(td, env, actions) if self.use_local_search else actions
            reward = episodes.reward(actions)
            highest, ant = reward.max(1)
            best = env.replace_selected_actions(best, actions[instance, ant], highest > best_reward)
            best_reward = best_reward.maximum(highest)
            laid = lay_pheromone(actions, reward, heatmap.shape[-1], from_depot=features.depots > 0)
            pheromone = self.decay * pheromone + torch.where(is_symmetric, laid + laid.mT, laid)
            pheromone.clamp_(min=torch.finfo(pheromone.dtype).tiny)
        return best, best_reward

    def improve(self, td: TensorDict, env: RL4COEnvBase, actions: Tensor) -> Tensor:
        """`actions [B, S, T]` after the env's local search."""
        rows = repeat_rows(td, actions.shape[1])
        return from_flat(env.local_search(rows, to_flat(actions), **self.local_search_params or {}), len(td))


def lay_pheromone(actions: Tensor, reward: Tensor, size: int, from_depot: bool) -> Tensor:
    """What the ants `[B, S]` leave on the edges `[B, N, N]` of their closed walks, `actions [B, S, T]`.

    Each instance's ants share one unit, by the square of their lead over the worst. So neither the scale nor
    the sign of rewards matters.
    """
    lead = (reward - reward.amin(1, keepdim=True)).square()
    total = lead.sum(1, keepdim=True)
    share = torch.where(total > 0, lead / total, 1 / reward.shape[1]).float()
    walk = torch.nn.functional.pad(actions, (int(from_depot), 0))
    edges = (walk * size + walk.roll(-1, -1)).flatten(1)
    amounts = share[..., None].expand(walk.shape).flatten(1)
    return amounts.new_zeros(len(walk), size * size).scatter_add_(1, edges, amounts).view(-1, size, size)


class DeepACOPolicy(NARGNNPolicy):
    """In training, `n_ants` samples of the heatmap. Otherwise the best of `n_iterations` of the colony.

    Both counts are a number, or one for each phase. `aco_kwargs` are the fields of `AntColony`. Given any
    decoding option, or actions, it decodes the heatmap as any other policy would.
    """

    own_search_length = "n_iterations"

    def __init__(
        self,
        env_name: str | RL4COEnvBase = "tsp",
        *,
        n_ants: PerPhase = None,
        n_iterations: PerPhase = None,
        aco_kwargs: Mapping[str, Any] | None = None,
        embed_dim: int = 32,
        num_layers_graph_encoder: int = 12,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            env_name, embed_dim=embed_dim, num_layers_graph_encoder=num_layers_graph_encoder, **kwargs
        )
        self.n_ants = _per_phase("n_ants", n_ants, {"train": 30, "val": 48, "test": 48})
        self.n_iterations = _per_phase("n_iterations", n_iterations, {"train": 1, "val": 5, "test": 10})
        for keyword in aco_kwargs or {}:
            require_known("argument in aco_kwargs", keyword, (field.name for field in fields(AntColony)))
        self.colony = AntColony(**aco_kwargs or {})
        if self.env.is_stochastic:
            raise InputError(
                f"a colony keeps its best ant, and in {self.env_name} that would use hidden values"
            )
        if self.colony.use_local_search:
            require_local_search(self.env)

    def forward(  # type: ignore[override]
        self,
        td: TensorDict,
        env: RL4COEnvBase | str | None = None,
        phase: str = "train",
        n_iterations: int | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        require_known("phase", phase, self.n_ants)
        if any(value is not None and key not in _RESULT_OPTIONS for key, value in options.items()):
            return super().forward(td, env, phase, **options)
        if phase == "train":
            options["num_samples"] = self.n_ants[phase]
            return super().forward(td, env, phase, **options)
        require_reset_state(td, "action_mask", "done")
        iterations = self.n_iterations[phase] if n_iterations is None else n_iterations
        start = self.start(td, self._env_for(env))
        with torch.no_grad():
            heatmap = self.encode(start.view)[0]
        actions, reward = self.colony.run(
            start.state, start.env, heatmap, self.n_ants[phase], require_count("n_iterations", iterations)
        )
        return {"reward": reward, "actions": actions}


def require_local_search(env: RL4COEnvBase) -> None:
    if not _has_local_search(env):
        raise InputError(
            f"{env.name} has no local search: set train_with_local_search=False, "
            "and leave use_local_search out of aco_kwargs"
        )


def _has_local_search(env: Any) -> bool:
    """Whether the env has a method of its own, or else a bridge to a classical search for its instances."""
    method = getattr_static(env, "local_search")
    if method is not getattr_static(ConstructiveEnv, "local_search"):
        return method is not RL4COEnvBase.local_search
    state = env.reset(env.generate(1, seed=0))
    try:
        env.solver_bridge({k: v.numpy(force=True)[0] for k, v in state.items() if isinstance(v, Tensor)})
    except NotImplementedError:
        return False
    return True


def _per_phase(name: str, given: PerPhase, defaults: dict[str, int]) -> dict[str, int]:
    if given is None or isinstance(given, Mapping):
        for phase in given or {}:
            require_known(f"phase in {name}", phase, defaults)
        return {phase: require_count(name, count) for phase, count in {**defaults, **(given or {})}.items()}
    return dict.fromkeys(defaults, require_count(name, given))
