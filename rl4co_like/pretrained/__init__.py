"""Weights that ship with the package. Each has a card beside it."""

from pathlib import Path


def shipped_weights() -> dict[str, Path]:
    """The files by name. A problem's default policy has the problem's name."""
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.safetensors"))}
