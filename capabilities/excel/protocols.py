"""The protocols for an application's own workbook reader. It need not inherit from them."""

from typing import Protocol, runtime_checkable

import attrs

from ...sandbox.results import Result


class Workbook(Protocol):
    """An open workbook. It may have `values`, `texts`, `notes` and `formulas` too."""

    @attrs.frozen
    class SheetSize:
        rows: int
        columns: int

    @attrs.frozen
    class Note:
        kind: str  # comment, link, text_box, merged, hidden, struck, picture or chart
        cells: str  # "B2" or "B2:D2"
        text: str

    @property
    def sheets(self) -> list[str]: ...

    def dimensions(self, sheet: str) -> SheetSize | None: ...

    def rows(self, sheet: str, start: int = 1, count: int | None = None) -> list[list[str]] | None:
        """Return `count` rows from row `start`, or all the rest. Rows count from 1."""

    def close(self) -> None: ...


@runtime_checkable
class ExcelReader(Protocol):
    def open(self, src: str) -> Result[Workbook]:
        """Open the file at `src`, which is relative to the data directory."""
