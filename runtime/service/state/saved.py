"""A workspace's saved sessions, in a folder beside its record that no script or request can reach.

Each has two files, named by a hash of the session's name. `HASH.state` is what `Session.save`
wrote. `HASH.json` has the name; it is written last, so a session is saved only if that file is
whole. All of this uses the disk, and so is for threads.
"""

import contextlib
import hashlib
import json
import os
from pathlib import Path
from typing import Any

from ...session import Session


class SavedSessions:
    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)

    def names(self) -> list[str]:
        return [note["name"] for note in map(_read, self.folder.glob("*.json")) if note]

    def find(self, name: str) -> Path | None:
        """Return the file to resume from."""
        return self._path(name, "state") if _read(self._path(name, "json")) else None

    def save(self, name: str, session: Session) -> int:
        """Return the bytes that it takes. The resumed session itself names what is left out."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        session.save(state := self._path(name, "state"))
        with self._path(name, "json").open("w") as file:
            size = file.write(json.dumps({"format": 1, "name": name}))
            file.flush()
            os.fsync(file.fileno())
        return size + state.stat().st_size

    def remove(self, name: str) -> bool:
        """Return whether there was such a session."""
        was_saved = self.find(name) is not None
        for suffix in ("json", "state"):
            self._path(name, suffix).unlink(missing_ok=True)
        return was_saved

    def _path(self, name: str, suffix: str) -> Path:
        digest = hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()
        return self.folder / f"{digest}.{suffix}"


def _read(path: Path) -> Any:
    with contextlib.suppress(FileNotFoundError, ValueError):
        return json.loads(path.read_bytes())
    return None
