"""Converts cell values for `rows` and `values`. Inside the worker, an empty cell is ""."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from typing import Any

Value = str | int | float | bool | datetime | date | time | timedelta

_EXACT = 2.0**53  # beyond it, a float's last digits are not the ones that were typed


def _float_text(number: float) -> str:
    return repr(int(number) if number.is_integer() and -_EXACT <= number <= _EXACT else number)


def _duration_text(duration: timedelta) -> str:
    """Write a duration as a spreadsheet does: 36:00:00, and never "1 day, 12:00:00"."""
    minutes, rest = divmod(abs(duration), timedelta(minutes=1))
    fraction = f".{rest.microseconds:06}" if rest.microseconds else ""
    sign = "-" if duration.days < 0 else ""
    return f"{sign}{minutes // 60:02}:{minutes % 60:02}:{rest.seconds:02}{fraction}"


_WRITERS: dict[type, Callable[[Any], str]] = {
    int: str,
    float: _float_text,
    bool: ("FALSE", "TRUE").__getitem__,
    datetime: datetime.isoformat,
    date: date.isoformat,
    time: time.isoformat,
    timedelta: _duration_text,
}


def as_texts(cells: list[Value]) -> list[str]:
    return [cell if type(cell) is str else _WRITERS[type(cell)](cell) for cell in cells]


def as_values(cells: list[Value]) -> list[Value | None]:
    """Turn empty cells into None, and whole floats into ints, since workbooks store only floats."""
    return [
        (int(cell) if cell.is_integer() and -_EXACT <= cell <= _EXACT else cell)
        if type(cell) is float
        else (cell or None)
        if type(cell) is str
        else cell
        for cell in cells
    ]
