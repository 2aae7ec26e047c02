"""The best walk through each part of a routing instance, within a fixed amount of work.

A part is an array of nodes. The policy sees it in several augmentations, each rotated, mirrored and
shuffled, and runs several episodes on each. Parts of one size share batches.
"""

from collections.abc import Callable, Sequence
from itertools import groupby, product
from typing import NamedTuple

import numpy as np

from rl4co_like.problems import Routes, RoutingInstance, UnsupportedInstanceError
from rl4co_like.problems.fields import Floats, Integers
from rl4co_like.solving.construction.decoder import Decoder, require_size

_ENCODING = 16
"""The episodes that take as long as encoding an augmentation."""
_MIN_EPISODES, _USUAL_EPISODES, _MAX_EPISODES = 4, 32, 128
_MAX_AUGMENTATIONS = 32
_PAIRS_AT_ONCE = 2**20
"""Pairs of nodes in one batch, which then takes up to about 300 MB."""
_GOLDEN_ANGLE = np.pi * (3 - 5**0.5)

Score = Callable[[int, Integers], Sequence[Floats | Integers]]
"""From a part's number and walks `[E, T]`, to costs `[E]` each, of which the first counts most."""


class Effort(NamedTuple):
    """What is spent on each part."""

    augmentations: int
    episodes: int
    """On each augmentation."""
    greedy: bool = True
    """As for `Decoder.episodes`."""

    @classmethod
    def within(cls, work: float, parts: Sequence[Integers], decoder: Decoder) -> "Effort":
        """The most that `work`, in episodes times nodes squared, pays for."""
        affordable = work / sum(len(part) ** 2 for part in parts)
        rotates = bool(decoder.env.features.coordinate_keys)
        count = np.clip(affordable // (_ENCODING + _USUAL_EPISODES), 1, _MAX_AUGMENTATIONS if rotates else 1)
        most = _MAX_EPISODES if rotates else 8 * _MAX_EPISODES
        return cls(int(count), int(np.clip(affordable // count - _ENCODING, _MIN_EPISODES, most)))


def best_walks(
    instance: RoutingInstance,
    decoder: Decoder,
    parts: Sequence[Integers],
    score: Score,
    effort: Effort,
    edge: bool = False,
) -> list[Integers]:
    """For each part, the nodes `[T]` that its best episode visits, with the env's padding.

    A part begins with the depot, if there is one. With `edge`, each walk begins with the part's first two
    nodes: in that order where the policy sees a matrix, and else in either.
    """
    require_size(max(map(len, parts)))
    augmentations, episodes, greedy = effort
    kept = 2 if edge else int(instance.has_depot)
    best: dict[int, tuple[tuple[float, ...], Integers]] = {}
    for size in sorted({len(part) for part in parts}):
        jobs = list(
            product([index for index, part in enumerate(parts) if len(part) == size], range(augmentations))
        )
        at_once = max(1, _PAIRS_AT_ONCE // (size * max(size, episodes)))
        for first in range(0, len(jobs), at_once):
            indices, numbers = zip(*jobs[first : first + at_once], strict=True)
            if not greedy:  # The part may have been seen before.
                numbers = tuple(decoder.random.integers(_MAX_AUGMENTATIONS, size=len(numbers)))
            orders = [
                _shuffled(parts[index], kept, number % 2 == 1, decoder.random)
                for index, number in zip(indices, numbers, strict=True)
            ]
            state = decoder.reset(list(map(instance.subset, orders)), np.array(list(map(isometry, numbers))))
            actions = decoder.episodes(state, episodes, 2 * edge, greedy).transpose(0, 1).numpy(force=True)
            for index, nodes, rows in zip(indices, orders, actions, strict=True):
                costs = np.array(score(index, nodes[rows]))
                winner = np.lexsort(costs[::-1])[0]
                rank = tuple(costs[:, winner])
                if index not in best or rank < best[index][0]:
                    best[index] = rank, nodes[rows[winner]]
    return [best[index][1] for index in range(len(parts))]


def best_routes(
    instance: RoutingInstance,
    decoder: Decoder,
    parts: Sequence[Integers],
    vehicles: Sequence[int],
    effort: Effort,
) -> list[Routes]:
    """For each array of customers, the best routes by `score_routes` with its number of `vehicles`."""
    depot = instance.depot
    walks = best_walks(
        instance,
        decoder,
        [np.append(depot, part) for part in parts],
        lambda index, walks: score_routes(instance, walks, vehicles[index]),
        effort,
    )
    return [
        [list(route) for is_depot, route in groupby(walk.tolist(), depot.__eq__) if not is_depot]
        for walk in walks
    ]


def score_routes(instance: RoutingInstance, walks: Integers, vehicles: int) -> tuple[Integers, Floats]:
    """For `walks [E, T]` from the depot, the routes that break a rule which no env knows, and the length."""
    ends = np.full((len(walks), 1), instance.depot)
    origins, targets = np.hstack([ends, walks]), np.hstack([walks, ends])
    is_first = (origins == instance.depot) & (targets != instance.depot)
    faults = np.maximum(is_first.sum(-1) - vehicles, 0)
    if instance.needs_linehaul and instance.pickups is not None:
        faults += (is_first & (instance.pickups[targets] > 0)).sum(-1)
    lengths = instance.distances(origins, targets)
    return faults, (lengths * (targets != instance.depot) if instance.open_routes else lengths).sum(-1)


def isometry(number: int) -> Floats:
    """A map `[2, 2]`. 0 to 7 are the symmetries of a square, and each further eight a tilted one's."""
    angle = number // 8 * _GOLDEN_ANGLE
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    mirrored = rotation * [1 - 2 * (number & 1), 1 - (number & 2)]
    return mirrored[:, ::-1] if number & 4 else mirrored


def points_of(instance: RoutingInstance, env_name: str) -> Floats:
    """The places `[n, 2]`, for a policy that needs them."""
    if (points := instance.points()) is None:
        raise UnsupportedInstanceError(f"the {env_name} env needs coordinates, but the file has a matrix")
    return points


def _shuffled(part: Integers, kept: int, reverse: bool, random: np.random.Generator) -> Integers:
    """Episodes start from the first few nodes, so each augmentation gets others, after the `kept` first."""
    return np.concatenate([part[:kept][:: -1 if reverse else 1], random.permutation(part[kept:])])
