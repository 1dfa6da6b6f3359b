"""What the host sends to a PDFium worker. Both sides import this."""

from typing import NamedTuple


class Opening(NamedTuple):
    """The first message. It comes with the descriptor of the document."""

    seconds: float  # for each request
    password: str | None


class Request(NamedTuple):
    """One question about the document. The answer is an Ok or an Err."""

    question: str  # the name of a method of the worker's Document
    page: int | None = None
    scale: float | None = None

    @property
    def arguments(self) -> list[float]:
        return [value for value in (self.page, self.scale) if value is not None]
