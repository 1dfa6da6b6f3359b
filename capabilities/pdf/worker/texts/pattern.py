"""The pattern for a query: each way in which a page may have set what a person types."""

import itertools
import re

from ...characters import IS_CJK

LONGEST_GAP = 16  # of white space, where the query has a space

_DASHES = "-\u2010\u2011\u2012\u2013\u2014\u2015\u2043\u2212\ufe58\ufe63\uff0d"
_SINGLE_QUOTES = "'\u2018\u2019\u201a\u201b\u2032\u2039\u203a\u02bb\u02bc\u05f3\uff07`\xb4"
_DOUBLE_QUOTES = '"\u201c\u201d\u201e\u201f\u2033\xab\xbb\u05f4\uff02'
_ALIKE = {
    mark: f"[{re.escape(kind + also)}]"
    for kind, also in ((_DASHES, "⁻₋"), ("+", "⁺₊"), (_SINGLE_QUOTES, ""), (_DOUBLE_QUOTES, ""))
    for mark in kind
}
_PLAIN, _RAISED, _LOWERED = "0123456789+-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "₀₁₂₃₄₅₆₇₈₉₊₋"
_RAISE, _LOWER = str.maketrans(_PLAIN, _RAISED), str.maketrans(_PLAIN, _LOWERED)
_LEVEL = str.maketrans(_RAISED + _LOWERED, _PLAIN * 2)
# A number is one part, and so is all on one level: 106 is not 10⁶, and 2.5 is not 2.⁵
_PART = re.compile(
    rf"(?P<power>\^[-+]?[0-9]+)|(?P<number>[0-9]+(?:[.,][0-9]+)*)"
    rf"|(?P<index>(?<=[^\W\d{_RAISED}{_LOWERED}])(?:[{_RAISED}]+|[{_LOWERED}]+))|.",
    re.DOTALL,
)
# A table may have an amount's sign or bracket in a cell of its own.
_SPACE_IN_AN_AMOUNT = re.compile(r"(?<=[$€£¥(]) (?=[(\d])|(?<=\d) (?=[)%])")
_LINE_END = r"(?: ?\n ?)?"
_LINE_END_HYPHEN = r"(?:[-\xad] ?\n ?)?"


def pattern_for(query: str) -> re.Pattern[str]:
    """Compile a query, which must have single spaces and none at its ends."""
    parts = list(_PART.finditer(_SPACE_IN_AN_AMOUNT.sub("", query)))
    pattern = _forms(parts[0])
    for before, part in itertools.pairwise(parts):
        pattern += _between(before[0][-1], part[0][0]) + _forms(part)
    return re.compile(pattern + r"(?![\u0300-\u036f])")


def _forms(part: re.Match[str]) -> str:
    text = part[0]
    match part.lastgroup:
        case "power":
            others = [text[1:].translate(_RAISE)]
        case "number":
            others = [text.translate(_RAISE), text.translate(_LOWER)]
        case "index":  # after a letter, as in m² or CO₂, where plain digits mean the same
            others = [text.translate(_LEVEL)]
        case _:
            return rf"\s{{1,{LONGEST_GAP}}}" if text == " " else _ALIKE.get(text, re.escape(text))
    return f"(?:{'|'.join(map(re.escape, [text, *others]))})"


def _between(letter: str, following: str) -> str:
    if " " in (letter, following) or (letter + following).isdigit():  # 1990-/1995
        return ""
    if _SPACE_IN_AN_AMOUNT.search(f"{letter} {following}"):
        return r"\s?"
    may_break = letter in _DASHES + "/" or IS_CJK.match(letter) or IS_CJK.match(following)
    return _LINE_END if may_break else _LINE_END_HYPHEN
