"""`capsand mcp`: serves the agent tools on stdio, until the client leaves or a signal arrives."""

import contextlib
import gc
import os
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..sandbox_runtime import runner_of
from .options import add_command, add_limit_options, open_runtime, require_extra
from .terminal import DONE, note

_CALLS_AT_ONCE = 32  # more than an agent makes, so that no call waits for a slow one
_STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "mcp", "serve the agent tools over MCP, on stdio", _serve)
    parser.add_argument("data", metavar="DIR", help="the data directory")
    about = "the groups to serve (default: %(default)s)"
    parser.add_argument("--tools", default="task,pages,text", metavar="GROUPS", help=about)
    about = "an mcpServers file, whose servers' tools scripts may call"
    parser.add_argument("--connect", metavar="CONFIG", help=about)
    about = "leave out structuredContent, for which some clients drop text and pictures"
    parser.add_argument("--no-structured-content", action="store_true", help=about)
    add_limit_options(parser)


def _serve(options: Any) -> int:
    import asyncio

    from ..tools.toolbox import Toolbox

    options.data = os.path.expanduser(options.data)  # MCP clients use no shell to expand ~
    groups = [group.strip() for group in options.tools.split(",")]
    with contextlib.ExitStack() as stack:
        try:
            require_extra("mcp", "the server")
            servers = _connect(options, groups, stack) if options.connect is not None else None
        except (OSError, ValueError) as error:
            options.wrong_use(str(error))
        runtime = stack.enter_context(open_runtime(options, _CALLS_AT_ONCE, servers))
        stack.enter_context(runtime)
        toolbox = Toolbox(runner_of(runtime), groups, over_mcp=True)
        # Importing the SDK makes many objects that last as long as the process. Keeping the
        # garbage collector away from them saves a tenth of the start-up time.
        gc.disable()
        from ..integrations.mcp import serve

        gc.freeze()
        gc.enable()

        async def serve_until_stopped() -> None:
            for number in _STOPPING_SIGNALS:
                asyncio.get_running_loop().add_signal_handler(number, _stop, stack, number)
            await serve(toolbox, is_structured=not options.no_structured_content)

        sys.unraisablehook = _ignore_broken_pipe
        try:
            asyncio.run(serve_until_stopped())
        except* ConnectionError:
            pass  # the client disconnected while an answer was being sent
    return DONE


def _connect(options: Any, groups: list[str], stack: contextlib.ExitStack) -> Mapping[str, object]:
    from ..integrations.mcp_servers import connect

    if "task" not in groups:
        raise ValueError("--connect gives tools to scripts, so --tools must have the group task")
    config, data = Path(options.connect).expanduser(), Path(options.data).resolve()
    places = config.resolve(), config.parent.resolve()
    if not options.read_only and any(place.is_relative_to(data) for place in places):
        note(
            f"capsand: scripts can change {config}, whose commands run outside the sandbox. "
            "Move it out of the data directory, or use --read-only."
        )
    return stack.enter_context(connect(config))


def _ignore_broken_pipe(unraisable: Any) -> None:
    """Hide the error that the SDK's writer raises, from Python 3.13, if an answer is unsent."""
    if not isinstance(unraisable.exc_value, BrokenPipeError):
        sys.__unraisablehook__(unraisable)


def _stop(opened: contextlib.ExitStack, number: int) -> None:
    """Close sessions and servers, then re-raise the signal. A normal exit would block on stdin."""
    for each in _STOPPING_SIGNALS:
        signal.signal(each, signal.SIG_DFL)
    try:
        opened.close()
    finally:
        signal.raise_signal(number)
