"""`list_documents` and `describe_document`."""

import collections
import fnmatch
import glob
import posixpath
import unicodedata
from typing import Annotated, Any

import attrs

from ...capabilities.core.refusals import refuse
from ...capabilities.filesystem import Info
from ...capabilities.pdf.granted import PDF, can_read_scans
from ...capabilities.pdf.protocols import PDF as Records
from ...sandbox.results import Ok, UnwrapError
from ..transcript import shortened
from .access import Access
from .answers import MAX_PAYLOAD_BYTES, ROOM_FOR_JSON, Answer, json_answer, room_taken
from .cursors import LIFETIME_SECONDS
from .definition import Between
from .finding import MAX_RESULTS
from .paging import spares_other_pages
from .reading import MAX_PAGES

_PAGES_SAMPLED = 100
_MOST_HEADINGS = 400
_LONGEST_TITLE = 160  # so that the outline fits, at six bytes for a character
_MOST_METADATA, LONGEST_METADATA = 12, 1000
_LONGEST_PATTERN = 255


def list_documents(
    access: Access,
    subdirectory: str | None = None,
    pattern: str = "*",
    maxResults: Annotated[int, Between(1, MAX_RESULTS)] = 50,
) -> Answer:
    """List the PDFs in the data directory and all its folders, sorted by path. Each filePath can
    be passed to the other tools. If the answer is truncated, narrow subdirectory or pattern.

    Args:
        subdirectory: Look only in this folder.
        pattern: A wildcard pattern for the file's name, in any case, such as "*report*".
        maxResults: The most files in the answer, from 1 to 200.
    """
    if len(pattern) > _LONGEST_PATTERN:
        refuse("invalid_argument", f"A pattern may have {_LONGEST_PATTERN} characters.")
    if access.stat(subdirectory or "").isFile:
        refuse("not_a_directory", f"Not a directory: {subdirectory} is a file")
    with access.terms.directory.locate(access.relative(subdirectory or "")) as place:
        folder = place.path and place.path + "/"
    paths = access.fs.glob(f"{glob.escape(folder)}**/*.[pP][dD][fF]").unwrap()
    if (pattern := access.relative(pattern) or "*").startswith("/"):
        refuse("path_outside_root", "The pattern leads outside the data directory.")
    paths = [
        path
        for path in paths
        if any(_is_named(spelling, pattern) for spelling in {path, path.removeprefix(folder)})
    ]
    files: list[dict[str, Any]] = []
    total, room = 0, ROOM_FOR_JSON - 4096
    for done, path in enumerate(paths, 1):
        if isinstance(found := access.fs.stat(path), Ok) and found.value.isFile:
            total += 1
            if total <= maxResults:
                entry = _about_file(path, found.value)
                if (room := room - room_taken(entry)) > 0:
                    files.append(entry)
        access.progress(done, len(paths))
    return json_answer({"files": files, "total": total, "truncated": total > len(files)})


def describe_document(access: Access, filePath: str, password: str | None = None) -> Answer:
    """Describe a PDF without reading it all: its page count, metadata and outline, and whether
    it is text or a scan. Call it first, to choose the pages to read."""
    with access.open_pdf(filePath, password) as pdf:
        count, outline = pdf.pageCount, pdf.outline
        metadata = list(pdf.metadata.items())[:_MOST_METADATA]
        answer = _about_file(access.shown(filePath), access.stat(filePath)) | {
            "pageCount": count,
            "metadata": {key[:100]: shortened(text, LONGEST_METADATA) for key, text in metadata},
            "outline": [
                attrs.asdict(heading) | {"title": heading.title[:_LONGEST_TITLE]}
                for heading in _upper_levels(outline)
            ],
            "outlineTruncated": len(outline) > _MOST_HEADINGS,
        }
        kinds = _sample(access, pdf, count)
        reads_scans = can_read_scans(pdf)

    def pages(*wanted: str) -> list[int]:
        return [page for page, (kind, _) in kinds.items() if kind in wanted]

    answer |= {
        "documentType": _document_type({kind for kind, _ in kinds.values()}),
        "needsOcr": bool(pages("scan", "unreadable")),
        "pagesNeedingOcr": pages("scan", "unreadable"),
        "pagesWithoutText": [page for page, (_, has_text) in kinds.items() if not has_text],
        "sampled": len(kinds) < count,
    }
    if pages("damaged"):
        answer["damagedPages"] = pages("damaged")
    if len(kinds) < count:
        answer["note"] = (
            f"Only a sample of {len(kinds)} of the {count} pages was looked at for documentType, "
            "needsOcr and the lists of pages."
        )
    answer["capabilities"] = {"markdown": True, "search": True, "ocr": reads_scans}
    answer["limits"] = {
        "maxPages": MAX_PAGES,
        "maxResults": MAX_RESULTS,
        "maxPayloadBytes": MAX_PAYLOAD_BYTES,
        "cursorSeconds": LIFETIME_SECONDS,
        "seconds": access.terms.limits.seconds,
    }
    return json_answer(answer)


def _about_file(path: str, info: Info) -> dict[str, Any]:
    modified = info.modifiedAt.isoformat(timespec="seconds")
    return {"filePath": path, "sizeBytes": info.sizeBytes, "modifiedAt": modified}


def _is_named(path: str, pattern: str) -> bool:
    path, pattern = (unicodedata.normalize("NFC", text).casefold() for text in (path, pattern))
    name = path if "/" in pattern.removeprefix("**/") else posixpath.basename(path)
    pattern = pattern.removeprefix("./")
    forms = {pattern, pattern.replace("**/", "")}  # `**/` also matches no folder at all
    return any(fnmatch.fnmatchcase(name, form + end) for form in forms for end in ("", ".pdf"))


def _upper_levels(outline: list[Records.Heading]) -> list[Records.Heading]:
    """A long outline loses its deepest levels before its last chapters."""
    room, deepest = _MOST_HEADINGS, None
    for level, count in sorted(collections.Counter(entry.level for entry in outline).items()):
        if (room := room - count) < 0 and deepest is not None:
            break
        deepest = level
    return [entry for entry in outline if entry.level <= (deepest or 0)][:_MOST_HEADINGS]


def _sample(access: Access, pdf: PDF, count: int) -> dict[int, tuple[str, bool]]:
    """The kind of each page that was looked at, and whether it has text."""
    size = min(count, _PAGES_SAMPLED)
    kinds = {}
    for page in (1 + n * (count - 1) // max(size - 1, 1) for n in range(size)):
        try:
            kinds[page] = _kind_of_page(pdf, page)
        except UnwrapError as refusal:
            if kinds and access.budget.is_out_of_time:
                break
            if not spares_other_pages(access, refusal):
                raise
            kinds[page] = "damaged", False
        access.progress(len(kinds), size)
    return kinds


def _kind_of_page(pdf: PDF, page: int) -> tuple[str, bool]:
    has_text = bool(pdf.pageText(page).unwrap().strip())
    if pdf.needsOcr(page):
        return "scan" if pdf.pageContent(page).images else "unreadable", has_text
    if has_text:
        return "text", True
    return "drawing" if pdf.pageContent(page).paths else "blank", False


def _document_type(kinds: set[str]) -> str:
    if "text" in kinds:
        return "mixed" if kinds & {"scan", "unreadable"} else "text_based"
    if "scan" in kinds:
        return "scanned"
    return "image_based" if kinds & {"unreadable", "drawing"} else "text_based"
