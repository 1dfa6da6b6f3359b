"""A Word file stores no pages, so the agent tools show a stretch of paragraphs as one."""

from typing import NamedTuple

STRETCH_CHARACTERS = 4000  # about a printed page. A longer paragraph is never cut


class Stretch(NamedTuple):
    first: int  # paragraph, from 1
    last: int
    markdown: str
