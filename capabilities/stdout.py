"""The `stdout` capability."""

from collections.abc import Callable

from ..sandbox import messages
from ..sandbox.results import Ok, Result
from .core.budget import current_budget
from .core.interface import capability, traits
from .core.png import size_of_png
from .core.refusals import refusals_as_err, refuse

_MOST_IMAGES = 1000


@capability
class Stdout:
    """What the script shows: text and images."""

    def _direct(self, write: Callable[[str], object], images: list[bytes]) -> None:
        """Each run or step has output of its own."""
        self._write = write
        self._images = images

    @traits(kind=messages.PRINT)
    def println(self, *values: object) -> None:
        """Print the values, with spaces between them and a line end after."""
        self._write(" ".join(map(str, values)) + "\n")

    @traits(kind=messages.WRITE)
    def write(self, text: str) -> None:
        """Print text as it is."""
        self._write(text)

    @refusals_as_err
    def image(self, png: bytes) -> Result[None]:
        """Show a PNG, such as one from pdf.pagePng."""
        if size_of_png(png) is None:
            refuse("invalid_argument", "stdout.image takes the bytes of a PNG file.")
        if len(self._images) >= _MOST_IMAGES:
            refuse("resource_limit", f"A run may show {_MOST_IMAGES} images.")
        current_budget().spend(len(png))
        self._images.append(png)
        return Ok(None)
