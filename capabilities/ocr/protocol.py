"""What an OCR engine must offer. Any object of this shape will do."""

from typing import Protocol, runtime_checkable

from ...sandbox.results import Result


@runtime_checkable
class Ocr(Protocol):
    def recognize(self, image: bytes) -> Result[str]:
        """The text of an image file. The bytes are a script's to choose, and may be anything."""
