"""Text flows on past footnotes, tables and figures, and from one column into the next."""

from collections.abc import Iterable

from .captions import CAPTION
from .figures import Figure
from .model import Box, Table
from .paragraphs import Paragraph, Prose

Block = Paragraph | Table | Figure

_MOST_PASSED = 30  # blocks between the two parts of a paragraph


def rejoined(
    blocks: Iterable[Paragraph | Table], figures: list[Figure], prose: Prose
) -> list[Block]:
    """Make one paragraph of its parts. What stood between them comes after it."""
    whole: list[Block] = []
    for block in blocks:
        at = _start_of(block, whole, figures) if isinstance(block, Paragraph) else None
        if at is not None and isinstance(block, Paragraph):
            start = whole[at]
            assert isinstance(start, Paragraph)
            lines = start.lines + block.lines
            whole[at] = joined = Paragraph(lines, prose, is_code=False, is_apart=start.is_apart)
            joined.indent = start.indent
        else:
            whole.append(block)
    return whole


def _start_of(rest: Paragraph, blocks: list[Block], figures: list[Figure]) -> int | None:
    """Return the index of the paragraph that `rest` goes on with."""
    is_floated = False
    for at in range(len(blocks) - 1, max(len(blocks) - _MOST_PASSED, -1), -1):
        block = blocks[at]
        if not isinstance(block, Paragraph) or CAPTION.match(block.text):
            is_floated = True
        elif block.size >= 0.92 * rest.size:
            last, first = block.lines[-1], rest.lines[0]
            if first.y < last.y - last.size / 2:
                return at if block.runs_into(rest) else None
            gap = Box(first.left, last.bottom, first.right, first.top)
            is_floated |= any(figure.shared_area(gap) > gap.area / 4 > 0 for figure in figures)
            is_parted = is_floated or first.shared_width(last) < 0 or _is_wrapped(block, rest)
            return at if is_parted and rest.text[:1].islower() and block.runs_into(rest) else None
    return None


def _is_wrapped(start: Paragraph, rest: Paragraph) -> bool:
    """Return whether the next line only differs in width, as beside a picture or a drop cap."""
    last, first = start.lines[-1], rest.lines[0]
    pitch = last.y - start.lines[-2].y if len(start.lines) > 1 else 0
    is_next = abs(first.y - last.y - pitch) < 0.1 * last.size
    return is_next and abs(first.right - last.right) + abs(first.left - last.left) > last.size


def with_figures(blocks: list[Block], figures: list[Figure]) -> list[Block]:
    """Return the blocks, with each figure next to the nearest text above or beneath it."""
    places: dict[int, list[Figure]] = {}
    for figure in figures:
        places.setdefault(_place_of(figure, blocks), []).append(figure)
    placed: list[Block] = []
    for at in range(len(blocks) + 1):
        placed += [*_by_rows(places.get(at, [])), *blocks[at : at + 1]]
    return placed


def _place_of(figure: Figure, blocks: list[Block]) -> int:
    above: tuple[int, float] | None = None  # a place among the blocks, and how far that text is
    beneath: tuple[int, float] | None = None
    for at, block in enumerate(blocks):
        lines = block.lines if isinstance(block, Paragraph) else [block]
        in_line = [line for line in lines if line.shared_width(figure) > 0]
        if higher := [line.bottom for line in in_line if line.y < figure.y]:
            above = above if beneath else (at + 1, figure.top - max(higher))
        elif in_line and not beneath:
            beneath = at + (in_line[0] is not lines[0]), in_line[0].top - figure.bottom
    if found := [place for place in (above, beneath) if place]:
        return min(found, key=lambda place: place[1])[0]
    return next((at for at, b in enumerate(blocks) if b.left > figure.left), len(blocks))


def _by_rows(figures: list[Figure]) -> list[Figure]:
    """Sort figures from the top down, and from the left where they stand side by side."""
    rows: list[list[Figure]] = []
    for figure in sorted(figures, key=lambda figure: figure.top):
        if not rows or figure.top > rows[-1][0].y:
            rows.append([])
        rows[-1].append(figure)
    return [figure for row in rows for figure in sorted(row, key=lambda figure: figure.left)]
