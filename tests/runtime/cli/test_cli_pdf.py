"""`capsand pdf`."""

import json
import os
import pty
import subprocess
import sys

import pytest
from helpers import CAPSAND
from library import ANNUAL, HUGE_LINES


@pytest.fixture
def pdf(library):
    def run(*arguments, status=0):
        command = [CAPSAND, "pdf", *arguments]
        result = subprocess.run(command, cwd=library, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return (
            json.loads(result.stdout) if "--json" in arguments else (result.stdout, result.stderr)
        )

    return run


def test_info_and_text(pdf):
    assert "Path: ../secret.pdf\nPages: 4\n" in pdf("info", "../secret.pdf")[0]
    assert pdf("info", "locked.pdf", "--password", "sesame", "--json")["pageCount"] == 4
    text, notes = pdf("text", "report.pdf", "--pages", "3-4")
    assert text == "Plans\nA third crane arrives in spring.\nDredging starts in autumn.\n"
    assert "need OCR" in notes
    assert len(pdf("text", "thousand.pdf", "--json")["pages"]) == 1000


def test_markdown_and_search_go_on_to_the_end(pdf):
    whole = pdf("markdown", "huge.pdf", "--pages", "2", "--json")["pages"][0]["markdown"]
    assert whole.count("𠮷") == 20 * HUGE_LINES
    assert f"\n\n{whole}\n\n" in pdf("markdown", "huge.pdf")[0]
    lines = pdf("search", "thousand.pdf", "NEEDLE", "-i")[0].splitlines()
    assert (len(lines), lines[-1]) == (2000, "1000:2: a needle, a needle")
    assert pdf("search", "report.pdf", "Cargo", "--exact", "--json")["pagesNeedingOcr"] == [4]


def test_render(pdf, library):
    paths = pdf("render", "bare.pdf")[0].splitlines()
    assert paths == [str(library / f"pdf-renders/bare-page{page}.png") for page in (1, 2)]
    assert pdf("render", ANNUAL, "--page", "2", "--dpi", "72", "--json")["files"][0]["width"] == 612


def test_failures(pdf):
    assert pdf("info", "no/such.pdf", status=1) == ("", "capsand: File not found: no/such.pdf\n")
    for stream in ("-", "/dev/null"):
        assert "Save the PDF to a file" in pdf("text", stream, status=1)[1]
    assert "--password" in pdf("text", "locked.pdf", status=1)[1]
    assert pdf("markdown", "broken.pdf", "--json", status=1)["error"] == "invalid_pdf"
    assert "Invalid page range: 5-2" in pdf("text", ANNUAL, "--pages", "5-2", status=2)[1]


def test_a_terminal_gets_a_progress_bar(library):
    at_once = "from capsand.runtime import cli; t = cli.terminal"
    at_once += "; t._QUIET_SECONDS = t._REDRAW_SECONDS = 0; cli.main()"
    ours, theirs = pty.openpty()
    command = [sys.executable, "-c", at_once, "pdf", "markdown", library / ANNUAL]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs)
    os.close(theirs)
    shown = os.read(ours, 9999).decode()
    os.close(ours)
    assert f"[{'#' * 12}{'-' * 12}] 2/4 pages" in shown
    assert shown.endswith("\r\x1b[K")
    assert result.stdout.startswith(b"# Northwind Supplies")
