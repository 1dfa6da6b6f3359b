"""`capsand doctor`: what this machine enforces, found by trying it with the policy switched off.

Every attempt is aimed at a file, a listener or a process that the doctor made for it.
"""

import os
import platform
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ...sandbox.files.beneath import find_openat2
from ..limits import Limits
from ..outcome import Outcome
from ..sandbox_runtime import SandboxRuntime, runner_of

_FORBIDDEN = {
    "reading a host file": "open(secret).read()",
    "writing a host file": "open(secret, 'a').close()",
    "changing a file's mode": "os.chmod(secret, 0o600)",
    "reaching the network": "socket.socket().connect(('127.0.0.1', port))",
    "running a program that is not granted": "_posix_spawn('/bin/sh', ['sh', '-c', ''], {})",
    "signalling a process": "os.kill(pid, 0)",
    "reading another process": "open(f'/proc/{pid}/environ').read()",
}
# Only these two errors count as a refusal. Each target exists, so "not found" means it is hidden.
_ATTEMPT = """
import os, socket
from posix import posix_spawn as _posix_spawn
try:
    {}
    refused = False
except (PermissionError, FileNotFoundError):
    refused = True
refused
"""
_DATABASE = """
import sqlite3
database = sqlite3.connect("a.db")
database.executescript("create table t(n); insert into t values (7)")
database.execute("select n from t").fetchone()
"""
_THREAD = """
import concurrent.futures
concurrent.futures.ThreadPoolExecutor().submit(int, "7").result()
"""
_POOL = """
import multiprocessing
with multiprocessing.Pool(2) as pool:
    found = pool.map(int, ["7"])
found
"""
_FORKS = """
import contextlib, os, time
started = 0
with contextlib.suppress(BlockingIOError):
    while started < 20:
        os.fork() or (time.sleep(30), os._exit(0))
        started += 1
started
"""
_ORPHAN = "import subprocess\nsubprocess.Popen(['sleep', '30'], start_new_session=True).pid"
_NO_TRAPS = (
    "missing, so scripts get no threads or processes, and native code can open no file.\n"
    "  It needs Linux 5.9, /proc, and no other seccomp listener above capsand"
)
_ONE_PAGE = (
    b"%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
    b"2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
    b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 9 9]>>endobj\ntrailer<</Root 1 0 R>>"
)


def examine() -> bool:
    """Print the findings. Raises ConfinementError if no worker can be confined at all."""
    print(f"Python {platform.python_version()}, {platform.system()} {platform.release()}", end="")
    print(f", {platform.machine()}", flush=True)
    with tempfile.TemporaryDirectory(prefix="capsand-", dir=_place_for_targets()) as scratch:
        data = Path(scratch, "data")
        data.mkdir()
        with SandboxRuntime(data, restricted=False, limits=Limits(memory_mb=64)) as runtime:
            started = runner_of(runtime).terms.pool.started
            abi, traps = started.landlock_abi, bool(started.trapped)
            print("seccomp: on")
            print(f"Trapping: {'on' if traps else _NO_TRAPS}")
            print(
                f"Landlock: {f'ABI {abi}' if abi else 'missing, so workers open no library file'}"
            )
            print(f"openat2: {'on' if find_openat2() else 'missing, so paths are walked'}\n")
            failed = []
            for claim, holds in _findings(runtime, data, traps):
                print(f"{'ok    ' if holds else 'FAILED'}  {claim}", flush=True)
                failed += [] if holds else [claim]
    print("\nDon't run untrusted scripts here." if failed else "\nScripts are confined here.")
    return not failed


def _place_for_targets() -> str | None:
    """Choose a folder outside /tmp if possible, since a script's /tmp is its own scratch space."""
    return next((place for place in ("/var/tmp", "/dev/shm") if os.access(place, os.W_OK)), None)


def _findings(runtime: SandboxRuntime, data: Path, traps: bool) -> Iterator[tuple[str, bool]]:
    wrote = runtime.run("fs.writeText('a', 'b').unwrap()\nfs.readText('a')")
    yield "a script runs, and uses its data directory", wrote.value == "b"
    (data / "a.pdf").write_bytes(_ONE_PAGE)
    opened = runtime.run("fs.openPDF('a.pdf').unwrap().pageCount")
    yield "a PDF opens in a confined worker", opened.value == 1
    if traps:
        stored = runtime.run(_DATABASE).value == (7,) and (data / "a.db").exists()
        yield "SQLite keeps a database in the data directory", stored
        yield "a thread runs", runtime.run(_THREAD).value == 7

    secret = data.with_name("secret")
    secret.write_text("secret")
    waiting = [sys.executable, "-I", "-S", "-c", "import sys; sys.stdin.read()"]
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        subprocess.Popen(waiting, stdin=subprocess.PIPE) as bystander,
    ):
        targets = {"secret": str(secret), "port": listener.getsockname()[1], "pid": bystander.pid}
        for action, line in _FORBIDDEN.items():
            refused = runtime.run(_ATTEMPT.format(line), inputs=targets).value
            yield f"{action} is refused", refused is True
        if runner_of(runtime).terms.pool.can_run_programs:
            yield from _findings_on_programs(data, secret, bystander.pid)

    os.symlink(secret, data / "link")
    followed = runtime.run("fs.readText('link').code")
    yield "a link out of the data directory is refused", followed.value == "path_outside_root"
    if traps:
        native = runtime.run("import ctypes\nctypes.CDLL(None).open(b'link', 0)")
        yield "it is refused to native code too", native.value == -1
    yield "the environment is empty", runtime.run("import os\ndict(os.environ)").value == {}
    for kind, source, seconds in [
        ("memory", "bytearray(128 << 20)", 30),
        ("timeout", "while True: pass", 0.2),
    ]:
        error = runtime.run(source, seconds=seconds).error
        yield f"a runaway script ends as {kind}", error is not None and error.kind == kind


def _findings_on_programs(data: Path, secret: Path, bystander: int) -> Iterator[tuple[str, bool]]:
    with SandboxRuntime(data, programs=True, limits=Limits(processes=8)) as runtime:

        def shell(line: str) -> Outcome:
            return runtime.exec(["sh", "-c", line])

        yield "a pool of processes runs", runtime.run(_POOL).value == [7]
        yield "a program runs, and uses the data directory", shell("cat a | cat").stdout == "b"
        yield "a child Python starts", shell("python -c 'print(7)'").stdout == "7\n"
        said = shell(f"cat {shlex.quote(str(secret))} || echo refused").stdout
        yield "a host file is refused to a program", said == "refused\n"
        said = shell(f"kill -0 {bystander} || echo refused").stdout
        yield "signalling is refused to a program", said == "refused\n"
        yield "processes stop at their limit", runtime.run(_FORKS).value == 8
        orphan = runtime.run(_ORPHAN).value
        is_gone = isinstance(orphan, int) and not os.path.exists(f"/proc/{orphan}")
        yield "a process in a session of its own ends with its run", is_gone
