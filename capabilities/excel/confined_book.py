"""The built-in reader's workbook, which forwards each call to a confined worker.

The worker is not trusted, so each call states the shape that its answer must have.
"""

import copy
from datetime import date, datetime, time, timedelta
from typing import Annotated, Any, NamedTuple, Self

from ...sandbox.protocol import wire
from ..core.branching import Branch
from ..core.connection import Connection
from ..core.context import current_run
from ..core.idle_documents import IdleDocuments
from ..core.parsers import Parser
from ..core.refusals import Unreadable
from ..core.shapes import Count
from .protocols import Workbook
from .shown_rows import ShownRows

PARSER = Parser(
    source=f"{__package__}.worker.book:Book",
    modules=("python_calamine", "xlrd", "olefile"),
    noun="a workbook",
    seconds=60,
    memory_mb=2048,
)
MOST_CELLS = wire.MAX_ELEMENTS - 100  # in one answer, where each row counts as a cell too

_VALUES = list[list[str | float | bool | datetime | date | time | timedelta | None]]
_TEXTS = list[list[str]]
_NOTES = Annotated[_TEXTS, lambda notes: all(len(fields) == 3 for fields in notes)]
_FORMULAS = Annotated[_TEXTS, lambda formulas: all(len(fields) == 2 for fields in formulas)]
_SHOWN_ROWS = Annotated[
    tuple[Count, list[str], list[str], list[str], dict[int, str]],
    lambda found: found[0] > 0 and len(found[1]) == len(found[2]) == len(found[3]),
]
_Warning = Annotated[str, lambda text: len(text) < 1000]


class _Summary(NamedTuple):
    height: int
    width: int
    warnings: list[str]
    has_hidden_or_struck: bool


class ConfinedBook:
    """The caller, `granted.Workbook`, has already checked each `sheet`, `start` and `count`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        listed = connection.ask(list[tuple[str, bool]], "sheets", keep=True)
        self.sheets: list[str] = [name for name, _ in listed]
        self.hidden: set[str] = {name for name, is_hidden in listed if is_hidden}
        self._summaries: dict[str, _Summary] = {}
        self._idle: IdleDocuments | None = None

    def share_worker(self, idle: IdleDocuments) -> None:
        """Reuse an idle worker that has this file open, and keep the worker after `close`."""
        self._connection, self._idle = idle.exchange(self._connection), idle

    def dimensions(self, sheet: str) -> Workbook.SheetSize:
        return Workbook.SheetSize(*self._summary(sheet)[:2])

    def rows(self, sheet: str, start: int, count: int | None) -> Any:
        return self._read("rows", _TEXTS, sheet, start, count)

    def values(self, sheet: str, start: int, count: int | None) -> Any:
        return self._read("values", _VALUES, sheet, start, count)

    def texts(self, sheet: str, start: int, count: int | None) -> Any:
        return self._read("texts", _TEXTS, sheet, start, count)

    def notes(self, sheet: str) -> list[Workbook.Note]:
        found = self._connection.ask_or_raise(_NOTES, "notes", sheet, keep=True)
        return [Workbook.Note(*fields) for fields in found]

    def formulas(self, sheet: str) -> dict[str, str]:
        found = dict(self._connection.ask_or_raise(_FORMULAS, "formulas", sheet))
        if unknown := [cell for cell, text in found.items() if text == "=?"]:
            self._warn(
                sheet,
                f"formulas that can't be decoded: {len(unknown):,}, the first in "
                f'{unknown[0][:20]}. Each is given as "=?". Save the file as xlsx to read them.',
            )
        return found

    def shown_rows(self, sheet: str, start: int, count: int) -> ShownRows:
        found = self._connection.ask_or_raise(_SHOWN_ROWS, "shown_rows", sheet, start, count)
        for warning in self._summary(sheet).warnings:
            self._warn(sheet, warning)
        return ShownRows(*found)

    def wordings(self, sheet: str, start: int, count: int) -> str:
        return str(self._connection.ask_or_raise(str, "wordings", sheet, start, count, keep=True))

    def close(self) -> None:
        if self._idle:
            self._idle.keep(self._connection)
        else:
            self._connection.close()

    def _copy_for_branch(self, branch: Branch) -> Self:
        twin = copy.copy(self)
        twin._connection = self._connection.for_branch(branch)
        twin._summaries = dict(self._summaries)
        return twin

    def _summary(self, sheet: str) -> _Summary:
        if sheet not in self._summaries:
            shape = tuple[Count, Count, list[_Warning], bool]
            summary = self._connection.ask_or_raise(shape, "summary", sheet, keep=True)
            self._summaries[sheet] = _Summary(*summary)
        return self._summaries[sheet]

    def _read(self, method: str, shape: object, sheet: str, start: int, count: int | None) -> Any:
        height, width, warnings, has_hidden_or_struck = self._summary(sheet)
        path, ask = self._connection.subject, self._connection.ask_or_raise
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
        found = ask(shape, method, sheet, start, count)
        if has_hidden_or_struck:
            hidden, struck = ask(tuple[_Warning, _Warning], "warnings_of_rows", sheet, start, count)
            # `texts` marks struck cells itself, so it needs no warning about them.
            warnings = [*warnings, hidden, "" if method == "texts" else struck]
        for warning in filter(None, warnings):
            self._warn(sheet, warning)
        return found

    def _warn(self, sheet: str, warning: str) -> None:
        current_run().output.warn(f"{self._connection.subject}, sheet {sheet[:100]!r}: {warning}")
