"""Cleans one display's HTML or SVG with nh3, and scopes its styles and ids to that display."""

import functools
import hashlib
import html
import re
from xml.parsers import expat

import nh3

from ....sandbox.results import refuse
from .. import allowed
from . import styles

_DROPPED_WITH_CONTENTS = {"script", "title", "metadata", "foreignObject", "iframe", "noscript"}
_MOST_PASSES = 3
# nh3 escapes "<" everywhere but in a style sheet, so these find real tags only.
_SHEET = re.compile(r"<style\b[^>]*>(.*?)</style>", re.DOTALL)
_ROOT = re.compile(r"\s*<svg\b([^>]*)>")
_CAN_LEAVE_ITS_BOX = re.compile(r'<(style|svg)\b| (style|class)="')
# Paint containment keeps even `position: fixed` inside the box.
_BOX = "contain: paint; overflow: auto"
_PLACES_THE_ROOT = re.compile(r' (class|style|transform|overflow|filter)="([^"]*)"')
_STYLES_OF_THE_ROOT = ("background", "color", "fill", "font", "stroke", "max-", "width", "height")
_NAMESPACES = 'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'


class Documents:
    def html(self, markup: str) -> str:
        cleaned, scope = _cleaned(markup, allowed.HTML_ELEMENTS)
        if _CAN_LEAVE_ITS_BOX.search(cleaned):
            return f'<div class="{scope}" style="{_BOX}">{cleaned}</div>'
        return cleaned

    def svg(self, markup: str) -> str:
        """Return one `svg` element, which is valid both as a file and inside a page."""
        cleaned, scope = _cleaned(markup, allowed.SVG_ELEMENTS)
        if not (root := _ROOT.match(cleaned)):
            refuse("invalid_document", "It must start with an <svg> element.")
        style = html.unescape(dict(_PLACES_THE_ROOT.findall(root[1])).get("style", ""))
        style = html.escape(styles.declarations(style, scope, _STYLES_OF_THE_ROOT))
        start = f'<svg {_NAMESPACES} class="{scope}" style="{style}"'.removesuffix(' style=""')
        start += _PLACES_THE_ROOT.sub("", root[1])
        cleaned = f"{start}>{cleaned[root.end() :].rstrip()}".replace("&nbsp;", "&#160;")
        try:
            expat.ParserCreate().Parse(cleaned, True)
        except expat.ExpatError:
            refuse("invalid_document", "It must be one <svg> element, with no HTML inside.")
        return cleaned


def _cleaned(markup: str, elements: frozenset[str]) -> tuple[str, str]:
    """Return the cleaned markup, and the CSS class that scopes it, which is a hash of the input."""
    scope = "capsand-" + hashlib.sha256(markup.encode()).hexdigest()[:12]
    clean = functools.partial(
        nh3.clean,
        tags=set(elements),
        clean_content_tags=_DROPPED_WITH_CONTENTS - elements,
        attributes={"*": set(allowed.ATTRIBUTES - {"rel"})},
        url_schemes={"http", "https", "mailto", "data"},
    )
    cleaned = clean(markup, attribute_filter=functools.partial(_attribute, scope))
    # Once an element is removed, the rest can parse differently, and an end tag could then close an
    # element of the page. So clean until nothing changes. Newlines are ignored in the comparison,
    # because each parse drops one after <pre>.
    for _ in range(_MOST_PASSES):
        if (again := clean(cleaned)).replace("\n", "") == cleaned.replace("\n", ""):
            break
        cleaned = again
    else:
        refuse("invalid_document", "Its elements are wrongly nested. Close each one in order.")

    def sheet(found: re.Match[str]) -> str:
        return f"<style>{styles.sheet(html.unescape(found[1]), scope)}</style>"

    return _SHEET.sub(sheet, cleaned), scope


def _attribute(scope: str, element: str, name: str, value: str) -> str | None:
    """Return an attribute's safe value, or None. Ids get a prefix, so that they can't collide."""
    if name in ("href", "src"):
        if not allowed.may_refer_to(element, name, value := value.strip()):
            return None
        return f"#{scope}-{value[1:]}" if value.startswith("#") else value
    if name == "id":
        return f"{scope}-{value}"
    if name == "style":
        return _declarations(value, scope) or None
    return styles.value(value, scope) if name in allowed.CSS_VALUED else value


_declarations = functools.lru_cache(maxsize=256)(styles.declarations)  # a chart repeats its styles
