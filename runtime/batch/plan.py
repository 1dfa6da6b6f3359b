"""The list of files that an unfinished batch must process, kept beside its results.

A run that is killed may have written files, and has no line that names them. Matching the pattern
again would take those files for inputs.
"""

import contextlib
import json
import os

from .lines import FORMAT, Batch
from .results import beside


class Plan:
    def __init__(self, results: str, batch: Batch, pattern: str) -> None:
        self._path = beside(results, "plan")
        self._draft = beside(results, "draft")
        self._heading = {"format": FORMAT, "batch": batch.digest, "each": pattern}

    def load(self) -> list[str] | None:
        try:
            with open(self._path, "rb") as file:
                saved = json.load(file)
        except (FileNotFoundError, ValueError, RecursionError):
            return None
        match saved:
            case {"paths": list(paths), **heading} if heading == self._heading:
                return paths if all(isinstance(path, str) for path in paths) else None
        return None

    def save(self, paths: list[str]) -> None:
        draft = self._draft
        try:
            _remove(draft)
            with open(draft, "x") as file:
                json.dump({**self._heading, "paths": paths}, file)
                file.flush()
                os.fsync(file.fileno())
            os.rename(draft, self._path)
        except OSError as error:
            with contextlib.suppress(OSError):
                os.unlink(draft)
            raise OSError(
                f"The list of files to do can't be kept beside --out: {error.strerror}. "
                "Put that right, and run the same command again."
            ) from None

    def discard(self) -> None:
        _remove(self._path)


def _remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        os.unlink(path)
