"""A mirror on the loopback address. No test reaches another host."""

import csv
import hashlib
import socket
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from rl4co_like.sets import catalogue, list_sets

SQUARE = """TYPE: TSP
DIMENSION: 4
EDGE_WEIGHT_TYPE: EUC_2D
NODE_COORD_SECTION
1 0 0
2 101 101
3 202 0
4 101 -101
EOF
"""
# Two routes must each cross the depot, and cost 800. Three cost 600 and a little.
TIGHT = """TYPE: CVRP
DIMENSION: 5
EDGE_WEIGHT_TYPE: EUC_2D
CAPACITY: 10
NODE_COORD_SECTION
1 0 0
2 100 0
3 100 0
4 -100 0
5 -100 0
DEMAND_SECTION
1 0
2 6
3 6
4 4
5 4
DEPOT_SECTION
1
-1
EOF
"""
FLOW_SHOPS = "".join(
    f"number of jobs, number of machines\n2 2\nprocessing times :\n{time} {time}\n{time} {time}\n"
    for time in (1, 5)
)
OWN_SETS = {"towns": "tsp", "fleets": "cvrp", "flows": "pfsp"}
OWN_MEMBERS = [
    ("towns", "near4", "4", 572, "tsplib-nint", "near4.tsp", SQUARE),
    (
        "towns",
        "ceil4",
        "4",
        568,
        "tsplib-ceil",
        "ceil4.tsp",
        SQUARE.replace("101", "100").replace("202", "200"),
    ),
    ("fleets", "P-n5-k2", "5", 800, "tsplib-nint", "P-n5-k2.vrp", TIGHT),
    ("flows", "f1", "2x2", 3, "exact", "both.txt", FLOW_SHOPS),
    ("flows", "f2", "2x2", 15, "exact", "both.txt", FLOW_SHOPS),
]


class Mirror(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.cut, self.asked = {}, set(), []
        self.before_answer = lambda: None


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.removeprefix("/")
        self.server.asked.append(path.rpartition("/")[2])
        self.server.before_answer()
        if (content := self.server.files.get(path)) is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[:20] if path in self.server.cut else content)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def mirror(monkeypatch, cache):
    with Mirror() as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("RL4CO_LIKE_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RL4CO_LIKE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def disconnect(monkeypatch):
    """Points the mirror at a port that is ours, and on which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield lambda: monkeypatch.setenv("RL4CO_LIKE_MIRROR", f"http://127.0.0.1:{closed.getsockname()[1]}")


@pytest.fixture
def own_sets(mirror, monkeypatch, tmp_path_factory):
    """Replaces the catalogue by small sets, whose optima are worked out by hand."""
    folder, rows = tmp_path_factory.mktemp("catalogue"), ["set,name,size,best_known,convention,file,sha256"]
    for *cells, text in OWN_MEMBERS:
        mirror.files[f"us/repo/commit/{cells[-1]}"] = text.encode()
        rows.append(",".join(map(str, [*cells, hashlib.sha256(text.encode()).hexdigest()])))
    tables = (
        f'[{name}]\nproblem = "{problem}"\ncredit = "Us"\nfolder = "us/repo/commit"'
        for name, problem in OWN_SETS.items()
    )
    for name, lines in (("_MEMBERS", rows), ("_SETS", tables)):
        (folder / name).write_text("\n".join(lines))
        monkeypatch.setattr(catalogue, name, folder / name)
    for name in ("_read_sets", "_best_known"):
        monkeypatch.setattr(catalogue, name, getattr(catalogue, name).__wrapped__)


@pytest.fixture
def published(shared, mirror):
    """Serves the reference data's files, and gives each member that is among them with its file."""
    folder = shared / "instances"
    sources = csv.DictReader((folder / "sources.csv").read_text().splitlines())
    files = {f"{row['source_repo']}/{row['source_path']}": folder / row["file"] for row in sources}
    members = {}
    for member in (member for each in list_sets().values() for member in each.members):
        owner, repository, _, path = member.github_path.split("/", 3)
        if file := files.get(f"{owner}/{repository}/{path}"):
            mirror.files[member.github_path], members[member] = file.read_bytes(), file
    return members
