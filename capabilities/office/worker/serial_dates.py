"""A workbook stores a date as a count of days. Only the number format says that it is one."""

import enum
from datetime import date, datetime, time, timedelta


class Shown(enum.Enum):
    NUMBER = enum.auto()
    DATE = enum.auto()
    TIME = enum.auto()
    DURATION = enum.auto()


_DAY, _DAY_MS = timedelta(1), 86_400_000


def from_serial(serial: float, shown: Shown, is_1904: bool) -> float | date | time | timedelta:
    """Convert a count of days, to the millisecond. A count that is out of range stays a number."""
    if shown is Shown.NUMBER:
        return serial
    try:
        span = timedelta(milliseconds=round(serial * _DAY_MS))
        if shown is Shown.DURATION or (shown is Shown.TIME and serial < 0):
            return span
        if 0 <= serial < 1 and not (is_1904 and shown is Shown.DATE):
            return (datetime.min + span).time()
        moment = epoch_for(serial, is_1904) + span
    except (OverflowError, ValueError):
        return serial
    return moment.date() if moment.time() == time() else moment


def to_serial(value: date | time | timedelta, is_1904: bool) -> float:
    if isinstance(value, time):
        value = datetime.combine(date.min, value) - datetime.min
    if isinstance(value, timedelta):
        return value / _DAY
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    serial = (moment - epoch_for(0, is_1904)) / _DAY
    return serial - (not is_1904 and 1 < serial < 61)


def epoch_for(serial: float, is_1904: bool) -> datetime:
    """Return day 0. Excel counts a 29 February 1900, so earlier dates are off by one day."""
    return datetime(1904, 1, 1) if is_1904 else datetime(1899, 12, 30 + (0 < serial < 60))
