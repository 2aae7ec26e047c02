"""A workbook's sheets as CSV text, so that every reader of tables takes them. A line is a row."""

import csv
import io
import re
import zipfile
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from rl4co_like.errors import InputError
from rl4co_like.limits import MAX_TABLE_CELLS, MAX_WORKBOOK_BYTES, require_bytes

_ZIP, _EXCEL_97 = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_CELL = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]*)(\d+)["']""")
_UNCALCULATED = re.compile(
    rb'<c( r="\w++")(?: s="\d++")?(?: t="n")?><f(?: [^<>]*+)?>([^<]*+)</f>(?:<v ?/>|<v></v>)?</c>'
)
# Excel keeps a time of 24 hours or more as a date that counts from here.
_DAY_ZERO = datetime(1899, 12, 31)


def is_workbook(content: bytes) -> bool:
    """Whether the bytes begin as those of an xlsx, ods or xls file do."""
    return content.startswith((_ZIP, _EXCEL_97))


def read_sheets(file: Path, content: bytes) -> dict[str, str]:
    """The text of each visible sheet that is not empty, by name; at least one."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    try:
        if content.startswith(_ZIP):
            _require_small(content)
            content = _with_formulas_shown(content)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        texts, cells = {}, 0
        for name in [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            cells += (sheet.total_height + 1) * (sheet.total_width + 1)
            _require_few_cells(cells)
            texts[name] = _as_csv(sheet.to_python(skip_empty_area=False, preserve_errors=True))
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # A panic in calamine is no Exception.
        cause = " ".join(str(error).split())[:100]
        raise InputError(f"{file}: not a text file, nor a workbook that can be read ({cause})") from error
    if texts := {name: text for name, text in texts.items() if text.strip(',"\n')}:
        return texts
    raise InputError(f"{file}: the workbook is empty")


def _require_small(content: bytes) -> None:
    """calamine allocates the whole rectangle up to a sheet's farthest cell, and aborts if it cannot."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
        require_bytes(
            "once unpacked, the workbook", sum(each.file_size for each in members), MAX_WORKBOOK_BYTES
        )
        if "xl/workbook.bin" in archive.namelist():
            raise InputError("save this binary workbook as xlsx")
        for member in members:
            xml = archive.read(member)
            places = _CELL.findall(xml) if b"sheetData" in xml else []
            letters = max(
                (column.upper() for column, _ in places), key=lambda each: (len(each), each), default=b""
            )
            width = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(letters[:8][::-1]))
            _require_few_cells(width * max((int(row) for column, row in places if column), default=0))


def _with_formulas_shown(content: bytes) -> bytes:
    """A script saves a formula without its value. As text, it is not taken for an empty cell."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive, zipfile.ZipFile(copy := io.BytesIO(), "w") as shown:
        for name in dict.fromkeys(archive.namelist()):
            shown.writestr(name, _UNCALCULATED.sub(rb'<c\1 t="str"><v>=\2</v></c>', archive.read(name)))
    return copy.getvalue()


def _require_few_cells(count: int) -> None:
    if count > MAX_TABLE_CELLS:
        raise InputError(
            f"up to its last cell, the workbook has more than the limit of {MAX_TABLE_CELLS:,} cells"
        )


def _as_csv(rows: list[list[Any]]) -> str:
    """One column is text that was pasted or opened without being split, and stays as it is."""
    cells = [list(map(_as_text, row)) for row in rows]
    if all(len(row) == 1 for row in cells):
        return "".join(f"{text}\n" for (text,) in cells)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(cells)
    return text.getvalue()


def _as_text(value: Any) -> str:
    if isinstance(value, float):
        # With three decimals, 1.234 would be in doubt beside text such as "1,5".
        return re.sub(r"(\.\d{3})$", r"\g<1>0", f"{value:.15g}")
    if isinstance(value, datetime) and value.year == 1900:
        value -= _DAY_ZERO
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return " ".join(str(getattr(value, "value", value)).replace("\0", "").splitlines())
