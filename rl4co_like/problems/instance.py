"""The base of all instance types, and the result of verifying a solution."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import singledispatch
from importlib import import_module
from typing import Any, ClassVar

from rl4co_like.errors import InputError

Solution = Any
"""Nested lists of numbers, in the form that the instance's type describes. Indices count from 0."""


class UnsupportedInstanceError(InputError):
    """An env or a policy cannot express an instance, which may well be valid."""


class Instance:
    """One instance of a problem, in its file's own units. A subclass is usually a frozen dataclass.

    `verify`, `solvers.initial_solution`, `solvers.search`, `solvers.improve` and `plots.draw` dispatch on the
    subclass.

    Attributes:
        name: What results call the instance.
        problem: The name of its env.
        family: For a built-in type, the module of `solvers` and of `plots` that has those functions for it.
    """

    name: str
    problem: str
    family: ClassVar[str | None] = None

    @property
    def size(self) -> int:
        """The number of nodes, jobs or items."""
        raise NotImplementedError(f"{type(self).__name__} must define size")

    @property
    def num_decisions(self) -> int:
        """About how many steps an episode takes."""
        return self.size

    @property
    def objective(self) -> str:
        """What results call the objective's value."""
        return "score" if self.maximise else "cost"

    @property
    def maximise(self) -> bool:
        """Whether a larger objective is better."""
        return False

    @property
    def solution_suffix(self) -> str:
        """The extension of a solution file."""
        return ".json"

    @property
    def env_names(self) -> tuple[str, ...]:
        """The envs whose shipped policies may solve the instance, the most faithful first."""
        return (self.problem,)

    def conventions(self) -> dict[str, str]:
        """What a result must state for its cost to be comparable, such as the rounding rule."""
        return {}

    def rank(self, solution: Solution, cost: float) -> tuple[float, ...]:
        """What orders feasible solutions: the one with the smaller rank is better."""
        return (-cost if self.maximise else cost,)

    def solution_fields(self, solution: Solution) -> dict[str, Any]:
        """The entries that give a solution in JSON."""
        return {"solution": solution}

    def remark(self, solution: Solution) -> str | None:
        """Why the cost of this feasible solution may not be comparable with published values."""
        return None

    def describe_size(self) -> str:
        """The size in words."""
        return f"size {self.size}"


@dataclass(frozen=True)
class Verdict:
    """What the verifier found.

    Attributes:
        cost: The objective, which is a score where the instance maximises. None if the solution is too
            malformed to have one.
        violation: The first broken rule and its node or job, in one line; None if every rule holds.
    """

    cost: float | None
    violation: str | None = None

    @property
    def feasible(self) -> bool:
        """Whether every rule holds."""
        return self.violation is None


@singledispatch
def verify(instance: Instance, solution: Solution) -> Verdict:
    """Judge a solution, which may be malformed. Add an instance type with `@verify.register`."""
    raise InputError(f"{type(instance).__name__} has no verifier: add one with @verify.register")


def family_function(package: str, name: str, instance: Instance) -> Callable[..., Any]:
    """The function `name` of the instance's family in `package`, which is imported on first use."""
    if (family := getattr(instance, "family", None)) is None:
        raise NotImplementedError(f"{type(instance).__name__} has no {name}: add one with @{name}.register")
    return getattr(import_module(f"{package}.{family}"), name)
