"""Runtimes whose scripts start processes, and ways to find those from outside."""

import os
import uuid

import pytest
from helpers import can_trap
from processes import command_of, is_running

from capsand.runtime import Limits, SandboxRuntime
from capsand.sandbox.server.linux import landlock

needs_programs = pytest.mark.skipif(
    not (can_trap() and landlock.abi()), reason="this kernel can't confine programs"
)


def with_programs(data, *, options=(), **limits):
    arguments = {"programs": True, "restricted": False, **dict(options)}
    return SandboxRuntime(data, limits=Limits(**limits), **arguments)


def printed(target, command, **options):
    outcome = target.exec(command, **options)
    assert outcome.ok, outcome.text()
    return outcome.stdout


def new_mark():
    """Return a time for `sleep` by which its processes can be told from all others."""
    return f"300.{uuid.uuid4().int % 10**12}"


def marked(mark):
    """Return the live `sleep` processes that have this mark."""
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    wanted = f"sleep\0{mark}\0".encode()
    return [pid for pid in pids if command_of(pid) == wanted and is_running(pid)]


def escapes(mark):
    """Return a shell line that leaves five processes behind, each in its own way."""
    ways = [
        "sleep M &",
        "setsid sleep M &",
        "nohup sleep M &",
        "( ( setsid sleep M & ) & ) &",
        "bash -c 'set -m; sleep M &' &",
    ]
    started = f"until [ $(cat /proc/[0-9]*/comm | grep -c '^sleep$') -ge {len(ways)} ]; do :; done"
    return f"{{ {' '.join(ways).replace('M', mark)} {started}; }} >/dev/null 2>&1"
