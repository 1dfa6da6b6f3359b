"""Turned pages read forwards, and only what lies on the page is read."""

import itertools

import pytest
from pdf_builder import Pdf, has_ink, opened, show, text_of, turned

ROWS = [["one", "two", "three"], ["four", "five", "six"]]
TEXT = "one two three\nfour five six"
PROSE = [f"Line {n} tells of the ships that came to the harbour." for n in range(12)]


def word_by_word(rows=ROWS):
    return "".join(
        show(word, x=40 * column, y=-16 * row)
        for row, words in enumerate(rows)
        for column, word in enumerate(words)
    )


@pytest.mark.parametrize("rotate", [0, 90, 180, 270, -90, 450])
@pytest.mark.parametrize("quarters", range(4))
def test_every_rotation_of_the_page_and_of_its_text(rotate, quarters, tmp_path):
    pdf = Pdf()
    by_word = turned(word_by_word(), quarters)
    by_line = turned(show(*TEXT.split("\n"), x=0, y=0), quarters)
    for content in (by_word, by_line, pdf.drawing(pdf.form(by_word))):
        pdf.page(content, f"/Rotate {rotate}")
    with opened(tmp_path, pdf) as document:
        picture = document.pagePng(1, 0.5)
        for page in (1, 2, 3, 1):
            assert document.pageText(page).unwrap() == TEXT
            assert document.pageMarkdown(page).unwrap().replace("|", "").split()[:3] == ROWS[0]
        assert document.pagePng(1, 0.5) == picture  # reading turns the page, and turns it back


@pytest.mark.parametrize("rotate", [90, 180, 270])
def test_an_inherited_rotation(rotate, tmp_path):
    pdf = Pdf(f"/MediaBox[0 0 612 792]/Rotate {rotate}").page(turned(word_by_word(), 0))
    with opened(tmp_path, pdf) as document:
        picture = document.pagePng(1, 0.5)
        assert document.pageText(1).unwrap() == TEXT
        assert document.pagePng(1, 0.5) == picture


@pytest.mark.parametrize(("main", "other"), list(itertools.permutations(range(4), 2)))
@pytest.mark.parametrize("lines", [1, 12], ids=["much", "little"])
def test_text_in_a_second_direction(main, other, lines, tmp_path):
    body = turned(show(*PROSE[:lines], x=-140, y=100), main)
    pdf = Pdf().page(turned(word_by_word(), other, 130, 130) + body)
    text = text_of(tmp_path, pdf)
    assert TEXT in text
    assert text.replace(TEXT, "").strip() == "\n".join(PROSE[:lines])


def test_a_slanted_stamp_is_read_once(tmp_path):
    stamp = f"q .7 .7 -.7 .7 200 200 cm {show('DRAFT COPY', x=0, y=0)} Q"
    pdf = Pdf().page(show(*PROSE[:2]) + stamp + turned(word_by_word(), 1))
    assert sorted(text_of(tmp_path, pdf).split("\n")) == sorted(
        [*PROSE[:2], "DRAFT COPY", *TEXT.split("\n")]
    )


def test_text_that_is_set_upright_by_a_negative_size(tmp_path):
    words = "".join(
        turned(show(w, x=0, y=0, size=-12), 2, 99 + 40 * n) for n, w in enumerate(ROWS[0])
    )
    assert text_of(tmp_path, Pdf().page(words)) == "one two three"


BOXES = {
    "crop": ("/MediaBox[0 0 612 792]", "/CropBox[100 300 400 500]"),
    "inherited crop": ("/MediaBox[0 0 612 792]/CropBox[100 300 400 500]", ""),
    "offset media": ("/MediaBox[0 0 612 792]", "/MediaBox[100 300 400 500]"),
    "inherited media": ("/MediaBox[100 300 400 500]", ""),
    "corners swapped": ("/MediaBox[0 0 612 792]", "/CropBox[400 500 100 300]"),
    "crop beyond media": ("/MediaBox[100 0 400 500]", "/CropBox[0 300 999 999]"),
}


@pytest.mark.parametrize("kind", BOXES)
@pytest.mark.parametrize(("rotate", "in_form"), [(0, False), (90, False), (180, True)])
def test_only_text_inside_the_visible_box_is_read(kind, rotate, in_form, tmp_path):
    pdf = Pdf(BOXES[kind][0])
    places = {"above": (200, 600), "left": (20, 400), "Inside it": (200, 400)}
    places |= {"right": (450, 400), "and more": (200, 385), "below": (200, 100), "far": (-900, 9)}
    content = "".join(show(text, x=x, y=y) for text, (x, y) in places.items())
    if in_form:
        content = pdf.drawing(pdf.form(content, "/BBox[-999 0 999 999]/Matrix[1 0 0 1 0 50]"))
        content = f"1 0 0 1 0 -50 cm {content}"
    with opened(tmp_path, pdf.page(content, f"{BOXES[kind][1]}/Rotate {rotate}")) as document:
        assert document.pageText(1).unwrap() == "Inside it\nand more"
        assert document.pageMarkdown(1).unwrap().split() == ["Inside", "it", "and", "more"]
        size = document.pageImage(1, "a.png", 1).unwrap()
        assert (size.width, size.height) == ((200, 300) if rotate == 90 else (300, 200))


def test_a_line_that_leaves_the_page_is_cut_at_its_edge(tmp_path):
    pdf = Pdf("/MediaBox[0 0 120 99]")
    pdf.font("C", "/Subtype/Type1/BaseFont/Courier")
    pdf.page(show("gone kept to the very end gone", "gone second", x=-30, y=50, font="C", size=10))
    assert text_of(tmp_path, pdf) == "kept to the very end\nsecond"


def test_a_box_around_the_origin(tmp_path):
    pdf = Pdf("/MediaBox[-100 -100 100 100]").page(show("Here", x=-90, y=-50) + show("Not", x=150))
    with opened(tmp_path, pdf) as document:
        assert document.pageText(1).unwrap() == "Here"
        assert has_ink(document, (10, 50, 40, 60))


def test_two_pages_cropped_from_one_spread(tmp_path):
    spread = "".join(
        show(f"{side} {n}", x=x, y=700 - 14 * n)
        for n in range(2)
        for side, x in (("left", 72), ("right", 372))
    )
    pdf = Pdf().page(spread, "/CropBox[0 0 306 792]").page(spread, "/CropBox[306 0 612 792]")
    with opened(tmp_path, pdf) as document:
        texts = [document.pageText(page).unwrap() for page in (1, 2)]
    assert texts == ["left 0\nleft 1", "right 0\nright 1"]


def test_text_that_the_box_of_its_form_cuts_off_is_not_read(tmp_path):
    """As when a cropped page is placed on another."""
    pdf = Pdf()
    placed = pdf.form(show("Kept", y=400) + show("Trimmed", y=700), "/BBox[0 300 612 500]")
    pdf.page(show("Host page", y=750) + f"q .5 0 0 .5 50 50 cm {pdf.drawing(placed)} Q")
    assert text_of(tmp_path, pdf) == "Host page\nKept"


def both(folder, content):
    """The text and the Markdown. /C is Courier, whose letters are 7.2 points apart, as /D's are."""
    pdf = Pdf()
    pdf.font("C", "/Subtype/Type1/BaseFont/Courier")
    pdf.font("D", "/Subtype/Type1/BaseFont/Courier-Oblique")
    shifted = pdf.to_unicode({code + 1: chr(code) for code in range(48, 123)})
    pdf.font("E", f"/Subtype/Type1/BaseFont/Courier{shifted}")
    with opened(folder, pdf.page(content)) as document:
        return document.pageText(1).unwrap(), document.pageMarkdown(1).unwrap()


def by_letter(text, x=72, y=700, pitch=7.2, font="D"):
    places = [(letter, x + pitch * n) for n, letter in enumerate(text) if letter != " "]
    return "".join(show(letter, x=left, y=y, font=font) for letter, left in places)


def whole(*lines, x=72):
    return show(*lines, x=x, font="C")


DRAWN_TWICE = {
    "an outline": ("Stroked text", whole("Stroked text") + by_letter("Stroked text")),
    "a shadow": ("All still", by_letter("All still", 73.5, 698.5) + whole("All still")),
    "three times": ("Heavy", whole("Heavy") + by_letter("Heavy") + show("Heavy", font="D")),
    "a line's start": (
        "It is a very long way",
        whole("It is a very") + by_letter("It is a very") + whole(" long way", x=158.4),
    ),
    "a line's end": ("It is a long way", whole("It is a long way") + by_letter("long way", 129.6)),
    "a paragraph": (
        "The first line\nand the second",
        whole("The first line", "and the second")
        + by_letter("The first line")
        + by_letter("and the second", y=685.6),
    ),
    "glyph by glyph": (
        "No 55",
        "".join(
            whole(letter, x=72 + 7.2 * n) + show(chr(ord(letter) + 1), x=72 + 7.2 * n, font="E")
            for n, letter in enumerate("No 55")
            if letter != " "
        ),
    ),
    "doubled digits": ("1100 55", by_letter("1100 55")),
    "only said twice": ("so so, bye bye\nso so, bye bye", whole(*["so so, bye bye"] * 2)),
    "narrow letters": ("llll llll", by_letter("llll  llll", pitch=2.7, font="F1")),
}


@pytest.mark.parametrize("kind", DRAWN_TWICE)
def test_text_that_is_drawn_twice_comes_once(kind, tmp_path):
    read, drawn = DRAWN_TWICE[kind]
    text, markdown = both(tmp_path, drawn)
    assert text == read
    assert markdown.strip("`#\n ").split() == read.split()


def spaced(text, gap=250):
    """As one run, with each letter moved on by thousandths of an em."""
    return f"BT /F1 12 Tf 72 700 Td [{f' -{gap} '.join(f'({c})' for c in text)}] TJ ET"


TEX = " BT /F1 12 Tf 72 600 Td [(Here) -333 (are) -333 (some) -333 (words)] TJ ET"
LETTER_SPACED = {
    "in one run": ("Spaced heading text", spaced("Spaced heading text")),
    "by letter": ("Spaced heading text", by_letter("Spaced heading text", pitch=11)),
    "one word": ("SUMMARY", spaced("SUMMARY", 400) + show("Here are some words", y=600)),
    "with a number": ("Report 2024", spaced("Report 2024")),
    "where no space is drawn": ("Spaced heading", by_letter("Spaced heading", pitch=11) + TEX),
    "variables": ("x a n k", spaced("xank", 333) + TEX),
    "typed spaces": ("w a s d", show("w a s d")),
    "a series": ("A B C D E", spaced("ABCDE", 400)),
    "cells": ("M T W T F", spaced("MTWTF", 700)),
}


@pytest.mark.parametrize("kind", LETTER_SPACED)
def test_letter_spaced_words_are_whole_and_lone_letters_are_not_joined(kind, tmp_path):
    read, drawn = LETTER_SPACED[kind]
    text, markdown = both(tmp_path, drawn)
    assert text.split("\n")[0] == read
    assert read in " ".join(markdown.split())


@pytest.mark.parametrize("step", [40, -40])
@pytest.mark.parametrize("ticks", [["0", "1", "2", "3"], ["0", "5", "10", "15"]])
def test_the_ticks_of_an_axis_are_not_one_number(ticks, step, tmp_path):
    axis = "".join(show(tick, y=500 + step * n) for n, tick in enumerate(ticks))
    for read in both(tmp_path, axis + turned(show("Bergen", x=0, y=0), 1, 120, 300)):
        assert sorted(read.split()) == sorted([*ticks, "Bergen"])
