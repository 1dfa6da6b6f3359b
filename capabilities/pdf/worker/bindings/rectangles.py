"""Rectangles in PDF's own manner: y grows upwards."""

from collections.abc import Iterable

Rectangle = tuple[float, float, float, float]  # left, bottom, right, top


def common(a: Rectangle, b: Rectangle) -> Rectangle:
    return max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])


def around(rectangles: Iterable[Rectangle]) -> Rectangle:
    lefts, bottoms, rights, tops = zip(*rectangles, strict=True)
    return min(lefts), min(bottoms), max(rights), max(tops)


def grown(a: Rectangle, by: float) -> Rectangle:
    return a[0] - by, a[1] - by, a[2] + by, a[3] + by


def part(a: Rectangle, left: float, bottom: float, right: float, top: float) -> Rectangle:
    """Return the part of `a` between these shares of its width and height."""
    x, y, width, height = a[0], a[1], a[2] - a[0], a[3] - a[1]
    return x + left * width, y + bottom * height, x + right * width, y + top * height


def area(a: Rectangle) -> float:
    return max(a[2] - a[0], 0) * max(a[3] - a[1], 0)


def overlap(a: Rectangle, b: Rectangle) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def contains(outer: Rectangle, a: Rectangle) -> bool:
    return outer[0] <= a[0] and outer[1] <= a[1] and a[2] <= outer[2] and a[3] <= outer[3]


def has_centre_of(outer: Rectangle, a: Rectangle) -> bool:
    return outer[0] <= (a[0] + a[2]) / 2 <= outer[2] and outer[1] <= (a[1] + a[3]) / 2 <= outer[3]
