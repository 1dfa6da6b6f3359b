"""A range of rows in the forms that the agent tools show and search. Workers import this too."""

from typing import NamedTuple


class ShownRows(NamedTuple):
    """Each list has all cells of the rows, one row after the other."""

    width: int
    shown: list[str]  # as `texts` gives them
    stored: list[str]  # as `rows` gives them
    whole: list[str]  # as shown, followed by the stored value where the format drops part of it
    markdown: dict[int, str]  # by index, for cells with markup such as ~~struck~~, already escaped
