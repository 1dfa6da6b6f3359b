"""The application's own capabilities."""

import asyncio
import collections
import dataclasses
import functools
import pathlib
import sys
import threading
import uuid
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Annotated, Any, Literal, NamedTuple, NewType, NotRequired, TypedDict

import attrs
import pydantic
import pytest
from forging import forging
from helpers import failure_of, value_of
from shop import Colour, Database, Order, Query, Row
from waiting import run_out

from capsand.capabilities import Ok, Result, capability
from capsand.runtime import Call, Limits, SandboxRuntime


@attrs.frozen
class Point:
    x: int


class Model(pydantic.BaseModel):
    n: pydantic.PositiveInt


class Late(TypedDict):
    n: "int"
    note: "NotRequired[str]"
    money: NotRequired["Unknown"]  # noqa: F821


class Span(NamedTuple):
    start: int
    end: int = 0


def granting(data, **capabilities):
    return SandboxRuntime(data, capabilities=capabilities, restricted=False)


def test_functions_of_every_kind(data):
    async def slow(n: int, *, plus: int = 1) -> int:
        return await asyncio.sleep(0, n + plus)

    class Adder:
        def __call__(self, n: int):
            return n + 1

    kinds = {"slow": slow, "part": functools.partial(slow, plus=5), "adder": Adder(), "most": max}
    runtime = granting(data, here=threading.get_ident, **kinds)
    calls = "slow(1, plus=2), part(1), adder(1), most(1, 2), here(), slow.__name__"
    assert value_of(runtime, calls) == (3, 6, 2, 2, threading.get_ident(), "slow")
    assert value_of(runtime, "def runTask(slow): return [*map(slow, [1, 2])]") == [2, 3]
    assert value_of(runtime, "async def runTask(slow): return await slow(1)") == 2
    assert runtime.run("slow(4)").calls == [Call("slow", {"n": 4, "plus": 1}, None, ())]


def test_a_class_offers_its_public_methods_and_properties_and_further_handles(data):
    database = Database()
    runtime = granting(data, db=database)
    source = """
cursor = db.query("x").unwrap()
order, = cursor.skip(1).skip(2).fetch().unwrap()
(order.item, order, cursor.skip(1) is cursor, db.owns(cursor), db.double(2), db.kind(), db.version,
 [hasattr(db, name) for name in ("token", "log", "_private")])
"""
    order = {"item": "tea", "colours": ["red"]}
    assert value_of(runtime, source) == ("tea", order, True, True, 4, "Database", 3, [False] * 3)
    assert database.log == ["closed"]
    assert value_of(runtime, "with db.query('x').unwrap() as c: pass\nc.close()") is None
    assert database.log == ["closed"] * 2
    for use in ["c.fetch()", "db.owns(c)"]:
        closed = failure_of(runtime, f"c = db.query('x').unwrap(); c.close()\n{use}")
        assert closed.message.startswith("ValueError: this handle is closed")
    assert "must be Cursor, not Row" in failure_of(runtime, "db.owns(db.row())").message
    assert "frozen" in failure_of(runtime, source + "order.item = 1").message


def test_a_handle_with_no_close_is_let_go_when_it_is_dropped(data):
    runtime = SandboxRuntime(data, capabilities={"db": Database()}, limits=Limits(handles=3))
    assert value_of(runtime, "sum(db.row().size for _ in range(50))") == 50
    assert "3 handles" in failure_of(runtime, "[db.row() for _ in range(4)]").message


def test_a_worker_cannot_put_a_host_object_in_its_value_or_name_anothers_handle(data):
    for message in [
        "'finished', wire.Tagged('handle', 3)",
        "'call', 3, 'owns', (wire.Tagged('handle', 9),), {}",
        "'call', 3, 'owns', (wire.Tagged('record', 3),), {}",
    ]:
        source = forging(f"send({message})\ntime.sleep(99)")
        assert failure_of(granting(data, db=Database()), source).kind == "crash"


@pytest.mark.parametrize(
    ("annotation", "good", "arrives", "bad"),
    [
        (int, "1", 1, ["True", "1.0", "'1'", "None", "Ok(1)"]),
        (float, "1", 1, ["True", "'1'"]),
        (str | None, "None", None, ["b''"]),
        (list[int], "(1, 2)", [1, 2], ["[1, '2']", "'12'", "{1}"]),
        (list[int], "range(2)", [0, 1], ["[[1]]"]),
        (Sequence[str], "('a',)", ("a",), ["[1]", "b'a'"]),
        (dict[str, list[float]], "{'a': [1.5]}", {"a": [1.5]}, ["{1: []}", "{'a': ['x']}"]),
        (Mapping[str, Any], "{'a': 1}", {"a": 1}, ["[]", "{1: 1}"]),
        (collections.Counter[str], "{'a': 2}", collections.Counter("aa"), ["{1: 1}"]),
        (tuple[int, str], "[1, 'a']", (1, "a"), ["(1,)", "(1, 2)"]),
        (tuple[int, ...], "(1, 2, 3)", (1, 2, 3), ["(1, None)"]),
        (frozenset[int], "{1}", frozenset({1}), ["{'a'}"]),
        (list[int] | tuple[str, ...], "('a',)", ("a",), ["[None]"]),
        (Literal["a", 1], "1", 1, ["'b'", "True"]),
        (Annotated[NewType("Id", int), "note"], "1", 1, ["'1'"]),
        (Result[int], "Ok(1)", Ok(1), ["Ok('1')", "1"]),
        (date, "__import__('datetime').date(2026, 1, 2)", date(2026, 1, 2), ["'2026-01-02'"]),
        (Colour, "'red'", Colour.RED, ["'blue'"]),
        (Point, "{'x': 1}", Point(1), ["{'x': ''}", "{}", "{'x': 1, 'y': 2}", "(1,)"]),
        (
            Order,
            "{'item': 'a', 'colours': ['red']}",
            Order("a", [Colour.RED]),
            ["{'item': 'a', '_cost': 1}"],
        ),
        (Query, "{'text': 'a'}", {"text": "a"}, ["{'limit': 1}", "{'text': 'a', 'limit': ''}"]),
        (Span, "(1,)", Span(1), ["('a',)", "(1, 2, 3)"]),
        (pathlib.Path, "'a/b'", pathlib.Path("a/b"), ["1"]),
        (uuid.UUID, "'0' * 32", uuid.UUID(int=0), ["'no'"]),
        (Literal[Colour.RED], "'red'", Colour.RED, ["'RED'"]),
        (Model, "{'n': 1}", Model(n=1), ["{'n': -1}", "{}", "1"]),
        (Late, "{'n': 1}", {"n": 1}, ["{'n': ''}", "{'n': 1, 'money': 1}"]),
        ("list[Point]", "[{'x': 1}]", [Point(1)], ["[1]"]),
    ],
)
def test_arguments_are_checked_before_host_code_runs(annotation, good, arrives, bad, data):
    seen = []

    def take(value: annotation, *more: annotation, **named: annotation):
        seen.extend([value, *more, *named.values()])

    runtime = granting(data, take=take)
    for argument in bad:
        for call in (argument, f"{good}, {argument}", f"{good}, other={argument}"):
            assert failure_of(runtime, f"take({call})").message.startswith("TypeError: take: ")
    assert seen == []
    value_of(runtime, f"take({good}, {good}, other={good})")
    assert seen == [arrives] * 3
    assert {type(value) for value in seen} == {type(arrives)}


def test_a_misfit_says_where_it_is_and_what_would_do(data):
    def place(orders: list[Order] | None, rush: bool = False): ...

    runtime = granting(data, place=place)
    said = failure_of(runtime, "place([{'item': 1}])").message
    assert said == "TypeError: place: each item of 'orders'['item'] must be str, not int"
    said = failure_of(runtime, "place([], fast=True)").message
    assert said.endswith("It takes (orders: list[Order] | None, rush: bool = False)")


def test_a_grant_that_cannot_be_checked_is_refused_at_once(data):
    def lost(value: "Unknown"): ...  # noqa: F821

    def fine(value: int) -> "Result[Unknown]": ...  # noqa: F821

    with pytest.raises(TypeError, match=r"'value' of .*lost can't be checked"):
        granting(data, lost=lost)
    with pytest.raises(TypeError, match="inputs"):
        granting(data, table={"a": 1})
    assert granting(data, fine=fine).run("fine(1)").ok


@pytest.mark.parametrize("is_async", [False, True])
def test_a_host_exception_comes_without_its_traceback_or_paths(is_async, data, secret):
    class QuotaError(LookupError):
        pass

    def fail(how: str):
        if how == "own":
            raise QuotaError(f"over quota, see {data}/log and {__file__}")
        if how == "slow":
            raise TimeoutError("upstream")
        secret.with_name("absent").read_text()

    async def fail_later(how: str):
        fail(how)

    runtime = granting(data, fail=fail_later if is_async else fail)
    own = failure_of(runtime, "fail('own')")
    assert own.message == "LookupError: fail: QuotaError: over quota, see log and <path>"
    assert own.traceback.count("File ") == 1
    assert failure_of(runtime, "fail('slow')").message == "TimeoutError: fail: upstream"
    caught = runtime.run("try: fail('file')\nexcept FileNotFoundError as error: print(error)")
    assert caught.stdout == "fail: [Errno 2] No such file or directory: '<path>'\n"


def test_an_answer_that_cannot_cross_is_an_exception(data):
    assert "can't cross" in failure_of(granting(data, get=lambda: object()), "get()").message


def test_an_async_call_is_cancelled_when_time_is_up_and_a_session_goes_on(data, long_grace):
    began, ended = threading.Event(), threading.Event()

    async def forever():
        try:
            began.set()
            await asyncio.Event().wait()
        finally:
            ended.set()

    with granting(data, forever=forever).session() as session:
        outcome = run_out(session, "kept = 1\nforever()", lambda _: began.is_set())
        assert (outcome.error.kind, outcome.error.line, outcome.state_lost) == ("timeout", 2, False)
        assert ended.wait(20)
        assert session.run("kept").value == 1


def test_records_and_enums_cross_as_inputs(runtime):
    assert value_of(runtime, "p.x, c", p=Point(1), c=Colour.RED) == (1, "red")


def test_a_handle_cannot_be_forged_from_its_fields(data):
    @capability
    @dataclasses.dataclass
    class Account:
        owner: str

    def withdraw(account: "Account") -> str:
        return account.owner

    runtime = granting(data, withdraw=withdraw, mine=Account("ada"))
    assert value_of(runtime, "withdraw(mine)") == "ada"
    assert "must be Account, not dict" in failure_of(runtime, "withdraw({'owner': 'bob'})").message
    assert "owner" not in runtime.describe()


def test_what_a_partial_binds_and_other_secrets_stay_the_applications(data):
    def orders(state: str, user: int, api_key: str = "k3y", **more):
        return user

    runtime = granting(data, orders=functools.partial(orders, user=7, region="eu"))
    for keyword in ["user", "region"]:
        assert "unexpected keyword" in failure_of(runtime, f"orders('a', {keyword}=8)").message
    outcome = runtime.run("orders('a', login={'password': 'k3y', 'name': 'ada'})")
    assert (outcome.value, outcome.calls[0].args) == (7, {"state": "a", "login": {"name": "ada"}})
    assert "\norders(state: str, *, api_key: str = ..., **more)\n" in runtime.describe()


def test_other_answers_cross_as_plain_data(data):
    answers = [Model(n=1), (n for n in range(2)), {"a": 1}.keys(), uuid.UUID(int=0)]
    got = value_of(granting(data, get=lambda: answers), "model, *rest = get()\nmodel.n, rest")
    assert got == (1, [[0, 1], ["a"], "00000000-0000-0000-0000-000000000000"])
    assert failure_of(granting(data, get=lambda: iter(int, 1)), "get()").kind == "limit"


def test_an_answer_with_too_many_handles_leaves_none_held(data):
    grants = {"rows": lambda n: [Row() for _ in range(n)]}
    runtime = SandboxRuntime(data, capabilities=grants, limits=Limits(handles=3))
    assert value_of(runtime, "try: rows(4)\nexcept RuntimeError: pass\nlen(rows(3))") == 3


def test_odd_failures_of_host_code_reach_the_script(data):
    @capability
    class Broken:
        @property
        def size(self):
            return self.absent

    runtime = granting(data, leave=sys.exit, broken=Broken())
    assert failure_of(runtime, "leave(2)").message == "RuntimeError: leave: SystemExit: 2"
    assert "no attribute 'absent'" in failure_of(runtime, "broken.size").message


def test_local_classes_are_found_from_text_and_may_share_a_built_in_name(data):
    @dataclasses.dataclass
    class Line:
        n: int

    @capability
    class File:
        def count(self, line: "Line") -> int:
            return line.n

    def new() -> "File":
        return File()

    runtime = granting(data, new=new)
    source = "fs.openFile('note.txt').unwrap().read().unwrap()\n"
    source += "sum(new().count({'n': 1}) for _ in range(100))"
    assert (value_of(runtime, source), runtime.check(source)) == (100, [])
    assert "\nFile_.count(line: Line) -> int" in runtime.describe()
    assert "\nFile.read(" in runtime.describe()
