"""The capability `image`. The host checks the arguments and writes the file; it decodes nothing."""

from ...sandbox.results import Ok, Result
from ..confined import open_confined
from ..core.context import Spender, current_run
from ..core.interface import capability, reads, writes
from ..core.parsers import Parser
from ..core.refusals import refusals_as_err, refuse
from ..core.shapes import Count
from ..fs.directory import DataDirectory
from ..pdf.protocols import Image
from .formats import suffix_of

PARSER = Parser(
    source=f"{__package__}.worker.picture:Picture",
    modules=("PIL",),
    noun="an image",
    seconds=60,
    memory_mb=2048,
)
_WRITTEN = tuple[bytes, Count, Count, Count, list[str]]
_LONGEST_WARNING = 200
_LONGEST_SIDE = 2**31 - 1  # no format allows a longer side


@capability
class ImageEditor(Spender):
    """Image files, rotated as EXIF says. Sizes are in pixels. A target's suffix is its format."""

    def __init__(self, directory: DataDirectory, isolation: str) -> None:
        self._directory = directory
        self._parser = PARSER.under(isolation)

    @reads("src")
    @refusals_as_err
    def dimensions(self, src: str) -> Result[Image.Size]:
        """The width and the height."""
        with open_confined(self._parser, self._directory, src) as picture:
            return Ok(Image.Size(*picture.ask(tuple[Count, Count], "dimensions")))

    @reads("src")
    @refusals_as_err
    def metadata(self, src: str) -> Result[dict[str, str]]:
        """Format, Frames, and EXIF tags by name."""
        with open_confined(self._parser, self._directory, src) as picture:
            return Ok(picture.ask(dict[str, str], "metadata"))

    @writes("src", "target")
    @refusals_as_err
    def resize(self, src: str, width: int, height: int, target: str) -> Result[Image.Size]:
        """Fit it inside that size. Keeps the aspect, and never enlarges."""
        return self._write(src, target, "resize", *_checked(1, width=width, height=height))

    @writes("src", "target")
    @refusals_as_err
    def crop(
        self, src: str, x: int, y: int, width: int, height: int, target: str
    ) -> Result[Image.Size]:
        """Cut out a part. (0, 0) is the top left."""
        box = *_checked(0, x=x, y=y), *_checked(1, width=width, height=height)
        return self._write(src, target, "crop", *box)

    @writes("src", "target")
    @refusals_as_err
    def convert(self, src: str, target: str) -> Result[Image.Size]:
        """Write it in another format."""
        return self._write(src, target, "convert")

    def _write(self, src: str, target: str, method: str, *numbers: int) -> Result[Image.Size]:
        resolved = self._directory.use("check_target", target).path
        suffix = suffix_of(target)
        with open_confined(self._parser, self._directory, src) as picture:
            data, width, height, lost, warnings = picture.ask(_WRITTEN, method, suffix, *numbers)
        if lost:
            loss = f"It has {lost + 1} frames, and a {suffix} file takes only the first of them"
            if resolved == picture.subject:
                refuse("invalid_argument", f"{resolved}: {loss}. Write to another file.")
            warnings.insert(0, f"{loss}. A .tiff or .pdf file takes all.")
        self._directory.use("write", target, data)
        for warning in warnings:
            current_run().output.warn(f"{picture.subject}: {warning[:_LONGEST_WARNING]}")
        return Ok(Image.Size(width, height))


def _checked(least: int, **numbers: int) -> list[int]:
    for name, number in numbers.items():
        if number < least:
            refuse("invalid_argument", f"{name} must be {least} or more.")
    return [min(number, _LONGEST_SIDE) for number in numbers.values()]
