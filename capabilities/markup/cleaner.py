"""The host's side of cleaning: it asks a worker, and checks the answer against the allow-list."""

import re

from ..core.connection import Connection
from ..core.parsers import Failures, Parser
from ..core.refusals import refuse
from . import allowed

_PARSER = Parser(
    source=f"{__package__}.worker.documents:Documents",
    modules=("nh3", "tinycss2", "webencodings"),
    noun="a display",
    failures=Failures(
        code="resource_limit",
        other_codes=("invalid_document",),
        refused="{cause}",
        raised="Cleaning it failed with {cause}. Show simpler markup.",
        too_slow="Cleaning it took over {seconds:g} s. Show less.",
        out_of_memory="Cleaning it needs more than {memory_mb} MB of memory. Show less.",
        crashed="The process that cleans it {cause}. Show less.",
        senseless="It could not be cleaned.",
    ),
)
# nh3 writes a canonical form, and each "<" in it starts a tag of this form.
_TAG = re.compile(r'<(?:/?(\w++)((?: [\w:-]++="[^"<>]*+")*+)>)?', re.ASCII)
_ATTRIBUTE = re.compile(r' (?:xlink:|xml:)?([\w:-]++)="([^"]*+)"')
_ELEMENTS = allowed.HTML_ELEMENTS | allowed.SVG_ELEMENTS
_ATTRIBUTES = allowed.ATTRIBUTES | {"xmlns", "xmlns:xlink"}


class Cleaner(Connection):
    def __init__(self, isolation: str) -> None:
        super().__init__(_PARSER.under(isolation), "the display", None)

    def clean(self, markup: str, *, is_svg: bool, most: int) -> str:
        """Return the cleaned markup. Refuse if it is longer than `most` characters."""
        cleaned: str = self.ask(str, "svg" if is_svg else "html", markup)
        if len(cleaned) > most:
            refuse("resource_limit", "It is too large once it is cleaned. Show less.")
        if not is_inert(cleaned):
            refuse(_PARSER.failures.code, _PARSER.failures.senseless)
        return cleaned


def is_inert(markup: str) -> bool:
    """Check in linear time that the markup can run no code, since the worker is not trusted."""
    for tag in _TAG.finditer(markup):
        if tag[1] not in _ELEMENTS:
            return False
        for attribute in _ATTRIBUTE.finditer(tag[2]):
            name, value = attribute.groups()
            if name not in _ATTRIBUTES:
                return False
            if name in ("href", "src") and not allowed.may_refer_to(tag[1], name, value):
                return False
    return True
