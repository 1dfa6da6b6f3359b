"""What a saved session can't keep, who decides when it is resumed, and the file itself."""

import asyncio
import errno
import os
import struct
import sys
import zlib
from pathlib import Path

import pytest
from forging import forging
from helpers import on_a_kernel_without, python

from capsand.runtime import Limits, SandboxRuntime

HEADER = struct.Struct("<16sIQI")
# Written by Python 3.11 from the step in format_1.txt. Never write it again.
FORMAT_1 = Path(__file__).with_name("format_1.session")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "saves").mkdir()
    return tmp_path / "saves" / "one"


def save(runtime, path, *steps):
    with runtime.session() as session:
        for step in steps:
            assert (outcome := session.run(step)).ok, outcome.text()
        return session.save(path)


def resume(runtime, path, *steps):
    with runtime.session(resume=path) as session:
        return [session.run(step) for step in steps]


def with_body(path, change):
    """Change what follows the header, and make the header agree."""
    body = change(path.read_bytes()[HEADER.size :])
    path.write_bytes(HEADER.pack(b"capsand session\n", 1, len(body), zlib.crc32(body)) + body)


def test_what_cannot_be_saved_is_named_and_explained(runtime, path):
    step = """
import threading
kept = [1]
numbers = (n for n in kept)
holder = {"fresh": (fresh := [2]), "kept": kept, "numbers": numbers}
again = [fresh]
file, pdf = open("note.txt"), fs.openPDF("report.pdf").unwrap()
(lock := threading.Lock()).acquire()
max = lambda *_, source=numbers: 0
def use(): return next(numbers)
"""
    names = ["file", "holder", "lock", "max", "numbers", "pdf"]
    assert save(runtime, path, "holder = None", step) == names
    first, second, *uses = resume(
        runtime, path, "kept, again[0] is fresh", "1", "use()", "file", "pdf", "max(1, 2)"
    )
    assert first.value == ([1], True)
    assert first.warnings == [f"The session was resumed without these names: {', '.join(names)}."]
    assert second.warnings == []
    for outcome, why in zip(uses, ["generator", "open file", "open PDF", "generator"], strict=True):
        assert "was lost when the session was saved" in outcome.error.message
        assert why in outcome.error.message
    assert 'File "<step 2>", line 10, in use\n    def use()' in uses[0].error.traceback
    assert 'File "<step 5>"' in uses[0].error.traceback


def test_a_lost_name_stays_explained_until_it_is_made_again(runtime, path):
    save(runtime, path, "a, b = (n for n in 'a'), (n for n in 'b')")
    with runtime.session(resume=path) as session:
        session.run("a = 1")
        assert session.save(path) == ["b"]
    a, b = resume(runtime, path, "a", "b")
    assert a.value == 1 and "generator" in b.error.message


def test_a_lost_variable_of_the_scripts_module_is_named(runtime, data, path):
    (data / "helper.py").write_text("numbers = (n for n in 'a')\nsize = 3")
    assert save(runtime, path, "import helper") == ["helper.numbers"]
    size, numbers = resume(runtime, path, "helper.size", "helper.numbers")
    assert size.value == 3 and "generator" in numbers.error.message


def test_a_value_that_fails_to_load_takes_only_those_that_share_its_objects(runtime, path):
    step = """
class Fragile:
    def __reduce__(self): return int, ("x",)
before = ["text"]
broken = [before, [2], Fragile()]
part, after = broken[1], [before, {"text": 1}]
later = after
"""
    assert save(runtime, path, step) == []
    kept, broken, part = resume(runtime, path, "later, after[0] is before", "broken", "part")
    assert kept.value == ([["text"], {"text": 1}], True)
    assert kept.warnings == ["The session was resumed without these names: broken, part."]
    assert "ValueError" in broken.error.message
    assert "shared an object with 'broken'" in part.error.message


def test_a_value_nested_too_deeply_costs_only_itself(runtime, path):
    step = "import sys\nsys.setrecursionlimit(10**7)\nclass N: pass\ndeep = None\n"
    step += "for _ in range(50_000): n = N(); n.next, deep = deep, n\ndel n"
    assert save(runtime, path, step) == ["deep"]


def test_saving_and_resuming_keep_no_object_alive(runtime, path):
    drop = "gc.disable()\nseen = weakref.ref(thing)\ndel thing\nseen() is None"
    with runtime.session() as session:
        session.run("import gc, weakref\nclass Thing: pass\nthing = Thing()")
        session.save(path)
        assert session.run(drop).value is True
    assert resume(runtime, path, drop)[0].value is True


def test_the_resuming_runtimes_policy_applies(unrestricted, runtime, path):
    step = """
def fine(): return 1
def peek(f): return f.__globals__
def ask(f, name): return getattr(f, name)
exec("def evaluated(f): return f.__globals__")
fine.__code__
"""
    assert save(unrestricted, path, step) == []
    uses = "fine()", "bool(peek(fine))", "bool(ask(fine, '__globals__'))", "bool(evaluated(fine))"
    assert [outcome.value for outcome in resume(unrestricted, path, *uses)] == [1, True, True, True]
    fine, *refused = resume(runtime, path, *uses)
    assert fine.value == 1
    for outcome in refused:
        assert "'__globals__' can't be used" in outcome.error.message


def test_a_function_saved_under_the_policy_is_free_of_it_elsewhere(unrestricted, runtime, path):
    save(runtime, path, "def ask(f, name): return getattr(f, name)")
    assert resume(unrestricted, path, "bool(ask(ask, '__globals__'))")[0].value is True


def test_the_resuming_runtimes_grants_and_environment_apply(data, path):
    def double(n: int) -> int:
        return 2 * n

    def triple(n: int) -> int:
        return 3 * n

    env = {"TOKEN": "first-secret", "GONE": "1"}
    with SandboxRuntime(data, capabilities={"scale": double}, env=env) as runtime:
        save(runtime, path, "import os\nalias, write = scale, fs.writeText\ndel os.environ['GONE']")
    assert b"first-secret" not in path.read_bytes()
    env["TOKEN"] = "second"
    with SandboxRuntime(data, capabilities={"scale": triple}, env=env, read_only=True) as runtime:
        step = "alias(1), write('a', 'b').code, dict(os.environ)"
        assert resume(runtime, path, step)[0].value == (3, "permission_denied", {"TOKEN": "second"})
    with SandboxRuntime(data) as runtime:
        [alias] = resume(runtime, path, "alias")
    assert "it needs 'scale', which this runtime does not grant" in alias.error.message


def test_inputs_and_a_notebooks_magics_survive(data, path):
    with SandboxRuntime(data, notebook=True) as runtime:
        with runtime.session() as session:
            assert session.run("%env A=b\ndef f(): return rate", inputs={"rate": 2}).ok
            assert session.save(path) == []
        assert b"__magic__" not in path.read_bytes()
        assert resume(runtime, path, "def runTask(rate): return rate, f()")[0].value == (2, 2)


def test_a_working_directory_that_is_gone_is_reported(runtime, data, path):
    save(runtime, path, "import os\nos.mkdir('work')\nos.chdir('work')")
    (data / "work").rmdir()
    [outcome] = resume(runtime, path, "os.getcwd()")
    assert outcome.value == "/data" and "/data/work can't be entered" in outcome.warnings[0]


def test_a_loss_that_no_step_has_reported_is_reported_after_resuming(runtime, path):
    async def cancel_a_step(session):
        has_begun = asyncio.Event()
        endless = "print(1, flush=True)\nwhile True: pass"
        step = asyncio.create_task(session.arun(endless, on_output=lambda _: has_begun.set()))
        await has_begun.wait()
        step.cancel()
        await asyncio.wait([step])

    with runtime.session() as session:
        asyncio.run(cancel_a_step(session))
        session.save(path)
    assert "started clean" in resume(runtime, path, "1")[0].warnings[0]


def test_a_stage_must_be_settled_first(runtime, data, path):
    with runtime.session(staged=True) as session:
        session.run("x = 1\nfs.writeText('new.txt', 'a')\nfs.writeText('/tmp/t', 'b')")
        with pytest.raises(RuntimeError, match="Commit or discard"):
            session.save(path)
        assert not os.listdir(path.parent)
        session.commit().unwrap()
        assert session.save(path) == []
    with runtime.session(staged=True, resume=path) as session:
        assert session.run("fs.writeText('more.txt', open('/tmp/t').read() * x)").ok
        assert [change.path for change in session.changes] == ["more.txt"]


@pytest.mark.parametrize(
    ("step", "why"),
    [
        ("class A:\n def __reduce__(self): os._exit(3)\nbad = A()", "state is lost"),
        ("class A:\n def __reduce__(self): raise SystemExit\nbad = A()", "SystemExit"),
        ("open('/tmp/b', 'wb').write(bytes(700_000))", "/tmp holds more than the limit of 1 MB"),
        ("for n in 'bcd': open(f'/tmp/{n}', 'w')", "or 3 files"),
        (
            "texts = [f'{n:999}' for n in range(5000)]\n"
            "for name in 'abcdefghij': globals()[name] = texts[:]",
            "larger than 41 MB",
        ),
    ],
)
def test_a_failed_save_leaves_the_old_file(step, why, data, path):
    limits = Limits(memory_mb=40, write_mb=1, files=3)
    with SandboxRuntime(data, limits=limits) as runtime, runtime.session() as session:
        session.run("import os\nopen('/tmp/a', 'wb').write(bytes(700_000))")
        session.save(path)
        old = path.read_bytes()
        assert session.run(step).ok
        with pytest.raises(RuntimeError, match=f"not saved.*{why}"):
            session.save(path)
        assert session.run("'os' in globals()").value == (why != "state is lost")
    assert path.read_bytes() == old and os.listdir(path.parent) == [path.name]


def test_a_save_is_stopped_at_the_time_limit(data, path, long_grace):
    with SandboxRuntime(data, limits=Limits(seconds=0.2)) as runtime, runtime.session() as session:
        session.run("class A:\n def __reduce__(self):\n  while True: pass\na = A()", seconds=60)
        with pytest.raises(RuntimeError, match="time limit"):
            session.save(path)


@pytest.mark.sweep
def test_a_slow_save_gives_up_before_it_is_stopped(data, path):
    step = "import time\nclass A:\n def __reduce__(s): time.sleep(0.1); return str, ('a' * 10**5,)"
    with SandboxRuntime(data, limits=Limits(seconds=8)) as runtime, runtime.session() as session:
        session.run(step + "\nslow = [A() for _ in range(999)]", seconds=60)
        with pytest.raises(RuntimeError, match="OutOfTime: Delete large variables"):
            session.save(path)
        assert session.run("len(slow)").value == 999


def test_the_hosts_own_errors_name_the_path(runtime, path):
    with runtime.session() as session:
        session.run("x = 1")
        for bad, kind in ((path / "deeper", FileNotFoundError), (path.parent, IsADirectoryError)):
            with pytest.raises(kind) as caught:
                session.save(bad)
            assert caught.value.filename == str(bad)
        assert session.run("x").value == 1
    with pytest.raises(FileNotFoundError):
        runtime.session(resume=path)
    with pytest.raises(RuntimeError, match="closed"):
        session.save(path)


@pytest.mark.sweep
def test_a_full_disk_fails_the_save_and_not_the_session(data, path):
    host = """
import resource, sys
from capsand.runtime import SandboxRuntime
with SandboxRuntime(sys.argv[1]) as runtime, runtime.session() as session:
    session.run("x = bytes(2_000_000)")
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, -1))
    try: session.save(sys.argv[2])
    except OSError as error: print(error.errno, session.run("len(x)").value)
"""
    assert python(host, data, path).stdout == f"{errno.EFBIG} 2000000\n"
    assert not os.listdir(path.parent)


@pytest.mark.parametrize(
    ("damage", "why"),
    [
        (lambda whole: whole[:-1], "damaged or cut short"),
        (lambda whole: whole.replace(b"apple", b"ample"), "damaged or cut short"),
        (lambda whole: b"", "not a saved session"),
        (lambda whole: b"%PDF" + whole, "not a saved session"),
        (lambda whole: whole[:16] + b"\2" + whole[17:], "has format 2"),
    ],
)
def test_a_damaged_file_is_refused(damage, why, runtime, path):
    save(runtime, path, "x = 'apple'")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=why):
        runtime.session(resume=path)


def test_what_is_no_file_or_too_large_is_refused(runtime, data, path):
    os.mkfifo(fifo := path.with_name("fifo"))
    with pytest.raises(ValueError, match="not a saved session"):
        runtime.session(resume=fifo)
    save(runtime, path, "x = bytes(3_000_000)")
    small = SandboxRuntime(data, limits=Limits(memory_mb=1, write_mb=1))
    with small, pytest.raises(ValueError, match="larger than 2 MB"):
        small.session(resume=path)


@pytest.mark.parametrize("change", [lambda body: body[:-30], lambda body: b"\xff" * 100])
def test_nonsense_with_a_true_checksum_is_refused(change, runtime, path):
    save(runtime, path, "x = 1")
    with_body(path, change)
    with pytest.raises(RuntimeError, match="can't be resumed"):
        runtime.session(resume=path)


def test_a_pickle_runs_only_in_the_confined_worker(runtime, secret, path):
    step = f"""
import os
class Calls:
    def __init__(self, *call): self.call = call
    def __reduce__(self): return self.call
pid, removal = Calls(os.getpid, ()), Calls(os.remove, ({str(secret)!r},))
"""
    save(runtime, path, step)
    pid, removal = resume(runtime, path, "pid == os.getpid()", "removal")
    assert pid.value is True and "FileNotFoundError" in removal.error.message
    assert secret.exists()


def test_a_parcel_outside_a_save_breaks_the_protocol(unrestricted):
    outcome = unrestricted.run(forging("send('parcel', b'x')"))
    assert "broke the protocol" in outcome.error.message


def test_without_a_kernel_boundary_nothing_is_loaded(runtime, data, path):
    save(runtime, path, "x = 1")
    with SandboxRuntime(data, isolation="process") as bare:
        with pytest.raises(ValueError, match='isolation="process"'):
            bare.session(resume=path)
        with pytest.raises(ValueError, match='isolation="process"'):
            bare.session().save(path)


def test_another_python_restores_what_it_safely_can(runtime, path):
    step = """
import collections, enum
Point = collections.namedtuple("Point", "x")
class Colour(enum.Enum): RED = 1
class Plain:
    def get(self): return [1]
point, plain = Point(1), Plain()
"""
    save(runtime, path, step)
    here = '"python": "{}.{}"'.format(*sys.version_info).encode()
    with_body(path, lambda body: body.replace(here, b'"python": "3.99"'))
    kept, lost = resume(runtime, path, "plain.get()", "Colour")
    assert kept.value == [1] and kept.warnings[0].endswith("names: Colour, Point, point.")
    assert "can't move from Python 3.99" in lost.error.message


def test_a_file_of_format_1_is_read(runtime):
    step = """
add(2)
[rows, table["rows"] is rows, isinstance(account, Account), account.label(), read(), results,
 hit.page, os.getcwd(), open("kept.txt").read(), os.environ["MODE"], random.random(), helper.size,
 file.closed, str(refusal), T.__name__, lookup(1, "real")]
"""
    outcome, lost, rest = resume(runtime, FORMAT_1, step, "numbers", "point.x, Colour(1).name")
    assert repr(outcome.value) == (
        "[[1, 2], True, True, 'account 5', 2, [Ok(1), Err('no', code='denied')], 1, '/tmp/work', "
        "'kept', 'fast', 0.13436424411240122, 3, True, 'code 4', 'T', 1]"
    )
    assert "generator" in lost.error.message
    if sys.version_info[:2] == (3, 11):
        assert rest.value == (1, "RED")
    else:
        assert "can't move from Python 3.11" in rest.error.message


@pytest.mark.sweep
@pytest.mark.parametrize("features", ["landlock", "traps"])
def test_an_older_kernel_saves_too(features, data, path):
    host = """
import sys
from capsand.runtime import SandboxRuntime
with SandboxRuntime(sys.argv[1]) as runtime:
    with runtime.session() as session:
        session.run("import os\\nos.chdir('/tmp')\\nfs.writeText('a', 'b')")
        session.run("f = lambda: open('a').read()")
        print(session.save(sys.argv[2]))
    print(runtime.session(resume=sys.argv[2]).run("f()").text())
"""
    done = on_a_kernel_without(features, sys.executable, "-c", host, data, path)
    assert done.stdout == "[]\nValue: 'b'\n", done.stderr
