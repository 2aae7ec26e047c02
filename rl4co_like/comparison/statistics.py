"""Means and deviations over seeds, the best method, and whether its lead is significant."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from scipy.special import stdtr

SIGNIFICANCE = 0.05


@dataclass
class Row:
    """One method on one dataset."""

    method: str
    dataset: str
    seeds: int
    mean_cost: float
    """Over seeds and instances. A score where larger is better."""
    std: float
    """The sample deviation of the seeds' means, and 0 for one seed."""
    seconds: float
    """For the whole dataset, as a mean over seeds."""
    costs: np.ndarray = field(repr=False, compare=False)
    """`[seeds, instances]`."""
    gap: float | None = None
    """In percent, to the dataset's `reference_cost`."""
    decode: str | None = None
    """None for a baseline."""
    best: bool = False
    significant: bool = False
    """Whether this is the best, with a p below 0.05 against every other method."""
    p_value: float | None = None
    """Against the best."""
    best_policy: bool = False
    significant_among_policies: bool = False

    def to_dict(self) -> dict[str, Any]:
        """What `compare --json` prints: all but `costs` and what is None."""
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "costs"}
        return {name: value for name, value in values.items() if value is not None}


def summarize(method: str, dataset: str, costs: np.ndarray, seconds: float, **further: Any) -> Row:
    """From `costs [seeds, instances]`."""
    std = float(costs.mean(1).std(ddof=1)) if len(costs) > 1 else 0.0
    return Row(method, dataset, len(costs), float(costs.mean()), std, seconds, costs, **further)


def paired_test(first: np.ndarray, second: np.ndarray) -> float:
    """The two-sided p for equal means of two methods' costs, `[seeds, instances]` each.

    With one seed each, this is the t-test on each instance's difference. The variance between each method's
    seeds is added, with Satterthwaite's degrees of freedom: else many instances would make luck significant.
    """
    differences = first.mean(0) - second.mean(0)
    if len(differences) < 2 or not differences.any():
        return 1.0
    samples = [each for each in (differences, first.mean(1), second.mean(1)) if len(each) > 1]
    variances = np.array([each.var(ddof=1) / len(each) for each in samples])
    if not (total := variances.sum()):
        return 0.0
    freedom = 1 / ((variances / total) ** 2 / [len(each) - 1 for each in samples]).sum()
    return float(2 * stdtr(freedom, -abs(differences.mean()) / math.sqrt(total)))


def mark_best(rows: Sequence[Row], maximise: bool) -> None:
    """Fill in the marks of one dataset's rows. Rows that tie are all best."""
    leaders, is_significant = _lead(rows, maximise)
    for row in rows:
        row.best = row in leaders
        row.significant = row.best and is_significant
        row.p_value = None if row.best else paired_test(leaders[0].costs, row.costs)
    if policies := [row for row in rows if row.decode is not None]:
        leaders, is_significant = _lead(policies, maximise)
        for row in leaders:
            row.best_policy, row.significant_among_policies = True, is_significant


def _lead(rows: Sequence[Row], maximise: bool) -> tuple[list[Row], bool]:
    best = (max if maximise else min)(rows, key=lambda row: row.mean_cost)
    # The same solution, summed in another order, differs by float32's rounding.
    leaders = [row for row in rows if math.isclose(row.mean_cost, best.mean_cost, rel_tol=1e-6)]
    tests = [paired_test(best.costs, row.costs) for row in rows if row is not best]
    return leaders, len(leaders) == 1 and max(tests, default=1) < SIGNIFICANCE
