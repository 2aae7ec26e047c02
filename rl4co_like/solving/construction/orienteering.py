"""A policy's tour for the orienteering problem."""

import numpy as np

from rl4co_like.problems import RoutingInstance, Tour
from rl4co_like.problems.fields import Floats, Integers
from rl4co_like.solving.construction.decoder import Decoder
from rl4co_like.solving.construction.parts import Effort, best_walks

WORK = 2 * 10**8
"""About two seconds on two cores."""


def construct_round_trip(instance: RoutingInstance, decoder: Decoder) -> Tour:
    """A tour from the depot. The env measures straight lines, so it is cut to fit the file's own lengths."""
    depot, limit = instance.depot, instance.max_length
    assert instance.scores is not None and limit is not None
    if instance.size == 1:
        return [depot]
    scores = np.where(np.arange(instance.size) == depot, 0, instance.scores)

    def cut_short(walks: Integers) -> Integers:
        """Walks `[E, T]` that turn home at the last node from which the limit allows it."""
        before = np.pad(walks[:, :-1], ((0, 0), (1, 0)), constant_values=depot)
        fits = instance.distances(before, walks).cumsum(-1) + instance.distances(walks, depot) <= limit
        return np.where(np.logical_or.accumulate(fits[:, ::-1], axis=-1)[:, ::-1], walks, depot)

    def score(_: int, walks: Integers) -> list[Floats]:
        return [-scores[cut_short(walks)].sum(-1)]

    nodes = np.roll(np.arange(instance.size), -depot)
    [walk] = cut_short(
        np.array(best_walks(instance, decoder, [nodes], score, Effort.within(WORK, [nodes], decoder)))
    )
    return [depot, *walk[walk != depot].tolist()]
