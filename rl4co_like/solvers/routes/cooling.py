"""One worker's annealing: the temperature and the penalty weights, set anew between slices of steps."""

from collections.abc import Callable
from functools import partial

import numpy as np

from rl4co_like.solvers.deadline import Deadline
from rl4co_like.solvers.routes import steps
from rl4co_like.solvers.routes.layout import HARD
from rl4co_like.solvers.routes.state import Search
from rl4co_like.solvers.scales import usual_mean

Advance = Callable[[int, float], object]
"""Takes so many steps at a temperature."""
Operator = Callable[[Search], Advance]

MAX_SLICE = 1000  # steps between looks at the clock
# Chosen on generated instances. Temperatures are in units of the state's `scale`.
FIRST_TEMPERATURE, LAST_TEMPERATURE = 1.0, 0.04
OVERLOADED_SHARE = 0.1  # of the routes, at first
WEIGHT_STEP = 0.1
SOFT = True
HEAT_POWER = 0.0
PRIZE_WORTH, PRIZE_HEAT = 3.0, 0.5
OVERTIME_WEIGHT, TARGET_MARGIN = 10.0, 0.03


def string_removal(search: Search) -> Advance:
    return partial(steps.anneal, search.state)


class Cooling:
    """The schedule of one search, by the share of the time that is spent."""

    def __init__(self, search: Search, operator: Operator) -> None:
        self.search, self.advance = search, operator(search)
        model = search.model
        sites = model.sites[model.customers]
        self.scale = float(model.state["scale"])
        self.mean_load = usual_mean(np.maximum(sites["demand"], sites["pickup"]))
        self.mean_score = usual_mean(sites["score"]) or 1.0
        self.is_soft = SOFT and self.mean_load > 0 and not model.state["has_peaks"]
        self.first_weight = self.load_weight = 10 * self.scale / self.mean_load if self.is_soft else HARD

    def run(self, deadline: Deadline, until: float) -> None:
        """Anneal from the loaded routes until the deadline's progress reaches `until`."""
        state = self.search.state
        count = min(MAX_SLICE, 10 * int(state["num_customers"]))
        while (progress := deadline.progress()) < until:
            state["load_weight"] = self.load_weight
            self.advance(count, self._prepare(progress))
            if self.is_soft:
                self._adapt_load_weight(progress, count)

    def _prepare(self, progress: float) -> float:
        """Set the weights that follow the schedule, and return the temperature."""
        state = self.search.state
        temperature = FIRST_TEMPERATURE * (LAST_TEMPERATURE / FIRST_TEMPERATURE) ** progress * self.scale
        if state["maximise"]:
            # While a score is worth about its detour, length guides the search. In the end only score counts.
            worth = PRIZE_WORTH * 100 ** max(5 * progress - 4, 0)
            state["prize_weight"] = worth * self.scale / self.mean_score
            state["greed"] = 1 / PRIZE_WORTH
            return temperature * PRIZE_HEAT * PRIZE_WORTH
        if state["min_max"] and state["has_best"]:
            state["overtime_weight"] = OVERTIME_WEIGHT
            state["target_duration"] = state["best_duration"] * (1 - TARGET_MARGIN * (1 - progress))
        return temperature

    def _adapt_load_weight(self, progress: float, count: int) -> None:
        """Hold a falling share of the routes overloaded, and at last none."""
        state = self.search.state
        allowed = OVERLOADED_SHARE * state["num_driven"] * (1 - progress / 0.9)
        step = WEIGHT_STEP * min(count / state["num_customers"], 1)
        is_over = state["num_overloaded"] > max(allowed, 0)
        factor = np.exp(step * (1 + 4 * (progress > 0.9)) if is_over else -step)
        self.load_weight = float(np.clip(self.load_weight * factor, 1e-3 * self.first_weight, 1e100))
