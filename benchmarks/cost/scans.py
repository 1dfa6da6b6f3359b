"""OCR from a script, beside Tesseract's command. The row is left out unless both are installed."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import pypdfium2

from capsand.runtime import Limits, SandboxRuntime

from .documents import SHORT
from .pdfs import EACH_PAGE, OPEN, near, with_pypdfium2
from .timing import OURS, Row

PAGES = range(20, 30)
DPI = 200


def ocr(folder: Path) -> Iterator[Row]:
    if not (shutil.which("tesseract") and find_spec("rapidocr")):
        return
    with pypdfium2.PdfDocument(folder / SHORT) as pdf:
        first, *rest = (pdf[n].render(DPI / 72, grayscale=True).to_pil() for n in PAGES)
    first.save(folder / "scan.tif", save_all=True, append_images=rest, dpi=(DPI, DPI))
    copies = [page.copy() for page in rest]  # Pillow leaves one format's settings on an image
    first.copy().save(folder / "scan.pdf", save_all=True, append_images=copies, resolution=DPI)

    def tesseract() -> list[int]:
        one_core = os.environ | {"OMP_THREAD_LIMIT": "1"}
        command = ["tesseract", folder / "scan.tif", "stdout"]
        text = subprocess.run(command, env=one_core, capture_output=True, text=True).stdout
        return [page.count("e") for page in text.split("\f") if page.strip()]

    with SandboxRuntime(folder, limits=Limits(seconds=600)) as runtime:
        source, inputs = OPEN + EACH_PAGE.format("pageOcr"), {"name": "scan.pdf"}
        contenders = {
            OURS: lambda: runtime.run(source, inputs=inputs).value,
            "Tesseract on one core": tesseract,
        }
        is_right = near(with_pypdfium2(folder / SHORT, [*PAGES]), 0.1)
        yield Row("OCR of ten pages", contenders, is_right, 1.2, 2, pause=0.1)
