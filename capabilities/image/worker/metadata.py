"""Collects an image's format, size, colour profile, EXIF tags and comments as strings."""

import contextlib
import io
import numbers
from collections.abc import Iterator
from typing import Any

from PIL import ExifTags, ImageCms

from .decoding import Source

_MOST_ENTRIES, _LONGEST_NAME, _LONGEST_VALUE, _MOST_NUMBERS = 500, 100, 10_000, 16
# These entries are offsets into the file, or data that only a program can read.
_LEFT_OUT = (
    *("ExifOffset", "GPSInfo", "ExifInteroperabilityOffset", "MakerNote", "XMLPacket"),
    *("StripOffsets", "StripByteCounts", "TileOffsets", "TileByteCounts", "XML:com.adobe.xmp"),
    *("Raw profile type", "InterColorProfile"),
)


def metadata_of(source: Source) -> dict[str, str]:
    image, (width, height) = source.image, source.size
    entries = {
        "Format": "JPEG" if image.format == "MPO" else str(image.format),
        "Mode": image.mode,
        "Width": str(width),
        "Height": str(height),
        "Frames": str(len(source.frame_numbers())),
    }
    if source.dpi:
        entries["DPI"] = " x ".join(dict.fromkeys(f"{round(dpi, 1):g}" for dpi in source.dpi))
    for part in (_profile, _exif, _position, _texts):
        with contextlib.suppress(Exception):  # one damaged part must not lose the others
            for name, value in part(source):
                text = "" if name.startswith(_LEFT_OUT) else _as_text(value)
                if text and len(entries) < _MOST_ENTRIES:
                    entries.setdefault(name[:_LONGEST_NAME], text[:_LONGEST_VALUE])
    return entries


def _profile(source: Source) -> Iterator[tuple[str, Any]]:
    if profile := source.image.info.get("icc_profile"):
        yield "ColorProfile", ImageCms.getProfileDescription(io.BytesIO(profile))


def _exif(source: Source) -> Iterator[tuple[str, Any]]:
    for group in (None, ExifTags.IFD.Exif):
        for tag, value in (source.exif.get_ifd(group) if group else source.exif).items():
            name = ExifTags.TAGS.get(tag, "")
            if name.startswith("XP"):  # from Windows' file properties
                value = bytes(value).decode("utf-16-le", "replace")
            elif name == "UserComment" and isinstance(value, bytes):  # 8 bytes name its encoding
                wide = "utf-16-le" if source.exif.endian == "<" else "utf-16-be"
                value = value[8:].decode(wide if value[:7] == b"UNICODE" else "utf-8", "replace")
            elif isinstance(value, str):  # Pillow takes it for Latin-1; writers mostly use UTF-8
                with contextlib.suppress(UnicodeError):
                    value = value.encode("latin-1").decode()
            if name:
                yield name, value


def _position(source: Source) -> Iterator[tuple[str, Any]]:
    """Yield the GPS tags, with latitude, longitude and altitude as signed numbers."""
    tags = source.exif.get_ifd(ExifTags.IFD.GPSInfo)
    named = {ExifTags.GPSTAGS[tag]: value for tag, value in tags.items() if tag in ExifTags.GPSTAGS}
    for name in named.keys() & {"GPSLatitude", "GPSLongitude", "GPSAltitude"}:
        parts = named[name] if isinstance(named[name], tuple) else [named[name]]
        amount = sum(float(part) / 60**place for place, part in enumerate(parts))
        is_negative = named.pop(f"{name}Ref", None) in ("S", "W", 1, b"\1")
        named[name] = round(-amount if is_negative else amount, 7)
    yield from named.items()


def _texts(source: Source) -> Iterator[tuple[str, Any]]:
    yield from getattr(source.image, "text", {}).items()
    yield "Comment", source.image.info.get("comment")


def _as_text(value: Any) -> str:
    """Return a tag's value as text, or "" if it is binary data or a long array."""
    if isinstance(value, bytes):
        text = value.rstrip(b"\0").decode(errors="replace")
        value = text if "\ufffd" not in text and "".join(text.split()).isprintable() else ""
    if isinstance(value, str):
        return value.strip("\0 \r\n")
    if isinstance(value, tuple):
        return ", ".join(filter(None, map(_as_text, value))) if len(value) <= _MOST_NUMBERS else ""
    if isinstance(value, numbers.Real) and float(value) == float(value):  # 0/0 means "not known"
        return f"{float(value):.10g}"
    return ""
