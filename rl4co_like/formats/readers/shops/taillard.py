"""Taillard's own files of flow shops and job shops, which have headings and several instances."""

from rl4co_like.formats.base import Reader, ReadOptions, first_line
from rl4co_like.formats.readers.shops.layouts import ShopRows
from rl4co_like.formats.text import Line, quote, read_numbers
from rl4co_like.problems import Instance, SchedulingInstance

_PROBLEM_OF_HEADINGS = {("processingtimes",): "pfsp", ("times", "machines"): "jssp"}
# The jobs, machines and seed of ta001, ta011, ..., ta111, each of which opens a file of ten flow shops.
_FIRST_FLOW_SHOPS = (
    (20, 5, 873654221),
    (20, 10, 587595453),
    (20, 20, 479340445),
    (50, 5, 1328042058),
    (50, 10, 1958948863),
    (50, 20, 1539989115),
    (100, 5, 896678084),
    (100, 10, 1539989115),
    (100, 20, 450926852),
    (200, 10, 471503978),
    (200, 20, 2013025619),
    (500, 20, 1368624604),
)


class TaillardReader(Reader):
    problems = ("pfsp", "jssp")
    priority = -4

    def matches(self, text: str) -> bool:
        return _begins_instance(first_line(text))

    def read(self, text: str, options: ReadOptions) -> list[Instance]:
        lines = options.lines(text)
        starts = [index for index, line in enumerate(lines) if _begins_instance(line)]
        blocks = [lines[start:end] for start, end in zip(starts, [*starts[1:], len(lines)], strict=True)]
        for block in blocks:
            if len(block) < 3:
                raise block[-1].error("the instance ends before its times")
        names = options.names(len(blocks))
        first = tuple(read_numbers([blocks[0][1]], "a value in the header")[:3].tolist())
        if len(blocks) == 10 and first in _FIRST_FLOW_SHOPS:
            names = [f"ta{10 * _FIRST_FLOW_SHOPS.index(first) + number:03}" for number in range(1, 11)]
        instances: list[Instance] = []
        entries = 0
        for name, block in zip(names, blocks, strict=True):
            instances.append(shop := _read_block(name, block, options, entries))
            entries += shop.durations.size
        return instances


def _begins_instance(line: Line) -> bool:
    """Whether this is the heading above an instance's sizes."""
    return not line.is_numbers() and line.letters().startswith(("numberofjobs", "nbofjobs"))


def _read_block(
    name: str, block: list[Line], options: ReadOptions, entries_before: int
) -> SchedulingInstance:
    _, header, *body = block
    headings = [line for line in body if not line.is_numbers()]
    problem = _PROBLEM_OF_HEADINGS.get(tuple(line.letters() for line in headings))
    if problem is None:
        known = {heading for layout in _PROBLEM_OF_HEADINGS for heading in layout}
        line = next((line for line in headings if line.letters() not in known), (headings or body)[-1])
        raise line.error(
            "expected the heading 'processing times' (a flow shop), or 'Times' and then 'Machines' "
            f"(a job shop), among rows of numbers; found {quote(line.text)}"
        )
    options.accept(problem)
    shop = ShopRows(name, header, [line for line in body if line.is_numbers()], entries_before)
    return shop.from_machine_rows() if problem == "pfsp" else shop.from_two_matrices()
