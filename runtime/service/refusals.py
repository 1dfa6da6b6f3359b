"""Every failure of a request, as a status with `{"error", "message", "recovery"}`."""

import errno

from starlette.responses import JSONResponse

from ...sandbox.results import UnwrapError
from ..tools.answers import ToolFailure, failure_answer

_OF_FILES = {
    "file_not_found": (404, "Check the path against the workspace's listing."),
    "path_outside_root": (400, "Give a path inside the workspace, relative to it."),
    "invalid_argument": (400, "Correct the request, and send it again."),
    "not_a_file": (409, "Give the path of a file."),
    "not_a_directory": (409, "Choose another path, or delete the file that is in the way."),
    "permission_denied": (403, "Choose another path."),
    "resource_limit": (429, "Try again shortly."),
}
_OF_ERRNOS = {errno.ENOTEMPTY: 409, errno.ELOOP: 409, errno.ENOSPC: 507, errno.EDQUOT: 507}
TELL_THE_OPERATOR = "Try again. If it fails in the same way, tell whoever runs the service."


class Refusal(ToolFailure):
    """To a script or a tool, it is an `Err` like any other."""

    def __init__(self, status: int, code: str, message: str, recovery: str) -> None:
        super().__init__(code, message, recovery)
        self.status = status
        self.headers = {"Retry-After": "1"} if status in (429, 503, 504) else {}

    def response(self) -> JSONResponse:
        return JSONResponse(failure_answer(self).data, self.status, self.headers)


def invalid(message: str, recovery: str = _OF_FILES["invalid_argument"][1]) -> Refusal:
    return Refusal(400, "invalid_argument", message, recovery)


def too_large(message: str, recovery: str) -> Refusal:
    return Refusal(413, "resource_limit", message, recovery)


def too_many(message: str, recovery: str) -> Refusal:
    return Refusal(429, "resource_limit", message, recovery)


def as_refusal(error: UnwrapError) -> Refusal:
    """Gives a status to what the file system has refused."""
    if isinstance(error, Refusal):
        return error
    status = _OF_ERRNOS.get(getattr(error, "errno", 0), 500)
    advice = "Choose another path, or clear this one." if status == 409 else TELL_THE_OPERATOR
    status, advice = _OF_FILES.get(error.code, (status, advice))
    return Refusal(status, error.code, error.error, advice)
