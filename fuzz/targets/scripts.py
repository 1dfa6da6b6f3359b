"""A script as a model sends it."""

import ast
import re
import warnings

from capsand.sandbox.script.source import clean

from ..target import as_text, target


@target(
    "Here:\n```python\nx = 1\n```\nand\n~~~\ny\n~~~\n",
    "\ufeff  if x:\r\n    y = '''\n```\n'''\n",
    "```\nprint(1)```",
    words=["```", "~~~", "```python\n", "\n```\n", '"""', "\r", "\t", "#"],
    stretch=30_000,
)
def script_cleaning(data: bytes) -> None:
    """Lines keep their numbers, and a script that is valid keeps its meaning."""
    source = as_text(data)
    cleaned = clean(source)
    assert cleaned.count("\n") == len(re.findall("\r\n?|\n", source))
    if (meaning := _meaning(source)) is not None:
        assert _meaning(cleaned) == meaning


def _meaning(source: str) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.dump(ast.parse(re.sub("\r\n?", "\n", source)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
