"""What is sent arrives unchanged, and both ends draw each limit in the same place."""

import contextlib
import struct
from datetime import UTC, date, timedelta, timezone
from decimal import Decimal
from unittest import mock

import pytest
from hypothesis import example
from hypothesis import strategies as st
from properties import for_all

from capsand.capabilities import Err, Ok
from capsand.sandbox.protocol import wire
from capsand.sandbox.protocol.wire import Tagged

ZONES = st.sampled_from([None, UTC, timezone(-timedelta(hours=5, minutes=30, seconds=1))])
TEXTS = st.text(st.sampled_from("a\0\x7fé日😀\ud800\udc00"), max_size=8)
INTS = st.builds(lambda n, d, s: s * (1 << n) + d, st.integers(0, 72), *[st.integers(-1, 1)] * 2)
ATOMS = st.one_of(
    *(st.none(), st.booleans(), INTS, st.floats(), TEXTS, st.binary(max_size=8)),
    st.sampled_from(["1.10", "-0", "NaN", "-Infinity", "1E+99999"]).map(Decimal),
    *(st.dates(), st.times(timezones=ZONES), st.datetimes(timezones=ZONES), st.timedeltas()),
    st.builds(Err, TEXTS, TEXTS),
)
KEYS = st.one_of(ATOMS, INTS, st.tuples(INTS, TEXTS), st.frozensets(INTS), st.builds(Ok, INTS))
VALUES = st.recursive(
    ATOMS | st.sets(KEYS, max_size=3),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.dictionaries(KEYS, inner, max_size=3),
        st.builds(Ok, inner),
    ),
    max_leaves=8,
)


def plain(value):
    """Equal only for the same types and values: 1 is not True, and NaN is NaN."""
    if isinstance(value, (set, frozenset)):
        return type(value), sorted(repr(plain(member)) for member in value)
    if isinstance(value, dict):
        return dict, plain(list(value.items()))
    if isinstance(value, (list, tuple)):
        return type(value), [plain(item) for item in value]
    return (Ok, plain(value.value)) if isinstance(value, Ok) else repr(value)


def receive(frame):
    assert wire.body_length(frame) == len(frame) - 4
    return wire.decode(frame[4:], Tagged)


def succeeds(action, refusal):
    with contextlib.suppress(refusal):
        action()
        return True
    return False


@for_all(VALUES, examples=150)
def test_a_value_arrives_unchanged(value):
    assert plain(receive(wire.encode(value))) == plain(value)


@for_all(VALUES, examples=40)
def test_a_body_that_is_cut_short_or_goes_on_is_malformed(value):
    body = wire.encode(value)[4:]
    for damaged in [body + b"\0", *(body[:end] for end in range(len(body)))]:
        with pytest.raises(wire.Malformed):
            wire.decode(damaged)


@for_all(VALUES, examples=120)
@example({"last": {}})
@example({Tagged(1 << 70)})
@example([[], ((),), ("text",), {1: date.max}, {Ok(1 << 70)}])
def test_both_ends_agree_on_each_limit(value):
    for name in ["MAX_DEPTH", "MAX_ELEMENTS", "MAX_FRAME_BYTES", "MAX_KEY_INT_BYTES"]:
        assert_both_ends_agree(name, value)


@pytest.mark.parametrize(
    "large",
    ["a" * 20_000, "é😀\ud800" * 5000, bytes(20_000), -(1 << 160_000), Decimal("1" * 20_000)],
    ids=["ascii", "unicode", "bytes", "int", "decimal"],
)
def test_both_ends_agree_on_the_largest_value(large):
    """The values are large, since the encoder does not check a short text against this limit."""
    for value in large, [large], {"key": large}, Ok(large):
        assert_both_ends_agree("MAX_VALUE_BYTES", value)
    if isinstance(large, str):
        for value in {large: 1}, {large}, Err(large, "code"):
            assert_both_ends_agree("MAX_VALUE_BYTES", value)


def assert_both_ends_agree(name, value):
    """Lower a limit to where the value is just sent, and then by one more."""
    frame = wire.encode(value)
    low, high = 0, len(frame)
    while low < high:
        with mock.patch.object(wire, name, middle := (low + high) // 2):
            is_sent = succeeds(lambda: wire.encode(value), wire.TooLarge)
        low, high = (low, middle) if is_sent else (middle + 1, high)
    for limit in {low, max(low - 1, 0)}:
        with mock.patch.object(wire, name, limit):
            assert succeeds(lambda: receive(frame), wire.Malformed) == (limit == low), name


@for_all(st.lists(st.sampled_from("ltdo"), min_size=1, max_size=4), examples=20)
def test_the_real_depth_is_reached_by_any_containers(kinds):
    wrap = {"l": lambda v: [v], "t": lambda v: (v,), "d": lambda v: {1: v}, "o": Ok}
    value = 1
    for level in range(wire.MAX_DEPTH):
        value = wrap[kinds[level % len(kinds)]](value)
    frame = wire.encode(value)
    assert wire.encode(receive(frame)) == frame
    with pytest.raises(wire.TooLarge, match="128 deep"):
        wire.encode(wrap[kinds[0]](value))
    with pytest.raises(wire.Malformed, match="128 deep"):
        wire.decode(struct.pack("<BI", wire.LIST, 1) + frame[4:])
