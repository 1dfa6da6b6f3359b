"""One sheet's values, with no memory spent on its empty rows."""

import collections
import itertools
from collections.abc import Iterable
from datetime import date, datetime, time

from ..cell_names import cell_name
from .cells import Value

LAST_ROW, LAST_COLUMN = 16_777_216, 16_384  # LibreOffice's largest sheet


class Grid:
    """Rows and columns count from 0, and an empty cell is "". Call `finish` before reading."""

    def __init__(self) -> None:
        self._rows: dict[int, list[Value]] = {}
        self.height = self.width = self.cell_count = 0
        self.warnings: list[str] = []
        self._formulas = 0
        self._first_formula = ""

    def put_row(self, row: int, values: list[Value]) -> None:
        """Takes the list over."""
        if values.count("") < len(values):
            self._rows[row] = values

    def put(self, row: int, column: int, value: Value) -> None:
        if not (0 <= row < LAST_ROW and 0 <= column < LAST_COLUMN):
            raise ValueError(f"no sheet has a cell in row {row + 1}, column {column + 1}")
        values = self._rows.setdefault(row, [])
        if column >= len(values):
            values += [""] * (column + 1 - len(values))
        values[column] = value

    def put_formula(self, row: int, column: int, formula: str) -> None:
        """For one that has no stored value."""
        self.put(row, column, f"={formula or '?'}")
        self._formulas += 1
        self._first_formula = self._first_formula or cell_name(row + 1, column + 1)

    def get(self, row: int, column: int) -> Value:
        values = self._rows.get(row, ())
        return values[column] if column < len(values) else ""

    def finish(self) -> None:
        for row, values in self._rows.items():
            while values and values[-1] == "":
                values.pop()
            if len(values) > self.width:
                self.width = len(values)
            if values and row >= self.height:
                self.height = row + 1
        self.cell_count = sum(map(len, self._rows.values()))
        self._keep_midnights()
        if self._formulas:
            self.warnings.append(
                f"formulas with no stored value: {self._formulas:,}, the first in "
                f'{self._first_formula}. Each is given as its text, "=...". Compute them yourself, '
                "or have the file recalculated and saved by a spreadsheet program."
            )

    def cells(self, start: int, count: int) -> list[Value]:
        """Of `count` rows, one after the other, each at the full width."""
        found: list[Value] = []
        for row in range(start, start + count):
            found += (values := self._rows.get(row, ()))
            if len(values) < self.width:
                found += [""] * (self.width - len(values))
        return found

    def _keep_midnights(self) -> None:
        """In a column of timestamps, a `date` at each midnight would make sorting them raise."""
        rows = self._rows.values()
        if not {date, datetime} <= set(_types(rows)):
            return
        counts = collections.Counter(
            (column, type(value))
            for values in rows
            for column, value in enumerate(values)
            if isinstance(value, date)
        )
        for column in {column for column, _ in counts}:
            if counts[column, datetime] > 2 * counts[column, date] > 0:
                for values in rows:
                    if column < len(values) and type(day := values[column]) is date:
                        values[column] = datetime.combine(day, time())


def _types(rows: Iterable[list[Value]]) -> Iterable[type]:
    return map(type, itertools.chain.from_iterable(rows))
