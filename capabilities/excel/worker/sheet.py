"""What the reader of each format gives for one sheet."""

from collections.abc import Iterable
from typing import NamedTuple

from ..cell_names import Area
from .grid import Grid, Place


class Note(NamedTuple):
    area: Area
    kind: str
    text: str = ""


class Sheet:
    """An empty sheet. Each format's subclass fills `grid`, and overrides what it can read."""

    def __init__(self) -> None:
        self.grid = Grid()
        self.may_have_link_formulas = False  # whether to look for HYPERLINK() among the formulas

    def read_formats(self) -> None:
        """Put the cells' number formats into the grid, if they are not there yet."""

    def notes(self) -> Iterable[Note]:
        """Return all notes except those about hidden and struck cells, which the grid records."""
        return ()

    def formulas(self) -> dict[Place, str]:
        """Return each formula without its "=". One that can't be decoded is empty."""
        return {}


def area_at(top: int, left: int, bottom: int = 0, right: int = 0) -> Area:
    """Return the area between two corners, counted from 0. With one corner, it is one cell."""
    top, left = max(top, 0), max(left, 0)
    return Area(top + 1, left + 1, max(top, bottom) + 1, max(left, right) + 1)
