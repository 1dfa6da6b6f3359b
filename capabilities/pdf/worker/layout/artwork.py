"""Shapes that touch make a cluster, and curves or bars make a cluster a drawing."""

import collections
from collections.abc import Sequence

from .model import Box, Kind, Shape, around
from .surroundings import SPARSE, Surroundings

_TOUCHING = 4.0  # points
_LEAST_SIDE, _LEAST_AREA = 18.0, 1500.0  # less is an icon, a bullet or a rule
_LEAST_CURVE = 20.0
_MOST_CLUSTERS = 300


class Cluster(Box):
    __slots__ = ("shapes",)

    def __init__(self, shapes: list[Shape], boxes: Sequence[Box]) -> None:
        self._surround(boxes)
        self.shapes = shapes


def into_clusters(shapes: list[Shape], text: Surroundings) -> list[Cluster]:
    clusters: list[Cluster] = []
    for shape in sorted(shapes, key=lambda shape: -shape.width - shape.height):
        last = clusters[-1] if clusters else None
        if last and _encloses(last, shape):
            last.shapes.append(shape)
            continue
        grown = Cluster([shape], [shape])
        while near := next((c for c in reversed(clusters) if _joins(c, grown, text)), None):
            clusters.remove(near)
            fewer, more = sorted((grown.shapes, near.shapes), key=len)
            more += fewer
            grown = Cluster(more, [grown, near])
        clusters.append(grown)
        if len(clusters) > _MOST_CLUSTERS:
            break  # what is left is smaller than any of these
    return clusters


def is_large(box: Box) -> bool:
    return min(box.width, box.height) >= _LEAST_SIDE and box.area >= _LEAST_AREA


def _encloses(box: Box, other: Box) -> bool:
    is_between = box.left <= other.left and other.right <= box.right
    return is_between and box.top <= other.top and other.bottom <= box.bottom


def _joins(one: Box, other: Box, text: Surroundings) -> bool:
    """Return whether two clusters touch, and a box around both would take in no other text."""
    if not one.is_near(other, _TOUCHING):
        return False
    if (
        not (is_large(one) and is_large(other))
        or one.shared_area(other) > min(one.area, other.area) / 2
    ):
        return True
    return not text.parts(around([one, other]), [one, other])


def has_art(cluster: Cluster) -> bool:
    return any(shape.kind in (Kind.IMAGE, Kind.CURVE) for shape in cluster.shapes) or _has_bars(
        cluster
    )


def is_a_drawing(cluster: Cluster, density: float) -> bool:
    curves = [shape for shape in cluster.shapes if shape.kind is Kind.CURVE]
    large = [curve for curve in curves if max(curve.width, curve.height) > _LEAST_CURVE]
    if large and around(large).area > cluster.area / 8:
        return len(cluster.shapes) > 1 or not density
    # Points of a plot, or the heads of arrows.
    is_strewn = len(curves) > 1 and around(curves).area > cluster.area / 8
    return (is_strewn and density < SPARSE) or (density < SPARSE and _has_bars(cluster))


def _has_bars(cluster: Cluster) -> bool:
    """Return whether equally thick rectangles rise from one line to several lengths."""
    lengths: dict[tuple[str, int, int], dict[int, int]] = collections.defaultdict(dict)
    for bar in cluster.shapes:
        if bar.kind is Kind.FILL:
            lengths["up", round(bar.bottom), round(bar.width)][round(bar.x)] = round(bar.height)
            lengths["out", round(bar.left), round(bar.height)][round(bar.y)] = round(bar.width)
    return any(len(set(bars.values())) >= 3 for bars in lengths.values())
