"""The namespaces of a Word file's XML, and helpers for reading its elements."""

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
    """Return the descendant at a path of `w:` tags, or None. `element` may be None too."""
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
    """Tell whether a tracked change deletes the element that has these properties."""
    return properties is not None and next(properties.iterchildren(*REMOVED), None) is not None


def local_name(element: Element) -> str:
    return str(element.tag.rpartition("}")[2])


def outermost(parent: Element, tags: Container[str]) -> Iterator[Element]:
    """Yield the outermost elements with these tags, even inside wrappers like content controls."""
    for element in parent:
        if (tag := element.tag) in tags:
            yield element
        elif tag == ALTERNATIVES:
            yield from outermost(chosen(element), tags)
        elif len(element) and tag not in REMOVED and not tag.endswith("Pr"):
            yield from outermost(element, tags)


def chosen(alternatives: Element) -> Element:
    """Pick the first alternative that has text. Each holds one content, for a version of Word."""
    forms = list(alternatives.iterchildren(_MC + "Choice", _MC + "Fallback"))
    with_text = (form for form in forms if next(form.iter("{*}t"), None) is not None)
    return next(with_text, forms[0] if forms else alternatives)
