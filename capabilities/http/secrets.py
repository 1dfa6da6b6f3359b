"""Redacts the values of secret headers when a response or an error message repeats them."""

import base64
import contextlib
import html
import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

from ..core.context import current_run

_MASK = b"[hidden]"
_SHORT = 8  # a shorter value could be part of any word, so it is hidden only where it stands alone
_WARNING = "A response repeated a header that the application adds. [hidden] stands in its place."


class Secrets:
    def __init__(self, headers: Iterable[tuple[str, str]]) -> None:
        parts = {part for name, value in headers for part in _parts(name, value) if part}
        forms = {form for part in parts for form in _spellings(part)}
        self._forms = sorted(forms, key=lambda form: (-len(form), form))

    def hide(self, data: bytes) -> bytes:
        original = data
        for form in filter(original.__contains__, self._forms):
            if len(form) >= _SHORT:
                data = data.replace(form, _MASK)
            else:
                data = re.sub(rb"(?<!\w)%b(?!\w)" % re.escape(form), _MASK, data)
        if data != original:
            current_run().output.warn(_WARNING)
        return data

    def hide_in_text(self, text: str) -> str:
        return self.hide(text.encode(errors="replace")).decode()


def _parts(name: str, value: str) -> Iterator[str]:
    """Yield the value, and the parts of it that a server may quote by themselves."""
    yield value
    if name == "cookie":
        cookies = (cookie.partition("=")[2].strip('" ') for cookie in value.split(";"))
        yield from (cookie for cookie in cookies if len(cookie) >= _SHORT)
        return
    scheme, _, credentials = value.partition(" ")
    yield credentials.strip()
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            yield (pair := base64.b64decode(credentials).decode())
            user, _, password = pair.partition(":")
            yield password or user  # some APIs take their key as the user's name


def _spellings(text: str) -> set[bytes]:
    """Return the text as it appears in JSON, in a URL, in HTML and in UTF-16."""
    in_json = json.dumps(text)[1:-1]
    forms = {text, in_json, in_json.replace("/", "\\/"), html.escape(text), repr(text)[1:-1]}
    forms |= {quote(text), quote(text, safe=""), quote_plus(text)}
    wide = {text.encode("utf-16-le"), text.encode("utf-16-be")} if len(text) >= _SHORT else set()
    return {form.encode() for form in forms} | wide
