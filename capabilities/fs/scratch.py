"""A run's or a session's `/tmp`: a folder of the host's that nothing else is given."""

import os
import weakref

from ...sandbox.paths import SCRATCH_ROOT
from .directory import DataDirectory
from .janitor import janitor


class Scratch(DataDirectory):
    def __init__(self) -> None:
        import tempfile  # slow to load

        path = tempfile.mkdtemp(prefix=".capsand-")
        self._remove = weakref.finalize(self, _remove, path, os.getpid())
        super().__init__(path)
        self.shown_as = SCRATCH_ROOT
        janitor.note(self.root, self.host_paths[0])

    def remove(self) -> None:
        """Its descriptor goes too, without waiting for the garbage collector."""
        self._remove()
        self.root = -1
        self._close_root()


def _remove(path: str, owner: int) -> None:
    import shutil

    if os.getpid() == owner:  # else the application has forked
        shutil.rmtree(path, ignore_errors=True)
