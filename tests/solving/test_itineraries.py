"""Routes by name, in the terminal, in JSON and in a file that `check` reads."""

import csv
import json
from pathlib import Path

import pytest

from rl4co_like.cli import main
from rl4co_like.formats import read_instance

QUICK = ["--no-policy", "--time-limit", "0"]
# The windows allow one order only.
TIMED = """id,name,x,y,earliest,latest,service,demand
30,=Florist,-30,40,{day}10:30,{day}11:00,10,1.5
10,Depot,0,0,{day}07:00,{day}18:00,0,
020,Bäckerei,30,40,{day}09:00,{day}09:30,10,2
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("day", ["", "2025-03-04 "])
def test_times_and_loads_worked_out_on_paper(day):
    Path("a.csv").write_text(TIMED.format(day=day), "utf-8")
    [route] = read_instance("a.csv", speed=50, capacity=4).itinerary([[2, 0]])
    keys = ("id", "arrival", "start", "departure", "load", "distance")
    assert [tuple(visit.get(key) for key in keys) for visit in route] == [
        ("10", None, None, f"{day}08:00", 3.5, 0),
        ("020", f"{day}09:00", f"{day}09:00", f"{day}09:10", 1.5, 50),
        ("30", f"{day}10:22", f"{day}10:30", f"{day}10:40", 0, 110),
        ("10", f"{day}11:40", None, None, 0, 160),
    ]


def test_every_output_has_names_and_check_reads_the_file(capsys):
    Path("a.csv").write_text(TIMED.format(day=""), "utf-8")
    options = ["--speed", "50", "--capacity", "4"]
    assert main(["solve", "a.csv", *options, *QUICK, "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert record["solution"] == [[2, 0]]
    assert [visit["name"] for visit in record["routes"][0]] == ["Depot", "Bäckerei", "=Florist", "Depot"]
    for _ in range(2):
        assert main(["solve", "a.csv", *options, *QUICK, "--out", "out"]) == 0
    assert any("=Florist" in line and "10:22" in line for line in capsys.readouterr().out.splitlines())
    rows = list(csv.reader(Path("out/a.routes.csv").read_text("utf-8-sig").splitlines()))
    assert [row[1] for row in rows] == ["name", "Depot", "Bäckerei", "'=Florist", "Depot"]
    assert main(["check", "a.csv", "out/a.routes.csv", *options]) == 0

    for text, status in (("route;id\nA;20\nA;30", 0), ("route;id\nA;30\nA;20", 1), ("route,name\n1,Inn", 2)):
        Path("out/a.routes.csv").write_text(text)
        assert main(["check", "a.csv", "out/a.routes.csv", *options]) == status
    assert main(["solve", "a.csv", *options, *QUICK, "--out", "out"]) == 2
    assert Path("out/a.routes.csv").read_text() == text


@pytest.mark.parametrize(
    ("text", "options", "ends"),
    [
        ("name,x,y\nInn,0,3\nInn,4,0\nWarehouse,0,0", [], [("Warehouse", "Warehouse")]),
        ("name,x,y\nA,0,3\nB,4,0\nC,0,0", ["--problem", "shpp"], [("A", "C")]),
        (",A,B,C\nA,0,1,5\nB,5,0,1\nC,1,5,0", ["--depot", "b"], [("B", "B")]),
        ("x,y,load\n1,1,1\n2,2,1", ["--capacity", "1", "--depot", "-1,-1"], [("Depot", "Depot")] * 2),
        (
            "name,x,y,load\nHub 1,0,99,0\nHub 2,0,0,0\nInn,1,1,1\nInn,1,98,1",
            ["--capacity", "1"],
            [("Hub 1", "Hub 1"), ("Hub 2", "Hub 2")],
        ),
    ],
)
def test_routes_begin_and_end_where_they_should(text, options, ends, capsys):
    Path("a.csv").write_text(text)
    assert main(["solve", "a.csv", *options, *QUICK, "--json", "--out", "out"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert [(route[0]["name"], route[-1]["name"]) for route in record["routes"]] == ends
    assert sum(route[-1]["distance"] for route in record["routes"]) == pytest.approx(record["cost"], abs=1e-3)
    for file in Path("out").iterdir():
        assert main(["check", "a.csv", str(file), *options, "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["cost"] == pytest.approx(record["cost"])
