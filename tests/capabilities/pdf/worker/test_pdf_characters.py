"""No marker or glyph number is given as text, and what can't be read is flagged for OCR."""

from unicodedata import normalize

import pytest
from pdf_builder import DESCRIPTOR, Pdf, opened, show, text_of
from PIL import Image

SENTENCE = "Nine crates of lemons arrived today."
PROSE = [SENTENCE, "The harbour master signed for them at noon,", "and sent the rest to the store."]
PROSE += ["Two berths were rebuilt in the spring, and a third is planned."]
GREY = Image.new("L", (40, 50), 200)


@pytest.mark.parametrize("hyphen", ["-", "\xad", "\u2010"])
def test_a_line_end_hyphen_is_shown_with_its_break(hyphen, tmp_path):
    pdf = Pdf()
    pdf.mapped_font("M", {"-": hyphen})
    text = text_of(tmp_path, pdf.page(show("the har-", "bour in 1990-", "1995, and so-", font="M")))
    assert text.replace("\u2010", "-") == "the har-\nbour in 1990-\n1995, and so-"


def test_a_hyphen_that_is_drawn_stays_though_the_font_calls_it_soft(tmp_path):
    pdf = Pdf()
    pdf.mapped_font("M", {"-": "\xad"})
    assert text_of(tmp_path, pdf.page(show("2024-03-01: -5", font="M"))) == "2024-03-01: -5"


def test_a_soft_hyphen_that_takes_no_room_is_left_out(tmp_path):
    pdf = Pdf()
    widths = f"/FirstChar 97/LastChar 126/Widths[{'500 ' * 29} 0]"
    pdf.font("M", f"/Subtype/Type1/BaseFont/Helvetica{widths}{pdf.to_unicode({126: chr(0xAD)})}")
    assert text_of(tmp_path, pdf.page(show("har~bour", font="M"))) == "harbour"


@pytest.mark.parametrize(
    "meanings",
    [("\ufb01", "\ufb02", "\ufb03"), ("fi", "fl", "ffi"), ("\uf001", "\uf002", "f\uf001")],
    ids=["ligatures", "letters", "private"],
)
def test_ligatures_become_letters(meanings, tmp_path):
    pdf = Pdf()
    pdf.mapped_font("M", dict(zip("123", meanings, strict=True)))
    assert text_of(tmp_path, pdf.page(show("1rst 2oor o3ce", font="M"))) == "first floor office"


def test_ligatures_that_have_only_a_glyph_name(tmp_path):
    pdf = Pdf()
    pdf.font("M", "/Subtype/Type1/BaseFont/Times-Roman/Encoding<</Differences[2/fi/fl]>>")
    assert text_of(tmp_path, pdf.page(show("\2rst \3oor", font="M"))) == "first floor"


@pytest.mark.parametrize("first", [0x0B, 0x1B], ids=["OT1", "T1"])
def test_a_bitmap_font_of_tex_is_read_with_its_ligatures(first, tmp_path):
    pdf = Pdf()
    pdf.type3_font("T")
    line = "The sta{} {}rst saw the {}oor of the o{}ce and were ba{}ed"
    pdf.page(show(*PROSE, line.format(*map(chr, range(first, first + 5))), font="T"))
    spelled = line.format("ff", "fi", "fl", "ffi", "ffl")
    assert text_of(tmp_path, pdf) == "\n".join([*PROSE, spelled])


@pytest.mark.parametrize("outside", ["", show("gone", x=-200)], ids=["plain", "by letter"])
def test_characters_above_the_basic_plane(outside, tmp_path):
    pdf = Pdf()
    pdf.mapped_font("M", {"1": "𝔸", "2": "😀", "3": "𠮷", "4": "👩‍🚀"})
    pdf.page(show("1 is 22 or 3", "4 ends 1", font="M") + outside)
    with opened(tmp_path, pdf) as document:
        assert document.pageText(1).unwrap() == "𝔸 is 😀😀 or 𠮷\n👩‍🚀 ends 𝔸"
        assert document.pageMarkdown(1).unwrap().split() == document.pageText(1).unwrap().split()
        assert len(document.search("😀").unwrap().matches) == 2


def test_half_a_surrogate_pair_and_control_codes_leave_a_sign(tmp_path):
    pdf = Pdf()
    cmap = "begincmap 4 beginbfchar <31><d835> <32><0007> <33><0002> <34><fffe> endbfchar endcmap"
    pdf.font("M", f"/Subtype/Type1/BaseFont/Helvetica/ToUnicode {pdf.stream(cmap)}")
    text = text_of(tmp_path, pdf.page(show(f"a1b c2d e3f g4h {SENTENCE}", font="M")))
    assert text == f"a\ufffdb c\ufffdd e\ufffdf g\ufffdh {SENTENCE}"


def composite(pdf, entries=""):
    system = "/CIDSystemInfo<</Registry(Adobe)/Ordering(Identity)/Supplement 0>>"
    descendant = f"<</Type/Font/Subtype/CIDFontType2/BaseFont/AAAAAA+Sans{system}/DW 600"
    descendant += f"/CIDToGIDMap/Identity/FontDescriptor<<{DESCRIPTOR}/Flags 4>>>>"
    body = f"/Subtype/Type0/BaseFont/AAAAAA+Sans/Encoding/Identity-H/DescendantFonts[{descendant}]"
    pdf.font("U", body + entries)


def glyph_numbers(pdf, text):
    composite(pdf)
    return "".join(f"\0{chr(ord(letter) - 29)}" for letter in text)


def mapped_to(meaning):
    def write(pdf, text):
        codes = {ord(letter) - 29: meaning(ord(letter)) for letter in text}
        composite(pdf, pdf.to_unicode(codes, digits=4))
        return "".join(f"\0{chr(ord(letter) - 29)}" for letter in text)

    return write


def identity_map(pdf, text):
    composite(pdf, "/ToUnicode/Identity-H")
    return "".join(f"\0{chr(ord(letter) - 29)}" for letter in text)


def in_order_of_use(text, first):
    order = list(dict.fromkeys(text))
    return "".join(chr(first + order.index(letter)) for letter in text)


def type3(pdf, text):
    pdf.type3_font("U")
    return in_order_of_use(text, 1)


def symbolic(first):
    def write(pdf, text):
        widths = f"/FirstChar 0/LastChar 255/Widths[{'500 ' * 256}]"
        descriptor = f"/FontDescriptor<<{DESCRIPTOR}/Flags 4>>"
        pdf.font("U", f"/Subtype/TrueType/BaseFont/AAAAAA+Sans{widths}{descriptor}")
        return in_order_of_use(text, first)

    return write


UNMAPPED = {
    "Identity-H": glyph_numbers,
    "a map that is the identity": identity_map,
    "a map to private use": mapped_to(lambda code: chr(0xE000 + code)),
    "a map to U+FFFD": mapped_to(lambda _: "\ufffd"),
    "a map to U+0000": mapped_to(lambda _: "\0"),
    "Type 3": type3,
    "symbolic TrueType": symbolic(1),
    "symbolic TrueType with printable codes": symbolic(33),
}


@pytest.mark.parametrize("kind", UNMAPPED)
@pytest.mark.parametrize("prose", [[], PROSE * 3], ids=["alone", "among prose"])
def test_a_font_with_no_unicode_map_needs_ocr_and_gives_no_garbage(kind, prose, tmp_path):
    pdf = Pdf()
    codes = UNMAPPED[kind](pdf, SENTENCE)
    with opened(tmp_path, pdf.page(show(*prose) + show(codes, font="U", y=300))) as document:
        assert document.needsOcr(1)
        assert document.pageText(1).unwrap() == "\n".join(prose)
        assert document.pageMarkdown(1).unwrap().split() == " ".join(prose).split()
        assert document.search("lemons").unwrap().pagesNeedingOcr == [1]


def test_codes_that_pass_for_ascii_go_with_the_rest_of_their_font(tmp_path):
    pdf = Pdf()
    pdf.font("U", "/Subtype/Type1/BaseFont/Helvetica")  # PDFium knows its codes from 32 on
    codes = in_order_of_use(f"{SENTENCE} {SENTENCE} JUMPY FOX", 14)
    with opened(tmp_path, pdf.page(show(*PROSE) + show(codes, font="U", y=300))) as document:
        assert document.needsOcr(1)
        assert document.pageText(1).unwrap() == "\n".join(PROSE)


@pytest.mark.parametrize(("before", "is_needed"), [("x = ", False), ("caf", True)])
def test_many_lost_glyphs_need_ocr_in_words_but_not_in_formulas(before, is_needed, tmp_path):
    pdf = Pdf()
    pdf.type3_font("U")
    drawn = "".join(f"/F1 9 Tf ( {before}) Tj /U 9 Tf <{code:x}> Tj " for code in range(128, 142))
    with opened(tmp_path, pdf.page(show(*PROSE) + f"BT 72 300 Td {drawn} ET")) as document:
        assert document.needsOcr(1) is is_needed
        assert document.pageText(1).unwrap().count("\ufffd") == (0 if is_needed else 14)


def test_a_composite_font_with_a_map_is_read(tmp_path):
    pdf = Pdf()
    codes = mapped_to(chr)(pdf, SENTENCE)
    assert text_of(tmp_path, pdf.page(show(codes, font="U"))) == SENTENCE


def test_a_composite_font_whose_codes_are_unicode_is_read(tmp_path):
    pdf = Pdf()
    composite(pdf, "/ToUnicode/Identity-H")
    codes = SENTENCE.encode("utf-16-be").decode("latin-1")
    assert text_of(tmp_path, pdf.page(show(codes, font="U"))) == SENTENCE


def test_one_lost_symbol_is_marked_and_is_not_worth_ocr(tmp_path):
    pdf = Pdf()
    codes = glyph_numbers(pdf, "x")
    pdf.page(show(*PROSE) + show(codes, font="U", y=300))
    assert text_of(tmp_path, pdf) == "\n".join([*PROSE, "\ufffd"])


@pytest.mark.parametrize(
    ("meanings", "drawn", "read"),
    [
        ({1: "कि", 3: "ता", 4: "ब"}, "<0001000700030004>", "किताब"),
        ({1: "น", 3: "้ำ"}, "<000100090003000a>", "น้ำ"),
        ({1: "د", 3: "َّ", 4: "م"}, "<00010003> 600 <007e> 600 <0004>", "مَّد"),
        ({1: "क", 3: "त", 4: "ब"}, "<0001000700030004>", "क\ufffdतब"),
    ],
    ids=["Devanagari", "Thai", "Arabic", "a letter that is lost"],
)
def test_the_unmapped_glyphs_of_a_mapped_syllable_are_no_loss(meanings, drawn, read, tmp_path):
    pdf = Pdf()
    composite(pdf, pdf.to_unicode(meanings, digits=4))
    text = text_of(tmp_path, pdf.page(show(*PROSE) + f"BT /U 12 Tf 72 300 Td [{drawn}] TJ ET"))
    assert normalize("NFC", text.split("\n")[-1]) == normalize("NFC", read)


def strips(pdf):
    return "".join(pdf.image(GREY, 612, 99, y=99 * n) for n in range(8))


LETTER_SHAPE = "{} 500 m " + "{} 510 l " * 14 + "f "
PAGES = {
    "a scan": (True, lambda pdf: pdf.image(GREY, 612, 792)),
    "a scan in strips": (True, strips),
    "a scan in a form": (True, lambda pdf: pdf.drawing(pdf.form(pdf.image(GREY, 612, 792)))),
    "a stamped scan": (True, lambda pdf: pdf.image(GREY, 612, 792) + show("Scanned, page 3", y=9)),
    "a scan with margins and a footer": (
        True,
        lambda pdf: pdf.image(GREY, 468, 648, 72, 72) + show("Exhibit 3", y=30),
    ),
    "a scan with a long footer": (
        True,
        lambda pdf: pdf.image(GREY, 612, 792) + show(*PROSE, y=40, size=7),
    ),
    "letters as outlines": (
        True,
        lambda _: "".join(LETTER_SHAPE.format(*range(x, x + 15)) for x in range(9, 600, 15)),
    ),
    "a blank page": (False, lambda _: ""),
    "an empty frame": (False, lambda _: "9 9 500 700 re S"),
    "a title and a logo": (False, lambda pdf: pdf.image(GREY, 80, 80) + show("Annual report")),
    "prose on a background": (False, lambda pdf: pdf.image(GREY, 612, 792) + show(*PROSE)),
    "a scan with a text layer": (
        False,
        lambda pdf: pdf.image(GREY, 612, 792) + "3 Tr" + show(*PROSE),
    ),
    "a scan with a short text layer": (
        False,
        lambda pdf: pdf.image(GREY, 612, 792) + "3 Tr" + show(SENTENCE),
    ),
    "a large figure with a caption": (
        False,
        lambda pdf: pdf.image(GREY, 468, 560, 72, 160) + show("Figure 3: the pier", y=140),
    ),
    "dot leaders with no meaning": (False, lambda _: show(f"Cargo {'.' * 60} 3", font="D")),
    "numbers": (False, lambda _: show("1,204 6.5% (17)", "$81,000 #4 *")),
    "the standard symbols": (False, lambda _: show("abgdezhqiklmnx", font="S")),
}


@pytest.mark.parametrize("kind", PAGES)
def test_which_pages_need_ocr(kind, tmp_path):
    pdf = Pdf()
    pdf.font("S", "/Subtype/Type1/BaseFont/Symbol")
    pdf.mapped_font("D", {".": "\ufffd"})
    is_needed, draw = PAGES[kind]
    with opened(tmp_path, pdf.page(draw(pdf))) as document:
        assert document.needsOcr(1) is is_needed


@pytest.mark.parametrize(("height", "shown"), [(60, "نهر"), (600, "نه\ufffdر")])
def test_the_stroke_that_stretches_arabic_is_no_lost_symbol(height, shown, tmp_path):
    pdf = Pdf()
    pdf.mapped_font("A", {"n": "ن", "h": "ه", "r": "ر"})
    pdf.type3_font("U", height=height)
    drawn = "BT 72 600 Td /A 12 Tf (r) Tj /U 12 Tf <05> Tj /A 12 Tf (hn) Tj ET"
    assert text_of(tmp_path, pdf.page(show(*PROSE) + drawn)).split("\n")[-1] == shown
