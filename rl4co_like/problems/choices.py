"""Solutions that choose a subset of the nodes or items, or a group for each of them."""

import math
from reprlib import repr as brief
from typing import Any, ClassVar

from rl4co_like.errors import InputError
from rl4co_like.limits import MAX_NUMBER
from rl4co_like.problems.fields import Floats, is_integer, is_list, is_whole, set_field
from rl4co_like.problems.instance import Instance, Solution


class ChoiceInstance(Instance):
    """An instance whose solution is a subset of its nodes or items, or else a group for each."""

    labels: tuple[str, ...] | None
    is_subset: ClassVar[bool] = False

    def solution_fields(self, solution: Solution) -> dict[str, Any]:
        """With `labels`, also the `names` that the solution's entries stand or hold for."""
        if (labels := self.labels) is None:
            return {"solution": solution}
        names = [labels[each] for each in solution] if self.is_subset else list(labels)
        return {"solution": solution, "names": names}

    def from_numbers(self, numbers: list[int]) -> Solution:
        """The solution that a file's plain list means. A subset may be marked by a 0 or 1 for each member."""
        if not (self.is_subset and len(numbers) == self.size and set(numbers) <= {0, 1}):
            return numbers
        if len(set(numbers)) == self.size:
            raise InputError("this may list the members, or mark them with 1; write them as a JSON list")
        return [member for member, mark in enumerate(numbers) if mark]

    def _freeze_labels(self) -> None:
        if self.labels is not None:
            if not is_list(self.labels) or len(self.labels) != self.size:
                raise InputError(f"labels must be a list of {self.size} names")
            set_field(self, "labels", tuple(map(str, self.labels)))


def describe_bad_subset(solution: Any, size: int, noun: str) -> str | None:
    """Why this is no list of different numbers from 0 to `size - 1`, if it is not."""
    if not is_list(solution):
        return f"expected a list of the chosen {noun}s, not {brief(solution)}"
    seen = set()
    for member in solution:
        if not is_integer(member) or not 0 <= member < size:
            shown = member if is_integer(member) else brief(member)
            return f"there is no {noun} {shown}: they count from 0 to {size - 1}"
        if member in seen:
            return f"{noun} {member} is chosen twice"
        seen.add(member)
    return None


def describe_bad_groups(
    solution: Any, size: int, noun: str, group: str, highest: int = MAX_NUMBER
) -> str | None:
    """Why this is no list of `size` numbers from 0 to `highest`, if it is not."""
    if not is_list(solution) or len(solution) != size:
        found = f"{len(solution)} values" if is_list(solution) else brief(solution)
        return f"expected a {group} for each of the {size} {noun}s, not {found}"
    for member, number in enumerate(solution):
        if not is_integer(number) or not 0 <= number <= highest:
            shown = number if is_integer(number) else brief(number)
            return f"{noun} {member} has {group} {shown}, not a whole number from 0 to {highest:g}"
    return None


def exact_sum(numbers: Floats) -> float:
    """An int for whole numbers, and else the sum without the noise of binary fractions."""
    if is_whole(numbers):
        return sum(map(int, numbers.tolist()))
    return float(f"{math.fsum(numbers.tolist()):.15g}")
