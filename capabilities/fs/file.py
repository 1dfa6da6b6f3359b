"""The handle that `fs.openFile` returns, for data too large to pass in one piece.

During a run the real file is open in the supervisor, and this object knows only its number.
"""

import contextlib
import copy
import functools
import weakref
from collections.abc import Callable
from typing import Any, Self

from ...sandbox.files.members import Members
from ...sandbox.host.file_client import FileClient
from ...sandbox.protocol.supervision import Use
from ...sandbox.results import Err, Ok, Result, UnwrapError
from ..core.branching import Branch
from ..core.context import current_run
from ..core.interface import capability, hook, traits
from ..core.refusals import refusals_as_err, refuse
from .directory import DataDirectory

MODES = ("r", "w", "a", "x", "r+", "w+", "a+", "x+")


@capability
class File:
    """An open file of bytes. Writes reach the named file only when it is closed."""

    def __init__(self, directory: DataDirectory, path: str, mode: str) -> None:
        """Open the file. It stays with the run that opens it, on whichever thread it is used."""
        self._mode = mode
        self._is_open = True
        self._closed_with: Result[None] = Ok(None)
        self._use: Callable[..., Any]
        self._release: Callable[[], object] | None = None  # set only outside a run
        if (files := current_run().files) is None:
            space, own = directory.new_workspace(), dict[int, Any]()
            self._release = weakref.finalize(self, _release, space, own, directory)
            number, self._path = Members(space, own).open_file(path, mode)
            self._use = lambda *call: Members(space, own).use_file(number, *call)
        else:
            self._number, self._path = directory.use("open_file", path, mode)
            self._use = functools.partial(_use_through, files, self._number)

    @traits("read")
    @refusals_as_err
    def read(self, size: int | None = -1) -> Result[bytes]:
        """Up to `size` bytes, or all the rest. Empty at the end."""
        self._require("r")
        return Ok(self._use("read", -1 if size is None else size))

    @traits("write")
    @refusals_as_err
    def write(self, data: bytes) -> Result[int]:
        """Write all of `data`. After a failed write, the file is left as it was before opening."""
        self._require("wax")
        self._use("write", bytes(data))
        return Ok(len(data))

    @traits("write")
    @refusals_as_err
    def truncate(self, size: int) -> Result[None]:
        """Cut the file to `size` bytes, or fill it to that size with zeros."""
        self._require("wax")
        return Ok(self._use("truncate", size))

    @refusals_as_err
    def seek(self, offset: int, whence: int = 0) -> Result[int]:
        """Move to `offset` from the start (0), from here (1) or from the end (2)."""
        self._require("rwax")
        return Ok(self._use("seek", offset, whence))

    def close(self) -> Result[None]:
        """Save what was written. Closing twice is harmless."""
        try:
            self._end("close")
        except UnwrapError as refusal:
            self._closed_with = Err(refusal.error, refusal.code)
        return self._closed_with

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if error_type:
            self._abandon()
        else:
            self.close().unwrap()

    @hook("path")
    def _where(self) -> str:
        return self._path

    @hook("abandon")
    def _abandon(self) -> None:
        with contextlib.suppress(UnwrapError):
            self._end("abandon")

    def _copy_for_branch(self, branch: Branch) -> Self:
        if self._release is not None:
            refuse("unsupported", f"it holds {self._path}, which the application opened. Close it")
        twin = copy.copy(self)
        twin._use = functools.partial(_use_through, branch.files, self._number)
        return twin

    def _end(self, how: str) -> None:
        if self._is_open:
            self._is_open = False
            try:
                self._use(how)
            finally:
                if self._release is not None:
                    self._release()

    def _require(self, modes: str) -> None:
        if not self._is_open:
            raise ValueError("this File is closed")
        if self._mode[0] not in modes and "+" not in self._mode:
            raise ValueError(f"this File was opened with mode '{self._mode}'")


def _use_through(files: FileClient, number: int, *call: object) -> Any:
    return files.request(Use("use_file", (number, *call)))[0]


def _release(space: Any, files: dict[int, Any], _: DataDirectory) -> None:
    """Abandon what is still open. The last argument keeps the directory open until now."""
    for file in files.values():
        file.abandon()
    space.close()
