"""A workbook of the built-in reader: the questions to its worker, and the checks on the answers."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from ...sandbox import wire
from ..core.budget import current_budget
from ..core.connection import Connection
from ..core.parsers import Parser
from ..core.refusals import Unreadable
from ..core.shapes import Count
from . import cells
from .protocols import Workbook

T = TypeVar("T")

PARSER = Parser(
    source=f"{__package__}.worker.book:Book",
    modules=("python_calamine", "xlrd", "olefile"),
    noun="a workbook",
    seconds=60,
    memory_mb=2048,
)
MOST_CELLS = wire.MAX_ELEMENTS - 100  # in one answer, where each row counts as a cell too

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

    def rows(self, sheet: str, start: int = 1, count: int | None = None) -> list[list[str]]:
        return self._read(sheet, start, count, False, lambda t, _, n: cells.unpack_texts(t, n))

    def values(self, sheet: str, start: int, count: int | None) -> list[list[cells.Value]]:
        return self._read(sheet, start, count, True, cells.unpack_values)

    def close(self) -> None:
        self._connection.close()

    def _summary(self, sheet: str) -> tuple[int, int, list[str]]:
        if sheet not in self._summaries:
            shape = tuple[Count, Count, list[_Warning]]
            summary = self._connection.ask_or_raise(shape, "summary", sheet, keep=True)
            self._summaries[sheet] = summary
        return self._summaries[sheet]

    def _read(
        self,
        sheet: str,
        start: int,
        count: int | None,
        with_types: bool,
        unpack: Callable[[str, str, int], list[T]],
    ) -> list[list[T]]:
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
        question = ("cells", sheet, start, count, with_types)
        texts, letters = self._connection.ask_or_raise(tuple[str, str], *question, keep=True)
        try:
            found = unpack(texts, letters, count * width)
        except ValueError:
            message = PARSER.failures.senseless.format(subject=path, noun=PARSER.noun)
            raise Unreadable(message, PARSER.failures.code) from None
        for warning in warnings:
            current_budget().warn(f"{path}, sheet {sheet[:100]!r}: {warning}")
        return [found[at : at + width] for at in range(0, len(found), width)]
