"""Weight types, matrices, fixed edges, time windows and scores."""

import math

import numpy as np
import pytest

from rl4co_like.errors import InputError
from rl4co_like.formats import RoutingInstance
from rl4co_like.solving import Verdict, verify


def points(weight_type, *rows, more=""):
    nodes = "".join(f"{number} {row}\n" for number, row in enumerate(rows, start=1))
    return f"DIMENSION: {len(rows)}\nEDGE_WEIGHT_TYPE: {weight_type}\nNODE_COORD_SECTION\n{nodes}{more}"


def matrix(layout, values, kind="TSP", size=4):
    head = f"TYPE: {kind}\nDIMENSION: {size}\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: {layout}\n"
    return f"{head}EDGE_WEIGHT_SECTION\n{values}\n"


@pytest.mark.parametrize(
    ("weight_type", "first", "second", "distance"),
    [
        ("GEO", "16.47 96.10", "16.47 94.44", 153),
        ("GEO", "16.47 96.10", "16.47 96.10", 1),
        ("GEOM", "0 0", "0 1.5", 166_986),
        ("FLOOR_3D", "0 0 0", "2 3 6.9", 7),
        ("ATT", "0 0", "10 0", 4),
        ("EUC_3D", "0 0 0", "2 3 6.2", 7),
        ("MAN_2D", "0 0", "-1.3 2.3", 4),
        ("MAN_3D", "0 0 0", "1 2 -4", 7),
        ("MAX_2D", "0 0", "-2.5 1", 3),
        ("MAX_3D", "0 0 0", "1 2 -4.4", 4),
        ("CEIL_2D", "0 0", "1 1", 2),
    ],
)
def test_weight_types(read, weight_type, first, second, distance):
    instance = read(points(weight_type, first, second))
    assert instance.matrix().tolist() == [[0, distance], [distance, 0]]
    assert instance.points().shape == (2, 2)
    assert instance.is_plane == (weight_type == "CEIL_2D")


LAYOUTS = {
    "FULL_MATRIX": "9 1 2 4 1 9\n3 5 2 3 9 6 4\n\n5 6 9",
    "LOWER_ROW": "1 2\n3 4 5\n6",
    "UPPER_COL": "1 2 3 4 5 6",
    "UPPER_ROW": "1 2 4 3 5 6",
    "LOWER_COL": "1 2 4 3 5 6",
    "LOWER_DIAG_ROW": "0 1 0 2 3 0 4 5 6 0",
    "UPPER_DIAG_COL": "0 1 0 2 3 0 4 5 6 0",
    "UPPER_DIAG_ROW": "0 1 2 4 0 3 5 0 6 0",
    "LOWER_DIAG_COL": "0 1 2 4 0 3 5 0 6 0",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_matrix_layouts(read, layout):
    instance = read(matrix(layout, LAYOUTS[layout]))
    assert instance.matrix().tolist() == [[0, 1, 2, 4], [1, 0, 3, 5], [2, 3, 0, 6], [4, 5, 6, 0]]
    assert instance.points() is None


@pytest.mark.parametrize("diagonal", ["0", "-1", "9999999", "1e30", "inf", "Infinity"])
def test_an_asymmetric_matrix_with_any_diagonal(read, diagonal):
    instance = read(matrix("FULL_MATRIX", "D 1 5 6 D 2 3 7 D".replace("D", diagonal), "ATSP", size=3))
    assert (verify(instance, [0, 1, 2]), verify(instance, [0, 2, 1])) == (Verdict(6), Verdict(18))


def test_a_matrix_with_fractions_and_display_data(read):
    text = matrix("UPPER_ROW", "2.25", size=2) + "DISPLAY_DATA_SECTION\n2 8 9\n1 6 7"
    assert read(text).points().tolist() == [[6, 7], [8, 9]]
    assert (verify(read(text), [0, 1]).cost, verify(read(text, rounding="ceiling"), [0, 1]).cost) == (4.5, 6)


def test_a_matrix_with_loads_and_a_depot_that_is_not_first(read):
    loads = "CAPACITY: 5\nDEMAND_SECTION\n3 0\n1 5\n2 5\nDEPOT_SECTION\n3\n-1"
    instance = read(matrix("LOWER_ROW", "1 2 3", "CVRP", size=3) + loads)
    assert verify(instance, [[0], [1]]) == Verdict(10)


def test_truncation_agrees_with_integer_arithmetic():
    generator = np.random.default_rng(0)
    places = generator.integers(0, 10 ** generator.integers(1, 7, (3000, 1)), (3000, 2))
    places[0] = 0
    lengths = RoutingInstance("x", "tsp", places, "truncate1").distances(0, np.arange(3000))
    assert lengths.tolist() == [math.isqrt(100 * (x * x + y * y)) / 10 for x, y in places.tolist()]
    assert RoutingInstance("x", "tsp", [[0.1, 0], [0.3, 0]], "truncate1").distances(0, 1) == 0.2


@pytest.mark.parametrize("centre", [(0, 0), (60, 180), (-88, 20)])
def test_a_region_keeps_its_distances_on_the_flat_map(centre):
    places = centre + np.random.default_rng(0).uniform(-1, 1, (20, 2))
    places[:, 1] = (places[:, 1] + 180) % 360 - 180
    globe = RoutingInstance("x", "tsp", places, metric="great_circle")
    assert RoutingInstance("x", "tsp", globe.points()).matrix() == pytest.approx(globe.matrix(), rel=1e-3)


SQUARE = ("0 0", "3 0", "3 4", "0 4")
SOLOMON = """\
tiny

VEHICLE
NUMBER CAPACITY
2 10

CUSTOMER
CUST NO. XCOORD. YCOORD. DEMAND READY TIME DUE DATE SERVICE TIME
0 0 0 0 0 30 0
1 1 1 4 5 9 2
2 3 4 7 0 20 2
"""
WINDOWS = points(
    "EUC_2D",
    *("0 0", "1 1", "3 4"),
    more="VEHICLES: 2\nCAPACITY: 10\nSERVICE_TIME: 2\nDEMAND_SECTION\n1 0\n2 4\n3 7\n"
    "TIME_WINDOW_SECTION\n1 0 30\n3 0 20\n2 5 9\nDEPOT_SECTION\n1\n-1\n",
)
SCORES = "COST_LIMIT: 12\nNODE_SCORE_SECTION\n1 1\n2 2\n3 4\n4 8\nDEPOT_SECTION\n1\n-1"


@pytest.mark.parametrize(
    "text", [SOLOMON, WINDOWS, WINDOWS.replace("SERVICE_TIME: 2", "SERVICE_TIME_SECTION\n1 0\n2 2\n3 2")]
)
def test_time_windows(read, text):
    instance = read(text)
    assert (instance.problem, instance.vehicles, instance.service_times.tolist()) == ("cvrptw", 2, [0, 2, 2])
    assert instance.time_windows.tolist() == [[0, 30], [5, 9], [0, 20]]
    assert verify(instance, [[1], [2]]) == Verdict(12.8)
    assert verify(read(text, rounding="nearest", capacity=11, vehicles=1), [[1, 2]]) == Verdict(10)


def test_scores_and_fixed_edges(read):
    assert verify(read(points("EUC_2D", *SQUARE, more=SCORES)), [0, 2, 3]) == Verdict(13)
    instance = read(points("EUC_2D", *SQUARE, more="FIXED_EDGES_SECTION\n1 3\n-1"))
    assert instance.fixed_edges.tolist() == [[0, 2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (matrix("LOWER_ROW", "1 2 3 4 5"), "line 5: LOWER_ROW with DIMENSION 4 takes 6 weights, .* has 5"),
        (matrix("LOWER_ROW", "1 2 3\n4 -5 6"), "line 7: a weight must be from 0"),
        (matrix("LOWER_ROW", "1 2 3\n4 nan 6"), "line 7: a weight must be a finite number"),
        (matrix("LOWER_ROW", "1", size=10_001), "at most 10,000 nodes"),
        (matrix("FUNCTION", "1"), "line 4: EXPLICIT weights need one of the formats"),
        (matrix("FULL_MATRIX", "0 1\n2 0", size=2), "line 6: .* 1 one way and 2 the other, .* TYPE ATSP"),
        (
            points("EUC_2D", *SQUARE, more="EDGE_WEIGHT_SECTION\n1"),
            "line 8: .* needs EDGE_WEIGHT_TYPE EXPLICIT",
        ),
        (points("EUC_3D", *SQUARE), "line 4: expected 'node x y z'"),
        (points("EUC_2D", *SQUARE, more="FIXED_EDGES_SECTION\n1 2 3"), "line 8: .* pairs of nodes"),
        (points("EUC_2D", *SQUARE, more="FIXED_EDGES_SECTION\n1 5"), "line 9: node 5 is not one of"),
        (points("EUC_2D", *SQUARE, more="FIXED_EDGES_SECTION\n1 2 1 3 1 4"), "node 1 has more fixed edges"),
        (points("EUC_2D", *SQUARE, more="FIXED_EDGES_SECTION\n1 2 2 3 3 1"), "node 3 is on a cycle"),
        (
            SOLOMON.replace("0 20 2", "0 4.9 2"),
            "line 11: node 2 .*closes before a vehicle can arrive",
        ),
        (SOLOMON.replace("0 30 0", "0 11 0"), "line 11: node 2 .*no time to return"),
        (SOLOMON.replace("5 9", "9 5"), "line 10: node 1 .* closes before it opens"),
        (SOLOMON.replace("4 7", "4 11"), "line 11: node 2 has demand 11, above the capacity 10"),
        (SOLOMON.replace("2 10", "1 10"), "more than a fleet of 1"),
        (SOLOMON.replace("0 20 2", "0 20"), "line 11: expected 'node x y demand"),
        (SOLOMON.replace("DEMAND READY TIME", "READY TIME DEMAND"), "line 8: expected Solomon's heading"),
        (SOLOMON[: SOLOMON.index("0 0 0")], "ends before its first node"),
        (WINDOWS.replace("3 0 20", "3 0 4"), "line 16: node 3 .*closes before a vehicle can arrive"),
        (WINDOWS + "RELEASE_TIME_SECTION\n1 0", "release times .* are not supported"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_faults_are_named_with_their_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"capacity": 5}, "capacity applies to .*, but this is a tsp file"),
        ({"capacity": float("nan")}, "capacity must be a finite number above 0"),
        ({"speed": 0}, "speed must be"),
        ({"vehicles": 1.5}, "vehicles must be a whole number"),
        ({"problem": "jssp"}, "this is a tsp file"),
    ],
)
def test_options_are_never_ignored(read, options, message):
    with pytest.raises(InputError, match=message):
        read(points("EUC_2D", *SQUARE), **options)
