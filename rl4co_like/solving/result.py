"""What `solve` returns."""

from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from rl4co_like import plots
from rl4co_like.errors import InputError, require_known
from rl4co_like.files import PathLike, write_atomically
from rl4co_like.formats import write_solution
from rl4co_like.formats.itineraries import write_itinerary
from rl4co_like.problems import Instance, Order, Solution, StopsInstance
from rl4co_like.problems.fields import printable
from rl4co_like.problems.stops import Visit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Result:
    """A verified solution, with costs in the file's own units under its rounding rule.

    Attributes:
        instance: What was solved.
        solution: In the form that the instance's type describes, such as a tour, or routes without the depot.
            Everything counts from 0 in file order.
        cost: The objective of `solution`. Where the instance maximises, it is a score.
        policy_cost: The objective of the start, before any search.
        seconds: Wall time from the read instance to the last check.
        violation: The rule that `solution` breaks; None if it is feasible.
        start: What made the first solution: `"policy NAME"` or `"rule NAME"`.
        start_violation: The rule that the start broke, if any. Mending it may have cost something.
        order: The jobs from first to last (pfsp, smtwtp).
        interrupted: Whether Ctrl-C ended the search early.
    """

    instance: Instance = field(repr=False)
    solution: Solution = field(repr=False)
    cost: float
    policy_cost: float
    seconds: float
    violation: str | None = None
    _: KW_ONLY
    start: str = ""
    start_violation: str | None = field(default=None, repr=False)
    order: Order | None = field(default=None, repr=False)
    interrupted: bool = field(default=False, repr=False)

    @property
    def name(self) -> str:
        """The instance file's name without its extension, numbered if it holds several instances."""
        return self.instance.name

    @property
    def problem(self) -> str:
        """The name of the problem's env."""
        return self.instance.problem

    @property
    def size(self) -> int:
        """The number of nodes, depot included, or of jobs or items."""
        return self.instance.size

    @property
    def rounding(self) -> str | None:
        """The rule by which each edge's length was rounded; None outside routing."""
        return self.instance.conventions().get("rounding")

    @property
    def feasible(self) -> bool:
        """Whether the verifier found every rule kept."""
        return self.violation is None

    @property
    def routes(self) -> list[list[Visit]] | None:
        """For a table of stops, each route's visits by name, with their times and loads; otherwise None."""
        if isinstance(self.instance, StopsInstance) and self.instance.has_itinerary:
            return self.instance.itinerary(self.solution)
        return None

    def write_routes(self, path: PathLike) -> None:
        """Save `routes` as a CSV file with a row for each visit, which `check` reads too."""
        if (routes := self.routes) is None:
            raise InputError(f"{self.name}: only a table of stops has routes by name")
        write_itinerary(path, routes)

    def write(self, path: PathLike) -> None:
        """Save the solution in its family's format, whatever the path's extension."""
        write_solution(path, self.instance, self.solution, self.cost)

    def plot(self, path: PathLike | None = None) -> "Axes":
        """Draw the solution in a new pyplot figure, or save it to `path` in the format of its extension."""
        if path is None:
            from matplotlib.pyplot import figure as new_figure

            return self._draw(new_figure(layout="constrained"))
        figure = self.figure()
        image_format = Path(path).suffix.lower().removeprefix(".") or "png"
        require_known("picture format", image_format, figure.canvas.get_supported_filetypes())
        with write_atomically(path) as stream:
            figure.savefig(stream, format=image_format, dpi=150, bbox_inches="tight")
        return figure.axes[0]

    def figure(self) -> "Figure":
        """The picture outside pyplot, where it needs no display and is freed after use."""
        from matplotlib.figure import Figure

        self._draw(figure := Figure())
        return figure

    def _draw(self, figure: "Figure") -> "Axes":
        from rl4co_like.plots.style import styled_axes

        figure.set_size_inches(*plots.figure_size(self.instance))
        axes = figure.add_subplot()
        try:
            plots.draw(self.instance, self.solution, axes)
        except NotImplementedError as error:
            raise InputError(f"{self.name}: {error}") from error
        title = f"{printable(self.name)}: {describe_cost(self.instance, self.cost)}"
        return styled_axes(axes, title + " (not feasible)" * (not self.feasible))


def format_cost(cost: float | None) -> str:
    """A cost for people: whole numbers in full, others to at most four decimals, and nothing for None."""
    if cost is None:
        return ""
    return str(cost) if isinstance(cost, int) else f"{cost:.4f}".rstrip("0").rstrip(".")


def describe_cost(instance: Instance, cost: float) -> str:
    """A cost with the name that its problem gives it, as in "makespan 55"."""
    return f"{instance.objective} {format_cost(cost)}"
