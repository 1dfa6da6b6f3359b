"""An executor for smolagents: `CodeAgent(..., executor=SandboxExecutor(runtime))`."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import attrs
from smolagents.local_python_executor import CodeOutput, InterpreterError, PythonExecutor

from ...sandbox import wire
from ...sandbox.results import Err, Ok
from ..broker.handles import as_data
from ..grants import GLOBALS, check_name, choose_grants
from ..outcome import Outcome
from ..sandbox_runtime import SandboxRuntime, runner_of
from ..session import Session

__all__ = ["SandboxExecutor"]

_FINAL_ANSWER = "final_answer"
# SystemExit ends the step, passes an `except Exception`, and leaves the session as it is.
_PRELUDE = """
def final_answer(*args, _give=final_answer, **kwargs):
    _give(*args, **kwargs)
    raise SystemExit

_final_answer = final_answer
"""
# Models often assign to `final_answer`. Unless it is restored, they can never end the run.
_REBINDING = re.compile(r"\bfinal_answer\b(?!\()|\bdef +final_answer\b")
_RESTORING = "final_answer = _final_answer"


class SandboxExecutor(PythonExecutor):  # type: ignore[misc]
    """Runs an agent's code in one session of `runtime`. Its tools run in this process."""

    def __init__(self, runtime: SandboxRuntime) -> None:
        self.state = {"_print_outputs": ""}  # the agent reads a failed step's output here
        self._runner = runner_of(runtime)
        self._tools: dict[str, Callable[..., Any]] = {}
        self._variables: dict[str, Any] = {}
        self._unsent: dict[str, Any] = {}
        self._answers: list[Any] = []
        self._session: Session | None = None

    def send_tools(self, tools: Mapping[str, Callable[..., Any]]) -> None:
        for name in tools:
            check_name(name, "a tool", taken=self._taken_names() | self._variables.keys())
        if tools.keys() != self._tools.keys():  # a session's grants are fixed at its start
            self.cleanup()
        self._tools = dict(tools)

    def send_variables(self, variables: Mapping[str, Any]) -> None:
        for name, value in variables.items():
            check_name(name, "a variable", taken=self._taken_names() | self._tools.keys())
            try:
                wire.encode(value, as_data)
            except (TypeError, wire.TooLarge) as error:
                advice = "Put it in a file in the data directory, and pass the file's name."
                raise TypeError(f"'{name}' can't enter the sandbox: {error}. {advice}") from None
        self._variables |= variables
        self._unsent |= variables

    def __call__(self, code_action: str) -> CodeOutput:
        self._answers.clear()
        self.state["_print_outputs"] = ""
        session = self._session or self._start()
        inputs, self._unsent = self._unsent, {}
        outcome = session.run(code_action, inputs=inputs)
        if outcome.state_lost:
            self.cleanup()
        elif _FINAL_ANSWER in self._tools and _REBINDING.search(code_action):
            session.run(_RESTORING)
        self.state["_print_outputs"] = logs = _logs(outcome)
        if self._answers:
            return CodeOutput(output=self._answers[0], logs=logs, is_final_answer=True)
        if outcome.error:
            raise InterpreterError(attrs.evolve(outcome, stdout="", warnings=[]).text())
        return CodeOutput(output=outcome.value, logs=logs, is_final_answer=False)

    def cleanup(self) -> None:
        """End the session. The next step starts a new one, with the same tools and variables."""
        session, self._session = self._session, None
        if session:
            session.close()

    def _taken_names(self) -> frozenset[str]:
        return GLOBALS | self._runner.terms.grants.keys()

    def _start(self) -> Session:
        grants = choose_grants({}, {name: self._caller_of(name) for name in self._tools})
        session = self._runner.session(grants)
        if _FINAL_ANSWER in grants and (failure := session.run(_PRELUDE).error):
            session.close()
            raise InterpreterError(str(failure))
        self._session, self._unsent = session, dict(self._variables)
        return session

    def _caller_of(self, name: str) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            return self._tools[name](*args, **kwargs)

        def answer(*args: Any, **kwargs: Any) -> None:
            named = {key: _unwrapped(value) for key, value in kwargs.items()}
            self._answers.append(call(*map(_unwrapped, args), **named))

        return answer if name == _FINAL_ANSWER else call


def _unwrapped(value: Any) -> Any:
    """As with a script's value: `Ok(v)` gives `v`, and an `Err` fails the step."""
    if isinstance(value, Err):
        raise ValueError(f"an Err is no answer: {value.error}")
    return value.value if isinstance(value, Ok) else value


def _logs(outcome: Outcome) -> str:
    warnings = "".join(f"Warning: {warning}\n" for warning in outcome.warnings)
    if outcome.images:
        warnings += "Warning: this agent can't see images. Write them to files.\n"
    ends_line = not (warnings and outcome.stdout) or outcome.stdout.endswith("\n")
    return outcome.stdout + ("" if ends_line else "\n") + warnings
