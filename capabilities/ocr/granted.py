"""The capability `ocr`. It checks the file before any engine sees it, and then the answer."""

from ...sandbox.results import Err, Ok, Result
from ..core.context import Spender, current_run
from ..core.interface import capability, traits
from ..core.refusals import refusals_as_err, refuse
from ..fs.directory import DataDirectory
from .engine import ConfinedOcr, Recognition
from .protocol import Ocr

MAX_IMAGE_BYTES = 60 << 20  # an uncompressed A4 scan at 400 dpi fits, and so does one message
UNSURE = "OCR is unsure"  # the start of the warning, by which the tools recognise it


@capability
class CheckedOcr(Spender):
    """Reads the text in images."""

    def __init__(self, directory: DataDirectory, engine: Ocr) -> None:
        self._directory = directory
        self._engine = engine

    @traits("read", "src")
    @refusals_as_err
    def text(self, src: str) -> Result[str]:
        """The text in an image file, such as a PNG, JPEG or TIFF. For a PDF, use pdf.pageOcr."""
        # Check this before the size, or a large scanned PDF would get the wrong advice.
        if self._directory.use("read", src, 0, 1024).lstrip().startswith(b"%PDF-"):
            advice = "Open it with fs.openPDF, and call pdf.pageOcr(page)."
            refuse("invalid_argument", f"{src} is a PDF, not an image. {advice}")
        if (size := self._directory.use("stat", src).st_size) > MAX_IMAGE_BYTES:
            refuse(
                "resource_limit",
                f"An image file may have {MAX_IMAGE_BYTES >> 20} MiB, and {src} has "
                f"{size} bytes. Use a smaller or a compressed copy.",
            )
        image = self._directory.use("read", src, 0, size)
        return recognize(self._engine, image, src)


def text_of(recognition: Recognition, subject: str) -> Result[str]:
    """Wait for the text, and warn the run if the engine is unsure of it."""
    text, unsure = recognition.finish()
    if unsure > 0:
        current_run().output.warn(
            f"{UNSURE} of {subject}: about {min(max(unsure, 0.01), 1):.0%} of its text may be "
            "wrong or missing. It may be handwritten, blurred, or in an alphabet that the "
            "engine lacks. Look at its picture."
        )
    return Ok(text)


@refusals_as_err
def recognize(engine: Ocr, image: bytes, subject: str = "the image") -> Result[str]:
    """Ask an engine, which may be the application's own, and check the type of its answer."""
    current_run().deadline.check()
    if isinstance(engine, ConfinedOcr):
        with engine.begin(image) as recognition:
            return text_of(recognition, subject)
    answer: object = engine.recognize(image)
    match answer:
        case Ok(str()) | Err():
            return answer
        case Ok(value):
            given = f"Ok({type(value).__name__})"
        case _:
            given = type(answer).__name__
    refuse(
        "ocr_failed",
        f"The application's OCR engine is at fault: {type(engine).__name__}.recognize must "
        f"return Ok(str) or Err, and returned {given}.",
    )
