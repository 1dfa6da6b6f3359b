"""Joins runs of formatted text into one `Text`, spelling out the formatting that changes meaning.

A superscript becomes `10³` or `x^{n+1}`, struck text becomes `~~old~~`, and a link becomes a
Markdown link. Each run arrives as a `Piece`, whose `Look` has its formatting. In this module,
"script" means a superscript or a subscript.
"""

import itertools
import re
from collections.abc import Hashable, Iterator
from typing import NamedTuple
from urllib.parse import quote

from ...pdf import notation
from .marked_text import PLACE, Mark, Text, joined

_STRIKE = Mark("~~", "~~")
_LINK_START = Mark("", "[")
_LONGEST_SCRIPT = 24  # characters. Longer raised text is taken for small print
_LEAST_LIFT = 4  # half points, for digits that are moved up without being made a superscript
_NOT_IN_A_TARGET = re.compile(r"[\s<>()\[\]|\\`\x00-\x1f]")


class Look(NamedTuple):
    """The parts of a run's formatting that change its meaning, or whether it can be seen."""

    is_hidden: bool = False
    is_struck: bool = False
    script: int = 0  # 1 for a superscript, -1 for a subscript
    lift: int = 0  # above the baseline, in half points
    font: str = ""
    inks: tuple[str, ...] = ()  # the colours of its fill and its outline, if it states them
    background: str = ""  # its own shading or highlight


class Piece(NamedTuple):
    text: str
    look: Look
    link: str = ""
    mark: Mark | None = None  # if set, `text` is PLACE
    edit: Hashable = None  # the tracked change that it is part of


def spelled(pieces: list[Piece]) -> Text:
    if not any(look.script or look.lift or look.is_struck for _, look, _, _, _ in pieces):
        if not any(piece.link or piece.mark for piece in pieces):
            return Text("".join([piece.text for piece in pieces]).strip())
    else:
        pieces = _with_scripts(pieces)
    typed, marks = _with_links(pieces)
    return Text(typed.strip(), marks)


def spelled_in_parts(pieces: list[Piece]) -> Iterator[tuple[Hashable, Text]]:
    """Group neighbouring pieces by their tracked change, and yield each change with its text."""
    for edit, alike in itertools.groupby(_with_scripts(pieces), lambda piece: piece.edit):
        yield edit, _with_links(list(alike))


def struck(text: str) -> Text:
    return between(Text(text.replace(PLACE, "\ufffd")), _STRIKE, _STRIKE)


def target(url: str) -> str:
    """Escape a URL, so that it can stand between the round brackets of a Markdown link."""
    return _NOT_IN_A_TARGET.sub(lambda found: quote(found[0], safe=""), url)


def as_script(text: str, is_up: bool) -> str:
    if notation.HAS_FORMS.fullmatch(text):
        return text.translate(notation.SUPERSCRIPTS if is_up else notation.SUBSCRIPTS)
    sign = "^" if is_up else "_"
    return sign + text if len(text) == 1 else f"{sign}{{{text}}}"


def between(text: Text, start: Mark, end: Mark) -> Text:
    """Put each line between two marks. Spaces at its ends stay outside them, as Markdown needs."""
    typed, marks, inner = "", [], iter(text.marks)
    for line in text.typed.splitlines(keepends=True):
        if words := line.strip():
            marks += [start, *itertools.islice(inner, words.count(PLACE)), end]
            line = line.replace(words, PLACE + words + PLACE, 1)
        typed += line
    return Text(typed, tuple(marks))


def _with_links(pieces: list[Piece]) -> Text:
    texts = []
    for link, linked in itertools.groupby(pieces, lambda piece: piece.link):
        text = _with_strikes(list(linked))
        texts.append(between(text, _LINK_START, Mark("", f"]({target(link)})")) if link else text)
    return joined("", texts)


def _with_strikes(pieces: list[Piece]) -> Text:
    typed, marks = "", list[Mark]()
    for is_struck, group in itertools.groupby(pieces, lambda piece: piece.look.is_struck):
        alike = list(group)
        text = Text("".join(p.text for p in alike), tuple(p.mark for p in alike if p.mark))
        if is_struck:
            text = between(text, _STRIKE, _STRIKE)
        typed += text.typed
        marks += text.marks
    return Text(typed, tuple(marks))


def _with_scripts(pieces: list[Piece]) -> list[Piece]:
    runs = list(_runs(pieces))
    if len(runs) == 1:
        return pieces  # with no normal text beside it, a script is only small type
    written: list[Piece] = []
    for at, run in enumerate(runs):
        text = "".join(piece.text for piece in run)
        before = runs[at - 1][-1] if at else None
        if script := run[0].look.script or _script_by_lift(text, run[0].look, before):
            after = runs[at + 1][0].text[:1] if at + 1 < len(runs) else ""
            written += _rewritten(run, text, before.text[-1:] if before else "", after, script > 0)
        else:
            written += run
    return written


def _runs(pieces: list[Piece]) -> Iterator[list[Piece]]:
    """Group neighbouring pieces that are on one baseline. A mark is a group by itself."""
    for _, run in itertools.groupby(
        pieces, lambda piece: object() if piece.mark else (piece.look.script, piece.look.lift)
    ):
        yield list(run)


def _script_by_lift(text: str, look: Look, before: Piece | None) -> int:
    if not before or not before.text.strip() or not notation.HAS_FORMS.fullmatch(text.strip()):
        return 0
    rise = look.lift - before.look.lift
    return (1 if rise > 0 else -1) if abs(rise) >= _LEAST_LIFT and rise * look.lift > 0 else 0


def _rewritten(run: list[Piece], text: str, lead: str, after: str, is_up: bool) -> list[Piece]:
    """Spell out a script. `lead` and `after` are the characters on either side of it."""
    words = text.strip()
    lead = text[0] if text[0].isspace() else lead
    after = text[-1] if text[-1].isspace() else after
    if not notation.PLAIN.search(words) and not words.isdecimal():
        return run
    if notation.BRACKETED.fullmatch(words):
        return run  # its brackets set it apart already
    if is_up and notation.ends_a_word(lead, words):
        return run
    if not is_up and not (lead.isdigit() or lead in ("/", "⁄") or (words[-1] + after).isdigit()):
        return run  # people type H2O without a subscript
    if notation.HAS_FORMS.fullmatch("".join(words.split())):
        forms = notation.SUPERSCRIPTS if is_up else notation.SUBSCRIPTS
        return [piece._replace(text=piece.text.translate(forms)) for piece in run]
    if len(words) > _LONGEST_SCRIPT or (words.isalpha() and not lead.strip()):
        start, end = " " * lead.isalnum(), " " * after.isalnum()
    elif len(words) == 1 and not after.isalnum():
        start, end = "^" if is_up else "_", ""
    else:
        start, end = "^{" if is_up else "_{", "}"
    pieces = [run[0]._replace(text=start + run[0].text), *run[1:]]
    last = pieces[-1].text.rstrip()
    return [*pieces[:-1], pieces[-1]._replace(text=last + end + pieces[-1].text[len(last) :])]
