"""Finding bad queries on the device, where a kernel cannot raise."""

import torch
from torch import Tensor

from rl4co_like.kernels.tables import Queries


def find_faults(queries: Queries) -> Tensor:
    """Two flags: some row allows no action; some anchor is not a node. This does not wait for the device."""
    anchors, nodes = queries.anchors, queries.mask.shape[-1]
    return torch.stack([~queries.mask.bool().any(-1).all(), ((anchors < -1) | (anchors >= nodes)).any()])
