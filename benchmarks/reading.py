"""Processor time to read each format, at a usual size and at ten times as much content.

Each figure is the least of `--repeats` readings.
"""

import argparse
import gc
import gzip
import math
import pickle
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from openpyxl import Workbook

from rl4co_like import formats, load_policy
from rl4co_like.envs import CVRPEnv, TSPEnv
from rl4co_like.episodes import EpisodeStore
from rl4co_like.models import AttentionModelPolicy
from rl4co_like.models.policies import weights

Reader = Callable[[], Any]
RANDOM = np.random.default_rng(0)
SOLOMON = (
    "a\nVEHICLE\nNUMBER CAPACITY\n9999 9999\nCUSTOMER\nCUST NO. XCOORD. YCOORD. DEMAND READY TIME DUE DATE"
)


def rows(table: Iterable[Iterable[Any]], separator: str = " ") -> str:
    return "".join(separator.join(map(str, row)) + "\n" for row in table)


def numbers(*shape: int) -> list[Any]:
    return RANDOM.integers(1, 100, shape).tolist()


def text_file(make: Callable[[int], str], packed: bool = False, **options: Any) -> Callable[..., Reader]:
    def write(path: Path, size: int) -> Reader:
        content = make(size).encode()
        path.write_bytes(gzip.compress(content, 1) if packed else content)
        return partial(formats.read_instances, path, **options)

    return write


def coordinates(nodes: int) -> str:
    head = f"DIMENSION : {nodes}\nEDGE_WEIGHT_TYPE : EUC_2D\nNODE_COORD_SECTION\n"
    return head + rows((node, *point) for node, point in enumerate(numbers(nodes, 2), start=1))


def matrix(entries: int) -> str:
    nodes = math.isqrt(entries)
    head = (
        f"TYPE : ATSP\nDIMENSION : {nodes}\nEDGE_WEIGHT_TYPE : EXPLICIT\nEDGE_WEIGHT_FORMAT : FULL_MATRIX\n"
    )
    return f"{head}EDGE_WEIGHT_SECTION\n{rows(numbers(nodes, nodes))}"


def solomon(nodes: int) -> str:
    table = ((node, *point, min(node, 1), 0, 999, 0) for node, point in enumerate(numbers(nodes, 2)))
    return f"{SOLOMON} SERVICE TIME\n{rows(table)}"


def mixed_fleet(nodes: int) -> str:
    demands = rows((node, min(node - 1, 1)) for node in range(1, nodes + 1))
    capacities = rows((vehicle + 1, 50 + 5 * vehicle // nodes) for vehicle in range(nodes))
    return f"{coordinates(nodes)}DEMAND_SECTION\n{demands}CAPACITY_SECTION\n{capacities}EOF\n"


def cordeau(nodes: int) -> str:
    table = (
        (node, *point, 0, int(node <= nodes), 0, 0) for node, point in enumerate(numbers(nodes + 2, 2), 1)
    )
    return f"2 {nodes} {nodes} 2\n0 9\n0 9\n{rows(table)}"


def li_lim(pairs: int) -> str:
    pickups = (
        (node, *point, 1, 0, 999, 0, 0, node + pairs) for node, point in enumerate(numbers(pairs, 2), 1)
    )
    ends = ((node + pairs, *point, -1, 0, 999, 0, node, 0) for node, point in enumerate(numbers(pairs, 2), 1))
    return f"99 9 1\n0 0 0 0 0 999 0 0 0\n{rows(pickups)}{rows(ends)}"


def stops(nodes: int) -> str:
    return "name,x,y\n" + rows(
        ((f"Stop {node}", *point) for node, point in enumerate(numbers(nodes, 2))), ","
    )


def dated_stops(nodes: int) -> str:
    days = RANDOM.integers(10, 29, nodes)
    table = (
        (*point, f"2025-03-{day} {point[0] % 24}:{point[1] % 60:02}")
        for day, point in zip(days, numbers(nodes, 2), strict=True)
    )
    return f"x,y,ready\n0,0,\n{rows(table, ',')}"


def labelled_matrix(entries: int) -> str:
    names = [f"Town {node}" for node in range(math.isqrt(entries))]
    table = ((name, *row) for name, row in zip(names, numbers(len(names), len(names)), strict=True))
    return rows([("", *names), *table], ",")


def workbook(path: Path, nodes: int) -> Reader:
    sheet = (book := Workbook(write_only=True)).create_sheet()
    for row in [["x", "y"], *numbers(nodes, 2)]:
        sheet.append(row)
    book.save(path)
    return partial(formats.read_instances, path)


def pickled_lists(path: Path, count: int) -> Reader:
    path.write_bytes(pickle.dumps(RANDOM.random((count, 100, 2)).tolist()))
    return partial(TSPEnv.load_data, path)


def tour_lines(path: Path, count: int) -> Reader:
    path.write_text(rows((*points, "output", *range(1, 101), 1) for points in RANDOM.random((count, 200))))
    return partial(TSPEnv.load_data, path)


def job_shop(jobs: int) -> str:
    return f"{jobs} 20\n" + rows(np.c_[RANDOM.permutation(20), times].ravel() for times in numbers(jobs, 20))


def flexible_shop(jobs: int) -> str:
    table = ([20, *(f"2 1 {first} 7 {second}" for first, second in job)] for job in numbers(jobs, 20, 2))
    return f"{jobs} 20 2\n{rows(table)}"


def flow_shops(count: int) -> str:
    return "".join(
        f"number of jobs\n500 20\nprocessing times\n{rows(numbers(20, 500))}" for _ in range(count)
    )


def graph(header: str, row: str) -> Callable[[int], str]:
    def make(edges: int) -> str:
        table = (row.format(edge // 10 + 1, edge // 10 + edge % 10 + 2) for edge in range(edges))
        return header.format(edges // 10 + 11, edges) + "".join(table)

    return make


def or_library(count: int) -> str:
    return "".join(f"+++\ninstance a{number}\n+++\nA shop\n{job_shop(20)}" for number in range(count))


def shop_table(count: int) -> str:
    table = ((f"J{row // 20}", f"M{machine}", time) for row, (machine, time) in enumerate(numbers(count, 2)))
    return "job,machine,duration\n" + rows(table, ",")


def psplib(size: int) -> str:
    links = rows((job, 1, 1, job + 1) if job < size else (job, 1, 0) for job in range(1, size + 1))
    requests = rows((job, 1, *row) for job, row in enumerate(numbers(size, 3), start=1))
    return f"PRECEDENCE RELATIONS\n{links}REQUESTS/DURATIONS\n{requests}RESOURCEAVAILABILITIES\nR R\n99 99\n"


def patterson(size: int) -> str:
    table = ((*row, 1, activity) for activity, row in enumerate(numbers(size - 1, 3), start=2))
    return f"{size} 2\n99 99\n{rows(table)}0 0 0 0\n"


def tour(path: Path, nodes: int) -> Reader:
    instance = formats.RoutingInstance("a", "tsp", np.zeros((nodes, 2)))
    formats.write_solution(path, instance, RANDOM.permutation(nodes).tolist(), 0)
    return partial(formats.read_solution, path, instance)


def best_known(path: Path, count: int) -> Reader:
    path.write_text("name,best_known\n" + rows(((f"a{row}", row) for row in range(count)), ","))
    return partial(formats.BestKnown, path)


def dataset(path: Path, count: int) -> Reader:
    CVRPEnv.save_data(CVRPEnv(generator_params={"num_loc": 100}).generate(count, seed=0), path)
    return partial(CVRPEnv.load_data, path)


def policy_file(path: Path, layers: int) -> Reader:
    path = path.with_suffix(".safetensors")
    weights.save_policy(AttentionModelPolicy(num_encoder_layers=layers), path)
    return partial(load_policy, path)


def checkpoint(path: Path, layers: int) -> Reader:
    policy = AttentionModelPolicy(num_encoder_layers=layers)
    header = {"version": weights.FORMAT_VERSION, "policy": weights.describe_policy(policy)}
    torch.save({"state_dict": policy.state_dict(prefix="policy."), weights.HEADER_KEY: header}, path)
    return partial(load_policy, path)


def episodes(path: Path, count: int) -> Reader:
    env = TSPEnv(generator_params={"num_loc": 50}, seed=0)
    store = EpisodeStore(env, 50 * count)
    store.add(env.generate(count), torch.rand(count, 50).argsort())
    store.save(path)
    return partial(EpisodeStore.load, path, env)


CASES: list[tuple[str, int, str, Callable[[Path, int], Reader]]] = [
    ("TSPLIB coordinates", 10_000, "nodes", text_file(coordinates)),
    ("The same, gzipped", 10_000, "nodes", text_file(coordinates, packed=True)),
    ("TSPLIB matrix", 100_000, "weights", text_file(matrix)),
    ("Solomon", 1_000, "nodes", text_file(solomon)),
    ("A mixed fleet", 1_000, "nodes and vehicles", text_file(mixed_fleet)),
    ("Cordeau", 1_000, "customers", text_file(cordeau)),
    ("Li and Lim", 500, "pairs", text_file(li_lim)),
    ("CSV of stops", 5_000, "stops", text_file(stops)),
    ("The same, with dates", 5_000, "stops", text_file(dated_stops, speed=1000)),
    ("Workbook", 5_000, "stops", workbook),
    ("CSV matrix", 100_000, "weights", text_file(labelled_matrix)),
    ("Bare points", 10_000, "nodes", text_file(lambda nodes: rows(numbers(nodes, 2)), problem="tsp")),
    ("Job shop", 100, "jobs on 20 machines", text_file(job_shop)),
    ("Flexible job shop", 100, "jobs on 20 machines", text_file(flexible_shop)),
    ("Taillard's flow shops", 10, "of 500 by 20", text_file(flow_shops)),
    ("Tardiness", 125, "of 100 jobs", text_file(lambda count: rows(numbers(15 * count, 20)), jobs=100)),
    ("DIMACS graph", 20_000, "edges", text_file(graph("p col {} {}\n", "e {} {}\n"))),
    ("Gset graph", 20_000, "edges", text_file(graph("{} {}\n", "{} {} -1\n"))),
    ("Edge list", 20_000, "edges", text_file(graph("", "a{} a{}\n"), problem="mis")),
    ("Knapsack", 10_000, "items", text_file(lambda count: f"{count} 999\n{rows(numbers(count, 2))}")),
    ("Bin packing", 1_000, "items", text_file(lambda count: f"{count}\n150\n{rows(numbers(count, 1))}")),
    (
        "CSV of items",
        5_000,
        "items",
        text_file(lambda count: "weight,value\n" + rows(numbers(count, 2), ","), capacity=999),
    ),
    ("OR-Library's shops", 80, "of 20 by 20", text_file(or_library)),
    ("Table of operations", 2_000, "rows", text_file(shop_table)),
    ("PSPLIB", 1_000, "activities", text_file(psplib)),
    ("Patterson", 1_000, "activities", text_file(patterson)),
    ("Tour", 10_000, "nodes", tour),
    ("Best known values", 1_000, "rows", best_known),
    ("Dataset", 10_000, "of CVRP100", dataset),
    ("Pickled lists", 1_000, "of TSP100", pickled_lists),
    ("Lines with tours", 1_000, "of TSP100", tour_lines),
    ("Weights", 6, "layers", policy_file),
    ("Checkpoint", 6, "layers", checkpoint),
    ("Episodes", 1_000, "of TSP50", episodes),
]


def seconds(read: Reader) -> float:
    started = time.process_time()
    read()
    return time.process_time() - started


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--repeats", type=int, default=3, help="(default: %(default)s)")
    repeats = arguments.parse_args().repeats
    torch.set_num_threads(1)
    # One pass of the collector over torch's modules takes longer than reading most of these files.
    gc.freeze()
    print("| Format | Usual size | Seconds | At ten times that | Ratio |\n|---|---|---|---|---|")
    with TemporaryDirectory() as folder:
        for name, size, unit, write in CASES:
            readers = (write(Path(folder, "file"), each) for each in (size, 10 * size))
            usual, large = (min(seconds(read) for _ in range(repeats)) for read in readers)
            print(
                f"| {name} | {size:,} {unit} | {usual:.3f} | {large:.2f} | {large / usual:.0f} |", flush=True
            )


if __name__ == "__main__":
    main()
