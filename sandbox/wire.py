"""Values to frames and back. No I/O happens here, and decoding never runs what it reads.

A frame is a 32-bit length and one value. A value is a tag byte and a 32-bit number, followed by
that many bytes (text, numbers) or that many values (containers).
"""

import re
from collections.abc import Callable, Collection
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from struct import Struct
from struct import error as StructError
from typing import Any

from .results import Err, Ok

MAX_VALUE_BYTES = 64 << 20
MAX_FRAME_BYTES = MAX_VALUE_BYTES + (64 << 10)  # the largest value, and the message around it
MAX_DEPTH = 128  # far below the recursion limit, wherever the application calls from
MAX_ELEMENTS = 2_000_000  # five bytes on the wire can become two hundred in memory
MAX_KEY_INT_BYTES = 256  # comparing a larger int with a Decimal key takes quadratic time

LENGTH = Struct("<I")
_HEAD = Struct("<BI")
_DOUBLE = Struct("<d")
_ZONE_NAME = re.compile(r"[A-Za-z][\w+-]{0,30}(/[\w+-]{1,30}){0,2}", re.ASCII)

NONE, BOOL, SMALL_INT, INT, FLOAT, STR, BYTES, DECIMAL = b"nbiIfsyc"
LIST, TUPLE, SET, FROZENSET, DICT, OK, ERR, TAGGED = b"ltSFdoex"
DATE, TIME, DATETIME, TIMEDELTA = b"DTWL"


class TooLarge(Exception):
    """The value that we were asked to send is past a limit."""


class Malformed(Exception):
    """The peer sent something that `encode` never writes."""


class Tagged:
    """A value that the receiver's `revive` builds from `parts`: a handle or a record."""

    def __init__(self, *parts: object) -> None:
        self.parts = parts


# Given a value of a type that can't cross, and whether it is a key, returns what to send instead.
Adapt = Callable[[Any, bool], object]
Revive = Callable[..., object]


def refuse(value: object, is_key: bool = False) -> object:
    raise TypeError(
        f"a value of type {type(value).__name__} can't cross the sandbox's boundary. "
        "Use numbers, text, bytes, dates, lists, tuples, sets and dicts."
    )


def encode(value: object, adapt: Adapt = refuse) -> bytes:
    """The frame for `value`, length included."""
    encoder = _Encoder(adapt)
    encoder.write(value, 0, False)
    encoder.pieces[0] = LENGTH.pack(encoder.size)
    return b"".join(encoder.pieces)


def body_length(start: bytes | bytearray) -> int:
    """The length that a frame announces, checked before any memory is reserved for it."""
    size: int = LENGTH.unpack_from(start)[0]
    if size > MAX_FRAME_BYTES:
        raise Malformed(f"a frame of {size} bytes is over the limit of 64 MiB")
    return size


def decode(
    body: bytes | bytearray,
    revive: Revive | None = None,
    checkpoint: Callable[[], None] = lambda: None,
) -> Any:
    """The value in a frame's body. `checkpoint` is called often, and may raise to give up."""
    decoder = _Decoder(body, revive, checkpoint)
    try:
        value = decoder.read(0, False)
    except (ValueError, TypeError, ArithmeticError, StructError) as error:
        raise Malformed(f"a damaged value ({type(error).__name__})") from None
    if decoder.at != len(body):
        raise Malformed("bytes after the value")
    return value


class _Encoder:
    def __init__(self, adapt: Adapt) -> None:
        self.adapt = adapt
        self.pieces: list[bytes | bytearray] = [b""]
        self.size = 0
        self.elements = 0

    def write(self, value: Any, depth: int, is_key: bool) -> None:
        if depth > MAX_DEPTH:
            raise TooLarge(f"a value is nested more than {MAX_DEPTH} deep, or contains itself")
        if isinstance(value, str):
            if len(value) > MAX_VALUE_BYTES:
                raise TooLarge("a value is larger than 64 MiB")
            self.blob(STR, str.encode(value, "utf-8", "surrogatepass"))
        elif value is None:
            self.head(NONE, 0)
        elif isinstance(value, bool):
            self.head(BOOL, value)
        elif isinstance(value, int):
            self.integer(value, is_key)
        elif isinstance(value, tuple):
            self.container(TUPLE, value, depth, is_key)
        elif isinstance(value, float):
            self.blob(FLOAT, _DOUBLE.pack(value))
        elif isinstance(value, (bytes, bytearray)):
            self.blob(BYTES, value)
        elif isinstance(value, list) and not is_key:
            self.container(LIST, value, depth, False)
        elif isinstance(value, dict) and not is_key:
            self.count(2 * len(value))
            self.head(DICT, len(value))
            for key, item in list(value.items()):
                self.write(key, depth + 1, True)
                self.write(item, depth + 1, False)
        else:
            self.rare(value, depth, is_key)

    def rare(self, value: Any, depth: int, is_key: bool) -> None:
        if isinstance(value, Ok):
            self.container(OK, [value.value], depth, is_key)
        elif isinstance(value, Err):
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

    def integer(self, value: int, is_key: bool) -> None:
        if 0 <= value <= 0xFFFF_FFFF:
            return self.head(SMALL_INT, value)
        size = value.bit_length() // 8 + 1
        if is_key and size > MAX_KEY_INT_BYTES:
            raise TooLarge(f"an int in a key or a set is larger than {MAX_KEY_INT_BYTES} bytes")
        self.blob(INT, value.to_bytes(size, "little", signed=True))

    def container(self, tag: int, items: Collection[object], depth: int, is_key: bool) -> None:
        self.count(len(items))
        self.head(tag, len(items))
        for item in list(items):
            self.write(item, depth + 1, is_key)

    def blob(self, tag: int, data: bytes | bytearray) -> None:
        if len(data) > MAX_VALUE_BYTES:
            raise TooLarge("a value is larger than 64 MiB")
        self.size += len(data)
        self.head(tag, len(data))
        self.pieces.append(data)

    def head(self, tag: int, number: int) -> None:
        self.size += _HEAD.size
        if self.size > MAX_FRAME_BYTES:
            raise TooLarge("a value is larger than 64 MiB")
        self.pieces.append(_HEAD.pack(tag, number))

    def count(self, elements: int) -> None:
        self.elements += elements
        if self.elements > MAX_ELEMENTS:
            raise TooLarge(f"a value has more than {MAX_ELEMENTS:,} elements")


def _from_numpy(value: Any) -> object:
    """`tolist` alone gives nanosecond times as bare ints, and a long double as itself."""
    if value.dtype.kind in "mM" and value.dtype.str.endswith(("ns]", "ps]", "fs]", "as]")):
        value = value.astype(f"{value.dtype.kind}8[us]")
    elif value.dtype.char in "gG":
        value = value.astype(float if value.dtype.char == "g" else complex)
    return value.tolist()


class _Decoder:
    def __init__(
        self, body: bytes | bytearray, revive: Revive | None, checkpoint: Callable[[], None]
    ) -> None:
        self.body = memoryview(body)
        self.revive = revive
        self.checkpoint = checkpoint
        self.at = 0
        self.elements = 0
        self.values_read = 0

    def read(self, depth: int, is_key: bool) -> Any:
        self.values_read += 1
        if not self.values_read % 4096:
            self.checkpoint()
        tag, number = _HEAD.unpack_from(self.body, self.at)
        self.at += _HEAD.size
        if tag == STR:
            return str(self.take(number), "utf-8", "surrogatepass")
        if tag == SMALL_INT:
            return number
        if tag == NONE:
            return None
        if tag == BOOL:
            return bool(number)
        if tag == FLOAT:
            return _DOUBLE.unpack(self.take(number))[0]
        if tag == BYTES:
            return bytes(self.take(number))
        if tag == INT and not (is_key and number > MAX_KEY_INT_BYTES):
            return int.from_bytes(self.take(number), "little", signed=True)
        if tag == DECIMAL:
            return Decimal(str(self.take(number), "ascii"))
        return self.container(tag, number, depth + 1, is_key)

    def container(self, tag: int, length: int, depth: int, is_key: bool) -> object:
        self.elements += 2 * length if tag == DICT else length
        if self.elements > MAX_ELEMENTS or (length and depth > MAX_DEPTH):
            raise Malformed("a value that is too deep or has too many elements")
        if tag == DICT:
            return {self.key(depth): self.read(depth, False) for _ in range(length)}
        if tag in (SET, FROZENSET):
            members = {self.key(depth) for _ in range(length)}
            return members if tag == SET else frozenset(members)
        build = self.revive if tag == TAGGED else _BUILDERS.get(tag)
        if build is None and tag not in (LIST, TUPLE):
            raise Malformed(f"an unexpected tag, {tag}")
        items = [self.read(depth, is_key) for _ in range(length)]
        if build is not None:
            return build(*items)
        return items if tag == LIST else tuple(items)

    def key(self, depth: int) -> object:
        self.checkpoint()  # keys with colliding hashes make each insertion slow
        return self.read(depth, True)

    def take(self, size: int) -> memoryview:
        start, self.at = self.at, self.at + size
        if self.at > len(self.body):
            raise Malformed("a value that runs past the end of its frame")
        return self.body[start : self.at]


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
