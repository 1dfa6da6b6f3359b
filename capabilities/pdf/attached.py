"""A document's attachments, as questions to its worker.

Each is unpacked by a question of its own, so one that ends the worker costs the others nothing.
"""

from ...sandbox.results import UnwrapError
from ...sandbox.spelling import nearest
from ..core.connection import Connection
from ..core.context import current_run
from ..core.refusals import refuse
from ..core.shapes import Count
from .protocols import PDF

_UNKNOWN_SIZE = -1
_MOST_OVERRUNS = 3  # each may have taken a worker's whole time, so no more sizes are asked for


def listing(parser: Connection) -> list[PDF.Attachment]:
    found, overruns = [], 0
    for index, name in enumerate(names_in(parser)):
        is_known, size = False, 0
        try:
            if overruns < _MOST_OVERRUNS:
                is_known, size = parser.ask(tuple[bool, Count], "attachment_size", index)
        except UnwrapError:
            current_run().deadline.check()
            overruns += 1
        found.append(PDF.Attachment(name, size if is_known else _UNKNOWN_SIZE))
    return found


def contents(parser: Connection, name: str) -> bytes:
    if name not in (names := names_in(parser)):
        guess = f" Did you mean '{near}'?" if (near := nearest(name[:200], names[:200])) else ""
        advice = "pdf.attachments lists them." if names else "It has none."
        refuse("file_not_found", f"The PDF has no attachment '{name[:200]}'.{guess} {advice}")
    data, is_damaged = parser.ask(tuple[bytes, bool], "attachment", names.index(name))
    if is_damaged:
        # No refusal: some programs write a wrong sum for a sound file.
        current_run().output.warn(
            f"The attachment '{name[:200]}' fails its checksum: it may be damaged."
        )
    return bytes(data)


def names_in(parser: Connection) -> list[str]:
    names: list[str] = parser.ask(list[str], "attachment_names")
    return names
