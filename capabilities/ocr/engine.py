"""The default engine. Each image is decoded and read in a confined worker that sees no other."""

import functools
import logging
import os
import time

from ...sandbox import protocol, wire
from ...sandbox.channel import Closed, Expired
from ...sandbox.launcher import ConfinementError, Recipe, Worker, describe_exit, package_folders
from ...sandbox.pool import Pool, check_isolation
from ...sandbox.results import Err, Ok, Result
from ..budget import current_budget
from ..refusals import refusals_as_err, refuse
from .protocol import Ocr

INSTALL_ADVICE = "Install an OCR engine with `pip install '.[ocr]'` in capsand's clone."

_PACKAGES = ("numpy", "onnxruntime", "PIL")
_MODELS = ("PP-OCRv6_det_small.onnx", "PP-OCRv6_rec_small.onnx")  # all that is used of rapidocr
_WORKER_CODES = ("ocr_failed", "invalid_argument", "resource_limit")
_LONGEST_ERROR = 500


def default_engine(isolation: str) -> Ocr | None:
    """None unless the extra `ocr` is installed. Imports nothing and starts nothing."""
    models = _installed_models()
    return ConfinedOcr(models, isolation=isolation) if models else None


@functools.cache
def _installed_models() -> tuple[str, ...]:
    homes = package_folders(("rapidocr",))
    models = tuple(os.path.join(home, "models", name) for home in homes for name in _MODELS)
    has_packages = len(package_folders(_PACKAGES)) == len(_PACKAGES)
    return models if has_packages and all(map(os.path.isfile, models)) else ()


@functools.cache
def _pool(models: tuple[str, ...], isolation: str) -> Pool:
    return Pool(Recipe(f"{__package__}.worker", _PACKAGES, models, isolation), spares=1)


class ConfinedOcr:
    """Each image may take `seconds` and `memory_mb`."""

    def __init__(
        self,
        models: tuple[str, ...],
        *,
        isolation: str = "kernel",
        seconds: float = 120,
        memory_mb: int = 1536,
    ) -> None:
        self._pool = _pool(models, check_isolation(isolation))
        self._seconds = seconds
        self._memory_mb = memory_mb

    @refusals_as_err
    def recognize(self, image: bytes) -> Result[str]:
        worker = self._take_worker()
        try:
            answer = self._exchange(worker, image)
        finally:
            worker.close()
        match answer:
            case Ok(str()):
                return answer
            case Err(error, code) if code in _WORKER_CODES:
                refuse(code, error[:_LONGEST_ERROR])
        refuse("ocr_failed", "OCR gave a senseless answer. Try another copy of the image.")

    def _take_worker(self) -> Worker:
        try:
            return self._pool.take()
        except (ConfinementError, OSError, ValueError) as error:
            # The cause may name paths of the host, so a script is not told it.
            logging.getLogger("capsand").error("The OCR engine did not start: %s", error)
            refuse(
                "ocr_unavailable",
                f"The OCR engine did not start; the application's log says why. {INSTALL_ADVICE}",
            )

    def _exchange(self, worker: Worker, image: bytes) -> object:
        budget = current_budget()
        worker.channel.deadline = min(time.monotonic() + self._seconds, budget.deadline)
        try:
            with budget.interruptible(worker.kill):
                worker.channel.send(self._memory_mb)
                worker.channel.send(image)
                return worker.channel.receive()
        except wire.TooLarge as error:
            refuse("resource_limit", f"The image is too large: {error}. Use a smaller copy.")
        except Expired:
            budget.check_time()
            refuse(
                "resource_limit",
                f"OCR took over {self._seconds:g} s, and was stopped. Read the image in parts.",
            )
        except (Closed, wire.Malformed):
            budget.check_time()
            exit_code = worker.stop()
            memory = f"more than {self._memory_mb} MB of memory"
            if exit_code == protocol.OUT_OF_MEMORY:
                refuse("resource_limit", f"Reading the image needs {memory}. Use a smaller copy.")
            refuse(
                "ocr_failed",
                f"OCR failed: its process {describe_exit(exit_code)}. The image is damaged, or "
                f"needs {memory}. Try another or a smaller copy.",
            )
