"""Datasets of instances, in memory and on disk."""

from rl4co_like.data.dataset import TensorDictDataset

__all__ = ["TensorDictDataset"]
