"""What a worker sends to the host."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

from capsand.sandbox.protocol import wire
from capsand.sandbox.results import Err, Ok

from ..target import target

_VALUES = [
    (None, True, 7, -(2**70), 1.5, "é\ud800", b"\xff", Decimal("1.10")),
    {"a": [1, (2, {3})], (1, frozenset({2**40})): None, Ok(1): Err("no", "io_error")},
    [date(2026, 1, 2), time(1, 2, 3, 4, UTC), timedelta(-1, 2, 3), datetime(2026, 1, 2, fold=1)],
    {wire.Tagged(1, "name"), Decimal(2), 2.5},
    [["a", None, 1]] * 32,
]
_HEADS = [bytes([tag, n, 0, 0, 0]) for tag in b"nbiIfsycltSFdoexDTWLR" for n in (0, 1, 2)]


@target(
    *(wire.encode(value)[4:] for value in _VALUES),
    words=[*_HEADS, "sNaN", "E+999999999", "s\x0b\0\0\0Europe/Oslo", "s\x06\0\0\0Europe", "+23:59"],
)
def frames(data: bytes) -> None:
    """A body is Malformed, or its value can be sent on and is then the same."""
    try:
        value = wire.decode(data, wire.Tagged)
    except wire.Malformed:
        return
    again = wire.decode(wire.encode(value)[4:], wire.Tagged)
    # A set's order may differ, and NaN equals nothing.
    assert sorted(wire.encode(again)) == sorted(wire.encode(value))
