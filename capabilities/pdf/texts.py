"""Asks a confined worker about text that a reader or an OCR engine has given."""

from ..core.connection import Connection
from ..core.parsers import Failures, Parser

_PARSER = Parser(
    source=f"{__package__}.worker.texts.questions:Questions",
    noun="a text",
    failures=Failures(code="resource_limit", other_codes=("invalid_argument",), refused="{cause}"),
    blames_the_file=False,
    reads=(),
)


class Texts(Connection):
    def __init__(self, isolation: str) -> None:
        super().__init__(_PARSER.under(isolation), "the text", None)

    def as_markdown(self, text: str) -> str:
        """Escape whatever would be taken for markup."""
        return str(self.ask(str, "as_markdown", text))

    def iso_date(self, text: str) -> str:
        """Return a PDF date in ISO 8601, and any other text unchanged."""
        return str(self.ask(str, "iso_date", text))
