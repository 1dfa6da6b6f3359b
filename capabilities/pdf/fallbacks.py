"""The optional members of a PDF, made from the seven that every reader has, where they can be."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable
from typing import Any, NoReturn

from ...sandbox.results import Err, Ok, Result, UnwrapError
from ..core.context import RUNNING, RunContext, current_run
from ..core.refusals import Unreadable, refuse
from ..fs.directory import DataDirectory
from .messages import Box
from .protocols import PDF
from .texts import Texts


class Fallbacks:
    formFields: dict[str, str]

    def __init__(self, directory: DataDirectory, document: PDF, isolation: str) -> None:
        self.formFields = {}
        self._directory = directory
        self._document = document
        self._isolation = isolation

    def __getattr__(self, member: str) -> NoReturn:
        """Refuse, since an empty answer would say that there are no tables, links or the like."""
        refuse("unsupported", f"This PDF reader has no {member}. Use pageText, or see the page.")

    @property
    def attachments(self) -> NoReturn:
        raise Unreadable("This PDF reader can't list attachments.", "unsupported")

    def pageMarkdown(self, page: int) -> Result[str]:
        with Texts(self._isolation) as texts:
            return self._document.pageText(page).map(texts.as_markdown)

    def pageLabel(self, page: int) -> str:
        return str(page)

    def needsOcr(self, page: int) -> bool:
        has_text = self._document.pageText(page).unwrapOr("").strip()
        return not has_text and self._document.pageContent(page).images > 0

    def pagePng(self, page: int, scale: float, box: Box | None = None) -> Result[bytes]:
        """Render to a temporary file, which is removed at once and not counted as the run's."""
        render = with_options(self._document.pageImage, "pageImage", box=box)
        run = current_run()
        if run.files and not run.files.may_write:
            refuse("unsupported", "This PDF reader renders only to files, and none may be written.")
        target = f".capsand-{os.urandom(8).hex()}.png"
        token = RUNNING.set(RunContext(run.deadline))
        try:
            if isinstance(rendered := render(page, target, scale), Err):
                return rendered
            return Ok(self._directory.use("read", target))
        finally:
            with contextlib.suppress(UnwrapError):
                self._directory.use("remove", target)
            RUNNING.reset(token)


def with_options(function: Callable[..., Any], name: str, **options: object) -> Callable[..., Any]:
    """Bind the options that are not None to a reader's member, which need not take the rest."""
    given = {option: value for option, value in options.items() if value is not None}
    for option in given:
        if not takes(function, option):
            refuse("unsupported", f"This PDF reader's {name} takes no '{option}'. Leave that out.")
    return functools.partial(function, **given) if given else function


def takes(function: Callable[..., object], keyword: str) -> bool:
    try:
        inspect.signature(function).bind_partial(**{keyword: None})
    except (TypeError, ValueError):
        return False
    return True
