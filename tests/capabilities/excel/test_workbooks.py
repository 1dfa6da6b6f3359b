"""Each cell comes in its own place and with its own value, or the failure says why not."""

import io
from datetime import date, datetime, time, timedelta

import pytest
import workbook_builder as built
from helpers import SHARED, needs_documents, needs_shared, value_of, warnings_of
from libreoffice import needs_libreoffice, saved_as
from word_builder import docx, p, zipped

from capsand.capabilities import FileSystem

openpyxl = pytest.importorskip("openpyxl")
xlsxwriter = pytest.importorskip("xlsxwriter")
pytestmark = needs_documents

# A value, and its text.
CELLS = [
    *[(7, "7"), (-0.1, "-0.1"), (1e-7, "1e-07"), (123456789012345, "123456789012345")],
    *[
        (1e20, "1e+20"),
        (True, "TRUE"),
        ("007", "007"),
        (" Größe <&> 日本\nb", " Größe <&> 日本\nb"),
    ],
    *[(date(2024, 2, 29), "2024-02-29"), (datetime(2024, 2, 29, 13, 5, 9), "2024-02-29T13:05:09")],
    *[(time(13, 5), "13:05:00"), (timedelta(hours=36), "36:00:00")],
]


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


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


def of_each_kind(is_1904=False):
    book = openpyxl.Workbook()
    book.epoch = datetime(1904, 1, 1) if is_1904 else book.epoch
    book.active.title = "S"
    for column, (value, _) in enumerate(CELLS, 2):
        book.active.cell(3, column, value)
    return book


def assert_has_each_kind(book):
    values, texts = zip(*CELLS, strict=True)
    assert book.rows("S", 1, 3) == [*[[""] * (len(CELLS) + 1)] * 2, ["", *texts]]
    (found,) = book.values("S", 3, 1)
    assert [(type(v), v) for v in found] == [(type(v), v) for v in (None, *values)]


@pytest.mark.parametrize("is_1904", [False, True])
def test_values_keep_their_types_and_their_places(opened, is_1904):
    assert_has_each_kind(opened(saved(of_each_kind(is_1904))))


@pytest.mark.sweep
@needs_libreoffice
@pytest.mark.parametrize("is_1904", [False, True])
@pytest.mark.parametrize("suffix", ["xlsx", "xlsm", "xls", "ods"])
def test_as_libreoffice_saves_it(opened, tmp_path, suffix, is_1904):
    source = of_each_kind(is_1904)
    source.active.append(["=1/0", "=B3*2", '=""', '="a"&"b"', "merged"])
    source.active.merge_cells("E4:F5")
    source.create_sheet("Hidden").sheet_state = "hidden"
    source.save(tmp_path / "a.xlsx")
    book = opened(saved_as(tmp_path / "a.xlsx", suffix).read_bytes())
    assert_has_each_kind(book)
    assert book.sheets == ["S", "Hidden"] and book.dimensions("S").rows == 4
    assert book.rows("S", 4)[0][:6] == ["#DIV/0!", "14", "", "ab", "merged", ""]


@pytest.mark.parametrize("is_far", [False, True])  # a sparse sheet is read another way
@pytest.mark.parametrize(
    ("stored", "shown_as", "is_1904", "text"),
    [
        ("1", 14, False, "1900-01-01"),
        ("59", 14, False, "1900-02-28"),
        ("61", 14, False, "1900-03-01"),
        ("0", 14, True, "1904-01-01"),
        ("-1", 14, False, "1899-12-29"),
        ("45351", 31, False, "2024-02-29"),
        ("45351", 57, True, "2028-03-01"),
        ("45351.99999999999", 22, False, "2024-03-01"),
        ("45351.5", "yyyy-mm-dd", False, "2024-02-29T12:00:00"),
        ("99999999", 14, False, "99999999"),
        ("1e300", "[h]:mm", False, "1e+300"),
        ("-0.5", "[h]:mm", False, "-12:00:00"),
        ("0.5", 20, True, "12:00:00"),
        ("12.5", "0.00 USD", False, "12.5"),
        ("12.5", "0.0&quot; days&quot;", False, "12.5"),
        ("12.5", "[Red]0.0", False, "12.5"),
        ("0.25", 9, False, "0.25"),
        ("7.0", 2, False, "7"),
        ("12345678901234567891", 1, False, "12345678901234567891"),
    ],
)
def test_a_number_is_a_date_only_if_its_format_says_so(
    opened, stored, shown_as, is_1904, text, is_far
):
    rows = f'<row r="1"><c r="A1" s="1"><v>{stored}</v></c></row>'
    rows += '<row r="900000"><c r="Z900000"><v>1</v></c></row>' * is_far
    assert opened(built.xlsx(rows, [shown_as], is_1904=is_1904)).rows("S", 1, 1)[0][0] == text


@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A", "#SPILL!", "#GETTING_DATA"])
def test_an_error_is_its_text(opened, error):
    cells = f'<c r="A1" t="e"><f>x</f><v>{error}</v></c><c r="B1"><v>2</v></c>'
    assert opened(built.xlsx(f'<row r="1">{cells}</row>')).values("S") == [[error, 2]]


def test_cells_with_no_reference_are_placed_by_their_order(opened):
    rows = '<row/><row><c/><c><v>1</v></c></row><row r="4"><c r="B4"/><c><v>2</v></c></row>'
    assert opened(built.xlsx(rows)).values("S", 2) == [[None, 1, None], [None] * 3, [None, None, 2]]


@pytest.mark.parametrize("writer", ["openpyxl", "xlsxwriter"])
def test_a_formula_with_no_stored_value_is_its_text_with_a_warning(runtime, data, writer):
    if writer == "openpyxl":
        book = openpyxl.Workbook()
        book.active.append([2, "=A1*3"])
        book.save(data / "a.xlsx")
    else:
        with xlsxwriter.Workbook(data / "a.xlsx") as book:
            book.add_worksheet("Sheet").write_row(0, 0, [2, "=A1*3"])
    outcome = runtime.run("fs.openWorkbook('a.xlsx').unwrap().values('Sheet')")
    (warning,) = warnings_of(outcome)
    assert outcome.value == [[2, "=A1*3"]] and "no stored value: 1, the first in B1" in warning


def test_merged_cells_chart_sheets_and_hidden_sheets(runtime, data):
    with xlsxwriter.Workbook(data / "a.xlsx") as book:
        sheet = book.add_worksheet("S")
        sheet.merge_range("A1:B2", "both")
        sheet.write_formula("C2", "=1+1", value=2)
        chart = book.add_chart({"type": "bar"})
        chart.add_series({"values": "=S!C2:C2"})
        book.add_chartsheet("Chart").set_chart(chart)
        hidden = book.add_worksheet("Hidden")
        hidden.write("A1", "x")
        hidden.hide()
    source = "book = excelReader.open('a.xlsx').unwrap()\n"
    outcome = runtime.run(source + "{name: book.rows(name) for name in [*book.sheets, 'No']}")
    merged = [["both", "", ""], ["", "", "2"]]
    assert outcome.value == {"S": merged, "Chart": [], "Hidden": [["x"]], "No": None}
    (warning,) = warnings_of(outcome)
    assert "'Hidden': this sheet is hidden" in warning
    sizes = "[book.dimensions('Chart') == Workbook.SheetSize(0, 0), book.dimensions('No')]"
    assert value_of(runtime, source + sizes) == [True, None]


def test_rows_that_are_only_claimed_do_not_count(opened):
    rows = '<row r="1"><c r="A1"><v>1</v></c></row><row r="1048576"><c r="XFD1048576" s="1"/></row>'
    assert opened(built.xlsx(rows, [2], '<dimension ref="A1:XFD1048576"/>')).rows("S") == [["1"]]
    cell = '<table:table-cell office:value-type="float" office:value="1"/>'
    empty = (
        '<table:table-row table:number-rows-repeated="{}">'
        '<table:table-cell table:number-columns-repeated="16384"/></table:table-row>'
    )
    rows = f"{empty.format(999)}<table:table-row>{cell}</table:table-row>{empty.format(10**6)}"
    assert opened(built.ods(rows)).rows("S", 999) == [[""], ["1"]]


def test_a_cell_in_the_far_corner_is_read_in_parts(opened):
    cells = '<row r="1"><c r="A1"><v>1</v></c></row>'
    book = opened(built.xlsx(cells + '<row r="1048576"><c r="XFD1048576"><v>2</v></c></row>'))
    assert (book.dimensions("S").columns, book.values("S", 1048576)[0][-1]) == (16384, 2)
    with pytest.raises(RuntimeError, match="in parts, with start and count=122"):
        book.rows("S")


@pytest.mark.parametrize("last_row", [2, 60_000])
@pytest.mark.parametrize(
    "write",
    [
        built.xlsb,
        lambda cells: built.xlsb(cells, has_short_cells=True),
        lambda cells: built.xls(("S", cells)),
    ],
)
def test_the_binary_formats(opened, write, last_row):
    cells = {(1, 1): "a", (1, 2): 7.0, (1, 3): 7, (1, 4): (45351.0,), (1, 5): (-1.0,)}
    book = opened(write(cells | {(last_row, 200): 0.5}))
    assert book.rows("S", 2, 1)[0][:6] == ["", "a", "7", "#DIV/0!", "2024-02-29", "1899-12-29"]
    assert book.values("S", last_row + 1) == [[None] * 200 + [0.5]]


def test_an_xlsb_file_may_count_from_1904(opened):
    assert opened(built.xlsb({(0, 0): (45351.0,)}, is_1904=True)).rows("S") == [["2028-03-01"]]


def test_an_xls_file_lists_its_chart_sheets(opened):
    book = opened(built.xls(("Chart", None), ("S", {(0, 0): 1.0})))
    assert {name: book.rows(name) for name in book.sheets} == {"Chart": [], "S": [["1"]]}


def test_paging_gives_each_row_once_from_one_parse(monkeypatch):
    from capsand.capabilities.excel.worker import book, xlsx

    parses, original = [], xlsx.Xlsx.sheet
    monkeypatch.setattr(xlsx.Xlsx, "sheet", lambda *given: parses.append(1) or original(*given))
    rows = "".join(f'<row r="{n}"><c r="A{n}"><v>{n}</v></c></row>' for n in range(1, 301))
    parser = book.Book(io.BytesIO(built.xlsx(rows)))
    pages = [row for start in (1, 101, 201) for row in parser.values("S", start, 100)]
    assert pages == [[n] for n in range(1, 301)] and len(parses) == 1


def test_misuse_raises(opened):
    book = opened(saved(of_each_kind()))
    assert book.rows("S", 4) == book.rows("S", 1, 0) == []
    with pytest.raises(ValueError, match="count from 1"):
        book.rows("S", 0)
    book.close()
    with pytest.raises(ValueError, match="closed"):
        book.rows("S")


GOOD = built.xlsx('<row r="1"><c r="A1"><v>1</v></c></row>')
BAD = {
    "password": lambda: built.container("EncryptedPackage"),
    "with a password": lambda: built.xls(("S", {}), has_password=True),
    "truncated": lambda: GOOD[:-40],
    "truncated or damaged": lambda: built.xls(("S", {}))[:70],
    "CSV": lambda: b"a;b\r\n1;2\r\n",
    "such as CSV": lambda: "a\tb\r\n".encode("utf-16"),
    "HTML": lambda: b"\xef\xbb\xbf<table><tr><td>1</td></tr></table>",
    "old Word file": lambda: built.container("WordDocument"),
    "fs.openWord": lambda: docx(p("a")),
    "empty": bytes,
    "zip archive": lambda: zipped({"a.txt": "a"}),
    "zip bomb": lambda: built.xlsx("", **{"xl/sharedStrings.xml": bytes(130 << 20)}),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_input_names_its_cause(data, cause):
    (data / "a.xls").write_bytes(BAD[cause]())
    failure = FileSystem(data).openWorkbook("a.xls")
    assert cause in failure.error and failure.error.startswith("a.xls")
    assert failure.code == ("encrypted_document" if "password" in cause else "invalid_document")


def test_a_sheet_that_is_cut_short_is_not_taken_for_whole(opened):
    whole = '<worksheet><sheetData><row r="1"><c r="A1"><v>1</v></c></row><row r="2"><c r="A2"><v>2'
    for sheet in (whole, whole.replace(' r="A1"', "")):
        with pytest.raises(RuntimeError, match="damaged"):
            opened(built.xlsx("", **{"xl/worksheets/s.xml": sheet})).rows("S")


@needs_shared
@pytest.mark.parametrize("path", sorted(SHARED.glob("documents/*.xlsx")), ids=lambda p: p.name)
def test_other_peoples_workbooks_read_as_openpyxl_reads_them(opened, path):
    book = opened(path.read_bytes())
    for sheet in openpyxl.load_workbook(path, data_only=True).worksheets:
        rows = enumerate(book.values(sheet.title), 1)
        found = {(r, c): v for r, row in rows for c, v in enumerate(row, 1) if v is not None}
        assert found == {at: c.value for at, c in sheet._cells.items() if c.value is not None}  # noqa: SLF001
