"""Converts between names such as "B2:D2" and rows and columns, which count from 1.

Both the host and the worker import this module.
"""

import functools
import re
from typing import NamedTuple

_CELL = r"\$?([A-Za-z]{1,3})\$?([1-9][0-9]{0,7})"
_AREA = re.compile(f"{_CELL}(?::{_CELL})?")


class Area(NamedTuple):
    """A rectangle of cells. `bottom` and `right` are inclusive."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def name(self) -> str:
        first, last = cell_name(self.top, self.left), cell_name(self.bottom, self.right)
        return first if first == last else f"{first}:{last}"


@functools.lru_cache(maxsize=1024)
def column_letters(column: int) -> str:
    rest, last = divmod(column - 1, 26)
    return (column_letters(rest) if rest else "") + chr(ord("A") + last)


@functools.lru_cache(maxsize=1024)
def column_number(letters: str) -> int:
    return functools.reduce(lambda n, letter: 26 * n + ord(letter) - 64, letters.upper(), 0)


def cell_name(row: int, column: int) -> str:
    return f"{column_letters(column)}{row}"


def area_named(name: str) -> Area:
    """Return the area of "B2" or "B2:D2". A malformed name gives A1, so its note is not lost."""
    if not (found := _AREA.fullmatch(name)):
        return Area(1, 1, 1, 1)
    top, bottom = sorted((int(found[2]), int(found[4] or found[2])))
    left, right = sorted((column_number(found[1]), column_number(found[3] or found[1])))
    return Area(top, left, bottom, right)
