"""A file's validators, and the conditional and range headers of RFC 9110, sections 13 and 14."""

import contextlib
import email.utils
import hashlib
import os
import re

from ..refusals import Refusal
from .call import Call

_TAG = re.compile(r'(?:W/)?"[^"]*"')
_RANGE = re.compile(r"bytes=(\d{0,30})-(\d{0,30})", re.ASCII | re.IGNORECASE)


def validators_of(status: os.stat_result) -> dict[str, str]:
    """Return the ETag and Last-Modified. The ETag covers the ctime, which scripts can't forge."""
    version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    validators = {"etag": f'"{hashlib.sha256(repr(version).encode()).hexdigest()[:24]}"'}
    with contextlib.suppress(ValueError, OverflowError, OSError):  # the mtime is out of range
        validators["last-modified"] = email.utils.formatdate(status.st_mtime, usegmt=True)
    return validators


def is_conditional(call: Call) -> bool:
    return any(name.startswith("if-") for name in call.headers)


def check_conditions(call: Call, status: os.stat_result | None) -> bool:
    """Raise a 412 if a precondition fails. Return False if a GET is to be answered with a 304."""
    is_read = call.scope["method"] in ("GET", "HEAD")
    tag = validators_of(status)["etag"] if status else None
    if "if-match" in call.headers:
        if not (tag and {"*", tag} & _tags(call, "if-match")):
            raise _failed("If-Match", "The file is missing, or does not have that ETag")
    elif status and _has_changed(call, "if-unmodified-since", status):
        raise _failed("If-Unmodified-Since", "The file has changed since then")
    if "if-none-match" in call.headers:
        if tag and {"*", tag, f"W/{tag}"} & _tags(call, "if-none-match"):
            if is_read:
                return False
            raise _failed("If-None-Match", "The file exists")
    elif is_read and status and _has_changed(call, "if-modified-since", status) is False:
        return False
    return True


def range_wanted(call: Call, status: os.stat_result) -> range | None:
    """Return the requested bytes, or None for the whole file. Only one valid range is honoured."""
    found = _RANGE.fullmatch(call.headers.get("range", ""))
    if not (found and any(found.groups()) and call.scope["method"] == "GET"):
        return None
    # A date is never trusted here: a file can change twice within its second.
    if call.headers.get("if-range") not in (None, validators_of(status)["etag"]):
        return None
    (first, last), size = found.groups(), status.st_size
    if first and last and int(last) < int(first):
        return None
    if first:
        wanted = range(int(first), min(int(last) + 1, size) if last else size)
    else:
        wanted = range(max(size - int(last), 0), size)
    if not wanted:
        advice = "Ask for a range inside it, or leave out Range."
        refusal = Refusal(416, "range_not_satisfiable", f"The file has {size} bytes.", advice)
        refusal.headers["Content-Range"] = f"bytes */{size}"
        raise refusal
    return wanted


def _tags(call: Call, header: str) -> set[str]:
    value = ",".join(call.headers.getlist(header))
    return {"*"} if value == "*" else set(_TAG.findall(value))


def _has_changed(call: Call, header: str, status: os.stat_result) -> bool | None:
    """Return whether the file is newer than the header's date, or None if that is invalid."""
    with contextlib.suppress(ValueError, OverflowError):
        if date := email.utils.parsedate_tz(call.headers.get(header, "")):
            return int(status.st_mtime) > email.utils.mktime_tz(date)
    return None


def _failed(header: str, cause: str) -> Refusal:
    advice = "GET the file for its contents and its ETag, and decide again."
    return Refusal(412, "precondition_failed", f"{cause} ({header}).", advice)
