"""Figures: images, and shapes that lie together and make a chart or a diagram.

Shapes that touch are gathered into clusters. A cluster is a figure if it has an image, curves or
bars and little text, or if a caption says so. The text in and around it becomes its labels.
"""

import collections
from collections.abc import Iterable, Sequence

from .captions import CAPTION, FIGURE_CAPTION, whole_caption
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
    usual_size,
    without,
)
from .paragraphs import Paragraph, Prose
from .phrases import as_phrases, count_words, into_phrases

_TOUCHING = 4.0  # points
_LEAST_SIDE, _LEAST_AREA = 18.0, 1500.0  # less is an icon, a bullet or a rule
_LEAST_CURVE = 20.0
_MOST_CLUSTERS, _MOST_CAPTIONS, _MOST_FIGURES = 300, 30, 100
_FULL_PAGE = 0.8
_MARGIN = 0.12  # of the page's height
_SPARSE, _DENSE = 0.12, 0.25  # the share of a cluster that its words cover
_FEW_ROWS = 4
_TITLE_SIZE = 14.0  # points
_PROSE = 7  # words in a phrase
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
        """Whether it is a logo or the like, in the running head or foot."""
        margin = _MARGIN * page.height
        return not self.words and (
            self.bottom < page.top + margin or self.top > page.bottom - margin
        )

    def add(self, boxes: Sequence[Box]) -> None:
        self._surround([self, *boxes])


class _Cluster(Box):
    __slots__ = ("shapes",)

    def __init__(self, shapes: list[Shape], boxes: Sequence[Box]) -> None:
        self._surround(boxes)
        self.shapes = shapes


def find_figures(
    shapes: Sequence[Shape], words: list[Word], tables: list[Table], page: Box, prose: Prose
) -> list[Figure]:
    has_art = any(shape.kind is not Kind.LINES for shape in shapes)
    if not has_art and (len(shapes) < 2 and not any(map(_is_large, shapes))):
        return []
    text = _Text(words, tables)
    if not has_art and not text.captions:
        return []
    parts = [s for s in shapes if s.kind is not Kind.GROUP and not text.stands_on(s, page)]
    pieces = _clusters(parts, text)
    clusters = [cluster for cluster in pieces if _is_large(cluster)]
    plain = [cluster for cluster in clusters if not _has_art(cluster)]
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


def _share_out(text: "_Text", figures: list[Figure], prose: Prose) -> None:
    """Give each figure its caption and its labels, and no word to two of them."""
    phrases, turned = text.phrases, text.turned
    for figure in figures:
        if figure.start in phrases and figure.start:
            free = [p for p in phrases if not any(table.holds(p) for table in text.tables)]
            figure.caption = whole_caption(figure.start, figure, free, prose)
            figure.words = [word for line in figure.caption.lines for word in line.words]
            taken = set(figure.words)
            phrases = [phrase for phrase in phrases if taken.isdisjoint(phrase.words)]
    for figure in figures:
        if figure.takes_labels:
            own = [p for p in phrases if figure.shared_area(p) >= 0.7 * p.area and figure.holds(p)]
            aslant = list(filter(figure.holds, turned))
            figure.words += [word for phrase in own for word in phrase.words] + aslant
            figure.labels = _in_order(own) + as_phrases(aslant)
            gone = set(own)
            phrases, turned = [p for p in phrases if p not in gone], without(turned, aslant)


def _in_order(labels: list[Line]) -> list[Line]:
    """A chart's numbers by rows, as they stand. A diagram's words as they are drawn, box by box."""
    if 3 * sum(is_value(label.text()) for label in labels) > len(labels):
        return into_lines(word for label in labels for word in label.words)
    return sorted(labels, key=lambda label: label.words[0].order)


class _Text:
    """The page's text, as far as it tells where figures begin and end."""

    def __init__(self, words: list[Word], tables: list[Table]) -> None:
        self.words = words
        self.size = usual_size(words) if words else 10.0
        self.phrases = into_phrases(word for word in words if word.style.turn == 0)
        self.turned = [word for word in words if word.style.turn != 0]
        self.prose = [phrase for phrase in self.phrases if count_words(phrase.words) >= _PROSE]
        starts = [p for p in self.phrases if CAPTION.match(p.text())][:_MOST_CAPTIONS]
        self._starts = [phrase for phrase in starts if not self._continues(phrase)]
        self.captions = [phrase for phrase in self._starts if FIGURE_CAPTION.match(phrase.text())]
        self.tables = [table for table in tables if _is_filled(table)]
        fonts = collections.Counter(phrase.words[0].style.font for phrase in self.prose)
        self._font = fonts.most_common(1)[0][0] if fonts else None

    def _continues(self, phrase: Line) -> bool:
        """Whether the phrase is a line within a paragraph."""
        return any(
            abs(phrase.top - line.bottom) < 0.45 * line.size
            and phrase.size == line.size
            and phrase.shared_width(line) > 0
            and line.words[-1].style.font == phrase.words[0].style.font
            and not line.words[-1].text.endswith(".")
            for line in self.prose
        )

    def stands_on(self, shape: Shape, page: Box) -> bool:
        """Whether the shape is a ground or a frame for text, such as a scan behind its OCR."""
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
        return self.density(box) < _SPARSE

    def has_a_title_on(self, box: Box, page: Box) -> bool:
        """Whether the box is the ornament of a cover or a slide, or a banner for a heading."""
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
        """Whether the box has prose or a caption in it, outside the boxes that are known."""
        known = list(known)
        barriers = [*(line for line in self.prose if line.size > 0.85 * self.size), *self._starts]
        return any(
            box.shared_area(line) > 0.3 * line.area and not any(k.holds(line) for k in known)
            for line in [*barriers, *self.tables]
        )

    def may_label(self, phrase: Line) -> bool:
        """Whether a phrase next to a drawing is likelier its label than the page's own text."""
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
    """The box without its top and bottom, where a scan may have a typed head or foot."""
    return Box(box.left, box.top + 0.1 * box.height, box.right, box.bottom - 0.1 * box.height)


def _is_large(box: Box) -> bool:
    return min(box.width, box.height) >= _LEAST_SIDE and box.area >= _LEAST_AREA


def _is_a_border(figure: Box, page: Box) -> bool:
    """Whether it is a band of ornament along an edge of the page."""
    is_across = figure.width > max(0.9 * page.width, 6 * figure.height)
    return is_across or figure.height > max(0.9 * page.height, 6 * figure.width)


def _is_filled(table: Table) -> bool:
    """Whether a table has text in most cells. A chart's grid lines make one that hasn't."""
    cells = [cell for row in table.rows for cell in row]
    labelled = [row for row in table.rows if row[0] and any(row[1:])]
    return sum(map(bool, cells)) >= max(0.5 * len(cells), 4) or len(labelled) > _FEW_ROWS


def _clusters(shapes: list[Shape], text: _Text) -> list[_Cluster]:
    clusters: list[_Cluster] = []
    for shape in sorted(shapes, key=lambda shape: -shape.width - shape.height):
        last = clusters[-1] if clusters else None
        if last and _encloses(last, shape):
            last.shapes.append(shape)
            continue
        grown = _Cluster([shape], [shape])
        while near := next((c for c in reversed(clusters) if _joins(c, grown, text)), None):
            clusters.remove(near)
            fewer, more = sorted((grown.shapes, near.shapes), key=len)
            more += fewer
            grown = _Cluster(more, [grown, near])
        clusters.append(grown)
        if len(clusters) > _MOST_CLUSTERS:
            break  # what is left is smaller than any of these
    return clusters


def _encloses(box: Box, other: Box) -> bool:
    is_between = box.left <= other.left and other.right <= box.right
    return is_between and box.top <= other.top and other.bottom <= box.bottom


def _joins(one: Box, other: Box, text: _Text) -> bool:
    """Two figures may touch across a gutter, and a box around both would have a column in it."""
    if not one.is_near(other, _TOUCHING):
        return False
    if (
        not (_is_large(one) and _is_large(other))
        or one.shared_area(other) > min(one.area, other.area) / 2
    ):
        return True
    return not text.parts(around([one, other]), [one, other])


def _captioned(
    clusters: Sequence[Box], captions: list[Line], plain: Sequence[Box], text: _Text, reach: float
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


def _as_figures(cluster: _Cluster, caption: Line | None, text: _Text, page: Box) -> list[Figure]:
    images = [shape for shape in cluster.shapes if shape.kind is Kind.IMAGE]
    density, has_table = text.density(cluster), text.has_table(cluster)
    is_drawing = _is_a_drawing(cluster, density)
    if not caption and text.has_a_title_on(cluster, page):
        is_figure = False
    elif has_table:
        is_chart = is_drawing or bool(caption and _has_art(cluster))
        is_long = any(cluster.holds(t) and len(t.rows) > _FEW_ROWS for t in text.tables)
        is_figure = is_chart and density < (_SPARSE / 2 if is_long else _SPARSE)
    elif caption and not _has_art(cluster):  # an exhibit may as well be a table
        is_figure = density < _DENSE and not caption.text().lower().startswith("exhibit")
    else:
        is_pictured = sum(image.area for image in images) > cluster.area / 2
        is_figure = bool(caption) or (density < _DENSE and (is_drawing or is_pictured))
    if not is_figure:
        pictures = [c for c in _clusters(images, text) if _is_large(c) and text.is_sparse(c)]
        pictures = [picture for picture in pictures if not text.has_a_title_on(picture, page)]
        return [Figure(picture, is_drawn=False, takes_labels=False) for picture in pictures]
    is_drawn = len(images) < len(cluster.shapes)
    # Text on a picture that has no caption is the page's own, such as the title on a cover.
    has_labels = density < _DENSE and (bool(caption) or is_drawing)
    figure = Figure(cluster, is_drawn=is_drawn, takes_labels=has_labels)
    figure.start = caption
    return [figure]


def _has_art(cluster: _Cluster) -> bool:
    return any(shape.kind in (Kind.IMAGE, Kind.CURVE) for shape in cluster.shapes) or _has_bars(
        cluster
    )


def _is_a_drawing(cluster: _Cluster, density: float) -> bool:
    curves = [shape for shape in cluster.shapes if shape.kind is Kind.CURVE]
    large = [curve for curve in curves if max(curve.width, curve.height) > _LEAST_CURVE]
    if large and around(large).area > cluster.area / 8:
        return len(cluster.shapes) > 1 or not density
    # Points of a plot, or the heads of arrows.
    is_strewn = len(curves) > 1 and around(curves).area > cluster.area / 8
    return (is_strewn and density < _SPARSE) or (density < _SPARSE and _has_bars(cluster))


def _has_bars(cluster: _Cluster) -> bool:
    """Whether rectangles as thick as each other rise apart from one line, to several lengths."""
    lengths: dict[tuple[str, int, int], dict[int, int]] = collections.defaultdict(dict)
    for bar in cluster.shapes:
        if bar.kind is Kind.FILL:
            lengths["up", round(bar.bottom), round(bar.width)][round(bar.x)] = round(bar.height)
            lengths["out", round(bar.left), round(bar.height)][round(bar.y)] = round(bar.width)
    return any(len(set(bars.values())) >= 3 for bars in lengths.values())


def _fill_group(figure: Figure, groups: list[Shape], text: _Text) -> None:
    """Widen a figure to the drawing that it was placed with, which has all its labels."""
    for group in groups if figure.takes_labels else ():
        is_within = group.shared_area(figure) > 0.9 * figure.area > 0.1 * group.area
        if is_within and not text.parts(group, [figure]):
            figure.add([group])


def _reach_labels(figure: Figure, text: _Text) -> None:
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
    figures: list[Figure], clusters: list[_Cluster], text: _Text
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


def _is_part(part: Box, figure: Figure, reach: float, others: list[Figure], text: _Text) -> bool:
    if not figure.is_near(part, reach):
        return False
    both = around([figure, part])
    if any(other.start and both.shared_area(other) > 0.2 * other.area for other in others):
        return False
    return not text.parts(both, [figure, part])
