"""The base class of the handles of a PDF, a workbook and a Word file."""

from collections.abc import Callable
from typing import Self

from .context import Spender
from .interface import hook


class OpenDocument(Spender):
    """A subclass must also list `Spender` among its own bases, so that its members are wrapped."""

    def __init__(self, path: str, close: Callable[[], object]) -> None:
        self._path = path
        self._close = close
        self._is_open = True

    def close(self) -> None:
        """Close the document. Closing twice is harmless."""
        if self._is_open:
            self._is_open = False
            self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @hook("path")
    def _where(self) -> str:
        return self._path
