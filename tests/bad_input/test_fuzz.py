"""A short, seeded run of `benchmarks/fuzz.py`."""

import signal
from collections import Counter
from importlib import import_module
from itertools import islice
from pathlib import Path

import pytest

from rl4co_like.errors import InputError

if not hasattr(signal, "setitimer"):
    pytest.skip("the fuzzer needs POSIX timers", allow_module_level=True)
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    fuzz = import_module("fuzz")

SLOW_PARSERS = ("safetensors", "checkpoint")


@pytest.mark.parametrize("parser", fuzz.PARSERS)
def test_damage_gives_a_valid_result_or_our_own_error(parser, tmp_path):
    runs = islice(fuzz.fuzz(parser, tmp_path), 20 if parser in SLOW_PARSERS else 120)
    assert Counter(result for result, _ in runs).keys() == {"accepted", "refused"}


def spin():
    while True:
        pass


def complain(message):
    raise InputError(message)


@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        (lambda path: 1 / 0, "ZeroDivisionError"),
        (lambda path: spin(), "Hang"),
        (lambda path: complain("bad"), "does not name the file"),
        (lambda path: complain(f"{path}: a\nb"), "not one line"),
    ],
)
def test_the_fuzzer_finds_faults(fault, finding, tmp_path, monkeypatch):
    def read(path):
        return path.read_bytes() == b"good" or fault(path)

    monkeypatch.setattr(fuzz, "HANG_SECONDS", 0.3)
    monkeypatch.setitem(
        fuzz.PARSERS, "faulty", lambda _: [fuzz.Sample(b"good", "", read, bool, lambda *_: b"")]
    )
    assert finding in next(fuzz.fuzz("faulty", tmp_path))[0]
