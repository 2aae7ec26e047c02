"""A policy for ruin and recreate that is small enough to run inside the compiled route search."""

from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rl4co_like.envs import CVRPRuinRecreateEnv, RL4COEnvBase
from rl4co_like.errors import InputError, require_count, require_flag, require_known, require_number
from rl4co_like.models.decoding.loop import require_reset_state
from rl4co_like.models.policies.base import PHASES, Policy
from rl4co_like.problems import Instance, Routes, RoutingInstance, UnsupportedInstanceError

__all__ = ["NDSPolicy"]


class NDSPolicy(Policy):
    """Two perceptrons: one grows the set to remove among near customers, and one orders its reinsertion.

    `solvers/routes/learned/features.py` lists their inputs, which do not depend on the instance's scale.

    Args:
        env_name: `cvrp_ruin_recreate` or `cvrptw_ruin_recreate`.
        hidden_size: A multiple of 8.
        grow_share: Of the steps, in which the policy chooses the customers. The others remove strings.
        orders_strings: Whether the policy orders the reinsertion of those strings too.
    """

    own_search_length = "rounds"

    def __init__(
        self,
        env_name: str | RL4COEnvBase = "cvrp_ruin_recreate",
        hidden_size: int = 16,
        grow_share: float = 0.1,
        orders_strings: bool = True,
        *,
        env: RL4COEnvBase | None = None,
        **unknown: Any,
    ) -> None:
        from rl4co_like.solvers.routes.learned.features import INPUTS

        super().__init__(env_name, env, **unknown)
        if self.preprocessing is not None:
            raise InputError("NDSPolicy reads the search's own state, and takes no transform")
        if require_count("hidden_size", hidden_size) % 8:
            raise InputError(f"hidden_size must be a multiple of 8, not {hidden_size}")
        self.grow_share = require_number("grow_share", grow_share)
        if not 0 <= self.grow_share <= 1:
            raise InputError(f"grow_share must be from 0 to 1, not {grow_share}")
        self.orders_strings = require_flag("orders_strings", orders_strings)
        self.heads = nn.ModuleList(_perceptron(len(inputs), hidden_size) for inputs in INPUTS.values())

    def require_fit(self, env: RL4COEnvBase) -> CVRPRuinRecreateEnv:
        """The env, if its moves are those that the policy makes."""
        if not isinstance(env, CVRPRuinRecreateEnv):
            raise InputError(f"NDSPolicy needs cvrp_ruin_recreate or cvrptw_ruin_recreate, not {env.name}")
        return env

    def operator(self) -> Any:
        """A copy of the weights, as the `operator` of `solvers.routes.annealing.anneal_routes`."""
        from rl4co_like.solvers.routes.learned.operator import LearnedOperator

        # Each head's parameters are its first layer's weights and biases, and its second layer's weights.
        grow, order = (
            torch.cat([first.T, biases[None], second]).float().numpy(force=True)
            for first, biases, second in (list(head.parameters()) for head in self.heads)
        )
        return LearnedOperator((grow, order), self.grow_share, self.orders_strings)

    def require_instance(self, instance: Instance) -> None:
        """Raise `UnsupportedInstanceError` unless the policy can guide a search of this instance."""
        wanted = self.require_fit(self.env).problem_env.name
        if not (isinstance(instance, RoutingInstance) and instance.problem in (wanted, "vrp")):
            raise UnsupportedInstanceError(f"it guides the search for {wanted}")
        if not instance.is_plane:
            raise UnsupportedInstanceError("it needs Euclidean distances in the plane")

    def search(
        self,
        instance: RoutingInstance,
        start: Routes | None = None,
        *,
        seconds: float,
        seed: int = 0,
        workers: int = 1,
    ) -> Routes | None:
        """As `solvers.search`, with the policy's steps in place of string removal. Its time counts."""
        from rl4co_like.solvers.routes.annealing import anneal_routes

        self.require_instance(instance)
        return anneal_routes(
            instance, start, seconds=seconds, seed=seed, workers=workers, operator=self.operator()
        )

    def start_searches(self, td: TensorDict, env: RL4COEnvBase) -> list[Any]:
        """A `CountedSearch` from the current routes of each row of the state `td [B]`, seeded by torch."""
        from rl4co_like.solvers.routes.learned.operator import CountedSearch

        env, operator = self.require_fit(env), self.operator()
        require_reset_state(td, "rec_best")
        return [
            CountedSearch(
                env.to_instance(row), env.to_solution(row, env.get_current_solution(row)), operator, seed
            )
            for row, seed in zip(td.cpu(), torch.randint(2**62, (len(td),)).tolist(), strict=True)
        ]

    def forward(
        self, td: TensorDict, env: RL4COEnvBase | str | None = None, phase: str = "test", rounds: int = 100
    ) -> dict[str, Tensor]:
        """Anneal from the state `td [B]` for `rounds` of ten steps a customer, but at most 1,000 steps.

        Returns the best routes met as `actions [B, 2N - 2]`, and minus their cost as `reward [B]`.
        """
        require_known("phase", phase, PHASES)
        env, rounds = self.require_fit(self._env_for(env)), require_count("rounds", rounds)
        searches, actions = self.start_searches(td, env), env.get_best_solution(td)
        for row, search in enumerate(searches):
            search.cool(0, 1, rounds)
            if (routes := search.best()) is not None:
                found = env.pad_actions(
                    actions.new_tensor(env.to_actions(td[row], routes)), actions.shape[-1]
                )
                if env.get_reward(td[row], found) > -td["cost_bsf"][row]:
                    actions[row] = found
        return {"reward": env.get_reward(td, actions), "actions": actions}

    def score(self, decisions: Tensor) -> tuple[Tensor, Tensor]:
        """For recorded decisions `[D, ROWS, WIDTH]`: the log-likelihood `[D]` of what was chosen, and the
        divergence `[D]` of the first choice from that of an untrained policy.
        """
        from rl4co_like.solvers.routes.learned.features import GROW, STRING_LOGIT
        from rl4co_like.solvers.routes.learned.network import COUNT, HEAD, KEYS, NOTES

        likelihood, divergence = decisions.new_zeros(len(decisions)), decisions.new_zeros(len(decisions))
        for index, head in enumerate(self.heads):
            own = (decisions[:, NOTES, HEAD] == index).nonzero()[:, 0]
            if not len(own):
                continue
            counts = decisions[own, NOTES, COUNT, None]
            tables = decisions[own, :, : int(counts.max())]
            is_unused = torch.arange(tables.shape[-1], device=own.device) >= counts
            inputs = tables[:, : head[0].in_features].mT  # type: ignore[index]
            prior = (STRING_LOGIT * (index == GROW) * (inputs[..., 0] > 0)).masked_fill(is_unused, -1e4)
            logits = (prior + head(inputs).squeeze(-1)).log_softmax(-1)
            divergence[own] = (logits.exp() * (logits - prior.log_softmax(-1))).sum(-1)
            keys = tables[:, KEYS].masked_fill(is_unused, -torch.inf)
            if index == GROW:
                likelihood[own] = logits.gather(-1, keys.argmax(-1, keepdim=True)).squeeze(-1)
            else:  # Plackett and Luce: each is the choice among itself and those with lower keys.
                rising = logits.gather(-1, keys.argsort(-1))
                terms = rising - rising.logcumsumexp(-1)
                likelihood[own] = terms.masked_fill(is_unused.flip(-1), 0).sum(-1)
        return likelihood, divergence


def _perceptron(inputs: int, hidden: int) -> nn.Sequential:
    first, second = nn.Linear(inputs, hidden), nn.Linear(hidden, 1, bias=False)
    nn.init.normal_(first.weight, std=0.5)  # The inputs lie within (-1, 1), and most vary far less.
    nn.init.normal_(second.weight, std=0.05)
    return nn.Sequential(first, nn.ReLU(), second)
