"""Files of nothing but numbers, whose families differ only in the shape of their rows."""

from collections import Counter
from collections.abc import Callable

from rl4co_like.errors import InputError
from rl4co_like.formats.base import Reader, ReadOptions, first_line
from rl4co_like.formats.readers.shops.layouts import ShopRows
from rl4co_like.formats.text import NUMBER, Line, read_integers
from rl4co_like.problems import Instance, SchedulingInstance
from rl4co_like.problems.scheduling import TardinessInstance

_Layout = Callable[[ShopRows], SchedulingInstance]
_PROBLEM_OF_LAYOUT: dict[_Layout, str] = {
    ShopRows.from_pairs: "jssp",
    ShopRows.from_two_matrices: "jssp",
    ShopRows.from_alternatives: "fjsp",
    ShopRows.from_machine_rows: "pfsp",
    ShopRows.from_ordered_pairs: "pfsp",
}
# Jobs, machines, and at most Taillard's two seeds and two bounds.
_MAX_HEADER_VALUES = 6
# The published tardiness files wrap their rows, and only their length tells the number of jobs.
_JOBS_OF_LENGTH = {125 * 3 * jobs: jobs for jobs in (40, 50, 100)}


class BareNumbersReader(Reader):
    problems = ("jssp", "fjsp", "pfsp", "smtwtp")
    priority = -5

    def matches(self, text: str) -> bool:
        first = next(first_line(text).words(), None)
        return first is not None and NUMBER.fullmatch(first.text) is not None

    def accepts(self, text: str, options: ReadOptions) -> bool:
        """Where another problem is named, only a faultless shop is ours to report."""
        if not self.matches(text) or options.problem in (None, *self.problems):
            return self.matches(text)
        header, *rows = options.lines(text)
        return bool(_try_layouts(ShopRows(options.name, header, rows))[0])

    def read(self, text: str, options: ReadOptions) -> list[Instance]:
        """The instances under the one layout that fits, or under the problem that was asked for."""
        lines = options.lines(text)
        if options.problem == "smtwtp" or options.jobs is not None:
            return _read_tardiness(lines, options)
        shop = ShopRows(options.name, lines[0], lines[1:])
        found, faults = _try_layouts(shop)
        # Unless a job shop is asked for, short rows are too like a damaged one.
        if options.problem == "jssp" and "jssp" not in found and shop.header.width() == 2:
            try:
                return [shop.from_uneven_pairs()]
            except InputError as error:
                faults[ShopRows.from_pairs] = error
        if options.problem in found:
            found = {options.problem: found[options.problem]}
        elif found.keys() == {"jssp", "pfsp"} and found["jssp"].num_machines <= 3:
            del found["pfsp"]  # Up to three machines, the two have the same optimum.
        # With no header, three short rows are too like a damaged shop to be taken for tardiness unasked.
        tardiness = options.problem is None and shop.header.width() > 3 and _infer_jobs(lines)
        problems = [*found, "smtwtp"] if tardiness else [*found]
        if len(problems) > 1:
            raise shop.header.error(
                f"this file can be read as {' or as '.join(problems)}; choose with --problem"
            )
        if tardiness:
            return _read_tardiness(lines, options)
        if found:
            [(problem, instance)] = found.items()
            options.accept(problem)
            return [instance]

        if shop.header.width() in (2, 3) and not shop.rows:
            jobs, machines = shop.sizes()
            raise shop.header.error(f"no rows follow this header of {jobs} jobs and {machines} machines")
        if faults and shop.rows and (layout := _likeliest_layout(shop, options.problem)):
            raise InputError(
                f"{faults[layout]} (read as {_PROBLEM_OF_LAYOUT[layout]}; --problem names another)"
            )
        raise shop.header.error(
            f"these numbers are no known layout of {options.problem or 'a shop'}; points or a matrix need "
            "--problem tsp, edges and items their own --problem, and tardiness --problem smtwtp and --jobs"
        )


def _try_layouts(shop: ShopRows) -> tuple[dict[str, SchedulingInstance], dict[_Layout, InputError]]:
    found, faults = {}, {}
    for layout, problem in _PROBLEM_OF_LAYOUT.items() if shop.header.width() <= _MAX_HEADER_VALUES else ():
        try:
            found[problem] = layout(shop)
        except InputError as error:
            faults[layout] = error
    return found, faults


def _likeliest_layout(shop: ShopRows, problem: str | None) -> _Layout | None:
    """The layout whose complaint is most likely to help, going by the commonest length of a row."""
    [(width, _)] = Counter(row.width() for row in shop.rows).most_common(1)
    sizes = [float(word.text) if NUMBER.fullmatch(word.text) else 0 for word in shop.header.words()]
    jobs, machines, *_ = *sizes, 0
    plain = len(sizes) != 3
    # A header of one number is that of items, and one of four is Cordeau's.
    if problem is None and len(sizes) in (1, 4):
        return None
    is_pairs = width == 2 * machines or (
        len(sizes) == 2 and len(shop.rows) == jobs and _are_pairs(shop, machines)
    )
    fits: dict[_Layout, bool] = {
        ShopRows.from_pairs: plain and is_pairs,
        ShopRows.from_ordered_pairs: plain and width == 2 * machines,
        ShopRows.from_two_matrices: plain and width == machines and jobs < len(shop.rows),
        ShopRows.from_machine_rows: plain and width == jobs and len(shop.rows) < 2 * machines,
        # The shortest job has four numbers. Edges and items have fewer.
        ShopRows.from_alternatives: len(sizes) <= 3 and width >= 4 and len(shop.rows) <= jobs + 1,
    }
    if problem is None:
        return next((layout for layout in fits if fits[layout]), None)
    layouts = [layout for layout in fits if _PROBLEM_OF_LAYOUT[layout] == problem]
    return max(layouts, key=fits.__getitem__, default=None)


def _are_pairs(shop: ShopRows, machines: float) -> bool:
    """Whether each row could be pairs of a machine and a time, and some row is more than one."""
    rows = [row.text.split() for row in shop.rows]
    firsts = (word for row in rows for word in row[::2])
    is_even = max(map(len, rows)) > 2 and not any(len(row) % 2 for row in rows)
    return is_even and all(NUMBER.fullmatch(word) and float(word) <= machines for word in firsts)


def _infer_jobs(lines: list[Line]) -> int | None:
    """The number of jobs, if these are three rows of one length or as many values as a published file."""
    widths = [line.width() for line in lines]
    return widths[0] if widths == widths[:1] * 3 else _JOBS_OF_LENGTH.get(sum(widths))


def _read_tardiness(lines: list[Line], options: ReadOptions) -> list[Instance]:
    """OR-Library's weighted tardiness files: each instance's processing times, weights and due dates."""
    options.accept("smtwtp")
    values = read_integers(lines, "a time, weight or due date", minimum=0)
    jobs = options.jobs or _infer_jobs(lines)
    if jobs is None:
        raise lines[0].error(f"{len(values)} values and no header: give the number of jobs with --jobs")
    if len(values) % (3 * jobs):
        raise lines[-1].error(f"{len(values)} values do not make whole instances of 3 times {jobs} values")
    blocks = values.reshape(-1, 3, jobs)
    return [
        TardinessInstance(name, *block)
        for name, block in zip(options.names(len(blocks)), blocks, strict=True)
    ]
