"""A spreadsheet's number format, which decides whether a number is a date, and how it is shown."""

import functools
import math
import operator
import re

from .date_writing import DateWriter
from .format_codes import BUILT_IN, Kind, Section, sections_of
from .number_writing import NumberWriter, general
from .serial_dates import Shown

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_COMPARISONS |= {"=": operator.eq, "<>": operator.ne}
_NO_DIGIT = re.compile(r"\D")
_NEGATIVE = re.compile(r"^\D*[-−–(▲△]|\d ?[-−–]$")


class NumberFormat:
    def __init__(self, code: str, is_1904: bool) -> None:
        self.code, self.is_1904 = code, is_1904
        sections = sections_of(code)
        self._for_text: Section | None = None
        if len(sections) == 4 or sections[-1].has(Kind.TEXT):
            self._for_text = sections.pop()
        self._sections = sections = sections or sections_of("General")
        self._conditions = _conditions(sections)
        self._writers = [
            NumberWriter(each.tokens) if each.shown is Shown.NUMBER else DateWriter(each, is_1904)
            for each in sections
        ]
        # A section that only prints words, such as "-" for zero, takes the first section's kind.
        self._shown = [
            each.shown if each.has(Kind.DATE, Kind.DIGIT, Kind.GENERAL) else sections[0].shown
            for each in sections
        ]
        self.kinds = frozenset(self._shown)
        self.has_dates = self.kinds != {Shown.NUMBER}  # times and durations count too
        self.is_general = code.lower() in ("general", "@")

    def shown_as(self, number: float) -> Shown:
        return self._shown[0 if len(self.kinds) == 1 else self._section_for(number) or 0]

    def of_number(self, number: float) -> str | None:
        """Return the text without its padding, or None where a spreadsheet shows ####."""
        if not math.isfinite(number):
            return None
        if (at := self._section_for(number)) is None:
            return general(number)
        writer, shows_sign = self._writers[at], number < 0 and not self._is_for_negatives(at)
        if isinstance(writer, DateWriter):
            text = writer.write(number if shows_sign else abs(number))
            return text and text.strip()
        text, is_zero = writer.write(abs(number))
        return "-" * bool(shows_sign and text and not is_zero) + text.strip()

    def of_text(self, text: str) -> str:
        if self._for_text is None:
            return text
        parts = [None if t.kind is Kind.TEXT else t.text for t in self._for_text.tokens]
        if parts.count(None) == 1 and not "".join(filter(None, parts)).strip():
            return text
        return "".join(text if part is None else part for part in parts).strip()

    def _section_for(self, number: float) -> int | None:
        for at, condition in enumerate(self._conditions):
            if condition is None or _COMPARISONS.get(condition[0], operator.eq)(
                number, condition[1]
            ):
                return at
        return None

    def _is_for_negatives(self, at: int) -> bool:
        """Return whether the section takes no positive number, and so writes its own sign."""
        if (condition := self._conditions[at]) is not None:
            return condition == ("<", 0) or (condition[0] in ("<", "<=", "=") and condition[1] < 0)
        return at == 1 and self._conditions[0] in ((">=", 0), (">", 0))


@functools.lru_cache(maxsize=4096)
def number_format(format_id: int, code: str | None, is_1904: bool) -> NumberFormat:
    """Return the format that a file defines, or else the built-in one of that number."""
    return NumberFormat(code or BUILT_IN.get(format_id, "General"), is_1904)


def shows_all_of(shown: str, number: float) -> bool:
    """Tell whether the text has the number's sign and all its digits. "5" for 5,000 does not."""
    digits = str(number) if type(number) is int else f"{number:.15g}".partition("e")[0]
    if number < 0 and not _NEGATIVE.search(shown):
        return False
    return _NO_DIGIT.sub("", digits).lstrip("0") in _NO_DIGIT.sub("", shown)


def _conditions(sections: list[Section]) -> list[tuple[str, float] | None]:
    """Return the condition for using each section. None matches any number that is left."""
    usual: list[tuple[str, float] | None] = [None]
    if len(sections) > 1:
        usual = [(">=", 0), None] if len(sections) == 2 else [(">", 0), ("<", 0), None]
    return [each.condition or usual[at] for at, each in enumerate(sections)]
