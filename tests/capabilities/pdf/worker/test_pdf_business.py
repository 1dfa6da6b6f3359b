"""Financial statements, invoices and bank statements, drawn as their writers draw them."""

import itertools

import pytest
from pdf_builder import opened, show
from pdf_pages import MORE, PROSE, blocks_of, document
from pdf_tables import body, centred, ending, put, rules, walls

from capsand.capabilities.pdf.worker.layout.model import Box, Marks, Rules
from capsand.capabilities.pdf.worker.layout.tables.ruling import Ruling

YEARS = "(in millions)|2031|2030|2029"
ROWS = ["Dues|214|187|166", "Pilots|5,310|4,925|4,108"]
ITEMS = ["Rope|4|18.50|74.00", "Marine paint|12|41.00|492.00", "Delivery|1|25.00|25.00"]
HEADINGS = ("Description", "Qty", "Price", "Amount")
ADDRESS = "Harbour Supplies\n14 Quay Street\nLeeds LS1 4AB\nUnited Kingdom"


@pytest.fixture
def tables(tmp_path):
    """Give each table as its number of header rows, and then its rows."""

    def read(*drawn):
        with opened(tmp_path, document().page("".join(drawn))) as pdf:
            return [[t.headerRows, *map("|".join, t.rows)] for t in pdf.pageTables(1).unwrap()]

    return read


@pytest.fixture
def blocks(tmp_path):
    return lambda *drawn, **options: blocks_of(tmp_path, *drawn, **options)


def fill(left, right, bottom, height=16, grey=0.85):
    return f" q {grey} g {left} {bottom} {right - left} {height} re f Q "


def bold(text, x, y):
    return show(text, x=x, y=y, size=10, font="B")


def bold_header(y, lefts=(72, 283, 355, 422)):
    return "".join(bold(text, x, y) for text, x in zip(HEADINGS, lefts, strict=True))


def test_a_narrow_cell_of_a_stripe_is_no_wall(tables):
    edges = [68, 301, 302.5, 381, 382.5, 461, 462.5]
    stripes = (
        fill(a, b, y, grey=grey)
        for y, grey in ((580, 0.85), (564, 1))
        for a, b in itertools.pairwise(edges)
    )
    drawn = (*stripes, body([YEARS, *ROWS]), rules(596, right=462.5))
    assert tables(*drawn) == [[1, YEARS, *ROWS]]


@pytest.mark.parametrize("beneath", [[], [(Box(230, 0, 385, 16), "dark")]])
def test_a_header_that_is_shaded_cell_by_cell_has_walls_only_at_its_sides(beneath):
    cells = [(68, 0, 230, 32), (230, 0, 385, 16), (230, 16, 305, 32), (305, 16, 385, 32)]
    shades = [*beneath, *((Box(*cell), "pale") for cell in [*cells, (385, 0, 464, 32)])]
    ruling = Ruling.of(Marks(Rules([], []), [], [], shades), [], [], has_code=False)
    assert ruling.down == [(68, 0, 32), (464, 0, 32)]


def test_a_footnote_s_mark_stays_with_its_amount_and_joins_no_rows(tables):
    signs = "".join(put("$", x, 584) for x in (250, 330, 410))
    mark, lines = put("(b)", 386, 588, size=6), rules(596, 564, 548)
    ((_, *got),) = tables(body([YEARS, *ROWS, "Total|5,524|5,112|4,274"]), signs, mark, lines)
    assert got[1:3] == ["Dues|$ 214|$ 187 (b)|$ 166", ROWS[1]]


def test_a_rule_at_the_page_s_foot_neither_cuts_off_the_header_nor_adds_to_a_cell(tables):
    note = "The notes that follow on the next pages are a part of this statement."
    drawn = body([YEARS, *ROWS]), rules(596, 580, 564, 520)
    assert tables(*drawn, put(note, 72, 540)) == [[1, YEARS, *ROWS]]
    drawn = body([YEARS, *ROWS]), rules(596, 580, 520)
    assert tables(*drawn, centred("See the notes", 280, 548)) == [[1, YEARS, *ROWS]]


def test_a_sentence_between_two_tables_parts_them(tables):
    second = ["Years|||Amount", "2032|||2,445", "2033|||2,311"]
    sentence = put("The cost of each year was as follows:", 72, 542)
    got = tables(body([YEARS, *ROWS]), sentence, body(second, y=524), rules(596, 564, 520, 488))
    assert got == [[1, YEARS, *ROWS], [1, *(line.replace("|||", "|") for line in second)]]


def test_a_note_on_units_is_not_part_of_one_year_s_heading(tables):
    lines = ["Item|2031|2030|2029", *ROWS]
    assert tables(ending("(dollars in millions)", 460, 614), body(lines), rules(596)) == [
        [2, "Item|(dollars in millions)||", "|2031|2030|2029", *ROWS]
    ]


def test_a_heading_over_a_table_at_the_top_of_a_page_is_no_running_head(blocks):
    heading = put("Measured by the board", 320, 745, size=8) + rules(741, left=260)
    drawn = heading, body([YEARS, *ROWS], y=722), rules(718), show(*PROSE, y=600)
    assert "| Measured by the board |" in blocks(*drawn, margins=False)[0]


def test_typewritten_tables_with_leaders_and_typed_rules(tables):
    def panel(y, *headings):
        lines = ["Share" + " " * 11 + "".join(f"{text:>7}" for text in headings), "-" * 37]
        lines += (f"0.{n}5 {'.' * 11}" + "".join(f"{n}{c}0".rjust(7) for c in "123") for n in "987")
        return show(*lines, y=y, font="C", size=10)

    rows = [f"0.{n}5|{n}10|{n}20|{n}30" for n in "987"]
    assert tables(panel(600, "1.0", "1.1", "1.2"), panel(525, "1.3", "1.4", "1.5")) == [
        [1, "Share|1.0|1.1|1.2", *rows],
        [1, "Share|1.3|1.4|1.5", *rows],
    ]


def test_an_amount_after_a_tab_does_not_run_into_the_next_line(blocks):
    lines = ["SERVICE FEE          349.90-", "03/09 CARD PAYMENT   364.90-"]
    assert blocks(show(*lines, y=600, font="C", size=10)) == [" ".join(n.split()) for n in lines]


def test_blank_lines_part_the_rows_of_one_ruled_cell(tables):
    columns = [
        ["Fixed:", "", "Large", "", "", "Small"],
        [
            "",
            "",
            "Ten tons a year or more of",
            "any one gas",
            "",
            "Less than ten tons a year of",
            "all",
        ],
    ]
    drawn = [
        put(text, x, 580 - 12 * n)
        for column, x in zip(columns, (78, 208), strict=True)
        for n, text in enumerate(column)
    ]
    frame = rules(612, 594, 500, right=400) + walls(68, 200, 400, top=612, bottom=500)
    header = put("Source", 78, 600) + put("Meaning", 208, 600)
    assert tables(fill(74, 194, 517, 75), frame, header, *drawn) == [
        [
            1,
            "Source|Meaning",
            "Fixed:|",
            "Large|Ten tons a year or more of any one gas",
            "Small|Less than ten tons a year of all",
        ]
    ]


@pytest.mark.parametrize("frame", ["", rules(596), fill(68, 464, 595), rules(596, 580, 564)])
@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("lefts", [(72, 283, 355, 422), (72, 235, 310, 390)])
def test_headings_stand_over_their_own_amounts(lefts, count, frame, tables):
    got = tables(frame, bold_header(600, lefts), body(ITEMS[:count], y=584))
    assert got == [[1, "|".join(HEADINGS), *ITEMS[:count]]]


@pytest.mark.parametrize("frame", [rules(596), rules(596, 580, 564)])
def test_payments_do_not_move_under_a_heading_that_has_no_amounts(frame, tables):
    lefts = {"Details": 72, "Paid out": 200, "Paid in": 310, "Balance": 390}
    lines = ["Grocer|54.20||1,149.90", "Water board|31.00||1,118.90"]
    header = (bold(text, x, 600) for text, x in lefts.items())
    assert tables(frame, *header, body(lines, y=584)) == [[1, "|".join(lefts), *lines]]


@pytest.mark.parametrize("frame", ["", rules(596), fill(68, 464, 595)])
def test_addresses_do_not_join_the_header_of_the_items(frame, tables, blocks):
    addresses = put(ADDRESS, 72, 656) + put("North Depot\nCanal Road\nYork YO1 9QL", 250, 656)
    drawn = frame, addresses, bold_header(600), body(ITEMS, y=584)
    assert tables(*drawn) == [[1, "|".join(HEADINGS), *ITEMS]]
    assert " ".join(blocks(*drawn)).startswith(" ".join([*ADDRESS.split(), "North Depot"]))


@pytest.mark.parametrize("is_ruled", [False, True])
@pytest.mark.parametrize("title", ["", "Next part"])
def test_the_sections_of_a_bank_statement_keep_their_own_columns(title, is_ruled, tables):
    sections = {
        (130, 240, 350, 460): ["|Opening|Paid in|Paid out|Closing", "|410.10|120.00|240.15|289.95"],
        (200, 460): ["Date|Details|Amount", "03/02|Wages|100.00", "03/12|Cash|20.00"],
        (180, 270, 360, 460): ["Check|Date|Sum|Date|Sum", *["1041|03/02|25.00|03/15|31.40"] * 3],
        (150, 300, 380, 460): ["Date|Details|Out|In|Left", *["03/04|Fee|15.00||395.10"] * 2],
    }
    drawn, y = [], 700
    for ends, lines in sections.items():
        drawn += put(title, 72, y + 14), body(lines, y, 14, ends), rules(y - 4) * is_ruled
        y -= 14 * (len(lines) + 1 + bool(title))
    assert tables(*drawn) == [[1, *(n.lstrip("|") for n in lines)] for lines in sections.values()]


def test_addresses_between_two_tables_do_not_interleave(tables):
    facts = ["Number|Issued|Due|Total", "INV-42|03/04/2031|03/05/2031|591.00"]
    pairs = ["Bill to|Ship to", "Orwell Ltd|North Depot", "High Street|Canal Road", "York|Hull"]
    addresses = (
        put(text, x, 670 - 13 * n)
        for x, side in zip((72, 250), zip(*(p.split("|") for p in pairs), strict=True), strict=True)
        for n, text in enumerate(side)
    )
    got = tables(body(facts, y=716), *addresses, bold_header(600), body(ITEMS, y=584))
    assert got == [[1, *facts], [1, *pairs], [1, "|".join(HEADINGS), *ITEMS]]


def labelled(lines, top, step):
    return [
        put(label, 330, top - step * n) + ending(amount, 460, top - step * n)
        for n, (label, amount) in enumerate(line.split("|") for line in lines)
    ]


@pytest.mark.parametrize(("top", "step"), [(698, 16), (700, 12), (700, 18), (688, 18)])
def test_a_summary_beside_an_address_is_a_table_of_its_own(top, step, tables):
    lines = ["Opening balance|1,204.10", "Money in|2,400.42", "Money out|645.20", "Left|2,959.32"]
    assert tables(put(ADDRESS, 72, 700), *labelled(lines, top, step)) == [[0, *lines]]


@pytest.mark.parametrize("frame", ["", rules(596), rules(596, 580, 564, 548)])
@pytest.mark.parametrize("top", [532, 535, 516])
def test_a_summary_of_tax_and_the_totals_beside_it_do_not_join_the_items(top, frame, tables):
    tax = ["Rate|Net|VAT", "20%|566.00|113.20", "5%|25.00|1.25"]
    totals = ["Subtotal|591.00", "VAT|114.45", "Total|705.45"]
    left = (body([line], 532 - 16 * n, ends=(170, 240)) for n, line in enumerate(tax))
    by_line = itertools.chain(*zip(left, labelled(totals, top, 16), strict=True))
    items, *others = tables(frame, bold_header(600), body(ITEMS, y=584), *by_line)
    assert (items, sorted(others)) == ([1, "|".join(HEADINGS), *ITEMS], [[0, *totals], [1, *tax]])


@pytest.mark.parametrize("step", [12, 17])
@pytest.mark.parametrize("label", ["Purchases|||", "Card ending 4421|||", "Cardholder|J Orwell||"])
@pytest.mark.parametrize("date", ["03/02", "2 March 2031"])
def test_a_section_s_label_in_a_card_statement_is_a_row(date, label, step, tables):
    rows = [f"{date}|{date}|Grocer and sons|54.20", f"{date}|{date}|Water board|31.00"]
    lines = ["Date|Posted|Details|Amount", *rows, label, *rows, label, *rows]
    drawn = (
        put(text, x, 600 - step * n)
        for n, line in enumerate(lines)
        for text, x in zip(line.split("|"), (72, 160, 250, 420), strict=True)
    )
    assert tables(*drawn) == [[1, *lines]]


@pytest.mark.parametrize("frame", ["", rules(596), rules(596, 580, 564)])
def test_a_heading_well_above_the_years_is_part_of_their_header(frame, tables):
    got = tables(frame, centred("Year ended June 30,", 370, 636), body([YEARS, *ROWS]))
    assert got == [[2, "(in millions)|Year ended June 30,||", "|2031|2030|2029", *ROWS]]


def test_stacked_labels_and_values_stay_apart(blocks):
    pairs = {"Invoice number": "INV-2041", "Invoice date": "4 March 2031", "Order": "88120"}
    stacked = (
        bold(label, 350, 700 - 24 * n) + put(value, 350, 688 - 24 * n)
        for n, (label, value) in enumerate(pairs.items())
    )
    got = [block.lstrip("# ") for block in blocks(put(ADDRESS, 72, 700), *stacked)]
    assert got[-6:] == [*itertools.chain(*pairs.items())]
    fields = ["Number: 2041", "Date: 04/03/2031", "Terms: Net 30"]
    assert blocks(put(ADDRESS, 72, 700), put("\n".join(fields), 350, 700))[-3:] == fields


@pytest.mark.parametrize("colon", ["", ":"])
def test_labels_and_values_that_are_drawn_as_two_blocks_stay_in_pairs(colon, blocks):
    pairs = {"Number": "INV-2041", "Date": "4 March 2031", "Terms": "Net 30"}
    labels = put("\n".join(label + colon for label in pairs), 300, 700)
    got = blocks(put(ADDRESS, 72, 700), labels, put("\n".join(pairs.values()), 400, 700))
    text = " ".join(" ".join(got).replace("|", "").split())
    assert all(f"{label}{colon} {value}" in text for label, value in pairs.items())
    assert " ".join(ADDRESS.split()) in text


def test_a_sign_after_its_amount_does_not_go_to_the_next(tables):
    lines = ["Item|Price|Tax", "Rope|18,50 \x80|19 %", "Paint|141,00 \x80|7 %"]
    got = tables(body(lines, ends=(300, 340)), rules(596, right=344))
    assert got == [[1, *(line.replace("\x80", "€") for line in lines)]]


def test_callouts_side_by_side_are_read_one_by_one(blocks):
    callouts = ["Sales grew\nby a fifth", "Costs fell\nagain"]
    drawn = (put(text, 72 + 200 * n, 620) for n, text in enumerate(callouts))
    got = blocks(show(*PROSE), *drawn, show(*MORE, y=560))
    assert got[1:3] == ["Sales grew by a fifth", "Costs fell again"]


def test_the_marks_of_footnotes_are_no_column_of_text(blocks):
    notes = [f"Note {name} is about the wages of the pilots and crews." for name in "ABCD"]
    marks = (put(f"({n + 1})", 72, 604 - 12 * n, size=6) for n in range(4))
    got = " ".join(blocks(show(*PROSE), *marks, put("\n".join(notes), 100, 600)))
    assert all(f"({n}) {note}" in got for n, note in enumerate(notes, 1))
