"""The picture that suits an instance."""

from functools import singledispatch

from matplotlib.axes import Axes

from rl4co_like.problems.instance import Instance, Solution, family_function

_PLOTS = "rl4co_like.plots"


@singledispatch
def draw(instance: Instance, solution: Solution, ax: Axes) -> None:
    """Draw a solution on `ax`. Add an instance type with `@draw.register`."""
    family_function(_PLOTS, "draw", instance)(instance, solution, ax)


def figure_size(instance: Instance) -> tuple[float, float]:
    """Width and height in inches."""
    return family_function(_PLOTS, "figure_size", instance)(instance) if instance.family else (7, 7)
