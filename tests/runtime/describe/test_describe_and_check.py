import json
import os
import re
import subprocess
import sys

import pytest
from helpers import CAPSAND, PROJECT, SHARED, needs_shared, python, tree
from shop import Database, Order, Query
from waiting import time_limits

from capsand.capabilities import Result
from capsand.runtime import Limits, SandboxRuntime


async def place(order: Order, query: Query, client=object(), home="/srv/app") -> Result[int]:  # noqa: B008
    """Place an order.

    Gives its number.
    """


@pytest.fixture
def shop(data):
    return SandboxRuntime(data, capabilities={"db": Database(), "place": place})


def test_the_prompt_is_made_from_what_is_granted(shop, data):
    prompt = shop.describe()
    for line in [
        "fs.readText(path: str, encoding: str | None = None) -> Result[str]  # A file's text",
        "PDF.pageCount: int  # The number of pages.",
        "PDF.Heading(title: str, page: int, level: int)",
        "place(order: Order, query: Query, client=..., home=...) -> Result[int]  "
        "# Place an order. Gives its number.",
        "db.double(n: int) -> int",
        "Cursor.fetch() -> Result[list[Order]]",
        "Order(item: str, colours: list[Colour] = ...)",
        "Query(text: str, limit: int = ...)  # a plain dict",
        "Colour = 'red'",
    ]:
        assert f"\n{line}" in prompt
    assert not re.search(r"\._|token|capsand|" + re.escape(str(data)), prompt)


def test_the_prompt_leaves_out_what_would_be_refused(runtime, data):
    of_the_extra = dict.fromkeys(["excelReader", "wordReader", "image"])
    assert len(SandboxRuntime(data, capabilities=of_the_extra).describe()) < 7000
    assert len(runtime.describe()) < 10_000
    narrow = SandboxRuntime(
        data,
        capabilities={"pdfReader": None},
        read_only=True,
        limits=Limits(seconds=7),
        modules=["pickle"],
    ).describe()
    for word in ["pageText", "openPDF", "writeText"]:
        assert word in runtime.describe()
        assert word not in narrow
    for words in ["read-only", "Limits: 7 s", "only pickle and the standard library."]:
        assert words in narrow


@pytest.mark.parametrize("withheld", [[], ["pdfReader"], ["fs"], ["stdout", "fs", "pdfReader"]])
def test_the_prompts_example_runs_and_passes_the_check(withheld, data):
    runtime = SandboxRuntime(data, capabilities=dict.fromkeys(withheld))
    (example,) = re.findall(r"```python\n.*?```", runtime.describe(), re.DOTALL)
    assert runtime.run(example).value
    assert runtime.check(example) == []


def test_check_runs_nothing_and_gives_every_fault_of_the_policy(runtime, data):
    before = tree(data)
    assert runtime.check("fs.writeText('a', '').unwrap()\nwhile True: pass") == []
    assert tree(data) == before
    source = "import absent, os\nos.system('')\nfs.read_text('a')\ndef runTask(net): print.__code__"
    faults = runtime.check(source)
    assert [(fault.kind, fault.line) for fault in faults] == [
        ("policy", n) for n in (1, 2, 3, 4, 4)
    ]
    assert "Did you mean 'readText'?" in faults[2].message
    assert [(fault.kind, fault.line) for fault in runtime.check("1\n(")] == [("syntax", 2)]
    assert runtime.check("#" * (2 << 20))[0].kind == "limit"


def test_check_knows_the_grants_and_the_inputs(data):
    runtime = SandboxRuntime(data, capabilities={"fs": None})
    for source in ["fs.list()", "open('a')", "def runTask(fs): pass"]:
        assert [fault.kind for fault in runtime.check(source)] == ["policy"]
    assert runtime.check("def rate(fs, stdout): return fs.real + stdout.real") == []
    for source in ["def runTask(n): return n", "n + 1"]:
        assert len(runtime.check(source)) == 1
        assert runtime.check(source, inputs={"n": 1}) == []


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("fs.openPDF('a').pageCount", ".unwrap()"),
        ("for entry in fs.list(): pass", ".unwrap()"),
        ("fs.readText(1)", "Expected `str"),
        ("fs.openPDF('a').unwrap().pageCount()", "leave out the parentheses"),
        ("fs.openPDF('a').unwrap().page_text(1)", "Did you mean 'pageText'?"),
        ("fs.openPDF('a').unwrap().outline[0].titel", "titel"),
        ("db.query('x').unwrap().fetch().unwrap()[0].price", "price"),
        ("place({})", "query"),
        ("place(3, {'text': ''})", "Expected `Order"),
        ("from math import nope", "nope"),
        ("print(Cursor)", "Cursor"),
        ("'a' + 1", "Operator"),
        ("json.dumps(1)", "json"),
    ],
)
@pytest.mark.parametrize("start", ["# é\n", "```python\ndef runTask(fs, db, place):\n    "])
def test_check_finds_faults_of_type(line, said, start, shop):
    (fault,) = shop.check(start + line)
    assert (fault.kind, fault.line) == ("exception", start.count("\n") + 1)
    assert said in fault.message


def test_check_passes_scripts_that_work(shop):
    source = """
import re
from pathlib import Path
class Bag: pass
bag = Bag(); bag.size = 1; exec("made = bag.size")
def runTask(fs: FileSystem, stdout, db: "Database", pdfReader: PdfReader):
    is_ok = (listed := fs.list()).isOk
    print(made, is_ok and listed.value)
    found = fs.readText(Path("note.txt"))
    if found.isOk:
        println(found.value.upper(), re.match("i", found.unwrapOr("")).group())
    with fs.openPDF("report.pdf").unwrap() as pdf:
        for heading in pdf.outline:
            match heading:
                case PDF.Heading(title, page): stdout.println(title, pdf.pageText(page).unwrap())
    try:
        "a" + 1
    except TypeError:
        return [entry.path for entry in fs.list().unwrap()], db.owns(db.query("x").unwrap())
"""
    assert shop.run(source).ok
    assert shop.check(source) == []


@needs_shared
def test_check_passes_the_sample_programs(runtime):
    scripts = [*SHARED.glob("scripts/*.py"), *PROJECT.glob("tests/programs/*.py")]
    assert len(scripts) > 36
    assert {path.name: runtime.check(path.read_text()) for path in scripts} == {
        path.name: [] for path in scripts
    }


def test_the_type_checker_reads_nothing_of_the_host(runtime, tmp_path):
    (tmp_path / "private.py").write_text("key = 1")
    settings = f"# /// script\n# [tool.ty.environment]\n# extra-paths = ['{tmp_path}']\n# ///\n"
    for module, name in [("private", "key"), ("attrs", "define")]:
        probe = f"try:\n  import {module}\nexcept ImportError:\n  exit()\n{module}.{name}.nothing"
        assert runtime.check(settings + probe) == []
    assert runtime.check(settings + "import math\nmath.floor.nothing")


def test_the_type_checker_is_stopped_in_time(data):
    source = "x = 0\n" + "if x: x = [x, 1]\n" * 2500
    for seconds in time_limits(0.5):  # a worker has to compile it first, under the same limit
        runtime = SandboxRuntime(data, restricted=False, limits=Limits(seconds=seconds))
        (fault,) = runtime.check(source)
        assert fault.kind == "timeout"
        if fault.message.startswith(f"Checking the types took over {seconds:g} s"):
            break


def test_without_the_extra_check_does_the_rest():
    host = """
import sys
sys.modules["ty"] = None
from capsand.runtime.cli import main
print(main(["check", "-c", "'a' + 1"]), main(["check", "-c", "fs.nothing"]))
"""
    result = python(host)
    assert result.stdout.endswith("0 1\n")
    assert "Types were not checked" in result.stderr


def test_the_commands(runtime):
    def capsand(*arguments):
        return subprocess.run([CAPSAND, *arguments], capture_output=True, text=True)

    assert capsand("describe").stdout == runtime.describe() + "\n"
    assert "Limits: 5 s" in capsand("describe", "--timeout", "5").stdout
    assert capsand("check", "--allow", "attrs", "-c", "import attrs").returncode == 0
    refused = capsand("check", "-c", "import attrs")
    assert (refused.returncode, refused.stdout[:15]) == (1, "line 1: 'attrs'")
    assert json.loads(capsand("check", "--json", "-c", "(").stdout)[0]["kind"] == "syntax"
    assert capsand("check", "absent.py").returncode == 2
    assert capsand("run", "--allow", "no_such_package", "-c", "1").returncode == 2


def test_check_knows_what_is_sure_to_be_denied(data, runtime):
    narrow = SandboxRuntime(data, read_only=True, capabilities={"pdfReader": None})
    for source in ["fs.writeText('a', '')", "open('a', 'w')", "fs.openPDF('a')"]:
        assert ([fault.kind for fault in narrow.check(source)], runtime.check(source)) == (
            ["policy"],
            [],
        )
    assert narrow.check("open('a', 'rb'), fs.openFile('a')") == []


def test_the_type_checker_is_confined(runtime, monkeypatch, elsewhere):
    """A program takes its place, and does what a subverted checker would."""
    import ty

    (elsewhere / "secret").write_text("outside")
    report = "script.py:1:1: error[not-callable]"
    source = f"""#!{sys.executable}
import os
print("{report}", "it read a host file" if os.path.exists("{elsewhere}/secret") else "confined")
"""
    (checker := elsewhere / "checker").write_text(
        source.replace(sys.executable, os.path.realpath(sys.executable))
    )
    checker.chmod(0o755)
    monkeypatch.setattr(ty, "find_ty_bin", lambda: checker)
    assert [fault.message for fault in runtime.check("1")] == ["confined."]
    unconfined = SandboxRuntime(elsewhere, isolation="process")
    assert [fault.message for fault in unconfined.check("1")] == ["it read a host file."]
