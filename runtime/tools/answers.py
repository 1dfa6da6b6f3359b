"""A tool's answer, its failures, and the accounting that keeps it within a client's size limit.

A failure is an answer too. It has an error code, a message, and advice on how to recover.
"""

import json
from typing import Any, NoReturn

import attrs

from ...capabilities.image.shrinking import Picture
from ...sandbox.results import UnwrapError
from ..runs.transcript import printable, shortened

MAX_PAYLOAD_BYTES = 512 << 10
_MOST_RESULT_BYTES = 990_000  # Claude Desktop refuses a result of over 1 MB
# MCP carries a JSON answer twice: as structured content, and escaped again as text.
ROOM_FOR_JSON = _MOST_RESULT_BYTES // 2
_LONGEST_MESSAGE = 1000

HOW_TO_NAME_PAGES = "Write pages like 3, 1-5 or 1,3,5-7."
_START_AGAIN = "Call again without a cursor."
_RECOVERIES = {
    "file_not_found": "Check the path. list_documents gives the files that there are.",
    "not_a_file": "Give the path of a file. list_documents gives the documents in a folder.",
    "not_a_directory": "Give the path of a folder, or leave it out.",
    "path_outside_root": "Give a path inside the data directory, relative to it.",
    "permission_denied": "The application does not allow this. Go on without it.",
    "invalid_pdf": "Use another copy of the file, or other pages of it.",
    "encrypted_pdf": "Call again with the right password argument.",
    "invalid_document": "Do as the message says, or use another copy of the file.",
    "encrypted_document": "No password opens it here. Ask the user for a copy without one.",
    "invalid_page": "Pages count from 1. pdf_info gives their number.",
    "invalid_page_range": HOW_TO_NAME_PAGES,
    "invalid_argument": "Correct the argument, and call again.",
    "invalid_cursor": _START_AGAIN,
    "stale_cursor": _START_AGAIN,
    "resource_limit": "Ask for less in one call.",
    "ocr_unavailable": "Call again without ocr, and look at a picture of the page.",
    "ocr_failed": "Look at a picture of the page.",
    "internal_error": "The file is not at fault. Try another tool, and tell the user.",
    "unsupported": "The reader can't do that. Use another tool, or tell the user.",
}
_DEFAULT_RECOVERY = "Call again. If it fails in the same way, tell the user."


@attrs.frozen
class Answer:
    text: str
    data: dict[str, Any]
    images: list[Picture] = attrs.Factory(list)
    is_error: bool = False


class ToolFailure(UnwrapError):
    """A refusal with advice of its own, in place of the usual advice for its code."""

    def __init__(self, code: str, message: str, recovery: str) -> None:
        super().__init__(message, code)
        self.recovery = recovery


def fail(code: str, message: str, recovery: str) -> NoReturn:
    raise ToolFailure(code, message, recovery)


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def size_of(value: object) -> int:
    return len(as_json(value).encode(errors="backslashreplace"))


def room_taken(value: object) -> int:
    """Return how much of ROOM_FOR_JSON a value uses: the mean of its plain and escaped sizes."""
    return (size_of(value) + size_of(as_json(value)) + 1) // 2


def room_for_pictures(*parts: object) -> int:
    """Return the bytes, before base64, that an answer with these parts has left for pictures."""
    return max(_MOST_RESULT_BYTES - sum(map(size_of, parts)), 0) * 3 // 4


def json_answer(data: dict[str, Any], images: list[Picture] | None = None) -> Answer:
    data = encodable(data)
    return Answer(as_json(data), data, images or [])


def text_answer(text: str, data: dict[str, Any]) -> Answer:
    return Answer(printable(text), encodable(data))


def failure_answer(refusal: UnwrapError) -> Answer:
    recovery = getattr(refusal, "recovery", None) or _RECOVERIES.get(
        refusal.code, _DEFAULT_RECOVERY
    )
    message = printable(shortened(refusal.error, _LONGEST_MESSAGE))
    data = {"error": refusal.code, "message": message, "recovery": recovery}
    return Answer(json.dumps(data, ensure_ascii=False), data, is_error=True)


def encodable(value: Any) -> Any:
    """Escape the lone surrogates that a file's name or text may hold, which UTF-8 can't encode."""
    if isinstance(value, dict):
        return {encodable(key): encodable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [encodable(item) for item in value]
    return printable(value) if isinstance(value, str) else value
