"""What a cell's text says about its part in a table."""

import functools
import re

from ..model import Line

CURRENCY_SIGNS = "$€£¥₹₩₽₪"
CURRENCY = re.compile(rf"[A-Z]{{0,2}}[{CURRENCY_SIGNS}]\(?")

_RAISED = re.compile(r"\^\{[^}]*\}|\^\S|[⁰¹²³ⁱ-ⁿᴬ-ᶻʰ-ˤ]|~~")
_CODES = "AUD|BRL|CAD|CHF|CNY|CZK|DKK|EUR|GBP|HKD|INR|JPY|MXN|NOK|NZD|PLN|SEK|SGD|USD|ZAR"
_NUMBER = re.compile(rf"(?:[A-Z]{{1,2}}\$|{_CODES})?[^\w]{{0,6}}\d(?:[\W\d]*[^\W\d]){{0,3}}[\W\d]*")
_NO_NUMBER = re.compile(
    rf"({CURRENCY.pattern} ?)?[(\[]?"
    r"([-–—−.…*†‡#x✓✔✗✘×]+|n\.?/?[ad]\.?|n/?m|n\.?s\.?|nan)[)\]]? ?%?",
    re.IGNORECASE,
)
_YEAR = r"(19|20)\d\d"
_PERIOD = re.compile(
    rf"\(?({_YEAR}(?![.,]\d)\D{{0,3}}\d{{0,4}}\D?|\d\d?[./-]\d\d?[./-]({_YEAR}|\d\d)"
    rf"|{_YEAR}-\d\d-\d\d|[1-4]Q ?\d+|[$€£] ?['’]?000s?|[$€£] ?['’]?[mk])\)?"
)
_UNFINISHED = re.compile(
    r"([,&/(±=+]|[^\s\-–—][-–]|\b(and|or|of|the|for|in|to|with|by|per|as|on|from|at))$", re.I
)
_CAPTIONS = ("table", "tab", "figure", "fig", "exhibit", "source", "note")


@functools.lru_cache(maxsize=4096)  # each cell is judged many times
def is_amount(text: str) -> bool:
    if len(text) > 40 or text.endswith(","):
        return False
    plain = _RAISED.sub("", text).strip()
    return bool(_NUMBER.fullmatch(plain) or _NO_NUMBER.fullmatch(plain))


def is_period(text: str) -> bool:
    """Return whether an amount is a year, a date or a unit, which may head a column of others."""
    return bool(_PERIOD.fullmatch(_RAISED.sub("", text).strip()))


def is_unfinished(text: str) -> bool:
    return bool(_UNFINISHED.search(text[-12:])) or text.count("(") > text.count(")")


def is_caption(line: Line) -> bool:
    """Return whether a line is a caption or a note, unlike a row that starts "Table salt"."""
    first, *rest = line.words
    if first.text.lower().rstrip(":.s") not in _CAPTIONS:
        return False
    if not (first.text.isalpha() and rest):
        return True
    return rest[0].left - first.right < 3 * line.size and not rest[0].text[0].islower()
