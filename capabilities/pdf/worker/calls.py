"""Calling PDFium: its strings, and a cheaper way into the functions that are called most."""

import codecs
import ctypes
import itertools
import math
from collections.abc import Iterator
from typing import Any

import pypdfium2.raw as raw

decode_utf16 = codecs.getdecoder("utf-16-le")  # looked up now: a worker can import nothing
encode_utf16 = codecs.getencoder("utf-16-le")
_POINTER, _INT = ctypes.c_void_p, ctypes.c_int


def string(getter: Any, *arguments: object) -> str:
    """The text from one of PDFium's getters. pypdfium2's helpers raise on half a surrogate."""
    buffer = ctypes.create_string_buffer(getter(*arguments, None, 0))
    getter(*arguments, ctypes.cast(buffer, getter.argtypes[-2]), len(buffer))
    return decode_utf16(buffer.raw, "replace")[0].rstrip("\0")


def address(handle: Any) -> int:
    return ctypes.cast(getattr(handle, "raw", handle), _POINTER).value or 0


def pointer(at: int) -> Any:
    """An address, in the form that the functions below take."""
    return _POINTER.from_param(at)


def _bare(name: str, returns: Any = _INT) -> Any:
    """A PDFium function without ctypes' conversion of arguments, most of a call's cost.

    A pointer must be passed as a `pointer` or a ctypes object: an int is taken for a C int.
    """
    function: Any = ctypes.PYFUNCTYPE(returns)(address(getattr(raw, name)))
    function.argtypes = None
    return function


char_code = _bare("FPDFText_GetUnicode", ctypes.c_uint)
char_angle = _bare("FPDFText_GetCharAngle", ctypes.c_float)
char_box = _bare("FPDFText_GetLooseCharBox")
char_origin = _bare("FPDFText_GetCharOrigin")
char_matrix = _bare("FPDFText_GetMatrix")
char_size = _bare("FPDFText_GetFontSize", ctypes.c_double)
char_object = _bare("FPDFText_GetTextObject", _POINTER)  # its address, which serves as a key
char_is_generated = _bare("FPDFText_IsGenerated")
char_is_hyphen = _bare("FPDFText_IsHyphen")
char_is_unmapped = _bare("FPDFText_HasUnicodeMapError")
object_bounds = _bare("FPDFPageObj_GetBounds")
object_font = _bare("FPDFTextObj_GetFont", _POINTER)
object_mark = _bare("FPDFPageObj_GetMarkedContentID")
object_matrix = _bare("FPDFPageObj_GetMatrix")
object_type = _bare("FPDFPageObj_GetType")
page_object = _bare("FPDFPage_GetObject", raw.FPDF_PAGEOBJECT)
path_mode = _bare("FPDFPath_GetDrawMode")
path_length = _bare("FPDFPath_CountSegments")
path_segment = _bare("FPDFPath_GetPathSegment", raw.FPDF_PATHSEGMENT)
segment_point = _bare("FPDFPathSegment_GetPoint")
segment_type = _bare("FPDFPathSegment_GetType")
page_annotation = _bare("FPDFPage_GetAnnot", raw.FPDF_ANNOTATION)
annotation_type = _bare("FPDFAnnot_GetSubtype")
close_annotation = _bare("FPDFPage_CloseAnnot", None)

Floats = ctypes.c_float * 6  # a matrix, or room for a box


def page_objects(page: Any) -> Iterator[Any]:
    count = raw.FPDFPage_CountObjects(page)
    return map(page_object, itertools.repeat(pointer(address(page))), range(count))


def font_of(owner: int | None) -> int:
    return object_font(pointer(owner)) or 0 if owner else 0


def origin(text_page: Any, index: int) -> tuple[float, float]:
    """Where a character's glyph is set, with y growing upwards."""
    x, y = ctypes.c_double(), ctypes.c_double()
    char_origin(text_page, index, ctypes.byref(x), ctypes.byref(y))
    return x.value, y.value


def drawn_size(text_page: Any, index: int) -> float:
    """A character's font size, after every matrix."""
    char_matrix(text_page, index, matrix := Floats())
    a, b, c, d = matrix[:4]
    return float(abs(char_size(text_page, index) * (a * d - b * c)) / (math.hypot(a, b) or 1))
