"""`on_call`, and the log of calls."""

import pytest
from helpers import value_of
from shop import Database

from capsand.capabilities import Err
from capsand.runtime import Call, SandboxRuntime


def test_on_call_sees_each_call_whole_and_can_deny_it(data):
    seen, database = [], Database()

    def on_call(call):
        seen.append(call)
        if "drop" in str(call.args) or call.name == "db.version":
            return Err("Not allowed.", "permission_denied")

    grants = {"db": database, "note": lambda text, **more: database.log.append(text)}
    runtime = SandboxRuntime(data, capabilities=grants, on_call=on_call)
    assert value_of(runtime, "[db.query('drop')]") == [Err("Not allowed.", "permission_denied")]
    for source in ["note('x' * 999 + 'drop' + 'x' * 999)", "db.version", "fs.exists('drop')"]:
        outcome = runtime.run(source)
        assert outcome.error.message == "PermissionError: Not allowed."
        assert len(outcome.calls) == 1
    assert database.log == []
    seen.clear()
    source = "db.query('a', 's3cret').unwrap().skip(1); note([1, {'a': 2}], password='s3cret')"
    outcome = runtime.run(source + "; fs.openPDF('report.pdf', 's3cret')")
    assert seen.pop() == Call("pdfReader.open", {"src": "report.pdf"}, "read", ("report.pdf",))
    assert outcome.calls == seen
    assert seen == [
        Call("db.query", {"sql": "a"}, None, ()),
        Call("Cursor.skip", {"n": 1}, None, ()),
        Call("note", {"text": [1, {"a": 2}]}, None, ()),
        Call("fs.openPDF", {"path": "report.pdf"}, "read", ("report.pdf",)),
    ]


def test_the_log_stays_small_whatever_is_passed(data):
    source = "take([['x' * 9999] * 19] * 19, **{str(n) * 999: n for n in range(999)})"
    outcome = SandboxRuntime(data, capabilities={"take": lambda *_, **__: None}).run(source)
    assert outcome.ok
    assert len(repr(outcome.calls[0])) < 20_000


@pytest.mark.parametrize("path", ["./private/a", "private/sub/..//a", "link", "deep/../a"])
def test_a_rule_on_paths_cannot_be_spelled_around(path, data):
    (data / "private" / "sub").mkdir(parents=True)
    (data / "private" / "a").write_text("private")
    (data / "link").symlink_to("private/a")
    (data / "deep").symlink_to("private/sub")

    async def on_call(call):
        return Err("no") if any(path.startswith("private/") for path in call.paths) else None

    for source in ["fs.readText(path)", "open(path).read()"]:
        assert not SandboxRuntime(data, on_call=on_call).run(source, inputs={"path": path}).ok
        assert value_of(SandboxRuntime(data), source, path=path) == "private"


def test_an_on_call_that_raises_denies(data):
    outcome = SandboxRuntime(data, on_call=lambda call: 1 / 0).run("fs.writeText('a', '')")
    assert outcome.error.code == "permission_denied"
    assert "ZeroDivisionError" in outcome.warnings[0]
    assert not (data / "a").exists()
