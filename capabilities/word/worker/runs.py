"""Reads one paragraph's runs into pieces of text.

A run is a piece of text with one formatting. Runs may be wrapped in links, fields, content controls
and tracked changes. Two tables at the end of this module say how to read each special element.
"""

import copy
import re
from collections.abc import Callable
from typing import Any

from ...core.refusals import refuse
from ...office.worker.marked_text import PLACE, Mark
from ...office.worker.spelling import Look, Piece
from ...pdf.characters import cleaned
from . import drawings
from .colours import is_invisible
from .elements import ALTERNATIVES, OFF, REMOVED, Element, M, R, W, child, chosen, local_name
from .equations import equation
from .fields import Field
from .notes import Notes
from .package import Part
from .redlines import INSERTION, KINDS, Edit, edit_by, is_deletion
from .styles import Format, Styles
from .symbols import in_font, symbol

_RUN, _TEXT, _RUN_PROPERTIES = W + "r", W + "t", W + "rPr"
_TEXTS = (_TEXT, W + "delText")
_SKIPPED = {W + "pPr", W + "sdtPr", W + "sdtEndPr"}
_SIGNS = {W + "tab": "\t", W + "ptab": "\t", W + "br": "\n", W + "cr": "\n"} | {
    W + "noBreakHyphen": "-"
}
_DEEPEST_FIELD = 100  # Word itself stops at 20
_SYMBOL_FONT = re.compile("symbol|wingdings", re.IGNORECASE)


class Runs:
    def __init__(
        self,
        part: Part,
        styles: Styles,
        notes: Notes,
        paragraph: Format,
        background: str,
        edit: Edit | None,
    ) -> None:
        """`background` is the colour behind the paragraph. `edit` is a change that covers it."""
        self.pieces: list[Piece] = []
        self.hides_text = False
        # What follows the paragraph: the elements of its text boxes, and other drawings' lines.
        self.beside: list[tuple[Element | str, Edit | None]] = []
        self._part, self._styles, self._notes = part, styles, notes
        self._paragraph, self._background = paragraph, paragraph.background or background
        self._fields: list[Field] = []
        self._deleted_fields: list[Field] = []
        self._link = ""
        self._edit = edit

    def read(self, parent: Element) -> None:
        for element in parent:
            if (tag := element.tag) == _RUN:
                self._run(element)
            elif tag in _SKIPPED:
                continue
            elif read := _AMONG_RUNS.get(tag):
                read(self, element)
            elif len(element):
                self.read(element)

    def _run(self, run: Element) -> None:
        look = self._styles.look(self._paragraph, child(run, "rPr"))
        if look.inks and all(
            is_invisible(ink, look.background or self._background) for ink in look.inks
        ):
            look = look._replace(is_hidden=True)
        self._contents(run, look)

    def _contents(self, run: Element, look: Look) -> None:
        for element in run:
            if (tag := element.tag) in _TEXTS:
                self._add(_shown(element.text or "", look.font), look)
            elif tag == _RUN_PROPERTIES:
                continue
            elif tag in _SIGNS:
                self._add(_SIGNS[tag], look._replace(script=0, lift=0))
            elif read := _IN_A_RUN.get(tag):
                read(self, element, look)

    def _add(self, text: str, look: Look, mark: Mark | None = None) -> None:
        if look.is_hidden and text.strip() and not any(f.is_in_code for f in self._fields):
            self.hides_text = True
        if not text or look.is_hidden:
            return
        link = self._link
        for field in self._fields:
            if field.is_in_code:
                return
            had_result, field.has_result = field.has_result, True
            link = field.link or link
            if field.is_page_number and self._part.is_margin:  # it differs from page to page
                text = "" if had_result else "#"
        if text:
            self.pieces.append(Piece(text, look, link, mark, self._edit))

    def _tracked(self, element: Element) -> None:
        outer = self._edit, self._fields
        self._edit = edit_by(element, self._edit)
        if is_deletion(self._edit):  # a deleted part of a field must not begin or end a live one
            self._fields = self._deleted_fields
        self.read(element)
        self._edit, self._fields = outer

    def _hyperlink(self, element: Element) -> None:
        outer, related = self._link, self._part.relationships.get(element.get(R + "id", ""))
        if related and related.is_external:
            anchor = element.get(W + "anchor")
            self._link = f"{related.target}#{anchor}" if anchor else related.target
        self.read(element)
        self._link = outer

    def _simple_field(self, element: Element) -> None:
        outer = self._fields
        self._fields = [*outer, field := Field(element.get(W + "instr") or " ")]
        self.read(element)
        self._fields = outer
        if not len(element):
            self._add(cleaned(field.drawn()), Look())

    def _equation(self, element: Element) -> None:
        """Add an equation. One that has tracked changes is replaced as a whole."""
        if (change := next(element.iter(*KINDS), None)) is None or is_deletion(self._edit):
            self._add_equation(element)
            return
        old, outer = copy.deepcopy(element), self._edit
        for each in list(old.iter(*KINDS)):  # `equation` leaves out only what is deleted
            each.tag = REMOVED[0] if KINDS[each.tag] == INSERTION else W + "ins"
        for version, tag in (old, REMOVED[0]), (element, W + "ins"):
            self._edit = edit_by(change.makeelement(tag, change.attrib), None)
            self._add_equation(version)
        self._edit = outer

    def _add_equation(self, element: Element) -> None:
        text = cleaned(equation(element).strip())
        kept = (piece.text for piece in reversed(self.pieces) if not is_deletion(piece.edit))
        is_touching = next(kept, " ")[-1].isdecimal() and text[:1].isdecimal()
        self._add(f" {text}" if is_touching else text, Look())

    def _field_character(self, element: Element, look: Look) -> None:
        kind = element.get(W + "fldCharType")
        if kind == "begin":
            if len(self._fields) >= _DEEPEST_FIELD:
                refuse("invalid_document", "Its fields are nested too deeply.")
            self._fields.append(Field(form=child(element, "ffData")))
        elif self._fields and kind == "separate":
            self._fields[-1].is_in_code = False
        elif self._fields and not (field := self._fields.pop()).has_result:
            self._add(cleaned(field.drawn()), look)

    def _field_code(self, element: Element, _: Look) -> None:
        if self._fields and self._fields[-1].is_in_code:
            self._fields[-1].code += element.text or ""

    def _symbol(self, element: Element, look: Look) -> None:
        self._add(symbol(element.get(W + "char", ""), element.get(W + "font", "")), look)

    def _note(self, element: Element, look: Look) -> None:
        own_mark = ""
        if element.get(W + "customMarkFollows", "0") not in OFF:
            if (typed := next(element.itersiblings(*_TEXTS), None)) is not None:
                own_mark, typed.text = typed.text or "", ""
            own_mark = own_mark or "*"
        kind = local_name(element).removesuffix("Reference")
        name = self._notes.cite(kind, element.get(W + "id"), own_mark, look.is_hidden, self._edit)
        mark = Mark(f"[^{name}]", f"[^{name}]")
        self._add(PLACE, look._replace(script=0, lift=0), mark)

    def _ruby(self, element: Element, look: Look) -> None:
        """Add a word, and then in brackets the pronunciation that is set above it."""
        for name, start, end in ("rubyBase", "", ""), ("rt", "(", ")"):
            if (runs := child(element, name)) is not None:
                self._add(start, look)
                self.read(runs)
                self._add(end, look)

    def _drawing(self, element: Element, look: Look) -> None:
        for content in () if look.is_hidden else drawings.contents(element, self._part):
            if isinstance(content, Mark):
                self._add(PLACE, Look(), content)
            else:
                self.beside.append((content, self._edit))


_AMONG_RUNS: dict[str, Callable[[Runs, Element], Any]] = {
    W + "hyperlink": Runs._hyperlink,
    W + "fldSimple": Runs._simple_field,
    **dict.fromkeys(KINDS, Runs._tracked),
    M + "oMath": Runs._equation,
    M + "oMathPara": Runs._equation,
    ALTERNATIVES: lambda runs, element: runs.read(chosen(element)),
}
_IN_A_RUN: dict[str, Callable[[Runs, Element, Look], Any]] = {
    W + "fldChar": Runs._field_character,
    W + "instrText": Runs._field_code,
    W + "delInstrText": Runs._field_code,
    W + "sym": Runs._symbol,
    W + "footnoteReference": Runs._note,
    W + "endnoteReference": Runs._note,
    W + "ruby": Runs._ruby,
    **dict.fromkeys((W + "drawing", W + "pict", W + "object"), Runs._drawing),
    ALTERNATIVES: lambda runs, element, look: runs._contents(chosen(element), look),
}


def _shown(text: str, font: str) -> str:
    if font and _SYMBOL_FONT.match(font):
        text = in_font(text, font)
    return cleaned(text.replace("\r", " ").replace("\n", " "))
