"""A Word file stores no pages, so the agent tools show a stretch of paragraphs as one."""

from collections.abc import Sequence
from typing import NamedTuple

STRETCH_CHARACTERS = 4000  # about a printed page. A longer paragraph is never cut


class Stretch(NamedTuple):
    first: int  # the number of its first paragraph, counted from 1
    last: int
    markdown: str
    # For each paragraph with tracked changes: its number, its text before the changes, and whether
    # it is deleted whole. A deleted paragraph has the number of the next one.
    originals: Sequence[tuple[int, str, bool]] = ()
    hides_text: bool = False
