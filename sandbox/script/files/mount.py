"""What this worker has been told of its files, and how it asks the host about one."""

import errno
import os
from typing import Any

from ... import paths
from ...protocol import messages
from ..host_client import host


class Mount:
    is_trapped = False
    is_active = False  # not while the fork server loads its libraries
    is_restricted = False
    is_notebook = False
    is_plain = False
    data_access = ""  # "write", "read", or none where `fs` is withheld
    stdin = 0  # where calls are not trapped, the host's number for what it gave
    library: tuple[str, ...] = ()  # each with a slash at its end

    @property
    def temporary_folder(self) -> str:
        is_closed = self.is_active and self.data_access != "write"
        is_apart = is_closed or self.is_notebook or self.is_plain
        return paths.SCRATCH_ROOT if is_apart else paths.DATA_ROOT

    def is_library(self, path: str) -> bool:
        return (os.path.normpath(path) + "/").startswith(self.library)

    def is_the_hosts(self, path: str) -> bool:
        """Whether it lies in the data directory or in `/tmp`."""
        if not path.startswith("/"):
            return True
        is_inside = (
            paths.in_data(path) is not None or paths.below(paths.SCRATCH_ROOT, path) is not None
        )
        return is_inside and not self.is_library(path)

    def check_number(self, number: object) -> None:
        """A script that tries each descriptor should not cut its own line to the host."""
        if self.is_restricted and number == paths.CHANNEL and type(number) is int:
            raise error(errno.EBADF)


class _Undecodable(UnicodeDecodeError):
    def __str__(self) -> str:
        return self.reason


_Undecodable.__name__ = _Undecodable.__qualname__ = UnicodeDecodeError.__name__
mount = Mount()


def error(number: int, *names: Any) -> OSError:
    shown = [os.fspath(name) if isinstance(name, os.PathLike) else name for name in names]
    second = (None, *shown[1:]) if shown[1:] else ()
    return OSError(number, os.strerror(number), *shown[:1], *second)


def ask(operation: str, *args: object, names: tuple[Any, ...] = ()) -> Any:
    """`names` are the paths as the script wrote them, for an exception."""
    answer = host.ask(messages.frame(messages.FileCall(operation, args)))
    if type(answer) is not messages.Refused:
        return answer
    if answer.errno == errno.EILSEQ:
        raise _Undecodable("utf-8", b"", 0, 0, answer.message)
    raise OSError(*answer) if answer.message else error(answer.errno, *names)
