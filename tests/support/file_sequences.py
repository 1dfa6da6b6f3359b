"""Random sequences of file operations, to be run by CPython and by a script and then compared.

`python tests/support/file_sequences.py FIRST COUNT [WAY...]` runs that many seeds through both
doors, in each of the ways in `WAYS`.
"""

import contextlib
import errno
import fcntl
import functools
import itertools
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from helpers import warnings_of
from processes import descendants, kill, supervisors, wait_until_gone

from capsand.runtime import SandboxRuntime

OLD_FILES = ["a", "b", "d/c"]
FILES = ["a", "a", "b", "b", "new", "new", "d/c", "d/new", "e/c", "link", "dangling", "to_d/c"]
FILES += ["/tmp/a", "/tmp/new"]
FOLDERS = ["d", "d", "e", "e", "d/sub", "to_d"]
ODD = ["a/", "d/", "new/", "a/x", "./b", "d/.", "z/../a", "e/../a", "to_d/", "link/", "a/.", "loop"]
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
def between_calls():
    pass
def opened(path, mode, buffering=-1):
    file = open(path, mode, buffering)
    between_calls()
    return file
def by_number(path, flags, mode):
    number = os.open(path, flags, 0o666)
    try:
        return open(number, mode, 0)
    except IsADirectoryError:
        os.close(number)
        raise
def shown(status):
    return status.st_mode, stat.S_ISREG(status.st_mode) and status.st_size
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
    (folder / "z").mkdir()
    for name in OLD_FILES:
        (folder / name).write_text(f"the old {name}\n")
    for name, target in {"link": "a", "dangling": "new", "to_d": "d", "loop": "loop"}.items():
        (folder / name).symlink_to(target)


def steps(seed):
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
            f"on({slot}, lambda f: keep({pick.randrange(3)}, {copy}))": 2,
            f"close({slot})": 4,
            f"whole({name()}, 'rb', lambda f: f.read())": 4,
            f"whole({name()}, {mode!r}, lambda f: f.write({data}))": 4,
            f"os.{pick.choice(['rename', 'replace'])}({name()}, {name()})": 5,
            f"os.rename({name(FOLDERS)}, {name(FOLDERS)})": 2,
            f"os.remove({name()})": 3,
            f"os.truncate({name()}, {size})": 1,
            f"os.symlink({pick.choice(['a', 'new', 'd'])!r}, {name()})": 1,
            f"os.chmod({name()}, {pick.choice([0o700, 0o750])})": 1,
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


def first_difference(got, expected):
    for name in sorted(got | expected):
        if got.get(name) != expected.get(name):
            return f"{name} holds {got.get(name)!r}, not {expected.get(name)!r}"
    return None


@contextlib.contextmanager
def two_worlds():
    """Gives the sandbox's directory, CPython's, and a function that runs source in CPython's."""
    with tempfile.TemporaryDirectory() as parent:
        ours, theirs = Path(parent, "ours"), Path(parent, "theirs")
        fill(ours), fill(theirs)

        def run(source, scope):
            if "scratch" not in scope:
                scope["scratch"] = tempfile.mkdtemp(dir=parent)
            with contextlib.chdir(theirs):
                exec(source.replace("'/tmp/", f"'{scope['scratch']}/"), scope)
            return scope["log"]

        yield ours, theirs, run


def attempts(sequence):
    return "".join(f"attempt(lambda: {step})\n" for step in sequence)


def is_an_intended_refusal(result, step):
    """Only a regular file can be renamed into /tmp or out of it."""
    return result == CROSS_DEVICE and "/tmp/" in step


def alone(sequence, isolation, atomic=False):
    """The first thing that a script sees or leaves, and CPython does not. None if there is none."""
    source = START + attempts(sequence) + END
    with two_worlds() as (ours, theirs, under_cpython):
        before, log = contents(ours), under_cpython(source, {})
        with SandboxRuntime(ours, isolation=isolation) as runtime:
            outcome = runtime.run(source + "log", atomic=atomic)
        if not outcome.ok:
            return outcome.text()
        for number, step in enumerate(sequence):
            if is_an_intended_refusal(outcome.value[number], step):
                return alone(sequence[:number] + sequence[number + 1 :], isolation, atomic)
        for number, (got, expected) in enumerate(zip(outcome.value, log, strict=True)):
            if got != expected:
                return f"step {number} gave {got!r}, not {expected!r}"
        if found := first_difference(got := contents(ours), contents(theirs)):
            return found
        # A run that is not atomic does not compare, so it calls any file that it wrote modified.
        listed = {change.path: change.kind for change in outcome.changes}
        is_loose = not atomic or "chmod" in source
        for name in sorted(before | got | listed):
            old, new = (
                side.get(name) if side.get(name) is not True else None for side in (before, got)
            )
            kind = "created" if old is None else "removed" if new is None else "modified"
            allowed = (
                [kind] if old != new else [None] + ["modified"] * (is_loose and old is not None)
            )
            if listed.get(name) not in allowed:
                return f"{name} is listed as {listed.get(name)}, and not as {allowed[0]}"
        return "\n".join(warnings_of(outcome)) or None


def atomically(sequence, isolation):
    return alone(sequence, isolation, atomic=True)


def in_one_directory(sequence):
    return [step for step in sequence if "/tmp/" not in step]


def beside_the_application(sequence, isolation):
    """The application has three of the files open and locked, and then reads them."""
    source = START + attempts(in_one_directory(sequence)) + END
    with two_worlds() as (ours, theirs, under_cpython), contextlib.ExitStack() as held:
        mine, others = (
            [held.enter_context(open(folder / name, "r+b", 0)) for name in OLD_FILES]
            for folder in (ours, theirs)
        )
        for file in mine:
            fcntl.lockf(file, fcntl.LOCK_EX)
        outcome = SandboxRuntime(ours, isolation=isolation).run(source + "log")
        if outcome.value != under_cpython(source, {}):
            return f"the results differ: {outcome.text()}"
        for file, other in zip(mine, others, strict=True):
            if "POSIX" not in Path(f"/proc/self/fdinfo/{file.fileno()}").read_text():
                return f"the lock on {file.name} is lost"
            if file.read() != other.read():
                return f"the application reads other bytes from {file.name}"
        return first_difference(contents(ours), contents(theirs))


def in_two_runs(sequence, isolation):
    """Two runs are under way at once, and take the steps in turns of random length."""
    parts = [attempts([step]) for step in in_one_directory(sequence)] + [END, END]
    owners = [zlib.crc32(part.encode()) % 2 for part in parts[:-2]] + [0, 1]
    turns = [threading.Event() for _ in range(len(parts) + 1)]
    grants = {"wait": lambda n: turns[n].wait(), "done": lambda n: turns[n + 1].set()}
    sources, scopes = [START, START], [{}, {}]
    with two_worlds() as (ours, theirs, under_cpython):
        logs = [under_cpython(START, scope) for scope in scopes]
        for number, (part, owner) in enumerate(zip(parts, owners, strict=True)):
            under_cpython(part, scopes[owner])
            sources[owner] += f"wait({number})\n{part}done({number})\n"
        runtime = SandboxRuntime(ours, isolation=isolation, capabilities=grants)
        turns[0].set()

        def run(source):
            if not (outcome := runtime.run(source + "log")).ok:
                [turn.set() for turn in turns]
            return outcome

        with ThreadPoolExecutor(2) as threads:
            for outcome, log in zip(threads.map(run, sources), logs, strict=True):
                if outcome.value != log:
                    return f"a run gave {outcome.value or outcome.text()}, not {log}"
        return first_difference(contents(ours), contents(theirs))


HOST = """
import sys
from capsand.runtime import SandboxRuntime
runtime = SandboxRuntime(sys.argv[1], isolation=sys.argv[2])
runtime.run(sys.argv[3], on_output=lambda text: print(text, end="", flush=True))
"""


def with_a_kill(sequence, isolation, victim):
    """The directory must be as CPython has it at some moment, and no old text may be lost."""
    pick = random.Random("".join(sequence))
    # What `os.open` overwrites in place is not kept, and a buffer would hide moments from CPython.
    sequence = [step.replace("4096", "0") for step in in_one_directory(sequence)]
    parts = [attempts([step]) for step in sequence if "by_number" not in step]
    source = START + "import time\nos.stat('.'); print(os.getpid())\n"
    source += "".join(f"{part}print(); time.sleep(0.0005)\n" for part in parts) + "time.sleep(99)"
    reported, moments = pick.randint(0, len(parts)), []
    with two_worlds() as (ours, theirs, under_cpython):
        under_cpython(START + "".join(parts[:reported]), scope := {})
        scope["between_calls"] = lambda: moments.append(contents(theirs))
        under_cpython("between_calls()\n".join(["", *parts[reported:], END]), scope)
        command = [sys.executable, "-c", HOST, ours, isolation, source]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as host:
            pids = {"worker": int(host.stdout.readline()), "host": host.pid}
            [pids["supervisor"]], family = supervisors(host.pid), descendants(host.pid)
            for _ in range(reported):
                host.stdout.readline()
            time.sleep(pick.random() / 500)
            kill(pids[victim])
            host.stdout.read()
        wait_until_gone(*family)
        found = contents(ours)
    own = {name: text for name, text in found.items() if not name.startswith(".capsand-old")}
    if own not in moments:
        return f"CPython never has {own}"
    texts = [text for text in found.values() if isinstance(text, bytes)]
    for name in OLD_FILES:
        if not any(text.startswith(f"the old {name}\n".encode()) for text in texts):
            return f"the old {name} is lost"
    return None


WAYS = {way.__name__: way for way in (alone, atomically, beside_the_application, in_two_runs)}
WAYS |= {
    f"killing_the_{victim}": functools.partial(with_a_kill, victim=victim)
    for victim in ("host", "worker", "supervisor")
}


def fault(seed, isolation, way):
    """A difference, after the few steps that it needs."""
    sequence, difference = steps(seed), WAYS[way]
    if not (found := difference(sequence, isolation)):
        return None
    for number in reversed(range(len(sequence))):
        shorter = sequence[:number] + sequence[number + 1 :]
        if still := difference(shorter, isolation):
            sequence, found = shorter, still
    return "\n    ".join([f"seed {seed}, {isolation}, {way}: {found}", *sequence])


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    cases = itertools.product(
        range(first, first + count), ("kernel", "process"), sys.argv[3:] or WAYS
    )
    sys.exit(bool([print(each, flush=True) for each in itertools.starmap(fault, cases) if each]))
