import pytest
from hypothesis import given, strategies as st

from rl4co_like.errors import InputError
from rl4co_like.formats import FlowShopInstance, RoutingInstance, SolutionFile, read_solution, write_solution
from rl4co_like.problems import VehicleType, verify

SQUARE = [[0, 0], [0, 1], [1, 1], [1, 0]]
TSP = RoutingInstance("square", "tsp", SQUARE)
CVRP = RoutingInstance("square", "cvrp", SQUARE, demands=[0, 1, 1, 1], capacity=2)
DEPOTS = RoutingInstance("square", "mtvrp", SQUARE, fleet=[VehicleType(2, depot=2), VehicleType(2, depot=3)])


def read(folder, text, instance):
    (folder / "answer").write_text(text)
    return read_solution(folder / "answer", instance)


def test_a_tour_is_written_with_the_instances_numbers(tmp_path):
    write_solution(tmp_path / "answer", TSP, [0, 3, 2, 1], 4)
    assert (tmp_path / "answer").read_text().endswith("DIMENSION : 4\nTOUR_SECTION\n1\n4\n3\n2\n-1\nEOF\n")


def test_routes_are_written_as_cvrplib_does(tmp_path):
    write_solution(tmp_path / "answer", CVRP, [[2, 1], [3]], 5)
    assert (tmp_path / "answer").read_text() == "Route #1: 2 1\nRoute #2: 3\nCost 5\n"


@pytest.mark.parametrize("rows", ["1 4\n3 2 -1\nEOF", "1\n4\n3\n2\n-1\n-1\n", "1 4 3 2"])
def test_tours_may_wrap_anywhere(tmp_path, rows):
    assert read(tmp_path, f"TOUR_SECTION\n{rows}", TSP).solution == [0, 3, 2, 1]


def test_tours_follow_the_instances_numbering(tmp_path):
    shuffled = RoutingInstance("square", "tsp", SQUARE, identifiers=[3, 0, 1, 2])
    assert read(tmp_path, "TOUR_SECTION\n0 1 2 3 4", shuffled).solution == [1, 2, 3, 0, 4]


@pytest.mark.parametrize(
    "text", ["0 3 2 1 0", "1 4 3 2 1", "4\n0 3 2 1 0", "[0,3,2,1,0]", "TOUR_SECTION\n1 4 3 2 1 -1"]
)
def test_a_tour_may_write_out_its_return(tmp_path, text):
    assert read(tmp_path, text, TSP).solution == [0, 3, 2, 1]


@pytest.mark.parametrize(
    "text",
    [
        "Route #1: 0 2 1 0\nRoute #2: 0 3 0",
        "Route #1: 2 1 0\nRoute #2: 3 0",
        "Route #1: 1 3 2 1\nRoute #2: 1 4 1",
        "0 2 1 0\n0 3 0",
        "1\n3\n2\n1\n4\n1",
        "[[0, 2, 1, 0], [0, 3, 0]]",
    ],
)
def test_routes_may_write_out_their_depot(tmp_path, text):
    assert read(tmp_path, text, CVRP).solution == [[2, 1], [3]]


@pytest.mark.parametrize(
    "text",
    [
        "Route #1:\nRoute #2: 1\nRoute #3: 0\nRoute #4:",
        "Route #3: 3 0 3\nRoute #2: 2 1 2",
        '{"solution": [[0], [1]], "vehicles": [2, 1]}',
        "[[], [1], [0]]",
        "4.0\n1 2 2.0 0 0 2 0\n2 1 2.0 0 0(0.0) 1(1.0) 0(2.0)",
    ],
)
def test_each_route_stays_with_its_vehicle(tmp_path, text):
    assert read(tmp_path, text, DEPOTS).solution == [[], [1], [0]]


def test_a_route_is_not_taken_from_another_depot_or_vehicle(tmp_path):
    assert "is the depot" in verify(DEPOTS, read(tmp_path, "Route #1: 3 0 1 3", DEPOTS).solution).violation
    assert "no vehicle" in verify(DEPOTS, read(tmp_path, "Route #999999: 0 1", DEPOTS).solution).violation


def test_routes_in_other_spellings(tmp_path):
    text = "route 1 : 2 1\r\nROUTE #2:\t3\r\nCost: 5.5\r\nTime 0.2\r\n"
    assert read(tmp_path, text, CVRP) == SolutionFile([[2, 1], [3]], 5.5)


@pytest.mark.parametrize(
    ("instance", "text", "message"),
    [
        (TSP, "Route #1: 1 2 3", "line 1: a tsp solution must be a TSPLIB tour"),
        (TSP, "TYPE : TOUR", "TOUR_SECTION is missing"),
        (TSP, "TOUR_SECTION\n1 2 -1\n3 4 -1", "line 2: more numbers follow"),
        (TSP, "TOUR_SECTION\n1 2.5", "line 2: a node must be a whole number"),
        (CVRP, "Route #1: 1 two", "line 1: a customer must be"),
        (CVRP, "Route #1: 1 2\n3", "line 2: expected 'Route #1"),
        (CVRP, "Route #1: 1 2\nRoute #2 3", "line 2: expected 'Route #1"),
        (DEPOTS, "Route #1: 0\nRoute #1: 1", "line 2: each route needs a vehicle of its own"),
        (DEPOTS, '{"solution": [[0], [1]], "vehicles": [0]}', "a whole number for each route"),
        (DEPOTS, "4\n1 3 2 0 1 2", "line 2: .* one of the fleet's vehicles"),
        (CVRP, "1\n2\n3", "line 1: expected 'Route #1"),
        (CVRP, "Nothing found", "must have lines of the form"),
    ],
)
def test_malformed_solutions(tmp_path, instance, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, instance)


@given(st.permutations(range(4)), st.permutations(range(4)), st.integers(0, 1))
def test_solutions_survive_a_round_trip(tmp_path_factory, order, numbers, first):
    path = tmp_path_factory.getbasetemp() / "round-trip"
    identifiers = [number + first for number in numbers]
    tsp = RoutingInstance("x", "tsp", SQUARE, identifiers=identifiers)
    cvrp = RoutingInstance("x", "cvrp", SQUARE, "exact", [0] * 4, 1, order[0], identifiers)
    for instance, solution in [(tsp, order), (cvrp, [order[1:3], order[3:]])]:
        write_solution(path, instance, solution, 1)
        assert read_solution(path, instance).solution == solution


@pytest.mark.parametrize(
    "text", ["1 4 3 2", "0\n3\n2\n1", "4\n0 3 2 1", "[0, 3, 2, 1]", '{"solution": [0,3,2,1]}']
)
def test_tours_as_other_solvers_write_them(tmp_path, text):
    assert read(tmp_path, text, TSP).solution == [0, 3, 2, 1]


@pytest.mark.parametrize(
    ("text", "solution"),
    [("2 1", [1, 0]), ("1\n0", [1, 0]), ("0 1 1 5\n0 0 1 1", [[[0, 1], [1, 5]], [[0, 0], [1, 1]]])],
)
def test_orders_and_schedules_in_plain_text(tmp_path, text, solution):
    assert read(tmp_path, text, FlowShopInstance("x", [[3, 2], [1, 4]])).solution == solution


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[0,\n1", "line 2: not valid JSON"),
        ("[NaN]", "must be a finite number"),
        ('{"tour": [0]}', "a list under 'solution'"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=["cut short", "nan", "no solution", "deep"],
)
def test_malformed_json(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, TSP)


@pytest.mark.parametrize("text", ["0,2,1,0", "0 -> 2 -> 1 -> 0", "1-3-2-1", "1 3 2 -1"])
def test_a_tour_as_people_type_it(write, text):
    instance = RoutingInstance("three", "tsp", [[0, 0], [3, 0], [3, 4]])
    assert read_solution(write(text), instance).solution == [0, 2, 1]


@pytest.mark.parametrize(
    "text", ["[0, 2, 0, 1, 0]", "0, 2, 0, 1, 0", "Route 1: 0 -> 2 -> 0\nRoute 2: 0 -> 1 -> 0"]
)
def test_routes_as_people_type_them(write, text):
    instance = RoutingInstance("three", "cvrp", [[0, 0], [3, 0], [3, 4]], demands=[0, 1, 1], capacity=1)
    assert read_solution(write(text), instance).solution == [[2], [1]]


def test_names_in_routes_may_be_spaced_and_composed_in_any_way(read, write):
    instance = read("name,x,y\nMain depot,0,0\nCaf\xe9,3,4")
    routes = write("route,name\n1,Main\xa0depot\n1,Cafe\u0301", "routes.csv")
    assert read_solution(routes, instance).solution == [0, 1]


def test_a_closing_mark_alone_is_an_empty_tour(write):
    assert read_solution(write("-1"), RoutingInstance("two", "tsp", [[0, 0], [3, 0]])).solution == []
