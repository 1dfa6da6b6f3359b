"""The tools on presentations and text files, and on what workbooks and Word files mean."""

import gc
import json
import os
import re
import threading
import time
import types
from datetime import date

import pytest
from helpers import needs_documents
from word_builder import docx, p, r

from capsand.capabilities import Err, Ok
from capsand.capabilities.core import worker_cap
from capsand.runtime import SandboxRuntime


def tools_of(runtime):
    def decoding(tool):
        return lambda *args, **kwargs: json.loads(tool(*args, **kwargs))

    named = {tool.__name__: decoding(tool) for tool in runtime.tools("pages")}
    return types.SimpleNamespace(**named)


@pytest.fixture
def tools(tmp_path):
    with SandboxRuntime(tmp_path) as runtime:
        yield tools_of(runtime)


def save_costs(path, rows=0):
    xlsxwriter = pytest.importorskip("xlsxwriter")
    with xlsxwriter.Workbook(path) as book:
        sheet, struck = book.add_worksheet("S"), book.add_format({"font_strikeout": 1})
        cells = [(4200, "[$€-407]#,##0.00"), (1.234, "0.0"), (date(2024, 2, 3), "dd/mm/yyyy")]
        cells += [(date(2024, 2, 3), "d mmm yyyy"), (55, ";;;")]
        for column, (value, code) in enumerate(cells):
            sheet.write(0, column, value, book.add_format({"num_format": code}))
        sheet.write_row("A2", ["a|b", "~~typed~~"])
        sheet.write("A2", "a|b", struck)
        sheet.write("A3", 7777)
        sheet.set_row(2, None, None, {"hidden": True})
        sheet.set_column("D:D", None, None, {"hidden": True})
        sheet.merge_range("A4:B4", "both")
        sheet.write_comment("A1", "Before the\nrefund")
        sheet.insert_textbox("A9000", "Rates exclude mileage")
        sheet.write_column("A5", [f"item {n}" for n in range(rows)])
        if rows > 150:  # on a page that has no notes
            sheet.write("B150", 9000, book.add_format({"num_format": '0.0,"k"'}))
        book.add_worksheet("Cover").insert_textbox("B2", "Only a box")


@needs_documents
def test_a_workbooks_page_has_the_shown_text_and_the_notes(tools, tmp_path):
    save_costs(tmp_path / "a.xlsx")
    first, cover = tools.read_pages("a.xlsx")["pages"]
    assert first["markdown"].split("\n")[2:] == [
        "| Row | A | B | C | D (hidden) | E |",
        "| --- | --- | --- | --- | --- | --- |",
        "| 1 | €4,200.00 | 1.2 (=1.234) | 03/02/2024 (=2024-02-03) | 3 Feb 2024 | (=55) |",
        r"| 2 | ~~a\|b~~ | \~\~typed\~\~ |  |  |  |",
        "| 3 (hidden) | 7777 |  |  |  |  |",
        "| 4 | both |  |  |  |  |",
        "",
        "- Comment on A1: Before the<br>refund",
        "- Text box at A9000:E9006: Rates exclude mileage",
        "- Merged, with the value in the first cell: A4:B4",
    ]
    assert cover["markdown"].endswith("Only a box") and not cover["empty"]
    assert tools.describe_document("a.xlsx")["pagesWithoutText"] == []


@needs_documents
@pytest.mark.parametrize(
    ("query", "mode", "expected"),
    [
        ("€4,200.00", "exact", [{"cell": "A1"}]),
        ("4200", "exact", [{"cell": "A1"}]),
        ("1.2", "contains", [{"cell": "B1"}]),
        ("1.234", "contains", [{"cell": "B1"}]),
        ("2024-02-03", "exact", [{"cell": "C1"}, {"cell": "D1", "cellIsHidden": True}]),
        ("a|b", "exact", [{"cell": "A2"}]),
        ("item 120", "exact", [{"cell": "A125"}]),
        ("9000", "exact", [{"cell": "B150"}]),
        ("9.0k", "contains", [{"cell": "B150"}]),
        ("the refund", "contains", [{"cell": "A1", "note": "comment"}]),
        ("mileage", "contains", [{"cell": "A9000", "note": "text_box"}]),
        ("a box", "contains", [{"cell": "B2", "note": "text_box"}]),
    ],
)
def test_a_search_finds_what_is_shown_stored_or_noted_once(tools, tmp_path, query, mode, expected):
    save_costs(tmp_path / "a.xlsx", rows=250)
    answer = tools.find_in_document("a.xlsx", query, mode)
    fields = ("cell", "note", "cellIsHidden")
    assert [{k: m[k] for k in fields if k in m} for m in answer["matches"]] == expected
    assert answer["coverageComplete"]


@needs_documents
def test_notes_that_are_denied_or_damaged_are_not_passed_over(tmp_path):
    save_costs(tmp_path / "a.xlsx")

    def failing(code):
        return lambda call: Err("No notes.", code) if call.name == "Workbook.notes" else None

    with SandboxRuntime(tmp_path, on_call=failing("permission_denied")) as runtime:
        assert tools_of(runtime).read_pages("a.xlsx")["error"] == "permission_denied"
    with SandboxRuntime(tmp_path, on_call=failing("invalid_document")) as runtime:
        page = tools_of(runtime).read_pages("a.xlsx")["pages"][0]
        assert "€4,200.00" in page["markdown"] and "No notes." in page["warning"]
        assert not tools_of(runtime).find_in_document("a.xlsx", "refund")["coverageComplete"]


@pytest.fixture
def workers(monkeypatch):
    """The connection for which each parser's worker was started."""
    started, seat = [], worker_cap.seats.seat

    def seat_and_note(connection, start, *, wait):
        worker = seat(connection, start, wait=wait)
        if worker and connection.status:  # a search's worker has no file
            started.append(connection)
        return worker

    monkeypatch.setattr(worker_cap.seats, "seat", seat_and_note)
    return started


def settle(path):
    """Wait until the file's times can tell it from a later version."""
    time.sleep(0.05 if os.stat(path).st_ctime_ns % 10**9 else 2.2)


@needs_documents
def test_calls_share_one_parse_until_the_file_changes_or_the_runtime_closes(tmp_path, workers):
    runtime = SandboxRuntime(tmp_path)
    tools = tools_of(runtime)
    for count, rows in enumerate([5000, 5001], 1):
        save_costs(tmp_path / "a.xlsx", rows)
        settle(tmp_path / "a.xlsx")
        assert tools.describe_document("a.xlsx")["sheets"][0]["rows"] == rows + 4
        assert "item 3000" in tools.read_pages("a.xlsx", 31)["pages"][0]["markdown"]
        assert len(tools.find_in_document("a.xlsx", "item 5000")["matches"]) == count - 1
        assert len(workers) == count and workers[-1].has_worker
    runtime.close()
    gc.collect()
    assert not any(each.has_worker for each in workers)


def test_a_kept_worker_ends_when_it_has_been_idle(tools, tmp_path, workers, monkeypatch):
    start = threading.Timer.start

    def start_short(timer):
        timer.interval = 0.05
        start(timer)

    monkeypatch.setattr(threading.Timer, "start", start_short)
    (tmp_path / "a.txt").write_text("line\n" * 10_000)
    settle(tmp_path / "a.txt")
    assert tools.read_pages("a.txt")["truncated"]
    deadline = time.monotonic() + 30
    while workers[0].has_worker and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not workers[0].has_worker


@needs_documents
def test_a_word_files_open_changes_are_shown_and_searched(tools, tmp_path):
    cut = '<w:del w:author="A"><w:r><w:delText>{}</w:delText></w:r></w:del>'.format
    body = p("Capped at ", cut("two million"), f'<w:ins w:author="B">{r("ten")}</w:ins>', " pounds")
    (tmp_path / "a.docx").write_bytes(docx(body + p(cut("No refunds")) + p("End")))
    (page,) = tools.read_pages("a.docx")["pages"]
    assert (
        "<del>two million</del><ins>ten</ins>" in page["markdown"] and "tracked" in page["warning"]
    )
    assert tools.describe_document("a.docx")["openChangeCount"] == 3

    def found(query):
        (match,) = tools.find_in_document("a.docx", query)["matches"]
        return match["paragraph"], match.get("inOldWording", False), match["openChanges"][0]["text"]

    assert found("at ten pounds") == found("Capped") == (1, False, "two million")
    assert found("at two million pounds") == (1, True, "two million")
    assert found("refunds") == (2, True, "No refunds")


@pytest.fixture
def deck(tmp_path):
    pptx = pytest.importorskip("pptx")
    from pptx.chart.data import CategoryChartData
    from pptx.enum.chart import XL_CHART_TYPE

    deck = pptx.Presentation()
    deck.core_properties.title = "Review"
    first, second = (deck.slides.add_slide(deck.slide_layouts[n]) for n in (1, 6))
    first.shapes.title.text = "Results"
    body = first.placeholders[1].text_frame
    body.text = "Sales of 340"
    for text, look in ("1", {"baseline": "30000"}), (" lost", {"strike": "sngStrike"}):
        run = body.paragraphs[0].add_run()
        run.text = text
        run.font._element.attrib.update(look)  # noqa: SLF001
    inner = body.add_paragraph()
    inner.text, inner.level = "*north*", 1
    first.notes_slide.notes_text_frame.text = "Mention the refund"
    data = CategoryChartData(number_format="0%")
    data.categories = [date(2024, 1, 31), date(2024, 2, 29)]
    data.add_series("Margin", [0.25, 0.315])
    second.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 3_000_000, 9, 9, data)
    table = second.shapes.add_table(2, 2, 0, 2_000_000, 9, 9).table
    for cell, text in zip(table.iter_cells(), ["Port", "Tonnes", "a|b", "81"], strict=True):
        cell.text = text
    group = second.shapes.add_group_shape()
    for left, text in (900_000, "right"), (0, "left"), (0, "unseen"):
        (box := group.shapes.add_textbox(left, 0, 9, 9)).text = text
    box.element.find(".//{*}cNvPr").set("hidden", "1")
    second.element.set("show", "0")
    deck.save(tmp_path / "a.pptx")


@needs_documents
def test_a_slide_is_a_page(tools, deck):
    first, second = tools.read_pages("a.pptx")["pages"]
    assert first["markdown"].split("\n\n") == [
        *["# Results", "- Sales of 340¹ ~~lost~~\n  - \\*north\\*"],
        *["## Speaker notes", "Mention the refund"],
    ]
    assert second["markdown"].split("\n\n") == [
        *["left", "right", "| Port | Tonnes |\n| --- | --- |\n| a\\|b | 81 |", "Chart"],
        "Margin: 2024-01-31 = 25%; 2024-02-29 = 32% (=0.315)",
    ]
    assert second["slideIsHidden"] and second["hasHiddenText"] and "slideIsHidden" not in first
    about = tools.describe_document("a.pptx")
    assert (about["format"], about["metadata"]["Title"]) == ("presentation", "Review")
    assert about["outline"] == [{"title": "Results", "page": 1, "level": 0}]
    for query, page in ("refund", 1), ("*north*", 1), ("a|b 81", 2), ("25%", 2):
        assert [m["page"] for m in tools.find_in_document("a.pptx", query)["matches"]] == [page]


@needs_documents
def test_text_boxes_that_share_rows_and_columns_are_a_table(tools, tmp_path):
    deck = pytest.importorskip("pptx").Presentation()
    compared, cards = (deck.slides.add_slide(deck.slide_layouts[n]) for n in (4, 6))
    for shape, text in zip(compared.shapes, ["Plans", "Basic", "$10", "Full", "$90"], strict=True):
        shape.text = text
    for n, text in enumerate(["4.2M", "", "48", "Sales", "", "Staff", "Unaudited"]):
        cards.shapes.add_textbox(n % 3 * 10**6, n // 3 * 10**6, 9, 9).text = text
    deck.save(tmp_path / "a.pptx")
    assert [page["markdown"] for page in tools.read_pages("a.pptx")["pages"]] == [
        "# Plans\n\n| Basic | Full |\n| --- | --- |\n| $10 | $90 |",
        "| 4.2M | 48 |\n| --- | --- |\n| Sales | Staff |\n\nUnaudited",
    ]


@needs_documents
def test_text_off_the_slide_is_left_out_and_flagged(tools, tmp_path):
    deck = pytest.importorskip("pptx").Presentation()
    width, height, inch = deck.slide_width, deck.slide_height, 914_400
    edge, parked, grouped, titled = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(4))
    edge.shapes.add_textbox(-inch, 0, 2 * inch, inch).text = "astride"
    turned = edge.shapes.add_textbox(-inch, -inch, 4 * inch, inch // 2)
    turned.text, turned.rotation = "turned", 90
    for left, top in (width, 0), (0, height), (-inch, 0), (0, -inch):
        parked.shapes.add_textbox(left, top, inch, inch).text = "draft"
    group = grouped.shapes.add_group_shape()
    for left, text in (2 * width, "moved in"), (3 * width, "draft"):
        group.shapes.add_textbox(left, 0, inch, inch).text = text
    group.left = 0
    titled.shapes.title.text = "draft"
    inherited = deck.slide_layouts[5].placeholders[0]
    inherited.left, inherited.top, inherited.width, inherited.height = 0, -2 * inch, inch, inch
    deck.save(tmp_path / "a.pptx")
    pages = tools.read_pages("a.pptx")["pages"]
    assert [page["markdown"] for page in pages] == ["turned\n\nastride", "", "moved in", ""]
    found = tools.find_in_document("a.pptx", "draft")
    assert (found["matches"], found["pagesWithHiddenText"]) == ([], [2, 3, 4])
    assert tools.describe_document("a.pptx")["outline"] == []


@needs_documents
@pytest.mark.parametrize("place", ["run", "paragraph", "cell", "footer"])
def test_the_page_of_a_word_file_that_hides_text_is_flagged(tools, tmp_path, place):
    document = pytest.importorskip("docx").Document()
    *_, last = (document.add_paragraph("word " * 500) for _ in range(2))
    holder = {
        "run": lambda: last,
        "paragraph": document.add_paragraph,
        "cell": lambda: document.add_table(1, 1).cell(0, 0).add_paragraph(),
        "footer": document.sections[0].footer.add_paragraph,
    }[place]()
    document.save(tmp_path / "plain.docx")
    holder.add_run("secret").font.hidden = True
    document.save(tmp_path / "a.docx")
    first, second = tools.read_pages("plain.docx")["pages"]
    assert tools.read_pages("a.docx")["pages"] == [first, second | {"hasHiddenText": True}]
    found = tools.find_in_document("a.docx", "secret")
    assert (found["matches"], found["pagesWithHiddenText"]) == ([], [2])
    assert "pagesWithHiddenText" in json.dumps(tools.find_in_documents("secret"))


@needs_documents
def test_a_presentation_that_cannot_be_read_says_why(tools, tmp_path, deck):
    (tmp_path / "cut.pptx").write_bytes((tmp_path / "a.pptx").read_bytes()[:900])
    (tmp_path / "word.pptx").write_bytes(docx(p("a")))
    assert "truncated" in tools.read_pages("cut.pptx")["message"]
    assert "It is a Word file" in tools.read_pages("word.pptx")["message"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_csv_file_is_paged_by_whole_records(tools, tmp_path, encoding):
    text = "id;note\n" + "\n".join(f'{n:05};"é\n{"x" * 90}\n```"' for n in range(200))
    (tmp_path / "a.csv").write_text(text, encoding, newline="\r\n")
    pages = tools.read_pages("a.csv")["pages"]
    bodies = [re.fullmatch("````csv\n(.*)\n````", p["markdown"], re.DOTALL)[1] for p in pages]
    assert len(pages) > 3 and "\n".join(bodies) == text
    assert all(body.count('"') % 2 == 0 for body in bodies)
    assert [page["firstLine"] for page in pages] == [1, *(p["lastLine"] + 1 for p in pages[:-1])]
    assert (pages[-1]["lastLine"], pages[-1]["topLine"]) == (601, "id;note")
    (match,) = tools.find_in_document("a.csv", '00150;"é')["matches"]
    assert match["fileLine"] == 452


def test_markdown_is_given_as_it_is_with_its_outline(tools, tmp_path):
    text = "# One\n\n```\n# code\n```\n\n" + "Some *words*.\n\n" * 400 + "## Two ##\nEnd"
    (tmp_path / "a.md").write_text(text)
    (tmp_path / "empty.txt").touch()
    assert "\n".join(page["markdown"] for page in tools.read_pages("a.md")["pages"]) == text
    outline = tools.describe_document("a.md")["outline"]
    assert [tuple(heading.values()) for heading in outline] == [("One", 1, 0), ("Two", 2, 1)]
    assert tools.read_pages("empty.txt")["pages"][0]["empty"]


def test_no_encoding_is_guessed_and_binary_files_are_refused(tools, tmp_path):
    (tmp_path / "a.txt").write_bytes("Größe 12, für die Straße".encode("cp1252"))
    (tmp_path / "b.txt").write_bytes(b"a\0b\0")
    (page,) = tools.read_pages("a.txt")["pages"]
    assert "Gr\ufffd\ufffde 12" in page["markdown"] and "not UTF-8" in page["warning"]
    answer = tools.find_in_document("a.txt", "Größe")
    assert (answer["pagesNotInUtf8"], answer["coverageComplete"]) == ([1], False)
    assert tools.read_pages("b.txt")["error"] == "invalid_document"


@needs_documents
@pytest.mark.parametrize(("path", "name"), [("a.txt", "fs.readText"), ("a.pptx", "fs.readBytes")])
def test_on_call_is_asked_and_the_directory_is_not_left(tmp_path, deck, path, name):
    (tmp_path / "a.txt").write_text("words\n" * 10_000)
    (tmp_path / "inner").mkdir()
    denied = set()

    def on_call(call):
        return Err("No.", "mine") if (call.name, call.paths) in denied else None

    with SandboxRuntime(tmp_path, on_call=on_call) as runtime:
        assert tools_of(runtime).read_pages(path)["pages"]
        denied.add((name, (path,)))  # the worker that is kept must make no difference
        assert tools_of(runtime).read_pages(path)["error"] == "mine"
    with SandboxRuntime(tmp_path / "inner") as runtime:
        assert tools_of(runtime).read_pages(f"../{path}")["error"] == "path_outside_root"


def test_a_folder_search_names_every_file_that_it_could_not_read(tools, tmp_path):
    (tmp_path / "pdf-renders").mkdir()
    for name in ("a.txt", "b.CSV", "c.odt", "mail", "~$lock.docx", "pdf-renders/a-page1.png"):
        (tmp_path / name).write_text("a needle")
    answer = tools.find_in_documents("needle")
    assert [match["filePath"] for match in answer["matches"]] == ["a.txt", "b.CSV"]
    unsearched = [(each["filePath"], each["error"]) for each in answer["unsearched"]]
    assert unsearched == [("c.odt", "unsupported"), ("mail", "unsupported")]
    assert not answer["coverageComplete"]
    narrowed = tools.find_in_documents("needle", pattern="*.csv")
    assert (narrowed["documentCount"], narrowed["coverageComplete"]) == (1, True)
    assert "script" in tools.read_pages("c.odt")["recovery"]


def test_many_files_that_were_not_read_are_named_over_several_answers(tools, tmp_path):
    for number in range(250):
        (tmp_path / f"{number}.png").touch()
    first = tools.find_in_documents("needle")
    last = tools.find_in_documents("needle", cursor=first["nextCursor"])
    assert (len(first["unsearched"]), len(last["unsearched"]), last["truncated"]) == (
        200,
        50,
        False,
    )


def test_an_applications_reader_may_give_texts_and_notes(tmp_path):
    note = types.SimpleNamespace(kind="comment", cells="A1", text="Why?")
    book = types.SimpleNamespace(sheets=["S"], close=lambda: None, notes=lambda sheet: [note])
    book.dimensions = lambda sheet: types.SimpleNamespace(rows=1, columns=1)
    book.rows, book.texts = lambda *_: [["0.25"]], lambda *_: [["25%"]]
    (tmp_path / "a.xlsx").touch()
    reader = types.SimpleNamespace(open=lambda src: Ok(book))
    with SandboxRuntime(tmp_path, excel_reader=reader) as runtime:
        (page,) = tools_of(runtime).read_pages("a.xlsx")["pages"]
    assert page["markdown"].endswith("| 1 | 25% (=0.25) |\n\n- Comment on A1: Why?")
