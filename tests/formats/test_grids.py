"""Bare points, matrices as spreadsheets, workbooks and arrays; and how a reader is chosen."""

import datetime
import io
import zipfile

import numpy as np
import openpyxl
import pytest

from rl4co_like import solving
from rl4co_like.errors import InputError
from rl4co_like.formats import read_instance

POINTS = [[0, 0], [30, 0.5], [45, -20], [3, 4]]
ONE_WAY = [[0, 14, 9], [12, 0, 11], [10, 13, 0]]
BOTH_WAYS = [[0, 14, 9], [14, 0, 11], [9, 11, 0]]


@pytest.mark.parametrize(
    "text",
    [
        "0 0\n30 0.5\n45 -20\n3 4",
        "4\n0\t0\n30\t0,5\n45\t-20\n3\t4\nEOF",
        "0 0\n30 0,5\n45 -20\n3 4",
        "0, 0\n30, 0.5\n45, -20\n3, 4",
        "1 0 0\n2 30 0.5\n3 45 -20\n4 3 4",
        "My towns\n101;0;0\n105;30;0,5\n110;45;-20\n200;3;4",
        "Ash 0 0\nNew Birch 30 0.5\nCedar 45 -20\nElm 3 4",
    ],
)
def test_bare_points(read, text):
    assert read(text, problem="tsp").coordinates.tolist() == POINTS


@pytest.mark.parametrize("text", ["0 0\n3 0\n3 4", "A 0 0\nB 3 0\nC 3 4", "0 0 0\n1 0 4\n2 3 0\n3 3 4"])
def test_a_few_points_are_no_matrix(read, text):
    assert read(text, problem="tsp").coordinates[-1].tolist() == [3, 4]


def test_bare_points_keep_their_numbers(read):
    assert read("2 0 0\n0 1 1\n1 5 5\n3 9 9", problem="shpp").file_numbers() == [2, 0, 1, 3]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("town,A,B,C\nA,0,14,9\nB,12,0,11\nC,10,13,0", "ABC"),
        ("Road km\n\n;A;B;C\nA;-;14;9,0\nB;12;-;11\nC;10;13;-", "ABC"),
        (",A,B,C\nA,,14,9\nB,12,,11\nC,10,13,", "ABC"),
        (",C,A,B\nA,9,999,14\nB,11,12,999\nC,999,10,13", "ABC"),
        ("A B C\nA 0 14 9\nB 12 0 11\nC 10 13 0", "ABC"),
        ("A\tB\tC\n0\t14\t9\n12\t0\t11\n10\t13\t0", "ABC"),
        ("A,0,14,9\nB,12,0,11\nC,10,13,0", "ABC"),
        (",0,1,2\n0,0,14,9\n1,12,0,11\n2,10,13,0", "012"),
        (",1,2,3\n1,,14,9\n2,12,,11\n3,10,13,", "123"),
        ("id,7,8,5\n7,0,14,9\n8,12,0,11\n5,10,13,0", "785"),
        ("1,2,3\n0,14,9\n12,0,11\n10,13,0", "123"),
        ("1;0;14;9\n2;12;0;11\n3;10;13;0", "123"),
        ("0 14 9\n12 0 11\n10 13 0", ""),
        ("3\ninf 14 9\n12 inf 11\n10 13 inf", ""),
    ],
)
def test_matrices_with_any_labels(read, text, labels):
    for options in ({}, {"problem": "atsp"}):
        instance = read(text, **options)
        assert (instance.problem, instance.weights.tolist()) == ("atsp", ONE_WAY)
        assert "".join(instance.labels or ()) == labels


@pytest.mark.parametrize(
    "text",
    [
        ",A,B,C\nA,0,14,9\nB,,0,11\nC,,,0",
        ",A,B,C\nA,,,\nB,14,,\nC,9,11,",
        ",A,B,C\nA,0,0,0\nB,14,0,0\nC,9,11,0",
        "0\n14 0\n9 11 0",
        "0 14 9\n0 11\n0",
    ],
)
def test_one_triangle_is_enough(read, text):
    assert read(text, problem="tsp").weights.tolist() == BOTH_WAYS


@pytest.mark.parametrize(
    ("text", "problem", "message"),
    [
        ("0.5,0\n1,1\n2,5", None, "--problem tsp"),
        ("5 0 0\n2 1 1\n9 5 5\n1 1 1", "tsp", "no ids"),
        ("0 0\n1 1\n5", "tsp", "line 3: expected 'x y'"),
        ("4\n0 0\n1 1\n5 5", "tsp", "line 1: 4 points are announced"),
        ("a,b\n0,0\n1,1\n5,5", "tsp", "line 1: .*--column"),
        (",A,B,C\nA,0,1,2\nB,1,0,3", None, "square"),
        (",A,B,C\nA,0,1,2\nB,1,0,\nC,2,3,0", None, "line 3: the distance to 'C'"),
        (",A,B,C\nA,0,1,2\nB,1,0,far\nC,2,3,0", None, "line 3: .*'far'"),
        (",B,A,C\nA,0,1,2\nB,1,0,3\nD,2,3,0", None, "line 4: the row 'D'"),
        ("c a path\np edge 4 3\ne 1 2\ne 2 3\ne 3 4", "tsp", "graph"),
        ("p edge 3 2\ne 1 2\ne 2 3", "tsp", "graph"),
    ],
)
def test_faults_are_named(read, text, problem, message):
    with pytest.raises(InputError, match=message):
        read(text, problem=problem)


def test_the_named_problem_chooses_the_reader(read):
    text = "2 1\n0 3\n0 4"
    assert (read(text).problem, read(text, problem="tsp").size) == ("jssp", 3)


def test_arrays_are_points_or_distances():
    assert solving.read_instance(POINTS).coordinates.tolist() == POINTS
    assert solving.read_instance(np.array(ONE_WAY)).problem == "atsp"
    assert solving.read_instance([[60, 0], [61, 0]], coordinates="degrees").distances(0, 1).round() == 111
    assert solving.solve([[0, 0], [3, 4], [3, 0], [0, 4]], use_policy=False, time_limit=0).cost == 14
    for array in ([1, 2], [[0, np.nan]], [[0, 1], [2]], None):
        with pytest.raises(InputError, match="points: "):
            solving.read_instance(array)


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def test_a_workbook_gives_what_its_csv_would(read):
    rows = [["Monday"], [], [None, "id", "x", "y", "demand", "due", "service"]]
    rows += [[None, 7, 0, 0, None, datetime.time(18), None]]
    rows += [[None, 9, 1.234, "2,5", 0.1 + 0.2, datetime.time(9, 30), datetime.timedelta(minutes=5)]]
    instance = read(workbook(Stops=rows), capacity=0.3, speed=30)
    assert (instance.ids, instance.coordinates[1].tolist(), instance.capacity) == (
        ("7", "9"),
        [1.234, 2.5],
        3,
    )
    assert (instance.time_windows[:, 1].tolist(), instance.service_times[1]) == ([1080, 570], 5)
    rows[-1][4] = "#N/A"
    with pytest.raises(InputError, match=r"line 5: a demand .*'#N/A'"):
        read(workbook(Stops=rows), capacity=1, speed=30)


def test_a_workbook_of_several_sheets(write):
    stops, matrix = [["x", "y"], *POINTS], [list("ABC"), *ONE_WAY]
    with pytest.warns(UserWarning, match="not used: 'Notes'"):
        assert read_instance(write(workbook(Notes=[["Ring twice"]], Stops=stops))).size == 4
    path = write(workbook(Stops=stops, Roads=matrix), "book.xlsx")
    with pytest.raises(InputError, match=r"book\.xlsx#Stops"):
        read_instance(path)
    assert read_instance(f"{path}#roads").weights.tolist() == ONE_WAY


def test_a_damaged_or_vast_workbook_is_refused(read):
    content = workbook(Stops=[["x", "y"], [1, 2]])
    with pytest.raises(InputError, match="nor a workbook"):
        read(content[:-200])
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(vast := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b'r="B2"', b'r="XFD1048576"'))
    with pytest.raises(InputError, match=r"limit of .* cells"):
        read(vast.getvalue())


@pytest.mark.parametrize(
    "text",
    [
        ",W,X,Y,Z\nW,0,1,2,3\nX,4,0,5,6\nY,7,8,0,9\nZ,1,2,3,0",
        "0,0,1,2,3\n0,0,1,2,3\n1,4,0,5,6\n2,7,8,0,9\n3,1,2,3,0",
        "0 1 2 3\n4 0 5 6\n7 8 0 9\n1 2 3 0",
    ],
)
@pytest.mark.parametrize("problem", [None, "tsp"])
def test_labels_are_neither_coordinates_nor_distances(read, text, problem):
    instance = read(text, problem=problem)
    assert (instance.problem, instance.weights[1].tolist()) == ("atsp", [4, 0, 5, 6])


def test_a_formula_without_a_value_is_no_empty_cell(read):
    book = openpyxl.Workbook()
    for row in (["x", "y", "demand"], [0, 0, 0], [3, 4, "=2+3"]):
        book.active.append(row)
    book.save(content := io.BytesIO())
    with pytest.raises(InputError, match=r"line 3: .*=2\+3"):
        read(content.getvalue(), capacity=9)
