"""Each table here is drawn as some writer draws them, and its amounts must keep their places."""

import calendar
import itertools
import math

import pytest
from pdf_builder import Pdf, opened, show
from pdf_pages import document
from pdf_tables import body, centred, ending, put, rules, walls


@pytest.fixture
def tables(tmp_path):
    def read(*drawn):
        with opened(tmp_path, Pdf().page("".join(drawn))) as pdf:
            return pdf.pageTables(1).unwrap()

    return read


@pytest.fixture
def rows(tables):
    def read(*drawn):
        (table,) = tables(*drawn)
        return ["|".join(row) for row in table.rows]

    return read


STATEMENT = [
    "Dues|214|187|166",
    "Pilots|5,310|4,925|4,108",
    "Tugs|1,402||733",
    "Total|6,926|5,112|5,007",
]


@pytest.mark.parametrize("fills", ["striped", "white", "none"])
@pytest.mark.parametrize("heading_ends", [(300, 380, 460), (272, 352, 432)])
def test_amounts_stand_under_their_years_whatever_else_has_a_column(fills, heading_ends, rows):
    edges = [68, 226, 236, 302, 306, 316, 382, 386, 396, 464]
    shades = "".join(
        f" {grey} g {a} {596 - 16 * n} {b - a} 16 re f 0 g "
        for n, grey in enumerate({"striped": [0.9, 1] * 2, "white": [1] * 4, "none": []}[fills])
        for a, b in itertools.pairwise(edges)
    )
    signs = "".join(put("$", x, y) for y in (600, 552) for x in (228, 308, 388))
    under_years = "".join(rules(618, left=x, right=x + 74) for x in (227, 307, 387))
    years = body(["|2031|2030|2029"], y=622, ends=heading_ends)
    assert rows(shades, years, under_years, signs, body(STATEMENT)) == [
        "|2031|2030|2029",
        "Dues|$ 214|$ 187|$ 166",
        *STATEMENT[1:3],
        "Total|$ 6,926|$ 5,112|$ 5,007",
    ]


def test_a_closing_bracket_in_a_column_of_its_own_stays_with_its_amount(rows):
    lines = ["|2031|2030", "Dues|(214|187", "Tugs|1,402|(95", "Total|1,188|92"]
    brackets = put(")", 306, 584) + put(")", 386, 568)
    assert rows(body(lines), brackets)[1:3] == ["Dues|(214)|187", "Tugs|1,402|(95)"]


@pytest.mark.parametrize("has_header", [True, False])
def test_debits_and_credits_stay_apart_though_no_row_has_both(has_header, tables):
    lines = ["Rope|410||9,590", "Fare||75|9,665", "Paint|2,750||6,915", "Hire||615|7,530"]
    lines = ["Item|Out|In|Left"] * has_header + lines
    (table,) = tables(body(lines))
    assert (["|".join(row) for row in table.rows], table.headerRows) == (lines, has_header)


@pytest.mark.parametrize("is_underlined", [True, False])
@pytest.mark.parametrize("count", [2, 3])
def test_a_heading_over_several_columns_stands_in_the_first(count, is_underlined, tables):
    ends = [200 + 60 * n for n in range(2 * count)]
    names = ["In", "Out", "Net"][:count] * 2
    lines = ["|".join(["Berth", *names])]
    lines += ["|".join([f"Quay {r}", *(f"{r}{n}.5" for n in range(2 * count))]) for r in "123"]
    groups = {"Grain": (ends[0] - 24, ends[count - 1]), "Timber": (ends[count] - 24, ends[-1])}
    drawn = [centred(name, (a + b) / 2, 616) for name, (a, b) in groups.items()]
    drawn += [rules(612, left=a, right=b) for a, b in groups.values()] * is_underlined
    (table,) = tables(*drawn, body(lines, ends=ends), rules(628, 596, 546, right=ends[-1] + 4))
    blanks = [""] * (count - 1)
    assert table.rows[:2] == [["Berth", "Grain", *blanks, "Timber", *blanks], ["", *names]]
    assert (table.headerRows, table.rows[2]) == (2, lines[1].split("|"))


@pytest.mark.parametrize("count", [2, 3, 4])
@pytest.mark.parametrize("has_walls", [True, False])
def test_a_label_beside_several_rows_stands_in_the_first(count, has_walls, rows):
    shifts = ["Dawn", "Day", "Dusk", "Night"][:count]
    drawn, expected = [put("Berth", 72, 620), put("Shift", 150, 620), ending("Ships", 300, 620)], []
    for group, name in enumerate(["North", "South"]):
        top = 600 - 20 * count * group
        drawn += [put(name, 72, top - 10 * (count - 1)), rules(top + 14, right=304)]
        for n, shift in enumerate(shifts):
            drawn += [put(shift, 150, top - 20 * n), ending(f"{group + 1}{n}", 300, top - 20 * n)]
            expected.append(f"{'' if n else name}|{shift}|{group + 1}{n}")
    bottom = 614 - 40 * count
    drawn += [
        rules(634, bottom, right=304),
        walls(68, 146, 240, 304, top=634, bottom=bottom) * has_walls,
    ]
    assert rows(*drawn) == ["Berth|Shift|Ships", *expected]


def test_a_lone_amount_stays_in_the_middle_row(rows):
    lines = ["Item|Paid|Refund|Left", "Rope|410||90", "Paint|275|60|40", "Fuel|615||25"]
    assert rows(body(lines), rules(612, 596, 546)) == lines


@pytest.mark.parametrize("degrees", [30, 45, 60, 90, 270, 315])
@pytest.mark.parametrize("is_ruled", [True, False])
def test_headings_may_be_turned_by_any_angle(degrees, is_ruled, rows):
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    drawn = []
    for x, name in zip((292, 372, 452), ("Hull length", "Beam", "Draught"), strict=True):
        length = {"Hull length": 47, "Beam": 26, "Draught": 36}[name] * (degrees > 180)
        start = f"{x - length * cos:.2f} {618 - length * sin:.2f}"
        drawn.append(f" q {cos:.4f} {sin:.4f} {-sin:.4f} {cos:.4f} {start} cm {put(name, 0, 0)} Q ")
    lines = ["Tern|12|41|20", "Skua|18|52|31", "Auk|9|63|14"]
    frame = rules(675, 612, 562, right=500) * is_ruled
    assert rows(put("Boat", 72, 618), *drawn, body(lines), frame) == [
        "Boat|Hull length|Beam|Draught",
        *lines,
    ]


@pytest.mark.parametrize("drop", [0, 6, 12])
def test_amounts_may_stand_at_the_top_middle_or_foot_of_a_label_that_wraps(drop, rows):
    labels = [
        "Dredging of the outer\nChannel",
        "Lights on the moles and\nbuoys",
        "Upkeep of the\nNorth Quay",
    ]
    drawn = [body(["|2031|2030"], y=620), rules(614, right=384)]
    for n, label in enumerate(labels):
        drawn += [
            put(label, 72, 600 - 30 * n),
            body([f"|{n + 1},500|{n + 4}00"], y=600 - 30 * n - drop),
        ]
    assert rows(*drawn)[1:] == [
        f"{' '.join(label.split())}|{n + 1},500|{n + 4}00" for n, label in enumerate(labels)
    ]


def test_a_section_s_heading_is_a_row_of_its_own(rows):
    lines = ["|2031|2030", "Income:||", "Dues and fees|214|187", "Costs||", "Pilots and tugs|53|49"]
    lines.append("Lights and buoys|14|95")
    assert rows(body(lines, step=12)) == lines


def test_a_heading_centred_on_the_table_is_in_no_amount_s_column(rows):
    lines = ["Test|Alpha|Beta|Gamma", "||", "Read|7.5|8.1|9.0", "Write|6.5|7.1|8.0"]
    got = rows(
        body(lines, ends=(200, 290, 460)), centred("English", 266, 584), rules(612, 596, 580, 546)
    )
    assert got == [lines[0], "English|||", *lines[2:]]


@pytest.mark.parametrize("across", [(), (614, 594, 534)])
def test_rows_of_words_need_no_rule_between_them(across, rows):
    lines = [[f"{name}-{n}" for name in ("Oak", "Ash", "Elm")] for n in range(4)]
    drawn = (
        put(text, 72 + 130 * c, 600 - 20 * r)
        for r, row in enumerate(lines)
        for c, text in enumerate(row)
    )
    frame = walls(68, 198, 328, 464, top=614, bottom=534) + rules(*across)
    assert rows(*drawn, frame) == ["|".join(row) for row in lines]


def test_a_new_header_starts_another_table(tables):
    second = ["|2031|2030", "Cash|12|15", "Debt|40|35", "Stock|7|9"]
    first, other = tables(
        body(["|2031|2030|2029", *STATEMENT]), body(second, y=510, ends=(340, 460))
    )
    assert len(first.rows) == 5
    assert ["|".join(row) for row in other.rows] == second


def test_labels_with_leaders_are_not_taken_for_a_column_of_text(rows):
    labels = [
        "Dues paid by the owners",
        "Fees for the use of pilots",
        "Hire of all the tugs",
        "Sum of these three",
    ]
    drawn = [put(f"{label} {'. ' * 14}", 72, 600 - 16 * n) for n, label in enumerate(labels)]
    amounts = [line.partition("|")[2] for line in STATEMENT]
    got = rows(
        *drawn,
        body(["|2031|2030|2029", *(f"|{some}" for some in amounts)], y=616, ends=(380, 460, 540)),
    )
    assert got[1:] == [f"{label}|{some}" for label, some in zip(labels, amounts, strict=True)]


def test_an_amount_with_spaces_is_not_cut_where_it_spans_columns(rows):
    lines = ["Berth|In|Out", *(f"Quay {n}|{n}10|{n}20" for n in range(1, 9)), "All||"]
    got = rows(
        body(lines, ends=(300, 340)),
        centred("1 234 567", 311, 456),
        rules(612, 596, 450, right=344),
    )
    assert got[-1] == "All|1 234 567|"


def test_a_grid_that_disagrees_with_its_words_is_given_as_text(tmp_path):
    lines = ["Item|2031|2030", "Dues|214|187", "Pilots|531|492", "Tugs|140|951"]
    frame = rules(612, 596, 580, 564, 548, right=384) + walls(
        68, 200, 310, 384, top=612, bottom=548
    )
    pdf = Pdf().page(body(lines) + frame).page(body(lines) + frame + put("77", 210, 568))
    with opened(tmp_path, pdf) as document:
        assert len(document.pageTables(1).unwrap()) == 1
        assert not any(
            "77 531" in c or "77" in r[0]
            for t in document.pageTables(2).unwrap()
            for r in t.rows
            for c in r
        )
        assert "|" not in document.pageMarkdown(2).unwrap()
        assert "Pilots 77 531 492" in document.pageMarkdown(2).unwrap()


def test_the_ticks_of_a_chart_are_no_table(tables):
    ticks = [f"{n}|{n}" for n in range(500, 0, -100)]
    assert not tables(body(ticks), rules(612, 530))
    assert tables(body([f"{n}|{n * n % 7}3" for n in range(500, 0, -100)]), rules(612, 530))


def test_a_highlight_behind_a_word_is_no_cell(rows):
    lines = ["Flag|Meaning", "Red|Stop at 100 yards", "Green|Go on to 200 yards"]
    drawn = (
        put(text, (72, 204)[c], 600 - 16 * r)
        for r, line in enumerate(lines)
        for c, text in enumerate(line.split("|"))
    )
    frame = rules(612, 596, 580, 564, right=384) + walls(68, 200, 384, top=612, bottom=564)
    assert rows(" .8 g 238.5 581.5 16.7 11 re f 0 g ", *drawn, frame) == lines


def test_two_panels_of_running_text_are_no_table(tables):
    panels = " .9 g 20 30 286 700 re f .8 g 306 16 290 730 re f 0 g "
    prose = "".join(
        put(f"and the harbour stayed open through week {n}", x, 700 - step * n)
        for x, step in ((40, 14), (330, 17))
        for n in range(30)
    )
    assert tables(panels, prose) == []


def test_shaded_code_around_a_table_is_no_part_of_it(tmp_path):
    def code(y):
        return f"q .95 g 68 {y - 5} 470 17 re f Q" + show("print(table)", y=y, font="C", size=10)

    pdf = document().page(
        code(650) + rules(628, 612, 546) + body(["|2025|2024|2023", *STATEMENT], y=616) + code(525)
    )
    with opened(tmp_path, pdf) as opened_pdf:
        (table,) = opened_pdf.pageTables(1).unwrap()
    assert ["|".join(row) for row in table.rows[1:]] == STATEMENT


def test_an_evenly_spaced_header_is_not_taken_for_a_caption(rows):
    months = calendar.month_abbr[1:]
    header = f"BT /F1 10 Tf 112 616 Td [{' -1100 '.join(f'({month})' for month in months)}] TJ ET"
    ends = [128 + 28.4 * n for n in range(12)]
    lines = ["|".join([str(year), *map(str, range(10, 22))]) for year in (1955, 1956, 1957)]
    assert rows(rules(628, 612, 560), header, body(lines, ends=ends)) == [
        "|" + "|".join(months),
        *lines,
    ]


def test_rules_between_groups_do_not_join_a_group_s_rows_of_words(rows):
    lines = [
        "Call|What it gives",
        "berths()|the names of all berths that are free at this hour of the day",
        "tide()|the next high water",
        "pilots()|who is on duty",
        "dues()|what a ship owes",
        "flag()|the name of its port",
        "log()|all that has happened",
    ]
    drawn = "".join(
        put(text, x, 600 - 14 * n)
        for n, line in enumerate(lines)
        for text, x in zip(line.split("|"), (72, 160), strict=True)
    )
    assert rows(rules(611, 596, 568, 540, 511), drawn) == lines
