"""The readers and the verifier against the public benchmark files."""

import csv
import tracemalloc
from functools import cache

import numpy as np
import pytest

from rl4co_like.errors import InputError
from rl4co_like.formats import BestKnown, read_instance, read_instances, read_solution
from rl4co_like.solving import verify

PROBLEM_OF_FAMILY = {"tsplib": "tsp", "cvrplib": "cvrp", "vrptw": "cvrptw", "oplib": "op", "smtwt": "smtwtp"}
PROBLEM_OF_FAMILY["belgium"] = "cvrp"
FAMILIES = {*PROBLEM_OF_FAMILY, "atsp", "jssp", "fjsp", "pfsp"}
# The published routes of these two do not reach the optimum that their files state.
ACTUAL_COSTS = {"B-n57-k7": 1155, "E-n30-k3": 537}


@pytest.fixture(scope="module")
def folder(shared):
    return shared / "instances"


@pytest.fixture(scope="module")
def index(folder):
    """Each row of the table, with its path and its instance. A file's instances are in the rows' order."""
    in_file = cache(lambda path: iter(read_instances(path)))
    with (folder / "best_known.csv").open() as stream:
        rows = [(row, folder / row["file"]) for row in csv.DictReader(stream) if row["family"] in FAMILIES]
    return [(row, path, next(in_file(path))) for row, path in rows]


def test_every_instance_is_recognised_and_finds_its_value(folder, index):
    best_known = BestKnown(folder / "best_known.csv")
    for row, path, instance in index:
        assert instance.problem == PROBLEM_OF_FAMILY.get(row["family"], row["family"])
        # The table adds the folder to the names of Hurink's files.
        assert row["name"] in (instance.name, f"{instance.name}_{path.parent.name}")
        machines = f"x{instance.num_machines}" if "x" in row["size"] else ""
        assert f"{instance.size}{machines}" == row["size"]
        listed = float(row["best_known"])
        assert best_known.lookup(path, instance) == (45214 if instance.name == "linhp318" else listed)
        assert best_known.lookup(f"{path}#{instance.name}") == listed
    assert len(index) > 700


def test_a_copy_elsewhere_finds_its_own_value_or_none(folder):
    best_known = BestKnown(folder / "best_known.csv")
    flexible = read_instance(folder / "fjsp/hurink/rdata/ft06.txt")
    assert best_known.lookup("mine/rdata/ft06.txt", flexible) == 47
    assert best_known.lookup("mine/ft06.txt", flexible) is None
    assert best_known.lookup("mine/flow.txt", read_instance(folder / "pfsp/tai20_5.txt#2")) == 1359


def test_published_solutions_have_their_listed_cost(folder, index):
    costs, expected, checked = {}, {}, set()
    for row, path, instance in index:
        published = path.with_suffix(".opt.tour" if instance.problem == "tsp" else ".sol")
        if published.exists():
            verdict = verify(instance, read_solution(published, instance).solution)
            costs[path] = verdict.violation or verdict.cost
            expected[path] = ACTUAL_COSTS.get(instance.name, float(row["best_known"]))
            checked.add(published)
    assert costs == expected
    solutions = {*folder.rglob("*.sol"), *folder.rglob("*.tour")}
    assert checked == {path for path in solutions if path.relative_to(folder).parts[0] in FAMILIES}


def test_orienteering_tours_have_their_stated_length(index):
    for _, path, instance in index:
        if instance.problem == "op":
            tour = read_solution(path.with_suffix(".sol"), instance).solution
            length = instance.distances(tour, np.roll(tour, 1)).sum()
            assert f"ROUTE_COST : {length:.0f}\n" in path.with_suffix(".sol").read_text()


def test_both_time_window_formats_give_one_instance(folder):
    solomon, vrplib = (read_instance(folder / f"vrptw/RC208.{suffix}") for suffix in ("txt", "vrp"))
    for field in (
        "coordinates",
        "demands",
        "capacity",
        "vehicles",
        "time_windows",
        "service_times",
        "rounding",
    ):
        assert np.array_equal(getattr(solomon, field), getattr(vrplib, field))


def test_a_flow_shop_has_a_row_for_each_machine(folder):
    assert read_instance(folder / "pfsp/tai20_5.txt#ta001").durations[0].tolist() == [54, 79, 16, 66, 58]


def test_tardiness_is_zero_by_due_date_exactly_where_the_optimum_is(index):
    for row, _, instance in index:
        if instance.problem == "smtwtp":
            cost, best = verify(instance, np.argsort(instance.due_dates)).cost, int(row["best_known"])
            assert cost >= best and (cost == 0) == (best == 0)


def test_no_job_is_longer_than_the_best_makespan(index):
    for row, _, instance in index:
        if instance.problem in ("jssp", "fjsp"):
            shortest = [np.where(job < 0, np.inf, job).min(axis=1).sum() for job in instance.jobs()]
            assert max(*shortest, sum(shortest) / instance.num_machines) <= int(row["best_known"])


def test_a_large_file_needs_no_matrix(folder):
    tracemalloc.start()
    try:
        instance = read_instance(folder / "tsplib/d18512.tsp")
        assert verify(instance, list(range(18_512))).feasible
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50e6  # A matrix of single bytes would take 340 MB.
    with pytest.raises(InputError, match="at most 10,000 nodes"):
        instance.matrix()
