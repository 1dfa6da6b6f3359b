"""`help` in a script."""

import pytest

from capsand.runtime import SandboxRuntime


def lookup(city: str) -> int:
    """The people who live there."""


@pytest.mark.parametrize(
    ("topic", "shown", "left_out"),
    [
        ("fs", "openPDF", "lookup"),
        ("fs.readText", "readText(path", "openPDF"),
        ("'fs.readText'", "readText(path", "openPDF"),
        ("PDF", "pageText", "readText"),
        ("fs.openPDF('report.pdf').unwrap().pageText", "pageText(page", "pageImage("),
        ("lookup", "The people who live there.", "readText"),
        ("", "lookup(city: str)", "no help"),
        ("'nothing'", "no help on 'nothing'", "readText"),
        ("len", "len(obj, /)\nReturn the number", "readText"),
        ("json", "JSON", "/lib/"),
    ],
)
def test_help(data, topic, shown, left_out):
    runtime = SandboxRuntime(data, capabilities={"lookup": lookup})
    outcome = runtime.run(f"import json\nhelp({topic})")
    assert outcome.ok and shown in outcome.stdout and left_out not in outcome.stdout, outcome.text()


@pytest.mark.parametrize(
    ("name", "present", "absent"),
    [
        ("fs", ["fs.openPDF(", "PDF.pageText(", "File.read(", "Entry(path"], ["stdout.", "Limits"]),
        ("PDF", ["PDF.pageText(", "PDF.Match(page"], ["fs.", "Entry("]),
        ("fs.stat", ["fs.stat(path: str) -> Result[Info]", "Info(isFile"], ["fs.list", "PDF"]),
        ("FileSystem.stat", ["fs.stat(path: str)"], ["fs.list"]),
        ("PDF.pageText", ["PDF.pageText(page: int)"], ["Records", "pageCount"]),
        ("PDF.Found", ["PDF.Found(matches", "PDF.Match(page"], ["PDF.search"]),
        ("fs.remove", ["fs.remove(", "read-only"], ["fs.list"]),
        ("lookup", ["lookup(city: str) -> int  # The people who live there."], ["fs."]),
    ],
)
def test_help_covers_the_name_and_the_types_that_it_uses(tmp_path, name, present, absent):
    with SandboxRuntime(tmp_path, read_only=True, capabilities={"lookup": lookup}) as runtime:
        text = runtime.run(f"help({name!r})").stdout
    assert [part for part in present if part not in text] == []
    assert [part for part in absent if part in text] == []


def test_help_gives_the_prompt_for_no_name_and_nothing_for_an_unknown_one(tmp_path):
    with SandboxRuntime(tmp_path, capabilities={"fs": None}) as runtime:
        assert runtime.run("help()").stdout == runtime.describe() + "\n"
        for name in ["fs", "fs.list", "PDF.nothing", ".", "PDF."]:
            assert runtime.run(f"help({name!r})").stdout.startswith(f"There is no help on {name!r}")
