"""A parser that crashes, hangs or swells costs one call."""

import os
import random
import signal
import threading

import pytest
from helpers import needs_root, python, value_of
from make_report import build_pdf, report, text_page
from processes import IMPORT, has_loaded, holders_of, state, status, wait_until_gone
from waiting import eventually, run_out, time_limits

from capsand.capabilities import Ok, PdfiumReader
from capsand.runtime import SandboxRuntime

READ_BOTH = "pdf = fs.openPDF('a.pdf').unwrap()\npdf.pagePng(1, 8), pdf.pageText(2)"


@pytest.fixture
def slow(data):
    """Page 1 takes minutes to paint, in little memory."""
    page = "0 0 m 612 9 l 600 792 l 9 780 l f " * 100_000
    (data / "a.pdf").write_bytes(build_pdf([page, text_page("Fine")]))


@needs_root
def test_pdfium_runs_confined_and_outside_the_host(data):
    with PdfiumReader(data, memory_mb=300).open("report.pdf").unwrap():
        [pid] = holders_of(data / "report.pdf")
        assert (int(status(pid)["Seccomp"]), int(status(pid)["CapEff"], 16)) == (2, 0)
        assert has_loaded("libpdfium", pid)
        host = (
            "import sys; from capsand.capabilities import PdfiumReader\n"
            "print(PdfiumReader(sys.argv[1]).open('report.pdf').unwrap().pageMarkdown(1).isOk)\n"
            "print(processes.has_loaded('libpdfium'))"
        )
    assert python(IMPORT + host, data).stdout == "True\nFalse\n"
    wait_until_gone(pid)


def test_a_hang_costs_that_call(data, slow):
    for seconds in time_limits(0.4):
        runtime = SandboxRuntime(data, pdf_reader=PdfiumReader(data, seconds=seconds))
        if (outcome := runtime.run(READ_BOTH)).ok and outcome.value[1].isOk:
            break
    hung, fine = outcome.value
    assert (hung.code, fine) == ("resource_limit", Ok("Fine"))


@needs_root
def test_a_hang_ends_with_the_run(data, slow):
    runtime = SandboxRuntime(data, restricted=False, pdf_reader=PdfiumReader(data, seconds=3600))
    source = "fs.openPDF('a.pdf').unwrap().pageImage(1, 'late.png', 8)"
    outcome = run_out(runtime, source, lambda o: len(o.calls) == 2)
    assert (outcome.error.kind, outcome.files) == ("timeout", [])
    eventually(lambda: not holders_of(data / "a.pdf"))


@needs_root
def test_a_crash_costs_that_call_and_no_other_document(data, slow):
    reader = PdfiumReader(data)
    with reader.open("a.pdf").unwrap() as pdf, reader.open("report.pdf").unwrap() as other:
        [pid] = holders_of(data / "a.pdf")
        eventually(lambda: state(pid) == "S")

        def crash_it():
            eventually(lambda: state(pid) == "R")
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
