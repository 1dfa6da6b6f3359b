"""The session behind smolagents and DSPy: their tools are globals, and one tool ends the run."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from ...capabilities.core.interface import function_interface
from ...sandbox.protocol import wire
from ...sandbox.results import Err, Ok
from ..broker.handles import as_data
from ..outcome import Outcome
from ..runs.grants import GLOBALS, Grant, Terms
from ..runs.runner import Runner
from . import tool_names

Tool = Callable[..., Any]

_SECONDS_TO_PREPARE = 30  # a short limit on the agent's steps must not fail ours
# SystemExit ends the step, passes an `except Exception`, and leaves the session as it is.
_ENDING = """
def {name}(*args, _give={name}, **kwargs):
    _give(*args, **kwargs)
    raise SystemExit
"""


class SetupFailed(Exception):
    """A step that capsand wrote failed, so the agent's code is not at fault."""


@attrs.frozen
class Step:
    outcome: Outcome
    answers: list[Any]  # the results of the ending tool. Only the first is used

    def logs(self, printed: str | None = None) -> str:
        """Return what was printed, or `printed` in its place, and then the warnings."""
        printed = self.outcome.stdout if printed is None else printed
        warnings = "".join(f"Warning: {warning}\n" for warning in self.outcome.warnings)
        return joined(printed, warnings) if warnings else printed

    def failure(self) -> str:
        """Return the traceback and the error, without the logs."""
        outcome = self.outcome
        return Outcome(
            error=outcome.error, files=outcome.files, state_lost=outcome.state_lost
        ).text()


class AgentSession:
    """A session that also grants `tools`. Calling the tool named `ending` ends the step."""

    def __init__(self, runner: Runner, tools: Mapping[str, Tool], ending: str) -> None:
        self._answers: list[Any] = []
        self._names: set[str] = set()  # of the tools that a step can't erase
        self._may_be_rebound: set[str] = set()
        granted = {n: self._answering(t) if n == ending else t for n, t in tools.items()}
        self._session = runner.session(
            {n: Grant(t, function_interface(n, t), is_built_in=False) for n, t in granted.items()}
        )
        self.prepare(tool_names.PRELUDE + (_ENDING.format(name=ending) if ending in tools else ""))

    def prepare(self, source: str, **inputs: Any) -> None:
        """Run a setup step. If it fails, close the session and raise SetupFailed."""
        if error := self._attempt(source, **inputs).error:
            self.close()
            raise SetupFailed(error.message)

    def protect(self, *names: str) -> None:
        """Make each later step start with these globals at their current values."""
        self._names.update(names)
        self.prepare("_keep_tools(_names)", _names=names)

    def run(self, code: str, inputs: Mapping[str, Any]) -> Step:
        self._answers.clear()
        self._may_be_rebound |= tool_names.maybe_bound(code, self._names)
        if suspects := sorted(self._may_be_rebound.intersection(re.findall(r"\w+", code))):
            guarded = self._attempt("_guard_calls(_code, _names)", _code=code, _names=suspects)
            if guarded.state_lost:
                return Step(guarded, [])
            code = guarded.value if isinstance(guarded.value, str) else code
        outcome = self._session.run(code, inputs=inputs)
        if self._may_be_rebound and not outcome.state_lost:
            restored = self._attempt("_restore_tools()")
            moved = restored.value if isinstance(restored.value, dict) else {}
            outcome = tool_names.explained(outcome, {n: moved[n] for n in self._names & {*moved}})
            if restored.state_lost:
                outcome = attrs.evolve(outcome, error=restored.error, state_lost=True)
        return Step(outcome, list(self._answers))

    def close(self) -> None:
        self._session.close()

    def _attempt(self, source: str, **inputs: Any) -> Outcome:
        """Run an internal step. Its value is untrusted, as the agent can redefine its helpers."""
        return self._session.run(source, inputs=inputs, seconds=_SECONDS_TO_PREPARE)

    def _answering(self, tool: Tool) -> Tool:
        def answer(*args: Any, **kwargs: Any) -> None:
            named = {key: _unwrapped(value) for key, value in kwargs.items()}
            self._answers.append(tool(*map(_unwrapped, args), **named))

        return answer


def joined(first: str, second: str) -> str:
    """Join two texts so that the second starts on a new line."""
    return first + ("\n" if first and not first.endswith("\n") else "") + second


def taken_names(terms: Terms) -> frozenset[str]:
    return GLOBALS | terms.grants.keys()


def check_crosses(name: str, value: Any) -> None:
    """Raise TypeError if the value can't be sent to a worker."""
    try:
        wire.encode(value, as_data)
    except (TypeError, wire.TooLarge) as error:
        advice = "Put it in a file in the data directory, and pass the file's name."
        raise TypeError(f"'{name}' can't enter the sandbox: {error}. {advice}") from None


def _unwrapped(value: Any) -> Any:
    """Unwrap as for a script's value: `Ok(v)` gives `v`, and an `Err` fails the step."""
    if isinstance(value, Err):
        raise ValueError(f"an Err is no answer: {value.error}")
    return value.value if isinstance(value, Ok) else value
