"""Kool's pickled lists, and text lines with their tours."""

import json
import os
import pickle

import numpy as np
import pytest
import torch

from rl4co_like.cli import main
from rl4co_like.envs import get_env
from rl4co_like.errors import InputError

DEPOT, LOCS = [0.5, 0.5], [[0.1, 0.1], [0.9, 0.25], [0.75, 0.9]]
AMOUNTS = [0.25, 0.5, 1.0]
INSTANCES = {
    "tsp": (LOCS, {"locs": LOCS}),
    "cvrp": ((DEPOT, LOCS, [4, 6, 5], 10.0), {"depot": DEPOT, "locs": LOCS, "demand": [0.4, 0.6, 0.5]}),
    "op": (([DEPOT], LOCS, AMOUNTS, 2.0), {"depot": DEPOT, "prize": AMOUNTS, "max_length": 2.0}),
    "pctsp": (
        (DEPOT, LOCS, AMOUNTS, [1, 1, 1], AMOUNTS[::-1]),
        {"penalty": AMOUNTS, "deterministic_prize": [1, 1, 1], "stochastic_prize": AMOUNTS[::-1]},
    ),
}
LINES = "0 0 0.3 0 0.3 0.4 0 0.4 output 1 2 3 4 1 \r\n0 0 0.3 0 0.3 0.4 0 0.4 output 0 2 1 3\r\n"


@pytest.mark.parametrize("protocol", [0, 3, 5])
@pytest.mark.parametrize("problem", INSTANCES)
def test_pickled_lists_load(problem, protocol, tmp_path):
    instance, expected = INSTANCES[problem]
    (path := tmp_path / "set.pkl").write_bytes(pickle.dumps([instance] * 2, protocol))
    loaded = (env := get_env(problem)).load_data(path)
    assert env.reset(loaded).batch_size == (2,)
    for key, value in expected.items():
        assert loaded[key][1].flatten().tolist() == pytest.approx(np.ravel(value).tolist()), key


class Call:
    def __reduce__(self):
        return os.mkdir, ("marker",)


@pytest.mark.parametrize(
    ("content", "problem", "message"),
    [
        (pickle.dumps([Call()]), "tsp", "more than lists"),
        (pickle.dumps([INSTANCES["cvrp"][0]]), "op", "cvrp"),
        (pickle.dumps([INSTANCES["op"][0]]), "cvrp", "op"),
        (pickle.dumps([LOCS, LOCS[:2]]), "tsp", "every instance"),
        (pickle.dumps([[[0, 0]] * 10**4] * 10**4), "tsp", "limit"),
        (pickle.dumps([LOCS])[:-5], "tsp", "not a dataset"),
        (LINES.replace("0 2 1 3", "0 2 2 3").encode(), "tsp", "line 2: the tour"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_are_named_and_nothing_is_run(content, problem, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "set").write_bytes(content)
    with pytest.raises(InputError, match=f"set: .*{message}"):
        get_env(problem).load_data("set")
    assert not (tmp_path / "marker").exists()


def test_the_tours_of_text_lines_are_the_references(tmp_path, capsys):
    (path := tmp_path / "lines.txt").write_bytes(LINES.encode())
    assert torch.allclose(get_env("tsp").load_data(path)["reference_cost"].float(), torch.tensor([1.4, 1.8]))
    assert main(["solve", f"{path}#2", "--no-policy", "--time-limit", "0", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["best_known"] == pytest.approx(1.8)
