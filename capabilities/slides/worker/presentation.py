"""`Presentation` is the parser class whose methods the host calls. Slides count from 1."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from lxml import etree
from pptx.package import Package
from pptx.parts.presentation import PresentationPart

from ...core.refusals import refuse
from ...core.worker.office_files import Kind, refuse_damaged, require_kind
from ...office.worker import drawingml
from ...office.worker.core_properties import described
from ...office.worker.marked_text import Text
from .shapes import Block, SlideReading, as_block, parsed, title_of


class Presentation:
    def __init__(self, file: BinaryIO) -> None:
        require_kind(file, "a presentation", Kind.PPTX)
        with _refusing_damage():
            self._package: Any = Package.open(file)
            if any("purl.oclc.org" in link.reltype for link in self._package._rels.values()):
                refuse("unsupported", "It is in the strict format. Save it as an ordinary .pptx.")
            main = self._package.main_document_part
            if not isinstance(main, PresentationPart):
                refuse("invalid_document", "It is an archive with no presentation in it.")
            self._main = main
            listed = main.presentation.element.iterfind("{*}sldIdLst/{*}sldId")
            self._links = [drawingml.linked_id(slide) for slide in listed]

    def count(self) -> int:
        return len(self._links)

    def slide(self, number: int) -> tuple[str, str, bool, bool, bool]:
        """Return the fields of a `Slide`."""
        with _refusing_damage():
            slide = self._main.related_slide(self._links[number - 1])
            reading = SlideReading(slide)
            blocks = reading.blocks()
            if slide.has_notes_slide:
                notes = SlideReading(slide.notes_slide, is_notes=True)
                blocks += _under("Speaker notes", notes.blocks())
            blocks += _under("Comments", [*map(as_block, _comments(slide.part))])
        markdown = "\n\n".join(block.markdown for block in blocks)
        text = "\n".join(block.text for block in blocks if block.text)
        is_hidden = slide.element.get("show") in ("0", "false")
        return markdown, text, is_hidden, reading.has_hidden_text, reading.has_unread_objects

    def titles(self) -> list[tuple[int, str]]:
        found = []
        for number, link in enumerate(self._links, 1):
            with contextlib.suppress(KeyError, AttributeError):  # reading that slide will say why
                found.append((number, title_of(self._main.related_slide(link))))
        return [(number, title) for number, title in found if title]

    def properties(self) -> dict[str, str]:
        # python-pptx would make up properties for a file that has none.
        stated = any(r.reltype.endswith("core-properties") for r in self._package._rels.values())
        return described(self._package.core_properties) if stated else {}


def _under(heading: str, blocks: list[Block]) -> list[Block]:
    return [Block(f"## {heading}", ""), *blocks] if blocks else []


def _comments(part: Any) -> Iterator[Text]:
    for link in part.rels.values():
        if link.reltype.endswith("/comments") and not link.is_external:
            root = parsed(link.target_part)
            # Old comments are plain text, and modern ones have paragraphs and replies.
            texts = [each.text or "" for each in root.iterfind("{*}cm/{*}text")]
            yield from (Text(text) for text in texts + drawingml.lines_in(root) if text.strip())


@contextlib.contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (KeyError, zipfile.BadZipFile, zlib.error, etree.XMLSyntaxError) as error:
        refuse_damaged(error)
