"""The published solutions with fleets, depots, backhauls, prizes and pairs, whole and broken in each rule."""

import csv
from dataclasses import replace

import numpy as np
import pytest

from rl4co_like.errors import InputError
from rl4co_like.formats import BestKnown, read_instance, read_solution, write_solution
from rl4co_like.problems import verify

PROBLEMS = {family: {"mtvrp"} for family in ("vrpb", "mdvrp", "mdvrptw")} | {"golden": {"cvrp", "mtvrp"}}
PROBLEMS |= {family: {family} for family in ("hfvrp", "pcvrptw", "pdptw")}


@pytest.fixture(scope="module")
def folder(shared):
    return shared / "instances"


def published(path):
    instance = read_instance(path)
    return instance, read_solution(path.with_suffix(".sol"), instance).solution


@pytest.mark.parametrize("family", PROBLEMS)
def test_published_solutions_have_their_listed_cost(folder, family, tmp_path):
    table = BestKnown(folder / "best_known.csv")
    with (folder / "best_known.csv").open() as stream:
        rows = [row for row in csv.DictReader(stream) if row["family"] == family]
    assert len(rows) >= 5
    for row in rows:
        path, listed = folder / row["file"], float(row["best_known"])
        instance = read_instance(path)
        assert instance.problem in PROBLEMS[family] and instance.size == int(row["size"])
        assert table.lookup(path, instance) == listed
        if family != "mdvrp":
            solution = read_solution(path.with_suffix(".sol"), instance).solution
            verdict = verify(instance, solution)
            assert (verdict.violation, verdict.cost) == (None, pytest.approx(listed, abs=0.0051)), path
            write_solution(tmp_path / "answer", instance, solution, listed)
            assert read_solution(tmp_path / "answer", instance).solution == solution


def change_longest(change):
    def apply(instance, routes):
        longest = max(routes, key=len)
        return [change(route) if route is longest else route for route in routes]

    return apply


def join_first_two(instance, routes):
    first, second = [vehicle for vehicle, route in enumerate(routes) if route][:2]
    joined = {first: routes[first] + routes[second], second: []}
    return [joined.get(vehicle, route) for vehicle, route in enumerate(routes)]


def backhaul_alone(instance, routes):
    node = int(np.flatnonzero(instance.pickups)[0])
    return [[each for each in route if each != node] for route in routes] + [[node]]


def backhaul_second(instance, routes):
    mixed = next(
        r
        for r in routes
        if len(r) > 2 and instance.demands[r[1]] and instance.pickups[r[-1]] < 9 and instance.pickups[r[-1]]
    )
    return [[r[0], r[-1], *r[1:-1]] if r is mixed else r for r in routes]


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("vrpb/X-n573-80-k27.vrp", backhaul_alone, "begins with a pickup"),
        ("vrpb/X-n573-80-k27.vrp", backhaul_second, "after a pickup"),
        ("vrpb/X-n573-80-k27.vrp", change_longest(lambda route: route[:-1]), "never visited"),
        ("golden/CMT6.vrp", lambda _, routes: [routes[0][1::2] + routes[0][::2], *routes[1:]], "duration"),
        ("golden/Golden_1.vrp", change_longest(lambda route: route[1::2] + route[::2]), "length"),
        ("golden/Golden_9.vrp", join_first_two, "capacity"),
        ("mdvrptw/PR11A.vrp", change_longest(lambda route: route[::-1]), "window closes"),
        ("mdvrptw/PR11A.vrp", lambda _, routes: routes[::-1], "route #"),
        ("mdvrptw/PR11A.vrp", lambda _, routes: [[]] * 10 + routes, "no vehicle"),
        ("hfvrp/X101-FSMFD.vrp", lambda _, routes: [route for route in routes if route], "capacity"),
        ("pcvrptw/C1_10_1.vrp", change_longest(lambda route: route[::-1]), "window closes"),
        ("pcvrptw/C1_10_1.vrp", change_longest(lambda route: route + route[:1]), "visited 2 times"),
        ("pcvrptw/C1_10_1.vrp", lambda _, routes: [[node] for route in routes for node in route], "fleet"),
        ("pdptw/lc101.txt", change_longest(lambda route: route[::-1]), "before its pickup"),
        ("pdptw/lc101.txt", lambda _, routes: [routes[0][:1], routes[0][1:], *routes[1:]], "has its pickup"),
        ("pdptw/lc101.txt", join_first_two, "window closes"),
    ],
)
def test_a_solution_that_breaks_a_rule_fails(folder, file, damage, cause):
    instance, routes = published(folder / file)
    assert cause in verify(instance, damage(instance, routes)).violation


def test_published_routes_fail_under_tighter_limits(folder):
    instance, routes = published(folder / "mdvrptw/PR11A.vrp")
    shorter = [replace(vehicle, max_duration=400) for vehicle in instance.fleet]
    assert "duration" in verify(replace(instance, fleet=shorter), routes).violation
    instance, routes = published(folder / "pdptw/lc101.txt")
    assert "capacity" in verify(replace(instance, capacity=50), routes).violation


@pytest.mark.parametrize(
    ("family", "cause"), [("multitrip", "release times"), ("sitevrptw", "site-dependent"), ("gvrp", "groups")]
)
def test_other_families_are_refused_by_name(folder, family, cause):
    paths = list((folder / family).glob("*.vrp"))
    assert paths
    for path in paths:
        with pytest.raises(InputError, match=cause):
            read_instance(path)
