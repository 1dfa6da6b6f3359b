"""Measures and excerpts a value that may be huge, in bounded time and memory."""

import itertools
import sys
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from ...sandbox.results import Err, Ok

_SMALL_DECIMAL = sys.getsizeof(Decimal(0))


def least_length(value: Any, most: int) -> int:
    """Return a lower bound on the length of the value's repr or JSON. Stop counting past `most`."""
    if isinstance(value, (str, bytes)):
        return len(value) + 1
    if isinstance(value, int):
        return value.bit_length() // 4 or 1
    if isinstance(value, Decimal):
        return sys.getsizeof(value) - _SMALL_DECIMAL + 1
    length = 1
    for member in _members(value):
        if (length := length + least_length(member, most - length) + 1) > most:
            break
    return length


def end_of(value: Any, room: int, *, is_last: bool) -> Any:
    """Return a smaller value whose repr has the same first, or last, `room` characters."""
    if least_length(value, room) <= room:
        return value
    match value:
        case str() | bytes():
            return value[-room:] if is_last else value[:room]
        case int():
            cut = max(value.bit_length() // 4 - room, 0) * 4
            return hex(
                abs(value) & (1 << 4 * room) - 1 | 1 << 4 * room if is_last else value >> cut
            )
        case Decimal():
            return end_of(str(value), room, is_last=is_last)
        case Ok() | Err():
            return type(value)(*(end_of(part, room, is_last=is_last) for part in _members(value)))
        case dict():
            pairs = _end_members(value.items(), room, is_last)
            return dict(tuple(end_of(part, room, is_last=is_last) for part in p) for p in pairs)
        case set() | frozenset():  # a set can't be reversed
            members = _end_members(list(itertools.islice(value, 2 * room)), room, is_last)
        case _:
            members = _end_members(value, room, is_last)
    return type(value)(end_of(member, room, is_last=is_last) for member in members)


def _members(value: Any) -> Iterable[Any]:
    match value:
        case dict():
            return itertools.chain.from_iterable(value.items())
        case list() | tuple() | set() | frozenset():
            return value
        case Ok(inner):
            return (inner,)
        case Err(error, code):
            return error, code
    return ()


def _end_members(members: Any, room: int, is_last: bool) -> list[Any]:
    """Return enough of the first or last members to fill `room`, in their original order."""
    kept = []
    for member in reversed(members) if is_last else members:
        kept.append(member)
        if (room := room - least_length(member, room)) <= 0:
            break
    return kept[::-1] if is_last else kept
