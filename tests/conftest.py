import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared():
    """The folder of benchmark instances and reference data, which is not part of the project."""
    folder = Path(os.environ.get("RL4CO_LIKE_SHARED", ROOT.parent / "shared")).resolve()
    if not folder.is_dir():
        reason = f"no reference data at {folder}; set RL4CO_LIKE_SHARED"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return folder


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")
