"""A fast wire form for a long list of equally long rows, such as a sheet's cells.

The cells are grouped by type, so that C code converts each group in one call. A packed table has
these parts: the width, one byte for each cell that gives its type, and a block for each type.
"""

import gc
from array import array
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, time, timedelta
from itertools import chain, compress, repeat
from typing import Any, NamedTuple

_LEAST_ROWS = 32
_MOST_CHARACTERS = 16 << 20  # at most 64 MiB as UTF-8
_MICROSECOND = timedelta(microseconds=1)


class _Type(NamedTuple):
    write: Callable[[Any], bytes]  # raises ValueError or OverflowError for what it can't hold
    read: Callable[[bytes, int], Sequence[Any]]  # takes the block and the expected number of cells


def _write_texts(texts: Sequence[str]) -> bytes:
    if sum(map(len, texts)) > _MOST_CHARACTERS:
        raise OverflowError
    if (joined := "\0".join(texts)).count("\0") >= len(texts):
        raise ValueError
    return joined.encode()


def _read_texts(block: bytes, count: int) -> list[str]:
    return block.decode().split("\0", count)


def _numbers(code: str, stored: Any = None, restored: Any = None) -> _Type:
    def read(block: bytes, count: int) -> Sequence[Any]:
        numbers = array(code, block)[: count + 1]
        return list(map(restored, numbers)) if restored else numbers

    return _Type(lambda cells: array(code, map(stored, cells) if stored else cells).tobytes(), read)


def _moments(kind: Any) -> _Type:
    def write(cells: Sequence[datetime | time]) -> bytes:
        if any(cell.tzinfo is not None or cell.fold for cell in cells):
            raise ValueError
        return _write_texts(list(map(kind.isoformat, cells)))

    return _Type(write, lambda *block: list(map(kind.fromisoformat, _read_texts(*block))))


_TYPES: dict[type, _Type] = {
    str: _Type(_write_texts, _read_texts),
    type(None): _Type(lambda _: b"", lambda _, count: [None] * count),
    bool: _numbers("B", restored=bool),
    int: _numbers("q"),
    float: _numbers("d"),
    date: _numbers("i", date.toordinal, date.fromordinal),
    timedelta: _numbers("q", lambda span: span // _MICROSECOND, _MICROSECOND.__mul__),
    datetime: _moments(datetime),
    time: _moments(time),
}
_NUMBERS = {kind: number for number, kind in enumerate(_TYPES)}
PART_COUNT = 2 + len(_TYPES)


def pack(rows: list[Any], most_elements: int) -> tuple[Any, ...] | None:
    """Return the table's parts, or None if the rows must be sent as ordinary lists."""
    if len(rows) < _LEAST_ROWS or type(rows[0]) is not list:
        return None
    rows, width = rows[:], len(rows[0])
    if not width or len(rows) * (width + 1) > most_elements:
        return None
    if set(map(type, rows)) != {list} or set(map(len, rows)) != {width}:
        return None
    cells = list(chain.from_iterable(rows))
    try:
        numbers = bytes(map(_NUMBERS.__getitem__, map(type, cells)))
        blocks = [
            each.write(_cells_of_type(number, numbers, cells)) if number in numbers else b""
            for number, each in enumerate(_TYPES.values())
        ]
    except (KeyError, ValueError, OverflowError):
        return None
    return width, numbers, *blocks


def _cells_of_type(number: int, numbers: bytes, cells: list[Any]) -> list[Any]:
    if numbers.count(number) == len(cells):
        return cells
    selector = bytes(each == number for each in range(256))
    return list(compress(cells, numbers.translate(selector)))


def elements_in(width: object, numbers: object, *blocks: object) -> int:
    """Return the number of rows plus cells. Raise ValueError for parts of the wrong kind."""
    if type(width) is not int or type(numbers) is not bytes or set(map(type, blocks)) != {bytes}:
        raise ValueError
    if not 0 < width <= len(numbers) or len(numbers) % width or len(blocks) != len(_TYPES):
        raise ValueError
    return len(numbers) + len(numbers) // width


def unpack(width: int, numbers: bytes, *blocks: bytes) -> list[list[Any]]:
    """Rebuild the rows from parts that passed `elements_in`.

    Raise ValueError or OverflowError if the parts are damaged.
    """
    counts = [numbers.count(number) for number in range(len(_TYPES))]
    found = [
        each.read(block, count) if count or block else ()
        for each, block, count in zip(_TYPES.values(), blocks, counts, strict=True)
    ]
    if list(map(len, found)) != counts or sum(counts) != len(numbers):
        raise ValueError
    sources = list(map(iter, found))
    if len(numbers) in counts:
        return in_rows(sources[numbers[0]], width)
    return in_rows(map(next, map(sources.__getitem__, numbers)), width)


def in_rows(cells: Iterable[Any], width: int) -> list[list[Any]]:
    """Group cells into rows, with the garbage collector off: it would scan the heap repeatedly."""
    was_collecting = gc.isenabled()
    try:
        gc.disable()
        return list(map(list, zip(*repeat(iter(cells), width), strict=False)))
    finally:
        if was_collecting:
            gc.enable()
