"""Text files as numbered lines, so that every error can name its place."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import numpy as np

from rl4co_like.errors import InputError, MissingFileError
from rl4co_like.files import PathLike
from rl4co_like.formats.workbooks import is_workbook, read_sheets
from rl4co_like.limits import MAX_LINES, MAX_NUMBER, MAX_TEXT_BYTES, describe_bytes
from rl4co_like.problems.fields import Floats, Integers, is_whole

# Stricter than float(), which also takes "nan", "inf" and "1_000".
NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_NUMERALS = re.compile(r"[0-9eE+\-.\s]*")
_WORD = re.compile(r"\S+")
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True, slots=True)
class Line:
    """The stripped text of a line, or of a part of one, with its file and its number from 1."""

    path: Path
    number: int
    text: str

    def error(self, cause: str) -> InputError:
        """The error to raise for a fault on this line."""
        return InputError(f"{self.path}, line {self.number}: {cause}")

    def part(self, text: str) -> "Line":
        """Some of this line's text, at the same place."""
        return Line(self.path, self.number, text.strip())

    def words(self) -> Iterator["Line"]:
        """The parts between white space."""
        return (self.part(word[0]) for word in _WORD.finditer(self.text))

    def width(self) -> int:
        """The number of words."""
        return len(self.text.split())

    def letters(self) -> str:
        """Only the letters, in lower case: a heading however it is spaced or punctuated."""
        return re.sub("[^a-z]", "", self.text[:1000].lower())

    def is_numbers(self) -> bool:
        """Whether this begins as a row of numbers does, rather than as a heading."""
        return NUMBER.match(self.text) is not None

    def as_number(self, meaning: str, minimum: int | None = None) -> float:
        """The text as a finite number. `meaning` names it in an error."""
        if not self.text:
            raise self.error(f"{meaning} is missing")
        if not NUMBER.fullmatch(self.text):
            hint = "; write decimals with a point, and no other separators" if "," in self.text else ""
            raise self.error(f"{meaning} must be a finite number, not {quote(self.text)}{hint}")
        value = float(self.text)
        if abs(value) > MAX_NUMBER:
            raise self.error(f"{meaning} must be at most {MAX_NUMBER:.0e} in size, not {quote(self.text)}")
        if minimum is not None and value < minimum:
            raise self.error(f"{meaning} must be at least {minimum}, not {quote(self.text)}")
        return value

    def as_integer(self, meaning: str, minimum: int | None = None) -> int:
        """The text as a whole number, which may be spelled `007`, `7.0` or `7e0`."""
        value = self.as_number(meaning, minimum)
        if not value.is_integer():
            raise self.error(f"{meaning} must be a whole number, not {quote(self.text)}")
        return int(value)


def quote(text: str) -> str:
    """Text from a file, made short and printable for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def read_text(path: PathLike) -> str:
    """A text file or a workbook of one sheet, gzipped or not, with `\\n` for every line end."""
    first, *others = read_texts(path).values()
    if others:
        raise InputError(f"{path}: expected a workbook of one sheet, not of {1 + len(others)}")
    return first


def read_texts(path: PathLike) -> dict[str, str]:
    """A workbook's sheets as CSV by their names, or a text file's content under `""`."""
    file = Path(path)
    content = _read_bytes(file)
    if is_workbook(content):
        return read_sheets(file, content)
    return {"": _decode(file, content.removeprefix(codecs.BOM_UTF8))}


def _decode(file: Path, content: bytes) -> str:
    """UTF-8, marked UTF-16, or else Windows-1252."""
    # These settings take the first encoding that fits. Statistics would misjudge a few short names.
    match = charset_normalizer.from_bytes(
        content, steps=1, chunk_size=1, threshold=100, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError(f"{file}: not a text file; save it as CSV or plain text, in UTF-8")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = re.sub(r"\x1a\s*+\Z", "", text)  # DOS ended a file with Ctrl-Z.
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{file}: more than the limit of {MAX_LINES:,} lines")
    return text


def _read_bytes(file: Path) -> bytes:
    too_large = f"larger than the limit of {describe_bytes(MAX_TEXT_BYTES)}"
    try:
        if (size := file.stat().st_size) > MAX_TEXT_BYTES:
            raise InputError(f"{file}: {too_large}")
        with file.open("rb") as stream:
            content = stream.read(size if file.is_file() else MAX_TEXT_BYTES + 1)  # A pipe has no size.
        if content.startswith(_GZIP_MAGIC):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_TEXT_BYTES + 1)
            too_large += " once unpacked"
    except FileNotFoundError as error:
        raise MissingFileError(f"{file}: no such file") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{file}: damaged gzip file: {error}") from error
    except OSError as error:
        raise InputError(f"{file}: cannot read: {error.strerror or error}") from error
    if len(content) > MAX_TEXT_BYTES:
        raise InputError(f"{file}: {too_large}")
    return content


def split_lines(path: Path, text: str) -> list[Line]:
    """The lines of a file's text without blank ones and `#` comments; at least one."""
    stripped = enumerate(map(str.strip, text.split("\n")), start=1)
    lines = [Line(path, number, line) for number, line in stripped if line and not line.startswith("#")]
    if not lines:
        raise InputError(f"{path}: the file is empty")
    return lines


def read_numbers(rows: Sequence[Line], *meanings: str, bounded: bool = True) -> Floats:
    """Every word of the rows as a number, `[words]`. `meanings`, repeated in turn, name them in an error."""
    with suppress(ValueError):
        if all(_NUMERALS.fullmatch(row.text) for row in rows):
            numbers = np.fromiter((float(word) for row in rows for word in row.text.split()), np.float64)
            if not bounded or (np.abs(numbers) <= MAX_NUMBER).all():
                return numbers
    # Word by word is many times slower, but finds the fault.
    words = enumerate(word for row in rows for word in row.words())
    return np.fromiter((word.as_number(meanings[index % len(meanings)]) for index, word in words), np.float64)


def read_integers(rows: Sequence[Line], meaning: str, minimum: int | None = None) -> Integers:
    """Every word of the rows as a whole number, `[words]`."""
    numbers = read_numbers(rows, meaning)
    if not is_whole(numbers) or (minimum is not None and (numbers < minimum).any()):
        for row in rows:
            for word in row.words():
                word.as_integer(meaning, minimum)
    return numbers.astype(np.int64)


def require_width(rows: Sequence[Line], width: int, expected: str) -> None:
    """Raise unless every row has `width` words, which `expected` describes."""
    for row in rows:
        if row.width() != width:
            raise row.error(f"expected {expected}, but found {row.width()} values: {quote(row.text)}")


def row_of_word(rows: Sequence[Line], index: int) -> Line:
    """The row that holds a word, by its index among the words of all rows."""
    ends = np.cumsum([row.width() for row in rows])
    return rows[int(np.searchsorted(ends, index, side="right"))]
