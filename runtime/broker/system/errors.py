"""A refusal as an errno. Python's `open` and `os` get its words too."""

import errno

from ....capabilities.fs.directory import SystemRefusal
from ....sandbox.protocol.messages import Refused
from ....sandbox.results import UnwrapError

_NEED_NO_WORDS = {
    "file_not_found": errno.ENOENT,
    "not_a_file": errno.EISDIR,
    "not_a_directory": errno.ENOTDIR,
}
_AS_THEY_ARE = (
    *(errno.EEXIST, errno.ENOTEMPTY, errno.EXDEV, errno.EBADF, errno.EOPNOTSUPP),
    *(errno.ELOOP, errno.EBUSY),
)
_BY_CODE = {
    "invalid_argument": errno.EINVAL,
    "encoding": errno.EILSEQ,
    "io_error": errno.EIO,
    "resource_limit": errno.EDQUOT,
}


def as_errno(error: OSError | UnwrapError) -> tuple[int, Refused]:
    """For native code, and for Python."""
    own = error.errno if isinstance(error, (OSError, SystemRefusal)) else None
    if isinstance(error, OSError) or own in _AS_THEY_ARE:
        return own or errno.EIO, Refused(own or errno.EIO, "")
    if number := _NEED_NO_WORDS.get(error.code):
        return number, Refused(number, "")
    number = _BY_CODE.get(error.code, errno.EACCES)
    return own or number, Refused(number, error.error)
