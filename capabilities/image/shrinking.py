"""Making PNGs fit a number of bytes together."""

import functools
from collections.abc import Sequence

import attrs

from ...sandbox.host.launcher import homes_of
from ...sandbox.host.pool import Pool
from ...sandbox.messages import Allowance, Recipe
from ...sandbox.results import Ok, Result
from ..core.png import size_of_png
from ..core.refusals import refusals_as_err, refuse
from ..core.worker_client import Failures, believed, exchange

_LONGEST_SIDE = 8000  # models' APIs refuse the whole request for a larger picture
_SECONDS, _MEMORY_MB = 20, 1024
_JPEG_SIGNATURE = b"\xff\xd8\xff"
_FAILURES = Failures(
    code="resource_limit",
    other_codes=(),
    too_slow=f"Shrinking the picture took over {_SECONDS} s.",
    out_of_memory=f"Shrinking the picture needs more than {_MEMORY_MB} MB of memory.",
    crashed="The picture could not be shrunk: its process {}.",
    senseless="The picture could not be shrunk.",
)


@attrs.frozen
class Picture:
    data: bytes = attrs.field(repr=False)
    mime_type: str
    width: int
    height: int


def fitted(pngs: Sequence[bytes], room: int, isolation: str) -> list[Result[Picture]]:
    """Each has an equal share of what the smaller ones leave, and stays a PNG if it fits that."""
    pictures: dict[int, Result[Picture]] = {}
    for place in sorted(range(len(pngs)), key=lambda place: len(pngs[place])):
        share = room // (len(pngs) - len(pictures))
        pictures[place] = picture = _within(pngs[place], share, isolation)
        room -= len(picture.value.data) if isinstance(picture, Ok) else 0
    return [pictures[place] for place in range(len(pngs))]


@refusals_as_err
def _within(png: bytes, most_bytes: int, isolation: str) -> Result[Picture]:
    size = size_of_png(png) or refuse("unsupported", "No PNG came of it.")
    if len(png) <= most_bytes and max(size) <= _LONGEST_SIDE:
        return Ok(Picture(png, "image/png", *size))
    if not homes_of(("PIL",)):
        refuse("resource_limit", "The picture is too large, and shrinking it needs Pillow.")
    worker = _pool(isolation).take()
    try:
        worker.allow(Allowance(_MEMORY_MB))
        answer = exchange(worker, (png, most_bytes), _SECONDS, _FAILURES)
    finally:
        worker.close()
    jpeg, width, height = believed(answer, (bytes, int, int), _FAILURES)
    if len(jpeg) > most_bytes or not jpeg.startswith(_JPEG_SIGNATURE):
        refuse(_FAILURES.code, _FAILURES.senseless)
    return Ok(Picture(jpeg, "image/jpeg", width, height))


@functools.cache
def _pool(isolation: str) -> Pool:
    return Pool(Recipe(f"{__package__}.worker.shrinker", homes_of(("PIL",)), isolation), spares=1)
