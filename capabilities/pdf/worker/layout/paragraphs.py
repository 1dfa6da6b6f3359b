"""From the lines of a column to paragraphs, list items and code."""

import functools
import itertools
import re
import statistics

from ...characters import IS_CJK, cleaned
from .formulas import with_strays_taken_in
from .hyphens import is_soft
from .model import STRIKE, Box, Line, Word, is_number, words_of
from .phrases import BLANK, BULLET, LEADER, MARKER, count_words, ends_in_page_number, is_index_entry

_BREAKS_TIGHT = re.compile(r"(\w[-–—]|://\S*[/_=]|://)$")
_WIDE_LEADING = 1.3  # ems of white between lines
_DISPLAY_SIZE = 14
_ENDINGS = tuple(".:;!?。：")


class Prose:
    """What a page's paragraphs have in common."""

    def __init__(self, words: list[Word], *, leans_right: bool, has_code: bool) -> None:
        self.leans_right, self.has_code = leans_right, has_code
        self._words = words

    @functools.cached_property
    def _vocabulary(self) -> set[str]:
        return {word.text.strip(".,;:()").lower() for word in self._words}

    def join(self, lines: list[Line], *, is_marked: bool = False) -> str:
        """Join lines into one text. If `is_marked`, STRIKE surrounds what is struck out."""
        text = ""
        read = Line.marked_text if is_marked and _have_strikes(lines) else Line.text
        for whole in filter(None, (read(line, self.leans_right).strip() for line in lines)):
            is_one_strike = whole[0] == STRIKE == text[-1:] and len(whole) > 1
            text, line = (text[:-1], whole[1:]) if is_one_strike else (text, whole)
            before = re.search(r"([\w-]*\w)-$", text[-80:]) if text.endswith("-") else None
            if before and line[0].islower() and is_soft(before[1], line, self._vocabulary):
                text = text[:-1] + line
            else:
                is_tight = (
                    not text
                    or (text[-1] in "-–—/_=" and _BREAKS_TIGHT.search(text[-200:]))
                    or (IS_CJK.match(text[-1]) and IS_CJK.match(line[0]))
                )
                text += line if is_tight else f" {line}"
        return text


class Paragraph(Box):
    def __init__(self, lines: list[Line], prose: Prose, *, is_code: bool, is_apart: bool) -> None:
        self.lines, self.is_code, self.is_apart = lines, is_code, is_apart
        self.text = _verbatim(lines) if is_code else prose.join(lines)
        is_struck = _have_strikes(lines)
        self.marked = prose.join(lines, is_marked=True) if is_struck else self.text
        self._surround(lines)
        self.size = max(line.size for line in lines)
        self.is_bold = all(line.is_bold for line in lines)
        self.is_bulleted = bool(BULLET.match(self.text)) or _has_letter_for_bullet(lines[0])
        self.indent = -lines[0].right if prose.leans_right else lines[0].left
        self.level = 0  # of a heading
        self.is_aside = False  # a running head or the like

    @property
    def may_be_running_head(self) -> bool:
        """Whether this could be a running head, and is not the end of the previous page's text."""
        is_text = (self.text[:1].islower() and " " in self.text) or re.search(
            r"\w{4}[.:]$", self.text
        )
        return len(self.lines) == 1 and not (is_text or self.is_bulleted or self.is_code)

    def runs_into(self, other: "Paragraph") -> bool:
        """Return whether `other`, in the next column or past a figure, continues this one."""
        last, first = self.lines[-1], other.lines[0]
        if self.is_code or other.is_code:
            return False
        is_alike = abs(last.size - first.size) < 0.3 and self.is_bold == other.is_bold
        goes_on = other.text[:1].islower()
        widest = max(line.width for line in self.lines + other.lines)
        is_full = last.width > (0.6 if goes_on else 0.8) * widest
        is_open = goes_on or (len(self.lines) > 1 and not self.text.endswith(_ENDINGS))
        is_item = other.is_bulleted or MARKER.fullmatch(other.text.partition(" ")[0])
        is_prose = count_words(last.words) >= 3 - goes_on and len(self.lines + other.lines) > 2
        return is_alike and is_full and is_open and is_prose and not is_item


def into_paragraphs(lines: list[Line], prose: Prose, least_width: float = 0) -> list[Paragraph]:
    if not lines:
        return []
    lines = [part for line in with_strays_taken_in(lines) for part in _title_apart(line)]
    gaps = [b.top - a.bottom for a, b in itertools.pairwise(lines)]
    usual = [
        gap / line.size
        for gap, line in zip(gaps, lines[1:], strict=True)
        if -0.25 < gap / line.size < _WIDE_LEADING and not (prose.has_code and line.is_typed)
    ]
    leading = statistics.quantiles(usual, n=4)[0] if len(usual) > 2 else min([0.5, *usual])
    wide = [
        gap / line.size
        for gap, (last, line) in zip(gaps, itertools.pairwise(lines), strict=True)
        if _WIDE_LEADING < gap / line.size < 3 and _goes_on(last, line)
    ]
    if len(wide) > max(len(usual), 1):  # the lines of a manuscript or a transcript
        leading = statistics.median(wide)
    column = _Column(lines, prose, leading, least_width)
    groups = [[lines[0]]]
    for gap, line, after in zip(gaps, lines[1:], [*lines[2:], None], strict=False):
        if column.starts_anew(groups[-1], line, gap, after):
            groups.append([])
        groups[-1].append(line)
    tops = [group[0].top for group in groups]
    bottoms = [group[-1].bottom for group in groups]
    return [
        Paragraph(
            group, prose, is_code=column.is_code(group), is_apart=top - above > 0.5 * group[0].size
        )
        for group, top, above in zip(groups, tops, [-1e9, *bottoms], strict=False)
    ]


def _title_apart(line: Line) -> list[Line]:
    """Split a line in two if a title is level with far smaller text, as in a masthead."""
    first, last = line.words[0], line.words[-1]
    if first.size > 1.5 * last.size or last.size > 1.5 * first.size:
        for at, (a, b) in enumerate(itertools.pairwise(line.words), 1):
            parts = line.words[:at], line.words[at:]
            if b.left - a.right > 3 * max(a.size, b.size) and all(map(count_words, parts)):
                return list(map(Line, parts))
    return [line]


class _Column:
    def __init__(self, lines: list[Line], prose: Prose, leading: float, least_width: float) -> None:
        self._prose, self._leading = prose, leading
        self._is_an_index = sum(map(is_index_entry, lines)) > max(len(lines) / 2, 2)
        typed = [line for line in lines if line.is_typed] if prose.has_code else []
        # Markdown can't mark a strike within a block of code, and the strike matters more.
        self._code = {line for line in typed if not _have_strikes([line])}
        self._start = min(map(self._start_of, lines))
        self._end = max(map(self._end_of, lines))
        if max(line.size for line in lines) < _DISPLAY_SIZE:
            self._end = max(self._end, self._start + least_width)

    def is_code(self, lines: list[Line]) -> bool:
        return self._code.issuperset(lines)

    def starts_anew(self, group: list[Line], line: Line, gap: float, after: Line | None) -> bool:
        last, size = group[-1], line.size
        is_spaced = gap > (self._leading + 0.28) * max(size, last.size)
        if (is_code := self.is_code([line])) and self.is_code(group):
            return gap > 2.5 * size
        is_broken = last.words[-1].text.endswith("-") and line.words[0].text[0].islower()
        is_spaced = is_spaced and not (is_broken and gap < size)
        first = line.words[-1 if self._prose.leans_right else 0]
        room = self._end - self._end_of(last)
        had_room = room > (first.size if IS_CJK.match(first.text) else first.width) + 1.5 * size
        ends = last.words[0 if self._prose.leans_right else -1].text.endswith(_ENDINGS)
        is_mid_sentence = not (had_room or ends) and _goes_on(last, line)
        widest_gap = max(self._leading + 0.7, 1.6 * (room < size / 2)) * size
        if is_mid_sentence and gap < widest_gap and not self._is_an_index:
            return False  # whatever a formula, an indent or an OCR program did to the line
        if is_spaced or _differ_in_size(last, line, had_room=had_room):
            return True
        if line.is_bold != last.is_bold and (had_room or (line.is_bold and ends)):
            return True
        if had_room and self.is_code(group) != is_code and len(line.words) > 1:
            return True
        if self._is_an_index and is_index_entry(last) and not first.text[0].isdigit():
            return True
        if BULLET.match(first.text) or BULLET.fullmatch(line.words[-1].text):
            return True
        tail = " ".join([word.text for word in last.words[-9:]])
        if LEADER.search(tail) or ends_in_page_number(last) or _ends_in_an_amount(last):
            return True
        if BLANK.search(tail) and not (first.text[0].islower() and gap < 0.5 * size):
            return True
        if (_is_tabbed(last) and _is_tabbed(line)) or self._are_entries(last, line):
            return True
        if ends and first.size < 0.85 * size:
            return True  # the next footnote
        if MARKER.fullmatch(self._opening(line)) and len(line.words) > 1:
            return had_room or ends or bool(MARKER.fullmatch(self._opening(group[0])))
        shift = self._start_of(line) - self._start_of(last)
        is_centred = abs(line.x - last.x) < 1 and abs(shift) > 1
        is_marked = bool(MARKER.match(self._opening(group[0])))
        if shift > 0.8 * size and not is_centred and not (len(group) == 1 and is_marked):
            goes_back = (
                after is not None and self._start_of(after) < self._start_of(line) - size / 2
            )
            if ends and (goes_back or len(group) > 1):
                return True
        if (
            shift > 0.8 * size
            and len(group) == 1
            and not is_centred
            and _is_a_head(last, line, after)
        ):
            return True
        if shift < -0.8 * size and len(group) > 1 and not is_centred:
            # The next entry of a list with hanging lines, or the first line beneath a picture.
            stays = after is not None and abs(self._start_of(after) - self._start_of(line)) < 1
            return ends or room > size / 2 or not stays or shift > -4 * size
        if first.text[0].islower() and not ends and not is_code:
            return False
        if not ends and last.width > 10 * size and self._is_flush(last, [*group[-2:-1], line]):
            return False  # a block that is narrower than its column
        is_short = room > 0.25 * (self._end - self._start)
        return had_room and (ends or is_short) and not (is_centred and line.is_bold)

    def _are_entries(self, last: Line, line: Line) -> bool:
        """Return whether two lines are labels or values, which fill a narrow column unwrapped."""
        if _is_a_field(last) and _is_a_field(line):
            return True
        is_brief = max(len(last.words), len(line.words)) < 4 and line.size < _DISPLAY_SIZE
        starts_anew = line.words[0].text[0].isupper() or line.words[0].text[0].isdigit()
        return is_brief and starts_anew and last.is_bold != line.is_bold

    def _opening(self, line: Line) -> str:
        return line.text(True).partition(" ")[0] if self._prose.leans_right else line.words[0].text

    def _is_flush(self, line: Line, neighbours: list[Line]) -> bool:
        slack = line.size if IS_CJK.match(line.words[-1].text[-1]) else 0.5
        return any(abs(self._end_of(line) - self._end_of(other)) < slack for other in neighbours)

    def _start_of(self, line: Line) -> float:
        return -line.right if self._prose.leans_right else line.left

    def _end_of(self, line: Line) -> float:
        return -line.left if self._prose.leans_right else line.right


def _goes_on(last: Line, line: Line) -> bool:
    """Return whether both are lines of prose, and the second begins with a word in lower case."""
    first, end = line.words[0].text, last.words[-1].text
    if not (first[0].islower() and first.rstrip(",.").isalpha()) or MARKER.fullmatch(first):
        return False
    is_alike = max(last.size, line.size) < 1.2 * min(last.size, line.size)
    is_prose = count_words(last.words) > 4 and (end[-1].isalpha() or end[-1] in ",-")
    return is_alike and is_prose and not (line.is_typed or _is_tabbed(last) or _is_tabbed(line))


def _is_a_head(last: Line, line: Line, after: Line | None) -> bool:
    """Return whether `last` has its own font, above a paragraph with an indented first line."""
    fonts = [
        {word.style.font for word in one.words if word.text[0].isalpha()} for one in (last, line)
    ]
    is_indented = after is not None and abs(after.left - last.left) < line.size / 2
    return is_indented and all(fonts) and fonts[0].isdisjoint(fonts[1])


def _differ_in_size(one: Line, other: Line, *, had_room: bool) -> bool:
    """Return whether two lines are set in two sizes. Small capitals may be most of a full line."""
    if max(one.size, other.size) <= 1.1 * min(one.size, other.size):
        return False
    if had_room:
        return True
    sizes = (
        {w.size for w in line.words if len(w.text) > 1 and w.text[0].isalpha()}
        for line in (one, other)
    )
    return max(one.size, other.size) > 1.4 * min(one.size, other.size) or not set.intersection(
        *sizes
    )


def _have_strikes(lines: list[Line]) -> bool:
    return True in [word.style.is_struck for word in words_of(lines)]


def _is_tabbed(line: Line) -> bool:
    """Return whether a line has both a wide and a narrow gap, unlike justified text."""
    return line.widest_gap > 3 * line.size and min(line.gaps) < 0.6 * line.size


def _ends_in_an_amount(line: Line) -> bool:
    """Return whether a tab leads to the line's last number, as in a row of a statement."""
    if line.widest_gap <= 2.5 * line.size:
        return False
    before, last = line.words[-2:]
    return last.left - before.right > 2.5 * line.size and is_number(last.text)


def _is_a_field(line: Line) -> bool:
    """Return whether a line is a short label with its value, such as "Due date: 3 April"."""
    *label, _ = line.words[:5]
    is_short = len(line.words) < 9 and line.words[0].text[0].isupper()
    return is_short and any(word.text.endswith(":") for word in label)


def _has_letter_for_bullet(line: Line) -> bool:
    """Return whether a line starts with an "o" in another font, Microsoft Word's second bullet."""
    words = line.words
    return words[0].text == "o" and len(words) > 1 and words[0].style.font != words[1].style.font


def _verbatim(lines: list[Line]) -> str:
    left = min(line.left for line in lines)
    typed = (word for line in lines for word in line.words if word.style.is_mono)
    # A listing may spread a word's letters over wider cells, which only a long word shows.
    longest = sorted(typed, key=lambda word: -len(word.text))
    pitch = statistics.median(w.width / len(w.text) for w in longest[: len(longest) // 3 + 1]) or 1
    rows: list[str] = []
    for before, line in zip([lines[0], *lines], lines, strict=False):
        rows += [""] * (line.top - before.bottom > line.size)
        text = ""
        for last, word in zip([None, *line.words], line.words, strict=False):
            column = min(round((word.left - left) / pitch), 200)
            gap = (word.left - last.right) / pitch if last else column + 2
            is_typed = word.style.is_mono or word.text[0] in "#/"
            if last and gap < 0.4 and word.style.is_mono and last.style.is_mono:
                text += word.text
            else:
                column = column if is_typed and gap > 1.5 else 0
                text = text.ljust(max(column, len(text) + bool(text))) + word.text
        rows.append(cleaned(text))
    return "\n".join(rows)
