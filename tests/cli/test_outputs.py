"""What `solve` and `generate` may replace, and what they say of gaps and rounding."""

import csv
import json
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from rl4co_like.cli.solve.outputs import Outputs
from rl4co_like.problems import RoutingInstance
from rl4co_like.solving import Result, Solver, verify

EXAMPLES = Path(__file__).parents[2] / "data/examples"
QUICK = "--no-policy --time-limit 0"
SQUARE = "x,y\n0,0\n30,0\n30,40\n0,40\n"
TABLE = '"name","problem","size","feasible","cost","policy_cost","start","best_known","gap","policy_gap",'
TABLE += '"seconds","file","violation","start_violation","error"\r\n'


@pytest.fixture(autouse=True)
def square(command):
    Path("set").mkdir()
    Path("set/a.csv").write_text(SQUARE)


@pytest.fixture
def refused(command, monkeypatch):
    """Assert that a line fails before any solving, names the file, and changes none."""

    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    def check(line, name):
        before, solved = files(), []
        with monkeypatch.context() as patch:
            patch.setattr(Solver, "solve", solved.append)
            status, _, error = command(line)
        assert (status, solved, files()) == (2, [], before) and name in error and error.count("\n") == 1

    return check


@pytest.mark.parametrize("force", ["", "--force"])
def test_an_input_is_never_replaced(refused, force):
    shutil.copy(EXAMPLES / "orders10.txt", "y.txt")
    Path("link").symlink_to("y.txt")
    Path("best.csv").write_text(TABLE)
    refused(f"solve y.txt#1 {QUICK} --csv y.txt {force}", "y.txt")
    refused(f"solve link {QUICK} --report ./set/../y.txt {force}", "y.txt")
    refused(f"solve set {QUICK} --csv set/a.csv {force}", "a.csv")
    refused(f"solve y.txt {QUICK} --best-known best.csv --csv best.csv {force}", "best.csv")
    refused(f"solve y.txt --policy link --csv y.txt {force}", "y.txt")
    shutil.copy("set/a.csv", "a.png")
    refused(f"solve a.png {QUICK} --plot {force}", "a.png")


def test_earlier_results_that_give_the_best_known_values_are_an_input(command):
    Path("results.csv").write_text(TABLE)
    assert command(f"solve set {QUICK} --best-known results.csv")[0] == 0
    assert Path("results.csv").read_bytes() == TABLE.encode() and Path("results-2.csv").exists()


@pytest.mark.parametrize(
    ("flags", "name"),
    [("--csv t.csv", "t.csv"), ("--report p.html", "p.html"), ("--plot", "a.png"), ("--out .", "a.tour")],
)
def test_only_our_own_output_is_replaced_unless_forced(command, refused, flags, name):
    line = f"solve set/a.csv {QUICK} {flags}"
    Path(name).write_text("1 3 2 4")  # As a tour, it is feasible and worse.
    refused(line, name)
    assert command(f"{line} --force")[0] == 0 and Path(name).read_bytes() != b"1 3 2 4"
    status, out, _ = command(line)
    assert status == 0 and f"Wrote {name}" in out


def test_a_table_and_a_report_of_the_first_release_are_ours(command):
    Path("t.csv").write_text(TABLE)
    Path("p.html").write_text('<!DOCTYPE html>\n<html lang="en">\n<title>rl4co-like solve</title>\n')
    assert command(f"solve set {QUICK} --csv t.csv --report p.html")[0] == 0


@pytest.mark.parametrize("name", ["tour.tour", "routes.sol", "orienteering.sol", "schedule.json"])
def test_a_solution_of_the_first_release_is_ours(command, name):
    stored = Path(__file__).parents[1] / f"stored/files/solution-{name}"
    example = EXAMPLES / json.loads(stored.with_suffix(".record").read_text())["example"]
    shutil.copy(stored, example.stem + stored.suffix)
    assert command(f"solve {example} {QUICK} --out .")[0] == 0


POOR_SOLUTIONS = {
    "towns60.tsp": lambda instance: list(range(60)),
    "deliveries41.vrp": lambda instance: [[node] for node in range(41) if node != instance.depot],
    "sights15.oplib": lambda instance: [instance.depot],
    "assembly8x4.txt": lambda instance: instance.schedule(list(range(8))),
}


@pytest.mark.parametrize("name", POOR_SOLUTIONS)
def test_a_better_solution_stays(command, monkeypatch, name):
    def solve_poorly(solver, instance):
        solution = POOR_SOLUTIONS[name](instance)
        return replace(solve_well(solver, instance), solution=solution, cost=verify(instance, solution).cost)

    def costs(solve, flags=""):
        """Of the run, and of the file after it."""
        monkeypatch.setattr(Solver, "solve", solve)
        status, out, _ = command(f"solve {EXAMPLES / name} {QUICK} --out out --json {flags}")
        [path] = Path("out").iterdir()
        assert status == 0
        return json.loads(out)["cost"], json.loads(command(f"check {EXAMPLES / name} {path} --json")[1])[
            "cost"
        ]

    solve_well = Solver.solve
    poor, _ = costs(solve_poorly)
    good, kept = costs(solve_well)
    assert kept == good != poor
    assert costs(solve_poorly) == (poor, good)
    assert costs(solve_poorly, "--force") == (poor, poor)


def test_a_solution_with_fewer_routes_stays_where_those_come_first(tmp_path):
    points, pairs = [[0, 0], [1, 0], [2, 0], [-1, 0], [-2, 0]], [[1, 2], [3, 4]]
    instance = RoutingInstance("line", "pdptw", points, pairs=pairs, vehicles_first=True)
    outputs = Outputs([], [], tmp_path, plot=False, force=False)
    path = outputs.reserve(instance)
    kept = [
        outputs.save(path, Result(instance, routes, cost, cost, 0))
        for routes, cost in [([[1, 2], [3, 4]], 8), ([[1, 3, 2, 4]], 12), ([[1, 2], [3, 4]], 8)]
    ]
    assert kept == [None, None, 12]


def test_the_solution_of_a_namesake_stays(command, refused):
    command(f"solve set/a.csv {QUICK} --out out")
    Path("a.csv").write_text(SQUARE + "5,5\n")
    refused(f"solve a.csv {QUICK} --out out", "a.tour")


def test_outputs_that_cannot_be_written_are_found_first(refused):
    for flags in ("--out set/a.csv/x", "--out set/a.csv --plot", "--csv set/a.csv/t", "--report set/a.csv/p"):
        refused(f"solve set {QUICK} {flags}", "a.csv")
    refused(f"solve set/a.csv {QUICK} --report set --force", "set")
    refused(f"solve set/a.csv {QUICK} --csv t --report t", "t")
    Path("a.png").mkdir()
    refused(f"solve set/a.csv {QUICK} --plot", "a.png")


def test_generate_replaces_only_a_dataset_of_ours_without_references(command, refused):
    from rl4co_like.envs import TSPEnv

    line = "generate tsp --size 5 --count 2 --out"
    assert [command(f"{line} own.npz")[0] for _ in range(2)] == [0, 0]
    instances = TSPEnv.load_data("own.npz")
    np.savez("theirs.npz", locs=instances["locs"])
    TSPEnv.save_data(instances.set("reference_cost", instances["locs"].sum((1, 2))), "solved.npz")
    for name in ("set/a.csv", "theirs.npz", "solved.npz"):
        refused(f"{line} {name}", name)
        assert command(f"{line} {name} --force")[0] == 0
        assert Path(name).read_bytes() == Path("own.npz").read_bytes()


@pytest.mark.parametrize("on_ctrl_c", [signal.default_int_handler, signal.SIG_IGN], ids=["heard", "ignored"])
def test_sigterm_ends_a_run_as_ctrl_c_does(command, replace_search, on_ctrl_c):
    Path("set/b.csv").write_text(SQUARE)
    replace_search(lambda *_, **__: signal.raise_signal(signal.SIGTERM))
    handlers = {signal.SIGINT: on_ctrl_c, signal.SIGTERM: lambda *_: pytest.fail("the process would die")}
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        assert command("solve set --no-policy --out out")[0] == 130
        assert {number: signal.getsignal(number) for number in handlers} == handlers
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    assert {path.name for path in Path("out").iterdir()} == {"a.tour", "results.csv"}


def test_every_routing_result_states_its_rounding(command):
    file = EXAMPLES / "towns60.tsp"
    assert "ceiling" in command(f"solve {file} {QUICK} --round ceiling --out . --csv t --report p")[1]
    assert "ceiling" in Path("p").read_text()
    assert next(csv.DictReader(Path("t").read_text().splitlines()))["rounding"] == "ceiling"
    assert "nearest" in command(f"check {file} towns60.tour")[1]
    for line in (f"solve {file} {QUICK}", f"check {file} towns60.tour"):
        assert json.loads(command(f"{line} --json")[1])["rounding"] == "nearest"
    assert "rounding" not in command(f"solve {EXAMPLES}/orders10.txt {QUICK} --json")[1]


@pytest.mark.parametrize(
    ("flags", "value", "has_gap"),
    [("", 100, True), ("--capacity 1000", 100, False), ("--round exact", 100, False), ("", 10**6, False)],
)
def test_a_gap_needs_the_same_instance(command, flags, value, has_gap):
    Path("best.csv").write_text(f"name,best_known\ndeliveries41,{value}\n")
    status, out, error = command(
        f"solve {EXAMPLES}/deliveries41.vrp {QUICK} --best-known best.csv --json {flags}"
    )
    assert status == 0 and ("no gap" not in error) == has_gap
    assert [key in json.loads(out) for key in ("best_known", "gap", "policy_gap")] == [has_gap] * 3
