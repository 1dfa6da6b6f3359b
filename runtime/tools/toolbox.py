"""Chooses the tools that a runtime can offer, and calls them.

Each call is a `Job` without a script, so it is admitted, timed and cancelled as a run is.
"""

import contextlib
import inspect
import logging
import math
import time
import weakref
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

import attrs

from ...capabilities.core.annotations import bare
from ...capabilities.core.context import RUNNING
from ...sandbox.results import UnwrapError
from ..broker.calls import LimitPassed
from ..describe.prompt import describe, describe_briefly, list_programs
from ..runs.files import new_client
from ..runs.job import Job
from ..runs.runner import Runner
from .access import Access, Progress
from .answers import Answer, ToolFailure, failure_answer
from .definition import Tool
from .functions.describe_document import describe_document
from .functions.find_in_document import find_in_document
from .functions.find_in_folder import find_in_documents
from .functions.list_documents import list_documents
from .functions.pdf_text import pdf_extract_text, pdf_info
from .functions.read_pages import read_pages
from .functions.run_task import run_command, run_task
from .functions.view_pages import pdf_render_page, view_pages
from .named_sessions import Scripts

if TYPE_CHECKING:
    import asyncio

GROUPS = ("task", "pages", "text")
_LONGEST_DESCRIPTION = 2048  # Claude Code drops the rest
_TOOLS = [
    Tool(run_task, "task"),
    Tool(run_command, "task"),
    Tool(read_pages, "pages"),
    Tool(describe_document, "pages"),
    Tool(list_documents, "pages"),
    Tool(find_in_document, "pages"),
    Tool(find_in_documents, "pages"),
    Tool(view_pages, "pages"),
    Tool(pdf_info, "text", seconds=15),
    Tool(pdf_extract_text, "text", seconds=30),
    Tool(pdf_render_page, "text", seconds=30, writes=True),
]


class Toolbox:
    def __init__(
        self,
        runner: Runner,
        groups: Collection[str] = (),
        *,
        over_mcp: bool = False,  # answers have pictures, and fit MCP clients' size limits
        no_tool_timeouts: bool = False,  # only the runtime's time limit applies
    ) -> None:
        for group in groups:
            if group not in GROUPS:
                raise ValueError(f"there is no tool group {group!r}, only {', '.join(GROUPS)}")
        terms = runner.terms
        self._runner = runner
        self._scripts = Scripts(runner)
        self._over_mcp = over_mcp
        self._turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self.tools: dict[str, Tool] = {}
        reads_pdfs = terms.own_file_system is not None and "pdfReader" not in terms.withheld
        for tool in (tool for tool in _TOOLS if tool.group in (groups or GROUPS)):
            if tool.function is run_task:
                about = (
                    describe_briefly(terms, _LONGEST_DESCRIPTION) if over_mcp else describe(terms)
                )
                is_open = not all(grant.is_built_in for grant in terms.grants.values())
                writes = is_open or not terms.no_writes
                tool = attrs.evolve(tool, description=about, writes=writes, is_open=is_open)
            elif tool.function is run_command:
                if not terms.has_programs:
                    continue
                about = f"{tool.description} Among the programs are {list_programs()}."
                about += f" A command has {terms.limits.seconds:g} s."
                tool = attrs.evolve(tool, description=about, writes=not terms.no_writes)
            elif not reads_pdfs or (tool.writes and terms.no_writes):
                continue
            if over_mcp or tool.function is not view_pages:
                self.tools[tool.name] = (
                    attrs.evolve(tool, seconds=None) if no_tool_timeouts else tool
                )

    def call(
        self, name: str, arguments: Mapping[str, Any], progress: Progress = lambda *_: None
    ) -> Answer:
        """Call a tool. A failure is an Answer too, so this never raises."""
        try:
            job = Job(self._runner.terms, "")
        except RuntimeError as error:  # the runtime is closed
            return failure_answer(UnwrapError(str(error), "io_error"))
        return job.gate.around(lambda: self._perform(job, name, arguments, progress))

    async def acall(self, name: str, arguments: Mapping[str, Any], progress: Progress) -> Answer:
        """Call a tool on a thread. Cancelling the task stops the workers that the tool is using."""
        async with self._turn_in(arguments.get("session")):
            job = Job(self._runner.terms, "")
            return await job.in_thread(
                lambda: self._perform(job, name, arguments, progress), job.gate
            )

    def functions(self) -> list[Callable[..., str]]:
        return [self._as_function(tool) for tool in self.tools.values()]

    def _turn_in(self, session: object) -> contextlib.AbstractAsyncContextManager[None]:
        """Return the lock that orders a session's calls. Waiting on threads would reorder them."""
        import asyncio

        if not (session and isinstance(session, str)):
            return contextlib.nullcontext()
        return self._turns.setdefault(session, asyncio.Lock())

    def _perform(
        self, job: Job, name: str, arguments: Mapping[str, Any], progress: Progress
    ) -> Answer:
        token = RUNNING.set(job.context)
        seconds, files = math.inf, new_client(job.terms, is_for_a_script=False)
        try:
            if (tool := self.tools.get(name)) is None:
                known = f"The tools are {', '.join(self.tools)}."
                raise ToolFailure("invalid_argument", f"There is no tool '{name[:100]}'.", known)
            if tool.group != "task":  # a script has its own deadline
                seconds = min(tool.seconds or math.inf, job.limits.seconds)
            job.begin_with(files)
            job.context.deadline.at = time.monotonic() + seconds
            if job.terms.gate.is_abolished:  # the runtime was closed while this call waited
                raise UnwrapError("this SandboxRuntime is closed", "io_error")
            access = Access(job, files, self._scripts, progress, over_mcp=self._over_mcp)
            with job.following_its_caller():
                return tool.function(access, **tool.bind(arguments))
        except UnwrapError as refusal:
            if refusal.code == "resource_limit" and job.context.deadline.has_passed:
                refusal = UnwrapError(f"{name} was stopped after {seconds:g} s.", refusal.code)
            return failure_answer(refusal)
        except LimitPassed as error:
            return failure_answer(UnwrapError(str(error), "resource_limit"))
        except Exception as error:
            logging.getLogger("capsand").exception("The tool %s failed", name)
            message = f"{name} failed with {type(error).__name__}; the application's log has more."
            return failure_answer(UnwrapError(message, "io_error"))
        finally:
            job.context.end()
            job.end_files(has_failed=False, ends_worker=False)
            files.close()
            RUNNING.reset(token)

    def _as_function(self, tool: Tool) -> Callable[..., str]:
        """Wrap a tool for frameworks, which read its signature and a Google-style docstring."""
        parameters = [p.replace(annotation=bare(p.annotation)) for p in tool.parameters]
        names = [parameter.name for parameter in parameters]

        def function(*args: Any, **kwargs: Any) -> str:
            arguments = dict(zip(names, args, strict=False))
            if len(args) > len(names) or arguments.keys() & kwargs.keys():
                message = f"Too many arguments: {tool.name} takes {', '.join(names)}, once each."
                return failure_answer(UnwrapError(message, "invalid_argument")).text
            return self.call(tool.name, arguments | kwargs).text

        about = "".join(f"\n    {name}: {words}" for name, words in tool.about_parameters().items())
        function.__name__ = function.__qualname__ = tool.name
        function.__doc__ = f"{tool.description}\n\nArgs:{about}"
        function.__annotations__ = {p.name: p.annotation for p in parameters} | {"return": str}
        function.__signature__ = inspect.Signature(parameters, return_annotation=str)  # type: ignore[attr-defined]
        return function
