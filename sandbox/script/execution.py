"""The globals of one run or one session, and the scripts that are run in them."""

import atexit
import builtins
import contextlib
import gc
import mmap
import sys
import traceback
from collections.abc import Awaitable
from types import CodeType, CoroutineType, ModuleType
from typing import Any, NamedTuple

from .. import messages, wire
from ..messages import DATA_ROOT
from ..results import Err, Ok
from . import checks, failures, output, proxies, source
from .compiler import ENTRY, Context, Refused, Script, compile_script
from .failures import Report
from .files import streams
from .files.raw import RawFile
from .host_client import Stopped, link
from .policy import dynamic

RESERVE_BYTES = 2 << 20


class Setup(NamedTuple):
    grants: dict[str, Any]
    withheld: tuple[str, ...]
    restricted: bool
    memory_mb: int
    refused: dict[str, str]  # for a check: members that are sure to be denied, and why


class Request(NamedTuple):
    task: str
    source: str
    inputs: dict[str, object]
    seconds: float


class Stage:
    def __init__(self, setup: Setup, names: dict[str, object]) -> None:
        self._reserve: object = None  # given back when a script fails, so there is room to say why
        self._setup = setup
        self._inputs: dict[str, object] = {}
        self._steps = 0
        main = sys.modules["__main__"] = ModuleType("__main__")
        self._scope = vars(main)
        self._scope["__builtins__"] = dynamic.BUILTINS if setup.restricted else builtins
        self._scope["__file__"] = f"{DATA_ROOT}/script.py"  # for Path(__file__).parent
        self._scope |= names | setup.grants

    def perform(self, request: Request) -> bytes:
        """Gives the last frame of the run or step."""
        self._steps += 1
        is_step = request.task == messages.STEP
        filename = source.step_filename(self._steps) if is_step else source.RUN_FILENAME
        self._inputs |= request.inputs
        self._scope |= request.inputs
        output.connect(is_granted="stdout" not in self._setup.withheld)
        RawFile.is_failing = False
        try:
            try:
                link.begin(request.seconds)
                frame = self._attempt(request, filename)
            finally:
                link.end()
        except Stopped:  # outside the script's own lines
            frame = _failed(Report("timeout", ""))
        return wire.encode((messages.KEEPS, proxies.numbers_held())) + frame if is_step else frame

    def _attempt(self, request: Request, filename: str) -> bytes:
        try:
            frame = self._compile_and_run(request, filename)
        except BaseException as error:
            self._reserve = None
            link.end()
            RawFile.is_failing = True
            report = failures.report_exception(error, filename, *self._setup[:2])
            traceback.clear_frames(error.__traceback__)
            frame = _failed(report)
        output.flush()
        if RawFile.is_failing and request.task == messages.STEP:
            if streams.any_unfinished():
                gc.collect()  # or a file that only the failed code held would be finished later
            streams.end_step()
        return frame

    def _compile_and_run(self, request: Request, filename: str) -> bytes:
        text = source.clean(request.source)
        source.remember(filename, text)
        faults: list[Report] = []
        try:
            script = compile_script(text, filename, self._context())
        except SyntaxError as error:
            return _failed(failures.report_refusal(error))
        except Refused as refusal:
            faults = [failures.report_refusal(fault) for fault in refusal.faults]
        if request.task == messages.CHECK:
            grants, withheld, refused = *self._setup[:2], self._setup.refused
            found = checks.check(text, faults, grants, withheld, refused)
            return wire.encode((messages.FINISHED, found))
        if faults:
            return _failed(faults[0])
        self._reserve = self._reserve or _reserve()  # only now: a full session must still compile
        frame = self._run(script, is_step=request.task == messages.STEP)
        if RawFile.is_failing:
            return frame
        if request.task == messages.STEP:
            streams.end_step()
        else:
            self._shut_down(has_finalizers="__del__" in text or "yield" in text)
        return frame

    def _context(self) -> Context:
        return Context(self._setup.grants, self._inputs, self._scope, self._setup.restricted)

    def _run(self, script: Script, *, is_step: bool) -> bytes:
        if script.never_called and not is_step:
            link.warn(
                f"{script.never_called} was never called. Call it, or name it {ENTRY}, which is "
                "called for you."
            )
        try:
            value = self._execute(script)
        except SystemExit as exit:
            if exit.code not in (None, 0):
                raise
            value = None
        if isinstance(value, Err):
            RawFile.is_failing = True
            line = script.entry.line if script.entry else script.last_line
            return _failed(Report("err", value.error, value.code, line))
        value = value.value if isinstance(value, Ok) else value
        return wire.encode((messages.FINISHED, value), _as_result)

    def _execute(self, script: Script) -> object:
        parts = [part for part in (script.body, script.last_expression) if part]
        if any(map(_awaits, parts)):
            value = _run_async(self._evaluate_async(parts))
        else:
            value = [eval(part, self._scope) for part in parts][-1]
        if script.entry:
            given = self._setup.grants | self._inputs
            positional, named, _ = script.entry
            value = self._scope[ENTRY](*map(given.get, positional), **{n: given[n] for n in named})
            if isinstance(value, CoroutineType):
                value = _run_async(value)
        return value

    async def _evaluate_async(self, parts: list[CodeType]) -> object:
        for part in parts:
            value = await eval(part, self._scope) if _awaits(part) else eval(part, self._scope)
        return value

    def _shut_down(self, *, has_finalizers: bool) -> None:
        """What the interpreter does as it exits."""
        with streams.closing_all():
            atexit._run_exitfuncs()
            if has_finalizers or streams.any_unfinished():
                output.flush()
                del self._scope, sys.modules["__main__"]
                gc.collect()


async def awaitable(value: object) -> object:
    return await value if isinstance(value, Awaitable) else value


def _reserve() -> mmap.mmap | None:
    for size in (RESERVE_BYTES, RESERVE_BYTES // 2, RESERVE_BYTES // 4):
        with contextlib.suppress(OSError, MemoryError):  # a session's memory may be full
            return mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    return None


def _awaits(code: CodeType) -> bool:
    return bool(code.co_flags & 0x80)  # CO_COROUTINE


def _run_async(coroutine: Any) -> object:
    import asyncio

    return asyncio.run(coroutine)


def _failed(report: Report) -> bytes:
    return wire.encode((messages.FAILED, *report))


# A task's repr names the file of its coroutine.
for _coroutine in (Stage._evaluate_async, awaitable):
    _coroutine.__code__ = _coroutine.__code__.replace(co_filename="<capsand>")


def _as_result(item: object, is_key: bool) -> object:
    if not is_key and (record := proxies.as_dict(item)) is not None:
        return record
    link.warn(f"A {type(item).__name__} can't leave the sandbox, so the value holds its repr.")
    return repr(item)
