import sys
from pathlib import Path
from types import SimpleNamespace

import pytest


def nearest_neighbour(instance, policy, seed):
    demands = [0] * instance.size if instance.demands is None else instance.demands.tolist()
    waiting = [node for node in range(instance.size) if node != instance.depot]
    routes = []
    while waiting:
        route, here, room = [], instance.depot, instance.capacity or 0
        while fitting := [node for node in waiting if demands[node] <= room]:
            here = fitting[instance.distances(here, fitting).argmin()]
            room -= demands[here]
            route.append(here)
            waiting.remove(here)
        routes.append(route)
    if instance.problem == "tsp":
        return [instance.depot, *(node for route in routes for node in route)]
    return routes


@pytest.fixture
def construction(monkeypatch):
    """Put the nearest-neighbour rule in the policy's place. A test may assign another `construct`."""
    module = SimpleNamespace(construct=nearest_neighbour)
    monkeypatch.setitem(sys.modules, "rl4co_like.solving.construct", module)
    return module


@pytest.fixture
def towns():
    return Path(__file__).parents[2] / "data/examples/towns60.tsp"


@pytest.fixture
def deliveries():
    return Path(__file__).parents[2] / "data/examples/deliveries41.vrp"


@pytest.fixture
def write_instance(tmp_path):
    """Write points as a TSP file or, given demands, as a CVRP file."""

    def write(points, demands=None, capacity=None, depot=0, name="tiny"):
        lines = [f"DIMENSION : {len(points)}", "EDGE_WEIGHT_TYPE : EUC_2D", "NODE_COORD_SECTION"]
        lines += [f"{number} {x} {y}" for number, (x, y) in enumerate(points, start=1)]
        if demands is not None:
            lines += [f"CAPACITY : {capacity}", "DEMAND_SECTION"]
            lines += [f"{number} {demand}" for number, demand in enumerate(demands, start=1)]
            lines += ["DEPOT_SECTION", str(depot + 1), "-1"]
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(lines))
        return path

    return write
