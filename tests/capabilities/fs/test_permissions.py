"""A replaced file's permissions, as the kernel applies them to real users."""

import errno
import fcntl
import os
import random
import shutil
import stat
import subprocess
import tempfile
import traceback
import warnings
from pathlib import Path

import pytest
from helpers import python

from capsand.capabilities import FileSystem
from capsand.capabilities.core.context import RUNNING, RunContext
from capsand.sandbox.files.permissions import copy_permissions
from capsand.sandbox.server.linux import bpf, privileges, syscalls

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root may act as other users")

OWNER, WRITER, GUEST, STRANGER = range(61001, 61005)
TEAM, WRITERS, AUDIT, ELSEWHERE = range(62001, 62005)
WRITER_IN_TEAM, WRITER_ALONE = (WRITER, WRITERS, TEAM), (WRITER, WRITERS)
PEOPLE = [  # each is a user, and then its groups
    (OWNER, ELSEWHERE),
    (OWNER, TEAM),
    (GUEST, ELSEWHERE),
    *((STRANGER, group) for group in (TEAM, WRITERS, AUDIT, ELSEWHERE)),
    (STRANGER, WRITERS, TEAM),
    (STRANGER, WRITERS, AUDIT),
]
CALLS = {  # (x86-64, arm64)
    "fchmod": (91, 52),
    "fchown": (93, 55),
    "fsetxattr": (190, 7),
    "lgetxattr": (192, 9),
    "llistxattr": (195, 12),
    "flistxattr": (196, 13),
    "fremovexattr": (199, 16),
}


@pytest.fixture
def file():
    """Not under `tmp_path`, which other users can't enter."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        yield make(Path(folder, "file"), 0o660)


@pytest.fixture
def acls(file):
    if not shutil.which("setfacl") or subprocess.call(["setfacl", "-m", "u:0:rwx", file.parent]):
        pytest.skip("no ACLs here")


def make(file, mode, acl=None):
    file.unlink(missing_ok=True)
    file.write_text("old")
    os.chown(file, OWNER, TEAM)
    file.chmod(mode)
    if acl:
        setfacl("-m", acl, file)
    return file


def setfacl(*arguments):
    subprocess.run(["setfacl", *arguments], check=True)


def state(file):
    status = file.stat()
    attributes = {name: os.getxattr(file, name) for name in os.listxattr(file)}
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode), attributes


def as_user(person, action):
    """Gives the small number that `action` returns in a child process."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about threads
        child = os.fork()
    if not child:
        try:
            user, *groups = person
            os.setgroups(groups)
            os.setgid(groups[0])
            os.setuid(user)
            os._exit(action())
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(99)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert 0 <= code < 99
    return code


def access(file, people):
    def rights():
        return sum(right for right in (os.R_OK, os.W_OK, os.X_OK) if os.access(file, right))

    return {person: as_user(person, rights) for person in people}


def replace(file, person=(0, 0), refused="", prepare=lambda: None):
    """Gives the number of warnings."""

    def write():
        prepare()
        if refused:
            refuse_calls(refused)
        RUNNING.set(context := RunContext())
        FileSystem(file.parent).writeText(file.name, "new").unwrap()
        return len(context.output.warnings)

    count = as_user(person, write)
    assert file.read_text() == "new"
    return count


def refuse_calls(names):
    numbers = {name: both[os.uname().machine != "x86_64"] for name, both in CALLS.items()}
    architecture = syscalls.this_architecture()._replace(numbers=numbers)
    privileges.forbid_new_privileges()
    rule = bpf.Rule(names, action=bpf.fail_with(errno.EPERM))
    bpf.install(bpf.assemble(architecture, [rule], default=bpf.ALLOW))


@pytest.mark.parametrize("person", [(0, 0), (OWNER, ELSEWHERE, TEAM)])
def test_root_and_the_owner_keep_everything(person, file, acls):
    make(file, 0o640, f"u:{GUEST}:rw,g:{AUDIT}:rwx,m::rw")
    os.setxattr(file, "user.origin", b"scanner")
    before = state(file)
    assert replace(file, person) == 0
    assert state(file) == before


def test_set_id_bits_are_dropped(file):
    replace(make(file, 0o6750))
    assert state(file)[:3] == (OWNER, TEAM, 0o750)


def test_the_folders_default_acl_is_not_taken_on(file, acls):
    setfacl("-d", "-m", f"u:{GUEST}:rw", file.parent)
    before = state(file)
    assert replace(file) == 0
    assert state(file) == before
    assert replace(file, refused="fremovexattr") == 1
    assert not access(file, PEOPLE)[GUEST, ELSEWHERE]


@pytest.mark.parametrize(
    ("writer", "mode", "acl", "group"),
    [
        (WRITER_IN_TEAM, 0o660, None, TEAM),
        (WRITER_IN_TEAM, 0o764, f"u:{GUEST}:rwx,m::rw", TEAM),
        (WRITER_ALONE, 0o640, f"u:{WRITER}:rw,g:{AUDIT}:r", WRITERS),
        (WRITER_ALONE, 0o600, f"g:{WRITERS}:rw", WRITERS),
        (WRITER_ALONE, 0o666, None, WRITERS),
        ((OWNER, WRITERS), 0o664, None, WRITERS),
    ],
)
def test_nobody_gains_or_loses_when_another_user_writes(writer, mode, acl, group, file, acls):
    before = access(make(file, mode, acl), [writer, *PEOPLE])
    assert replace(file, writer) == 0
    assert state(file)[:2] == (writer[0], group)
    assert access(file, before) == before


@pytest.mark.parametrize("refused", ["", "fsetxattr"])
@pytest.mark.sweep
def test_nobody_gains_whatever_the_acl(refused, file, acls):
    chance, tried = random.Random(1), 0
    entries = [f"u:{OWNER}", f"u:{WRITER}", f"u:{GUEST}", f"g:{WRITERS}", f"g:{AUDIT}", "m:"]
    while tried < 15:
        acl = ",".join(f"{entry}:{chance.randrange(8)}" for entry in chance.sample(entries, 3))
        writer = chance.choice([WRITER_IN_TEAM, WRITER_ALONE])
        make(file, mode := chance.randrange(0o1000), acl)
        if access(file, [writer])[writer] & os.W_OK:
            before = access(file, [writer, *PEOPLE])
            replace(file, writer, refused)
            after, tried = access(file, before), tried + 1
            assert [who for who in before if after[who] & ~before[who]] == [], (oct(mode), acl)


def without_xattr_functions():
    for name in ("listxattr", "getxattr", "setxattr", "removexattr"):
        delattr(os, name)


@pytest.mark.parametrize("how", [{"refused": "fsetxattr"}, {"prepare": without_xattr_functions}])
def test_without_acls_a_new_group_gets_what_others_had(how, file):
    assert replace(make(file, 0o664), (OWNER, WRITERS), **how) == 1
    assert state(file)[:3] == (OWNER, WRITERS, 0o644)
    assert replace(make(file, 0o660), **how) == 0
    assert state(file)[:3] == (OWNER, TEAM, 0o660)


@pytest.mark.parametrize("refused", [*CALLS, " ".join(CALLS)])
def test_a_refused_call_does_not_fail_the_write(refused, file, acls):
    os.setxattr(make(file, 0o700), "user.origin", b"scanner")
    count = replace(file, refused=refused)
    assert count == ("fchmod" in refused)
    assert (state(file)[0] == OWNER) == ("fchown" not in refused)


@pytest.mark.parametrize("refused", ["lgetxattr", "fsetxattr"])
def test_an_acl_that_cannot_be_copied_opens_nothing_to_the_group(refused, file, acls):
    assert replace(make(file, 0o600, f"u:{GUEST}:rw"), refused=refused) == 1
    assert state(file)[:3] == (OWNER, TEAM, 0o600)


def test_a_link_that_has_taken_the_name_is_not_followed(file, acls):
    old = file.stat()
    os.setxattr(make(file, 0o660, f"u:{GUEST}:rw"), "user.origin", b"scanner")
    file.with_name("link").symlink_to(file)
    folder = os.open(file.parent, os.O_RDONLY)
    for name, is_taken in [("link", False), ("file", True)]:
        with tempfile.TemporaryFile(dir=file.parent) as draft:
            copy_permissions(draft.fileno(), folder, name, old)
            kept = {"user.origin", "system.posix_acl_access"} & set(os.listxattr(draft.fileno()))
            assert len(kept) == 2 * is_taken
    os.close(folder)


def test_the_applications_lock_on_the_old_file_holds(file):
    os.link(file, other_name := file.with_name("other"))
    try_lock = (
        "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'w'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    )
    with file.open("r+") as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        FileSystem(file.parent).writeText(file.name, "new").unwrap()
        assert "BlockingIOError" in python(try_lock, other_name).stderr
    assert python(try_lock, other_name).returncode == 0
