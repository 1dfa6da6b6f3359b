"""Writes a number by one section of a format: as digits, a fraction, or in scientific notation."""

import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

from .format_codes import Kind, Token

_CONTEXT = Context(prec=2000, rounding=ROUND_HALF_UP)  # for the largest float, and the longest code
_PADDING = {"0": "0", "?": " ", "#": ""}
_POINT, _COMMA, _SLASH, _PERCENT = (Token(Kind.SIGN, sign) for sign in ".,/%")
_LONGEST_DENOMINATOR = 7
_EXACT = 2**53


def general(number: float) -> str:
    """Write the 15 digits that a spreadsheet keeps. Excel shows fewer in a narrow column."""
    if (abs(number) <= _EXACT and number == int(number)) or type(number) is int:
        return str(int(number))
    text = f"{number:.15G}"
    return f"{Decimal(text):f}" if "E" in text and 1e-9 <= abs(number) < 1e-4 else text


class NumberWriter:
    def __init__(self, tokens: list[Token]) -> None:
        self._power = 2 * tokens.count(_PERCENT)
        self._is_grouped = False
        self._tokens = tokens = self._without_commas(tokens)
        kinds = [token.kind for token in tokens]
        self._has_digits = Kind.DIGIT in kinds and Kind.GENERAL not in kinds
        end = kinds.index(Kind.EXPONENT) if Kind.EXPONENT in kinds else len(tokens)
        point = tokens.index(_POINT) if _POINT in tokens[:end] else end
        self._whole, self._decimals, self._exponent = (
            tokens[:point],
            tokens[point:end],
            tokens[end:],
        )
        self._step = Decimal(1).scaleb(-len(_digit_places(self._decimals)))
        self._fraction = () if self._decimals else _places_in_a_fraction(tokens)

    def write(self, number: float) -> tuple[str, bool]:
        """Return the text of a number that is not negative, and whether that text shows zero."""
        if not self._has_digits:
            is_number = (Kind.GENERAL, Kind.TEXT)
            parts = (general(number) if t.kind in is_number else t.text for t in self._tokens)
            return "".join(parts), not number
        exact = Decimal(number if type(number) is int else f"{number:.15g}")
        if self._exponent:
            exact, exponent = self._with_an_exponent(exact)
        else:
            exact, exponent = exact.scaleb(self._power, _CONTEXT), ""
        if self._fraction:
            return self._as_a_fraction(Fraction(exact))
        rounded = _CONTEXT.quantize(exact, self._step)
        whole, _, decimals = f"{rounded:f}".partition(".")
        text = _from_the_right(
            self._whole, whole if exponent else whole.lstrip("0"), self._is_grouped
        )
        return text + _from_the_left(self._decimals, decimals.rstrip("0")) + exponent, not rounded

    def _without_commas(self, tokens: list[Token]) -> list[Token]:
        """Apply and drop the commas. Between digits they group, and after digits divide by 1000."""
        kept: list[Token] = []
        for at, token in enumerate(tokens):
            if (
                token != _COMMA
                or not kept
                or not (kept[-1].kind is Kind.DIGIT or kept[-1] == _POINT)
            ):
                kept.append(token)
            elif next((t for t in tokens[at:] if t != _COMMA), _COMMA).kind is Kind.DIGIT:
                self._is_grouped |= _POINT not in kept
            else:
                self._power -= 3
        return kept

    def _with_an_exponent(self, exact: Decimal) -> tuple[Decimal, str]:
        """Return the mantissa and the exponent's text.

        With several places before the point, as in `##0.0E+0`, the exponent is a multiple of their
        number.
        """
        places, power = len(_digit_places(self._whole)), 0
        for _ in range(2 if exact else 0):  # rounding may carry into another digit
            power = exact.adjusted() // places * places if places else exact.adjusted() + 1
            exact = _CONTEXT.quantize(exact.scaleb(-power, _CONTEXT), self._step)
            exact = exact.scaleb(power, _CONTEXT)
        letter, plus = tuple(self._exponent[0].text)
        sign = "-" if power < 0 else plus.strip("-")
        digits = _from_the_right(self._exponent[1:], str(abs(power)))
        return exact.scaleb(-power, _CONTEXT), letter + re.sub(r"(?=\d)", sign, digits, count=1)

    def _as_a_fraction(self, exact: Fraction) -> tuple[str, bool]:
        tokens, (start, middle, below, end) = self._tokens, self._fraction
        before, under = tokens[:start], "".join(token.text for token in tokens[below:end])
        after = "".join(token.text for token in tokens[end:])
        if under.isdecimal() and int(under):
            denominator = int(under)
            numerator = int(exact * denominator + Fraction(1, 2))
        else:
            nearest = exact.limit_denominator(10 ** min(len(under), _LONGEST_DENOMINATOR) - 1)
            numerator, denominator = nearest.numerator, nearest.denominator
        whole = 0
        if places := _digit_places(before):
            whole, numerator = divmod(numerator, denominator)
            if not (numerator and (whole or before[places[-1]].text == "0")):
                before = before[: places[-1] + 1]  # one part is missing, so drop the separator
            if not numerator:
                return _from_the_right(before, str(whole), self._is_grouped) + after, not whole
        text = _from_the_right(before, str(whole or ""), self._is_grouped)
        text += _from_the_right(tokens[start:middle], str(numerator))
        slash = "".join(token.text for token in tokens[middle:below])
        return f"{text}{slash}{denominator}{after}", not (whole or numerator)


def _digit_places(tokens: list[Token]) -> list[int]:
    return [at for at, token in enumerate(tokens) if token.kind is Kind.DIGIT]


def _places_in_a_fraction(tokens: list[Token]) -> tuple[int, ...]:
    """Return the start and end of the numerator and of the denominator, or () for no fraction."""
    shape = "".join(
        "#" if t.kind is Kind.DIGIT else "/" if t == _SLASH else "9" if t.text.isdecimal() else " "
        for t in tokens
    )
    found = re.search("(?<!#)(#+) */ *([#9]+)", shape)
    return (*found.span(1), *found.span(2)) if found else ()


def _from_the_right(tokens: list[Token], digits: str, is_grouped: bool = False) -> str:
    """Fill the digit places before the decimal point. The leftmost takes any surplus digits."""
    places = [token.text for token in tokens if token.kind is Kind.DIGIT]
    if not places:
        return "".join([token.text for token in tokens]) + digits
    missing = max(len(places) - len(digits), 0)
    filled = [*map(_PADDING.__getitem__, places[:missing]), *digits]
    if is_grouped:
        for at in range(len(filled) - 4, -1, -3):
            filled[at] += "," * filled[at].isdecimal()
    surplus = len(filled) - len(places) + 1
    rest = iter(["".join(filled[:surplus]), *filled[surplus:]])
    return "".join([next(rest) if token.kind is Kind.DIGIT else token.text for token in tokens])


def _from_the_left(tokens: list[Token], digits: str) -> str:
    """Fill the digit places after the decimal point."""
    rest = iter(digits)
    return "".join(
        [next(rest, _PADDING[t.text]) if t.kind is Kind.DIGIT else t.text for t in tokens]
    )
