"""The `solve` and `check` commands, with a simple rule in the policy's place."""

import argparse
import json

import pytest

from rl4co_like.cli import check, solve
from rl4co_like.errors import InputError
from rl4co_like.solvers.interrupts import until_interrupted
from rl4co_like.solving import pipeline

pytestmark = pytest.mark.usefixtures("construction")

RECTANGLE = [(0, 0), (3, 0), (3, 4), (0, 4)]


@pytest.fixture
def run(capsys):
    """Run a command; return its status, its output (as objects with `--json`) and its error lines."""

    def run(command, *words):
        parser = argparse.ArgumentParser()
        command.add_arguments(parser)
        search = ["--time-limit", "0"] if command is solve else []
        status = command.run(parser.parse_args([*search, *map(str, words)]))
        output, errors = capsys.readouterr()
        if "--json" in words:
            output = [json.loads(line) for line in output.splitlines()]
        return status, output, errors.splitlines()

    return run


def test_json_has_the_promised_keys(run, write_instance, tmp_path):
    (tmp_path / "best.csv").write_text("name,best_known\ntiny,10\n")
    status, [record], errors = run(
        solve, write_instance(RECTANGLE), "--best-known", tmp_path / "best.csv", "--json"
    )
    assert (status, errors) == (0, [])
    assert record.pop("seconds") >= 0
    assert record == {
        "name": "tiny",
        "problem": "tsp",
        "size": 4,
        "feasible": True,
        "cost": 14,
        "policy_cost": 14,
        "best_known": 10,
        "gap": 40,
        "solution": [0, 1, 2, 3],
    }


def test_the_table_shows_both_costs_and_the_name_as_it_is(run, construction, write_instance):
    construction.construct = lambda *_: [0, 2, 1, 3]
    status, output, _ = run(solve, write_instance(RECTANGLE, name="[bold]x"), "--time-limit", 0.05)
    assert status == 0
    assert output.splitlines()[-1].split()[:6] == ["[bold]x", "tsp", "4", "18", "14", "yes"]


def test_check_accepts_what_solve_writes(run, towns, deliveries, tmp_path):
    _, records, _ = run(solve, towns, deliveries, "--out", tmp_path, "--plot", "--round", "exact", "--json")
    for path, suffix, record in zip((towns, deliveries), (".tour", ".sol"), records, strict=True):
        status, [checked], _ = run(check, path, tmp_path / (path.stem + suffix), "--round", "exact", "--json")
        assert (status, checked["feasible"], checked["cost"]) == (0, True, record["cost"])
        assert (tmp_path / f"{path.stem}.png").exists()


def test_one_bad_file_does_not_stop_a_folder(run, write_instance, tmp_path):
    for name in ("set/a.tsp", "set/c.tsp", "set/more/a.tsp"):
        write_instance(RECTANGLE, name=name)
    for name in ("b.tsp", "a.opt.tour", "README.md", ".hidden"):
        (tmp_path / "set" / name).write_text("nonsense")
    (tmp_path / "empty").mkdir()
    status, records, errors = run(
        solve, tmp_path / "empty", tmp_path / "set", "--out", tmp_path / "out", "--json"
    )
    assert (status, [record["name"] for record in records]) == (2, ["a", "c", "a"])
    assert len(errors) == 2
    assert "empty: no instance files" in errors[0]
    assert "b.tsp, line 1" in errors[1]
    assert {file.name for file in (tmp_path / "out").iterdir()} == {"a.tour", "a-2.tour", "c.tour"}


def test_wrong_weights_are_reported_with_the_file(run, construction, towns):
    def refuse(*_):
        raise InputError("these weights are for cvrp")

    construction.construct = refuse
    assert run(solve, towns) == (2, "", [f"rl4co-like: error: {towns}: these weights are for cvrp"])


def test_an_infeasible_solution_gives_status_1_and_no_file(run, construction, write_instance, tmp_path):
    construction.construct = lambda *_: [0, 1, 2]
    status, [record], [error] = run(solve, write_instance(RECTANGLE), "--out", tmp_path / "out", "--json")
    assert (status, record["feasible"]) == (1, False)
    assert "never visited" in error
    assert not (tmp_path / "out").exists()


def test_ctrl_c_ends_one_search_but_stops_several(run, monkeypatch, towns, deliveries):
    def interrupted_search(instance, solution, seconds, seed):
        with until_interrupted():
            raise KeyboardInterrupt
        return solution

    monkeypatch.setattr(pipeline, "improve", interrupted_search)
    assert run(solve, towns, "--time-limit", 1)[0] == 0
    with pytest.raises(KeyboardInterrupt):
        run(solve, towns, deliveries, "--time-limit", 1)


def test_bad_options_stop_everything_at_once(run, towns, deliveries):
    with pytest.raises(InputError, match="unknown rounding"):
        run(solve, towns, deliveries, "--round", "up")
    with pytest.raises(InputError, match="must be a folder"):
        run(solve, towns, "--out", deliveries)


@pytest.mark.parametrize(
    ("text", "expected_status", "ending"),
    [
        ("Route #1: 1 2\nRoute #2: 3\nCost 20", 0, "feasible, cost 20"),
        ("Route #1: 1 2\nRoute #2: 3\nCost 19", 0, "feasible, cost 20, although the file states 19"),
        ("Route #1: 1 2 3", 1, "its load reaches 3 at node 3 (number 4 in the instance file)"),
        ("Route #1: 1 2\nRoute #2: 4", 1, "node 4 does not exist: counting from 0, the last is 3"),
    ],
)
def test_check_says_what_it_found(run, write_instance, tmp_path, text, expected_status, ending):
    path = write_instance(RECTANGLE, demands=[0, 1, 1, 1], capacity=2)
    (tmp_path / "answer").write_text(text)
    status, output, _ = run(check, path, tmp_path / "answer")
    assert status == expected_status
    assert output.endswith(ending + "\n")
    _, [record], _ = run(check, path, tmp_path / "answer", "--json")
    assert record["feasible"] is (status == 0)
    assert ("violation" in record) is (status == 1)
