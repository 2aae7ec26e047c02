"""The 0-1 knapsack by dynamic programming over a growing core, after Pisinger, Martello and Toth."""

from collections.abc import Generator

import numpy as np

from rl4co_like.problems import KnapsackInstance
from rl4co_like.problems.fields import Floats, Integers
from rl4co_like.problems.packing import scale_to_whole
from rl4co_like.solvers.parallel import Steps

BEAM_WIDTHS = (2**10, 2**14, 2**17, 2**20)
MAX_KEPT_STATES = 2**25  # for tracing a solution back, at 16 bytes each
_SLACK = 1 + 1e-14  # for the rounding of a bound
_BITS = 62


class Knapsack:
    """Solutions are `[n]`, with 1 for a chosen item and else 0."""

    rule = "value density"
    is_parallel = False

    def __init__(self, instance: KnapsackInstance) -> None:
        self.weights, capacity = instance.whole_units()
        values = instance.values * (self.weights <= capacity)
        self.values = scale_to_whole(values, 2**53 / max(values.sum(), 1e-200)).round().astype(np.int64)
        # No load lies between multiples of the weights' divisor.
        self.capacity = capacity - capacity % max(int(np.gcd.reduce(self.weights[values > 0])), 1)
        useful = np.flatnonzero((self.values > 0) & (self.weights > 0))
        self.order = useful[np.argsort(-self.values[useful] / self.weights[useful], kind="stable")]

    def compile(self) -> None:
        """NumPy does all the work."""

    def construct(self) -> Integers:
        chosen, room = (self.weights == 0).astype(np.int64), self.capacity
        for item, weight in zip(self.order.tolist(), self.weights[self.order].tolist(), strict=True):
            if weight <= room:
                chosen[item], room = 1, room - weight
        return chosen

    def descend(self, chosen: Integers, moves: int) -> Integers:
        """Make the best addition or exchange of one item, move after move."""
        by_weight = np.argsort(self.weights)
        weights = self.weights[by_weight]
        for _ in range(moves):
            offers = np.append(0, (self.values * (1 - chosen))[by_weight])
            inside = np.flatnonzero(chosen)
            rooms = self.capacity - self.weights @ chosen + np.append(self.weights[inside], 0)
            fitting = np.searchsorted(weights, rooms, side="right")
            gains = np.maximum.accumulate(offers)[fitting] - np.append(self.values[inside], 0)
            if gains[best := int(gains.argmax())] <= 0:
                break
            chosen[inside[best : best + 1]] = 0
            chosen[by_weight[offers[: fitting[best] + 1].argmax() - 1]] = 1
        return chosen

    def steps(self, start: Integers, random: np.random.Generator) -> Steps:
        yield -int(self.values @ start), start
        chosen = max(start, self.construct(), key=self.values.__matmul__).copy()
        yield -int(self.values @ chosen), chosen
        free_value = self.values[self.weights == 0].sum()
        core = _Core(self.weights[self.order], self.values[self.order], self.capacity)
        core.best_value = int(self.values @ chosen - free_value)
        for width in BEAM_WIDTHS:
            for found in core.expand(width):
                if found is not None:
                    chosen = (self.weights == 0).astype(np.int64)
                    chosen[self.order] = found
                yield -(core.best_value + free_value), chosen
            if core.is_exact:
                return


class _Core:
    """Items by falling value per weight. Those before `split` fit together, and the next does not.

    A state is that solution with some items around `split` taken out or put in.
    """

    def __init__(self, weights: Integers, values: Integers, capacity: int) -> None:
        self.weights, self.values, self.capacity = weights, values, capacity
        self.split = int(np.searchsorted(weights.cumsum(dtype=float), capacity, side="right"))
        self.best_value, self.bound, self.is_exact = 0, np.inf, False

    def expand(self, width: int) -> Generator[Integers | None]:
        """Take in one item at a time, and yield any better solution. At most `width` states are kept."""
        size, split, capacity = len(self.weights), self.split, self.capacity
        self.is_exact = True
        if split == size:
            return
        signs, distances = np.where(np.arange(size) < split, -1, 1), np.abs(np.arange(size) - split + 0.25)
        weights, values = signs * self.weights, signs * self.values
        densities = np.append(self.values / self.weights, 0)
        loads, totals = self.weights[:split].sum(keepdims=True), self.values[:split].sum(keepdims=True)
        # The linear relaxation's bound, if an item is not as it has it.
        relaxed = totals[0] + (capacity - loads[0]) * densities[split]
        changed = relaxed * _SLACK - np.abs(self.values - densities[split] * self.weights) / _SLACK
        trail, next_pairing = _Trail(), 64
        for item in np.argsort(distances, kind="stable").tolist():
            if changed[item] < self.best_value + 1:
                continue
            loads, totals = np.append(loads, loads + weights[item]), np.append(totals, totals + values[item])
            # Of the states by rising load, only those worth more than all before them count.
            kept = np.argsort(loads, kind="stable")
            kept = kept[np.append(True, np.diff(np.maximum.accumulate(totals[kept])) > 0)]
            kept = kept[np.append(np.diff(loads[kept]) > 0, True)]
            loads, totals = loads[kept], totals[kept]
            trail.branch(item, kept)

            # The best state that fits, as it is or, now and then, with one item from outside the core.
            others = np.arange(0)
            if len(loads) >= next_pairing:
                others, next_pairing = np.flatnonzero(distances > distances[item]), len(loads) * 5 // 4
            states = np.searchsorted(loads, capacity - np.append(weights[others], 0), side="right") - 1
            reached = np.where(states >= 0, totals[states] + np.append(values[others], 0), -1)
            found = None
            if reached[best := int(reached.argmax())] > self.best_value:
                self.best_value, found = int(reached[best]), (signs < 0).astype(np.int64)
                found[[*trail.changes(states[best]), *others[best : best + 1]]] ^= 1
            yield found
            if self.bound < self.best_value + 1:
                self.is_exact = True
                return

            # Room is worth at most the next item's density, and shedding load costs at least the last's.
            before, after = (item - 1, 2 * split - item) if item < split else (2 * split - item - 1, item + 1)
            rates = np.where(loads <= capacity, densities[min(after, size)], densities[max(before, 0)])
            bounds = totals * _SLACK + (capacity - loads) * rates
            kept = np.flatnonzero((bounds >= self.best_value + 1) & (loads <= 2 * capacity))
            if len(kept) > (limit := width if trail.stored < MAX_KEPT_STATES else BEAM_WIDTHS[0]):
                kept, self.is_exact = np.sort(kept[np.argpartition(-bounds[kept], limit)[:limit]]), False
                if self.bound == np.inf:
                    self.bound = yield from self._count_bound()
            if not len(kept):
                return
            loads, totals = loads[kept], totals[kept]
            trail.keep(kept)

    def _count_bound(self) -> Generator[None, None, float]:
        """A bound from how many items a better solution has, which settles strongly correlated instances."""
        most = np.searchsorted(np.sort(self.weights).cumsum(dtype=float), self.capacity, side="right")
        fewest = np.searchsorted(np.sort(self.values)[::-1].cumsum(), self.best_value, side="right") + 1

        def bound(price: int) -> float:
            count = int(most if price > 0 else fewest)
            relaxed = _relax(self.weights, (self.values - price).astype(float), self.capacity)
            return relaxed * _SLACK + price * count

        # The bound is convex in the price of an item.
        low, high = -int(self.values.max()), int(self.values.max())
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if bound(middle) <= bound(middle + 1) else (middle + 1, high)
            yield None
        return bound(low)


def _relax(weights: Integers, values: Floats, capacity: int) -> float:
    """The optimum if items may be split."""
    order = np.argsort(-values / weights)
    weights, values = weights[order], values[order].clip(min=0)
    shares = ((capacity - weights.cumsum(dtype=float)) / weights + 1).clip(0, 1)
    return float((values * shares).sum())


class _Trail:
    """Which items each state has changed: a bit for each recent item, and its ancestor in the last block."""

    def __init__(self) -> None:
        self.items: list[int] = []
        self.blocks: list[tuple[list[int], Integers, Integers]] = []
        self.bits, self.ancestors = np.zeros((2, 1), dtype=np.int64)
        self.stored = 0

    def branch(self, item: int, kept: Integers) -> None:
        """`kept` picks from the states without the change, followed by those with it."""
        if len(self.items) == _BITS:
            self.blocks.append((self.items, self.bits, self.ancestors))
            self.stored += len(self.bits)
            self.items, self.bits, self.ancestors = [], np.zeros_like(self.bits), np.arange(len(self.bits))
        self.bits = np.append(self.bits, self.bits | 1 << len(self.items))[kept]
        self.ancestors = np.tile(self.ancestors, 2)[kept]
        self.items.append(item)

    def keep(self, kept: Integers) -> None:
        self.bits, self.ancestors = self.bits[kept], self.ancestors[kept]

    def changes(self, state: int) -> list[int]:
        changed = []
        for items, bits, ancestors in [(self.items, self.bits, self.ancestors), *self.blocks[::-1]]:
            changed += [item for place, item in enumerate(items) if bits[state] >> place & 1]
            state = ancestors[state]
        return changed
