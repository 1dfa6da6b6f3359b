"""The `--out` file. One batch at a time appends to it, and no complete line is ever damaged."""

import contextlib
import fcntl
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterator
from typing import BinaryIO, NoReturn, Self

from ..runs.transcript import printable
from .lines import FORMAT, Batch, Line

ROLES = ("plan", "draft")  # of the hidden files beside the results


class ResultsFile:
    """Its methods raise ValueError if the file is not this batch's, and OSError for disk errors."""

    def __init__(self, name: str, batch: Batch) -> None:
        self._name = name
        self._path = os.path.realpath(name)
        self._batch = batch
        if os.path.exists(name) and not os.path.isfile(name):
            raise ValueError(f"{name} is not a file. Name one, or leave out --out for stdout.")
        with self._explained("opened"):
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o666)
        try:
            self._lock()
        except BaseException:
            os.close(self._descriptor)
            raise

    def read(self) -> Iterator[Line]:
        """Yield the lines. If they are this batch's, remove a half-written last line."""
        end, is_ended, folders = 0, True, {printable(self._batch.data)}
        with self._reader() as file:
            if file.read(1) not in b"{\n":  # before a line of any length is read into memory
                self._refuse("holds something other than the results of a batch")
            file.seek(0)
            for number, text in enumerate(file, 1):
                if self._is_torn(text, follows_a_line=end > 0):
                    os.ftruncate(self._descriptor, end)
                    break
                end, is_ended = end + len(text), text.endswith(b"\n")
                if text.strip():
                    line = self._parse(text, number)
                    if line.data not in folders:
                        self._check_moved(line.data)
                        folders.add(line.data)
                    yield line
        if not is_ended:
            self.add(b"\n")

    def add(self, text: bytes) -> None:
        with self._explained("written"):
            end, rest = os.fstat(self._descriptor).st_size, memoryview(text)
            try:
                while rest:
                    rest = rest[os.write(self._descriptor, rest) :]
            except OSError:
                with contextlib.suppress(OSError):
                    os.ftruncate(self._descriptor, end)
                raise
        if not self._is_still_at_path():
            self._save_elsewhere()

    def drop(self, paths: Collection[str]) -> None:
        """Replace the file, whole or not at all, with one that lacks the lines of those paths."""
        draft = beside(self._path, "draft")
        with self._explained("rewritten"), contextlib.ExitStack() as on_failure:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)  # left by a kill
            descriptor = os.open(draft, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_EXCL, 0o600)
            on_failure.callback(os.close, descriptor)
            on_failure.callback(os.unlink, draft)
            fcntl.flock(descriptor, fcntl.LOCK_EX)  # before the rename lets another batch open it
            os.fchmod(descriptor, stat.S_IMODE(os.fstat(self._descriptor).st_mode))
            with open(descriptor, "ab", closefd=False) as file:
                file.writelines(line.text for line in self.read() if line.path not in paths)
            os.fsync(descriptor)
            os.rename(draft, self._path)
            on_failure.pop_all()
        os.close(self._descriptor)
        self._descriptor = descriptor

    def sync(self) -> None:
        with self._explained("written"):
            os.fsync(self._descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def _lock(self) -> None:
        """Take a `flock`, which the kernel releases however the process ends."""
        with self._explained("locked"), contextlib.suppress(BlockingIOError):
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if self._is_still_at_path():
                return
        raise ValueError(f"Another batch is writing {self._name}. Wait, or choose another --out.")

    def _reader(self) -> BinaryIO:
        os.lseek(self._descriptor, 0, os.SEEK_SET)
        return open(self._descriptor, "rb", closefd=False)

    def _is_torn(self, text: bytes, *, follows_a_line: bool) -> bool:
        if text.endswith(b"\n"):
            return False
        if follows_a_line:
            text = text.rstrip(b"\0")  # what a power cut leaves on some file systems
        opening = self._batch.opening
        return opening.startswith(text[: len(opening)]) and _json_in(text) is None

    def _parse(self, text: bytes, number: int) -> Line:
        fields = _json_in(text)
        match fields:
            case {"format": int(version)} if version > FORMAT:
                raise ValueError(
                    f"Line {number} of {self._name} has format {version}, and this capsand reads "
                    f"format {FORMAT}. Upgrade capsand, or choose another --out."
                )
            case {"format": int(version)} if version == FORMAT:
                try:
                    line = Line.of(text, fields)
                except ValueError:
                    pass
                else:
                    if line.batch != self._batch.digest:
                        self._refuse("holds the results of another script, or of other inputs")
                    return line
        if number == 1:
            self._refuse("holds something other than the results of a batch")
        raise ValueError(
            f"Line {number} of {self._name} is not a result. Remove that line, or choose "
            "another --out."
        )

    def _check_moved(self, folder: str) -> None:
        """Refuse lines of another data directory, unless it is gone and so was probably moved."""
        if os.path.isdir(folder) and not os.path.samefile(folder, self._batch.data):
            self._refuse(f"holds the results for another data directory, {folder}")

    def _refuse(self, problem: str) -> NoReturn:
        raise ValueError(f"{self._name} {problem}. Choose another --out, or remove it.")

    def _is_still_at_path(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._descriptor), os.stat(self._path))
        except (FileNotFoundError, NotADirectoryError):
            return False

    def _save_elsewhere(self) -> NoReturn:
        """Save the lines from the open descriptor, after a script replaced or removed the file."""
        folder, name = os.path.split(self._path)
        with self._explained("found"):
            descriptor, copy = tempfile.mkstemp(prefix=f"{name}.saved-", dir=folder)
            with open(descriptor, "wb") as target, self._reader() as source:
                shutil.copyfileobj(source, target)
        raise OSError(
            f"{self._name} was moved, removed or replaced during the batch. Its lines are saved "
            f"in {copy}. To go on, move that out of the script's reach and pass it as --out."
        )

    @contextlib.contextmanager
    def _explained(self, done: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(
                f"{self._name} can't be {done}: {error.strerror}. "
                "Put that right, and run the same command again."
            ) from None


def beside(results: str, role: str) -> str:
    """Return the path of a hidden file that belongs to a results file."""
    folder, name = os.path.split(os.path.realpath(results))
    return os.path.join(folder, f".{name}.capsand-{role}")


def _json_in(text: bytes) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
