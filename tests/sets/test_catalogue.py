import csv
import subprocess
import sys

import pytest

from rl4co_like import sets
from rl4co_like.errors import InputError
from rl4co_like.formats import read_solution
from rl4co_like.problems import verify

# The reference data's notes name these two, whose solutions do not have their stated costs.
WRONG_SOLUTIONS = {"B-n57-k7", "E-n30-k3"}


def test_the_package_has_the_facts_of_the_reference_catalogue(shared):
    rows = list(csv.DictReader((shared / "instances/catalogue.csv").read_text().splitlines()))
    assert len(rows) == sum(len(each.members) for each in sets.list_sets().values())
    for row in rows:
        (member,) = sets.find_members(f"{row.pop('set')}:{row['name']}")
        assert member.best_known == float(row.pop("best_known"))
        assert {key: getattr(member, key) for key in row} == row


def test_published_members_read_and_their_solutions_have_the_best_known_value(published):
    solved = set()
    for member, file in published.items():
        ((instance, value),) = sets.load(str(member))
        assert (instance.name, instance.problem) == (member.name, member.problem)
        assert instance.size == int(member.size.partition("x")[0])
        assert value == (45214 if member.name == "linhp318" else member.best_known)
        for path in (file.with_suffix(".sol"), file.with_suffix(".opt.tour")):
            if path.exists() and member.name not in WRONG_SOLUTIONS:
                verdict = verify(instance, read_solution(path, instance).solution)
                assert verdict.feasible and verdict.cost == pytest.approx(value), member
                solved.add(member.set_name)
    assert {member.set_name for member in published} == set(sets.list_sets())
    assert {"tsplib", "cvrplib-x", "solomon"} <= solved


def test_the_catalogue_gives_the_rounding_and_the_place_in_a_file(own_sets, mirror):
    (near, _), (ceiling, value) = sets.load("towns")
    assert (near.rounding, ceiling.rounding) == ("nearest", "ceiling")
    assert verify(ceiling, [0, 1, 2, 3]).cost == value == 4 * 142
    ((second, value),) = sets.load("FLOWS:F2")
    assert second.name == "f2" and verify(second, [0, 1]).cost == value == 15
    sets.load("flows")
    assert mirror.asked == ["near4.tsp", "ceil4.tsp", "both.txt"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("towns:near4", {"rounding": "exact"}),
        ("towns:near4", {"problem": "shpp"}),
        ("fleets", {"capacity": 20}),
    ],
)
def test_an_option_that_changes_the_instance_takes_its_value_away(own_sets, name, options):
    with pytest.warns(UserWarning, match=next(iter(options))):
        assert sets.load(name, **options)[0][1] is None


def test_options_that_change_nothing_keep_the_value(own_sets):
    assert sets.load("fleets", problem="cvrp", rounding="nearest", vehicles=2, capacity=10)[0][1] == 800


def test_an_unknown_set_gets_the_nearest():
    with pytest.raises(InputError, match=r"'solomon'\?"):
        sets.load("salomon")


def test_listing_and_loading_import_no_torch(published):
    code = "import sys; from rl4co_like import sets; value = sets.load('lawrence:la01')[0][1]; "
    code += "print(value, 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["666", "False"]


def test_list_shows_the_sets_with_their_credit_and_fetches_nothing(command, mirror, cache):
    status, out, _ = command("list")
    assert status == 0 and all(f"  {name} " in out for name in sets.list_sets()) and "Uchoa" in out
    status, out, _ = command("list lawrence")
    assert status == 0 and out.count("lawrence:la") == 40 and " 666 " in out
    assert not mirror.asked and not cache.exists()
