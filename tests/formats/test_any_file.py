"""What holds for every family: other spellings, and written solutions."""

import dataclasses
import gzip
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rl4co_like.cli import main
from rl4co_like.formats import (
    PROBLEMS,
    JobShopInstance,
    read_instance,
    read_solution,
    write_solution,
)
from rl4co_like.solvers import initial_solution
from rl4co_like.solving import verify

EXAMPLES = sorted((Path(__file__).parents[2] / "data/examples").iterdir())
every_example = pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
SPELLINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "utf-16": lambda text: text.encode("utf-16"),
    "upper case": str.upper,
    "lower case": str.lower,
    "spacing": lambda text: text.replace(" ", " \t").replace(",", " , ").replace("\n", " \n\n  "),
    "gzip": lambda text: gzip.compress(text.encode()),
}


def contents(instance):
    fields = dataclasses.asdict(instance)
    return {key: np.asarray(value).tolist() for key, value in fields.items() if key not in ("name", "labels")}


def plain_solution(instance):
    if isinstance(instance, JobShopInstance):
        starts = iter(np.cumsum([0, *instance.durations.max(axis=1)]).tolist())
        return [[[int(row.argmax()), next(starts)] for row in job] for job in instance.jobs()]
    if instance.problem in ("cvrp", "cvrptw"):
        return [[node] for node in range(instance.size) if node != instance.depot]
    if getattr(instance, "has_routes", False) or instance.problem in (
        "shpp",
        "mis",
        "max_cut",
        "knapsack",
        "rcpsp",
    ):
        return initial_solution(instance)[1]
    return [instance.depot] if instance.problem == "op" else list(range(instance.size))[::-1]


def test_the_examples_cover_every_problem():
    assert {read_instance(path).problem for path in EXAMPLES} == set(PROBLEMS)


@every_example
def test_spellings_give_the_same_instance(read, example):
    expected = contents(read_instance(example))
    for name, respell in SPELLINGS.items():
        assert contents(read(respell(example.read_text("utf-8")))) == expected, name


def test_a_name_is_the_same_however_its_accents_are_stored(read):
    assert read("name,x,y\nCafe\u0301,0,0").labels == ("Caf\u00e9",)


@every_example
def test_check_reads_what_is_written(example, tmp_path, capsys):
    instance = read_instance(example)
    solution, path = plain_solution(instance), tmp_path / "answer"
    options = ["--vehicles", "99"] if instance.problem == "cvrptw" else []
    cost = verify(instance, solution).cost
    write_solution(path, instance, solution, cost)
    assert read_solution(path, instance).solution == solution
    assert main(["check", str(example), str(path), "--json", *options]) == 0
    record = json.loads(capsys.readouterr().out)
    assert (record["problem"], record["cost"], record.get("stated_cost", cost)) == (
        instance.problem,
        cost,
        cost,
    )
    may_omit = getattr(instance, "has_routes", False) or instance.problem in ("mis", "knapsack")
    path.write_text(json.dumps(solution * 2 if may_omit else solution[1:]))
    assert main(["check", str(example), str(path), *options]) == 1
    assert "not feasible: " in capsys.readouterr().out
    assert main(["check", str(path), str(example)]) == 2
    assert "a solution, not an instance" in capsys.readouterr().err


def test_check_remarks_on_the_fleet_in_a_name(write, capsys):
    path = write("x,y,demand,capacity\n0,0,0,9\n3,4,1\n0,1,1", name="A-n3-k1.csv")
    words = ["check", str(path), str(write("Route #1: 1\nRoute #2: 2"))]
    assert main(words) == 0
    assert "cost 12; it has 2 routes, but published values assume 1" in capsys.readouterr().out
    assert main([*words, "--vehicles", "1"]) == 1


def test_check_imports_no_torch(write):
    words = ["check", str(write("x,y\n0,0", name="a")), str(write("1"))]
    code = f"import sys, rl4co_like.cli as cli; sys.exit(cli.main({words}) or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_manuals_samples(read):
    root = Path(__file__).parents[2]
    _, stops = re.findall(r"```\w*\n(.*?)```", (root / "docs/formats.md").read_text(), re.DOTALL)
    assert read(stops, capacity=20).demands.tolist() == [0, 45, 120]
