"""One worker's annealing: the temperature and the weights, which are set anew between slices of steps."""

from collections.abc import Callable
from functools import partial

from rl4co_like.solvers.deadline import Deadline
from rl4co_like.solvers.routes import steps
from rl4co_like.solvers.routes.state import Search
from rl4co_like.solvers.scales import usual_mean

Advance = Callable[[int, float], object]
"""Takes so many steps at a temperature."""
Operator = Callable[[Search], Advance]

MAX_SLICE = 1000  # steps between looks at the clock
# Chosen on generated instances. Temperatures are in units of the state's `scale`.
FIRST_TEMPERATURE, LAST_TEMPERATURE = 1.4, 0.04
FULL_HEAT_STEPS = 800  # for each customer; with fewer, a hot start could not be made good
RUGGED_HEAT = 1.7  # time windows and mixed fleets make local optima deeper
PRIZE_WORTH, PRIZE_HEAT = 1.0, 6.0  # of an orienteer's mean score, in the same units; and its heat
OVERTIME_WEIGHT, TARGET_MARGIN = 10.0, 0.03


def string_removal(search: Search) -> Advance:
    return partial(steps.anneal, search.state)


class Cooling:
    """The schedule of one search, by the share of the time that is spent."""

    def __init__(self, search: Search, operator: Operator) -> None:
        self.search, self.advance = search, operator(search)
        model = search.model
        self._mean_score = usual_mean(model.sites["score"][model.customers]) or 1.0
        self._heat = (
            RUGGED_HEAT if model.instance.time_windows is not None or model.state["is_mixed"] else 1.0
        )
        self._sweeps = self._spent = 0.0  # steps for each customer so far, and their share of the time

    def run(self, deadline: Deadline, until: float, settling: float = 1.0) -> None:
        """Anneal the loaded routes to the progress `until`, or for `settling` once they are feasible."""
        customers, progress = int(self.search.state["num_customers"]), deadline.progress()
        count = min(MAX_SLICE, 10 * customers)
        while progress < until:
            self.advance(count, self._prepare(progress))
            began, progress = progress, deadline.progress()
            self._sweeps, self._spent = self._sweeps + count / customers, self._spent + progress - began
            if self.search.state["has_best"]:
                until = min(until, progress + settling)

    def _prepare(self, progress: float) -> float:
        """Set the weights that follow the schedule, and return the temperature."""
        state, expected_steps = self.search.state, self._sweeps / max(self._spent, 1e-9)
        share = min(max(expected_steps / FULL_HEAT_STEPS, 1e-3), 1)
        first = self._heat * FIRST_TEMPERATURE * share**0.5
        last = min(LAST_TEMPERATURE, first / 10)
        temperature = float(first ** (1 - progress) * last**progress * state["scale"])
        if state["maximise"]:
            # While a score is worth about its detour, length guides the search. In the end only score counts.
            worth = PRIZE_WORTH * 100 ** max(5 * progress - 4, 0)
            state["prize_weight"], state["greed"] = worth * state["scale"] / self._mean_score, 1 / PRIZE_WORTH
            return temperature * PRIZE_HEAT
        if state["min_max"] and state["has_best"]:
            state["overtime_weight"] = OVERTIME_WEIGHT
            state["target_duration"] = state["best_duration"] * (1 - TARGET_MARGIN * (1 - progress))
        return temperature
