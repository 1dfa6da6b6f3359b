"""What a sheet says beside its values: formats, fonts, hidden cells, notes and formulas."""

import io
import struct
import types
import zipfile
from datetime import date

import pytest
import workbook_builder as built
from helpers import needs_documents, value_of, warnings_of
from libreoffice import needs_libreoffice, saved_as
from word_builder import OFFICE, zipped
from workbook_builder import wide, xlsb_record

from capsand.capabilities import FileSystem, Ok
from capsand.runtime import SandboxRuntime

openpyxl = pytest.importorskip("openpyxl")
xlsxwriter = pytest.importorskip("xlsxwriter")
pytestmark = needs_documents

FAR = '<row r="900000"><c r="Z900000"><v>1</v></c></row>'  # a sparse sheet is read another way
OPEN = "book = fs.openWorkbook('a.xlsx').unwrap()\n"


@pytest.fixture
def opened(data):
    books = []

    def opened(content):
        (data / "book").write_bytes(content)
        books.append(FileSystem(data).openWorkbook("book").unwrap())
        return books[-1]

    yield opened
    for book in books:
        book.close()


def notes_of(book, sheet="S"):
    return [(note.kind, note.cells, note.text) for note in book.notes(sheet)]


def orders():
    from PIL import Image

    Image.new("RGB", (8, 8)).save(picture := io.BytesIO(), "PNG")
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet("S")
        struck, raised = book.add_format({"font_strikeout": 1}), book.add_format({"font_script": 1})
        codes = ["[$€-407]#,##0.00", "00000", "0%", "dd mmm yyyy"]
        for column, (number, code) in enumerate(zip([4200, 1841, 0.25, 45351], codes, strict=True)):
            sheet.write(0, column, number, book.add_format({"num_format": code}))
        sheet.write_rich_string("A2", "340", raised, "1")
        sheet.write_rich_string("B2", struck, "48", "39")
        sheet.write("C2", 12, struck)
        sheet.set_row(2, None, None, {"hidden": True})
        sheet.write("A3", 7777)
        sheet.write_url("A4", "https://example.org/k?a=1&b=2", string="Open")
        sheet.write_formula("B4", "=SUM($A$1:B1)*2", value=12082)
        sheet.write_formula("C4", '=HYPERLINK("https://example.org/f","Go")', value="Go")
        sheet.write("E4", "folded")
        sheet.set_column("E:F", None, None, {"hidden": True})
        sheet.merge_range("A5:B5", "both")
        sheet.write_comment("A1", "Before tax")
        sheet.insert_textbox("H2", "Rates exclude mileage")
        sheet.insert_image("H12", "logo.png", {"image_data": picture})
        chart = book.add_chart({"type": "bar"})
        chart.add_series({"values": "=S!$A$1:$B$1"})
        chart.set_title({"name": "Costs"})
        sheet.insert_chart("H20", chart)
    return file.getvalue()


def assert_reads_as_orders(book):
    assert book.texts("S", 1, 2) == [
        ["€4,200.00", "01841", "25%", "29 Feb 2024", ""],
        ["340¹", "~~48~~39", "~~12~~", "", ""],
    ]
    assert book.values("S", 1, 2) == [
        [4200, 1841, 0.25, date(2024, 2, 29), None],
        ["340¹", "~~48~~39", 12, None, None],
    ]
    assert book.formulas("S") == {
        "B4": "=SUM($A$1:B1)*2",
        "C4": '=HYPERLINK("https://example.org/f","Go")',
    }
    notes = [(kind, cells.split(":")[0] if cells[0] == "H" else cells, text.split(" (of")[0])
             for kind, cells, text in notes_of(book)]  # fmt: skip
    assert notes == [
        ("comment", "A1", "Before tax"),
        ("hidden", "E1:E5", "column E"),
        ("struck", "B2", "~~48~~39"),
        ("struck", "C2", "12"),
        ("text_box", "H2", "Rates exclude mileage"),
        ("hidden", "A3:E3", "row 3"),
        ("link", "A4", "https://example.org/k?a=1&b=2"),
        ("link", "C4", "https://example.org/f"),
        ("merged", "A5:B5", "both"),
        ("picture", "H12", notes[-2][2]),
        ("chart", "H20", "Costs"),
    ]


def test_texts_notes_and_formulas(opened):
    book = opened(orders())
    assert_reads_as_orders(book)
    assert notes_of(book)[-1][2] == "Costs (of S!$A$1:$B$1)"
    assert (book.texts("No"), book.notes("No"), book.formulas("No")) == (None, None, None)


@pytest.mark.sweep
@needs_libreoffice
@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_as_libreoffice_saves_them(opened, tmp_path, suffix):
    (tmp_path / "a.xlsx").write_bytes(orders())
    assert_reads_as_orders(opened(saved_as(tmp_path / "a.xlsx", suffix).read_bytes()))


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("rows('S', 1, 1)", []),
        ("rows('S', 2, 1)", ["struck"]),
        ("values('S', 3, 1)", ["hidden"]),
        ("rows('S', 4, 1)", ["hidden"]),
        ("values('S')", ["hidden", "struck"]),
        ("texts('S')", ["hidden"]),
    ],
)
def test_a_warning_comes_only_with_hidden_or_struck_cells(runtime, data, call, expected):
    (data / "a.xlsx").write_bytes(orders())
    warnings = warnings_of(runtime.run(f"{OPEN}book.{call}"))
    assert [warning.split(": ")[1].split()[0] for warning in warnings] == expected
    assert all("rows 3; columns E" in text or "the first in B2" in text for text in warnings)


@pytest.mark.parametrize("look", ["font_strikeout", "bold"])
def test_a_rule_that_may_strike_cells_gives_a_warning(runtime, data, look):
    with xlsxwriter.Workbook(data / "a.xlsx") as book:
        sheet = book.add_worksheet("S")
        sheet.write_row("A1", ["Crates", "void"])
        rule = {"type": "formula", "criteria": '=$B1="void"', "format": book.add_format({look: 1})}
        sheet.conditional_format("A1:B9", rule)
    warnings = warnings_of(runtime.run(f"{OPEN}book.rows('S')"))
    expected = 'A1:B9 as struck, by a rule on $B1="void"'
    assert [expected in warning for warning in warnings] == [True] * (look != "bold")


def test_a_script_gets_notes_as_records(runtime, data):
    (data / "a.xlsx").write_bytes(orders())
    source = OPEN + "book.notes('S')[0] == Workbook.Note('comment', 'A1', 'Before tax')"
    assert value_of(runtime, source) is True


@pytest.mark.parametrize("far", ["", FAR])
@pytest.mark.parametrize("is_inline", [False, True])
def test_a_run_with_no_font_has_that_of_its_cell(opened, far, is_inline):
    items = [
        "<r><t>48</t></r><r><rPr><b/></rPr><t>39</t></r>",
        '<r><rPr><strike val="0"/></rPr><t>live</t></r>',
        "<r><t>all</t></r><r><rPr><strike/></rPr><t>_x0020_gone</t></r>",
    ]
    held = (f'"inlineStr"><is>{item}</is>' if is_inline else f'"s"><v>{n}</v>'
            for n, item in enumerate(items))  # fmt: skip
    cells = "".join(f'<c r="{a}1" s="1" t={b}</c>' for a, b in zip("ABC", held, strict=True))
    parts = {
        "xl/sharedStrings.xml": f"<sst>{''.join(f'<si>{item}</si>' for item in items)}</sst>",
        "xl/styles.xml": "<styleSheet><fonts><font/><font><strike/></font></fonts>"
        '<cellXfs><xf/><xf fontId="1"/></cellXfs></styleSheet>',
    }
    book = opened(built.xlsx(f'<row r="1">{cells}</row>{far}', **parts))
    assert book.texts("S", 1, 1)[0][:3] == ["~~48~~39", "live", "~~all gone~~"]
    assert book.rows("S", 1, 1)[0][:3] == ["~~48~~39", "live", "all gone"]


@pytest.mark.parametrize("far", ["", FAR])
@pytest.mark.parametrize(
    ("code", "stored", "row", "text"),
    [
        ("0.00 EUR", 1234.5, "1234.5", "1234.50 EUR"),
        ("0.0 kg", 1234.5, "1234.5", "1234.5 kg"),
        ("0 bar", 12, "12", "12 bar"),
        ("G/通用格式", 1234.5, "1234.5", "1234.5"),
        (71, 45351, "2024-02-29", "29/2/2567"),
        (76, 0.5, "12:00:00", "12:00:00"),
        (61, 45351, "45351", "45,351"),
        ("[=0]&quot;-&quot;;yyyy-mm-dd", 45351, "2024-02-29", "2024-02-29"),
        ("[=0]&quot;-&quot;;yyyy-mm-dd", 0, "0", "-"),
        ("[&lt;1]h:mm;0.0", 0.5, "12:00:00", "12:00"),
        ("[&lt;1]h:mm;0.0", 2, "2", "2.0"),
    ],
)
def test_the_section_for_a_number_says_whether_it_is_a_date(opened, far, code, stored, row, text):
    book = opened(built.xlsx(f'<row r="1"><c r="A1" s="1"><v>{stored}</v></c></row>{far}', [code]))
    assert (book.rows("S", 1, 1)[0][0], book.texts("S", 1, 1)[0][0]) == (row, text)


@pytest.mark.parametrize("number", ['r="2" ', ""])
@pytest.mark.parametrize("how", ['hidden="1"', 'hidden="true"', 'ht="0" customHeight="1"'])
def test_hidden_rows_count_only_if_they_hold_something(opened, number, how):
    rows = '<row r="1" hidden="false"><c r="A1"><v>1</v></c></row>'
    rows += f'<row {number}{how}><c r="A2"><v>2</v></c></row><row r="3" {how}/>'
    assert notes_of(opened(built.xlsx(rows))) == [("hidden", "A2", "row 2")]


def test_a_thread_stands_in_for_its_old_comment(opened):
    links = "".join(
        f'<Relationship Id="{kind}" Type="{OFFICE}/{kind}" Target="../{kind}.xml"/>'
        for kind in ("comments", "threadedComment")
    )
    old = '<comment ref="{}"><text><r><t>{}</t></r></text></comment>'
    new = '<threadedComment ref="A1"><text>{}</text></threadedComment>'
    parts = {
        "xl/worksheets/_rels/s.xml.rels": f"<Relationships>{links}</Relationships>",
        "xl/comments.xml": f"<c>{old.format('A1', '[Threaded]')}{old.format('B9', 'Old')}</c>",
        "xl/threadedComment.xml": f"<c>{new.format('Why?')}{new.format('Tax.')}</c>",
    }
    link = '<hyperlinks><hyperlink ref="C9" location="\'a&gt;b\'!A1"/></hyperlinks>'
    assert notes_of(opened(built.xlsx("", after=link, **parts))) == [
        *[("comment", "A1", "Why?"), ("comment", "A1", "Tax."), ("comment", "B9", "Old")],
        ("link", "C9", "#'a>b'!A1"),
    ]


@pytest.mark.parametrize(
    ("first", "moved"),
    [
        ("A1*$A$1+A$1+$A1", "B2*$A$1+B$1+$A2"),
        ("SUM(A:A,1:2,Z1:AA1)", "SUM(B:B,2:3,AA2:AB2)"),
        ("LOG10(A1)+1E5+Q1!A1+'A1 x'!A1", "LOG10(B2)+1E5+Q1!B2+'A1 x'!B2"),
        ('"A1"&amp;T1[[#All],[A1]]&amp;A1_b', '"A1"&T1[[#All],[A1]]&A1_b'),
        ("_xlfn.XLOOKUP(A1)", "XLOOKUP(B2)"),
    ],
)
def test_a_shared_formula_moves_with_its_cell(opened, first, moved):
    rows = f'<row r="1"><c r="C1"><f t="shared" ref="C1:D2" si="0">{first}</f><v>5</v></c></row>'
    rows += '<row r="2"><c r="D2"><f t="shared" si="0"/></c></row>'
    book = opened(built.xlsx(rows))
    assert book.values("S") == [[None, None, 5, None], [None, None, None, f"={moved}"]]
    assert book.formulas("S")["D2"] == f"={moved}"


@pytest.mark.parametrize("result", [0, 4])
def test_each_cell_of_an_array_formula_has_it(opened, result):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet("S")
        sheet.write_column("A1", [2, 3])
        sheet.write_array_formula("B1:B2", "{=A1:A2*2}", None, result)
    book = opened(file.getvalue())
    assert book.formulas("S") == {"B1": "=A1:A2*2", "B2": "=A1:A2*2"}
    assert [row[1] for row in book.values("S")] == ([4, 0] if result else ["=A1:A2*2"] * 2)


def test_a_macro_module_is_no_sheet_and_a_missing_sheet_spares_the_others(opened):
    others = '<sheet name="Module1" sheetId="2" r:id=""/><sheet name="Lost" sheetId="3" r:id="x"/>'
    others += '<sheet name="Module2" sheetId="4" state="veryHidden" r:id="y"/>'
    book = opened(built.xlsx('<row r="1"><c r="A1"><v>1</v></c></row>', sheets=others))
    assert (book.sheets, book.rows("S")) == (["Lost", "S"], [["1"]])
    with pytest.raises(RuntimeError, match="'Lost' is missing"):
        book.rows("Lost")


BLANK = b"\3\0\0\0\0\0\xff\xff"  # the result that xlwt stores for every formula
A1_TIMES_2 = b"\x44\0\0\0\xc0" + b"\x1e\2\0" + b"\x05"


@pytest.mark.parametrize(
    ("tokens", "text"),
    [
        (A1_TIMES_2, "=A1*2"),
        (b"\x25\0\0\2\0\0\0\1\xc0" + b"\x19\x10\0\0" + b"\x15\x13", "=-(SUM($A$1:B3))"),
        (b'\x1d\1\x17\2\0a"\x16' + b"\x42\3\1\0", '=IF(TRUE,"a""",)'),
        (b"\x25\0\0\xff\xff\2\xc0\2\xc0" + b"\x41\x18\0", "=ABS(C:C)"),
        (b"\x18\1", "=?"),
    ],
)
def test_an_uncalculated_xls_formula_is_its_text(opened, tokens, text):
    book = opened(built.xls(("S", {(0, 0): 2.0, (0, 1): BLANK + tokens})))
    assert (book.values("S"), book.formulas("S")) == ([[2, text]], {"B1": text})


def test_an_empty_result_among_real_ones_stays_empty(opened):
    cells = {(0, 0): BLANK + b"\x17\0\0", (0, 1): struct.pack("<d", 4) + A1_TIMES_2}
    assert opened(built.xls(("S", cells))).values("S") == [[None, 4]]


def test_xlsb_has_fonts_hidden_rows_notes_and_formulas(opened):
    def formula(column, tokens, extra=b""):
        stored = struct.pack("<I", len(tokens)) + tokens + struct.pack("<I", len(extra))
        return xlsb_record(9, struct.pack("<IIdH", column, 0, 6, 0) + stored + extra)

    pointer, offset = (b"\1\1\0\0\0", b"\2\0\0\0"), b"\x4c" + struct.pack("<iH", -1, 0xC000)
    records = xlsb_record(0, struct.pack("<I6xH", 1, 0x1000))
    records += xlsb_record(2, struct.pack("<III", 0, 2, 4200 << 2 | 2))
    records += xlsb_record(7, struct.pack("<III", 1, 0, 0)) + formula(2, *pointer)
    records += xlsb_record(427, bytes(16) + struct.pack("<I", len(offset)) + offset + bytes(4))
    records += formula(3, *pointer) + xlsb_record(176, struct.pack("<4I", 0, 0, 0, 1))
    styles = xlsb_record(44, struct.pack("<H", 164) + wide("0 EUR"))
    styles += b"".join(
        xlsb_record(43, struct.pack("<2xH2xH", *f)) for f in [(0, 0), (8, 0), (0, 1)]
    )
    styles += xlsb_record(617, bytes(4))
    styles += b"".join(xlsb_record(47, struct.pack("<2xHH", *s)) for s in [(0, 0)] * 2 + [(164, 1)])
    strings = xlsb_record(19, b"\1" + wide("3401") + struct.pack("<IHH", 1, 3, 2))
    parts = {"xl/styles.bin": styles, "xl/sharedStrings.bin": strings}
    book = opened(built.xlsb({(0, 0): "a"}, records=records, **parts))
    assert book.texts("S", 2) == [["~~4200 EUR~~", "340¹", "6", "6"]]
    assert book.formulas("S") == {"C2": "=C1", "D2": "=D1"}
    assert notes_of(book) == [
        *[("merged", "A1:B1", "a"), ("hidden", "A2:D2", "row 2"), ("struck", "A2", "4200 EUR")]
    ]


def test_ods_keeps_a_drawings_text_out_of_its_cell(opened):
    def cell(content, more=""):
        return f'<table:table-cell office:value-type="string"{more}>{content}</table:table-cell>'

    box = "<draw:frame><draw:text-box><text:p>Draft</text:p></draw:text-box></draw:frame>"
    styles = "".join(
        f'<style:style style:name="{name}" style:family="{family}">'
        f"<style:text-properties {properties}/></style:style>"
        for name, family, properties in [
            ("up", "text", 'style:text-position="super 58%"'),
            ("gone", "table-cell", 'style:text-line-through-type="single"'),
        ]
    )
    cells = cell(f"<text:p>Rent</text:p>{box}") + cell("<text:p>old</text:p>")
    cells += cell('<text:p>340<text:span text:style-name="up">1</text:span></text:p>')
    cells += "<table:table-cell table:formula=\"of:=IF([.A1];[$'a b'.$B$2:.C3];&quot;;&quot;)\"/>"
    columns = '<table:table-column/><table:table-column table:default-cell-style-name="gone"/>'
    book = opened(built.ods(f"{columns}<table:table-row>{cells}</table:table-row>", styles))
    assert book.texts("S") == [["Rent", "~~old~~", "340¹", "=IF(A1,'a b'!$B$2:C3,\";\")"]]
    assert notes_of(book) == [("text_box", "A1", "Draft"), ("struck", "B1", "old")]


def test_an_ods_file_that_repeats_a_cell_over_the_sheet_is_refused(data):
    cell = '<table:table-cell table:number-columns-repeated="16000" office:value-type="float" '
    row = f'<table:table-row table:number-rows-repeated="99999">{cell}office:value="1"/>'
    (data / "a.ods").write_bytes(built.ods(f"{row}</table:table-row>"))
    assert "repeats filled cells" in FileSystem(data).openWorkbook("a.ods").error


def test_a_damaged_drawing_costs_only_the_notes(opened):
    with zipfile.ZipFile(io.BytesIO(orders())) as old:
        parts = {name: old.read(name) for name in old.namelist()}
    book = opened(zipped(parts | {"xl/drawings/drawing1.xml": "<cut"}))
    assert book.texts("S")[0][0] == "€4,200.00"
    with pytest.raises(RuntimeError, match="damaged"):
        book.notes("S")


@pytest.mark.parametrize("member", ["texts", "notes", "formulas"])
def test_an_applications_reader_need_not_have_them(data, member):
    book = types.SimpleNamespace(sheets=["S"], close=lambda: None)
    (data / "a.xlsx").touch()
    with SandboxRuntime(data, excel_reader=types.SimpleNamespace(open=lambda _: Ok(book))) as own:
        assert f"has no {member}()" in own.run(f"{OPEN}book.{member}('S')").error.message
