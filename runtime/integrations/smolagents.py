"""An executor for smolagents: `CodeAgent(..., executor=SandboxExecutor(runtime))`."""

import inspect
from collections.abc import Mapping
from typing import Any

import attrs
from PIL.Image import Image
from smolagents import ActionStep, CodeAgent
from smolagents.local_python_executor import CodeOutput, InterpreterError, PythonExecutor
from smolagents.utils import truncate_content

from ..runs.grants import check_name
from ..sandbox_runtime import SandboxRuntime, runner_of
from . import pictures
from .agent_session import AgentSession, SetupFailed, Step, Tool, check_crosses, taken_names

__all__ = ["SandboxExecutor"]

_FINAL_ANSWER = "final_answer"


class SandboxExecutor(PythonExecutor):  # type: ignore[misc]
    """Runs an agent's code in one session of `runtime`. Its tools run in this process.

    `max_print_outputs_length` defaults to the agent's. Pass `images=False` for a model that takes
    only text.
    """

    def __init__(
        self,
        runtime: SandboxRuntime,
        *,
        max_print_outputs_length: int | None = None,
        images: bool = True,
    ) -> None:
        self.state = {"_print_outputs": ""}  # the agent reads a failed step's output here
        self.max_print_outputs_length = max_print_outputs_length
        self._passes_images = images
        self._runner = runner_of(runtime)
        self._agent: CodeAgent | None = None
        self._tools: dict[str, Tool] = {}
        self._variables: dict[str, Any] = {}
        self._picture_variables: set[str] = set()
        self._unsent: dict[str, Any] = {}
        self._shown: list[Image] = []
        self._session: AgentSession | None = None

    def send_tools(self, tools: Mapping[str, Tool]) -> None:
        taken = taken_names(self._runner.terms) | self._variables.keys()
        for name in tools:
            check_name(name, "a tool", taken)
        if _shapes(tools) != _shapes(self._tools):  # a session's grants are fixed at its start
            self.cleanup()
        self._tools = dict(tools)
        if (agent := _agent_that_calls(self)) and agent is not self._agent:
            self._agent = agent
            agent.step_callbacks.register(ActionStep, self._attach_pictures)

    def send_variables(self, variables: Mapping[str, Any]) -> None:
        sent = {name: pictures.for_a_script(value) for name, value in variables.items()}
        for name, value in sent.items():
            check_name(name, "a variable", taken_names(self._runner.terms) | self._tools.keys())
            check_crosses(name, value)
        self._picture_variables |= {name for name in sent if sent[name] is not variables[name]}
        self._variables |= sent
        self._unsent |= sent

    def __call__(self, code_action: str) -> CodeOutput:
        self.state["_print_outputs"], self._shown = "", []
        try:
            step = self._step(code_action)
        except SetupFailed as error:
            self.cleanup()
            raise InterpreterError(str(error)) from None
        if step.outcome.state_lost:
            self.cleanup()
        self.state["_print_outputs"] = logs = self._logs(step)
        if step.answers:
            return CodeOutput(output=step.answers[0], logs=logs, is_final_answer=True)
        if step.outcome.error:
            raise InterpreterError(step.failure())
        return CodeOutput(output=step.outcome.value, logs=logs, is_final_answer=False)

    def cleanup(self) -> None:
        """End the session. The next step starts a new one, with the same tools and variables."""
        session, self._session = self._session, None
        if session:
            session.close()

    def _step(self, code: str) -> Step:
        session = self._session or self._start()
        inputs, self._unsent = self._unsent, {}
        for name in self._picture_variables.intersection(inputs):
            session.prepare(f"{name} = _picture_in(_value)", _value=inputs.pop(name))
        step = session.run(code, inputs)
        warnings = [*step.outcome.warnings, *self._keep_pictures(step.outcome.images)]
        return attrs.evolve(step, outcome=attrs.evolve(step.outcome, warnings=warnings))

    def _start(self) -> AgentSession:
        callers = {name: self._caller_of(name) for name in self._tools}
        session = AgentSession(self._runner, callers, _FINAL_ANSWER)
        wrapping = [
            f"{name} = _with_pictures({name}, {_picture_inputs(tool)})"
            for name, tool in self._tools.items()
            if name == _FINAL_ANSWER or _has_pictures(tool)
        ]
        session.prepare("\n".join([pictures.PRELUDE, *wrapping]))
        session.protect(*self._tools)
        self._session, self._unsent = session, dict(self._variables)
        return session

    def _caller_of(self, name: str) -> Tool:
        def call(*args: Any, **kwargs: Any) -> Any:
            tool = self._tools[name]
            if name != _FINAL_ANSWER and not _has_pictures(tool):
                return tool(*args, **kwargs)
            args, kwargs = pictures.from_a_script((args, kwargs))
            answer = tool(*args, **kwargs)
            return answer if name == _FINAL_ANSWER else pictures.for_a_script(answer)

        return call

    def _logs(self, step: Step) -> str:
        length = self.max_print_outputs_length
        if length is None and self._agent:
            length = self._agent.max_print_outputs_length
        if length is None:
            return step.logs()
        # Below 2, smolagents' halves are empty and a slice from -0 keeps everything.
        return step.logs(truncate_content(step.outcome.stdout, max(length, 2)))

    def _keep_pictures(self, pngs: list[bytes]) -> list[str]:
        """Keep the pictures for the step's observations. Return warnings for any that are not."""
        if pngs and not (self._agent and self._passes_images):
            return ["this agent can't see images. Write them to files."]
        warnings = []
        for png in pngs:
            try:
                self._shown.append(pictures.opened(png, beside=self._shown))
            except ValueError as error:
                warnings.append(f"an image was not shown: {error}.")
        return warnings

    def _attach_pictures(self, step: ActionStep) -> None:
        shown, self._shown = self._shown, []
        if shown:
            step.observations_images = [*(step.observations_images or ()), *shown]


def _agent_that_calls(executor: SandboxExecutor) -> CodeAgent | None:
    """Find the agent on the stack, since smolagents does not pass it to a custom executor."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        caller = frame.f_locals.get("self") if frame.f_code.co_name == "run" else None
        if isinstance(caller, CodeAgent) and caller.python_executor is executor:
            return caller
    return None


def _shapes(tools: Mapping[str, Tool]) -> dict[str, object]:
    return {name: (_has_pictures(tool), _picture_inputs(tool)) for name, tool in tools.items()}


def _picture_inputs(tool: Tool) -> list[int | str]:
    """Return the position and the name of each input that is declared as a picture."""
    inputs = enumerate(getattr(tool, "inputs", {}).items())
    return [key for n, (name, spec) in inputs if spec.get("type") == "image" for key in (n, name)]


def _has_pictures(tool: Tool) -> bool:
    may_give_one = getattr(tool, "output_type", None) in ("image", "any", "object")
    return may_give_one or bool(_picture_inputs(tool))
