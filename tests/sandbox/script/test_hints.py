"""Errors that a model can act on at the first try."""

import sys

import pytest
from helpers import failure_of
from waiting import run_out

from capsand.capabilities import Err
from capsand.runtime import SandboxRuntime

PDF = "pdf = fs.openPDF('report.pdf').unwrap()\n"
NOT_AWAITABLE = (
    "'int' object can't be awaited"
    if sys.version_info >= (3, 14)
    else "object int can't be used in 'await' expression"
)


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        (PDF + "pdf.page_text(1)", "PDF has no member 'page_text'. Did you mean 'pageText'?"),
        (PDF + "pdf.outline[0].titel", "Did you mean 'title'?"),
        ("pdf_reader.open('a')", "Did you mean 'pdfReader'?"),
        ("def f(total):\n  return totl\nf(1)", "Did you mean 'total'?"),
        ("[].apend(1)", "Did you mean 'append'?"),
        ("import math\nmath.squrt", "Did you mean 'sqrt'?"),
        ("from collections import Countr", "Did you mean 'Counter'?"),
        ("row = {'Amount': 1}\nrow['amount']", "Did you mean 'Amount'?"),
        ("fs.list().is_ok()", "Did you mean 'isOk'?"),
        ("json.dumps(1)", "Add `import json`."),
        ("Path('a')", "Add `from pathlib import Path`."),
        ("fs.openPDF('report.pdf').pageCount", "this is an Ok, not a PDF. Use `match`, or"),
        ("fs.readText('note.txt').split()", ".unwrap()"),
        ("fs.readText('gone').split()", "It says: File not found: gone"),
        ("for entry in fs.list(): pass", ".unwrap()"),
        ("with fs.openPDF('report.pdf') as pdf: pass", ".unwrap()"),
        ("'a' + fs.readText('note.txt')", ".unwrap()"),
        ("import json\njson.loads(fs.readText('note.txt'))", ".unwrap()"),
        ("fs.writeText('a', fs.readText('note.txt'))", ".unwrap()"),
        ("fs.exists('a').unwrap()", "not a Result, so leave out .unwrap."),
        (PDF + "pdf.unwrap()", "not a Result, so leave out .unwrap."),
        (PDF + "print('é', len([]), pdf.pageCount())", "'pageCount' is a property, not a method"),
        (PDF + "(pdf\n  .outline())", "'outline' is a property, not a method"),
        ("fs.list().isOk()", "'isOk' is a property, not a method"),
        (PDF + "pdf.pageText[1]", "Call it, with parentheses."),
        ("answer = fs.list()\nawait answer", "has answered already"),
        ("fs.readText(file='a')", "It takes (path: str, encoding: str | None = None)"),
        ("import asyncio\nr = fs.list()\nawait asyncio.create_task(r)", "has answered already"),
        ("tokens = 1\ntoken", "Did you mean 'tokens'?"),
        ("datetime.now()", "from datetime import datetime"),
        ("import jsno", "Did you mean 'json'?"),
        ("open(__file__)", "not stored as a file"),
        ("input()", "Nobody is there"),
        ("import pypdf", "pdfReader.open"),
        ("from capsand.capabilities import Ok", "a global already"),
        ("return 1", "End the script with the value, or define runTask."),
        ("!pip install x", "can install nothing"),
    ],
)
def test_a_common_slip_gets_advice(source, advice, runtime):
    assert advice in failure_of(runtime, source).message


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("qqqq", "NameError: name 'qqqq' is not defined"),
        ("n = 1\nn()", "TypeError: 'int' object is not callable"),
        ("import os\nos.path()", "TypeError: 'module' object is not callable"),
        ("await len('')", f"TypeError: {NOT_AWAITABLE}"),
        ("raise KeyError('a')", "KeyError: 'a'"),
    ],
)
def test_no_advice_is_made_up(source, message, runtime):
    assert failure_of(runtime, source).message == message


@pytest.mark.parametrize("restricted", [True, False])
def test_an_err_that_a_statement_throws_away_is_a_warning(restricted, data):
    source = """
def save(path):
    return fs.writeText(path, "x")
def own():
    return Err("mine")
def runTask(fs):
    for path in ["fine", ""] * 50:
        fs.writeText(path, "x")
        save(path)
    own()
    charge()
    handled = fs.remove("gone"), own(), [charge()]
    if not save(""):
        1 / 0
"""
    grants = {"charge": lambda: Err("declined")}
    outcome = SandboxRuntime(data, restricted=restricted, capabilities=grants).run(source)
    assert outcome.warnings == [
        "line 8: an Err was ignored: Not a file: . is a directory",
        "line 9: an Err was ignored: Not a file: . is a directory",
        "line 10: an Err was ignored: mine",
        "line 11: an Err was ignored: declined",
    ]


def test_an_entry_under_another_name_is_pointed_out(runtime):
    for source in ["def run_task(): pass", "def main(): pass", "def work(fs): pass"]:
        assert "was never called" in runtime.run(source).warnings[0]
    for source in ["def main(): pass\nmain()", "def helper(): pass"]:
        assert runtime.run(source).warnings == []


def test_a_timeout_names_the_line(runtime, long_grace):
    source = "import time\ndef wait():\n    print('begun'); time.sleep(99)\nwait()"
    failure = run_out(runtime, source).error
    assert (failure.kind, failure.line) == ("timeout", 3)


def test_logged_tracebacks_have_only_the_scripts_frames(runtime):
    source = (
        "import json, logging\ntry: json.loads('{')\nexcept ValueError: logging.exception('no')"
    )
    (logged,) = runtime.run(source).warnings
    assert [line for line in logged.splitlines() if "File " in line] == [
        '  File "<script>", line 2, in <module>'
    ]


def test_no_complaint_names_where_python_or_capsand_is(runtime):
    source = "import asyncio, sys\nprint(asyncio.current_task(), file=sys.stderr)\n"
    source += "await asyncio.sleep(0)"
    (complaint,) = runtime.run(source).warnings
    assert "asyncio/" in complaint
    assert " /" not in complaint
