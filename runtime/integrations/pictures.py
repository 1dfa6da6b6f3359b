"""Passes pictures, as PNG, between a script and a framework that holds them as Pillow images."""

import io
from typing import Any

from PIL import Image

_PNG = "image/png"
# The limit for one step or call. A small PNG can have this many, which take 200 MB when decoded.
_MOST_PIXELS = 50_000_000

# This runs in the worker. A picture travels as {"image/png": data}. The script gets a Pillow image
# if it has Pillow, and otherwise the PNG's bytes, which are recognized if the script returns them.
PRELUDE = f"""
_pictures_given = set()

def _picture_in(value):
    import io
    if not (isinstance(value, _dict) and [*value] == [{_PNG!r}]):
        return value
    try:
        from PIL import Image
    except ImportError:
        _pictures_given.add(value[{_PNG!r}])
        return value[{_PNG!r}]
    return Image.open(io.BytesIO(value[{_PNG!r}]))

def _picture_out(value, is_expected=False):
    import io
    kind = value.__class__
    if kind is _dict:
        return {{key: _picture_out(item) for key, item in value.items()}}
    if kind in _sequences:
        return kind(_picture_out(item) for item in value)
    if kind is Ok:
        return Ok(_picture_out(value.value, is_expected))
    if kind is _bytes and (is_expected or value in _pictures_given):
        return {{{_PNG!r}: value}}
    if hasattr(kind, "savefig"):
        value.savefig(file := io.BytesIO(), format="png")
        return {{{_PNG!r}: file.getvalue()}}
    if hasattr(kind, "_repr_png_") and isinstance(data := value._repr_png_(), _bytes):
        return {{{_PNG!r}: data}}
    return value

def _with_pictures(tool, takes_png):
    def call(*args, **kwargs):
        args = [_picture_out(v, n in takes_png) for n, v in enumerate(args)]
        kwargs = {{n: _picture_out(v, n in takes_png) for n, v in kwargs.items()}}
        return _picture_in(tool(*args, **kwargs))
    return call

_dict, _bytes, _sequences = dict, bytes, (list, tuple)  # a script may reuse these names
"""


def opened(png: bytes, beside: list[Image.Image]) -> Image.Image:
    """Decode a PNG. Raise ValueError if it is damaged, or too large with the pictures `beside`."""
    room = _MOST_PIXELS - sum(picture.width * picture.height for picture in beside)
    width, height = int.from_bytes(png[16:20]), int.from_bytes(png[20:24])
    if png[12:16] == b"IHDR" and width * height > room:
        raise ValueError(f"{width} x {height} pixels is too much; use fewer or smaller pictures")
    try:
        picture = Image.open(io.BytesIO(png), formats=["PNG"])
        if picture.size == (width, height):
            picture.load()
            return picture
    except Exception:  # Pillow's decoder raises many kinds of exception
        pass
    raise ValueError("a picture must be a whole PNG")


def for_a_script(value: Any) -> Any:
    if not isinstance(value, Image.Image):
        return value
    picture = value.to_raw() if hasattr(value, "to_raw") else value  # smolagents wraps its own
    if picture.mode not in ("1", "L", "LA", "I;16", "P", "RGB", "RGBA"):
        picture = picture.convert("RGB")
    picture.save(file := io.BytesIO(), format="PNG")
    return {_PNG: file.getvalue()}


def from_a_script(value: Any) -> Any:
    found: list[Image.Image] = []

    def revived(item: Any) -> Any:
        if type(item) is not dict:
            return type(item)(map(revived, item)) if type(item) in (list, tuple) else item
        if len(item) == 1 and isinstance(png := item.get(_PNG), bytes):
            found.append(opened(png, beside=found))
            return found[-1]
        return {key: revived(inner) for key, inner in item.items()}

    return revived(value)
