"""Weights that ship with the package. Each has a card beside it."""

from pathlib import Path

BEHIND_THE_RULE: frozenset[str] = frozenset()
"""Weights that lose to the problem's rule on published files. `solve` uses them only if they are named."""


def shipped_weights() -> dict[str, Path]:
    """The files by name. A problem's own policy has the problem's name."""
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.safetensors"))}
