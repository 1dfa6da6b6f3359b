"""Random sequences of file operations, to be run by CPython and by a script and then compared.

`python tests/support/file_sequences.py FIRST COUNT` runs that many seeds through both doors.
"""

import contextlib
import errno
import os
import random
import sys
import tempfile
from pathlib import Path

from helpers import warnings_of

from capsand.runtime import SandboxRuntime

FILES = ["a", "a", "b", "b", "new", "new", "d/c", "d/new", "e/c", "link", "dangling", "to_d/c"]
FILES += ["/tmp/a", "/tmp/new"]
FOLDERS = ["d", "d", "e", "e", "d/sub", "to_d"]
ODD = ["a/", "d/", "new/", "a/x", "./b", "d/.", "z/../a", "to_d/", "link/", "a/.", "loop"]
MODES = ["r", "w", "w", "a", "x", "r+", "r+", "w+", "a+", "x+"]
ACCESS = ["os.O_RDONLY", "os.O_WRONLY", "os.O_RDWR", "os.O_RDWR"]
FLAGS = ["os.O_CREAT", "os.O_CREAT", "os.O_TRUNC", "os.O_APPEND", "os.O_CREAT | os.O_EXCL"]

START = """\
import os, stat
log, held = [], {}
def attempt(action):
    try:
        log.append(action())
    except OSError as error:
        log.append(f"{type(error).__name__} {error.errno}")
def keep(slot, file):
    if slot in held:
        held[slot].close()
    held[slot] = file
def on(slot, action):
    return action(held[slot]) if slot in held else "closed"
def close(slot):
    return held.pop(slot).close() if slot in held else "closed"
def close_readers(path):
    # The one intended difference: a reader keeps the old contents of a file that is begun anew.
    if os.path.isfile(path):
        for slot, file in list(held.items()):
            if not file.writable() and os.fstat(file.fileno()).st_ino == os.stat(path).st_ino:
                close(slot)
def opened(path, mode, buffering=-1):
    if "w" in mode:
        close_readers(path)
    return open(path, mode, buffering)
def by_number(path, flags, mode):
    if flags & os.O_TRUNC:
        close_readers(path)
    number = os.open(path, flags, 0o666)
    try:
        return open(number, mode, 0)
    except IsADirectoryError:
        os.close(number)
        raise
def shown(status):
    return stat.S_IFMT(status.st_mode), stat.S_ISREG(status.st_mode) and status.st_size
def whole(path, mode, action):
    with opened(path, mode) as file:
        return action(file)
"""
END = """\
for slot in range(3):
    attempt(lambda: close(slot))
for path in ['/tmp/a', '/tmp/new']:
    attempt(lambda: whole(path, 'rb', lambda f: f.read()))
"""
CROSS_DEVICE = f"OSError {errno.EXDEV}"


def fill(folder):
    (folder / "d").mkdir(parents=True)
    (folder / "z").mkdir()  # it stays, since capsand lets `..` follow a folder that is not there
    for name in ("a", "b", "d/c"):
        (folder / name).write_text(f"the old {name}\n")
    for name, target in {"link": "a", "dangling": "new", "to_d": "d", "loop": "loop"}.items():
        (folder / name).symlink_to(target)


def steps(seed, has_descriptors):
    """Without traps there is no `dup`."""
    pick = random.Random(seed)
    # Few names make operations meet, and many reach the odd cases.
    files = pick.sample(FILES, pick.choice([2, 3, len(FILES)]))

    def name(usual=files):
        return repr(pick.choice(pick.choices([usual, files + FOLDERS, ODD], [20, 3, 1])[0]))

    def step(number):
        slot, size = pick.randrange(3), pick.choice([0, 3, 8, 30])
        data, mode = b"<%d>" % number * pick.randint(1, 3), pick.choice(MODES) + "b"
        flags = " | ".join([access := pick.choice(ACCESS), *pick.sample(FLAGS, pick.randrange(3))])
        use = "rb" if "RDONLY" in access else "wb" if "WRONLY" in access else "r+b"
        copy = "open(os.dup(f.fileno()), f.mode, 0)"
        choices = {
            f"keep({slot}, opened({name()}, {mode!r}, {pick.choice([0, 4096])}))": 12,
            f"keep({slot}, by_number({name()}, {flags}, {use!r}))": 3,
            f"on({slot}, lambda f: f.write({data}))": 12,
            f"on({slot}, lambda f: f.read({size or -1}))": 5,
            f"on({slot}, lambda f: f.flush())": 4,
            f"on({slot}, lambda f: f.seek({size}))": 3,
            f"on({slot}, lambda f: f.seek(0, 2))": 1,
            f"on({slot}, lambda f: f.truncate({size}))": 2,
            f"on({slot}, lambda f: shown(os.fstat(f.fileno())))": 1,
            f"on({slot}, lambda f: keep({pick.randrange(3)}, {copy}))": 2 * has_descriptors,
            f"close({slot})": 4,
            f"whole({name()}, 'rb', lambda f: f.read())": 4,
            f"whole({name()}, {mode!r}, lambda f: f.write({data}))": 4,
            f"os.{pick.choice(['rename', 'replace'])}({name()}, {name()})": 5,
            f"os.rename({name(FOLDERS)}, {name(FOLDERS)})": 2,
            f"os.remove({name()})": 3,
            f"os.truncate({name()}, {size})": 1,
            f"os.mkdir({name(FOLDERS)})": 2,
            f"os.rmdir({name(FOLDERS)})": 1,
            f"sorted(os.listdir({name([*FOLDERS, '.', '.'])}))": 2,
            f"shown(os.{pick.choice(['stat', 'lstat'])}({name()}))": 3,
        }
        return pick.choices(list(choices), list(choices.values()))[0]

    return [step(number) for number in range(pick.choice([10, 30, 60]))]


def contents(folder):
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in folders + files):
            content = os.readlink(path) if path.is_symlink() else path.is_dir() or path.read_bytes()
            found[str(path.relative_to(folder))] = content
    return found


def difference(sequence, isolation, atomic=False):
    """The first thing that a script sees or leaves, and CPython does not. None if there is none."""
    source = START + "".join(f"attempt(lambda: {step})\n" for step in sequence) + END
    with tempfile.TemporaryDirectory() as parent:
        ours, theirs, scope = Path(parent, "ours"), Path(parent, "theirs"), {}
        fill(ours), fill(theirs)
        (scratch := Path(parent, "scratch")).mkdir()
        before = contents(ours)
        with contextlib.chdir(theirs):
            exec(source.replace("'/tmp/", f"'{scratch}/"), scope)
        with SandboxRuntime(ours, isolation=isolation) as runtime:
            outcome = runtime.run(source + "log", atomic=atomic)
        if not outcome.ok:
            return outcome.text()
        for number, (got, expected) in enumerate(zip(outcome.value, scope["log"], strict=True)):
            if got == CROSS_DEVICE and "/tmp/" in sequence[number]:  # only a file is carried over
                return difference(sequence[:number] + sequence[number + 1 :], isolation, atomic)
            if got != expected:
                return f"step {number} gave {got!r}, not {expected!r}"
        got, expected = contents(ours), contents(theirs)
        for name in sorted(got | expected):
            if got.get(name) != expected.get(name):
                return f"{name} holds {got.get(name)!r}, not {expected.get(name)!r}"
        # A run that is not atomic does not compare, so it calls any file that it wrote modified.
        listed = {change.path: change.kind for change in outcome.changes}
        for name in sorted(before | got | listed):
            old, new = (
                side.get(name) if side.get(name) is not True else None for side in (before, got)
            )
            kind = "created" if old is None else "removed" if new is None else "modified"
            allowed = (
                [kind] if old != new else [None] + ["modified"] * (not atomic and old is not None)
            )
            if listed.get(name) not in allowed:
                return f"{name} is listed as {listed.get(name)}, and not as {allowed[0]}"
        return "\n".join(warnings_of(outcome)) or None


def fault(seed, isolation, atomic=False):
    """A difference, after the few steps that it needs."""
    sequence = steps(seed, has_descriptors=isolation == "kernel")
    if not (found := difference(sequence, isolation, atomic)):
        return None
    if found.startswith("step"):
        sequence = sequence[: int(found.split()[1]) + 1]
    for number in reversed(range(len(sequence))):
        shorter = sequence[:number] + sequence[number + 1 :]
        if still := difference(shorter, isolation, atomic):
            sequence, found = shorter, still
    return "\n    ".join([f"seed {seed}, {isolation}: {found}", *sequence])


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    seeds = range(first, first + count)
    doors = ("kernel", "process")
    found = (
        fault(seed, door, atomic) for seed in seeds for door in doors for atomic in (False, True)
    )
    sys.exit(bool([print(each, flush=True) for each in found if each]))
