"""Datasets of instances, in memory and on disk."""

from rl4co_like.data.dataset import TensorDictDataset
from rl4co_like.data.npz import read_npz, write_npz

__all__ = ["TensorDictDataset", "read_npz", "write_npz"]
