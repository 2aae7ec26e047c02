"""Colouring, independent sets and cuts on sparse undirected graphs. Nodes count from 0 in file order."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from rl4co_like.errors import InputError, require_count
from rl4co_like.limits import MAX_NODES
from rl4co_like.problems.choices import ChoiceInstance, describe_bad_groups, describe_bad_subset, exact_sum
from rl4co_like.problems.fields import Floats, Integers, freeze_array, is_list, set_field
from rl4co_like.problems.instance import Solution, Verdict, verify


@dataclass(frozen=True, eq=False)
class GraphInstance(ChoiceInstance):
    """An undirected graph.

    Attributes:
        name: What results call the instance.
        num_nodes: With those that have no edge.
        edges: int64 `[edges, 2]`, without loops. An edge may be repeated.
        labels: The nodes' names, if they have any.
    """

    name: str
    num_nodes: int
    edges: Integers
    _: KW_ONLY
    labels: tuple[str, ...] | None = None
    family = "graphs"

    def __post_init__(self) -> None:
        set_field(self, "num_nodes", require_count("num_nodes", self.num_nodes))
        if self.num_nodes > MAX_NODES:
            raise InputError(f"{self.num_nodes:,} nodes are more than the limit of {MAX_NODES:,}")
        if is_list(self.edges) and not len(self.edges):
            set_field(self, "edges", np.zeros((0, 2)))
        edges = freeze_array(self, "edges", "edges", 2, whole=True, minimum=0)
        if edges.max(initial=0) >= self.size:
            raise InputError(f"edges must join nodes 0 to {self.size - 1}, not {edges.max()}")
        for node in edges[edges[:, 0] == edges[:, 1], 0][:1]:
            raise InputError(f"edges must join two nodes, but one joins node {node} to itself")
        self._freeze_labels()

    @property
    def size(self) -> int:
        """The number of nodes."""
        return self.num_nodes

    def describe_size(self) -> str:
        """The size in words."""
        return f"{self.size} nodes, {len(self.edges)} edges"

    def _freeze_weights(self, count: int, minimum: int | None) -> None:
        if getattr(self, "weights", None) is None:
            set_field(self, "weights", np.ones(count))
        freeze_array(self, "weights", count, minimum=minimum)


@dataclass(frozen=True, eq=False)
class ColoringInstance(GraphInstance):
    """The fewest colours that differ along every edge. A solution is each node's colour, from 0."""

    problem = "graph_coloring"
    objective = "colours"


@dataclass(frozen=True, eq=False)
class IndependentSetInstance(GraphInstance):
    """The heaviest set of nodes of which no two are adjacent. A solution is the list of those nodes.

    Attributes:
        weights: `[nodes]`, at least 0; by default 1.
    """

    weights: Floats = None  # type: ignore[assignment]
    problem = "mis"
    objective = "independent set"
    is_subset = True
    maximise = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._freeze_weights(self.size, minimum=0)


@dataclass(frozen=True, eq=False)
class MaxCutInstance(GraphInstance):
    """The two sides between which the edges weigh the most. A solution is each node's side, 0 or 1.

    Attributes:
        weights: `[edges]`, of either sign; by default 1. Those of a repeated edge add up.
    """

    weights: Floats = None  # type: ignore[assignment]
    problem = "max_cut"
    objective = "cut"
    maximise = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._freeze_weights(len(self.edges), minimum=None)

    def from_numbers(self, numbers: list[int]) -> Solution:
        """Sides may also be written as -1 and 1, or as 1 and 2."""
        is_renamed = set(numbers) <= {-1, 1} or set(numbers) <= {1, 2}
        return [int(number == 1) for number in numbers] if is_renamed else numbers


@verify.register
def _verify_coloring(instance: ColoringInstance, solution: Solution) -> Verdict:
    if fault := describe_bad_groups(solution, instance.size, "node", "colour"):
        return Verdict(None, fault)
    colors = np.array(solution, dtype=np.int64)
    count, (first, second) = len(np.unique(colors)), instance.edges.T
    for one, other in instance.edges[colors[first] == colors[second]][:1]:
        return Verdict(count, f"nodes {one} and {other} are adjacent, but both have colour {colors[one]}")
    return Verdict(count)


@verify.register
def _verify_independent_set(instance: IndependentSetInstance, solution: Solution) -> Verdict:
    if fault := describe_bad_subset(solution, instance.size, "node"):
        return Verdict(None, fault)
    chosen = np.isin(np.arange(instance.size), solution)
    weight = exact_sum(instance.weights[chosen])
    for one, other in instance.edges[chosen[instance.edges].all(axis=1)][:1]:
        return Verdict(weight, f"nodes {one} and {other} are adjacent, but both chosen")
    return Verdict(weight)


@verify.register
def _verify_cut(instance: MaxCutInstance, solution: Solution) -> Verdict:
    if fault := describe_bad_groups(solution, instance.size, "node", "side", highest=1):
        return Verdict(None, fault)
    first, second = np.array(solution)[instance.edges.T]
    return Verdict(exact_sum(instance.weights[first != second]))
