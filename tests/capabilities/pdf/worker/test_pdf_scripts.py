"""Text that is not drawn in the order in which it is read, or a glyph to a letter."""

import pytest
from pdf_builder import Pdf, opened, show, string


class Page:
    """Draws any characters, each with one of Helvetica's glyphs of the same width."""

    def __init__(self):
        self.codes, self.drawn = {" ": " "}, ""

    def seen(self, text, **where):
        for letter in text:
            self.codes.setdefault(letter, chr(64 + len(self.codes)))
        self.drawn += show("".join(map(self.codes.get, text)), font="M", **where)
        return self

    def cluster(self, actual, *places):
        self.drawn += f"/Span <</ActualText {string(actual)}>> BDC"
        for x in places:
            self.seen("¤", x=x)
        self.drawn += "EMC "
        return self

    def read(self, folder):
        pdf = Pdf()
        meanings = pdf.to_unicode({ord(code): letter for letter, code in self.codes.items()})
        widths = f"/FirstChar 32/LastChar 126/Widths[{'600 ' * 95}]"
        pdf.font("M", f"/Subtype/Type1/BaseFont/Courier{widths}{meanings}")
        with opened(folder, pdf.page(self.drawn)) as document:
            return document.pageText(1).unwrap(), document.pageMarkdown(1).unwrap()


@pytest.mark.parametrize(
    ("parts", "read"),
    [
        (["הספינה יוצאת"[::-1]], "הספינה יוצאת"),
        ([".", " בבוקר"[::-1], "7:30", "יוצאת בשעה "[::-1]], "יוצאת בשעה 7:30 בבוקר."),
        ([" ומשם צפונה"[::-1], "Haifa Port", "אל נמל "[::-1]], "אל נמל Haifa Port ומשם צפונה"),
        (["(", "לפי הלוח"[::-1], ") ", "יוצאת"[::-1]], "יוצאת (לפי הלוח)"),
        (["The words ", "שלום עולם"[::-1], " greet you"], "The words שלום עולם greet you"),
        (["Title: ", "הספינה יוצאת בבוקר"[::-1], "."], "Title: הספינה יוצאת בבוקר."),
        (["\ufee1\ufefc\ufeb3"], "سلام"),
        ([" يوما"[::-1], "١٢", "بعد "[::-1]], "بعد ١٢ يوما"),
    ],
)
def test_right_to_left_text_comes_as_it_is_read(parts, read, tmp_path):
    assert Page().seen("".join(parts)).read(tmp_path) == (read, read)


def test_a_right_to_left_table_starts_at_the_right(tmp_path):
    page = Page()
    for r, row in enumerate([["מטען", "טונות"], ["חיטה", "81"], ["פחם", "12"], ["עץ", "23"]]):
        for c, text in enumerate(row):
            seen = text if text.isdigit() else text[::-1]
            page.seen(seen, x=500 - 100 * c - 7.2 * len(text), y=700 - 20 * r)
    assert page.read(tmp_path)[1].split("\n")[::2] == [
        "| מטען | טונות |",
        "| חיטה | 81 |",
        "| עץ | 23 |",
    ]


def test_vowel_marks_stay_on_their_letters(tmp_path):
    page = Page().seen("ם", x=100).cluster("לוֹ", 114.4, 107.2).cluster("שָׁ", 123, 121.6)
    assert page.read(tmp_path) == ("שָׁלוֹם",) * 2


def test_a_syllable_of_several_glyphs_makes_no_gap(tmp_path):
    page = Page().seen("ज", x=100).cluster("हा", 107.2, 114.4).seen("ज", x=121.6)
    page.cluster("से", 136, 143.2).seen("घर", x=157.6)
    assert page.read(tmp_path) == ("जहाज से घर",) * 2


def test_a_syllable_whose_mark_is_drawn_after_the_next_letter_comes_once(tmp_path):
    page = Page().seen("เ", x=100).cluster("รื", 107.2, 115).seen("อ", x=114.4)
    assert page.read(tmp_path) == ("เรือ",) * 2


def test_ideographs_get_no_spaces_from_gaps_or_line_ends(tmp_path):
    lines = "船は朝早く港を出て夕方には島に着き積み荷はレモンと", "木材です。"
    page = Page()
    for row, line in enumerate(lines):
        for n, letter in enumerate(line):
            page.seen(letter, x=72 + 10 * n, y=700 - 15 * row)
    assert page.read(tmp_path) == ("\n".join(lines), "".join(lines))


@pytest.mark.parametrize("other", ["", "שלום"], ids=["alone", "beside Hebrew"])
def test_vertical_writing_comes_a_column_to_a_line(other, tmp_path):
    columns = "船は朝早く港を出る。", "積み荷は木材です。"
    page = Page().seen(
        "A line of prose that runs across the page, from its left to its right side."
    )
    for column, line in enumerate(columns):
        for n, letter in enumerate(line):
            page.seen(letter, x=300 - 18 * column, y=600 - 12 * n)
    text, markdown = page.seen(other[::-1], y=300).read(tmp_path)
    assert text.split("\n")[1:3] == list(columns)
    assert "".join(columns) in markdown.replace("\n", "")
