"""The readers and the verifier against the public benchmark files."""

import csv
import tracemalloc

import pytest

from rl4co_like.errors import InputError
from rl4co_like.formats import BestKnown, read_instance, read_solution
from rl4co_like.solving import verify

ROUNDING_OF_CONVENTION = {"tsplib-nint": "nearest", "tsplib-ceil": "ceiling"}
# The published routes of these two do not reach the optimum that their files state.
ACTUAL_COSTS = {"B-n57-k7": 1155, "E-n30-k3": 537}
REFUSALS = {
    "tsplib": "'GEO'|'ATT'|'EXPLICIT'|fixed edges",
    "cvrplib": "'EXPLICIT'",
    "atsp": "ATSP",
    "vrptw": "VRPTW",
    "pdptw": "PDPTW",
    "oplib": "orienteering",
    "jssp": "JSSP",
    "fjsp": "FJSP",
    "pfsp": "PFSP",
    "smtwt": "SMTWT",
}


@pytest.fixture(scope="module")
def index(shared):
    with (shared / "instances/best_known.csv").open() as stream:
        return {shared / "instances" / row["file"]: row for row in csv.DictReader(stream)}


def is_supported(row):
    return row["family"] in ("tsplib", "cvrplib") and row["convention"] in ROUNDING_OF_CONVENTION


def test_published_solutions_have_their_listed_cost(shared, index):
    best_known = BestKnown(shared / "instances/best_known.csv")
    costs, expected = {}, {}
    for path, row in index.items():
        if not is_supported(row):
            continue
        instance = read_instance(path)
        assert (instance.name, instance.size) == (row["name"], int(row["size"]))
        assert instance.rounding == ROUNDING_OF_CONVENTION[row["convention"]]
        assert best_known.lookup(path) == int(row["best_known"])
        published = path.with_suffix(".opt.tour" if instance.problem == "tsp" else ".sol")
        if published.exists():
            verdict = verify(instance, read_solution(published, instance).solution)
            costs[instance.name] = verdict.violation or verdict.cost
            expected[instance.name] = ACTUAL_COSTS.get(instance.name, int(row["best_known"]))
    assert costs == expected
    assert len(costs) > 120


@pytest.mark.parametrize("family", REFUSALS)
def test_unsupported_files_are_refused_by_name(index, family):
    paths = [path for path, row in index.items() if row["family"] == family and not is_supported(row)]
    assert paths
    for path in paths:
        with pytest.raises(InputError, match=rf", line \d+: .*({REFUSALS[family]})"):
            read_instance(path)


def test_a_large_file_needs_no_matrix(shared):
    tracemalloc.start()
    try:
        instance = read_instance(shared / "instances/tsplib/d18512.tsp")
        assert verify(instance, list(range(18_512))).feasible
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50e6  # A matrix of single bytes would take 340 MB.
