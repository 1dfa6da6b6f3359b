"""A worker that dies of a fault in capsand says so. The application's log gets the cause."""

import pytest
from helpers import python
from processes import IMPORT

# `sys.argv[1]` is code that each fork server runs once it has loaded its program.
HOST = (
    IMPORT
    + """
import booting, sys
from capsand.runtime import SandboxRuntime
booting.fork_servers_run(f'''
from capsand.sandbox.server import main as server
load = server._load
def load_and_break(*arguments):
    program = load(*arguments)
    if ".pdf." in str(getattr(program, "_parser", "")):
        {sys.argv[1]}
    return program
server._load = load_and_break
''')
print(SandboxRuntime(sys.argv[2]).run(sys.argv[3]).value)
"""
)
LATE_IMPORT = "lambda *_: __import__('wave')"  # a PDF worker may not read the standard library
DOCUMENT = "program._parser"
OPENING = "found = fs.openPDF('report.pdf')\nfound.code, found.error"
LOOP = """
pdf = fs.openPDF('report.pdf').unwrap()
pages = [pdf.pageText(page) for page in (1, 2, 3, 4)]
{(page.code, page.error) for page in pages if page.isErr}, pdf.pageLabel(2)
"""


@pytest.mark.parametrize(
    ("fault", "source"),
    [
        (f"program.serve = {LATE_IMPORT}", OPENING),
        (f"{DOCUMENT}.count_pages = {LATE_IMPORT}", OPENING),
        (f"{DOCUMENT}.text = {LATE_IMPORT}", LOOP),
    ],
)
def test_a_parser_does_not_blame_the_file(fault, source, data):
    result = python(HOST, fault, data, source)
    assert "'internal_error', \"capsand's own code failed" in result.stdout, result.stderr
    assert "damaged" not in result.stdout
    assert "wave" not in result.stdout
    assert "A worker failed in capsand's own code" in result.stderr
    assert "wave" in result.stderr
    sound = python(HOST, "pass", data, LOOP)
    assert (sound.stdout, sound.stderr) == ("(set(), '2')\n", "")


def test_a_script_worker_says_so_too(unrestricted, caplog):
    source = "import sys\nsys.modules['capsand.sandbox.script.output'].flush = None"
    failure = unrestricted.run(source).error
    assert (failure.kind, "capsand's own code" in failure.message) == ("crash", True)
    assert "/" not in failure.message
    assert "TypeError: 'NoneType' object is not callable" in caplog.text
    assert "execution.py, line" in caplog.text
