"""How far the reading of a line, and of a whole page, can be trusted.

Print has a confidence of 0.95 or more on nearly every line, even from a poor scan. Handwriting
scores less. In an alphabet that the network lacks, a line also scores less, or most of its letters
are left out. Lengths in this module are measured in line heights.
"""

from collections.abc import Iterable
from typing import NamedTuple

_SURE, _SURE_IF_SHORT = 0.94, 0.85  # one doubtful dot weighs much among a few letters
_NONSENSE = 0.8
_MOST_SKIPPED = 0.06  # of a line's length
_SHORTEST, _LONG = 3, 8  # a piece under the shortest length may be a speck or a logo
_FEWEST_CHARACTERS = 0.2  # for each line height; Latin print has 2, and Chinese 1
_ORNAMENT = 8  # this many marks with no letter among them are a rule or a dot leader
_NOTABLE_SHARE = 0.25
_NOTABLE_NONSENSE = 12  # about 25 letters of nonsense earn a warning, however full the page is
_UPRIGHT = 0.95  # an upside-down line of print scores under 0.8
_VARIED = 12  # distinct characters; a row of zeros or dots reads the same both ways up


class Reading(NamedTuple):
    """The recognition network's result for one line."""

    text: str
    confidence: float  # the mean probability of its characters
    skipped: float = 0.0  # the share of the line in which it suspects a letter, but gives none

    @property
    def is_sure(self) -> bool:
        return self.confidence >= _SURE and self.skipped <= _MOST_SKIPPED

    @property
    def is_clearly_upright(self) -> bool:
        return self.confidence >= _UPRIGHT and len(set(self.text)) >= _VARIED

    @property
    def evidence(self) -> float:
        """A score to choose among readings of a line. A wrong reading has few or unsure letters."""
        return len(self.text) * self.confidence**4


def unsure_share(lines: Iterable[tuple[Reading, float]]) -> float:
    """Return the unsure share of the lines' total length, or 0 if that is normal for a scan."""
    whole = unsure = nonsense = 0.0
    for reading, length in lines:
        is_ornament = len(reading.text) >= _ORNAMENT and not any(map(str.isalnum, reading.text))
        if length < _SHORTEST or is_ornament:
            continue
        whole += length
        is_left_out = length >= _LONG and len(reading.text) < _FEWEST_CHARACTERS * length
        sure = _SURE if length >= _LONG else _SURE_IF_SHORT
        if is_left_out or reading.confidence < sure or reading.skipped > _MOST_SKIPPED:
            unsure += length
        if is_left_out or (length >= _LONG and reading.confidence < _NONSENSE):
            nonsense += length
    is_notable = unsure > _NOTABLE_SHARE * whole or nonsense >= _NOTABLE_NONSENSE
    return unsure / whole if is_notable else 0.0
