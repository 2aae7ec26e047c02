"""Weights that ship with the package. Each has a card beside it."""

from pathlib import Path

BRIEFLY_TRAINED = {
    "bin_packing": 500,
    "graph_coloring": 500,
    "hfvrp": 0,
    "knapsack": 0,
    "max_cut": 1000,
    "mis": 1000,
    "op": 200,
    "pcvrptw": 0,
    "pdptw": 1100,
    "pfsp": 500,
    "rcpsp": 200,
    "smtwtp": 500,
}
"""Weights that `solve` tries beside the rule, and up to how many nodes, jobs or items.

Above that they take many seconds, or lose to the rule on published files.
"""


def shipped_weights() -> dict[str, Path]:
    """The files by name. A problem's own policy has the problem's name."""
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.safetensors"))}
