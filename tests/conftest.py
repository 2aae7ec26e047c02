import os
import sys
from functools import singledispatch
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

from rl4co_like.cli import main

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


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Tests leave the user's cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RL4CO_LIKE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run a command line in the test's empty folder, and return its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["rl4co-like"])

    def run(line):
        capsys.readouterr()
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return (status, *capsys.readouterr())

    return run


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


@pytest.fixture
def replace_search(monkeypatch):
    """Makes `solve` search every routing instance by the given function."""

    def replace(function):
        from rl4co_like.problems import RoutingInstance
        from rl4co_like.solving import pipeline

        search = singledispatch(lambda *_, **__: None)
        search.register(RoutingInstance, function)
        monkeypatch.setattr(pipeline, "search", search)

    return replace
