import pytest

from rl4co_like.errors import InputError
from rl4co_like.formats import BestKnown, RoutingInstance, percent_gap, read_instance


def table(folder, text):
    (folder / "best.csv").write_text(text, encoding="utf-8")
    return BestKnown(folder / "best.csv")


@pytest.mark.parametrize(
    "text",
    [
        "name,best_known\ntowns,12.5\nother,\n",
        '\ufeffOur results;\n;\nBest Known;Name\n"12.5"; Towns\n;\n',
        "name\tbest_known\ntowns.tsp\t12.5\n",
    ],
)
def test_lookup_by_file_name(tmp_path, text):
    costs = table(tmp_path, text)
    assert costs.lookup("somewhere/towns.tsp.gz") == 12.5
    assert costs.lookup("other.tsp") is None


def test_the_file_column_tells_equal_names_apart(tmp_path):
    costs = table(tmp_path, "name,file,best_known\nx,a/x.tsp,1\nx,b/x.tsp,2\n")
    assert costs.lookup("data/b/x.tsp") == 2
    with pytest.raises(InputError, match="line 3: x has another best_known on line 2"):
        costs.lookup("c/x.tsp")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,cost\nx,1\n", "line 1: expected a header"),
        ("name,best_known\nx,7,542\n", "line 2: 3 values"),
        ("name;best_known\nx;7.542\n", "line 2: '7.542' is ambiguous"),
    ],
)
def test_bad_tables(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        table(tmp_path, text)


def test_a_namesake_of_another_kind_is_not_taken(tmp_path):
    costs = table(tmp_path, "name,family,size,convention,best_known\nx,tsplib,3,tsplib-nint,4\n")
    points = [[0, 0], [1, 1], [2, 0]]
    assert costs.lookup("x", RoutingInstance("x", "tsp", points, "nearest")) == 4
    assert costs.lookup("x", RoutingInstance("x", "atsp", points, "nearest")) is None
    assert costs.lookup("x", RoutingInstance("x", "tsp", points * 2, "nearest")) is None
    assert costs.lookup("x", RoutingInstance("x", "tsp", points, "exact")) is None


def test_a_gap_is_positive_where_the_solution_is_worse():
    assert percent_gap(110, 100) == percent_gap(90, 100, maximise=True) == 10
    assert percent_gap(110, 100, maximise=True) == -10
    assert (percent_gap(0, 0), percent_gap(3, 0)) == (0, None)


VRPTW = """TYPE : VRPTW\nDIMENSION : 2\nEDGE_WEIGHT_TYPE : EUC_2D\nCAPACITY : 10\nVEHICLES : 2
NODE_COORD_SECTION\n1 0 0\n2 30 41\nDEMAND_SECTION\n1 0\n2 4\nDEPOT_SECTION\n1\n-1
TIME_WINDOW_SECTION\n1 0 999\n2 0 999"""
CVRP = VRPTW.partition("\nTIME")[0].replace("VRPTW", "CVRP").replace("VEHICLES : 2", "")
MATRIX = "TYPE : ATSP\nDIMENSION : 2\nEDGE_WEIGHT_TYPE : EXPLICIT\nEDGE_WEIGHT_FORMAT : FULL_MATRIX\n"
MATRIX += "EDGE_WEIGHT_SECTION\n0 4\n5 0"
STOPS = "x,y,demand\n0,0,0\n3,4,1"


@pytest.mark.filterwarnings("ignore:.*no gap")
@pytest.mark.parametrize(
    ("text", "convention", "options", "holds"),
    [
        (VRPTW, "", {"capacity": 10, "vehicles": 2, "speed": 1, "rounding": "truncate1"}, True),
        (VRPTW, "", {"problem": "cvrptw"}, True),
        (VRPTW, "", {"problem": "mtvrp"}, True),
        (VRPTW, "", {"capacity": 11}, False),
        (VRPTW, "", {"vehicles": 1}, False),
        (VRPTW, "", {"speed": 2}, False),
        (VRPTW, "", {"rounding": "exact"}, False),
        (VRPTW, "exact", {"rounding": "exact"}, True),
        (VRPTW, "exact", {"rounding": "exact", "capacity": 11}, False),
        (VRPTW, "exact", {}, False),
        (CVRP, "", {"vehicles": 1}, True),  # As the name says.
        (CVRP, "", {"vehicles": 3}, False),
        (MATRIX, "", {"rounding": "exact"}, True),
        (STOPS, "", {"capacity": 5}, True),  # The file has none of its own.
        (STOPS, "", {"capacity": 5, "rounding": "ceiling"}, False),
    ],
)
def test_a_value_holds_unless_options_change_the_instance(tmp_path, text, convention, options, holds):
    (path := tmp_path / "A-n2-k1").write_text(text)
    costs = table(tmp_path, f"name,convention,best_known\nA-n2-k1,{convention},7\n")
    assert costs.lookup(path, read_instance(path, **options), **options) == (7 if holds else None)


@pytest.mark.parametrize(("proven", "possible", "impossible"), [("false", 95, 85), ("true", 100, 99)])
def test_a_result_that_is_too_good_is_a_mismatch(tmp_path, proven, possible, impossible):
    costs = table(tmp_path, f"name,proven_optimal,best_known\nx,{proven},100\n")
    instance = RoutingInstance("x", "tsp", [[0, 0], [1, 1]])
    assert costs.lookup("x", instance, cost=possible) == costs.lookup("x", instance, cost=500) == 100
    with pytest.warns(UserWarning, match="x: no gap"):
        assert costs.lookup("x", instance, cost=impossible) is None
