"""The languages of `/run_code`, each with the commands that SandboxFusion uses for it."""

import importlib.util
import shutil
from typing import NamedTuple

from ....sandbox.host.system_programs import ENVIRONMENT
from ...runs.grants import Terms
from ..refusals import Refusal

SOURCE = "SOURCE"  # in a command, this stands for the file that holds the code


class Language(NamedTuple):
    suffix: str
    run: tuple[str, ...] = ()  # with no command, the worker runs the code as a plain script
    compile: tuple[str, ...] = ()
    package: str = ""  # granted to this language's programs, in addition to those of --allow


LANGUAGES = {
    "python": Language(".py"),
    "pytest": Language(".py", ("pytest", SOURCE), package="pytest"),
    "bash": Language(".sh", ("bash", SOURCE)),
    "cpp": Language(".cpp", ("./test",), ("g++", "-std=c++17", SOURCE, "-o", "test", "-lpthread")),
}


def check_language(name: str, terms: Terms) -> None:
    """Refuse a language that can't be run here, rather than judge all its programs wrong."""
    if (language := LANGUAGES.get(name)) is None:
        raise _unsupported(
            f"{name[:50]!r} is not run here.", f"Send one of {', '.join(LANGUAGES)}."
        )
    if not language.run:
        return
    if not terms.has_programs:
        message = f"Only Python is run here, and the language is {name!r}."
        raise _unsupported(message, 'Send "language": "python", or serve with --programs.')
    if language.compile and terms.no_writes:
        message = f"{name} needs a compiler, which can't write its output here."
        raise _unsupported(message, "Serve without --read-only.")
    program = (language.compile or language.run)[0]
    if language.package:
        is_installed = bool(importlib.util.find_spec(language.package))
    else:
        is_installed = bool(shutil.which(program, path=ENVIRONMENT["PATH"]))
    if not is_installed:
        raise _unsupported(f"{name} needs {program}.", f"Install {program} where the service runs.")


def _unsupported(message: str, recovery: str) -> Refusal:
    return Refusal(400, "unsupported_language", message, recovery)
