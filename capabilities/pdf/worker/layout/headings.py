"""Which paragraphs are headings, and of what level."""

import collections
import itertools
import operator
import re
from collections.abc import Callable, Iterator

from .model import Word, words_of
from .paragraphs import Paragraph
from .phrases import LEADER, ends_in_page_number

_NUMBERING = re.compile(r"(?:(?:\d{1,2}|[A-Z])((?:\.\d{1,2})*)\.?|[IVX]{1,5}\.)\s+(?=\D)")
_SECTION = re.compile(r"\d{1,2}(\.\d{1,2}){2,}\.? [A-Z][^\d.:;=]{2,60}")
_NAMED_NUMBERING = re.compile(r"(?:chapter|appendix|part|section)\s+\w{1,5}\b", re.IGNORECASE)
_CAPTION = re.compile(r"(table|figure|fig\.|exhibit|source|note)s?\b", re.IGNORECASE)
_LABELLED = re.compile(
    r"(table|figure|fig\.) [A-Z]?[-.]?\d|(source|note)s?: \S|[\[(].*[\])]$", re.I
)
_DATE = re.compile(r"(\d\d?\.? \w+|\w+ \d\d?,) (19|20)\d\d")
_LARGER = 1.12
_TITLE_LARGER = 1.7
_LARGE_ALONE = 15  # points: a title, though the page has no text to compare it with
_ENOUGH_TEXT = 300  # characters
_MUCH_TEXT = 1000
_MOST_WORDS, _MOST_LINES = 25, 4


def title_key(title: str) -> str:
    """Return a title without numbering, case and punctuation, in which outline and page differ."""
    title = title.strip()
    numbering = _NAMED_NUMBERING.match(title) or _NUMBERING.match(title)
    return "".join(filter(str.isalnum, title[numbering.end() if numbering else 0 :].casefold()))


def mark_headings(
    paragraphs: list[Paragraph],
    words: list[Word],
    tagged: dict[int, int],
    in_outline: Callable[[str], int | None],
) -> None:
    # Where a page has little but tables, their text is what a heading stands out from.
    if sum(len(p.text) for p in paragraphs if not p.is_code) >= _ENOUGH_TEXT:
        words = words_of(line for p in paragraphs if not p.is_code for line in p.lines)
    sizes: collections.Counter[float] = collections.Counter()
    for size, run in itertools.groupby(words, operator.attrgetter("size")):
        sizes[size] += len("".join([word.text for word in run]))
    bold = sum([len(word.text) for word in words if word.style.is_bold])
    if not sizes:
        return
    body = sizes.most_common(1)[0][0]
    # Footnotes may have more letters than the body.
    body = max(s for s, n in sizes.items() if s == body or (s < 1.3 * body and n > _MUCH_TEXT))
    if body >= _LARGE_ALONE:  # a cover or a slide, whose title may be most of its text
        longest = max((len(p.lines) for p in paragraphs if p.size == body), default=0)
        is_title = sum(p.size == body for p in paragraphs) <= 2 and longest <= 2
        body = min(*sizes, _LARGE_ALONE / _LARGER) if is_title and sizes[body] < 100 else body
    is_bold_rare = bold < 0.6 * sizes.total()
    seen, set_off = [], set(_in_another_font(paragraphs))
    for paragraph in filter(_is_short, paragraphs):
        is_larger = paragraph.size >= _LARGER * body
        is_bold = paragraph.is_bold and is_bold_rare and paragraph.size > 0.92 * body
        declared = tagged.get(paragraph.lines[0].words[-1].style.mark)
        if declared is None and (is_larger or is_bold or paragraph.is_apart):
            declared = in_outline(paragraph.text)
        if declared:
            paragraph.level = min(declared, 6)
        elif _may_be_one(paragraph, is_larger) and (
            is_larger or is_bold or _is_section(paragraph, body) or paragraph in set_off
        ):
            seen.append(paragraph)
    seen = _without_bylines(seen, paragraphs)
    _rank(seen, [p for p in paragraphs if p.level], body, paragraphs)


def _is_short(paragraph: Paragraph) -> bool:
    text = paragraph.text
    is_brief = len(paragraph.lines) <= _MOST_LINES and len(text.split()) <= _MOST_WORDS
    return is_brief and not paragraph.is_code and not LEADER.search(text)


def _may_be_one(paragraph: Paragraph, is_larger: bool) -> bool:
    text = paragraph.text
    letters = sum(map(str.isalpha, text))
    if paragraph.is_bulleted or letters < max(2, 0.4 * len(text)) or text[0].islower():
        return False
    if _DATE.fullmatch(text) or _LABELLED.match(text) or ends_in_page_number(paragraph.lines[-1]):
        return False
    if text.endswith((".", ":")) and len(text.split()) > 9 and not paragraph.is_bold:
        return False  # the text is larger than tables and footnotes, which may be most of the page
    is_sentence = text.endswith((".", ",", ";")) or len(text.split()) > 14 or _CAPTION.match(text)
    return is_larger or not is_sentence


def _is_section(paragraph: Paragraph, body: float) -> bool:
    """Return whether a number such as 8.6.2 marks a heading that is set as body text."""
    is_alone = paragraph.is_apart and len(paragraph.lines) == 1 and paragraph.size >= body
    return is_alone and bool(_SECTION.fullmatch(paragraph.text))


def _in_another_font(paragraphs: list[Paragraph]) -> Iterator[Paragraph]:
    """Yield the lines in a font of their own that stand closer to the text below than above."""
    for above, heading, text in zip(paragraphs, paragraphs[1:], paragraphs[2:], strict=False):
        line, first = heading.lines[0], text.lines[0]
        is_close = 0 < first.y - line.y < 1.6 * line.size and abs(line.left - text.left) < 1
        if len(heading.lines) > 1 or len(text.lines) < 2 or not (heading.is_apart and is_close):
            continue
        fonts = {word.style.font for word in line.words}
        others = {word.style.font for word in first.words + above.lines[-1].words}
        is_plain = not any(word.style.is_mono for word in line.words) and line.size >= first.size
        if is_plain and len(fonts) == 1 and fonts.isdisjoint(others) and heading.text[-1] != ":":
            yield heading


def _without_bylines(seen: list[Paragraph], paragraphs: list[Paragraph]) -> list[Paragraph]:
    """Remove from `seen` the authors, place and date beneath a title, which are large too."""
    title = max(paragraphs[:3], key=lambda paragraph: paragraph.size, default=None)
    if title is None or not (title.level or title in seen):
        return seen

    def is_byline(paragraph: Paragraph) -> bool:
        line, above = paragraph.lines[0], title.lines[0]
        is_centred = abs(line.x - above.x) < line.size / 2 < abs(line.left - above.left)
        return is_centred and not paragraph.is_bold and paragraph.size < 0.9 * title.size

    bylines = list(itertools.takewhile(is_byline, paragraphs[paragraphs.index(title) + 1 :]))
    return [paragraph for paragraph in seen if paragraph not in bylines]


def _rank(
    seen: list[Paragraph], declared: list[Paragraph], body: float, paragraphs: list[Paragraph]
) -> None:
    sizes = sorted({round(p.size) for p in seen + declared}, reverse=True)
    first = next((p for p in paragraphs[:3] if p.level or p in seen), None)
    has_title = (
        first is not None and round(first.size) == sizes[0] and _is_on_top(first, paragraphs)
    )
    # Beneath other text, a heading of modest size is a section of what an earlier page began.
    top = 1 if has_title or not sizes or sizes[0] >= _TITLE_LARGER * body else 2
    for paragraph in seen:
        peers = [p.level for p in declared if round(p.size) == round(paragraph.size)]
        numbering = _NUMBERING.match(paragraph.text)
        least = 1 + (numbering[1] or "").count(".") if numbering else 1
        if paragraph.size < _LARGER * body and paragraph is not paragraphs[0]:
            least = max(least, 2)
        by_size = peers[0] if peers else sizes.index(round(paragraph.size)) + top
        paragraph.level = min(max(by_size, least), 6)
    # The page's own title, though the outline has it beneath the document's.
    if first and has_title and first.size >= _LARGER * body:
        numbering = _NUMBERING.match(first.text)
        if not (numbering and numbering[1]) and first.level == 2:
            for paragraph in seen + declared:
                paragraph.level = max(paragraph.level - 1, 1)


def _is_on_top(heading: Paragraph, paragraphs: list[Paragraph]) -> bool:
    return all(above.may_be_running_head for above in paragraphs[: paragraphs.index(heading)])
