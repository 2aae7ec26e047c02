"""Public benchmark sets by name, with their best known values. Files are fetched once, when first read."""

from rl4co_like.sets.catalogue import BenchmarkSet, Member, list_sets
from rl4co_like.sets.download import DownloadError
from rl4co_like.sets.names import find_members, load

__all__ = ["BenchmarkSet", "DownloadError", "Member", "find_members", "list_sets", "load"]
