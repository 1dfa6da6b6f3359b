"""The tools on workbooks and Word files."""

import json
import re
import shutil
import types

import helpers
import pytest
from make_report import report
from mcp_client import serving

from capsand.capabilities import Err, Ok
from capsand.runtime import Limits, SandboxRuntime

openpyxl = pytest.importorskip("openpyxl")
docx = pytest.importorskip("docx")
pytestmark = helpers.needs_documents

SHARED = helpers.SHARED / "documents"
ROWS, CLAUSES = 1200, 300


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "Hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path)


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    folder = tmp_path_factory.mktemp("office")
    (folder / "old").mkdir()
    save_workbook(
        folder / "sales.xlsx",
        Small=[[], [None, "Title"], [None, "Item", None, "Price"], [None, "a|b *c*\nd", None, 7.0]],
        Empty=[],
        Long=[["Name", "Amount"], *([f"item {n}", n] for n in range(2, ROWS + 1))],
        Hidden=[["needle", "=1+2"]],
    )
    save_workbook(
        folder / "old" / "WORDY.XLSX", Notes=[[f"{n} " + "é|" * 15_000] for n in range(9)]
    )
    document = docx.Document()
    document.core_properties.title = "Terms"
    document.add_heading("Start", 1)
    for number in range(2, CLAUSES):
        document.add_paragraph(f"Clause {number}: " + "words " * 10)
    document.add_heading("End", 2)
    document.add_paragraph("first line\na *needle* here")
    document.save(folder / "terms.docx")
    (folder / "report.pdf").write_bytes(report())
    (folder / "old" / "really-a-pdf.docx").write_bytes(report())
    (folder / "old" / "cut.xlsx").write_bytes((folder / "sales.xlsx").read_bytes()[:900])
    for name in ("~$terms.docx", "notes.dot.txt", "letter.odt"):
        (folder / name).write_text("needle")
    return folder


@pytest.fixture(scope="module")
def server(office):
    with serving(office) as server:
        yield server


def pages_of(server, path, **arguments):
    answers = server.follow("read_pages", filePath=path, **arguments)
    return [page for answer in answers for page in answer["pages"]]


def ask(folder, tool, arguments, **options):
    with SandboxRuntime(folder, **options) as runtime:
        (function,) = (each for each in runtime.tools() if each.__name__ == tool)
        return json.loads(function(**arguments))


@pytest.mark.parametrize(
    ("pattern", "paths", "left_out"),
    [
        (None, ["report.pdf"], 6),
        ("*r*", ["report.pdf"], 3),
        ("*.pdf", ["report.pdf"], 0),
        ("*.docx", ["old/really-a-pdf.docx", "terms.docx"], 0),
        ("**/*.XLS*", ["old/WORDY.XLSX", "old/cut.xlsx", "sales.xlsx"], 0),
        ("sales.xlsx", ["sales.xlsx"], 0),
        ("*t.*", ["notes.dot.txt", "old/cut.xlsx", "report.pdf"], 0),
    ],
)
def test_a_pattern_with_a_suffix_lists_other_kinds(server, pattern, paths, left_out):
    answer = server.json("list_documents", pattern=pattern)
    assert [file["filePath"] for file in answer["files"]] == paths
    assert re.findall(r"\d+", answer.get("note", "0")) == [str(left_out)]


def test_a_page_tells_the_sheet_the_row_and_the_column_of_each_cell(server):
    small, empty = pages_of(server, "sales.xlsx", pages="1-2")
    assert small["markdown"].split("\n") == [
        "## Sheet Small, rows 1 to 4 of 4",
        "",
        "| Row | B | D |",
        "| --- | --- | --- |",
        "| 2 | Title |  |",
        "| 3 | Item | Price |",
        r"| 4 | a\|b \*c\*<br>d | 7 |",
    ]
    assert (small["sheet"], small["firstRow"], small["lastRow"]) == ("Small", 1, 4)
    assert (empty["sheet"], empty["empty"], small["empty"]) == ("Empty", True, False)


def test_cursors_give_each_row_once(server):
    *pages, hidden = pages_of(server, "sales.xlsx", maxPages=4)[2:]
    found = re.findall(r"\| (\d+) \| item \1 \| \1 \|", "".join(page["markdown"] for page in pages))
    assert [*map(int, found)] == [*range(2, ROWS + 1)]
    assert pages[-1]["topRow"] == {"A1": "Name", "B1": "Amount"}
    assert hidden["sheetIsHidden"] and "formula" in hidden["warning"]
    assert "warning" not in pages[-1] and "sheetIsHidden" not in pages[-1]


def test_a_page_that_is_too_large_comes_in_pieces(server):
    pieces = pages_of(server, "old/WORDY.XLSX")
    assert len(pieces) > 1 and {piece["page"] for piece in pieces} == {1}
    assert "".join(piece["markdown"] for piece in pieces).count(r"é\|") == 9 * 15_000


def test_a_workbook_is_described_by_its_sheets(server):
    answer = server.json("describe_document", filePath="sales.xlsx")
    assert [(each["title"], each["page"]) for each in answer["outline"]] == [
        *[("Small", 1), ("Empty", 2), ("Long", 3), ("Hidden", 15)]
    ]
    assert (answer["pageCount"], answer["pagesWithoutText"]) == (15, [2])
    assert answer["sheets"][0] == {
        **{"name": "Small", "rows": 4, "columns": 4, "firstPage": 1, "lastPage": 1},
        **{"rowsPerPage": 100, "hidden": False, "topRow": {"B3": "Item", "D3": "Price"}},
    }


def test_a_match_names_its_cell(server):
    def matches(query, **how):
        answers = server.follow("find_in_document", filePath="sales.xlsx", query=query, **how)
        assert answers[-1]["coverageComplete"]
        return [match for answer in answers for match in answer["matches"]]

    assert matches("1101", matchMode="exact", ocr=True) == [
        {"page": 14, "line": 1, "sheet": "Long", "cell": "B1101", "context": "item 1101 | 1101"}
    ]
    assert [match["cell"] for match in matches("a|b *c* d")] == ["B4"]
    cells = [match["cell"] for match in matches("item 11", maxResults=40)]
    assert cells == [f"A{n}" for n in range(ROWS) if str(n).startswith("11")]


def test_a_word_file_is_read_in_stretches_of_paragraphs(server):
    pages = pages_of(server, "terms.docx", maxPages=2)
    assert [page["firstParagraph"] - 1 for page in pages[1:]] + [CLAUSES + 1] == [
        page["lastParagraph"] for page in pages
    ]
    found = re.findall(r"Clause (\d+)", "".join(page["markdown"] for page in pages))
    assert len(pages) > 2 and [*map(int, found)] == [*range(2, CLAUSES)]
    about = server.json("describe_document", filePath="terms.docx")
    assert (about["pageCount"], about["metadata"]["Title"]) == (len(pages), "Terms")
    assert about["outline"] == [
        {"title": "Start", "page": 1, "level": 0},
        {"title": "End", "page": len(pages), "level": 1},
    ]
    (match,) = server.json("find_in_document", filePath="terms.docx", query="*needle*")["matches"]
    assert (match["page"], match["paragraph"]) == (len(pages), CLAUSES + 1)


def test_a_folder_is_searched_through_all_kinds(server):
    answers = server.follow("find_in_documents", query="needle", maxResults=1)
    found = [match["filePath"] for answer in answers for match in answer["matches"]]
    assert found == ["notes.dot.txt", "sales.xlsx", "terms.docx"]
    assert not answers[-1]["coverageComplete"]
    assert [(each["filePath"], each["error"]) for each in answers[0]["unsearched"]] == [
        ("letter.odt", "unsupported"),
        ("old/cut.xlsx", "invalid_document"),
    ]
    assert server.json("find_in_documents", query="needle", pattern="*.pdf")["documentCount"] == 1


@pytest.mark.parametrize("tool", ["pdf_info", "pdf_extract_text", "pdf_render_page", "view_pages"])
def test_a_tool_for_pdfs_names_the_one_to_use(server, tool):
    arguments = {"path": "terms.docx"} | ({"page": 1} if tool == "pdf_render_page" else {})
    if tool == "view_pages":
        arguments = {"filePath": "sales.xlsx", "pages": 1}
    failure = server.failure(tool, **arguments)
    assert failure["error"] == "invalid_pdf" and "read_pages" in failure["recovery"]


def test_a_pdf_is_read_under_any_name(server):
    assert pages_of(server, "old/really-a-pdf.docx") == pages_of(server, "report.pdf")


def test_a_cursor_goes_stale(office, tmp_path):
    shutil.copy(office / "sales.xlsx", tmp_path)
    arguments = {"filePath": "sales.xlsx"}
    arguments["cursor"] = ask(tmp_path, "read_pages", arguments)["nextCursor"]
    assert ask(tmp_path, "read_pages", arguments)["returnedPages"][0] == 11
    save_workbook(tmp_path / "sales.xlsx", Other=[[1]])
    assert ask(tmp_path, "read_pages", arguments)["error"] == "stale_cursor"


@pytest.mark.parametrize(
    ("path", "name"),
    [
        *(
            ("sales.xlsx", name)
            for name in ("fs.openWorkbook", "excelReader.open", "Workbook.rows")
        ),
        *(("terms.docx", name) for name in ("fs.openWord", "wordReader.open", "Word.markdown")),
    ],
)
def test_on_call_is_asked(office, path, name):
    def deny(call):
        return Err("No.", "mine") if (call.name, call.paths) == (name, (path,)) else None

    for tool, more in (("read_pages", {}), ("find_in_document", {"query": "e"})):
        assert ask(office, tool, {"filePath": path} | more, on_call=deny)["error"] == "mine"


def test_a_withheld_reader_reads_nothing(office):
    withheld = {"capabilities": {"excelReader": None}}
    answer = ask(office, "read_pages", {"filePath": "sales.xlsx"}, **withheld)
    assert answer["error"] == "permission_denied"
    assert ask(office, "read_pages", {"filePath": "terms.docx"}, **withheld)["pages"]


def test_the_limit_on_calls_holds(office):
    arguments = {"filePath": "sales.xlsx", "maxPages": 50}
    answer = ask(office, "read_pages", arguments, limits=Limits(calls=12))
    assert answer["error"] == "resource_limit"


def test_the_bound_reader_is_used_and_a_bad_sheet_spares_the_others(office):
    def dimensions(sheet):
        if sheet == "Bad":
            Err("It is damaged.", "invalid_document").unwrap()
        return types.SimpleNamespace(rows=1, columns=28)

    book = types.SimpleNamespace(sheets=["Bad", "Mine"], dimensions=dimensions, close=lambda: None)
    book.rows = lambda sheet, start, count: [[""] * 27 + ["own"]]
    bound = {"excel_reader": types.SimpleNamespace(open=lambda src: Ok(book))}
    bad, good = ask(office, "read_pages", {"filePath": "sales.xlsx"}, **bound)["pages"]
    assert bad["error"] == "It is damaged." and "| 1 | own |" in good["markdown"]
    answer = ask(office, "find_in_document", {"filePath": "sales.xlsx", "query": "own"}, **bound)
    assert [match["cell"] for match in answer["matches"]] == ["AB1"]
    assert (answer["damagedPages"], answer["coverageComplete"]) == ([1], False)


@pytest.mark.sweep
@pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared")
def test_other_peoples_files_are_described_read_and_searched():
    with serving(SHARED, "--read-only") as server:
        files = server.json("list_documents", pattern="*.*")["files"]
        assert len(files) == len([*SHARED.glob("*.*")])
        for path in (file["filePath"] for file in files):
            pages = pages_of(server, path, maxPages=50)
            assert len(pages) == server.json("describe_document", filePath=path)["pageCount"]
            assert not any("error" in page for page in pages)
            text = "\n".join(page["markdown"] for page in pages)
            text = re.sub(r"## Sheet .*|\| Row .*|(!\[.*?)?\]\(.*?\)", "", text)  # not searched
            text = re.sub(r"(?m)^- (Merged.*|.*? [A-Z]+\d+\b)", "", text)  # nor is a note's label
            query = max(re.findall(r"[A-Za-z]+", text), key=len)
            assert server.json("find_in_document", filePath=path, query=query)["matches"], path
