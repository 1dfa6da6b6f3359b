"""The text that a script's `help` is given."""

import pytest

from capsand.runtime import SandboxRuntime
from capsand.runtime.describe.prompt import help_on
from capsand.runtime.sandbox_runtime import runner_of


@pytest.mark.parametrize(
    ("name", "present", "absent"),
    [
        ("fs", ["fs.openPDF(", "PDF.pageText(", "File.read(", "Entry(path"], ["stdout.", "Limits"]),
        ("PDF", ["PDF.pageText(", "PDF.Match(page"], ["fs.", "Entry("]),
        ("fs.stat", ["fs.stat(path: str) -> Result[Info]", "Info(isFile"], ["fs.list", "PDF"]),
        ("FileSystem.stat", ["stat(path: str)"], ["fs.list"]),
        ("PDF.pageText", ["PDF.pageText(page: int)"], ["Records", "pageCount"]),
        ("PDF.Found", ["PDF.Found(matches", "PDF.Match(page"], ["PDF.search"]),
        ("fs.remove", ["fs.remove(", "read-only"], ["fs.list"]),
        ("double", ["double(n: int) -> int  # Twice as much."], ["fs."]),
    ],
)
def test_it_is_about_the_thing_and_what_that_leads_to(tmp_path, name, present, absent):
    def double(n: int) -> int:
        """Twice as much."""

    with SandboxRuntime(tmp_path, read_only=True, capabilities={"double": double}) as runtime:
        text = help_on(runner_of(runtime).terms, name)
    assert [part for part in present if part not in text] == []
    assert [part for part in absent if part in text] == []


def test_no_name_gives_everything_and_an_unknown_one_nothing(tmp_path):
    with SandboxRuntime(tmp_path, capabilities={"fs": None}) as runtime:
        terms = runner_of(runtime).terms
        assert help_on(terms, "") == runtime.describe()
        for name in ["fs", "fs.list", "PDF.nothing", ".", "PDF."]:
            assert help_on(terms, name) is None
