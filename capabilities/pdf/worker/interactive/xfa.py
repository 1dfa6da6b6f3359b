"""A dynamic XFA form. The viewer makes its pages, and the PDF's own only says "please wait"."""

import contextlib
import ctypes
import re
from typing import Any
from xml.parsers import expat

import pypdfium2.raw as raw

_NOTICE = "[This is a dynamic XFA form, and this page is only its placeholder."
_WAITING = re.compile(r"\APlease wait\.\.\.|you are trying to load requires")
_LARGEST_PACKET = 16 << 20
_MOST_PACKETS = 64
_LONGEST = 20_000  # characters of values
_LONGEST_VALUE = 1000  # a longer one is a picture or a file


def placeholder_notice(pdf: Any, text: str) -> str:
    """Return what to add to a page with this text: nothing, unless it stands in for such a form."""
    kind = raw.FPDF_GetFormType(pdf)
    if kind not in (raw.FORMTYPE_XFA_FULL, raw.FORMTYPE_XFA_FOREGROUND):
        return ""
    if not _WAITING.search(text) and (kind != raw.FORMTYPE_XFA_FULL or len(pdf) > 1):
        return ""
    values = "; ".join(_values(pdf))
    if len(values) > _LONGEST:
        values = values[:_LONGEST] + "… (cut short)"
    return f"{_NOTICE} Its values: {values}]" if values else f"{_NOTICE} No values were found.]"


def _values(pdf: Any) -> list[str]:
    for index in range(min(raw.FPDF_GetXFAPacketCount(pdf), _MOST_PACKETS)):
        length = ctypes.c_ulong()
        raw.FPDF_GetXFAPacketContent(pdf, index, None, 0, length)
        if 0 < length.value <= _LARGEST_PACKET:
            packet = ctypes.create_string_buffer(length.value)
            raw.FPDF_GetXFAPacketContent(pdf, index, packet, len(packet), length)
            if b"datasets" in packet.raw and (values := _leaves(packet.raw)):
                return values
    return []


def _leaves(packet: bytes) -> list[str]:
    """Return the name and text of each element under the form's `data`."""
    names: list[str] = []
    parts: list[str] = []
    found: list[str] = []
    data_depth = 0

    def start(name: str, _: object) -> None:
        nonlocal data_depth
        names.append(name.rpartition(":")[2])
        if not data_depth and names[-2:] == ["datasets", "data"]:
            data_depth = len(names)
        parts.clear()

    def end(_: str) -> None:
        nonlocal data_depth
        value = " ".join("".join(parts).split())
        if data_depth and 0 < len(value) <= _LONGEST_VALUE:
            found.append(f"{names[-1]}: {value}")
        if data_depth == len(names):
            data_depth = 0
        names.pop()
        parts.clear()

    def refuse(*_: object) -> None:
        raise expat.ExpatError("entities can swell without bound")

    parser = expat.ParserCreate("utf-8")
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.EntityDeclHandler = parts.append, refuse
    with contextlib.suppress(expat.ExpatError):
        parser.Parse(packet, True)
    return found
