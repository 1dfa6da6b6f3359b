"""A workspace's record: its token secret, and the names of the sessions that are awake.

The record is a JSON file that survives a restart, in a folder that no script or request can reach.
"""

import contextlib
import json
import secrets
import threading
from typing import Any

from ....capabilities.fs.directory import DataDirectory

FOLDER = ".capsand-service"  # no workspace's name starts with a dot
_MOST_SESSIONS = 1000


class Record:
    """The methods block, so call them on a thread."""

    def __init__(self, root: DataDirectory, workspace: str) -> None:
        self._root = root
        self._path = f"{FOLDER}/{workspace}.json"
        self._lock = threading.Lock()

    def secret(self) -> str | None:
        """Return the key that signs the workspace's tokens. Deleting it revokes them."""
        secret: str | None = self._read().get("secret")
        return secret

    def make_secret(self) -> str:
        with self._lock:
            if "secret" not in (record := self._read()):
                self._write(record := record | {"secret": secrets.token_hex(32)})
            return str(record["secret"])

    def sessions(self) -> list[str]:
        return list(self._read().get("sessions", []))

    def note_session(self, name: str, *, is_open: bool) -> bool:
        """Record whether a session is awake. Return whether it was recorded as awake before."""
        with self._lock:
            names = (record := self._read()).get("sessions", [])
            if (was_open := name in names) != is_open:
                names = [*names, name] if is_open else [each for each in names if each != name]
                self._write(record | {"sessions": names[-_MOST_SESSIONS:]})
            return was_open

    def forget(self) -> None:
        with self._lock:
            if self._root.use("look", self._path).status:
                self._root.use("remove", self._path)

    def _read(self) -> dict[str, Any]:
        if self._root.use("look", self._path).status:
            with contextlib.suppress(ValueError):
                return dict(json.loads(self._root.use("read", self._path)))
        return {}  # the file is missing, or a power cut has left it empty

    def _write(self, record: dict[str, Any]) -> None:
        self._root.use("write", self._path, json.dumps(record | {"format": 1}).encode())
