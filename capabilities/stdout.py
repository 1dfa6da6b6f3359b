"""The `stdout` capability. The docstrings of its class and members are shown to models."""

from ..sandbox.protocol import messages
from ..sandbox.results import Ok, Result
from .core.context import Spender, current_run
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
        current_run().output.print(" ".join(map(str, values)) + "\n")

    @traits(kind=messages.WRITE)
    def write(self, text: str) -> None:
        """Print text as it is."""
        current_run().output.print(text)

    @refusals_as_err
    def image(self, png: bytes) -> Result[None]:
        """Show a PNG, such as one from pdf.pagePng."""
        if size_of_png(png) is None:
            refuse("invalid_argument", "stdout.image takes the bytes of a PNG file.")
        run = current_run()
        if len(run.output.images) >= _MOST_IMAGES:
            refuse("resource_limit", f"A run may show {_MOST_IMAGES} images.")
        if run.files:
            run.files.spend_on_image(len(png))
        run.output.images.append(png)
        run.output.display({"image/png": png})
        return Ok(None)
