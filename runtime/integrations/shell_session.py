"""The session behind Inspect and deepagents, which expect a container: commands and file copies.

A file is copied by a step of the session, never by the application. So a path means what it means
to a command, `/tmp` included, and no link that a command has made can lead to a file of the host.
"""

import errno

import attrs

from ..outcome import Outcome
from ..runs.grants import Terms
from ..runs.runner import Runner

_LARGEST_PIECE = 32 << 20  # well within the size of one value
_SIGNALLED = 128  # a shell adds the signal's number to this

# This reads `size` bytes of a file or, if `size` is 0, writes its standard input to the file. A
# mode that allows nobody is honoured even for root, so that the result is the same for every user.
_COPY = """
def _copy(path, start, size):
    import errno, os, shutil, sys
    try:
        needed = 0o444 if size else 0o222
        if (size or os.path.exists(path)) and not os.stat(path).st_mode & needed:
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        if size:
            with open(path, "rb") as file:
                if start:
                    file.seek(start)
                return file.read(size)
        if not os.path.exists(folder := os.path.dirname(path) or "."):
            os.makedirs(folder)
        with open(path, "wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
    except (OSError, ValueError) as error:
        number = getattr(error, "errno", None) or errno.EINVAL
        return Err(getattr(error, "strerror", None) or str(error), str(number))

_copy(*_request)
"""


class ShellSession:
    def __init__(self, runner: Runner, terms: Terms, *, staged: bool = False) -> None:
        if not terms.has_programs:
            raise ValueError("A shell needs programs. Make the runtime with programs=True.")
        # A notebook would display each piece of a file that is read.
        terms = attrs.evolve(terms, notebook=False, keeps_commands_apart=True)
        self.session = runner.session_on(terms, staged=staged)
        self._piece = min(_LARGEST_PIECE, (terms.limits.memory_mb << 20) // 8)

    def read(self, path: str, most: int) -> bytes:
        """Return a file's contents. Raise OSError, with EFBIG if they exceed `most` bytes."""
        data = bytearray()
        while len(data) <= most:
            size = min(self._piece, most + 1 - len(data))
            data += (piece := self._copy(path, len(data), size))
            if len(piece) < size:
                return bytes(data)
        raise OSError(errno.EFBIG, f"The file has more than {most:,} bytes. Split it", path)

    def write(self, path: str, data: bytes) -> None:
        """Write a file, and make its folders. Raise OSError on failure."""
        self._copy(path, 0, 0, data)

    def _copy(self, path: str, start: int, size: int, stdin: bytes | None = None) -> bytes:
        outcome = self.session.run(_COPY, inputs={"_request": [path, start, size]}, stdin=stdin)
        if not (error := outcome.error):
            return outcome.value if isinstance(outcome.value, bytes) else b""
        if error.code and error.code.isdecimal():
            raise OSError(int(error.code), error.message, path)
        raise OSError(
            errno.ETIMEDOUT if error.kind == "timeout" else errno.EIO, error.message, path
        )


def status_of(outcome: Outcome) -> int:
    """Return the exit status as a shell would report it."""
    return outcome.exit_code if outcome.exit_code >= 0 else _SIGNALLED - outcome.exit_code
