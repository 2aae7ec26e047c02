"""Files of graphs and of items."""

import pytest

from rl4co_like.errors import InputError
from rl4co_like.formats import read_instance, read_instances

DIMACS = "c a path\np edge 4 3\ne 1 2\ne 2 3\ne 3 4\n"
PATH = [[0, 1], [1, 2], [2, 3]]
ITEMS = "9 4\n7 3\n1 5\n"
OR_LIBRARY = "2\n u1\n 10.0 3 2\n4.5\n3\n5\n u2\n 9 2 1\n1\n2\n"
PISINGER = "knapPI_1_3_9_1\nn 3\nc 8\nz 16\ntime 0.00\n1,9,4,1\n2,7,3,1\n3,1,5,0\n-----\n\n"


@pytest.mark.parametrize(
    "text",
    [
        DIMACS,
        "p edges 4 6\ne 1 2\ne 2 1\ne 2 3\ne 3 2\ne 3 4\ne 4 3\n",
        "p col 4 6\ne 1 2\ne 2 3\ne 3 4\n",
        "p edge 4 4\ne 1 2\ne 2 2\ne 2 3\nc late\ne 3 4\n",
        "p td 4 3\n1 2\n2 3\n3 4\n",
        "4 3\n1 2\n2 3\n3 4\n",
        "4 3\n0 1 1\n1 2 1\n2 3 1\n",
        "% comment\n1 2\n2 3\n3 4\n",
        "# SNAP\n10\t20\n20\t35\n35\t100\n",
        "0,1\n1,2\n2,3\n",
        "0 1 {}\n1 2 {}\n2 3 {}\n",
        "ann bo\nbo cy\ncy di\n",
        "Zoe\u0308 bo\nbo cy\ncy di\nbo Zo\u00eb\n",
        "tail head\n1 2\n2 3\n3 4\n",
        "Source;Target;Type\nAnn Lee;Bo;x\nBo;Cy;x\nCy;Di;x\n",
        ",from,to\n0,1,2\n1,2,3\n2,3,4\n",
    ],
)
@pytest.mark.parametrize("problem", ["graph_coloring", "mis", "max_cut"])
def test_every_layout_gives_the_same_graph(read, text, problem):
    graph = read(text, problem=problem)
    assert (graph.problem, graph.size, graph.edges.tolist()) == (problem, 4, PATH)
    assert problem == "graph_coloring" or set(graph.weights) == {1}


@pytest.mark.parametrize(
    ("name", "text", "problem", "weights"),
    [
        ("a.col", "c has a clique\n" + DIMACS, "graph_coloring", None),
        ("a.txt", DIMACS.replace("edge", "col"), "graph_coloring", None),
        ("a.CLQ", DIMACS.replace("edge", "col"), "mis", [1, 1, 1, 1]),
        ("a.clq", "c the complement of a clique benchmark\n" + DIMACS, "mis", [1, 1, 1, 1]),
        ("a.txt", DIMACS + "n 2 2.5\n", "mis", [1, 2.5, 1, 1]),
        ("a.txt", "p edge 3 3\ne 1 2 -2\ne 2 1 -2\ne 2 3 5\n", "max_cut", [-2, 5]),
        ("G0", "4 3\n1 2 -1\n2 3 0.5\n3 4 1\n", "max_cut", [-1, 0.5, 1]),
        ("a.mc", "0 1 {'weight': -2}\n1 2 {'weight': 3}\n", "max_cut", [-2, 3]),
        ("a.mc", "source;target;weight\na;b;1,5\n", "max_cut", [1.5]),
    ],
)
def test_the_name_and_content_tell_the_problem(write, name, text, problem, weights):
    graph = read_instance(write(text, name))
    assert graph.problem == problem and (weights is None or graph.weights.tolist() == weights)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", DIMACS),
        ("a.clq", "c Hidden Clique Size: 2\n" + DIMACS),
        ("a.col", DIMACS + "n 1 3\n"),
        ("a.edges", "1 2\n2 3\n"),
        ("a.csv", "source,target,weight\n1,2,3\n"),
        ("triangle", "3 3\n1 2 1\n2 3 1\n1 3 1\n"),
        ("ring", "4 4\n1 2\n2 3\n3 4\n4 1\n"),
        ("rolls", "3\n9\n" + ITEMS),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_option(write, name, text):
    with pytest.raises(InputError, match="--problem"):
        read_instance(write(text, name))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("3 8\n" + ITEMS, {}),
        ("3 8\n" + ITEMS + "1 1 0\n", {}),
        ("3 99\n" + ITEMS + "0 0 0\n", {"capacity": 8}),
        ("\n3\n8\n\n" + ITEMS, {"problem": "knapsack"}),
        ("3\n1 9 4\n2 7 3\n3 1 5\n8\n", {}),
        (PISINGER, {}),
        ("Item,Weight (kg),Value\na,4,9\nb,3,7\nc,5,1\n", {"capacity": 8}),
        (
            "profit;kg;capacity;shelf\n9;4,0;8;1\n7;3;;1\n1;5;;2\n",
            {"columns": {"kg": "weight", "shelf": "ignore"}},
        ),
    ],
)
def test_every_layout_gives_the_same_knapsack(read, text, options):
    items = read(text, **options)
    assert (items.values.tolist(), items.weights.tolist(), items.capacity) == ([9, 7, 1], [4, 3, 5], 8)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("3\n8\n4\n4\n5\n", {}),
        ("3\n8\n4 4 5\n", {}),
        ("3 8\n4\n4\n5\n", {}),
        ("8 3 2\n4\n4\n5\n", {}),
        ("1\nu\n8 3 2\n4\n4\n5\n", {}),
        ("2\n8\n4 2\n5 1\n", {"problem": "bin_packing"}),
        ("size\n4\n4\n5\n", {"capacity": 8}),
        ("name,weight,qty,value\na,4,2,1\nb,5,1,1\n", {"capacity": 8, "problem": "bin_packing"}),
    ],
)
def test_every_layout_gives_the_same_bin_packing(read, text, options):
    items = read(text, **options)
    assert (items.problem, items.weights.tolist(), items.capacity) == ("bin_packing", [4, 4, 5], 8)


def test_several_instances_keep_their_names_unless_those_are_paths(write):
    assert [(each.name, each.size) for each in read_instances(write(OR_LIBRARY))] == [("u1", 3), ("u2", 2)]
    assert read_instances(write(OR_LIBRARY.replace("u2", "u/../2")))[1].name == "small_002"
    assert read_instances(write(PISINGER + PISINGER.replace("9_1", "9_2")))[1].name == "knapPI_1_3_9_2"


@pytest.mark.parametrize(
    ("text", "problem", "cause"),
    [
        (DIMACS.replace("e 3 4\n", ""), "mis", "line 2: .*3 edges.* 2"),
        (DIMACS.replace("3 4", "3 5"), "mis", "line 5: node 5"),
        (DIMACS.replace("e 1", "e 0"), "mis", "line 3: node 0"),
        (DIMACS.replace("e 2 3", "e 2"), "mis", "line 4: expected two nodes"),
        (DIMACS.replace("edge", "band"), "mis", "line 2: .*p band"),
        (DIMACS.replace("p edge 4 3\n", ""), None, "line 2: .*p edge"),
        (DIMACS.replace("4 3", "4000000 3"), "mis", "line 2: .*limit"),
        (DIMACS + "n 1 2\nn 1 3\n", "mis", "line 7: .*second weight"),
        (DIMACS, "jssp", "no jssp"),
        ("5 6\n1 2 1\n2 3 1\n", None, "line 1: .*6 edges"),
        ("5 9\n1 2\n2 3\n", "mis", "line 1: .*9 edges"),
        ("4 2\n1 2 3\n1 2 3\n", "max_cut", "line 3: .*line 2"),
        ("4 2\n1 2 3\n2 1 4\n", "max_cut", "line 3: .*line 2"),
        ("source,target,cost\n1,2,3\n", "max_cut", "cost.*--column"),
        ("source,target\nAnn,Bo\nBo,ann\n", "mis", "line 3: .*'Ann'"),
        ("target,weight\nAnn,1\n", "mis", "line 1: .*source"),
        ("item,weight\na,1\nb,2\nTotal,3\n", None, "line 4: .*total"),
        ("4 8\n" + ITEMS, "knapsack", "line 1: .*4 items.* 3"),
        ("3 8\n" + ITEMS.replace("3", "-3"), None, "line 3: a weight"),
        ("3 0\n" + ITEMS, None, "line 1: the capacity"),
        ("3 8\n" + ITEMS, "bin_packing", "knapsack file"),
        ("3\n8\n4\n9\n5\n", None, "line 4: .*capacity"),
        ("1\n8\n4 2000000\n", "bin_packing", "1,000,000"),
        (OR_LIBRARY.replace("2", "3", 1), None, "line 1: .*3 instances"),
        (OR_LIBRARY.replace("\n5\n", "\n"), None, "line 3: .*3 items"),
        ("weight,value\n1,2\n", None, "--capacity"),
        ("weight,value,volume,capacity\n1,2,3,4\n", None, "volume.*--column"),
        ("weight,capacity\n1,2\n1,3\n", None, "line 3: .*capacity"),
        ("weight,capacity\n1,2\n", "knapsack", "values"),
    ],
)
def test_faults_are_named(read, text, problem, cause):
    with pytest.raises(InputError, match=cause):
        read(text, problem=problem)
