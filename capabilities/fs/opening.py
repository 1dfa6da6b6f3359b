"""`open`, `write`, `ftruncate`, `mmap` and `close` on a workspace."""

import contextlib
import errno
import os
from collections.abc import Iterable, Iterator

from ...sandbox.paths import BY_PYTHON
from ...sandbox.results import UnwrapError
from ..core.budget import current_budget
from ..core.refusals import refuse
from .directory import explained
from .draft import check_replaceable
from .in_place import append, open_in_place, overwrite
from .life import Event, NewContents, State
from .open_file import OpenFile, identity
from .place import Place
from .workspace import Workspace, ends_in_dot

_EXCLUSIVE = os.O_CREAT | os.O_EXCL
_OF_A_DESCRIPTOR = os.O_ACCMODE | os.O_APPEND


def open_file(space: Workspace, path: str, flags: int, mode: int = 0o666) -> OpenFile:
    kind = _as_a_mode(flags)
    if flags & os.O_DIRECTORY and kind == "r":
        space.admit("list", "read", {"path": path})
    else:
        space.admit("openFile", "read" if kind == "r" else "write", {"path": path}, mode=kind)
    follow = not flags & os.O_NOFOLLOW and flags & _EXCLUSIVE != _EXCLUSIVE
    if path.endswith("/"):
        follow = not flags & os.O_CREAT
    with space.locate(path, follow=follow, writing=kind != "r") as place:
        if flags & os.O_CREAT and path.endswith("/") and not ends_in_dot(path):
            raise IsADirectoryError(errno.EISDIR, "")
        if place.ends_in_slash or flags & os.O_DIRECTORY:
            space.require_folder(place)
        if flags & _EXCLUSIVE == _EXCLUSIVE and space.has_something_at(place):
            raise FileExistsError(errno.EEXIST, "")
        if place.is_link:
            raise OSError(errno.ELOOP, "it is a link")
        if flags & os.O_DIRECTORY and kind != "r":  # O_TMPFILE
            raise OSError(errno.EOPNOTSUPP, "")
        if kind == "r":
            file = _open_to_read(space, place, flags)
        elif kind[0] in "wx" and flags & os.O_ACCMODE == os.O_RDONLY:  # so it is whole at once
            empty = _open_to_write(space, place, flags | os.O_RDWR, kind, mode & 0o777 | 0o600)
            close(space, empty, Event.CLOSE)
            place.status = place.look_again()
            file = _open_to_read(space, place, os.O_RDONLY)
        else:
            before = place.status
            file = _open_to_write(space, place, flags, kind, mode & 0o777 | 0o600)
            if (
                before
                and place.is_staged
                and not file.contents
                and identity(before) != file.identity
            ):
                for reader in [
                    each for each in space.open_files if each.identity == identity(before)
                ]:
                    reader.move_to(place.open_with, None)  # to the stage's copy
    space.open_files.add(file)
    return file


def write(
    space: Workspace, file: OpenFile, pieces: Iterable[bytes], size: int, offset: int | None = None
) -> None:
    """At `offset`, or else at the file's position. A write that would pass a limit is not begun."""
    with _changing(space, file):
        if file.flags & os.O_APPEND:
            _count(file, size)
            return append(file.descriptor, pieces)
        start = os.lseek(file.descriptor, 0, os.SEEK_CUR) if offset is None else offset
        hole = start - os.fstat(file.descriptor).st_size
        _count(file, size + max(hole, 0))
        space.has_destroyed |= hole < 0 and _is_the_users(file)
        overwrite(file.descriptor, start, pieces)
        if offset is None:
            os.lseek(file.descriptor, start + size, os.SEEK_SET)


def resize(space: Workspace, file: OpenFile, size: int) -> None:
    if size < 0:
        raise OSError(errno.EINVAL, "")
    with _changing(space, file, keeping=size):
        growth = size - os.fstat(file.descriptor).st_size
        _count(file, max(growth, 0))
        os.ftruncate(file.descriptor, size)
        space.has_destroyed |= growth < 0 and _is_the_users(file)


def truncate(space: Workspace, path: str, size: int) -> None:
    file = open_file(space, path, os.O_RDWR | BY_PYTHON)
    try:
        resize(space, file, size)
    finally:
        close(space, file, Event.CLOSE)


def allow_mapping(space: Workspace, file: OpenFile) -> None:
    """A shared mapping can grow, and be made writable later, so it counts as the whole file."""
    with _changing(space, file):
        _count(file, max(os.fstat(file.descriptor).st_size - file.bytes_counted, 0))
        space.has_destroyed |= _is_the_users(file)


def close(space: Workspace, file: OpenFile, event: Event) -> None:
    """When the last of its descriptors in the worker is closed."""
    space.open_files.discard(file)
    with _reporting(file):
        try:
            if file.contents and file.may_write:
                file.contents.meet(Event.FAILURE if space.is_failing else event)
        finally:
            file.close()


def _as_a_mode(flags: int) -> str:
    """The nearest of Python's, for `on_call`."""
    access = flags & os.O_ACCMODE
    if flags & _EXCLUSIVE == _EXCLUSIVE:
        kind = "x"
    elif flags & (os.O_TRUNC | os.O_APPEND):
        kind = "w" if flags & os.O_TRUNC else "a"
    else:
        return "r" if access == os.O_RDONLY and not flags & os.O_CREAT else "r+"
    return kind + "+" * (access == os.O_RDWR)


def _open_to_read(space: Workspace, place: Place, flags: int) -> OpenFile:
    if flags & os.O_DIRECTORY or (place.is_folder and flags & BY_PYTHON != BY_PYTHON):
        if not flags & os.O_DIRECTORY:
            space.admit("list", "read", {"path": place.path})
        return OpenFile(place.open_folder(), os.O_RDONLY | os.O_DIRECTORY, place.path)
    contents = space.draft_at(place.path)
    descriptor = contents.draft.reopen(os.O_RDONLY) if contents else place.open_file()
    file = OpenFile(descriptor, os.O_RDONLY, place.path)
    file.contents = contents
    return file


def _open_to_write(space: Workspace, place: Place, flags: int, kind: str, mode: int) -> OpenFile:
    directory, by_python = space.directory_of(place.path), flags & BY_PYTHON == BY_PYTHON
    earlier = space.draft_at(place.path)
    if not (flags & os.O_CREAT or earlier):
        place.require()
    if by_python:  # it looks at what it adds to, for the encoding
        flags = flags & ~os.O_ACCMODE | os.O_RDWR
    if directory is space.data and (kind[0] == "w" or (kind[0] == "x" and by_python)):
        contents = NewContents(directory, place, kind[0])
        with _or_else_let_go(contents):
            draft = contents.draft
            if mode & 0o666 != 0o666 and not (place.status or earlier):
                draft.narrow(mode)
            is_plain = not flags & os.O_APPEND  # then it can do without a description of its own
            descriptor = (
                os.dup(draft.descriptor) if is_plain else draft.reopen(flags & _OF_A_DESCRIPTOR)
            )
            file = OpenFile(descriptor, flags, place.path)
            file.contents = contents
            space.add_draft(contents, lambda other: other.may_write)
        return file
    if earlier:
        earlier.meet(Event.CLOSE)
        place.status = place.look_again()
    if directory is space.data and kind == "r+" and by_python:
        check_replaceable(place)
        file = OpenFile(place.open_with(os.O_RDWR), flags, place.path)
        file.copies_first = True
        return file
    descriptor = open_in_place(directory, place, flags & (_OF_A_DESCRIPTOR | _EXCLUSIVE), mode)
    file = OpenFile(descriptor, flags, place.path)
    if kind[0] == "w":
        os.ftruncate(descriptor, 0)
    return file


@contextlib.contextmanager
def _changing(space: Workspace, file: OpenFile, keeping: int = 1 << 62) -> Iterator[None]:
    if not file.may_write:
        raise OSError(errno.EBADF, "")
    try:
        with _reporting(file):
            if file.is_discarded:
                refuse("io_error", "Its changes were discarded. Open it again.")
            if file.contents and file.contents.state is State.DROPPED:
                refuse("io_error", "It was dropped unfinished. Open it again.")
            if file.copies_first:
                _start_a_copy(space, file, keeping)
            yield
    except BaseException:
        if file.contents:
            file.contents.meet(Event.BAD_WRITE)
        raise
    if file.contents and not file.contents.has_ended:
        file.contents.meet(Event.WRITE)
    elif file.has_name:
        current_budget().note_written(file.path)


def _start_a_copy(space: Workspace, file: OpenFile, keeping: int) -> None:
    original = os.fstat(file.descriptor)
    with space.locate(file.path if file.has_name else os.urandom(8).hex(), writing=True) as place:
        contents = NewContents(space.directory_of(file.path), place, "r")
    contents.original = original
    with _or_else_let_go(contents):
        contents.start_from(file.descriptor, min(keeping, original.st_size))
        if file.has_name:
            return space.add_draft(contents, lambda _: True)
        for each in [each for each in space.open_files if each.identity == file.identity]:
            each.move_to(contents.draft.reopen, contents)  # it may still have a name outside
    contents.meet(Event.REMOVAL)


@contextlib.contextmanager
def _or_else_let_go(contents: NewContents) -> Iterator[None]:
    try:
        yield
    except BaseException:
        contents.meet(Event.REMOVAL)
        raise


@contextlib.contextmanager
def _reporting(file: OpenFile) -> Iterator[None]:
    """Native code and finalizers may swallow the error."""
    try:
        with explained(file.path):
            yield
    except UnwrapError as refusal:
        current_budget().warn(f"{file.path} was not written: {refusal.error}")
        raise


def _count(file: OpenFile, size: int) -> None:
    current_budget().spend(size)
    file.bytes_counted += size


def _is_the_users(file: OpenFile) -> bool:
    is_draft = file.contents and not file.contents.has_ended
    return file.has_name and not is_draft and not file.path.startswith("/")
