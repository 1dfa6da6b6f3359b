"""A workbook of the built-in reader: the questions to its worker, and the checks on the answers."""

from datetime import date, datetime, time, timedelta
from typing import Annotated, Any

from ...sandbox.protocol import wire
from ..core.connection import Connection
from ..core.context import current_run
from ..core.parsers import Parser
from ..core.refusals import Unreadable
from ..core.shapes import Count
from .protocols import Workbook

PARSER = Parser(
    source=f"{__package__}.worker.book:Book",
    modules=("python_calamine", "xlrd", "olefile"),
    noun="a workbook",
    seconds=60,
    memory_mb=2048,
)
MOST_CELLS = wire.MAX_ELEMENTS - 100  # in one answer, where each row counts as a cell too

_VALUES = list[list[str | float | bool | datetime | date | time | timedelta | None]]
_Warning = Annotated[str, lambda text: len(text) < 1000]


class ConfinedBook:
    """`sheet` is always one of `sheets`, and `start` and `count` have been checked."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        listed = connection.ask(list[tuple[str, bool]], "sheets", keep=True)
        self.sheets: list[str] = [name for name, _ in listed]
        self.hidden: set[str] = {name for name, is_hidden in listed if is_hidden}
        self._summaries: dict[str, tuple[int, int, list[str]]] = {}

    def dimensions(self, sheet: str) -> Workbook.SheetSize:
        return Workbook.SheetSize(*self._summary(sheet)[:2])

    def rows(self, sheet: str, start: int, count: int | None) -> Any:
        return self._read("rows", list[list[str]], sheet, start, count)

    def values(self, sheet: str, start: int, count: int | None) -> Any:
        return self._read("values", _VALUES, sheet, start, count)

    def close(self) -> None:
        self._connection.close()

    def _summary(self, sheet: str) -> tuple[int, int, list[str]]:
        if sheet not in self._summaries:
            shape = tuple[Count, Count, list[_Warning]]
            summary = self._connection.ask_or_raise(shape, "summary", sheet, keep=True)
            self._summaries[sheet] = summary
        return self._summaries[sheet]

    def _read(self, method: str, shape: object, sheet: str, start: int, count: int | None) -> Any:
        height, width, warnings = self._summary(sheet)
        path = self._connection.subject
        left = height - start + 1
        count = left if count is None else min(count, left)
        if count <= 0 or not width:
            return []
        if count > (most := MOST_CELLS // (width + 1)):
            raise Unreadable(
                f"{path}: {count:,} rows of {width:,} columns are too many for one call. Read the "
                f"sheet in parts, with start and count={most} or less.",
                "resource_limit",
            )
        found = self._connection.ask_or_raise(shape, method, sheet, start, count)
        for warning in warnings:
            current_run().output.warn(f"{path}, sheet {sheet[:100]!r}: {warning}")
        return found
