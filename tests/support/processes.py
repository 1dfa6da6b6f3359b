"""Finds a runtime's processes from outside, in /proc.

A host's children are its supervisors and its fork servers, whose children are the workers.
A child host, which is run from a source string, starts that with `IMPORT`.
"""

import _thread
import collections
import contextlib
import gc
import os
import signal
import time
from pathlib import Path

from waiting import eventually

from capsand.capabilities import PdfiumReader
from capsand.capabilities.core.context import current_run
from capsand.runtime.sandbox_runtime import runner_of

IMPORT = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import processes\n"
_MORE_THAN_ANY_SPARES = 6

# One process


def _stat(pid):
    """The fields that follow the name, or none once it is gone."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    return []


def state(pid):
    """R if it runs, S if it waits, T if it is paused, Z if it is dead, None once it is reaped."""
    return next(iter(_stat(pid)), None)


def is_running(pid):
    return state(pid) not in (None, "Z", "X")


def cpu_ticks(pid):
    return sum(map(int, _stat(pid)[11:13]))


def status(pid):
    """The lines of its `status` file by name, or none once it is gone."""
    with contextlib.suppress(OSError):
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        return {name: value.strip() for name, value in (line.split(":", 1) for line in lines)}
    return {}


def megabytes(pid="self", figure="VmRSS"):
    return int(status(pid)[figure].split()[0]) * 1024 / 1e6


def descriptor_count(pid="self"):
    return len(os.listdir(f"/proc/{pid}/fd"))


def sockets():
    """Return the inodes of this process's open sockets."""
    paths = Path("/proc/self/fd").iterdir()
    return {path.stat().st_ino for path in paths if path.is_socket()}


def has_loaded(library, pid="self"):
    return library in Path(f"/proc/{pid}/maps").read_text()


def command_of(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    return b""


# Families


def descendants(ancestor=None):
    """The processes below that one, or below this one, each with its parent. Zombies count."""
    stats = {int(name): _stat(name) for name in os.listdir("/proc") if name.isdigit()}
    parents = {pid: int(stat[1]) for pid, stat in stats.items() if stat}
    found = [ancestor or os.getpid()]
    for pid in found:
        found += [child for child, parent in parents.items() if parent == pid]
    return {pid: parents[pid] for pid in found[1:]}


def _children(module, host):
    children = (pid for pid, parent in descendants(host).items() if parent == (host or os.getpid()))
    return [pid for pid in children if module in command_of(pid)]


def fork_servers(host=None):
    return _children(b"sandbox.server.main", host)


def supervisors(host=None):
    return _children(b"sandbox.supervisor.main", host)


def workers_of(server):
    """Spare and busy alike."""
    return [pid for pid in descendants(server) if is_running(pid)]


def worker_of(session):
    return session.run("import os\nos.getpid()").value


def server_behind(use_a_worker):
    """The fork server that makes a new worker whenever that function has used one up."""
    known, new = descendants(), {}

    def found():
        use_a_worker()
        new.update(descendants().items() - known.items())
        forks = collections.Counter(parent for parent in new.values() if parent != os.getpid())
        return next((pid for pid, n in forks.items() if n >= _MORE_THAN_ANY_SPARES), None)

    return eventually(found)


def script_server(runtime):
    with runtime.session() as session:
        return int(status(worker_of(session))["PPid"])


def parser_server(data):
    """`data` holds report.pdf. Each reader is new, so that no cache answers."""
    return server_behind(lambda: PdfiumReader(data).open("report.pdf").unwrap().close())


def holders_of(path):
    """The workers that have that file open. Only root may look."""

    def holds(pid):
        with contextlib.suppress(OSError):
            return any(link.readlink() == path for link in Path(f"/proc/{pid}/fd").iterdir())

    return list(filter(holds, descendants()))


def busy_worker(but=()):
    """A process below this one that is seen running on ten looks in a row."""
    for pid in descendants().keys() - set(but):
        if all(state(pid) == "R" and not time.sleep(0.03) for _ in range(10)):
            return pid


def wait_until_gone(*pids, seconds=20):
    eventually(lambda: not any(map(is_running, pids)), seconds)


def kill(*pids, how=signal.SIGKILL):
    """Returns when they are dead."""
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, how)
    wait_until_gone(*pids)


# What /proc can't show


def waiting_runs(runtime):
    return len(runner_of(runtime).terms.gate.waiting)


def supervisor_of_this_run():
    """Return the pid of the supervisor of the run that is calling a capability."""
    return current_run().files.supervisor_pid


def supervisor_of(session):
    """Return the pid of the session's supervisor. This takes a step, which uses no file."""
    pids = set()
    session.run("print()", on_output=lambda _: pids.add(supervisor_of_this_run()))
    [pid] = pids
    return pid


def landlock_abi(runtime):
    """The version that its workers are confined with."""
    return runner_of(runtime).terms.pool.started.landlock_abi


def free_locks_in(*roots):
    """Return every free lock that these objects hold, directly or through capsand's objects."""
    seen, locks, todo = {}, [], list(roots)
    while todo:
        if id(each := todo.pop()) not in seen:
            seen[id(each)] = each
            if type(each) is _thread.LockType:
                locks.append(each)
            elif type(each) is dict or type(each).__module__.startswith("capsand."):
                todo += gc.get_referents(each)
    return [lock for lock in locks if not lock.locked()]


def locks_of_reading(reader, pdf):
    return free_locks_in(reader, pdf)
