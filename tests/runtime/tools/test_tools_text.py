"""The group `text`, through a real MCP client and server."""

import re
import shutil

import pytest
from library import ANNUAL
from PIL import Image

from capsand.capabilities.pdf.worker.texts.dates import iso_date

LONG = "thousand.pdf"


def test_info(server, library):
    assert server.text("pdf_info", path="./full.pdf").splitlines() == [
        "File: full.pdf",
        "Path: full.pdf",
        "Pages: 1",
        f"File size: {(library / 'full.pdf').stat().st_size} bytes",
        "Title: Two Pages: 9",
        "Author: A",
        "Subject: S",
        "Keywords: K",
        "Creator: C",
        "Producer: P",
        "Created: 2024-02-29T13:30:05+05:30",
        "Modified: last week",
    ]
    assert len(server.text("pdf_info", path="bare.pdf").splitlines()) == 4
    assert server.call("pdf_info", path=LONG).structured_content is None


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("D:20240229", "2024-02-29"),
        ("D:2024", "2024"),
        ("20240229133005", "2024-02-29T13:30:05"),
        ("D:20240229133005Z00'00'", "2024-02-29T13:30:05+00:00"),
        ("D:202402291330-08'00", "2024-02-29T13:30:00-08:00"),
        ("D:20241399", "D:20241399"),
        ("D:20240229133005+99'00'", "D:20240229133005+99'00'"),
    ],
)
def test_dates(written, expected):
    assert iso_date(written) == expected


@pytest.mark.parametrize(
    ("pages", "spec", "expected"),
    [
        (3, "3", [3]),
        ("1-5", "1-5", [1, 2, 3, 4, 5]),
        ("1 - 5", "1 - 5", [1, 2, 3, 4, 5]),
        ("1-1", "1-1", [1]),
        ("1,3,5-7", "1,3,5-7", [1, 3, 5, 6, 7]),
        ([1000, 2], "1000,2", [1000, 2]),
        ("[1000,2]", "1000,2", [1000, 2]),
    ],
)
def test_pages(pages, spec, expected, server):
    header = f"Extracted text from {LONG} (pages: {spec}) [1000 total pages]:"
    texts = [f"Page {page}\na needle, a needle" for page in expected]
    assert server.text("pdf_extract_text", path=LONG, pages=pages) == "\n\n".join([header, *texts])


@pytest.mark.parametrize(
    ("tool", "name"), [("pdf_extract_text", "pages"), ("pdf_render_page", "page")]
)
def test_wrong_pages(tool, name, server):
    def said(pages):
        return list(server.failure(tool, path=ANNUAL, **{name: pages}).values())[:2]

    for spec in ("abc", "5-2", "1,,2", "2-", "1.5"):
        assert said(spec) == ["invalid_page_range", f"Invalid page range: {spec}"]
    for pages, page in [(7, 7), ("0", 0), (-1, -1), ("2-999999999", 999999999)]:
        assert said(pages) == ["invalid_page", f"Page {page} out of range (document has 4 pages)"]


def test_the_text_is_cut_at_max_chars(server):
    header = f"Extracted text from {LONG} [1000 total pages]:\n\n"
    whole = server.text("pdf_extract_text", path=LONG).removeprefix(header)
    assert whole.endswith("Page 1000\na needle, a needle")
    assert server.text("pdf_extract_text", path=LONG, max_chars=len(whole)) == header + whole
    assert server.text("pdf_extract_text", path=LONG, max_chars=60) == (
        f"{header}{whole[:60]}\n\n"
        '[Truncated at 60 characters. Go on at page 3, with pages="3-1000".]'
    )
    assert server.text("pdf_extract_text", path=LONG, max_chars=0) == (
        f'{header}[Truncated at 0 characters. Go on at page 1, with pages="1-1000". '
        "That page alone needs max_chars=25.]"
    )
    assert "[Truncated at 50000 characters." in server.text("pdf_extract_text", path="huge.pdf")
    assert server.code("pdf_extract_text", path=LONG, max_chars=-1) == "invalid_argument"


def test_missing_text_is_told_of(server):
    said = server.text("pdf_extract_text", path="scan.pdf")
    assert said.startswith("No text content found. This may be a scanned document.")
    assert "pdf_render_page" in said
    assert server.text("pdf_extract_text", path="report.pdf").endswith("text is missing: 4.]")
    said = server.text("pdf_extract_text", path="damaged.pdf")
    assert said.endswith("First\n\nThird\n\n[These pages could not be read: 2.]")
    assert server.code("pdf_extract_text", path="damaged.pdf", pages=2) == "invalid_pdf"


@pytest.mark.parametrize(("dpi", "used"), [(None, 150), (0, 72), (-1, 72), (1000, 300), (100, 100)])
def test_rendering(dpi, used, server, library):
    said = server.text("pdf_render_page", path=ANNUAL, page=3, dpi=dpi)
    path = library / "pdf-renders/annual-report-page3.png"
    width, height = used * 17 // 2, used * 11
    assert said.splitlines() == [
        "Page 3 rendered and saved to: pdf-renders/annual-report-page3.png",
        f"Resolution: {width}x{height} ({used} DPI)",
        f"File size: {path.stat().st_size} bytes",
    ]
    with Image.open(path) as picture:
        assert picture.size == (width, height)


def test_rendering_a_range(server, library):
    shutil.rmtree(library / "pdf-renders", ignore_errors=True)  # other tests render there too
    said = server.text("pdf_render_page", path="my [2025] papers/Résumé final.PDF", page="1-2")
    paths = re.findall("saved to: (.*)", said)
    assert paths == [f"pdf-renders/Résumé final-page{page}.png" for page in (1, 2)]
    assert all((library / path).is_file() for path in paths)


def test_a_page_that_is_too_large_to_render(server):
    said = server.failure("pdf_render_page", path="poster.pdf", page=1, dpi=300)
    assert said["error"] == "resource_limit"
    lower = re.fullmatch(r"Use a lower DPI: dpi=(\d+) or less.", said["recovery"])[1]
    assert 90e6 < (5000 * int(lower) / 72) ** 2 <= 100e6
