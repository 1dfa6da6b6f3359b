"""The parser of an OCR worker: take one image file, and answer with its text."""

from . import environment  # noqa: F401

# isort: split

from typing import ClassVar

from . import decoding
from .detection import Detector
from .page import read_page
from .recognition import Recognizer


class Reader:
    _detector: ClassVar[Detector]
    _recognizer: ClassVar[Recognizer]

    @classmethod
    def preload(cls, detection_model: str, recognition_model: str) -> None:
        """Load everything in the fork server, so that a worker needs no file and no Landlock."""
        cls._detector = Detector(detection_model)
        cls._recognizer = Recognizer(recognition_model)
        first, *others = decoding.samples()
        cls(first).read()
        for sample in others:
            list(decoding.pages(sample))

    def __init__(self, image: bytes) -> None:
        self._image = image

    def read(self) -> tuple[str, float]:
        """Return the text, and the share of it that is unsure on the worst page."""
        pictures = decoding.pages(self._image)
        pages = [read_page(page, self._detector, self._recognizer) for page in pictures]
        text = "\n\n".join(text for text, _ in pages if text)
        return text, max((share for _, share in pages), default=0.0)
