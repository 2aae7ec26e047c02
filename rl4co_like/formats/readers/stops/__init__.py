"""Users' own stops: a table with a row for each, a matrix of their distances, or bare points."""

from rl4co_like.formats.readers.stops import matrix, points, table

__all__ = ["matrix", "points", "table"]
