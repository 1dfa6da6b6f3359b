"""What the host sends to a PDFium worker. Both sides import this."""

from typing import NamedTuple

Box = tuple[float, float, float, float]  # left, top, right, bottom: points on the page as shown


class Opening(NamedTuple):
    """The first message. It comes with the descriptor of the document."""

    seconds: float  # for each request
    password: str | None


class Request(NamedTuple):
    """One question about the document. The answer is an Ok or an Err."""

    question: str  # the name of a method of the worker's Document
    page: int | None = None
    scale: float | None = None
    box: Box | None = None
    margins: bool | None = None
    attachment: int | None = None  # its index

    @property
    def arguments(self) -> list[object]:
        return [value for value in self[1:] if value is not None]
