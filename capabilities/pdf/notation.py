"""How raised text and the codes of symbol fonts are written, in PDFs and Word files alike."""

import re

SUPERSCRIPTS = str.maketrans("0123456789+-−–=()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾")
SUBSCRIPTS = str.maketrans("0123456789+-−–=()", "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₌₍₎")
HAS_FORMS = re.compile(r"[0-9+\-−–=(),*∗†‡§¶]+")
PLAIN = re.compile("[0-9A-Za-zα-ωΑ-Ω]")
BRACKETED = re.compile(r"\[.*\]|\([^\d]*\)")
_ENDING = re.compile("st|nde?|rd|th|er|re|ère|[èe]mes?|me|lle|ie|TM|SM|MD|MC", re.IGNORECASE)
_ABBREVIATED = ("LA", "No", "no", "Mc", "Mr", "Dr", "St", "Ie", "Ve", "Xe")  # LA: LaTeX's logo

PRIVATE = 0xF000  # Windows gives a symbol font's codes from here on


def ends_a_word(lead: str, raised: str) -> bool:
    """Return whether raised letters end an ordinal or an abbreviation, as in "1st" or "Mr"."""
    return bool(_ENDING.fullmatch(raised)) or lead + raised in _ABBREVIATED


def _from(first: int, meanings: str) -> dict[int, str]:
    return {code: text for code, text in enumerate(meanings, first) if text != "\0"}


_SYMBOL = (
    _from(0x20, " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_")
    | _from(0x61, "αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼")
    | _from(0xA0, "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…")
    | _from(0xC0, "ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑")
    | _from(0xF1, "⟩∫")
)
_WINGDINGS = {0x6F: "☐", 0xA8: "☐", 0x78: "☒", 0xFD: "☒", 0xFE: "☒", 0xFB: "✗"} | _from(
    0xDF, "←→↑↓"
)
_WINGDINGS_2 = {0xA3: "☐", 0x4F: "✗", 0x50: "✓"} | _from(0x51, "☒☒☒☒")
_FONTS = (
    (re.compile(r"wingdings[ _-]?2", re.IGNORECASE), _WINGDINGS_2),
    (re.compile(r"wingdings(?![ _-]?3)", re.IGNORECASE), _WINGDINGS),
    (re.compile(r"(^|\+)symbol(mt)?($|[,-])", re.IGNORECASE), _SYMBOL),
)


def symbols_of(font: str) -> dict[int, str]:
    """Return what each code of a symbol font means, or nothing for any other font."""
    return next((table for name, table in _FONTS if name.search(font)), {})
