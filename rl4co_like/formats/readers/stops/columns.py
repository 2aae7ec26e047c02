"""What the columns of a table of stops mean."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import replace
from difflib import get_close_matches
from itertools import zip_longest

from rl4co_like.errors import InputError, require_known
from rl4co_like.formats.base import ReadOptions
from rl4co_like.formats.readers.stops import units
from rl4co_like.formats.readers.stops.depots import has_rule_types, names_a_depot
from rl4co_like.formats.readers.stops.units import Column
from rl4co_like.formats.tables import Table, column_key, is_numeral, without_accents
from rl4co_like.formats.text import quote

# Each role's titles, as `column_key` spells them.
_TITLES = {
    "x": "x xcoord xcoordinate easting",
    "y": "y ycoord ycoordinate northing",
    "latitude": "latitude lat latitud latitudine breitengrad breedtegraad",
    "longitude": "longitude lon lng long longitud longitudine langengrad laengengrad lengtegraad",
    "demand": "demand demands load quantity qty bedarf nachfrage menge demande quantite demanda cantidad "
    "domanda quantita quantidade vraag dem",
    "capacity": "capacity vehiclecapacity truckcapacity maxcapacity kapazitat kapazitaet capacite capacidad "
    "capacita capacidade capaciteit maxload",
    "earliest": "earliest early ready readytime open opens opening start starttime opentime openingtime "
    "earliesttime earliestarrival earlieststart timefrom fromtime openfrom notbefore fruhestens ouverture "
    "apertura earlytime opensat availablefrom startwindow twmin arriveafter earliestdelivery",
    "latest": "latest late due duetime duedate close closes closing end endtime deadline closetime "
    "closingtime latesttime latestarrival lateststart timeto totime openuntil notafter spatestens fermeture "
    "cierre chiusura latetime closesat opento availableto availableuntil endwindow twmax arrivebefore "
    "latestdelivery",
    "window": "window timewindow timewindows tw openinghours zeitfenster",
    "service": "service servicetime serviceduration duration dwelltime stoptime unloadtime unloadingtime "
    "servicezeit dauer duree servicio duracion durata",
    "type": "type kind role category typ tipo",
    "depot": "depot isdepot",
    "name": "name label stopname customername",
    "id": "",
}
_ROLES = {title: role for role, titles in _TITLES.items() for title in titles.split()}
# Of each kind, the first that the table has is taken.
_FALLBACKS = {
    "name": "name nom nombre nome naam stop customer client kunde cliente location place site store city "
    "town ort address adresse",
    "id": "id code ref no nr number node vertex",
}
_PREFIX = re.compile(
    r"customer|cust|client|stop|node|location|loc|site|store|order|delivery|point|total|geo|gps|"
    r"shop|outlet|city|town|place|station|facility|dest(ination)?|drop(off)?|visit|job|parcel|shipment|"
    r"daily|coordinates?|coords?|position|pos|timewindow|window|tw"
)
_REMARKS = (
    "index unnamed0 street zip postcode state country zipcode postalcode housenumber plz phone phonenumber "
    "telephone email note notes comment comments description"
)
_DESCRIPTIONS = {title for titles in (*_FALLBACKS.values(), _REMARKS) for title in titles.split()}
_LOADS = {"weight", "volume", "mass", "gewicht", "poids", "peso", *units.COUNTS, "kg", "lbs", "tonnes", "m3"}
# Each of these would change what is feasible or what it costs.
_UNSUPPORTED = re.compile(
    r"z|pickups?|delivery|backhaul|priority|(required)?skills?|(vehicle|truck)(s|id|type)?|prize|score|"
    r"penalty|release(time)?|weight|volume|optional|required|mandatory|precedence|predecessor"
)
_UNITS_OF_ROLE = {
    **dict.fromkeys(("x", "y", "latitude", "longitude"), (*units.LENGTHS, *units.DEGREES)),
    **dict.fromkeys(("demand", "capacity"), (*units.MASSES, *units.VOLUMES, *units.COUNTS)),
    **dict.fromkeys(("earliest", "latest", "window", "service"), (*units.DURATIONS, "hhmm", "utc")),
}
_BRACKETS = re.compile(r"\(([^()]*)\)|\[([^][]*)\]")
_WORDS = re.compile(r"[A-Z]?[a-z\d\xb3]+|[A-Z\d]+(?![a-z])")
# A number, a time, a date or a range of those, maybe with a unit or a currency.
_QUANTITY = re.compile(
    r"(?i)[^\w\s]{0,2} ?\d[\d\s.,:/'+\-\u2013]*+(?:[a-z]{1,3} ?-? ?\d[\d.,:]*+)? ?[^\d\s]{0,7}"
)
PLANE, GLOBE = ("x", "y"), ("latitude", "longitude")
_WINDOW_PAIRS = {"from": ("to", "until"), "von": ("bis",), "desde": ("hasta",), "debut": ("fin",)}


def is_header(keys: set[str]) -> bool:
    """Whether column keys include both coordinates."""
    roles = {_role(key) for key in keys} | set(_paired_coordinates(keys).values())
    return roles.issuperset(PLANE) or roles.issuperset(GLOBE)


def find_columns(table: Table, options: ReadOptions) -> dict[str, Column]:
    """The column for each role that the table has."""
    keys = list(map(column_key, table.columns))
    paired = _paired_coordinates(set(keys)) | _paired_bounds(keys)
    given = {column_key(title): _parse_meaning(meaning) for title, meaning in (options.columns or {}).items()}
    columns: dict[str, Column] = {}
    unknown: list[Column] = []
    for index, (key, title) in enumerate(zip(keys, table.columns, strict=True)):
        role, unit = _parse_title(title)
        role, given_unit = given.get(key, (paired.get(key, role), ""))
        column = Column(table, index, given_unit or unit)
        if role is None or (role in ("type", "window") and key not in given and not _suits(role, column)):
            # A first column without a title is the index that pandas and R write.
            if _DESCRIPTIONS.isdisjoint(_stems(key)) and (key or index):
                unknown.append(column)
        elif role != "ignore" and (first := columns.setdefault(role, column)) is not column:
            raise table.header.error(
                f"the columns {quote(first.title)} and {quote(title)} both give the {role}; "
                f"give --column {quote(title + '=ignore')}"
            )
    if columns.keys().isdisjoint(("type", "depot")):
        for column in list(filter(names_a_depot, unknown))[:1]:
            unknown.remove(columns.setdefault("type", column))
    loads = [column for column in unknown if not _LOADS.isdisjoint(_stems(_without_unit(column)))]
    if len(loads) == 1 and "demand" not in columns and (options.capacity or "capacity" in columns):
        unknown.remove(columns.setdefault("demand", loads[0]))
    _refuse_rules(unknown, columns)
    if titles := ", ".join(quote(column.title) for column in unknown if keys[column.index]):
        warnings.warn(f"{table.header.path}: these columns are not used: {titles}", stacklevel=2)

    taken = {column.index for column in columns.values()}
    free = [(index, _stems(key)) for index, key in enumerate(keys) if index not in taken and key not in given]
    for role, titles in _FALLBACKS.items():
        for index in [index for title in titles.split() for index, stems in free if title in stems][:1]:
            columns.setdefault(role, Column(table, index))
    return columns


def with_units_row(table: Table) -> Table:
    """The table with a first row of units or dashes moved into its titles."""
    cells = table.rows[0][1] if table.rows else []
    words = [column_key(cell.strip("()[]")) for cell in cells]
    if any(map(is_numeral, cells)) or (any(words) and not any(map(units.is_unit, words))):
        return table
    pairs = zip_longest(table.columns, words)
    titles = [f"{title} ({word})" if word and not _parse_title(title)[1] else title for title, word in pairs]
    return replace(table, columns=titles, rows=table.rows[1:])


def with_number_columns(columns: dict[str, Column], roles: Iterable[str]) -> dict[str, Column]:
    """The same columns, where only those with these roles have a say in the decimal mark."""
    indices = tuple(columns[role].index for role in roles if role in columns)
    table = replace(next(iter(columns.values())).table, number_columns=indices)
    return {role: replace(column, table=table) for role, column in columns.items()}


def _stems(key: str) -> list[str]:
    """The key, and what is left after one or two prefixes such as `customer`."""
    stems = [key]
    while len(stems) < 3 and (match := _PREFIX.match(stems[-1])):
        stems.append(stems[-1][match.end() :])
    return stems


def _role(key: str) -> str | None:
    """A prefixed name is only a fallback, since a table may have several."""
    roles = (_ROLES.get(stem) for stem in _stems(key)[1:])
    return _ROLES.get(key) or next((role for role in roles if role and role != "name"), None)


def _parse_title(title: str) -> tuple[str | None, str]:
    """The role, if it is known, and the unit: in brackets, or as the last word, as in `demand_kg`."""
    title = without_accents(title)
    role, words = _role(column_key(title)), _WORDS.findall(title)
    if match := _BRACKETS.search(title):
        inside = match[1] or match[2] or ""
        known = [key for key in map(column_key, inside.split()) if units.is_unit(key)]
        is_multiple = re.match(r"\W?\d[\d./,]*+\s", inside)  # 100 kg is not kg.
        return role, known[0] if len(known) == 1 and not is_multiple else column_key(inside)
    unit = column_key(words[-1]) if words else ""
    if role or not (units.is_unit(unit) or unit in ("hhmm", "utc")):
        return role, ""
    stem = column_key(title).removesuffix(unit)
    role = _role(stem) or _role(stem.removesuffix("in"))
    return role if unit in _UNITS_OF_ROLE.get(role or "", ()) else None, unit


def _without_unit(column: Column) -> str:
    key = column_key(column.title)
    return key.removesuffix(column.unit) or key


def _parse_meaning(meaning: str) -> tuple[str, str]:
    """A role and maybe its unit, from `--column TITLE=service:hours`."""
    role, _, unit = str(meaning).partition(":")
    require_known("meaning of a column", role, [*_TITLES, "ignore"])
    if unit and not units.is_unit(unit) and unit not in ("hhmm", "dmy", "mdy"):
        raise InputError(f"unknown unit {unit!r} in {meaning!r}; give one such as kg, h, min, hhmm or dmy")
    return role, unit


def _suits(role: str, column: Column) -> bool:
    """Whether a column with a vague title has the content for its role."""
    return _holds_quantities(column) if role == "window" else has_rule_types(column)


def _holds_quantities(column: Column) -> bool:
    cells = [cell.text for cell in column.cells() if cell.text.casefold() not in ("", "na", "n/a")]
    return bool(cells) and 2 * sum(bool(_QUANTITY.fullmatch(cell)) for cell in cells) >= len(cells)


def _refuse_rules(unknown: list[Column], columns: dict[str, Column]) -> None:
    """Raise if an unknown column may hold a rule, so that leaving it out could solve another problem."""
    absent = set(_TITLES) - set(columns) - {"name", "type", "depot", "window"}
    missing = [title for title, role in _ROLES.items() if role in absent]
    for column in unknown:
        key = column_key(column.title)
        if key in ("date", "day", "deliverydate") and len({cell.text for cell in column.cells()} - {""}) < 2:
            continue
        near = get_close_matches(key, missing, n=1, cutoff=0.8)
        if any(map(_UNSUPPORTED.fullmatch, _stems(key))):
            doubt = "is not supported"
        elif near := near + [title for title in missing if len(title) > 5 and key.startswith(title)]:
            doubt = f"is unknown (did you mean {near[0]!r}?)"
        elif _holds_quantities(column):
            doubt = "is unknown, and holds numbers or times"
        else:
            continue
        raise column.table.header.error(
            f"the column {quote(column.title)} {doubt}; give --column {quote(column.title + '=ignore')}, "
            f"or in place of ignore its meaning: {', '.join(list(_TITLES)[4:])}"
        )


def _paired_coordinates(keys: set[str]) -> dict[str, str]:
    """Two titles that differ only in the axis, such as `shop_lat` and `shop_lng`, or `x_km` and `y_km`."""
    spellings = [("x", "y", PLANE)]
    spellings += [
        (north, east, GLOBE) for north in ("lat", "latitude") for east in _TITLES["longitude"].split()
    ]
    roles: dict[str, str] = {}
    for key in keys:
        for first, second, axes in spellings:
            others = [key.removesuffix(first) + second] * key.endswith(first)
            others += [second + key.removeprefix(first)] * key.startswith(first)
            for other in keys.intersection(others):
                roles |= dict(zip((key, other), axes, strict=True))
    return roles


def _paired_bounds(keys: list[str]) -> dict[str, str]:
    """Titles too vague to mean a window, unless they come as a pair and no other column gives one."""
    if any(_role(key) in ("earliest", "latest") for key in keys):
        return {}
    stems = {_stems(key)[-1]: key for key in keys}
    for start, ends in _WINDOW_PAIRS.items():
        if start in stems and (found := [stems[end] for end in ends if end in stems]):
            return {stems[start]: "earliest"} | dict.fromkeys(found, "latest")
    return {}
