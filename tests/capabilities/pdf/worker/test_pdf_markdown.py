"""Each page here is drawn to show one thing that a layout has to get right."""

import functools
import random
import re

import pytest
from markdown_it import MarkdownIt
from pdf_builder import opened, show, turned
from pdf_pages import MORE, PROSE, ROWS, TABLE, blocks_of, cells, document, grid


@pytest.fixture
def blocks(tmp_path):
    return functools.partial(blocks_of, tmp_path)


@pytest.mark.parametrize("title", ["Outlook", "4. Outlook", "2026 in review"])
def test_the_title_is_the_first_line(title, blocks):
    head = show("Northwind Supplies", y=760, size=9)
    got = blocks(head, show(title, size=22), show(*PROSE, y=660), show("7", y=40, size=9))
    assert got == [f"# {title}", "Northwind Supplies", " ".join(PROSE), "7"]


def test_a_heading_stays_beneath_the_end_of_the_page_before(blocks):
    got = blocks(show("so the pier was closed.", y=750), show("Plans", y=720, size=16), show(*MORE))
    assert got == ["so the pier was closed.", "## Plans", " ".join(MORE)]


def test_headings_rank_by_size_weight_and_number(blocks):
    got = blocks(
        show("Report", y=740, size=24),
        show("1 Cargo", y=700, size=16),
        show(*PROSE, y=670),
        show("Grain", y=610, font="B"),
        show(*MORE, y=590),
    )
    assert [block for block in got if "#" in block] == ["# Report", "## 1 Cargo", "### Grain"]


def test_the_outline_names_a_heading_that_looks_like_text(blocks):
    drawn = show(*PROSE), show("Dredging", y=630), show(*MORE, y=600)
    assert blocks(*drawn)[1] == "Dredging"
    pdf = document()
    entry = pdf.add("<</Title(2.1 Dredging)/Dest[0/Fit]>>")
    part = pdf.add(f"<</Title(Works)/First {entry}>>")
    pdf.catalog = f"/Outlines {pdf.add(f'<</First {part}>>')}"
    assert blocks(*drawn, pdf=pdf)[1] == "## Dredging"


def test_authors_beneath_a_title_are_no_headings(blocks):
    title = show("A Study of Harbours", x=198, y=740, size=24)
    got = blocks(title, show("Department of Trade", x=243, y=710, size=14), show(*PROSE, y=660))
    assert got[:2] == ["# A Study of Harbours", "Department of Trade"]


def test_paragraphs_are_parted_by_space_or_by_an_indent(blocks):
    assert blocks(show(*PROSE), show(*MORE, y=645)) == [" ".join(PROSE), " ".join(MORE)]
    indented = show(MORE[0], x=90, y=656.8), show(*MORE[1:], y=642.4)
    assert blocks(show(*PROSE), *indented) == [" ".join(PROSE), " ".join(MORE)]


def test_short_lines_stay_apart(blocks):
    assert blocks(show("Vessel: Heron", "Port: Leith")) == ["Vessel: Heron", "Port: Leith"]


@pytest.mark.parametrize(
    ("end", "start", "whole"),
    [
        ("har-", "bour", "harbour"),
        ("compu-", "tation", "computation"),
        ("with-", "out", "without"),
        ("Rech-", "nung", "Rechnung"),
        ("weighted-", "average", "weighted-average"),
        ("asset-", "backed", "asset-backed"),
        ("re-", "sign", "re-sign"),
        ("re-", "covered", "re-covered"),
        ("re-", "quired", "required"),
        ("re-", "port", "report"),
        ("Paid-", "in", "Paid-in"),
        ("EBITDA-", "linked", "EBITDA-linked"),
        ("self-", "made", "self-made"),
        ("evidence-", "based", "evidence-based"),
        ("Anglo-", "Dutch", "Anglo-Dutch"),
        ("file://", "Host/a", "file://Host/a"),
    ],
)
def test_a_word_is_whole_across_a_line_end(end, start, whole, blocks):
    assert f" {whole} " in blocks(show(f"{PROSE[0]} {end}", f"{start} {PROSE[1]}"))[0]


@pytest.mark.parametrize("is_drawn_across", [False, True])
def test_columns_are_read_one_after_the_other(is_drawn_across, blocks):
    lines = [
        show(text, x=x, y=680 - 12 * n, size=10)
        for x, column in ((60, PROSE * 2), (320, MORE * 2))
        for n, text in enumerate(column)
    ]
    lines = [lines[n // 2 + 6 * (n % 2)] for n in range(12)] if is_drawn_across else lines
    got = blocks(show("News from the harbour and its hinterland", x=110, y=720, size=22), *lines)
    assert " ".join(got[1:]) == " ".join(PROSE * 2 + MORE * 2)


def test_text_around_columns_is_not_drawn_into_them(blocks):
    opening = f"{PROSE[0]} {PROSE[1]} for", "the east quay."
    got = blocks(
        show(*opening, x=60, y=720, size=10),
        show(*PROSE, *MORE[:1], x=60, y=688, size=10),
        show(*MORE[1:], *PROSE[1:], x=320, y=688, size=10),
        show("Prices", x=60, y=630, size=14),
    )
    assert got == [" ".join(opening), " ".join(PROSE + MORE + PROSE[1:]), "## Prices"]


def test_lists_keep_their_nesting_and_their_numbers(blocks):
    got = blocks(
        show("\x95 Apples", "\x95 Pears"),
        show("\x96 Comice", x=92, y=671),
        show("3. Moor", y=640),
        show("a) fore", x=92, y=625),
        show("4. Unload", y=610),
    )
    assert got == ["- Apples\n- Pears\n  - Comice", "3. Moor\n   - a) fore\n4. Unload"]


def test_a_bullet_may_be_a_drawing(blocks):
    dots = "60 702 4 4 re f 60 687.6 4 4 re f"
    assert blocks(show("Apples", "Pears"), dots) == ["- Apples\n- Pears"]


def test_code_keeps_its_lines_and_indents(blocks):
    code = "def f(x):", "    return x * 2  # ```"
    got = blocks(show(*PROSE), show(*code, y=640, font="C"))
    assert got[1] == "````\ndef f(x):\n    return x * 2  # ```\n````"


@pytest.mark.parametrize(
    "text",
    [
        "# no heading",
        "> no quote",
        "- alone",
        "1. alone",
        "---",
        "===",
        "*a* **b** _c_ `d` ~~e~~ snake_case",
        "[a](b) ![c](d) <b>e</b> &amp; <a@b.c>",
        "[a]: b",
        "| a | b |",
        "a\\*b\\ c\\",
        "```",
        "~~~",
    ],
)
def test_text_that_looks_like_markdown_stays_text(text, blocks):
    parser = MarkdownIt().enable(["table", "strikethrough"])
    tokens = parser.parse("\n\n".join(blocks(show(text))))
    assert [token.type for token in tokens] == ["paragraph_open", "inline", "paragraph_close"]
    assert [(child.type, child.content) for child in tokens[1].children] == [("text", text)]


@pytest.mark.parametrize(
    "rules",
    [
        grid(4, 3),
        "",
        "72 614 330 .5 re 72 594 330 .5 re 72 534 330 .5 re f",
        ".9 g 72 574 330 20 re f 72 534 330 20 re f 0 g",
    ],
    ids=["grid", "bare", "three rules", "banded"],
)
def test_a_table_stands_between_its_paragraphs(rules, blocks):
    got = blocks(show(*PROSE), rules, cells(ROWS), show(*MORE, y=490))
    assert got == [" ".join(PROSE), TABLE, " ".join(MORE)]


@pytest.mark.parametrize("rules", [grid(3, 3, step=32), ""], ids=["grid", "bare"])
def test_a_cell_that_wraps_is_one_cell(rules, blocks):
    rows = [ROWS[0], ["Grain and\nother seed", "A | B", "81,000"], ROWS[3]]
    table = blocks(rules, cells(rows, step=32))[0]
    assert table.split("\n")[2:] == [
        r"| Grain and other seed | A \| B | 81,000 |",
        "| Coal | East | 1,200 |",
    ]


def test_rows_that_share_a_ruled_band_are_not_merged(blocks):
    rules = "72 534 330 80 re S 72 594 m 402 594 l 182 534 m 182 614 l 292 534 m 292 614 l S"
    rows = [["Cargo", "2025", "2026"], ["Grain", "1", "2"], ["Coal", "3", "4"], ["Ore", "5", "6"]]
    assert blocks(rules, cells(rows))[0].split("\n")[3] == "| Coal | 3 | 4 |"


def test_tags_give_headings_and_tables(blocks):
    pdf, marks = document(), iter(range(99))
    page = f"{len(pdf.objects) + 2} 0 R"

    def marked(drawn):
        return f"/P <</MCID {next(marks)}>> BDC {drawn} EMC"

    # Prose in every cell and no rules: only the tags tell that this is a table.
    rows = [["it is a long way", "to the next pier"], ["", "and it is further"]]
    pdf.page(marked(show("Piers")) + cells(rows, wrap=marked), "/StructParents 0")
    root, table, heading, *parts = (pdf.add() for _ in range(8))
    first, second, *leaves = parts
    pdf.put(heading, f"<</S/H3/P {root}/Pg {page}/K 0>>")
    pdf.put(table, f"<</S/Table/P {root}/K[{first} {second}]>>")
    pdf.put(first, f"<</S/TR/P {table}/K[{leaves[0]} {leaves[1]}]>>")
    pdf.put(second, f"<</S/TR/P {table}/K[<</S/TD>> {leaves[2]}]>>")
    for mark, (leaf, row) in enumerate(zip(leaves, (first, first, second), strict=True), 1):
        pdf.put(leaf, f"<</S/TD/P {row}/Pg {page}/K {mark}>>")
    parents = f"/ParentTree<</Nums[0[{heading} {' '.join(leaves)}]]>>"
    pdf.put(root, f"<</Type/StructTreeRoot/K[{heading} {table}]{parents}>>")
    pdf.catalog = f"/MarkInfo<</Marked true>>/StructTreeRoot {root}"
    assert blocks(pdf=pdf) == [
        "### Piers",
        "| it is a long way | to the next pier |\n| --- | --- |\n|  | and it is further |",
    ]


def test_no_table_is_made_of_prose(blocks):
    stretched = f"q 9 Tw {show(*PROSE, *MORE)} Q"
    boxed = f"66 500 320 60 re S {show(*PROSE, y=545)}"
    contents = show(*(f"{name} {'. ' * 30}{n}" for n, name in enumerate("ABC")), y=400)
    assert not [block for block in blocks(stretched, boxed, contents) if "|" in block]


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_a_sideways_page_reads_as_an_upright_one(quarters, blocks):
    page = show("Cargo", y=650, size=22) + grid(4, 3) + cells(ROWS) + show(*PROSE, y=500)
    page = f"1 0 0 1 -240 -560 cm {page}"
    assert blocks(turned(page, quarters)) == ["# Cargo", TABLE, " ".join(PROSE)]


def test_no_letter_is_lost_or_doubled_wherever_things_are_drawn(tmp_path):
    chance, pdf = random.Random(4), document()
    for _ in range(60):
        drawn = []
        for _ in range(chance.choice([3, 20, 120])):
            x, y = chance.randrange(40, 400, 20), chance.randrange(60, 740, chance.choice([1, 14]))
            text = chance.choice([*PROSE, *ROWS[1], "1.", "\x95", "-", "7", "(a)", "....."])
            size, font = chance.choice([6, 10, 10, 10, 18]), chance.choice(["F1", "F1", "B", "C"])
            drawn.append(show(text, x=x, y=y, size=size, font=font))
            box = f"{x - 4} {y - 4} {chance.choice([4, 60, 200])} {chance.choice([4, 14, 90])} re"
            drawn.append(chance.choice(["", "", "", f"{box} S", f"{box} f", turned(drawn[-1], 1)]))
        pdf.page(" ".join(drawn))
    with opened(tmp_path, pdf) as pages:
        for page in range(1, pages.pageCount + 1):
            both = pages.pageMarkdown(page).unwrap(), pages.pageText(page).unwrap()
            both = re.sub(r"!\[\]\([\d,]+\)", "", both[0]), both[1]
            markdown, text = (sorted(re.findall(r"[^\W_]", found)) for found in both)
            assert markdown == text, page


def has_table(blocks):
    return any("| --- |" in block for block in blocks)


def test_no_table_is_made_of_a_narrow_justified_column(blocks):
    # In Courier, lines of as many letters and spaces are as wide.
    lines = "harbour masters ordered", "several timber vessels", "towards eastern moorage"
    pdf = document()
    drawn = (
        f"q {24 + 3.6 * (23 - len(line))} Tw {show(line, y=700 - 14 * n, font='C')} Q"
        for n, line in enumerate(lines)
    )
    assert blocks(*drawn, pdf=pdf) == [" ".join(lines)]


def test_contents_without_leaders_are_lines_and_figures_are_a_table(blocks):
    rows = [["Cargo", "3"], ["Berths", "7"], ["Pilots", "7"], ["Dues", "12"]]
    assert blocks(cells(rows, step=13)) == [" ".join(row) for row in rows]
    assert has_table(blocks(cells([["Item", "Count"], *rows], step=13)))
    assert has_table(blocks(cells(rows[::-1], step=13)))


def test_an_index_is_read_by_column_and_by_entry(blocks):
    entries = [f"{term}, {n + 3}" for n, term in enumerate(" ".join(MORE).split()[1:17])]
    entries = [entry.replace(",,", ",") for entry in entries]
    assert blocks(show(*entries[:8]), show(*entries[8:], x=320)) == entries


def test_cells_that_stand_close_are_still_a_table(blocks):
    rows = [["bad", "end", "hub"], ["dug", "pan", "bed"], ["hop", "nod", "pea"]]  # all as wide
    drawn = (
        show(text, x=(72, 95, 120)[c], y=600 - 13 * r, size=10)
        for r, row in enumerate(rows)
        for c, text in enumerate(row)
    )
    assert blocks(*drawn)[0].split("\n")[2:] == ["| dug | pan | bed |", "| hop | nod | pea |"]


@pytest.mark.parametrize("rules", ["72 614 220 .5 re 72 590 220 .5 re 72 478 220 .5 re f", ""])
def test_a_row_of_wrapped_text_is_not_taken_for_columns(rules, blocks):
    left, right = "The board and all\nof its many clerks", "meet on the quay\nat noon each day"
    rows = [["Who", "When"], *([left, right] for _ in range(3))]
    row = "| The board and all of its many clerks | meet on the quay at noon each day |"
    assert blocks(rules, cells(rows, step=34))[0].split("\n")[2:] == [row] * 3


def test_a_short_cell_does_not_wrap_into_the_next_row(blocks):
    groups = [
        [["Pilots on duty tonight", "Two or more"], ["Tugs", "Always one"], ["Cranes", "As asked"]],
        [["Divers", "On call"], ["Clerks", "By day"]],
    ]
    table = blocks(cells(groups[0], step=12), cells(groups[1], y=555, step=12))[0]
    assert table.split("\n")[2:] == [f"| {a} | {b} |" for a, b in groups[0][1:] + groups[1]]


def test_a_cell_that_wraps_is_known_by_the_space_between_rows(blocks):
    rows = [ROWS[0], ["Grain\nUS", "North", "1985.2"], ["Coal\nUK", "East", "1,200"]]
    assert blocks(cells(rows, step=32))[0].split("\n")[2:] == [
        "| Grain US | North | 1985.2 |",
        "| Coal UK | East | 1,200 |",
    ]


def test_a_last_row_with_one_cell_is_kept_by_the_rule_beneath(blocks):
    rules = "72 614 330 .5 re 72 594 330 .5 re 72 514 330 .5 re f"
    assert blocks(rules, cells([*ROWS, ["Ore"]])) == [f"{TABLE}\n| Ore |  |  |"]


@pytest.mark.parametrize("first", ["Source", "Table salt"])
def test_a_cell_may_start_as_a_caption_does(first, blocks):
    assert blocks(cells([[first, *ROWS[0][1:]], *ROWS[1:]])) == [TABLE.replace("Cargo", first)]


def test_a_note_above_the_top_rule_is_no_row(blocks):
    rows = [[*row, last] for row, last in zip(ROWS, ["Dues", "1", "2", "3"], strict=True)]
    rules = "72 614 440 .5 re 72 594 440 .5 re 72 534 440 .5 re f"
    got = blocks(cells([["by berth", "", "[In tonnes]"]], y=620), rules, cells(rows))
    assert got[-1].startswith("| Cargo | Berth | Tonnes | Dues |")


def test_a_heading_parts_two_tables(blocks):
    heading = show("Exports", x=76, y=515, size=12, font="B")
    got = blocks(show(*PROSE, size=10), cells(ROWS), heading, cells(ROWS, y=495))
    assert got[1:] == [TABLE, "## Exports", TABLE]


def test_a_table_is_kept_apart_from_the_prose_beside_it(blocks):
    rows = [["Berth", "Tonnes"], *([f"Q{n}", f"{n},500"] for n in range(1, 12))]
    prose = show(*(PROSE + MORE) * 2, x=300, y=603, size=10)
    table, *text = blocks(cells(rows, step=11), prose)
    assert table.split("\n")[2:] == [f"| {a} | {b} |" for a, b in rows[1:]]
    assert " ".join(text) == " ".join((PROSE + MORE) * 2)


def test_the_labels_of_a_chart_are_no_table(blocks):
    labels = cells([["2024", "2025", "2026"], ["Grain", "Coal", "Ore"]])
    assert has_table(blocks(labels))
    assert not has_table(blocks(labels, "80 540 m 150 570 l 220 545 l 310 565 l S"))


def test_a_formula_is_no_table(blocks):
    rows = [["f(x)", "=", "a + 1"], ["g(x)", "=", "b + 2"], ["h(x)", "=", "c + 3"]]
    assert not has_table(blocks(cells(rows)))


def test_code_may_have_comments_in_the_font_of_the_text(blocks):
    drawn = [show("Start it with", y=654.4)]
    for n, (code, comment) in enumerate([("x11()", "plots"), ("f(1)", "one"), ("q()", "leave")]):
        drawn += [
            show(code, y=640 - 14.4 * n, font="C"),
            show(f"# {comment}", x=144, y=640 - 14.4 * n),
        ]
    assert blocks(show(*PROSE, y=740), *drawn)[1:] == [
        "Start it with",
        "```\nx11()     # plots\nf(1)      # one\nq()       # leave\n```",
    ]


def test_the_corners_of_a_frame_are_not_text(blocks):
    pdf = document()
    corners = pdf.to_unicode({ord("a"): "☛", ord("b"): "✟"})
    pdf.font("L", f"/Subtype/Type1/BaseFont/ABCDEF+LCIRCLE10{corners}")
    frame = show("a", x=50, font="L") + show("b", x=500, font="L")
    assert blocks(frame, show(*PROSE), pdf=pdf) == [" ".join(PROSE)]


def test_a_paragraph_runs_on_past_a_footnote(blocks):
    note = "1 As the harbour master has counted them."
    got = blocks(
        show(*PROSE, *MORE[:1], x=60, size=10),
        show(note, x=60, y=648, size=7),
        show(*MORE[1:], *PROSE, x=320, size=10),
    )
    assert got[0].startswith(" ".join(PROSE + MORE))
    assert got[1:] == [note]


def test_a_list_keeps_its_depth_in_the_next_column(blocks):
    items = [f"\x95 {name} comes by sea" for name in ("Oak", "Ash", "Elm", "Fir", "Tin", "Ore")]
    got = blocks(
        show(*items[:2]),
        show(items[2], x=92, y=671.2),
        show(items[3], x=340),
        show(*items[4:], x=320, y=685.6),
    )
    assert [line.index("-") for line in got[0].split("\n")] == [0, 0, 2, 2, 0, 0]


def test_a_bullet_may_be_a_glyph_with_no_meaning(blocks):
    pdf = document()
    pdf.mapped_font("S", {"*": "\uf0a1"})
    assert blocks(show("* Apples", "* Pears", font="S"), pdf=pdf) == ["- Apples\n- Pears"]


def test_such_a_bullet_may_stand_beside_another_column(blocks):
    pdf = document()
    pdf.mapped_font("S", {"*": "\uf0a1"})
    items = [f"* Berth {name} takes the ferries" for name in "ABCDEFGH"]
    got = blocks(show(*PROSE[:4], size=6), show(*items, x=340, font="S", size=6), pdf=pdf)
    assert got[-1] == "\n".join(items).replace("*", "-")


def test_a_running_head_a_caption_and_a_footer_are_no_headings(blocks):
    got = blocks(
        show("Chapter 4: Dues", y=760, size=14) + show("18", x=500, y=760, size=14),
        show("Table 2. Dues by berth", y=725, size=14),
        show(*PROSE),
        show("Annual Report", y=30, font="B"),
    )
    assert not [block for block in got if block.startswith("#")]


def test_a_heading_stands_out_from_a_table_or_by_its_number_alone(blocks):
    assert blocks(show("Imports", y=640, size=13), grid(4, 3), cells(ROWS)) == ["# Imports", TABLE]
    got = blocks(show(*PROSE), show("8.6.2 Coffee", y=640), show(*MORE, y=615))
    assert got[1] == "### 8.6.2 Coffee"


def test_a_heading_is_whole_across_a_hyphen(blocks):
    title = show("News of the mar-", y=750, size=18) + show("ket hall", y=717, size=18)
    assert blocks(title, show(*PROSE, y=660))[0] == "# News of the market hall"


def test_a_typed_rule_is_shortened_and_ends_its_line(blocks):
    assert blocks(show("Findings " + "_" * 35, *PROSE)) == [r"Findings \_\_\_", " ".join(PROSE)]


def in_hebrew(text):
    """The letters a to z are to be drawn as Hebrew ones."""
    return text.translate({ord("a") + n: 0x5D0 + n for n in range(26)})


@pytest.fixture
def hebrew():
    """Courier, so that a line can be set flush right."""
    pdf = document()
    meanings = {code: in_hebrew(chr(code)) for code in range(32, 127)}
    pdf.font("H", f"/Subtype/Type1/BaseFont/Courier{pdf.to_unicode(meanings)}")
    return pdf


def from_the_right(seen, x, y):
    return show(seen, x=x - 6 * len(seen), y=y, font="H", size=10)


def test_a_right_to_left_list_needs_no_space_after_its_markers(hebrew, blocks):
    drawn = from_the_right("fed cba.1", 500, 700), from_the_right("lkj ihg.2", 500, 688)
    assert blocks(*drawn, pdf=hebrew) == [in_hebrew("1. abc def\n2. ghi jkl")]


def test_a_right_to_left_table_starts_on_the_right(hebrew, blocks):
    rows = [["cba", "fed"], ["ihg", "7"], ["lkj"], ["onm", "8"], ["rqp", "9"]]
    drawn = (
        from_the_right(text, 500 - 100 * c, 700 - 20 * r)
        for r, row in enumerate(rows)
        for c, text in enumerate(row)
    )
    table = "| abc | def |\n| --- | --- |\n| ghi | 7 |\n| jkl |  |\n| mno | 8 |\n| pqr | 9 |"
    assert blocks(*drawn, pdf=hebrew) == [in_hebrew(table)]


def test_contents_with_numbered_sections_are_no_table(blocks):
    rows = [["Part", f"1.{n}", title, str(9 - n)] for n, title in enumerate(["Ore", "Oak", "Tin"])]
    led = [[part, number, f"{title} {'. ' * 12}", page] for part, number, title, page in rows]
    assert not has_table(blocks(cells(led)))
    assert has_table(blocks(cells(rows)))


def test_loose_lines_that_end_at_the_margin_are_no_table(blocks):
    # All these letters are 5.56 points wide.
    lines = [
        ("undone", "dune", "pegged"),
        ("banged", "open", "hedged"),
        ("headed", "deep", "gouged"),
    ]
    loose = [
        show(word, x=x, y=688 - 12 * n, size=10)
        for n, line in enumerate(lines)
        for word, x in zip(line, (72, 122, 172), strict=True)
    ]
    assert has_table(blocks(*loose))
    assert not has_table(blocks(show("a deep bend ahead on a pond", size=10), *loose))


def test_two_lines_alike_are_no_table(blocks):
    drawn = (
        show(text, x=x, y=y, size=10)
        for y in (700, 688)
        for text, x in (("Copyright", 72), ("c", 121), ("Port of Leith", 134))
    )
    assert not has_table(blocks(*drawn))


def test_what_a_program_printed_stays_as_it_is(blocks):
    printed = "Sex  Age Dept", "M    512 353", "F     89  17", "X    313 207"
    printed = [f"{line}    {n}" for n, line in enumerate(printed)]
    assert blocks(show(*PROSE), show(*printed, y=630, font="C"))[1].split("\n")[1:-1] == printed


@pytest.mark.parametrize("x", [72, 73, 74])
def test_two_typed_spaces_are_no_gutter(x, blocks):
    lines = [
        "the board has ordered a new silo for the east",
        "quay of the harbour.  Dredging starts in late",
        "autumn and will close the inner basin, as all",
    ]
    assert blocks(show(*lines, x=x, font="C")) == [" ".join(" ".join(lines).split())]


def test_columns_beneath_a_wide_table_are_still_columns(blocks):
    rows = [[f"{r}.{c}5" for c in range(4)] for r in range(6)]
    table = "".join(
        show(text, x=x, y=740 - 12 * r, size=10)
        for r, row in enumerate([["Ore", "Oak", "Tin", "Ash"], *rows])
        for text, x in zip(row, (130, 220, 340, 430), strict=True)
    )
    left, right = show(*PROSE * 3, x=60, y=640, size=10), show(*MORE * 3, x=320, y=640, size=10)
    got = blocks(table, left, right)
    assert got[0].split("\n")[2:] == [f"| {' | '.join(row)} |" for row in rows]
    assert " ".join(got[1:]) == " ".join(PROSE * 3 + MORE * 3)


@pytest.mark.parametrize(("lines", "rule"), [(9, ""), (3, "50 650 500 .5 re f")])
def test_a_story_in_columns_is_finished_before_the_one_beneath(lines, rule, blocks):
    texts = [PROSE, MORE, MORE, PROSE]
    places = [(60, 700), (320, 700), (60, 670 - 12 * lines), (320, 670 - 12 * lines)]
    drawn = [
        show(*t * (lines // 3), x=x, y=y, size=10) for t, (x, y) in zip(texts, places, strict=True)
    ]
    drawn = [drawn[n] for n in (0, 2, 1, 3)] if rule else drawn
    assert " ".join(blocks(*drawn, rule)) == " ".join(" ".join(t * (lines // 3)) for t in texts)


def test_a_paragraph_runs_on_past_a_table(blocks):
    caption = show("Table 1. Cargo by berth", y=630)
    got = blocks(show(*PROSE[:2]), caption, grid(4, 3), cells(ROWS), show(PROSE[2], y=500))
    assert got == [" ".join(PROSE), "Table 1. Cargo by berth", TABLE]


def test_a_wide_space_does_not_end_a_paragraph(blocks):
    loose = show("year before it, and the", y=685.6) + show(
        "board has ordered a silo", x=215, y=685.6
    )
    got = blocks(show(*PROSE, y=743.2), show(PROSE[0]), loose, show(PROSE[2], *MORE, y=671.2))
    assert "any year before it, and the board has ordered a silo for the east" in " | ".join(got)


def test_lines_that_stand_far_apart_are_one_paragraph(blocks):
    drawn = (show(line, y=700 - 34 * n) for n, line in enumerate(PROSE))
    assert blocks(*drawn) == [" ".join(PROSE)]


def test_small_capitals_may_lead_a_paragraph(blocks):
    lead = show("RECOMMENDATIONS:", size=9.5, font="B") + show(
        "The board is to order a silo for", x=190
    )
    got = blocks(lead, show("Leith, where the old timber sheds stood until May.", y=685.6))
    assert got == [
        "RECOMMENDATIONS: The board is to order a silo for "
        "Leith, where the old timber sheds stood until May."
    ]


def test_a_heading_may_differ_by_its_font_alone(blocks):
    pdf = document()
    pdf.font("I", "/Subtype/Type1/BaseFont/Helvetica-Oblique")
    drawn = show(*PROSE), show("Cranes and Dredging", y=640, font="I"), show(*MORE, y=625.6)
    assert blocks(*drawn, pdf=pdf)[1] == "## Cranes and Dredging"


def test_a_listing_with_wide_cells_keeps_its_spaces(blocks):
    code = ["def add(a, b):", "    return max(a, 5)"]
    # As LaTeX sets a listing: each token is spread over cells that are wider than its letters.
    drawn = [
        f"q {1.2 * len(token[0]) / (len(token[0]) + 1)} Tc "
        f"{show(token[0], x=73 + 8.4 * token.start(), y=640 - 14 * n, font='C')} Q"
        for n, line in enumerate(code)
        for token in re.finditer(r"\w+|\S", line)
    ]
    assert blocks(show(*PROSE), *drawn)[1].split("\n")[1:-1] == code


def test_a_root_sign_stays_in_its_line(blocks):
    pdf = document()
    pdf.mapped_font("S", {"V": "√"})
    line = show("year before it, by", y=685.6), show("V", x=166, y=695, font="S")
    rest = show("2 times as many as were thought", x=178, y=685.6), show(PROSE[2], y=671.2)
    assert blocks(show(PROSE[0]), *line, *rest, pdf=pdf) == [
        f"{PROSE[0]} year before it, by √ 2 times as many as were thought {PROSE[2]}"
    ]
