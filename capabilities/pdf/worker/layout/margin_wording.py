"""What the text of a margin reads like, and what that of a note or a heading does."""

import re

from .model import Line
from .phrases import into_phrases

_NUMBER = r"(?:\d{1,5}|[ivx]{1,6}|[IVX]{2,6}|[A-Z]{1,2}[-–]?\d{1,3}|\d{1,3}[-–:]\d{1,3}|e\d{4,7})"
_PAGE = r"(?i:page|pg\.?|p\.|seite|página|pagina|pág\.|side|sida|strona|стр\.|halaman|slide|第)"
_OF = r"(?i:of|von|de|di|sur|van|av|af|z|из|/)"
PAGE_NUMBER = re.compile(rf"[-–—·•|\[ ]*(?:{_PAGE} ?)?{_NUMBER}(?: ?{_OF} ?\d+)?[-–—·•|\] 页]*")
SAYS_PAGE = re.compile(
    rf"(?<!\w){_PAGE} ?\d+(?: ?{_OF} ?\d+|$)|^{_NUMBER} ?[|•·] | [|•·] ?{_NUMBER}$|P a g e"
    r"| \d{1,3} / \d{1,3}$"
)
IMPRINT = re.compile(
    r"""
      ©|\(c\)\ ?\d{4}|\bcopyright\b|all\ rights\ reserved|creative\ ?commons|\bCC[- ]BY\b
    | \bdoi\b|\bis[sb]n\b|\barxiv:|rxiv\ preprint|\bpreprint\b|\bdownloaded\ (?:from|by|on)\b
    | \bvol(?:ume|\.)?\ ?\d|\(\d{4}\),?\ \d+[:–-]\d|\d\ \(\d{4}\)\ \d|\b\d{4}[;,]\ ?\d+\ ?[(:,]
    | \bauthorized\ licensed\ use|terms\ (?:of\ use|and\ conditions)
    | \bpublished\ (?:by|as|in|online)
    | journal\ homepage|contents\ lists\ available|author\ manuscript|\bproceedings\ of\b
    | \bconfidential\b|\bsubmitted\ to\b
    """,
    re.IGNORECASE | re.VERBOSE,
)
ADDRESS = re.compile(r"\bwww\.|https?://|file://", re.IGNORECASE)
LABEL = re.compile(r"(?i:notes?|sources?|abbreviations?|key ?words|e-?mail|correspond\w+)\b")
NOTE = re.compile(
    r"[*∗†‡§¶⋆¹²³⁰-⁹⁽ᵃ-ᶻ^]|\[\d+\]|\(?(?:\d{1,3}|[a-z])\)|\d{1,3}\.? ?[^\W\d]|[a-z] [A-Z]"
    f"|{LABEL.pattern}"
)
SECTION = re.compile(r"(?:\d{1,2}(?:\.\d{1,2})*\.?|[IVX]+\.|(?i:chapter|appendix|part) \w+)[ :]")
# An amount, or the unit of a table's amounts.
SUMS = re.compile(
    r"[$€£¥] ?\d|\d ?[€£]|\b\d{1,3}(?:,\d{3})+\b|\b\d{1,3}(?:\.\d{3})+,\d|: \d+[.,]\d\d$"
    r"|\b(?:in|en) (?:\S+ )?(?:thousands|[mb]illi[oae]|tausend|miles|mio\b)|['’]000|\bT€",
    re.IGNORECASE,
)
FORMULA = re.compile(r"[=≤≥≈∑∫]|(?<!\^)\{|\(\d{1,3}\)$")
SENTENCE_END = re.compile(r"[^\W\d]{3}[.:;,?]$|[。；，]")


def has_page_number(line: Line) -> bool:
    """Return whether a page's number stands apart in the line, or the line says that it is one."""
    if SAYS_PAGE.search(text := line.text()) or PAGE_NUMBER.fullmatch(text):
        return not is_a_year(text)
    phrases = into_phrases(line.words)
    if not 1 < len(phrases) <= 4:
        return False
    numbers = [p for p in phrases if PAGE_NUMBER.fullmatch(p.text()) and p.size > 0.8 * line.size]
    numbers = [number for number in numbers if not is_a_year(number.text())]
    return len(numbers) == 1 or (len(numbers) == 2 and numbers == [phrases[0], phrases[-1]])


def is_a_year(text: str) -> bool:
    return len(text) == 4 and text.isdecimal() and 1990 < int(text) < 2040
