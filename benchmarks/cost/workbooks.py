"""A long sheet, beside openpyxl in read-only mode, and paging through a longer one."""

import statistics
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

import openpyxl
import xlsxwriter

from capsand.runtime import Limits, SandboxRuntime

from .timing import OURS, Figure, Row, equal_to, seconds_of

ROWS, PAGED_ROWS, PAGE = 100_000, 500_000, 1000
WHOLE = """
rows = fs.openWorkbook("whole.xlsx").unwrap().{}("Sheet1")
len(rows), sum(int(row[0]) for row in rows), str(rows[-1][2])[:10]
"""
PAGED = f"""
book = fs.openWorkbook(f"{{n}}.xlsx").unwrap()
sum(len(book.rows("Sheet1", start, {PAGE})) for start in range(1, n + 1, {PAGE}))
"""


def day_of(number: int) -> date:
    return date(2020, 1, 1) + timedelta(number % 2000)


def write(path: Path, rows: int, columns: int) -> None:
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        for n in range(rows):
            cells = n, f"Ship {n % 5000}", day_of(n), n * 0.37, n % 3 == 0, "grain", n % 97, -n / 8
            sheet.write_row(n, 0, cells[:columns])


def in_a_new_runtime(folder: Path, source: str, **inputs: object) -> object:
    """So that no cache answers."""
    with SandboxRuntime(folder, limits=Limits(seconds=300)) as runtime:
        return runtime.run(source, inputs=inputs).value


def sheets(folder: Path) -> Iterator[Row]:
    def peer() -> object:
        book = openpyxl.load_workbook(folder / "whole.xlsx", read_only=True, data_only=True)
        rows = list(book["Sheet1"].iter_rows(values_only=True))
        book.close()
        return len(rows), sum(int(row[0]) for row in rows), str(rows[-1][2])[:10]

    write(folder / "whole.xlsx", ROWS, 8)
    is_right = equal_to((ROWS, sum(range(ROWS)), str(day_of(ROWS - 1))))
    for member in ("rows", "values"):
        contenders = {
            OURS: lambda member=member: in_a_new_runtime(folder, WHOLE.format(member)),
            "openpyxl, read-only": peer,
        }
        yield Row(f"{member} of a sheet of 100,000 rows", contenders, is_right, 0.5, 5)


def paging(folder: Path) -> Iterator[Figure]:
    def page_through(rows: int) -> None:
        if (found := in_a_new_runtime(folder, PAGED, n=rows)) != rows:
            raise SystemExit(f"Paging through {rows} rows gave {found}")

    small, large = PAGED_ROWS // 10, PAGED_ROWS
    for rows in (small, large):
        write(folder / f"{rows}.xlsx", rows, 3)
    page_through(small)
    ratios = [
        seconds_of(lambda: page_through(large)) / seconds_of(lambda: page_through(small))
        for _ in range(3)
    ]
    yield Figure("Ten times the rows, paged: time", statistics.median(ratios), 12, "×")
