"""Makes several PNGs fit one byte budget. A confined worker turns the large ones into JPEGs."""

from collections.abc import Sequence

import attrs

from ...sandbox.results import Ok, Result
from ..core.connection import Connection
from ..core.parsers import Failures, Parser
from ..core.png import size_of_png
from ..core.refusals import refusals_as_err, refuse
from ..core.shapes import Count

_LONGEST_SIDE = 8000  # models' APIs refuse the whole request for a larger picture
_JPEG_SIGNATURE = b"\xff\xd8\xff"
_PARSER = Parser(
    source=f"{__package__}.worker.shrinker:Shrinker",
    modules=("PIL",),
    failures=Failures(
        code="resource_limit",
        other_codes=(),
        refused="{cause}",
        too_slow="Shrinking the picture took over {seconds:g} s.",
        out_of_memory="Shrinking the picture needs more than {memory_mb} MB of memory.",
        crashed="The picture could not be shrunk: its process {cause}.",
        senseless="The picture could not be shrunk.",
    ),
    blames_the_file=False,
    reads=(),
)


@attrs.frozen
class Picture:
    data: bytes = attrs.field(repr=False)
    mime_type: str
    width: int
    height: int


def fitted(pngs: Sequence[bytes], room: int, isolation: str) -> list[Result[Picture]]:
    """Fit the PNGs into `room` bytes. Each gets an equal share of what the smaller PNGs leave."""
    pictures: dict[int, Result[Picture]] = {}
    for place in sorted(range(len(pngs)), key=lambda place: len(pngs[place])):
        share = room // (len(pngs) - len(pictures))
        pictures[place] = picture = _within(pngs[place], share, isolation)
        room -= len(picture.value.data) if isinstance(picture, Ok) else 0
    return [pictures[place] for place in range(len(pngs))]


@refusals_as_err
def _within(png: bytes, most_bytes: int, isolation: str) -> Result[Picture]:
    size = size_of_png(png) or refuse("unsupported", "The picture is not a PNG.")
    if len(png) <= most_bytes and max(size) <= _LONGEST_SIDE:
        return Ok(Picture(png, "image/png", *size))
    if not _PARSER.is_installed:
        refuse("resource_limit", "The picture is too large, and shrinking it needs Pillow.")
    with Connection(_PARSER.under(isolation), "the picture", None, (png,)) as shrinker:
        jpeg, width, height = shrinker.ask(tuple[bytes, Count, Count], "within", most_bytes)
    if len(jpeg) > most_bytes or not jpeg.startswith(_JPEG_SIGNATURE):
        refuse(_PARSER.failures.code, _PARSER.failures.senseless)
    return Ok(Picture(jpeg, "image/jpeg", width, height))
