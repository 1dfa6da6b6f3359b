"""A workspace's saved sessions, in a folder beside its record that no script or request can reach.

Each session has two files, named by a hash of its name. `HASH.state` is what `Session.save` wrote.
`HASH.json` holds the name and is written last, so a session counts as saved only if that file is
complete. Everything here blocks, and runs on threads.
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
        """Return the file to resume from, or None if the session is not saved."""
        return self._path(name, "state") if _read(self._path(name, "json")) else None

    def save(self, name: str, session: Session) -> int:
        """Save a session, and return the size of its files in bytes."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        session.save(state := self._path(name, "state"))
        with self._path(name, "json").open("w") as file:
            size = file.write(json.dumps({"format": 1, "name": name}))
            file.flush()
            os.fsync(file.fileno())
        return size + state.stat().st_size

    def remove(self, name: str) -> bool:
        """Delete a session's files. Return whether it was saved."""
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
