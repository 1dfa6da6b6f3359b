"""A workbook stores a date as a count of days. Only the number format says that it is one."""

import enum
import functools
import re
from datetime import datetime, time, timedelta

from .cells import Value


class Shown(enum.Enum):
    NUMBER = enum.auto()
    DATE = enum.auto()
    TIME = enum.auto()
    DURATION = enum.auto()


# The formats that a file names by number alone. Those from 27 on are East Asian and Thai.
_BUILT_IN = {
    **dict.fromkeys((*range(14, 23), *range(27, 37), *range(50, 59), *range(71, 82)), Shown.DATE),
    **dict.fromkeys((*range(18, 22), 32, 33, 45, 47, 75, 76, 78, 80), Shown.TIME),
    **dict.fromkeys((46, 79), Shown.DURATION),
}
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[(?!(?:h+|m+|s+)\])[^\]]*\]')
# After the seconds, ".00" is their fraction. Elsewhere these stand for a number's digits.
_DIGITS = re.compile(r"general|[#?]|0")
_FRACTION_OF_SECONDS = re.compile(r"(?<=[s\]])[.,]0+")
_DAY_MS = 86_400_000


@functools.lru_cache(maxsize=1024)
def shown_as(format_id: int, code: str | None) -> Shown:
    """Libraries let people write `0.00 USD` with no quotes. Its S and D are no date's."""
    if not code:
        return _BUILT_IN.get(format_id, Shown.NUMBER)
    code = _LITERAL.sub("", code.lower()).partition(";")[0]
    if _DIGITS.search(_FRACTION_OF_SECONDS.sub("", code)):
        return Shown.NUMBER
    if "[" in code:
        return Shown.DURATION
    if re.search("[dy]", code) or ("m" in code and not re.search("[hs]", code)):
        return Shown.DATE
    return Shown.TIME if re.search("[hs]", code) else Shown.NUMBER


def from_serial(serial: float, shown: Shown, is_1904: bool) -> Value:
    """To the millisecond, as spreadsheets keep time. What no date can hold stays a number."""
    if shown is Shown.NUMBER:
        return serial
    try:
        span = timedelta(milliseconds=round(serial * _DAY_MS))
        if shown is Shown.DURATION or (shown is Shown.TIME and serial < 0):
            return span
        if 0 <= serial < 1 and not (is_1904 and shown is Shown.DATE):
            return (datetime.min + span).time()
        # Excel counts a 29 February 1900, so its days before that are one off.
        epoch = datetime(1904, 1, 1) if is_1904 else datetime(1899, 12, 30 + (0 < serial < 60))
        moment = epoch + span
    except (OverflowError, ValueError):
        return serial
    return moment.date() if moment.time() == time() else moment
