import random
import struct
from collections import Counter, namedtuple
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import IntEnum

import pytest
from helpers import value_of

from capsand.capabilities import Err, Ok
from capsand.sandbox.protocol import wire

VALUES = [
    *(None, True, False, 0, -1, 2**32 - 1, 2**32, -(2**200), 1.5, -0.0, float("inf")),
    *("", "é😀\0\ud800", b"", b"\0\xff", [], (), {}, set(), frozenset({1})),
    {"a": [1, (2, {3})], (1, frozenset({2})): None, 1.5: b"x"},
    *(date(2026, 1, 2), time(1, 2, 3, 4, UTC), timedelta(-1, 2, 3), datetime(2026, 1, 2, fold=1)),
    datetime(2026, 1, 2, 3, 4, 5, 6, timezone(timedelta(hours=-5, minutes=-30))),
    *(Decimal("1.10"), Decimal("-Infinity"), Ok([Ok(None)]), Err("no", "file_not_found")),
]


def round_trip(value):
    return wire.decode(wire.encode(value)[4:])


def test_values_cross_both_ways_unchanged(runtime):
    back, seen_inside = value_of(runtime, "values, repr(values)", values=VALUES)
    assert repr(back) == seen_inside == repr(VALUES)


def test_a_named_time_zone_crosses():
    zoneinfo = pytest.importorskip("zoneinfo")
    if "Europe/Oslo" not in zoneinfo.available_timezones():
        pytest.skip("no time zone files")
    moment = datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo"))
    assert repr(round_trip(moment)) == repr(moment)


def test_subclasses_cross_as_their_plain_types():
    values = [Counter("aa"), namedtuple("P", "x")(1), IntEnum("E", "A").A, bytearray(b"x")]
    assert repr(round_trip(values)) == "[{'a': 2}, (1,), 1, b'x']"


def test_both_ends_agree_on_the_deepest_value():
    value = 1
    for _ in range(wire.MAX_DEPTH):
        value = [value]
    assert round_trip(value) == value
    with pytest.raises(wire.TooLarge, match="deep"):
        wire.encode([value])
    with pytest.raises(wire.Malformed, match="deep"):
        wire.decode(struct.pack("<BI", wire.LIST, 1) + wire.encode(value)[4:])


def test_sizes_are_refused_before_memory_is_reserved():
    with pytest.raises(wire.Malformed, match="64 MiB"):
        wire.body_length(struct.pack("<I", wire.MAX_FRAME_BYTES + 1))
    with pytest.raises(wire.Malformed, match="elements"):
        wire.decode(struct.pack("<BI", wire.LIST, wire.MAX_ELEMENTS + 1))
    with pytest.raises(wire.TooLarge, match="64 MiB"):
        wire.encode([bytes(1 << 20)] * 65)


def test_a_huge_int_is_a_value_but_no_key():
    huge = 1 << 4000
    assert round_trip([huge]) == [huge]
    with pytest.raises(wire.TooLarge):
        wire.encode({(huge,)})
    with pytest.raises(wire.Malformed):
        wire.decode(struct.pack("<BI", wire.SET, 1) + wire.encode((huge,))[4:])


def test_damaged_frames_give_a_value_or_malformed():
    chance = random.Random(1)
    bodies = [wire.encode(value)[4:] for value in VALUES]
    refused = 0
    for _ in range(20_000):
        body = bytearray(chance.choice(bodies))
        for _ in range(chance.randint(1, 3)):
            body[chance.randrange(len(body))] = chance.choice(b"\0\1\2\xffnbiIfsycltSFdoexDTWL")
        try:
            wire.decode(body[: chance.choice([len(body), chance.randrange(len(body))])])
        except wire.Malformed:
            refused += 1
    assert 10_000 < refused < 20_000


CELLS = ["", "é😀", None, True, False, -(2**63), 1.0, -0.0, float("nan"), date(1, 1, 1)]
CELLS += [time(1, 2, 3, 4), timedelta(-1, 2, 3), datetime(2026, 1, 2)]


def packed(value):
    return wire.encode(value, packs_tables=True)


@pytest.mark.parametrize("odd", VALUES, ids=ascii)
def test_a_table_crosses_unchanged_whatever_is_in_it(odd):
    rows = [CELLS[n % 13 :] + CELLS[: n % 13] for n in range(40)]
    assert packed(rows)[4] == wire.TABLE
    for table in (rows, [*rows, [odd] * 13], [*rows, [odd]], [*rows, odd], [[odd]] * 40):
        assert repr(wire.decode(packed(table)[4:])) == repr(table)


def test_a_tables_rows_and_cells_count_at_both_ends(monkeypatch):
    tables = [[[None] * 9] * 50] * 2
    frame = packed(tables)[4:]
    monkeypatch.setattr(wire, "MAX_ELEMENTS", 1002)
    assert wire.decode(frame) == tables
    monkeypatch.setattr(wire, "MAX_ELEMENTS", 1001)
    with pytest.raises(wire.TooLarge, match="elements"):
        packed(tables)
    with pytest.raises(wire.Malformed, match="elements"):
        wire.decode(frame)


def test_a_damaged_table_is_malformed_or_a_whole_table():
    body, refused = packed([CELLS] * 32)[4:], 0
    for at in range(0, len(body), 3):
        try:
            table = wire.decode(body[:at] + bytes([body[at] ^ 0x81]) + body[at + 1 :])
        except wire.Malformed:
            refused += 1
        else:
            assert [*map(len, table)] == [len(CELLS)] * 32
    assert refused > 100
