"""What a page says by where it draws: scripts, slants, initials, accents, tick boxes and stamps."""

import math

import pytest
from pdf_builder import Pdf, opened, show
from PIL import Image

UP, DOWN = 3.6, -2


def courier():
    pdf = Pdf()
    slash = pdf.to_unicode({ord("|"): "⁄"})
    pdf.font("C", "/Subtype/Type1/BaseFont/Courier/Encoding/WinAnsiEncoding" + slash)
    return pdf


def line(*runs):
    """A run is text, or a smaller text and its rise. Courier is 0.6 ems wide."""
    content, x = "", 72.0
    for run in runs:
        text, rise, size = (run, 0, 10) if isinstance(run, str) else (*run, 7)[:3]
        content += show(text, x=x, y=700 + rise, font="C", size=size)
        x += 0.6 * size * len(text)
    return content


def read_all(folder, pdf, contents):
    for content in contents:
        pdf.page(content)
    with opened(folder, pdf) as document:
        for page in range(1, len(contents) + 1):
            words = [word.text for word in document.pageWords(page).unwrap()]
            yield document.pageText(page).unwrap(), words, document.pageMarkdown(page).unwrap()


SCRIPTS = {
    "4 x 10⁶ litres": line("4 x 10", ("6", UP), " litres"),
    "10⁻³.": line("10", ("-3", UP), "."),
    "250¹,² paid": line("250", ("1,2", UP), " paid"),
    "250⁽³⁾": line("250", ("(3)", UP)),
    "250¹²": line("250", ("1", UP), ("2", UP)),
    "250⁴": line("250", ("4", UP, 10)),
    "75^a and": line("75", ("a", UP), " and"),
    "10^{1.5}": line("10", ("1.5", UP)),
    "2^{n+1}": line("2", ("n+1", UP)),
    "$19⁹⁹": line("$19", ("99", UP)),
    "ships⁷ came": line("ships", ("7", UP), " came"),
    "¹2019 figures": line(("1", UP), "2019 figures"),
    "101₂": line("101", ("2", DOWN)),
    "H2O": line("H", ("2", DOWN), "O"),
    "21st day": line("21", ("st", UP), " day"),
    "9* Acme® 5[12]": line("9", ("*", UP), " Acme", ("®", UP), " 5", ("[12]", UP)),
    "LATEX": line("L", ("A", 2), "T", ("E", DOWN, 10), "X"),
    "3 1/2 cups": line("3", ("1", 4))
    + "78 702.3 4.2 .4 re f"
    + show("2", x=78, y=696.5, font="C", size=7)
    + show(" cups", x=82.2, font="C", size=10),
    "3¹/₂": line("3", ("1", UP), "/", ("2", DOWN)),
    "3 1⁄4 inch": line("3", ("1", UP), "|", ("4", 0), " inch"),
    "1250 small": line("12", ("50", 0), " small"),
    "1250 uneven": line("12", ("50", 0.4, 10), " uneven"),
}


def test_raised_and_lowered_text_never_changes_a_number(tmp_path):
    read = read_all(tmp_path, courier(), SCRIPTS.values())
    for expected, (text, words, markdown) in zip(SCRIPTS, read, strict=True):
        assert (text, words) == (expected, expected.split())
        assert markdown.replace("\\", "").strip("`\n") == expected


def fraction(over, under, x, y=700, size=7, has_bar=True):
    """As TeX draws it, beside 10-point text on the baseline `y`."""
    width = 0.6 * size * max(len(over), len(under))
    parts = [
        show(text, x=x + width / 2 - 0.3 * size * len(text), y=y + rise * size, font="C", size=size)
        for text, rise in ((over, 0.6), (under, -0.6))
    ]
    return (f" {x} {y + 2.3} {width} .4 re f " * has_bar).join(parts)


def typed(text, x, y=700):
    return show(text, x=x, y=y, font="C", size=10)


@pytest.mark.parametrize("size", [7, 10])
def test_a_fraction_is_one_word_of_its_line(size, tmp_path):
    def between(before, over, under, after):
        x = 73 + 6 * len(before)
        end = x + 0.6 * size * max(len(over), len(under)) + 1
        return typed(before, 72) + fraction(over, under, x, size=size) + typed(after, end)

    expected = {
        "a chance of 1/36, or less": between("a chance of ", "1", "36", ", or less"),
        "then -1/16 of it": between("then -", "1", "16", " of it"),
        "add 12 3/4 5 times": between("add 12", "3", "4", "5 times"),
        "3/8 of all": between("", "3", "8", " of all"),
        "so (a + b)/2 holds": between("so ", "a + b", "2", " holds"),
    }
    read = read_all(tmp_path, courier(), expected.values())
    for wanted, (text, words, markdown) in zip(expected, read, strict=True):
        assert (text, words, markdown.strip("`\n")) == (wanted, wanted.split(), wanted)


def test_fractions_keep_to_their_rows_and_a_sum_is_no_fraction(tmp_path):
    rows = [["North", "1/9", "4/9"], ["East", "1/36", "9/16"], ["South", "4/9", "3/128"]]
    table = typed("Node", 72, 724) + typed("Left", 165, 724) + typed("Right", 262, 724)
    for number, (label, *cells) in enumerate(rows):
        table += typed(label, 72, y := 700 - 24 * number)
        table += "".join(fraction(*c.split("/"), 172 + 100 * n, y) for n, c in enumerate(cells))
    column_sum = typed("Dues", 72, 706) + fraction("34", "46", 172, size=10)
    pdf = courier().page(table).page(column_sum + typed("Total", 72, 694))
    with opened(tmp_path, pdf) as document:
        assert document.pageTables(1).unwrap()[0].rows[1:] == rows
        assert "/" not in document.pageText(2).unwrap()


def slanted(content, degrees, x, y=400):
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return f" q {cos:f} {sin:f} {-sin:f} {cos:f} {x} {y} cm {content} Q "


@pytest.mark.parametrize("by_letter", [False, True])
def test_headers_at_any_angle_are_whole_words_in_their_boxes(by_letter, tmp_path):
    def header(text):
        pieces = enumerate(text) if by_letter else [(0, text)]
        return "".join(show(t, x=6 * n, y=0, font="C", size=10) for n, t in pieces if t != " ")

    prose = show(*["The ships came into the harbour one by one."] * 4)
    pdf, angles = courier(), (10, 45, 60, 80, 90, 135, 315)
    for angle in angles:
        pdf.page(
            prose + slanted(header("Net weight"), angle, 200) + slanted(header("Beam"), angle, 290)
        )
    with opened(tmp_path, pdf) as document:
        for page, angle in enumerate(angles, 1):
            assert document.pageText(page).unwrap().split()[-3:] == ["Net", "weight", "Beam"], angle
            left, top, right, bottom = document.pageWords(page).unwrap()[-1].box
            x, y = 12 * math.cos(math.radians(angle)), 12 * math.sin(math.radians(angle))
            assert math.dist(((left + right) / 2, (top + bottom) / 2), (290 + x, 392 - y)) < 4
            assert 24 < math.dist((left, top), (right, bottom)) < 38


@pytest.mark.parametrize("angle", [45, 90])
def test_an_exponent_in_a_turned_label(angle, tmp_path):
    label = slanted(f"1 0 0 1 -72 -700 cm {line('x 10', ('6', UP), ' t')}", angle, 99)
    prose = show(*["The ships came into the harbour one by one."] * 4)
    ((text, words, _),) = read_all(tmp_path, courier(), [prose + label])
    assert text.endswith("\nx 10⁶ t")
    assert words[-3:] == ["x", "10⁶", "t"]


def test_a_watermark_joins_no_word_beneath_it(tmp_path):
    content = show("17", x=186, y=400) + slanted(show("DRAFT", x=0, y=0, size=40), 30, 199)
    ((text, words, _),) = read_all(tmp_path, Pdf(), [content])
    assert text.split() == words == ["17", "DRAFT"]


def test_a_drop_cap_starts_its_word(tmp_path):
    def paragraph(initial, first, is_drawn_last=False):
        cap = show(initial, x=72, y=671, size=50)
        rest = show(first, "storm, and the crews", "mended each boat", x=115)
        rest += show("in the long shed by the quay.", y=656.8)
        return rest + cap if is_drawn_last else cap + rest

    expected = {
        "Most came before the": paragraph("M", "ost came before the"),
        "After came before the": paragraph("A", "fter came before the", is_drawn_last=True),
        "A boat came before the": paragraph("A", "boat came before the"),
    }
    *read, index = read_all(tmp_path, Pdf(), [*expected.values(), paragraph("A", "Anchor")])
    for start, (text, words, markdown) in zip(expected, read, strict=True):
        assert text.startswith(f"{start}\nstorm")
        assert words == markdown.split() == text.split()
    assert index[1][:2] == ["A", "Anchor"]


@pytest.mark.parametrize(("angle", "lines"), [(30, ["net 1,833", "net 2,044"]), (0, ["1,833"] * 2)])
def test_a_large_letter_of_a_watermark_is_no_drop_cap(angle, lines, tmp_path):
    letter = slanted(show("T", x=0, y=0, size=50), angle, 100, 671)
    rest = show(*lines, "and more", x=132) + show("The ships came in.", y=500)
    ((text, words, _),) = read_all(tmp_path, Pdf(), [letter + rest])
    assert "T" in words
    assert "T" in text.split()


def test_an_accent_finds_its_letter_wherever_it_is_drawn(tmp_path):
    def accent(sign, column, rise):
        return show(sign, x=72 + 6 * column, y=700 + rise, font="C", size=10)

    below = show("Next line", y=688, font="C", size=10)
    expected = {
        "The École is open\nNext line": line("The Ecole is open") + accent("´", 4, 2.5) + below,
        "für x̄": line("fur x") + accent("¨", 1, 0) + accent("¯", 4, 0),
        "ça `a` ´": line("ca `a` ´") + accent("¸", 0, 0),
    }
    read = read_all(tmp_path, courier(), expected.values())
    assert [text for text, _, _ in read] == list(expected)


def box(x, y=699):
    return f" {x} {y} 9 9 re S "


def choice(mark, frame=box):
    return frame(100) + show("Yes", x=113, size=10) + frame(150) + mark + show("No", x=163, size=10)


def four_lines(x):
    sides = [(x, 699, 9, 0.5), (x, 707.5, 9, 0.5), (x, 699, 0.5, 9), (x + 8.5, 699, 0.5, 9)]
    return "".join(f" {a} {b} {c} {d} re f " for a, b, c, d in sides)


TICKED = [
    choice("150 699 m 159 708 l S 150 708 m 159 699 l S"),
    choice("152 703 m 154 700.5 l 161 710 l S"),
    choice("150 699 9 9 re f"),
    choice("152 701 5 5 re f"),
    choice(show("X", x=151.8, y=700.6, size=8)),
    choice("q 0 .4 1 rg 150 699 9 9 re f 1 G 152 703 m 154 701 l 157 706 l S Q"),
    choice("152 703 m 154 700.5 l 158 707 l S", four_lines),
]
NO_TICK_BOXES = [
    choice("q 1 0 0 rg 150 699 9 9 re f Q"),  # a legend
    choice("", lambda x: f" {x} 699 7 7 re f "),  # square bullets
    choice("", lambda x: f" {x} 702 3.5 3.5 re S "),
    choice("", lambda x: "".join(box(x, 690 + 9 * n) for n in range(3))),  # cells
    choice("", lambda x: f"{box(x)} {x - 6} 703.5 m {x + 13} 703.5 l S"),  # a curve's key
    choice("", lambda x: f"q 1 G {box(x)} Q"),
]


def test_drawn_tick_boxes(tmp_path):
    read = list(read_all(tmp_path, Pdf(), TICKED + NO_TICK_BOXES))
    texts = [text for text, _, _ in read]
    assert texts == ["☐ Yes ☒ No"] * len(TICKED) + ["Yes No"] * len(NO_TICK_BOXES)
    assert read[0][1] == ["☐", "Yes", "☒", "No"]
    assert [c for c in read[0][2] if c in "☐☒YN"] == ["☐", "Y", "☒", "N"]


def test_a_stamp_is_read_if_it_is_shown(tmp_path):
    pdf = Pdf()

    def stamp(content, entries="", y=500):
        look = f"/AP<</N {pdf.form(content, '/BBox[0 0 120 40]')}>>" if content else ""
        return f"<</Subtype/Stamp/Rect[72 {y} 192 {y + 40}]{look}{entries}>>"

    paid = show("PAID", "3 May", x=5, y=22) + f"1 g {show('Obey', x=60, y=22)}"
    stamps = {
        "\nPAID\n3 May": stamp(paid),
        "\nVOID": stamp(show("VOID", x=5, y=9), y=690),
        "\nSEEN": stamp(
            pdf.image(Image.new("L", (2, 2)), 120, 40) + "1 g" + show("SEEN", x=5, y=9)
        ),
        "\nNOT APPROVED": stamp("", "/Name/NotApproved"),
        "": stamp(paid, "/F 2") + stamp("0 0 m 9 9 l S", "/Name/Draft"),
    }
    for annotations in stamps.values():
        pdf.page(show("Invoice for rope"), f"/Annots[{annotations}]")
    with opened(tmp_path, pdf) as document:
        picture = document.pagePng(1, 0.5)
        for page, added in enumerate(stamps, 1):
            expected = f"Invoice for rope{added}"
            assert document.pageText(page).unwrap() == expected
            assert document.pageMarkdown(page).unwrap().replace("#", "").split() == expected.split()
        assert document.pagePng(1, 0.5) == picture
