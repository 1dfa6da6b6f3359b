"""The pages that a call selects. Clients send a number, a string or a list, whatever the schema."""

import re
from collections.abc import Iterable, Iterator

import attrs

from ...capabilities.core.refusals import refuse
from ..runs.transcript import shortened
from .answers import HOW_TO_NAME_PAGES, fail

Pages = int | str | list[int]

MOST_PARTS = 2000
_LONGEST_TEXT = 50_000
_LARGEST = 10**12
_PART = re.compile(r"([0-9]{1,12})(?: *[-–] *([0-9]{1,12}))?")


@attrs.frozen
class Selection:
    """Pages in order, kept as ranges so that `1-999999999` costs nothing before it is checked."""

    ranges: tuple[tuple[int, int], ...]
    spelling: str = attrs.field(default="", eq=False)

    @classmethod
    def whole(cls, page_count: int) -> "Selection":
        return cls(((1, page_count),) if page_count else ())

    @classmethod
    def of(cls, pages: Iterable[int]) -> "Selection":
        return cls(_joined((page, page) for page in pages))

    def first_outside(self, page_count: int) -> int | None:
        return next((n for ends in self.ranges for n in ends if not 1 <= n <= page_count), None)

    def after(self, count: int) -> "Selection":
        """Return the selection without its first `count` pages."""
        rest = []
        for first, last in self.ranges:
            if count <= last - first:
                rest.append((first + count, last))
            count = max(count - (last - first + 1), 0)
        return Selection(tuple(rest))

    def without_repeats(self) -> "Selection":
        """Drop repeated pages. Check the selection with `first_outside` first."""
        return attrs.evolve(self, ranges=_joined(_unseen(self.ranges)))

    def __iter__(self) -> Iterator[int]:
        return (page for first, last in self.ranges for page in range(first, last + 1))

    def __contains__(self, page: object) -> bool:
        return any(page in range(first, last + 1) for first, last in self.ranges)

    def __len__(self) -> int:
        return sum(last - first + 1 for first, last in self.ranges)

    def __str__(self) -> str:
        return ",".join(f"{a}-{b}" if a != b else str(a) for a, b in self.ranges)


def parse_pages(pages: Pages | None, code: str) -> Selection | None:
    """Parse a selection, or return None if there is none. Refuse a malformed one with `code`."""
    if pages is None or (isinstance(pages, str) and not pages.strip()):
        return None
    if isinstance(pages, str):
        spelling = pages.strip()
        if spelling[0] + spelling[-1] == "[]":  # a list that a client left as text
            spelling = spelling[1:-1].replace('"', "").strip()
        parts: list[int | str] = [*spelling[: _LONGEST_TEXT + 1].split(",", MOST_PARTS)]
    else:
        parts = [pages] if isinstance(pages, int) else [*pages[: MOST_PARTS + 1]]
        parts = [_bounded(part) if isinstance(part, int) else part for part in parts]
        spelling = ",".join(map(str, parts))
    if len(parts) > MOST_PARTS or len(spelling) > _LONGEST_TEXT:
        limits = f"{MOST_PARTS} pages or ranges, in {_LONGEST_TEXT} characters"
        refuse("invalid_argument", f"A call may name {limits}.")
    ranges = [found for part in parts if (found := _range(part))]
    if not ranges or len(ranges) < len(parts):
        fail(code, f"Invalid page range: {shortened(spelling or '[]', 200)}", HOW_TO_NAME_PAGES)
    return Selection(tuple(ranges), spelling)


def _bounded(page: int) -> int:
    return max(-_LARGEST, min(page, _LARGEST))


def _range(part: int | str) -> tuple[int, int] | None:
    if isinstance(part, int):
        return part, part
    if not (found := _PART.fullmatch(part.strip())):
        return None
    first, last = int(found[1]), int(found[2] or found[1])
    return (first, last) if first <= last else None


def _unseen(ranges: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Yield the parts of each range that no earlier range covers."""
    seen: list[tuple[int, int]] = []  # sorted, with no overlaps
    for first, last in ranges:
        start, apart = first, []
        whole = first, last
        for low, high in seen:
            if high < first or last < low:
                apart.append((low, high))
                continue
            if start < low:
                yield start, low - 1
            start, whole = high + 1, (min(whole[0], low), max(whole[1], high))
        if start <= last:
            yield start, last
        seen = sorted([*apart, whole])


def _joined(ranges: Iterable[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    joined: list[tuple[int, int]] = []
    for first, last in ranges:
        if joined and joined[-1][1] + 1 == first:
            first = joined.pop()[0]
        joined.append((first, last))
    return tuple(joined)
