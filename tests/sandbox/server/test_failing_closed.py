"""Guarantee 8, on kernels with less to offer."""

import socket
import sys

import pytest
from helpers import CAPSAND, PROJECT, failure_of, on_a_kernel_without, python, value_of

from capsand.runtime import Limits, SandboxRuntime


def test_without_seccomp_the_runtime_refuses_to_start(data):
    host = """
import sys
from capsand.runtime import ConfinementError, SandboxRuntime
try:
    SandboxRuntime(sys.argv[1], restricted=False)
    print("started")
except ConfinementError as error:
    print(error)
"""
    said = on_a_kernel_without("seccomp", sys.executable, "-c", host, data).stdout
    assert "no seccomp filter can be set" in said
    assert 'isolation="process"' in said
    assert python(host, data).stdout == "started\n"


def test_without_seccomp_the_commands_exit_with_3_and_process_isolation_works(data):
    assert on_a_kernel_without("seccomp", CAPSAND, "doctor").returncode == 3
    run = [CAPSAND, "run", "--data", data, "-c", "fs.openPDF('report.pdf').unwrap().pageCount"]
    refused = on_a_kernel_without("seccomp", *run)
    assert (refused.returncode, refused.stdout) == (3, "")
    way_out = on_a_kernel_without("seccomp", *run, "--isolation", "process")
    assert (way_out.returncode, way_out.stdout) == (0, "4\n")
    assert "no kernel boundary" in way_out.stderr


# Left out of the runs below: what does not depend on the missing features, and takes long.
ALIKE = "time_is slow hangs in_size odd_ sees_half first_landlock that_breaks little_memory"
ALIKE_WITH_TRAPS = "memory_is bytes_written unfinished_write process_isolation every_sample"


@pytest.mark.parametrize(
    ("missing", "names"),
    [
        ("landlock,openat2", "guarantees kernel_boundary native_paths fs pdf open"),
        ("landlock", "language policy newer_pythons"),
        ("traps", "guarantees kernel_boundary"),
    ],
)
@pytest.mark.sweep
def test_the_guarantees_hold_on_an_older_kernel(missing, names):
    files = [file for name in names.split() for file in PROJECT.glob(f"tests/**/test_{name}.py")]
    words = ALIKE.split() + (["swapped"] if missing == "traps" else ALIKE_WITH_TRAPS.split())
    tests = [sys.executable, "-m", "pytest", "-q", "-k", f"not ({' or '.join(words)})", *files]
    result = on_a_kernel_without(missing, *tests)
    assert result.returncode == 0, result.stdout


def test_without_trapping_the_doctor_says_what_is_lost():
    doctor = on_a_kernel_without("traps", CAPSAND, "doctor")
    assert doctor.returncode == 0, doctor.stdout
    assert "Trapping: missing, so scripts get no threads" in doctor.stdout
    assert "SQLite keeps" not in doctor.stdout


def test_without_landlock_the_doctor_and_a_late_import_say_so():
    doctor = on_a_kernel_without("landlock,openat2", CAPSAND, "doctor")
    assert doctor.returncode == 0, doctor.stdout
    assert "ok      SQLite keeps a database" in doctor.stdout
    assert "Landlock: missing" in doctor.stdout
    assert "openat2: missing" in doctor.stdout
    run = on_a_kernel_without("landlock", CAPSAND, "run", "--unrestricted", "-c", "import smtplib")
    assert "this kernel has no Landlock" in run.stderr


def test_process_isolation_needs_the_language_layer(data):
    with pytest.raises(ValueError, match="restricted=False"):
        SandboxRuntime(data, isolation="process", restricted=False)
    with pytest.raises(ValueError, match="isolation"):
        SandboxRuntime(data, isolation="none")


def test_process_isolation_has_limits_and_always_warns(data, runtime):
    loose = SandboxRuntime(data, isolation="process", limits=Limits(memory_mb=64))
    sources = ["import asyncio, statistics\nasyncio.run(asyncio.sleep(0))", "(", "import socket"]
    sources += ["bytearray(99 << 20)", "while True: pass", "#" * (2 << 20)]
    outcomes = [loose.run(s, seconds=0.1 if s == "while True: pass" else None) for s in sources]
    kinds = [outcome.error and outcome.error.kind for outcome in outcomes]
    assert kinds == [None, "syntax", "policy", "memory", "timeout", "limit"]
    assert all("no kernel boundary" in outcome.warnings[0] for outcome in outcomes)
    assert runtime.run("1").warnings == []


def test_process_isolation_stops_a_script_that_got_hold_of_os(data, secret):
    escape = "import _io as builtins, posix as os, socket\n"
    loose = SandboxRuntime(data, isolation="process", modules=["_io", "posix", "socket"])
    assert value_of(loose, escape + "os.getpid()") > 0
    with socket.create_server(("127.0.0.1", 0)) as listener:
        targets = {"path": str(secret), "address": listener.getsockname()}
        for line in [
            "builtins.open(path)",
            "os.remove(path)",
            "os.system('true')",
            "socket.socket().connect(address)",
        ]:
            assert failure_of(loose, escape + line, **targets).message.startswith("PermissionError")
