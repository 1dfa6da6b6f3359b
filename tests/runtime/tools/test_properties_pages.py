"""Page ranges against plain lists of pages, and the cursors that carry them."""

import json
import string
import time
from unittest import mock

import pytest
from hypothesis import strategies as st
from properties import for_all

from capsand.runtime.tools import cursors
from capsand.runtime.tools.cursors import Cursor
from capsand.runtime.tools.selection import MOST_PARTS, Selection, parse_pages
from capsand.sandbox.results import UnwrapError

ENDS = st.tuples(st.integers(1, 30), st.integers(1, 30))
RANGES = st.lists(ENDS.map(sorted).map(tuple), min_size=1, max_size=6)
CURSORS = st.builds(
    Cursor,
    tool=st.just("read_pages"),
    file=st.integers().map(cursors.digest),
    stamp=st.integers().map(cursors.digest),
    query=st.sampled_from(["", cursors.digest("query")]),
    ocr=st.booleans(),
    rest=RANGES.map(tuple).map(Selection),
    offset=st.integers(0, 2**32 - 1),
    has_gaps=st.booleans(),
)


def pages_in(ranges):
    return [page for first, last in ranges for page in range(first, last + 1)]


def refusal_of(function, *arguments):
    with pytest.raises(UnwrapError) as caught:
        function(*arguments)
    return f"{caught.value.code}: {caught.value.error}"


@for_all(RANGES, st.sampled_from(["-", " - ", "–"]), st.sampled_from([",", " , "]), examples=50)
def test_every_spelling_names_the_same_pages(ranges, dash, comma):
    parts, pages = [f"{first}{dash}{last}" for first, last in ranges], pages_in(ranges)
    as_text = json.dumps(parts, ensure_ascii=False)
    for spelling in (comma.join(parts), parts, as_text, pages, str(Selection.of(pages))):
        assert list(parse_pages(spelling, "bad")) == pages


@for_all(RANGES, st.integers(0, 40))
def test_a_selection_acts_as_the_list_of_its_pages(ranges, n):
    selection, pages = Selection(tuple(ranges)), pages_in(ranges)
    assert (len(selection), n in selection) == (len(pages), n in pages)
    assert list(selection.after(n)) == pages[n:]
    assert list(selection.without_repeats()) == list(dict.fromkeys(pages))
    assert (selection.first_outside(n) is None) == (max(pages) <= n)
    assert Selection(((0, 0), *ranges)).first_outside(40) == 0


@for_all(
    RANGES, st.sampled_from(["", "2-1", "-1", "1-", "1-2-3", "1.5", "٣", "9" * 13]), examples=40
)
def test_one_bad_part_refuses_them_all(ranges, bad):
    assert refusal_of(parse_pages, f"{Selection(tuple(ranges))},{bad}", "bad").startswith("bad: ")


@for_all(st.integers(-1, 2), st.booleans(), examples=8)
def test_the_number_of_parts_is_limited(over, is_text):
    pages = [1] * (MOST_PARTS + over)
    spelling = ",".join(map(str, pages)) if is_text else pages
    if over > 0:
        assert "2000" in refusal_of(parse_pages, spelling, "bad")
    else:
        assert list(parse_pages(spelling, "bad")) == pages


@for_all(CURSORS, st.sampled_from([-62, -59, 0, 599, 601]), examples=40)
def test_a_cursor_comes_back_whole_to_its_own_tool_for_ten_minutes(cursor, age):
    with mock.patch.object(cursors, "time") as clock:
        clock.time.return_value = 10**9
        text = cursor.encode()
        assert "another tool" in refusal_of(cursors.decode, text, "find_in_document")
        clock.time.return_value += age
        if -60 < age < 600:
            assert cursors.decode(text, cursor.tool) == cursor
        else:
            assert "expired" in refusal_of(cursors.decode, text, cursor.tool)


@for_all(CURSORS, st.sampled_from(["", "00", *string.ascii_letters, *"-_= é"]), examples=15)
def test_a_miscopied_cursor_is_refused(cursor, slip):
    text = cursor.encode()
    for copy in {text[:at] + slip + text[at + 1 :] for at in range(len(text))} - {text}:
        assert "malformed" in refusal_of(cursors.decode, copy, cursor.tool)


@for_all(
    st.lists(st.sampled_from([-1, 0, 1, 2, 3, 2**32, 1.0, True, "1"]), max_size=4), examples=60
)
def test_a_forged_cursor_gives_only_sound_places(values):
    def is_taken(ends, offset):
        fields = [1, "read_pages", int(time.time()), "", "", "", False, ends, offset, False, 0]
        try:
            return bool(cursors.decode(cursors.sealed(json.dumps(fields).encode()), "read_pages"))
        except UnwrapError as refusal:
            return refusal.code != "invalid_cursor"

    for ends in (values, values[:2], [*values[:1], 3], [1, *values[:1]], [3, *values[:1]]):
        are_pages = ends and all(type(end) is int and 0 < end < 2**32 for end in ends)
        are_pairs = are_pages and len(ends) % 2 == 0
        is_sound = are_pairs and all(a <= b for a, b in zip(ends[::2], ends[1::2], strict=True))
        assert is_taken(ends, 0) == bool(is_sound)
    for offset in values:
        assert is_taken([1, 2], offset) == (type(offset) is int and 0 <= offset < 2**32)
