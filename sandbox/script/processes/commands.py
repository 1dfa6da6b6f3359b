"""Runs the command of `exec` as a child of the worker, with the worker's streams."""

import os
import signal

from ...protocol import messages
from ..files import reasons
from ..host_client import host

_NOT_FOUND, _CANNOT_RUN = 127, 126  # as a shell has them


def run(command: messages.Command) -> messages.Finished | messages.Report:
    import subprocess

    environment = os.environ | command.environment if command.environment else None
    try:
        # In a group of its own, `kill 0` spares the worker.
        code = subprocess.Popen(
            command.arguments, cwd=command.folder, env=environment, process_group=0
        ).wait()
    except OSError as error:
        reasons.add_reason(error)
        cause = f"{error.filename or command.arguments[0]}: {error.strerror}"
        code = _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN
        host.tell(messages.Exited(code, f"{cause}\n"))
        return messages.Report("exception", f"The command could not be started. {cause}.")
    if not code:
        return messages.Finished(None)
    host.tell(messages.Exited(code, ""))
    if code > 0:
        return messages.Report("exception", f"The command exited with status {code}.")
    cause = f"signal {-code} ({signal.strsignal(-code)})"
    return messages.Report("exception", f"The command was ended by {cause}.")
