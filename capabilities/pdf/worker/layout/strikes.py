"""Struck words: a rule runs through their middle, and begins and ends with them."""

import bisect
import collections
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence

from .model import Box, Marks, Rule, Rules, Word, by_direction

# The left edge of each character of a word, and the right edge of the last.
Edges = Callable[[Word], Sequence[float]]

_HIGHEST, _LOWEST = 0.3, 0.68  # shares of a word's box from its top; the baseline is at 0.8
_OVERHANG = 1.0  # ems: a struck space may follow the last word
_LEAST_COVER = 0.7  # of a rule that overhangs at one end, as over a struck indent
_MOST_STRIKES = 2  # through one word; more make a hatching or a gradient
_MOST_RULES = 3000
_TOUCHING = 1.0
_MIDDLE = operator.attrgetter("y")


def with_strikes(
    words: list[Word], marks: Marks, annotated: Sequence[Box], edges_of: Edges
) -> tuple[list[Word], Marks]:
    """Return the words, cut where a strike ends, and the marks without the rules that strike.

    `annotated` are the places that annotations strike out.
    """
    if not annotated and not 0 < len(marks.rules.across) <= _MOST_RULES:
        return words, marks
    level = _Level(by_direction(words)[0])
    crossing: dict[Word, list[Rule]] = collections.defaultdict(list)
    pieces_of = {}
    for rule, pieces in _joined(marks.rules.across[:_MOST_RULES]):
        crossed = level.crossed_by(rule)
        if crossed and _ends_with(rule, crossed) and not _is_of_a_frame(rule, marks.rules.down):
            pieces_of[rule] = pieces
            for word in crossed:
                crossing[word].append(rule)
    spans = {
        word: rules
        for word, rules in crossing.items()
        if len({round(2 * rule.at) for rule in rules}) <= _MOST_STRIKES
    }
    striking = {piece for rules in spans.values() for rule in rules for piece in pieces_of[rule]}
    for box in annotated:
        for word in level.between(box.top, box.bottom):
            if word.shared_width(box) > 0:
                spans.setdefault(word, []).append(Rule(box.y, box.left, box.right))
    if not spans:
        return words, marks
    cut = {word: list(_parts(word, rules, edges_of)) for word, rules in spans.items()}
    rules = Rules([r for r in marks.rules.across if r not in striking], marks.rules.down)
    return [part for word in words for part in cut.get(word, [word])], marks._replace(rules=rules)


class _Level:
    """Upright words, found by their height on the page."""

    def __init__(self, words: list[Word]) -> None:
        self._words = sorted(words, key=_MIDDLE)
        self._reach = 0.2 * max([word.size for word in words], default=0)

    def between(self, top: float, bottom: float) -> list[Word]:
        start = bisect.bisect_left(self._words, top, key=_MIDDLE)
        return self._words[start : bisect.bisect(self._words, bottom, start, key=_MIDDLE)]

    def crossed_by(self, rule: Rule) -> list[Word]:
        return [
            word
            for word in self.between(rule.at - self._reach, rule.at + self._reach)
            if min(word.right, rule.end) - max(word.left, rule.start) > 0.2 * word.size
            and _HIGHEST * word.height < rule.at - word.top < _LOWEST * word.height
            and word.style.font  # a field's value has none, and its place is only estimated
        ]


def _joined(rules: list[Rule]) -> Iterator[tuple[Rule, list[Rule]]]:
    """Yield each whole line, and the pieces in which it is drawn."""
    whole: Rule | None = None
    pieces: list[Rule] = []
    for rule in sorted(rules, key=lambda rule: (round(2 * rule.at), rule.start)):
        is_level = whole and abs(rule.at - whole.at) < 0.5
        if whole and is_level and whole.start <= rule.start < whole.end + _TOUCHING:
            whole = whole._replace(end=max(whole.end, rule.end))
            pieces.append(rule)
            continue
        if whole:
            yield whole, pieces
        whole, pieces = rule, [rule]
    if whole:
        yield whole, pieces


def _ends_with(rule: Rule, words: list[Word]) -> bool:
    """Return whether the rule ends where the words do. A table's or a chart's line runs on."""
    if not any(letter.isalnum() for word in words for letter in word.text):
        return False  # TeX builds arrows and roots from signs and rules
    reach = _OVERHANG * max(word.size for word in words)
    left, right = min(word.left for word in words), max(word.right for word in words)
    is_flush = left - rule.start < reach, rule.end - right < reach
    cover = sum(word.width for word in words) / (rule.end - rule.start)
    is_whole = rule.start < left + reach / 5 and rule.end > right - reach / 5
    return any(is_flush) if cover > _LEAST_COVER else all(is_flush) and (is_whole or cover > 0.5)


def _is_of_a_frame(rule: Rule, down: list[Rule]) -> bool:
    return any(
        min(abs(side.at - rule.start), abs(side.at - rule.end)) < _TOUCHING / 2
        and side.start - _TOUCHING < rule.at < side.end + _TOUCHING
        for side in down[:_MOST_RULES]
    )


def _is_part_of_a_sign(rule: Rule, text: str, edges: Sequence[float]) -> bool:
    """Return whether a rule is the bar of TeX's €, or the line beneath a raised ordinal."""
    spans = enumerate(itertools.pairwise(edges))
    met = [(n, a, b) for n, (a, b) in spans if rule.start < (a + b) / 2 < rule.end]
    if "^" in text and met and met[0][0] >= text.index("^"):
        return True
    return len(met) == 1 and met[0][2] - rule.end > 0.15 * (met[0][2] - met[0][1])


def _parts(word: Word, rules: list[Rule], edges_of: Edges) -> Iterator[Word]:
    slack = 0.15 * word.size
    if any(rule.start < word.left + slack and rule.end > word.right - slack for rule in rules):
        word.style = word.style.but(is_struck=True)
        yield word
        return
    edges = edges_of(word)
    rules = [rule for rule in rules if not _is_part_of_a_sign(rule, word.text, edges)]
    middles = [(left + right) / 2 for left, right in itertools.pairwise(edges)]
    are_struck = [any(rule.start < x < rule.end for rule in rules) for x in middles]
    start = 0
    for is_struck, run in itertools.groupby(are_struck):
        end = start + len(list(run))
        style = word.style.but(is_struck=is_struck, is_glued=start > 0)
        box = (edges[start], word.top, edges[end], word.bottom)
        yield Word(word.text[start:end], box, style, word.order + start / len(middles))
        start = end
