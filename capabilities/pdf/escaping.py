"""Text that looks like Markdown stays text. Only what would be taken for markup is escaped."""

import re

_INLINE = re.compile(
    r"""
      [*`|] | \\(?=[!-/:-@\[-`{-~]|$)
    | (?<![^\W_])_ | _(?![^\W_])          # inside a word it is no emphasis
    | \[(?=[^\]]{0,999}\][(\[:]) | \[(?=[ xX^]\]|\^)
    | <(?=[A-Za-z/!?]) | &(?=\#?\w{1,32};) | ~(?=~|\S[^~]{0,999}~) | (?<=~)~
    """,
    re.VERBOSE,
)
_MAY_BE_INLINE = re.compile(r"[*`|\\_\[<&~]")  # far cheaper to look for
_AT_THE_START = re.compile(r"#(?=#{0,5}(\s|$))|>|[-+](?=\s|$)|[-=](?=[-=\s]*$)|(?<=^):(?=-)")
_NUMBERED = re.compile(r"(\d{1,9})([.)](\s|$))")


def inline(text: str) -> str:
    return _INLINE.sub(r"\\\g<0>", text) if _MAY_BE_INLINE.search(text) else text


def paragraph(text: str) -> str:
    text = inline(text.strip())
    if _AT_THE_START.match(text):
        return f"\\{text}"
    return _NUMBERED.sub(r"\1\\\2", text, count=1) if _NUMBERED.match(text) else text


def plain_page(text: str) -> str:
    """Escape a whole page, for a reader that has text but no layout."""
    return "\n".join(map(paragraph, text.split("\n")))


def pipe_table(rows: list[list[str]]) -> str:
    """Write a table whose cells are already escaped. The first row is the header."""
    header, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))
