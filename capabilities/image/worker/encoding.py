"""Encodes frames as a file, keeping the source's resolution, looping and EXIF where possible."""

import contextlib
import io
from collections.abc import Mapping
from typing import Any

from PIL import ExifTags, Image

from ...core.refusals import refuse
from ..formats import Format
from .decoding import Source

_Tag = ExifTags.Base
_ABOUT_THE_PICTURE = (
    *(_Tag.ImageDescription, _Tag.Make, _Tag.Model, _Tag.Software, _Tag.DateTime, _Tag.Artist),
    *(_Tag.Copyright, _Tag.XPTitle, _Tag.XPComment, _Tag.XPAuthor, _Tag.XPKeywords, _Tag.Rating),
)
# These tags are dropped: they hold the old size, or offsets into the old file.
_OF_THE_OLD_FILE = (_Tag.ExifImageWidth, _Tag.ExifImageHeight, _Tag.MakerNote, ExifTags.IFD.Interop)
_MOST_EXIF_BYTES = 65_000  # a JPEG holds no more
_CLEAR = 255  # the index of the transparent colour in a GIF's palette
_RESTORE_BACKGROUND = 2


def carried_over(source: Source, target: Format) -> dict[str, Any]:
    """Return Pillow's options that keep the source's metadata. Call it at the first frame."""
    options: dict[str, Any] = {"dpi": source.dpi} if source.dpi else {}
    loop = source.image.info.get("loop")
    if loop is not None or target.name != "GIF":  # a GIF that names no count plays once
        options["loop"] = 1 if loop is None else loop
    with contextlib.suppress(Exception):  # the pixels are usable even if the EXIF is not
        exif = Image.Exif()
        exif.update(_as_stored(source.exif, source.exif.keys() & _ABOUT_THE_PICTURE))
        # Pillow can't write these groups into a compressed TIFF.
        for group in () if target.name == "TIFF" else (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo):
            tags = source.exif.get_ifd(group)
            if kept := _as_stored(tags, tags.keys() - _OF_THE_OLD_FILE):
                exif[group] = kept
        if exif and len(packed := exif.tobytes()) <= _MOST_EXIF_BYTES:
            options["exif"] = packed
    return options


def _as_stored(values: Mapping[int, Any], tags: set[int]) -> dict[int, Any]:
    """Return the tags with text as bytes. Pillow reads Latin-1, but would write only ASCII."""
    kept = ((tag, values[tag]) for tag in tags)
    return {tag: it.encode("latin-1", "replace") if type(it) is str else it for tag, it in kept}


def encoded(frames: list[Image.Image], target: Format, options: dict[str, Any]) -> bytes:
    if target.name not in Image.SAVE:
        refuse("unsupported", f"The installed Pillow can't write {target.name}. Use .png.")
    if (side := max(max(frame.size) for frame in frames)) > target.longest_side:
        limit = f"A side of {target.name} may have {target.longest_side} pixels, not {side}"
        refuse("invalid_argument", f"{limit}. Resize the image, or use .png.")
    options = {**target.options, **options}
    if target.holds == "animation" and len(frames) > 1:
        options["duration"] = [round(frame.info.get("duration") or 0) for frame in frames]
        if len({frame.mode for frame in frames}) > 1:
            frames = [frame.convert("RGBA") for frame in frames]
    else:
        options.pop("loop", None)
    for frame in frames:  # encoders would take the old file's compression, palette and so on
        frame.info = {"icc_profile": profile} if (profile := frame.info.get("icc_profile")) else {}
    if target.holds != "pages" and (profile := frames[0].info.get("icc_profile")):
        options["icc_profile"] = profile
    if target.name == "GIF":
        if any(frame.mode == "RGBA" for frame in frames):
            options["disposal"] = _RESTORE_BACKGROUND  # or a frame shows through the next
        frames = [*map(_with_palette, frames)]
    elif target.name == "ICO":
        options["sizes"] = [frames[0].size]
    elif target.name == "PDF" and any(frame.mode == "1" for frame in frames):
        del options["quality"]  # the fax encoder refuses it
    elif target.name == "TIFF":
        is_fax = all(frame.mode == "1" for frame in frames)
        options["compression"] = "group4" if is_fax else "tiff_lzw"
    if len(frames) > 1:
        options |= {"save_all": True, "append_images": frames[1:]}
    frames[0].save(file := io.BytesIO(), target.name, **options)
    return file.getvalue()


def _with_palette(frame: Image.Image) -> Image.Image:
    """Reduce to a palette. Pillow's RGBA quantizer alters colours even if they would all fit."""
    if frame.mode != "RGBA":
        return frame.quantize()
    indexed = frame.convert("RGB").quantize(_CLEAR)
    colours = indexed.getpalette() or []
    indexed.putpalette(colours + [0] * (768 - len(colours)))
    indexed.paste(_CLEAR, mask=frame.getchannel("A").point(lambda alpha: 255 * (alpha < 128)))
    indexed.info["transparency"] = _CLEAR
    return indexed
