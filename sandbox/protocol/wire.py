"""Encodes values as frames, and decodes them. It does no I/O, and never runs what it reads.

A frame is a 32-bit length and one value. A value is a tag byte and a 32-bit number, followed by
that many bytes (text, numbers) or that many values (containers). A long list of rows has a faster
form, in `wire_tables`. A table is unpacked with no check of the deadline, so the host accepts none
from a script.
"""

import re
from collections.abc import Callable, Collection
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from struct import Struct
from struct import error as StructError
from typing import Any

from ..results import Err, Ok
from . import wire_tables

MAX_VALUE_BYTES = 64 << 20
MAX_FRAME_BYTES = MAX_VALUE_BYTES + (64 << 10)  # the largest value, and the message around it
MAX_DEPTH = 128  # far below the recursion limit, wherever the application calls from
MAX_ELEMENTS = 2_000_000  # five bytes on the wire can become two hundred in memory
MAX_KEY_INT_BYTES = 256  # comparing a larger int with a Decimal key takes quadratic time
_TOO_LARGE = f"a value is larger than {MAX_VALUE_BYTES >> 20} MiB"
_TOO_MANY = f"a value has more than {MAX_ELEMENTS:,} elements"
_KEY_TOO_LARGE = f"an int in a key or a set is larger than {MAX_KEY_INT_BYTES} bytes"
_TOO_DEEP = f"a value is nested more than {MAX_DEPTH} deep, or contains itself"

LENGTH = Struct("<I")
HEAD = Struct("<BI")
_pack_head, _unpack_head, _HEAD_BYTES = HEAD.pack, HEAD.unpack_from, HEAD.size
_SHORT = 1 << 12  # characters
LONG_TEXT_BYTES = 2 << 20
_BYTES_BETWEEN_CHECKS = 1 << 14
_DOUBLE = Struct("<d")
_ZONE_NAME = re.compile(r"[A-Za-z][\w+-]{0,30}(/[\w+-]{1,30}){0,2}", re.ASCII)

NONE, BOOL, SMALL_INT, INT, FLOAT, STR, BYTES, DECIMAL = b"nbiIfsyc"
LIST, TUPLE, SET, FROZENSET, DICT, OK, ERR, TAGGED = b"ltSFdoex"
DATE, TIME, DATETIME, TIMEDELTA, TABLE = b"DTWLR"
_BLOBS = frozenset({STR, FLOAT, BYTES, INT, DECIMAL})


class TooLarge(Exception):
    """The value to be sent is past a limit of size or depth."""


class Malformed(Exception):
    """The peer sent something that `encode` never writes."""


class Tagged:
    """A value that the receiver's `revive` builds from `parts`: a handle or a record."""

    def __init__(self, *parts: object) -> None:
        self.parts = parts


# Takes a value that has no wire form, and whether it is a key. Returns what to send instead.
Adapt = Callable[[Any, bool], object]
Revive = Callable[..., object]
Checkpoint = Callable[[], None]
LongText = Callable[[memoryview, Checkpoint], str]  # decodes in steps


def refuse(value: object, is_key: bool = False) -> object:
    raise TypeError(
        f"a value of type {type(value).__name__} can't cross the sandbox's boundary. "
        "Use numbers, text, bytes, dates, lists, tuples, sets and dicts."
    )


def encode(value: object, adapt: Adapt = refuse, *, packs_tables: bool = False) -> bytes:
    """Return the frame for `value`, with its length prefix."""
    encoder = _Encoder(adapt, packs_tables)
    if type(value) is tuple:
        encoder.container(TUPLE, value, 0, False)
    else:
        encoder.write(value, 0, False)
    if encoder.size > MAX_FRAME_BYTES:  # `begin` adds a head without checking the size
        raise TooLarge(_TOO_LARGE)
    encoder.pieces[0] = LENGTH.pack(encoder.size)
    return b"".join(encoder.pieces)


def body_length(start: bytes | bytearray) -> int:
    """Return the length that a frame announces, checked before any memory is reserved for it."""
    size: int = LENGTH.unpack_from(start)[0]
    if size > MAX_FRAME_BYTES:
        raise Malformed(f"a frame of {size} bytes is over the limit of 64 MiB")
    return size


def decode(
    body: bytes | bytearray,
    revive: Revive | None = None,
    checkpoint: Checkpoint = lambda: None,
    long_text: LongText | None = None,
    *,
    takes_tables: bool = True,
) -> Any:
    """Return the value in a frame's body. `checkpoint` is called often, and may raise to stop."""
    decoder = _Decoder(body, revive, checkpoint, long_text, takes_tables)
    try:
        (value,) = decoder.values(1, 0, False)
    except (ValueError, TypeError, ArithmeticError, StructError) as error:
        raise Malformed(f"a damaged value ({type(error).__name__})") from None
    if decoder.at != len(body):
        raise Malformed("bytes after the value")
    return value


class _Encoder:
    def __init__(self, adapt: Adapt, packs_tables: bool) -> None:
        self.adapt, self.packs_tables = adapt, packs_tables
        self.pieces: list[bytes | bytearray] = [b""]
        self.size = 0
        self.elements = 0

    def write(self, value: Any, depth: int, is_key: bool) -> None:
        if depth > MAX_DEPTH:
            raise TooLarge(_TOO_DEEP)
        if isinstance(value, str):
            if len(value) > MAX_VALUE_BYTES:
                raise TooLarge(_TOO_LARGE)
            self.blob(STR, str.encode(value, "utf-8", "surrogatepass"))
        elif value is None:
            self.head(NONE, 0)
        elif isinstance(value, bool):
            self.head(BOOL, value)
        elif isinstance(value, int):
            self.integer(value, is_key)
        elif isinstance(value, tuple):
            self.container(TUPLE, value, depth, is_key)
        elif isinstance(value, Ok):
            self.container(OK, (value.value,), depth, is_key)
        elif isinstance(value, float):
            self.blob(FLOAT, _DOUBLE.pack(value))
        elif isinstance(value, (bytes, bytearray)):
            self.blob(BYTES, value)
        elif isinstance(value, list) and not is_key:
            self.list_or_table(value, depth)
        elif isinstance(value, dict) and not is_key:
            self.elements += len(value)
            self.begin(DICT, len(value), depth)
            for key, item in list(value.items()):
                self.write(key, depth + 1, True)
                self.write(item, depth + 1, False)
        else:
            self.write_uncommon(value, depth, is_key)

    def write_uncommon(self, value: Any, depth: int, is_key: bool) -> None:
        if isinstance(value, Err):
            self.container(ERR, [value.error, value.code], depth, False)
        elif isinstance(value, Tagged):
            self.container(TAGGED, value.parts, depth, False)
        elif isinstance(value, set) and not is_key:
            self.container(SET, value, depth, True)
        elif isinstance(value, frozenset):
            self.container(FROZENSET, value, depth, True)
        elif isinstance(value, Decimal):
            self.blob(DECIMAL, Decimal.__str__(value).encode())
        elif isinstance(value, datetime) and value != value:  # pandas' NaT
            self.write(self.adapt(value, is_key), depth + 1, is_key)
        elif isinstance(value, datetime):
            zone = getattr(value.tzinfo, "key", None) or ""
            self.container(DATETIME, [datetime.isoformat(value), value.fold, zone], depth, False)
        elif isinstance(value, date):
            self.container(DATE, [date.isoformat(value)], depth, False)
        elif isinstance(value, time):
            self.container(TIME, [time.isoformat(value), value.fold], depth, False)
        elif isinstance(value, timedelta):
            self.container(TIMEDELTA, [value.days, value.seconds, value.microseconds], depth, False)
        elif type(value).__module__.partition(".")[0] == "numpy" and hasattr(value, "tolist"):
            self.write(_from_numpy(value), depth + 1, is_key)
        else:
            self.write(self.adapt(value, is_key), depth + 1, is_key)

    def list_or_table(self, items: list[Any], depth: int) -> None:
        room = MAX_ELEMENTS - self.elements - wire_tables.PART_COUNT
        if self.packs_tables and depth + 1 < MAX_DEPTH and (parts := wire_tables.pack(items, room)):
            self.container(TABLE, parts, depth, False)
            self.elements += wire_tables.elements_in(*parts) - len(parts)
        else:
            self.container(LIST, items, depth, False)

    def integer(self, value: int, is_key: bool) -> None:
        if 0 <= value <= 0xFFFF_FFFF:
            return self.head(SMALL_INT, value)
        size = value.bit_length() // 8 + 1
        if is_key and size > MAX_KEY_INT_BYTES:
            raise TooLarge(_KEY_TOO_LARGE)
        self.blob(INT, value.to_bytes(size, "little", signed=True))

    def container(self, tag: int, items: Collection[object], depth: int, is_key: bool) -> None:
        """Write a container. Inlining the commonest items here halves a message's cost."""
        items = tuple(items)
        self.begin(tag, len(items), depth)
        pieces = self.pieces
        for item in items:
            if type(item) is int and 0 <= item <= 0xFFFF_FFFF:
                pieces.append(_pack_head(SMALL_INT, item))
                self.size += _HEAD_BYTES
            elif type(item) is str and len(item) < _SHORT and item.isascii():
                pieces += _pack_head(STR, len(item)), item.encode()
                self.size += _HEAD_BYTES + len(item)
            elif type(item) is tuple:
                self.container(TUPLE, item, depth + 1, is_key)
            else:
                self.write(item, depth + 1, is_key)
            if self.size > MAX_FRAME_BYTES:
                raise TooLarge(_TOO_LARGE)

    def blob(self, tag: int, data: bytes | bytearray) -> None:
        if len(data) > MAX_VALUE_BYTES:
            raise TooLarge(_TOO_LARGE)
        self.size += len(data)
        self.head(tag, len(data))
        self.pieces.append(data)

    def head(self, tag: int, number: int) -> None:
        self.size += _HEAD_BYTES
        if self.size > MAX_FRAME_BYTES:
            raise TooLarge(_TOO_LARGE)
        self.pieces.append(_pack_head(tag, number))

    def begin(self, tag: int, length: int, depth: int) -> None:
        self.elements += length
        if self.elements > MAX_ELEMENTS:
            raise TooLarge(_TOO_MANY)
        if length and depth >= MAX_DEPTH:
            raise TooLarge(_TOO_DEEP)
        self.size += _HEAD_BYTES
        self.pieces.append(_pack_head(tag, length))


def _from_numpy(value: Any) -> object:
    """Convert to Python values, even nanosecond times and long doubles, which `tolist` fails at."""
    if value.dtype.kind in "mM" and value.dtype.str.endswith(("ns]", "ps]", "fs]", "as]")):
        value = value.astype(f"{value.dtype.kind}8[us]")
    elif value.dtype.char in "gG":
        value = value.astype(float if value.dtype.char == "g" else complex)
    return value.tolist()


class _Decoder:
    def __init__(
        self,
        body: bytes | bytearray,
        revive: Revive | None,
        checkpoint: Checkpoint,
        long_text: LongText | None,
        takes_tables: bool,
    ) -> None:
        # a view slices without copying
        self.body = body if len(body) < _SHORT else memoryview(body)
        self.revive = revive
        self.checkpoint = checkpoint
        self.long_text = long_text
        self.takes_tables = takes_tables
        self.at = self.elements = 0
        self.next_check = _BYTES_BETWEEN_CHECKS

    def values(self, count: int, depth: int, is_key: bool) -> list[Any]:
        body, at = self.body, self.at
        found: list[Any] = []
        for _ in range(count):
            if at > self.next_check:
                self.next_check = at + _BYTES_BETWEEN_CHECKS
                self.checkpoint()
            tag, number = _unpack_head(body, at)
            at += _HEAD_BYTES
            if tag == SMALL_INT:
                found.append(number)
            elif tag in _BLOBS:
                start, at = at, at + number
                if number > MAX_VALUE_BYTES:
                    raise Malformed(_TOO_LARGE)
                if at > len(body):
                    raise Malformed("a value that runs past the end of its frame")
                if tag != STR:
                    found.append(_from_blob(tag, body[start:at], is_key))
                elif number > LONG_TEXT_BYTES and self.long_text:
                    found.append(self.long_text(memoryview(body)[start:at], self.checkpoint))
                else:
                    found.append(str(body[start:at], "utf-8", "surrogatepass"))
            elif tag == NONE:
                found.append(None)
            elif tag == BOOL:
                found.append(bool(number))
            else:
                self.at = at
                found.append(self.container(tag, number, depth + 1, is_key))
                at = self.at
        self.at = at
        return found

    def container(self, tag: int, length: int, depth: int, is_key: bool) -> object:
        self.elements += 2 * length if tag == DICT else length
        if self.elements > MAX_ELEMENTS or (length and depth > MAX_DEPTH):
            raise Malformed(_TOO_MANY if self.elements > MAX_ELEMENTS else _TOO_DEEP)
        if tag == TUPLE:
            return tuple(self.values(length, depth, is_key))
        if tag == LIST:
            return self.values(length, depth, is_key)
        if tag == TABLE and self.takes_tables:
            parts = self.values(length, depth, False)
            self.elements += wire_tables.elements_in(*parts) - length
            if self.elements > MAX_ELEMENTS or depth >= MAX_DEPTH:
                raise Malformed(_TOO_MANY if self.elements > MAX_ELEMENTS else _TOO_DEEP)
            return wire_tables.unpack(*parts)
        if tag == DICT:
            mapping = {}
            for _ in range(length):
                key = self.key(depth)
                (mapping[key],) = self.values(1, depth, False)
            return mapping
        if tag in (SET, FROZENSET):
            members = {self.key(depth) for _ in range(length)}
            return members if tag == SET else frozenset(members)
        if (build := self.revive if tag == TAGGED else _BUILDERS.get(tag)) is None:
            raise Malformed(f"an unexpected tag, {tag}")
        return build(*self.values(length, depth, is_key and tag == OK))  # this mirrors the encoder

    def key(self, depth: int) -> object:
        self.checkpoint()  # keys with colliding hashes make each insertion slow
        return self.values(1, depth, True)[0]


def _from_blob(tag: int, data: bytes | bytearray | memoryview, is_key: bool) -> object:
    if tag == FLOAT:
        return _DOUBLE.unpack(data)[0]
    if tag == BYTES:
        return bytes(data)
    if tag == DECIMAL:
        return Decimal(str(data, "ascii"))
    if is_key and len(data) > MAX_KEY_INT_BYTES:
        raise Malformed(_KEY_TOO_LARGE)
    return int.from_bytes(data, "little", signed=True)


def _datetime(text: str, fold: int, zone: str) -> datetime:
    moment = datetime.fromisoformat(text).replace(fold=fold)
    if not _ZONE_NAME.fullmatch(zone):
        return moment
    import zoneinfo

    try:
        return moment.replace(tzinfo=zoneinfo.ZoneInfo(zone))
    except (KeyError, ValueError, OSError):
        return moment  # this side lacks the zone; the offset still gives the same instant


def _err(error: object, code: object) -> Err:
    if not (isinstance(error, str) and isinstance(code, str)):
        raise TypeError
    return Err(error, code)


_BUILDERS: dict[int, Callable[..., object]] = {
    OK: Ok,
    ERR: _err,
    DATE: date.fromisoformat,
    TIME: lambda text, fold: time.fromisoformat(text).replace(fold=fold),
    DATETIME: _datetime,
    TIMEDELTA: timedelta,
}
