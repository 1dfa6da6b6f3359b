"""A field has a code, such as `PAGEREF x`, and usually the result that Word last stored for it.

The stored result is read as ordinary text. The code matters only for links, for page numbers, and
for fields such as tick boxes, which Word draws without storing a result.
"""

import re

from .elements import Element, W, child, integer, is_on, value
from .symbols import symbol

_LINK = re.compile(r'\s*HYPERLINK\s+(?:"([^"]*)"|([^\s\\]\S*))(?:.*\\l\s+"([^"]*)")?', re.I)
_SYMBOL = re.compile(r'\s*SYMBOL\s+(\d{1,5})\s.*?\\f\s+"?([^"\\]*)', re.I)
_SHOWN_CODE = re.compile(r"\s*(?:(?:MACRO|GOTO)BUTTON\s+\S+|EQ)\s+(.*)", re.I)
_PAGE_NUMBER = re.compile(r"\s*PAGE\b", re.I)


class Field:
    def __init__(self, code: str = "", form: Element = None) -> None:
        self.code = code
        self.is_in_code = not code
        self.has_result = False
        self._form = form

    @property
    def link(self) -> str:
        """The address of a HYPERLINK field that leads outside the document, or ""."""
        found = _LINK.match(self.code)
        if not found or not (url := found[1] or found[2]):
            return ""
        return f"{url}#{found[3]}" if found[3] else url

    @property
    def is_page_number(self) -> bool:
        return bool(_PAGE_NUMBER.match(self.code))

    def drawn(self) -> str:
        """Return what Word shows for a field that has no stored result."""
        if (box := child(self._form, "checkBox")) is not None:
            state = "default" if child(box, "checked") is None else "checked"
            return "☒" if is_on(box, state) else "☐"
        if (choices := child(self._form, "ddList")) is not None:
            entries = [value(entry) or "" for entry in choices.iterchildren(W + "listEntry")]
            at = integer(value(choices, "result") or value(choices, "default"))
            return entries[at] if 0 <= at < len(entries) else ""
        if found := _SYMBOL.match(self.code):
            return symbol(f"{int(found[1]):x}", found[2].strip())
        return found[1].strip() if (found := _SHOWN_CODE.match(self.code)) else ""
