"""The files that a batch finds when it resumes."""

import json

from capsand.runtime.batch.lines import FORMAT, Batch
from capsand.runtime.batch.plan import Plan
from capsand.runtime.batch.results import ResultsFile, beside

from ..target import scratch, target

_BATCH = Batch("1", {}, "/usr")  # any folder that exists
_START = {"format": FORMAT, "batch": _BATCH.digest}
_DONE = json.dumps(_START | {"path": "a.pdf", "ok": True, "files": ["b"], "data": _BATCH.data})
_FAILED = _DONE.replace("true", 'false, "error": {"kind": "err", "message": "m"}')
_WORDS = [
    "\n",
    "\0",
    "[",
    "1, ",
    "null",
    '"\\ud800"',
    "\\u0000",
    '"path_base64": "/w==", ',
    '"/", ',
]


@target(f"{_DONE}\n{_FAILED}\n{_DONE[:50]}", _DONE, _DONE.replace(_BATCH.data, "/"), words=_WORDS)
def batch_results(data: bytes) -> None:
    """Refused and left as it was, or read with no whole line harmed, and the same once more."""
    (path := scratch() / "results.jsonl").write_bytes(data)
    with ResultsFile(str(path), _BATCH) as results:
        try:
            paths = [line.path for line in results.read()]
        except ValueError as refusal:
            assert "--out" in str(refusal) and path.read_bytes() == data
            return
        assert path.read_bytes().startswith(data[: data.rfind(b"\n") + 1])
        results.add(f"{_DONE}\n".encode())
        assert [line.path for line in results.read()] == [*paths, "a.pdf"]


@target(json.dumps(_START | {"each": "*", "paths": ["a.pdf", "d/b.pdf"]}), words=_WORDS)
def batch_plan(data: bytes) -> None:
    """Passed over, or the very paths that the file holds."""
    results = str(scratch() / "results.jsonl")
    with open(beside(results, "plan"), "wb") as file:
        file.write(data)
    plan = Plan(results, _BATCH, "*")
    if (paths := plan.load()) is not None:
        assert paths == json.loads(data)["paths"]
