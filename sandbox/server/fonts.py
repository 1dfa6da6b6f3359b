"""The system's Chinese, Japanese and Korean fonts, for the letters that matplotlib's own lack."""

import contextlib
import importlib
import os
from typing import Any

from .readable import FONT_FOLDERS

_SAMPLES = "图圖あ한"  # simplified and traditional Chinese, Japanese, Korean
_SMALLEST_BYTES = 1 << 20  # thousands of glyphs take more, so most fonts need not be opened


def lend_to_matplotlib() -> None:
    """Behind whichever family is asked for, since styles and seaborn replace the list of those."""
    manager: Any = importlib.import_module("matplotlib.font_manager")
    fallbacks: dict[str, str] = {}
    for path in sorted(manager.findSystemFonts(FONT_FOLDERS), key=_plainest_first):
        with contextlib.suppress(OSError, RuntimeError, ValueError):  # a damaged font
            if os.path.getsize(path) >= _SMALLEST_BYTES:
                font = manager.ft2font.FT2Font(path)
                if letters := [each for each in _SAMPLES if font.get_char_index(ord(each))]:
                    manager.fontManager.addfont(path)  # so that a script can name it
                    fallbacks = dict.fromkeys(letters, path) | fallbacks
    if paths := list(dict.fromkeys(fallbacks[each] for each in _SAMPLES if each in fallbacks)):
        find = manager.fontManager._find_fonts_by_props
        manager.fontManager._find_fonts_by_props = lambda *a, **k: [*find(*a, **k), *paths]


def _plainest_first(path: str) -> tuple[bool, bool, str]:
    name = os.path.basename(path).lower()
    return "serif" in name, "regular" not in name, path
