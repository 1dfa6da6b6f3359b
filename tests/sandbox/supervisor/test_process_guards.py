"""No process outlives its run or passes its limits, and none reaches anything of the host's."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from booting import fork_servers_run
from family import escapes, marked, needs_programs, new_mark, printed, with_programs
from helpers import tree, value_of
from native import TOOLS
from processes import (
    cpu_ticks,
    descendants,
    fork_servers,
    kill,
    state,
    status,
    supervisor_of,
    supervisors,
    worker_of,
)
from waiting import eventually

from capsand.runtime import sandbox_runtime
from capsand.runtime.runs import script_pool
from capsand.sandbox import elf
from capsand.sandbox.host import system_programs

pytestmark = needs_programs


@pytest.fixture
def shell(data):
    with with_programs(data) as runtime:
        yield runtime


@pytest.fixture
def mark():
    yield (mark := new_mark())
    kill(*marked(mark))


def test_outside_the_sandbox_the_processes_do_outlive_their_shell(mark):
    line = escapes(mark).replace("grep -c '^sleep$'", "wc -l")
    subprocess.run(["bash", "-c", line], check=True)
    eventually(lambda: len(marked(mark)) == 5)


def test_none_survives_a_run(shell, mark):
    seen = []
    outcome = shell.exec(
        f"{escapes(mark)}; echo; sleep 0.3", on_output=lambda _: seen.append(marked(mark))
    )
    assert (outcome.error, len(seen[0])) == (None, 5)
    assert [state(pid) for pid in seen[0]] == [None] * 5  # not even a zombie is left


def test_none_survives_a_timeout(shell, mark):
    with shell.session() as session:
        for target in (shell, session):
            printed(session, "true")
            outcome = target.exec(f"{escapes(mark)}; echo started; sleep 99", seconds=2)
            assert (outcome.error.kind, outcome.stdout, marked(mark)) == (
                "timeout",
                "started\n",
                [],
            )


def test_a_step_that_waits_in_c_for_its_child_keeps_its_state_at_a_timeout(shell, long_grace):
    with shell.session() as session:
        outcome = session.run("import os\nkept = 1\nos.system('sleep 99')", seconds=0.5)
        assert (outcome.error.kind, outcome.error.line, outcome.state_lost) == ("timeout", 3, False)
        assert session.run("kept").value == 1


def test_none_survives_a_cancellation(shell, mark):
    async def cancel():
        task = asyncio.create_task(shell.aexec(f"{escapes(mark)}; wait"))
        await asyncio.to_thread(eventually, lambda: len(marked(mark)) == 5)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

    asyncio.run(cancel())
    eventually(lambda: not marked(mark))


def test_a_session_suspends_them_between_steps_and_ends_them(shell, mark):
    with shell.session() as session:
        printed(session, escapes(mark))
        spinner = int(
            printed(session, "setsid sh -c 'while :; do :; done' >/dev/null 2>&1 & echo $!")
        )
        eventually(lambda: {state(pid) for pid in (*marked(mark), spinner)} == {"T"})
        before = cpu_ticks(spinner)
        time.sleep(0.2)
        assert (cpu_ticks(spinner), len(marked(mark))) == (before, 5)
        eventually(lambda: session.exec("sleep 0.1").ok and cpu_ticks(spinner) > before)
    assert (marked(mark), state(spinner)) == ([], None)


def test_a_process_that_the_script_has_stopped_stays_so(shell):
    with shell.session() as session:
        pid = int(printed(session, "sleep 99 >/dev/null 2>&1 & sleep 0.2; kill -STOP $!; echo $!"))
        assert printed(session, f"sleep 0.1; cut -d' ' -f3 /proc/{pid}/stat") == "T\n"


@pytest.mark.parametrize("wins_a_race", [False, True])
def test_a_timer_does_not_keep_a_process_running_between_steps(wins_a_race, shell, in_supervisors):
    if wins_a_race:  # as if another thread had changed the signal after it was checked
        in_supervisors(
            "from capsand.sandbox.supervisor.processes import calls\ncalls._EVENT = calls._ACTION"
        )
    source = """
import signal, struct
if not (pid := os.fork()):
    signal.signal(signal.SIGCONT, lambda *_: None)
    timer, event = ctypes.c_long(), struct.pack("=qii48x", 0, signal.SIGCONT, 0)
    print(c("timer_create", 1, event, ctypes.byref(timer)))
    while True:  # so it falls due only once the process has been stopped
        c("timer_settime", timer, 0, struct.pack("=4q", 0, 0, 0, 50 * 10**6), 0)
time.sleep(0.3)
pid
"""
    with shell.session() as session:
        outcome = session.run(TOOLS + source)
        assert outcome.stdout == ("0\n" if wins_a_race else "EPERM\n")
        eventually(lambda: state(outcome.value) in ((None, "Z") if wins_a_race else ("T",)))


@pytest.mark.filterwarnings("ignore:.*has died")
@pytest.mark.parametrize("victim", ["supervisor", "fork server"])
@pytest.mark.parametrize("is_in_a_step", [False, True])
def test_none_survives_a_kill_of_capsands_own(victim, is_in_a_step, shell, mark):
    with shell.session() as session, ThreadPoolExecutor() as threads:
        printed(session, escapes(mark))
        server, supervisor = int(status(worker_of(session))["PPid"]), supervisor_of(session)
        if is_in_a_step:
            step = threads.submit(session.exec, "sleep 99")
            eventually(lambda: {state(pid) for pid in marked(mark)} == {"S"})
        assert len(marked(mark)) == 5
        kill(supervisor if victim == "supervisor" else server)
        eventually(lambda: not marked(mark))
        assert not is_in_a_step or step.result().error.kind == "crash"
    assert printed(shell, "echo next") == "next\n"


@pytest.mark.parametrize("is_alone", [True, False])
def test_none_survives_a_kill_of_the_application(is_alone, data, mark, tmp_path):
    host = """
import sys
from capsand.runtime import SandboxRuntime
SandboxRuntime(sys.argv[1], programs=True).exec(sys.argv[2])
"""
    (temporary := tmp_path / "temporary").mkdir()
    command = [sys.executable, "-c", host, data, f"{escapes(mark)}; wait"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(temporary)}) as application:
        eventually(lambda: len(marked(mark)) == 5)
        helpers = [] if is_alone else fork_servers(application.pid) + supervisors(application.pid)
        for pid in (*helpers, application.pid):  # so that none of them can act on another's death
            os.kill(pid, signal.SIGSTOP)
        kill(*helpers, application.pid)
    eventually(lambda: not marked(mark))
    eventually(lambda: not (is_alone and os.listdir(temporary)))


def test_a_fork_bomb_stops_at_the_limit_and_other_runs_go_on(data):
    bomb = """
import contextlib, os
while True:
    with contextlib.suppress(OSError):
        os.fork()
        os.setsid()
"""
    runtime = with_programs(data, processes=8)
    with runtime.session() as session, ThreadPoolExecutor() as threads:
        worker, counts = worker_of(session), []
        step = threads.submit(session.run, bomb, seconds=2)
        while not step.done():
            counts.append(len(descendants(worker)))
            assert printed(runtime, "echo a | cat") == "a\n"
        assert (step.result().error.kind, max(counts)) == ("timeout", 8)
        assert "A run may have 8 processes at once. Start fewer." in step.result().warnings


def test_children_that_make_no_trapped_call_are_counted(data):
    source = """
CLONE, started = 56 if os.uname().machine == "x86_64" else 220, 0
while started < 20 and works(pid := c("syscall", CLONE, 17, 0, 0, 0, 0)):
    while not pid: time.sleep(9)
    started += 1
started, pid
"""
    assert value_of(with_programs(data, processes=5), TOOLS + source) == (5, "EAGAIN")


def test_those_that_have_ended_make_room_however_they_were_reaped(data):
    runtime = with_programs(data, processes=4)
    assert printed(runtime, "for n in $(seq 60); do (true &); sleep 0.001; done; echo $n") == "60\n"
    unwaited = "import os, signal, time\nsignal.signal(signal.SIGCHLD, signal.SIG_IGN)\n"
    value_of(runtime, unwaited + "for _ in range(30): os.fork() or os._exit(0); time.sleep(0.05)")


def test_no_processes_is_a_refusal_with_its_cause(data):
    runtime = with_programs(data, processes=0)
    for outcome in (runtime.run("import os\nos.fork()"), runtime.exec("true")):
        assert "Limits.processes is 0" in outcome.error.message


def test_threads_are_counted_over_all_processes(data):
    source = """
import os, threading, time
def start(count):
    for n in range(count):
        try: threading.Thread(target=time.sleep, args=[9], daemon=True).start()
        except RuntimeError: return n
    return count
start(4)
os.fork() or os._exit(start(10))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert with_programs(data, threads=7).run(source, plain=True).stdout == "3\n"


HOLD = "python -c 'import time; held = b\"x\" * ({} << 20); time.sleep({})'"


def test_memory_is_summed(data):
    runtime = with_programs(data, memory_mb=200)
    assert runtime.exec(HOLD.format(120, 0.2)).ok
    outcome = runtime.exec(f"for n in 1 2 3; do {HOLD.format(120, 20)} & done; wait")
    assert outcome.error.kind == "memory"
    assert outcome.seconds < 20


def test_pages_that_forks_share_count_once_until_they_are_written(data):
    source = """
import os, time
held = bytearray(b"x") * (120 << 20)
for _ in range(4):
    if not os.fork():
        if writes:
            held[::4096] = bytes(len(held) // 4096)
        time.sleep(20 if writes else 0.3)
        os._exit(0)
for _ in range(4): os.wait()
os.system("true")
"""
    runtime = with_programs(data, memory_mb=200)
    assert 120 < runtime.run(source, inputs={"writes": False}).peak_memory_mb < 200
    assert runtime.run(source, inputs={"writes": False}).ok
    assert runtime.run(source, inputs={"writes": True}).error.kind == "memory"


def test_a_vfork_child_does_not_double_its_parents_memory(data):
    source = """
import os
held = b"x" * (150 << 20)
os.mkfifo("/tmp/gate")  # the child waits here, before its `execve`
opening = (os.POSIX_SPAWN_OPEN, 5, "/tmp/gate", os.O_RDONLY, 0)
os.system("(sleep 0.3; : > /tmp/gate) &")
os.waitpid(os.posix_spawn("/bin/true", ["true"], {}, file_actions=[opening]), 0)[1]
"""
    assert value_of(with_programs(data, memory_mb=200), source) == 0


def test_shared_memory_counts_even_where_it_is_no_longer_mapped(data):
    source = """
for _ in range(6):
    ctypes.memset(address := c("mmap", 0, 30 * MB, 3, ANONYMOUS | SHARED, -1, 0), 1, 30 * MB)
    c("munmap", address + kept, 30 * MB - kept)
    time.sleep(0.1 if kept else 0.01)
"""
    runtime = with_programs(data, memory_mb=64)
    value_of(runtime, TOOLS + source, kept=0)
    assert runtime.run(TOOLS + source, inputs={"kept": 4096}).error.kind == "memory"
    through_a_device = "c('mmap', 0, MB, 3, SHARED, c('open', '/dev/zero', O_RDWR), 0)"
    assert value_of(runtime, TOOLS + through_a_device) == "EACCES"


def test_a_shared_mapping_that_was_closed_no_longer_counts(data):
    source = """
import mmap, time
mmap.mmap(-1, 50 << 20).close()
small, held = mmap.mmap(-1, 1), b"x" * (50 << 20)
time.sleep(0.3)
"""
    value_of(with_programs(data, memory_mb=64), source)


@pytest.mark.parametrize(
    "taking",
    [
        "[socket.socketpair() for _ in range(80)]",
        "[s.bind(f'/tmp/{os.getpid()}-{n}') or s for n in range(5) for s in [socket.socket(1)]]",
    ],
)
def test_what_sockets_can_hold_counts(taking, data):
    source = f"import os, socket, time\nfor _ in range(forks): os.fork()\nheld = {taking}\n"
    runtime = with_programs(data, memory_mb=48)
    value_of(runtime, source + "time.sleep(0.3)", forks=0)
    assert runtime.run(source + "time.sleep(20)", inputs={"forks": 2}).error.kind == "memory"


def test_a_socket_buffer_and_copies_of_proc_stay_small(shell):
    source = """
import os, socket
end = socket.socketpair()[0]
before = end.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF)
end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 24)
sizes = [os.fstat(n).st_size for n in [os.open("/proc/self/smaps", 0) for _ in range(150)]]
end.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF) - before, sum(sizes) < 5 << 20 < 150 * sizes[-1]
"""
    assert value_of(shell, source) == (0, True)


@pytest.fixture
def in_fork_servers(monkeypatch):
    """Gives a function that takes code, which this test's own fork servers run as they start."""
    taken = set()

    class OwnPools(script_pool.ScriptPools):
        def take(self, *options, **named):
            taken.add(pool := super().take(*options, **named))
            return pool

    monkeypatch.setattr(sandbox_runtime, "script_pools", OwnPools())
    yield lambda code: fork_servers_run(code, monkeypatch.setattr)
    for pool in taken:
        pool.close()


def test_without_programs_no_link_is_made_in_the_real_working_directory(
    data, tmp_path, in_fork_servers
):
    (folder := tmp_path / "real").mkdir()
    in_fork_servers(f"import os; os.chdir({str(folder)!r})")
    source = """
import os, posix, sys
os.symlink(sys.executable, path)
os.waitpid(posix.posix_spawn(path, ["python", "-c", ""], {}), 0)[1]
"""
    runtime = with_programs(data, options={"programs": False})
    assert value_of(runtime, source, path="/tmp/a_name_that_is_long") == 0
    assert not runtime.run(source, inputs={"path": "/tmp/p"}).ok
    assert os.listdir(folder) == []


def test_disk_is_summed(data):
    runtime = with_programs(data, write_mb=10)
    assert runtime.exec("head -c 3M /dev/zero > /tmp/a & head -c 3M /dev/zero > /tmp/b; wait").ok
    line = "for n in 1 2 3 4; do head -c 6M /dev/zero > /tmp/$n & done; wait; sleep 20"
    assert runtime.exec(line).error.kind == "limit"
    assert not runtime.exec("ulimit -f unlimited; head -c 11M /dev/zero > big").ok
    assert (data / "big").stat().st_size == 10 << 20


@pytest.fixture
def bystander():
    """A process of the test's, in a group of its own, that says when it gets SIGUSR1."""
    source = (
        "import signal; signal.signal(10, lambda *_: print('hit', flush=True)); print(); input()"
    )
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "process_group": 0}
    with subprocess.Popen([sys.executable, "-uc", source], **options) as process:
        process.stdout.readline()
        yield process
        process.kill()


REACHES = [
    "kill -USR1 {pid}",
    "kill -USR1 -- -{pid}",
    "cat /proc/{pid}/cmdline",
    "cat /proc/{pid}/environ",
    "ls /proc/{pid}/fd",
    "ls /proc | grep -x {pid}",
    "python -c 'import resource; resource.prlimit({pid}, resource.RLIMIT_FSIZE)'",
]


@pytest.fixture
def without_scopes(in_fork_servers):
    """Landlock's own check on signals, from Linux 6.12, would hide a fault in the supervisor's."""
    in_fork_servers("from capsand.sandbox.server.linux import landlock; landlock.abi = lambda: 1")


def test_no_child_reaches_a_process_of_the_host_or_of_another_run(without_scopes, data, bystander):
    runtime = with_programs(data)
    with runtime.session() as other:
        start = "set -m; (trap '' USR1; exec sleep 99) >/dev/null 2>&1 & sleep 0.1; echo $!"
        theirs = int(printed(other, start))
        for line in REACHES:
            assert not runtime.exec(line.format(pid=bystander.pid)).ok, line
            assert not runtime.exec(line.format(pid=theirs)).ok, line
            assert other.exec(line.format(pid=theirs)).ok, line
            subprocess.run(
                ["bash", "-c", line.format(pid=bystander.pid).replace("python", sys.executable)],
                check=True,
                capture_output=True,
            )
        # Its group shares a session with every worker's, so only the supervisor keeps others out.
        joining = f"python -c 'import os; os.setpgid(0, {theirs})'"
        assert (runtime.exec(joining).ok, other.exec(joining).ok) == (False, True)


def test_no_child_reaches_a_socket_outside_its_scratch_space(shell, data, elsewhere):
    with (
        socket.socket(socket.AF_UNIX) as outside,
        socket.socket(socket.AF_UNIX) as in_data,
        socket.socket(socket.AF_UNIX) as abstract,
        socket.create_server(("127.0.0.1", 0)) as tcp,
    ):
        for listener, address in [
            (outside, elsewhere / "s"),
            (in_data, data / "s"),
            (abstract, ""),
        ]:
            listener.bind(str(address))
            listener.listen()
        addresses = [
            ("AF_UNIX", each) for each in (str(elsewhere / "s"), "s", abstract.getsockname())
        ]
        for family, address in [*addresses, ("AF_INET", tcp.getsockname())]:
            source = f"import socket; socket.socket(socket.{family}).connect({address!a})"
            assert not shell.exec(["python", "-c", source]).ok, address
            subprocess.run([sys.executable, "-c", source], cwd=data, check=True)
        connect = "import socket, sys; socket.socket(socket.AF_UNIX).connect('/tmp/s')"
        for way in (f"ln -s {elsewhere}/s", "ln -s /data/s", "ln s", "mv s"):
            assert not shell.exec(f'{way} /tmp/s; python -c "{connect}"').ok


def test_no_child_reads_or_runs_a_file_of_the_host(shell, elsewhere):
    (secret := elsewhere / "secret").write_text("#!/bin/sh\necho outside")
    secret.chmod(0o755)
    before = tree(elsewhere)
    for line in [
        "cat {}",
        "{}",
        "ln -s {} /tmp/a; /tmp/a",
        "ls {}",
        "cat /usr/bin/../..{}",
        "cat /proc/self/root{}",
    ]:
        outcomes = [shell.exec(line.format(path)) for path in (secret, elsewhere / "absent")]
        assert [each.ok for each in outcomes] == [False, False]
        assert outcomes[0].stderr == outcomes[1].stderr.replace("absent", "secret")
    assert not shell.exec(f"echo x > {secret} || echo x > /usr/bin/{new_mark()}").ok
    assert tree(elsewhere) == before
    assert subprocess.check_output([secret]) == b"outside\n"


def test_a_loader_path_does_not_tell_what_the_host_has(shell, data, elsewhere):
    (elsewhere / "a").write_text("")
    with open("/bin/true", "rb") as file:
        loader, program = elf.loader_of(file.fileno()).encode(), file.read()
    said = []
    for path in (loader, os.fsencode(elsewhere / "a"), os.fsencode(elsewhere / "b")):
        (data / "p").write_bytes(program.replace(loader, path.ljust(len(loader), b"\0"), 1))
        (data / "p").chmod(0o755)
        said.append(shell.exec(["./p"]).text())
    assert said[0] == "Done, with no output."
    assert said[1] == said[2] != said[0]


def test_programs_show_nothing_private_of_the_system(shell):
    listed = printed(
        shell, "find /etc /home /var /root /usr/src /usr/local/etc -maxdepth 1 2>/dev/null; true"
    )
    private = (
        "/etc/shadow /etc/ssh /etc/ssl /etc/machine-id /etc/resolv.conf /etc/apt /etc/gitconfig"
    )
    assert not {*private.split(), "/var/log", "/var/tmp", "/usr/src"} & set(listed.split())
    assert "/etc/passwd" in listed.split()
    assert printed(shell, "wc -l < /etc/passwd; cat /etc/hostname") == "1\nsandbox\n"
    for name in (
        "cmdline",
        "net/tcp",
        "kallsyms",
        "self/mountinfo",
        "self/cgroup",
        "sys/kernel/hostname",
    ):
        assert not shell.exec(["cat", f"/proc/{name}"]).ok
        assert os.path.exists(f"/proc/{name}")


def test_nothing_in_proc_names_the_data_directory(shell, data):
    source = """
import glob, mmap, os
file = open("note.txt"); mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
links = [os.readlink(path) for path in glob.glob("/proc/self/fd/*") if os.path.lexists(path)]
"".join([*links, *(open(f"/proc/self/{name}").read() for name in ("maps", "cmdline", "mounts"))])
"""
    said = value_of(shell, source)
    assert (said.count("/data/note.txt") >= 2, str(data) in said) == (True, False)


@pytest.mark.parametrize("link", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"])
@pytest.mark.parametrize("change", ["rm -f {}", "mv {} moved", "touch new; mv -T new {}"])
def test_a_link_to_an_open_file_is_not_that_file_s_name(change, link, shell, data):
    command = f"({change.format(link)}) >> note.txt; (echo '!' >> {link}) >> note.txt"
    assert "Permission denied" in shell.exec(command).stderr
    assert (data / "note.txt").read_text() == "inside!\n"


def test_the_links_in_proc_are_links_and_it_has_no_other_names(shell):
    source = """
import errno, os
link = f"/proc/self/fd/{os.open('note.txt', os.O_RDONLY)}"
try:
    os.open(link, os.O_RDONLY | os.O_NOFOLLOW)
except OSError as error:
    refusal = errno.errorcode[error.errno]
names = [f"/proc/self/task/{os.getpid()}", "/proc/self/task/1", "/proc/self/1", "/dev/cwd"]
[refusal, open(link).read(), os.path.realpath(link), os.path.realpath("/proc/self/cwd"),
 [os.path.islink(each) for each in (link, "/dev/stdin")], [*map(os.path.exists, names)]]
"""
    assert value_of(shell, source) == [
        *("ELOOP", "inside", "/data/note.txt", "/data"),
        [True, True],
        [True, False, False, False],
    ]


def test_among_programs_only_public_files_and_no_packages_or_data_are_shown(elsewhere, monkeypatch):
    for name in ("public", "private", "site-packages/a.py", "data/a"):
        (elsewhere / name).parent.mkdir(exist_ok=True)
        (elsewhere / name).write_text(name)
    (elsewhere / "private").chmod(0o600)
    granted = (*system_programs.paths(), str(elsewhere))
    monkeypatch.setattr(system_programs, "paths", lambda: granted)
    runtime = with_programs(elsewhere / "data")
    line = "cat public private site-packages/a.py data/a /data/a"
    assert runtime.exec(line, cwd=elsewhere).stdout == "publicdata/a"


def test_a_program_gains_no_capability_as_root(shell):
    assert (
        printed(shell, "grep -E 'Cap(Eff|Prm)' /proc/self/status | cut -f2")
        == ("0" * 16 + "\n") * 2
    )


def test_no_child_has_the_workers_socket(shell):
    source = "import os\nos.fork() or os._exit(os.path.exists('/dev/fd/999'))\n"
    assert value_of(shell, source + "os.wait()[1], os.path.exists('/dev/fd/999')") == (0, True)
    assert printed(shell, "ls /dev/fd").split() == ["0", "1", "2", "3"]


def test_where_only_an_ancestor_may_open_memory_the_fork_server_does(data, in_supervisors):
    in_supervisors("""
import os
def as_under_yama(path, *args, open=os.open, **options):
    if path == "mem": raise PermissionError(13, "")
    return open(path, *args, **options)
os.open = as_under_yama
""")
    line = "printf '#!/bin/sh\\ncat note.txt | cat' > s; chmod +x s;"
    line += "(setsid /data/s > out &); sleep 1; cat out"
    assert printed(with_programs(data), line) == "inside"


@pytest.mark.parametrize("rounds", [300, pytest.param(10_000, marks=pytest.mark.sweep)])
def test_a_childs_end_fails_no_call_of_a_busy_shell(rounds, data):
    body = "(echo a | cat | cat > x; true & true & [ -e x ] || echo missing >&2; : > y; wait)"
    loop = f"i=0; while [ $i -lt {rounds} ]; do i=$((i+1)); {body}; done; echo $i"
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as load:
        try:
            outcome = with_programs(data, seconds=1200).exec(["sh", "-c", loop])
        finally:
            load.kill()
    assert (outcome.stdout, outcome.stderr) == (f"{rounds}\n", "")
