"""Files with fleets, depots, limits, backhauls, prizes and pairs, on a rectangle whose sides are 3 and 4."""

import math

import pytest

from rl4co_like.errors import InputError
from rl4co_like.problems import VehicleType, Verdict, verify

POINTS = "EDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n1 0 0\n2 3 0\n3 3 4\n4 0 4\n"
CVRP = f"CAPACITY: 10\n{POINTS}DEMAND_SECTION\n1 0\n2 4\n3 4\n4 2\n"
TWO_DEPOTS = CVRP.replace("4 2\n", "4 0\n") + "DEPOT_SECTION\n1\n4\n"
MIXED = CVRP.replace("CAPACITY: 10\n", "") + "CAPACITY_SECTION\n1 4\n2 10\n3 4\n"
BACKHAULS = CVRP.replace("2 4\n", "2 0\n") + "BACKHAUL_SECTION\n1 0\n2 4\n3 0\n4 0\n"
WINDOWS = "TIME_WINDOW_SECTION\n1 0 99\n2 0 99\n3 0 99\n4 0 99\n"
CORDEAU = "2 1 2 2\n0 10\n9 5\n1 3 0 1 4 1 2 1 2\n2 3 4 2 5 1 2 1 2\n3 0 0 0 0 0 0\n4 0 4 0 0 0 0\n"
CORDEAU_WINDOWS = "6 1 1 2\n0 9\n0 9\n1 3 0 1 4 1 2 1 2 0 4\n2 0 0 0 0 0 0 0 50\n3 0 4 0 0 0 0 0 50\n"
LI_LIM = "2 10 1\n0 0 0 0 0 99 0 0 0\n1 3 0 -4 0 99 1 2 0\n2 3 4 4 0 99 1 0 1\n"
PAIRS = (
    "TYPE: PDPTW\nCAPACITY: 10\n" + POINTS.removesuffix("4 0 4\n") + "PICKUP_AND_DELIVERY_SECTION\n"
    "1 0 0 99 0 0 0\n2 -4 0 99 1 3 0\n3 4 0 99 1 0 2\n"
)


@pytest.mark.parametrize(
    ("text", "problem", "solution", "cost", "broken"),
    [
        (CVRP, "cvrp", [[1, 2, 3]], 14, None),
        (CVRP.replace("1 0\n2 4", "1 4\n2 0"), "cvrp", [[0], [2, 3]], 18, None),
        (CVRP + "DISTANCE: 0\nSERVICE_TIME: 5", "cvrp", [[1, 2, 3]], 14, None),
        (CVRP + "DISTANCE: 13", "mtvrp", [[1, 2, 3]], 14, "length 14"),
        (CVRP + "DISTANCE: 16\nSERVICE_TIME: 1", "mtvrp", [[1, 2, 3]], 14, "duration 17"),
        (CVRP + "VEHICLES_MAX_DISTANCE: 14\nSERVICE_TIME: 1", "mtvrp", [[1, 2, 3]], 14, None),
        ("TYPE: OVRP\n" + CVRP, "mtvrp", [[1, 2, 3]], 10, None),
        ("TYPE: VRPB\n" + BACKHAULS, "mtvrp", [[3, 2, 1]], 14, None),
        ("TYPE: VRPB\n" + BACKHAULS, "mtvrp", [[1], [2, 3]], 18, "begins with a pickup"),
        ("TYPE: VRPB\n" + CVRP + "BACKHAUL_SECTION\n2 -1", "mtvrp", [[2, 1, 3]], 18, "after a pickup"),
        ("TYPE: VRPSPD\n" + BACKHAULS, "mtvrp", [[1, 2, 3]], 14, None),
        (TWO_DEPOTS, "mtvrp", [[1], [], [2]], 12, None),
        (TWO_DEPOTS + "VEHICLES_DEPOT_SECTION\n2 1\n1 4", "mtvrp", [[2], [1]], 12, None),
        (MIXED + "VEHICLES_FIXED_COST: 100", "hfvrp", [[], [1, 2], [3]], 220, None),
        (
            MIXED + "VEHICLES_UNIT_DISTANCE_COST_SECTION\n1 1\n2 3\n3 2",
            "hfvrp",
            [[], [3], [1, 2]],
            48,
            "capacity 4",
        ),
        (CVRP + WINDOWS + "PRIZE_SECTION\n1 0\n2 9\n3 1.5\n4 2", "pcvrptw", [[1]], 9.5, None),
        (CORDEAU, "mtvrp", [[0], [1]], 12, None),
        (CORDEAU, "mtvrp", [[1], [0]], 20, "duration 11"),
        (CORDEAU_WINDOWS, "mtvrp", [[0]], 6, None),
        (CORDEAU_WINDOWS, "mtvrp", [[], [0]], 10, "closes at 4"),
        ("0 2 1 1\n0 9\n0 0 0 0 0 0 0\n1 3 4 0 9 1 1 1", "cvrp", [[1]], 10, None),
        (LI_LIM, "pdptw", [[2, 1]], 12, None),
        (PAIRS, "pdptw", [[1, 2]], 12, "before its pickup"),
        ("TYPE: SHPP\n" + POINTS, "shpp", [0, 1, 2, 3], 10, None),
    ],
    ids=lambda value: "" if isinstance(value, str) and "\n" in value else None,
)
def test_each_rule_is_read(read, text, problem, solution, cost, broken):
    verdict = verify(instance := read(f"{text}\n"), solution)
    assert (instance.problem, verdict.cost) == (problem, cost)
    assert verdict.feasible if broken is None else broken in verdict.violation


@pytest.mark.parametrize(
    ("text", "rounding"),
    [
        ("COMMENT: optimum 14\n" + CVRP, "nearest"),
        ("COMMENT: 14.02\n" + CVRP, "exact"),
        ("TYPE: VRPB\n" + BACKHAULS, "nearest"),
        (CVRP + WINDOWS, "truncate1"),
        (TWO_DEPOTS + WINDOWS, "exact"),
        (MIXED, "exact"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_each_type_has_the_rounding_of_its_published_values(read, text, rounding):
    assert read(text).rounding == rounding


@pytest.mark.parametrize(
    ("header", "length"),
    [
        ("EXACT_2D", math.hypot(70, 30)),
        ("EXACT_2D\nSCALE: 10", math.hypot(70, 30)),
        ("FLOOR_2D", 76),
        ("FLOOR_2D\nSCALE: 10", 76.1),
        ("FLOOR_2D\nSCALE: 100", 76.15),
        ("EUC_2D\nSCALE: 100", 76.16),
    ],
)
def test_scaled_lengths_stay_in_the_files_units(read, header, length):
    instance = read(f"EDGE_WEIGHT_TYPE: {header}\nNODE_COORD_SECTION\n1 0 0\n2 70 30")
    assert instance.distances(0, 1) == pytest.approx(length, abs=1e-9)


def test_decimal_degrees_are_not_taken_for_minutes(read):
    text = "EDGE_WEIGHT_TYPE: GEO\nNODE_COORD_SECTION\n1 50.25 7\n2 50.75 7"
    with pytest.raises(InputError, match=r"line 4: .*--coordinates degrees"):
        read(text)
    assert read(text, coordinates="degrees").distances(0, 1) == pytest.approx(6371.0088 * math.radians(0.5))
    with pytest.raises(InputError, match="line 4: latitude 107"):
        read(text.replace("50.75", "107"))


def test_a_missing_road_is_never_feasible(read):
    instance = read("EDGE_WEIGHT_FORMAT: FULL_MATRIX\nEDGE_WEIGHT_SECTION\ninf 9 INF\n0 inf 9\n9 0 inf")
    assert (instance.problem, verify(instance, [0, 1, 2])) == ("atsp", Verdict(27))
    verdict = verify(instance, [0, 2, 1])
    assert "no road from node 0" in verdict.violation and verdict.cost > 27


@pytest.mark.parametrize(("layout", "values"), [("UPPER_ROW", "1 2 3"), ("LOWER_DIAG_ROW", "0 1 0 2 3 0")])
def test_a_triangle_shows_its_size(read, layout, values):
    assert read(f"EDGE_WEIGHT_FORMAT: {layout}\nEDGE_WEIGHT_SECTION\n{values}").size == 3


def test_options_replace_what_vehicles_share_and_nothing_else(read):
    assert read(CORDEAU, capacity=7).fleet == (VehicleType(1, 7, 2), VehicleType(1, 7, 3, max_duration=9))
    for option in ("capacity", "vehicles"):
        with pytest.raises(InputError, match=f"{option} cannot replace"):
            read(MIXED, **{option: 20})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BACKHAULS, "line 13: BACKHAUL_SECTION needs TYPE"),
        ("TYPE: VRPB\n" + CVRP, "BACKHAUL_SECTION is missing"),
        ("TYPE: MDVRP\n" + CVRP, "DEPOT_SECTION is missing"),
        ("TYPE: CCVRP\n" + CVRP, "'CCVRP' is not supported"),
        (CVRP.removesuffix("4 2\n"), "NODE_COORD_SECTION lists 4, but DEMAND_SECTION lists 3"),
        (CVRP + WINDOWS + "SERVICE_TIME: 1\nDISTANCE: 50", "line 19: .*VEHICLES_MAX_DURATION"),
        (CVRP + "PRIZE_SECTION\n1 0\n2 0\n3 1\n4 2", "line 15: .*required customers"),
        (CVRP + "VEHICLES_RELOAD_DEPOT_SECTION\n1 1", "multiple trips"),
        (TWO_DEPOTS + "VEHICLES: 3", "each depot a vehicle"),
        (TWO_DEPOTS + "VEHICLES_DEPOT_SECTION\n1 1\n2 9", "line 18: depot 9"),
        (MIXED + "VEHICLES: 4", "lists 3 of 4 vehicles"),
        (MIXED + "CAPACITY: 4", "not both"),
        (MIXED.replace("2 10", "2 0"), "line 14: CAPACITY must be at least 1"),
        (MIXED.replace("2 10", "7 10"), "line 14: vehicle 7 leaves a gap"),
        ("1" + CORDEAU[1:], "line 1: .*periodic"),
        (CORDEAU.replace("5 1 2 1 2", "5 1 1 2"), "line 5: .*some of the depots"),
        (CORDEAU.removesuffix("4 0 4 0 0 0 0\n"), "line 1: .*6 more lines"),
        (CORDEAU_WINDOWS.replace(" 0 4\n", "\n"), "line 4: .*earliest latest"),
        (LI_LIM.replace("-4", "-3"), "line 4: .*not 4 and -3"),
        (LI_LIM.replace("1 2 0\n", "1 7 0\n"), "line 3: .*name each other"),
        (LI_LIM + "3 1 1 0 0 99 0 0 0", "line 5: node 3 must be in one pair"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_faults_are_named_with_their_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(f"{text}\n")


def test_a_file_may_be_called_by_the_problem_that_it_extends_or_belongs_to(read):
    assert "length 14" in verify(read(CVRP + "DISTANCE: 13", problem="cvrp"), [[1, 2, 3]]).violation
    assert read(CVRP, problem="mtvrp").problem == "mtvrp"
    with pytest.raises(InputError, match="hfvrp"):
        read(MIXED, problem="cvrp")


def test_a_file_from_dos_ends_at_its_mark(read):
    assert read(CORDEAU + "\x1a").size == 4
