"""One sheet's values and how they are shown, with no memory spent on its empty rows."""

import collections
import itertools
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time

from ...office.worker.marked_text import PLACE, Text
from ...office.worker.number_formats import NumberFormat
from ...office.worker.spelling import Look, Piece, spelled
from ..cell_names import Area, cell_name
from .cells import Value

LAST_ROW, LAST_COLUMN = 16_777_216, 16_384  # LibreOffice's largest sheet
PLAIN = Look()
_LARGEST_ARRAY = 100_000  # cells

Place = tuple[int, int]


class Grid:
    """Rows and columns count from 0, and an empty cell is "". Call `finish` before reading."""

    def __init__(self) -> None:
        self._rows: dict[int, list[Value]] = {}
        self.height = self.width = self.cell_count = 0
        self.warnings: list[str] = []
        self.hidden_rows: set[int] = set()
        self.hidden_columns: set[int] = set()
        # By row and column: None if the whole cell is struck, or the marked text if only a part is.
        self.struck: dict[int, dict[int, Text | None]] = {}
        # By row and column: the number format, or for ods the text that the cell showed.
        self.formats: dict[int, dict[int, NumberFormat | str]] = {}
        self._uncalculated_count = 0
        self._first_uncalculated = ""

    def put_row(self, row: int, values: list[Value]) -> None:
        """Store a row. The grid keeps the list itself, so the caller must not change it."""
        if values.count("") < len(values):
            self._rows[row] = values

    def put(self, row: int, column: int, value: Value) -> None:
        if not (0 <= row < LAST_ROW and 0 <= column < LAST_COLUMN):
            raise ValueError(f"no sheet has a cell in row {row + 1}, column {column + 1}")
        values = self._rows.setdefault(row, [])
        if column == len(values):
            values.append(value)
            return
        if column > len(values):
            values += [""] * (column + 1 - len(values))
        values[column] = value

    def row(self, row: int) -> list[Value]:
        """Return a row's own list, for a reader that appends to it directly to save time."""
        if not 0 <= row < LAST_ROW:
            raise ValueError(f"no sheet has a row {row + 1}")
        return self._rows.setdefault(row, [])

    def put_format(self, row: int, column: int, form: NumberFormat | str) -> None:
        if row not in self.formats:
            self.formats[row] = {}
        self.formats[row][column] = form

    def put_runs(self, row: int, column: int, runs: list[tuple[str, Look]]) -> None:
        """Mark what is raised or struck in a cell's text. The runs' fonts override the cell's."""
        pieces = [Piece(text.replace(PLACE, "\ufffd"), look) for text, look in runs if text]
        strikes = {piece.look.is_struck for piece in pieces if piece.text.strip()}
        if len(strikes) < 2:  # a cell that is struck whole keeps its plain value, without ~~
            pieces = [p._replace(look=p.look._replace(is_struck=False)) for p in pieces]
        text = spelled(pieces)
        if text.plain != "".join(piece.text for piece in pieces).strip():
            self.put(row, column, text.plain)
        self.struck.get(row, {}).pop(column, None)
        if True in strikes:
            self.strike(row, column, text if text.marks else None)

    def strike(self, row: int, column: int, partly: Text | None = None) -> None:
        self.struck.setdefault(row, {})[column] = partly

    def hide_columns(self, first: int, last: int) -> None:
        self.hidden_columns.update(range(max(first, 0), min(last + 1, LAST_COLUMN)))

    def put_formula(self, row: int, column: int, formula: str) -> None:
        """Store a formula's text as the value of a cell that has no stored result."""
        self.put(row, column, f"={formula or '?'}")
        self._uncalculated_count += 1
        self._first_uncalculated = self._first_uncalculated or cell_name(row + 1, column + 1)

    def get(self, row: int, column: int) -> Value:
        values = self._rows.get(row, ())
        return values[column] if column < len(values) else ""

    def places_in(self, area: Area) -> list[Place]:
        """Return the cells of an array formula's area. If it is huge, skip those past the data."""
        rows, columns = range(area.top - 1, area.bottom), range(area.left - 1, area.right)
        if len(rows) * len(columns) <= _LARGEST_ARRAY:
            return list(itertools.product(rows, columns))
        return [
            (row, column)
            for row, values in self._rows.items()
            if row in rows
            for column in columns[: max(len(values) - columns.start, 0)]
        ]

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
        self._forget_empty_marks()
        if self._uncalculated_count:
            self.warnings.append(
                f"formulas with no stored value: {self._uncalculated_count:,}, the first in "
                f'{self._first_uncalculated}. Each is given as its text, "=...". Compute them '
                "yourself, or have the file recalculated and saved by a spreadsheet program."
            )
            self._uncalculated_count = 0  # ods reuses its sheets, so `finish` may run again

    def cells(self, start: int, count: int) -> list[Value]:
        """Return the cells of `count` rows as one flat list, each row padded to the full width."""
        found: list[Value] = []
        for row in range(start, start + count):
            found += (values := self._rows.get(row, ()))
            if len(values) < self.width:
                found += [""] * (self.width - len(values))
        return found

    def _forget_empty_marks(self) -> None:
        """Forget that empty cells are hidden or struck, since that needs no warning or note."""
        rows = self._rows
        self.hidden_rows = {row for row in self.hidden_rows if rows.get(row)}
        self.hidden_columns = {
            column
            for column in self.hidden_columns
            if column < self.width and any(self.get(row, column) != "" for row in rows)
        }
        self.struck = {
            row: filled
            for row, columns in sorted(self.struck.items())
            if (filled := {c: text for c, text in columns.items() if self.get(row, c) != ""})
        }

    def _keep_midnights(self) -> None:
        """Turn dates into datetimes in a column of timestamps, so that the column can be sorted."""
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


def runs_from(
    text: str, starts: Iterable[tuple[int, int]], look: Look, fonts: Sequence[Look]
) -> list[tuple[str, Look]]:
    """Split an xls or xlsb string into runs. `starts` has each run's UTF-16 offset and font."""
    units, runs, start = text.encode("utf-16-le", "surrogatepass"), [], 0
    for end, font in (*starts, (len(units), 0)):
        runs.append((units[2 * start : 2 * end].decode("utf-16-le", "replace"), look))
        start, look = max(start, end), fonts[font] if font < len(fonts) else PLAIN
    return runs


def _types(rows: Iterable[list[Value]]) -> Iterable[type]:
    return map(type, itertools.chain.from_iterable(rows))
