"""`capsand serve`: checks the flags, and starts the HTTP service of `runtime/service`."""

import contextlib
import os
import re
import secrets
from pathlib import Path
from typing import Any

import attrs

from ..service.limits import ServiceLimits, flag_of
from .options import add_command, add_limit_options, require_extra, runtime_arguments
from .terminal import DONE, write

_PACKAGES = ("mcp", "prometheus_client", "starlette", "uvicorn")


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "serve", "serve workspaces and runs over HTTP", _serve)
    parser.epilog = "The token is CAPSAND_TOKEN, or else one that is made and printed at the start."
    add, shown = parser.add_argument, "(default: %(default)s)"
    add("data", metavar="DIR", help="holds a folder for each workspace")
    add("--host", default="127.0.0.1", help=f"the address to listen on {shown}")
    add("--port", type=int, default=8350, help=f"0 takes a free one {shown}")
    about = "an mcpServers file, whose servers' tools the scripts of every workspace may call"
    add("--connect", metavar="CONFIG", help=about)
    about = "a site whose pages may use a workspace's MCP route, such as https://app.example.com"
    add("--allow-origin", action="append", default=[], metavar="ORIGIN", help=about)
    add_limit_options(parser)
    add = parser.add_argument_group("limits of the service").add_argument
    for field in attrs.fields(ServiceLimits):
        unit, about = field.metadata["unit"], f"{field.metadata['about']} {shown}"
        kind = field.type or float
        add(flag_of(field.name), type=kind, default=field.default, metavar=unit, help=about)


def _serve(options: Any) -> int:
    with contextlib.ExitStack() as stack:
        try:
            require_extra("serve", "the service", _PACKAGES)
            from ..service.server import listen, serve, url_of
            from ..service.service import Service

            given = _given_token()
            token = given or secrets.token_hex(24)
            names = attrs.fields_dict(ServiceLimits)
            limits = ServiceLimits(**{name: getattr(options, name) for name in names})
            origins = [*map(_checked_origin, options.allow_origin)]
            listener = listen(options.host, options.port)
            folder = os.path.expanduser(options.data)
            service = Service(folder, token, limits, _arguments(options, folder, stack), origins)
        except (OSError, ValueError) as error:
            options.wrong_use(str(error))
        # This goes to stdout, since the log is on stderr and must not hold the token.
        greeting = f"Serving on {url_of(listener)}\n" + ("" if given else f"Token: {token}\n")
        serve(service, listener, when_ready=lambda: write(greeting))
    return DONE


def _arguments(options: Any, folder: str, stack: contextlib.ExitStack) -> dict[str, Any]:
    """Return the arguments for each workspace's runtime. `stack` owns the connected servers."""
    from ..integrations.mcp_servers import connect
    from ..service.state.records import FOLDER

    arguments, private = runtime_arguments(options), Path(folder, FOLDER).resolve()
    for mount in (Path(each).resolve() for each in arguments["mounts"].values()):
        if private.is_relative_to(mount) or mount.is_relative_to(private):
            cause = f"--mount of {mount} would let scripts read other users' secrets and sessions"
            raise ValueError(f"{cause}. Mount a folder that does not hold DIR.")
    if options.connect is not None:
        config = Path(options.connect).expanduser()
        places = config.resolve().parent, config.parent.resolve()
        if any(Path(folder).resolve() in place.parents for place in places):
            cause = f"clients could change {config}, whose commands run outside the sandbox"
            raise ValueError(f"{cause}. Move the file of --connect out of the workspace.")
        servers = stack.enter_context(connect(config))
        arguments["capabilities"] = {**servers, **(arguments.get("capabilities") or {})}
    return arguments


def _checked_origin(origin: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9+.-]*://[^/\s*]+", origin := origin.lower().rstrip("/")):
        example = "a scheme and a host, such as https://app.example.com"
        raise ValueError(f"--allow-origin takes {example}, not {origin!r}")
    return origin


def _given_token() -> str:
    token = os.environ.get("CAPSAND_TOKEN", "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise ValueError("CAPSAND_TOKEN must be printable ASCII with no space, to fit in a header")
    return token
