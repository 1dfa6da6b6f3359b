"""Resolves the colours of text and of its background, to find text that can't be seen.

A colour is six hexadecimal digits, "" if none is stated, TRANSPARENT, or UNKNOWN. Text is never
taken for invisible because of an UNKNOWN colour.
"""

import colorsys
import re

from .elements import W14, A, Element, W, child, integer, local_name

WHITE, UNKNOWN = "FFFFFF", "?"
TRANSPARENT = "transparent"

_COLOUR = re.compile("[0-9A-Fa-f]{6}")
_FAINTEST = 6  # of 255. Text that is this close to its background in each channel is invisible
_OPAQUE = 100_000
# The four roles that a document's settings map to colours of its theme, and their usual colours.
_ROLES = {
    "background1": ("bg1", "light1"),
    "text1": ("t1", "dark1"),
    "background2": ("bg2", "light2"),
    "text2": ("t2", "dark2"),
}
_LONG_NAMES = {"bg": "background", "tx": "text", "lt": "light", "dk": "dark"}
_LONG_NAMES |= {"hlink": "hyperlink", "folHlink": "followedHyperlink"}


class Palette:
    """The theme's colours. If an element names one, Word ignores the colour that it also states."""

    def __init__(self, theme: Element, settings: Element) -> None:
        self._colours = {"light1": WHITE, "dark1": "000000"}
        scheme = None if theme is None else theme.find(f"{A}themeElements/{A}clrScheme")
        for entry in () if scheme is None else scheme:
            for stated in entry:
                colour = stated.get("lastClr") or stated.get("val", "")
                self._colours[_long_name(local_name(entry))] = colour
        mapping = child(settings, "clrSchemeMapping")
        for role, (attribute, usual) in _ROLES.items():
            name = usual if mapping is None else mapping.get(W + attribute, usual)
            self._colours[role] = self._colours.get(name, "")

    def of_text(self, element: Element) -> str:
        """Return the colour of a `w:color` element."""
        return self._themed(element, "themeColor", "theme") or element.get(W + "val", "")

    def of_shading(self, element: Element) -> str:
        """Return the colour of a shading (`w:shd`). A pattern gives UNKNOWN."""
        if element is None or (pattern := element.get(W + "val", "clear")) == "nil":
            return ""
        if pattern != "clear":
            return UNKNOWN
        fill: str = self._themed(element, "themeFill", "themeFill") or element.get(W + "fill", "")
        return fill if fill not in ("", "auto") else UNKNOWN if element.get(W + "themeFill") else ""

    def of_effect(self, element: Element) -> str:
        """Return the colour of a `textFill` or a `textOutline`, which Word 2010 added."""
        if element.find(W14 + "gradFill") is not None:
            return UNKNOWN
        if (colour := element.find(f"{W14}solidFill/*")) is None:
            return TRANSPARENT if element.find(W14 + "noFill") is not None else ""
        changes = {local_name(each): integer(each.get(W14 + "val")) for each in colour}
        if changes.pop("alpha", 0) >= _OPAQUE:  # unlike DrawingML's, this alpha is transparency
            return TRANSPARENT
        stated: str = colour.get(W14 + "val", "")
        return UNKNOWN if changes else self._colours.get(_long_name(stated), stated) or UNKNOWN

    def _themed(self, element: Element, attribute: str, prefix: str) -> str:
        colour = self._colours.get(element.get(W + attribute, ""), "")
        if not _COLOUR.fullmatch(colour):
            return ""
        hue, lightness, saturation = colorsys.rgb_to_hls(*(n / 255 for n in bytes.fromhex(colour)))
        if (tint := _share(element.get(f"{W}{prefix}Tint"))) is not None:
            lightness = lightness * tint + 1 - tint
        elif (shade := _share(element.get(f"{W}{prefix}Shade"))) is not None:
            lightness *= shade
        return bytes(round(255 * n) for n in colorsys.hls_to_rgb(hue, lightness, saturation)).hex()


def is_invisible(colour: str, background: str) -> bool:
    if not (_COLOUR.fullmatch(colour) and _COLOUR.fullmatch(background)):
        return colour == TRANSPARENT
    pairs = zip(bytes.fromhex(colour), bytes.fromhex(background), strict=True)
    return all(abs(one - other) <= _FAINTEST for one, other in pairs)


def _long_name(name: str) -> str:
    stem = name.rstrip("12")
    return _LONG_NAMES.get(stem, stem) + name[len(stem) :]


def _share(byte: str | None) -> float | None:
    return int(byte, 16) / 255 if byte and re.fullmatch("[0-9A-Fa-f]{2}", byte) else None
