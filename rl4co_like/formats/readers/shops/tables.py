"""Shops as tables: a row for each operation, or for a flow shop a column for each machine."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise
from unicodedata import normalize

import numpy as np

from rl4co_like.formats.base import Reader, ReadOptions
from rl4co_like.formats.tables import Table, column_key, find_header, find_table
from rl4co_like.formats.text import NUMBER, Line, quote
from rl4co_like.limits import MAX_MACHINES, MAX_SHOP_ENTRIES
from rl4co_like.problems import INELIGIBLE, FlowShopInstance, Instance, JobShopInstance, TardinessInstance

_NAMED = "(id|no|nr|num|number|name|index)?"
_UNIT = "(in)?(s|secs?|seconds|mins?|minutes|h|hrs?|hours|days)?"
_MEANINGS = {
    "job": re.compile(f"(job|workorder|product|part){_NAMED}"),
    "operation": re.compile(f"(operation|op|task|step|seq|sequence|stage|position|pos){_NAMED}"),
    "machine": re.compile(f"(machine|resource|workcent(er|re)|(work)?station){_NAMED}"),
    "duration": re.compile(
        f"(duration|dur|(processing|process|proc|run|operation|op)?times?|p[tij]?){_UNIT}|minutes|hours"
    ),
    "weight": re.compile("weight|w[ij]?"),
    "due": re.compile(f"due(date|time)?{_UNIT}|d[ij]?"),
    "ignore": re.compile("id|name|notes?|comments?|description|remarks?|customer|"),
}
_ORDER = re.compile(f"order{_NAMED}")
_OTHER_RULE = re.compile(
    "release|arriv|ready|start|setup|changeover|deadline|priority|quantity|qty|prede|success|total"
    "|sum$|end$|finish|due|weight"
)


class ShopTableReader(Reader):
    problems = ("jssp", "fjsp", "pfsp", "smtwtp")
    priority = -2

    def matches(self, text: str) -> bool:
        return find_header(text, _is_header) is not None

    def accepts(self, text: str, options: ReadOptions) -> bool:
        return _header_test(text, options) is not None

    def read(self, text: str, options: ReadOptions) -> list[Instance]:
        table = find_table(options.path, text, _header_test(text, options) or _is_header)
        assert table is not None
        table = replace(table, rows=[row for row in table.rows if not _is_total(row[1])])
        if not table.rows:
            raise table.header.error("there are no jobs below this header")
        columns, others = _find_columns(table, options)
        if not {"machine", "duration", "operation"} & columns.keys():
            return [_flow_shop(table, columns, others, options)]
        is_tardiness = "machine" not in columns and "due" in columns
        for column in others if is_tardiness else others + [columns.get(key) for key in ("weight", "due")]:
            if column is not None and _may_be_rule(table, column):
                raise _unknown_column(table, column)
        for meaning in ("duration",) if is_tardiness else ("job", "machine", "duration"):
            if meaning not in columns:
                raise table.header.error(
                    f"no column gives the {meaning}; name one with --column TITLE={meaning}"
                )
        return [(_tardiness if is_tardiness else _job_shop)(table, columns, options)]


def _is_total(cells: list[str]) -> bool:
    return column_key(next(filter(None, cells))) in ("total", "totals", "grandtotal", "sum")


def _meanings(keys: Iterable[str]) -> list[str | None]:
    """What each column key means. `order` is the job, unless another column is: then it is the sequence."""
    keys = [key[:100] for key in keys]
    found = [
        next((name for name, titles in _MEANINGS.items() if titles.fullmatch(key)), None) for key in keys
    ]
    order = "operation" if "job" in found else "job"
    return [order if _ORDER.fullmatch(key) else meaning for key, meaning in zip(keys, found, strict=True)]


def _is_header(keys: set[str]) -> bool:
    """Two of a job, a machine, a duration and a due date; or a job and columns that are machines."""
    if keys & {"x", "xcoord", "lat", "latitude", "demand"}:  # Stops have times and due dates too.
        return False
    is_wide = any(re.fullmatch(f"job{_NAMED}", key) for key in keys) and len(keys - {""}) > 2
    words = (key for key in keys if len(key) > 2)  # D and P may label a matrix.
    return is_wide or len({"job", "machine", "duration", "due"}.intersection(_meanings(words))) > 1


def _header_test(text: str, options: ReadOptions) -> Callable[[set[str]], bool] | None:
    """What finds the table's header, if there is one. A flow shop that is asked for may have any titles."""
    given = {column_key(title): meaning for title, meaning in (options.columns or {}).items()}

    def is_header(keys: set[str]) -> bool:
        return _is_header({given.get(key, key) for key in keys})

    def is_titles(keys: set[str]) -> bool:
        return sum(key[:1].isalpha() for key in keys) > 1

    for test in (is_header, is_titles) if options.problem == "pfsp" else (is_header,):
        if found := find_header(text, test):
            number, delimiter, titles = found
            below = "".join(text.split("\n", number)[number:]).lstrip().partition("\n")[0].split(delimiter)
            # A comment or a heading above a shop's bare numbers can look like a header too.
            has_row = len(below) == len(titles) and any(NUMBER.match(cell.strip(' "')) for cell in below)
            if has_row or (test is is_header and not titles[0].startswith("#")):
                return test
    return None


def _find_columns(table: Table, options: ReadOptions) -> tuple[dict[str, int], list[int]]:
    """The column of each meaning, and the columns that have none."""
    keys = list(map(column_key, table.columns))
    meanings = _meanings(keys)
    for title, meaning in (options.columns or {}).items():
        if column_key(title) not in keys:
            raise table.header.error(f"no column has the title {quote(title)}")
        if meaning not in _MEANINGS:
            raise table.header.error(f"a shop's column can mean {', '.join(_MEANINGS)}, not {quote(meaning)}")
        meanings[keys.index(column_key(title))] = meaning
    columns: dict[str, int] = {}
    for column, found in enumerate(meanings):
        if found is not None and found != "ignore" and columns.setdefault(found, column) != column:
            titles = " and ".join(quote(table.columns[each]) for each in (columns[found], column))
            raise table.header.error(f"{titles} both give the {found}; drop one with --column TITLE=ignore")
    return columns, [column for column, found in enumerate(meanings) if found is None]


def _may_be_rule(table: Table, column: int) -> bool:
    """Whether a column has numbers, or a title such as `setup`, and so is not safe to skip."""
    cells = [cell.text for cell in table.cells(column) if cell.text]
    return bool(cells) and bool(
        _OTHER_RULE.match(column_key(table.columns[column])) or any(map(NUMBER.match, cells))
    )


def _unknown_column(table: Table, column: int) -> Exception:
    title = table.columns[column]
    return table.header.error(
        f"the column {quote(title)} may hold a rule that is not supported; "
        f"skip it with --column {quote(title + '=ignore')}"
    )


def _numbers(table: Table, columns: list[int], meaning: str) -> np.ndarray:
    """`[rows, columns]`, none below 0."""
    units = {
        unit[1] for each in columns if (unit := re.search(r"[(\[]([^][()]*)", table.columns[each].casefold()))
    }
    if len(units) > 1:
        raise table.header.error(f"the times must all be in one unit, not in {' and '.join(sorted(units))}")
    table = replace(table, number_columns=tuple(columns))
    return np.array(
        [[cell.as_number(meaning, 0) for cell in table.plain_numbers(each)] for each in columns]
    ).T


def _flow_shop(table: Table, columns: dict[str, int], others: list[int], options: ReadOptions) -> Instance:
    """Machines may be called D or W, which in other tables are a due date and a weight."""
    options.accept("pfsp")
    machines = sorted([*others, *(column for meaning, column in columns.items() if meaning != "job")])
    if "job" not in columns and machines[:1] == [0] and not NUMBER.match(table.cells(0)[0].text):
        del machines[0]  # the jobs' names
    keys = [column_key(table.columns[column]) for column in machines]
    for column, key in zip(machines, keys, strict=True):
        if _OTHER_RULE.match(key):
            raise _unknown_column(table, column)
    if all(
        any(re.fullmatch(rf"({titles})\d+", key) for key in keys)
        for titles in ("m|machine", "[pt]|time|duration")
    ):
        raise table.header.error("a job shop needs a row for each operation: its job, machine and duration")
    if not 1 <= len(machines) <= MAX_SHOP_ENTRIES / len(table.rows):
        raise table.header.error(f"jobs times machines must be from 1 to {MAX_SHOP_ENTRIES:,}")
    return FlowShopInstance(options.name, _numbers(table, machines, "a time"))


def _tardiness(table: Table, columns: dict[str, int], options: ReadOptions) -> Instance:
    times, due = _numbers(table, [columns["duration"], columns["due"]], "a time").T
    weights = _numbers(table, [columns["weight"]], "a weight")[:, 0] if "weight" in columns else times**0
    return TardinessInstance(options.name, times, weights, due)


def _job_shop(table: Table, columns: dict[str, int], options: ReadOptions) -> Instance:
    """Rows with the same job and operation are its alternatives. Without that column, each is the next."""
    names = table.cells(columns["machine"])
    jobs, machines = (
        _indices(table.cells(columns["job"]), "the job"),
        _indices(names, "the machine", sort=True),
    )
    times = [cell.as_integer("a time", minimum=0) for cell in table.plain_numbers(columns["duration"])]
    steps = _steps(table.cells(columns["operation"]), jobs) if "operation" in columns else range(len(jobs))
    operations, rows = np.unique(np.c_[jobs, steps], axis=0, return_inverse=True)
    if machines.max() >= MAX_MACHINES or len(operations) * (machines.max() + 1) > MAX_SHOP_ENTRIES:
        limits = f"{MAX_MACHINES:,} machines, and {MAX_SHOP_ENTRIES:,} for operations times machines"
        raise table.header.error(f"the shop is above the limits of {limits}")
    durations = np.full((len(operations), machines.max() + 1), INELIGIBLE)
    for name, row, machine, time in zip(names, rows.ravel(), machines, times, strict=True):
        if durations[row, machine] != INELIGIBLE:
            raise name.error(f"this operation has the machine {quote(name.text)} in an earlier row too")
        durations[row, machine] = time
    counts, is_flexible = np.bincount(operations[:, 0]), len(operations) < len(times)
    if options.problem == "pfsp" and not is_flexible:
        return _in_one_order(table, durations, counts, options)
    return JobShopInstance(
        options.name, "fjsp" if is_flexible or options.problem == "fjsp" else "jssp", durations, counts
    )


def _in_one_order(table: Table, durations: np.ndarray, counts: np.ndarray, options: ReadOptions) -> Instance:
    routes = np.split(durations.argmax(axis=1), counts.cumsum()[:-1])
    if len(set(routes[0])) < len(routes[0]) or any(not np.array_equal(*pair) for pair in pairwise(routes)):
        raise table.header.error("in a flow shop, every job must visit the same machines once, in one order")
    return FlowShopInstance(options.name, durations.max(axis=1).reshape(len(counts), -1))


def _indices(cells: list[Line], meaning: str, sort: bool = False) -> np.ndarray:
    """Each name's index, by first appearance. With `sort`, names such as 2 or M2 go by their numbers."""
    for cell in cells:
        if not cell.text:
            raise cell.error(f"{meaning} is missing")
    names = [_name(cell) for cell in cells]
    distinct = list(dict.fromkeys(names))
    if sort and (numbers := _numbered(distinct)):
        distinct.sort(key=numbers.__getitem__)
    index = {name: place for place, name in enumerate(distinct)}
    return np.array([index[name] for name in names])


def _name(cell: Line) -> str:
    """A name however it is typed, or a whole number however a spreadsheet shows it."""
    name = " ".join(normalize("NFKC", cell.text).casefold().split()).removesuffix(".")
    return re.sub(r"^(\d+)[.,]0+$", r"\1", name)


def _numbered(names: list[str]) -> dict[str, int] | None:
    """The number in each name, if they differ in nothing else."""
    parts = [re.fullmatch(r"(\D*)(\d{1,9})", name) for name in names]
    if len({part and part[1] for part in parts}) > 1 or not parts[0]:
        return None
    return {part[0]: int(part[2]) for part in parts if part}


def _steps(cells: list[Line], jobs: np.ndarray) -> np.ndarray:
    """Each row's place in its job: by the operations' numbers, or else one further with each new name."""
    names = _indices(cells, "the operation", sort=True)
    if _numbered([_name(cell) for cell in cells]):
        return names
    order, steps = np.argsort(jobs, kind="stable"), np.zeros_like(names)
    steps[order] = np.cumsum(np.diff(names[order], prepend=0) != 0)
    return steps
