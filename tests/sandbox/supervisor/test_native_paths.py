"""Native code reaches only the data directory, and only as the application allows."""

import contextlib
import json
import os
import sqlite3

import pytest
from helpers import needs_landlock, tree
from native import TOOLS, native, needs_traps

from capsand.capabilities import Err
from capsand.runtime import SandboxRuntime

pytestmark = needs_traps

CHANGES = [
    "c('open', path, O_WRONLY | O_APPEND)",
    "c('open', path, O_RDWR)",
    "c('open', path, O_RDONLY | O_TRUNC)",
    "c('creat', path, 0o666)",
    "c('truncate', path, 1)",
    "c('chmod', path, 0o600)",
    "c('utimes', path, None)",
]
LOOKS = [
    "c('open', path, O_RDONLY)",
    "c('openat', c('open', '.', os.O_DIRECTORY), path, O_RDONLY)",
    "c('access', path, 0)",
    "c('stat', path, bytes(200))",
]
RENAMES = ["c('rename', path, 'taken')", "c('rename', 'note.txt', path)", "c('unlink', path)"]
EACH = "[works(eval(use)) for path in paths for use in uses]"


@pytest.mark.parametrize("use", [*LOOKS, *CHANGES, *RENAMES])
def test_links_and_dots_lead_nowhere(use, unrestricted, data, secret, elsewhere):
    (data / "sub").mkdir()
    (data / "sub/a").write_text("inside")
    (data / "in").symlink_to("sub")
    (data / "up").symlink_to("..")
    (data / "last").symlink_to(secret)
    (far := elsewhere / "secret.txt").write_text("outside")
    paths = [f"{way}/secret.txt" for way in ("..", "sub/../..", "up", "/data/..", "/tmp/..")]
    paths += [
        str(far),
        f"/tmp/..{far}",
        f"/proc/self/root{far}",
        f"{json.__path__[0]}{'/..' * 20}{far}",
    ]
    paths += [] if use in RENAMES else ["last"]  # those act on the link itself
    before = tree(data.parent), secret.stat(), far.stat()
    assert native(unrestricted, EACH, paths=paths, uses=[use]) == [False] * len(paths)
    assert (secret.stat(), far.stat()) == before[1:]
    assert tree(data.parent) == before[0]
    assert native(unrestricted, EACH, paths=["sub/../in/a"], uses=[use]) == [True]


def test_no_link_can_be_made_that_might_lead_outside(unrestricted, data):
    source = "c('link', 'note.txt', 'a'), c('symlink', '..', 'b'), c('rename', 'note.txt', 'c')"
    assert native(unrestricted, source) == ("EPERM", "EPERM", 0)
    assert sorted(os.listdir(data)) == ["c", "report.pdf"]


@pytest.mark.parametrize(
    "harmless", ["note.txt", pytest.param(json.__file__, marks=needs_landlock)]
)
def test_a_path_changed_mid_call_leads_nowhere(harmless, unrestricted, secret):
    source = """
path, seen = ctypes.create_string_buffer(harmless.encode(), 4096), set()
def swap():
    while True:
        for each in (secret, harmless):
            libc.strcpy(path, each.encode())
threading.Thread(target=swap, daemon=True).start()
rounds = 0
while (rounds := rounds + 1) < 1500 or len(seen) < 2:
    descriptor = c("open", path, O_RDONLY)
    seen.add(works(descriptor) and read(descriptor)[:6])
    works(descriptor) and c("close", descriptor)
seen
"""
    start = b"inside" if harmless == "note.txt" else open_start(harmless)
    assert native(unrestricted, source, harmless=harmless, secret=str(secret)) == {False, start}


def open_start(path):
    with open(path, "rb") as file:
        return file.read(6)


@pytest.mark.parametrize(
    "opening",
    ["c('open', 'twin', O_RDWR)", "c('open', 'twin', O_RDWR | O_APPEND)", "kept.fileno()"],
)
@pytest.mark.parametrize(
    "change",
    ["c('write', n, b'x', 1)", "c('ftruncate', n, 1)", "fill(n, 7)", "fill(c('dup', n), 7)"],
)
def test_a_hard_link_is_parted_from_before_a_change(opening, change, unrestricted, data, secret):
    os.link(secret, data / "twin")
    keeping = "kept = open('twin', 'r+b')\n" * ("kept" in opening)
    native(unrestricted, f"{keeping}n = {opening}\n{change}")
    assert secret.read_text() == "outside"
    assert (data / "twin").read_text() != "outside"


def test_a_read_only_descriptor_changes_no_other_name(unrestricted, data, secret):
    os.link(secret, data / "twin")
    source = """
n = c("open", "twin", O_RDONLY)
for each in (n, c("dup2", n, 50)):
    c("fchmod", each, 0o777), c("futimens", each, bytes(32)), c("fchown", each, 1, 1)
    c("fsetxattr", each, "user.a", "b", 1, 0), c("write", each, "x", 1), c("ftruncate", each, 0)
    fill(each, 7), c("mprotect", c("mmap", 0, 7, 1, SHARED, each, 0), 7, 3)
c("chmod", "twin", 0o777), c("utimes", "twin", bytes(32))
own = c("creat", "own", 0o666)
read(50), c("fchmod", own, 0o750), c("futimens", own, bytes(32))
"""
    before = secret.stat()
    assert native(unrestricted, source) == (b"outside", 0, 0)
    assert (secret.stat().st_mode, secret.stat().st_mtime) == (before.st_mode, before.st_mtime)
    assert (secret.read_text(), os.listxattr(secret)) == ("outside", [])
    assert ((data / "own").stat().st_mode & 0o7777, (data / "own").stat().st_mtime) == (0o750, 0)


def test_under_read_only_native_code_writes_only_in_tmp(data):
    with contextlib.closing(sqlite3.connect(data / "a.db")) as database:
        database.executescript("create table t(n); insert into t values (7)")
    before = tree(data)
    uses = [*CHANGES, *RENAMES, "c('mkdir', path + '2', 0o777)", "c('rename', path, '/tmp/b')"]
    runtime = SandboxRuntime(data, restricted=False, read_only=True)
    assert not any(native(runtime, EACH, paths=["a.db"], uses=uses))
    query = "sqlite3.connect('a.db').execute('select n from t').fetchone()"
    assert native(runtime, query) == (7,)
    change = "sqlite3.connect('a.db').executescript('delete from t').rowcount"
    assert "readonly" in runtime.run(TOOLS + change).error.message
    assert tree(data) == before
    assert all(native(runtime, EACH, paths=["/tmp/a"], uses=[CHANGES[3], *CHANGES]))


def test_with_fs_withheld_native_code_finds_no_file(unrestricted, data):
    withheld = SandboxRuntime(data, restricted=False, capabilities={"fs": None})
    before, uses = tree(data), [*LOOKS, *CHANGES, *RENAMES]
    assert not any(native(withheld, EACH, paths=["note.txt", "/data/note.txt"], uses=uses))
    assert tree(data) == before
    assert "fs is not granted" in withheld.run(TOOLS + "c('opendir', '.')").warnings[0]
    assert all(native(unrestricted, EACH, paths=["note.txt"], uses=LOOKS))


@pytest.mark.parametrize(
    "opening", ["c('open', 'a', O_RDWR | O_CREAT, 0o666)", "(kept := open('a', 'w+b')).fileno()"]
)
def test_on_call_is_asked_once_for_an_open_and_never_about_tmp(opening, data):
    seen = []
    source = f"""
n = {opening}
c("write", c("dup", n), "abc", 3), c("ftruncate", n, 9), fill(n, 2), c("creat", "/tmp/a", 0o666)
read(n)[:3]
"""
    assert native(SandboxRuntime(data, restricted=False, on_call=seen.append), source) == b"xxc"
    asked = [(call.name, call.effect, call.paths) for call in seen if call.name != "fs.list"]
    assert [each for each in asked if each[0] != "fs.stat"] == [("fs.openFile", "write", ("a",))]


def test_on_call_sees_through_a_link_and_its_denial_is_told(data):
    def guard(call):
        return Err("Not that one.", "permission_denied") if "note.txt" in call.paths else None

    (data / "alias").symlink_to("note.txt")
    runtime = SandboxRuntime(data, restricted=False, on_call=guard)
    inputs = {"paths": ["alias", "/mnt/data/./note.txt", "report.pdf"], "uses": LOOKS[:1]}
    outcome = runtime.run(TOOLS + EACH, inputs=inputs)
    assert outcome.value == [False, False, True]
    assert "Not that one." in outcome.warnings[0]


def test_flags_and_locks_on_a_stream_do_not_reach_the_next_run(unrestricted):
    look = "n = c('dup', 1)\nbool(c('fcntl', n, 3) & os.O_NONBLOCK)"
    assert native(unrestricted, "c('fcntl', c('dup', 1), 4, os.O_NONBLOCK)\n" + look)
    assert not native(unrestricted, look)


def test_a_host_path_looks_the_same_whether_or_not_it_exists(unrestricted, elsewhere):
    (elsewhere / "there").touch()
    uses = [*LOOKS, *CHANGES, *RENAMES, "c('mkdir', path, 0)", "c('chdir', path)"]
    uses += ["c('fstatat', -100, path, bytes(200), 0x1000)", "c('readlink', path, bytes(9), 9)"]
    uses += [
        "c('statfs', path, bytes(200))",
        "c('open', path + '/x', 0)",
        "c('chown', path, -1, -1)",
    ]
    uses += ["c('execv', path, None)", "c('getxattr', path, 'user.a', None, 0)"]
    there, absent = (
        native(unrestricted, "[eval(use) for use in uses]", path=str(elsewhere / name), uses=uses)
        for name in ("there", "absent")
    )
    assert there == absent
    assert all(isinstance(result, str) for result in there)


@pytest.mark.parametrize("start", ["private", "/tmp/../data/private", "/tmp/link"])
def test_a_denial_does_not_tell_what_is_there(start, data):
    def guard(call):
        return Err("No.") if any(path.startswith("private/") for path in call.paths) else None

    (data / "private").mkdir()
    (data / "private/there").touch()
    source = """
os.symlink("/data/private", "/tmp/link")
{c("access", f"{start}/{name}/x", 0) for name in ("there", "absent")}
"""
    runtime = SandboxRuntime(data, restricted=False, on_call=guard)
    assert native(runtime, source, start=start) == {"EACCES"}


def test_a_file_with_no_name_is_opened_again_with_no_more_rights(unrestricted):
    source = """
reader, writer = c("open", "note.txt", O_RDONLY), c("open", "note.txt", O_WRONLY)
os.remove("note.txt")
attempts = [(reader, O_RDONLY), (reader, O_RDWR), (writer, O_RDONLY)]
[works(c("open", f"/dev/fd/{n}", flags)) for n, flags in attempts]
"""
    assert native(unrestricted, source) == [True, False, False]
