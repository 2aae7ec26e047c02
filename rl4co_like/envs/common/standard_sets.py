"""Drawing the first instances of the test sets of Kool et al. (2019)."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

STANDARD_COUNT = 10_000
_NUMBERS_PER_CHUNK = 2**22


def draw_standard(draw: Callable[..., Any], count: int, *shape: int) -> Tensor:
    """The first `count` rows, as float32, of `draw(size=(10_000, *shape))`, or more rows if asked for.

    The sets draw each array for all instances in turn, so the other rows must be drawn too, and dropped.
    """
    kept = draw(size=(count, *shape))
    chunk = max(1, _NUMBERS_PER_CHUNK // kept[0].size)
    for start in range(count, STANDARD_COUNT, chunk):
        draw(size=(min(chunk, STANDARD_COUNT - start), *shape))
    return torch.from_numpy(kept.astype(np.float32))
