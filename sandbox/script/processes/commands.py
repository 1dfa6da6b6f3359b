"""Runs the command of `exec` as a child of the worker.

Usually the command has the worker's own stdout and stderr. For a framework that parses each
command's output it has pipes of its own, which the worker copies from. A process that it leaves in
the background keeps those pipes, so what it prints later gets into no other step's output.
"""

import _thread
import contextlib
import os
import select
import signal
from collections.abc import Callable

from ...protocol import messages
from .. import output
from ..files import reasons
from ..host_client import host

_NOT_FOUND, _CANNOT_RUN = 127, 126  # as a shell has them
_CODES = {FileNotFoundError: "file_not_found", PermissionError: "permission_denied"}
_PIPE_BYTES = 1 << 20  # one read of this size empties a pipe on any machine
_MILLISECONDS_BETWEEN_CHECKS = 5

_Pipes = dict[int, Callable[[bytes], object]]  # each reading end, and what takes its data


def run(command: messages.Command) -> messages.Finished | messages.Report:
    pipes: _Pipes = {}
    try:
        code = _wait_for(command, pipes)
    except OSError as error:
        reasons.add_reason(error)
        cause = f"{error.filename or command.arguments[0]}: {error.strerror}"
        code = _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN
        host.tell(messages.Exited(code, f"{cause}\n"))
        message = f"The command could not be started. {cause}."
        return messages.Report("exception", message, _CODES.get(type(error), "io_error"))
    finally:
        _pass_on(pipes, 0)  # what it printed just before it was stopped
        for pipe in pipes:
            os.close(pipe)
    if not code:
        return messages.Finished(None)
    host.tell(messages.Exited(code, ""))
    if code > 0:
        return messages.Report("exception", f"The command exited with status {code}.")
    cause = f"signal {-code} ({signal.strsignal(-code)})"
    return messages.Report("exception", f"The command was ended by {cause}.")


def _wait_for(command: messages.Command, pipes: _Pipes) -> int:
    """Start the command, and return its status. The caller closes what is left in `pipes`."""
    import subprocess

    with contextlib.ExitStack() as writing_ends:

        def pipe_to(stream: output.Stream) -> int:
            reading, writing = os.pipe()
            pipes[reading] = stream.buffer.write
            writing_ends.callback(os.close, writing)
            return writing

        process = subprocess.Popen(
            command.arguments,
            stdout=pipe_to(output.STDOUT) if command.has_own_pipes else None,
            stderr=pipe_to(output.STDERR) if command.has_own_pipes else None,
            cwd=command.folder,
            env=os.environ | command.environment if command.environment else None,
            process_group=0,  # so that `kill 0` spares the worker
        )
    while pipes and process.poll() is None:
        _pass_on(pipes, _MILLISECONDS_BETWEEN_CHECKS)
    _pass_on(pipes, 0)  # its last output
    _pass_on(pipes, 0)  # the end of each pipe, unless a background process holds it
    if pipes:
        with contextlib.suppress(RuntimeError):  # Limits.threads allows no more
            _thread.start_new_thread(_discard, (list(pipes),))
            pipes.clear()
    return process.wait()


def _pass_on(pipes: _Pipes, milliseconds: int | None) -> None:
    """Read once from each pipe that is ready within that time, and drop those that have ended."""
    poller = select.poll()
    for pipe in pipes:
        poller.register(pipe, select.POLLIN)
    for pipe, _ in poller.poll(milliseconds):
        if data := os.read(pipe, _PIPE_BYTES):
            pipes[pipe](data)
        else:
            del pipes[pipe]
            os.close(pipe)


def _discard(readers: list[int]) -> None:
    """Keep reading, since a full pipe would block the process and a closed one would kill it."""
    pipes: _Pipes = dict.fromkeys(readers, len)
    while pipes:
        _pass_on(pipes, None)
