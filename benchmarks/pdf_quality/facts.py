"""Facts about real pages, from the files in `real_pages/`, and whether Markdown bears them out.

All are checked on Markdown from which the engine was asked to drop running heads and feet.

- `cells`: some table has a cell with just this `text`. `left`, `right`, `above` and `below` are the
  nearest filled cells. `header` is somewhere above it, and `label` somewhere to its left.
- `present`: these words stand together.
- `order`: both passages are there, and the first comes first.
- `absent`: a running head, foot or page number is gone from a page that is not empty.
"""

import re
import tomllib
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .content import Rows, key, parse, words

Page = dict[str, Any]


class Check(NamedTuple):
    kind: str
    fact: object
    holds: bool


def load(name: str) -> dict[str, list[Page]]:
    """The labelled pages of each file."""
    text = (Path(__file__).parent / "real_pages" / f"{name}.toml").read_text(encoding="utf-8")
    return {file: entry["pages"] for file, entry in tomllib.loads(text).items()}


def checks(page: Page, markdown: str) -> Iterator[Check]:
    content = parse(markdown)
    text = _spaced(content.text)
    for cell in page.get("cells", ()):
        yield Check("table", cell, any(_has_cell(rows, cell) for rows in content.tables))
    for passage in page.get("present", ()):
        yield Check("text", passage, _spaced(passage) in text)
    for pair in page.get("order", ()):
        first, second = (text.find(_spaced(passage)) for passage in pair)
        yield Check("order", pair, 0 <= first < second)
    for passage in page.get("absent", ()):
        # A short page number may well be in the body too, but not as a paragraph.
        alone = [*content.paragraphs, *(title for title, _ in content.headings)]
        there = key(passage) in alone if len(passage) < 3 else _spaced(passage) in text
        yield Check("margin", passage, bool(text.strip()) and not there)


def _spaced(text: str) -> str:
    return f" {' '.join(words(text))} "


def _value(text: str) -> str:
    """Letters and digits, with a number's minus sign and separators."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("−", "-").strip()
    return "".join(re.findall(r"[^\W_]|(?<=\d)[.,](?=\d)|^-(?= ?\d)", text))


def _has_cell(rows: Rows, fact: dict[str, str]) -> bool:
    for r, row in enumerate(rows):
        for c in (c for c, text in enumerate(row) if _value(text) == _value(fact["text"])):
            column = [line[c] for line in rows]
            sides = {
                "left": row[:c][::-1],
                "right": row[c + 1 :],
                "above": column[:r][::-1],
                "below": column[r + 1 :],
            }
            titles = {"header": column[:r], "label": row[:c]}
            if all(
                next(filter(None, map(_value, cells)), "") == _value(fact[side])
                for side, cells in sides.items()
                if side in fact
            ) and all(
                _spaced(fact[title]) in _spaced(" ".join(cells))
                for title, cells in titles.items()
                if title in fact
            ):
                return True
    return False
