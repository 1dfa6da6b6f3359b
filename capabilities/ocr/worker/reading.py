"""What the network made of one line."""

from typing import NamedTuple


class Reading(NamedTuple):
    text: str
    confidence: float  # from 0 to 1
    skipped: float = 0.0  # the share of the line in which it suspects a letter, but gives none

    @property
    def evidence(self) -> float:
        """A score to choose among readings of a line. A wrong one has few or unsure letters."""
        return len(self.text) * self.confidence**4
