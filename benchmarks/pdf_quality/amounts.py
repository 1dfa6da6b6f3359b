"""Where each amount of a generated table stands in an engine's tables.

An amount is right if it is alone in its cell with its sign, under all its headers and beside all
its labels. It is wrong if it shares a cell with another, has lost its sign, has run into its
footnote mark, or stands under another column's header or beside another row's label. Otherwise
it is missing: in no table, or in one that lacks its header or label.

Engines differ in convention, so a header or label may stand anywhere in what it spans, signs may
have columns of their own, and a wrapped label may take several rows.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from .content import Rows, key, words
from .grids import Cell, Grid

Verdict = Literal["right", "wrong", "missing"]
NUMBER = re.compile(r"[0-9]+(?:[,.][0-9]+)*")
MINUS = r"[(\-−–][\s$€£]*"


@dataclass(frozen=True)
class Placement:
    amount: str
    verdict: Verdict
    reason: str = ""


@dataclass(frozen=True)
class _Title:
    """A header or label, and how many more columns or rows it spans on each side of an amount."""

    text: str
    before: int
    after: int


def placements(tables: list[Rows], grids: list[Grid]) -> Iterator[Placement]:
    on_page = {cell.number for grid in grids for _, _, cell in grid.cells() if cell.number}
    for grid in grids:
        found = [_FoundTable(rows, grid, on_page) for rows in tables]
        for r, c, cell in grid.cells():
            if not cell.number:
                continue
            if table := next((table for table in found if cell.number in table.places), None):
                yield Placement(cell.text, *table.judge(r, c, cell))
            elif cell.mark and any(cell.number + cell.mark in table.numbers for table in found):
                yield Placement(cell.text, "wrong", "has run into its footnote mark")
            else:
                yield Placement(cell.text, "missing", "is in no table")


class _FoundTable:
    """One of an engine's tables, read as if it were `grid`."""

    def __init__(self, rows: Rows, grid: Grid, on_page: set[str]) -> None:
        self.rows, self.grid, self.on_page = rows, grid, on_page
        self.numbers = {
            number: (r, c)
            for r, row in enumerate(rows)
            for c, text in enumerate(row)
            for number in NUMBER.findall(text)
        }
        own = {cell.number for _, _, cell in grid.cells()}
        self.places = {number: at for number, at in self.numbers.items() if number in own}
        self.amount_rows = sorted({r for r, _ in self.places.values()})
        if not self.places:
            return
        # An engine may have joined this table to the one above it.
        top = self.amount_rows[0]
        earlier = (r for number, (r, _) in self.numbers.items() if number in on_page and r < top)
        self.header = rows[max(earlier, default=-1) + 1 : top]
        self.columns = self._columns()

    def _columns(self) -> list[list[int]]:
        """For each column of amounts, the engine's columns that make it up."""
        columns: list[list[int]] = []
        waiting: list[int] = []
        for c in range(len(self.rows[0])):
            body = "".join(self.rows[r][c] for r in self.amount_rows)
            if self._filled([c]) or self._lost_its_amounts(c, body):
                part, waiting = [*waiting, c], []
                if columns and self._one_column(columns[-1], part):
                    columns[-1] += part
                else:
                    columns.append(part)
            elif columns and re.search(r"[)%]", body):
                columns[-1] += [*waiting, c]
                waiting = []
            elif columns or not key(body):
                waiting.append(c)
        columns[-1] += waiting
        return columns

    def _lost_its_amounts(self, c: int, body: str) -> bool:
        """Whether a column has numbers that were misread, or none but a header of its own."""
        if body:
            return bool(re.search(r"[0-9]{2}", body)) and not re.search(r"[^\W\d]", body)
        pairs = [row[c : c + 2] for row in self.header if any(row[c : c + 2])]
        return bool(pairs) and len(set(pairs[-1]) - {""}) == 2

    def _filled(self, columns: list[int]) -> set[int]:
        return {r for r, c in self.places.values() if c in columns}

    def _one_column(self, left: list[int], right: list[int]) -> bool:
        """Whether the two are halves of a column, which lie under a single header."""
        headed = (any(row[c] for row in self.header for c in part) for part in (left, right))
        return not all(headed) and not self._filled(left) & self._filled(right)

    def judge(self, r: int, c: int, cell: Cell) -> tuple[Verdict, str]:
        row, column = self.places[cell.number]
        text = self.rows[row][column]
        if len(self.on_page.intersection(NUMBER.findall(text))) > 1:
            return "wrong", f"shares the cell {text!r}"
        signed = "".join(self.rows[row][max(column - 1, 0) : column + 1])
        negative = MINUS + re.escape(cell.number)
        if re.search(negative, cell.text) and not re.search(negative, signed):
            return "wrong", "has lost its sign"
        verdicts = [*self._headers(c, column), *self._labels(r, row)]
        order = ("wrong", "missing", "right")
        return min(verdicts, key=lambda verdict: order.index(verdict[0]))

    def _headers(self, c: int, column: int) -> Iterator[tuple[Verdict, str]]:
        at = next(n for n, part in enumerate(self.columns) if column in part)
        for level in self.grid.rows[: self.grid.header_rows]:
            cells = [(n, x) for n, x in enumerate(level) if x and n >= self.grid.label_columns]
            for start, x in cells:
                # A line of units says nothing of which column is which.
                if start <= c < start + x.columns and not x.text.startswith("(in "):
                    title = _Title(x.text, c - start, start + x.columns - 1 - c)
                    span = [n for part in _around(self.columns, at, title) for n in part]
                    block = [[row[n] for n in span] for row in self.header]
                    yield _verdict(title, [x.text for _, x in cells], block, block, "under")

    def _labels(self, r: int, row: int) -> Iterator[tuple[Verdict, str]]:
        at = self.amount_rows.index(row)
        for level in range(self.grid.label_columns):
            cells = [
                (n, x)
                for n, c, x in self.grid.cells()
                if c == level and any(y and y.number for y in self.grid.rows[n])
            ]
            for start, x in cells:
                if start <= r < start + x.rows:
                    title = _Title(x.text, r - start, start + x.rows - 1 - r)
                    first, *_, last = _around(self.amount_rows, at, title) * 2
                    above = max((n for n in self.amount_rows if n < first), default=-1)
                    below = min((n for n in self.amount_rows if n > last), default=len(self.rows))
                    near = self._without_amounts(first, last + 1)
                    wrapped = self._without_amounts(above + 1, below)
                    block = wrapped if any(key("".join(line)) for line in near) else near
                    yield _verdict(title, [x.text for _, x in cells], block, near, "beside")

    def _without_amounts(self, start: int, stop: int) -> Rows:
        return [[NUMBER.sub("", text) for text in row] for row in self.rows[start:stop]]


def _around(items: list, at: int, title: _Title) -> list:
    return items[max(at - title.before, 0) : at + title.after + 1]


def _verdict(
    title: _Title, level: list[str], block: Rows, near: Rows, where: str
) -> tuple[Verdict, str]:
    """`title` is looked for in `block`, and the other titles of its `level` in `near`."""
    for rival in level:
        phrase = f" {' '.join(words(rival))} "
        if key(rival) not in key(title.text) and any(
            phrase in f" {' '.join(words(text))} " for text in _readings(near)
        ):
            return "wrong", f"is {where} {rival!r}, not {title.text!r}"
    # A wrapped header that is cut at the columns' edges has all its letters, in another order.
    cut = any(sorted(key("".join(line))) == sorted(key(title.text)) for line in block)
    if cut or any(key(title.text) in key(text) for text in _readings(block)):
        return "right", ""
    return "missing", f"is not {where} {title.text!r}"


def _readings(block: Rows) -> Iterator[str]:
    """The text row by row, and column by column."""
    for lines in (block, zip(*block, strict=True)):
        yield " ".join(text for line in lines for text in line)
