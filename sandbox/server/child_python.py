"""The virtual environment of a child Python, which has the granted packages and no others.

It exists only in the supervisor's answers: a few made-up files, and links to the real packages.
"""

import os
import sys

from .. import elf
from ..paths import PYTHON, SITE_PACKAGES, VENV
from ..protocol.messages import Packages

_REAL_PYTHON = os.path.realpath(sys.executable)
_PIP = os.path.abspath(os.path.join(__file__, "../../script/processes/pip_stand_in.py"))
_COMMAND = """\
#!{python}
import sys
from {module} import {top}
if __name__ == "__main__":
    sys.exit({function}())
"""


def executables() -> list[str]:
    """Return the files that the kernel opens to start Python."""
    with open(_REAL_PYTHON, "rb") as file:
        loader = elf.loader_of(file.fileno())
    return [_REAL_PYTHON, *([loader] if loader else [])]


def environment(packages: Packages) -> tuple[dict[str, str], dict[str, str]]:
    """Return the made-up files with their text, and the links with their targets."""
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    files = {
        f"{VENV}/pyvenv.cfg": (
            f"home = {os.path.dirname(_REAL_PYTHON)}\ninclude-system-site-packages = false\n"
        ),
    }
    with open(_PIP, encoding="utf-8") as file:
        files[f"{SITE_PACKAGES}/pip.py"] = file.read()
    pips = dict.fromkeys(["pip", "pip3", f"pip{version}"], "pip:main")
    for name, target in (packages.commands | pips).items():
        module, _, function = target.partition(":")
        files[f"{VENV}/bin/{name}"] = _COMMAND.format(
            python=PYTHON, module=module, top=function.partition(".")[0], function=function
        )
    links = {f"{SITE_PACKAGES}/{os.path.basename(path)}": path for path in packages.readable}
    links |= {f"{PYTHON}{ending}": _REAL_PYTHON for ending in ("", "3", version)}
    return files, links
