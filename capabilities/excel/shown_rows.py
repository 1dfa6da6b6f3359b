"""What the agent tools show and search of some rows. Both sides import this."""

from typing import NamedTuple


class ShownRows(NamedTuple):
    """Each list has all cells of the rows, one row after the other."""

    width: int
    shown: list[str]  # as `texts` gives them
    stored: list[str]  # as `rows` gives them
    whole: list[str]  # as shown, followed by the stored value where the format drops part of it
    markdown: dict[int, str]  # by index, of the cells whose text has marks that must not be escaped
