"""The readers of job shops, flow shops and jobs on one machine."""

from rl4co_like.formats.readers.shops import bare_numbers, or_library, tables, taillard

__all__ = ["bare_numbers", "or_library", "tables", "taillard"]
