"""A failed file call has two forms: an `Err` for `fs`, and an errno for a system call."""

import contextlib
import errno
import os
from collections.abc import Iterator

from ..results import UnwrapError

_EXPLANATIONS = {
    errno.ENOENT: ("file_not_found", "File not found: {}"),
    errno.ENOTDIR: ("not_a_directory", "Not a directory: {}, or a folder on the way to it"),
    errno.EISDIR: ("not_a_file", "Not a file: {} is a directory"),
    errno.EACCES: ("permission_denied", "Permission denied: {}"),
    errno.EPERM: ("permission_denied", "Permission denied: {}"),
    errno.EROFS: ("permission_denied", "The data directory is on a read-only disk: {}"),
    errno.ENAMETOOLONG: ("invalid_argument", "A name is too long (most disks take 255 bytes): {}"),
    errno.EXDEV: ("io_error", "Only a file can be moved to another disk: {}. Use shutil.move."),
    errno.ENOTEMPTY: ("io_error", "The directory is not empty: {}. Remove what is in it first."),
    **dict.fromkeys(
        (errno.ENOSPC, errno.EDQUOT),
        ("io_error", "The disk is full, so {} was left as it was. Remove files, or write less."),
    ),
    **dict.fromkeys(
        (errno.EMFILE, errno.ENFILE),
        ("resource_limit", "The host has too many files open to use {}. Close some, or try later."),
    ),
}
_ERRNO_OF_CODE = {
    "file_not_found": errno.ENOENT,
    "invalid_argument": errno.EINVAL,
    "io_error": errno.EIO,
    "resource_limit": errno.EDQUOT,
}


class Refusal(UnwrapError):
    """A refusal for which a system call has a particular errno."""

    def __init__(self, error: str, code: str, number: int) -> None:
        super().__init__(error, code)
        self.errno = number


class UsualRefusal(Refusal):
    """A refusal that Linux makes too. A system call gets just the errno, and `fs` the message."""


class Outside(UnwrapError):
    """The path lies in no mount. The message does not repeat it, since it may be the host's."""

    def __init__(self, path: str = "") -> None:
        cause = "The path leads outside the data directory."
        super().__init__(f"{cause} Use a relative one, such as 'notes/a.txt'.", "path_outside_root")
        # Absolute and normalized, or empty if a link that the host made led outside.
        self.path = path


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def not_permitted(message: str) -> Refusal:
    return Refusal(message, "permission_denied", errno.EPERM)


def as_errno(error: OSError | UnwrapError) -> tuple[int, str]:
    """Return the errno, and a message if the errno's standard text does not explain the error."""
    if isinstance(error, OSError):
        return error.errno or errno.EIO, ""
    if isinstance(error, Refusal):
        return error.errno, "" if isinstance(error, UsualRefusal) else error.error
    return _ERRNO_OF_CODE.get(error.code, errno.EACCES), error.error


def as_refusal(error: OSError, path: str) -> UnwrapError:
    """Word an OSError for a script. The error's own `filename` may be a host path, so omit it."""
    shown = (path if len(path) < 200 else path[:200] + "...") or "."
    code, message = _EXPLANATIONS.get(error.errno or 0, ("io_error", None))
    cause = error.strerror or os.strerror(error.errno or errno.EIO)
    return UnwrapError(message.format(shown) if message else f"{shown}: {cause}", code)


@contextlib.contextmanager
def explained(path: str) -> Iterator[None]:
    """Turn an OSError in the block into an `UnwrapError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise as_refusal(error, path) from None


def reraise_if_resource_limit(refusal: UnwrapError) -> None:
    """Re-raise a resource limit, for callers that treat other refusals as "nothing is there"."""
    if refusal.code == "resource_limit":
        raise refusal
