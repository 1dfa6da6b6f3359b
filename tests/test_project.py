"""The project's own rules, and every example in it."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from helpers import CAPSAND, GRANTED, PROJECT, python
from make_annual_report import annual_report
from make_report import report

import capsand.capabilities
import capsand.runtime
from capsand.runtime import SandboxRuntime
from capsand.sandbox.script.policy.allowed import ALLOWED

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]
PRINTED = {
    "best_of_n": "mean 10\nlast 5\ntrend 1\nbroken line 1: IndexError: list index out of range\n"
    "trend wins with 23\n",
    "first_page": "4 pages\nHarbour report\nThe harbour handled",
    "read_section": "Cargo\nGrain rose to 81,000 tonnes.\nTimber fell to 23,500 tonnes.\n",
    "render_scans": "Page 4 is a scan: 1224x1584 pixels\nFiles written: renders/page-4.png\n",
    "replacement_reader": "2 pages\nExtracted earlier\n",
    "table_to_csv": "Value: '90 rows, up to page 3'\nFiles written: ledger.csv\n"
    'Call,Ship,Tonnes\n1,Ferry 2,"1,250"\n...\n90,Ferry 7,"112,500"\n',
    "confined_reader": "Send 40 crates of pears.\n",
    "make_report": "",
    "make_annual_report": "",
    "session": "Value: 4\n"
    "line 1: AttributeError: PDF has no member 'page_text'. Did you mean 'pageText'?\n"
    "Done, with no output.\nValue: ['Harbour report', 'Cargo']\n",
    "custom_capability": "10.0 euros, 36 left\nMore than 10 at once needs approval.\n"
    "['warehouse.shelf', 'Shelf.take', 'price', 'Shelf.take']\n",
    "pandas_chart": "Value: {'Grain': 81000, 'Timber': 23500}\n"
    "Files written: renders/totals.csv, renders/totals.png\nImages shown: 1\n",
}


@pytest.fixture
def examples(tmp_path):
    return shutil.copytree(
        PROJECT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("renders")
    )


def blocks(language):
    """Each block in that language, with the text block that follows it."""
    pattern = rf"```{language}\n(.*?)```\n(?:\n```text\n(.*?)```)?"
    return [
        pytest.param(page.name, code, printed, id=f"{page.name}-{number}")
        for page in PAGES
        for number, (code, printed) in enumerate(re.findall(pattern, page.read_text(), re.DOTALL))
    ]


@pytest.mark.parametrize("name", sorted(path.stem for path in PROJECT.glob("examples/*.py")))
def test_an_example_runs(name, examples):
    result = subprocess.run(
        [sys.executable, examples / f"{name}.py"], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith(PRINTED[name])


def test_the_example_pdfs_are_those_that_their_scripts_make():
    assert (PROJECT / "examples/data/annual-report.pdf").read_bytes() == annual_report()
    assert (PROJECT / "examples/data/report.pdf").read_bytes() == report()


@pytest.mark.parametrize(("page", "code", "printed"), blocks("python"))
@pytest.mark.sweep
def test_python_in_the_docs_prints_what_they_show(page, code, printed, examples):
    if "ocr" not in GRANTED and (page == "ocr.md" or ", ocr," in printed):
        pytest.skip("the extra `ocr` is not installed")
    if "image" not in GRANTED and (page in ("documents.md", "images.md") or "image." in printed):
        pytest.skip("the extra `documents` is not installed")
    if re.search(r"^from (inspect_ai|deepagents) import", code, re.MULTILINE):
        pytest.skip("`make plugins` runs it")
    if page in ("script-api.md", "python.md"):
        got = SandboxRuntime(examples / "data").run(code).text()
    else:
        got = python(code, cwd=examples).stdout
    got = re.sub(r"\n *[~^]+(?=\n)", "", got)  # each Python version marks tracebacks its own way
    assert printed
    assert got.strip() == printed.strip()


@pytest.mark.parametrize(("page", "code", "printed"), blocks("sh"))
@pytest.mark.sweep
def test_commands_in_the_docs_succeed(page, code, printed, examples):
    path = os.pathsep.join([os.path.dirname(CAPSAND), os.environ["PATH"]])
    for line in code.splitlines():
        if line.startswith("make "):  # these install packages, so .ci/run runs them
            assert f"make {line.split()[1]}" in (PROJECT / ".ci/run").read_text()
        else:
            subprocess.run(line, shell=True, check=True, cwd=examples, env={"PATH": path})


def test_the_docs_list_the_allowed_modules():
    listing = (PROJECT / "docs/python.md").read_text().partition("has the public names of:")[2]
    if sys.version_info < (3, 14):
        listing = listing.partition("From Python 3.14")[0]
    assert set(re.findall(r"`(.+?)`", listing)) == {name.split(".")[0] for name in ALLOWED}


def test_exports_are_few_and_deliberate():
    runtime = "Call Change ConfinementError Failure Limits Outcome SandboxRuntime Session"
    capabilities = "Err FileSystem Image Ocr Ok PDF PdfReader PdfiumReader Result capability"
    capabilities += " ConfinedReader Http reads writes ExcelReader Workbook Word WordReader"
    assert sorted(capsand.runtime.__all__) == runtime.split()
    assert sorted(capsand.capabilities.__all__) == sorted(capabilities.split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_docs_name_only_places_that_exist(page):
    text = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path in re.findall(r"`((?:runtime|capabilities|sandbox|benchmarks|tests)/[\w/.]*)`", text):
        assert (PROJECT / path).exists(), path
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in PAGES[0].read_text() for page in PAGES[1:])
