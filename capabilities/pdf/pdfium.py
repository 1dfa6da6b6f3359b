"""The built-in reader as an application makes it: to use with no script, or to set its limits."""

import os
from typing import Literal

import attrs

from ...sandbox.results import Ok, Result
from ..core.cache import Cache
from ..core.parsers import DEFAULT_MEMORY_MB, DEFAULT_SECONDS
from ..core.refusals import refusals_as_err
from ..fs.directory import DataDirectory
from .connection import PARSER
from .granted import BEING_OPENED, PDF, open_with_pdfium
from .page_ocr import choose_ocr


class PdfiumReader:
    """Reads the PDFs in `root`. Each call may take `seconds`, and each document `memory_mb`."""

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        seconds: float = DEFAULT_SECONDS,
        memory_mb: int = DEFAULT_MEMORY_MB,
        isolation: Literal["kernel", "process"] = "kernel",
    ) -> None:
        self._parser = attrs.evolve(
            PARSER, seconds=seconds, memory_mb=int(memory_mb), isolation=isolation
        )
        self._cache = Cache()
        self._directory = DataDirectory(root)

    @refusals_as_err
    def open(self, src: str, password: str | None = None) -> Result[PDF]:
        directory, is_resolved = self._directory, False
        # A runtime on the same root is asking: its descriptor is the one that counts.
        checked = BEING_OPENED.get()
        if checked and set(checked.directory.host_paths) & set(directory.host_paths):
            directory, is_resolved = checked.directory, src == checked.path
        ocr = choose_ocr(None, self._parser.isolation)
        return Ok(
            open_with_pdfium(
                self._parser, self._cache, directory, src, password, ocr, is_resolved=is_resolved
            )
        )
