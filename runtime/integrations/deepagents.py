"""A backend for deepagents: `create_deep_agent(..., backend=SandboxBackend(runtime))`.

deepagents builds its tools for listing, reading, editing and searching on `execute`.
"""

import errno
import uuid
from typing import Self

import attrs
from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from ..outcome import Outcome
from ..sandbox_runtime import SandboxRuntime, runner_of
from .shell_session import ShellSession, status_of

__all__ = ["SandboxBackend"]

# deepagents reads 500 KiB of a file at a time, as JSON, which escaping can make six times as long.
_LEAST_OUTPUT_CHARS = 4_000_000
_ONE_STREAM = "exec 2>&1; "  # keeps errors in their order among the output
_INVALID_PATH = "invalid_path"
_ERRORS = {
    errno.ENOENT: "file_not_found",
    errno.EISDIR: "is_directory",
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), "permission_denied"),
    **dict.fromkeys((errno.EINVAL, errno.ENOTDIR, errno.ENAMETOOLONG), _INVALID_PATH),
}


class SandboxBackend(BaseSandbox):  # type: ignore[misc]
    """Gives an agent a shell and files in one session of `runtime`, which needs `programs=True`.

    With `staged=True`, the agent's changes land only at `backend.session.commit()`.
    """

    def __init__(self, runtime: SandboxRuntime, *, staged: bool = False) -> None:
        runner = runner_of(runtime)
        limits = runner.terms.limits
        limits = attrs.evolve(limits, output_chars=max(limits.output_chars, _LEAST_OUTPUT_CHARS))
        self._shell = ShellSession(runner, attrs.evolve(runner.terms, limits=limits), staged=staged)
        self._limits = limits
        self._id = f"capsand-{uuid.uuid4().hex}"
        self.session = self._shell.session

    @property
    def id(self) -> str:
        return self._id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Run a line of bash. With no `timeout`, or 0, the runtime's own limit applies."""
        try:
            return _response(self.session.exec(_ONE_STREAM + command, seconds=timeout or None))
        except ValueError as error:  # the model has written a NUL character, for example
            return ExecuteResponse(f"The command was not run: {error}.", 126)

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Run as `execute` does. Cancelling ends the command and any background process."""
        try:
            seconds = timeout or None
            return _response(await self.session.aexec(_ONE_STREAM + command, seconds=seconds))
        except ValueError as error:
            return ExecuteResponse(f"The command was not run: {error}.", 126)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        responses = []
        for path, data in files:
            try:
                self._shell.write(_absolute(path), data)
                responses.append(FileUploadResponse(path))
            except OSError as error:
                responses.append(FileUploadResponse(path, _code_of(error)))
        return responses

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        responses = []
        for path in paths:
            try:
                data = self._shell.read(_absolute(path), self._limits.memory_mb << 20)
                responses.append(FileDownloadResponse(path, data))
            except OSError as error:
                responses.append(FileDownloadResponse(path, None, _code_of(error)))
        return responses

    def close(self) -> None:
        """End the session, with its background processes and its `/tmp`."""
        self.session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _response(outcome: Outcome) -> ExecuteResponse:
    """Make the response. stderr has only what preceded `exec 2>&1`, and any note of a limit."""
    output = outcome.stdout + outcome.stderr
    if outcome.error and outcome.error.kind in ("timeout", "interrupted"):
        output += f"\n{outcome.error.message} Background processes were ended too."
    return ExecuteResponse(output, status_of(outcome), outcome.truncated)


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise OSError(errno.EINVAL, "deepagents names files by absolute paths")
    return path


def _code_of(error: OSError) -> str:
    return _ERRORS.get(error.errno or 0) or str(error.strerror)
