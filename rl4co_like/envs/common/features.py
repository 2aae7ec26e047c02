"""What a policy reads of a problem. Policies size their layers from this, and so name no problem."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.envs.common.tensors import pairwise_distances
from rl4co_like.errors import InputError

__all__ = ["Features", "Hints"]

State = Mapping[str, Tensor]

NO_NODE = -1
"""The anchor of a row that has not chosen that node yet."""


class Hints:
    """Features that follow from the others, but that a network is slow to learn. Numbers are about -2 to 2.

    `EdgeAttentionPolicy(hints=True)` reads them. Weights that were trained without them stay valid.
    """

    node_size: int
    scalar_size: int = 0
    edge_size: int = 0

    def describe(self, state: State) -> tuple[Tensor, Tensor | None]:
        """Of a reset state: the nodes `[B, N, node_size]`, and any edges `[B, edge_size, N, N]`.

        An edge's first number is higher, the likelier a good solution is to use it.
        """
        raise NotImplementedError

    def scalars(self, state: State) -> Tensor:
        """Of any state, `[*B, scalar_size]`."""
        raise NotImplementedError


class Features:
    """An env's declaration of its features. There are N nodes and A actions, by default one per node.

    Those of shape `[B, ...]` are read once, from a reset state with one batch dimension. The others are read
    at every step, from a state with any leading shape `*B`. Numbers should about fill 0 to 1.
    """

    node_size: int
    """Numbers per node."""
    anchor_count: int = 1
    """Nodes whose embeddings form the decoder's query. The current node comes first."""
    scalar_size: int = 0
    """Numbers that describe the state as a whole."""
    dynamic_size: int = 0
    """Numbers per action that change with the state. With any, decoding leaves the fused kernels."""
    level_count: int = 1
    """Choices of which an action can be made, such as a job and then its machine."""
    relation_count: int = 0
    """Kinds of link between nodes, along which the encoder passes messages."""
    matrix_size: int = 0
    """Numbers per entry of `matrix`, for a problem that a matrix encoder can read."""
    starts_anywhere: bool = True
    """Whether a good solution can begin with any legal action, so that forcing one costs nothing."""
    is_cycle: bool = False
    """Whether every solution can begin with any first action, so that a search need try only one."""
    has_lengths: bool = False
    """Whether other entries, such as a budget or deadlines, are in the units of the coordinates."""
    length_keys: tuple[str, ...] = ()
    """The other entries that are in the units of the coordinates. A policy rescales them with those."""
    depots: int = 0
    """Leading nodes of another kind than the rest, which get an embedding of their own."""
    coordinate_keys: tuple[str, ...] = ()
    """Entries of shape `[..., 2]` that can be rotated and mirrored together without changing any cost."""
    hints: Hints | None = None

    @property
    def has_edges(self) -> bool:
        """Whether `edges` gives a tensor."""
        return "locs" in self.coordinate_keys or type(self).edges is not Features.edges

    def count_depots(self, state: State) -> int:
        """How many leading nodes of this state are depots. It is `depots`, unless instances differ in it."""
        return self.depots

    def nodes(self, state: State) -> Tensor:
        """Static features, `[B, N, node_size]`."""
        raise NotImplementedError

    def edges(self, state: State) -> Tensor | None:
        """The non-negative cost of going from each node to each other, `[B, N, N]`, if there is one.

        By default the Euclidean distances of `locs`, where that is declared as coordinates.
        """
        if "locs" not in self.coordinate_keys:
            return None
        return pairwise_distances(state["locs"], state["locs"])

    def padding(self, state: State) -> Tensor | None:
        """True for nodes that only fill a batch up, `[B, N]`. Without `edges`, attention skips them."""
        return None

    def relations(self, state: State) -> Tensor:
        """Weights `[B, relation_count, N, N]`, 0 or more: the attention bias from node j to node i."""
        raise NotImplementedError(f"{type(self).__name__} must define relations(state)")

    def matrix(self, state: State) -> Tensor:
        """`[B, N, C, matrix_size]`, with a row per node. Without `dynamic`, the columns are the actions."""
        raise NotImplementedError(f"{type(self).__name__} must define matrix(state)")

    def anchors(self, state: State) -> Tensor:
        """Node indices or `NO_NODE`, `[*B, anchor_count]` int64. By default `current_node`, if any."""
        mask = state["action_mask"]
        if (current := state.get("current_node", None)) is None:
            return torch.full((*mask.shape[:-1], 1), NO_NODE, device=mask.device)
        return current.reshape(*mask.shape[:-1], 1)

    def scalars(self, state: State) -> Tensor:
        """Features of the state, `[*B, scalar_size]`."""
        mask = state["action_mask"]
        return mask.new_empty((*mask.shape[:-1], 0), dtype=torch.float32)

    def dynamic(self, state: State) -> Tensor:
        """What each action would do now, `[*B, A, dynamic_size]`. It is finite for illegal actions too."""
        raise NotImplementedError(f"{type(self).__name__} must define dynamic(state)")

    def action_nodes(self, state: State) -> Tensor | None:
        """The node that each action stands for now, or `NO_NODE`, `[*B, A]` int64. It needs `dynamic`.

        None means that action i is node i.
        """
        return None

    def action_paths(self, state: State) -> Tensor:
        """Each action's choice at each level, `[A, level_count]` int64, alike for all rows and steps."""
        raise NotImplementedError(f"{type(self).__name__} must define action_paths(state)")


class ExtendedFeatures:
    """Stands for `features`, followed by the floating-point entries among `keys` of the sample `first [B]`.

    Those with a row per node, or per node but the depots, describe nodes, and are dynamic features too if
    they are among the `changing`. Those with one number per instance are scalars.
    """

    def __init__(self, features: Features, first: State, keys: Iterable[str], changing: set[str]) -> None:
        count, shapes = features.nodes(first).shape[1], _float_shapes(first, keys)
        self._features, self._padding = features, {}
        for key, shape in shapes.items():
            if shape.numel() > 1 and count - shape[0] in (0, features.depots):
                self._padding[key] = count - shape[0]
        self.node_keys = list(self._padding)
        self.dynamic_keys = [key for key in self.node_keys if key in changing]
        self.scalar_keys = [key for key, shape in shapes.items() if shape.numel() == 1]
        self.node_size = features.node_size + sum(shapes[key][1:].numel() for key in self.node_keys)
        self.dynamic_size = features.dynamic_size + sum(shapes[key][1:].numel() for key in self.dynamic_keys)
        self.scalar_size = features.scalar_size + len(self.scalar_keys)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__getattribute__("_features"), name)

    def nodes(self, state: State) -> Tensor:
        own = self._features.nodes(state)
        return torch.cat([own, *(self._per_node(state, key) for key in self.node_keys)], -1).to(own)

    def scalars(self, state: State) -> Tensor:
        own = self._features.scalars(state)
        return torch.cat([own, *(state[key].reshape(*own.shape[:-1], 1) for key in self.scalar_keys)], -1).to(
            own
        )

    def dynamic(self, state: State) -> Tensor:
        added = [self._per_node(state, key) for key in self.dynamic_keys]
        if (nodes := self._features.action_nodes(state)) is not None:
            added = [each.take_along_dim(nodes.clamp(min=0)[..., None], -2) for each in added]
        return torch.cat(
            [self._features.dynamic(state), *added] if self._features.dynamic_size else added, -1
        )

    def _per_node(self, state: State, key: str) -> Tensor:
        """The entry as `[*B, N, F]`, with zeros for depots that it leaves out."""
        columns = state[key].reshape(*state[key].shape[: state["action_mask"].dim()], -1)
        return torch.nn.functional.pad(columns, (0, 0, self._padding[key], 0))


class HintedFeatures:
    """Stands for `features`, with the scalars of its hints after its own."""

    def __init__(self, features: Features, hints: Hints) -> None:
        self._features, self._hints = features, hints
        self.scalar_size = features.scalar_size + hints.scalar_size

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__getattribute__("_features"), name)

    def scalars(self, state: State) -> Tensor:
        own = self._features.scalars(state)
        return torch.cat([own, self._hints.scalars(state).to(own.dtype)], -1)


class InferredFeatures(ExtendedFeatures):
    """Features read off a sample episode, for an env that declares none. Action i is node i."""

    def __init__(self, episode: Iterable[State]) -> None:
        first = next(episode := iter(episode))
        keys = sorted(set(first.keys()) - {"reward", "reference_cost"})
        super().__init__(
            _BareFeatures(first, keys), first, keys, changing_keys(chain([first], episode), keys)
        )
        if not self.node_keys:
            raise InputError(
                f"no entry of the state has a row for each of the {first['action_mask'].shape[-1]} actions: "
                "declare the env's `features`, or give the policy an init_embedding and a context_embedding"
            )


class _BareFeatures(Features):
    """What RL4CO's names say of a state: `current_node` and `first_node` are anchors, and `locs` points."""

    node_size = 0

    def __init__(self, first: State, keys: list[str]) -> None:
        count, shapes = first["action_mask"].shape[-1], _float_shapes(first, keys)
        self.anchor_keys = [key for key in ("current_node", "first_node") if key in keys]
        self.anchor_count = max(1, len(self.anchor_keys))
        self.depots = int(any(shape.numel() > 1 and shape[0] == count - 1 for shape in shapes.values()))
        self.coordinate_keys = ("locs",) if shapes.get("locs") == (count, 2) else ()

    def nodes(self, state: State) -> Tensor:
        return state["action_mask"].new_empty((*state["action_mask"].shape, 0), dtype=torch.float32)

    def anchors(self, state: State) -> Tensor:
        batch = state["action_mask"].shape[:-1]
        anchors = [state[key].reshape(batch).long() for key in self.anchor_keys]
        return torch.stack(anchors, -1) if anchors else super().anchors(state)


def _float_shapes(first: State, keys: Iterable[str]) -> dict[str, torch.Size]:
    """The shapes, without the batch dimension, of the floating-point entries among `keys`."""
    tensors = {key: first[key] for key in keys if isinstance(first[key], Tensor)}
    return {key: value.shape[1:] for key, value in tensors.items() if value.is_floating_point()}


def changing_keys(episode: Iterable[State], keys: Sequence[str]) -> set[str]:
    """Those of `keys` whose entries are not the same in all states of the episode."""
    pairs = pairwise(episode)
    return {key for before, after in pairs for key in keys if has_changed(after.get(key), before.get(key))}


def has_changed(value: Any, earlier: Any) -> bool:
    """Whether an entry holds other numbers than it did. NaN equals NaN, and objects are not compared."""
    if isinstance(value, TensorDict) and isinstance(earlier, TensorDict):
        return any(has_changed(each, earlier.get(key)) for key, each in value.items())
    if not isinstance(value, Tensor) or not isinstance(earlier, Tensor):
        return type(value) is not type(earlier)
    return value.shape != earlier.shape or not value.isclose(earlier.to(value), 0, 0, equal_nan=True).all()


def share_of(values: Tensor, scale: Tensor) -> Tensor:
    """`values / scale` for features: within -1 to 1, and 0 where both are 0."""
    return (values / scale.clamp(min=1e-30)).clamp_(-1, 1)


def share_of_largest(values: Tensor, among: Tensor | None = None) -> Tensor:
    """`values` `[*B, N]` over their row's largest magnitude, counting only where `among` is True."""
    magnitudes = values.abs() if among is None else values.abs() * among
    return share_of(values, magnitudes.amax(-1, keepdim=True))
