"""From a path to an instance, by whichever reader fits the content."""

from pathlib import Path

from rl4co_like.errors import require_known
from rl4co_like.files import PathLike
from rl4co_like.formats import families
from rl4co_like.formats.instance import PROBLEMS, RoutingInstance
from rl4co_like.formats.keywords import parse_keywords
from rl4co_like.formats.rounding import ROUNDINGS
from rl4co_like.formats.text import read_lines
from rl4co_like.formats.tsplib import parse_tsplib

_SUPPORTED = "supported: TSPLIB TSP and CVRPLIB CVRP files with a NODE_COORD_SECTION"


def without_gzip_suffix(path: PathLike) -> Path:
    """`a.tsp` for both `a.tsp` and `a.tsp.gz`."""
    file = Path(path)
    return file.with_suffix("") if file.suffix.lower() == ".gz" else file


def read_instance(
    path: PathLike, *, problem: str | None = None, rounding: str | None = None
) -> RoutingInstance:
    """Read an instance file, or raise an `InputError` that names the file, the line and the cause.

    The instance is named after the file, because published files repeat one another's `NAME`.

    Args:
        path: The file, gzipped or not, with any extension.
        problem: The problem that the file must hold. By default, whichever it holds.
        rounding: One of `ROUNDINGS`, in place of the file's own rule.
    """
    if problem is not None:
        require_known("problem", problem, PROBLEMS)
    if rounding is not None:
        require_known("rounding", rounding, ROUNDINGS)
    lines = read_lines(path)
    family = families.recognise_family(lines)
    if family == families.TSPLIB:
        return parse_tsplib(parse_keywords(lines), without_gzip_suffix(path).stem, problem, rounding)
    if family == families.ROUTES:
        raise lines[0].error("this is a solution, not an instance")
    if family is None:
        raise lines[0].error(f"not a known kind of instance file; {_SUPPORTED}")
    raise lines[0].error(f"{family} files are not supported; {_SUPPORTED}")
