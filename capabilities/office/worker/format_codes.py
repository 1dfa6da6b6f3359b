"""The grammar of a number format's code, such as `#,##0.00;[Red](#,##0.00)`.

ECMA-376 part 1, 18.8.30 and 18.8.31, define it. A code has up to four sections: for positive
numbers, for negative ones, for zero and for text, unless conditions in brackets say otherwise.
"""

import enum
import re
from typing import NamedTuple

from .serial_dates import Shown


class Kind(enum.Enum):
    LITERAL = enum.auto()
    DIGIT = enum.auto()  # 0, # or ?
    SIGN = enum.auto()  # a point, a comma, a slash or a percent sign, whose meaning varies
    EXPONENT = enum.auto()
    GENERAL = enum.auto()
    TEXT = enum.auto()
    DATE = enum.auto()  # in lower case, such as "yyyy", "[h]" or "am/pm". Minutes are "n" or "nn"


class Token(NamedTuple):
    kind: Kind
    text: str


class Section(NamedTuple):
    tokens: list[Token]
    shown: Shown
    condition: tuple[str, float] | None
    locale: int  # a Windows language id, with the number of a calendar in its third byte

    def has(self, *kinds: Kind) -> bool:
        return any(token.kind in kinds for token in self.tokens)


_NUMBERS = {1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%", 12: "# ?/?"}
_NUMBERS |= {13: "# ??/??"}
# The built-in formats, which a file names only by id, as Excel shows them in the United States.
BUILT_IN = {
    **_NUMBERS,
    **{5: "$#,##0;($#,##0)", 6: "$#,##0;($#,##0)", 7: "$#,##0.00;($#,##0.00)"},
    **{8: "$#,##0.00;($#,##0.00)", 11: "0.00E+00", 14: "m/d/yyyy", 15: "d-mmm-yy", 16: "d-mmm"},
    **{17: "mmm-yy", 18: "h:mm AM/PM", 19: "h:mm:ss AM/PM", 20: "h:mm", 21: "h:mm:ss"},
    **{22: "m/d/yyyy h:mm", 45: "mm:ss", 46: "[h]:mm:ss", 47: "mm:ss.0", 48: "##0.0E+0", 49: "@"},
    **dict.fromkeys((37, 38), "#,##0;(#,##0)"),
    **dict.fromkeys((39, 40), "#,##0.00;(#,##0.00)"),
    **{41: "#,##0;(#,##0);-", 42: "$#,##0;$(#,##0);$-", 43: "#,##0.00;(#,##0.00);-"},
    44: "$#,##0.00;$(#,##0.00);$-",
    # These differ between Chinese, Japanese and Korean, and a file does not say which it means.
    **dict.fromkeys((*range(27, 32), *range(34, 37), *range(50, 59)), "yyyy-mm-dd"),
    **{32: "h:mm", 33: "h:mm:ss"},
    # These are Thai, and count years in the Buddhist era.
    **dict(zip((59, 60, 61, 62, 67, 68, 69, 70), _NUMBERS.values(), strict=True)),
    **{71: "d/m/bbbb", 72: "d-mmm-bb", 73: "d-mmm", 74: "mmm-bb", 75: "h:mm", 76: "h:mm:ss"},
    **{77: "d/m/bbbb h:mm", 78: "mm:ss", 79: "[h]:mm:ss", 80: "mm:ss.0", 81: "d/m/bb"},
}

_LONGEST_CODE = 1024  # Excel allows 255 characters
_PARTS = re.compile(
    r"""
      "(?P<quoted>[^"]*)"? | \\(?P<escaped>.) | (?P<gap>_.) | (?P<fill>\*.)
    | (?P<date>\[(?:h+|m+|s+)\] | am/pm | a/p | 上午/下午)
    | \[(?P<operator>[<>=]{1,2})\s*(?P<bound>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*\]
    | \[\$(?P<currency>[^\]-]*)(?:-(?P<locale>[^\]]*))?\]
    | (?P<colour>\[[^\]]*\])
    | (?P<general>general | g/標準 | g/通用格式 | g/표준)
    | (?P<exponent>e[-+](?=[^;dm]*[0#?]))
    | (?P<letters>b[12] | y+ | m+ | d+ | h+ | s+ | e+ | g+ | b+ | a{3,}
        | ว+ | ด+ | ป+ | ช+ | น+ | ท+)
    | (?P<other>.)
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_OTHERS = dict.fromkeys("0#?", Kind.DIGIT) | dict.fromkeys(".,/%", Kind.SIGN) | {"@": Kind.TEXT}
_THAI_LETTERS = str.maketrans("วดปชนท", "dmbhns")
# These stand for the long date and the time of the computer that opens the file.
_SYSTEM_FORMATS = dict.fromkeys(("f800", "x-sysdate"), "dddd, mmmm d, yyyy")
_SYSTEM_FORMATS |= dict.fromkeys(("f400", "x-systime"), "h:mm:ss AM/PM")
_LOCALES = {"ja-jp": 0x411, "zh-tw": 0x404, "th-th": 0x41E}
_HIJRI = 0x60000


def sections_of(code: str) -> list[Section]:
    groups: list[list[re.Match[str]]] = [[]]
    for part in _PARTS.finditer(code[:_LONGEST_CODE]):
        if part["other"] == ";":
            groups.append([])
        else:
            groups[-1].append(part)
    return [_section(parts) for parts in groups[:4]]


def _section(parts: list[re.Match[str]]) -> Section:
    tokens: list[Token] = []
    condition, locale, is_date = None, 0, _is_date(parts)
    for part in parts:
        if part["operator"]:
            condition = part["operator"], float(part["bound"])
        elif part["currency"] is not None:
            name = (part["locale"] or "").lower()
            if is_date and name in _SYSTEM_FORMATS:
                return sections_of(_SYSTEM_FORMATS[name])[0]._replace(condition=condition)
            locale = _locale(name) or locale
            tokens.append(Token(Kind.LITERAL, part["currency"]))
        elif is_date and part[0].lower() in ("b1", "b2"):  # the Gregorian or the Hijri calendar
            locale |= _HIJRI * part[0].endswith("2")
        elif is_date and (part["date"] or part["letters"]):
            text = part[0] if len(part[0]) == 3 and "/" in part[0] else part[0].lower()
            tokens.append(Token(Kind.DATE, text.translate(_THAI_LETTERS)))
        elif part["general"] or part["exponent"]:
            tokens.append(Token(Kind.GENERAL if part["general"] else Kind.EXPONENT, part[0]))
        elif not (part["fill"] or part["colour"]):
            text = " " if part["gap"] else part[part.lastgroup or 0]
            tokens.append(Token(_OTHERS.get(part["other"], Kind.LITERAL), text))
    if not is_date:
        return Section(tokens, Shown.NUMBER, condition, locale)
    _tell_minutes_from_months(tokens)
    firsts = {
        token.text[0] for token in tokens if token.kind is Kind.DATE and "/" not in token.text
    }
    shown = Shown.DURATION if "[" in firsts else Shown.DATE if firsts - {*"hns"} else Shown.TIME
    return Section(tokens, shown, condition, locale)


def _is_date(parts: list[re.Match[str]]) -> bool:
    """Tell whether a section's letters are date codes, and not a unit.

    Excel puts a unit in quotes, but libraries let people write `0.00 EUR` or `0 kg` without them.
    """
    bare = "".join(p[0] for p in parts if p.lastgroup in ("date", "letters", "other")).lower()
    if any(part["general"] for part in parts) or not any(p["date"] or p["letters"] for p in parts):
        return False
    if re.search("yy|h:", bare):
        return not re.search("[#?]", bare)
    bare = re.sub(r"(?<=[s\]ท])[.,]0+", "", bare)  # the fraction of a second
    has_other_letters = any(re.match("[A-Za-z]", part["other"] or "") for part in parts)
    return not re.search("[0#?@]", bare) and (
        not has_other_letters or bool(re.search("dd|mm", bare))
    )


def _tell_minutes_from_months(tokens: list[Token]) -> None:
    """Rename each `m` that follows hours or is next to seconds to `n`."""
    places = [at for at, token in enumerate(tokens) if token.kind is Kind.DATE]
    letters = " " + "".join(tokens[at].text.lstrip("[")[0] for at in places) + " "
    for before, at, after in zip(letters, places, letters[2:], strict=False):
        if tokens[at].text in ("m", "mm") and (
            before == "h" or after == "s" or (before == "s" and after not in "dy")
        ):
            tokens[at] = Token(Kind.DATE, "n" * len(tokens[at].text))


def _locale(name: str) -> int:
    if re.fullmatch("[0-9a-f]{1,8}", name):
        return int(name, 16)
    calendar = re.search(r",\d*?(\d{1,2})$", name)  # as in "th-TH,107"
    return _LOCALES.get(name[:5], 0) | (int(calendar[1], 16) << 16 if calendar else 0)
