"""How much of an image's text the engine could not read, though it may have given letters for it.

Print scores 0.95 or more on nearly every line, even from a poor scan. Handwriting scores less. In
an alphabet that the network lacks, a line scores less too, or most of its letters are left out.
"""

from collections.abc import Iterable

from .reading import Reading

_SURE, _SURE_IF_SHORT = 0.94, 0.85  # one doubtful dot weighs much among a few letters
_NONSENSE = 0.8
_MOST_SKIPPED = 0.06  # of a line's length
_SHORTEST, _LONG = 3, 8  # lengths are in line heights. A shorter piece may be a speck or a logo
_FEWEST_CHARACTERS = 0.2  # for each line height; Latin print has 2, and Chinese 1
_ORNAMENT = 8  # so many marks with no letter among them are a rule, or leaders
_NOTABLE_SHARE = 0.25
_NOTABLE_NONSENSE = 12  # a line of some 25 letters, however much else the page has


def unsure_share(lines: Iterable[tuple[Reading, float]]) -> float:
    """From each line's reading and length. 0 where it is no more than any scan may have."""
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
