"""One worker's routes in the tables of the compiled search, and their way in and out."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rl4co_like.problems.fields import Integers
from rl4co_like.solvers.routes import loading
from rl4co_like.solvers.routes.layout import ABSENT, CACHE_LINE, FIRST_TYPE, FOREIGN, STATE, TABLES
from rl4co_like.solvers.routes.model import Model
from rl4co_like.solvers.routes.trips import Trip

NO_JOINS = np.empty((0, 2), np.int64)


class Search:
    """Owns a `STATE` record, `state`, and the `tables` that it points to. It must outlive the record."""

    def __init__(self, model: Model, random: np.random.Generator) -> None:
        self.model, self.random = model, random
        size = model.instance.size
        # A step may empty every route and open as many. Pages that no route reaches take no memory.
        routes = FIRST_TYPE + len(model.types) + 2 * size + 2
        lengths = dict.fromkeys(("nodes", "kept_nodes", "best", "entries"), size + routes)
        lengths |= {"routes": routes, "kept_routes": routes, "sites": size, "sweep": size}
        self.tables: dict[str, Any] = {key: _aligned(count, TABLES[key]) for key, count in lengths.items()}
        self.tables |= {
            key: getattr(model, key)
            for key in ("neighbours", "neighbour_lengths", "fan", "order_keys", "matrix")
        }
        self.state: Any = np.array([model.state], STATE)[0]
        for key, table in self.tables.items():
            self.state[key] = table.ctypes.data

    def __reduce__(self) -> Any:
        raise TypeError("a Search holds addresses, so it cannot be copied: load its trips into a new one")

    def load(
        self,
        trips: Sequence[Trip],
        *,
        customers: Integers | None = None,
        vehicles: Integers | None = None,
        joins: Integers = NO_JOINS,
    ) -> None:
        """Start again from these routes, with the settings as they are. Others' customers are absent.

        Args:
            trips: No customer may occur twice. A route that breaks a rule is left out.
            customers: Those that the search may touch, in the order of the model's sweep; all by default.
            vehicles: How many of each type it may use; the fleet by default.
            joins: See `loading.load`.
        """
        self._clear(self.model.sweep if customers is None else customers)
        if vehicles is not None:
            for key in ("routes", "kept_routes"):
                self.tables[key]["spare"][FIRST_TYPE : self.state["first_route"]] = vehicles
        visits = [customer for trip in trips for customer in trip.visits]
        columns = visits, [len(trip.visits) for trip in trips], [trip.kind for trip in trips]
        loading.load(self.state, *(np.array(each, np.int64) for each in columns), joins)

    def current(self) -> list[Trip]:
        """The routes that were last accepted. They may leave out required customers."""
        return self._trips(self.tables["nodes"]["next"], self.tables["routes"]["kind"])

    def best(self) -> list[Trip] | None:
        """The best feasible routes since `load`."""
        best = self.tables["best"]
        return (
            self._trips(best["next"], best["kind"][self.state["size"] :]) if self.state["has_best"] else None
        )

    def rank(self) -> tuple[float, ...]:
        """Of the current routes; smaller is better. Broken rules come first, and then the objective."""
        state, sites = self.state, self.model.sites
        routes = self.tables["routes"][state["first_route"] : state["end_route"]]
        routes = routes[routes["size"] > 0]
        absent = sites[self.tables["nodes"]["route"][: len(sites)] == ABSENT]
        costs = [*(routes["fixed_cost"] + routes["unit_cost"] * routes["length"])]
        costs += [] if state["visits_all"] or state["maximise"] else [*absent["penalty"]]
        lead = routes["duration"].max(initial=0) if state["min_max"] else 0
        lead = math.fsum(absent["score"]) if state["maximise"] else lead
        return (
            state["num_missing"],
            max(state["shortfall"] - state["score_tolerance"], 0),
            lead,
            math.fsum(costs),
        )

    def _trips(self, successors: Any, kinds: Any) -> list[Trip]:
        size, first, end = (int(self.state[key]) for key in ("size", "first_route", "end_route"))
        following, trips = successors[: size + end].tolist(), []
        for route, kind in enumerate(kinds[first:end].tolist(), start=first):
            visits, node = [], following[size + route]
            while kind and node < size:
                visits.append(node)
                node = following[node]
            if visits:
                trips.append(Trip(kind - FIRST_TYPE, visits))
        return trips

    def _clear(self, customers: Integers) -> None:
        model, state, tables = self.model, self.state, self.tables
        instance, size, first = model.instance, model.instance.size, int(state["first_route"])
        end = max(int(state["end_route"]), first)
        for key, count in {"nodes": size + end, "best": size + end, "routes": end}.items():
            tables[key][:count].view(np.uint8)[:] = 0
        nodes, routes, sites = tables["nodes"], tables["routes"], model.sites
        columns = {"x": sites["x"], "y": sites["y"], "site": np.arange(size), "route": FOREIGN}
        columns |= {"ready": np.nan, "latest": np.nan}
        columns |= {"head_pickups": sites["pickup"], "tail_demands": sites["demand"]}
        for key, values in columns.items():
            nodes[key][:size] = values
        nodes["route"][customers] = ABSENT
        nodes[size + FIRST_TYPE : size + first], routes[FIRST_TYPE:first] = model.depots, model.types
        routes["seen"][:FIRST_TYPE] = np.iinfo(np.int64).max
        for key, count in {"nodes": size + end, "routes": end}.items():
            tables[f"kept_{key}"][:count].view(np.uint8)[:] = tables[key][:count].view(np.uint8)
        tables["sites"].view(np.uint8)[:], tables["sweep"][: len(customers)] = sites.view(np.uint8), customers

        for key in ("free", "missing", "outdated", "driven", "served"):
            state[f"num_{key}"] = 0
        state["kept_free"] = state["has_best"] = 0
        state["end_route"] = state["kept_end"] = first
        state["num_customers"] = len(customers)
        state["sweep_position"] = self.random.integers(max(len(customers), 1))
        state["random"] = self.random.integers(2**63)
        state["shortfall"] = (instance.min_score or -np.inf) - sites["score"][instance.depots].sum()


def _aligned(count: int, dtype: np.dtype[Any]) -> Any:
    memory = np.zeros(count * dtype.itemsize + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][: count * dtype.itemsize].view(dtype)
