"""The process that compiles a search while torch is imported."""

import gc
import sys

import pytest

from rl4co_like.formats import read_instances
from rl4co_like.solving import cold_start

EXAMPLE = "data/examples/deliveries41.vrp"


@pytest.fixture
def searches(tmp_path, monkeypatch):
    """A fresh install on two cores, whose second process notes its search in this file."""
    noted = tmp_path / "searches.txt"
    noting = f"search = lambda instance, seconds: open({str(noted)!r}, 'w').write(instance.name)"
    script = cold_start._COMPILE.replace("from rl4co_like.solvers import search", noting)
    monkeypatch.setattr(cold_start, "_COMPILE", script)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    return noted


@pytest.fixture(scope="module")
def instance(pytestconfig):
    return read_instances(pytestconfig.rootpath / EXAMPLE)[0]


def test_the_search_runs_elsewhere_until_something_is_compiled(instance, searches):
    thresholds = gc.get_threshold()
    with cold_start.loading_torch(instance):
        assert gc.get_threshold() != thresholds
    assert (searches.read_text(), gc.get_threshold()) == (instance.name, thresholds)

    searches.unlink()
    (cache := searches.with_name("cache")).mkdir()
    (cache / "search.nbi").touch()
    with cold_start.loading_torch(instance):
        pass
    assert not searches.exists()


def test_an_interrupt_does_not_wait_for_the_compiler(instance, searches, monkeypatch):
    monkeypatch.setattr(cold_start, "_COMPILE", f"import time; time.sleep(20)\n{cold_start._COMPILE}")
    with pytest.raises(KeyboardInterrupt), cold_start.loading_torch(instance):
        raise KeyboardInterrupt
    assert not searches.exists()
