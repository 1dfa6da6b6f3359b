"""Reads upright lines of text.

For each slice of 8 pixels, the network gives the probability of every character and of a blank,
which has index 0. This is greedy CTC decoding: take the likeliest, merge repeats, and drop blanks.

The network's time is proportional to a line's pixels. So a line is first read at a low resolution,
which takes two thirds of the time. Numbers and doubtful words are then read again at full
resolution, together with a sure word on each side. If those neighbours come out differently, or if
the line is crowded or largely in doubt, the whole line is read again.
"""

import itertools
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .any_height import with_any_height
from .confidence import Reading
from .network import Network


class _Resolution(NamedTuple):
    rows: int  # the height of the network's input, in pixels
    columns: int  # the input's width for each line height of the line's length
    trim: float  # the share of the box's height that is cut from its top, and from its bottom


class _Word(NamedTuple):
    text: str
    left: float  # in the line's pixels, from the space before it to the space after it
    right: float
    is_sure: bool


_FULL = _Resolution(48, 48, 0)
# Fewer columns would merge narrow letters, and a larger trim would reach the accents.
_LOW = _Resolution(32, 44, 0.04)
_SHORT = 6  # in line heights; a shorter line or a table's cell gets full resolution at once
# A doubled letter needs a blank slice in its middle, so crowded print loses letters unnoticed.
_FEWEST_SLICES = 1.6  # for each character
_SURE_SLICE = 0.8  # a slice with a lower probability puts its word in doubt
_MOST_REREAD = 0.7  # past this share of a line, reading all of it costs little more
_SLICE = 8  # in pixels
_NARROWEST = 16
_WIDEST = 8000  # some 500 letters; the output takes 9 kB for each pixel of width
_SURELY_BLANK = 0.9


class Recognizer:
    def __init__(self, path: str) -> None:
        self._network = Network(with_any_height(Path(path).read_bytes()))
        self._alphabet = ["", *self._network.metadata["character"].split("\n"), " "]

    def start_page(self) -> Callable[[Image.Image], Reading]:
        """Return a function that reads the lines of one page.

        On a page of crowded or poor print, most lines would be read twice. So after repeated
        failures, the function backs off: ever more lines go straight to full resolution.
        """
        failures = lines_to_skip = 0

        def read(line: Image.Image) -> Reading:
            nonlocal failures, lines_to_skip
            if line.width >= _SHORT * line.height:
                if lines_to_skip:
                    lines_to_skip -= 1
                elif reading := self._read_quickly(line):
                    failures = 0
                    return reading
                else:
                    lines_to_skip = 2**failures - 1
                    failures += 1
            return self._read_at(_FULL, line)[0]

        return read

    def _read_quickly(self, line: Image.Image) -> Reading | None:
        """Read at low resolution, or return None if the whole line needs full resolution."""
        reading, words = self._read_at(_LOW, line)
        slices = min(line.width / line.height * _LOW.columns, _WIDEST) / _SLICE
        has_room = slices >= _FEWEST_SLICES * len(reading.text)
        if has_room and reading.is_sure and (text := self._corrected(words, line)):
            return reading._replace(text=text)
        return None

    def _corrected(self, words: list[_Word], line: Image.Image) -> str | None:
        """Read the doubtful words again. Return None if the whole line must be read again."""
        spans = _doubtful_spans(words)
        if sum(words[b - 1].right - words[a].left for a, b in spans) > _MOST_REREAD * line.width:
            return None
        texts = [word.text for word in words]
        for start, end in reversed(spans):
            first, last = words[start], words[end - 1]
            part = line.crop((round(first.left), 0, round(last.right), line.height))
            before, after = (word.text if word.is_sure else "" for word in (first, last))
            if not (middle := _between(before, after, self._read_at(_FULL, part)[0].text)):
                return None
            texts[start:end] = before, middle, after
        return " ".join(" ".join(texts).split())

    def _read_at(self, resolution: _Resolution, line: Image.Image) -> tuple[Reading, list[_Word]]:
        rows, columns, trim = resolution
        width = min(max(round(line.width * columns / line.height), _NARROWEST), _WIDEST)
        kept = (0, line.height * trim, line.width, line.height * (1 - trim))
        scaled = line.resize((width, rows), Image.Resampling.BILINEAR, kept)
        probabilities = self._network.run(scaled)
        best = probabilities.argmax(axis=1)
        starts = (best != 0) & (np.diff(best, prepend=0) != 0)
        letters = [self._alphabet[letter] for letter in best * starts]
        text = " ".join("".join(letters).split())
        confidence = float(probabilities[starts, best[starts]].mean()) if text else 0.0
        is_apart = np.convolve(best != 0, np.ones(3))[1:-1] == 0  # beside a letter, doubt is usual
        skipped = float((is_apart & (probabilities[:, 0] < _SURELY_BLANK)).mean())
        words = _words(letters, _sure_slices(probabilities, best), _SLICE * line.width / width)
        words[-1] = words[-1]._replace(right=line.width)
        return Reading(text, confidence, skipped), words


def _sure_slices(probabilities: NDArray[np.float32], best: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Return whether each slice is sure, allowing for characters that spill into the next slice."""
    # A character is judged by its clearest slice. A blank is judged with its neighbours' letters.
    slices = np.arange(len(best))
    own = probabilities[slices, best]
    is_new = np.diff(best, prepend=-1) != 0
    peak = np.maximum.reduceat(own, np.flatnonzero(is_new))[np.cumsum(is_new) - 1]
    padded = np.pad(best, 1)
    before, after = padded[:-2], padded[2:]
    spilt = (before != 0) * probabilities[slices, before]
    spilt += ((after != 0) & (after != before)) * probabilities[slices, after]
    scores: NDArray[np.float32] = np.where(best == 0, own + spilt, peak)
    return scores >= _SURE_SLICE


def _words(letters: list[str], is_sure: NDArray[np.bool_], pitch: float) -> list[_Word]:
    """Split a line's slices at its sure spaces. `pitch` is a slice's width in the line's pixels."""
    inked = [number for number, letter in enumerate(letters) if letter.strip()] or [0]
    spaces = [n for n in range(inked[0], inked[-1]) if letters[n] == " " and is_sure[n]]
    words = []
    for start, end in itertools.pairwise([0, *spaces, len(letters)]):
        text = "".join(letters[start:end]).strip()
        # A number is never sure: a lost zero, or a comma read as a point, changes its value.
        is_word_sure = bool(is_sure[start:end].all()) and sum(map(str.isdigit, text)) < 2
        left, right = (start + 0.5) * pitch if start else 0, (end + 0.5) * pitch
        words.append(_Word(text, left, right, is_word_sure))
    return words


def _doubtful_spans(words: list[_Word]) -> list[tuple[int, int]]:
    """Return the start and end of each run of words that are doubtful or beside a doubtful word."""
    spans: list[tuple[int, int]] = []
    for number, word in enumerate(words):
        if not word.is_sure:
            start = max(number - 1, 0)
            if spans and start <= spans[-1][1]:
                start = spans.pop()[0]
            spans.append((start, min(number + 2, len(words))))
    return spans


def _between(before: str, after: str, text: str) -> str:
    """Return the rest of `text` if it starts with `before` and ends with `after`, or else "".

    Either word may be empty. The network often omits the space beside a quotation mark, so
    punctuation also ends a word.
    """
    start = re.escape(before) + r"(?!\w)" if before else ""
    end = r"(?<!\w)" + re.escape(after) if after else ""
    match = re.fullmatch(f"{start}(.*){end}", text)
    return match[1].strip() if match else ""
