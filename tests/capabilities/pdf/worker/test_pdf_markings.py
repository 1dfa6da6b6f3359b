"""What is drawn across text: strikes and watermarks."""

import functools
import re

import pytest
from markdown_it import MarkdownIt
from pdf_builder import opened, show, turned
from pdf_pages import MORE, PROSE, ROWS, TABLE, blocks_of, cells, document, grid

PITCH = 7.2  # of Courier at 12 points


@pytest.fixture
def blocks(tmp_path):
    return functools.partial(blocks_of, tmp_path)


def line_over(start, end, y=700, rise=3.2):
    return f" {72 + PITCH * start} {y + rise} {PITCH * (end - start)} .6 re f "


def struck(text, y=700):
    """Courier, with what is in braces struck out."""
    spans = [
        (m.start() - 2 * n, m.end() - 2 * n - 2) for n, m in enumerate(re.finditer("{.*?}", text))
    ]
    return show(re.sub("[{}]", "", text), y=y, font="C") + "".join(line_over(*s, y) for s in spans)


@pytest.mark.parametrize(
    "text",
    [
        "gives {ninety} thirty days",
        "{all of it is gone}",
        "{(a) 12} is now (b) {and} 14",
        "the colo{u}r of it",
        "pays {500}450 crowns",
    ],
)
def test_struck_text_is_marked(text, blocks):
    assert blocks(struck(text)) == [re.sub("[{}]", "~~", text)]


@pytest.mark.parametrize(
    "strike",
    [
        "115.2 703.5 m 158.4 703.5 l S",
        line_over(6, 9) + line_over(9, 12),
        line_over(6, 12, rise=2.5) + line_over(6, 12, rise=4.2),
    ],
    ids=["stroked", "in pieces", "double"],
)
def test_a_strike_may_be_drawn_in_any_way(strike, blocks):
    assert blocks(struck("gives ninety days"), strike) == ["gives ~~ninety~~ days"]


@pytest.mark.parametrize(
    ("flags", "marked"), [(4, "gives ~~ninety~~ days"), (2, "gives ninety days")]
)
def test_an_annotation_strikes_unless_it_is_hidden(flags, marked, blocks):
    quad = "/QuadPoints[115 710 159 710 115 697 159 697]/Rect[115 697 159 710]"
    notes = f"/Annots[<</Subtype/StrikeOut/F {flags}{quad}>>]"
    assert blocks(pdf=document().page(struck("gives ninety days"), notes)) == [marked]


@pytest.mark.parametrize(
    "drawn",
    [
        line_over(6, 12, rise=-1.5),
        line_over(6, 12, rise=9),
        "20 703.5 m 500 703.5 l S",
        "115 680 44 23.5 re S",
        "".join(line_over(6, 12, rise=rise) for rise in range(-2, 10)),
        line_over(5.9, 6.7, rise=2.5) + line_over(5.9, 6.7, rise=4),
    ],
    ids=["underline", "overline", "grid line", "frame", "hatching", "bars of a sign"],
)
def test_other_rules_strike_nothing(drawn, blocks):
    assert blocks(drawn, struck("gives ninety days")) == ["gives ninety days"]


def test_a_strike_runs_on_over_a_line_end_and_in_a_list(blocks):
    lines = struck("the ships lay in {the outer har-}"), struck("{bour all night} until dawn.", 686)
    assert blocks(*lines) == ["the ships lay in ~~the outer harbour all night~~ until dawn."]
    items = struck("{1. Moor}"), struck("2. Unload", 686), struck("{\x95 Oak}", 650)
    assert blocks(*items) == ["1. ~~Moor~~\n2. Unload", "- ~~Oak~~"]


def test_a_tilde_next_to_a_strike_stays_text(blocks):
    (markdown,) = blocks(struck("about {~500} tonnes"))
    html = MarkdownIt().enable("strikethrough").renderInline(markdown)
    assert html == "about <s>~500</s> tonnes"


@pytest.mark.parametrize("rules", [grid(4, 3), ""], ids=["grid", "bare"])
def test_a_struck_amount_does_not_pass_for_a_live_one(rules, tmp_path):
    rows = [*ROWS[:3], ["Coal", "East", "1,200 1,350"]]
    pdf = document().page(rules + cells(rows) + " 296 583 31 .5 re 296 543 25 .5 re f")
    with opened(tmp_path, pdf) as read:
        amounts = [row[2] for row in read.pageTables(1).unwrap()[0].rows]
        assert amounts == ["Tonnes", "~~81,000~~", "23,500", "~~1,200~~ 1,350"]
        assert "| Grain | North | ~~81,000~~ |" in read.pageMarkdown(1).unwrap()


def slanted(drawn, x=120, y=520):
    return f" q .8 .6 -.6 .8 {x} {y} cm {drawn} Q "


def mark(size):
    return show("NOT FINAL", x=0, y=0, size=size)


WATERMARKS = {
    "slanted": slanted(mark(50)),
    "pale": f"q .85 g {turned(mark(50), 0, 80, 560)} Q",
    "dark": f"q 1 0 0 rg {turned(mark(60), 0, 72, 625)} Q",
    "upwards": f"q .85 g {turned(mark(40), 1, 210, 500)} Q",
    "tiled": "q .8 g"
    + "".join(slanted(mark(11), x, y) for x in (90, 250) for y in (540, 640))
    + "Q",
}


@pytest.mark.parametrize("drawn", WATERMARKS.values(), ids=WATERMARKS)
def test_a_watermark_is_given_once_by_itself(drawn, blocks):
    page = show(*PROSE, *MORE, y=710), grid(4, 3), cells(ROWS), show(*MORE, y=490)
    assert blocks(drawn, *page) == [*blocks(*page), "NOT FINAL"]
    assert TABLE in blocks(*page)


def test_a_pale_title_is_no_watermark(blocks):
    title = f"q .7 g {show('Harbour Review', y=720, size=40)} Q"
    assert blocks(title, show(*PROSE)) == ["# Harbour Review", " ".join(PROSE)]
