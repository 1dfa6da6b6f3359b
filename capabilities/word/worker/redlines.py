"""Tracked changes that nobody has accepted. A redline is a text with those changes marked in it."""

import itertools
from typing import NamedTuple

from ...office.worker.marked_text import PLACE, Mark, Text, joined
from ...office.worker.spelling import Piece, between, spelled, spelled_in_parts
from ...pdf.characters import cleaned
from .elements import REMOVED, Element, W

INSERTION, DELETION = "insertion", "deletion"
# A move is a deletion in one place, and an insertion in another.
KINDS = dict.fromkeys((W + "ins", W + "moveTo", W + "cellIns"), INSERTION)
KINDS |= dict.fromkeys((*REMOVED, W + "cellDel"), DELETION)

_MARKS = {
    INSERTION: (Mark("", "<ins>"), Mark("", "</ins>")),
    DELETION: (Mark("", "<del>"), Mark("", "</del>")),
}


class Edit(NamedTuple):
    """The tracked change that a run, a row or a cell is part of."""

    kind: str
    author: str


class Change(NamedTuple):
    kind: str
    text: str
    author: str


class Redline(NamedTuple):
    text: Text
    changes: tuple[Change, ...]


def edit_by(element: Element, outer: Edit | None) -> Edit | None:
    """Return the edit of an `ins`, a `del` or the like. Inside a deletion, all is deleted."""
    if is_deletion(outer):
        return outer
    return Edit(KINDS[element.tag], cleaned(" ".join(element.get(W + "author", "").split())))


def edit_in(properties: Element, outer: Edit | None) -> Edit | None:
    """Return the edit of the row, the cell or the paragraph mark that has these properties."""
    for element in () if properties is None else properties.iterchildren(*KINDS):
        outer = edit_by(element, outer)
    return outer


def is_deletion(edit: object) -> bool:
    return isinstance(edit, Edit) and edit.kind == DELETION


def accepted_and_redline(pieces: list[Piece]) -> tuple[Text, Redline | None]:
    """Return the text as it would be with its changes accepted, and its redline if it has any."""
    if not any(piece.edit for piece in pieces):
        return spelled(pieces), None
    texts, changes = [], []
    for edit, text in spelled_in_parts(pieces):
        if isinstance(edit, Edit):
            if text.plain or text.marks:
                changes.append(Change(edit.kind, text.plain or "[picture]", edit.author))
            text = between(text, *_MARKS[edit.kind])
        texts.append(text)
    whole = joined("", texts)
    accepted = spelled([piece for piece in pieces if not is_deletion(piece.edit)])
    if not whole.typed.strip():
        return accepted, None
    return accepted, Redline(whole._replace(typed=whole.typed.strip()), tuple(changes))


def rejected(redline: Text) -> str:
    """Return the plain text as it would be with its changes rejected."""
    start, end = _MARKS[INSERTION]
    kept, is_inserted = [], False
    for typed, mark in itertools.zip_longest(redline.typed.split(PLACE), redline.marks):
        if not is_inserted:
            kept.append(typed + (mark.plain if mark else ""))
        is_inserted = mark == start or (is_inserted and mark != end)
    return "".join(kept)
