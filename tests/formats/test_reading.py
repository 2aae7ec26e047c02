import gzip
from contextlib import suppress

import pytest
from hypothesis import given, strategies as st

from rl4co_like.errors import InputError
from rl4co_like.formats import read_instance

CVRP = """\
NAME : small
COMMENT : (Someone, No of trucks: 2)
TYPE : CVRP
DIMENSION : 3
EDGE_WEIGHT_TYPE : EUC_2D
CAPACITY : 10
NODE_COORD_SECTION
1 -3 4.5
2 0 0
3 30 40
DEMAND_SECTION
1 4
2 0
3 10
DEPOT_SECTION
2
-1
EOF
"""


def read(folder, content, **options):
    path = folder / "small.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_instance(path, **options)


SPELLINGS = {
    "plain": CVRP,
    "crlf and tabs": CVRP.replace("\n", "\t\r\n").replace(" ", "\t"),
    "carriage returns": CVRP.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CVRP,
    "latin-1 comment": CVRP.replace("Someone", "Grötschel").encode("latin-1"),
    "utf-16": CVRP.encode("utf-16"),
    "a comment that lists columns": CVRP.replace("Someone", "id, x, y"),
    "lower case": CVRP.lower(),
    "tight colons": CVRP.replace(" : ", ":"),
    "no colons": CVRP.replace(" : ", " "),
    "colons after sections": CVRP.replace("_SECTION", "_SECTION :"),
    "blank lines": CVRP.replace("\n", "\n \n  "),
    "comments": "# made up\nCOMMENT : one more\n" + CVRP,
    "no eof": CVRP.replace("\nEOF\n", ""),
    "no type": CVRP.replace("TYPE : CVRP\n", ""),
    "text after the type": CVRP.replace("CVRP", "CVRP (Someone)"),
    "function format": CVRP.replace("CAPACITY", "EDGE_WEIGHT_FORMAT: FUNCTION\nCAPACITY"),
    "display data": CVRP.replace("EOF", "DISPLAY_DATA_SECTION\n1 9 9\n2 8 8\n3 7 7\nEOF"),
    "exponents and padding": CVRP.replace("3 30 40", "0003 3.0e+01 4E1"),
    "demands in another order": CVRP.replace("1 4\n2 0\n3 10", "3 10\n1 4\n2 0"),
    "gzipped": gzip.compress(CVRP.encode()),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_give_the_same_instance(tmp_path, spelling):
    instance = read(tmp_path, SPELLINGS[spelling])
    assert (instance.name, instance.problem, instance.rounding) == ("small", "cvrp", "nearest")
    assert instance.coordinates.tolist() == [[-3, 4.5], [0, 0], [30, 40]]
    assert (instance.demands.tolist(), instance.capacity, instance.depot) == ([4, 0, 10], 10, 1)


def test_rounding_comes_from_the_file_unless_given(tmp_path):
    text = CVRP.replace("EUC_2D", "CEIL_2D")
    assert read(tmp_path, text).rounding == "ceiling"
    assert read(tmp_path, text, rounding="exact").rounding == "exact"


def test_the_name_drops_both_extensions(tmp_path):
    path = tmp_path / "depot.v2.vrp.gz"
    path.write_bytes(SPELLINGS["gzipped"])
    assert read_instance(path).name == "depot.v2"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("EUC_2D", "WARP_9D", "line 5: EDGE_WEIGHT_TYPE 'WARP_9D' .* supported: EUC_2D, CEIL_2D"),
        ("EDGE_WEIGHT_TYPE : EUC_2D\n", "", "EDGE_WEIGHT_TYPE is missing"),
        (": CVRP", ": SOP", "line 3: TYPE 'SOP' is not supported"),
        (": CVRP", ": TSP", "line 6: CAPACITY needs TYPE CVRP"),
        ("EOF", "DISTANCE : -2", "line 18: DISTANCE must be at least 0"),
        ("EOF", "VEHICLES : 1", "add up to 14, more than a fleet of 1 with capacity 10"),
        ("EOF", "TIME_WINDOW_SECTION\n1 0 5", "line 18: DIMENSION is 3, but TIME_WINDOW_SECTION lists 1"),
        ("EOF", "FIXED_EDGES_SECTION\n1 3\n-1", "line 18: FIXED_EDGES_SECTION needs TYPE TSP or ATSP"),
        ("EOF", "CAPACITY : 20", "line 18: CAPACITY was already given on line 6"),
        ("EOF\n", "EOF\n" + CVRP, "line 25: NODE_COORD_SECTION comes after EOF"),
        ("CAPACITY", "CAPACTY", "line 6: unknown keyword 'CAPACTY' .did you mean 'CAPACITY'"),
        ("DIMENSION : 3", "DIMENSION : 4", "line 7: DIMENSION is 4, but NODE_COORD_SECTION lists 3"),
        ("DIMENSION : 3", "DIMENSION : 2", "line 7: DIMENSION is 2"),
        ("DIMENSION : 3", "DIMENSION : 0", "line 4: DIMENSION must be at least 1"),
        ("NODE_COORD_SECTION\n", "", "line 7: expected 'KEYWORD : value'"),
        ("3 30 40", "3 nan 40", "line 10: x must be a finite number, not 'nan'"),
        ("3 30 40", "3 30 1e999", "line 10: y must be at most"),
        ("3 30 40", "3 30,5 40", "line 10: .* write decimals with a point"),
        ("3 30 40", "3 30", "line 10: expected 'node x y'"),
        ("3 30 40", "3 30 40 50", "line 10: expected 'node x y'"),
        ("3 30 40", "town 30 40", "line 10: expected a row of numbers"),
        ("3 30 40", "2 30 40", "line 10: node 2 was already given on line 9"),
        ("3 30 40", "7 30 40", "line 10: node 7 leaves a gap"),
        ("3 10", "3 11", "line 14: node 3 has demand 11, above the capacity 10"),
        ("3 10", "3 -1", "line 14: a demand must be at least 0"),
        ("3 10", "3 2.5", "line 14: a demand must be a whole number"),
        ("3 10", "4 10", "line 14: node 4 is not one of the nodes 1 to 3"),
        ("2\n-1", "1\n-1", "line 12: node 1 is the depot"),
        ("2\n-1", "9\n-1", "line 16: depot 9"),
        ("2\n-1", "2 3\n-1", "line 14: node 3 is the depot"),
        ("3 10\nDEPOT_SECTION\n2\n-1\n", "3 0\n", "DEPOT_SECTION is missing"),
    ],
)
def test_faults_are_named_with_their_line(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message) as caught:
        read(tmp_path, CVRP.replace(old, new))
    assert str(caught.value).startswith(str(tmp_path / "small.txt"))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n\n", "empty"),
        ("Dear reader,\n", "not a known kind"),
        ("Route #1: 1 2\n", "a solution, not an instance"),
        ("TYPE : TOUR\nTOUR_SECTION\n1\n-1\n", "a tour, not an instance"),
        (b"PK\3\4\0\0", "not a text file"),
        (SPELLINGS["gzipped"][:40], "damaged gzip"),
    ],
    ids=["empty", "prose", "routes", "tour", "binary", "truncated gzip"],
)
def test_other_content_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_paths_that_are_not_files(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent: no such file"):
        read_instance(tmp_path / "absent")
    with pytest.raises(InputError, match="cannot read"):
        read_instance(tmp_path)


def test_the_problem_must_agree_with_the_file(tmp_path):
    assert read(tmp_path, CVRP, problem="cvrp").problem == "cvrp"
    with pytest.raises(InputError, match="this is a cvrp file"):
        read(tmp_path, CVRP, problem="tsp")


def test_no_truncated_file_reads_as_another_instance(tmp_path):
    for length in range(CVRP.index("2\n-1")):
        with suppress(InputError):
            instance = read(tmp_path, CVRP[:length])
            assert (instance.demands.tolist(), instance.depot) == ([4, 0, 10], 1)


@given(st.integers(0, len(CVRP)), st.integers(0, 12), st.text("019-.e:# \nAx\u0663", max_size=4))
def test_damage_gives_a_one_line_error_or_a_valid_instance(tmp_path_factory, start, length, insert):
    try:
        instance = read(tmp_path_factory.getbasetemp(), CVRP[:start] + insert + CVRP[start + length :])
    except InputError as error:
        assert len(str(error).splitlines()) == 1
        assert "small.txt" in str(error)
    else:
        assert instance.coordinates.shape == (3, 2)
