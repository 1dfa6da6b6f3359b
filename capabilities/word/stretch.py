"""A Word file stores no pages, so the agent tools show a stretch of paragraphs as one."""

from collections.abc import Sequence
from typing import NamedTuple

STRETCH_CHARACTERS = 4000  # about a printed page. A longer paragraph is never cut


class Stretch(NamedTuple):
    first: int  # paragraph, from 1
    last: int
    markdown: str
    # The paragraphs that have tracked changes: each one's number, its text before them, and whether
    # it is deleted whole. In that case the number is the next paragraph's.
    originals: Sequence[tuple[int, str, bool]] = ()
    hides_text: bool = False
