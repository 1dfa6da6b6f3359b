"""The names in a document's XML, and its ways of stating a value or an alternative."""

from collections.abc import Container, Iterator
from typing import Any, TypeAlias

from docx.oxml.ns import nsmap

Element: TypeAlias = Any  # of lxml, which has no types

W, M, R, A, C = (f"{{{nsmap[prefix]}}}" for prefix in ("w", "m", "r", "a", "c"))
W14 = "{http://schemas.microsoft.com/office/word/2010/wordml}"
_MC = "{http://schemas.openxmlformats.org/markup-compatibility/2006}"
ALTERNATIVES = _MC + "AlternateContent"
REMOVED = (W + "del", W + "moveFrom")
OFF = ("0", "false", "off")
_VAL = W + "val"


def child(element: Element, *path: str) -> Element:
    """The descendant at a path of Word's names. None if there is none, or `element` is None."""
    for name in path:
        if element is None:
            break
        element = next(element.iterchildren(W + name), None)  # `find` takes twice as long
    return element


def value(element: Element, *path: str) -> str | None:
    found = child(element, *path)
    return None if found is None else found.get(_VAL)


def integer(text: str | None, default: int = 0) -> int:
    try:
        return int(text or "")
    except ValueError:
        return default


def is_on(element: Element, *path: str) -> bool:
    found = child(element, *path)
    return found is not None and found.get(_VAL) not in OFF


def is_removed(properties: Element) -> bool:
    """Whether a tracked change takes away the row or paragraph mark that has these properties."""
    return properties is not None and next(properties.iterchildren(*REMOVED), None) is not None


def local_name(element: Element) -> str:
    return str(element.tag.rpartition("}")[2])


def outermost(parent: Element, tags: Container[str]) -> Iterator[Element]:
    """Those with these tags, through whatever wraps them: content controls, insertions, tags."""
    for element in parent:
        if (tag := element.tag) in tags:
            yield element
        elif tag == ALTERNATIVES:
            yield from outermost(chosen(element), tags)
        elif len(element) and tag not in REMOVED and not tag.endswith("Pr"):
            yield from outermost(element, tags)


def chosen(alternatives: Element) -> Element:
    """One of the forms that hold the same content, each for another version of Word."""
    forms = list(alternatives.iterchildren(_MC + "Choice", _MC + "Fallback"))
    with_text = (form for form in forms if next(form.iter("{*}t"), None) is not None)
    return next(with_text, forms[0] if forms else alternatives)
