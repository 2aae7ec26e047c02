"""No state of the disk breaks compiled code. A tiny package stands in for the kernels and the searches."""

import errno
import importlib
import os
import sys
import threading
from pathlib import Path

import numba
import pytest

from rl4co_like import compile_cache

SOURCES = {
    "__init__": "",
    "constants": "FACTOR = 2\n",
    "middle": "from tiny.constants import FACTOR\n",
    "search": """
from rl4co_like.solvers.compiled import entry_point
from tiny.middle import FACTOR

@entry_point
def scale(value):
    return FACTOR * value
""",
    "kernel": """
import torch
from rl4co_like.kernels.cpu.launch import JobLayout
from tiny.middle import FACTOR

@JobLayout(value=torch.int64).kernel
def scale(job):
    job.value[0] *= FACTOR
""",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    (folder := tmp_path / "tiny").mkdir()
    for name, source in SOURCES.items():
        (folder / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    yield folder
    forget()


def forget():
    for name in [name for name in sys.modules if name.split(".")[0] == "tiny"]:
        del sys.modules[name]


def start(module):
    """The function as a new process would find it."""
    forget()
    return importlib.import_module(f"tiny.{module}").scale


@pytest.fixture(params=["search", "kernel"])
def run(request, package):
    """Scales 21 in a fresh import, and gives the result and whether its code came from the disk."""

    def search():
        scale = start("search")
        return scale(21), bool(scale.stats.cache_hits)

    def kernel():
        import torch

        scale, value = start("kernel"), torch.tensor([21])
        scale(1, 0, value=value)
        return value.item(), bool(scale.compiled.cache_hits)

    return {"search": search, "kernel": kernel}[request.param]


def test_code_is_kept_until_a_module_that_it_imports_changes(run, package):
    assert [run(), run()] == [(42, False), (42, True)]
    (package / "constants.py").write_text("FACTOR = 3\n")
    assert run() == (63, False)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content.replace(b"\x7fELF", bytes(4))[:-1] + b"\0",
    ],
    ids=["empty", "truncated", "overwritten"],
)
def test_a_damaged_file_is_replaced(run, package, damage):
    run()
    for path in (package / "__pycache__").iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert [run(), run()] == [(42, False), (42, True)]


@pytest.mark.skipif(os.name != "posix", reason="moves the user's cache folder by HOME")
def test_a_read_only_install_uses_the_cache_folder_of_the_user(run, package):
    # Permissions do not stop root. A file in the place of a folder stops everyone.
    (package / "__pycache__").touch()
    assert [run(), run()] == [(42, False), (42, True)]
    assert list((package.parent / "home").rglob("*.nbc"))


@pytest.mark.skipif(os.name != "posix", reason="moves the user's cache folder by HOME")
def test_without_a_writable_folder_it_warns_and_runs(run, package):
    (package / "__pycache__").touch()
    (package.parent / "home").touch()
    with pytest.warns(RuntimeWarning, match="no folder for it is writable. Set NUMBA_CACHE_DIR"):
        assert run() == (42, False)


def test_on_a_full_disk_it_warns_and_runs(run, package, monkeypatch):
    def refuse(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", refuse)
    with pytest.warns(RuntimeWarning, match="is full or not writable"):
        assert run() == (42, False)
    assert not list((package / "__pycache__").iterdir())


@pytest.mark.parametrize("processors", [("avx512", "avx2"), ("avx2", "avx2")])
def test_two_first_runs_at_once_each_find_their_own_code(package, monkeypatch, processors):
    """Both have begun to write before either finishes. With numba's own files, both would take number 1."""
    files = [start("search")._cache._cache_file for _ in processors]
    barrier, replace = threading.Barrier(2, timeout=60), os.replace
    monkeypatch.setattr(os, "replace", lambda *paths: (barrier.wait(), replace(*paths)))
    writers = [
        threading.Thread(target=each.save, args=(processor, f"code for {processor}"))
        for each, processor in zip(files, processors, strict=True)
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        for writer in writers:
            step(writer)
    assert [files[0].load(processor) for processor in processors] == [f"code for {p}" for p in processors]
    assert len(list((package / "__pycache__").iterdir())) == len(set(processors))


def test_the_name_of_a_kernel_covers_the_vector_instructions():
    from rl4co_like.kernels.cpu import pointer_forward

    path = Path(pointer_forward.__file__)
    names = {source.stem for source in compile_cache._sources(path, pointer_forward.__package__)}
    assert names >= {"pointer_forward", "pointer_tiles", "tiles", "vectors", "launch"}
