"""A cell's value, its text, and the way back.

Cells leave the worker as one string of texts, and one with a letter for each cell's type. That is
several times quicker than sending each cell by itself.
"""

import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

Value = str | int | float | bool | datetime | date | time | timedelta | None

_SEPARATOR = "\0"
_EXACT_BELOW = 2.0**53  # from here on, a float's last digits are not the ones that were typed
_DURATION = re.compile(r"(-?)(\d+):(\d\d):(\d\d(?:\.\d+)?)")


def _float_text(number: float) -> str:
    return str(int(number)) if number.is_integer() and abs(number) <= _EXACT_BELOW else repr(number)


def _number(text: str) -> int | float:
    return int(text) if text.lstrip("-").isdigit() else float(text)


def _duration_text(duration: timedelta) -> str:
    """As a spreadsheet shows it: 36:00:00, and never "1 day, 12:00:00"."""
    minutes, rest = divmod(abs(duration), timedelta(minutes=1))
    fraction = f".{rest.microseconds:06}" if rest.microseconds else ""
    sign = "-" if duration.days < 0 else ""
    return f"{sign}{minutes // 60:02}:{minutes % 60:02}:{rest.seconds:02}{fraction}"


def _duration(text: str) -> timedelta:
    if not (found := _DURATION.fullmatch(text)):
        raise ValueError("not a duration")
    sign, hours, minutes, seconds = found.groups()
    duration = timedelta(hours=int(hours), minutes=int(minutes), seconds=float(seconds))
    return -duration if sign else duration


# For each type: its letter, what writes its text, and what reads that.
_TYPES: dict[type, tuple[str, Callable[[Any], str], Callable[[str], Value]]] = {
    str: ("s", str, lambda text: text or None),
    int: ("i", str, int),
    float: ("f", _float_text, _number),
    bool: ("b", lambda flag: "TRUE" if flag else "FALSE", "TRUE".__eq__),
    datetime: ("w", datetime.isoformat, datetime.fromisoformat),
    date: ("d", date.isoformat, date.fromisoformat),
    time: ("t", time.isoformat, time.fromisoformat),
    timedelta: ("l", _duration_text, _duration),
}
_LETTERS = {kind: letter for kind, (letter, _, _) in _TYPES.items()}
_WRITERS = {kind: write for kind, (_, write, _) in _TYPES.items()}
_READERS = {letter: read for letter, _, read in _TYPES.values()}


def pack(cells: Sequence[Value], with_types: bool) -> tuple[str, str]:
    """The texts and the letters. An empty cell is "" here."""
    texts = [cell if type(cell) is str else _WRITERS[type(cell)](cell) for cell in cells]
    joined = _SEPARATOR.join(texts)
    if joined.count(_SEPARATOR) >= len(texts):
        joined = _SEPARATOR.join(text.replace(_SEPARATOR, "\ufffd") for text in texts)
    return joined, "".join(map(_LETTERS.__getitem__, map(type, cells))) if with_types else ""


def unpack_texts(joined: str, count: int) -> list[str]:
    """Raises ValueError unless there are `count` cells."""
    texts = joined.split(_SEPARATOR, count)
    if len(texts) != count:
        raise ValueError("another number of cells")
    return texts


def unpack_values(joined: str, letters: str, count: int) -> list[Value]:
    """Raises ValueError for what `pack` never writes."""
    pairs = zip(letters, unpack_texts(joined, count), strict=True)
    try:
        return [_READERS[letter](text) for letter, text in pairs]
    except (KeyError, OverflowError):
        raise ValueError("not a cell") from None
