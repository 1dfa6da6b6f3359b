"""What stands in a page's margins: running heads and feet, page numbers, and stamps at a side.

Blocks of lines are peeled off the top and the bottom for as long as each has signs of a margin,
and none of a title, a caption, a footnote or a table's row. A page is judged alone.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

from .captions import CAPTION
from .margin_wording import (
    ADDRESS,
    FORMULA,
    IMPRINT,
    LABEL,
    NOTE,
    PAGE_NUMBER,
    SAYS_PAGE,
    SECTION,
    SENTENCE_END,
    SUMS,
    has_page_number,
    is_a_year,
)
from .model import (
    Box,
    Line,
    Rule,
    Rules,
    Word,
    around,
    by_direction,
    into_lines,
    is_value,
    upright,
    usual_size,
    without,
    words_of,
)
from .phrases import BULLET, LEADER, count_words, into_phrases

# Shares of the page's height or width.
_RIM = 0.06  # the body reaches this far only on a page that has hardly any margins
_EDGE = 0.085  # the body seldom comes so far out
_NEAR = 0.125
_DECLARED = 0.16
_DEEPEST_TEXT = 0.2
_LARGEST_FOLIO = 0.02  # the font size of a page number that is alone on its page
_FAR = 0.25  # a small page that is printed on a large sheet has its number here
_MOST_LINES, _MOST_BLOCKS = 5, 4
_SMALL, _LARGE = 0.93, 1.12  # of the size of the body
_LEAST_BODY = 9.0  # points


class Margins(NamedTuple):
    head: list[Line]
    foot: list[Line]
    sides: list[Word]  # turned

    @property
    def words(self) -> list[Word]:
        return words_of(self.head + self.foot) + self.sides


def near_an_end(words: list[Word], page: Box) -> Iterator[Word]:
    """Yield the words near the top or the bottom, which the file may mark as pagination."""
    top, bottom = page.top + _DECLARED * page.height, page.bottom - _DECLARED * page.height
    return (word for word in words if word.top < top or word.bottom > bottom)


def find_margins(
    words: list[Word], rules: Rules, page: Box, pagination: Collection[Word]
) -> Margins:
    """Find a page's margins. The file itself marks the `pagination` words as being in one."""
    level, turned = by_direction(words)
    if not level:
        return Margins([], [], [])
    body, ends = _body_size(level), []
    for is_head in (True, False):
        end = _End(page, body, rules, pagination, is_head=is_head)
        ends.append(sorted(end.peel(level), key=lambda line: line.y))
        level = without(level, words_of(ends[-1]))
    return Margins(ends[0], ends[1], list(_stamps(turned, level, page)))


@dataclasses.dataclass
class _Block:
    """Lines that stand together near the top or the bottom, the outermost first."""

    lines: list[Line]
    text: str
    depth: float  # of the innermost line, as a share of the page's height
    gap: float  # to the next line inwards, in ems
    size: float  # as a multiple of the body's font size
    is_ruled: bool  # a long rule separates the block from the body

    @property
    def is_a_number(self) -> bool:
        return bool(PAGE_NUMBER.fullmatch(self.text)) and not is_a_year(self.text)

    @functools.cached_property
    def has_number(self) -> bool:
        return any(map(has_page_number, self.lines))

    @property
    def is_imprint(self) -> bool:
        return bool(IMPRINT.search(self.text))

    @property
    def is_sentence(self) -> bool:
        return bool(SENTENCE_END.search(self.text)) and count_words(words_of(self.lines)) > 3


class _End:
    """The top or the bottom of a page. A depth is a distance from that edge."""

    def __init__(
        self,
        page: Box,
        body: float,
        rules: Rules,
        pagination: Collection[Word],
        *,
        is_head: bool,
    ) -> None:
        self._page, self._rules, self._usual = page, rules, body
        self._body = max(body, min(_LEAST_BODY, page.height / 80))  # a chart's labels are smaller
        self._pagination, self._is_head = pagination, is_head
        self._across = [(self._depth(rule.at), rule) for rule in rules.across]

    def peel(self, words: list[Word]) -> Iterator[Line]:
        page, reach = self._page, (_FAR + 0.04) * self._page.height
        if self._is_head:
            limit = page.top + reach
            lines = into_lines([word for word in words if word.top < limit])
        else:
            limit = page.bottom - reach
            lines = into_lines([word for word in words if word.top > limit])[::-1]
        outer: list[_Block] = []
        while lines and len(outer) < _MOST_BLOCKS:
            declared = self._count_declared(lines)
            count = declared or self._count_block(lines)
            if count > _MOST_LINES * (2 if declared else 1):
                return
            own, lines = lines[:count], lines[count:]
            block = self._measured(own, lines[0] if lines else None)
            is_all = len(words_of(own)) == len(words) and not (
                block.has_number and own[0].size < _LARGEST_FOLIO * page.height
            )
            # A word processor marks all that is in its header, and a title may be put there.
            is_sure = declared and (block.size < 1.3 or block.has_number or not self._is_head)
            if is_sure and self._is_a_row(block, lines):  # a table's header, repeated on this page
                return
            if not is_sure and (is_all or not self._is_margin(block, lines, outer)):
                return
            outer.append(block)
            yield from own

    def _depth(self, y: float) -> float:
        return y - self._page.top if self._is_head else self._page.bottom - y

    def _gap(self, outer: Line, inner: Line) -> float:
        return inner.top - outer.bottom if self._is_head else outer.top - inner.bottom

    def _count_declared(self, lines: list[Line]) -> int:
        def is_declared(line: Line) -> bool:
            return all(word in self._pagination for word in line.words)

        return len(list(itertools.takewhile(is_declared, lines)))

    def _count_block(self, lines: list[Line]) -> int:
        """Return how many of the first lines stand together."""
        for count, (outer, inner) in enumerate(itertools.pairwise(lines), 1):
            gap, sizes = self._gap(outer, inner), sorted((outer.size, inner.size))
            is_number = len(outer.words) < 6 and PAGE_NUMBER.fullmatch(outer.text())
            is_unlike = is_number or sizes[1] > 1.15 * sizes[0]
            if gap > (0.3 if is_unlike else 0.7) * sizes[0] or self._is_ruled_off(outer, inner):
                return count
        return len(lines)

    def _rules_between(self, outer: Line, inner: Line | None) -> list[Rule]:
        start = self._depth(outer.y) + 0.35 * outer.size
        end = self._depth(inner.y) - 0.35 * inner.size if inner else start + 3 * outer.size
        return [rule for depth, rule in self._across if start < depth < end]

    def _is_ruled_off(self, outer: Line, inner: Line | None) -> bool:
        depth = self._depth(outer.y) + 2.5 * outer.size
        near = [rule for rule in self._rules_between(outer, inner) if self._depth(rule.at) < depth]
        return any(rule.end - rule.start > self._page.width / 2 for rule in near)

    def _measured(self, lines: list[Line], inner: Line | None) -> _Block:
        last = lines[-1]
        size = max([word.size for word in words_of(lines) if len(word.text) > 4], default=last.size)
        return _Block(
            lines,
            " ".join(line.text() for line in (lines if self._is_head else lines[::-1])),
            depth=self._depth(last.y) / self._page.height,
            gap=self._gap(last, inner) / min(self._body, last.size) if inner else math.inf,
            size=size / self._body,
            is_ruled=self._is_ruled_off(last, inner),
        )

    def _is_margin(self, block: _Block, rest: list[Line], outer: list[_Block]) -> bool:
        """Return whether a block is in the margin. The `outer` blocks were peeled off before."""
        if block.depth > _FAR:
            return False
        lacks_number = not any(before.has_number for before in outer)
        if block.is_a_number:
            is_out = block.depth < _EDGE or block.gap > (0.5 if block.depth < 0.15 else 0.8)
            return is_out and block.size < 1.6 and lacks_number and len(outer) < 3
        if block.gap < (0.4 if block.is_ruled or block.size < _SMALL else 0.9):
            return False
        if block.depth > _DEEPEST_TEXT or not self._has_signs(block, rest, outer, lacks_number):
            return False
        return not (_is_text(block) or self._is_a_row(block, rest))

    def _has_signs(
        self, block: _Block, rest: list[Line], outer: list[_Block], lacks_number: bool
    ) -> bool:
        """Return whether a page number, an imprint, or the block's place and look mark a margin."""
        most_lines = 1 if outer and block.size > _SMALL else 3
        is_numbered = lacks_number and block.has_number and len(block.lines) <= most_lines
        if not self._is_head and NOTE.match(block.text):
            # A footnote's number is small or close to its text, and a page's is neither.
            is_apart = len(block.lines) == 1 and block.gap > 1 and not self._is_a_note(block, rest)
            return is_numbered and is_apart and (not block.is_sentence or block.is_imprint)
        if block.size > (1.6 if block.depth < _RIM else 1.3) or self._is_heading(block):
            return False
        if is_numbered:
            is_clear = (block.gap > 1.2 or block.is_ruled) and len(block.lines) == 1
            return block.depth < (_DEEPEST_TEXT if is_clear and not outer else _NEAR)
        if block.is_imprint and block.size < (1.3 if block.depth < _RIM else _LARGE):
            return block.depth < (0.18 if block.size < _SMALL and block.gap > 1 else _NEAR)
        # From here on only its place and its look speak for the block.
        is_outermost = all(b.is_a_number or (b.is_imprint and not b.is_ruled) for b in outer)
        is_note = self._is_a_note(block, rest) or bool(LABEL.match(block.text))
        is_brief = len(block.lines) <= 3 and not SUMS.search(block.text)
        return is_outermost and is_brief and not is_note and self._looks_so(block, rest)

    def _is_a_row(self, block: _Block, rest: list[Line]) -> bool:
        if any(SAYS_PAGE.search(line.text()) for line in block.lines):
            return False
        line = block.lines[-1]
        return self._spans_columns(line, rest) or _is_a_row(line, rest, self._rules.down)

    def _spans_columns(self, line: Line, rest: list[Line]) -> bool:
        """Return whether a line is underlined across some of the headings of a table."""
        if not (self._is_head and rest):
            return False
        near = [other for other in rest if other.top < line.bottom + 10 * line.size]
        return any(
            rule.start < line.left
            and line.right < rule.end
            and sum(rule.start < cell.x < rule.end for cell in cells) > 1
            and cells[0].right < rule.start
            for rule in self._rules_between(line, rest[0])
            for cells in (into_phrases(other.words) for other in near)
        )

    def _looks_so(self, block: _Block, rest: list[Line]) -> bool:
        line, depth, gap = block.lines[-1], block.depth, block.gap
        is_bold = all(word.style.is_bold for word in line.words)
        if FORMULA.search(block.text) and not ADDRESS.search(block.text):
            return False
        if self._is_head and " " not in block.text and ADDRESS.search(block.text):
            return depth < _EDGE
        is_centred = abs(line.x - self._page.x) < 2 * line.size and depth < _RIM
        if line.size > 1.3 * self._usual and not is_centred:
            return False
        if block.is_sentence:
            return block.size < _SMALL and depth < _RIM and gap > 2
        if block.size < _SMALL:
            is_brief = len(block.lines) == 1 and (self._is_head or gap > 1.5)
            return depth < (_NEAR if is_brief else _EDGE) and (gap > 0.9 or block.is_ruled)
        if block.size > _LARGE:
            return block.size < 1.3 and depth < _RIM and gap > 2.5 and not is_bold
        if block.text[:1].islower() and not ADDRESS.search(block.text):
            return depth < _RIM and gap > 2.5
        if len(block.lines) == 1 and rest and self._breaks_a_sentence(line, rest[0]):
            return depth < _NEAR and not is_bold
        if block.is_ruled and gap > 0.9 and len(block.lines) == 1:
            return depth < (_RIM if is_bold else _NEAR)
        if is_bold and self._is_head:
            return depth < _RIM and gap > 1.8
        is_flush = any(abs(line.left - other.left) < 2 for other in rest)
        if is_flush or len(block.lines) > 1:  # as the first line of the text would be
            return depth < (_RIM if gap < 2.5 else _EDGE) and gap > 1.5
        return depth < 0.09 and gap > 1.3

    def _breaks_a_sentence(self, line: Line, inner: Line) -> bool:
        """Return whether a short line stands where a sentence runs on, to or from another page."""
        if line.width > 0.7 * inner.width or count_words(inner.words) < 7:
            return False
        if self._is_head:
            return inner.words[0].text.isalpha() and inner.words[0].text.islower()
        return inner.words[-1].text.rstrip("-").isalpha() and inner.words[-1].text.islower()

    def _is_a_note(self, block: _Block, rest: list[Line]) -> bool:
        """Return whether the block stands beneath the short rule of the footnotes."""
        line = block.lines[-1]
        return not self._is_head and any(
            abs(rule.start - line.left) < 2 * line.size
            and 3 * line.size < rule.end - rule.start < 0.4 * self._page.width
            and line.top - rule.at < 1.5 * line.size
            for rule in self._rules_between(line, rest[0] if rest else None)
        )

    def _is_heading(self, block: _Block) -> bool:
        """Return whether the block is the heading of a section. Its number is no page's."""
        line = block.lines[0]
        is_bold = line.words[-1].style.is_bold and block.size > _SMALL and block.depth > _RIM
        is_close = line.widest_gap < 2 * line.size
        stands_out = self._is_head and (block.size > _LARGE or is_bold)
        return stands_out and is_close and bool(SECTION.match(block.text))


def _is_text(block: _Block) -> bool:
    """Return whether the block is a caption, an item of a list, or an entry of the contents."""
    phrases = into_phrases(words_of(block.lines))
    is_caption = CAPTION.match(block.text) or any(CAPTION.match(p.text()) for p in phrases)
    return bool(is_caption or BULLET.match(block.text) or LEADER.search(block.text))


def _body_size(words: list[Word]) -> float:
    """Return the font size of the body, even if the footnotes have more words."""
    usual = usual_size(words)
    larger = [word for word in words if usual < word.size < 1.4 * usual]
    return usual_size(larger) if len(larger) > len(words) / 5 else usual


def _is_a_row(line: Line, rest: list[Line], down: list[Rule]) -> bool:
    """Return whether the line has cells that stand in the columns of the lines next to it."""
    cells = into_phrases(line.words)
    if len(cells) < 2 or not rest:
        return False
    if sum(is_value(cell.text()) for cell in cells) > 2:
        return True
    walls = [rule for rule in down if cells[0].right < rule.at < cells[-1].left]
    own, next_rows = (
        {round(w.at) for w in walls if w.start < y < w.end} for y in (line.y, rest[0].y)
    )
    distance = abs(rest[0].y - line.y) / line.size
    if own & next_rows and distance < 5:
        return True
    shared = [_count_in_line(cells, into_phrases(other.words)) for other in rest[:3]]
    if distance < 3.2 and line.size > 0.8 * rest[0].size:
        return 2 * max(shared[:2]) >= len(cells) and (len(cells) > 2 or sum(shared) > 1)
    return distance < 4.5 and line.size == rest[0].size and shared.count(len(cells) - 1) > 1


def _count_in_line(cells: list[Line], others: list[Line]) -> int:
    """Count the cells after the first that line up with one short phrase of another line."""
    met = ([other for other in others if other.shared_width(cell) > 0] for cell in cells[1:])
    return sum(
        len(found) == 1 and found[0] is not others[0] and count_words(found[0].words) < 4
        for found in met
    )


def _stamps(turned: list[Word], level: list[Word], page: Box) -> Iterator[Word]:
    """Yield the turned lines that run along a side of the page, clear of its text."""
    if not turned or not level:
        return
    text = around(level)
    for turn in (1, 3):
        originals = {upright(word): word for word in turned if word.style.turn == turn}
        lines = into_lines(originals)
        for line in lines:
            words = [originals[word] for word in line.words]
            box = around(words)
            depth = min(box.x - page.left, page.right - box.x) / page.width
            is_known = IMPRINT.search(line.text()) or has_page_number(line)
            gap = -box.shared_width(text) / line.size
            is_lone = depth < _EDGE and gap > 1 and len(lines) <= _MOST_LINES  # no vertical text
            if is_lone or (is_known and depth < _NEAR and gap > 0):
                yield from words
