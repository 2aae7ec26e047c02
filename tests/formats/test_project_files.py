from pathlib import Path

import pytest

from rl4co_like.errors import InputError

EXAMPLE = (Path(__file__).parents[2] / "data/examples/renovation12.sm").read_text()
PSPLIB = """PRECEDENCE RELATIONS:
jobnr. #modes #successors successors
1 1 2 2 3
2 1 1 4
3 1 1 4
4 1 0
*****
REQUESTS/DURATIONS:
jobnr. mode duration R 1 R 2
-----
1 1 0 0 0
2 1 5 2 1
3 1 7 0 3
4 1 0 0 0
*****
RESOURCEAVAILABILITIES:
R 1 R 2
2 3
"""
PATTERSON = "4 2\n2 3\n0 0 0 2 2 3\n5 2 1 1 4\n7 0 3 1 4\n0 0 0 0\n"


@pytest.mark.parametrize(
    "text",
    [
        PSPLIB,
        PSPLIB.lower()
        .replace("*****\n", "")
        .replace("r 1 r 2", "r1\tr2")
        .replace(" 7 ", " 7.0 ")
        .encode("utf-16"),
        PATTERSON,
        PATTERSON.replace("2 2 3\n", "2\n\n2 3\n"),
    ],
)
def test_projects_in_both_formats(read, text):
    project = read(text)
    assert (project.durations.tolist(), project.capacities.tolist()) == ([0, 5, 7, 0], [2, 3])
    assert project.demands.tolist() == [[0, 0], [2, 1], [0, 3], [0, 0]]
    assert project.precedences.tolist() == [[0, 1], [0, 2], [1, 3], [2, 3]]


def test_unusual_projects(read):
    assert read("3 0\n0 1 2\n4 1 3\n0 0\n").durations.tolist() == [0, 4, 0]
    assert read("2 1\n3\n4 2 1 2\n5 3 0\n").durations.tolist() == [4, 5]
    assert read(PSPLIB.replace("R 2\n2 3", "N 1\n2 4")).capacities.tolist() == [2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PSPLIB.replace("2 1 1 4", "2 3 1 4"), "line 4: .*multi-mode"),
        (PSPLIB.replace("R 2\n2 3", "D 1\n2 3"), "line 17: only renewable"),
        (PSPLIB.replace("R 2\n2 3", "N 1\n2 3"), "line 16: .*nonrenewable"),
        (f"pronr. #jobs rel.date\n1 2 5\n{PSPLIB}", "line 2: .*release date"),
        (f"pronr. #jobs rel.date\n1 1 0\n2 1 0\n{PSPLIB}", "line 3: several projects"),
        ("1 1 0 0\n0 1 1 1 [0]\n1 1 1 2 [4]\n2 1 0\n", "line 2: .*time lags"),
        (PSPLIB.replace("2 1 1 4", "2 1 2 4"), "line 4: .*successors"),
        (PSPLIB.replace("3 1 1 4", "3 1 1 5"), "line 5: .*successor 5"),
        (PSPLIB.replace("3 1 1 4", "3 1 1 1"), "line 5: .*cycle"),
        (PSPLIB.replace("7 0 3", "7 0 4"), "line 13: activity 3 needs 4"),
        (PSPLIB.replace("3 1 7", "2 1 7"), "line 13: expected job 3"),
        (EXAMPLE[: EXAMPLE.index("RESOURCEAV")], "AVAILABILITIES"),
        (PATTERSON.replace("1 1 4", "1 2 4"), "line 4: .*successors"),
        (PATTERSON[:-8], "line 5: .*activity 4"),
        (PATTERSON + "1 1 1 0\n", "line 7: more values"),
        (PATTERSON.replace("4 2", "99999 2", 1), "line 1: .*10,000"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_faults_and_other_problems_are_named_with_their_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
