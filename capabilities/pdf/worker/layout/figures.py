"""Figures: images, and shapes that lie together and make a chart or a diagram.

Shapes that touch are gathered into clusters. A cluster is a figure if it has an image, curves or
bars and little text, or if a caption says so. The text in and around it becomes its labels.
"""

from collections.abc import Sequence

from .artwork import Cluster, has_art, into_clusters, is_a_drawing, is_large
from .captions import whole_caption
from .model import (
    Box,
    Kind,
    Line,
    Shape,
    Table,
    Word,
    around,
    into_lines,
    is_value,
    without,
    words_of,
)
from .paragraphs import Paragraph, Prose
from .phrases import as_phrases
from .surroundings import DENSE, FEW_ROWS, SPARSE, Surroundings

_MOST_FIGURES = 100
_MARGIN = 0.12  # of the page's height
_CAPTION_REACH, _LABEL_REACH, _PANEL_REACH = 9.0, 1.6, 5.0  # ems
_FARTHEST_CAPTION = 16.0  # ems, from a figure whose file has a wide, blank edge
_LABEL_ROUNDS = 3  # ticks, the axis's name, a legend


class Figure(Box):
    __slots__ = ("caption", "is_drawn", "labels", "start", "takes_labels", "words")

    def __init__(self, box: Box, *, is_drawn: bool, takes_labels: bool) -> None:
        self._surround([box])
        self.is_drawn, self.takes_labels = is_drawn, takes_labels
        self.start: Line | None = None  # the first phrase of its caption
        self.caption: Paragraph | None = None
        self.labels: list[Line] = []
        self.words: list[Word] = []  # of its caption and its labels

    @property
    def caption_text(self) -> str:
        return self.caption.text if self.caption else ""

    def is_in_margin_of(self, page: Box) -> bool:
        """Return whether it is a logo or the like, in the running head or foot."""
        margin = _MARGIN * page.height
        return not self.words and (
            self.bottom < page.top + margin or self.top > page.bottom - margin
        )

    def add(self, boxes: Sequence[Box]) -> None:
        self._surround([self, *boxes])


def find_figures(
    shapes: Sequence[Shape], words: list[Word], tables: list[Table], page: Box, prose: Prose
) -> list[Figure]:
    is_painted = any(shape.kind is not Kind.LINES for shape in shapes)
    if not is_painted and (len(shapes) < 2 and not any(map(is_large, shapes))):
        return []
    text = Surroundings(words, tables)
    if not is_painted and not text.captions:
        return []
    parts = [s for s in shapes if s.kind is not Kind.GROUP and not text.stands_on(s, page)]
    pieces = into_clusters(parts, text)
    clusters = [cluster for cluster in pieces if is_large(cluster)]
    plain = [cluster for cluster in clusters if not has_art(cluster)]
    named = _captioned(clusters, text.captions, plain, text, _CAPTION_REACH)
    figures = []
    for cluster in clusters:
        figures += _as_figures(cluster, named.get(cluster), text, page)
    figures = [f for f in figures if f.start or not _is_a_border(f, page)][:_MOST_FIGURES]
    groups = [shape for shape in shapes if shape.kind is Kind.GROUP][:_MOST_FIGURES]
    for figure in figures:
        _fill_group(figure, groups, text)
        _reach_labels(figure, text)
    pieces = [c for c in pieces if min(c.width, c.height) > text.size and not text.has_table(c)]
    pieces = [piece for piece in pieces if not _is_a_border(piece, page)]
    figures = _with_panels_joined(figures, pieces, text)
    if spare := [start for start in text.captions if all(f.start is not start for f in figures)]:
        unnamed = [figure for figure in figures if not figure.start]
        named = _captioned(unnamed, spare, [], text, _FARTHEST_CAPTION)
        for figure in unnamed:
            figure.start = named.get(figure)
            figure.takes_labels |= bool(figure.start) and text.is_sparse(figure)
        figures = _with_panels_joined(figures, pieces, text)
    _share_out(text, figures, prose)
    return figures


def _share_out(text: Surroundings, figures: list[Figure], prose: Prose) -> None:
    """Give each figure its caption and its labels, and no word to two of them."""
    phrases, turned = text.phrases, text.turned
    for figure in figures:
        if figure.start in phrases and figure.start:
            free = [p for p in phrases if not any(table.holds(p) for table in text.tables)]
            figure.caption = whole_caption(figure.start, figure, free, prose)
            figure.words = words_of(figure.caption.lines)
            taken = set(figure.words)
            phrases = [phrase for phrase in phrases if taken.isdisjoint(phrase.words)]
    for figure in figures:
        if figure.takes_labels:
            own = [p for p in phrases if figure.shared_area(p) >= 0.7 * p.area and figure.holds(p)]
            aslant = list(filter(figure.holds, turned))
            figure.words += words_of(own) + aslant
            figure.labels = _in_order(own) + as_phrases(aslant)
            gone = set(own)
            phrases, turned = [p for p in phrases if p not in gone], without(turned, aslant)


def _in_order(labels: list[Line]) -> list[Line]:
    """Order a chart's numbers by rows, and a diagram's words in the order of drawing."""
    if 3 * sum(is_value(label.text()) for label in labels) > len(labels):
        return into_lines(words_of(labels))
    return sorted(labels, key=lambda label: label.words[0].order)


def _is_a_border(figure: Box, page: Box) -> bool:
    """Return whether it is a band of ornament along an edge of the page."""
    is_across = figure.width > max(0.9 * page.width, 6 * figure.height)
    return is_across or figure.height > max(0.9 * page.height, 6 * figure.width)


def _captioned(
    clusters: Sequence[Box],
    captions: list[Line],
    plain: Sequence[Box],
    text: Surroundings,
    reach: float,
) -> dict[Box, Line]:
    """Pair each caption with the nearest cluster. The `plain` ones are only rules and shades."""
    pairs = []
    for caption in captions:
        for cluster in clusters:
            if cluster.shared_width(caption) > min(cluster.width, caption.width) / 3:
                top, bottom = min(caption.bottom, cluster.bottom), max(caption.top, cluster.top)
                # A caption above may have many lines, and so seem farther than it is.
                distance = max(bottom - top, 0) + (caption.y < cluster.y) * 1.5 * text.size
            elif cluster.shared_height(caption) > -reach * text.size:
                distance = 3 * text.size - min(cluster.shared_height(caption), 0)
                distance -= cluster.shared_width(caption) / (4 if caption.y > cluster.bottom else 1)
            else:
                continue
            distance += 2 * text.size * (cluster in plain)
            if distance < reach * text.size:
                pairs.append((distance, cluster, caption))
    named: dict[Box, Line] = {}
    for _, cluster, caption in sorted(pairs, key=lambda pair: pair[0]):
        if cluster not in named and caption not in named.values():
            is_beneath = caption.y > cluster.bottom
            between = Box(cluster.left, cluster.bottom, cluster.right, caption.top)
            if not (is_beneath and sum(map(between.holds, text.prose)) > 3):
                named[cluster] = caption
    return named


def _as_figures(
    cluster: Cluster, caption: Line | None, text: Surroundings, page: Box
) -> list[Figure]:
    images = [shape for shape in cluster.shapes if shape.kind is Kind.IMAGE]
    density, has_table = text.density(cluster), text.has_table(cluster)
    is_drawing = is_a_drawing(cluster, density)
    if not caption and text.has_a_title_on(cluster, page):
        is_figure = False
    elif has_table:
        is_chart = is_drawing or bool(caption and has_art(cluster))
        is_long = any(cluster.holds(t) and len(t.rows) > FEW_ROWS for t in text.tables)
        is_figure = is_chart and density < (SPARSE / 2 if is_long else SPARSE)
    elif caption and not has_art(cluster):  # an exhibit may as well be a table
        is_figure = density < DENSE and not caption.text().lower().startswith("exhibit")
    else:
        is_pictured = sum(image.area for image in images) > cluster.area / 2
        is_figure = bool(caption) or (density < DENSE and (is_drawing or is_pictured))
    if not is_figure:
        pictures = [c for c in into_clusters(images, text) if is_large(c) and text.is_sparse(c)]
        pictures = [picture for picture in pictures if not text.has_a_title_on(picture, page)]
        return [Figure(picture, is_drawn=False, takes_labels=False) for picture in pictures]
    is_drawn = len(images) < len(cluster.shapes)
    # Text on a picture that has no caption is the page's own, such as the title on a cover.
    has_labels = density < DENSE and (bool(caption) or is_drawing)
    figure = Figure(cluster, is_drawn=is_drawn, takes_labels=has_labels)
    figure.start = caption
    return [figure]


def _fill_group(figure: Figure, groups: list[Shape], text: Surroundings) -> None:
    """Widen a figure to the drawing that it was placed with, which has all its labels."""
    for group in groups if figure.takes_labels else ():
        is_within = group.shared_area(figure) > 0.9 * figure.area > 0.1 * group.area
        if is_within and not text.parts(group, [figure]):
            figure.add([group])


def _reach_labels(figure: Figure, text: Surroundings) -> None:
    if not (figure.is_drawn and figure.takes_labels):
        return
    for _ in range(_LABEL_ROUNDS):
        near: list[Box] = [
            phrase
            for phrase in text.phrases
            if figure.is_near(phrase, _LABEL_REACH * max(phrase.size, 0.7 * text.size))
            and figure.shared_area(phrase) < 0.99 * phrase.area
            and text.may_label(phrase)
        ]
        near += [word for word in text.turned if figure.is_near(word, _LABEL_REACH * text.size)]
        if not near or text.parts(around([figure, *near]), [figure]):
            return
        figure.add(near)


def _with_panels_joined(
    figures: list[Figure], clusters: list[Cluster], text: Surroundings
) -> list[Figure]:
    """Join figures that overlap, and add to one with a caption the parts that have none."""
    left = sorted(figures, key=lambda figure: figure.start is None)
    whole = []
    while left:
        figure = left.pop(0)
        reach = text.size * (_PANEL_REACH if figure.start else figure.takes_labels * _LABEL_REACH)
        pieces = [c for c in clusters if reach and not any(f.holds(c) for f in figures)]
        spare: list[Box] = [*(other for other in left if other.start is None), *pieces]
        while part := next((p for p in spare if _is_part(p, figure, reach, left, text)), None):
            spare.remove(part)
            figure.add([part])
            if isinstance(part, Figure):
                left.remove(part)
                figure.takes_labels |= part.takes_labels
        whole.append(figure)
    return whole


def _is_part(
    part: Box, figure: Figure, reach: float, others: list[Figure], text: Surroundings
) -> bool:
    if not figure.is_near(part, reach):
        return False
    both = around([figure, part])
    if any(other.start and both.shared_area(other) > 0.2 * other.area for other in others):
        return False
    return not text.parts(both, [figure, part])
