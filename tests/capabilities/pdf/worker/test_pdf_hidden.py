"""Text that a page does not show leaves its text, and text that it shows never does."""

import pytest
from pdf_builder import Pdf, opened, show, turned
from PIL import Image, ImageDraw, ImageFont

SEEN = show("Plain sight", y=740)
WORDS = show("Other words")
WHITE = f" q 1 g {WORDS} Q "
BOX = " 60 690 200 26 re f "


def page_with_resources():
    pdf = Pdf()
    on, off = (pdf.add(f"<</Type/OCG/Name({name})>>") for name in ("On", "Off"))
    pdf.off = off
    pdf.catalog = f"/OCProperties<</OCGs[{on} {off}]/D<</OFF[{off}]>>>>"
    both = pdf.add(f"<</Type/OCMD/OCGs[{on} {off}]/P/AllOn>>")
    blue = "/Function<</FunctionType 2/Domain[0 1]/C0[0 0 0]/C1[0 0 .5]/N 1>>"
    pdf.resources = (
        f"/Properties<</On {on}/Off {off}>>"
        "/ExtGState<</Clear<</ca 0>>/Half<</ca .5>>/Marker<</BM/Multiply>>>>"
        f"/Shading<</Dark<</ShadingType 2/ColorSpace/DeviceRGB/Coords[0 0 612 0]{blue}>>>>"
    )
    pdf.both = both
    return pdf


def in_form(pdf, content, entries=""):
    return pdf.drawing(pdf.form(content, f"/BBox[0 0 612 792]{entries}"))


def flat(pdf, grey, height=40):
    return pdf.image(Image.new("L", (4, 4), grey), 200, height, 60, 680)


def writing(text, size=(400, 80)):
    picture = Image.new("L", size, 245)
    ImageDraw.Draw(picture).text((24, 18), text, font=ImageFont.load_default(24))
    return picture


HIDDEN = {
    "white on white": lambda pdf: WHITE,
    "all but white": lambda pdf: f"q .99 g {WORDS} Q",
    "black on black": lambda pdf: BOX + WORDS,
    "red on red": lambda pdf: f"q 1 0 0 rg {BOX} {WORDS} Q",
    "black on a black image": lambda pdf: flat(pdf, 0) + WORDS,
    "white on a box that is off": lambda pdf: f"/OC/Off BDC {BOX} EMC {WHITE}",
    "under a white box": lambda pdf: f"{WORDS} 1 g {BOX}",
    "under a black box": lambda pdf: WORDS + BOX,
    "under a thick line": lambda pdf: f"{WORDS} 20 w 60 704 m 260 704 l S",
    "under an image": lambda pdf: WORDS + flat(pdf, 200),
    "under a shading": lambda pdf: f"{WORDS} q 60 690 200 26 re W n /Dark sh Q",
    "under a form": lambda pdf: WORDS + in_form(pdf, BOX),
    "in a layer": lambda pdf: f"/OC/Off BDC {WORDS} EMC",
    "in a layer and a tag": lambda pdf: f"/OC/Off BDC /P<</MCID 0>>BDC {WORDS} EMC EMC",
    "in a form in a layer": lambda pdf: f"/OC/Off BDC {in_form(pdf, WORDS)} EMC",
    "in a form that is off": lambda pdf: in_form(pdf, WORDS, f"/OC {pdf.off}"),
    "in a form of two layers": lambda pdf: in_form(pdf, WORDS, f"/OC {pdf.both}"),
    "not painted": lambda pdf: f"q 3 Tr {WORDS} Q",
    "only a clip": lambda pdf: f"q 7 Tr {WORDS} Q",
    "not painted, on a blank image": lambda pdf: f"{flat(pdf, 240)} q 3 Tr {WORDS} Q",
    "transparent": lambda pdf: f"q /Clear gs {WORDS} Q",
    "microscopic": lambda pdf: show("Other words", size=0.5),
    "off the page": lambda pdf: show("Other words", x=700),
    "clipped": lambda pdf: f"q 0 0 9 9 re W n {WORDS} Q",
    "clipped by a triangle": lambda pdf: f"q 0 0 m 612 0 l 612 792 l W n {WORDS} Q",
}
SHOWN = {
    "white on black": lambda pdf: BOX + WHITE,
    "white on a dark image": lambda pdf: flat(pdf, 30) + WHITE,
    "white on a shading": lambda pdf: f"q 60 690 200 26 re W n /Dark sh Q {WHITE}",
    "white with an outline": lambda pdf: f"q 1 g 2 Tr {WORDS} Q",
    "pale": lambda pdf: f"q .93 g {WORDS} Q",
    "highlighted": lambda pdf: f"{WORDS} /Marker gs 1 1 0 rg {BOX}",
    "under a veil": lambda pdf: f"{WORDS} /Half gs 1 g {BOX}",
    "under a box that is clipped": lambda pdf: f"{WORDS} 0 0 9 9 re W n {BOX}",
    "under a box that is off": lambda pdf: f"{WORDS} /OC/Off BDC {BOX} EMC",
    "within a frame": lambda pdf: f"{WORDS} 50 680 220 46 re 60 690 200 26 re f*",
    "struck out": lambda pdf: f"{WORDS} 70 702 80 3 re f",
    "covered and drawn again": lambda pdf: f"{WORDS} q 1 g {BOX} Q {WORDS}",
    "drawn in two clips": lambda pdf: "".join(
        f"q {x} 690 40 30 re W n {WORDS} Q " for x in (70, 110)
    ),
    "in a layer that is on": lambda pdf: f"/OC/On BDC {WORDS} EMC",
    "filled through its own clip": lambda pdf: f"q 7 Tr {WORDS} /Dark sh Q",
    "small print": lambda pdf: show("Other words", size=2.5),
    "an OCR layer": lambda pdf: (
        pdf.image(writing("Other words"), 200, 40, 60, 680) + f"3 Tr {WORDS}"
    ),
    "an OCR layer beneath": lambda pdf: WORDS + pdf.image(writing("Other words"), 200, 40, 60, 680),
}


@pytest.mark.parametrize("quarters", [0, 1])
def test_what_is_hidden_and_what_is_shown(quarters, tmp_path):
    pdf = page_with_resources()
    for draw in (HIDDEN | SHOWN).values():
        content = SEEN + draw(pdf)
        entries = "/Rotate 90/MediaBox[-792 0 0 612]" if quarters else ""
        pdf.page(turned(content, 1, 0, 0) if quarters else content, entries)
    with opened(tmp_path, pdf) as document:
        for page, kind in enumerate(HIDDEN | SHOWN, 1):
            shown = ["Plain", "sight"] + ["Other", "words"] * (kind in SHOWN)
            assert document.pageText(page).unwrap().split() == shown, kind
            assert document.pageHiddenText(page).unwrap() == "Other words" * (kind in HIDDEN), kind
            assert [word.text for word in document.pageWords(page).unwrap()] == shown, kind
            assert ("Other" in document.pageMarkdown(page).unwrap()) == (kind in SHOWN), kind


def read(folder, pdf):
    with opened(folder, pdf) as document:
        return document.pageText(1).unwrap(), document.pageHiddenText(1).unwrap()


def test_an_opaque_annotation_covers_text_and_a_highlight_does_not(tmp_path):
    cover = "<</Subtype/Square/Rect[60 690 260 716]/IC[1 1 1]/C[1 1 1]>>"
    marker = "<</Subtype/Highlight/Rect[60 735 260 755]/C[1 1 0]>>"
    pdf = Pdf().page(SEEN + WORDS, f"/Annots[{cover}{marker}]")
    assert read(tmp_path, pdf) == ("Plain sight", "Other words")


@pytest.mark.parametrize("under", [False, True])
def test_the_text_layer_of_a_whole_scan_stays(under, tmp_path):
    pdf = Pdf()
    scan = pdf.image(Image.new("L", (8, 8), 250), 612, 792)
    pdf.page(WORDS + scan if under else f"{scan} 3 Tr {WORDS}")
    assert read(tmp_path, pdf) == ("Other words", "")


@pytest.mark.parametrize("is_written", [False, True])
def test_invisible_text_beside_typed_text_needs_writing_in_its_place(is_written, tmp_path):
    pdf, sheet = Pdf(), Image.new("L", (1224, 1584), 245)
    sheet.paste(writing("Other words"), (120, 140 if is_written else 20))
    pdf.page(f"{pdf.image(sheet, 612, 792)} {show('1', y=40)} 3 Tr {WORDS}")
    text, hidden = read(tmp_path, pdf)
    assert ("Other words" in text, "Other words" in hidden) == (is_written, not is_written)


def courier():
    """At 10 points, its letters are 6 points apart."""
    pdf = Pdf()
    pdf.font("F1C", "/Subtype/Type1/BaseFont/Courier")
    return pdf


def typed(text, column=0, y=700):
    return show(text, x=72 + 6 * column, y=y, font="F1C", size=10)


@pytest.mark.parametrize(
    ("line", "expected"),
    [("Pay 940.00 now", "Pay 715.00 now\nThanks"), ("Pay 940.00", "Pay 715.00\nThanks")],
)
@pytest.mark.parametrize("at_once", [False, True])
def test_a_replaced_amount_stands_in_the_place_of_the_old(line, expected, at_once, tmp_path):
    patch, rest = f"q 1 g 95 696 38 14 re f Q {typed('715.00', 4)}", typed("Thanks", y=680)
    pdf = courier().page(typed(line) + (patch + rest if at_once else rest + patch))
    assert read(tmp_path, pdf) == (expected, "940.00")


LONG = "Hulls 11, 12, 1456, 17, 21"
CUT = {
    "by a clip": f"q 70 690 98 24 re W n {typed(LONG)} Q {typed('2750', 22)}",
    "by a fill": f"{typed(LONG)} q .9 g 168 690 90 24 re f Q {typed('2750', 22)}",
    "letter by letter": "q 70 690 98 24 re W n "
    + "".join(typed(letter, n) for n, letter in enumerate(LONG))
    + f" Q {typed('2750', 22)}",
}


@pytest.mark.parametrize("kind", CUT)
def test_text_that_is_cut_at_a_cell_never_joins_the_next_amount(kind, tmp_path):
    with opened(tmp_path, courier().page(CUT[kind])) as document:
        *memo, amount = document.pageWords(1).unwrap()
        assert (amount.text, round(amount.box[0])) == ("2750", 204)
        assert memo[-1].box[2] < 169
        sign = "" if kind == "letter by letter" else "…"
        assert document.pageText(1).unwrap() == f"Hulls 11, 12, 14{sign} 2750"
        assert document.pageHiddenText(1).unwrap() == "56, 17, 21"


TOUCHING = {
    "a clip": f"q 70 690 48 24 re W n {typed('Hulls 12')} Q {typed('2750', 8)}",
    "a rule": f"120.2 690 .4 24 re f {typed('Hulls 12')} {typed('2750', 8.15)}",
    "an overlap": typed("Hulls 12") + typed("2750", 7.4),
}


@pytest.mark.parametrize("kind", TOUCHING)
def test_cells_that_touch_are_two_words(kind, tmp_path):
    with opened(tmp_path, courier().page(TOUCHING[kind])) as document:
        assert document.pageText(1).unwrap() == "Hulls 12 2750"
        assert [word.text for word in document.pageWords(1).unwrap()] == ["Hulls", "12", "2750"]
        assert document.pageMarkdown(1).unwrap() == "Hulls 12 2750"


def test_a_number_stays_whole_across_a_grid_line_and_under_a_rule(tmp_path):
    digits = "".join(typed(letter, n) for n, letter in enumerate("12,750"))
    pdf = courier().page(f"95.8 690 .4 24 re f {digits} 85 696 4 7 re f")
    assert read(tmp_path, pdf) == ("12,750", "")
