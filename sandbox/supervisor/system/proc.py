"""The per-process folders of /proc. A run sees its own processes, and no others."""

import functools
import re
from collections.abc import Callable

from ...paths import SCRIPT
from ..processes.process import Process
from ..processes.table import ProcessTable


class Link(str):
    """The target of a made-up symbolic link."""


# A made-up entry: a link, the names in a folder, or a function that returns a file's contents.
MadeUp = Link | list[str] | Callable[[], str | bytes]

_PATH = re.compile(r"/proc/(\d{1,9})(?:/task/(\d{1,9}))?(?:/(.+))?", re.DOTALL | re.ASCII)
_PASSED_THROUGH = ("environ", "io", "limits", "smaps_rollup", "statm")
_REWRITTEN = "cmdline comm cwd exe fd maps mounts smaps stat status task"
# The other lines of `status` would reveal the host's groups, cores and namespaces.
_SAFE_STATUS_LINES = re.compile(
    rb"^(?:Name|State|Tgid|Pid|PPid|TracerPid|Uid|Gid|FDSize|Vm\w+|Rss\w+|Threads|Sig\w+|Cap\w+"
    rb"|NoNewPrivs|Seccomp|\w+_switches):.*\n",
    re.MULTILINE,
)
_MAPPED_FILE = re.compile(r"(?<= )/.*")


class ProcFolders:
    def __init__(self, table: ProcessTable, name_of: Callable[[str], str | None]) -> None:
        """`name_of` gives the path by which a script knows a file of the host, if it has one."""
        self._table, self._name_of = table, name_of

    def pids(self) -> list[str]:
        self._table.refresh()
        return ["self", *map(str, self._table.by_pid)]

    def find(self, path: str) -> MadeUp | None:
        if path in ("/proc/self", "/proc/thread-self"):
            return Link(self._table.caller.pid)
        if not ((parts := _PATH.fullmatch(path)) and (process := self._table.find(int(parts[1])))):
            return None
        of_thread, name = f"task/{parts[2]}/" if parts[2] else "", parts[3]
        if of_thread and not process.has(of_thread):
            return None
        if name in ("comm", "stat", "status"):
            return functools.partial(_with_real_name, process, of_thread + name)
        if name in _PASSED_THROUGH:
            return functools.partial(process.read_file, of_thread + name)
        match name:
            case None:
                return [*_PASSED_THROUGH, *_REWRITTEN.split()]
            case "cmdline":
                return functools.partial(_command_line, process)
            case "maps" | "smaps":
                return functools.partial(self._mappings, process, name)
            case "mounts":
                return Link("/proc/mounts")
            case "cwd":
                return Link(process.folder)
            case "exe":
                return Link(process.program_path())
            case "fd" | "task":
                return list(map(str, process.numbers(name)))
        if name.startswith("fd/") and (number := name[3:]).isdecimal() and process.has(name):
            return Link(self._shown(process.host_path_of(int(number))))
        return None

    def _mappings(self, process: Process, name: str) -> str:
        text = process.read_file(name).decode("utf-8", "surrogateescape")
        shown = functools.cache(self._shown)
        return _MAPPED_FILE.sub(lambda found: shown(found[0]), text)

    def _shown(self, host_path: str) -> str:
        if host_path[:1] != "/":  # such as "pipe:[7]"
            return host_path
        return self._name_of(host_path) or "anon_inode:[unnamed]"


def _with_real_name(process: Process, path: str) -> bytes:
    """Read a file with the program's real name in place of the one that `execve` was given."""
    text, (given, real) = process.read_file(path), process.names
    if path.endswith("status"):
        text = b"".join(_SAFE_STATUS_LINES.findall(text))
    for form in (b"(%s)", b"Name:\t%s\n") if given else ():
        text = text.replace(form % given, form % real, 1)
    return real + b"\n" if given and text == given + b"\n" else text


def _command_line(process: Process) -> bytes:
    """Return the command line, but hide the fork server's, which names host folders."""
    text = process.read_file("cmdline")
    return f"python\0{SCRIPT}\0".encode() if b"capsand.sandbox.server" in text else text
