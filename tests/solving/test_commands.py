"""The `solve` and `check` commands, with a simple rule in the policy's place."""

import csv
import gzip
import signal
import sys
from html.parser import HTMLParser

import pytest

from rl4co_like.cli import check, solve
from rl4co_like.errors import InputError
from rl4co_like.formats import PROBLEMS, read_instance
from rl4co_like.solvers.interrupts import until_interrupted

pytestmark = pytest.mark.usefixtures("construction")

RECTANGLE = [(0, 0), (3, 0), (3, 4), (0, 4)]


def test_json_has_the_promised_keys(run, construction, write_instance, tmp_path):
    construction.construct = lambda *_: [0, 1, 2, 3]
    (tmp_path / "best.csv").write_text("name,best_known\ntiny,10\n")
    status, [record], errors = run(
        solve, write_instance(RECTANGLE), "--best-known", tmp_path / "best.csv", "--json"
    )
    assert (status, errors) == (0, [])
    assert record.pop("seconds") >= 0
    assert record == {
        "name": "tiny",
        "problem": "tsp",
        "size": 4,
        "feasible": True,
        "cost": 14,
        "policy_cost": 14,
        "start": "policy tsp",
        "rounding": "nearest",
        "best_known": 10,
        "policy_gap": 40,
        "gap": 40,
        "solution": [0, 1, 2, 3],
    }


def test_the_table_shows_both_costs_and_the_name_as_it_is(run, construction, write_instance):
    construction.construct = lambda *_: [0, 2, 1, 3]
    status, output, _ = run(solve, write_instance(RECTANGLE, name="[bold]x"), "--time-limit", 0.05)
    assert status == 0
    assert output.splitlines()[-1].split()[:6] == ["[bold]x", "tsp", "4", "18", "14", "yes"]


def test_check_accepts_what_solve_writes_for_every_family(run, examples, tmp_path):
    status, records, errors = run(solve, examples, "--out", tmp_path, "--time-limit", 0.05, "--json")
    assert (status, errors, {record["problem"] for record in records}) == (0, [], set(PROBLEMS))
    for path, record in zip(sorted(examples.iterdir()), records, strict=True):
        status, [checked], _ = run(check, path, path.stem + read_instance(path).solution_suffix, "--json")
        assert (status, checked["feasible"], checked["cost"]) == (0, True, record["cost"])


def test_the_table_says_where_no_policy_was_used(run, towns):
    assert "*" not in run(solve, towns)[1]
    *_, row, note = run(solve, towns, "--no-policy")[1].splitlines()
    assert row.split()[3].startswith("*")
    assert note == "* Started from a rule, not a policy: greedy edges (tsp)."


def test_a_narrow_terminal_loses_columns_but_no_digits(run, monkeypatch, write_instance):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("TERM", "dumb")
    output = run(solve, write_instance([(0, 0), (0, 617283945)]))[1]
    assert output.splitlines()[-1].split() == ["tiny", "1234567890", "1234567890", "yes", "nearest"]


def test_a_score_below_the_best_known_has_a_positive_gap(run, examples, tmp_path):
    (tmp_path / "best.csv").write_text("name,best_known\nsights15,1000\n")
    _, [record], _ = run(solve, examples / "sights15.oplib", "--best-known", "best.csv", "--json")
    assert record["gap"] == pytest.approx((1000 - record["cost"]) / 10) and record["gap"] > 0


def test_each_instance_of_a_gzipped_file_is_solved(run, tmp_path):
    (tmp_path / "two.gz").write_bytes(gzip.compress(b"3 1  1 1  9 0\n1 2  5 1  0 0\n"))
    _, records, _ = run(solve, "two.gz", "--jobs", 2, "--time-limit", 0.02, "--json")
    assert [(each["name"], each["cost"], each["order"]) for each in records] == [
        ("two_001", 1, [1, 0]),
        ("two_002", 8, [0, 1]),
    ]
    assert records[0]["solution"] == [[[0, 1]], [[0, 0]]]
    assert [each["name"] for each in run(solve, "two.gz#2", "--jobs", 2, "--json")[1]] == ["two_002"]


def test_a_folder_solves_stops_but_not_tables_and_loads_weights_once(run, construction, tmp_path):
    for name in ("a.csv", "b.CSV"):
        (tmp_path / name).write_text("x;y;colour\n0;0;red\n3;4;blue\n")
    (tmp_path / "results.csv").write_text("name,best_known\na,10\n")
    (tmp_path / "wtopt40.txt").write_text("913\n1225\n")
    for _ in range(2):
        status, output, errors = run(solve, ".")
        assert (status, output.splitlines()[-1]) == (0, "Wrote results-2.csv")
        assert errors == [
            f"rl4co-like: warning: {name}: these columns are not used: 'colour'"
            for name in ("a.csv", "b.CSV")
        ]
    assert construction.loaded == ["tsp", "tsp"]
    assert (tmp_path / "results.csv").read_text() == "name,best_known\na,10\n"
    assert [(row["name"], row["cost"]) for row in read_rows(tmp_path / "results-2.csv")] == [
        ("a", "10.0"),
        ("b", "10.0"),
    ]


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]
        assert not any(key.startswith("on") for key, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_in_the_page_and_the_csv(run, write_instance, tmp_path):
    names = ['" onload="x', "<script>$^$&amp;", "=1+1", "@a;=2"]
    for name in names:
        write_instance(RECTANGLE, name=f"set/{name}.tsp")
    (tmp_path / "set/<b>.tsp").write_text("<i>")
    (tmp_path / "best.csv").write_text("name,best_known\n<script>$^$&amp;,5\n")
    assert run(solve, "set", "--report", "page.html", "--best-known", "best.csv")[0] == 2

    page = Page(tmp_path / "page.html")
    assert not {"script", "b", "i"} & set(page.tags)
    assert all(text in page.text for text in (*names, "<b>.tsp, line 1", "180.00%"))
    assert page.tags.count("img") == len(names) + 1
    assert all(link.startswith(("#", "data:image/png;base64,")) for link in page.links)
    rows = read_rows(tmp_path / "results.csv")
    assert [row["name"] for row in rows] == ['" onload="x', "", "<script>$^$&amp;", "'=1+1", "'@a;=2"]
    assert "line 1" in rows[1]["error"]
    assert '"\'@a;=2"' in (tmp_path / "results.csv").read_text()


def test_one_bad_file_does_not_stop_a_folder(run, write_instance, tmp_path):
    for name in ("set/a.tsp", "set/c.tsp", "set/more/a.tsp"):
        write_instance(RECTANGLE, name=name)
    for name in ("b.tsp", "a.opt.tour", "README.md", ".hidden"):
        (tmp_path / "set" / name).write_text("nonsense")
    (tmp_path / "empty").mkdir()
    status, records, errors = run(
        solve, tmp_path / "empty", tmp_path / "set", "--out", tmp_path / "out", "--json"
    )
    assert (status, [record["name"] for record in records]) == (2, ["a", "c", "a"])
    assert len(errors) == 2
    assert "empty: no instance files" in errors[0]
    assert "b.tsp, line 1" in errors[1]
    written = {file.name for file in (tmp_path / "out").iterdir()}
    assert written == {"a.tour", "a-2.tour", "c.tour", "results.csv"}


def test_wrong_weights_are_reported_with_the_file(run, construction, towns):
    def refuse(*_):
        raise InputError("these weights are for cvrp")

    construction.construct = refuse
    assert run(solve, towns) == (2, "", [f"rl4co-like: error: {towns}: these weights are for cvrp"])


def test_an_infeasible_solution_gives_status_1_and_no_file(run, construction, write_instance, tmp_path):
    construction.construct = lambda *_: [0, 1, 2]
    flags = ("--policy", "tsp", "--out", tmp_path / "out", "--json")
    status, [record], [error] = run(solve, write_instance(RECTANGLE), *flags)
    assert (status, record["feasible"]) == (1, False)
    assert "never visited" in error
    assert not (tmp_path / "out").exists()


def test_ctrl_c_gives_the_best_so_far_and_ends_a_folder(
    run, construction, replace_search, write_instance, tmp_path
):
    def interrupted_search(instance, solution, **_):
        with until_interrupted():
            signal.raise_signal(signal.SIGINT)
        return [0, 1, 2, 3]

    construction.construct = lambda *_: [0, 2, 1, 3]
    replace_search(interrupted_search)
    first, _ = (write_instance(RECTANGLE, name=f"set/{name}") for name in "ab")
    status, [record], _ = run(solve, first, "--time-limit", 1, "--json")
    assert (status, record["cost"], record["interrupted"]) == (0, 14, True)
    status, _, [error] = run(solve, "set", "--time-limit", 1, "--out", "out")
    assert status == 130 and error.endswith("done: 1")
    assert [(row["name"], row["cost"]) for row in read_rows(tmp_path / "out/results.csv")] == [("a", "14")]
    assert (tmp_path / "out/a.tour").exists()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_bad_options_stop_everything_at_once(run, towns, deliveries):
    with pytest.raises(InputError, match="unknown rounding"):
        run(solve, towns, deliveries, "--round", "up")
    with pytest.raises(InputError, match=r"deliveries41\.vrp: cannot write"):
        run(solve, towns, "--out", deliveries)
    with pytest.raises(InputError, match=r"stops\.csv: .*input"):
        run(solve, "stops.csv", "--csv", "./stops.csv")


@pytest.mark.parametrize(
    ("text", "expected_status", "ending"),
    [
        ("Route #1: 1 2\nRoute #2: 3\nCost 20", 0, "feasible, cost 20"),
        ("Route #1: 1 2\nRoute #2: 3\nCost 19", 0, "feasible, cost 20, although the file states 19"),
        ("Route #1: 1 2 3", 1, "its load reaches 3 at node 3 (number 4 in the instance file)"),
        ("Route #1: 1 2\nRoute #2: 4", 1, "node 4 does not exist: counting from 0, the last is 3"),
    ],
)
def test_check_says_what_it_found(run, write_instance, tmp_path, text, expected_status, ending):
    path = write_instance(RECTANGLE, demands=[0, 1, 1, 1], capacity=2)
    (tmp_path / "answer").write_text(text)
    status, output, _ = run(check, path, tmp_path / "answer")
    assert status == expected_status
    assert output.endswith(ending + "\n")
    _, [record], _ = run(check, path, tmp_path / "answer", "--json")
    assert record["feasible"] is (status == 0)
    assert ("violation" in record) is (status == 1)


def test_outputs_replace_only_earlier_outputs_in_an_input_folder(run, write_instance, tmp_path):
    write_instance(RECTANGLE, name="set/more/a.tsp")
    (tmp_path / "set/stops.csv").write_text("x,y\n0,0\n3,4\n")
    for flag in ("--csv", "--report"):
        for name in ("set/stops.csv", "set/more/a.tsp"):
            with pytest.raises(InputError, match=f"{name}: .*input"):
                run(solve, "set", flag, name)
    for _ in range(2):
        assert run(solve, "set", "--csv", "set/table.csv", "--report", "set/page.html")[::2] == (0, [])


def test_a_solution_beside_its_instance_is_never_replaced(run, write_instance, tmp_path):
    for name in ("set/0/a.tsp", "set/a.tsp"):
        write_instance(RECTANGLE, name=name)
    (tmp_path / "set/a.tour").write_text("published")
    assert run(solve, "set", "--out", tmp_path / "set")[0] == 0
    assert (tmp_path / "set/a.tour").read_text() == "published"
    assert {file.stem for file in tmp_path.glob("set/*.tour")} == {"a", "a-2", "a-3"}
    for _ in range(2):
        run(solve, "set/a.tsp", "--out", "out")
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["a.tour"]


def test_only_a_table_of_no_known_kind_is_skipped_with_a_warning(run, write_instance, tmp_path):
    write_instance(RECTANGLE)
    (tmp_path / "orte.csv").write_text("name;Breite;Laenge\na;1;2\n")
    (tmp_path / "bounds.csv").write_text("name,lower_bound,upper_bound\na,1,2\n")
    (tmp_path / "sources.csv").write_text("file,source_repo,source_path\na,b,c,d\n")
    for _ in range(2):
        status, _, [warning] = run(solve, ".")
        assert status == 0 and "warning: orte.csv: skipped" in warning


def test_an_unexpected_error_costs_only_its_file(run, construction, write_instance, tmp_path):
    def construct(instance, *_):
        if instance.name == "a":
            raise RuntimeError("not enough memory\nand a stack trace")
        return [0, 1, 2, 3]

    construction.construct = construct
    for name in "ab":
        write_instance(RECTANGLE, name=f"set/{name}")
    status, _, errors = run(solve, "set", "--report", "page.html")
    assert (status, errors) == (1, ["rl4co-like: error: set/a: RuntimeError: not enough memory"])
    assert [row["cost"] for row in read_rows(tmp_path / "results.csv")] == ["", "14"]
    assert "not enough memory" in Page(tmp_path / "page.html").text
