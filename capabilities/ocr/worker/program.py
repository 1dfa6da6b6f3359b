"""The program of an OCR worker: take one image file, and answer with its text."""

from . import environment  # noqa: F401

# isort: split


from ....sandbox.channel import Channel
from ....sandbox.program import Surroundings
from ....sandbox.results import Ok, Result
from ...core.refusals import refusals_as_err
from . import decoding
from .detection import Detector
from .page import read_page
from .recognition import Recognizer


class Program:
    revive = None

    def __init__(self, models: tuple[str, str], surroundings: Surroundings) -> None:
        # All is loaded here, so a worker opens no file, and needs no Landlock to choose them.
        self._detector = Detector(models[0])
        self._recognizer = Recognizer(models[1])
        first, *others = decoding.samples()
        self._read(first).unwrap()
        for sample in others:
            list(decoding.pages(sample))

    def warm(self) -> None:
        """Nothing to do: beside reading an image, the page faults are small."""

    def serve(self, channel: Channel, image: bytes, file: None) -> None:
        channel.send(self._read(image))

    @refusals_as_err
    def _read(self, file: bytes) -> Result[tuple[str, float]]:
        """The text, and the share of it that is unsure on the worst page."""
        pages = [read_page(page, self._detector, self._recognizer) for page in decoding.pages(file)]
        text = "\n\n".join(text for text, _ in pages if text)
        return Ok((text, max((share for _, share in pages), default=0.0)))
