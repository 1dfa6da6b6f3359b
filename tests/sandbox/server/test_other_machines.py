"""Older kernels, and systems that are not Linux, as far as this one can imitate them."""

import json
import sys

import pytest
from helpers import PROJECT, needs_landlock, on_a_kernel_without, python
from processes import IMPORT

# The host of these tests. Its first argument is code that its own children run first.
HOST = f"""
import json, sys
sys.path.append({str(PROJECT / "tests/support")!r})
import booting
booting.fork_servers_run(sys.argv[1])
booting.supervisors_run(sys.argv[1])
from capsand.runtime import SandboxRuntime
"""
LANDLOCK = "from capsand.sandbox.server.linux import landlock;"
TRY_IT = (
    IMPORT
    + """
runtime = SandboxRuntime(sys.argv[2], restricted=False)
sources = ["import statistics; statistics.mean([1, 3])", "open(path).read()"]
sources += ["fs.openPDF('report.pdf').unwrap().pageText(2).unwrap()[:5]"]
outcomes = [runtime.run(source, inputs={"path": sys.argv[3]}) for source in sources]
said = [o.value if o.ok else o.error.message.split(":")[0] for o in outcomes]
print(json.dumps([processes.landlock_abi(runtime), *said]))
"""
)


@pytest.fixture
def secret(elsewhere):
    (elsewhere / "secret.txt").write_text("outside")
    return elsewhere / "secret.txt"


def test_the_readmes_example_runs_without_landlock_and_openat2():
    result = on_a_kernel_without("landlock,openat2", sys.executable, "examples/first_page.py")
    assert result.stdout.startswith("4 pages\nHarbour report\nThe harbour handled 412 ships")


@needs_landlock
def test_a_runtime_works_and_confines_with_landlock_held_to_abi_1(data, secret):
    result = python(HOST + TRY_IT, f"{LANDLOCK}landlock.abi = lambda: 1;", data, secret)
    assert json.loads(result.stdout) == [1, 2, "PermissionError", "Cargo"], result.stderr


@needs_landlock
@pytest.mark.parametrize("flags", ["files & 1 << 15", "network", "scopes"])
def test_flags_that_the_kernel_refuses_are_dropped(flags, data, secret):
    """As on RHEL 9.7, the reported ABI has a flag that the real kernel answers with EINVAL."""
    boot = f"""{LANDLOCK}
import errno, struct
def syscall(name, number, *arguments, real=landlock.libc.syscall):
    if name == "landlock_create_ruleset":
        files, network, scopes = struct.unpack("=QQQ", arguments[0])
        if {flags}:
            raise OSError(errno.EINVAL, "Invalid argument")
    return real(name, number, *arguments)
landlock.libc.syscall, landlock.abi = syscall, lambda: 6
"""
    result = python(HOST + TRY_IT, boot, data, secret)
    assert json.loads(result.stdout) == [6, 2, "PermissionError", "Cargo"], result.stderr


def test_process_isolation_needs_nothing_that_only_linux_has(data):
    not_linux = (
        "import os, select, socket; sys.modules['capsand.sandbox.server.linux'] = None;"
        "del os.O_PATH, os.O_TMPFILE, os.sched_getaffinity, os.fdatasync, os.pipe2;"
        "[vars(os).pop(name, None) for name in ('memfd_create', 'copy_file_range', 'eventfd')];"
        "del select.epoll, socket.MSG_NOSIGNAL;"
    )
    host = f"""
import sys; {not_linux}
{HOST}
import sysconfig; sysconfig.get_config_vars()  # which goes by the platform's name
sys.platform = "darwin"
runtime = SandboxRuntime(sys.argv[2], isolation="process")
outcome = runtime.run('''
pdf = fs.openPDF("report.pdf").unwrap()
fs.mkdir("out").unwrap()
for page in (1, 2, 3):
    with open("out/a.txt", "a") as file:
        file.write(pdf.pageText(page).unwrap()[:5])
pdf.pageImage(1, "out/a.png", 1).unwrap().width, fs.readText("out/a.txt").unwrap()
''')
print(outcome.value or outcome.text(), "ctypes" in sys.modules)
"""
    result = python(host, not_linux, data, cwd=PROJECT)
    assert (result.stdout, result.stderr) == ("(612, 'HarboCargoPlans') False\n", "")
