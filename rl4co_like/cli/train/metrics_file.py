"""`metrics.csv`, which stays whole when a run is killed and goes on when it resumes."""

import csv
import io
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.utilities import rank_zero_only
from torch import Tensor

from rl4co_like.files import write_atomically, writing
from rl4co_like.models.policies.weights import METRICS_FILE

Row = dict[str, Any]


class MetricsFile(CSVLogger):
    """Appends each row at once. Lightning's own writer deletes an earlier file, and adds columns in place."""

    def __init__(self, folder: str) -> None:
        super().__init__(folder, name=None, version="")
        self.path = Path(folder, METRICS_FILE)
        self.row_count = 0
        self._columns: list[str] = []

    @rank_zero_only
    def log_metrics(self, metrics: Row, step: int | None = None) -> None:
        row = {key: value.item() if isinstance(value, Tensor) else value for key, value in metrics.items()}
        row["step"] = self.row_count if step is None else step
        if row.keys() <= set(self._columns) and self.path.is_file():
            self._append(row)
        else:
            self._replace([*self._read(), row])

    @rank_zero_only
    def rewind(self, row_count: int | None) -> None:
        """Drop the rows after the first `row_count`, which a resumed run writes again, but not a test's."""
        rows = self._read()
        later = [] if row_count is None else rows[row_count:]
        tests = [row for row in later if any(key.startswith("test/") for key in row)]
        self._replace(rows[:row_count] + tests)

    def _read(self) -> list[Row]:
        """The cells that have a value, without a last line that is cut off."""
        with writing(self.path):
            text = self.path.read_bytes().decode(errors="replace") if self.path.is_file() else ""
        rows = csv.DictReader(io.StringIO(text[: text.rfind("\n") + 1], newline=""))
        return [{key: value for key, value in row.items() if key and value} for row in rows]

    def _replace(self, rows: list[Row]) -> None:
        columns = sorted(set().union(*rows))
        with write_atomically(self.path) as stream:
            stream.write(_format(columns, [dict(zip(columns, columns, strict=True)), *rows]) if rows else b"")
        self._columns, self.row_count = columns, len(rows)

    def _append(self, row: Row) -> None:
        line = _format(self._columns, [row])
        with writing(self.path), self.path.open("ab", buffering=0) as stream:
            size = stream.tell()
            try:
                # A disk that fills up takes a part first, and refuses only the rest.
                while line:
                    line = line[stream.write(line) :]
            except BaseException:
                stream.truncate(size)
                raise
        self.row_count += 1

    @property
    def experiment(self) -> Any:
        """Nothing, so that Lightning's writer is never made."""

    def log_hyperparams(self, *arguments: Any, **keywords: Any) -> None:
        """`config.yaml` has them."""

    def save(self) -> None:
        """Each row is written already."""


def _format(columns: list[str], rows: list[Row]) -> bytes:
    csv.DictWriter(text := io.StringIO(newline=""), columns).writerows(rows)
    return text.getvalue().encode()
