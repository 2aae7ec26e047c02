"""A comparison as text, Markdown and LaTeX: a line for each method, and columns for each dataset."""

import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from rl4co_like.comparison.statistics import SIGNIFICANCE, Row
from rl4co_like.problems.fields import printable

MARKDOWN_MARK = "<!-- Written by rl4co-like compare. -->"
LATEX_MARK = "% Written by rl4co-like compare."
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]]|(?<![^\W_])_|_(?![^\W_])")
"""An underscore inside a word means nothing."""
_LATEX_SPECIAL = str.maketrans(
    {each: f"\\{each}" for each in "&%$#_{}"}
    # After a line's `\\`, a bracket or a star would be its argument.
    | {each: f"{{{each}}}" for each in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "`": r"\`{}", '"': r"\texttt{\char34}"}
)


class _Style(NamedTuple):
    escape: Callable[[str], str]
    best: str
    best_policy: str
    significant: str
    plus_minus: str = " ± "
    percent: str = "%"
    minus: str = "-"


def _escape_markdown(text: str) -> str:
    # Not every dialect lets a backslash escape these.
    entities = re.sub(r"[&<>|$~]", lambda found: f"&#{ord(found[0])};", printable(text))
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", entities)


def _escape_latex(text: str) -> str:
    # Two hyphens or commas would become one sign.
    return re.sub(r"([-,])(?=\1)", r"\1{}", printable(text).translate(_LATEX_SPECIAL))


_TEXT = _Style(printable, "[{}]", "({})", "†")
_MARKDOWN = _Style(_escape_markdown, "**{}**", "*{}*", "†")
_LATEX = _Style(_escape_latex, r"\textbf{{{}}}", r"\underline{{{}}}", r"$^\dagger$", r" $\pm$ ", r"\%", "$-$")


def as_text(rows: Sequence[Row], objective: str) -> str:
    lines = _aligned([_flat_header(rows, objective, _TEXT), *_body(rows, _TEXT)])
    return "\n".join(
        [*("  ".join(line) for line in lines), "", _legend(rows, "In brackets", "In parentheses")]
    )


def as_markdown(rows: Sequence[Row], objective: str) -> str:
    header, *body = _aligned([_flat_header(rows, objective, _MARKDOWN), *_body(rows, _MARKDOWN)])
    rule = ["-" * len(header[0]), *("-" * (len(cell) - 1) + ":" for cell in header[1:])]
    table = (f"| {' | '.join(line)} |" for line in (header, rule, *body))
    return "\n".join([MARKDOWN_MARK, "", *table, "", _legend(rows, "Bold", "Italic"), ""])


def as_latex(rows: Sequence[Row], objective: str) -> str:
    """A `tabular`, with the rules of `booktabs` if the document loads that."""
    titles = _titles(rows, objective)
    spans = (rf"\multicolumn{{{len(each)}}}{{c}}{{{_escape_latex(name)}}}" for name, each in titles)
    header = ["Method", "Seeds", *(title.capitalize() for _, each in titles for title in each)]
    lines = [" & ".join(line) + r" \\" for line in _aligned([header, *_body(rows, _LATEX)])]
    policies = len({row.method for row in rows if row.decode is not None})
    if 0 < policies < len(lines) - 1:
        lines.insert(len(lines) - policies, r"\midrule")
    legend = _legend(rows, "Bold", "Underlined").replace("±", _LATEX.plus_minus.strip())
    return "\n".join(
        [
            LATEX_MARK,
            "% For the caption: " + legend.replace("†", _LATEX.significant).replace("<", "$<$"),
            "".join(rf"\providecommand{{\{name}rule}}{{\hline}}" for name in ("top", "mid", "bottom")) + "%",
            rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
            r"\toprule",
            " & ".join(["", "", *spans]) + r" \\",
            lines[0],
            r"\midrule",
            *lines[1:],
            r"\bottomrule",
            r"\end{tabular}",
            "",
        ]
    )


def _by_dataset(rows: Sequence[Row]) -> list[list[Row]]:
    names = dict.fromkeys(row.dataset for row in rows)
    return [[row for row in rows if row.dataset == name] for name in names]


def _has_gaps(rows: Sequence[Row]) -> bool:
    return any(row.gap is not None for row in rows)


def _titles(rows: Sequence[Row], objective: str) -> list[tuple[str, list[str]]]:
    """Each dataset's name, which is its file's stem unless two share one, and its columns."""
    columns = _by_dataset(rows)
    names = [Path(each[0].dataset).stem for each in columns]
    if len(set(names)) < len(names):
        names = [each[0].dataset for each in columns]
    return [
        (name, [objective, *["gap"] * _has_gaps(each), "time"])
        for name, each in zip(names, columns, strict=True)
    ]


def _flat_header(rows: Sequence[Row], objective: str, style: _Style) -> list[str]:
    titles = _titles(rows, objective)
    return [
        "Method",
        "Seeds",
        *(cell for name, (first, *rest) in titles for cell in (f"{style.escape(name)} {first}", *rest)),
    ]


def _body(rows: Sequence[Row], style: _Style) -> list[list[str]]:
    lines = {row.method: [style.escape(row.method), str(row.seeds)] for row in rows}
    for column in _by_dataset(rows):
        # Five digits of the best cost.
        size = next(abs(row.mean_cost) for row in column if row.best)
        decimals = max(0, 4 - math.floor(math.log10(size))) if 0 < size < math.inf else 2
        for row in column:
            cost = f"{row.mean_cost:.{decimals}f}".replace("-", style.minus)
            cost += f"{style.plus_minus}{row.std:.{decimals}f}" * (row.seeds > 1)
            if row.best and len(column) > 1:
                cost = style.best.format(cost) + style.significant * row.significant
            elif _is_runner_up(row, column):
                cost = style.best_policy.format(cost) + style.significant * row.significant_among_policies
            gap = "" if row.gap is None else f"{row.gap:z.2f}{style.percent}".replace("-", style.minus)
            seconds = f"{row.seconds:.{2 if row.seconds < 10 else 0}f} s"
            lines[row.method] += [cost, *[gap] * _has_gaps(column), seconds]
    return list(lines.values())


def _is_runner_up(row: Row, rows: Sequence[Row]) -> bool:
    """Whether it is the best of several policies, and a baseline is better."""
    return row.best_policy and not row.best and len({each.method for each in rows if each.decode}) > 1


def _aligned(lines: Sequence[Sequence[str]]) -> list[list[str]]:
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return [[line[0].ljust(first), *map(str.rjust, line[1:], widths)] for line in lines]


def _legend(rows: Sequence[Row], best: str, best_policy: str) -> str:
    notes = ["Mean ± standard deviation over seeds."] * any(row.seeds > 1 for row in rows)
    notes.append("Times are for a whole dataset.")
    if len({row.method for row in rows}) > 1:
        notes.append(f"{best}: the best.")
        notes += [f"{best_policy}: the best policy."] * any(_is_runner_up(row, rows) for row in rows)
        notes.append(f"†: its lead is significant (paired t-test, p < {SIGNIFICANCE}).")
    return " ".join(notes)
