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
