"""Bin packing: one bin fewer at a time, by exchanges with a pool of unpacked items whose prices rise."""

from itertools import count

import numpy as np

from rl4co_like.problems import BinPackingInstance
from rl4co_like.problems.fields import Floats, Integers
from rl4co_like.solvers.compiled import draw, entry_point, inlined, random_state
from rl4co_like.solvers.parallel import Steps

VISITS_PER_SLICE = 5000  # Python sees the clock and Ctrl-C only between compiled calls
BINS_PER_PART, SLICES_PER_PART = 300, 20
SAMPLE = 7  # items of a bin, and of the pool, among which an exchange is sought
PRICE_STEP = 3.0  # the mean rise, in the item's weight
MAX_DECAY = 0.3  # the share of their rises that all prices lose meanwhile


class BinPacking:
    """Solutions are bins `[n]`, from 0 and without gaps."""

    rule = "first-fit decreasing"
    is_parallel = True

    def __init__(self, instance: BinPackingInstance) -> None:
        self.weights, self.capacity = instance.whole_units()

    def compile(self) -> None:
        one = np.zeros(1, dtype=np.int64)
        _Pool(one, self.capacity, one).exchange(0, 0.0, one)
        _fit_first(one, one[:0], one, one)

    def construct(self) -> Integers:
        rooms, bins = np.full(2 << (len(self.weights) - 1).bit_length(), self.capacity), self.weights.copy()
        _fit_first(self.weights, np.argsort(-self.weights, kind="stable"), rooms, bins)
        return bins

    def descend(self, bins: Integers, rounds: int) -> Integers:
        """Empty the lightest bin by exchanges that fill the others, bin after bin."""
        state, bound = np.zeros(1, dtype=np.int64), self._bound()
        for _ in range(min(rounds, bins.max() + 1 - bound)):
            pool, load = _Pool(self.weights, self.capacity, bins), np.inf
            while 0 < pool.load < load:
                load = pool.load
                pool.exchange(3 * pool.number, 0.0, state)
            if pool.load:
                break
            bins = pool.packing()
        return bins

    def steps(self, start: Integers, random: np.random.Generator) -> Steps:
        yield start.max() + 1, start
        best, bound, state = min(start, self.construct(), key=np.max), self._bound(), random_state(random)
        yield best.max() + 1, best
        while best.max() >= bound:
            # Prices rise once a round, so a large packing is searched in random parts.
            used = int(best.max()) + 1
            is_whole = used <= 4 * BINS_PER_PART
            part = np.arange(used) if is_whole else np.sort(random.choice(used, BINS_PER_PART, replace=False))
            items = np.flatnonzero(np.isin(best, part))
            pool = _Pool(self.weights[items], self.capacity, np.searchsorted(part, best[items]))
            for _ in count() if is_whole else range(SLICES_PER_PART):
                pool.exchange(VISITS_PER_SLICE, MAX_DECAY * random.uniform(0.1, 1) ** 2, state)
                if not pool.load:
                    best = best.copy()
                    best[items] = part[pool.packing()]
                    best = np.cumsum(np.bincount(best) > 0)[best] - 1
                    break
                yield used, best
            yield best.max() + 1, best

    def _bound(self) -> int:
        """Martello and Toth's L2, and the bound from how many items can share a bin."""
        weights, capacity = np.sort(self.weights), self.capacity
        sums = np.append(0, weights.astype(object).cumsum())  # They may pass 64 bits.
        small = np.unique(np.append(weights[2 * weights <= capacity], 0))
        first, last = np.searchsorted(weights, small), np.searchsorted(weights, capacity - small, "right")
        # No item of at least `small` fits beside those from `last` on.
        by_volume = len(weights) - last - (sums[first] - sums[last]) // capacity
        by_count = -(-np.arange(len(weights), 0, -1) // (capacity // weights.clip(min=1)))
        return max(int(by_volume.max()), int(by_count[weights > 0].max(initial=1)))


class _Pool:
    """A packing whose lightest bin, renumbered to be the last, is to be emptied. Bins are linked lists."""

    def __init__(self, weights: Integers, capacity: int, bins: Integers) -> None:
        self.weights, self.capacity, self.prices = weights, capacity, weights.astype(np.float64)
        loads = np.bincount(bins, weights).astype(np.int64)
        self.number, order = len(loads) - 1, np.argsort(-loads, kind="stable")
        self.bins, self.loads = np.argsort(order)[bins], loads[order]
        items = np.argsort(self.bins, kind="stable")
        is_last = np.append(np.diff(self.bins[items]) > 0, True)
        self.heads, self.following = items[np.roll(is_last, 1)], np.empty_like(items)
        self.following[items] = np.where(is_last, -1, np.roll(items, -1))
        self.cursor = np.zeros(2, dtype=np.int64)

    @property
    def load(self) -> int:
        return int(self.loads[-1])

    def exchange(self, visits: int, decay: float, state: Integers) -> None:
        lists, samples = (self.bins, self.loads, self.heads, self.following), np.zeros((2, SAMPLE + 1), int)
        weights, prices = np.append(self.weights, 0), np.append(self.prices, 0)
        _exchange(weights, self.capacity, prices, lists, samples, self.cursor, visits, decay, state)
        self.prices = prices[:-1]

    def packing(self) -> Integers:
        """Once the pool weighs nothing, what is left in it fits anywhere."""
        return np.unique(self.bins % self.number, return_inverse=True)[1]


@entry_point
def _fit_first(weights: Integers, order: Integers, rooms: Integers, bins: Integers) -> None:
    """`rooms` is a tree whose leaves are the bins, and whose entry i is the larger of 2i and 2i + 1."""
    leaves = len(rooms) // 2
    for index in range(len(order)):
        item, at = order[index], 1
        while at < leaves:
            at = 2 * at + (rooms[2 * at] < weights[item])
        bins[item] = at - leaves
        rooms[at] -= weights[item]
        while at > 1:
            at >>= 1
            rooms[at] = max(rooms[2 * at], rooms[2 * at + 1])


@inlined
def _sample(head: int, following: Integers, sample: Integers, state: Integers) -> int:
    """Fill `sample` with "no item", whose number is n, and random items of a bin. Return how many."""
    sample[0], seen = len(following), 0
    while head >= 0:
        place = seen if seen < SAMPLE else draw(state, seen + 1)
        if place < SAMPLE:
            sample[place + 1] = head
        head, seen = following[head], seen + 1
    return min(seen, SAMPLE) + 1


@entry_point
def _exchange(
    weights: Integers,
    capacity: int,
    prices: Floats,
    lists: tuple[Integers, Integers, Integers, Integers],
    samples: Integers,
    cursor: Integers,
    visits: int,
    decay: float,
    state: Integers,
) -> None:
    """Visit bins in turn, and swap up to two items for up to two of the pool's, if those cost more.

    After a whole round without a swap, the pool's prices rise, unless `decay` is 0. `cursor` holds the bin,
    and the visits since the last swap.
    """
    bins, loads, heads, following = lists
    pool, nothing, inside, outside = len(heads) - 1, len(bins), samples[0], samples[1]
    for _ in range(visits):
        if not loads[pool]:
            return
        cursor[0] = at = cursor[0] + 1 if cursor[0] + 1 < pool else 0
        leaving = _sample(heads[at], following, inside, state)
        entering = _sample(heads[pool], following, outside, state)
        best, swap = 0.0, (nothing, nothing, nothing, nothing)
        for i in range(leaving):
            for j in range(max(i, 1)):
                first, second = inside[i], inside[j]
                room = capacity - loads[at] + weights[first] + weights[second]
                price = prices[first] + prices[second]
                for k in range(1, entering):
                    for m in range(k):
                        third, fourth = outside[k], outside[m]
                        gain = prices[third] + prices[fourth] - price
                        if (gain > best) & (weights[third] + weights[fourth] <= room):
                            best, swap = gain, (first, second, third, fourth)
        for item in swap:
            if item != nothing:
                source, target = bins[item], at + pool - bins[item]
                if heads[source] == item:
                    heads[source] = following[item]
                else:
                    before = heads[source]
                    while following[before] != item:
                        before = following[before]
                    following[before] = following[item]
                bins[item], following[item], heads[target] = target, heads[target], item
                loads[source] -= weights[item]
                loads[target] += weights[item]
        cursor[1] = 0 if best else cursor[1] + 1
        if decay and cursor[1] >= pool:
            cursor[1], item = 0, heads[pool]
            for other in range(nothing):
                prices[other] += decay * (weights[other] - prices[other])
            while item >= 0:
                prices[item] += PRICE_STEP * weights[item] * draw(state, 1024) / 512
                item = following[item]
