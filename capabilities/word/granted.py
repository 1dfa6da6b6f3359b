"""`wordReader` and `Word` as scripts see them, whichever reader is behind them.

They check paths and paragraph numbers before the reader is called. The docstrings of their public
members are shown to models.
"""

from ...sandbox.protocol import messages
from ...sandbox.results import Ok, Result
from ..confined import BoundReader
from ..core.branching import Branch
from ..core.context import Spender
from ..core.interface import capability, reads, traits
from ..core.open_document import OpenDocument
from ..core.refusals import refusals_as_err
from ..pdf import escaping
from . import protocols
from .confined_document import PARSER, ConfinedDocument
from .stretch import STRETCH_CHARACTERS, Stretch


@capability
class Word(OpenDocument, Spender):
    """An open docx. Paragraphs count from 1. Footnotes, comments, headers and footers come last."""

    Heading = protocols.Word.Heading
    Change = protocols.Word.Change

    def __init__(self, path: str, document: protocols.Word) -> None:
        super().__init__(path, lambda: document.close())
        self._document = document

    @property
    @traits(kind=messages.CONSTANT)
    def paragraphCount(self) -> int:
        """The number of paragraphs that have text."""
        return self._opened().paragraphCount

    @property
    @traits("read", kind=messages.CONSTANT)
    def outline(self) -> list[protocols.Word.Heading]:
        """The headings, in order. Level 0 is the top."""
        return list(self._opened().outline)

    @reads()
    def paragraphs(self, start: int = 1, count: int | None = None) -> list[str]:
        """Plain text, with list numbers. A table row is one paragraph of tab-separated cells."""
        if start < 1:
            raise ValueError("paragraphs count from 1, so start must be 1 or more")
        if count is not None and count < 0:
            raise ValueError("count must be 0 or more, or None for all the rest")
        left = self.paragraphCount - start + 1
        count = left if count is None else min(count, left)
        return list(self._document.paragraphs(start, count)) if count > 0 else []

    @property
    @traits("read", kind=messages.CONSTANT)
    def tables(self) -> list[list[list[str]]]:
        """Each table, as rows of cells. A nested table follows its parent."""
        return list(self._opened().tables)

    @property
    @traits("read", kind=messages.CONSTANT)
    def changes(self) -> list[protocols.Word.Change]:
        """Tracked changes that nobody has accepted."""
        if (changes := getattr(self._opened(), "changes", None)) is None:
            raise NotImplementedError("This reader of Word files can't list tracked changes.")
        return list(changes)

    @reads()
    def markdown(self) -> str:
        """The whole document, with headings, lists, tables, links and tracked changes."""
        return self._opened().markdown()

    def _copy_for_branch(self, branch: Branch) -> "Word":
        return Word(self._path, branch.copy(self._document))

    def _opened(self) -> protocols.Word:
        if not self._is_open:
            raise ValueError("this Word file is closed")
        return self._document


# These are for the agent tools. They are functions, so that no script can reach them.


def stretches(word: Word) -> list[Stretch]:
    """Split the document into stretches. An empty document has one, from paragraph 1 to 0."""
    if isinstance(word._document, ConfinedDocument):
        return word._document.stretches()
    levels = {heading.paragraph: heading.level for heading in word.outline}
    groups: list[list[str]] = [[]]
    size = 0
    for number, text in enumerate(word.paragraphs(), 1):
        if size and size + len(text) > STRETCH_CHARACTERS:
            groups.append([])
            size = 0
        size += len(text)
        marker = "#" * min(levels[number] + 1, 6) + " " if number in levels else ""
        groups[-1].append(marker + escaping.plain_page(text))
    found, last = [], 0
    for group in groups:
        first, last = last + 1, last + len(group)
        found.append(Stretch(first, last, "\n\n".join(group)))
    return found


def properties(word: Word) -> dict[str, str]:
    """Return Title, Author and so on. Only the built-in reader knows them."""
    return word._document.properties() if isinstance(word._document, ConfinedDocument) else {}


def hides_text(word: Word) -> bool:
    return isinstance(word._document, ConfinedDocument) and word._document.hides_text


@capability
class CheckedWordReader(BoundReader, Spender):
    """Opens Word files."""

    _GRANT, _OPTION, _PARSER = "wordReader", "word_reader", PARSER

    @reads("src")
    @refusals_as_err
    def open(self, src: str) -> Result[protocols.Word]:
        """Open a docx file."""
        return Ok(Word(*self._open(src, ConfinedDocument)))
