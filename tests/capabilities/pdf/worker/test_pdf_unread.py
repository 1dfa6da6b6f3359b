"""A page says what of it was not read."""

import random

from pdf_builder import Pdf, opened, show, text_of
from PIL import Image, ImageDraw, ImageFilter, ImageFont

FONT = ImageFont.load_default(22)
TYPED = show("Expense claim", "The receipt is pasted below.")


def receipt():
    picture = Image.new("L", (600, 400), 235)
    for row in range(8):
        text = f"Day {row + 1}: one launch with its crew, 160 crowns"
        ImageDraw.Draw(picture).text((30, 30 + 42 * row), text, 20, FONT)
    return picture


def chart():
    picture = Image.new("L", (600, 400), 255)
    draw = ImageDraw.Draw(picture)
    for row in range(7):
        draw.text((10, 30 + 50 * row), f"Harbour number {row}", 0, FONT)
        draw.rectangle((220, 24 + 50 * row, 300 + 40 * row, 60 + 50 * row), 90)
    return picture


def photograph():
    noise = Image.frombytes("L", (150, 100), random.Random(1).randbytes(15000))
    return noise.resize((600, 400)).filter(ImageFilter.GaussianBlur(1))


def test_a_pasted_scan_needs_ocr_and_another_picture_does_not(tmp_path):
    pdf = Pdf()
    strips = [receipt().crop((0, 20 * n, 600, 20 * n + 20)) for n in range(20)]
    scans = [
        pdf.image(receipt(), 300, 200, 72, 400),
        pdf.image(receipt().rotate(1.5, Image.BICUBIC, fillcolor=235), 300, 200, 72, 400),
        pdf.image(receipt().rotate(90, expand=True), 200, 300, 72, 300),
        "".join(pdf.image(strip, 300, 10, 72, 590 - 10 * n) for n, strip in enumerate(strips)),
    ]
    others = [
        pdf.image(chart(), 300, 200, 72, 400),
        pdf.image(photograph(), 300, 200, 72, 400),
        pdf.image(receipt(), 60, 40, 72, 400),  # no larger than a logo
        pdf.image(receipt(), 300, 200, 72, 400) + f"3 Tr {show('Day 1: one launch', x=87, y=574)}",
    ]
    for picture in scans + others:
        pdf.page(TYPED + picture)
    with opened(tmp_path, pdf) as document:
        assert [document.needsOcr(page) for page in range(1, 9)] == [True] * 4 + [False] * 4
        assert document.pageText(1).unwrap() == "Expense claim\nThe receipt is pasted below."


def xfa(packet, entries="/NeedsRendering true"):
    pdf = Pdf()
    pdf.catalog = f"/AcroForm<</Fields[]/XFA {pdf.stream(packet)}>>{entries}"
    return pdf.page(show("Open this in another viewer."))


DATA = (
    "<xdp><xfa:datasets><xfa:data><f><ship>{}</ship><t>41</t></f></xfa:data></xfa:datasets></xdp>"
)


def test_an_xfa_placeholder_says_so_and_gives_its_values(tmp_path):
    with opened(tmp_path, xfa(DATA.format("Tern &amp; Gull"))) as document:
        for text in (document.pageText(1).unwrap(), document.pageMarkdown(1).unwrap()):
            assert "XFA form" in text
            assert "ship: Tern & Gull; t: 41" in text
        assert document.pageWords(1).unwrap()[-1].text == "viewer."


def test_a_static_xfa_form_is_an_ordinary_page(tmp_path):
    assert text_of(tmp_path, xfa(DATA.format("Tern"), "")) == "Open this in another viewer."


def test_the_entities_of_an_xfa_form_are_not_expanded(tmp_path):
    text = text_of(tmp_path, xfa('<!DOCTYPE x [<!ENTITY a "Tern">]>' + DATA.format("&a;")))
    assert text.endswith("No values were found.]")


def test_a_symbol_gives_its_meaning_or_a_sign(tmp_path):
    pdf = Pdf()
    pdf.font(
        "S", "/Subtype/Type1/BaseFont/Symbol" + pdf.to_unicode({0xB1: "\uf0b1", 0x6D: "\uf06d"})
    )
    pdf.mapped_font("M", {"#": "\x84", " ": "\x01"})
    content = show("5\xb12m", font="S") + show("# Yes", y=680, font="M")
    assert text_of(tmp_path, pdf.page(content)) == "5±2μ\n\ufffd Yes"


def test_a_text_layer_that_is_of_no_language_needs_ocr(tmp_path):
    letters, pdf = "abcdefghijklmnopqrstuvwxyz", Pdf()
    arabic = dict(zip(letters, "ابتثجحخدذرزسشصضطظعغفقكلمنه", strict=True))
    fonts = {
        "Dingbats": {letter: chr(0x2741 + n) for n, letter in enumerate(letters)},
        "Latin1": {letter: chr(0xDC + n) for n, letter in enumerate(letters)},
        "Stretched": arabic | {"_": "و"},
        "Arabic": arabic | {"_": "ـ"},
        "French": dict(zip("aeiouy", "àéîôùÿ", strict=True)),
    }
    for name, meanings in fonts.items():
        pdf.mapped_font(name, meanings)
        pdf.page(show(*["the quick brown f___ox jumps over the lazy dog"] * 6, font=name))
    with opened(tmp_path, pdf) as document:
        assert [document.needsOcr(page) for page in range(1, 6)] == [True] * 3 + [False] * 2
