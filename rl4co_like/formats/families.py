"""Telling families of files apart by their content."""

from rl4co_like.formats.keywords import split_keyword
from rl4co_like.formats.text import NUMBER, Line

TSPLIB = "TSPLIB"
ROUTES = "routes"
SOLOMON = "Solomon time-window (VRPTW)"
PICKUP_AND_DELIVERY = "Li and Lim pickup-and-delivery (PDPTW)"
JOB_SHOP = "job-shop (JSSP)"
FLEXIBLE_JOB_SHOP = "flexible job-shop (FJSP)"
FLOW_SHOP = "Taillard flow-shop (PFSP)"
WEIGHTED_TARDINESS = "OR-Library weighted-tardiness (SMTWT)"

_TSPLIB_MARKS = {"TYPE", "DIMENSION", "EDGE_WEIGHT_TYPE", "NODE_COORD_SECTION", "TOUR_SECTION"}


def recognise_family(lines: list[Line]) -> str | None:
    """One of the names above, or None."""
    keywords = {split[0] for line in lines if (split := split_keyword(line))}
    if keywords & _TSPLIB_MARKS:
        return TSPLIB
    if any(line.text.lower().startswith("route") for line in lines):
        return ROUTES
    if {"VEHICLE", "CUSTOMER"} <= keywords:
        return SOLOMON
    if lines[0].text.lower().startswith("number of jobs"):
        return FLOW_SHOP
    rows = [line.text.split() for line in lines]
    if len(rows) > 1 and all(NUMBER.fullmatch(word) for row in rows for word in row):
        return _recognise_numbers(rows)
    return None


def _recognise_numbers(rows: list[list[str]]) -> str | None:
    """Families without keywords differ only in the lengths of their rows."""
    header, *body = rows
    widths = {len(row) for row in body}
    if len(header) == 3 and widths == {9}:
        return PICKUP_AND_DELIVERY
    if len(header) in (2, 3) and float(header[0]) == len(body):
        return JOB_SHOP if widths == {2 * float(header[1])} else FLEXIBLE_JOB_SHOP
    # Those files hold 125 instances with three numbers for each job, and no header.
    if len(header) > 3 and sum(map(len, rows)) % (125 * 3) == 0:
        return WEIGHTED_TARDINESS
    return None
