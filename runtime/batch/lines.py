"""What a batch runs, and the line that records each run. docs/batches.md has the format."""

import base64
import functools
import hashlib
import json
import os
from typing import Any

import attrs

from ..outcome import Outcome
from ..runs.transcript import printable

FORMAT = 1
_FIELDS = (
    *("ok", "value", "error", "stdout", "stderr", "exit_code", "truncated"),
    *("files", "images", "displays", "warnings", "seconds"),
)


@attrs.frozen
class Line:
    """One run's JSON line, with the fields that resuming and the summary need."""

    text: bytes
    path: str
    failure: str | None  # the error's kind
    message: str
    files: list[str]
    batch: str
    data: str

    @classmethod
    def of(cls, text: bytes, fields: Any) -> "Line":
        """Make a Line from parsed JSON. Raise ValueError if the fields don't fit the format."""
        match fields:
            case {"batch": str(batch), "data": str(data), "path": str(path), "files": list(files)}:
                if isinstance(exact := fields.get("path_base64"), str):
                    path = os.fsdecode(base64.b64decode(exact))
                files = [str(name) for name in files]
                match fields:
                    case {"ok": True}:
                        return cls(text, path, None, "", files, batch, data)
                    case {"error": {"kind": str(kind), "message": str(message)}}:
                        return cls(text, path, kind, message, files, batch, data)
        raise ValueError("not a line of results")


@attrs.frozen
class Batch:
    source: str
    inputs: dict[str, str]
    data: str  # an absolute path without symbolic links

    @functools.cached_property
    def digest(self) -> str:
        """The batch's identity. It omits the limits, so a timeout can be retried with more time."""
        identity = json.dumps([self.source, self.inputs], sort_keys=True)
        return hashlib.sha256(identity.encode()).hexdigest()[:16]

    @property
    def opening(self) -> bytes:
        """The bytes with which every line of this batch begins."""
        return json.dumps({"format": FORMAT, "batch": self.digest}).encode()[:-1]

    def inputs_for(self, path: str) -> dict[str, str]:
        return {**self.inputs, "path": path}

    def line(self, path: str, outcome: Outcome) -> Line:
        fields: dict[str, Any] = {"format": FORMAT, "batch": self.digest, "path": printable(path)}
        if fields["path"] != path:  # strict readers of JSON refuse half a surrogate pair
            fields["path_base64"] = base64.b64encode(os.fsencode(path)).decode()
        whole = attrs.evolve(outcome, calls=[]).to_dict()
        fields |= {name: whole[name] for name in _FIELDS}
        fields |= {"seconds": round(outcome.seconds, 4), "data": printable(self.data)}
        return Line.of(json.dumps(fields).encode() + b"\n", fields)
