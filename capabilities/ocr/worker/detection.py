"""Finds the lines of text on a page.

The network gives each pixel the probability that it lies in a line's core, which is a strip along
the middle of the line. Each connected patch of likely pixels is one core, and is grown into a box.
"""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from .box import Box
from .network import Network

Core = NDArray[np.float64]  # two rows: the x and the y of each pixel

_MOST_PIXELS = 1_500_000  # time and memory grow with these; 6-point print on A4 is still found
_LONGEST_SIDE = 4000
_MOST_ENLARGEMENT = 1.5
_MARGIN = 16  # the network overlooks text that touches the edge
_STRIDE = 32  # the network takes only sides that are multiples of this
_FAINTEST_INK = 4  # shades of grey away from the paper's
_CORE_THRESHOLD = 0.3
_TEXT_THRESHOLD = 0.5  # the least mean score of a core that counts as text
_GROWTH = 1.6  # undoes the shrinking that the network was trained to do
_ELONGATED = 3  # a core this many times longer than high shows which way its text runs


class Detector:
    def __init__(self, path: str) -> None:
        self._network = Network(path)
        # The network uses statistics of the whole image, and misses a few words on an empty page.
        # So a decoy line is drawn under the page, and the output for that strip is discarded.
        self._decoy = Image.new("L", (_padded(_LONGEST_SIDE), _STRIDE))
        words = "The quick brown fox jumps over the lazy dog. " * 13
        ImageDraw.Draw(self._decoy).text((_MARGIN, 4), words, 255, font_size=16)

    def find(self, page: Image.Image, paper: int) -> tuple[list[Box], float]:
        """Return the boxes, and the angle of most text. The angles may be off by 180 degrees."""
        scale = min(
            math.sqrt(_MOST_PIXELS / (page.width * page.height)),
            _LONGEST_SIDE / max(page.size),
            _MOST_ENLARGEMENT,
        )
        width, height = (math.ceil(side * scale) for side in page.size)
        scaled = page.resize((width, height), Image.Resampling.BILINEAR)
        # Blank margins are a third or more of most pages, and the network's time goes by area.
        inked = scaled.point([abs(shade - paper) > _FAINTEST_INK for shade in range(256)]).getbbox()
        if inked is None:
            return [], 0.0
        scaled = scaled.crop(inked)
        bottom = _padded(scaled.height)
        canvas = Image.new("L", (_padded(scaled.width), bottom + self._decoy.height), paper)
        canvas.paste(scaled, (_MARGIN, _MARGIN))
        canvas.paste(0 if paper > 127 else 255, (0, bottom), self._decoy)
        origin = np.array(inked[:2])[:, None] - _MARGIN
        cores = [core + origin for core in _cores(self._network.run(canvas)[0, :bottom])]
        axes = [_axis(core) for core in cores]
        angle = _dominant_angle([(axis, core.size) for core, axis in zip(cores, axes, strict=True)])
        boxes = [
            _box(core, angle if axis is None else _nearest(axis, angle), scale)
            for core, axis in zip(cores, axes, strict=True)
        ]
        return boxes, angle


def _padded(side: int) -> int:
    return math.ceil((side + 2 * _MARGIN) / _STRIDE) * _STRIDE


def _cores(probabilities: NDArray[np.float32]) -> Iterator[Core]:
    for runs in _connected(probabilities > _CORE_THRESHOLD):
        xs = np.concatenate([np.arange(start, end) for _, start, end in runs])
        ys = np.concatenate([np.full(end - start, y) for y, start, end in runs])
        if len(xs) >= 9 and probabilities[ys, xs].mean() >= _TEXT_THRESHOLD:
            yield np.stack([xs, ys]) + 0.5


def _connected(mask: NDArray[np.bool_]) -> list[list[list[int]]]:
    """Return the mask's connected components, each as horizontal runs of [y, start, end]."""
    ys, xs = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    runs = np.stack([ys[::2], xs[::2], xs[1::2]], axis=1).tolist()
    parents = list(range(len(runs)))

    def root(run: int) -> int:
        while parents[run] != run:
            parents[run] = parents[parents[run]]
            run = parents[run]
        return run

    first = 0  # the earliest run that this one or a later one could touch
    for number, (y, start, end) in enumerate(runs):
        while (runs[first][0], runs[first][2]) <= (y - 1, start):
            first += 1
        above = first
        while runs[above][0] == y - 1 and runs[above][1] < end:
            parents[root(number)] = root(above)
            above += 1
    patches = defaultdict(list)
    for number, run in enumerate(runs):
        patches[root(number)].append(run)
    return list(patches.values())


def _axis(core: Core) -> float | None:
    """Return the angle of a core's long side, or None if the core is not clearly elongated."""
    x, y = core - core.mean(axis=1, keepdims=True)
    # Squaring doubles each pixel's angle, so that the two ends of a line add up.
    stretch = complex(((x + 1j * y) ** 2).sum())
    spread = float((x * x + y * y).sum())
    if spread + abs(stretch) < _ELONGATED**2 * (spread - abs(stretch)):
        return None
    return math.atan2(stretch.imag, stretch.real) / 2


def _dominant_angle(axes: list[tuple[float | None, int]]) -> float:
    """Return the weighted median of the angles, which a stamp or a few labels don't move."""
    known = [(axis, weight) for axis, weight in axes if axis is not None]
    is_sideways = sum(weight * math.cos(2 * axis) for axis, weight in known) < 0
    rest = sum(weight for _, weight in known) / 2
    for axis, weight in sorted((_nearest(a, is_sideways * math.pi / 2), w) for a, w in known):
        if (rest := rest - weight) <= 0:
            return axis
    return 0.0


def _nearest(axis: float, angle: float) -> float:
    """Return whichever of the two directions along `axis` is nearer to `angle`."""
    return angle + math.remainder(axis - angle, math.pi)


def _box(core: Core, angle: float, scale: float) -> Box:
    cos, sin = math.cos(angle), math.sin(angle)
    along, across = core[0] * cos + core[1] * sin, core[1] * cos - core[0] * sin
    width, height = float(np.ptp(along)) + 1, float(np.ptp(across)) + 1
    growth = _GROWTH * width * height / (width + height)
    x, y = (float(axis.min() + axis.max()) / 2 / scale for axis in (along, across))
    return Box(x, y, (width + growth) / scale, (height + growth) / scale, 0).seen_from(-angle)
