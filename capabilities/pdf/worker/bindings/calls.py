"""Calling PDFium: its strings, and a cheaper way into the functions that are called most."""

import codecs
import collections
import ctypes
import math
import struct
from collections.abc import Sequence
from typing import Any

import pypdfium2.raw as raw

decode_utf16 = codecs.getdecoder("utf-16-le")  # looked up now: a worker can import nothing
encode_utf16 = codecs.getencoder("utf-16-le")
_POINTER, _INT = ctypes.c_void_p, ctypes.c_int


def string(getter: Any, *arguments: object) -> str:
    """Return the text from a PDFium getter. pypdfium2's helpers raise on a lone surrogate."""
    buffer = ctypes.create_string_buffer(getter(*arguments, None, 0))
    getter(*arguments, ctypes.cast(buffer, getter.argtypes[-2]), len(buffer))
    return decode_utf16(buffer.raw, "replace")[0].rstrip("\0")


def address(handle: Any) -> int:
    return ctypes.cast(getattr(handle, "raw", handle), _POINTER).value or 0


pointer: Any = _POINTER.from_param  # an address, in the form that the functions below take


def typed(at: int) -> Any:
    """Return an object's address, in the form that pypdfium2's own functions take."""
    return ctypes.cast(at, raw.FPDF_PAGEOBJECT)


def _bare(name: str, returns: Any = _INT) -> Any:
    """Return a PDFium function that skips ctypes' argument conversion, a call's main cost.

    A pointer must be passed as a `pointer` or a ctypes object: an int is taken for a C int.
    """
    function: Any = ctypes.PYFUNCTYPE(returns)(address(getattr(raw, name)))
    function.argtypes = None
    return function


load_text = _bare("FPDFText_LoadPage", _POINTER)
close_text = _bare("FPDFText_ClosePage", None)
bounded_text = _bare("FPDFText_GetBoundedText")
text_of_chars = _bare("FPDFText_GetText")
char_at = _bare("FPDFText_GetCharIndexAtPos")
char_count = _bare("FPDFText_CountChars")
char_code = _bare("FPDFText_GetUnicode", ctypes.c_uint)
char_angle = _bare("FPDFText_GetCharAngle", ctypes.c_float)
char_box = _bare("FPDFText_GetLooseCharBox")
char_ink = _bare("FPDFText_GetCharBox")
char_origin = _bare("FPDFText_GetCharOrigin")
char_matrix = _bare("FPDFText_GetMatrix")
char_size = _bare("FPDFText_GetFontSize", ctypes.c_double)
char_object = _bare("FPDFText_GetTextObject", _POINTER)  # its address, which serves as a key
char_is_generated = _bare("FPDFText_IsGenerated")
char_is_hyphen = _bare("FPDFText_IsHyphen")
char_is_unmapped = _bare("FPDFText_HasUnicodeMapError")
clip_length = _bare("FPDFClipPath_CountPaths")
clip_path_length = _bare("FPDFClipPath_CountPathSegments")
clip_segment = _bare("FPDFClipPath_GetPathSegment", raw.FPDF_PATHSEGMENT)
font_flags = _bare("FPDFFont_GetFlags")
font_base_name = _bare("FPDFFont_GetBaseFontName")
annotation_count = _bare("FPDFPage_GetAnnotCount")
page_length = _bare("FPDFPage_CountObjects")
form_length = _bare("FPDFFormObj_CountObjects")
form_member = _bare("FPDFFormObj_GetObject", _POINTER)
mark_name = _bare("FPDFPageObjMark_GetName")
object_activate = _bare("FPDFPageObj_SetIsActive")
object_clip = _bare("FPDFPageObj_GetClipPath", _POINTER)
object_colour = _bare("FPDFPageObj_GetFillColor")
object_has_transparency = _bare("FPDFPageObj_HasTransparency")
object_mark_at = _bare("FPDFPageObj_GetMark", _POINTER)
object_mark_count = _bare("FPDFPageObj_CountMarks")
object_mode = _bare("FPDFTextObj_GetTextRenderMode")  # -1 for all but text
object_size = _bare("FPDFTextObj_GetFontSize")
object_stroke_width = _bare("FPDFPageObj_GetStrokeWidth")
object_bounds = _bare("FPDFPageObj_GetBounds", None)
object_font = _bare("FPDFTextObj_GetFont", _POINTER)
object_mark = _bare("FPDFPageObj_GetMarkedContentID")
object_matrix = _bare("FPDFPageObj_GetMatrix", None)
object_type = _bare("FPDFPageObj_GetType")
page_member = _bare("FPDFPage_GetObject", _POINTER)
path_mode = _bare("FPDFPath_GetDrawMode")
path_length = _bare("FPDFPath_CountSegments")
path_segment = _bare("FPDFPath_GetPathSegment", raw.FPDF_PATHSEGMENT)
segment_point = _bare("FPDFPathSegment_GetPoint")
segment_type = _bare("FPDFPathSegment_GetType")
page_annotation = _bare("FPDFPage_GetAnnot", raw.FPDF_ANNOTATION)
annotation_type = _bare("FPDFAnnot_GetSubtype")
close_annotation = _bare("FPDFPage_CloseAnnot", None)

Floats = ctypes.c_float * 6  # a matrix, or room for a box

# Room for the answers about many objects, so that `map` can ask with no Python between the calls.
_AT_ONCE = 512
_ANSWERS = (ctypes.c_float * (6 * _AT_ONCE))()
_PLACES = [[ctypes.byref(_ANSWERS, 24 * n + 4 * k) for n in range(_AT_ONCE)] for k in range(4)]
_AS_FLOATS = [memoryview(_ANSWERS).cast("B").cast("f")[k::6] for k in range(6)]
_AS_INTEGERS = [memoryview(_ANSWERS).cast("B").cast("I")[k::6] for k in range(4)]
_DRAIN = collections.deque[object](maxlen=0).extend
_BOX = Floats()
_unpack_four = struct.Struct("4f").unpack_from
_SIDES = (ctypes.c_double * 4)()
_SIDES_AT = [ctypes.byref(_SIDES, 8 * n) for n in range(4)]


def _columns(getter: Any, items: Sequence[Any], pointers: int, views: list[Any]) -> list[list[Any]]:
    if len(items) <= _AT_ONCE:
        _DRAIN(map(getter, items, *_PLACES[:pointers]))
        return [view[: len(items)].tolist() for view in views]
    columns: list[list[Any]] = [[] for _ in views]
    for start in range(0, len(items), _AT_ONCE):
        more = _columns(getter, items[start : start + _AT_ONCE], pointers, views)
        _DRAIN(map(list.extend, columns, more))
    return columns


def all_sizes(items: Sequence[Any]) -> list[float]:
    """Return the font sizes of texts, before any matrix."""
    return _columns(object_size, items, 1, _AS_FLOATS[:1])[0]


def all_bounds(items: Sequence[Any]) -> list[list[float]]:
    """Return four lists: the objects' lefts, bottoms, rights and tops."""
    return _columns(object_bounds, items, 4, _AS_FLOATS[:4])


def all_colours(items: Sequence[Any]) -> list[list[int]]:
    """Return four lists: the red, green, blue and alpha of the objects' fills."""
    return _columns(object_colour, items, 4, _AS_INTEGERS)


def all_matrices(items: Sequence[Any]) -> list[list[float]]:
    """Return six lists, one for each number of the objects' matrices."""
    return _columns(object_matrix, items, 1, _AS_FLOATS)


def is_shown(annotation: Any) -> bool:
    unseen = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
    return not raw.FPDFAnnot_GetFlags(annotation) & unseen


def font_of(owner: int | None) -> int:
    return object_font(pointer(owner)) or 0 if owner else 0


def font_name(font: int) -> bytes:
    name = ctypes.create_string_buffer(256)
    font_base_name(pointer(font), name, ctypes.c_size_t(len(name)))
    return name.value


def origin(text_page: Any, index: int) -> tuple[float, float]:
    """Return where a character's glyph is set, with y growing upwards."""
    char_origin(text_page, index, _SIDES_AT[0], _SIDES_AT[1])
    return _SIDES[0], _SIDES[1]


def linear_part(text_page: Any, index: int) -> tuple[float, ...]:
    """Return the four numbers of a character's matrix that scale and rotate it."""
    return _unpack_four(_BOX) if char_matrix(text_page, index, _BOX) else (0.0, 0.0, 0.0, 0.0)


def drawn_size(text_page: Any, index: int) -> float:
    """Return a character's font size, after every matrix."""
    a, b, c, d = linear_part(text_page, index)
    return float(abs(char_size(text_page, index) * (a * d - b * c)) / (math.hypot(a, b) or 1))


def ink(text_page: Any, index: int) -> tuple[float, float, float, float]:
    """Return the left, bottom, right and top of a character's glyph."""
    char_ink(text_page, index, *_SIDES_AT)
    left, right, bottom, top = _SIDES[:]
    return left, bottom, right, top


def loose_box(text_page: Any, index: int) -> tuple[float, float, float, float]:
    """Return a box like `ink`'s, as wide as the character's advance and as high as its font."""
    char_box(text_page, index, _BOX)
    left, top, right, bottom = _unpack_four(_BOX)
    return left, bottom, right, top
