"""`capsand serve`."""

import os
import re
import secrets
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
    add_limit_options(parser)
    add = parser.add_argument_group("limits of the service").add_argument
    for field in attrs.fields(ServiceLimits):
        unit, about = field.metadata["unit"], f"{field.metadata['about']} {shown}"
        kind = field.type or float
        add(flag_of(field.name), type=kind, default=field.default, metavar=unit, help=about)


def _serve(options: Any) -> int:
    try:
        require_extra("serve", "the service", _PACKAGES)
        from ..service.server import listen, serve, url_of
        from ..service.service import Service

        given = _given_token()
        token = given or secrets.token_hex(24)
        names = attrs.fields_dict(ServiceLimits)
        limits = ServiceLimits(**{name: getattr(options, name) for name in names})
        listener = listen(options.host, options.port)
        folder = os.path.expanduser(options.data)
        service = Service(folder, token, limits, runtime_arguments(options))
    except (OSError, ValueError) as error:
        options.wrong_use(str(error))
    # On standard output, since the log is on standard error and must hold no token.
    greeting = f"Serving on {url_of(listener)}\n" + ("" if given else f"Token: {token}\n")
    serve(service, listener, when_ready=lambda: write(greeting))
    return DONE


def _given_token() -> str:
    token = os.environ.get("CAPSAND_TOKEN", "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise ValueError("CAPSAND_TOKEN must be printable ASCII with no space, to fit in a header")
    return token
