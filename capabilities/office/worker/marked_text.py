"""Text that keeps a document's own characters apart from the markup that a reader adds.

In Markdown, the document's characters must be escaped, and added markup such as `~~` must not. So
`Text.typed` holds the document's characters, with a PLACE wherever markup goes, and `Text.marks`
holds the markup. `plain` and `markdown` put the two together.
"""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...pdf import escaping

PLACE = "\x01"  # stands for a Mark. XML can't hold this character

# Characters that need no escape alone, but could form Markdown with a mark or with another line.
_BESIDE_MARKS = re.compile(rf"(\\[!-/:-@\[-`{{-~])|[\[\]~]|[!\\](?={PLACE})|(?<={PLACE})\(")
_LINE_BREAK = re.compile(r"\r\n?|[\n\v\f\x85\u2028\u2029]")


class Mark(NamedTuple):
    """Markup that a reader adds, in its plain and its Markdown form. It is never escaped."""

    plain: str
    markdown: str


class Text(NamedTuple):
    typed: str
    marks: tuple[Mark, ...] = ()  # one for each PLACE

    @property
    def plain(self) -> str:
        if not self.marks:
            return self.typed
        return _filled(self.typed, (mark.plain for mark in self.marks))

    def markdown(
        self, escape: Callable[[str], str] = escaping.inline, line_break: str = "<br>"
    ) -> str:
        """Write the text as Markdown. The defaults suit a table's cell."""
        if not self.marks and "\n" not in self.typed:
            return escape(self.typed)
        lines = (
            _BESIDE_MARKS.sub(lambda found: found[1] or f"\\{found[0]}", escape(line.strip()))
            for line in _LINE_BREAK.split(self.typed)
        )
        typed = line_break.join(filter(None, lines))
        if not self.marks:
            return typed
        if typed.startswith(PLACE + ":"):  # "[^1]:" at the start would define a footnote
            typed = f"{PLACE}\\{typed[1:]}"
        return _filled(typed, (mark.markdown for mark in self.marks))


def joined(between: str, texts: list[Text]) -> Text:
    if len(texts) == 1:
        return texts[0]
    marks = tuple(mark for text in texts for mark in text.marks)
    return Text(between.join([text.typed for text in texts]), marks)


def _filled(typed: str, marks: Iterable[str]) -> str:
    first, *rest = typed.split(PLACE)
    return first + "".join(mark + after for mark, after in zip(marks, rest, strict=True))
