"""OR-Library's `jobshop1.txt` and `flowshop1.txt`: named shops between rulers of plus signs, among prose."""

import re
from collections.abc import Callable
from dataclasses import replace

from rl4co_like.formats.base import Reader, ReadOptions
from rl4co_like.formats.readers.shops.layouts import ShopRows
from rl4co_like.formats.text import NUMBER, Line
from rl4co_like.problems import Instance
from rl4co_like.problems.fields import printable

_TITLE = re.compile(r"(?im)^[^\S\n]*+instance[^\S\n]++(\S++)[^\S\n]*+$")
# One shop that was cut out of such a file: a few lines of prose, `jobs machines`, and a row of pairs.
_EXCERPT = re.compile(r"(?:\s*+[A-Za-z+].*+){1,6}+\s*+\d++[ \t]++(\d{1,4}+)[ \t]*+\n\s*+(\d[\d \t]*+)$", re.M)
_LAYOUTS: dict[str | None, Callable[[ShopRows], Instance]] = {
    "jssp": ShopRows.from_uneven_pairs,
    "pfsp": ShopRows.from_ordered_pairs,
}


class OrLibraryReader(Reader):
    problems = ("jssp", "pfsp")
    priority = -3

    def matches(self, text: str) -> bool:
        if (excerpt := _EXCERPT.match(text)) and len(excerpt[2].split()) == 2 * int(excerpt[1]) > 2:
            return True
        return "+++" in text and bool(_TITLE.search(text))

    def read(self, text: str, options: ReadOptions) -> list[Instance]:
        lines = options.lines(text)
        titles = {index: match[1] for index, line in enumerate(lines) if (match := _TITLE.match(line.text))}
        titles = titles or {0: options.name}
        options.names(len(titles))  # for its limit
        shops: dict[str, ShopRows] = {}
        entries = 0
        for (start, name), end in zip(titles.items(), [*list(titles)[1:], len(lines)], strict=True):
            if name.casefold() in shops:
                raise lines[start].error("an earlier instance has the same name")
            shop = shops[name.casefold()] = replace(
                _find_shop(printable(name), lines[start:end]), entries_before=entries
            )
            entries += shop.sizes()[1] * sum(row.width() // 2 for row in shop.rows)
        # The two files differ only in that all of a flow shop's jobs take the machines in order.
        is_in_order = options.problem is None and all(shop.is_in_order() for shop in shops.values())
        if is_in_order and max(shop.sizes()[1] for shop in shops.values()) > 3:
            raise options.error("this file can be read as jssp or as pfsp; choose with --problem")
        return [_LAYOUTS.get(options.problem, ShopRows.from_pairs)(shop) for shop in shops.values()]


def _find_shop(name: str, block: list[Line]) -> ShopRows:
    """The numbers that follow a title, its ruler and its description, up to the next ruler."""
    numeric = (index for index, line in enumerate(block) if all(map(NUMBER.fullmatch, line.text.split())))
    if (first := next(numeric, None)) is None:
        raise block[0].error("no line 'jobs machines' follows this title")
    last = next((index for index in range(first, len(block)) if block[index].text.startswith("++")), None)
    return ShopRows(name, block[first], block[first + 1 : last])
