"""Bad input gets one line that names the file or argument and the cause, from Python and as a command."""

import re
from pathlib import Path

import pytest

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
def in_an_empty_folder(command):
    """For the tests that only call functions too."""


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
