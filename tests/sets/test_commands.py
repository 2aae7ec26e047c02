import csv
import json
from pathlib import Path

import pytest

from rl4co_like import solve
from rl4co_like.errors import InputError
from rl4co_like.solving import read_instances

QUICK = "--no-policy --time-limit 0"


def records(out):
    return [json.loads(line) for line in out.splitlines()]


def test_a_set_gets_gaps_a_table_and_a_report(own_sets, command):
    status, out, err = command(f"solve flows towns:ceil4 {QUICK} --report x.html")
    assert (status, err) == (0, "") and "Mean gap 0.00% over 3 instances" in out
    rows = list(csv.DictReader(Path("results.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [(row["file"], row["best_known"]) for row in rows] == [
        ("flows:f1", "3"),
        ("flows:f2", "15"),
        ("towns:ceil4", "568"),
    ]
    assert "ceil4" in Path("x.html").read_text()


def test_a_published_member_is_solved_and_checked_and_nothing_else_is_fetched(published, command, mirror):
    (record,) = records(command(f"solve tsplib:berlin52 {QUICK} --json --out .")[1])
    assert record["best_known"] == 7542 and record["gap"] == pytest.approx(record["cost"] / 75.42 - 100)
    (checked,) = records(command("check tsplib:berlin52 berlin52.tour --json")[1])
    assert (checked["cost"], checked["gap"]) == (record["cost"], record["gap"])
    assert f"{record['gap']:.2f}%" in command("check tsplib:berlin52 berlin52.tour")[1]
    assert mirror.asked == ["berlin52.tsp"]


def test_a_table_of_the_user_comes_before_the_catalogue(own_sets, command):
    Path("mine.csv").write_text("name,best_known\nnear4,500\n")
    out = command(f"solve towns {QUICK} --json --best-known mine.csv")[1]
    assert [record["best_known"] for record in records(out)] == [500, 568]


def test_no_network_is_one_line_and_what_is_cached_is_solved(own_sets, command, disconnect):
    command(f"solve towns:ceil4 {QUICK}")
    disconnect()
    status, out, err = command(f"solve towns flows fleets {QUICK} --json")
    assert status == 2 and len(err.splitlines()) == 1 and "127.0.0.1" in err
    assert [record["name"] for record in records(out)] == ["ceil4"]


def test_a_bad_download_is_one_line_and_stops_no_other(own_sets, command, mirror):
    mirror.files["us/repo/commit/both.txt"] += b" "
    status, out, err = command(f"solve flows towns {QUICK} --json")
    assert status == 2 and len(err.splitlines()) == 1 and "checksum" in err
    assert len(records(out)) == 2 and mirror.asked.count("both.txt") == 1


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("cvrplibx", "cvrplib-x"),
        ("tsplib:berlin25", "tsplib:berlin52"),
        ("tsplb:berlin52", "tsplib:berlin52"),
        ("tsplib:berlin52.tsp", "tsplib:berlin52"),
        ("berlin52", "tsplib:berlin52"),
        ("tsplib:br17", "tsplib-atsp:br17"),
    ],
)
def test_a_mistyped_name_gets_the_nearest(command, mirror, typed, meant):
    for line in (f"solve {typed} {QUICK}", f"check {typed} any.tour"):
        status, _, err = command(line)
        assert status == 2 and len(err.splitlines()) == 1 and f"{meant}?" in err
    assert not mirror.asked


def test_a_local_name_wins_and_a_path_is_never_a_set(own_sets, command, mirror):
    assert command(f"solve ./towns {QUICK}")[0] == 2
    with pytest.raises(FileNotFoundError):
        read_instances(Path("towns"))
    Path("towns").mkdir()
    Path("towns/mine.csv").write_text("x,y\n0,0\n300,0\n300,400\n")
    status, out, err = command(f"solve towns {QUICK} --json")
    assert status == 0 and [record["cost"] for record in records(out)] == [1200] and "towns:" in err
    assert not mirror.asked
    assert len(records(command(f"solve towns: {QUICK} --json")[1])) == 2


def test_python_takes_names_too(own_sets, mirror):
    with pytest.raises(InputError, match="towns:near4"):
        solve("towns")
    assert not mirror.asked
    assert solve("towns:ceil4", use_policy=False, time_limit=0).cost == 568
    assert [instance.name for instance in read_instances("flows")] == ["f1", "f2"]


def test_the_search_keeps_to_the_fleet_that_the_value_assumes(own_sets, command, replace_search):
    replace_search(lambda instance, start, **_: [[1, 3], [2, 4]] if instance.vehicles == 2 else start)
    assert solve("fleets", use_policy=False, time_limit=0).cost == 600
    status, out, err = command("solve fleets --no-policy --json")
    assert (status, err, records(out)[0]["gap"]) == (0, "", 0)


def test_a_fleet_that_the_search_cannot_keep_to_gives_way(own_sets, command, replace_search):
    replace_search(lambda *_, **__: None)
    status, out, err = command("solve fleets --no-policy --json")
    (record,) = records(out)
    assert status == 0 and record["cost"] == 600 and "gap" not in record and "3 routes" in err
