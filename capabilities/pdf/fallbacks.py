"""The optional members of a PDF, made from the seven that every reader has."""

import contextlib
import os

from ...sandbox.results import Err, Ok, Result, UnwrapError
from ..core.budget import RUNNING, Budget, current_budget
from ..core.refusals import refuse
from ..fs.directory import DataDirectory
from ..fs.file import read_range
from .protocols import PDF


class Fallbacks:
    formFields: dict[str, str]

    def __init__(self, directory: DataDirectory, document: PDF) -> None:
        self.formFields = {}
        self._directory = directory
        self._document = document

    def pageMarkdown(self, page: int) -> Result[str]:
        from . import escaping  # its patterns are slow to compile

        return self._document.pageText(page).map(escaping.plain_page)

    def pageLabel(self, page: int) -> str:
        return str(page)

    def needsOcr(self, page: int) -> bool:
        has_text = self._document.pageText(page).unwrapOr("").strip()
        return not has_text and self._document.pageContent(page).images > 0

    def pagePng(self, page: int, scale: float) -> Result[bytes]:
        """Render to a temporary file, which is removed at once and not counted as the run's."""
        budget = current_budget()
        if not budget.may_write:
            refuse("unsupported", "This PDF reader renders only to files, and none may be written.")
        target = f".capsand-{os.urandom(8).hex()}.png"
        token = RUNNING.set(Budget(deadline=budget.deadline))
        try:
            if isinstance(rendered := self._document.pageImage(page, target, scale), Err):
                return rendered
            with self._directory.locate(target) as place:
                descriptor = place.open_file()
                try:
                    return Ok(read_range(descriptor, "the image", 0, None))
                finally:
                    os.close(descriptor)
        finally:
            with contextlib.suppress(UnwrapError), self._directory.locate(target) as place:
                place.remove()
            RUNNING.reset(token)
