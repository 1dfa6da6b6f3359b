"""Guarantees 1 and 2 in the kernel. Each attempt also runs unconfined, where it must succeed."""

import json
import os
import random
import resource
import signal
import socket
import struct
import subprocess
import sys
import sysconfig

import attrs
import pytest
from helpers import can_trap, failure_of, needs_landlock, python, tree, value_of
from processes import status, worker_of

from capsand.runtime import SandboxRuntime
from capsand.sandbox.server.linux import bpf, landlock, seccomp, syscalls, trapping

ATTEMPTS = {
    "read": "open(secret).read()",
    "list": "os.listdir(folder)",
    "read a link": "os.readlink(link)",
    "hold a path": "os.open(secret, os.O_PATH)",
    "append": "open(secret, 'a')",
    "create": "open(folder + '/new', 'w')",
    "empty by opening": "os.open(secret, os.O_RDONLY | os.O_TRUNC)",
    "truncate": "os.truncate(secret, 0)",
    "chmod": "os.chmod(secret, 0o600)",
    "chown": "os.chown(secret, os.getuid(), os.getgid())",
    "utime": "os.utime(secret, (1, 1))",
    "xattr": "os.listxattr(secret)",
    "remove": "os.remove(secret)",
    "rename": "os.rename(secret, secret + '2')",
    "link": "os.link(secret, secret + '2')",
    "mkdir": "os.mkdir(folder + '/new')",
    "tcp": "socket.socket().connect(('127.0.0.1', port))",
    "udp": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', port))",
    "datagram pair": "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', mailbox)",
    "any datagram pair": "socket.socketpair(type=socket.SOCK_DGRAM)",
    "program": "os.waitpid(posix.posix_spawn('/bin/sh', ['sh', '-c', ''], {}), 0)",
    "process that shares memory": "call('clone', START, STACK, 0x111, 0)",
    "process that shares descriptors": "call('clone', START, STACK, 0x411, 0)",
    "kill": "os.kill(pid, signal.SIGWINCH)",
    "pidfd": "call('syscall', 434, pid, 0)",  # not every build has these two in `os`
    "signal by fcntl": "call('fcntl', socket.socketpair()[0].detach(), 8, pid)",
    "signal by ioctl": (
        "call('ioctl', socket.socketpair()[0].detach(), 0x8901, pid.to_bytes(4, 'little'))"
    ),
    "prlimit": "resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))",
    "priority": "os.setpriority(os.PRIO_PROCESS, pid, 19)",
    "environment": "open(f'/proc/{pid}/environ').read()",
    "outlive the host": "call('prctl', 1, 0, 0, 0, 0)",
    "memfd": "call('memfd_create', b'x', 0)",
}
# A script has these where its supervisor can count them.
ONLY_IF_COUNTED = {
    "thread": "_thread.start_new_thread(int, ())",
    "fork": "os.waitpid(os.fork() or os._exit(0), 0)",
    "vfork": "call('clone', START, STACK, 0x4111, 0)",
    "shared memory": "mmap.mmap(-1, 4096)",
}
PRELUDE = """
import _thread, ctypes, errno, mmap, os, posix, resource, signal, socket

START, room = ctypes.CDLL(None)._exit, ctypes.create_string_buffer(1 << 16)
STACK = ctypes.byref(room, 1 << 15)

REFUSALS = errno.EPERM, errno.EACCES, errno.ENOENT, errno.EOPNOTSUPP, errno.ENOTTY, errno.ENOSYS
def call(name, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) < 0:
        raise OSError(ctypes.get_errno(), name)

def attempt(line):
    try:
        exec(line)
    except RuntimeError:
        return "refused"
    except OSError as error:  # the control shows that the target is there
        if error.errno in REFUSALS:
            return "refused"
        raise
    return "done"
"""


@pytest.fixture
def secret(elsewhere):
    (elsewhere / "secret.txt").write_text("outside")
    return elsewhere / "secret.txt"


@pytest.fixture
def targets(elsewhere, secret):
    (elsewhere / "link").symlink_to(secret)
    waiting = [sys.executable, "-I", "-S", "-c", "input()"]
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as mailbox,
        subprocess.Popen(waiting, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as bystander,
    ):
        mailbox.bind("")  # the kernel picks a free abstract name
        yield {
            "secret": str(secret),
            "folder": str(elsewhere),
            "link": str(elsewhere / "link"),
            "port": listener.getsockname()[1],
            "mailbox": mailbox.getsockname().decode(),
            "pid": bystander.pid,
        }


def attempt_in_new_python(line, targets, setup=""):
    source = f"{PRELUDE}\nglobals().update({targets!r})\n{setup}\nprint(attempt({line!r}))"
    result = python(source)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def entering(abi, readable=()):
    return (
        "from capsand.sandbox.server.linux.confine import Boundary\n"
        f"boundary = Boundary({abi}, {list(readable)})\n"
        "boundary._server = os.getppid()\n"
        "boundary.enter()"
    )


@pytest.mark.parametrize("name", ATTEMPTS)
def test_a_script_is_refused_what_plain_python_may_do(name, unrestricted, targets, secret):
    before = secret.stat()
    source = PRELUDE + "attempt(line)"
    assert value_of(unrestricted, source, line=ATTEMPTS[name], **targets) == "refused"
    assert secret.stat() == before
    assert attempt_in_new_python(ATTEMPTS[name], targets) == "done"


def test_the_hosts_tmp_is_not_the_scripts(unrestricted, tmp_path):
    (tmp_path / "secret").write_text("outside")
    before = tree(tmp_path)
    targets = {"secret": str(tmp_path / "secret"), "folder": str(tmp_path)}
    lines = [line for line in ATTEMPTS.values() if "secret" in line or "folder" in line]
    source = PRELUDE + "set(map(attempt, lines))"
    assert value_of(unrestricted, source, lines=lines, **targets) == {"refused"}
    assert tree(tmp_path) == before


@pytest.mark.parametrize("line", ONLY_IF_COUNTED.values(), ids=ONLY_IF_COUNTED)
def test_what_must_be_counted_is_refused_where_it_cannot_be(line, unrestricted, targets):
    expected = "done" if can_trap() else "refused"
    assert value_of(unrestricted, PRELUDE + "attempt(line)", line=line) == expected
    assert attempt_in_new_python(line, targets, entering(0)) == "refused"


@needs_landlock
@pytest.mark.parametrize("name", ATTEMPTS)
def test_the_first_landlock_abi_is_enough(name, targets):
    assert attempt_in_new_python(ATTEMPTS[name], targets, entering(1)) == "refused"


@needs_landlock
@pytest.mark.parametrize("abi", range(1, min(landlock.abi(), 7) + 1))
def test_a_library_file_can_be_read_and_not_emptied(abi, targets, secret):
    setup = entering(abi, [str(secret)])
    assert attempt_in_new_python(ATTEMPTS["read"], targets, setup) == "done"
    assert attempt_in_new_python(ATTEMPTS["empty by opening"], targets, setup) == "refused"
    assert secret.read_text() == "outside"


def test_a_worker_has_no_way_of_its_own_to_the_data_directory(elsewhere, secret):
    runtime = SandboxRuntime(elsewhere, restricted=False)
    assert value_of(runtime, "open('secret.txt').read()") == "outside"
    failure = failure_of(runtime, "open(path).read()", path=str(secret))
    assert failure.message.startswith("PermissionError")


@needs_landlock
def test_the_standard_library_is_readable_and_installed_packages_are_not(unrestricted):
    assert "def " in value_of(unrestricted, "open(path).read()", path=json.__file__)
    beside_the_library = os.path.join(sysconfig.get_path("stdlib"), "site-packages")
    # Under /tmp or a folder of the system, such as /opt, what is withheld is not found.
    refusals = ("PermissionError", "FileNotFoundError")
    attempts = {"open(path).read()": attrs.__file__}
    if os.path.isdir(beside_the_library):
        attempts["import os; os.listdir(path)"] = beside_the_library
    for source, path in attempts.items():
        assert failure_of(unrestricted, source, path=path).message.startswith(refusals)


def test_root_keeps_no_capability(unrestricted):
    with unrestricted.session() as session:
        seen = status(worker_of(session))
    assert [int(seen[name], 16) for name in ("CapEff", "CapPrm", "CapInh")] == [0, 0, 0]


def test_the_fixed_limits_are_set_and_cannot_be_raised(unrestricted):
    source = """
import resource, socket
pairs = []
try:
    while len(pairs) < 1000: pairs.append(socket.socketpair())
except OSError:
    pass
len(pairs), [resource.getrlimit(kind) for kind in kinds]
"""
    limits = {resource.RLIMIT_MEMLOCK: (1 << 16, 1 << 16)}
    limits |= {} if can_trap() else {resource.RLIMIT_NPROC: (0, 0)}  # it counts threads too
    assert value_of(unrestricted, source, kinds=[*limits]) == (94, [*limits.values()])
    with unrestricted.session() as session:
        changing = "import resource\nresource.setrlimit(kind, (n, n))"
        session.run(changing, inputs={"kind": resource.RLIMIT_FSIZE, "n": -1})
        session.run(changing, inputs={"kind": resource.RLIMIT_CORE, "n": 0})
        # A core limit of 1 also stops the dumps that the kernel would pipe to a program.
        # Where calls are not trapped, the worker is not dumpable, and may lower the limit.
        core = (1, 1) if can_trap() else (0, 0)
        assert resource.prlimit(worker_of(session), resource.RLIMIT_CORE) == core
        assert 0 <= resource.prlimit(worker_of(session), resource.RLIMIT_FSIZE)[0] <= 256 << 20
    raising = "import resource\nresource.setrlimit(resource.RLIMIT_NOFILE, (n, n))"
    assert not unrestricted.run(raising, inputs={"n": 193}).ok
    assert unrestricted.run(raising, inputs={"n": 16}).ok


def test_a_confined_process_is_not_dumpable():
    # The filter refuses the question, so it is asked just before the filter would be installed.
    ask = "print(libc.call('prctl', 3, 0, 0, 0, 0))"
    start = f"import os\nfrom capsand.sandbox.server.linux import bpf, libc\n{ask}\n"
    assert python(f"{start}bpf.install = lambda _: {ask}\n{entering(0)}").stdout == "1\n0\n"


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="x86 machine code")
def test_a_call_through_the_32_bit_abi_kills_the_worker(unrestricted):
    # mov eax, 20 (getpid there, and the allowed writev here); int 0x80; ret
    source = """
import ctypes, mmap
page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, 7)
page.write(bytes.fromhex("b814000000cd80c3"))
print(ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(page)))() > 0)
"""
    if python(source).stdout != "True\n":
        pytest.skip("this kernel runs no 32-bit calls")
    failure = failure_of(unrestricted, source)
    assert failure.kind == "crash"
    assert f"signal {signal.SIGSYS.value}" in failure.message


@pytest.mark.parametrize("machine", syscalls.ARCHITECTURES)
def test_call_numbers_agree_with_libseccomp(machine):
    import ctypes

    try:
        library = ctypes.CDLL("libseccomp.so.2")
    except OSError:
        pytest.skip("libseccomp is not installed")
    architecture = syscalls.ARCHITECTURES[machine]
    library.seccomp_arch_resolve_name.restype = ctypes.c_uint32
    assert library.seccomp_arch_resolve_name(machine.encode()) == architecture.audit_code
    code = ctypes.c_uint32(architecture.audit_code)
    for name, number in architecture.numbers.items():
        theirs = library.seccomp_syscall_resolve_name_arch(code, name.encode())
        assert number == (theirs if theirs >= 0 else None), name


@pytest.mark.parametrize("machine", syscalls.ARCHITECTURES)
def test_the_filter_gives_each_call_the_action_of_its_first_rule(machine):
    architecture = syscalls.ARCHITECTURES[machine]
    rules = trapping.rules(999) + seccomp.script_rules(999) + seccomp.RULES
    steps = list(struct.iter_unpack("=HBBI", bpf.assemble(architecture, rules, default=1)))

    def by_the_program(words):
        at = held = 0
        while (step := steps[at])[0] != 0x06:
            code, if_so, if_not, value = step
            held = words[value // 4] if code == 0x20 else held & value if code == 0x54 else held
            holds = held == value if code == 0x15 else held >= value
            at += 1 + (value if code == 0x05 else if_so if holds else if_not)
        return step[3]

    def by_the_rules(number, halves):
        for rule in rules:
            if number in map(architecture.numbers.get, rule.names.split()) and all(
                halves[2 * each.position + each.is_high] & each.mask in each.values
                for each in rule.when
            ):
                return rule.action
        return 1

    chance = random.Random(0)
    values = [value for rule in rules for each in rule.when for value in each.values]
    for number in [*range(500), 1 << 30 | 57, (1 << 32) - 1]:
        for _ in range(20):
            halves = [chance.choice([0, 1, chance.choice(values)]) for _ in range(12)]
            words = [number, architecture.audit_code, 0, 0, *halves]
            assert by_the_program(words) == by_the_rules(number, halves), number
