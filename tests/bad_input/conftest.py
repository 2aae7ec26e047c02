"""Bad input gets one line that names the file or argument and the cause, from Python and as a command."""

import re
import sys
from pathlib import Path

import pytest

from rl4co_like.cli import main
from rl4co_like.envs import env_names, get_env, get_env_class
from rl4co_like.errors import InputError

NAMES = [name for name in env_names() if get_env_class(name).__module__.startswith("rl4co_like.")]


@pytest.fixture(params=NAMES, scope="session")
def env(request):
    return get_env(request.param, generator_params=get_env_class(request.param).size_arguments(6), seed=1)


@pytest.fixture
def stored():
    return Path(__file__).parents[1] / "stored/files"


@pytest.fixture(autouse=True)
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


@pytest.fixture
def refused(command):
    """Assert that each way, a function or a command line, gives one line that matches the pattern."""

    def check(pattern, *ways):
        for way in ways:
            if isinstance(way, str):
                status, out, message = command(way)
                assert (status, out) == (2, ""), f"{way}: {out}{message}"
            else:
                with pytest.raises(InputError) as raised:
                    way()
                message = str(raised.value)
            assert len(message.splitlines()) == 1 and re.search(pattern, message), f"{way}: {message}"

    return check
