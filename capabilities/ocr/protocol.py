"""What an OCR engine must offer. Any object of this shape will do."""

from typing import Protocol, runtime_checkable

from ...sandbox.results import Result


@runtime_checkable
class Ocr(Protocol):
    def recognize(self, image: bytes) -> Result[str]:
        """Return the text in an image file. A script chooses the bytes, so they may be anything."""
