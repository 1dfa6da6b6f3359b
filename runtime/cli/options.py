"""The flags that several commands share, and the runtime that is made from them."""

import argparse
import contextlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ...capabilities.fs.text import decode_text
from ...sandbox.byte_order import codec_and_mark
from ...sandbox.results import UnwrapError
from ..limits import Limits
from ..sandbox_runtime import SandboxRuntime

# The fields of `Limits` whose flags have the same names.
_OTHER_LIMITS: dict[str, tuple[type, str, str]] = {
    "write_mb": (float, "MB", "how much a run's files may grow"),
    "files": (int, "N", "the files and folders that a run may make"),
    "calls": (int, "N", "a run's capability calls and uses of a path"),
    "handles": (int, "N", "open documents and other handles"),
    "threads": (int, "N", "threads at once, beside the first"),
    "processes": (int, "N", "processes at once, beside the first"),
    "waiting_seconds": (float, "S", "time for tools and approvals, on top of --timeout"),
}


def add_command(
    commands: Any, name: str, about: str, perform: Callable[[Any], int]
) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=about, description=f"{about[0].upper()}{about[1:]}.", allow_abbrev=False
    )
    parser.set_defaults(command=perform, wrong_use=parser.error)
    return parser


def add_script_options(parser: argparse.ArgumentParser, *, takes_words: bool = False) -> None:
    """Add SCRIPT, -c and --input. With `takes_words`, a word after -c CODE is an argument."""
    script: Any = parser if takes_words else parser.add_mutually_exclusive_group(required=True)
    script.add_argument("script", nargs="?", metavar="SCRIPT", help="a file, or - for stdin")
    script.add_argument("-c", dest="code", help="the script itself")
    about = "a global, as text"
    parser.add_argument("--input", action="append", default=[], metavar="NAME=VALUE", help=about)


def add_runtime_options(parser: argparse.ArgumentParser) -> None:
    about = "the data directory (default: an empty temporary one)"
    parser.add_argument("--data", metavar="DIR", help=about)
    add_limit_options(parser)


def add_limit_options(parser: argparse.ArgumentParser) -> None:
    add, usual = parser.add_argument, Limits()
    shown = "(default: %(default)s)"
    add("--timeout", type=float, default=usual.seconds, metavar="S", help=f"wall time {shown}")
    add("--memory", type=int, default=usual.memory_mb, metavar="MB", help=f"memory {shown}")
    add("--max-output", type=int, default=usual.output_chars, metavar="CHARS", help=shown)
    for name, (kind, unit, about) in _OTHER_LIMITS.items():
        flag, default = "--" + name.replace("_", "-"), getattr(usual, name)
        add(flag, type=kind, default=default, metavar=unit, help=f"{about} {shown}")
    add("--read-only", action="store_true", help="refuse every write")
    about = "an installed package that scripts may import"
    add("--allow", action="append", default=[], metavar="MODULE", help=about)
    about = "a host to which scripts may send HTTP requests, such as *.example.org or 10.0.0.5:8080"
    add("--allow-host", action="append", default=[], metavar="HOST", help=about)
    about = "add the header NAME to requests to HOST, with the value of this environment variable"
    add("--header-env", action="append", default=[], metavar="HOST:NAME=VARIABLE", help=about)
    about = (
        "a folder that scripts find at NAME, such as /skills; read-only outside the data directory"
    )
    add("--mount", action="append", default=[], metavar="NAME=FOLDER", help=about)
    add("--programs", action="store_true", help="let scripts run the system's programs")
    about = "an environment variable, for scripts and their children"
    add("--env", action="append", default=[], metavar="NAME=VALUE", help=about)
    add("--unrestricted", action="store_true", help="turn off only the language policy")
    add("--notebook", action="store_true", help="run a script as a notebook's cell")
    add("--raw-displays", action="store_true", help="leave displayed HTML and SVG uncleaned")
    add("--timezone", metavar="NAME", help="the script's local time, such as Europe/Oslo")
    add("--isolation", choices=["kernel", "process"], default="kernel", help=shown)


@contextlib.contextmanager
def open_runtime(
    options: Any,
    max_concurrent: int | None = None,
    capabilities: Mapping[str, object] | None = None,
) -> Iterator[SandboxRuntime]:
    """Make the runtime. An OSError or ValueError, here or in the block, is a usage error."""
    with contextlib.ExitStack() as stack:
        data = options.data
        if data is None:
            import tempfile  # slow to load

            data = stack.enter_context(tempfile.TemporaryDirectory(prefix="capsand-"))
        try:
            arguments = runtime_arguments(options)
            for name in arguments["capabilities"].keys() & (capabilities or {}):
                raise ValueError(f"--allow-host grants '{name}', so give the server another name")
            arguments["capabilities"] |= capabilities or {}
            yield SandboxRuntime(data, max_concurrent=max_concurrent, **arguments)
        except (OSError, ValueError) as error:
            options.wrong_use(str(error))


def runtime_arguments(options: Any) -> dict[str, Any]:
    """Turn the flags of `add_limit_options` into arguments for `SandboxRuntime`."""
    return {
        "capabilities": _http(options),
        "read_only": options.read_only,
        "limits": Limits(
            seconds=options.timeout,
            memory_mb=options.memory,
            output_chars=options.max_output,
            **{name: getattr(options, name) for name in _OTHER_LIMITS},
        ),
        "modules": [name for names in options.allow for name in names.split(",")],
        "restricted": not options.unrestricted,
        "isolation": options.isolation,
        "programs": options.programs,
        "env": _pairs(options.env, "--env takes NAME=VALUE"),
        "notebook": options.notebook,
        "raw_displays": options.raw_displays,
        "timezone": options.timezone,
        "mounts": {
            "/" + name.lstrip("/"): os.path.abspath(folder)
            for name, folder in _pairs(options.mount, "--mount takes NAME=FOLDER").items()
        },
    }


def _http(options: Any) -> dict[str, object]:
    """Build the `http` grant. Headers come from the environment, as command lines are public."""
    allow = [host for hosts in options.allow_host for host in hosts.split(",")]
    headers: dict[str, dict[str, str]] = {}
    for flag in options.header_env:
        if not (found := re.fullmatch(r"([^=\s]+):([^:=\s]+)=(\w+)", flag)):
            example = "api.example.com:Authorization=API_AUTHORIZATION"
            raise ValueError(f"--header-env takes HOST:NAME=VARIABLE, as in {example}")
        host, name, variable = found.groups()
        if not os.environ.get(variable):  # not quoted below: it may be the secret by mistake
            raise ValueError(
                f"--header-env: the variable for {name} is not set. Export it, and give its name "
                "without a $."
            )
        headers.setdefault(host, {})[name] = os.environ[variable]
    if not allow:
        if headers:
            raise ValueError("--header-env needs --allow-host for its host")
        return {}
    require_extra("http", "--allow-host", ("httpx2",))
    from ...capabilities.http.granted import Http

    return {"http": Http(allow, headers=headers)}


def require_extra(extra: str, needed_by: str, packages: tuple[str, ...] = ()) -> None:
    """Raise ValueError unless the extra's `packages` are installed. The default is its own name."""
    if not all(map(importlib.util.find_spec, packages or (extra,))):
        advice = f"Run `pip install '.[{extra}]'` in capsand's clone."
        raise ValueError(f"{needed_by} needs the extra `{extra}`. {advice}")


def read_script(options: Any) -> str:
    if options.code is not None:
        return str(options.code)
    data = sys.stdin.buffer.read() if options.script == "-" else Path(options.script).read_bytes()
    try:
        if codec_and_mark(data)[1]:  # Python refuses UTF-16, which PowerShell writes
            return decode_text(data, options.script, None)
        return importlib.util.decode_source(data)  # like `tokenize.open`, but works for pipes
    except (SyntaxError, UnicodeError, LookupError, UnwrapError) as error:
        cause = "it is damaged" if isinstance(error, UnwrapError) else error
        advice = "Save it as UTF-8, or name its encoding in a first line like `# coding: cp1252`."
        raise ValueError(f"{options.script} can't be read as text: {cause}. {advice}") from None


def parse_inputs(pairs: list[str]) -> dict[str, str]:
    return _pairs(pairs, "--input takes NAME=VALUE")


def _pairs(pairs: list[str], usage: str) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise ValueError(f"{usage}, not {pair!r}")
    return dict(pair.split("=", 1) for pair in pairs)
