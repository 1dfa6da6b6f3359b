"""The program of a PDFium worker: take one open file, and answer questions about it."""

import heapq  # noqa: F401 (Counter imports it late, and a worker can import nothing)
import signal
from typing import Any

import pypdfium2 as pdfium

from ....sandbox import wire
from ....sandbox.channel import Channel
from ....sandbox.program import Surroundings
from ....sandbox.results import Err, Ok, Result, UnwrapError
from ..messages import Opening, Request
from .document import Document

_REHEARSAL = b"""%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 30 30]/Contents 4 0 R/Resources<</Font<</F
<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj
4 0 obj <</Length 28>> stream
BT /F 9 Tf 9 9 Td (Aa) Tj ET
endstream endobj
trailer <</Root 1 0 R>>
"""


class Program:
    revive = None

    def __init__(self, settings: None, surroundings: Surroundings) -> None:
        self._may_open = surroundings.may_open
        signal.signal(signal.SIGALRM, signal.SIG_DFL)

    def warm(self) -> None:
        """In the fork server, this has PDFium list the system's fonts once for all workers."""
        if self._may_open:
            with pdfium.PdfDocument(_REHEARSAL) as document:
                document[0].get_textpage().get_text_range()
                document[0].render().close()

    def serve(self, channel: Channel, job: tuple[Any, ...], file: int) -> None:
        opening = Opening(*job)
        document = None
        while True:
            request = Request(*channel.receive())
            answer: Result[Any]
            # Ends the process: nobody may be waiting for a page that is read ahead.
            signal.setitimer(signal.ITIMER_REAL, min(opening.seconds + 1, 1e8))
            try:
                document = document or Document(file, opening.password)
                answer = Ok(getattr(document, request.question)(*request.arguments))
            except UnwrapError as refusal:
                answer = Err(refusal.error, refusal.code)
            signal.setitimer(signal.ITIMER_REAL, 0)
            try:
                channel.send(answer)
            except wire.TooLarge as error:
                channel.send(Err(f"The answer is too large: {error}.", "resource_limit"))
