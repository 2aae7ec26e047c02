"""`SET` and `SET:NAME`, and how they are told from the names of files."""

import os
import re
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from rl4co_like.errors import InputError, MissingFileError, describe_unknown
from rl4co_like.formats import Instance
from rl4co_like.formats.paths import split_selector
from rl4co_like.sets.catalogue import Member, list_sets

_NAME = re.compile(r"([\w-]{2,})(:[^/\\]*)?")


def find_members(name: str) -> list[Member]:
    """All members of `SET`, or the one that `SET:NAME` picks, in any letter case. Nothing is fetched."""
    sets = list_sets()
    set_name, _, wanted = name.casefold().partition(":")
    if set_name not in sets:
        raise InputError(describe_unknown("benchmark set", set_name, sets))
    members = {member.name.casefold(): member for member in sets[set_name].members}
    if not wanted:
        return list(members.values())
    if wanted not in members:
        nearest = _member_called(wanted) or members[get_close_matches(wanted, members, n=1, cutoff=0)[0]]
        raise InputError(f"{name}: the set {set_name} has no such instance (did you mean {nearest}?)")
    return [members[wanted]]


def load(name: str, **options: Any) -> list[tuple[Instance, float | None]]:
    """Fetch and read `SET` or `SET:NAME`, and give each instance with its best known value.

    Options are as for `read_instances`. If they change an instance, its value is None.
    """
    instances = {member: member.read(**options) for member in find_members(name)}
    return [(instance, member.lookup(instance, **options)) for member, instance in instances.items()]


def members_named(source: object) -> list[Member]:
    """The members that a command's argument names. Empty for a path, and a local file or folder wins."""
    if not isinstance(source, str) or not (match := _NAME.fullmatch(source)):
        return []
    sets, set_name, rest = list_sets(), match[1].casefold(), match[2] or ""
    if os.path.lexists(split_selector(source)[0]):
        if set_name in sets and not rest:
            message = f"{source} is read from the current folder; for the benchmark set, write {set_name}:"
            warnings.warn(message, stacklevel=3)
        return []
    if set_name in sets:
        return find_members(source)
    if meant := _member_called(rest[1:] or set_name) or _nearest_set(set_name, rest, sets):
        raise MissingFileError(f"{source}: no such file, folder or benchmark set (did you mean {meant}?)")
    return []


def only_member(source: object) -> Member | None:
    """The one member that an argument names, or None for a path."""
    members = members_named(source)
    if len(members) > 1:
        raise InputError(f"{source}: the set has {len(members)} instances; pick one, as in {members[0]}")
    return members[0] if members else None


def _member_called(name: str) -> Member | None:
    members = (member for each in list_sets().values() for member in each.members)
    return next((member for member in members if member.name.casefold() == name.casefold()), None)


def _nearest_set(name: str, rest: str, sets: Iterable[str]) -> str | None:
    return next((nearest + rest for nearest in get_close_matches(name, sets, n=1)), None)
