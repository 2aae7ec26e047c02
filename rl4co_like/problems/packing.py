"""Knapsacks and bin packing. Items count from 0 in file order."""

import math
from dataclasses import dataclass, field

import numpy as np

from rl4co_like.errors import InputError
from rl4co_like.limits import MAX_NODES, MAX_NUMBER
from rl4co_like.problems.choices import ChoiceInstance, describe_bad_groups, describe_bad_subset, exact_sum
from rl4co_like.problems.fields import (
    Floats,
    Integers,
    format_number,
    freeze_array,
    require_positive,
    set_field,
)
from rl4co_like.problems.instance import Solution, Verdict, verify

# More than float64 can add to a sum of decimals, and less than one in their fifteenth digit.
_ROUNDING = 2.0**-51


@dataclass(frozen=True, eq=False)
class PackingInstance(ChoiceInstance):
    """Items under a capacity. Loads are exact for whole numbers and decimals of up to 15 digits.

    Attributes:
        name: What results call the instance.
        weights: `[items]`, at least 0.
        capacity: Of the knapsack, or of each bin.
        labels: The items' names, if they have any.
    """

    name: str
    weights: Floats
    capacity: float
    labels: tuple[str, ...] | None = field(default=None, kw_only=True)
    family = "packing"

    def __post_init__(self) -> None:
        if not 1 <= len(freeze_array(self, "weights", "items", minimum=0)) <= MAX_NODES:
            raise InputError(f"there must be 1 to {MAX_NODES:,} items, not {self.size:,}")
        set_field(self, "capacity", require_positive("capacity", self.capacity))
        self._freeze_labels()

    @property
    def size(self) -> int:
        """The number of items."""
        return len(self.weights)

    def describe_size(self) -> str:
        """The size in words."""
        return f"{self.size} items, capacity {format_number(self.capacity)}"

    def whole_units(self) -> tuple[Integers, int]:
        """Weights `[items]` and capacity in a unit that makes them whole. What fits in it truly fits."""
        fits = self.weights <= self.capacity
        numbers = np.append(self.weights * fits, self.capacity)
        scaled = scale_to_whole(numbers, MAX_NUMBER / self.capacity)
        capacity = int(scaled[-1])
        weights = np.where(fits, np.minimum(np.ceil(scaled[:-1]), capacity), capacity + 1)
        return weights.astype(np.int64), capacity


@dataclass(frozen=True, eq=False)
class KnapsackInstance(PackingInstance):
    """The most valuable items that fit together. A solution is the list of those items.

    Attributes:
        values: `[items]`, at least 0.
    """

    values: Floats
    problem = "knapsack"
    objective = "value"
    is_subset = True
    maximise = True

    def __post_init__(self) -> None:
        super().__post_init__()
        freeze_array(self, "values", self.size, minimum=0)


@dataclass(frozen=True, eq=False)
class BinPackingInstance(PackingInstance):
    """The fewest bins that hold all items. A solution is each item's bin, from 0."""

    problem = "bin_packing"
    objective = "bins"

    def __post_init__(self) -> None:
        super().__post_init__()
        for item in np.flatnonzero(self.weights > self.capacity)[:1]:
            raise InputError(f"item {item} weighs {_describe_excess(self.weights[item], self)}")


def scale_to_whole(numbers: Floats, max_factor: float) -> Floats:
    """`numbers` times the least power of ten that makes them whole, or else the largest allowed of two."""
    for digits in range(min(math.floor(math.log10(max_factor)), 22) + 1):
        scaled = np.round(numbers * 10.0**digits)
        if (scaled / 10.0**digits == numbers).all():
            return scaled
    return numbers * 2.0 ** math.floor(math.log2(max_factor))


def _describe_excess(load: float, instance: PackingInstance) -> str:
    return f"{load:.16g}, above the capacity of {instance.capacity:.16g}"


def _fits(weights: Floats, instance: PackingInstance) -> bool:
    return math.fsum([*weights.tolist(), -instance.capacity]) <= _ROUNDING * instance.capacity


@verify.register
def _verify_knapsack(instance: KnapsackInstance, solution: Solution) -> Verdict:
    if fault := describe_bad_subset(solution, instance.size, "item"):
        return Verdict(None, fault)
    chosen = np.array(solution, dtype=np.int64)
    value, weights = exact_sum(instance.values[chosen]), instance.weights[chosen]
    if not _fits(weights, instance):
        return Verdict(value, f"the items weigh {_describe_excess(exact_sum(weights), instance)}")
    return Verdict(value)


@verify.register
def _verify_bins(instance: BinPackingInstance, solution: Solution) -> Verdict:
    if fault := describe_bad_groups(solution, instance.size, "item", "bin"):
        return Verdict(None, fault)
    order = np.argsort(bins := np.array(solution, dtype=np.int64))
    used, firsts = np.unique(bins[order], return_index=True)
    for number, weights in zip(used, np.split(instance.weights[order], firsts[1:]), strict=True):
        if not _fits(weights, instance):
            return Verdict(len(used), f"bin {number} holds {_describe_excess(exact_sum(weights), instance)}")
    return Verdict(len(used))
