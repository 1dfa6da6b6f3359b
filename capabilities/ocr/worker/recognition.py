"""Reading one upright line of text."""

import numpy as np
from PIL import Image

from .network import Network
from .reading import Reading

_HEIGHT = 48  # in pixels, as the network takes a line
_NARROWEST = 16
_WIDEST = 8000  # some 500 letters; the output takes 9 kB for each pixel of width
_SURELY_BLANK = 0.9


class Recognizer:
    def __init__(self, path: str) -> None:
        self._network = Network(path)
        self._alphabet = ["", *self._network.metadata["character"].split("\n"), " "]

    def read(self, line: Image.Image) -> Reading:
        width = min(max(round(line.width * _HEIGHT / line.height), _NARROWEST), _WIDEST)
        chances = self._network.run(line.resize((width, _HEIGHT), Image.Resampling.BILINEAR))
        best = chances.argmax(axis=1)
        # A letter spans several slices of the line, and a 0 separates two equal letters.
        starts = (best != 0) & (np.diff(best, prepend=0) != 0)
        text = " ".join("".join(self._alphabet[letter] for letter in best[starts]).split())
        confidence = float(chances[starts, best[starts]].mean()) if text else 0.0
        is_apart = np.convolve(best != 0, np.ones(3))[1:-1] == 0  # beside a letter, doubt is usual
        return Reading(text, confidence, float((is_apart & (chances[:, 0] < _SURELY_BLANK)).mean()))
