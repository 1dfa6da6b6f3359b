"""The group `pages`, through a real MCP client and server."""

import base64
import io
import json
import os
import time
from datetime import datetime

import attrs
import pytest
from helpers import tree
from library import ANNUAL, HUGE_LINES
from make_annual_report import annual_report
from mcp_client import serving
from PIL import Image

from capsand.capabilities import PdfiumReader
from capsand.capabilities.ocr.engine import default_engine
from capsand.runtime.tools import cursors
from capsand.runtime.tools.selection import Selection

RESUME = "my [2025] papers/Résumé final.PDF"


def cursor_of(server, path=ANNUAL):
    return server.json("read_pages", filePath=path, maxPages=1)["nextCursor"]


def test_a_document_is_read_in_parts(server):
    first = server.json("read_pages", filePath=ANNUAL, maxPages=2)
    page = first["pages"][0]
    assert page.pop("markdown").startswith("# Northwind Supplies\n")
    assert page == {"page": 1, "needsOcr": False, "empty": False, "source": "text"}
    assert "| North | 410 | 468 |" in first.pop("pages")[1]["markdown"]
    cursor = first.pop("nextCursor")
    assert first == {
        "filePath": ANNUAL,
        "pageCount": 4,
        "returnedPages": [1, 2],
        "truncated": True,
        "truncationReason": "maxPages",
    }
    rest = server.json("read_pages", filePath=ANNUAL, cursor=cursor, maxPages=50)
    assert list(rest) == ["filePath", "pageCount", "returnedPages", "pages", "truncated"]
    assert (rest["returnedPages"], rest["truncated"]) == ([3, 4], False)
    assert rest["pages"][1]["markdown"].startswith("# 4. Outlook\n")


@pytest.mark.parametrize(
    ("pages", "expected"),
    [
        *((pages, [4, 1]) for pages in ([4, 1], "[4,1]", "4, 1", ["4", "1"], [4.0, 1, 4])),
        *((pages, [3]) for pages in (3, "3", [3], 3.0)),
        ("3-4,1-4", [3, 4, 1, 2]),
        ("", [1, 2, 3, 4]),
    ],
)
def test_pages_come_in_the_order_asked_and_a_cursor_stays_among_them(pages, expected, server):
    assert server.json("read_pages", filePath=ANNUAL, pages=pages)["returnedPages"] == expected
    answers = server.follow("read_pages", pages, filePath=ANNUAL, maxPages=1)
    assert [answer["returnedPages"] for answer in answers] == [[page] for page in expected]


@pytest.mark.parametrize("tool", ["read_pages", "view_pages"])
@pytest.mark.parametrize("page", [7, 0, -1])
def test_a_page_that_does_not_exist(tool, page, server):
    assert server.failure(tool, filePath=ANNUAL, pages=[1, page]) == {
        "error": "invalid_argument",
        "message": f"The document has 4 pages; page {page} does not exist.",
        "recovery": "Call describe_document to read pageCount.",
    }


@pytest.mark.parametrize(
    "wrong",
    [{"maxPages": n} for n in (0, 51, "many", True, 1.5)]
    + [{"pages": p} for p in ([], "abc", "3-1", {}, [[1]], True, [None], "1," * 5000, 10**30)]
    + [{"ocr": "perhaps"}, {"filePath": 7}, {"filePath": None}, {"cursor": 7}, {"page": 1}],
    ids=lambda wrong: str(wrong)[:30],
)
def test_wrong_arguments(wrong, server):
    assert server.code("read_pages", **{"filePath": ANNUAL} | wrong) == "invalid_argument"


def test_blank_scanned_and_damaged_pages_are_told_apart(server):
    scan, blank = server.json("read_pages", filePath="scan.pdf")["pages"]
    assert (scan["markdown"], scan["needsOcr"], scan["empty"]) == ("", True, False)
    assert (blank["markdown"], blank["needsOcr"], blank["empty"]) == ("", False, True)
    _, damaged, third = server.json("read_pages", filePath="damaged.pdf")["pages"]
    assert (damaged["error"], damaged["empty"]) == ("Failed to read PDF: page 2 is damaged", False)
    assert "Third" in third["markdown"]
    assert server.json("describe_document", filePath="damaged.pdf")["damagedPages"] == [2]
    found = server.json("find_in_document", filePath="damaged.pdf", query="Third")
    assert (len(found["matches"]), found["coverageComplete"]) == (1, False)


@pytest.mark.skipif(not default_engine("kernel"), reason="no extra `ocr`")
@pytest.mark.sweep
def test_ocr_reads_the_pages_that_need_it(server):
    text, scan = server.json("read_pages", filePath="report.pdf", pages="3-4", ocr=True)["pages"]
    assert (text["source"], scan["source"], scan["markdown"]) == ("text", "ocr", "PAID")
    found = server.json("find_in_document", filePath="report.pdf", query="PAID", ocr=True)
    assert found["matches"] == [{"page": 4, "line": 1, "context": "PAID"}]
    assert (found["pagesNeedingOcr"], found["coverageComplete"]) == ([], True)


def test_a_page_that_is_too_large_comes_in_pieces_that_join(server, library):
    before, *pieces = server.follow("read_pages", filePath="huge.pdf")
    assert (before["returnedPages"], before["truncationReason"]) == ([1], "maxPayloadBytes")
    assert [piece["returnedPages"] for piece in pieces] == [[2], [2, 3]]
    first, second = (piece["pages"][0] for piece in pieces)
    assert pieces[0]["truncationReason"] == "maxPayloadBytes"
    assert len(first["markdown"].encode()) > 470 << 10
    assert (first["truncatedMarkdown"], "markdownOffset" in first) == (True, False)
    assert second["markdownOffset"] == len(first["markdown"])
    assert "truncatedMarkdown" not in second
    assert "markdownOffset" not in pieces[1]["pages"][1]
    with PdfiumReader(library).open("huge.pdf").unwrap() as pdf:
        whole = pdf.pageMarkdown(2).unwrap()
    assert first["markdown"] + second["markdown"] == whole
    assert whole.count("𠮷") == 20 * HUGE_LINES


def test_other_scripts(server):
    pages = server.json("read_pages", filePath="scripts.pdf")["pages"]
    assert [page["markdown"].lstrip("# ") for page in pages] == ["東京の港", "مرحبا"]
    found = server.json("find_in_document", filePath="scripts.pdf", query="مرحبا")
    assert [match["page"] for match in found["matches"]] == [2]
    assert server.text("pdf_extract_text", path="scripts.pdf").endswith("東京の港\n\nمرحبا")


def test_a_cursor_works_in_a_new_server(server, library):
    with serving(library, mode="legacy") as other:
        answer = other.json("read_pages", filePath=str(library / ANNUAL), cursor=cursor_of(server))
    assert answer["returnedPages"] == [2, 3, 4]


def test_a_cursor_that_was_altered(server):
    cursor = cursor_of(server)
    swapped = [f"{cursor[:n]}{'AB'[cursor[n] == 'A']}{cursor[n + 1 :]}" for n in range(len(cursor))]
    for wrong in [*swapped, cursor[:-1], cursor + "A", "é", "{}", "A" * 300_000]:
        assert server.code("read_pages", filePath=ANNUAL, cursor=wrong) == "invalid_cursor"


@pytest.mark.parametrize(("age", "works"), [(540, True), (601, False), (-3600, False)])
def test_a_cursor_lasts_ten_minutes(age, works, server, monkeypatch):
    cursor, then = cursors.decode(cursor_of(server), "read_pages"), time.time() - age
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: then)
        old = cursor.encode()
    result = server.call("read_pages", filePath=ANNUAL, cursor=old)
    assert json.loads(result.content[0].text).get("error") == (None if works else "invalid_cursor")


def test_a_cursor_from_another_tool_or_file_or_with_other_arguments(server):
    cursor = cursor_of(server)
    assert server.code("read_pages", filePath=RESUME, cursor=cursor) == "invalid_cursor"
    assert server.code("find_in_document", filePath=ANNUAL, query="a", cursor=cursor) == (
        "invalid_cursor"
    )
    for more in ({"pages": [2]}, {"ocr": True}):
        assert server.code("read_pages", filePath=ANNUAL, cursor=cursor, **more) == (
            "invalid_argument"
        )


def test_the_cursor_is_checked_before_anything_else(server):
    wrong = {"filePath": "missing.pdf", "maxPages": 0, "pages": [9], "ocr": True, "what": 1}
    assert server.code("read_pages", cursor="nonsense", **wrong) == "invalid_cursor"


@pytest.mark.parametrize("change", ["rewritten", "cut short", "removed"])
def test_a_cursor_of_a_file_that_changed_is_stale(change, server, library):
    (path := library / "changing.tmp").write_bytes(annual_report())
    cursor, before = cursor_of(server, path.name), path.stat()
    if change == "removed":
        path.unlink()
    else:
        time.sleep(0.02)  # a tick of the file system's clock
        path.write_bytes(annual_report().replace(b"410", b"999") if change == "rewritten" else b"%")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert server.code("read_pages", filePath=path.name, cursor=cursor) == "stale_cursor"


def test_a_forged_cursor_gives_no_access(server):
    real = cursors.decode(cursor_of(server), "read_pages")
    for path in ("../secret.pdf", "out.pdf"):
        forged = attrs.evolve(real, file=cursors.digest(path), stamp=cursors.digest(None))
        assert server.code("read_pages", filePath=path, cursor=forged.encode()) == (
            "path_outside_root"
        )
    answer = server.json("read_pages", filePath="locked.pdf", password="sesame", maxPages=1)
    assert server.code("read_pages", filePath="locked.pdf", cursor=answer["nextCursor"]) == (
        "encrypted_pdf"
    )
    for ranges in [((1, 4_000_000_000),), ((0, 1),), ((3, 2),), ()]:
        forged = attrs.evolve(real, rest=Selection(ranges)).encode()
        assert server.code("read_pages", filePath=ANNUAL, cursor=forged) == "invalid_cursor"


def test_a_description(server, library):
    answer = server.json("describe_document", filePath="report.pdf")
    status = (library / "report.pdf").stat()
    assert datetime.fromisoformat(answer.pop("modifiedAt")).timestamp() == int(status.st_mtime)
    assert answer.pop("outline")[1] == {"title": "Cargo", "page": 2, "level": 0}
    assert answer.pop("limits")["maxPayloadBytes"] == 512 << 10
    assert answer.pop("capabilities")["ocr"] is bool(default_engine("kernel"))
    assert answer == {
        "filePath": "report.pdf",
        "sizeBytes": status.st_size,
        "pageCount": 4,
        "metadata": {"Title": "Harbour report"},
        "outlineTruncated": False,
        "documentType": "mixed",
        "needsOcr": True,
        "pagesNeedingOcr": [4],
        "pagesWithoutText": [4],
        "sampled": False,
        "linkCount": 0,
        "commentCount": 0,
        "attachmentCount": 0,
    }


@pytest.mark.parametrize(
    ("path", "kind", "without_text"),
    [("bare", "text_based", [2]), ("scan", "scanned", [1, 2]), ("drawing", "image_based", [1])],
)
def test_kinds_of_document(path, kind, without_text, server):
    answer = server.json("describe_document", filePath=f"{path}.pdf")
    assert (answer["documentType"], answer["pagesWithoutText"]) == (kind, without_text)
    assert (answer["metadata"], answer["outline"]) == ({}, [])


def test_a_thousand_pages(server):
    answer = server.json("describe_document", filePath="thousand.pdf")
    assert (answer["pageCount"], answer["sampled"], answer["outlineTruncated"]) == (1000, 1, 1)
    assert "sample of 100 of the 1000 pages" in answer["note"]
    assert server.json("read_pages", filePath="thousand.pdf")["returnedPages"] == [*range(1, 11)]
    answers = server.follow("read_pages", "901-1000", filePath="thousand.pdf", maxPages=50)
    assert [len(answer["pages"]) for answer in answers] == [50, 50]
    assert answers[-1]["pages"][-1]["markdown"].startswith("# Page 1000\n")


def test_listing(server, library):
    answer = server.json("list_documents")
    paths = [file["filePath"] for file in answer["files"]]
    assert paths == sorted([RESUME, *{p.name for p in library.glob("*.pdf")} - {"out.pdf"}])
    assert (answer["total"], answer["truncated"]) == (len(paths), False)
    assert list(answer["files"][0]) == ["filePath", "sizeBytes", "modifiedAt"]
    cut = server.json("list_documents", maxResults=2)
    assert cut == answer | {"files": answer["files"][:2], "truncated": True}
    folder = os.path.dirname(RESUME)
    narrowings = [{"subdirectory": folder}, {"subdirectory": f"{library}/{folder}/"}]
    narrowings += [{"pattern": p} for p in ("re\u0301s*", "* FINAL.pdf", "my*/*", "**/*final")]
    for narrowing in narrowings:
        files = server.json("list_documents", **narrowing)["files"]
        assert [file["filePath"] for file in files] == [RESUME], narrowing
    wrong = {"..": "path_outside_root", "none": "file_not_found", ANNUAL: "not_a_directory"}
    assert {path: server.code("list_documents", subdirectory=path) for path in wrong} == wrong
    assert server.code("list_documents", maxResults=201) == "invalid_argument"


def test_finding(server):
    def places(**arguments):
        answer = server.json("find_in_document", filePath=ANNUAL, **arguments)
        assert (answer["searchedPages"], answer["coverageComplete"]) == (4, True)
        return [(match["page"], match["line"]) for match in answer["matches"]]

    assert places(query="Revenue") == [(1, 3), (2, 1)]
    assert places(query="Revenue", maxResults=2) == [(1, 3), (2, 1)]
    assert places(query="Revenue", caseSensitive=False) == [(1, 3), (2, 1), (3, 3), (4, 2)]
    assert places(query="tools to boatyards") == [(1, 2)]
    assert places(query="Rev.*") == places(query="Revenue", matchMode="exact") == []
    assert places(query="2. revenue", matchMode="exact", caseSensitive=False) == [(2, 1)]
    answer = server.json("find_in_document", filePath=ANNUAL, query="REVENUE")
    assert answer["note"].endswith("but caseSensitive=false finds a match, on page 1.")
    for wrong in ({"query": " "}, {"matchMode": "regex"}, {"maxResults": 201}):
        assert server.code("find_in_document", filePath=ANNUAL, **{"query": "a"} | wrong) == (
            "invalid_argument"
        )
    assert server.json("find_in_document", filePath="report.pdf", query="PAID") == {
        "filePath": "report.pdf",
        "pageCount": 4,
        "matches": [],
        "searchedPages": 4,
        "pagesNeedingOcr": [4],
        "coverageComplete": False,
        "truncated": False,
    }


def test_a_search_goes_on_inside_a_page(server):
    search = {"filePath": "thousand.pdf", "query": "needle", "maxResults": 199}
    answers = server.follow("find_in_document", **search)
    pages = [match["page"] for answer in answers for match in answer["matches"]]
    assert pages == sorted([*range(1, 1001)] * 2)
    assert [answer["coverageComplete"] for answer in answers] == [False] * 10 + [True]
    other = search | {"query": "a", "cursor": answers[0]["nextCursor"]}
    assert server.code("find_in_document", **other) == "invalid_argument"


def test_viewing(server, library):
    before = tree(library)
    for path, pages, sizes in [
        (ANNUAL, [3, 1], [(1212, 1568)] * 2),
        ("poster.pdf", 1, [(1568,) * 2]),
    ]:
        text, *images = server.call("view_pages", filePath=path, pages=pages).content
        pictures = [Image.open(io.BytesIO(base64.b64decode(image.data))) for image in images]
        assert [picture.size for picture in pictures] == sizes
        assert json.loads(text.text)["pages"][0]["width"] == sizes[0][0]
    assert tree(library) == before
    for pages in ("1-5", "", []):
        assert server.code("view_pages", filePath="thousand.pdf", pages=pages) == "invalid_argument"
