"""What `compare` returns, and the files that it writes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING

from rl4co_like.comparison import tables
from rl4co_like.comparison.runs import Validation
from rl4co_like.comparison.statistics import Row
from rl4co_like.errors import InputError
from rl4co_like.files import PathLike, require_writable, write_atomically, writing
from rl4co_like.formats.tables import write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TABLES = {".md": tables.MARKDOWN_MARK, ".tex": tables.LATEX_MARK, ".csv": '"method","dataset","seeds",'}
"""The suffixes of tables, and how each of ours begins."""
PICTURES = (".png", ".pdf", ".svg")
_PICTURE_MARK = "rl4co-like compare"
NO_CURVES = "no run has logged a validation in its metrics.csv, so there is no curve to plot"


@dataclass(repr=False)
class Comparison:
    """`rows` has each method on each dataset, and `curves` the validations of each group's runs."""

    rows: list[Row]
    curves: Mapping[str, Sequence[Sequence[Validation]]]
    maximise: bool

    def __repr__(self) -> str:
        return tables.as_text(self.rows, self._objective)

    def to_markdown(self) -> str:
        return tables.as_markdown(self.rows, self._objective)

    _repr_markdown_ = to_markdown

    def to_latex(self) -> str:
        """A `tabular` that needs no package, and takes the rules of `booktabs` if that is loaded."""
        return tables.as_latex(self.rows, self._objective)

    def plot(self) -> "Figure":
        """The validation curves against time and steps, with a band of one deviation over seeds."""
        from rl4co_like.plots.curves import draw_curves

        if not self.curves:
            raise InputError(NO_CURVES)
        sign = 1 if self.maximise else -1
        curves = {
            name: [[(point.seconds, point.steps, sign * point.reward) for point in run] for run in runs]
            for name, runs in self.curves.items()
        }
        return draw_curves(curves, f"validation {self._objective}")

    def write(self, path: PathLike, force: bool = False) -> None:
        """Write the table as `.md`, `.tex` or `.csv`, or the curves as `.png`, `.pdf` or `.svg`.

        Without `force`, it replaces only a file that it has written.
        """
        suffix = require_output(path, (*TABLES, *PICTURES), force)
        if suffix == ".csv":
            names = [each.name for each in fields(Row) if each.name != "costs"]
            write_table(
                path, [names, *([row.to_dict().get(name, "") for name in names] for row in self.rows)]
            )
            return
        with write_atomically(path) as stream:
            if suffix in TABLES:
                stream.write((self.to_markdown() if suffix == ".md" else self.to_latex()).encode())
            else:
                import matplotlib.pyplot as plt

                figure = self.plot()
                figure.savefig(stream, format=suffix[1:], dpi=150, metadata={"Creator": _PICTURE_MARK})
                plt.close(figure)

    @property
    def _objective(self) -> str:
        return "score" if self.maximise else "cost"


def require_output(path: PathLike, suffixes: Sequence[str], force: bool) -> str:
    """The file's suffix, if the file may be written. A user's paper or notes have these suffixes too."""
    path = Path(path)
    if (suffix := path.suffix.lower()) not in suffixes:
        raise InputError(f"{path}: the name must end in one of {', '.join(suffixes)}")
    require_writable(path)
    with writing(path):
        content = path.read_bytes() if path.exists() and not force else b""
    is_ours = (
        content.startswith(TABLES[suffix].encode()) if suffix in TABLES else _PICTURE_MARK.encode() in content
    )
    if content and not is_ours:
        raise InputError(f"{path}: compare did not write this file; pass --force to overwrite it")
    return suffix
