"""A parser that crashes, hangs or swells costs one call."""

import os
import random
import signal
import threading
from pathlib import Path

import pytest
from helpers import descendants, eventually, is_running, process_state, python, value_of
from make_report import build_pdf, report, text_page

from capsand.capabilities import Ok, PdfiumReader
from capsand.runtime import SandboxRuntime

READ_BOTH = "pdf = fs.openPDF('a.pdf').unwrap()\npdf.pagePng(1, 8), pdf.pageText(2)"


@pytest.fixture
def slow(data):
    """Page 1 takes minutes to paint, in little memory."""
    page = "0 0 m 612 9 l 600 792 l 9 780 l f " * 100_000
    (data / "a.pdf").write_bytes(build_pdf([page, text_page("Fine")]))


def parser_of(path):
    """The worker that has this file open, among this test's own processes."""
    if os.geteuid() != 0:
        pytest.skip("only root may look at a worker's descriptors")
    for pid in descendants(os.getpid()):
        try:
            if any(os.readlink(link) == str(path) for link in Path(f"/proc/{pid}/fd").iterdir()):
                return pid
        except OSError:
            continue
    return None


def test_pdfium_runs_confined_and_outside_the_host(data):
    with PdfiumReader(data, memory_mb=300).open("report.pdf").unwrap():
        pid = parser_of(data / "report.pdf")
        status = dict(
            line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
        )
        assert (int(status["Seccomp"]), int(status["CapEff"], 16)) == (2, 0)
        assert "libpdfium" in Path(f"/proc/{pid}/maps").read_text()
        host = (
            "import sys; from capsand.capabilities import PdfiumReader\n"
            "print(PdfiumReader(sys.argv[1]).open('report.pdf').unwrap().pageMarkdown(1).isOk)\n"
            "print('libpdfium' in open('/proc/self/maps').read())"
        )
    assert python(host, data).stdout == "True\nFalse\n"
    eventually(lambda: not is_running(pid))


def test_a_hang_costs_that_call(data, slow):
    runtime = SandboxRuntime(data, restricted=False, pdf_reader=PdfiumReader(data, seconds=1))
    hung, fine = value_of(runtime, READ_BOTH)
    assert (hung.code, fine) == ("resource_limit", Ok("Fine"))


def test_a_hang_ends_with_the_run(data, slow):
    runtime = SandboxRuntime(data, restricted=False, pdf_reader=PdfiumReader(data, seconds=3600))
    source = "fs.openPDF('a.pdf').unwrap().pageImage(1, 'late.png', 8)"
    outcome = runtime.run(source, seconds=1)
    assert (outcome.error.kind, outcome.files) == ("timeout", [])
    eventually(lambda: parser_of(data / "a.pdf") is None)


def test_a_crash_costs_that_call_and_no_other_document(data, slow):
    reader = PdfiumReader(data)
    with reader.open("a.pdf").unwrap() as pdf, reader.open("report.pdf").unwrap() as other:
        pid = parser_of(data / "a.pdf")
        eventually(lambda: process_state(pid)[0] == "S")

        def crash_it():
            eventually(lambda: process_state(pid)[0] == "R")
            os.kill(pid, signal.SIGSEGV)

        threading.Thread(target=crash_it).start()
        crashed = pdf.pagePng(1, 8)
        assert crashed.code == "invalid_pdf"
        assert f"signal {signal.SIGSEGV.value}" in crashed.error
        assert pdf.pageText(2) == Ok("Fine")
        assert other.pageText(2).isOk


def test_a_page_that_swells_meets_the_memory_limit(data):
    forms = [f"/X{n + 1} Do " * 10 for n in range(5)] + ["0 0 1 1 re f"]
    (data / "a.pdf").write_bytes(build_pdf(["/X0 Do", text_page("Fine")], forms=forms))
    source = "pdf = fs.openPDF('a.pdf').unwrap()\npdf.pageText(1), pdf.pageText(2)"
    tight = SandboxRuntime(data, restricted=False, pdf_reader=PdfiumReader(data, memory_mb=32))
    swollen, fine = value_of(tight, source)
    assert "32 MB" in swollen.error
    assert fine == Ok("Fine")
    assert value_of(SandboxRuntime(data), source) == (Ok(""), Ok("Fine"))


def test_damaged_files_give_results(runtime, data):
    chance = random.Random(1)
    source = """
def runTask(fs):
    pdf = fs.openPDF("a.pdf").unwrap()
    return pdf.outline, pdf.metadata, pdf.pageText(1), pdf.pagePng(pdf.pageCount, 0.2)
"""
    ends = set()
    for _ in range(60):
        damaged = bytearray(report())
        for _ in range(chance.choice([3, 30, 300])):
            damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        (data / "a.pdf").write_bytes(damaged)
        error = runtime.run(source).error
        ends.add(error and (error.code or error.message))
    assert ends == {None, "invalid_pdf"}
