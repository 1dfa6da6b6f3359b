"""How a request fails: with an HTTP status and a body of `{"error", "message", "recovery"}`."""

import errno
import logging
from typing import Any

from starlette.responses import JSONResponse

from ...sandbox.results import UnwrapError
from ..tools.answers import ToolFailure, failure_answer

_FILE_ERRORS = {
    "file_not_found": (404, "Check the path against the workspace's listing."),
    "path_outside_root": (400, "Give a path inside the workspace, relative to it."),
    "invalid_argument": (400, "Correct the request, and send it again."),
    "not_a_file": (409, "Give the path of a file."),
    "not_a_directory": (409, "Choose another path, or delete the file that is in the way."),
    "permission_denied": (403, "Choose another path."),
    "resource_limit": (429, "Try again shortly."),
}
_ERRNO_STATUSES = {errno.ENOTEMPTY: 409, errno.ELOOP: 409, errno.ENOSPC: 507, errno.EDQUOT: 507}
CLIENT_GONE = 499  # nginx's status for it. It is logged, and never sent
TELL_THE_OPERATOR = "Try again. If it fails in the same way, tell whoever runs the service."


class Refusal(ToolFailure):
    """A failed request. Inside an MCP tool call, it becomes that tool's error instead."""

    def __init__(self, status: int, code: str, message: str, recovery: str) -> None:
        super().__init__(code, message, recovery)
        self.status = status
        self.headers = {"Retry-After": "1"} if status in (429, 503, 504) else {}

    @property
    def data(self) -> Any:
        return failure_answer(self).data

    def response(self) -> JSONResponse:
        return JSONResponse(self.data, self.status, self.headers)


def invalid(message: str, recovery: str = _FILE_ERRORS["invalid_argument"][1]) -> Refusal:
    return Refusal(400, "invalid_argument", message, recovery)


def too_large(message: str, recovery: str) -> Refusal:
    return Refusal(413, "resource_limit", message, recovery)


def too_many(message: str, recovery: str) -> Refusal:
    return Refusal(429, "resource_limit", message, recovery)


def client_gone() -> Refusal:
    return Refusal(CLIENT_GONE, "client_gone", "The client has gone.", "Run it again.")


def shutting_down() -> Refusal:
    message = "The service is shutting down, and could wait no longer (--shutdown-seconds)."
    return Refusal(503, "shutting_down", message, "Send the request again.")


def as_refusal(error: BaseException) -> Refusal:
    """Map a file error to its HTTP status. Log any unexpected exception, and return a 500."""
    while isinstance(error, ExceptionGroup):  # from the MCP SDK's tasks
        error = error.exceptions[0]
    if isinstance(error, Refusal):
        return error
    if not isinstance(error, UnwrapError):
        logging.getLogger("capsand").error("A request failed", exc_info=error)
        message = f"The service failed with {type(error).__name__}. Its log has more."
        return Refusal(500, "internal_error", message, TELL_THE_OPERATOR)
    status = _ERRNO_STATUSES.get(getattr(error, "errno", 0), 500)
    advice = "Choose another path, or clear this one." if status == 409 else TELL_THE_OPERATOR
    status, advice = _FILE_ERRORS.get(error.code, (status, advice))
    return Refusal(status, error.code, error.error, advice)
