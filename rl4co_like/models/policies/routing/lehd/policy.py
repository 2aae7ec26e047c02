"""LEHD's policy, and its search: random reconstruction of pieces of its own solution."""

from typing import Any

import numpy as np
import torch
from tensordict import TensorDict

from rl4co_like.envs import RL4COEnvBase
from rl4co_like.errors import InputError, require_count, require_known
from rl4co_like.kernels.encoder import use_kernels
from rl4co_like.models.nn.encoder import NoEncoder
from rl4co_like.models.policies.base import ConstructivePolicy
from rl4co_like.models.policies.evaluation import join_solutions
from rl4co_like.models.policies.routing.lehd.decoder import LEHDDecoder
from rl4co_like.models.policies.routing.lehd.pieces import (
    MIN_PIECE,
    Subproblem,
    draw_piece,
    to_subproblems,
    to_walk,
)
from rl4co_like.problems.fields import Floats, Integers


class LEHDPolicy(ConstructivePolicy):
    """For `tsp` and `cvrp`. With `num_neighbours=None`, each step reads all remaining nodes.

    `improve` rebuilds `rounds` pieces of at most `max_piece` nodes.
    """

    own_search_length = "rounds"
    decoder: LEHDDecoder

    def __init__(
        self,
        env_name: str | RL4COEnvBase = "tsp",
        *,
        embed_dim: int = 64,
        num_decoder_layers: int = 4,
        num_heads: int = 4,
        feedforward_hidden: int = 128,
        num_neighbours: int | None = 30,
        rounds: int = 50,
        max_piece: int = 100,
        tanh_clipping: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(env_name=env_name, tanh_clipping=tanh_clipping, **kwargs)
        require_known("env for LEHD", self.env_name, ("tsp", "cvrp"))
        if self.preprocessing is not None:
            raise InputError("LEHDPolicy takes no transform: it scales and rotates each step itself")
        self.has_depot = self.env_name == "cvrp"
        self.rounds = require_count("rounds", rounds, minimum=0)
        self.max_piece = require_count("max_piece", max_piece, minimum=MIN_PIECE)
        sizes = embed_dim, num_decoder_layers, num_heads, feedforward_hidden, num_neighbours
        self.encoder, self.decoder = NoEncoder(), LEHDDecoder(self.has_depot, *sizes)

    @torch.no_grad()
    def improve(
        self, td: TensorDict, env: RL4COEnvBase | None = None, phase: str = "test", rounds: int | None = None
    ) -> dict[str, Any]:
        """The greedy solutions of the reset state `td [B]`, with each rebuilt piece that was shorter.

        Returns `actions [B, T]` and `reward [B]`. The pieces follow from torch's random state.
        """
        env = self._env_for(env)
        greedy = self(td, env, phase, calc_reward=False, decode_type="greedy")["actions"]
        walks = [to_walk(actions, self.has_depot) for actions in greedy.cpu().numpy()]
        locs, random = td["locs"].double().cpu().numpy(), numpy_random()
        for _ in range(self.rounds if rounds is None else require_count("rounds", rounds, minimum=0)):
            pieces = [
                draw_piece(*each, self.has_depot, self.max_piece, random)
                for each in zip(walks, locs, strict=True)
            ]
            for row, inner in enumerate(self.rebuild(to_subproblems(td, range(len(td)), pieces))):
                walk = to_walk(pieces[row].with_inner(inner)[1:], self.has_depot)
                if _length(locs[row], walk) < _length(locs[row], walks[row]):
                    walks[row] = walk
        actions = join_solutions(env, [greedy.new_tensor(walk[None, 1:]) for walk in walks])
        return {"actions": actions, "reward": env.get_reward(td, actions)}

    def rebuild(self, part: Subproblem) -> list[list[int]]:
        """For each subproblem, the nodes that greedy decoding visits before the destination."""
        rows = torch.arange(len(part.current), device=part.current.device)
        paths: list[list[int]] = [[] for _ in rows]
        with use_kernels(self.fused):
            while (is_open := part.remaining.any(1)).any():
                rows, part = rows[is_open], part.rows(is_open)
                nodes = self.decoder.logits(part).where(part.mask(), -torch.inf).argmax(1)
                for row, node in zip(rows.tolist(), nodes.tolist(), strict=True):
                    paths[row].append(node)
                part = part.step(nodes)
        return paths


def numpy_random() -> np.random.Generator:
    """A generator that torch's seed decides."""
    return np.random.default_rng(int(torch.randint(2**62, ())))


def _length(locs: Floats, walk: Integers) -> float:
    return float(np.hypot(*np.diff(locs[walk], axis=0).T).sum())
