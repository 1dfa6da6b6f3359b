"""Writes an equation on one line, as a person would type it: `x=(-b±√(b²-4ac))/(2a)`."""

import re
from collections.abc import Callable

from ...office.worker.spelling import as_script
from .elements import OFF, REMOVED, Element, M, W, is_on, is_removed, local_name
from .symbols import symbol

_NEEDS_NO_BRACKETS = re.compile(r"(\d+(\.\d+)?|\w)([⁰¹²³⁴-⁹₀-₉]*|!)|\([^()]*\)")
_SCRIPT_AT_THE_END = re.compile(r"[\^_]\w$")


def equation(element: Element) -> str:
    """Write any element of an equation. An unknown element gives the text inside it."""
    if element is None or element.tag in REMOVED:
        return ""
    if element.tag in (M + "t", W + "t"):
        return element.text or ""
    if element.tag == W + "sym":
        return symbol(element.get(W + "char", ""), element.get(W + "font", ""))
    name = local_name(element)
    if name == "r" and is_on(element, "rPr", "vanish"):
        return ""
    if (write := _WRITERS.get(name)) and not is_removed(element.find(f"{M}{name}Pr/{M}ctrlPr")):
        return write(element)
    text = ""
    for inner in element:
        if part := equation(inner):
            # `3` and the fraction `1/2` are not `31/2`, nor are `x^a` and `b` the same as `x^ab`.
            is_apart = inner.tag != M + "r" and text[-1:].isdecimal() and part[0].isdecimal()
            is_apart |= inner.tag == M + "f" and text[-1:].isalnum()
            is_apart |= part[0].isalnum() and _ends_open(inner.getprevious(), text)
            text += " " * is_apart + part
    return text


def _ends_open(element: Element, text: str) -> bool:
    """Tell whether a letter or digit that follows the element would seem to be part of it."""
    is_compound = element is not None and local_name(element) in _WRITERS
    return is_compound and (
        element.tag in (M + "f", M + "rad", M + "func")
        or bool(_SCRIPT_AT_THE_END.search(text[-2:]))
    )


def _part(element: Element, name: str) -> str:
    return equation(element.find(M + name)).strip()


def _parts(element: Element, name: str) -> list[str]:
    return [equation(inner) for inner in element.iterchildren(M + name)]


def _setting(element: Element, name: str, default: str) -> str:
    found = element.find(f"{element.tag}Pr/{M}{name}")
    return default if found is None else str(found.get(M + "val", ""))


def _grouped(text: str) -> str:
    return text if not text or _NEEDS_NO_BRACKETS.fullmatch(text) else f"({text})"


def _scripts(element: Element, low: str = "sub", high: str = "sup") -> str:
    parts = ((_part(element, low), False), (_part(element, high), True))
    return "".join(as_script(text, is_up) for text, is_up in parts if text)


def _with_scripts(element: Element) -> str:
    base = _part(element, "e")
    is_compound = any(local_name(inner) in ("f", "rad") for inner in element.iterfind(f"{M}e/*"))
    is_compound = is_compound or bool(re.search(r"\w[-+−±=/]\w", base) and base[-1].isalnum())
    return (f"({base})" if is_compound else base) + _scripts(element)


def _fraction(element: Element) -> str:
    over, under = _part(element, "num"), _part(element, "den")
    if _setting(element, "type", "bar") == "noBar":
        return f"{over} ¦ {under}"  # as in a binomial coefficient
    return f"{_grouped(over)}/{_grouped(under)}"


def _root(element: Element) -> str:
    degree = _part(element, "deg")
    return (f" {as_script(degree, True)}" if degree else "") + "√" + _grouped(_part(element, "e"))


def _delimited(element: Element) -> str:
    inner = _setting(element, "sepChr", "|").join(_parts(element, "e"))
    return _setting(element, "begChr", "(") + inner + _setting(element, "endChr", ")")


def _function(element: Element) -> str:
    argument = _part(element, "e")
    is_plain = argument.isalnum()
    return _part(element, "fName") + (f" {argument}" if is_plain else _grouped(argument))


def _matrix(element: Element) -> str:
    return "; ".join(", ".join(_parts(row, "e")) for row in element.iterchildren(M + "mr"))


def _barred(element: Element) -> str:
    bar = "\u0305" if _setting(element, "pos", "bot") == "top" else "\u0332"
    return _grouped(_part(element, "e")) + bar


_WRITERS: dict[str, Callable[[Element], str]] = {
    "f": _fraction,
    "rad": _root,
    "d": _delimited,
    "func": _function,
    "m": _matrix,
    "bar": _barred,
    **dict.fromkeys(("sSup", "sSub", "sSubSup"), _with_scripts),
    "sPre": lambda e: _scripts(e) + _part(e, "e"),
    "limLow": lambda e: _part(e, "e") + _scripts(e, low="lim"),
    "limUpp": lambda e: _part(e, "e") + _scripts(e, high="lim"),
    "nary": lambda e: f"{_setting(e, 'chr', '∫')}{_scripts(e)} {_part(e, 'e')}",
    "acc": lambda e: _grouped(_part(e, "e")) + _setting(e, "chr", "\u0302"),
    "groupChr": lambda e: _setting(e, "chr", "⏟") + _grouped(_part(e, "e")),
    "phant": lambda e: "" if _setting(e, "show", "1") in OFF else _part(e, "e"),
    "eqArr": lambda e: "; ".join(_parts(e, "e")),
    "oMathPara": lambda e: "\n".join(_parts(e, "oMath")),
}
