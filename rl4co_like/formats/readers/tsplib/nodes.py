"""The nodes of a keyword file, and the sections that have a row for each."""

import numpy as np

from rl4co_like.formats.keywords import KeywordFile
from rl4co_like.formats.readers.routing import read_node_rows, require_few_nodes
from rl4co_like.formats.readers.tsplib.matrices import implied_size
from rl4co_like.formats.text import Line, row_of_word
from rl4co_like.problems.fields import Floats, Integers

_COUNTED_SECTIONS = ("NODE_COORD_SECTION", "DISPLAY_DATA_SECTION", "DEMAND_SECTION", "NODE_SCORE_SECTION")


class Nodes:
    """The nodes' numbers in the instance's order, and sections brought into that order.

    Attributes:
        places: For each field that was read, the line of each node's entry.
    """

    def __init__(self, file: KeywordFile) -> None:
        self.file = file
        counted = [keyword for keyword in _COUNTED_SECTIONS if keyword in file.entries]
        if "DIMENSION" in file.entries or not (counted or "EDGE_WEIGHT_SECTION" in file.entries):
            line = file.require("DIMENSION").value
            self.size, self._source = line.as_integer("DIMENSION", minimum=1), "DIMENSION is"
        else:
            keyword = counted[0] if counted else "EDGE_WEIGHT_SECTION"
            line, self._source = file.entries[keyword].value, f"{keyword} lists"
            self.size = len(file.entries[keyword].rows) if counted else implied_size(file)
            if not self.size:
                raise line.error(f"{keyword} is empty")
        require_few_nodes(line, self.size, "DIMENSION")
        self.numbers: Integers = np.arange(1, self.size + 1)
        self.places: dict[str, list[Line]] = {}

    def count_from_zero_if_listed(self) -> None:
        """A matrix has no node numbers, so only the other sections can show that they count from 0."""
        for keyword in self.file.entries.keys() & _COUNTED_SECTIONS:
            if any(row.text.split()[0] == "0" for row in self.file.entries[keyword].rows):
                self.numbers = np.arange(self.size)

    def read(self, keyword: str, columns: tuple[str, ...]) -> tuple[Integers, Floats, list[Line]]:
        """A section with a row per node, in its own order: numbers `[n]`, values `[n, columns]`, rows."""
        section = self.file.require(keyword)
        if len(section.rows) != self.size:
            raise section.value.error(f"{self._source} {self.size}, but {keyword} lists {len(section.rows)}")
        return *read_node_rows(section.rows, columns, keyword), section.rows

    def section(self, field: str, keyword: str, *columns: str) -> Floats:
        """The values `[n, columns]` of such a section, in the instance's order."""
        numbers, values, rows = self.read(keyword, columns)
        order = np.argsort(self.positions(numbers, rows, "node", stride=1 + len(columns)))
        self.places[field] = [rows[index] for index in order]
        return values[order]

    def listed(self, keyword: str, meaning: str) -> list[int]:
        """The positions of the nodes that a section lists."""
        section = self.file.require(keyword)
        numbers = np.array(section.terminated_list(f"a {meaning}"), dtype=np.int64)
        return self.positions(numbers, section.rows, meaning, stride=1).tolist()

    def depots(self) -> list[int]:
        """The positions of the depots that the file names, if it does."""
        if (entry := self.file.one_of("DEPOT_SECTION", "DEPOT")) is None:
            return []
        if "DEPOT" in self.file.entries:
            number = np.array([entry.value.as_integer("DEPOT")])
            return self.positions(number, [entry.value], "depot", stride=1).tolist()
        return sorted(set(self.listed("DEPOT_SECTION", "depot")))

    def positions(self, numbers: Integers, rows: list[Line], meaning: str, stride: int) -> Integers:
        """The positions of the nodes with these numbers, which are every `stride`-th word of `rows`."""
        first, last = self.numbers.min(), self.numbers.max()
        for index in np.flatnonzero((numbers < first) | (numbers > last))[:1]:
            raise row_of_word(rows, int(index) * stride).error(
                f"{meaning} {numbers[index]} is not one of the nodes {first} to {last}"
            )
        return np.argsort(self.numbers)[numbers - first]
