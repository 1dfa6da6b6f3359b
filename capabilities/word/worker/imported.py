"""Reads an `altChunk`: a web page or a text file that is embedded for Word to convert on open."""

import email
import email.policy
import re

import chardet
import lxml.html

from ...office.worker.marked_text import Text
from ...office.worker.spelling import as_script
from ...pdf.characters import cleaned
from .model import Block, Paragraph

_ON_ITS_OWN_LINE = ("p", "div", "li", "tr", "br", "pre", "dt", "dd", "blockquote", "caption")
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_END = "\u2029"  # of a paragraph
_UNREAD = "[Content in another format stands here. To read it, save the file anew in Word.]"


def imported(name: str, data: bytes) -> list[Block]:
    ending = name.rpartition(".")[2].lower()
    text = data.decode(chardet.detect(data)["encoding"] or "utf-8", "replace")
    if re.match(r"\s*(MIME-Version|Content-Type):", text, re.IGNORECASE):
        page = email.message_from_bytes(data, policy=email.policy.default).get_body(("html",))
        lines = _lines_of_html(page.get_content()) if page else [_UNREAD]
    elif ending == "txt":
        lines = text.splitlines()
    elif (ending != "xml" and text.lstrip().startswith("<")) or "htm" in ending:
        lines = _lines_of_html(text)
    else:
        lines = [_UNREAD]
    return [Paragraph(Text(line)) for each in lines if (line := cleaned(each).strip())]


def _lines_of_html(text: str) -> list[str]:
    parser = lxml.html.HTMLParser(encoding="utf-8")
    root = lxml.html.document_fromstring(b"<html>" + text.encode(errors="replace"), parser)
    for element in list(root.iter("head", "script", "style", "del")):
        element.drop_tree()
    for element in root.iter("sup"):
        element.text = element.text and as_script(element.text, True)
    for element in root.iter(*_ON_ITS_OWN_LINE, *_HEADINGS):
        end = " " if next(element.iterancestors("td", "th"), None) is not None else _END
        element.text, element.tail = end + (element.text or ""), end + (element.tail or "")
    for element in root.iter("td", "th"):
        element.tail = " | " if element.getnext() is not None else ""
    return [" ".join(line.split()) for line in root.text_content().split(_END)]
