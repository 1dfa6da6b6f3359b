"""The file of a saved session: a header, and bytes that only a worker makes or understands.

The host checks the version, the size and the checksum, and moves the bytes in parcels. It never
parses them, since a script can put anything there.
"""

import contextlib
import os
import stat
import zlib
from collections.abc import Callable
from struct import Struct
from typing import BinaryIO

from ...sandbox.paths import new_temporary_name
from ...sandbox.protocol import messages
from ..broker.calls import LimitPassed
from ..outcome import Outcome
from .grants import Terms
from .job import Job
from .transcript import printable

FORMAT = 1
_MAGIC = b"capsand session\n"
_HEADER = Struct("<16sIQI")  # the magic, the format, and the length and CRC-32 of the rest
Path = str | os.PathLike[str]
Perform = Callable[[Job, messages.Transfer], Outcome]


def save(job: Job, path: Path, perform: Perform) -> list[str]:
    """Write beside `path` and then rename, so that a failure leaves the old file intact."""
    most, limits = _most_bytes(job.terms), job.limits
    draft = os.path.join(os.path.dirname(path), new_temporary_name())
    size = checksum = 0
    errors: list[OSError] = []

    def take(parcel: bytes) -> bytes:
        nonlocal size, checksum
        size, checksum = size + len(parcel), zlib.crc32(parcel, checksum)
        if size > most:
            raise LimitPassed(f"It is {_too_large(most)}. Delete large variables or files in /tmp.")
        try:
            file.write(parcel)
        except OSError as error:  # the conversation would take it for a fault of the worker
            errors.append(error)
            raise LimitPassed from None
        return b""

    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.seek(_HEADER.size)
            job.on_parcel = take
            outcome = perform(
                job, messages.Transfer(True, limits.seconds, limits.write_mb, limits.files)
            )
            if errors:
                raise errors[0]
            if type(outcome.value) is not list:
                raise RuntimeError(f"The session was not saved. {_cause(outcome)}")
            file.seek(0)
            file.write(_HEADER.pack(_MAGIC, FORMAT, size, checksum))
            file.flush()
            os.fsync(file.fileno())  # so that a power cut can't lose both the old file and the new
        os.replace(draft, path)
    except OSError as error:
        raise OSError(
            error.errno, error.strerror, os.fspath(path)
        ) from None  # hide the draft's name
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)
    return [printable(name) for name in outcome.value if type(name) is str]


def resume(job: Job, path: Path, perform: Perform) -> None:
    most = _most_bytes(job.terms)
    # Without O_NONBLOCK, opening a FIFO would wait for ever.
    with open(os.fspath(path), "rb", opener=lambda p, f: os.open(p, f | os.O_NONBLOCK)) as file:
        if fault := _fault_in(file, most):
            raise ValueError(f"{os.fspath(path)} can't be resumed: {fault}.")
        file.seek(_HEADER.size)
        job.on_parcel = lambda _: file.read(messages.PARCEL_BYTES)
        outcome = perform(job, messages.Transfer(False))
    if type(outcome.value) is not list:
        raise RuntimeError(f"{os.fspath(path)} can't be resumed. {_cause(outcome)}")


def _fault_in(file: BinaryIO, most: int) -> str | None:
    status = os.fstat(file.fileno())
    header = file.read(_HEADER.size) if stat.S_ISREG(status.st_mode) else b""
    if len(header) < _HEADER.size or not header.startswith(_MAGIC):
        return "it is not a saved session. Pass a file that Session.save wrote"
    _, version, size, expected = _HEADER.unpack(header)
    if version != FORMAT:
        return f"it has format {version}, and this capsand reads format {FORMAT}. Upgrade capsand"
    if status.st_size - _HEADER.size > most:
        return f"it is {_too_large(most)}. Raise those limits"
    checksum = 0
    while parcel := file.read(messages.PARCEL_BYTES):
        checksum = zlib.crc32(parcel, checksum)
    if (file.tell() - _HEADER.size, checksum) != (size, expected):
        return "it is damaged or cut short. Use another copy, or start a new session"
    return None


def _most_bytes(terms: Terms) -> int:
    if terms.pool.isolation != "kernel":
        raise ValueError(
            'A session can\'t be saved or resumed with isolation="process": loading a saved file '
            "runs any code, and nothing would keep that code from the host. Use the default."
        )
    return int((terms.limits.memory_mb + terms.limits.write_mb) * (1 << 20))


def _too_large(most: int) -> str:
    return f"larger than {most / (1 << 20):g} MB, the sum of the limits memory_mb and write_mb"


def _cause(outcome: Outcome) -> str:
    cause = outcome.error.message if outcome.error else "The worker did not finish."
    return cause + " The session's state is lost." * outcome.state_lost
