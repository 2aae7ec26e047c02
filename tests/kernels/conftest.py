import numpy as np
import pytest
from torch import Tensor

from rl4co_like.kernels.cpu.launch import PreparedJob

MARGIN = 4096
POISON = 0xFF
"""As a float NaN, as an index -1, and in a mask a legal action."""


@pytest.fixture(scope="module")
def guarded_memory():
    """Kernels get copies between poisoned margins. A write there fails, and a read spoils results."""
    set_arguments, run = PreparedJob._set, PreparedJob.__call__

    def remember(job, arguments):
        set_arguments(job, arguments)
        job.given = getattr(job, "given", {}) | arguments

    def run_on_copies(job, **changes):
        job._set(changes)
        guarded, copies = {}, {}
        for name, tensor in job.given.items():
            if isinstance(tensor, Tensor):
                own = tensor.detach().numpy().reshape(-1).view(np.uint8)
                copy = copies.setdefault(id(tensor), np.pad(own, MARGIN, constant_values=POISON))
                setattr(job.job, name, copy.ctypes.data + MARGIN)
                guarded[name] = own, copy
        fault = run(job)
        for name, (own, copy) in guarded.items():
            assert (np.r_[copy[:MARGIN], copy[-MARGIN:]] == POISON).all(), f"a kernel wrote outside {name}"
            own[:] = copy[MARGIN:-MARGIN]
        return fault

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(PreparedJob, "_set", remember)
        patch.setattr(PreparedJob, "__call__", run_on_copies)
        yield
