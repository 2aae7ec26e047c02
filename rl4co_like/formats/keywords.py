"""TSPLIB's grammar, shared by instances and tours: `KEY : value` lines, and sections of rows."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from rl4co_like.errors import InputError
from rl4co_like.formats.text import Line, quote, read_integers, row_of_word

INFINITY = re.compile(r"(?<!\S)\+?(inf|infinity|∞)(?!\S)", re.IGNORECASE)
_KEYWORD_LINE = re.compile(r"([A-Za-z][A-Za-z0-9_]{0,39})(?:\s*:|\s|$)(.*)")


@dataclass
class Entry:
    """What follows one keyword: the rest of its line and, for a section, the rows below."""

    value: Line
    rows: list[Line] = field(default_factory=list)

    def first_word(self) -> str:
        """The value in capitals, without remarks such as the author's name in `TYPE: TSP (Someone)`."""
        return next(iter(self.value.text.split()), "").upper()

    def terminated_list(self, meaning: str) -> list[int]:
        """The numbers of a section up to its closing -1, however they are spread over lines."""
        numbers = read_integers(self.rows, meaning).tolist()
        while numbers and numbers[-1] == -1:
            numbers.pop()
        if -1 in numbers:
            row = row_of_word(self.rows, numbers.index(-1))
            raise row.error("more numbers follow the -1 that closes this section")
        return numbers


@dataclass(frozen=True)
class KeywordFile:
    """The entries of a file in their order, by keyword in capitals, and the text of its `COMMENT` lines."""

    path: Path
    entries: dict[str, Entry]
    comments: list[str]

    def error(self, cause: str) -> InputError:
        """The error to raise for a fault that lies on no one line."""
        return InputError(f"{self.path}: {cause}")

    def require(self, keyword: str) -> Entry:
        """The entry for `keyword`, which the file must have."""
        if keyword not in self.entries:
            raise self.error(f"{keyword} is missing")
        return self.entries[keyword]

    def word(self, keyword: str) -> str:
        """The entry's `first_word`; empty if there is no such entry."""
        return self.entries[keyword].first_word() if keyword in self.entries else ""

    def one_of(self, *keywords: str) -> Entry | None:
        """The entry for any of these keywords, of which the file may have only one."""
        given = [keyword for keyword in keywords if keyword in self.entries]
        if len(given) > 1:
            raise self.entries[given[0]].value.error(f"give {given[0]} or {given[1]}, not both")
        return self.entries[given[0]] if given else None


def split_keyword(line: Line) -> tuple[str, Line] | None:
    """The keyword in capitals and the rest of the line, if the line begins with a word."""
    match = _KEYWORD_LINE.fullmatch(line.text)
    return (match[1].upper(), line.part(match[2])) if match else None


def keywords_in(lines: list[Line]) -> set[str]:
    """The words with which lines begin, in capitals."""
    return {match[1].upper() for line in lines if (match := _KEYWORD_LINE.fullmatch(line.text))}


def parse_keywords(lines: list[Line]) -> KeywordFile:
    """Group lines by keyword, up to `EOF` if there is one."""
    entries: dict[str, Entry] = {}
    section: Entry | None = None
    comments, ended = [], False
    for line in lines:
        keyword, value = split_keyword(line) or ("", line)
        if ended:
            # Remarks after EOF are harmless, but joined files would lose all instances but the first.
            if keyword.endswith("_SECTION"):
                raise line.error(f"{keyword} comes after EOF; give each instance a file of its own")
        elif not keyword or INFINITY.match(line.text):
            if section is None:
                raise line.error(f"expected 'KEYWORD : value' or a section's name, not {quote(line.text)}")
            section.rows.append(line)
        elif keyword == "EOF":
            ended = True
        elif keyword in entries:
            raise line.error(f"{keyword} was already given on line {entries[keyword].value.number}")
        elif keyword.endswith("_SECTION"):
            section = entries[keyword] = Entry(value, [value] if value.text else [])
        elif keyword == "COMMENT":
            comments.append(value.text)
        else:
            if section is not None and ":" not in line.text:
                raise line.error(f"expected a row of numbers or a keyword, not {quote(line.text)}")
            entries[keyword] = Entry(value)
            section = None
    return KeywordFile(lines[0].path, entries, comments)
