"""Holds the globals of one run or session, and runs scripts in them."""

import builtins
import contextlib
import gc
import os
import sys
import traceback
from collections.abc import Callable
from types import CodeType, CoroutineType, ModuleType, TracebackType
from typing import Any

from .. import cpython
from ..paths import SCRIPT
from ..protocol import messages, wire
from ..protocol.messages import Finished, Report, Request, Setup
from ..results import Err, Ok
from . import checks, finalizing, headroom, output, plain, proxies, source, unimported
from .compiler import ENTRY, Context, Refused, Script, compile_plainly, compile_script
from .deferring import awaitable
from .display import cells, showing
from .errors import failures
from .files import reasons, streams
from .host_client import Stopped, host
from .policy import dynamic, modules
from .processes import branching, commands, concurrency, refusals
from .saving import origins
from .saving.snapshot import Snapshots

_LONGEST_DESCRIPTION = 1 << 20
# A script that has none of these words can't have made an object with a finalizer. "import" is
# listed because importing a preloaded module leaves no other trace.
_SIGNS_OF_FINALIZERS = ("__del__", "yield", "await", "import")
_STILL_WAITING = (
    "The script had failed already, and the run was waiting for its threads, child processes or "
    "exit functions. A run does not wait for a thread or process that has daemon=True."
)


class Execution:
    def __init__(self, setup: Setup, names: dict[str, object]) -> None:
        self._setup = setup
        self._inputs: dict[str, object] = {}
        self._lent: dict[str, object] = {}
        self._steps = 0
        self._snapshots: Snapshots | None = None
        self._has_failed = False
        # As in CPython, a failed run's locals last until its threads and children have ended.
        self._failed_at: TracebackType | None = None
        self._source = ""
        self._modules_at_first = len(sys.modules)
        self._excepthook_at_first = sys.excepthook  # a granted package may have set it
        main = sys.modules["__main__"] = ModuleType("__main__")
        self._scope = vars(main)
        self._scope["__builtins__"] = dynamic.BUILTINS if setup.restricted else builtins
        self._scope["__file__"] = SCRIPT  # for Path(__file__).parent
        if not setup.is_plain:
            self._scope |= names | setup.grants

    def perform(self, request: Request, inbox: list[int]) -> bytes:
        """Perform a run or step, and return its last frame. `inbox` has the request's descriptors.

        In a new branch the result is empty, since the host expects an answer only from the original
        session.
        """
        is_step = request.task == messages.STEP
        if is_step and not self._snapshots:
            self._snapshots = Snapshots(self._scope, self._inputs)
        self._steps += not (request.transfer or request.fork)
        filename = source.step_filename(self._steps) if is_step else source.RUN_FILENAME
        if request.lent or self._lent:
            self._borrow(request.lent or {})
        self._inputs |= request.inputs
        self._scope |= request.inputs
        # Python shows a warning once for each line number, and all steps share these globals.
        self._scope.pop("__warningregistry__", None)
        output.connect(is_granted="stdout" not in self._setup.withheld)
        if self._setup.is_plain:
            plain.buffer_stdout()
        if not is_step:
            sys.argv[:] = ["script.py" if self._setup.is_plain else "script", *request.args]
        self._has_failed = False
        try:
            try:
                host.begin()
                if inbox:
                    streams.connect_stdin(inbox.pop())
                if request.discarded:
                    streams.spoil(request.discarded)
                streams.read_as_text.clear()
                frame = self._attempt(request, filename, self._compile_and_run)
                reasons.warn_of_stopped_writes()
                refusals.warn_of_swallowed()
            finally:
                host.end()
        except Stopped:  # the stop came while capsand's own code was running
            frame = messages.frame(Report("timeout", ""))
        if is_step and frame:
            return messages.frame(messages.Keeps(proxies.numbers_held())) + frame
        return frame

    def _borrow(self, lent: dict[str, object]) -> None:
        """Replace the grants that were lent to the last step by those of this one."""
        for name, grant in self._lent.items():
            del self._setup.grants[name]
            if self._scope.get(name) is grant:  # unless the script has reused the name
                del self._scope[name]
        self._lent = lent
        for name in lent:
            self._inputs.pop(name, None)
        self._setup.grants.update(lent)
        self._scope |= lent

    def _attempt(
        self, request: Request, filename: str, work: Callable[[Request, str], bytes]
    ) -> bytes:
        error = None
        try:
            frame = work(request, filename)
        except BaseException as raised:
            headroom.give_back()
            host.end()
            error = raised  # CPython calls `sys.excepthook` outside any `except` block
        was_stopped = isinstance(error, Stopped)
        if error is not None:
            report, error = self._fail(error, request, filename), None
            if report is None:
                self._has_failed = False
                host.resume()
                return self._attempt(request, filename, self._succeed_without_a_value)
            frame = messages.frame(report)
        headroom.give_back()
        if request.task == messages.RUN and self._has_failed and not was_stopped:
            self._shut_down_after_failure()
        self._flush()
        if self._has_failed:
            streams.flush_all(is_failing=True)
            if request.task == messages.RUN and not was_stopped:
                self._finalize(is_needed=self._may_have_finalizers())
        return frame

    def _fail(self, error: BaseException, request: Request, filename: str) -> Report | None:
        """Return an exception's report, or None if the script's hook has exited with success."""
        refusals.warn_of_swallowed(error)
        self._has_failed = True
        report = failures.report_exception(
            error, filename, self._setup.grants, self._setup.withheld
        )
        is_uncaught = report.kind == "exception" and not isinstance(error, SystemExit)
        if is_the_last := is_uncaught and request.task == messages.RUN:
            self._failed_at = error.__traceback__
            failures.set_last(error)
        is_success = is_uncaught and self._tell_of_uncaught(error)
        if not is_the_last:
            traceback.clear_frames(error.__traceback__)
        # An error without a line, such as a failed last flush, stays a failure.
        return None if is_success and report.line is not None else report

    def _tell_of_uncaught(self, error: BaseException) -> bool:
        """Call the script's own `sys.excepthook`, or print a plain program's traceback.

        Return whether the hook has turned the failure into a success, with `sys.exit(0)`.
        """
        is_success = False
        with contextlib.suppress(BaseException):  # the host then writes the report's traceback
            host.resume()
            if sys.excepthook is not self._excepthook_at_first:
                exit = failures.call_excepthook(error)
                if not (is_success := not _is_failure(exit)):
                    _tell_of_exit(exit.code)
            elif self._setup.is_plain:
                plain.tell_of_uncaught(error)
                _tell_of_exit(1)
        host.end()
        return is_success

    def _compile_and_run(self, request: Request, filename: str) -> bytes:
        if request.task == messages.END:
            self._shut_down(waits=False)
            return messages.frame(Finished(None))
        if request.fork:
            return branching.fork(messages.Fork(*request.fork))
        if request.command:
            return messages.frame(commands.run(messages.Command(*request.command)))
        if request.transfer:
            return messages.frame(Finished(self._transfer(messages.Transfer(*request.transfer))))
        is_plain = self._setup.is_plain
        text = written = (source.as_python_reads if is_plain else source.clean)(request.source)
        text = cells.as_python(text) if self._setup.is_notebook else text
        source.remember(filename, text)
        self._source = text
        faults: list[Report] = []
        try:
            compile_it = compile_plainly if is_plain else compile_script
            script = compile_it(text, filename, self._context())
        except SyntaxError as error:
            return messages.frame(failures.report_refusal(error))
        except Refused as refusal:
            faults = [failures.report_refusal(fault) for fault in refusal.faults]
        if request.task == messages.CHECK:
            return messages.frame(Finished(checks.check(text, faults, self._setup, self._inputs)))
        if faults:
            return messages.frame(faults[0])
        if is_plain:
            unimported.hide(text)
        if request.task == messages.STEP:
            mode = origins.CELL if self._setup.is_notebook else origins.STEP
            origin = origins.Source(written, filename, mode)
            origins.note(origin, script.body, script.last_expression)
        frame = self._run(script, is_step=request.task == messages.STEP)
        if not self._has_failed:
            self._succeed(request)
        return frame

    def _succeed(self, request: Request) -> None:
        if request.task == messages.STEP:
            streams.flush_all(is_failing=False)
        else:
            self._shut_down()

    def _succeed_without_a_value(self, request: Request, filename: str) -> bytes:
        self._succeed(request)
        return _frame_of(None)

    def _transfer(self, transfer: messages.Transfer) -> list[str]:
        assert self._snapshots
        if transfer.is_saving:
            return self._snapshots.save(self._steps, transfer)
        self._steps = self._snapshots.resume(self._context())
        return []

    def _context(self) -> Context:
        setup = self._setup
        grants = [name for name in setup.grants if name not in self._inputs]
        return Context(grants, setup.withheld, self._inputs, self._scope, setup.restricted)

    def _run(self, script: Script, *, is_step: bool) -> bytes:
        if script.never_called and not is_step:
            host.warn(
                f"{script.never_called} was never called. Call it, or name it {ENTRY}, which is "
                "called for you."
            )
        headroom.withhold()
        try:
            value = (self._execute_cell if self._setup.is_notebook else self._execute)(script)
        except MemoryError:
            # Do this at once, since Python can loop for ever as it unwinds with no memory.
            headroom.give_back()
            raise
        except SystemExit as exit:
            if _is_failure(exit):
                _tell_of_exit(exit.code)
                raise
            value = None
        if isinstance(value, Err):
            self._has_failed = True
            line = script.entry.line if script.entry else script.last_line
            return messages.frame(Report("err", value.error, value.code, line))
        value = value.value if isinstance(value, Ok) else value
        if self._setup.is_notebook and script.last_expression and showing.stdout is not None:
            return _frame_of_displayed(value)
        return _frame_of(value)

    def _execute_cell(self, script: Script) -> object:
        with cells.figures_shown_after():
            with cells.at_end:
                value = self._execute(script)
            shown = value.value if isinstance(value, Ok) else value
            is_wanted = script.last_expression and not script.is_silenced
            if is_wanted and showing.stdout is not None and not isinstance(shown, Err | None):
                showing.display(shown)
        return value

    def _execute(self, script: Script) -> object:
        """Evaluate the script. A forked child that reaches the end exits, and reports nothing."""
        error: BaseException
        try:
            value = self._evaluate(script)
            if not host.forward:
                return value
            error = SystemExit()
        except BaseException as raised:
            if not host.forward:
                raise
            error = raised
        code = 1
        try:
            code = self._tell_of_childs_end(error)
            del error  # its traceback would keep the script's objects from being finalized
            self._shut_down()
            self._flush()
        finally:
            os._exit(code)

    def _tell_of_childs_end(self, error: BaseException) -> int:
        """Print what CPython prints when this exception ends it, and return the exit code."""
        code: object = 1
        if isinstance(error, SystemExit):
            code = error.code
        else:
            self._failed_at = error.__traceback__
            failures.set_last(error)
            if sys.excepthook is self._excepthook_at_first:
                sys.stderr.write(failures.whole_traceback(error))
            else:
                code = failures.call_excepthook(error).code
        if isinstance(code := 0 if code is None else code, int):
            return code & 0xFF
        sys.stderr.write(f"{code}\n")
        return 1

    def _flush(self) -> None:
        output.flush()
        if modules.are_real and (modules.packages or not self._setup.restricted):
            output.flush_native_output()

    def _evaluate(self, script: Script) -> object:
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

    def _shut_down(self, *, waits: bool = True) -> None:
        """Do what the interpreter does at exit. With `waits`, wait for threads and children."""
        if waits:
            concurrency.wait_for_threads()
        cpython.run_exit_functions()
        cpython.end_child_processes(waits=waits)
        traceback.clear_frames(self._failed_at)
        if self._failed_at:
            self._failed_at = None
            failures.clear_last()
        is_needed = self._may_have_finalizers()
        if is_needed and (logging := sys.modules.get("logging")):
            logging.shutdown()  # the server has cleared this exit function
        streams.flush_all(is_failing=False)  # a finalizer would swallow the error
        self._finalize(is_needed=is_needed)
        streams.flush_all(is_failing=False)

    def _shut_down_after_failure(self) -> None:
        with contextlib.suppress(BaseException):  # the first failure is the one to report
            host.resume()
            try:
                self._shut_down()
            except Stopped:
                host.end()
                host.warn(_STILL_WAITING)

    def _may_have_finalizers(self) -> bool:
        """Return whether collecting could matter, as it does for a database or a gzip file."""
        return (
            self._setup.is_plain
            or bool(modules.packages)
            or len(sys.modules) != self._modules_at_first
            or streams.any_open()
            or any(sign in self._source for sign in _SIGNS_OF_FINALIZERS)
        )

    def _finalize(self, *, is_needed: bool) -> None:
        if is_needed and hasattr(self, "_scope"):
            output.flush()
            # CPython also collects first. That orders each object before those that it holds, so
            # that a text wrapper is flushed before the gzip file beneath it is closed.
            gc.collect()
            del self._scope, self._snapshots
            finalizing.let_go()
            gc.collect()


def _awaits(code: CodeType) -> bool:
    return bool(code.co_flags & 0x80)  # CO_COROUTINE


def _run_async(coroutine: Any) -> object:
    import asyncio

    return asyncio.run(coroutine)


# A task's repr names the file of its coroutine, which must not be a path of the host.
for _coroutine in (Execution._evaluate_async, awaitable, proxies.call_later):
    _coroutine.__code__ = _coroutine.__code__.replace(co_filename="<capsand>")


def _is_failure(exit: SystemExit) -> bool:
    return exit.code != 0 if isinstance(exit.code, int) else exit.code is not None


def _tell_of_exit(code: object) -> None:
    text = ""
    if not isinstance(code, int):
        with contextlib.suppress(Exception):
            text = str(code)[:_LONGEST_DESCRIPTION] + "\n"
    host.tell(messages.Exited(code & 0xFF if isinstance(code, int) else 1, text))


def _frame_of(value: object) -> bytes:
    has_lines = False

    def as_result(item: object, is_key: bool) -> object:
        nonlocal has_lines
        if isinstance(result := _as_result(item, is_key), str):
            kind = type(item).__name__
            article = "An" if kind[0] in "aeioAEIO" else "A"
            host.warn(f"{article} {kind} can't leave the sandbox, so the value holds its repr.")
            has_lines |= "\n" in result
        return result

    frame = messages.frame(Finished(value), as_result)
    if has_lines:  # the host's repr of the value would escape the newlines
        with contextlib.suppress(Exception):
            host.tell(messages.Described(repr(value)[:_LONGEST_DESCRIPTION]))
    return frame


def _frame_of_displayed(value: object) -> bytes:
    """Return the frame for a cell's value. It was only to be shown, so it need not be sendable."""
    host.tell(messages.Described(""))
    try:
        return messages.frame(Finished(value), _as_result)
    except wire.TooLarge as error:
        host.warn(f"The value is None, since {error}.")
        return messages.frame(Finished(None))


def _as_result(item: object, is_key: bool) -> object:
    record = None if is_key else proxies.as_dict(item)
    return repr(item) if record is None else record
