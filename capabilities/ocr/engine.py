"""The default engine. Each image is decoded and read in a confined worker that sees no other."""

import functools
import os
import signal
import time

from ...sandbox.host.launcher import ConfinementError, are_installed, package_folders
from ...sandbox.host.worker import describe_exit
from ...sandbox.results import Ok, Result
from ..core.connection import Connection
from ..core.parsers import Failures, Parser
from ..core.refusals import refusals_as_err, refuse
from ..core.shapes import Finite
from .protocol import Ocr

INSTALL_ADVICE = "Install an OCR engine with `pip install '.[ocr]'` in capsand's clone."

_PACKAGES = ("numpy", "onnxruntime", "PIL")
_MODELS = ("PP-OCRv6_det_small.onnx", "PP-OCRv6_rec_small.onnx")  # all that is used of rapidocr
_FAILURES = Failures(
    code="ocr_failed",
    other_codes=("invalid_argument", "resource_limit"),
    refused="{cause}",
    too_slow="OCR took over {seconds:g} s, and was stopped. Read the image in parts.",
    out_of_memory="Reading the image needs more than {memory_mb} MB of memory. Use a smaller copy.",
    crashed="OCR failed: its process {cause}. The image is damaged, or needs "
    "more than {memory_mb} MB of memory. Try another or a smaller copy.",
    senseless="OCR gave a senseless answer. Try another copy of the image.",
    unavailable_code="ocr_unavailable",
    unavailable=f"The OCR engine did not start; the application's log says why. {INSTALL_ADVICE}",
)


def default_engine(isolation: str) -> Ocr | None:
    """Return the engine, or None without the extra `ocr`. This imports and starts nothing."""
    models = installed_models()
    return ConfinedOcr(models, isolation=isolation) if models else None


@functools.cache
def installed_models() -> tuple[str, ...]:
    """Return the paths of the two models, or nothing if a part of the extra `ocr` is missing."""
    homes = package_folders(("rapidocr",))
    models = tuple(os.path.join(home, "models", name) for home in homes for name in _MODELS)
    return models if are_installed(_PACKAGES) and all(map(os.path.isfile, models)) else ()


class ConfinedOcr:
    """Reads images with the given models. `seconds` and `memory_mb` are limits for each image."""

    def __init__(
        self,
        models: tuple[str, ...],
        *,
        isolation: str = "kernel",
        seconds: float = 120,
        memory_mb: int = 1536,
    ) -> None:
        self._parser = Parser(
            source=f"{__package__}.worker.reader:Reader",
            modules=_PACKAGES,
            seconds=seconds,
            memory_mb=memory_mb,
            isolation=isolation,
            failures=_FAILURES,
            blames_the_file=False,
            reads=(),
            settings=models,
        )

    @refusals_as_err
    def recognize(self, image: bytes) -> Result[str]:
        with self.begin(image) as recognition:
            return Ok(recognition.finish()[0])

    def begin(self, image: bytes) -> "Recognition":
        recognition = Recognition(self._parser, "the image", None, (image,))
        recognition.ask_ahead("read")
        return recognition


class Recognition(Connection):
    """An image that a worker has begun to read."""

    _outcome: Result[tuple[str, float]] | None = None

    def collect(self, within: float = 0) -> bool:
        """Keep the answer and end the worker, if it answers within that many seconds.

        Return whether there is an answer now.
        """
        with self._lock:
            if within:  # a worker that a caller waits for is not idle
                self.last_used = time.monotonic() + within
            has_answered = self._worker is not None and self._worker.channel.has_news(within)
        if has_answered:
            self._outcome = self._receive()
            self.close()
        return self._outcome is not None

    def finish(self) -> tuple[str, float]:
        """Wait for the text and its unsure share. The share is 0 unless it is worth a warning."""
        outcome = self._receive() if self._outcome is None else self._outcome
        if isinstance(outcome, Ok):
            return outcome.value
        if describe_exit(-signal.SIGALRM) in outcome.error:  # the worker's own timer came first
            self._too_slow()
        refuse(outcome.code, outcome.error)

    @refusals_as_err
    def _receive(self) -> Result[tuple[str, float]]:
        try:
            return Ok(self.ask(tuple[str, Finite], "read"))
        except ConfinementError as error:
            import logging  # slow to load

            # The cause may name paths of the host, so a script is not told it.
            logging.getLogger("capsand").error("The OCR engine did not start: %s", error)
            refuse(_FAILURES.unavailable_code, _FAILURES.unavailable)
