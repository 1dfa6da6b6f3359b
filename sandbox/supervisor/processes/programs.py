"""Handles `execve`, the only call with a path that the kernel has to run itself.

The kernel knows only host paths. A system program that is named by its real path needs no help. For
any other program, the supervisor gives the caller a descriptor of the file to run. It then
overwrites the path in the caller's memory with a path of the same length that leads to the
descriptor. Before the new program reads its arguments, the original path is restored among them.

A program in the run's own files runs from a copy in memory, so Landlock needs no access to the data
directory. If another thread changes the path after the check, Landlock still allows only granted
programs.
"""

import contextlib
import errno
import os
import signal
import stat
import struct
from typing import NamedTuple

from ... import elf
from ...files import beneath
from ...files.draft import copy_contents, version
from ...files.errors import Outside, failure
from ...paths import VENV
from ...protocol.descriptors import file_holding
from ..file_calls import Fifo
from ..path_traps import PathTraps
from .process import Process
from .table import ProcessRefusal, ProcessTable
from .usage import Usage

_LONGEST_FIRST_LINE, _MOST_INTERPRETERS = 256, 4  # as in the kernel
_LONGEST_NAME = 15
_MOST_ARGUMENT_BYTES = 2 << 20
_POINTER = struct.Struct("=Q")


class _Target(NamedTuple):
    """What the kernel is given in order to run a program."""

    path: bytes  # exactly as long as the name that the caller gave
    interpreters: list[bytes]  # the arguments that `#!` lines put before the program's name
    copied_from: str | None  # the path of the program that will run, if that is a copy


class _Rewrite(NamedTuple):
    """An `execve` in progress, whose path `name` has been overwritten in the caller's memory."""

    process: Process
    thread: int
    address: int
    name: bytes
    target: _Target
    arguments: bytes  # the argument block that the new program should see
    vfork_parent: Process | None  # the parent, if it shares that memory, as it does after `vfork`


class Programs:
    def __init__(self, table: ProcessTable, usage: Usage, paths: PathTraps) -> None:
        self.rewrites: list[_Rewrite] = []
        self._table, self._usage, self._paths = table, usage, paths
        self._calls, self._system = paths.calls, paths.system
        self._copies: dict[str, list[tuple[object, int]]] = {}  # by path, each version's descriptor

    def close(self) -> None:
        while self._copies:
            for _, descriptor in self._copies.popitem()[1]:
                os.close(descriptor)

    def execve(self, address: int, pointers: int) -> None:
        process, thread = self._table.caller, self._paths.thread
        if process is self._table.worker:
            message = "A script's own process can't be replaced. Use subprocess.run."
            raise ProcessRefusal(message, errno.EPERM)
        name = os.fsencode(process.read_path(address))
        target = self._target_for(name, _MOST_INTERPRETERS)
        if target.path == name:
            process.copied_from = target.copied_from
        else:
            given = _arguments_at(process, pointers)
            arguments = [*target.interpreters, name, *given[1:]] if target.interpreters else given
            block = b"".join(argument + b"\0" for argument in arguments)
            process.write(address, target.path)
            parent = _stop_vfork_parent(process, address, target.path)
            self.rewrites.append(_Rewrite(process, thread, address, name, target, block, parent))
        self._table.before_change()
        self._table.forget_threads(process)
        process.note_exec(thread)

    def restore(self, calling_thread: int = 0) -> None:
        """Restore the original path of each `execve` that has succeeded or failed by now."""
        for rewrite in self.rewrites[:]:
            process, fake = rewrite.process, rewrite.target.path
            is_over = rewrite.thread == calling_thread or not process.is_still_alive()
            with contextlib.suppress(OSError):
                if _restore_arguments(rewrite):
                    is_over, process.copied_from = True, rewrite.target.copied_from
                    given = os.path.basename(fake)[:_LONGEST_NAME]
                    real = os.path.basename(rewrite.name)[:_LONGEST_NAME]
                    process.names = given, real.replace(b"\n", b" ")
                elif is_over and process.read(rewrite.address, len(fake)) == fake:
                    process.write(rewrite.address, rewrite.name)
            if is_over:
                self.rewrites.remove(rewrite)
                self._resume_vfork_parent(rewrite)

    def _resume_vfork_parent(self, rewrite: _Rewrite) -> None:
        if vfork_parent := rewrite.vfork_parent:
            with contextlib.suppress(OSError):
                if vfork_parent.read(rewrite.address, len(rewrite.name)) == rewrite.target.path:
                    vfork_parent.write(rewrite.address, rewrite.name)
            if all(other.vfork_parent is not vfork_parent for other in self.rewrites):
                vfork_parent.signal(signal.SIGCONT)

    def _target_for(self, name: bytes, depth: int) -> _Target:
        """Check a program as the kernel would, and return what the kernel should run."""
        process, spelled = self._table.caller, os.fsdecode(name)
        if spelled == "/proc/self/exe":
            return _Target(name, [], process.copied_from)
        try:
            path, folder = self._paths.locate(spelled)
            if not self._system.grants_programs:
                self._calls.status(path, folder)  # a link may lead to Python, which raises Outside
                raise _not_granted(spelled)
            source, is_own = self._calls.open(process, path, folder, os.O_RDONLY, 0), True
        except Fifo as fifo:
            os.close(fifo.pin)
            raise failure(errno.EACCES) from None
        except Outside as outside:
            real = self._system.resolve(outside.path)
            if is_own := self._system.is_made_up(real):
                # A made-up file is a memfd, which is executable whatever mode `stat` reports.
                if not self._system.status(real, True).st_mode & stat.S_IXUSR:
                    raise failure(errno.EACCES) from None
            else:
                self._require_granted(real, spelled)
                if spelled == outside.path and not spelled.startswith(VENV):
                    return _Target(name, [], None)
            source = self._system.open(real, os.O_RDONLY)
        with beneath.closing(source):
            status, head = os.fstat(source), b""
            if stat.S_ISREG(status.st_mode) and os.access(f"/proc/self/fd/{source}", os.X_OK):
                head = os.pread(source, _LONGEST_FIRST_LINE, 0) or b"\n"
            if head.startswith(b"#!"):
                return self._target_for_script(name, head, depth)
            if not head.startswith(elf.MAGIC):
                raise failure(errno.ENOEXEC if head else errno.EACCES)
            if not is_own:
                return _Target(self._path_to(source, len(name)), [], None)
            origin = self._system.name_of(os.readlink(f"/proc/self/fd/{source}")) or spelled
            return _Target(self._path_to(self._copy(source, origin), len(name)), [], origin)

    def _require_granted(self, real: str, spelled: str) -> None:
        if self._system.is_program(real):
            os.stat(real)  # raises ENOENT, so that `execvp` tries the next folder
        elif self._system.grants_programs:
            self._system.status(real, True)
            raise failure(errno.EACCES)
        else:
            raise _not_granted(spelled)

    def _target_for_script(self, name: bytes, head: bytes, depth: int) -> _Target:
        """Give the kernel only a rewritten `#!` line. The interpreter opens the real script."""
        words = head[2:].partition(b"\n")[0].partition(b"\0")[0].strip(b" \t")
        interpreter = words.replace(b"\t", b" ").partition(b" ")[0]
        if not interpreter or not depth:
            raise failure(errno.ELOOP if interpreter else errno.ENOEXEC)
        option = list(filter(None, [words[len(interpreter) :].lstrip(b" \t")]))
        inner = self._target_for(interpreter, depth - 1)
        with beneath.closing(file_holding(b"", is_sealed=False)) as line:
            os.write(line, b"#!%s\n" % b" ".join([inner.path, *option]))
            path = self._path_to(line, len(name))
        return _Target(path, [*inner.interpreters, interpreter, *option], inner.copied_from)

    def _copy(self, source: int, origin: str) -> int:
        """Return a memfd with a copy of the program, reusing one if the file is unchanged."""
        status = os.fstat(source)
        for known, descriptor in self._copies.get(origin, ()):
            if known == (version(status), status.st_ctime_ns):
                return descriptor
        self._drop_unused_copies()
        if not self._usage.allows(self._usage.of_programs + status.st_size):
            raise failure(errno.ENOMEM)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(os.close, copy := file_holding(b"", is_sealed=False))
            copy_contents(source, copy, status.st_size, self._calls.space.check_time)
            # Otherwise a program could name any host path as its loader, and learn whether it
            # exists.
            loader = elf.loader_of(copy)
            if loader and not (loader[0] == "/" and self._is_loader(loader)):
                raise failure(errno.ENOENT)
            on_failure.pop_all()
        self._copies.setdefault(origin, []).append(((version(status), status.st_ctime_ns), copy))
        self._usage.note_programs(self._usage.of_programs + status.st_size)
        return copy

    def _is_loader(self, path: str) -> bool:
        return ".." not in path and self._system.is_program(self._system.resolve(path))

    def _drop_unused_copies(self) -> None:
        self._table.refresh()
        in_use = {process.copied_from for process in self._table.by_pid.values()}
        in_use |= {rewrite.target.copied_from for rewrite in self.rewrites}
        for origin in self._copies.keys() - in_use:
            for _, descriptor in self._copies.pop(origin):
                self._usage.note_programs(self._usage.of_programs - os.fstat(descriptor).st_size)
                os.ftruncate(descriptor, 0)  # a process may have kept a descriptor of it
                os.close(descriptor)

    def _path_to(self, descriptor: int, length: int) -> bytes:
        """Give the caller the file, and return a path to it of exactly `length` bytes."""
        with beneath.closing(os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)) as reader:
            number = b"%d" % self._paths.listener.give(self._paths.call, reader)
        if length >= len(direct := b"/proc/self/fd/" + number):
            return direct.rjust(length, b"/")
        if length < len(number) or not self._system.grants_programs:
            raise failure(errno.EMFILE if self._system.grants_programs else errno.EACCES)
        # The name is too short for that. When programs are granted, the real working directory is a
        # private folder, so a link there can have a name of any length.
        link = number.zfill(length)
        with contextlib.suppress(FileExistsError), self._table.caller.real_folder() as folder:
            os.symlink(direct, link, dir_fd=folder)
        return link


def _not_granted(name: str) -> ProcessRefusal:
    cause = f"{os.path.basename(name)[:100]} is a program, and this runtime grants none."
    return ProcessRefusal(f"{cause} Do the work in Python.", errno.ENOENT)


def _arguments_at(process: Process, address: int) -> list[bytes]:
    arguments, room = [], _MOST_ARGUMENT_BYTES
    while address and (pointer := _POINTER.unpack(process.read(address, _POINTER.size))[0]):
        arguments.append(process.read_text(pointer, room))
        address += _POINTER.size
        if (room := room - len(arguments[-1]) - _POINTER.size - 1) <= 0:
            raise failure(errno.E2BIG)
    return arguments


def _stop_vfork_parent(process: Process, address: int, fake: bytes) -> Process | None:
    """Stop and return a `vfork` parent, which would otherwise resume with the rewritten path."""
    if parent := not process.has_executed() and process.parent:
        with contextlib.suppress(OSError):
            if parent.read(address, len(fake)) == fake:
                parent.signal(signal.SIGSTOP, thread=process.forked_by)
                return parent
    return None


def _restore_arguments(rewrite: _Rewrite) -> bool:
    """Fix the new program's arguments, or return False if it has not started yet.

    The kernel puts the path that it ran just after the environment, which shows that it has.
    """
    process, fake = rewrite.process, rewrite.target.path + b"\0"
    if not process.refresh() or not (end := process.stat.environment_end):
        return False
    process.open_memory()
    if process.read(end, len(fake)) != fake:
        return False
    process.write(end, rewrite.name)
    process.write(process.stat.arguments_end - len(rewrite.arguments), rewrite.arguments)
    return True
