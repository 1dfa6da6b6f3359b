"""Changing a file where it lies, as appends and native code do. Other writers keep their hold."""

import contextlib
import errno
import os
from collections.abc import Iterable, Iterator

from ..core.budget import current_budget
from .directory import DataDirectory
from .draft import Draft, check_replaceable, check_written, still, write_at
from .place import Place

_APPEND_BYTES = 8 << 20  # in one write, into which no other writer can cut
_ATTEMPTS = 20


def open_in_place(directory: DataDirectory, place: Place, flags: int, mode: int = 0o666) -> int:
    """`flags` may have O_APPEND, O_CREAT and O_EXCL, beside the kind of access."""
    budget = current_budget()
    for _ in range(_ATTEMPTS):  # another process may make, replace or remove the file meanwhile
        if place.status is None and flags & os.O_CREAT:
            added = check_replaceable(place)
            place.make_folders()
            with contextlib.suppress(FileExistsError):
                descriptor = place.open_with(flags | os.O_EXCL, mode)
                budget.spend(files=added)
                budget.note_made(os.fstat(descriptor))
                budget.note_written(place.path, is_new=True)
                return descriptor
        elif flags & os.O_CREAT and flags & os.O_EXCL:
            raise FileExistsError(errno.EEXIST, "")
        else:
            place.require_file()
            with contextlib.suppress(FileNotFoundError):
                descriptor = place.open_with(flags & ~(os.O_CREAT | os.O_EXCL))
                if os.fstat(descriptor).st_nlink < 2:
                    return descriptor
                os.close(descriptor)
                _part_from_other_names(directory, place)
        place.status = place.look_again()
    raise OSError(errno.EBUSY, "it kept changing while it was being opened")


def append(descriptor: int, pieces: Iterable[bytes]) -> None:
    """To a descriptor with O_APPEND. If that fails, what was added is cut off again."""
    size, added = os.fstat(descriptor).st_size, 0
    try:
        for piece in pieces:
            rest = memoryview(piece)
            while rest:
                added += (written := os.write(descriptor, rest))
                rest = rest[written:]
    except BaseException:
        with contextlib.suppress(OSError):
            if size < os.fstat(descriptor).st_size <= size + added:  # nobody else has added
                os.ftruncate(descriptor, size)
        raise


def overwrite(descriptor: int, offset: int, pieces: Iterable[bytes]) -> None:
    for piece in pieces:
        write_at(descriptor, offset, piece)
        offset += len(piece)


def append_whole(directory: DataDirectory, path: str, addition: int) -> None:
    """Add all that the descriptor `addition` holds, or nothing."""

    def pieces() -> Iterator[bytes]:
        check_written(addition)
        for start in range(0, os.fstat(addition).st_size, _APPEND_BYTES):
            yield os.pread(addition, _APPEND_BYTES, start)
        check_written(descriptor)

    with directory.locate(path, writing=True) as place:
        descriptor = open_in_place(directory, place, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        try:
            append(descriptor, pieces())
        finally:
            os.close(descriptor)
        current_budget().note_written(place.path)


def _part_from_other_names(directory: DataDirectory, place: Place) -> None:
    """Another hard link may lie outside. No script can make one, so this copy is not counted."""
    source = place.open_file()
    try:
        with contextlib.closing(Draft(directory, place)) as draft:
            original = os.fstat(source)
            draft.copy_from(source, original.st_size)
            draft.commit(only_if=still(original), is_a_change=False)
    finally:
        os.close(source)
