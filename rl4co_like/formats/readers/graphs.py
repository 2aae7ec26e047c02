"""Graphs: DIMACS files, Gset's layout, and lists or tables of edges."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from rl4co_like.formats.base import Reader, ReadOptions, first_line
from rl4co_like.formats.tables import column_key, find_header, find_table
from rl4co_like.formats.text import Line, quote, read_integers, read_numbers, require_width
from rl4co_like.limits import MAX_NODES
from rl4co_like.problems import ColoringInstance, IndependentSetInstance, Instance, MaxCutInstance
from rl4co_like.problems.fields import Floats, Integers, format_number

_PROBLEMS = ("graph_coloring", "mis", "max_cut")
_CHOICE = "choose with --problem graph_coloring, mis or max_cut"
_PROBLEM_OF_SUFFIX = {".col": "graph_coloring"} | dict.fromkeys((".clq", ".mis", ".mwis"), "mis")
_PROBLEM_OF_SUFFIX |= dict.fromkeys((".mc", ".rud", ".rudy"), "max_cut")
_DIMACS_START = re.compile(r"(?i)(?:\s*+(?:c(?!\w)|[#%]).*+)*+\s*+p[^\S\n]++[a-z]++[^\S\n]++\d")
_DIMACS_EDGE = re.compile(r"(?im)^[^\S\n]*+e[^\S\n]++\d++[^\S\n]++\d")
_DIMACS_KINDS = ("edge", "edges", "col", "clq", "mis", "tw", "td")
_ENDS = (("source", "target"), ("from", "to"), ("u", "v"), ("node1", "node2"), ("i", "j"))
_WEIGHTS = ("weight", "w")
# NetworkX writes an edge's attributes as a dict.
_ATTRIBUTES = re.compile(r"\{(?:'weight': ([^,{}]*))?\}$")


@dataclass(frozen=True)
class _Graph:
    """A graph as its file lists it: `ends` `[rows, 2]` from 0, with loops and repeats."""

    size: int
    rows: Sequence[Line]
    ends: Integers
    edge_weights: Floats | None = None
    node_weights: Floats | None = None
    labels: tuple[str, ...] | None = None

    def distinct_rows(self) -> tuple[Integers, Integers]:
        """The first row of each edge, and for each row the first with its edge."""
        keys = self.ends.min(axis=1) * self.size + self.ends.max(axis=1)
        _, firsts, edge = np.unique(keys, return_index=True, return_inverse=True)
        return np.sort(firsts), firsts[edge]

    def to_instance(self, options: ReadOptions, implied: str | None) -> Instance:
        """Loops are dropped, and a repeated edge counts once."""
        if (problem := options.problem or implied) not in (*_PROBLEMS, None):
            raise options.error(f"this is a graph, which poses no {problem}; {_CHOICE}")
        if problem is None:
            raise options.error(f"a graph does not say which problem it poses; {_CHOICE}")
        for kind, weights, user in (
            ("edge", self.edge_weights, "max_cut"),
            ("node", self.node_weights, "mis"),
        ):
            if options.problem is None and problem != user and weights is not None and (weights != 1).any():
                raise options.error(f"{problem} would ignore the {kind} weights; {_CHOICE}")
        rows, first_of = self.distinct_rows()
        rows = rows[self.ends[rows, 0] != self.ends[rows, 1]]
        graph = options.name, self.size, self.ends[rows]
        if problem == "graph_coloring":
            return ColoringInstance(*graph, labels=self.labels)
        if problem == "mis":
            weights = np.ones(self.size) if self.node_weights is None else self.node_weights
            return IndependentSetInstance(*graph, weights, labels=self.labels)
        if self.edge_weights is None:
            return MaxCutInstance(*graph, labels=self.labels)
        # Only the same weight in the other direction is surely the same edge, and not one to add to it.
        is_mirror = (self.ends[:, 0] == self.ends[first_of, 1]) & (np.bincount(first_of)[first_of] == 2)
        is_clear = (is_mirror & (self.edge_weights == self.edge_weights[first_of])) | ~np.isin(first_of, rows)
        for row in np.flatnonzero((first_of != np.arange(len(first_of))) & ~is_clear)[:1]:
            raise self.rows[row].error(
                f"this edge is also on line {self.rows[first_of[row]].number}; give its whole weight once"
            )
        return MaxCutInstance(*graph, self.edge_weights[rows], labels=self.labels)


class DimacsReader(Reader):
    problems = _PROBLEMS
    priority = -1

    def matches(self, text: str) -> bool:
        return _DIMACS_START.match(text) is not None

    def accepts(self, text: str, options: ReadOptions) -> bool:
        """A file that has lost its `p` line gets this reader's error."""
        begins_so = re.match(r"(?i)[ce]\s", first_line(text).text) is not None
        return self.matches(text) or (begins_so and _DIMACS_EDGE.search(text) is not None)

    def read(self, text: str, options: ReadOptions) -> list[Instance]:
        kinds: dict[str, list[Line]] = {"c": [], "p": [], "e": [], "n": []}
        for line in options.lines(text):
            kind = line.text[0].lower()
            if kind.isdecimal():  # PACE's files leave out the letter.
                kinds["e"].append(line)
            elif kind in "c%" or (kind in "penv" and line.text[1:2].isspace()):
                kinds[{"v": "n", "%": "c"}.get(kind, kind)].append(line.part(line.text[1:]))
            else:
                raise line.error(f"expected a line that begins with c, p, e or n, not {quote(line.text)}")
        if len(kinds["p"]) != 1:
            raise (kinds["p"][1:] or kinds["e"])[0].error("there must be one line 'p edge NODES EDGES'")
        header = kinds["p"][0]
        form, *counts = header.words()
        if form.text.lower() not in _DIMACS_KINDS or len(counts) != 2:
            raise header.error(f"expected 'p edge NODES EDGES', not {quote('p ' + header.text)}")
        graph = _read_numbered(counts, kinds["e"], first=1)
        if kinds["n"]:
            graph = replace(graph, node_weights=_read_node_weights(kinds["n"], graph.size))
        return [graph.to_instance(options, _implied_problem(graph, form.text.lower(), kinds["c"], options))]


class EdgeListReader(Reader):
    """Gset's header and weighted edges mean a cut. Any other list must be given its problem."""

    problems = _PROBLEMS
    priority = -4

    def matches(self, text: str) -> bool:
        return _is_gset(text) or find_header(text, {"source", "target"}.issubset) is not None

    def accepts(self, text: str, options: ReadOptions) -> bool:
        is_named = options.suffix in (*_PROBLEM_OF_SUFFIX, ".edges", ".edgelist")
        return (
            self.matches(text)
            or (is_named and options.problem is None)
            or (
                options.problem in _PROBLEMS
                and (_is_list(text) or find_header(text, _names_ends) is not None)
            )
        )

    def read(self, text: str, options: ReadOptions) -> list[Instance]:
        implied = _PROBLEM_OF_SUFFIX.get(options.suffix)
        if graph := _read_table(text, options):
            return [graph.to_instance(options, implied)]
        header, *rows = lines = _edge_rows(text, options)
        if _is_header(header, rows):
            graph = _read_numbered(list(header.words()), rows)
            if _is_gset(text) and implied is None:
                if graph.size == 3 and options.problem is None:
                    raise header.error("this file can be read as max_cut or as pfsp; choose with --problem")
                implied = "max_cut"
        else:
            last_words = (line.part(line.text.split()[-1]) for line in lines)
            weights = (
                np.array([word.as_number("a weight") for word in last_words]) if _has_weights(lines) else None
            )
            graph = _name_nodes(lines, [word for line in lines for word in line.text.split()[:2]], weights)
        return [graph.to_instance(options, implied)]


def _implied_problem(graph: _Graph, form: str, comments: list[Line], options: ReadOptions) -> str | None:
    problem = _PROBLEM_OF_SUFFIX.get(options.suffix) or _PROBLEM_OF_SUFFIX.get(f".{form}")
    remarks = " ".join(line.text for line in comments).lower()
    is_for_cliques = "clique" in remarks and not re.search("complement|independent|stable", remarks)
    if options.problem is None and is_for_cliques and options.suffix != ".col" and problem is not None:
        raise options.error(
            "its comments speak of cliques, which are the independent sets of the complement; "
            f"to take the graph as it is, {_CHOICE}"
        )
    if problem is None and graph.node_weights is not None:
        return "mis"
    return "max_cut" if problem is None and graph.edge_weights is not None else problem


def _leading_rows(text: str) -> list[list[str]]:
    return [row[1].split() for row in islice(re.finditer(r"(?m)^[^\S\n]*+([^#%\s].{0,200})", text), 8)]


def _is_gset(text: str) -> bool:
    """Whether `nodes edges` heads rows of three. Shops with three jobs or machines look the same."""
    header, *rows = _leading_rows(text) or [[]]
    if len(header) != 2 or not rows or not all(word.isdecimal() for word in header):
        return False
    nodes, edges = map(int, header)
    if nodes > 3 and edges > 3:
        return 2 * sum(len(row) == 3 for row in rows) > len(rows)
    numbers = {str(node) for node in range(1, min(nodes, MAX_NODES) + 1)}
    pairs = {frozenset(row[:2]) for row in rows if len(row) == 3 and row[0] != row[1]}
    return len(pairs) == len(rows) == edges and all(pair <= numbers for pair in pairs)


def _is_list(text: str) -> bool:
    """Whether the rows are short enough for edges, and none has a keyword of another format."""
    rows = _leading_rows(text)
    return bool(rows) and not any(len(row) > 4 or ":" in "".join(row[:2]) for row in rows)


def _names_ends(keys: set[str]) -> bool:
    return any(set(pair) <= keys for pair in _ENDS)


def _edge_rows(text: str, options: ReadOptions) -> list[Line]:
    """The rows with spaces between their values, and without comments or titles."""
    lines = [line for line in options.lines(text) if not line.text.startswith("%")]
    if lines and re.match(r"[^\s,;]++\s*+[,;]", lines[0].text):
        lines = [line.part(re.sub(r"\s*[,;]\s*", " ", line.text)) for line in lines]
    if "{" in text:
        lines = [line.part(_ATTRIBUTES.sub(r"\1", line.text)) for line in lines]
    if lines and not lines[0].is_numbers():
        titles = set(map(column_key, lines[0].text.split()))
        if titles & {"source", "target", "weight"} and not _names_ends(titles):
            raise lines[0].error("expected the columns source and target")
        if _names_ends(titles) or (lines[1:] and all(line.is_numbers() for line in lines[1:])):
            lines = lines[1:]
    if not lines:
        raise options.error("the file holds no edge")
    return lines


def _is_header(line: Line, rows: list[Line]) -> bool:
    """Whether the first line is `nodes edges`, and not itself an edge."""
    words = line.text.split()
    if len(words) != 2 or not all(word.isdecimal() and len(word) < 16 for word in words):
        return False
    if not rows or rows[0].width() != 2:
        return bool(rows) or int(words[1]) == 0
    if not all(row.text.replace(" ", "").replace("\t", "").isdecimal() for row in rows):
        return False
    nodes, edges, highest = *map(int, words), read_integers(rows, "a node").max()
    if edges > max(nodes, highest + 1) and nodes >= highest:  # The count of a list that was cut short.
        return True
    return edges == len(rows) and nodes >= highest


def _has_weights(rows: list[Line]) -> bool:
    """Whether every row has a weight after its two nodes. Otherwise none may."""
    has_weights = bool(rows) and rows[0].width() == 3
    require_width(rows, 2 + has_weights, "two nodes" + " and a weight" * has_weights)
    return has_weights


def _read_numbered(header: list[Line], rows: list[Line], first: int | None = None) -> _Graph:
    """Edges under a header. Nodes count from `first`, or else from 1 unless there is a node 0."""
    nodes, edges = header
    size, count = nodes.as_integer("the number of nodes", 1), edges.as_integer("the number of edges", 0)
    if size > MAX_NODES:
        raise nodes.error(f"{size:,} nodes are more than the limit of {MAX_NODES:,}")
    meanings = ("a node", "a node", "a weight")[: 2 + _has_weights(rows)]
    numbers = read_numbers(rows, *meanings).reshape(-1, len(meanings))
    ends, weights = numbers[:, :2], numbers[:, 2] if len(meanings) == 3 else None
    first = int(ends.all()) if first is None else first
    for row, side in np.argwhere((ends < first) | (ends >= size + first) | (ends % 1 > 0))[:1]:
        node = format_number(ends[row, side])
        raise rows[row].error(f"node {node} is not among {first} to {size + first - 1}")
    graph = _Graph(size, rows, ends.astype(np.int64) - first, weights)
    # Published files count their lines, or their edges, or each edge in both directions.
    if count != len(rows) and count not in np.array([1, 2]) * len(graph.distinct_rows()[0]):
        raise edges.error(f"the header announces {count} edges, but there are {len(rows)}")
    return graph


def _read_node_weights(rows: list[Line], size: int) -> Floats:
    weights, seen = np.ones(size), set()
    for row in rows:
        if row.width() != 2:
            raise row.error(f"expected a node and its weight, not {quote(row.text)}")
        node, weight = row.words()
        if (number := node.as_integer("a node", 1)) > size or number in seen:
            cause = "has a second weight" if number in seen else f"is not among 1 to {size}"
            raise row.error(f"node {number} {cause}")
        weights[number - 1] = weight.as_number("a node's weight", 0)
        seen.add(number)
    return weights


def _read_table(text: str, options: ReadOptions) -> _Graph | None:
    if (table := find_table(options.path, text, _names_ends)) is None:
        return None
    meanings = {column_key(title): meaning for title, meaning in (options.columns or {}).items()}
    keys = [meanings.get(key, key) for key in map(column_key, table.columns)]
    ends = next((pair for pair in _ENDS if set(pair) <= set(keys)), None)
    if ends is None or not table.rows:
        raise table.header.error("expected the columns source and target, and a row for each edge")
    weights = None
    for column, (key, title) in enumerate(zip(keys, table.columns, strict=True)):
        if key in _WEIGHTS and weights is None:
            weights = np.array([cell.as_number("a weight") for cell in table.plain_numbers(column)])
        elif key not in (*ends, "", "id", "ignore") and table.cells(column)[0].is_numbers():
            raise table.header.error(
                f"the column {quote(title)} is unknown; give --column {quote(title + '=ignore')}, "
                "or weight in place of ignore"
            )
    cells = [
        cell for pair in zip(*(table.cells(keys.index(end)) for end in ends), strict=True) for cell in pair
    ]
    for cell in cells:
        if not cell.text:
            raise cell.error("a node is missing")
    return _name_nodes(cells[::2], [cell.text for cell in cells], weights)


def _name_nodes(rows: list[Line], ends: list[str], weights: Floats | None) -> _Graph:
    """The nodes that the edges name: numbers in rising order, and other names as they first appear."""
    spellings = {end: " ".join(unicodedata.normalize("NFKC", end).split()) for end in ends}
    ends = [spellings[end] for end in ends]
    names, alike = list(dict.fromkeys(ends)), dict[str, str]()
    if all(re.fullmatch(r"[0-9]{1,15}(\.0*)?", name) for name in names):
        ends = [str(int(float(end))) for end in ends]
        names = sorted(set(ends), key=int)
    for name in names:
        if len(name) > 1 and (other := alike.setdefault(name.casefold().rstrip("."), name)) != name:
            cause = f"{quote(name)} may be the node {quote(other)}; spell them alike, or further apart"
            raise rows[ends.index(name) // 2].error(cause)
    if len(names) > MAX_NODES:
        raise rows[-1].error(f"{len(names):,} nodes are more than the limit of {MAX_NODES:,}")
    numbers = {name: number for number, name in enumerate(names)}
    pairs = np.array([numbers[end] for end in ends]).reshape(-1, 2)
    return _Graph(len(names), rows, pairs, weights, labels=tuple(names))
