"""Which rows of a table of stops are depots."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rl4co_like.formats.base import ReadOptions
from rl4co_like.formats.readers.stops.units import Column
from rl4co_like.formats.tables import column_key, without_accents
from rl4co_like.formats.text import NUMBER, Line, quote
from rl4co_like.problems.fields import Floats

_DEPOT = re.compile(
    r"\b(depots?|depo|warehouse|distribution cent(er|re)|(zentral|haupt)?lager|entrepot|almacen|deposito|"
    r"magazzino|magazijn|armazem)(?![a-z])"
)
# These mark a depot only where the name has nothing else: "Hub 2", but not "Coffee Hub".
_BASE = re.compile(r"\b(hub|base|dc|hq|headquarters|home ?base|start(.{1,5}end)?|origin)(?![a-z])")
_SITE = re.compile(r"\b(factory|plant|yard|home|(head )?office|terminal|wh)(?![a-z])")
_QUALIFIER = re.compile(
    r"\b(main|central|centrale?|principal|the|our|north|south|east|west|nord|sud|ost|[a-z])\b|[\W\d_]"
)
_OTHER_RULES = {"pickup", "collection", "collect", "backhaul", "return", "optional", "end", "break", "reload"}
_YES = re.compile(r"10?|true|t|yes|y|x|ja|oui|si|wahr|vrai|depot")
_NO = re.compile(r"0*|false|f|no|n|nein|non|falsch|faux")


@dataclass(frozen=True)
class Evidence:
    """What loads and times say about each row, `[n]` each.

    Attributes:
        possible: It has neither a demand nor a service time.
        likely: It is possible, and that means something: other rows have demands, or its window spans theirs.
    """

    possible: np.ndarray
    likely: np.ndarray


def named_depots(names: Sequence[list[Line]], options: ReadOptions) -> tuple[list[int], list[Floats]]:
    """The rows that `--depot` names in any of these columns, and the places that it gives."""
    rows, places = [], []
    for text in options.depots:
        wanted = _plain(text)
        matches = ([row for row, cell in enumerate(cells) if _plain(cell.text) == wanted] for cells in names)
        found = next(filter(None, matches), [])
        if len(found) > 1:
            raise names[0][found[1]].error(f"--depot {quote(text)} names this stop and an earlier one")
        parts = [
            part.strip().replace(",", ".") for part in text.strip("()[] ").split(";" if ";" in text else ",")
        ]
        if found:
            rows += found
        elif len(parts) == 2 and all(map(NUMBER.fullmatch, parts)):
            places.append(np.array(parts, dtype=np.float64))
        else:
            raise options.error(f"--depot {quote(text)} is neither the name or id of a stop, nor X,Y")
    return sorted(set(rows)), places


def has_rule_types(column: Column) -> bool:
    """Whether a column of types marks a depot or a special stop, and does not only describe customers."""
    texts = {cell.text for cell in column.cells()}
    keys = set(map(column_key, texts))
    return keys == {"c", "d"} or not keys.isdisjoint(_OTHER_RULES) or any(map(_is_depot_name, texts))


def marked_depots(columns: dict[str, Column], *, is_path: bool) -> list[int]:
    """The rows that a column of types or of flags marks. A type that changes the rules is refused."""
    rows = set()
    for role in columns.keys() & {"type", "depot"}:
        column = columns[role]
        # Beside a depot, a warehouse is a kind of customer.
        has_depot = any(column_key(cell.text) == "depot" for cell in column.cells())
        for row, cell in enumerate(column.cells()):
            key = column_key(cell.text)
            if role == "type":
                is_depot = key == "depot" if has_depot else (key == "d" or _is_depot_name(cell.text))
                is_known = key not in _OTHER_RULES or (is_path and key == "end")
            else:
                is_depot = bool(_YES.fullmatch(key))
                is_known = is_depot or bool(_NO.fullmatch(key))
            if not is_known:
                raise cell.error(
                    f"{quote(cell.text)} under {quote(column.title)} is not supported; "
                    f"give --column {quote(column.title + '=ignore')} to leave the column out"
                )
            if is_depot:
                rows.add(row)
    return sorted(rows)


def infer_depots(names: Sequence[list[Line]], evidence: Evidence) -> list[int]:
    """The rows whose names make them depots; none if the first row is to be taken.

    "Main depot" and "Warehouse 2" leave no doubt. "Berlin depot" needs evidence, as "Home Depot" is a shop.
    So does "Hub" or "Factory", which counts only where no name has a plainer word.
    """
    exact, sure, maybe, vague = set(), set(), {}, {}
    for cells in names:
        for row, cell in enumerate(cells):
            if _plain(cell.text) == "depot":
                exact.add(row)
            elif not evidence.possible[row]:
                continue
            elif _DEPOT.search(words := _words(cell.text)):
                maybe[row] = cell
                sure |= {row} if _is_only(_DEPOT, words) else set()
            elif (_is_only(_BASE, words) or _is_only(_SITE, words)) and (evidence.likely[row] or row == 0):
                vague[row] = cell
    depots = exact | sure
    maybe = {row: cell for row, cell in (maybe or ({} if exact else vague)).items() if row not in depots}
    likely = [row for row in maybe if evidence.likely[row] or (row == 0 and not depots)]
    has_rival = bool(exact) or (evidence.likely[0] and 0 not in depots and 0 not in maybe)
    has_rival |= len({_QUALIFIER.sub("", _words(vague[row].text)) for row in likely if row in vague}) > 1
    for row in (likely if has_rival else []) if depots or likely else maybe:
        raise maybe[row].error(f"{quote(maybe[row].text)} may be a depot or a customer; give --depot NAME")
    return sorted({*depots, *likely})


def namesakes_of_first(names: Sequence[list[Line]], loaded: np.ndarray) -> list[int]:
    """The rows named as the first but for a number, such as D1 and D2, if none of them is `loaded` `[n]`."""
    for cells in names:
        stems = [re.sub(r"[\W\d]", "", _plain(cell.text)) for cell in cells]
        rows = [row for row, stem in enumerate(stems) if stem and stem == stems[0]]
        if len(rows) > 1 and loaded.any() and not loaded[rows].any():
            return rows
    return []


def names_a_depot(column: Column) -> bool:
    """Whether a few cells, in a column with any title, say nothing but "depot"."""
    keys = [column_key(cell.text) for cell in column.cells()]
    return 0 < 2 * keys.count("depot") <= len(keys)


def plainly_named_depots(names: Sequence[list[Line]]) -> list[int]:
    """The rows whose names alone leave no doubt."""
    return sorted({row for cells in names for row, cell in enumerate(cells) if _is_depot_name(cell.text)})


def called_depots(names: Sequence[list[Line]], types: Column | None) -> list[int]:
    """The `plainly_named_depots`, and the rows of a type such as "satellite depot"."""
    cells = types.cells() if types else []
    return plainly_named_depots(names) + [
        row for row, cell in enumerate(cells) if _DEPOT.search(_words(cell.text))
    ]


def warn_of_other_depots(rows: list[Line]) -> None:
    """`rows` look like depots, but `--depot` left them out."""
    for row in rows[:1]:
        message = f"{row.path}, line {row.number}: this row is served as a customer, as --depot names another"
        warnings.warn(message, stacklevel=2)


def _plain(text: str) -> str:
    return " ".join(without_accents(text).casefold().replace("_", " ").split())


def _words(text: str) -> str:
    return _plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))


def _is_only(noun: re.Pattern[str], words: str) -> bool:
    """Whether the words are this noun, with at most a number or a word such as "main"."""
    rest, count = noun.subn(" ", words)
    return bool(count) and not _QUALIFIER.sub("", rest)


def _is_depot_name(text: str) -> bool:
    return _is_only(_DEPOT, words := _words(text)) or _is_only(_BASE, words)
