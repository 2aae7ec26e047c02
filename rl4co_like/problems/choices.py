"""Solutions that choose a subset of the nodes or items, or a group for each of them."""

import math
from reprlib import repr as brief
from typing import Any

from rl4co_like.errors import InputError
from rl4co_like.limits import MAX_NUMBER
from rl4co_like.problems.fields import Floats, is_integer, is_list, is_whole, set_field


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


def subset_from_numbers(numbers: list[int], size: int) -> list[int]:
    """A list of members as it is, or the members that a 0 or 1 for each marks."""
    if len(numbers) == size and set(numbers) <= {0, 1}:
        if len(set(numbers)) == size:
            raise InputError("this may list the members, or mark them with 1; write them as a JSON list")
        return [member for member, mark in enumerate(numbers) if mark]
    return numbers


def exact_sum(numbers: Floats) -> float:
    """An int for whole numbers, and else the sum without the noise of binary fractions."""
    if is_whole(numbers):
        return sum(map(int, numbers.tolist()))
    return float(f"{math.fsum(numbers.tolist()):.15g}")


def named_fields(instance: Any, solution: Any, is_subset: bool) -> dict[str, Any]:
    """The solution for JSON, and if there are labels the `names` that its entries stand or hold for."""
    if (labels := instance.labels) is None:
        return {"solution": solution}
    return {"solution": solution, "names": [labels[each] for each in solution] if is_subset else list(labels)}


def freeze_labels(instance: Any) -> None:
    """Replace the instance's `labels`, if it has any, with a tuple of one name for each node or item."""
    if instance.labels is not None:
        if not is_list(instance.labels) or len(instance.labels) != instance.size:
            raise InputError(f"labels must be a list of {instance.size} names")
        set_field(instance, "labels", tuple(map(str, instance.labels)))
