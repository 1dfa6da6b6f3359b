"""A page's text, as far as it tells where figures begin and end."""

import collections
from collections.abc import Iterable

from .captions import CAPTION, FIGURE_CAPTION
from .model import Box, Kind, Line, Shape, Table, Word, by_direction, is_value, usual_size
from .phrases import count_words, into_phrases

SPARSE, DENSE = 0.12, 0.25  # the share of a cluster that its words cover
FEW_ROWS = 4
_MOST_CAPTIONS = 30
_FULL_PAGE = 0.8
_TITLE_SIZE = 14.0  # points
_PROSE = 7  # words in a phrase


class Surroundings:
    def __init__(self, words: list[Word], tables: list[Table]) -> None:
        self.words = words
        self.size = usual_size(words) if words else 10.0
        level, self.turned = by_direction(words)
        self.phrases = into_phrases(level)
        self.prose = [phrase for phrase in self.phrases if count_words(phrase.words) >= _PROSE]
        starts = [p for p in self.phrases if CAPTION.match(p.text())][:_MOST_CAPTIONS]
        self._starts = [phrase for phrase in starts if not self._continues(phrase)]
        self.captions = [phrase for phrase in self._starts if FIGURE_CAPTION.match(phrase.text())]
        self.tables = [table for table in tables if _is_filled(table)]
        fonts = collections.Counter(phrase.words[0].style.font for phrase in self.prose)
        self._font = fonts.most_common(1)[0][0] if fonts else None

    def _continues(self, phrase: Line) -> bool:
        """Return whether the phrase is a line within a paragraph."""
        return any(
            abs(phrase.top - line.bottom) < 0.45 * line.size
            and phrase.size == line.size
            and phrase.shared_width(line) > 0
            and line.words[-1].style.font == phrase.words[0].style.font
            and not line.words[-1].text.endswith(".")
            for line in self.prose
        )

    def stands_on(self, shape: Shape, page: Box) -> bool:
        """Return whether a shape is a background or frame for text, as a scan is for its OCR."""
        if shape.height < self.size or shape.width < 8 * self.size:
            return False
        if shape.area > _FULL_PAGE * page.area and (self.words or shape.kind is not Kind.IMAGE):
            return shape.kind is not Kind.IMAGE or any(map(_inside(shape).holds, self.words))
        if shape.kind is not Kind.IMAGE and any(map(shape.holds, self._starts)):
            return True
        lines = [line for line in self.prose if shape.holds(line)]
        if shape.width > 0.98 * page.width and (lines or any(map(shape.holds, self._starts))):
            return True  # a background that is drawn in strips
        is_body = sum(line.size >= self.size for line in lines) > (
            1 if shape.kind is Kind.IMAGE else 3
        )
        return is_body or sum(line.area for line in lines) > 0.1 * shape.area

    def density(self, box: Box) -> float:
        return sum(word.area for word in self.words if box.holds(word)) / max(box.area, 1)

    def is_sparse(self, box: Box) -> bool:
        return self.density(box) < SPARSE

    def has_a_title_on(self, box: Box, page: Box) -> bool:
        """Return whether the box decorates a cover or a slide, or is a heading's banner."""
        phrases = list(filter(box.holds, self.phrases))
        if box.area > page.area / 2 and sum(is_value(p.text()) for p in phrases) < 0.6 * len(
            phrases
        ):
            return any(p.size >= _TITLE_SIZE and count_words(p.words) > 1 for p in phrases)
        large = [p for p in phrases if p.size > 1.1 * self.size and len(p.text()) > 3]
        return 0 < len(phrases) < 4 * len(large) and box.height < 6 * large[0].size

    def has_table(self, box: Box) -> bool:
        return any(box.shared_area(table) > 0.5 * table.area for table in self.tables)

    def parts(self, box: Box, known: Iterable[Box]) -> bool:
        """Return whether the box has prose or a caption in it, outside the boxes that are known."""
        known = list(known)
        barriers = [*(line for line in self.prose if line.size > 0.85 * self.size), *self._starts]
        return any(
            box.shared_area(line) > 0.3 * line.area and not any(k.holds(line) for k in known)
            for line in [*barriers, *self.tables]
        )

    def may_label(self, phrase: Line) -> bool:
        """Return whether a phrase next to a drawing is more likely its label than body text."""
        if phrase in self._starts or any(table.holds(phrase) for table in self.tables):
            return False
        is_own = phrase.words[0].style.font == self._font and phrase.size > 0.9 * self.size
        if all(is_value(word.text) for word in phrase.words):
            return not self._is_in_paragraph(phrase)
        is_heading = phrase.size > 0.95 * self.size and phrase.words[-1].style.is_bold
        is_short = count_words(phrase.words) < _PROSE and phrase.size < 1.15 * self.size
        return is_short and not (is_own or is_heading or self._is_in_paragraph(phrase))

    def _is_in_paragraph(self, phrase: Line) -> bool:
        return any(
            phrase.is_near(line, (1.5 if phrase.shared_height(line) > 0 else 0.6) * line.size)
            and phrase.size > 0.6 * line.size
            for line in self.prose + self._starts
        )


def _inside(box: Box) -> Box:
    """Return the box without its top and bottom, where a scan may have a typed head or foot."""
    return Box(box.left, box.top + 0.1 * box.height, box.right, box.bottom - 0.1 * box.height)


def _is_filled(table: Table) -> bool:
    """Return whether a table has text in most cells. A chart's grid lines make one that hasn't."""
    cells = [cell for row in table.rows for cell in row]
    labelled = [row for row in table.rows if row[0] and any(row[1:])]
    return sum(map(bool, cells)) >= max(0.5 * len(cells), 4) or len(labelled) > FEW_ROWS
