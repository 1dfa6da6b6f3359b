"""`run_task`."""

from typing import Any

import attrs

from ...capabilities.core.png import size_of_png
from ..outcome import Outcome, show
from ..transcript import printable, shortened
from .access import Access
from .answers import MAX_PAYLOAD_BYTES, Answer, size_of
from .pictures import MOST_IMAGE_BYTES

_MOST_IMAGES = 8
_LONGEST_SIDE = 8000  # models' APIs refuse the whole request for a larger picture
_MOST_CALLS, _MOST_FILES = 50, 100
_DEEPEST = 40  # clients' JSON parsers have limits of their own
_LONGEST_PART = 20_000


def run_task(access: Access, code: str, session: str | None = None) -> Answer:
    """Run a script.

    Args:
        code: The Python script.
        session: Any name. Calls with the same one share variables and open files, as the cells
            of a notebook do. Without it, each call starts clean.
    """
    outcome = access.scripts.run(code, session)
    images, left_out = _images(access, outcome) if access.shows_images else ([], 0)
    text = outcome.text()
    if left_out:
        limits = f"{_MOST_IMAGES} images of {MOST_IMAGE_BYTES} bytes and {_LONGEST_SIDE} pixels"
        text += f"\nImages not attached: {left_out}. An answer may have {limits} a side."
    return Answer(text, _structured(outcome), images)


def _images(access: Access, outcome: Outcome) -> tuple[list[bytes], int]:
    """The PNGs that the script showed or wrote, and the number left out as too many or large."""
    images: list[bytes] = []
    left_out = 0
    sources: list[bytes | str] = [*outcome.images]
    sources += [path for path in outcome.files if path.lower().endswith(".png")]
    for png in sources:
        if isinstance(png, str):
            length = MOST_IMAGE_BYTES + 1 if len(images) < _MOST_IMAGES else 64
            png = access.fs.readBytes(png, 0, length).unwrapOr(b"")
        if png in images or not (size := size_of_png(png)):
            continue
        fits = len(png) <= MOST_IMAGE_BYTES and max(size) <= _LONGEST_SIDE
        if fits and len(images) < _MOST_IMAGES:
            images.append(png)
        else:
            left_out += 1
    return images, left_out


def _structured(outcome: Outcome) -> dict[str, Any]:
    """`Outcome.to_dict()`, with the images' sizes for their bytes, and cut if it is too large."""
    data = attrs.evolve(outcome, images=[]).to_dict()
    sizes = (size_of_png(png) or (0, 0) for png in outcome.images)
    data["images"] = [{"width": width, "height": height} for width, height in sizes]
    if _is_deeper(data["value"], _DEEPEST) or size_of(data["value"]) > MAX_PAYLOAD_BYTES // 2:
        data["value"] = printable(shortened(show(outcome.value), _LONGEST_PART))
        data["warnings"].append("The value is too large, and is given as a text that is cut.")
    if size_of(data) > MAX_PAYLOAD_BYTES:
        data["truncated"] |= len(data["stdout"]) > _LONGEST_PART
        data["stdout"] = shortened(data["stdout"], _LONGEST_PART)
        data["calls"], data["files"] = data["calls"][:_MOST_CALLS], data["files"][:_MOST_FILES]
        data["warnings"].append("The outcome is too large, so its longest parts are cut.")
    return data


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, (list, dict)):
        return False
    items = value.values() if isinstance(value, dict) else value
    return not levels or any(_is_deeper(item, levels - 1) for item in items)
