"""A routing instance from a user's own table, which tells its solutions in that table's words."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from rl4co_like.problems.instance import Solution
from rl4co_like.problems.routing import RoutingInstance

Visit = dict[str, Any]
"""`name`, `id` and `row`; `arrival`, `start` of service and `departure`; `demand`, and the `load` on leaving;
the `distance` so far. What the table has no column for is left out."""


@dataclass(frozen=True, eq=False, kw_only=True)
class StopsInstance(RoutingInstance):
    """The stops of a table, a matrix or a list of points.

    Attributes:
        ids: Each node's entry in a column of ids.
        home: The node at which a tour is said to start.
        is_clock: Whether times are minutes from a midnight.
        epoch: That midnight, if the table has dates.
    """

    ids: tuple[str, ...] | None = None
    home: int = 0
    is_clock: bool = False
    epoch: datetime | None = None

    @property
    def has_itinerary(self) -> bool:
        """Whether `itinerary` says more than a solution does."""
        return self.has_routes or self.labels is not None

    def name_of(self, node: int) -> str:
        """A stop's name, or else its id, or else its row below the header, counted from 1."""
        return (self.labels and self.labels[node]) or (self.ids and self.ids[node]) or f"row {node + 1}"

    def describe_time(self, time: float) -> str:
        """A time of day, with its seconds if it has any, where the table has those."""
        if not self.is_clock or not 0 <= time < math.inf:
            return super().describe_time(time)
        minutes, seconds = divmod(round(60 * time), 60)
        return self._clock(minutes, f":{seconds:02}" if seconds else "")

    def itinerary(self, solution: Solution) -> list[list[Visit]]:
        """The visits of each route that is driven, from its depot and back."""
        if not self.has_routes:
            first = solution.index(self.home)
            return [self._visits([*solution[first:], *solution[: first + (self.problem != "shpp")]])]
        types = self.type_of_vehicle if self.fleet else [0] * len(solution)
        depots = [vehicle.depot for vehicle in self.vehicle_types]
        routes = zip(solution, types, strict=False)
        return [self._visits([depots[kind], *route, depots[kind]]) for route, kind in routes if len(route)]

    def _visits(self, nodes: list[int]) -> list[Visit]:
        legs = self.distances(nodes[:-1], nodes[1:])
        columns: dict[str, list[Any]] = {"name": [self.name_of(node) for node in nodes]}
        if self.ids:
            columns["id"] = [self.ids[node] or None for node in nodes]
        columns["row"] = [int(node) + 1 for node in nodes]
        if self.time_windows is not None:
            times = zip(("arrival", "start", "departure"), self._times(nodes, legs / self.speed), strict=True)
            columns |= {key: [self._time_entry(time) for time in each] for key, each in times}
        if self.demands is not None and self.demands.any():
            demands = self.demands[nodes]
            for key, loads in (("demand", demands), ("load", demands.sum() - demands.cumsum())):
                columns[key] = (loads if self.load_scale == 1 else loads / self.load_scale).tolist()
        columns["distance"] = np.append(0, legs.cumsum()).round(4).tolist()
        return [
            {key: value for key, value in zip(columns, values, strict=True) if value is not None}
            for values in zip(*columns.values(), strict=True)
        ]

    def _times(self, nodes: list[int], legs: np.ndarray) -> np.ndarray:
        """Arrivals, starts and departures `[3, visits]`. A vehicle leaves in time for its first window."""
        assert self.time_windows is not None and self.service_times is not None
        opens, times = self.time_windows[nodes, 0], np.full((3, len(nodes)), np.nan)
        times[2, 0] = max(opens[0], opens[1] - legs[0])
        for visit, leg in enumerate(legs, start=1):
            arrival = times[2, visit - 1] + leg
            start = max(arrival, opens[visit])
            times[:, visit] = arrival, start, start + self.service_times[nodes[visit]]
        times[1:, -1] = np.nan
        return times

    def _time_entry(self, time: float) -> str | float | None:
        if math.isnan(time):
            return None
        return self._clock(round(time)) if self.is_clock else round(float(time), 4)

    def _clock(self, time: int, seconds: str = "") -> str:
        days, minutes = divmod(time, 24 * 60)
        clock = f"{minutes // 60:02}:{minutes % 60:02}{seconds}"
        if self.epoch and days < (datetime.max.year - self.epoch.year) * 365:
            return f"{self.epoch.date() + timedelta(days)} {clock}"
        return clock + f" +{days}d" * bool(days)
