"""What `eval` refuses before it loads a policy."""

import numpy as np
import pytest


@pytest.mark.parametrize("cost", [0, np.inf, np.nan])
def test_a_reference_cost_that_gives_no_gap_is_refused(command, cost):
    np.savez("d.npz", locs=np.random.default_rng(0).random((2, 5, 2)), reference_cost=[1.0, cost])
    status, out, error = command("eval d.npz --problem tsp --json")
    assert (status, out) == (2, "") and "reference_cost" in error


@pytest.mark.parametrize("path", ["./mine.py", "mine.py", "problems/mine"])
def test_imports_takes_names_and_no_paths(command, path):
    status, _, error = command(f"eval d.npz --problem tsp --imports {path}")
    assert status == 2 and "no module's name" in error
