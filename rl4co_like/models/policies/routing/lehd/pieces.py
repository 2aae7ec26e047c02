"""Random pieces of solutions: what LEHD learns to continue, and what it rebuilds at test time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.problems.fields import Floats, Integers

MIN_PIECE = 4
"""Nodes, with both ends. A shorter path has one order only."""


class Subproblem(NamedTuple):
    """The shortest way from `current` through all `remaining` nodes to a `destination` or depot."""

    locs: Tensor  # [R, N, 2]
    current: Tensor  # [R]
    destination: Tensor  # [R]
    remaining: Tensor  # [R, N] bool
    demand: Tensor | None = None  # [R, N]
    load: Tensor | None = None  # [R, 1]
    capacity: Tensor | None = None  # [R, 1]

    @classmethod
    def of_state(cls, td: TensorDict) -> "Subproblem":
        """All that is left to do in a tsp or cvrp state `[R]`."""
        current = td["current_node"].reshape(-1)
        if "demand_units" not in td:
            return cls(td["locs"], current, td["first_node"], td["action_mask"])
        remaining = ~td["visited"].bool()
        remaining[:, 0] = False
        loads = td["demand_units"], td["load"], td["load_limit"]
        return cls(td["locs"], current, torch.zeros_like(current), remaining, *loads)

    def rows(self, index: Tensor | slice) -> "Subproblem":
        return Subproblem(*(None if each is None else each[index] for each in self))  # type: ignore[arg-type]

    def mask(self) -> Tensor:
        """The legal next nodes `[R, N]` of a subproblem with nodes remaining."""
        if self.demand is None or self.load is None or self.capacity is None:
            return self.remaining
        mask = self.remaining & (self.demand <= self.capacity - self.load)
        mask[:, 0] = self.current != 0
        return mask

    def step(self, node: Tensor) -> "Subproblem":
        """What is left after going to `node [R]`."""
        after = self._replace(current=node, remaining=self.remaining.scatter(1, node[:, None], False))
        if self.demand is None or self.load is None:
            return after
        return after._replace(load=(self.load + self.demand.gather(1, node[:, None])) * (node[:, None] != 0))


class Piece(NamedTuple):
    """The part of a closed `walk` that lies between its places `first` and `last`."""

    walk: Integers
    first: int
    last: int

    @property
    def inner(self) -> Integers:
        return self.walk[self.first + 1 : self.last]

    def with_inner(self, nodes: Sequence[int]) -> Integers:
        return np.concatenate([self.walk[: self.first + 1], np.array(nodes, int), self.walk[self.last :]])


def to_walk(actions: Integers, has_depot: bool) -> Integers:
    """Actions `[T]` as a walk that ends where it begins, without padding."""
    if not has_depot:
        return np.append(actions, actions[0])
    walk = np.concatenate([[0], actions, [0]])
    return walk[np.append(True, np.diff(walk) != 0)]


def draw_piece(
    walk: Integers, locs: Floats, has_depot: bool, longest: int, random: np.random.Generator
) -> Piece:
    """A piece of about 4 to `longest` nodes, of the same solution written from another start or direction.

    A piece of vehicle routes begins inside a route, and takes in whole routes near that one.
    """
    length = int(random.integers(MIN_PIECE, max(min(longest, len(walk)), MIN_PIECE) + 1))
    if not has_depot:
        tour = np.roll(walk[:-1], random.integers(len(walk)))[:: random.choice((1, -1))]
        return Piece(np.append(tour, tour[0]), 0, min(length, len(walk)) - 1)
    starts = np.flatnonzero(walk == 0)
    sizes = np.diff(starts)  # Each with its depot.
    centres = (np.add.reduceat(locs[walk[:-1]], starts[:-1]) - locs[0]) / (sizes[:, None] - 1)
    # Longer routes hold more of the decisions.
    chosen = np.searchsorted(starts, random.integers(len(walk) - 1), side="right") - 1
    order = np.argsort(np.hypot(*(centres - centres[chosen]).T), kind="stable")
    routes = [walk[starts[index] : starts[index + 1] + 1] for index in order]
    routes[0] = routes[0][:: random.choice((1, -1))]
    first, ends = int(random.integers(len(routes[0]) - 1)), sizes[order].cumsum()
    last = ends[min(int(np.searchsorted(ends, first + length - 1)), len(ends) - 1)]
    return Piece(np.concatenate([[0], *(route[1:] for route in routes)]), first, int(last))


def to_subproblems(td: TensorDict, instances: Sequence[int], pieces: Sequence[Piece]) -> Subproblem:
    """`[R]`, from a piece for each of these `instances` of the reset state `td [B]`."""
    whole = Subproblem.of_state(td).rows(torch.as_tensor(instances))
    remaining, carried = np.zeros((2, *whole.remaining.shape), bool)
    for row, piece in enumerate(pieces):
        remaining[row, piece.inner] = True
        carried[row, piece.walk[: piece.first + 1]] = True
    ends = td["locs"].new_tensor(
        [each.walk[[each.first, each.last]].tolist() for each in pieces], dtype=torch.int64
    )
    part = whole._replace(current=ends[:, 0], destination=ends[:, 1])
    if whole.demand is not None:
        remaining[:, 0] = False
        part = part._replace(
            load=(whole.demand * torch.from_numpy(carried).to(ends.device)).sum(1, keepdim=True)
        )
    return part._replace(remaining=torch.from_numpy(remaining).to(ends.device))


def next_nodes(piece: Piece, has_depot: bool) -> Integers:
    """Every first step that keeps the piece's solution: from a depot, either end of any of its routes."""
    path = piece.walk[piece.first : piece.last + 1]
    if path[0] != path[-1]:
        return path[1:2]
    home = np.flatnonzero(path == path[0]) if has_depot else np.array([0, len(path) - 1])
    return np.concatenate([path[home[:-1] + 1], path[home[1:] - 1]])
