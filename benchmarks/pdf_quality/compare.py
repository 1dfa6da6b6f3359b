"""Compare the Markdown of real documents before and after a change to the layout.

    python -m benchmarks.pdf_quality.compare save PDF_DIR before.json
    python -m benchmarks.pdf_quality.compare save PDF_DIR after.json
    python -m benchmarks.pdf_quality.compare diff before.json after.json

A mean can rise while one document breaks, so `diff` lists each document that changed, with those
that got worse first, and exits with 1 if any did. A held-back page is only counted, because a rule
that is written while looking at it would spoil its score.
"""

import argparse
import difflib
import itertools
import json
import re
import runpy
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypedDict

from capsand.capabilities import PdfiumReader

from . import facts
from .content import key, parse

_AMOUNT = r"(?:[$€£] ?)?\(?-?\d[\d,.]*\)?%?"
_FUSED = re.compile(rf"{_AMOUNT}( {_AMOUNT})+")

Scorer = Callable[[Path, list[str]], float]


class Reading(TypedDict):
    pages: list[str]
    measures: dict[str, float]  # for each of them, more is better


def read_all(folder: Path, scorer: Scorer | None) -> dict[str, Reading]:
    """Read every PDF beneath a folder, except those that can't be opened."""
    readings, reader = {}, PdfiumReader(folder)
    for path in sorted(folder.rglob("*.pdf")):
        name = path.relative_to(folder).as_posix()
        if (pdf := reader.open(name).unwrapOr(None)) is None:
            continue
        with pdf:
            pages = [pdf.pageMarkdown(n).unwrapOr("") for n in range(1, pdf.pageCount + 1)]
        readings[name] = Reading(pages=pages, measures=measure(pages))
        if scorer and path.with_name(f"{path.stem}-str.xml").exists():
            readings[name]["measures"]["table F1"] = round(scorer(path, pages), 3)
    return readings


def measure(pages: list[str]) -> dict[str, float]:
    """Count the signs of a worse reading that need no labels."""
    contents = list(map(parse, pages))
    cells = [cell for page in contents for rows in page.tables for row in rows for cell in row]
    return {
        "letters": sum(len(key(page.text)) for page in contents),
        "amounts alone in a cell": sum(bool(re.fullmatch(_AMOUNT, cell)) for cell in cells),
        "cells of several amounts, negated": -sum(bool(_FUSED.fullmatch(cell)) for cell in cells),
    }


def differences(
    before: dict[str, Reading], after: dict[str, Reading], *, shows_lines: bool
) -> tuple[list[str], bool]:
    """Return the lines of the report, and whether any document got worse."""
    held_back = {*facts.load("held_back"), *facts.load("filings")}
    nothing = Reading(pages=[], measures={})
    pairs = {name: (old, after.get(name, nothing)) for name, old in before.items()}
    changed = [name for name, (old, new) in pairs.items() if old["pages"] != new["pages"]]
    shown = [name for name in changed if Path(name).name not in held_back]
    worse = [name for name in shown if _is_worse(*pairs[name])]
    lines = []
    for name in sorted(shown, key=lambda name: name not in worse):
        old, new = pairs[name]
        moved = [
            f"{title} {value} -> {new['measures'].get(title)}"
            for title, value in old["measures"].items()
            if value != new["measures"].get(title)
        ]
        lines.append(f"{'WORSE' if name in worse else 'changed'} {name} {'; '.join(moved)}".strip())
        lines += _changed_lines(old["pages"], new["pages"]) if shows_lines else ()
    lines.append(
        f"{len(changed)} of {len(before)} documents changed. {len(changed) - len(shown)} of them "
        f"are held back, and of the rest {len(worse)} got worse."
    )
    return lines, bool(worse)


def _is_worse(old: Reading, new: Reading) -> bool:
    return not new["pages"] or any(
        new["measures"].get(title, value) < value for title, value in old["measures"].items()
    )


def _changed_lines(before: list[str], after: list[str]) -> Iterator[str]:
    for number, (old, new) in enumerate(itertools.zip_longest(before, after, fillvalue=""), 1):
        if old != new:
            yield f"  page {number}"
            diff = list(difflib.unified_diff(old.split("\n"), new.split("\n"), n=0))[2:]
            yield from (f"    {line}" for line in diff if line[0] != "@" and line[1:])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    save = commands.add_parser("save", help="read every PDF beneath a folder")
    save.add_argument("folder", type=Path)
    save.add_argument("target", type=Path)
    save.add_argument("--scorer", type=Path, help="a script whose score(pdf, pages) gives table F1")
    diff = commands.add_parser("diff", help="compare two saved readings")
    diff.add_argument("before", type=Path)
    diff.add_argument("after", type=Path)
    diff.add_argument("--lines", action="store_true", help="show each line that changed")
    options = parser.parse_args()
    if options.command == "save":
        scorer = runpy.run_path(str(options.scorer))["score"] if options.scorer else None
        options.target.write_text(json.dumps(read_all(options.folder, scorer)))
        return
    before, after = (json.loads(path.read_text()) for path in (options.before, options.after))
    lines, is_worse = differences(before, after, shows_lines=options.lines)
    print(*lines, sep="\n")
    sys.exit(is_worse)


if __name__ == "__main__":
    main()
