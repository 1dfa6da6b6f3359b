"""A process that sleeps until the host ends, and then removes the temporary files that it left.

No system call gives an unnamed file a name that is taken, so a host can be killed between two.
Nor can a killed host remove the folders that its runs had as `/tmp`.
"""

import atexit
import contextlib
import os
import subprocess
import sys

from ...sandbox.host import forks

_SLOT_BYTES = 1 << 15  # holds the deepest path

# Folder by folder, since the whole path may be longer than the system takes.
_PROGRAM = f"""
import os, sys
ledger = int(sys.argv[1])
os.read(0, 1)
for start in range(0, os.fstat(ledger).st_size, {_SLOT_BYTES}):
    *folders, name = os.pread(ledger, {_SLOT_BYTES}, start).partition(bytes(1))[0].split(b"/")
    try:
        for folder in folders:
            os.chdir(folder or "/")
        if name.startswith(b".capsand-"):
            __import__("shutil").rmtree(name) if os.path.isdir(name) else os.unlink(name)
    except OSError:
        pass
"""


class _Janitor:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._ledger = -1
        forks.watch(self)
        atexit.register(self._dismiss)

    def note(self, slot: int, path: str) -> None:
        """Before the name is made. It is random, so the note need never be taken back."""
        # Without a janitor the write is as good, unless the host is killed in it.
        with contextlib.suppress(OSError), forks.put_off:
            if self._ledger < 0:
                self._ledger = unnamed_file()
            os.pwrite(self._ledger, os.fsencode(path) + b"\0", slot * _SLOT_BYTES)
            if self._process is None or self._process.poll() is not None:
                self._dismiss()
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-c", _PROGRAM, str(self._ledger)],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=[self._ledger],
                    env={},
                    cwd="/",
                    start_new_session=True,  # a signal to the host's group must spare it
                )

    def after_fork(self) -> None:
        if self._process:
            self._process.returncode = 0
            self._dismiss()
        if self._ledger >= 0:
            os.close(self._ledger)
            self._ledger = -1

    def _dismiss(self) -> None:
        process, self._process = self._process, None
        if process and process.stdin:
            process.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(1)


def unnamed_file() -> int:
    with contextlib.suppress(AttributeError, OSError):
        return os.memfd_create("capsand")
    import tempfile  # slow to load

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


janitor = _Janitor()
