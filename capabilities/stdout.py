"""The `stdout` capability."""

from ..sandbox.protocol import messages
from ..sandbox.results import Ok, Result
from .core.budget import Spender, current_budget
from .core.interface import capability, traits
from .core.png import size_of_png
from .core.refusals import refusals_as_err, refuse

_MOST_IMAGES = 1000


@capability
class Stdout(Spender):
    """What the script shows: text and images."""

    @traits(kind=messages.PRINT)
    def println(self, *values: object) -> None:
        """Print the values, with spaces between them and a line end after."""
        current_budget().print(" ".join(map(str, values)) + "\n")

    @traits(kind=messages.WRITE)
    def write(self, text: str) -> None:
        """Print text as it is."""
        current_budget().print(text)

    @refusals_as_err
    def image(self, png: bytes) -> Result[None]:
        """Show a PNG, such as one from pdf.pagePng."""
        if size_of_png(png) is None:
            refuse("invalid_argument", "stdout.image takes the bytes of a PNG file.")
        if len(current_budget().images) >= _MOST_IMAGES:
            refuse("resource_limit", f"A run may show {_MOST_IMAGES} images.")
        current_budget().spend(len(png))
        current_budget().images.append(png)
        current_budget().displays.append({"image/png": png})
        return Ok(None)
