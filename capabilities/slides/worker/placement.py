"""Finds where a shape lies, and whether it is wholly off its slide, unseen by the audience.

Points are complex numbers, so that a rotation is a multiplication.
"""

import cmath
import contextlib
import math
from typing import Any

from ...office.worker.drawingml import Element

_UNITS_OF_A_TURN = 360 * 60_000


def is_off_the_slide(shape: Element, slide: Any) -> bool:
    """Tell whether a shape's box, after its groups' transforms, is wholly outside the slide."""
    size = slide.part.package.main_document_part.presentation.element.find("{*}sldSz")
    if size is None or (frame := frame_of(shape, slide)) is None:
        return False
    corners = [_placed(corner, frame) for corner in (0, 1, 1j, 1 + 1j)]
    for group in shape.iterancestors("{*}grpSp"):
        if (frame := frame_of(group, slide)) is not None:
            corners = [_placed(_as_share(corner, frame), frame) for corner in corners]
    return any(
        min(places) >= integer(size.get(side)) > 0 or min(places) < max(places) <= 0
        for side, places in (("cx", [c.real for c in corners]), ("cy", [c.imag for c in corners]))
    )


def frame_of(shape: Element, slide: Any) -> Element:
    """Return the `xfrm` that places a shape, or None. A placeholder may inherit its layout's."""
    for frame in shape.findall("*/{*}xfrm[{*}off]") + shape.findall("{*}xfrm[{*}off]"):
        return frame
    if shape.find("*/{*}nvPr/{*}ph") is None:
        return None
    holder = next((each for each in slide.placeholders if each.element is shape), None)
    with contextlib.suppress(KeyError):  # the layout is missing, or has an unusual placeholder
        while (holder := getattr(holder, "_base_placeholder", None)) is not None:
            if (frame := holder.element.find("*/{*}xfrm[{*}off]")) is not None:
                return frame
    return None


def pair_in(frame: Element, name: str) -> complex:
    """Return a frame's offset or extent."""
    stated = {} if frame is None or (part := frame.find("{*}" + name)) is None else part.attrib
    return complex(*(integer(stated.get(axis, stated.get("c" + axis))) for axis in "xy"))


def integer(text: str | None) -> int:
    return int(text[:20]) if text and text.removeprefix("-").isdecimal() else 0


def _placed(share: complex, frame: Element) -> complex:
    """Return the point at the given fractions of a frame's width and height, flipped and turned."""
    size = pair_in(frame, "ext")
    across, down = (-1 if frame.get(flip) in ("1", "true") else 1 for flip in ("flipH", "flipV"))
    arm = complex((share.real - 0.5) * size.real * across, (share.imag - 0.5) * size.imag * down)
    turn = cmath.rect(1, math.tau * integer(frame.get("rot")) / _UNITS_OF_A_TURN)
    return pair_in(frame, "off") + size / 2 + arm * turn


def _as_share(point: complex, frame: Element) -> complex:
    """Convert a point from a group's own coordinates to fractions of its width and height."""
    point, size = point - pair_in(frame, "chOff"), pair_in(frame, "chExt")
    return complex(point.real / (size.real or math.inf), point.imag / (size.imag or math.inf))
