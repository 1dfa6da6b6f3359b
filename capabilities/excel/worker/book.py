"""The worker's class: one workbook, and the host's questions about it."""

import gc
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, Protocol
from xml.etree import ElementTree

from python_calamine import CalamineError, PasswordError

from ....sandbox.protocol.wire_tables import in_rows
from ...core.worker.office_files import Kind, refuse_damaged, refuse_encrypted, require_kind
from .cells import Value, as_texts, as_values
from .grid import Grid
from .ods import Ods
from .xls import Xls
from .xlsb import Xlsb
from .xlsx import Xlsx

_MOST_KEPT_CELLS = 10_000_000  # of other sheets than the one being read: about 500 MB


class Format(Protocol):
    sheets: dict[str, bool]  # whether each is hidden

    def read(self, name: str, grid: Grid) -> None: ...


_FORMATS: dict[Kind, Callable[[BinaryIO], Format]] = {
    Kind.XLSX: Xlsx,
    Kind.XLSB: Xlsb,
    Kind.XLS: Xls,
    Kind.ODS: Ods,
}


class Book:
    """A sheet is parsed when it is first asked for, and is kept, so paging takes linear time."""

    @staticmethod
    def preload() -> None:
        gc.set_threshold(1_000_000)  # or the collector goes through all rows again and again

    def __init__(self, file: BinaryIO) -> None:
        with _explained():
            self._format = _FORMATS[require_kind(file, "a workbook", *_FORMATS)](file)
        self._grids: dict[str, Grid] = {}  # the last one used is last

    def sheets(self) -> list[tuple[str, bool]]:
        return list(self._format.sheets.items())

    def summary(self, sheet: str) -> tuple[int, int, list[str]]:
        grid = self._grid(sheet)
        return grid.height, grid.width, grid.warnings

    def rows(self, sheet: str, start: int, count: int) -> list[list[str]]:
        grid = self._grid(sheet)
        return in_rows(as_texts(grid.cells(start - 1, count)), grid.width)

    def values(self, sheet: str, start: int, count: int) -> list[list[Value | None]]:
        grid = self._grid(sheet)
        return in_rows(as_values(grid.cells(start - 1, count)), grid.width)

    def _grid(self, sheet: str) -> Grid:
        grid = self._grids.pop(sheet) if sheet in self._grids else self._parsed(sheet)
        self._grids[sheet] = grid
        return grid

    def _parsed(self, sheet: str) -> Grid:
        while sum(each.cell_count for each in self._grids.values()) > _MOST_KEPT_CELLS:
            del self._grids[next(iter(self._grids))]
        grid = Grid()
        with _explained():
            self._format.read(sheet, grid)
        grid.finish()
        if self._format.sheets[sheet]:
            grid.warnings.append("this sheet is hidden, so people who open the file don't see it.")
        return grid


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except PasswordError:
        refuse_encrypted()
    except (CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError) as error:
        refuse_damaged(error)
