"""The sets and their members: where each file lies, how it is read, and its best known value."""

import csv
import tomllib
import warnings
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from rl4co_like.formats import BestKnown, Instance, read_instances
from rl4co_like.formats.best_known import ROUNDING_OF_CONVENTION
from rl4co_like.sets import download

_SETS, _MEMBERS = Path(__file__).with_name("sets.toml"), Path(__file__).with_name("members.csv")


@dataclass(frozen=True)
class Member:
    """One instance of a set. As a string it is `SET:NAME`.

    Attributes:
        set_name: The set's name.
        name: The instance's name.
        problem: The name of its env.
        size: Nodes with the depot, as in `101`, or jobs and machines, as in `20x5`.
        best_known: The value as published. That of `linhp318` leaves out a fixed edge, which `lookup` adds.
        convention: The rule under which the value holds, such as `tsplib-nint`.
        github_path: The file's owner, repository, commit and path.
        sha256: The file's checksum.
        position: Which of the file's instances this is, from 0.
    """

    set_name: str
    name: str
    problem: str
    size: str
    best_known: float
    convention: str
    github_path: str = field(repr=False)
    sha256: str = field(repr=False)
    position: int = field(default=0, repr=False)

    def __str__(self) -> str:
        return f"{self.set_name}:{self.name}"

    @property
    def path(self) -> Path:
        """The file's place in the cache, whether or not it has been fetched."""
        return download.cache_folder() / self.set_name / self.github_path.rpartition("/")[2]

    def fetch(self) -> Path:
        """Download the file unless the cache has it whole, and return `path`. May raise a `DownloadError`."""
        download.fetch(self.github_path, self.sha256, self.path)
        return self.path

    def read(self, **options: Any) -> Instance:
        """Fetch the instance, and read it under its convention. Options are as for `read_instances`."""
        options = self._with_rounding(options) | {"problem": options.get("problem") or self.problem}
        instance: Any = read_instances(self.fetch(), **options)[self.position]
        return instance if instance.name == self.name else replace(instance, name=self.name)

    def lookup(self, instance: Instance, *, cost: float | None = None, **options: Any) -> float | None:
        """The best known value of what `read(**options)` gave, counted as `verify` counts a cost.

        If the options change the instance, or `cost` is too good, there is a warning and the result is None.
        """
        options = self._with_rounding(options)
        if options.get("problem") == self.problem:
            del options["problem"]
        value = _best_known().lookup(self.path, instance, cost=cost, **options)
        if value is None and options["rounding"] != (rounding := ROUNDING_OF_CONVENTION.get(self.convention)):
            warnings.warn(
                f"{self}: no gap: the best known value is for the rounding {rounding}", stacklevel=2
            )
        return value

    def _with_rounding(self, options: dict[str, Any]) -> dict[str, Any]:
        return options | {"rounding": options.get("rounding") or ROUNDING_OF_CONVENTION.get(self.convention)}


@dataclass(frozen=True)
class BenchmarkSet:
    """A public set of instances.

    Attributes:
        name: What `solve` calls it.
        problem: The name of its env.
        credit: Its authors, whom a paper should cite.
        repository: The GitHub repository from which its files are fetched.
        members: Its instances.
    """

    name: str
    problem: str
    credit: str
    repository: str
    members: tuple[Member, ...] = field(repr=False)


def list_sets() -> dict[str, BenchmarkSet]:
    """Every set by name. Nothing is fetched."""
    return {each.name: each for each in _read_sets()}


@cache
def _read_sets() -> list[BenchmarkSet]:
    rows = list(csv.DictReader(_MEMBERS.read_text().splitlines()))
    sets = []
    for name, facts in tomllib.loads(_SETS.read_text()).items():
        members, earlier = [], Counter[str]()
        for row in (row for row in rows if row["set"] == name):
            value = float(row["best_known"])
            member = Member(
                set_name=name,
                name=row["name"],
                problem=facts["problem"],
                size=row["size"],
                best_known=int(value) if value.is_integer() else value,
                convention=row["convention"],
                github_path=f"{facts['folder']}/{row['file']}",
                sha256=row["sha256"],
                position=earlier[row["file"]],
            )
            members.append(member)
            earlier[row["file"]] += 1
        repository = "/".join(facts["folder"].split("/")[:2])
        sets.append(BenchmarkSet(name, facts["problem"], facts["credit"], repository, tuple(members)))
    return sets


@cache
def _best_known() -> BestKnown:
    return BestKnown(_MEMBERS)
