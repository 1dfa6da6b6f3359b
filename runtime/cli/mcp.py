"""`capsand mcp`."""

import os
import signal
import sys
from typing import Any

from ..sandbox_runtime import SandboxRuntime, runner_of
from .options import add_command, add_limit_options, open_runtime, require_extra
from .terminal import DONE

_CALLS_AT_ONCE = 32  # more than an agent makes, so that no call waits for a slow one
_STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "mcp", "serve the agent tools over MCP, on stdio", _serve)
    parser.add_argument("data", metavar="DIR", help="the data directory")
    about = "the groups to serve (default: %(default)s)"
    parser.add_argument("--tools", default="task,pages,text", metavar="GROUPS", help=about)
    add_limit_options(parser)


def _serve(options: Any) -> int:
    import asyncio

    from ..tools.toolbox import Toolbox

    options.data = os.path.expanduser(options.data)  # MCP clients use no shell to expand ~
    with open_runtime(options, _CALLS_AT_ONCE) as runtime, runtime:
        require_extra("mcp", "the server")
        groups = [group.strip() for group in options.tools.split(",")]
        toolbox = Toolbox(runner_of(runtime), groups, shows_images=True)
        from ..integrations.mcp import serve

        async def serve_until_stopped() -> None:
            for number in _STOPPING_SIGNALS:
                asyncio.get_running_loop().add_signal_handler(number, _stop, runtime, number)
            await serve(toolbox)

        sys.unraisablehook = _unless_the_client_went
        try:
            asyncio.run(serve_until_stopped())
        except* ConnectionError:
            pass  # the client went while an answer was on its way
    return DONE


def _unless_the_client_went(unraisable: Any) -> None:
    """From Python 3.13, the SDK's writer complains as it is dropped with an answer unsent."""
    if not isinstance(unraisable.exc_value, BrokenPipeError):
        sys.__unraisablehook__(unraisable)


def _stop(runtime: SandboxRuntime, number: int) -> None:
    """Save the sessions' open files, and die of the signal. The SDK would wait on stdin at exit."""
    for each in _STOPPING_SIGNALS:
        signal.signal(each, signal.SIG_DFL)
    try:
        runtime.close()
    finally:
        signal.raise_signal(number)
