"""Runs a program as SandboxFusion does: in an empty directory, with files put in and fetched."""

import base64
import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs

from ....capabilities.core.context import current_run
from ....capabilities.core.deadline import Deadline
from ....capabilities.filesystem import FileSystem
from ....capabilities.fs.directory import DataDirectory
from ....sandbox.files.errors import explained
from ....sandbox.files.mounts import check_relative
from ....sandbox.files.scratch import new_home, remove_tree
from ....sandbox.host.file_client import FileClient
from ....sandbox.protocol.supervision import Attach, Hold
from ....sandbox.results import UnwrapError
from ...outcome import Outcome
from ...runs.commands import command_for
from ...runs.grants import Terms
from ...runs.job import Job
from ...runs.runner import Runner
from ...sandbox_runtime import SandboxRuntime, runner_of
from ..bodies import RunCodeRequest
from ..limits import MB, ServiceLimits
from ..refusals import invalid, too_large, too_many
from .languages import LANGUAGES, SOURCE, check_language
from .stopwatch import Stopwatch

_HOST_FAILED = "The host could not run the script"  # it lacked descriptors, processes or memory
_OUR_FAULT = "The script's process failed in capsand's own"
# The stopwatch enforces the timeout. The wall clock only stops a program that is starved of CPU.
_WALL_SECONDS, _WALL_FACTOR = 60, 100


class Programs:
    """The limits, the fork servers and the parent folder that all programs share."""

    def __init__(self, limits: ServiceLimits, arguments: Mapping[str, Any]) -> None:
        """Check that a runtime can be made with `arguments`, and raise if not."""
        self.limits, self.folders = limits, _Folders()
        self._arguments = arguments
        self._terms: dict[str, Terms] = {}
        self.default_limits = self.terms_with("").limits
        self.most_memory_mb = max(limits.max_program_memory, self.default_limits.memory_mb)

    def terms_with(self, package: str) -> Terms:
        """Return terms that also grant `package`. The first call for each starts a fork server."""
        if package not in self._terms:
            modules = [*self._arguments["modules"], *filter(None, [package])]
            arguments = {**self._arguments, "modules": modules}
            with self.folders.empty_directory() as directory:
                terms = runner_of(SandboxRuntime(directory.host_paths[0], **arguments)).terms
            limits = attrs.evolve(terms.limits, output_chars=self.limits.max_program_output)
            self._terms[package] = attrs.evolve(terms.as_plain(), limits=limits, is_disposable=True)
        return self._terms[package]

    def prepare(self, request: RunCodeRequest) -> "Program":
        check_language(request.language, self.terms_with(""))
        most = self.default_limits.files
        if max(len(request.files or ()), len(request.fetch_files or ())) > most:
            raise too_large(f"files and fetch_files may name {most} files each.", "Name fewer.")
        for path in request.fetch_files or ():
            check_relative(path)
        return Program(self, request)


class Program:
    def __init__(self, shared: Programs, request: RunCodeRequest) -> None:
        self.request = request
        self.stopwatch: Stopwatch | None = None  # of the step that is running
        self.was_evicted = False  # if so, its answer is void and it must run again
        self._shared, self._language = shared, LANGUAGES[request.language]
        asked = max(request.memory_limit_MB or 0, 0) or shared.default_limits.memory_mb
        self._run_mb = min(asked, shared.most_memory_mb)
        # A tight limit is meant for the program, and must not fail its compiler.
        self.memory_mb = max(
            self._run_mb, shared.default_limits.memory_mb * bool(self._language.compile)
        )
        self._deadline = Deadline()
        self._source = (
            f"main_{os.urandom(4).hex()}{self._language.suffix}"  # can't clash with `files`
        )

    @property
    def resident(self) -> int:
        """The bytes in use. It is capped, since the sum counts shared pages once per process."""
        return min(watch.resident, self.memory_mb * MB) if (watch := self.stopwatch) else 0

    def evict(self) -> None:
        self.was_evicted = True
        self._deadline.cancel()

    def run(self, counted: Callable[[Callable[[], Outcome]], Outcome]) -> dict[str, Any]:
        """Compile and run the program, and return the response's JSON. This blocks."""
        request, language, notes = self.request, self._language, list[str]()
        self._deadline, outcomes = current_run().deadline, dict[str, Outcome]()

        def compile_and_run() -> Outcome:
            if language.compile:
                compiled = step(language.compile, None, request.compile_timeout, self.memory_mb)
                outcomes["compile"] = compiled
                if _return_code(compiled):
                    return compiled
            outcomes["run"] = step(language.run, request.stdin, request.run_timeout, self._run_mb)
            return outcomes["run"]

        with self._shared.folders.empty_directory() as directory:
            _put_files(directory, request.files or {})
            if language.run:
                directory.use("write", self._source, request.code.encode())
            step = functools.partial(self._step, directory, notes)
            last = counted(compile_and_run)
            files = {} if self.was_evicted else self._fetch(directory, notes)
        status = "Failed" if _return_code(last) else "Success"
        return {
            "status": "SandboxError" if _has_crashed(last, _OUR_FAULT) else status,
            "message": " ".join(notes),
            "compile_result": _result(outcomes.get("compile")),
            "run_result": _result(outcomes.get("run")),
            "executor_pod_name": None,
            "files": files,
        }

    def _step(
        self,
        directory: DataDirectory,
        notes: list[str],
        words: tuple[str, ...],
        stdin: str | None,
        timeout: float | None,
        memory_mb: int,
    ) -> Outcome:
        """Run a command, or else the code. The outcome's `seconds` are the program's own time."""
        terms = self._shared.terms_with(self._language.package)
        seconds = min(timeout or terms.limits.seconds, terms.limits.seconds)
        wall_seconds = _WALL_SECONDS + _WALL_FACTOR * seconds
        limits = attrs.evolve(terms.limits, seconds=wall_seconds, memory_mb=memory_mb)
        fs = attrs.evolve(terms.grants["fs"], target=FileSystem._of(directory, None, None, None))
        grants = terms.grants | {"fs": fs}
        terms = attrs.evolve(terms, directory=directory, grants=grants, limits=limits)
        arguments = [self._source if word == SOURCE else word for word in words]
        command = command_for(terms, arguments) if arguments else None
        job = Job(terms, "" if command else self.request.code, stdin=stdin, command=command)
        self.stopwatch = watch = Stopwatch(job, seconds)
        try:
            outcome = Runner(terms).run(job)
        finally:
            self.stopwatch = None
        error = outcome.error
        if error and error.kind == "interrupted":  # by the stopwatch
            error = attrs.evolve(error, kind="timeout")
        elif error and not job.is_unwanted:
            if error.kind == "timeout" and job.context.deadline.has_passed:
                raise too_many(f"The program got too little of a core in {wall_seconds:g} s.", "")
            if _has_crashed(outcome, _HOST_FAILED):
                raise too_many(error.message, "")
        outcome = attrs.evolve(outcome, error=error, seconds=watch.own_time_of(outcome))
        notes += self._notes_on(outcome, seconds, memory_mb)
        return outcome

    def _notes_on(self, outcome: Outcome, seconds: float, memory_mb: int) -> Iterator[str]:
        defaults, kind = self._shared.default_limits, outcome.error and outcome.error.kind
        if outcome.error and _has_crashed(outcome, _OUR_FAULT):
            yield outcome.error.message
        if outcome.truncated:
            yield f"A program may print {defaults.output_chars} characters (--max-program-output)."
        if kind == "timeout" and seconds == defaults.seconds:
            yield f"The service allows at most {seconds:g} s (--timeout)."
        if kind == "memory" and memory_mb == self._shared.most_memory_mb:
            yield f"The service allows at most {memory_mb} MB (--max-program-memory)."
        elif kind == "memory" and memory_mb != self.request.memory_limit_MB:
            yield f"The limit was {memory_mb} MB (--memory). Ask for more with memory_limit_MB."

    def _fetch(self, directory: DataDirectory, notes: list[str]) -> dict[str, str]:
        """Return `fetch_files` in base64. Like SandboxFusion, skip a path that has no file."""
        most_mb = self._shared.limits.max_program_request
        files, room = {}, most_mb * MB
        for path in dict.fromkeys(self.request.fetch_files or ()):
            with contextlib.suppress(UnwrapError):
                if (size := directory.use("stat", path).st_size) > room:
                    most = f"{most_mb:g} MB (--max-program-request)"
                    notes.append(f"{path} is left out: the fetched files may have {most}.")
                    continue
                starts = range(0, size or 1, MB)
                data = b"".join(directory.use("read", path, start, MB) for start in starts)
                files[path], room = base64.b64encode(data).decode(), room - size
        return files


class _Folders:
    """The programs' directories. A supervisor owns them, and removes them if the service dies."""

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


def _has_crashed(outcome: Outcome, cause: str) -> bool:
    error = outcome.error
    return bool(error and error.kind == "crash" and error.message.startswith(cause))


def _return_code(outcome: Outcome) -> int:
    """Return the exit code, or 1 if the output was truncated and so can't be judged."""
    return outcome.exit_code or int(outcome.truncated)


def _result(outcome: Outcome | None) -> dict[str, Any] | None:
    if outcome is None:
        return None
    status = "Finished"
    if outcome.error and outcome.error.kind == "timeout":
        status = "TimeLimitExceeded"
    elif _has_crashed(outcome, _OUR_FAULT):
        status = "Error"
    return {
        "status": status,
        "execution_time": outcome.seconds,
        "cpu_time": outcome.cpu_seconds,
        "return_code": _return_code(outcome) if status == "Finished" else None,
        "stdout": outcome.stdout,
        "stderr": outcome.stderr,
    }
