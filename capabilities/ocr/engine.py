"""The default engine. Each image is decoded and read in a confined worker that sees no other."""

import functools
import os

from ...sandbox.host.launcher import ConfinementError, Worker, homes_of, package_folders
from ...sandbox.host.pool import Pool, check_isolation
from ...sandbox.messages import Allowance, Recipe
from ...sandbox.results import Ok, Result
from ..core.refusals import refusals_as_err, refuse
from ..core.worker_client import Failures, believed, exchange
from .protocol import Ocr

INSTALL_ADVICE = "Install an OCR engine with `pip install '.[ocr]'` in capsand's clone."

_PACKAGES = ("numpy", "onnxruntime", "PIL")
_MODELS = ("PP-OCRv6_det_small.onnx", "PP-OCRv6_rec_small.onnx")  # all that is used of rapidocr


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
    module = f"{__package__}.worker.program"
    return Pool(Recipe(module, homes_of(_PACKAGES), isolation, settings=models), spares=1)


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
        memory = f"more than {memory_mb} MB of memory"
        self._failures = Failures(
            code="ocr_failed",
            other_codes=("invalid_argument", "resource_limit"),
            too_slow=f"OCR took over {seconds:g} s, and was stopped. Read the image in parts.",
            out_of_memory=f"Reading the image needs {memory}. Use a smaller copy.",
            crashed="OCR failed: its process {}. The image is damaged, or needs "
            f"{memory}. Try another or a smaller copy.",
            senseless="OCR gave a senseless answer. Try another copy of the image.",
        )

    def recognize(self, image: bytes) -> Result[str]:
        return self.read(image).map(lambda reading: reading[0])

    @refusals_as_err
    def read(self, image: bytes) -> Result[tuple[str, float]]:
        """The text, and the share of it that is unsure: 0 unless that is worth a warning."""
        worker = self._take_worker()
        try:
            worker.allow(Allowance(self._memory_mb))
            answer = exchange(worker, image, self._seconds, self._failures)
        finally:
            worker.close()
        return Ok(believed(answer, (str, float), self._failures))

    def _take_worker(self) -> Worker:
        try:
            return self._pool.take()
        except (ConfinementError, OSError, ValueError) as error:
            import logging  # slow to load

            # The cause may name paths of the host, so a script is not told it.
            logging.getLogger("capsand").error("The OCR engine did not start: %s", error)
            refuse(
                "ocr_unavailable",
                f"The OCR engine did not start; the application's log says why. {INSTALL_ADVICE}",
            )
