"""An interpreter for DSPy: `RLM(..., interpreter_factory=SandboxInterpreter.factory(runtime))`."""

import dataclasses
import inspect
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import pydantic
from dspy.primitives.code_interpreter import CodeExecutionError, CodeInterpreterError, FinalOutput
from dspy.utils.callback import with_callbacks

from ...capabilities.core.annotations import CAPABILITY_MARK
from ...capabilities.core.interface import function_interface
from ..outcome import show
from ..runs.grants import check_name
from ..sandbox_runtime import SandboxRuntime, runner_of
from . import dspy_bridge as bridge
from .agent_session import AgentSession, SetupFailed, Step, Tool, check_crosses, joined, taken_names

__all__ = ["SandboxInterpreter"]

_SUBMIT = "SUBMIT"
_NEW_TOOLS = "_new_tools"  # a session's grants are fixed, so a later tool comes as a handle
_IN_A_REPL = "Each block of code is a step of one session: names stay. End with SUBMIT(...)."


class SandboxInterpreter:
    """Runs a DSPy module's code in one session of `runtime`. Its tools run in this process."""

    def __init__(
        self,
        runtime: SandboxRuntime,
        tools: Mapping[str, Tool] | None = None,
        output_fields: list[dict[str, Any]] | None = None,
        *,
        callbacks: Iterable[Any] = (),
    ) -> None:
        self.tools = dict(tools or {})  # DSPy changes this and `output_fields` between executions
        self.output_fields = output_fields
        self.callbacks = list(callbacks)
        self._runner = runner_of(runtime)
        self._session: AgentSession | None = None
        self._granted: set[str] = set()
        self._bridged: set[str] = set()  # tools that take their arguments in DSPy's wire form
        self._turn = threading.Lock()
        self._has_ended = False

    @classmethod
    def factory(cls, runtime: SandboxRuntime) -> Callable[[], "SandboxInterpreter"]:
        """Return an `interpreter_factory`, which also adds `runtime.describe()` to the prompt."""

        def create() -> SandboxInterpreter:  # a function, since optimizers deep-copy a module
            return cls(runtime)

        vars(create)["execution_instructions"] = f"{runtime.describe()}\n\n{_IN_A_REPL}"
        return create

    @with_callbacks  # type: ignore[untyped-decorator]
    def start(self) -> None:
        """Check that the interpreter is open. The runtime's workers are already warm."""
        self._require_open()

    def provide_dspy(self) -> None:
        """Raise unless scripts can import dspy. An RLM then goes on without DSPy's bridge."""
        if not any(name.partition(".")[0] == "dspy" for name in self._runner.terms.modules):
            raise CodeExecutionError(
                "scripts can't import dspy. Sub-agents, Flex and values of DSPy's own types "
                'need SandboxRuntime(..., modules=["dspy"]).'
            )

    @with_callbacks  # type: ignore[untyped-decorator]
    def execute(self, code: str, variables: Mapping[str, Any] | None = None) -> Any:
        """Return a FinalOutput after SUBMIT, or else what was printed, the last value, or None."""
        if not self._turn.acquire(blocking=False):
            raise CodeInterpreterError("This interpreter is already executing code.")
        try:
            self._require_open()
            step = self._step(code, dict(variables or {}))
        except CodeInterpreterError:
            raise
        except SetupFailed as error:
            self._end()
            raise CodeInterpreterError(f"The session could not be set up: {error}") from None
        except (TypeError, ValueError, RuntimeError) as error:  # a name, a value, a closed runtime
            raise CodeInterpreterError(str(error)) from error
        finally:
            self._turn.release()
        if step is None:
            return None
        return self._result(step, is_read_by_a_program=bridge.FLEX_INPUTS in (variables or ()))

    @with_callbacks  # type: ignore[untyped-decorator]
    def invoke_tool(self, tool_name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """Call a tool. DSPy's callbacks recognize a tool's call by this method's name."""
        if tool_name not in self.tools:
            raise NameError(f"there is no longer a tool named '{tool_name}'")
        return self.tools[tool_name](*args, **kwargs)

    @with_callbacks  # type: ignore[untyped-decorator]
    def shutdown(self) -> None:
        """End the session and stop any running execution. Any thread may call this."""
        self._end()

    def __call__(self, code: str, variables: Mapping[str, Any] | None = None) -> Any:
        return self.execute(code, variables)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

    def _require_open(self) -> None:
        if self._has_ended:
            raise CodeInterpreterError("This interpreter has ended. Make a new one.")

    def _end(self) -> None:
        self._has_ended = True
        if self._session:
            self._session.close()

    def _step(self, code: str, variables: dict[str, Any]) -> Step | None:
        if code == bridge.BOOTSTRAP:
            spec = variables[bridge.SPEC]
            self._bridged = set(spec["tools"])
            session = self._session_with_the_tools()
            session.prepare(bridge.INSTALL, _spec=spec)
            session.protect(*self._public_tools(), _SUBMIT)
            return None
        session = self._session_with_the_tools()
        inputs = {name: _plain(value) for name, value in variables.items()}
        for name, value in list(inputs.items()):
            check_crosses(name, value)
            if bridge.is_internal_name(name):  # an input may not have such a name
                session.prepare("globals()[_name] = _value", _name=name, _value=inputs.pop(name))
            else:
                check_name(name, "a variable", taken=self._granted)
        return session.run(bridge.without_rebinding(code), inputs)

    def _public_tools(self) -> set[str]:
        return {name for name in self.tools if not bridge.is_internal_name(name)} | self._bridged

    def _session_with_the_tools(self) -> AgentSession:
        for name in (public := self._public_tools() - self._granted):
            check_name(name, "a tool", taken_names(self._runner.terms) | {_SUBMIT, _NEW_TOOLS})
        if _SUBMIT in self.tools:
            raise ValueError(f"{_SUBMIT!r} can't name a tool: scripts already have that name")
        if self._session is None:
            tools = self._ungranted() | {_SUBMIT: self._submit, _NEW_TOOLS: self._new_tools}
            self._session = AgentSession(self._runner, tools, _SUBMIT)
            if self._has_ended:  # by another thread, which found no session to close
                self._end()
            self._session.protect(*public, _SUBMIT)
            self._granted.update(tools)
        elif names := self._ungranted().keys():
            self._session.prepare(f"globals().update({_NEW_TOOLS}())")
            self._session.protect(*public)
            self._granted.update(names)
        return self._session

    def _ungranted(self) -> dict[str, Tool]:
        names = (self.tools.keys() | self._bridged) - self._granted - {bridge.CALL_TOOL}
        return {name: self._caller_of(name) for name in sorted(names)}

    def _new_tools(self) -> dict[str, Any]:
        return {name: _as_handle(name, tool) for name, tool in self._ungranted().items()}

    def _caller_of(self, name: str) -> Tool:
        def call(*args: Any, **kwargs: Any) -> Any:
            if name in self._bridged:
                return self.invoke_tool(bridge.CALL_TOOL, [], {"tool": name, "arguments": kwargs})
            answer = self.invoke_tool(name, list(args), kwargs)
            return _plain_later(answer) if inspect.isawaitable(answer) else _plain(answer)

        return call

    def _submit(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        names = [field["name"] for field in self.output_fields or [{"name": "output"}]]
        given = [*names[: len(args)], *kwargs]
        if len(args) > len(names) or sorted(given) != sorted(names):
            raise TypeError(f"give each output once, as in SUBMIT({', '.join(names)})")
        return dict(zip(names, args, strict=False)) | kwargs

    def _result(self, step: Step, *, is_read_by_a_program: bool) -> Any:
        outcome, logs = step.outcome, step.logs()
        if outcome.state_lost:  # the protocol forbids going on with a new session
            self._end()
        if step.answers:
            return FinalOutput(step.answers[0])
        if self._has_ended:
            raise CodeInterpreterError(f"The session has ended: {outcome.error or 'shut down'}")
        if outcome.error and outcome.error.kind == "syntax":
            raise SyntaxError(str(outcome.error))
        if outcome.images:
            logs = joined(logs, "Warning: you can't see images here. Write them to files.\n")
        if outcome.error:
            raise CodeExecutionError(joined(logs, step.failure()))
        if outcome.value is None:
            return logs or None
        if is_read_by_a_program or not logs:
            return outcome.value
        return joined(logs, show(outcome.value))


def _as_handle(name: str, tool: Tool) -> object:
    """Wrap a tool so that the script gets a function, whose calls `on_call` sees as `name`."""
    interface = function_interface(name, tool)
    return type(name, (), {CAPABILITY_MARK: lambda _: interface})()


def _plain(value: Any) -> Any:
    """Turn pydantic models and dataclasses into dicts, which is how DSPy's prompt shows them."""
    if isinstance(value, pydantic.BaseModel):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {f.name: _plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if type(value) is dict:
        return {key: _plain(item) for key, item in value.items()}
    return type(value)(map(_plain, value)) if type(value) in (list, tuple) else value


async def _plain_later(answer: Any) -> Any:
    return _plain(await answer)
