"""Maximum cut by simulated annealing over single flips, with restarts."""

import numpy as np
from scipy.sparse import csr_array

from rl4co_like.problems import MaxCutInstance
from rl4co_like.problems.fields import Floats, Integers
from rl4co_like.solvers.compiled import draw, entry_point, random_state
from rl4co_like.solvers.graphs.common import THRESHOLDS, Graph, adjacency_matrix, as_graph, cooling
from rl4co_like.solvers.parallel import Steps

HOT, COLD = 0.55, 0.08  # in Euclidean norms of a node's weights


class MaxCut:
    """Solutions are sides `[n]`."""

    rule = "best flips"

    def __init__(self, instance: MaxCutInstance) -> None:
        self.matrix: csr_array = adjacency_matrix(instance.size, instance.edges, instance.weights)
        self.graph = as_graph(self.matrix)

    def compile(self) -> None:
        self._sweep(sides := np.zeros(self.matrix.shape[0], dtype=np.int64), np.zeros(0), sides[:1])

    def construct(self) -> Integers:
        return self.descend(np.zeros(self.matrix.shape[0], dtype=np.int64), 100)

    def descend(self, sides: Integers, rounds: int) -> Integers:
        """Flip each node that gains by it, round after round."""
        for _ in range(rounds):
            self._sweep(trial := sides.copy(), np.zeros(1), np.zeros(1, dtype=np.int64))
            if self._cut(trial) <= self._cut(sides):
                break
            sides = trial
        return sides

    def steps(self, start: Integers, random: np.random.Generator) -> Steps:
        best, best_cut = start, self._cut(start)
        yield -best_cut, best
        bound = self.matrix.data.clip(min=0).sum() / 2
        if not bound:
            yield 0, np.zeros_like(start)
            return
        norms = np.sqrt(self.matrix.power(2).sum(axis=1))
        low, high = np.quantile(norms[norms > 0], [0.25, 0.75]) if norms.any() else (bound, bound)
        sides, state = start.copy(), random_state(random)
        for temperatures in cooling(self.matrix, HOT * high, COLD * low):
            if best_cut >= bound * (1 - 1e-15):
                return
            if (cut := self._cut(found := self._sweep(sides, temperatures, state))) > best_cut:
                best, best_cut = found, cut
            yield -best_cut, best

    def _cut(self, sides: Integers) -> float:
        return float(((self.matrix @ sides) * (1 - sides)).sum())

    def _sweep(self, sides: Integers, temperatures: Floats, state: Integers) -> Integers:
        """Anneal `sides` in place, and return the best met."""
        # Computed anew for each slice, so that rounding errors do not pile up.
        margins, best = self.matrix @ (1.0 - 2 * sides), sides.copy()
        _anneal(self.graph, self.matrix.data, sides, margins, best, temperatures, THRESHOLDS, state)
        return best


@entry_point
def _anneal(
    graph: Graph,
    weights: Floats,
    sides: Integers,
    margins: Floats,
    best: Integers,
    temperatures: Floats,
    thresholds: Floats,
    state: Integers,
) -> None:
    """One sweep at each temperature. `margins` `[n]` are the weights to side 0, less those to side 1."""
    starts, neighbours = graph
    lead = 0.0  # over `best`
    for sweep in range(len(temperatures)):
        for node in range(len(sides)):
            sign = 1.0 - 2 * sides[node]
            gain = sign * margins[node]
            # Shifted a little, or nodes without a preference would all flip in every sweep.
            if gain > temperatures[sweep] * (0.02 - thresholds[draw(state, len(thresholds))]):
                sides[node] ^= 1
                lead += gain
                for edge in range(starts[node], starts[node + 1]):
                    margins[neighbours[edge]] -= 2 * sign * weights[edge]
        if lead > 0:
            lead = 0.0
            for node in range(len(sides)):
                best[node] = sides[node]
