"""The steps from a file to a result: read, construct, verify, improve, verify."""

import copy
import time
import warnings
from contextlib import nullcontext
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from rl4co_like.errors import InputError, InvalidSolutionError, require_count
from rl4co_like.files import PathLike
from rl4co_like.pretrained import BRIEFLY_TRAINED
from rl4co_like.problems import (
    Instance,
    SequencingInstance,
    Solution,
    UnsupportedInstanceError,
    Verdict,
    verify,
)
from rl4co_like.sets.names import only_member
from rl4co_like.solvers import count_workers, initial_solution, search, supports
from rl4co_like.solvers.deadline import require_seconds
from rl4co_like.solvers.interrupts import noting_interrupts
from rl4co_like.solving.cold_start import loading_torch
from rl4co_like.solving.inputs import read_instance
from rl4co_like.solving.policies import Policies, unsuitable
from rl4co_like.solving.published_fleet import solve_with_published_fleet
from rl4co_like.solving.result import Result

_MAX_SEED = 2**32 - 1  # As for `train` and `generate`.
_MAX_UNCOMPILED = 60
"""Up to this size, plain torch decodes an instance in about the time that loading the kernels takes."""


class Start(NamedTuple):
    name: str
    solution: Solution
    verdict: Verdict


def solve(
    path: PathLike | ArrayLike,
    *,
    policy: Any = None,
    use_policy: bool = True,
    time_limit: float = 3.0,
    seed: int = 0,
    **options: Any,
) -> Result:
    """Solve an instance file with a policy, improve the solution by search, and verify it.

    Args:
        path: An instance file, or an npz dataset with `problem`. `FILE#name` picks one of several instances.
            Or an array of points `[n, 2]`, or of distances `[n, n]`. Or a benchmark set's member, as in
            `tsplib:berlin52`.
        policy: A loaded policy, a path to weights, or a shipped name. By default the shipped policy for the
            problem, or a simple rule where none suits. An `NDSPolicy` guides the search from that start.
        use_policy: With False, start from that rule in any case.
        time_limit: Seconds of search after the start; 0 means the start alone.
        seed: For the policy's and the search's random choices.
        **options: How to read the file: the fields of `formats.ReadOptions`, such as `rounding`.

    Raises:
        InputError: For a bad file, option or policy.
    """
    solver = Solver(policy=policy, use_policy=use_policy, time_limit=time_limit, seed=seed)
    instance = read_instance(path, **options)
    if solver.time_limit > 0 and only_member(path):
        return solve_with_published_fleet(solver.solve, instance)
    return solver.solve(instance)


class Solver:
    """Solves any number of instances, and loads each policy once. The arguments are those of `solve`."""

    is_one_off = False
    """Whether the process solves one instance only, so that a small one is not worth compiling for."""

    def __init__(
        self, *, policy: Any = None, use_policy: bool = True, time_limit: float = 3.0, seed: int = 0
    ) -> None:
        self.time_limit = require_seconds("the time limit", time_limit)
        if require_count("seed", seed, minimum=0) > _MAX_SEED:
            raise InputError(f"seed must be at most {_MAX_SEED}, not {seed}")
        if policy is not None and not use_policy:
            raise InputError("a policy was given, but use_policy is False")
        self.policies = Policies(policy) if use_policy else None
        self.seed = int(seed)

    def solve(self, instance: Instance) -> Result:
        """Ctrl-C during the search gives the best solution so far, and before it is raised."""
        if not isinstance(instance, Instance):
            raise InputError(f"expected an instance, as read_instances returns, not {instance!r:.60}")
        began = time.perf_counter()
        loads_policy = self.is_one_off and self.policies and self.policies.has_candidate(instance)
        with loading_torch(instance if self.time_limit else None) if loads_policy else nullcontext():
            guide = self.policies.guide(instance) if self.policies else None
            start, solution, first = self._start(instance)
        verdict = first
        if first.cost is None:
            raise InvalidSolutionError(f"{instance.name}: the {start} gave no solution: {first.violation}")

        interrupted = False
        is_optimal = first.feasible and first.cost == 0 and not instance.maximise
        if self.time_limit > 0 and not is_optimal and supports(search, instance):
            candidate = None
            with noting_interrupts() as pressed:
                candidate = (search if guide is None else guide.search)(
                    instance, solution, seconds=self.time_limit, seed=self.seed, workers=count_workers()
                )
            interrupted = pressed.is_set()
            if candidate is not None:
                solution, verdict = _better(instance, solution, first, candidate)

        order = None
        if isinstance(instance, SequencingInstance):
            order, solution = solution, instance.schedule(solution)
        assert verdict.cost is not None
        return Result(
            instance,
            solution,
            cost=verdict.cost,
            policy_cost=first.cost,
            seconds=time.perf_counter() - began,
            violation=verdict.violation,
            start=start,
            start_violation=first.violation,
            order=order,
            interrupted=interrupted,
        )

    def _start(self, instance: Instance) -> Start:
        is_given = self.policies is not None and self.policies.starter() is not None
        for name, policy in self.policies.candidates(instance) if self.policies else ():
            from rl4co_like.solving.construction import construct

            if self.is_one_off and instance.num_decisions <= _MAX_UNCOMPILED and hasattr(policy, "fused"):
                policy = copy.copy(policy)
                policy.fused = False
            try:
                solution = construct(instance, policy, self.seed)
            except UnsupportedInstanceError as error:
                if is_given:
                    raise unsuitable(name, instance, error) from error
                continue
            if getattr(instance, "fixed_edges", None) is not None:
                solution = search(instance, solution, seconds=0) or solution
            start = Start(f"policy {name}", solution, verify(instance, solution))
            # A shipped policy knows no fleet limit, and measures straight lines.
            is_doubtful = not is_given and (name in BRIEFLY_TRAINED or not start.verdict.feasible)
            if is_doubtful and supports(initial_solution, instance):
                rule = self._rule_start(instance)
                if _rank(instance, rule.solution, rule.verdict) < _rank(instance, solution, start.verdict):
                    return rule
            return start
        return self._rule_start(instance)

    def _rule_start(self, instance: Instance) -> Start:
        if supports(initial_solution, instance):
            rule, solution = initial_solution(instance)
        else:
            from rl4co_like.solving.construction import play_env_rule

            rule, solution = play_env_rule(instance, self.seed)
        return Start(f"rule {rule}", solution, verify(instance, solution))


def _rank(instance: Instance, solution: Solution, verdict: Verdict) -> tuple[float, ...]:
    """Smaller is better. Infeasible solutions come last, and tie."""
    if not verdict.feasible or verdict.cost is None:
        return (1,)
    return (0, *instance.rank(solution, verdict.cost))


def _better(instance: Instance, start: Solution, first: Verdict, found: Solution) -> tuple[Solution, Verdict]:
    """The search's solution if it is feasible and ranks before the start, and else the start."""
    verdict = verify(instance, found)
    if not verdict.feasible:
        message = (
            f"{instance.name}: kept the start, as the search's solution is infeasible: {verdict.violation}"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=4)
        return start, first
    if _rank(instance, start, first) <= _rank(instance, found, verdict):
        return start, first
    return found, verdict
