"""What `margins=False` leaves out of a page's Markdown, and what it must keep."""

import functools

import pytest
from pdf_builder import show, turned
from pdf_pages import MORE, PROSE, ROWS, TABLE, blocks_of, cells, grid

BODY = show(*PROSE, y=700) + show(*MORE, y=640) + show(*PROSE, y=160)
TEXT = [" ".join(PROSE), " ".join(MORE), " ".join(PROSE)]


@pytest.fixture
def whole(tmp_path):
    return functools.partial(blocks_of, tmp_path)


@pytest.fixture
def body(tmp_path):
    return functools.partial(blocks_of, tmp_path, margins=False)


MARGINS = {
    "number": show("7", x=300, y=90),
    "number between dashes": show("- xii -", x=300, y=40),
    "number of so many": show("Page 3 of 12", x=480, y=750),
    "small head": show("Northwind Supplies", y=745, size=9),
    "head with a number": show("Chapter 4: Dues", y=735) + show("18", x=500, y=735),
    "foot with a number": show("12", y=50, size=9) + show("Harbour Review", x=110, y=50, size=9),
    "head above a rule": show("Harbour Review", y=730) + "72 724 468 .5 re f",
    "head under a rule": "72 765 468 .5 re f" + show("Harbour Review", x=270, y=752),
    "journal": show("Port Studies 12 (2024) 33-41", "doi:10.1000/ps.33", y=745, size=8),
    "notice": show(
        "Downloaded from the library on 3 May 2024.",
        "\xa9 2024 The Authors. All rights reserved.",
        y=80,
        size=8,
    ),
    "stamp": turned(show("arXiv:2401.00001v2 1 Jan 2024", x=0, y=0, size=20), 1, x=35, y=250),
    "declared": f"/Artifact<</Type/Pagination>>BDC {show('Kept for the board.', y=716)} EMC",
}


@pytest.mark.parametrize("drawn", MARGINS.values(), ids=MARGINS)
def test_a_margin_is_left_out_only_if_asked(drawn, body, whole):
    assert body(BODY, drawn) == TEXT
    assert len(whole(BODY, drawn)) > len(TEXT)


KEPT = {
    "title": ("Harbour Review", show("Harbour Review", y=750, size=20)),
    "heading": ("2 Methods", show("2  Methods", y=728, font="B")),
    "end of a sentence": ("so the pier was closed.", show("so the pier was closed.", y=740)),
    "first line": ("Notes of the meeting", show("Notes of the meeting", y=727)),
    "caption": ("Table 2. Dues by berth", show("Table 2. Dues by berth", y=750, size=9)),
    "footnote": ("1 See www.example.org", show("1 See www.example.org", y=55, size=8)),
    "starred footnote": ("Copyright is the", show("* Copyright is the port's", y=55, size=8)),
    "rest of a footnote": ("as counted", "72 66 140 .5 re f" + show("as counted", y=55, size=8)),
    "source": ("Source: the port", show("Source: the port", y=55, size=8)),
    "item": ("Timber", show("\x95 Timber", y=45, size=9)),
    "units": ("(in thousands of euros)", show("(in thousands of euros)", y=750, size=9)),
    "amount": ("Amount due: 1,250.00", show("Amount due: 1,250.00", y=45, size=9)),
    "formula": ("a = b + c", show("a = b + c", x=280, y=50)),
}


@pytest.mark.parametrize(("text", "drawn"), KEPT.values(), ids=KEPT)
def test_the_body_is_kept_however_far_out_it_stands(text, drawn, body):
    assert text in "\n".join(body(BODY, drawn))


@pytest.mark.parametrize("y", [765, 85])
def test_the_rows_of_a_table_are_kept_at_either_end(y, body):
    assert TABLE in body(show(*PROSE, y=400), cells(ROWS, y=y))


def test_a_blank_page_has_nothing_but_its_margins(body):
    assert body(MARGINS["head with a number"]) == body(MARGINS["number"]) == [""]


def test_a_running_head_is_no_row_and_no_part_of_a_column(whole):
    head = show("Harbour Review", x=76, y=755, size=9) + show("18", x=296, y=755, size=9)
    assert whole(head, grid(4, 3, y=715), cells(ROWS, y=715)) == ["Harbour Review 18", TABLE]
    columns = show(*PROSE * 2, x=60, y=735, size=10) + show(*MORE * 2, x=320, y=735, size=10)
    head = show("Harbour Review", x=60, y=755, size=8) + show("Spring issue", x=320, y=755, size=8)
    first, *rest = whole(head, columns)
    assert (first, " ".join(rest)) == (
        "Harbour Review Spring issue",
        " ".join(PROSE * 2 + MORE * 2),
    )


def numbered(lines, x, every=1, start=1, size=8, pitch=24):
    return "".join(
        show(line, x=100, y=700 - pitch * n) * bool(line)
        + show(str(start + n), x=x, y=700 - pitch * n, size=size) * ((start + n) % every == 0)
        for n, line in enumerate(lines)
    )


@pytest.mark.parametrize(
    ("x", "every", "size"), [(70, 1, 12), (70, 5, 8), (420, 1, 8), (420, 5, 8)]
)
def test_line_numbers_stay_out_of_the_sentences(x, every, size, body, whole):
    lines = (PROSE + MORE) * 2
    drawn = numbered(lines, x, every, start=94, size=size)
    assert " ".join(body(drawn)) == " ".join(lines)
    assert whole(drawn)[-1] == " ".join(str(n) for n in range(94, 106) if n % every == 0)


LEASE = (
    "The tenant shall pay the landlord the agreed sum within",
    "30 days of the notice, and shall then leave the flat within",
    "14 days of the payment, unless the court has allowed",
    "another term under section 7 or under the older section",
    "12 of the act, which applies to all leases that run for 5",
    "years or longer and were signed before the end of May",
)


@pytest.mark.parametrize(
    ("x", "every", "beside"),
    [
        (90, 1, ""),
        (70, 5, ""),
        (70, 1, show("37", x=70, y=560)),
        (70, 1, show("Section 4 of the lease", x=70, y=722)),
    ],
    ids=["close", "alone", "a number beneath", "a heading above"],
)
def test_line_numbers_are_told_from_the_numbers_of_the_text(x, every, beside, body):
    assert " ".join(LEASE) in body(numbered(LEASE, x, every, size=12, pitch=15) + beside)


def test_years_are_no_line_numbers(body):
    got = " ".join(body(numbered(PROSE + MORE, 60, start=2015, size=12)))
    assert all(str(year) in got for year in range(2015, 2021))


def test_a_pleading_numbers_its_blank_lines_too(body):
    lines = ["IN THE COURT OF THE PORT", "", "Ada Quill, who is the plaintiff", *[""] * 22]
    assert body(numbered(lines, 60, size=12)) == [line for line in lines if line]


def test_the_numbers_of_rows_and_of_items_are_no_line_numbers(body):
    names = ["Grain from the north", "Timber from the far east", "Coal for the old works"] * 2
    rows = [[str(n), name, f"{n},500"] for n, name in enumerate(names, 1)]
    assert [f"| {' | '.join(row)} |" for row in rows[1:]] == body(cells(rows))[0].split("\n")[2:]
    got = " ".join(body(numbered(names, 80, size=12, pitch=15))).replace(" |", "")
    assert all(f"{n} {name}" in got for n, name in enumerate(names, 1))
