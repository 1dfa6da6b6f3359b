"""Calling PDFium: its strings, and a cheaper way into the functions that are called most."""

import codecs
import ctypes
import math
from typing import Any

import pypdfium2.raw as raw

decode_utf16 = codecs.getdecoder("utf-16-le")  # looked up now: a worker can import nothing
encode_utf16 = codecs.getencoder("utf-16-le")
_POINTER, _INT = ctypes.c_void_p, ctypes.c_int


def string(getter: Any, *arguments: object) -> str:
    """pypdfium2's own helpers raise on half a surrogate pair."""
    buffer = ctypes.create_string_buffer(getter(*arguments, None, 0))
    getter(*arguments, ctypes.cast(buffer, getter.argtypes[-2]), len(buffer))
    return decode_utf16(buffer.raw, "replace")[0].rstrip("\0")


def address(handle: Any) -> int:
    return ctypes.cast(getattr(handle, "raw", handle), _POINTER).value or 0


def _plain(name: str, returns: Any, *takes: Any) -> Any:
    """With addresses as plain ints, which halves the cost of a call."""
    return ctypes.PYFUNCTYPE(returns, *takes)(address(getattr(raw, name)))


char_code = _plain("FPDFText_GetUnicode", ctypes.c_uint, _POINTER, _INT)
char_angle = _plain("FPDFText_GetCharAngle", ctypes.c_float, _POINTER, _INT)
char_box = _plain("FPDFText_GetLooseCharBox", _INT, _POINTER, _INT, _POINTER)
char_origin = _plain("FPDFText_GetCharOrigin", _INT, _POINTER, _INT, _POINTER, _POINTER)
char_matrix = _plain("FPDFText_GetMatrix", _INT, _POINTER, _INT, _POINTER)
char_size = _plain("FPDFText_GetFontSize", ctypes.c_double, _POINTER, _INT)
char_object = _plain("FPDFText_GetTextObject", _POINTER, _POINTER, _INT)
char_is_generated = _plain("FPDFText_IsGenerated", _INT, _POINTER, _INT)
char_is_hyphen = _plain("FPDFText_IsHyphen", _INT, _POINTER, _INT)
char_is_unmapped = _plain("FPDFText_HasUnicodeMapError", _INT, _POINTER, _INT)
form_object = _plain("FPDFFormObj_GetObject", _POINTER, _POINTER, ctypes.c_ulong)
object_font = _plain("FPDFTextObj_GetFont", _POINTER, _POINTER)
object_mark = _plain("FPDFPageObj_GetMarkedContentID", _INT, _POINTER)
object_type = _plain("FPDFPageObj_GetType", _INT, _POINTER)
page_object = _plain("FPDFPage_GetObject", _POINTER, _POINTER, _INT)


def drawn_size(text_page: int, index: int) -> float:
    """A character's font size, after every matrix."""
    char_matrix(text_page, index, matrix := (ctypes.c_float * 6)())
    a, b, c, d = matrix[:4]
    return float(abs(char_size(text_page, index) * (a * d - b * c)) / (math.hypot(a, b) or 1))
