"""Each parser that `fuzz.py` tries: our own small files, how to read them, and what a valid result is."""

import gzip
import json
import math
import pickle
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import time
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import mutations

from rl4co_like import formats
from rl4co_like.errors import InputError
from rl4co_like.formats.itineraries import write_itinerary
from rl4co_like.solving import verify

EXAMPLES = Path(__file__).parents[1] / "data/examples"
STORED = Path(__file__).parents[1] / "tests/stored/files"

_POINTS = "NODE_COORD_SECTION\n1 16.47 96.10\n2 16.47 94.44\n3 20.09 92.54\n4 22.39 93.37\n"
_LOADS = "CAPACITY : 9\nDEMAND_SECTION\n1 4\n2 0\n3 9\n4 1\nDEPOT_SECTION\n2\n-1\n"
_WINDOWS = "VEHICLES : 3\nSERVICE_TIME : 2\nTIME_WINDOW_SECTION\n1 5 20\n2 0 90\n3 9 30\n4 0 40\n"
_TSPLIB = (
    f"TYPE : TSP\nDIMENSION : 4\nEDGE_WEIGHT_TYPE : GEO\n{_POINTS}FIXED_EDGES_SECTION\n1 2\n2 4\n-1\nEOF\n",
    f"TYPE : VRPTW\nDIMENSION : 4\nEDGE_WEIGHT_TYPE : EUC_2D\n{_POINTS}{_LOADS}{_WINDOWS}",
    "DIMENSION : 2\nEDGE_WEIGHT_TYPE : MAN_3D\nNODE_COORD_SECTION\n0 1 2 3\n1 -4 5 6e2\n",
)
_FLEETS = (
    f"TYPE : OVRP\nDISTANCE : 90\nSERVICE_TIME : 2\nSCALE : 100\nEDGE_WEIGHT_TYPE : FLOOR_2D\n"
    f"{_POINTS}{_LOADS}",
    f"EDGE_WEIGHT_TYPE : EUC_2D\n{_POINTS}{_WINDOWS}CAPACITY : 9\nDEMAND_SECTION\n1 4\n2 0\n3 9\n4 0\n"
    "VEHICLES_MAX_DURATION : 50\nVEHICLES_DEPOT_SECTION\n1 2\n2 2\n3 4\nDEPOT_SECTION\n2\n4\n",
    f"TYPE : PDPTW\nCAPACITY : 5\nEDGE_WEIGHT_TYPE : EXACT_2D\n{_POINTS}5 1 1\nPICKUP_AND_DELIVERY_SECTION\n"
    "1 0 0 999 0 0 0\n2 3 0 99 1 0 3\n3 -3 0 99 1 2 0\n4 -1 5 500 0 5 0\n5 1 0 300 0 0 4\n",
)
_CORDEAU = "6 1 1 2\n0 9\n40 9\n1 3 0 1 4 1 2 1 2 0 4\n2 0 0 0 0 0 0 0 50\n3 0 4 0 0 0 0 0 50\n"
_EXPLICIT = "DIMENSION : 4\nEDGE_WEIGHT_TYPE : EXPLICIT\nEDGE_WEIGHT_FORMAT : {}\nEDGE_WEIGHT_SECTION\n{}\n"
_MATRICES = (
    _EXPLICIT.format("LOWER_ROW", "1 2\ninf 4 5\n6") + _LOADS,
    _EXPLICIT.format("UPPER_DIAG_ROW", "0 1 2 3 0 4.5 5 0 6 0")
    + _POINTS.replace("NODE_COORD", "DISPLAY_DATA"),
)
_TAILLARD = "Nb of jobs, Nb of Machines, Time seed\n2 2 840612802\nTimes\n3 4\n5 6\nMachines\n1 2\n2 1\n" * 2
_SHOPS = ("2 2\n3 4\n5 6\n1 2\n2 1\n", "3 2\n1 2 3\n4 5 6\n")
_OR_LIBRARY = "Two shops\n" + "".join(
    f"+++\ninstance {name}\n+++\nA shop\n2 2\n0 3 1 4\n1 5 0 6\n" for name in "ab"
)
_SHOP_TABLES = (
    "Job;Step;Machine;Time (min);Note\nA;10;M1;3;rush\nA;20;M2;4;\nA;20;M1;6;\nB;10;M2;12,0;\n",
    "job,Saw,Drill\nA,3,2.5\nB,1,4\n",
    "job,duration,due,weight\nA,4,9,2\nB,5,7,1\n",
)
_PATTERSON = "4 2\n2 3\n0 0 0 2\n2 3\n5 2 1 1 4\n7 0 3 1 4\n0 0 0 0\n"
_STOPS = (
    'Round 7;;\nName;X (km);Y (km);Demand;Capacity\nA;1.234,5;2;0,5;3\n"Depot";0;0;;\nB;3,25;\u22121;2;\n',
    "x\ty\tready\tdue\tservice\n0\t0\t0\t99\t\n3\t4\t5\t\t2\n1\t1\t\t20\t1\n",
)
_CLOCKS = "stop,lat,lon,opens,closes,service\nDepot,47.5,11.5,8:00,6:00 pm,\nA,47.6,11.4,9:15,12:30,10\n"
_EDGES = (
    "4 3\n1 2\n2 3\n3 4\n",
    "ann bo {'weight': 2}\nbo cy {'weight': -1}\n",
    "source;target;weight\na;b;1,5\nb;c;2\n",
)
_ITEMS = (
    "3 8\n9 4\n7 3\n1 5\n1 1 0\n",
    "3\n1 9 4\n2 7 3\n3 1 5\n8\n",
    "2\n u1\n 10.0 3 2\n4.5\n3\n5\n u2\n 9 2 1\n1\n2\n",
    "first\nn 2\nc 8\nz 16\ntime 0.00\n1,9,4,1\n2,7,3,1\n-----\n" * 2,
    "item;weight;value;quantity;capacity\na;4,5;9;2;8\nb;3;7;1;\n",
)
_TIMES = (
    "name,x,y,ready,due,service_h\nInn,3,4,2330,0030,1\nHub,0,0,2200,0600,\nMill,1,1,0100,,9 min\n",
    "id,x,y,early,late\n0,0,0,2025-03-04T08:00Z,2025-03-05 18:00+01:00\n1,3,4,,4 Mar 2025 9:30 pm UTC\n",
    "type;x;y;window;demand_kg;capacity (t)\ndepot;0;0;;;1,5\nshop;3;4;9am-5pm;30\ndepot;9;9;8h00-18h00\n",
    "x,y,from,to\n0,0,30/03/2025 08:00,01/04/2025 18:00\n3,4,31.03.25 9:00,\n",
)
_GRIDS = (
    ";1;2;3\n1;-;4,5;inf\n2;3;-;1\n3;2;6;-\n",
    "3\n0\n4 0\n5 6 0\n",
    "A\tB\tC\n0\t1\t2\n\t0\t3\n\t\t0\n",
)
_BARE_POINTS = (
    "4\n1 0 0\n2 3 4.5\n3 -1 2\n4 7 7\nEOF\n",
    "Old Mill 0 0\nInn 3 4\nQuay 1 9\n",
    "0,0\n3,4\n5,1\n",
)
_BEST_KNOWN = (
    "name,file,family,size,convention,best_known\ntowns60,examples/towns60.tsp,tsplib,60,tsplib-nint,6012\n"
    "other,other.vrp,cvrplib,31,,784.5\n",
    'Our records\nName;Best known\ntowns60;"6.012,5"\ntowns61;\n',
)


@dataclass(frozen=True)
class Sample:
    """A valid file. `read` may raise `InputError`, and `check` raises if it gave something unusable."""

    content: bytes
    suffix: str
    read: Callable[[Path], Any]
    check: Callable[[Any], None]
    mutate: mutations.Mutator = mutations.mutate_text


# Instances and solutions.


def plain_solution(instance: Any) -> Any:
    """One thing after the other, which keeps the rules of the basic problems but a fleet's size."""
    if isinstance(instance, formats.JobShopInstance):
        starts = accumulate(instance.durations.max(axis=1).tolist(), initial=0)
        return [[[int(row.argmax()), next(starts)] for row in job] for job in instance.jobs()]
    if getattr(instance, "pairs", None) is not None:
        return instance.pairs.tolist()
    if getattr(instance, "has_routes", False):
        routes = [[node] for node in sorted({*range(instance.size)} - {*instance.depots.tolist()})]
        return routes if instance.fleet is None else [[node for (node,) in routes]]
    if instance.problem == "rcpsp":
        starts = accumulate(instance.durations[instance.order].tolist(), initial=0)
        return [start for _, start in sorted(zip(instance.order.tolist(), starts, strict=False))]
    if instance.problem == "max_cut":
        return [0] * instance.size
    if instance.problem in ("mis", "knapsack"):
        return [item for item in [0] if instance.weights[item] <= getattr(instance, "capacity", math.inf)]
    return [instance.depot] if instance.problem == "op" else list(range(instance.size))[::-1]


def _check_instances(instances: list[Any]) -> None:
    assert instances
    for instance in instances:
        assert instance.size >= 1
        has_further_rules = isinstance(instance, formats.RoutingInstance) and _check_routing(instance)
        verdict = verify(instance, plain_solution(instance))
        assert 0 <= verdict.cost < math.inf
        assert verdict.feasible or has_further_rules, verdict.violation


def _check_routing(instance: Any) -> bool:
    """In plain Python. Returns whether the instance has rules that `plain_solution` may break."""
    nodes = range(instance.size)
    assert instance.depot in nodes and len(set(instance.file_numbers())) == instance.size
    for field in ("coordinates", "weights", "demands", "time_windows", "service_times", "scores"):
        if (array := getattr(instance, field)) is not None:
            finite = array[:, 0] if field == "time_windows" else array  # A window need not close.
            assert len(array) == instance.size and all(map(math.isfinite, finite.ravel().tolist())), field
    assert all(0 <= length < math.inf for length in instance.distances(instance.depot, nodes).tolist())
    if instance.demands is not None:
        capacity = max(vehicle.capacity for vehicle in instance.vehicle_types)
        assert all(0 <= demand <= capacity for demand in instance.demands.tolist())
    if instance.time_windows is not None:
        assert all(0 <= opens <= closes for opens, closes in instance.time_windows.tolist())
    limits = instance.vehicles, instance.fixed_edges, instance.missing_weight
    return instance.problem not in ("tsp", "atsp", "cvrp", "cvrptw", "op") or any(
        each is not None for each in limits
    )


def _instances(*sources: str, **options: Any) -> list[Sample]:
    """Each source is an example's name, or the text of a file."""
    contents = [each.encode() if "\n" in each else (EXAMPLES / each).read_bytes() for each in sources]
    read = partial(formats.read_instances, **options)
    return [Sample(content, ".txt", read, _check_instances) for content in contents]


def _encodings() -> list[Sample]:
    text, rest = (EXAMPLES / "stops12.csv").read_text("utf-8"), (formats.read_instances, _check_instances)
    samples = [Sample(text.encode(name), ".txt", *rest) for name in ("utf-16", "utf-8-sig", "cp1252")]
    return [*samples, Sample(gzip.compress(text.encode(), mtime=0), ".gz", *rest, mutations.mutate_gzip)]


def _workbooks(folder: Path) -> list[Sample]:
    from openpyxl import Workbook

    book = Workbook()
    sheet = book.create_sheet("Stops")
    for row in (["name", "x", "y", "due"], ["Depot", 0, 0, time(18)], ["Inn", 3, 4.5, time(9, 30)]):
        sheet.append(row)
    book.save(path := folder / "book.xlsx")
    read = partial(formats.read_instances, speed=40)
    return [Sample(path.read_bytes(), ".xlsx", read, _check_instances, mutations.mutate_xml_zip)]


def _itineraries(folder: Path) -> list[Sample]:
    (folder / "stops.csv").write_text(
        "id,name,x,y,load\n1,Hub 1,0,0,\n2,Hub 2,9,9,\n3,Inn,1,1,2\n4,Inn,8,8,2\n"
    )
    instance: Any = formats.read_instance(folder / "stops.csv", capacity=3)
    write_itinerary(path := folder / "routes.csv", instance.itinerary([[2], [], [3]]))
    rest = partial(formats.read_solution, instance=instance), partial(_check_solution, instance)
    return [Sample(path.read_bytes(), ".csv", *rest)]


def _check_solution(instance: Any, file: formats.SolutionFile) -> None:
    verdict = verify(instance, file.solution)
    assert math.isfinite(verdict.cost) if verdict.feasible else len(verdict.violation.splitlines()) == 1
    assert file.stated_cost is None or math.isfinite(file.stated_cost)


def _solutions(folder: Path) -> list[Sample]:
    samples = []
    for example in sorted(EXAMPLES.iterdir()):
        instance = formats.read_instance(example)
        solution = plain_solution(instance)
        formats.write_solution(folder / "solution", instance, solution, 1)
        rest = partial(formats.read_solution, instance=instance), partial(_check_solution, instance)
        samples.append(Sample((folder / "solution").read_bytes(), ".sol", *rest))
        samples.append(Sample(json.dumps(solution).encode(), ".json", *rest, mutations.mutate_json))
        if getattr(instance, "fleet", None):
            samples.append(Sample(json.dumps(instance.solution_fields(solution)).encode(), ".json", *rest))
            samples.append(Sample(b"9.5\n1 1 4.5 7 0 1 2 0\n2 1 5 3 0(0) 3(2.5) 0(5)\n", ".res", *rest))
        elif not getattr(instance, "has_routes", False):
            bare = "\n".join(str(row).translate(dict.fromkeys(b"[],")) for row in solution)
            samples.append(Sample(bare.encode(), ".txt", *rest))
    return samples


def _best_known() -> list[Sample]:
    instance = formats.read_instance(file := EXAMPLES / "towns60.tsp")

    def check(value: float | None) -> None:
        assert value is None or math.isfinite(value)

    def read(path: Path) -> float | None:
        return formats.BestKnown(path).lookup(file, instance)

    return [Sample(text.encode(), ".csv", read, check) for text in _BEST_KNOWN]


# Stored formats. Only these need torch.


def _check_dataset(env: Any, instances: Any) -> None:
    """Some random steps find legal actions, and a whole solution is valid and has a finite reward."""
    import torch

    from rl4co_like.envs import ConstructiveEnv

    try:
        state = start = env.reset(instances)
    except InputError:  # A file may need an env with other options, such as another number of technicians.
        return
    if not isinstance(env, ConstructiveEnv):
        return
    actions = []
    while not state["done"].all() and len(actions) < 60:
        assert state["action_mask"].any(-1).all(), "no action is legal"
        actions.append(env.rand_action(state)["action"])
        state = env.step(state)["next"]
    if actions and state["done"].all():
        assert env.get_reward(start, torch.stack(actions, -1)).isfinite().all(), "the reward is not finite"


def _datasets(folder: Path) -> list[Sample]:
    from rl4co_like.envs import env_names, get_env, get_env_class

    samples = []
    for name in env_names():
        if get_env_class(name).__module__.startswith("rl4co_like."):
            env = get_env(name, generator_params=get_env_class(name).size_arguments(4), seed=0)
            env.save_data(env.generate(2), path := folder / "dataset")
            rest = env.load_data, partial(_check_dataset, env), mutations.mutate_zip
            samples.append(Sample(path.read_bytes(), f".{name}.npz", *rest))
    return samples


def _kool_files() -> list[Sample]:
    from rl4co_like.envs import get_env

    points = [[0.1, 0.2], [0.9, 0.3], [0.4, 0.8]]
    files = [
        ("tsp", b"0.1 0.2 0.9 0.3 0.4 0.8 output 1 3 2 1\n" * 2, ".txt"),
        ("tsp", pickle.dumps([points] * 2, 0), ".pkl"),
        ("cvrp", pickle.dumps([([0.5, 0.5], points, [4, 6, 5], 10.0)] * 2, 3), ".pkl"),
        ("pctsp", pickle.dumps([([0.5, 0.5], points, *[[0.5, 0.4, 0.3]] * 3)], 4), ".pkl"),
    ]
    envs = {name: get_env(name, seed=0) for name, _, _ in files}
    return [
        Sample(
            content,
            f".{name}{suffix}",
            envs[name].load_data,
            partial(_check_dataset, envs[name]),
            mutations.mutate_text if content.isascii() else mutations.mutate_bytes,
        )
        for name, content, suffix in files
    ]


def _check_policy(policy: Any) -> None:
    assert all(weight.isfinite().all() for weight in policy.parameters())
    instances = policy.env.generate(1, seed=0)
    # No checksum covers safetensors, and weights that are finite but huge are named when they overflow.
    with suppress(InputError, FloatingPointError):
        if instances.bytes() < 10_000:
            out = policy(policy.env.reset(instances), decode_type="greedy")
            policy.env.check_solution_validity(instances, out["actions"])


def _policies(pattern: str, mutate: mutations.Mutator) -> list[Sample]:
    from rl4co_like import load_policy

    files = sorted(STORED.glob(pattern))
    return [Sample(file.read_bytes(), file.suffix, load_policy, _check_policy, mutate) for file in files]


def _check_store(store: Any) -> None:
    if len(store):
        episodes = store.episodes()[:]
        assert episodes["collector", "mask"].sum() == len(store) == len(store.transitions()[:])
        assert episodes["next", "done"][:, -1].all() and len(store.solutions()[1]) == store.num_episodes


def _episodes() -> list[Sample]:
    from rl4co_like.envs import CVRPEnv
    from rl4co_like.episodes import EpisodeStore

    rest = partial(EpisodeStore.load, env=CVRPEnv(seed=0)), _check_store, mutations.mutate_zip
    return [Sample(file.read_bytes(), file.suffix, *rest) for file in sorted(STORED.glob("*.episodes"))]


PARSERS: dict[str, Callable[[Path], list[Sample]]] = {
    "tsplib": lambda _: _instances("towns60.tsp", "deliveries41.vrp", "sights15.oplib", *_TSPLIB),
    "matrices": lambda _: _instances("one_way10.atsp", *_MATRICES),
    "fleets": lambda _: _instances("returns16.vrp", "vans16.vrp", "offers16.vrp", "crossing12.tsp", *_FLEETS),
    "cordeau": lambda _: _instances("depots18.txt", _CORDEAU),
    "li_lim": lambda _: _instances("couriers15.txt"),
    "solomon": lambda _: _instances("appointments16.txt"),
    "stops": lambda _: _instances("stops12.csv", *_STOPS) + _instances(_CLOCKS, *_TIMES, speed=40),
    "grids": lambda _: _instances("roads6.csv", *_GRIDS) + _instances(*_BARE_POINTS, problem="tsp"),
    "workbooks": _workbooks,
    "itineraries": _itineraries,
    "shops": lambda _: _instances("workshop6x4.txt", "flexible5x4.fjs", *_SHOPS),
    "taillard": lambda _: _instances("assembly8x4.txt", _TAILLARD),
    "or_library": lambda _: (
        _instances(_OR_LIBRARY) + _instances("2 2\n0 3 1 2 0 4\n1 5 -1 -1\n", problem="jssp")
    ),
    "shop_tables": lambda _: (
        _instances("operations9.csv", *_SHOP_TABLES) + _instances("A;B\n3;2\n", problem="pfsp")
    ),
    "projects": lambda _: _instances("renovation12.sm", _PATTERSON),
    "tardiness": lambda _: _instances("orders10.txt") + _instances("orders10.txt", jobs=5),
    "dimacs": lambda _: _instances("exams24.col", "masts30.mis", "p edge 3 3\ne 1 2 -2\ne 2 1 -2\ne 2 3 5\n"),
    "edges": lambda _: _instances("rivals20.txt") + _instances(*_EDGES, problem="max_cut"),
    "items": lambda _: (
        _instances("cargo20.txt", "crates24.txt", *_ITEMS)
        + _instances("2\n8\n4 2\n5 1\n", problem="bin_packing")
    ),
    "encodings": lambda _: _encodings(),
    "solutions": _solutions,
    "best_known": lambda _: _best_known(),
    "npz": _datasets,
    "kool": lambda _: _kool_files(),
    "safetensors": lambda _: _policies("*.safetensors", mutations.mutate_safetensors),
    "checkpoint": lambda _: _policies("*.ckpt", mutations.mutate_checkpoint),
    "episodes": lambda _: _episodes(),
}
"""Each makes its samples, given a folder for scratch files."""
