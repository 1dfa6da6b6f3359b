"""Makes the `FileClient` through which a run, a session or a tool reaches its supervisor."""

import contextlib
import os

from ...sandbox.files import pending
from ...sandbox.files.scratch import new_home
from ...sandbox.host.file_client import FileClient
from ...sandbox.paths import COMMIT_FOLDER, PENDING_FOLDER
from ...sandbox.protocol.supervision import Attach
from .grants import Terms

_NOT_GRANTED = "fs is not granted, so there are no files to use"


def new_client(
    terms: Terms, *, is_staged: bool = False, is_for_a_script: bool = True
) -> FileClient:
    """Return a client for these terms. A tool's client has no mounts and no scratch space."""
    data = terms.open_directory or terms.directory

    def describe() -> tuple[Attach, list[int]]:
        mounts = terms.mounts.read_only if is_for_a_script else {}
        attachment = Attach(
            data.folder,
            {point: mount.folder for point, mount in mounts.items()},
            terms.mounts.aliases if is_for_a_script else {},
            new_home() if is_for_a_script else "",
            _umask(),
            is_staged,
            keeps_old=is_for_a_script and not (is_staged or terms.is_disposable),
            no_files=None if terms.open_directory else _NOT_GRANTED,
            no_writes=terms.no_writes,
        )
        return attachment, [data.descriptor, *(mount.descriptor for mount in mounts.values())]

    return FileClient(data, describe, terms.no_writes is None, is_staged)


def needs_recovery(files: FileClient) -> bool:
    """Return whether a commit is under way, or a process was killed while it changed files."""
    top = files.data.descriptor
    if os.access(COMMIT_FOLDER, os.F_OK, dir_fd=top):
        return True
    with contextlib.suppress(OSError):
        return os.access(PENDING_FOLDER, os.F_OK, dir_fd=top) and any(
            pending.abandoned(files.data.root)
        )
    return False


def _umask() -> int | None:
    """Read the umask from /proc, because `os.umask` would briefly change it for other threads."""
    with contextlib.suppress(OSError, ValueError):
        descriptor = os.open("/proc/self/status", os.O_RDONLY)
        try:
            return int(os.read(descriptor, 256).partition(b"\nUmask:")[2][:6], 8)
        finally:
            os.close(descriptor)
    return None
