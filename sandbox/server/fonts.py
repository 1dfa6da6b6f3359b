"""The system's Chinese, Japanese and Korean fonts, for the letters that matplotlib's own lack."""

import contextlib
import dataclasses
import importlib
import os
from typing import Any

from .readable import FONT_FOLDERS

_SAMPLES = "图圖あ한"  # simplified and traditional Chinese, Japanese, Korean
_SMALLEST_BYTES = 1 << 20  # thousands of glyphs take more, so most fonts need not be opened
# The Windows and macOS fonts that models usually ask for.
_USUAL_NAMES = (
    *("SimHei", "SimSun", "Microsoft YaHei", "Microsoft JhengHei", "PingFang SC"),
    *("Arial Unicode MS", "MS Gothic", "Meiryo", "Malgun Gothic", "AppleGothic"),
)


def lend_to_matplotlib() -> None:
    """Add the system's CJK fonts as fallbacks behind whichever family a chart asks for.

    Adding them to `rcParams` would not last, since styles and seaborn replace the list of families.
    """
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
        _answer_to_usual_names(manager, paths[0])


def _answer_to_usual_names(manager: Any, path: str) -> None:
    """Register a font under the usual names, or matplotlib would warn for each piece of text."""
    fonts = manager.fontManager.ttflist
    stand_in = next(font for font in fonts if font.fname == path)
    missing = sorted({*_USUAL_NAMES} - {font.name for font in fonts})
    fonts += [dataclasses.replace(stand_in, name=name) for name in missing]


def _plainest_first(path: str) -> tuple[bool, bool, str]:
    name = os.path.basename(path).lower()
    return "serif" in name, "regular" not in name, path
