"""Plain programs, as SandboxFusion runs them: each in an empty directory, with files in and out."""

import base64
import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs

from ...capabilities.core.context import current_run
from ...capabilities.filesystem import FileSystem
from ...capabilities.fs.directory import DataDirectory
from ...sandbox.files.errors import explained
from ...sandbox.files.mounts import check_relative
from ...sandbox.files.scratch import new_home, remove_tree
from ...sandbox.host.file_client import FileClient
from ...sandbox.protocol.supervision import Attach, Hold
from ...sandbox.results import UnwrapError
from ..limits import Limits
from ..outcome import Outcome
from ..runs.job import Job
from ..runs.runner import Runner
from ..sandbox_runtime import SandboxRuntime, runner_of
from .bodies import RunCodeRequest
from .limits import MB, ServiceLimits
from .refusals import Refusal, invalid, too_large

_OUR_FAULTS = ("The host could not run the script", "The script's process failed in capsand's own")


class Programs:
    def __init__(self, limits: ServiceLimits, arguments: Mapping[str, Any]) -> None:
        """Raises unless a runtime can be made with those arguments."""
        self._limits = limits
        self._folders = _Folders()
        with self._folders.empty_directory() as directory:
            terms = runner_of(SandboxRuntime(directory.host_paths[0], **arguments)).terms
        self._terms = attrs.evolve(
            terms.as_plain(),
            limits=attrs.evolve(terms.limits, output_chars=limits.max_program_output),
            is_disposable=True,
        )

    def check(self, request: RunCodeRequest) -> None:
        if request.language != "python":
            message = f"Only Python is run here, and the language is {request.language[:50]!r}."
            raise Refusal(400, "unsupported_language", message, 'Send "language": "python".')
        most = self._terms.limits.files
        if max(len(request.files or ()), len(request.fetch_files or ())) > most:
            raise too_large(f"files and fetch_files may name {most} files each.", "Name fewer.")
        for path in request.fetch_files or ():
            check_relative(path)

    def run(
        self, request: RunCodeRequest, counted: Callable[[Callable[[], Outcome]], Outcome]
    ) -> dict[str, Any]:
        """On a thread."""
        limits = self._lowered_by(request)
        with self._folders.empty_directory() as directory:
            _put_files(directory, request.files or {})
            bare = FileSystem._of(directory, None, None, None)
            fs = attrs.evolve(self._terms.grants["fs"], target=bare)
            grants = self._terms.grants | {"fs": fs}
            terms = attrs.evolve(self._terms, directory=directory, grants=grants, limits=limits)
            job = Job(terms, request.code, stdin=request.stdin)
            outcome = counted(lambda: Runner(terms).run(job))
            files, notes = self._fetch(directory, request.fetch_files or [])
        answer = _answer(outcome, [*self._notes_on(outcome, limits), *notes])
        return answer | {"files": files}

    def _lowered_by(self, request: RunCodeRequest) -> Limits:
        most = self._terms.limits
        seconds = min(request.run_timeout or most.seconds, most.seconds)
        memory_mb = min(max(request.memory_limit_MB or 0, 0) or most.memory_mb, most.memory_mb)
        return attrs.evolve(most, seconds=seconds, memory_mb=memory_mb)

    def _notes_on(self, outcome: Outcome, limits: Limits) -> Iterator[str]:
        most, kind = self._terms.limits, outcome.error and outcome.error.kind
        if outcome.truncated:
            yield f"A program may print {most.output_chars} characters (--max-program-output)."
        if kind == "timeout" and limits.seconds == most.seconds:
            yield f"The service allows at most {most.seconds:g} s (--timeout)."
        if kind == "memory" and limits.memory_mb == most.memory_mb:
            yield f"The service allows at most {most.memory_mb} MB (--memory)."

    def _fetch(
        self, directory: DataDirectory, paths: list[str]
    ) -> tuple[dict[str, str], list[str]]:
        """A path with no file is left out, as SandboxFusion does."""
        files, notes, room = {}, [], self._limits.max_request * MB
        for path in dict.fromkeys(paths):
            with contextlib.suppress(UnwrapError):
                if (size := directory.use("stat", path).st_size) > room:
                    most = f"{self._limits.max_request:g} MB (--max-request)"
                    notes.append(f"{path} is left out: the fetched files may have {most}.")
                    continue
                starts = range(0, size or 1, MB)
                data = b"".join(directory.use("read", path, start, MB) for start in starts)
                files[path], room = base64.b64encode(data).decode(), room - size
        return files, notes


class _Folders:
    """The programs' directories. They lie in a supervisor's own folder, which that removes if the
    service is killed.
    """

    def __init__(self) -> None:
        self._home = new_home()
        os.mkdir(self._home, 0o700)
        top = DataDirectory(self._home)
        attachment = Attach(top.folder, {}, {}, self._home, None, False, False, None, None)
        self._guard = FileClient(top, lambda: (attachment, [top.descriptor]))
        self._guard.tell(Hold(False))

    @contextlib.contextmanager
    def empty_directory(self) -> Iterator[DataDirectory]:
        path = os.path.join(self._home, os.urandom(8).hex())
        with explained("the program's directory"):
            os.makedirs(self._home, 0o700, exist_ok=True)  # a cleaner of old files may remove it
            os.mkdir(path)
        try:
            yield DataDirectory(path)
        finally:
            remove_tree(path)


def _put_files(directory: DataDirectory, files: Mapping[str, str | None]) -> None:
    for path, encoded in files.items():
        current_run().deadline.check()
        if encoded is not None:
            try:
                data = base64.b64decode("".join(encoded.split()), validate=True)
            except ValueError:
                raise invalid(f"files: the content of {path:.200} is not base64.") from None
            directory.use("write", path, data)


def _answer(outcome: Outcome, notes: list[str]) -> dict[str, Any]:
    error = outcome.error
    # Output that was cut must not be taken for the program's own.
    code: int | None = outcome.exit_code or int(outcome.truncated)
    status, ending = "Failed" if code else "Success", "Finished"
    if error and error.kind == "timeout":
        ending, code = "TimeLimitExceeded", None
    elif error and error.kind == "crash" and error.message.startswith(_OUR_FAULTS):
        status, ending, code, notes = "SandboxError", "Error", None, [error.message]
    return {
        "status": status,
        "message": " ".join(notes),
        "compile_result": None,
        "run_result": {
            "status": ending,
            "execution_time": outcome.seconds,
            "return_code": code,
            "stdout": outcome.stdout,
            "stderr": outcome.stderr,
        },
        "executor_pod_name": None,
    }
