"""What was typed into a form, or onto the page. Neither is part of the page's own text."""

import contextlib
import ctypes
import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from ..bindings import calls
from ..bindings.calls import encode_utf16, string
from ..bindings.rectangles import Rectangle

_TICKED = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_CHOSEN = (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
_WITH_TEXT = frozenset((raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_STAMP))
_MAY_COVER = frozenset(
    getattr(raw, f"FPDF_ANNOT_{kind}")
    for kind in ("SQUARE", "CIRCLE", "POLYGON", "INK", "STAMP", "FREETEXT", "REDACT")
)
_MASK = "********"  # says that a password is filled in, and not how long it is


class Entry(NamedTuple):
    name: str  # empty for a note that is typed onto the page
    value: str
    shown: str
    box: Rectangle


def start(pdf: Any) -> None:
    """Start PDFium's form support, or fields render blank. pypdfium2 skips copied pages."""
    config = raw.FPDF_FORMFILLINFO(version=2)
    if handle := raw.FPDFDOC_InitFormFillEnvironment(pdf, config):
        pdf.formenv = pdfium.PdfFormEnv(handle, config)
        raw.FPDF_SetFormFieldHighlightAlpha(handle, 0)


def has_widgets(page: Any) -> bool:
    return raw.FPDF_ANNOT_WIDGET in _kinds(page)


def has_overlays(page: Any) -> bool:
    """Return whether the page has a field, a typed note or a stamp."""
    return not _WITH_TEXT.isdisjoint(_kinds(page))


@functools.lru_cache(maxsize=1)  # asked several times for each page, which may have many links
def _kinds(page: Any) -> list[int]:
    """Return the type of each of the page's annotations."""
    handle, count = page.raw, calls.annotation_count(page.raw)
    annotations = list(map(calls.page_annotation, itertools.repeat(handle), range(count)))
    kinds = list(map(calls.annotation_type, annotations))
    for annotation in annotations:
        calls.close_annotation(annotation)
    return kinds


def covers(page: Any) -> list[Rectangle]:
    """Return the boxes of the annotations that could paint over text."""
    boxes: list[Rectangle] = []
    if _MAY_COVER.isdisjoint(kinds := _kinds(page)):
        return boxes
    for index, kind in enumerate(kinds):
        if kind in _MAY_COVER:
            with _annotation(page, index) as annotation:
                boxes.append(_box_of(annotation))
    return boxes


def stamps(page: Any) -> Iterator[tuple[Any, Rectangle]]:
    """Yield each stamp that is shown, and its box."""
    for index, kind in enumerate(_kinds(page)):
        if kind == raw.FPDF_ANNOT_STAMP:
            with _annotation(page, index) as stamp:
                if calls.is_shown(stamp):
                    yield stamp, _box_of(stamp)


def _box_of(annotation: Any) -> Rectangle:
    raw.FPDFAnnot_GetRect(annotation, box := raw.FS_RECTF())
    left, right = sorted((box.left, box.right))
    bottom, top = sorted((box.bottom, box.top))
    return left, bottom, right, top


def tick_boxes(form: Any, page: Any) -> None:
    """Make each tick box show its value. Programs that fill forms often set only the value."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)) if form else ():
        with _annotation(page, index) as widget:
            is_box = raw.FPDFAnnot_GetFormFieldType(form, widget) == raw.FPDF_FORMFIELD_CHECKBOX
            if is_box and not raw.FPDFAnnot_IsChecked(form, widget):
                _set_state(widget, string(raw.FPDFAnnot_GetStringValue, widget, b"V\0") or "Off")
                if not raw.FPDFAnnot_IsChecked(form, widget):  # the box has no such state
                    _set_state(widget, "Off")


def _set_state(widget: Any, state: str) -> None:
    units = ctypes.create_string_buffer(encode_utf16(state + "\0")[0])
    raw.FPDFAnnot_SetStringValue(widget, b"AS\0", ctypes.cast(units, raw.FPDF_WIDESTRING))


def entries(form: Any, page: Any) -> Iterator[Entry]:
    for index, kind in enumerate(_kinds(page)):
        if kind not in (raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_FREETEXT):
            continue
        with _annotation(page, index) as annotation:
            found = _field(form, annotation) if kind == raw.FPDF_ANNOT_WIDGET else None
            if kind == raw.FPDF_ANNOT_FREETEXT:
                found = "", "", string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents\0")
            if not found:
                continue
            name, value, shown = (text.replace("\r\n", "\n").replace("\r", "\n") for text in found)
            box = _box_of(annotation)
            is_seen = calls.is_shown(annotation) and box[0] < box[2]
            yield Entry(name, value, shown if is_seen else "", box)


def _field(form: Any, widget: Any) -> tuple[str, str, str] | None:
    """Return a field's name, its value, and what the page shows of that value."""
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget) if form else -1
    if kind < 0:  # it has no name or no type
        name, value = (string(raw.FPDFAnnot_GetStringValue, widget, k) for k in (b"T\0", b"V\0"))
        return name, value, value
    if kind in (raw.FPDF_FORMFIELD_PUSHBUTTON, raw.FPDF_FORMFIELD_SIGNATURE):
        return None
    name = string(raw.FPDFAnnot_GetFormFieldName, form, widget)
    value = string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
    if kind in _TICKED:
        return name, value, "☒" if raw.FPDFAnnot_IsChecked(form, widget) else "☐"
    if kind in _CHOSEN:
        options = range(max(raw.FPDFAnnot_GetOptionCount(form, widget), 0))
        chosen = [n for n in options if raw.FPDFAnnot_IsOptionSelected(form, widget, n)]
        labels = ", ".join(string(raw.FPDFAnnot_GetOptionLabel, form, widget, n) for n in chosen)
        return name, labels if len(chosen) > 1 else value, labels or value
    is_secret = raw.FPDFAnnot_GetFormFieldFlags(form, widget) & raw.FPDF_FORMFLAG_TEXT_PASSWORD
    return (name, value and _MASK, "") if is_secret else (name, value, value)


@contextlib.contextmanager
def _annotation(page: Any, index: int) -> Iterator[Any]:
    annotation: ctypes._Pointer[Any] = raw.FPDFPage_GetAnnot(page, index)
    try:
        yield annotation
    finally:
        raw.FPDFPage_CloseAnnot(annotation)
