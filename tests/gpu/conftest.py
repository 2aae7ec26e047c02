import os

import pytest
import torch

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"


def pytest_generate_tests(metafunc):
    """Tests of the Triton kernels run on a CUDA device, or on the CPU in a process that interprets them."""
    if "kernel_device" in metafunc.fixturenames:
        name, marks = ("cpu", ()) if INTERPRETED else ("cuda", pytest.mark.cuda)
        metafunc.parametrize("kernel_device", [pytest.param(torch.device(name), marks=marks, id=name)])
