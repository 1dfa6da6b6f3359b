"""`view_pages` puts pictures of PDF pages in its answer. `pdf_render_page` writes them to files."""

import math
import os
import posixpath
import re

from ....capabilities.core.refusals import refuse
from ....capabilities.image.shrinking import fitted
from ....capabilities.pdf.granted import PDF, read_ahead_only
from ....capabilities.pdf.page_ocr import rough_size
from ....sandbox.results import Err, UnwrapError
from ..access import Access
from ..answers import Answer, fail, json_answer, room_for_pictures, text_answer
from ..cursors import digest
from ..formats.opening import open_only_pdf
from ..selection import Pages, parse_pages
from ..start_page import existing
from .pdf_text import in_range

_LONG_SIDE = 1568  # models' APIs shrink a picture with a longer side
_MOST_VIEWED = 4
_LARGEST_SCALE = 4
_LEAST_DPI, _MOST_DPI = 72, 300
_LONGEST_STEM_BYTES = 240  # a file's name may have 255


def view_pages(access: Access, filePath: str, pages: Pages, password: str | None = None) -> Answer:
    """See pages of a PDF as images: for charts, figures, scans, or a table that reads badly as
    text. Writes nothing.

    Args:
        pages: One to four page numbers from 1, such as [2, 3].
    """
    chosen = parse_pages(pages, "invalid_argument")
    with open_only_pdf(access, filePath, password) as pdf:
        if chosen is None or len(chosen := existing(chosen, pdf.pageCount)) > _MOST_VIEWED:
            fail("invalid_argument", "pages must name one to four pages.", "Ask for fewer at once.")
        answer = {"filePath": access.shown(filePath), "pageCount": pdf.pageCount}
        read_ahead_only(pdf, chosen)
        pngs = []
        for page in chosen:
            pngs.append(_picture(pdf, page))
            access.progress(len(pngs), len(chosen))
    room = room_for_pictures(answer, answer)  # it is sent as text and as structured content
    images = [each.unwrap() for each in fitted(pngs, room, access.terms.pool.isolation)]
    sizes = [
        {"page": page, "width": image.width, "height": image.height}
        for page, image in zip(chosen, images, strict=True)
    ]
    return json_answer(answer | {"pages": sizes}, images)


def pdf_render_page(
    access: Access, path: str, page: Pages, dpi: int = 150, password: str | None = None
) -> Answer:
    """Render a page of a PDF to a PNG file in the folder pdf-renders, and give the file's path.

    Args:
        page: A page number from 1, or a range such as "1-3".
        dpi: The resolution, from 72 to 300.
    """
    chosen = parse_pages(page, "invalid_page_range")
    if chosen is None:
        refuse("invalid_page_range", f"Invalid page range: {page}")
    dpi = max(_LEAST_DPI, min(dpi, _MOST_DPI))
    files: list[dict[str, object]] = []
    parts, notes = [], []
    with open_only_pdf(access, path, password) as pdf:
        chosen, stem = in_range(chosen, pdf.pageCount), _stem(access.shown(path))
        read_ahead_only(pdf, chosen)
        for number in chosen:
            target = f"pdf-renders/{stem}-page{number}.png"
            try:
                width, height = _render(pdf, number, target, dpi)
                size = access.stat(target).sizeBytes
            except UnwrapError as refusal:
                if not files:
                    raise
                rest = chosen.after(len(files))
                notes.append(f'[Stopped at page {number}: {refusal.error} Left: page="{rest}".]')
                break
            files.append(
                {
                    "page": number,
                    "path": target,
                    "width": width,
                    "height": height,
                    "sizeBytes": size,
                }
            )
            parts.append(
                f"Page {number} rendered and saved to: {target}\n"
                f"Resolution: {width}x{height} ({dpi} DPI)\nFile size: {size} bytes"
            )
            access.progress(len(files), len(chosen))
    return text_answer("\n\n".join(parts + notes), {"dpi": dpi, "files": files, "notes": notes})


def _stem(path: str) -> str:
    stem = re.sub(r"(?i)(?<=.)\.pdf\Z", "", posixpath.basename(path))
    if len(raw := os.fsencode(stem)) <= _LONGEST_STEM_BYTES:
        return stem
    end = f"-{digest(stem)}"  # two long names may start alike
    return raw[: _LONGEST_STEM_BYTES - len(end)].decode(errors="ignore") + end


def _picture(pdf: PDF, page: int) -> bytes:
    size = rough_size(lambda scale: pdf.pagePng(page, scale))
    return pdf.pagePng(page, min(_LONG_SIDE / max(size), _LARGEST_SCALE)).unwrap()


def _render(pdf: PDF, page: int, target: str, dpi: int) -> tuple[int, int]:
    result = pdf.pageImage(page, target, dpi / 72)
    if isinstance(result, Err) and result.code == "resource_limit" and "scale" in result.error:
        advised = re.search(r"scale=([0-9.e-]+) ", result.error)
        lower = math.floor(72 * float(advised[1])) if advised else dpi * 2 // 3
        advice = recovery = f"Use a lower DPI: dpi={lower} or less."
        if lower < _LEAST_DPI:
            advice = f"It needs a lower DPI than the least, {_LEAST_DPI}."
            recovery = "Use view_pages, or pdf.pageImage with a small scale in run_task."
        message = f"Page {page} is too large to render at {dpi} DPI. {advice}"
        fail("resource_limit", message, recovery)
    size = result.unwrap()
    return size.width, size.height
