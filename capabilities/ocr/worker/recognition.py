"""Reads one upright line of text.

For each slice of 8 pixels, the network gives the probability of every character and of a blank,
which has index 0. This is greedy CTC decoding: take the likeliest, merge repeats, and drop blanks.
"""

import numpy as np
from PIL import Image

from .confidence import Reading
from .network import Network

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
        probabilities = self._network.run(line.resize((width, _HEIGHT), Image.Resampling.BILINEAR))
        best = probabilities.argmax(axis=1)
        starts = (best != 0) & (np.diff(best, prepend=0) != 0)
        text = " ".join("".join(self._alphabet[letter] for letter in best[starts]).split())
        confidence = float(probabilities[starts, best[starts]].mean()) if text else 0.0
        is_apart = np.convolve(best != 0, np.ones(3))[1:-1] == 0  # beside a letter, doubt is usual
        return Reading(
            text, confidence, float((is_apart & (probabilities[:, 0] < _SURELY_BLANK)).mean())
        )
